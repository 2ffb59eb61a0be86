//! Fills an empty installation with years of builds.

use std::fmt::Write;

use anyhow::{Context, Result};
use jiff::Timestamp;
use sqlx::{AssertSqlSafe, Connection, PgConnection, SqliteConnection};

use crate::site::{BUILDERS, Site};
use crate::worker::facts;

const COMMITS_A_ROUND: u64 = 3;

/// How much there is of each thing. All are numbered from 1.
#[derive(Clone, Copy)]
pub struct Extent {
    pub builds: u64,
}

impl Extent {
    /// In each round every builder builds once, and there is one pull request.
    pub fn rounds(self) -> u64 {
        self.builds / BUILDERS
    }

    pub fn commits(self) -> u64 {
        (self.rounds() + 1) * COMMITS_A_ROUND
    }

    pub fn incidents(self) -> u64 {
        (self.rounds() - 1) * 3
    }
}

/// The tables must be there.
pub async fn seed(site: &Site) -> Result<()> {
    let script = script(site)?;
    let all = |before: &str, after: &str| {
        sqlx::raw_sql(AssertSqlSafe(format!("{before}; BEGIN; {script} COMMIT; {after}")))
    };
    if let Some(url) = &site.postgres {
        // It skips the checks of foreign keys, and then does what autovacuum would have done over the years.
        let mut database = PgConnection::connect(url).await?;
        all("SET session_replication_role = replica", "").execute(&mut database).await?;
        sqlx::raw_sql("VACUUM ANALYZE").execute(&mut database).await?;
        sqlx::raw_sql("CHECKPOINT").execute(&mut database).await?;
    } else {
        let file = site.data().join("buildwright.sqlite");
        let mut database = SqliteConnection::connect(&format!("sqlite:{}", file.display())).await?;
        let haste =
            "PRAGMA journal_mode = OFF; PRAGMA foreign_keys = OFF; PRAGMA cache_size = -500000";
        all(haste, "PRAGMA journal_mode = WAL").execute(&mut database).await?;
        database.close().await?;
    }
    Ok(())
}

fn script(site: &Site) -> Result<String> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut hash = || String::from_iter((0..40).map(|_| random.digit(16)));
    let proposed =
        Vec::from_iter((1..=site.extent.rounds() as i64).map(|number| (-number, hash())));
    let mut rows = String::new();
    for (place, hash) in (0..).zip(site.commits.iter().cloned()).chain(proposed) {
        write!(rows, "({place}, '{hash}'),")?;
    }
    let rows = rows.strip_suffix(',').context("no commits")?;
    let excerpt =
        "case.ll:120:14: error: CHECK-NEXT: expected string not found in input. ".repeat(10);
    let tables = include_str!("history.sql")
        .replace("{builds}", &site.extent.builds.to_string())
        .replace("{now}", &Timestamp::now().as_millisecond().to_string())
        .replace("{facts}", &serde_json::to_string(&facts())?)
        .replace("{excerpt}", &excerpt);
    Ok(format!(
        "CREATE TABLE line (place BIGINT PRIMARY KEY, hash TEXT); INSERT INTO line VALUES {rows}; {tables}"
    ))
}
