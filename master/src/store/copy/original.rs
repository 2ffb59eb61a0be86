//! Opens a database that a coordinator may be using: with no lock and no migration, and only to read.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use sqlx::migrate::{Migrate, Migrator};
use sqlx::postgres::PgPoolOptions;
use sqlx::sqlite::{SqliteConnectOptions, SqlitePoolOptions};
use sqlx::{ConnectOptions, Connection as _, PgPool, SqlitePool};
use tokio::time::timeout;

use crate::store::server::{PATIENCE, address};
use crate::store::sql::Connection;
use crate::store::sqlite::Readers;
use crate::store::{Db, Term, schema};

pub enum Original {
    /// The pool copies it, and the reader answers the store's queries.
    Sqlite(SqlitePool, Readers),
    Postgres(PgPool),
}

impl Original {
    pub async fn sqlite(file: &Path) -> Result<Self> {
        // Here and below: a slow statement is to be expected, and not worth a warning.
        let options =
            SqliteConnectOptions::new().filename(file).read_only(true).disable_statement_logging();
        let open = async {
            let pool = SqlitePoolOptions::new().max_connections(1).connect_with(options).await?;
            sqlx::query("SELECT 1 FROM sqlite_schema").execute(&pool).await?;
            check_version(&mut *pool.acquire().await?, &migrations::sqlite()).await?;
            anyhow::Ok(Self::Sqlite(pool, Readers::open(file, 1)?))
        };
        open.await.with_context(|| format!("cannot back up {}", file.display()))
    }

    pub async fn postgres(url: &str) -> Result<Self> {
        let options = address::parse(url)?.disable_statement_logging();
        let name = address::describe(&options);
        // A pool would retry a refused connection in silence.
        let first = async { anyhow::Ok(timeout(PATIENCE, options.connect()).await??) };
        let mut first = first.await.with_context(|| format!("cannot connect to {name}"))?;
        let checked = check_version(&mut first, &migrations::postgres()).await;
        checked.with_context(|| format!("cannot back up {name}"))?;
        first.close().await?;
        Ok(Self::Postgres(PgPoolOptions::new().max_connections(1).connect_lazy_with(options)))
    }

    pub async fn read(&self) -> Result<Db> {
        match self {
            Self::Sqlite(_, readers) => Ok(Db(Connection::Sqlite(readers.take().await?))),
            Self::Postgres(pool) => {
                Ok(Db(Connection::Postgres(pool.acquire().await?, Term::default())))
            }
        }
    }
}

/// Another version may keep its files elsewhere, and we would not know to copy them.
async fn check_version(connection: &mut (dyn Migrate + Send), ours: &Migrator) -> Result<()> {
    schema::check(connection, ours).await?;
    let applied = connection.list_applied_migrations(&ours.table_name).await;
    let applied = applied.context("it holds no installation that can be read")?;
    ensure!(
        applied.len() == ours.iter().count(),
        "it is from an older version of Buildwright; take the backup with that version"
    );
    Ok(())
}
