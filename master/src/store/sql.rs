//! Runs one statement on either engine.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use deadpool::unmanaged::Object;
use sqlx::migrate::MigrateError;
use sqlx::pool::PoolConnection;
use sqlx::postgres::{PgArguments, PgRow};
use sqlx::query::Query;
use sqlx::{AssertSqlSafe, Postgres};
use tokio::sync::{OwnedMutexGuard, watch};

use super::server::{PATIENCE, Writer};
use super::value::{Param, Row, Value};
use super::{Term, sqlite};
use crate::metrics::{Count, Metrics};

/// A connection to read from.
pub struct Db(pub(super) Connection);

/// A transaction. Dropping it rolls it back.
pub struct Tx {
    db: Db,
    commits: watch::Sender<()>,
    /// For the metrics, which get them if it commits.
    pub(super) counts: Vec<Count>,
    metrics: Arc<Metrics>,
    _turn: OwnedMutexGuard<()>,
}

pub(super) enum Connection {
    Sqlite(Object<sqlite::Session>),
    SqliteTx(sqlite::Transaction),
    Postgres(PoolConnection<Postgres>, Term),
    PostgresTx(OwnedMutexGuard<Writer>),
}

/// The values of `$1`, `$2` and so on.
pub(super) type Params<'a> = &'a [&'a dyn Param];

/// The cause alone. sqlx repeats it at each level of an error, and adds a line number of the server's source.
pub(super) fn plain(error: &(dyn std::error::Error + 'static)) -> anyhow::Error {
    let database = error.downcast_ref().and_then(sqlx::Error::as_database_error);
    match (database, error.source()) {
        (Some(database), _) => anyhow!("{}", database.message()),
        (None, Some(source)) => plain(source),
        (None, None) => anyhow!("{error}"),
    }
}

/// The same error, with sqlx's part of it made [`plain`].
pub fn plainly(error: anyhow::Error) -> anyhow::Error {
    let mut chain = Vec::from_iter(error.chain());
    let theirs = chain.iter().position(|it| it.is::<sqlx::Error>() || it.is::<MigrateError>());
    let Some(theirs) = theirs else { return error };
    let cause = plain(chain[theirs]);
    chain.truncate(theirs);
    chain.iter().rfold(cause, |cause, context| cause.context(context.to_string()))
}

fn values(params: Params<'_>) -> Result<Vec<Value>> {
    let value = |param: &&dyn Param| match param.value()? {
        // PostgreSQL refuses NUL in text, and tools do print it.
        Value::Text(Some(text)) if text.contains('\0') => {
            Ok(Value::Text(Some(text.replace('\0', "\u{fffd}"))))
        }
        other => Ok(other),
    };
    params.iter().map(value).collect()
}

/// Statements are put together only from this module's own literals; values always travel as parameters.
fn for_postgres(sql: &str, values: Vec<Value>) -> Query<'static, Postgres, PgArguments> {
    values.into_iter().fold(sqlx::query(AssertSqlSafe(sql)), |query, value| match value {
        Value::Int(int) => query.bind(int),
        Value::Text(text) => query.bind(text),
        Value::Bool(flag) => query.bind(flag),
    })
}

impl Db {
    /// For the few things that the engines have no common words for.
    pub(super) fn is_sqlite(&self) -> bool {
        matches!(self.0, Connection::Sqlite(_) | Connection::SqliteTx(_))
    }

    pub(super) async fn all<T>(
        &mut self,
        sql: &str,
        params: Params<'_>,
        read: impl Fn(&Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let session: &sqlite::Session = match &mut self.0 {
            Connection::Sqlite(session) => session,
            Connection::SqliteTx(transaction) => &transaction.0,
            Connection::Postgres(..) | Connection::PostgresTx(_) => {
                let rows = Box::pin(self.postgres_rows(sql, params)).await?;
                return rows.iter().map(|row| read(&Row::Postgres(row))).collect();
            }
        };
        let mut all = Vec::new();
        session.run(sql, &values(params)?, &mut |row| {
            all.push(read(&Row::Sqlite(row))?);
            Ok(())
        })?;
        Ok(all)
    }

    pub(super) async fn optional<T>(
        &mut self,
        sql: &str,
        params: Params<'_>,
        read: impl Fn(&Row) -> Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.all(sql, params, read).await?.pop())
    }

    pub(super) async fn one<T>(
        &mut self,
        sql: &str,
        params: Params<'_>,
        read: impl Fn(&Row) -> Result<T>,
    ) -> Result<T> {
        self.optional(sql, params, read).await?.with_context(|| format!("no row for {sql}"))
    }

    async fn postgres_rows(&mut self, sql: &str, params: Params<'_>) -> Result<Vec<PgRow>> {
        let query = for_postgres(sql, values(params)?);
        match &mut self.0 {
            Connection::Postgres(it, term) => term.ask(PATIENCE, query.fetch_all(&mut **it)).await,
            Connection::PostgresTx(writer) => {
                let Writer { connection, term, patience, .. } = &mut **writer;
                term.depend_on(*patience, query.fetch_all(connection)).await
            }
            Connection::Sqlite(_) | Connection::SqliteTx(_) => bail!("this is not PostgreSQL"),
        }
    }
}

impl Tx {
    pub(super) fn new(
        connection: Connection,
        turn: OwnedMutexGuard<()>,
        commits: watch::Sender<()>,
        metrics: Arc<Metrics>,
    ) -> Self {
        Self { db: Db(connection), commits, counts: Vec::new(), metrics, _turn: turn }
    }

    /// Tells whether any row changed.
    pub(super) async fn execute(&mut self, sql: &str, params: Params<'_>) -> Result<bool> {
        let values = values(params)?;
        let changed = match &mut self.db.0 {
            Connection::SqliteTx(transaction) => {
                transaction.0.run(sql, &values, &mut |_| Ok(()))?
            }
            Connection::PostgresTx(writer) => {
                let Writer { connection, term, patience, .. } = &mut **writer;
                let work = for_postgres(sql, values).execute(connection);
                Box::pin(term.depend_on(*patience, work)).await?.rows_affected()
            }
            Connection::Sqlite(_) | Connection::Postgres(..) => bail!("no transaction to write in"),
        };
        Ok(changed > 0)
    }

    /// For statements that go through whole tables, so that their silence is not taken for an outage.
    pub(super) fn take_its_time(&mut self) {
        if let Connection::PostgresTx(writer) = &mut self.db.0 {
            writer.patience = Duration::MAX;
        }
    }

    pub async fn commit(self) -> Result<()> {
        match self.db.0 {
            Connection::SqliteTx(transaction) => transaction.commit()?,
            Connection::PostgresTx(mut writer) => writer.commit().await?,
            Connection::Sqlite(_) | Connection::Postgres(..) => bail!("no transaction to commit"),
        }
        self.counts.into_iter().for_each(|count| self.metrics.count(count));
        self.commits.send_replace(());
        Ok(())
    }
}

impl Deref for Tx {
    type Target = Db;

    fn deref(&self) -> &Db {
        &self.db
    }
}

impl DerefMut for Tx {
    fn deref_mut(&mut self) -> &mut Db {
        &mut self.db
    }
}
