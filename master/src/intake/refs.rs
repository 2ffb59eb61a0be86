//! Compares a mirror's branches and tags with those on record, and queues builds for what is new.

use std::collections::HashSet;

use anyhow::Result;
use domain::build::{Build, Cause};
use domain::config::{Builder, Config};
use domain::name::RepositoryName;
use domain::pull::QueueEntry;
use domain::trigger;
use protocol::CommitHash;

use crate::git::Mirror;
use crate::store::NewBuild;
use crate::{Coordinator, queue};

pub struct Refs<'a> {
    pub coordinator: &'a Coordinator,
    pub config: &'a Config,
    pub repository: &'a RepositoryName,
    pub mirror: &'a Mirror,
}

impl Refs<'_> {
    pub async fn take_branches(&self) -> Result<()> {
        let store = &self.coordinator.store;
        let mut heads = self.mirror.read(|history| history.branches()).await?;
        heads.retain(|branch, _| {
            let mut triggers = self.builders().map(|builder| &builder.triggers);
            QueueEntry::of_branch(branch).is_none()
                && triggers.any(|it| it.push.matches(branch) || it.pull_request.matches(branch))
        });
        let known = store.read().await?.branches(self.repository).await?;

        for (branch, head) in heads.iter().filter(|&(branch, head)| known.get(branch) != Some(head))
        {
            self.take_push(branch, known.get(branch).cloned(), head).await?;
        }
        for gone in known.keys().filter(|&branch| !heads.contains_key(branch)) {
            let mut tx = store.write().await?;
            tx.forget_branch(self.repository, gone).await?;
            tx.touch_branch(self.repository, gone).await?;
            tx.commit().await?;
            self.coordinator.wake.triage.raise();
        }
        Ok(())
    }

    async fn take_push(
        &self,
        branch: &str,
        old: Option<CommitHash>,
        head: &CommitHash,
    ) -> Result<()> {
        let (new, limit) = (head.clone(), self.config.server.limits.commits_per_push as usize);
        let changes =
            self.mirror.read(move |history| history.changes(old.as_ref(), &new, limit)).await?;
        let commits = Vec::from_iter(changes.iter().map(|change| change.commit.hash.clone()));
        let messages = self.mirror.read(move |history| history.messages(&commits)).await?;
        // Paths are matched before the transaction, as every other writer waits for that.
        let mut wanted = Vec::new();
        for builder in self.builders() {
            wanted.extend(
                trigger::wanted(builder, branch, &changes).into_iter().map(|it| (builder, it)),
            );
        }

        let mut tx = self.coordinator.store.write().await?;
        tx.add_changes(self.repository, branch, &changes, &messages).await?;
        let mut added = HashSet::new();
        for (builder, wanted) in wanted {
            if added.insert(&wanted.commit.hash) {
                tx.add_commit(self.repository, wanted.commit).await?;
            }
            let build = NewBuild {
                branch: Some(branch.to_owned()),
                changes_since: wanted.changes_since.cloned(),
                ..NewBuild::new(builder, Some(&wanted.commit.hash), Cause::Push)
            };
            queue::push(&mut tx, self.config, builder, &build).await?;
        }
        tx.move_branch(self.repository, branch, head).await?;
        tx.touch_branch(self.repository, branch).await?;
        tx.commit().await?;
        tracing::info!(repository = %self.repository, "{} {branch} is at {}", self.repository, head.short());
        queue::announce(self.coordinator).await
    }

    /// The tags that are there at first sight are history, and are not built.
    pub async fn take_tags(&self) -> Result<()> {
        if self.builders().all(|builder| builder.triggers.git_tags.patterns().is_empty()) {
            return Ok(());
        }
        let tags = self.mirror.read(|history| history.tags()).await?;
        let known = self.coordinator.store.read().await?.tags(self.repository).await?;
        let is_new = |name: &str, hash: &CommitHash| {
            known.as_ref().and_then(|known| known.get(name)) != Some(hash)
        };
        let new: Vec<_> = tags.iter().filter(|(name, commit)| is_new(name, &commit.hash)).collect();
        if new.is_empty() && known.is_some() {
            return Ok(());
        }

        let mut tx = self.coordinator.store.write().await?;
        tx.watch_tags(self.repository).await?;
        for (tag, commit) in new {
            tx.move_tag(self.repository, tag, &commit.hash).await?;
            for builder in self
                .builders()
                .filter(|builder| known.is_some() && builder.triggers.git_tags.matches(tag))
            {
                // A builder after it may have queued it already.
                let has_it = |build: &Build| {
                    (&build.builder, build.tag.as_ref()) == (&builder.name, Some(tag))
                };
                if tx.builds_of(self.repository, &commit.hash).await?.iter().any(has_it) {
                    continue;
                }
                if queue::is_full(&mut tx, self.config, &builder.name).await?.is_some() {
                    tracing::warn!(
                        builder = %builder.name,
                        "the queue of {} is full, so it does not build the tag {tag}",
                        builder.name
                    );
                    continue;
                }
                let build = NewBuild {
                    tag: Some(tag.clone()),
                    ..NewBuild::new(builder, Some(&commit.hash), Cause::Push)
                };
                tx.add_commit(self.repository, commit).await?;
                queue::request(&mut tx, self.config, builder, &build).await?;
            }
        }
        tx.commit().await?;
        self.coordinator.wake.dispatch.raise();
        Ok(())
    }

    fn builders(&self) -> impl Iterator<Item = &Builder> {
        trigger::builders_of(self.config, self.repository)
    }
}
