//! The ids of builders, workers and started builds. None is ever given out twice.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use domain::build::{Build, BuildNumber};
use domain::buildbot::{Claim, Enrolled, FIRST_OWN_ID, mistaken};
use domain::config::Config;
use domain::name::{BuilderName, WorkerName};
use protocol::BuildId;

use crate::store::builds::build;
use crate::store::value::Row;
use crate::store::{Db, Tx};

impl Db {
    /// In the order of their ids. One that a builder no longer has is left out, unless builds have it.
    pub async fn enrolled_builders(&mut self) -> Result<Vec<Enrolled>> {
        let sql = "SELECT * FROM buildbot_builders
                   WHERE is_current OR (SELECT MAX(number) FROM builds WHERE buildbot_builder = buildbot_builders.id) > 0
                   ORDER BY id";
        self.all(sql, &[], enrolled).await
    }

    /// Also those that [`enrolled_builders`](Self::enrolled_builders) leaves out.
    pub async fn all_enrolled_builders(&mut self) -> Result<Vec<Enrolled>> {
        self.all("SELECT * FROM buildbot_builders", &[], enrolled).await
    }

    /// The highest that it has given out, or inherited.
    pub async fn last_number(&mut self, builder: &BuilderName) -> Result<Option<BuildNumber>> {
        let sql = "SELECT last_number FROM builders WHERE name = $1";
        self.optional(sql, &[builder], |row| row.get("last_number")).await
    }

    /// In the order of their ids.
    pub async fn enrolled_workers(&mut self) -> Result<Vec<(i64, WorkerName)>> {
        let sql = "SELECT * FROM buildbot_workers ORDER BY id";
        self.all(sql, &[], |row| Ok((row.get("id")?, row.get("name")?))).await
    }

    pub async fn build_with_buildid(&mut self, id: i64) -> Result<Option<Build>> {
        self.optional("SELECT * FROM builds WHERE buildbot_id = $1", &[&id], build).await
    }

    /// The build, and its `buildid` if it has started.
    pub async fn build_with_number(
        &mut self,
        builder: i64,
        number: i64,
    ) -> Result<Option<(Build, Option<i64>)>> {
        let sql = "SELECT * FROM builds WHERE buildbot_builder = $1 AND number = $2";
        let read = |row: &Row| Ok((build(row)?, row.optional("buildbot_id")?));
        self.optional(sql, &[&builder, &number], read).await
    }

    /// The builder's lowest number above `after` that waits, and the highest that it has given out.
    pub async fn first_waiting(&mut self, builder: i64, after: i64) -> Result<(Option<i64>, i64)> {
        // The sums keep the planner from walking the builder's history.
        let sql = "SELECT (SELECT MIN(number + 0) FROM builds
                           WHERE id IN (SELECT id FROM builds WHERE state = 'queued')
                             AND buildbot_builder + 0 = $1 AND number > $2) AS waiting,
                          (SELECT COALESCE(MAX(number), 0) FROM builds WHERE buildbot_builder = $1) AS highest";
        let read = |row: &Row| Ok((row.optional("waiting")?, row.get("highest")?));
        self.one(sql, &[&builder, &after], read).await
    }
}

impl Tx {
    /// Gives ids to the configuration's builders and workers. Call it before that comes into force.
    pub async fn enrol(&mut self, config: &Config) -> Result<()> {
        let known = self.enrolled_workers().await?.into_iter().map(|(_, name)| name);
        let known: HashSet<_> = known.collect();
        for name in config.workers.keys().filter(|name| !known.contains(*name)) {
            self.execute("INSERT INTO buildbot_workers (name) VALUES ($1)", &[name]).await?;
        }

        let known = self.current_ids().await?;
        let held = known.iter().filter_map(|(name, claim)| Some((name.clone(), (*claim)?)));
        self.give_back(&mistaken(&held.collect(), config), config).await?;
        for (name, builder) in &config.builders {
            let held = known.get(name).copied().flatten();
            if !known.contains_key(name) {
                self.enrol_own(name).await?;
            }
            if let Some(claim) = builder.buildbot.filter(|claim| held != Some(*claim)) {
                self.claim(name, claim).await?;
            }
        }
        // A builder whose id another has taken over goes back to its own.
        let sql = "UPDATE buildbot_builders SET is_current = TRUE
                   WHERE last_build IS NULL AND name NOT IN (SELECT name FROM buildbot_builders WHERE is_current)";
        self.execute(sql, &[]).await.map(drop)
    }

