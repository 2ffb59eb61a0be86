//! Builds the entries of GitHub's merge queue, which are branches, for as long as they are in it.

use anyhow::{Context, Result};
use domain::build::Cause;
use domain::pull::{Head, QueueEntry, Trust};
use domain::trigger;
use protocol::CommitHash;

use super::refs::Refs;
use crate::heads::{self, End};
use crate::queue;
use crate::store::NewHead;

pub async fn take(refs: &Refs<'_>) -> Result<()> {
    let Refs { coordinator, config, repository, mirror } = *refs;
    let mut entries = Vec::new();
    if trigger::tests_pull_requests(config, repository) {
        let branches = mirror.read(|history| history.branches()).await?.into_iter();
        entries
            .extend(branches.filter_map(|(name, tip)| Some((QueueEntry::of_branch(&name)?, tip))));
    }
    let known = coordinator.store.read().await?.heads_in_merge_queue(repository).await?;

    for gone in known.iter().filter(|head| !entries.iter().any(|entry| is_of(head, entry))) {
        let mut tx = coordinator.store.write().await?;
        heads::end(&mut tx, config, gone, End::LeftQueue).await?;
        tx.commit().await?;
        queue::announce(coordinator).await?;
    }
    let mut result = Ok(());
    for (entry, tip) in entries.iter().filter(|entry| !known.iter().any(|head| is_of(head, entry)))
    {
        // One bad entry must not hold up the others.
        let entered = enter(refs, entry, tip).await;
        result =
            result.and(entered.with_context(|| format!("#{} in its queue", entry.pull_request.0)));
    }
    result
}

fn is_of(head: &Head, (entry, tip): &(QueueEntry, CommitHash)) -> bool {
    (head.pull_request, &head.base_branch, &head.commit)
        == (entry.pull_request, &entry.base_branch, tip)
}

async fn enter(refs: &Refs<'_>, entry: &QueueEntry, tip: &CommitHash) -> Result<()> {
    let Refs { coordinator, config, repository, mirror } = *refs;
    let branch = entry.base_branch.clone();
    let base_tip = mirror.read(move |history| Ok(history.tip(&branch))).await?;
    let base_tip = base_tip.context("its base branch is gone")?;
    // The commit will land as it is, with the entries ahead of it. So its base is where it leaves the branch.
    let base = mirror.find_merge_base(tip, &base_tip).await?.unwrap_or(base_tip);
    let comparison = mirror.compare_with_base(tip, &base).await?;

    let mut tx = coordinator.store.write().await?;
    tx.add_commit(repository, &comparison.commit).await?;
    tx.raise_trust(repository, tip, Trust::Trusted).await?;
    let new = NewHead {
        repository,
        pull_request: entry.pull_request,
        cause: Cause::MergeQueue,
        commit: tip,
        base_branch: &entry.base_branch,
        base_commit: &comparison.base,
    };
    let mut head = tx.add_head(&new).await?;
    heads::pin(&mut tx, config, &mut head, &comparison, false).await?;
    tx.commit().await?;
    tracing::info!(
        %repository,
        "{repository}#{} is in the merge queue as {}",
        entry.pull_request.0,
        tip.short()
    );
    queue::announce(coordinator).await
}
