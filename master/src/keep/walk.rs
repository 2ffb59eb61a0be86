//! Goes through each table from its oldest row on, and prunes in short transactions.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use anyhow::Result;
use domain::keep::{self, Keep};
use jiff::Timestamp;
use protocol::BuildId;
use tokio::time::{Instant, sleep};

use super::{BATCH, Round};
use crate::store::{Aged, Db, FileKind, Subject};

/// A transaction takes no further row once it has held the writer for this long.
const TURN: Duration = Duration::from_millis(3);

/// Each comes after all that can hold it.
const ROWS: [Subject; 9] = [
    Subject::Builds,
    Subject::Incidents,
    Subject::Heads,
    Subject::PullRequests,
    Subject::Reports,
    Subject::Commits,
    Subject::Changes,
    Subject::Facts,
    Subject::Audit,
];

/// A restart loses nothing with it.
#[derive(Default)]
pub struct Walks {
    each: HashMap<Subject, Walk>,
    /// Since the last time that there was nothing to do.
    pruned: HashMap<Subject, u64>,
}

/// How far one table has been gone through. The rows that were spared are behind it, and so block nothing.
struct Walk {
    after: Option<Aged>,
    spared: u32,
    began: Instant,
}

impl Walk {
    fn new() -> Self {
        Self { after: None, spared: 0, began: Instant::now() }
    }
}

impl Walks {
    /// Marks a batch of each kind as pruned. Gives them, to be removed, and tells whether there is more to do.
    pub async fn files(&mut self, round: Round<'_>) -> Result<(Vec<(BuildId, FileKind)>, bool)> {
        let (mut doomed, mut has_more) = (Vec::new(), false);
        if round.config.server.keep == Keep::default() {
            return Ok((doomed, false));
        }
        if round.tally().await? {
            return Ok((doomed, true));
        }
        for kind in [FileKind::Log, FileKind::Artifacts] {
            let (pruned, more) = self.advance(round, Subject::Files(kind)).await?;
            doomed.extend(pruned.iter().map(|file| (BuildId(file.id()), kind)));
            has_more |= more;
        }
        Ok((doomed, has_more))
    }

    /// Tells whether there is more to do.
    pub async fn rows(&mut self, round: Round<'_>) -> Result<bool> {
        for subject in ROWS {
            if self.advance(round, subject).await?.1 {
                return Ok(true);
            }
        }
        if !self.pruned.is_empty() && round.store.shrink().await? {
            sleep(TURN).await;
            return Ok(true);
        }
        self.tell();
        for walk in self.each.values_mut() {
            if walk.began.elapsed() >= keep::second_look(walk.spared) {
                *walk = Walk::new();
            }
        }
        Ok(false)
    }

    /// Takes the next batch. Gives what it pruned, and tells whether another may follow.
    async fn advance(&mut self, round: Round<'_>, subject: Subject) -> Result<(Vec<Aged>, bool)> {
        let walk = self.each.entry(subject).or_insert_with(Walk::new);
        let rows = round.oldest(subject, walk.after.as_ref()).await?;
        let mut loose = VecDeque::new();
        // What is spared never costs the writer's time.
        for row in &rows {
            if round.may_go(&mut round.store.read().await?, subject, row).await? {
                loose.push_back((subject, row.clone()));
            } else {
                walk.spared = walk.spared.saturating_add(1);
            }
        }
        // Even if one row cannot be deleted, those after it are.
        walk.after = rows.last().cloned().or(walk.after.take());
        let (pruned, halt) = round.prune(loose).await?;

        let has_more = rows.len() == BATCH as usize && halt.is_none();
        if let Some(halt) = halt {
            walk.after = Some(halt.just_before());
        }
        for (subject, _) in &pruned {
            *self.pruned.entry(*subject).or_default() += 1;
        }
        Ok((pruned.into_iter().map(|(_, row)| row).collect(), has_more))
    }

    fn tell(&mut self) {
        let mut count = |subject| self.pruned.remove(&subject).unwrap_or(0);
        let [logs, artifacts] =
            [FileKind::Log, FileKind::Artifacts].map(|kind| count(Subject::Files(kind)));
        let [builds, incidents] = [Subject::Builds, Subject::Incidents].map(count);
        if logs + artifacts + builds + incidents > 0 {
            tracing::info!(logs, artifacts, builds, incidents, "pruned");
        }
        self.pruned.clear();
    }
}

impl Round<'_> {
    /// Adds the files of new builds to the totals, and tells whether more wait.
    async fn tally(self) -> Result<bool> {
        let builds = self.store.read().await?.untallied(BATCH).await?;
        if let Some((&first, &last)) = builds.first().zip(builds.last()) {
            let mut tx = self.store.write_replayable().await?;
            tx.tally_files(first, last).await?;
            tx.commit().await?;
        }
        Ok(builds.len() == BATCH as usize)
    }

    async fn horizon(self, db: &mut Db, subject: Subject) -> Result<Option<Timestamp>> {
        let Keep { logs, artifacts, builds, audit } = self.config.server.keep;
        Ok(match subject {
            Subject::Files(kind) => {
                let limit = match kind {
                    FileKind::Log => logs,
                    FileKind::Artifacts => artifacts,
                };
                let stored = if limit.size.is_some() { db.stored_size(kind).await? } else { 0 };
                limit.within(builds).horizon(stored, self.now)
            }
            Subject::Audit => keep::horizon(audit, self.now),
            _ => keep::horizon(builds, self.now),
        })
    }

    async fn oldest(self, subject: Subject, after: Option<&Aged>) -> Result<Vec<Aged>> {
        let mut db = self.store.read().await?;
        match self.horizon(&mut db, subject).await? {
            Some(horizon) => db.oldest(subject, after, horizon, BATCH).await,
            None => Ok(Vec::new()),
        }
    }

    /// Prunes these rows, and the old builds that only they held. Gives all that went, and the file at which a limit on
    /// size was met.
    async fn prune(
        self,
        mut rows: VecDeque<(Subject, Aged)>,
    ) -> Result<(Vec<(Subject, Aged)>, Option<Aged>)> {
        let (mut pruned, mut halt) = (Vec::new(), None);
        while !rows.is_empty() {
            let (mut tx, began) = (self.store.write_replayable().await?, Instant::now());
            while let Some((subject, row)) = rows.pop_front() {
                if let Subject::Files(_) = subject
                    && Some(row.at) >= self.horizon(&mut tx, subject).await?
                {
                    halt = Some(row);
                    rows.clear();
                } else if self.may_go(&mut tx, subject, &row).await? {
                    for held in tx.prune(subject, &row).await? {
                        rows.extend(tx.aged_build(held).await?.map(|it| (Subject::Builds, it)));
                    }
                    pruned.push((subject, row));
                }
                if began.elapsed() >= TURN {
                    break;
                }
            }
            tx.commit().await?;
            // Builds get at least half of the writer's time.
            sleep(began.elapsed()).await;
        }
        Ok((pruned, halt))
    }
}
