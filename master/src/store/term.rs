//! A stretch of time in which the database was ours without a break.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Error, Result, anyhow};
use sqlx::postgres::{PgDatabaseError, PgSeverity};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::sql::plain;
use crate::error::Away;

/// When it ends, replayable commits may have vanished and one that seemed to fail may have gone through. So what is
/// remembered of the store during one term must not be written from in the next. On SQLite it never ends.
#[derive(Clone, Default)]
pub struct Term {
    over: CancellationToken,
    /// A read has met an outage, so the session that holds the lock should be tried now.
    pub(super) doubt: Arc<Notify>,
}

impl Term {
    pub fn check(&self) -> Result<(), Away> {
        if self.over.is_cancelled() { Err(Away) } else { Ok(()) }
    }

    pub async fn ended(&self) -> Away {
        self.over.cancelled().await;
        Away
    }

    pub(super) fn end(&self, cause: &Error) {
        if !self.over.is_cancelled() {
            self.over.cancel();
            tracing::error!("lost the database: {}", plain(cause.as_ref()));
        }
    }

    /// Waits for PostgreSQL. The error is [`Away`] unless the server is well and refuses this very work.
    async fn attempt<T>(
        &self,
        patience: Duration,
        work: impl Future<Output = sqlx::Result<T>>,
    ) -> Result<T> {
        let answer = self.over.run_until_cancelled(tokio::time::timeout(patience, work)).await;
        match answer.ok_or(Away)? {
            Ok(Ok(answer)) => Ok(answer),
            Ok(Err(error)) if is_outage(&error) => Err(plain(&error).context(Away)),
            Ok(Err(error)) => Err(error.into()),
            Err(_) => Err(anyhow!("no answer within {patience:?}").context(Away)),
        }
    }

    /// For a session that reads.
    pub(super) async fn ask<T>(
        &self,
        patience: Duration,
        work: impl Future<Output = sqlx::Result<T>>,
    ) -> Result<T> {
        self.attempt(patience, work).await.inspect_err(|error| {
            if error.is::<Away>() && self.check().is_ok() {
                tracing::warn!("cannot read from the database: {}", plain(error.as_ref()));
                self.doubt.notify_one();
            }
        })
    }

    /// For the session that holds the lock, without which the term is over.
    pub(super) async fn depend_on<T>(
        &self,
        patience: Duration,
        work: impl Future<Output = sqlx::Result<T>>,
    ) -> Result<T> {
        self.attempt(patience, work).await.inspect_err(|error| {
            if error.is::<Away>() {
                self.end(error);
            }
        })
    }
}

fn is_outage(error: &sqlx::Error) -> bool {
    use sqlx::Error::{Database, Io, PoolClosed, PoolTimedOut, Protocol, Tls};
    const READ_ONLY: &str = "25006";
    match error {
        Io(_) | Tls(_) | Protocol(_) | PoolTimedOut | PoolClosed => true,
        Database(error) => error.try_downcast_ref::<PgDatabaseError>().is_some_and(|error| {
            matches!(error.severity(), PgSeverity::Fatal | PgSeverity::Panic)
                || error.code() == READ_ONLY
        }),
        _ => false,
    }
}
