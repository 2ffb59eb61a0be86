//! Our own mirror of each repository: fetched and merged with the `git` program, which knows every transport and
//! credential helper, and read with git2.

mod added_tests;
mod descent;
mod differences;
mod fetch;
mod history;
mod lineage;
mod lines;
mod merge;
mod message;
mod program;
mod remote;
#[cfg(test)]
mod tests;
mod upkeep;
mod upload_pack;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use domain::name::RepositoryName;
use domain::pull::PullRequestNumber;
use parking_lot::Mutex;

pub use descent::Descent;
pub use history::{History, Resolved};
pub use lineage::Lineage;
use lines::Lines;
pub use merge::Comparison;
pub use remote::{Remote, SignIn};
use upkeep::Upkeep;
pub use upload_pack::{GitAnswer, GitRequest, LARGEST_GIT_REQUEST, PackTurns};

pub struct Mirrors {
    dir: PathBuf,
    mirrors: Mutex<HashMap<RepositoryName, Arc<Mirror>>>,
}

pub struct Mirror {
    path: PathBuf,
    upkeep: tokio::sync::Mutex<Upkeep>,
    condition: Mutex<Condition>,
    lines: Arc<Lines>,
}

#[derive(Clone, Debug, Default)]
pub struct Condition {
    /// It is as fresh as can be: a fetch has been tried since we started, and one has worked at some time.
    pub fetched: bool,
    /// Why the last one did not.
    pub problem: Option<String>,
}

impl Mirrors {
    pub fn new(dir: PathBuf) -> Self {
        Self { dir, mirrors: Mutex::default() }
    }

    pub fn get(&self, repository: &RepositoryName) -> Arc<Mirror> {
        let mut mirrors = self.mirrors.lock();
        let mirror = mirrors.entry(repository.clone()).or_insert_with(|| {
            let path = self.dir.join(format!("{repository}.git"));
            let (upkeep, condition, lines) = Default::default();
            Arc::new(Mirror { path, upkeep, condition, lines })
        });
        mirror.clone()
    }
}

impl Mirror {
    pub fn condition(&self) -> Condition {
        self.condition.lock().clone()
    }

    /// Absent before the first fetch.
    pub async fn default_branch(&self) -> Option<String> {
        self.read(|history| history.resolve(None)).await.ok()??.branch
    }

    /// Brings branches and tags up to date.
    pub async fn fetch(&self, remote: &Remote) -> Result<()> {
        let mut upkeep = self.upkeep.lock().await;
        let result = self.write(&mut upkeep, fetch::branches_and_tags(&self.path, remote)).await;
        let has_history = result.is_ok()
            || self.read(|history| Ok(history.has_default_branch())).await.unwrap_or(false);
        let mut condition = self.condition.lock();
        condition.fetched |= has_history;
        condition.problem = result.as_ref().err().map(|error| format!("{error:#}"));
        result
    }

    /// Brings in the commits of the pull request's head. They are on no branch, and are found by their hashes.
    pub async fn fetch_pull_request(
        &self,
        remote: &Remote,
        number: PullRequestNumber,
    ) -> Result<()> {
        let mut upkeep = self.upkeep.lock().await;
        self.write(&mut upkeep, fetch::pull_request(&self.path, remote, number)).await
    }

    pub async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&History) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (path, lines) = (self.path.clone(), self.lines.clone());
        let open = move || History::open(&path).context("cannot open the mirror");
        crate::blocking(move || read(&History(open()?.0, lines))).await
    }

    async fn write(
        &self,
        upkeep: &mut Upkeep,
        fetch: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        let fetched = fetch.await;
        match fetched {
            Ok(()) => upkeep.tidy(&self.path).await,
            Err(_) => upkeep.remove_stale_locks(&self.path).await?,
        }
        fetched
    }
}
