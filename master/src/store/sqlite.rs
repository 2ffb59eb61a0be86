//! Runs statements on a SQLite file.
//!
//! sqlx hands each statement to a thread of its own and copies every value back, which costs several times what SQLite
//! does. So here a statement runs where it is asked for, and the runtime's other tasks move to another thread meanwhile.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, anyhow};
use deadpool::unmanaged::{Object, Pool};
use rusqlite::config::DbConfig;
use rusqlite::types::FromSql;
use rusqlite::{Connection, OpenFlags, Statement};
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::task::block_in_place;

use super::STATEMENTS;
use super::value::Value;

pub struct Readers(Pool<Session>);

pub struct Writer(Arc<Mutex<Session>>);

/// Dropping it rolls it back.
pub struct Transaction(pub OwnedMutexGuard<Session>);

pub struct Session(Connection);

pub struct Row<'a> {
    values: &'a rusqlite::Row<'a>,
    /// rusqlite would go along all the names for each value.
    places: &'a HashMap<Box<str>, usize>,
}

impl Readers {
    pub fn open(file: &Path, count: u32) -> Result<Self> {
        let sessions = (0..count).map(|_| Session::open(file, OpenFlags::SQLITE_OPEN_READ_ONLY));
        Ok(Self(sessions.collect::<Result<Vec<_>>>()?.into()))
    }

    pub async fn take(&self) -> Result<Object<Session>> {
        Ok(self.0.get().await?)
    }
}

impl Writer {
    pub fn open(file: &Path) -> Result<Self> {
        let session = Session::open(file, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        session.command("PRAGMA foreign_keys = ON")?;
        Ok(Self(Arc::new(session.into())))
    }

    pub async fn begin(&self, commands: &str) -> Result<Transaction> {
        let transaction = Transaction(self.0.clone().lock_owned().await);
        transaction.0.command(commands)?;
        Ok(transaction)
    }
}

impl Transaction {
    pub fn commit(self) -> Result<()> {
        self.0.command("COMMIT")
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        let Session(connection) = &*self.0;
        // It only forgets pages, and may be reached as the runtime shuts down.
        if !connection.is_autocommit()
            && let Err(error) = connection.execute_batch("ROLLBACK")
        {
            tracing::error!("cannot roll a transaction back: {error}");
        }
    }
}

impl Session {
    fn open(file: &Path, access: OpenFlags) -> Result<Self> {
        // An absolute path is never taken for a URI.
        let (file, flags) = (std::path::absolute(file)?, access | OpenFlags::SQLITE_OPEN_NO_MUTEX);
        let connection =
            block_in_place(|| Connection::open_with_flags(file, flags)).map_err(plain)?;
        connection.set_prepared_statement_cache_capacity(STATEMENTS);
        // Or a statement is planned anew for each value of its LIMIT.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
        Ok(Self(connection))
    }

    fn command(&self, sql: &str) -> Result<()> {
        block_in_place(|| self.0.execute_batch(sql)).map_err(plain)
    }

    /// Gives each row to `each`, and tells how many rows the last change touched.
    pub fn run(
        &self,
        sql: &str,
        values: &[Value],
        each: &mut dyn FnMut(Row<'_>) -> Result<()>,
    ) -> Result<u64> {
        block_in_place(|| {
            let began = Instant::now();
            let mut statement = self.0.prepare_cached(sql).map_err(plain)?;
            bind(&mut statement, values)?;
            let (mut rows, mut places) = (statement.raw_query(), None);
            while let Some(values) = rows.next().map_err(plain)? {
                let places = places.get_or_insert_with(|| {
                    values.as_ref().column_names().map(Box::from).zip(0..).collect()
                });
                each(Row { values, places })?;
            }
            tracing::trace!(statement = ?sql, "ran a statement in {:.0?}", began.elapsed());
            Ok(self.0.changes())
        })
    }
}

impl Row<'_> {
    pub fn get<T: FromSql>(&self, name: &str) -> Result<Option<T>> {
        Ok(self.values.get(self.place(name)?)?)
    }

    pub fn text(&self, name: &str) -> Result<Option<&str>> {
        Ok(self.values.get_ref(self.place(name)?)?.as_str_or_null()?)
    }

    fn place(&self, name: &str) -> Result<usize> {
        self.places.get(name).copied().context("there is no such column")
    }
}

/// To SQLite, `$2` is a name, and its place is that of its first use.
fn bind(statement: &mut Statement<'_>, values: &[Value]) -> Result<()> {
    for place in 1..=statement.parameter_count() {
        let name = statement.parameter_name(place).unwrap_or_default();
        let number = name.strip_prefix('$').and_then(|digits| digits.parse::<usize>().ok());
        let value = number.and_then(|number| values.get(number.checked_sub(1)?));
        match value.with_context(|| format!("no value for the parameter `{name}`"))? {
            Value::Int(int) => statement.raw_bind_parameter(place, int)?,
            Value::Text(text) => statement.raw_bind_parameter(place, text)?,
            Value::Bool(flag) => statement.raw_bind_parameter(place, flag)?,
        }
    }
    Ok(())
}

/// Its source would only say the same again.
fn plain(error: rusqlite::Error) -> anyhow::Error {
    anyhow!("{error}")
}
