//! Addresses of the dashboard's pages, and of a forge's, which follow from that of its API.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use protocol::{BuildId, CommitHash};
use url::Url;

use super::{Finding, Links};
use crate::config::{Forge, ForgeKind};
use crate::incident::IncidentId;
use crate::name::{RepositoryName, WorkerName};
use crate::pull::PullRequestNumber;

/// All that could mean something in an address or in Markdown. The dots of `..` are dealt with apart.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'+');

impl Links<'_> {
    pub(super) fn build(&self, build: BuildId) -> Url {
        self.page(&format!("builds/{build}"))
    }

    /// Opens at the line that states the cause.
    pub(super) fn log(&self, build: BuildId, finding: &Finding) -> Url {
        let mut url = self.page(&format!("builds/{build}/steps/{}", finding.step));
        if let Some(line) = finding.failure.log_line {
            url.set_query(Some(&format!("line={line}")));
            url.set_fragment(Some(&format!("L{line}")));
        }
        url
    }

    pub(super) fn incident(&self, incident: IncidentId) -> Url {
        self.page(&format!("incidents/{incident}"))
    }

    pub(super) fn pull_request(
        &self,
        repository: &RepositoryName,
        number: PullRequestNumber,
    ) -> Url {
        self.page(&format!("pulls/{repository}/{}", number.0))
    }

    pub(super) fn commit(&self, repository: &RepositoryName, commit: &CommitHash) -> Url {
        self.page(&format!("commits/{repository}/{commit}"))
    }

    pub(super) fn worker(&self, worker: &WorkerName) -> Url {
        self.page(&format!("workers/{worker}"))
    }

    fn page(&self, path: &str) -> Url {
        let mut url = self.dashboard.clone();
        url.set_path(&format!("{}{path}", self.dashboard.path()));
        url
    }
}

/// The forge's page for a commit.
pub fn commit_url(forge: &Forge, commit: &CommitHash) -> Url {
    page(forge, &format!("commit/{commit}"))
}

/// The forge's page for a line of a file at a commit.
pub fn file_url(forge: &Forge, commit: &CommitHash, file: &str, line: Option<u32>) -> Url {
    let view = match forge.kind {
        ForgeKind::GitHub => "blob",
        ForgeKind::Gitea => "src/commit",
    };
    let mut url = page(forge, &format!("{view}/{commit}/{file}"));
    url.set_fragment(line.map(|line| format!("L{line}")).as_deref());
    url
}

/// The forge's page for a pull request.
pub fn pull_request_url(forge: &Forge, number: PullRequestNumber) -> Url {
    let list = match forge.kind {
        ForgeKind::GitHub => "pull",
        ForgeKind::Gitea => "pulls",
    };
    page(forge, &format!("{list}/{}", number.0))
}

/// The forge's home page, with a path that ends in `/`.
pub fn site_url(forge: &Forge) -> Url {
    let mut url = site(&forge.api_url);
    url.set_path(&format!("{}/", url.path().trim_end_matches('/')));
    url
}

/// A page of the repository. Whatever `path` holds, it leads nowhere else.
fn page(forge: &Forge, path: &str) -> Url {
    let mut url = site(&forge.api_url);
    let mut whole = url.path().trim_end_matches('/').to_owned();
    let segments = forge.repo.split('/').chain(path.split('/'));
    for segment in segments.filter(|segment| !matches!(*segment, "" | "." | "..")) {
        whole.push('/');
        whole.extend(utf8_percent_encode(segment, RESERVED));
    }
    url.set_path(&whole);
    url
}

/// Enterprise Server and Gitea have their API under the site's path; GitHub's own hosting has it on `api.` and the site's host.
fn site(api: &Url) -> Url {
    let mut site = api.clone();
    // These fail only for an address without a host, which no configuration accepts.
    let _ = site.set_username("");
    let _ = site.set_password(None);
    let path = api.path().trim_end_matches('/');
    if let Some(prefix) = path.strip_suffix("/api/v3").or_else(|| path.strip_suffix("/api/v1")) {
        site.set_path(prefix);
    } else if let Some(host) = api.domain().and_then(|host| host.strip_prefix("api.")) {
        let _ = site.set_host(Some(host));
    }
    site
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Secret;

    const HASH: &str = "0123456789012345678901234567890123456789";

    fn forge(kind: ForgeKind, api_url: &str) -> Forge {
        let credential = crate::config::Credential::Token(Secret::Env("TOKEN".to_owned()));
        Forge {
            kind,
            repo: "o/r".to_owned(),
            api_url: api_url.parse().unwrap(),
            credential,
            webhook_secret: None,
        }
    }

    #[test]
    fn the_site_follows_from_the_api() {
        use ForgeKind::{GitHub, Gitea};
        for (kind, api, page) in [
            (GitHub, "https://api.github.com/", "https://github.com/o/r/pull/7"),
            (GitHub, "https://api.acme.ghe.com/", "https://acme.ghe.com/o/r/pull/7"),
            (GitHub, "https://api.example.org/api/v3/", "https://api.example.org/o/r/pull/7"),
            (Gitea, "http://me:secret@host:3000/git/api/v1/", "http://host:3000/git/o/r/pulls/7"),
        ] {
            assert_eq!(pull_request_url(&forge(kind, api), PullRequestNumber(7)).as_str(), page);
        }
    }

    #[test]
    fn each_forge_has_its_own_path_to_a_line() {
        let commit = HASH.parse().unwrap();
        let hub = forge(ForgeKind::GitHub, "https://api.github.com/");
        let tea = forge(ForgeKind::Gitea, "https://example.org/api/v1/");
        assert_eq!(
            file_url(&hub, &commit, "libc++/a.h", Some(3)).as_str(),
            format!("https://github.com/o/r/blob/{HASH}/libc++/a.h#L3")
        );
        assert_eq!(
            file_url(&tea, &commit, "a.h", None).as_str(),
            format!("https://example.org/o/r/src/commit/{HASH}/a.h")
        );
        assert_eq!(
            commit_url(&tea, &commit).as_str(),
            format!("https://example.org/o/r/commit/{HASH}")
        );
    }

    #[test]
    fn a_file_name_cannot_lead_out_of_the_commit() {
        let hub = forge(ForgeKind::GitHub, "https://api.github.com/");
        let url = file_url(&hub, &HASH.parse().unwrap(), "../../%2e%2e/..\\a (b)?#.c", None);
        let tail = "%252e%252e/..%5Ca%20%28b%29%3F%23.c";
        assert_eq!(url.as_str(), format!("https://github.com/o/r/blob/{HASH}/{tail}"));
    }
}
