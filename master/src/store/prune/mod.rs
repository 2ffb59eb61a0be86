//! Finds old rows, and deletes those that no other row refers to.

mod files;
mod ties;

use anyhow::Result;
use domain::incident::IncidentId;
use domain::report::Message;
use jiff::Timestamp;
use protocol::BuildId;

use super::sql::Params;
use super::value::{Param, Row, Value};
use super::{Db, FileKind, Pools, Store, Tx};

/// Free pages that a SQLite file keeps for what comes next, and how many it gives back in one transaction.
const SLACK: u32 = 256;

/// What grows with history.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    Files(FileKind),
    Builds,
    Incidents,
    Heads,
    PullRequests,
    Reports,
    Commits,
    Changes,
    Facts,
    Audit,
}

/// A row, by its place in the order of age.
#[derive(Clone, Debug)]
pub struct Aged {
    pub at: Timestamp,
    key: Key,
}

#[derive(Clone, Debug)]
enum Key {
    Id(i64),
    Hash(String),
}

/// Each has an index on `(time, key)` for the rows that are `ended`.
struct Table {
    name: &'static str,
    time: &'static str,
    key: &'static str,
    ended: String,
    /// A condition under which a row stays.
    held: String,
}

impl Subject {
    fn table(self) -> Table {
        let table = |name, time, key, ended: &str, held: &str| Table {
            name,
            time,
            key,
            ended: ended.to_owned(),
            held: held.to_owned(),
        };
        match self {
            Self::Files(kind) => {
                let ended = format!("place <> 'pruned' AND kind = '{kind}'");
                table("files", "finished_at", "build", &ended, "FALSE")
            }
            Self::Builds => {
                let held = format!(
                    "EXISTS (SELECT 1 FROM files WHERE build = builds.id AND (place <> 'pruned' OR doomed))
                     OR EXISTS (SELECT 1 FROM builds AS later WHERE later.probe_of = builds.id)
                     OR EXISTS (SELECT 1 FROM builds AS later WHERE later.retry_of = builds.id)
                     OR {}",
                    ties::in_incident("TRUE")
                );
                table("builds", "finished_at", "id", "TRUE", &held)
            }
            Self::Incidents => table("incidents", "closed_at", "id", "TRUE", "due > 0"),
            Self::Heads => {
                let held = "due > 0 OR EXISTS (SELECT 1 FROM builds WHERE head = heads.id)";
                table("heads", "ended_at", "id", "TRUE", held)
            }
            Self::PullRequests => {
                let held =
                    "due OR EXISTS (SELECT 1 FROM heads WHERE repository = pull_requests.repository
                                           AND pull_request = pull_requests.number)";
                table("pull_requests", "updated_at", "number", "NOT is_open", held)
            }
            Self::Reports => {
                // Whatever can be rendered again must find that it has been said.
                let held = "EXISTS (SELECT 1 FROM heads WHERE commit_hash = reports.commit_hash)
                            OR EXISTS (SELECT 1 FROM accusations WHERE commit_hash = reports.commit_hash)";
                table("reports", "updated_at", "id", "state <> 'due'", held)
            }
            Self::Commits => {
                let held = ["builds", "heads", "accusations", "suspected"].map(|other| {
                    format!("EXISTS (SELECT 1 FROM {other} WHERE commit_hash = commits.hash)")
                });
                table("commits", "seen_at", "hash", "TRUE", &held.join(" OR "))
            }
            Self::Changes => {
                let held = "EXISTS (SELECT 1 FROM builds WHERE commit_hash = changes.commit_hash)";
                table("changes", "seen_at", "id", "TRUE", held)
            }
            Self::Facts => {
                let held = "EXISTS (SELECT 1 FROM builds WHERE builds.facts = facts.id)
                            OR EXISTS (SELECT 1 FROM workers WHERE workers.facts = facts.id)";
                table("facts", "seen_at", "id", "TRUE", held)
            }
            Self::Audit => table("audit", "done_at", "id", "TRUE", "FALSE"),
        }
    }
}

impl Table {
    /// The row at `$1` and `$2`, unless it is held.
    fn loose(&self) -> String {
        let Self { name, time, key, ended, held } = self;
        format!("FROM {name} WHERE {time} = $1 AND {key} = $2 AND {ended} AND NOT ({held})")
    }
}

impl Aged {
    /// For the subjects whose key is one.
    pub fn id(&self) -> i64 {
        match self.key {
            Key::Id(id) => id,
            Key::Hash(_) => 0,
        }
    }

    /// The place after which this row comes next, for the subjects whose key is an id.
    pub fn just_before(&self) -> Self {
        Self { at: self.at, key: Key::Id(self.id() - 1) }
    }
}

impl Param for Key {
    fn value(&self) -> Result<Value> {
        match self {
            Self::Id(id) => id.value(),
            Self::Hash(hash) => hash.value(),
        }
    }

    fn null() -> Value {
        Value::Int(None)
    }
}

impl Db {
    /// The next rows that ended before `horizon`, oldest first.
    pub async fn oldest(
        &mut self,
        subject: Subject,
        after: Option<&Aged>,
        horizon: Timestamp,
        limit: u32,
    ) -> Result<Vec<Aged>> {
        let Table { name, time, key, ended, .. } = subject.table();
        let mut params: Vec<&dyn Param> = vec![&horizon, &limit];
        let mut sql =
            format!("SELECT {time} AS at, {key} AS key FROM {name} WHERE {ended} AND {time} < $1");
        if let Some(after) = after {
            params.extend([&after.at as &dyn Param, &after.key]);
            sql += &format!(" AND ({time}, {key}) > ($3, $4)");
        }
        let sql = format!("{sql} ORDER BY {time}, {key} LIMIT $2");
        self.all(&sql, &params, |row| aged(subject, row)).await
    }

