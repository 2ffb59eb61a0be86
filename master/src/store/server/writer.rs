//! The one session that holds the database's lock. Every write goes through it, so none can outlast the lock.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use sqlx::postgres::PgConnectOptions;
use sqlx::{ConnectOptions, Connection, Executor, PgConnection};

use super::{PATIENCE, PATIENCE_WHEN_IDLE, PLANNING};
use crate::store::Term;
use crate::store::sql::plain;

/// An advisory lock, which belongs to one database: the bytes of `Bwri` and `ght1`.
const TRY_LOCK: &str = "SELECT pg_try_advisory_lock(1115124329, 1734898737)";
const HOLDER: &str = "
    SELECT pid FROM pg_locks
    WHERE locktype = 'advisory' AND granted AND classid = 1115124329 AND objid = 1734898737 AND objsubid = 2
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database())";
/// The server takes a moment to end the session of a process that was killed.
const LOCK_TRIES: u32 = 10;
const BETWEEN_LOCK_TRIES: Duration = Duration::from_millis(50);

/// The server's default is to keep the session of a dead host, and so its lock, for over two hours.
const SETTINGS: &str = "
    SET client_min_messages = error;
    SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 4;
    SET tcp_user_timeout = 30000;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

pub struct Writer {
    pub connection: PgConnection,
    pub term: Term,
    /// For each statement of the present transaction.
    pub patience: Duration,
    /// The server's process for this session.
    pub(super) backend: i32,
    /// A transaction was begun and not seen to end. Whoever comes next rolls it back.
    is_open: bool,
}

impl Writer {
    /// It has no lock yet.
    pub(super) async fn connect(options: &PgConnectOptions) -> Result<Self> {
        let connect = async {
            let mut connection = options.connect().await.map_err(|error| plain(&error))?;
            connection.execute(SETTINGS).await?;
            connection.execute(PLANNING).await?;
            let sql = "SELECT pg_backend_pid(), current_setting('transaction_read_only') = 'on',
                              current_setting('server_encoding')";
            let (backend, is_read_only, encoding): (_, bool, String) =
                sqlx::query_as(sql).fetch_one(&mut connection).await?;
            ensure!(!is_read_only, "it is read-only, as a standby is");
            // SQL_ASCII stores any bytes as they come.
            let takes_any_text = matches!(encoding.as_str(), "UTF8" | "SQL_ASCII");
            ensure!(takes_any_text, "its encoding is {encoding}; create it with UTF8");
            Ok(Self {
                connection,
                term: Term::default(),
                patience: PATIENCE,
                backend,
                is_open: false,
            })
        };
        in_time(connect).await
    }

    /// Takes the lock, or says who has it.
    pub(super) async fn lock(&mut self) -> Result<()> {
        for _ in 0..LOCK_TRIES {
            if sqlx::query_scalar(TRY_LOCK).fetch_one(&mut self.connection).await? {
                return Ok(());
            }
            tokio::time::sleep(BETWEEN_LOCK_TRIES).await;
        }
        let session = self.holder().await?.map(|pid| format!(" (PostgreSQL's process {pid})"));
        // A database that is still being set up has nobody on record.
        let owner = self.claim().await.ok().flatten().map(|claim| format!(": {}", claim.owner));
        bail!(
            "another coordinator is using it{}{}",
            owner.unwrap_or_default(),
            session.unwrap_or_default()
        )
    }

    /// Ends a session of ours that we have given up on, if the server still keeps the lock for it.
    pub(super) async fn evict(&mut self, backend: i32) -> Result<()> {
        if self.holder().await? == Some(backend) {
            let evict = sqlx::query("SELECT pg_terminate_backend($1)").bind(backend);
            evict.execute(&mut self.connection).await?;
        }
        Ok(())
    }

    async fn holder(&mut self) -> Result<Option<i32>> {
        Ok(sqlx::query_scalar(HOLDER).fetch_optional(&mut self.connection).await?)
    }

    /// That of the coordinator that last started on this database.
    pub(super) async fn claim(&mut self) -> Result<Option<Claim>> {
        let sql = "SELECT claim, owner FROM installation WHERE claim IS NOT NULL";
        let row = sqlx::query_as(sql).fetch_optional(&mut self.connection).await?;
        Ok(row.map(|(token, owner)| Claim { token, owner }))
    }

    pub(super) async fn begin(&mut self, statement: &'static str) -> Result<()> {
        self.roll_back().await?;
        (self.is_open, self.patience) = (true, PATIENCE);
        self.term.depend_on(PATIENCE, self.connection.execute(statement)).await.map(drop)
    }

    pub async fn commit(&mut self) -> Result<()> {
        self.term.depend_on(self.patience, self.connection.execute("COMMIT")).await?;
        self.is_open = false;
        Ok(())
    }

    pub(super) async fn ping(&mut self) -> Result<()> {
        self.roll_back().await?;
        self.term.depend_on(PATIENCE_WHEN_IDLE, self.connection.ping()).await
    }

    async fn roll_back(&mut self) -> Result<()> {
        if self.is_open {
            // The first try may only bring the error of a statement that nobody waited for.
            let roll_back = async {
                if self.connection.execute("ROLLBACK").await.is_err() {
                    self.connection.execute("ROLLBACK").await?;
                }
                Ok(())
            };
            self.term.depend_on(PATIENCE, roll_back).await?;
            self.is_open = false;
        }
        Ok(())
    }
}

pub(super) struct Claim {
    /// Random, and new at each start.
    pub token: String,
    pub owner: String,
}

/// For the few small steps that open a session.
pub(super) async fn in_time<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let answer = tokio::time::timeout(PATIENCE_WHEN_IDLE, work).await;
    answer.ok().with_context(|| format!("no answer within {PATIENCE_WHEN_IDLE:?}"))?
}
