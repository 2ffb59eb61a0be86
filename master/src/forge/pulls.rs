//! Pull requests: those that are open, those that have changed, and the one that brought a commit in.

use std::collections::HashSet;

use domain::config::ForgeKind;
use domain::pull::{PullRequest, PullRequestNumber};
use http::StatusCode;
use jiff::Timestamp;
use protocol::CommitHash;
use serde::Deserialize;

use super::credential::User;
use super::{Forge, ForgeError};

/// Pull requests that one poll takes in: months of LLVM's.
const MOST_RECENT: usize = 10_000;

#[derive(Clone, Deserialize)]
pub struct Listed {
    number: i64,
    #[serde(default)]
    title: String,
    /// Absent once the account is deleted.
    user: Option<User>,
    state: String,
    /// Gitea sets it for a title that starts with `WIP:`.
    #[serde(default)]
    draft: bool,
    base: Base,
    stack: Option<Stack>,
    head: Head,
    updated_at: Timestamp,
}

#[derive(Deserialize)]
struct Closed {
    number: i64,
    merged_at: Option<Timestamp>,
    /// GitHub also sets this on pull requests that were never merged.
    merge_commit_sha: Option<String>,
    base: Base,
    stack: Option<Stack>,
}

/// Set on a GitHub pull request that is part of a stack. Its own `base` is then the branch of the one below it.
#[derive(Clone, Deserialize)]
struct Stack {
    base: Option<Base>,
}

#[derive(Clone, Deserialize)]
struct Base {
    #[serde(rename = "ref")]
    branch: String,
    repo: Option<Repository>,
}

#[derive(Clone, Deserialize)]
struct Head {
    /// Gitea leaves it empty if it cannot find the commit.
    sha: Option<String>,
}

#[derive(Clone, Deserialize)]
pub struct Repository {
    full_name: Option<String>,
}

impl Forge {
    pub async fn open_pull_requests(&self) -> Result<Vec<PullRequest>, ForgeError> {
        // Oldest first, so that a new one changes only the last page.
        let list = self.api.repo(match self.api.config.kind {
            ForgeKind::GitHub => "/pulls?state=open&sort=created&direction=asc",
            ForgeKind::Gitea => "/pulls?state=open&sort=oldest",
        });
        Ok(distinct(self.open_pulls.read(&self.api, &list, |_| false).await?))
    }

    /// Those in any state that changed at `since` or later, the latest change first.
    pub async fn pull_requests_since(
        &self,
        since: Timestamp,
    ) -> Result<Vec<PullRequest>, ForgeError> {
        let list = self.api.repo(match self.api.config.kind {
            ForgeKind::GitHub => "/pulls?state=all&sort=updated&direction=desc",
            ForgeKind::Gitea => "/pulls?state=all&sort=recentupdate",
        });
        // The forges keep whole seconds.
        let is_recent = |pull: &Listed| pull.updated_at.as_second() >= since.as_second();
        let is_enough = |all: &[Listed]| all.len() >= MOST_RECENT || !all.iter().all(is_recent);
        let mut pulls = self.recent_pulls.read(&self.api, &list, is_enough).await?;
        pulls.retain(is_recent);
        Ok(distinct(pulls))
    }

    pub async fn pull_request(
        &self,
        number: PullRequestNumber,
    ) -> Result<Option<PullRequest>, ForgeError> {
        let reply = self.api.get(&self.api.repo(&format!("/pulls/{}", number.0))).await?;
        if reply.status == StatusCode::NOT_FOUND {
            return self.repository().await.map(|_| None);
        }
        Ok(reply.json::<Listed>()?.into_pull_request())
    }

    /// The merged pull request that brought `commit` into `branch`.
    pub async fn pull_request_of(
        &self,
        commit: &CommitHash,
        branch: &str,
    ) -> Result<Option<PullRequestNumber>, ForgeError> {
        let mut pulls = match self.api.config.kind {
            ForgeKind::GitHub => self.with_commit_on_github(commit).await?,
            ForgeKind::Gitea => self.with_commit_on_gitea(commit).await?,
        };
        pulls.retain(|pull| {
            pull.merged_at.is_some() && get_target_branch(&pull.base, pull.stack.as_ref()) == branch
        });
        if !pulls.iter().all(|pull| pull.is_into(&self.api.config.repo)) {
            // Either ours was renamed, or it is a fork and the number is of a pull request upstream.
            let name = self.repository().await?.full_name.unwrap_or_default();
            pulls.retain(|pull| pull.is_into(&name));
        }
        // Any but the last commit of a rebased pull request is no one's merge commit.
        let is_merge = |pull: &Closed| pull.merge_commit_sha.as_deref() == Some(commit.as_str());
        let best = pulls.iter().min_by_key(|pull| (!is_merge(pull), pull.merged_at));
        Ok(best.map(|pull| PullRequestNumber(pull.number)))
    }

    /// A repository that we cannot see answers 404 to everything. So a 404 means "there is none" only if this works.
    pub(super) async fn repository(&self) -> Result<Repository, ForgeError> {
        self.api.get(&self.api.repo("")).await?.json()
    }

    async fn with_commit_on_github(&self, commit: &CommitHash) -> Result<Vec<Closed>, ForgeError> {
        let list = self.api.repo(&format!("/commits/{commit}/pulls"));
        let first = self.api.first_page(&list).await?;
        match first.status {
            // The repository is empty, or lacks the commit.
            StatusCode::CONFLICT | StatusCode::UNPROCESSABLE_ENTITY => Ok(Vec::new()),
            _ => self.api.read_list(&list, first, |_| true).await,
        }
    }

    async fn with_commit_on_gitea(&self, commit: &CommitHash) -> Result<Vec<Closed>, ForgeError> {
        let reply = self.api.get(&self.api.repo(&format!("/commits/{commit}/pull"))).await?;
        if reply.status == StatusCode::NOT_FOUND {
            return self.repository().await.map(|_| Vec::new());
        }
        Ok(vec![reply.json()?])
    }
}

impl Listed {
    fn into_pull_request(self) -> Option<PullRequest> {
        Some(PullRequest {
            number: PullRequestNumber(self.number),
            title: self.title,
            author: self.user.map(|user| user.login).unwrap_or_default(),
            open: self.state == "open",
            draft: self.draft,
            base_branch: get_target_branch(&self.base, self.stack.as_ref()).to_owned(),
            commit: self.head.sha?.parse().ok()?,
            updated_at: self.updated_at,
        })
    }
}

impl Closed {
    fn is_into(&self, repo: &str) -> bool {
        let name = self.base.repo.as_ref().and_then(|repo| repo.full_name.as_ref());
        name.is_none_or(|name| name.eq_ignore_ascii_case(repo))
    }
}

/// The branch that the pull request lands on, and whose required checks the forge applies.
fn get_target_branch<'a>(base: &'a Base, stack: Option<&'a Stack>) -> &'a str {
    &stack.and_then(|stack| stack.base.as_ref()).unwrap_or(base).branch
}

/// A list that changes while it is read can show a pull request on two pages.
fn distinct(pulls: Vec<Listed>) -> Vec<PullRequest> {
    let mut seen = HashSet::new();
    let firsts = pulls.into_iter().filter(|pull| seen.insert(pull.number));
    firsts.filter_map(Listed::into_pull_request).collect()
}
