//! What the text in the search box may stand for.

use url::Url;

use crate::config::Forge;
use crate::pull::PullRequestNumber;

/// Fewer digits are more likely a number or a word than the start of a hash.
const SHORTEST_HASH: usize = 7;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Lookup {
    /// A forge's `owner/name`, if the text has one.
    repo: Option<String>,
    pub pull_request: Option<PullRequestNumber>,
    /// A hash or its start, in lower case.
    pub commit: Option<String>,
}

impl Lookup {
    /// Reads `12`, `#12`, `owner/name#12`, a hash, or a forge's address of a pull request or a commit.
    pub fn new(text: &str) -> Self {
        if let Some(found) = Url::parse(text).ok().as_ref().and_then(Self::of_address) {
            return found;
        }
        let (repo, digits) = text.rsplit_once('#').unwrap_or(("", text));
        let repo = (!repo.is_empty()).then(|| repo.to_owned());
        Self { repo, pull_request: number(digits), commit: hash(text) }
    }

    /// Whether it may be in the repository that has this forge.
    pub fn fits(&self, forge: Option<&Forge>) -> bool {
        let is_ours = |repo: &String| forge.is_some_and(|it| it.repo.eq_ignore_ascii_case(repo));
        self.repo.as_ref().is_none_or(is_ours)
    }

    fn of_address(url: &Url) -> Option<Self> {
        let segments = Vec::from_iter(url.path_segments()?);
        segments.windows(4).find_map(|window| match *window {
            [owner, name, "pull" | "pulls", digits] => Some(Self {
                repo: Some(format!("{owner}/{name}")),
                pull_request: Some(number(digits)?),
                commit: None,
            }),
            // A hash means the same in every fork.
            [_, _, "commit", digits] => {
                Some(Self { commit: Some(hash(digits)?), ..Self::default() })
            }
            _ => None,
        })
    }
}

fn number(digits: &str) -> Option<PullRequestNumber> {
    digits.parse::<u32>().ok().map(|number| PullRequestNumber(number.into()))
}

fn hash(text: &str) -> Option<String> {
    let is_hex = text.bytes().all(|byte| byte.is_ascii_hexdigit());
    (is_hex && (SHORTEST_HASH..=40).contains(&text.len())).then(|| text.to_ascii_lowercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_hashes_and_addresses_are_read_as_people_paste_them() {
        for (text, repo, pull_request, commit) in [
            ("12", None, Some(12), None),
            ("#12", None, Some(12), None),
            ("a/b#12", Some("a/b"), Some(12), None),
            ("https://github.com/a/b/pull/12/files#diff-3", Some("a/b"), Some(12), None),
            ("https://example.org/git/a/b/pulls/12?x=1", Some("a/b"), Some(12), None),
            ("https://github.com/fork/b/commit/ABCDEF12", None, None, Some("abcdef12")),
            ("1234567", None, Some(1_234_567), Some("1234567")),
            ("added", None, None, None),
            ("error: no luck", None, None, None),
        ] {
            let wanted = Lookup {
                repo: repo.map(str::to_owned),
                pull_request: pull_request.map(PullRequestNumber),
                commit: commit.map(str::to_owned),
            };
            assert_eq!(Lookup::new(text), wanted, "{text}");
        }
    }
}
