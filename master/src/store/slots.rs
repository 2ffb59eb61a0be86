//! What takes up the workers' slots, and how much of their time is owed to probes.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use domain::name::WorkerName;
use domain::schedule::{Credit, Occupant, Work};
use jiff::Timestamp;
use protocol::BuildId;

use super::value::Row;
use super::{Db, Tx};

/// Triage takes milliseconds. If it is stuck, the fleet must not be.
const LONGEST_HOLD: Duration = Duration::from_secs(60);

impl Db {
    /// The running builds, and those whose tree triage may yet want to run tests on again.
    pub async fn occupants(&mut self, now: Timestamp) -> Result<Vec<(WorkerName, Occupant)>> {
        // One statement, so that a build that ends meanwhile is in one half or the other.
        let columns = "worker, builder, trust, cause, rerun, gpus, started_at, state = 'finished' AS finished";
        let sql = format!(
            "SELECT {columns} FROM builds WHERE state = 'running'
             UNION ALL
             SELECT {columns} FROM builds
             WHERE triage_due AND state = 'finished' AND worker IS NOT NULL AND finished_at > $1
               AND (outcome IN ('failed', 'error') OR cause = 'probe')"
        );
        self.all(&sql, &[&(now - LONGEST_HOLD)], |row| {
            let occupant = Occupant {
                builder: row.get("builder")?,
                trust: row.get("trust")?,
                work: Work::new(row.get("cause")?, row.get("rerun")?),
                gpus: row.json("gpus")?.unwrap_or_default(),
                running_for: between(row.get("started_at")?, now),
                finished: row.get("finished")?,
            };
            Ok((row.get("worker")?, occupant))
        })
        .await
    }

    /// Of the workers that have any.
    pub async fn credits(&mut self) -> Result<HashMap<WorkerName, Credit>> {
        let sql = "SELECT name, probe_credit FROM workers WHERE probe_credit <> 0";
        let credits =
            self.all(sql, &[], |row| Ok((row.get("name")?, Credit(row.get("probe_credit")?))));
        Ok(HashMap::from_iter(credits.await?))
    }
}

impl Tx {
    /// Counts the time of a build that has just ended towards its worker's credit.
    pub(super) async fn charge(&mut self, build: BuildId, now: Timestamp) -> Result<()> {
        let sql = "SELECT name, probe_credit, cause, rerun, started_at
                   FROM builds JOIN workers ON name = worker WHERE id = $1";
        let charged = |row: &Row| {
            let work = Work::new(row.get("cause")?, row.get("rerun")?);
            let took = between(row.get("started_at")?, now);
            Ok((row.get::<WorkerName>("name")?, Credit(row.get("probe_credit")?).after(work, took)))
        };
        if let Some((worker, Credit(credit))) = self.optional(sql, &[&build], charged).await? {
            let sql = "UPDATE workers SET probe_credit = $2 WHERE name = $1";
            self.execute(sql, &[&worker, &credit]).await?;
        }
        Ok(())
    }
}

fn between(start: Timestamp, end: Timestamp) -> Duration {
    end.duration_since(start).try_into().unwrap_or_default()
}
