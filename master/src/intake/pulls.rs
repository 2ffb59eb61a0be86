//! Makes each pull request's head match what its forge last showed.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use domain::build::Cause;
use domain::config::Config;
use domain::name::RepositoryName;
use domain::pull::{Head, PullRequest, PullRequestNumber, Trust};
use domain::trigger;
use protocol::CommitHash;
use tokio::time::Instant;

use super::pace::Backoff;
use super::rights::Rights;
use crate::forge::Forge;
use crate::git::{Comparison, History};
use crate::heads::{self, End};
use crate::store::{NewHead, Tx};
use crate::{Coordinator, queue};

/// What one poll leaves for the next. A restart loses nothing with it.
#[derive(Default)]
pub struct Memory {
    /// The due pull requests that could not be settled at this commit.
    setbacks: HashMap<(PullRequestNumber, CommitHash), Backoff>,
    pub(super) rights: Rights,
}

impl Memory {
    pub fn next_try(&self) -> Option<Instant> {
        self.setbacks.values().map(|backoff| backoff.until).min()
    }
}

/// One pass over what is due.
pub struct Pulls<'a> {
    pub(super) coordinator: &'a Coordinator,
    pub(super) config: &'a Config,
    pub(super) repository: &'a RepositoryName,
    pub(super) forge: &'a Forge,
    pub(super) memory: &'a mut Memory,
    has_fetched: bool,
}

impl<'a> Pulls<'a> {
    pub fn new(
        coordinator: &'a Coordinator,
        config: &'a Config,
        repository: &'a RepositoryName,
        forge: &'a Forge,
        memory: &'a mut Memory,
    ) -> Self {
        memory.rights.begin_pass();
        Self { coordinator, config, repository, forge, memory, has_fetched: false }
    }

    /// False while a command has to wait.
    pub async fn take(mut self) -> Result<bool> {
        let mut setbacks = std::mem::take(&mut self.memory.setbacks);
        let due = self.coordinator.store.read().await?.due_pull_requests(self.repository).await?;
        for pull in due {
            let key = (pull.number, pull.commit.clone());
            let mut setback = setbacks.remove(&key);
            if !pull.open || setback.is_none_or(|backoff| backoff.until <= Instant::now()) {
                let Err(error) = self.settle(&pull).await else { continue };
                if setback.is_none() {
                    let (repository, number) = (self.repository, pull.number.0);
                    tracing::warn!(%repository, "{repository}#{number} will be looked at again: {error:#}");
                }
                setback = Some(Backoff::after(setback, Instant::now()));
            }
            self.memory.setbacks.extend(setback.map(|backoff| (key, backoff)));
        }
        self.answer_comments().await
    }

    /// Safe to repeat.
    async fn settle(&mut self, pull: &PullRequest) -> Result<()> {
        let last = self.last_head(pull).await?;
        let has_head = last.as_ref().is_some_and(|head| is_current(head, pull));
        if !pull.open || !(has_head || trigger::tests_pull_requests(self.config, self.repository)) {
            let mut tx = self.coordinator.store.write().await?;
            if let Some(last) = &last {
                self.end(&mut tx, last, pull).await?;
            }
            tx.set_pull_request_due(self.repository, pull.number, false).await?;
            return self.commit(tx).await;
        }

        let is_vouched_for = self.admit(pull).await?;
        let mut head = self.head(pull).await?;
        if !pull.draft && !head.deferred.is_empty() {
            self.release(&mut head, pull).await?;
        }
        ensure!(
            is_vouched_for,
            "it is untrusted until the forge says whether its author can write"
        );
        let mut tx = self.coordinator.store.write_replayable().await?;
        tx.set_pull_request_due(self.repository, pull.number, false).await?;
        tx.commit().await
    }

    /// Brings its commit into the mirror and the store, with the trust that it has earned. False if the forge could not
    /// say how much that is, and then the pull request stays due.
    pub(super) async fn admit(&mut self, pull: &PullRequest) -> Result<bool> {
        self.fetch_branches().await?;
        let wanted = pull.commit.clone();
        if !self.read(move |history| Ok(history.has(&wanted))).await? {
            self.coordinator.fetch_pull_request(self.repository, pull.number).await?;
        }
        let wanted = pull.commit.clone();
        let look = move |history: &History| {
            let lags = || format!("its ref is not at {} yet", wanted.short());
            Ok((history.describe(&wanted).ok().with_context(lags)?, history.has_landed(&wanted)?))
        };
        let (commit, has_landed) = self.read(look).await?;

        let known =
            self.coordinator.store.read().await?.trust(self.repository, &pull.commit).await?;
        let is_trusted = match has_landed || known.is_trusted() {
            true => Some(true),
            false => self.memory.rights.can_write(self.forge, &pull.author).await,
        };
        let mut tx = self.coordinator.store.write().await?;
        tx.add_commit(self.repository, &commit).await?;
        match is_trusted {
            Some(true) => tx.raise_trust(self.repository, &pull.commit, Trust::Trusted).await?,
            Some(false) => {}
            None => tx.set_pull_request_due(self.repository, pull.number, true).await?,
        }
        self.commit(tx).await?;
        Ok(is_trusted.is_some())
    }

