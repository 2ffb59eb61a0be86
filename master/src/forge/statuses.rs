//! Commit statuses.

use domain::config::ForgeKind;
use domain::report::Status;
use http::{Method, StatusCode};
use protocol::CommitHash;
use serde::Deserialize;
use serde_json::json;

use super::{Forge, ForgeError};

/// In bytes, which is safe however GitHub counts its characters.
const LONGEST_DESCRIPTION: usize = 140;
const LONGEST_CONTEXT: usize = 255;

/// A redirect can turn a POST into a GET, whose answer is a list.
#[derive(Deserialize)]
struct Created {
    #[serde(rename = "context")]
    _context: Option<String>,
}

impl Forge {
    /// Statuses only accumulate, and the last of each context counts. So repeating the call is harmless.
    pub async fn put_status(&self, commit: &CommitHash, status: &Status) -> Result<(), ForgeError> {
        let body = json!({
            "state": status.state,
            "context": fit(&status.context, LONGEST_CONTEXT),
            "description": fit(&status.description, LONGEST_DESCRIPTION),
            "target_url": status.url,
        });
        let path = self.api.repo(&format!("/statuses/{commit}"));
        let reply = self.api.write(Method::POST, &path, &body).await?;
        // So Gitea answers for a commit that it does not have.
        if (self.api.config.kind, reply.status)
            == (ForgeKind::Gitea, StatusCode::INTERNAL_SERVER_ERROR)
        {
            let found = self.api.get(&self.api.repo(&format!("/git/commits/{commit}"))).await?;
            if found.status == StatusCode::NOT_FOUND {
                return Err(ForgeError::Refused(format!("the forge has no commit {commit}")));
            }
        }
        reply.json::<Created>().map(drop)
    }
}

/// One line that GitHub takes. It refuses any character of four bytes, such as most emoji.
fn fit(text: &str, longest: usize) -> String {
    const CUT: &str = "…";
    let mut line = text.replace(|it: char| it.len_utf8() == 4, "").replace(char::is_control, " ");
    if line.len() > longest {
        line.truncate(line.floor_char_boundary(longest - CUT.len()));
        line.push_str(CUT);
    }
    line
}

#[cfg(test)]
mod tests {
    use super::fit;

    #[test]
    fn text_is_cut_between_characters_and_loses_what_github_refuses() {
        assert_eq!(fit("a💥b\nc", 5), "ab c");
        assert_eq!(fit("ééé", 6), "ééé");
        assert_eq!(fit("éééa", 6), "é…");
    }
}
