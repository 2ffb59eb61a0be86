//! The launches whose `stop` has neither succeeded nor been given up. A row is written before `start` runs.

use anyhow::Result;
use domain::config::LocalCommand;
use domain::name::WorkerName;
use jiff::Timestamp;
use protocol::{BuildId, Facts, TokenHash};

use super::value::Json;
use super::{Db, Tx};

/// How many of a pool's last builds are searched for the same facts.
const REMEMBERED: u32 = 200;

pub struct StoredLaunch {
    pub name: WorkerName,
    pub entry: WorkerName,
    pub token: TokenHash,
    /// As it was at the launch, since the entry may be changed or removed.
    pub stop: Option<LocalCommand>,
}

impl Db {
    /// Each with the build that it is running.
    pub async fn launches(&mut self) -> Result<Vec<(StoredLaunch, Option<BuildId>)>> {
        let sql = "SELECT *, (SELECT id FROM builds WHERE state = 'running' AND worker = entry
                              AND launched = launches.name) AS build
                   FROM launches";
        self.all(sql, &[], |row| {
            let launch = StoredLaunch {
                name: row.get("name")?,
                entry: row.get("entry")?,
                token: row.get::<String>("token_sha256")?.parse()?,
                stop: row.json("stop")?,
            };
            Ok((launch, row.optional("build")?))
        })
        .await
    }
}

impl Tx {
    pub async fn add_launch(&mut self, launch: &StoredLaunch) -> Result<()> {
        let StoredLaunch { name, entry, token, stop } = launch;
        let sql = "INSERT INTO launches (name, entry, token_sha256, stop) VALUES ($1, $2, $3, $4)";
        let (token, stop) = (token.to_string(), stop.as_ref().map(Json));
        self.execute(sql, &[name, entry, &token, &stop]).await.map(drop)
    }

    pub async fn remove_launch(&mut self, name: &WorkerName) -> Result<()> {
        self.execute("DELETE FROM launches WHERE name = $1", &[name]).await.map(drop)
    }

    /// Names the launched worker that a build has just been started on. Follow with its facts.
    pub async fn set_launched(&mut self, build: BuildId, name: &WorkerName) -> Result<()> {
        let sql = "UPDATE builds SET launched = $2 WHERE id = $1";
        self.execute(sql, &[&build, name]).await.map(drop)
    }

    /// They become those of its entry and of its own build. A pool's hosts take turns, so an earlier row may serve.
    pub async fn put_launched_facts(
        &mut self,
        entry: &WorkerName,
        name: &WorkerName,
        version: &str,
        facts: &Facts,
    ) -> Result<()> {
        let json = Json(Facts { disk: 0, ..facts.clone() });
        let sql = "SELECT id FROM facts WHERE json = $2 AND id IN (
                       SELECT facts FROM workers WHERE name = $1
                       UNION ALL SELECT facts FROM builds WHERE state = 'running' AND worker = $1
                       UNION ALL SELECT facts FROM (
                           SELECT facts FROM builds WHERE worker = $1 AND state = 'finished' AND started_at IS NOT NULL
                           ORDER BY finished_at DESC LIMIT $3) AS recent)";
        let known = self.optional(sql, &[entry, &json, &REMEMBERED], |row| row.get("id")).await?;
        let insert = "INSERT INTO facts (json, seen_at) VALUES ($1, $2) RETURNING id";
        let id: i64 = match known {
            Some(id) => id,
            None => self.one(insert, &[&json, &Timestamp::now()], |row| row.get("id")).await?,
        };
        let sql = "INSERT INTO workers (name, version, disk, facts) VALUES ($1, $2, $3, $4)
                   ON CONFLICT (name) DO UPDATE SET version = $2, disk = $3, facts = $4";
        self.execute(sql, &[entry, &version, &facts.disk.min(i64::MAX as u64), &id]).await?;
        let sql = "UPDATE builds SET facts = $3 WHERE state = 'running' AND worker = $1 AND launched = $2";
        self.execute(sql, &[entry, name, &id]).await.map(drop)
    }
}
