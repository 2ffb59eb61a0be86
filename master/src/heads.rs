//! What can happen to a pull request's head. Intake, triage and the actions share these, each in its own transaction.

use anyhow::Result;
use domain::build::{Build, Cause, State};
use domain::config::{Builder, Config};
use domain::name::BuilderName;
use domain::pull::Head;
use domain::{pipeline, retry, trigger};
use jiff::Timestamp;
use protocol::{BuildId, CommitHash, Outcome};

use crate::git::Comparison;
use crate::queue;
use crate::store::{NewBuild, NewHead, Tx};

/// Why a head ends.
pub enum End<'a> {
    Pushed(&'a CommitHash),
    Retargeted(&'a str),
    /// A retry has pinned this later base.
    Repinned(&'a CommitHash),
    Closed,
    LeftQueue,
}

/// Pins the base of a head of which nothing has run, and records every build that it needs.
pub async fn pin(
    tx: &mut Tx,
    config: &Config,
    head: &mut Head,
    comparison: &Comparison,
    is_draft: bool,
) -> Result<()> {
    let wanted = trigger::for_head(config, head, &comparison.files, is_draft);
    head.base_commit = comparison.base.clone();
    head.conflicts = comparison.conflicts.clone();
    head.deferred = wanted.deferred;
    tx.set_merge_base(head.id, comparison.merge_base.as_ref()).await?;

    let tried = tx.builds_of_head(head.id).await?.into_iter().map(|build| build.builder);
    add(tx, config, head, &Vec::from_iter(wanted.now.into_iter().chain(tried))).await
}

/// Queues each of these builders that is not under way, or records why it cannot run.
pub async fn add(
    tx: &mut Tx,
    config: &Config,
    head: &mut Head,
    names: &[BuilderName],
) -> Result<()> {
    let (earlier, changes_since) =
        (tx.builds_of_head(head.id).await?, tx.merge_base(head.id).await?);
    let mut crowded_out = Vec::new();
    for builder in builders(config, head, names) {
        let latest = latest(&earlier, &builder.name);
        if latest.is_some_and(|it| it.state != State::Finished || !head.conflicts.is_empty()) {
            continue;
        }
        let build = NewBuild {
            base_commit: Some(head.base_commit.clone()),
            changes_since: changes_since.clone(),
            pull_request: Some(head.pull_request),
            head: Some(head.id),
            landed: false,
            retry_of: latest.map(|latest| latest.id),
            ..NewBuild::new(builder, Some(&head.commit), head.cause)
        };
        if !head.conflicts.is_empty() {
            skip(tx, &build, &format!("It conflicts with {}.", head.base_branch)).await?;
        } else if let Some(full) = builder.after.iter().find(|it| crowded_out.contains(it)) {
            crowded_out.push(&builder.name);
            skip(tx, &build, &format!("It comes after {full}, which was skipped.")).await?;
        } else if let Some(full) = queue::is_full(tx, config, &builder.name).await? {
            crowded_out.push(&builder.name);
            skip(tx, &build, &full).await?;
        } else {
            queue::request(tx, config, builder, &build).await?;
        }
    }
    head.deferred.retain(|name| !names.contains(name));
    tx.update_head(head).await
}

/// Queues a builder whatever its triggers, behind those that it comes after. False if its queue is full.
pub async fn try_builder(
    tx: &mut Tx,
    config: &Config,
    head: &mut Head,
    builder: &Builder,
) -> Result<bool> {
    if queue::is_full(tx, config, &builder.name).await?.is_some() {
        return Ok(false);
    }
    let earlier = tx.builds_of_head(head.id).await?;
    let mut names = pipeline::with_upstream(config, [builder], |_| true);
    names.retain(|name| *name == builder.name || latest(&earlier, name).is_none());
    add(tx, config, head, &names).await.map(|()| true)
}

/// Queues the builders that did not pass again, each on the same base. False if a queue is full.
pub async fn retry(tx: &mut Tx, config: &Config, head: &Head) -> Result<bool> {
    let names = Vec::from_iter(tx.builds_of_head(head.id).await?.into_iter().map(|it| it.builder));
    let mut had_room = true;
    for builder in builders(config, head, &names) {
        // Queueing one builder may have queued those after it.
        let builds = tx.builds_of_head(head.id).await?;
        let Some(build) = latest(&builds, &builder.name) else { continue };
        let did_not_pass = match build.outcome {
            Some(outcome) => outcome != Outcome::Passed,
            None => tx.cancel_requested(build.id).await?,
        };
        if did_not_pass {
            match queue::is_full(tx, config, &builder.name).await? {
                Some(_) => had_room = false,
                None => requeue(tx, config, head, build, None).await?,
            }
        }
    }
    Ok(had_room)
}

/// Replaces `head` with one of the same commit on the base of `comparison`, and queues each builder that either needs.
///
/// Returns false, and changes nothing, if the queue of one of the old head's builders is full.
pub async fn retry_on_new_base(
    tx: &mut Tx,
    config: &Config,
    head: &mut Head,
    comparison: &Comparison,
    is_draft: bool,
) -> Result<bool> {
    let earlier = tx.builds_of_head(head.id).await?;
    let names = Vec::from_iter(earlier.iter().map(|build| build.builder.clone()));
    for builder in builders(config, head, &names) {
        if queue::is_full(tx, config, &builder.name).await?.is_some() {
            return Ok(false);
        }
    }
    end(tx, config, head, End::Repinned(&comparison.base)).await?;
    let new = NewHead {
        repository: &head.repository,
        pull_request: head.pull_request,
        cause: head.cause,
        commit: &head.commit,
        base_branch: &head.base_branch,
        base_commit: &comparison.base,
    };
    *head = tx.add_head(&new).await?;
    pin(tx, config, head, comparison, is_draft).await?;
    add(tx, config, head, &names).await?;
    for build in tx.builds_of_head(head.id).await? {
        let previous = config.builders.get(&build.builder).zip(latest(&earlier, &build.builder));
        if previous.is_some_and(|(builder, it)| retry::needs_clean_retry(builder, it, &earlier)) {
            tx.request_clean_build(build.id).await?;
        }
    }
    Ok(true)
}

/// Queues a finished build of a head again, on the same base or the given one, with the builders that it held up.
pub async fn requeue(
    tx: &mut Tx,
    config: &Config,
    head: &Head,
    build: &Build,
    base: Option<&CommitHash>,
) -> Result<()> {
    if let Some(builder) = builders(config, head, std::slice::from_ref(&build.builder)).pop() {
        requeue_as(tx, config, head, builder, build, base).await?;
    }
    Ok(())
}

/// [`requeue`], for a caller that has found the builder and wants the new build.
pub async fn requeue_as(
    tx: &mut Tx,
    config: &Config,
    head: &Head,
    builder: &Builder,
    build: &Build,
    base: Option<&CommitHash>,
) -> Result<BuildId> {
    let earlier = tx.builds_of_head(head.id).await?;
    let base_commit = base.or(build.base_commit.as_ref()).cloned();
    let again = NewBuild { base_commit, ..queue::again(tx, builder, build).await? };
    let id = queue::request(tx, config, builder, &again).await?;

    let mut queued = vec![&builder.name];
    let after =
        Vec::from_iter(pipeline::with_downstream(config, &builder.name).into_iter().cloned());
    for next in builders(config, head, &after) {
        let Some(upstream) = next.after.iter().find(|name| queued.contains(name)) else { continue };
        let Some(held_up) = latest(&earlier, &next.name) else { continue };
        if held_up.state == State::Queued && held_up.base_commit != again.base_commit {
            queue::cancel(tx, held_up, "A build on a later base took its place.").await?;
        } else if held_up.outcome != Some(Outcome::Skipped) {
            continue;
        }
        let base_commit = again.base_commit.clone();
        let theirs = NewBuild { base_commit, ..queue::again(tx, next, held_up).await? };
        let waiting = tx.enqueue(&theirs, Timestamp::now()).await?;
        tx.set_blocked(waiting, Some(upstream.clone())).await?;
        queued.push(&next.name);
    }
    tx.touch_head(head.id).await?;
    Ok(id)
}

/// Cancels the builds and probes of all of a pull request's pushes. Its place in the merge queue is another matter.
pub async fn cancel(tx: &mut Tx, head: &Head, reason: &str) -> Result<()> {
    for build in tx.unfinished_of_pull_request(head).await? {
        queue::cancel(tx, &build, reason).await?;
    }
    tx.touch_head(head.id).await
}

/// Follow with [`queue::announce`]. Triage then reports the head one last time.
pub async fn end(tx: &mut Tx, config: &Config, head: &Head, end: End<'_>) -> Result<()> {
    let reason = match end {
        End::Pushed(commit) => queue::superseded(commit),
        End::Retargeted(branch) => format!("Its pull request now goes into {branch}."),
        End::Repinned(base) => format!("It was retried on the newer base {}.", base.short()),
        End::Closed => "Its pull request was closed.".to_owned(),
        End::LeftQueue => "It left the merge queue.".to_owned(),
    };
    let runs_on = |build: &Build| {
        let builder = config.builders.get(&build.builder);
        matches!(end, End::Pushed(_) | End::Retargeted(_) | End::Repinned(_))
            && build.cause != Cause::Probe
            && builder.is_some_and(|builder| !builder.triggers.cancels_older_heads())
    };
    if matches!(end, End::Closed) {
        cancel(tx, head, &reason).await?;
    }
    for build in tx.builds_of_head(head.id).await?.iter().filter(|build| !runs_on(build)) {
        queue::cancel(tx, build, &reason).await?;
    }
    tx.end_head(head.id, &reason).await
}

/// Those that still test the head's repository, each once, and after all that it comes after.
fn builders<'a>(config: &'a Config, head: &Head, names: &[BuilderName]) -> Vec<&'a Builder> {
    let named = trigger::builders_of(config, &head.repository);
    pipeline::in_order(config, named.filter(|builder| names.contains(&builder.name)))
}

fn latest<'a>(builds: &'a [Build], builder: &BuilderName) -> Option<&'a Build> {
    builds.iter().rfind(|build| build.builder == *builder && build.cause != Cause::Probe)
}

async fn skip(tx: &mut Tx, build: &NewBuild, reason: &str) -> Result<()> {
    let now = Timestamp::now();
    let id = tx.enqueue(build, now).await?;
    tx.finish(id, Outcome::Skipped, Some(reason), now).await.map(drop)
}