    pub(super) async fn current_head(&self, pull: &PullRequest) -> Result<Option<Head>> {
        Ok(self.last_head(pull).await?.filter(|head| is_current(head, pull)))
    }

    /// The head of an admitted commit. A new one takes the last one's place.
    pub(super) async fn head(&mut self, pull: &PullRequest) -> Result<Head> {
        let last = self.last_head(pull).await?;
        if let Some(head) = last.clone().filter(|head| is_current(head, pull)) {
            return Ok(head);
        }
        let (mirror, base) =
            (self.coordinator.mirrors.get(self.repository), self.base_tip(pull).await?);
        let comparison = mirror.compare_with_base(&pull.commit, &base).await?;

        let mut tx = self.coordinator.store.write().await?;
        if let Some(last) = &last {
            self.end(&mut tx, last, pull).await?;
        }
        let new = NewHead {
            repository: self.repository,
            pull_request: pull.number,
            cause: Cause::PullRequest,
            commit: &pull.commit,
            base_branch: &pull.base_branch,
            base_commit: &comparison.base,
        };
        let mut head = tx.add_head(&new).await?;
        heads::pin(&mut tx, self.config, &mut head, &comparison, pull.draft).await?;
        self.commit(tx).await?;
        let repository = self.repository;
        tracing::info!(%repository, "{repository}#{} is at {}", pull.number.0, pull.commit.short());
        Ok(head)
    }

    /// Moves a head of which nothing has run on to its base's tip. False if it is there already.
    pub(super) async fn pin_afresh(&mut self, head: &mut Head, pull: &PullRequest) -> Result<bool> {
        let Some(comparison) = self.compare_with_moved_base(head, pull).await? else {
            return Ok(false);
        };
        let mut tx = self.coordinator.store.write().await?;
        heads::pin(&mut tx, self.config, head, &comparison, pull.draft).await?;
        self.commit(tx).await.map(|()| true)
    }

    /// Compares `head` with its base branch's tip. `None` if that is still the pinned base.
    pub(super) async fn compare_with_moved_base(
        &mut self,
        head: &Head,
        pull: &PullRequest,
    ) -> Result<Option<Comparison>> {
        let base = self.base_tip(pull).await?;
        if base == head.base_commit {
            return Ok(None);
        }
        let mirror = self.coordinator.mirrors.get(self.repository);
        mirror.compare_with_base(&head.commit, &base).await.map(Some)
    }

    /// Queues what waited for a draft to be ready.
    async fn release(&mut self, head: &mut Head, pull: &PullRequest) -> Result<()> {
        let builds = self.coordinator.store.read().await?.builds_of_head(head.id).await?;
        let nothing_ran = builds.is_empty() || !head.conflicts.is_empty();
        if nothing_ran && self.pin_afresh(head, pull).await? {
            return Ok(());
        }
        let (mut tx, deferred) = (self.coordinator.store.write().await?, head.deferred.clone());
        heads::add(&mut tx, self.config, head, &deferred).await?;
        self.commit(tx).await
    }

    async fn end(&self, tx: &mut Tx, head: &Head, pull: &PullRequest) -> Result<()> {
        let end = if !pull.open {
            End::Closed
        } else if head.ended.is_some() {
            return Ok(());
        } else if head.commit == pull.commit {
            End::Retargeted(&pull.base_branch)
        } else {
            End::Pushed(&pull.commit)
        };
        heads::end(tx, self.config, head, end).await
    }

    async fn commit(&self, tx: Tx) -> Result<()> {
        tx.commit().await?;
        queue::announce(self.coordinator).await
    }

    async fn last_head(&self, pull: &PullRequest) -> Result<Option<Head>> {
        self.coordinator.store.read().await?.last_head(self.repository, pull.number).await
    }

    async fn base_tip(&mut self, pull: &PullRequest) -> Result<CommitHash> {
        self.fetch_branches().await?;
        let branch = pull.base_branch.clone();
        let tip = self.read(move |history| Ok(history.tip(&branch))).await?;
        tip.with_context(|| format!("there is no branch {:?}", pull.base_branch))
    }

    async fn fetch_branches(&mut self) -> Result<()> {
        if !self.has_fetched {
            self.coordinator.fetch(self.repository).await?;
            self.has_fetched = true;
            // The base that we pin may be news, and its own builds are the head's evidence.
            self.coordinator.wake.polls.of(self.repository).git.raise();
        }
        Ok(())
    }

    async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&History) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.coordinator.mirrors.get(self.repository).read(read).await
    }
}

fn is_current(head: &Head, pull: &PullRequest) -> bool {
    head.ended.is_none() && (&head.commit, &head.base_branch) == (&pull.commit, &pull.base_branch)
}
