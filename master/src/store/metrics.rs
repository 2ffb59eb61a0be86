//! What a scrape reads, each from a partial index of unfinished work; and what transactions count.

use std::collections::HashMap;
use std::hash::Hash;

use anyhow::Result;
use domain::incident::IncidentState;
use domain::name::{BuilderName, RepositoryName, WorkerName};
use domain::report::Destination;
use jiff::Timestamp;
use protocol::{BuildId, Outcome};

use super::sql::Params;
use super::value::{Column, Row};
use super::{Db, Tx};
use crate::metrics::Count;

/// All of history is local when a bucket is first configured.
const MOST_FILES: u32 = 10_000;

/// Things that wait. The default is none.
#[derive(Clone, Copy, Default)]
pub struct Waiting {
    pub count: u32,
    pub oldest: Option<Timestamp>,
}

impl Db {
    pub async fn waiting_builds(&mut self) -> Result<HashMap<BuilderName, Waiting>> {
        self.waiting(
            "SELECT builder AS name, COUNT(*) AS count, MIN(waiting_since) AS oldest
             FROM builds WHERE state = 'queued' GROUP BY builder",
        )
        .await
    }

    pub async fn waiting_reports(&mut self) -> Result<HashMap<Destination, Waiting>> {
        self.waiting(
            "SELECT destination AS name, COUNT(*) AS count, MIN(updated_at) AS oldest
             FROM reports WHERE state = 'due' GROUP BY destination",
        )
        .await
    }

    async fn waiting<K: Column + Eq + Hash>(&mut self, sql: &str) -> Result<HashMap<K, Waiting>> {
        let groups = self.all(sql, &[], |row| Ok((row.get("name")?, waiting(row)?)));
        Ok(HashMap::from_iter(groups.await?))
    }

    pub async fn busy_slots(&mut self) -> Result<HashMap<WorkerName, u32>> {
        let sql =
            "SELECT worker, COUNT(*) AS count FROM builds WHERE state = 'running' GROUP BY worker";
        let busy = self.all(sql, &[], |row| Ok((row.get("worker")?, row.get("count")?)));
        Ok(HashMap::from_iter(busy.await?))
    }

    /// Looks no further than [`MOST_FILES`]. A file that [is lost](super::StoredFile::is_lost) does not count.
    pub async fn pending_uploads(&mut self) -> Result<u32> {
        let sql = "SELECT COUNT(*) AS count
                   FROM (SELECT retry_at, failures FROM files WHERE place = 'local' ORDER BY retry_at LIMIT $1) AS waiting
                   WHERE retry_at = 0 OR failures > 0";
        self.one(sql, &[&MOST_FILES], |row| row.get("count")).await
    }

    pub async fn unclosed_counts(&mut self) -> Result<Vec<(RepositoryName, IncidentState, u32)>> {
        let sql = "SELECT repository, state, COUNT(*) AS count
                   FROM incidents WHERE state <> 'closed' GROUP BY repository, state";
        self.all(sql, &[], |row| Ok((row.get("repository")?, row.get("state")?, row.get("count")?)))
            .await
    }
}

impl Tx {
    pub(super) async fn count_finished(&mut self, build: BuildId, outcome: Outcome) -> Result<()> {
        let sql = "SELECT cause FROM builds WHERE id = $1";
        let cause = self.one(sql, &[&build], |row| row.get("cause")).await?;
        self.counts.push(Count::Build(cause, outcome));
        Ok(())
    }

    /// Counts the failures that `SET verdict = {verdict} WHERE {chosen}` is about to change. A probe's only repeat others.
    pub(super) async fn count_verdicts(
        &mut self,
        verdict: &str,
        chosen: &str,
        params: Params<'_>,
    ) -> Result<()> {
        let sql = format!(
            "SELECT given, COUNT(*) AS count FROM (
                 SELECT {verdict} AS given, verdict FROM failures
                 WHERE {chosen} AND (SELECT cause FROM builds WHERE builds.id = failures.build) <> 'probe') AS judged
             WHERE given <> verdict GROUP BY given"
        );
        let count = |row: &Row| Ok(Count::Verdicts(row.get("given")?, row.get("count")?));
        let counts = self.all(&sql, params, count).await?;
        self.counts.extend(counts);
        Ok(())
    }
}

fn waiting(row: &Row) -> Result<Waiting> {
    Ok(Waiting { count: row.get("count")?, oldest: row.optional("oldest")? })
}