    /// A `buildid` is given when a build starts, so that one which waited long is not behind a client's cursor.
    pub(in crate::store) async fn give_buildid(&mut self, build: BuildId) -> Result<()> {
        let sql = "INSERT INTO counters (name, last)
                   SELECT 'buildid', 1 FROM builds WHERE id = $1 AND buildbot_builder IS NOT NULL
                   ON CONFLICT (name) DO UPDATE SET last = counters.last + 1 RETURNING last";
        if let Some(id) = self.optional(sql, &[&build], |row| row.get::<i64>("last")).await? {
            self.execute("UPDATE builds SET buildbot_id = $2 WHERE id = $1", &[&build, &id])
                .await?;
        }
        Ok(())
    }

    /// Each builder that was ever enrolled, and its claim.
    async fn current_ids(&mut self) -> Result<HashMap<BuilderName, Option<Claim>>> {
        let all =
            self.all("SELECT * FROM buildbot_builders WHERE is_current", &[], enrolled).await?;
        let claim = |Enrolled { id, name, last_build, .. }| {
            (name, last_build.map(|last_build| Claim { id, last_build }))
        };
        Ok(all.into_iter().map(claim).collect())
    }

    async fn enrol_own(&mut self, name: &BuilderName) -> Result<()> {
        let sql = "INSERT INTO buildbot_builders (id, name, is_current)
                   SELECT COALESCE(MAX(id) + 1, $2), $1, TRUE FROM buildbot_builders WHERE id >= $2";
        self.execute(sql, &[name, &FIRST_OWN_ID]).await.map(drop)
    }

    /// Frees these ids. Their builds go to the id that their holder claims now, or else to their builder's own.
    async fn give_back(&mut self, ids: &[(&BuilderName, i64)], config: &Config) -> Result<()> {
        // Two builders may swap theirs, so every id is emptied before any is filled.
        for (_, id) in ids {
            self.execute("DELETE FROM buildbot_builders WHERE id = $1", &[id]).await?;
            let sql = "UPDATE builds SET buildbot_builder = $2 WHERE buildbot_builder = $1";
            self.execute(sql, &[id, &-id]).await?;
        }
        for (holder, id) in ids {
            let claimed = config.builders.get(*holder).and_then(|it| Some(it.buildbot?.id));
            let sql = "UPDATE builds SET buildbot_builder = COALESCE($2, (SELECT id FROM buildbot_builders
                                                                          WHERE name = builds.builder AND last_build IS NULL))
                       WHERE buildbot_builder = $1";
            self.execute(sql, &[&-id, &claimed]).await?;
        }
        Ok(())
    }

    async fn claim(&mut self, name: &BuilderName, Claim { id, last_build }: Claim) -> Result<()> {
        // Under another name, this id may already have gone on from Buildbot's last number.
        let sql = "SELECT MAX(last_number) AS highest FROM builders JOIN buildbot_builders USING (name) WHERE id = $1";
        let highest: Option<BuildNumber> =
            self.one(sql, &[&id], |row| row.optional("highest")).await?;
        let sql = "INSERT INTO builders (name, last_number) VALUES ($1, $2)
                   ON CONFLICT (name) DO UPDATE SET last_number = $2 WHERE builders.last_number < $2";
        self.execute(sql, &[name, &highest.unwrap_or(last_build).max(last_build)]).await?;

        self.execute("UPDATE buildbot_builders SET is_current = FALSE WHERE name = $1", &[name])
            .await?;
        let sql = "INSERT INTO buildbot_builders (id, name, last_build, is_current) VALUES ($1, $2, $3, TRUE)
                   ON CONFLICT (id) DO UPDATE SET name = $2, last_build = $3, is_current = TRUE";
        self.execute(sql, &[&id, name, &last_build]).await?;

        // If `last_build` has risen, Buildbot gave out some of the same numbers, and under this id they are its own.
        let sql = "UPDATE builds SET buildbot_builder = (SELECT id FROM buildbot_builders
                                                         WHERE name = builds.builder AND last_build IS NULL)
                   WHERE buildbot_builder = $1 AND number <= $2";
        self.execute(sql, &[&id, &last_build]).await.map(drop)
    }
}

fn enrolled(row: &Row) -> Result<Enrolled> {
    Ok(Enrolled {
        id: row.get("id")?,
        name: row.get("name")?,
        last_build: row.optional("last_build")?,
        is_current: row.get("is_current")?,
    })
}
