//! The coordinator's forge client, against a fake GitHub and a real Gitea.

mod gitea;
mod github;

use std::fs;

use domain::config::{self, ForgeKind, Secret};
use domain::pull::PullRequestNumber;
use domain::report::{Status, StatusState};
use jiff::Timestamp;
use master::forge::{CommentId, Forge, ForgeError};
use tempfile::NamedTempFile;

const FIRST: &str = "<!-- marker -->\nfirst";
const SECOND: &str = "<!-- marker -->\nsecond";

struct Client {
    forge: Forge,
    token: NamedTempFile,
}

impl Client {
    fn new(kind: ForgeKind, api_url: &str, repo: &str, token: &str) -> Self {
        let file = NamedTempFile::new().unwrap();
        fs::write(&file, format!("{token}\n")).unwrap();
        let forge = Forge::new(config::Forge {
            kind,
            repo: repo.to_owned(),
            api_url: format!("{api_url}/").parse().unwrap(),
            credential: config::Credential::Token(Secret::File(file.path().to_owned())),
            webhook_secret: None,
        });
        Self { forge, token: file }
    }

    async fn pull_request_of(&self, commit: &str) -> Result<Option<i64>, ForgeError> {
        let found = self.forge.pull_request_of(&commit.parse().unwrap(), "main").await?;
        Ok(found.map(|number| number.0))
    }

    /// As the outbox does it, on pull request 1.
    async fn put(&self, known: Option<CommentId>, body: &str) -> Result<CommentId, ForgeError> {
        match self.forge.update_comment(PullRequestNumber(1), known, body).await? {
            Some(id) => Ok(id),
            None => self.forge.create_comment(PullRequestNumber(1), body).await,
        }
    }
}

#[track_caller]
fn assert_unavailable<T: std::fmt::Debug>(result: Result<T, ForgeError>, words: &str) {
    let named = matches!(&result, Err(ForgeError::Unavailable(why)) if why.contains(words));
    assert!(named, "{result:?}");
}

fn status(state: StatusState, description: &str) -> Status {
    let (context, url) = ("buildwright/pr".to_owned(), "http://ci.invalid/".parse().unwrap());
    Status { context, state, description: description.to_owned(), url }
}
