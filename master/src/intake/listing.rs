//! Copies what has changed on a forge into the store, and marks what needs acting on.

use anyhow::Result;
use domain::command;
use domain::name::RepositoryName;
use domain::pull::PullRequest;
use jiff::{SignedDuration, Timestamp};

use crate::Coordinator;
use crate::forge::{Comment, Forge};
use crate::store::{Db, StoredComment, Watch};

/// How far a forge's clock may be behind ours when we begin to watch it.
const SKEW: SignedDuration = SignedDuration::from_mins(10);
/// How late a change may show in a forge's lists.
const LAG: SignedDuration = SignedDuration::from_mins(1);

pub async fn read(
    coordinator: &Coordinator,
    repository: &RepositoryName,
    forge: &Forge,
) -> Result<()> {
    let mut watch = begin(coordinator, repository).await?;
    let start = whole_minute(watch.began_at - SKEW);
    if watch.pulls_from.is_none() {
        watch.pulls_from = Some(start);
        take_backlog(coordinator, repository, forge, &watch).await?;
    }
    let [pulls_from, comments_from] =
        [watch.pulls_from, watch.comments_from].map(|from| from.unwrap_or(start));
    let now = Timestamp::now();
    // Comments come first, so that no command is newer than what we know of its pull request.
    let comments = forge.comments_since(comments_from).await;
    let pulls = forge.pull_requests_since(pulls_from).await?;

    let mut next = watch.clone();
    next.pulls_from = Some(advance(pulls_from, pulls.iter().map(|pull| pull.updated_at), now));
    let mut db = coordinator.store.read().await?;
    let changes = changes(&mut db, repository, pulls).await?;
    let mut unseen = Vec::new();
    if let Ok(comments) = &comments {
        let times = comments.iter().map(|comment| comment.created_at);
        next.comments_from = Some(advance(comments_from, times, now));
        for comment in comments.iter().filter(|comment| comment.created_at >= comments_from) {
            if !db.has_seen_comment(repository, comment.id).await? {
                unseen.push(to_store(comment, &watch, now));
            }
        }
    }
    drop(db);

    if next != watch || !changes.is_empty() || !unseen.is_empty() {
        let mut tx = coordinator.store.write().await?;
        for (pull, due) in &changes {
            tx.set_pull_request(repository, pull, *due).await?;
        }
        for comment in &unseen {
            tx.add_comment(repository, comment).await?;
        }
        tx.set_watch(repository, &next).await?;
        tx.commit().await?;
    }
    if watch.comments_from.is_none() && next.comments_from.is_some() {
        tracing::info!(%repository, "watching the pull requests of {repository}; open ones wait for a push");
    }
    Ok(comments.map(drop)?)
}

/// What happens while nobody has a use for pull requests is backlog too.
pub async fn forget(coordinator: &Coordinator, repository: &RepositoryName) -> Result<()> {
    if coordinator.store.read().await?.watch(repository).await?.is_none() {
        return Ok(());
    }
    let mut tx = coordinator.store.write().await?;
    tx.forget_watch(repository).await?;
    tx.commit().await
}

async fn begin(coordinator: &Coordinator, repository: &RepositoryName) -> Result<Watch> {
    if let Some(watch) = coordinator.store.read().await?.watch(repository).await? {
        return Ok(watch);
    }
    let watch = Watch { began_at: Timestamp::now(), pulls_from: None, comments_from: None };
    let mut tx = coordinator.store.write().await?;
    tx.set_watch(repository, &watch).await?;
    tx.commit().await.map(|()| watch)
}

/// Puts the open pull requests on record, so that a later label or comment does not pass for a push.
async fn take_backlog(
    coordinator: &Coordinator,
    repository: &RepositoryName,
    forge: &Forge,
    watch: &Watch,
) -> Result<()> {
    let open = forge.open_pull_requests().await?;
    let mut tx = coordinator.store.write().await?;
    for pull in &open {
        tx.set_pull_request(repository, pull, pull.updated_at > watch.began_at).await?;
    }
    tx.set_watch(repository, watch).await?;
    tx.commit().await
}

/// Those that differ from the record, each with whether it is due.
async fn changes(
    db: &mut Db,
    repository: &RepositoryName,
    pulls: Vec<PullRequest>,
) -> Result<Vec<(PullRequest, bool)>> {
    let mut changes = Vec::new();
    for pull in pulls {
        let due = match db.pull_request(repository, pull.number).await? {
            Some(known) if known == pull || known.updated_at > pull.updated_at => continue,
            Some(known) => pull.has_moved_since(&known),
            None => pull.open,
        };
        changes.push((pull, due));
    }
    Ok(changes)
}

fn to_store(comment: &Comment, watch: &Watch, now: Timestamp) -> StoredComment {
    let is_old = watch.comments_from.is_none() && comment.created_at <= watch.began_at;
    // Others can edit a comment too, and the forge would still name its first author.
    let is_edited = comment.updated_at != comment.created_at;
    StoredComment {
        id: comment.id,
        pull_request: comment.pull_request,
        author: comment.author.clone(),
        lines: if is_old || is_edited { Vec::new() } else { command::lines(&comment.body) },
        created_at: comment.created_at,
        seen_at: now,
    }
}

/// Moves a cursor to the newest of the forge's own times, but not so near to `now` that a late arrival is missed.
fn advance(cursor: Timestamp, times: impl Iterator<Item = Timestamp>, now: Timestamp) -> Timestamp {
    times.max().map_or(cursor, |newest| newest.min(whole_minute(now - LAG)).max(cursor))
}

/// An address that stays the same for a while can be answered by its ETag.
fn whole_minute(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second() / 60 * 60).unwrap_or(time)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cursor_follows_the_forges_clock_and_leaves_room_for_late_arrivals() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let moved = |times: &[i64]| advance(at(1000), times.iter().copied().map(at), at(6030));

        assert_eq!(moved(&[]), at(1000));
        assert_eq!(moved(&[900]), at(1000));
        assert_eq!(moved(&[2001, 1500]), at(2001));
        assert_eq!(moved(&[6029]), at(5940));
        assert_eq!(moved(&[9000]), at(5940));
    }
}
