//! What is remembered of a worker between its connections.

use std::collections::HashMap;

use anyhow::Result;
use domain::episode::Episode;
use domain::name::WorkerName;
use protocol::{BuildId, Facts};

use super::value::Json;
use super::{Db, Tx};

#[derive(Debug, PartialEq, Eq)]
pub struct StoredWorker {
    pub name: WorkerName,
    /// Both are absent if it has never connected.
    pub version: Option<String>,
    pub facts: Option<Facts>,
    pub pause: Option<Pause>,
    pub clean_requested: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pause {
    /// An actor's label, as in the audit trail.
    pub by: String,
    pub reason: Option<String>,
}

impl Db {
    pub async fn workers(&mut self) -> Result<Vec<StoredWorker>> {
        let sql =
            "SELECT workers.*, facts.json FROM workers LEFT JOIN facts ON facts.id = workers.facts";
        self.all(sql, &[], |row| {
            let (disk, reason) = (row.get("disk")?, row.optional("pause_reason")?);
            let paused_by: Option<String> = row.optional("paused_by")?;
            Ok(StoredWorker {
                name: row.get("name")?,
                version: row.optional("version")?,
                facts: row.json("json")?.map(|facts| Facts { disk, ..facts }),
                pause: paused_by.map(|by| Pause { by, reason }),
                clean_requested: row.get("clean_requested")?,
            })
        })
        .await
    }

    pub async fn episodes(&mut self) -> Result<HashMap<WorkerName, Episode>> {
        let sql = "SELECT name, episode FROM workers WHERE episode IS NOT NULL";
        let rows = self.all(sql, &[], |row| Ok(Some(row.get("name")?).zip(row.json("episode")?)));
        Ok(rows.await?.into_iter().flatten().collect())
    }

    /// Those of the build's worker while it ran, but for its free disk.
    pub async fn facts_of(&mut self, build: BuildId) -> Result<Option<Facts>> {
        let sql =
            "SELECT json FROM facts JOIN builds ON builds.facts = facts.id WHERE builds.id = $1";
        Ok(self.optional(sql, &[&build], |row| row.json("json")).await?.flatten())
    }
}

impl Tx {
    /// The builds that run there now have these facts too.
    pub async fn put_worker(
        &mut self,
        name: &WorkerName,
        version: &str,
        facts: &Facts,
    ) -> Result<()> {
        let sql = "INSERT INTO workers (name, version, disk) VALUES ($1, $2, $3)
                   ON CONFLICT (name) DO UPDATE SET version = $2, disk = $3";
        self.execute(sql, &[name, &version, &facts.disk.min(i64::MAX as u64)]).await?;

        let sql = "INSERT INTO facts (json, seen_at) SELECT $2, $3 WHERE NOT EXISTS (
                       SELECT 1 FROM workers JOIN facts ON facts.id = workers.facts WHERE name = $1 AND json = $2)";
        let lasting = Json(Facts { disk: 0, ..facts.clone() });
        if self.execute(sql, &[name, &lasting, &jiff::Timestamp::now()]).await? {
            self.execute(
                "UPDATE workers SET facts = (SELECT MAX(id) FROM facts) WHERE name = $1",
                &[name],
            )
            .await?;
            let sql = "UPDATE builds SET facts = (SELECT MAX(id) FROM facts) WHERE state = 'running' AND worker = $1";
            self.execute(sql, &[name]).await?;
        }
        Ok(())
    }

    pub async fn set_episode(&mut self, name: &WorkerName, episode: Option<Episode>) -> Result<()> {
        let sql = "UPDATE workers SET episode = $2 WHERE name = $1";
        self.execute(sql, &[name, &episode.map(Json)]).await.map(drop)
    }

    /// With none, it resumes.
    pub async fn pause(&mut self, name: &WorkerName, pause: Option<&Pause>) -> Result<()> {
        let sql = "INSERT INTO workers (name, paused_by, pause_reason) VALUES ($1, $2, $3)
                   ON CONFLICT (name) DO UPDATE SET paused_by = $2, pause_reason = $3";
        let by = pause.map(|pause| pause.by.as_str());
        let reason = pause.and_then(|pause| pause.reason.as_deref());
        self.execute(sql, &[name, &by, &reason]).await.map(drop)
    }

    pub async fn request_clean(&mut self, name: &WorkerName, requested: bool) -> Result<()> {
        let sql = "INSERT INTO workers (name, clean_requested) VALUES ($1, $2)
                   ON CONFLICT (name) DO UPDATE SET clean_requested = $2";
        self.execute(sql, &[name, &requested]).await.map(drop)
    }
}
