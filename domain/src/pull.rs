//! Pull requests, the heads of theirs that we test, and how far a commit is trusted.

use indexmap::IndexMap;
use jiff::Timestamp;
use protocol::CommitHash;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::build::{Build, Cause};
use crate::name::{BuilderName, RepositoryName};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema,
)]
pub struct PullRequestNumber(pub i64);

/// A pull request as its forge last showed it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, ToSchema)]
pub struct PullRequest {
    pub number: PullRequestNumber,
    pub title: String,
    /// A login. Empty once the account is deleted.
    pub author: String,
    pub open: bool,
    pub draft: bool,
    pub base_branch: String,
    pub commit: CommitHash,
    pub updated_at: Timestamp,
}

impl PullRequest {
    /// Whether what happened since `before` concerns its builds, as a label or a comment does not.
    pub fn has_moved_since(&self, before: &Self) -> bool {
        (self.open, &self.base_branch, &self.commit)
            != (before.open, &before.base_branch, &before.commit)
            || (before.draft && !self.draft)
    }
}

/// A pull request in GitHub's merge queue.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QueueEntry {
    pub base_branch: String,
    pub pull_request: PullRequestNumber,
}

impl QueueEntry {
    /// Reads `gh-readonly-queue/BASE/pr-NUMBER-HASH`.
    pub fn of_branch(branch: &str) -> Option<Self> {
        let (base, entry) = branch.strip_prefix("gh-readonly-queue/")?.rsplit_once('/')?;
        let number: u32 = entry.strip_prefix("pr-")?.split_once('-')?.0.parse().ok()?;
        Some(Self { base_branch: base.to_owned(), pull_request: PullRequestNumber(number.into()) })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HeadId(pub i64);

/// One push of a pull request, or its entry in the merge queue, with the base that was pinned for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Head {
    pub id: HeadId,
    pub repository: RepositoryName,
    pub pull_request: PullRequestNumber,
    /// `pull_request` or `merge_queue`.
    pub cause: Cause,
    pub commit: CommitHash,
    pub base_branch: String,
    /// A build that runs again because the base was fixed has a later one.
    pub base_commit: CommitHash,
    /// The files in which it conflicts with the base. If there are any, its builds are `skipped`.
    pub conflicts: Vec<String>,
    /// Builders that wait until it is no longer a draft.
    pub deferred: Vec<BuilderName>,
    /// A sentence, once a newer push has taken its place or the pull request is closed.
    pub ended: Option<String>,
    /// The base commit of its results, once that is no longer the tip of `base_branch`.
    pub outdated_base: Option<CommitHash>,
}

impl Head {
    /// The base commit of its results: the pinned one, unless every builder has since run on a later one.
    ///
    /// `builds` are the head's, oldest first. `None` if there are none, or for a merge queue entry, whose base is fixed.
    pub fn get_tested_base<'a>(&self, builds: &'a [Build]) -> Option<&'a CommitHash> {
        if self.cause == Cause::MergeQueue {
            return None;
        }
        let full_builds = builds.iter().filter(|build| build.probe_of.is_none());
        let latest: IndexMap<_, _> = full_builds.map(|build| (&build.builder, build)).collect();
        let is_on_later_base =
            |build: &Build| build.base_commit.as_ref() != Some(&self.base_commit);
        let oldest = latest.into_values().min_by_key(|build| (is_on_later_base(build), build.id));
        oldest?.base_commit.as_ref()
    }
}

/// Whose code a build runs, from least trusted to most.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    strum::Display,
    strum::EnumString,
    ToSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Trust {
    Untrusted,
    /// Somebody with write access allowed this very commit to run. It still gets no secrets.
    Approved,
    /// Not merged yet, but on a branch of the repository or from an author with write access.
    Trusted,
    /// Built as part of a branch or a tag, and not as a pull request.
    Landed,
}

impl Trust {
    /// Whether it gets secrets, and its output may quarantine a worker.
    pub fn is_trusted(self) -> bool {
        self >= Self::Trusted
    }
}