    /// Whether the row is still there as it was, and no other refers to it.
    pub async fn is_loose(&mut self, subject: Subject, row: &Aged) -> Result<bool> {
        let sql = format!("SELECT 1 {}", subject.table().loose());
        Ok(self.optional(&sql, &[&row.at, &row.key], |_| Ok(())).await?.is_some())
    }

    /// Absent if it is unfinished, or gone.
    pub async fn aged_build(&mut self, id: BuildId) -> Result<Option<Aged>> {
        let sql =
            "SELECT finished_at AS at, id AS key FROM builds WHERE id = $1 AND state = 'finished'";
        self.optional(sql, &[&id], |row| aged(Subject::Builds, row)).await
    }

    pub async fn message_of(&mut self, report: &Aged) -> Result<Option<Message>> {
        let sql = "SELECT message FROM reports WHERE id = $1";
        Ok(self.optional(sql, &[&report.key], |row| row.json("message")).await?.flatten())
    }

    /// The builds whose pages lead to the incident, newest first.
    pub async fn builds_in(&mut self, id: IncidentId) -> Result<Vec<BuildId>> {
        let sql = "SELECT build FROM failures WHERE incident = $1
                   UNION SELECT id FROM builds WHERE incident = $1 ORDER BY build DESC";
        self.all(sql, &[&id], |row| row.get("build")).await
    }

    /// Whether a later build has been given an id, so that this one has been given too.
    pub async fn has_build_after(&mut self, id: BuildId) -> Result<bool> {
        let sql = "SELECT COALESCE(MAX(id), 0) > $1 AS found FROM builds";
        self.one(sql, &[&id], |row| row.get("found")).await
    }
}

impl Tx {
    /// Deletes a row that [`is_loose`](Db::is_loose), with all that belongs to it, and gives the builds that it held.
    /// A file is only marked, until it has been removed.
    pub async fn prune(&mut self, subject: Subject, row: &Aged) -> Result<Vec<BuildId>> {
        match subject {
            Subject::Files(kind) => self.doom(BuildId(row.id()), kind).await?,
            Subject::Builds => return self.delete_build(BuildId(row.id())).await,
            Subject::Incidents => return self.delete_incident(IncidentId(row.id())).await,
            Subject::Heads
            | Subject::PullRequests
            | Subject::Reports
            | Subject::Commits
            | Subject::Changes
            | Subject::Facts
            | Subject::Audit => {
                let sql = format!("DELETE {}", subject.table().loose());
                self.execute(&sql, &[&row.at, &row.key]).await?;
            }
        }
        Ok(Vec::new())
    }

    async fn delete_build(&mut self, id: BuildId) -> Result<Vec<BuildId>> {
        for table in
            ["failures", "flaky_passes", "steps", "plans", "artifacts", "files", "citations"]
        {
            self.execute(&format!("DELETE FROM {table} WHERE build = $1"), &[&id]).await?;
        }
        self.execute("DELETE FROM citations WHERE cited = $1", &[&id]).await?;
        let sql = "DELETE FROM builds WHERE id = $1 RETURNING probe_of, retry_of";
        let origins = |row: &Row| Ok([row.optional("probe_of")?, row.optional("retry_of")?]);
        Ok(self.one(sql, &[&id], origins).await?.into_iter().flatten().collect())
    }

    async fn delete_incident(&mut self, id: IncidentId) -> Result<Vec<BuildId>> {
        let params: Params<'_> = &[&id];
        let sql = "SELECT first_build AS build FROM incidents WHERE id = $1
                   UNION SELECT last_pass FROM incidents WHERE id = $1
                   UNION SELECT cited FROM citations WHERE build = (SELECT first_build FROM incidents WHERE id = $1)
                   UNION SELECT id FROM builds WHERE incident = $1
                   UNION SELECT last_pass FROM symptoms WHERE incident = $1
                   UNION SELECT first FROM symptoms WHERE incident = $1
                   UNION SELECT last FROM symptoms WHERE incident = $1
                   UNION SELECT cleared FROM symptoms WHERE incident = $1";
        let held = self.all(sql, params, |row| row.optional("build")).await?;
        // Another incident may hold these a while longer.
        for table in ["failures", "builds"] {
            let sql = format!("UPDATE {table} SET incident = NULL WHERE incident = $1");
            self.execute(&sql, params).await?;
        }
        for table in ["symptoms", "suspects", "suspected", "accusations", "events"] {
            self.execute(&format!("DELETE FROM {table} WHERE incident = $1"), params).await?;
        }
        self.execute("DELETE FROM incidents WHERE id = $1", params).await?;
        Ok(held.into_iter().flatten().collect())
    }
}

impl Store {
    /// Gives some of a SQLite file's free pages back to the file system, and tells whether it did.
    pub async fn shrink(&self) -> Result<bool> {
        let sql = "SELECT auto_vacuum = 2 AND freelist_count > $1 AS can
                   FROM pragma_auto_vacuum, pragma_freelist_count";
        let can = matches!(self.pools, Pools::Sqlite { .. })
            && self.read().await?.one(sql, &[&SLACK], |row| row.get("can")).await?;
        if can {
            let mut tx = self.write_replayable().await?;
            tx.execute(&format!("PRAGMA incremental_vacuum({SLACK})"), &[]).await?;
            tx.commit().await?;
        }
        Ok(can)
    }
}

fn aged(subject: Subject, row: &Row) -> Result<Aged> {
    let key = match subject {
        Subject::Commits => Key::Hash(row.get("key")?),
        _ => Key::Id(row.get("key")?),
    };
    Ok(Aged { at: row.get("at")?, key })
}
