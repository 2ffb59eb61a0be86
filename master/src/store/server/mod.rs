//! The connections to a PostgreSQL server, which unlike a file can go away, and can be reached by another coordinator.

pub mod address;
mod writer;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result};
use sqlx::pool::PoolConnection;
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{Connection, Executor, PgPool, Postgres};
use tokio::sync::{Mutex, OwnedMutexGuard};

use super::sql::plain;
use super::{READERS, STATEMENTS, Term, schema};
use crate::owner::Owner;
use crate::random;
pub use writer::Writer;
use writer::in_time;

/// For the answer to a statement.
pub const PATIENCE: Duration = Duration::from_secs(30);
/// For an answer that takes no work.
const PATIENCE_WHEN_IDLE: Duration = Duration::from_secs(10);
const BETWEEN_PINGS: Duration = Duration::from_secs(1);

/// Our statements read few rows, through indexes. To compile one, or to start processes for it, costs more than it does.
const PLANNING: &str =
    "SET jit = off; SET max_parallel_workers_per_gather = 0; SET random_page_cost = 1.1";

pub struct Server {
    options: PgConnectOptions,
    writer: Arc<Mutex<Writer>>,
    /// Each term has its own, so that no dead connection is left over from the last.
    readers: parking_lot::Mutex<(Term, PgPool)>,
    /// The token of our claim.
    claim: OnceLock<String>,
}

/// This coordinator must stop: what it remembers, and its data folder, may be behind the database.
#[derive(Debug, thiserror::Error)]
#[error("stopping, because {0}")]
pub struct Superseded(String);

impl Server {
    /// Takes the lock, and only then migrates.
    pub(super) async fn open(url: &str) -> Result<Self> {
        let options = address::parse(url)?.statement_cache_capacity(STATEMENTS);
        let name = address::describe(&options);
        // A pool would retry a refused connection in silence, and then report only a timeout.
        let writer = Writer::connect(&options).await;
        let mut writer = writer.with_context(|| format!("cannot connect to {name}"))?;
        let (cannot, migrator) = (|| format!("cannot use {name}"), migrations::postgres());
        in_time(writer.lock()).await.with_context(cannot)?;
        schema::check(&mut writer.connection, &migrator).await.with_context(cannot)?;
        let migrated = migrator.run(&mut writer.connection).await.map_err(|error| plain(&error));
        migrated.with_context(|| format!("cannot create or update the tables of {name}"))?;

        let readers = (writer.term.clone(), pool(&options)).into();
        Ok(Self { options, writer: Arc::new(writer.into()), readers, claim: OnceLock::new() })
    }

    pub(super) fn term(&self) -> Term {
        self.readers.lock().0.clone()
    }

    pub(super) async fn read(&self) -> Result<(PoolConnection<Postgres>, Term)> {
        let (term, pool) = self.readers.lock().clone();
        Ok((term.ask(PATIENCE, pool.acquire()).await?, term))
    }

    pub(super) async fn begin(&self, statement: &'static str) -> Result<OwnedMutexGuard<Writer>> {
        let mut writer = self.writer.clone().lock_owned().await;
        writer.begin(statement).await?;
        Ok(writer)
    }

    /// Puts this coordinator on record, for a second to name, and so that we can tell if one came while we were cut off.
    pub async fn claim(&self, owner: &Owner) -> Result<()> {
        let token = random::token::<16>()?;
        let mut writer = self.begin("BEGIN").await?;
        let record = sqlx::query("UPDATE installation SET claim = $1, owner = $2");
        record.bind(&token).bind(owner.to_string()).execute(&mut writer.connection).await?;
        writer.commit().await?;
        self.claim.get_or_init(|| token);
        Ok(())
    }

    /// Returns when the term has ended, which it finds out even if nothing is written.
    pub async fn watch(&self) {
        let term = self.term();
        loop {
            tokio::select! {
                _ = term.ended() => return,
                _ = tokio::time::timeout(BETWEEN_PINGS, term.doubt.notified()) => {}
            }
            if let Err(error) = self.writer.lock().await.ping().await {
                term.end(&error);
            }
        }
    }

    /// Tries to begin a new term, and calls `prepare` just before it does. Only [`Superseded`] is final.
    pub async fn reconnect(&self, prepare: impl FnOnce()) -> Result<()> {
        let old_backend = self.writer.lock().await.backend;
        let mut new = Writer::connect(&self.options).await?;
        in_time(async {
            self.check_claim(&mut new).await?;
            new.evict(old_backend).await?;
            new.lock().await?;
            // Another may have come and gone since we looked.
            self.check_claim(&mut new).await
        })
        .await?;

        let mut writer = self.writer.lock().await;
        prepare();
        *self.readers.lock() = (new.term.clone(), pool(&self.options));
        *writer = new;
        Ok(())
    }

    async fn check_claim(&self, session: &mut Writer) -> Result<()> {
        let name = address::describe(&self.options);
        let why = match session.claim().await? {
            Some(claim) if Some(&claim.token) == self.claim.get() => return Ok(()),
            Some(claim) => format!("another coordinator has taken over {name}: {}", claim.owner),
            None => format!("{name} was replaced by another"),
        };
        Err(Superseded(why).into())
    }
}

fn pool(options: &PgConnectOptions) -> PgPool {
    PgPoolOptions::new()
        .max_connections(READERS)
        .acquire_timeout(PATIENCE_WHEN_IDLE)
        .after_connect(|connection, _| {
            Box::pin(async move { connection.execute(PLANNING).await.map(drop) })
        })
        // A connection that has just worked is not worth a round trip.
        .test_before_acquire(false)
        .before_acquire(|connection, age| {
            Box::pin(
                async move { Ok(age.idle_for < BETWEEN_PINGS || connection.ping().await.is_ok()) },
            )
        })
        .connect_lazy_with(options.clone())
}
