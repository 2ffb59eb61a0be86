//! The database: all SQL is here, in one text for SQLite and PostgreSQL.
//!
//! Queries that read are methods of [`Db`], and those that write are methods of [`Tx`].

mod accusations;
mod activity;
mod among;
mod artifacts;
mod audit;
pub mod buildbot;
mod builds;
mod commits;
mod copy;
mod deliveries;
mod due;
mod evidence;
mod files;
mod flakes;
mod heads;
mod incidents;
mod installation;
mod launches;
mod metrics;
mod neighbours;
mod pipelines;
mod prune;
mod pulls;
mod queue;
mod reports;
mod results;
mod running;
mod schema;
mod search;
mod sequence;
mod server;
mod sessions;
mod slots;
mod sql;
mod sqlite;
mod stale_trees;
mod steps;
mod symptoms;
mod tallies;
mod term;
mod triggers;
mod value;
mod workers;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use sqlx::sqlite::{SqliteAutoVacuum, SqliteConnectOptions, SqliteJournalMode};
use sqlx::{ConnectOptions, Connection as _};
use tokio::sync::{Mutex, watch};

pub use audit::AuditEntry;
pub use builds::{BuildFilter, Listed};
pub use copy::{Export, Original, Snapshot};
pub use deliveries::{Delivery, DueReport, Precedence};
pub use due::Touches;
pub use files::{FileKind, Place, StoredFile};
pub use flakes::Flakes;
pub use heads::NewHead;
pub use incidents::IncidentFilter;
pub use installation::InstallationId;
pub use launches::StoredLaunch;
pub use metrics::Waiting;
pub use prune::{Aged, Subject};
pub use pulls::{StoredComment, Watch};
pub use queue::{NewBuild, Queued};
pub use reports::ReportFilter;
pub use results::Judged;
pub use running::{Running, Start};
pub use search::{FailureHit, FailureText};
pub use server::{Server, Superseded};
pub use sessions::Holder;
pub use sql::{Db, Tx, plainly};
pub use term::Term;
pub use workers::{Pause, StoredWorker};

use sql::Connection;

use crate::metrics::Metrics;

const READERS: u32 = 4;
/// Those that a connection keeps prepared. There are several hundred, and a smaller cache would lose each before its turn.
const STATEMENTS: usize = 512;

pub struct Store {
    pools: Pools,
    /// One transaction writes at a time. SQLite insists on it, and on PostgreSQL it keeps the same reasoning true.
    writer: Arc<Mutex<()>>,
    /// Signals after each transaction.
    pub commits: watch::Sender<()>,
    pub metrics: Arc<Metrics>,
}

enum Pools {
    Sqlite { readers: sqlite::Readers, writer: sqlite::Writer },
    Postgres(Box<Server>),
}

impl Store {
    fn new(pools: Pools) -> Self {
        let commits = watch::Sender::new(());
        Self { pools, writer: Arc::default(), commits, metrics: Arc::default() }
    }

    pub async fn sqlite(file: &Path) -> Result<Self> {
        let open = async {
            check_sqlite(file).await?;
            migrate_sqlite(file).await?;
            let (writer, readers) =
                (sqlite::Writer::open(file)?, sqlite::Readers::open(file, READERS)?);
            anyhow::Ok(Self::new(Pools::Sqlite { readers, writer }))
        };
        open.await.with_context(|| format!("cannot open {}", file.display()))
    }

    /// Takes the database's lock.
    pub async fn postgres(url: &str) -> Result<Self> {
        Ok(Self::new(Pools::Postgres(Server::open(url).await?.into())))
    }

    pub fn server(&self) -> Option<&Server> {
        match &self.pools {
            Pools::Sqlite { .. } => None,
            Pools::Postgres(server) => Some(server),
        }
    }

    /// The present one. While the database is away, it has ended.
    pub fn term(&self) -> Term {
        self.server().map(Server::term).unwrap_or_default()
    }

    pub async fn read(&self) -> Result<Db> {
        Ok(Db(match &self.pools {
            Pools::Sqlite { readers, .. } => Connection::Sqlite(readers.take().await?),
            Pools::Postgres(server) => {
                let (connection, term) = server.read().await?;
                Connection::Postgres(connection, term)
            }
        }))
    }

    /// A transaction that survives a power cut once it is committed, as do all before it.
    pub async fn write(&self) -> Result<Tx> {
        self.begin("PRAGMA synchronous = FULL; BEGIN IMMEDIATE", "BEGIN").await
    }

    /// A transaction that does not wait for the disk, for what would be done again if a power cut undid it.
    pub async fn write_replayable(&self) -> Result<Tx> {
        let on_postgres = "BEGIN; SET LOCAL synchronous_commit = off";
        self.begin("PRAGMA synchronous = NORMAL; BEGIN IMMEDIATE", on_postgres).await
    }

    async fn begin(&self, on_sqlite: &str, on_postgres: &'static str) -> Result<Tx> {
        let turn = self.writer.clone().lock_owned().await;
        let connection = match &self.pools {
            Pools::Sqlite { writer, .. } => Connection::SqliteTx(writer.begin(on_sqlite).await?),
            Pools::Postgres(server) => Connection::PostgresTx(server.begin(on_postgres).await?),
        };
        Ok(Tx::new(connection, turn, self.commits.clone(), self.metrics.clone()))
    }
}

async fn migrate_sqlite(file: &Path) -> Result<()> {
    let options = SqliteConnectOptions::new()
        .filename(file)
        .create_if_missing(true)
        .journal_mode(SqliteJournalMode::Wal)
        // Only a file that is made so can give back what pruning frees.
        .auto_vacuum(SqliteAutoVacuum::Incremental);
    let mut connection = options.connect().await.map_err(|error| sql::plain(&error))?;
    let migrated = migrations::sqlite().run(&mut connection).await;
    connection.close().await?;
    migrated.map_err(|error| sql::plain(&error))
}

/// Opening a file for writing changes it, even if nothing is written.
async fn check_sqlite(file: &Path) -> Result<()> {
    let options = SqliteConnectOptions::new().filename(file).read_only(true);
    let Ok(mut connection) = options.connect().await else { return Ok(()) };
    let checked = schema::check(&mut connection, &migrations::sqlite()).await;
    connection.close().await?;
    checked
}

#[cfg(test)]
mod tests;
