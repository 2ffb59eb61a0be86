//! A backup's database, while the backup is taken.

use std::path::Path;

use anyhow::{Context, Result};
use futures_util::StreamExt;
use protocol::BuildId;
use sqlx::sqlite::{
    SqliteAutoVacuum, SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous,
};
use sqlx::{ConnectOptions, PgConnection, PgPool, SqliteConnection, SqlitePool};

use super::Original;
use super::tables::{Table, next_batch, safe};
use crate::store::sql::Connection;
use crate::store::sqlite::Readers;
use crate::store::{Db, FileKind, Place, StoredFile};

/// Nothing syncs its file, which is whole only once it is closed.
pub struct Snapshot {
    pool: SqlitePool,
    readers: Readers,
}

impl Snapshot {
    /// Fills the empty `file` with every row as of one moment. Writers do not wait for it, on either engine.
    pub async fn take(original: &Original, file: &Path) -> Result<Self> {
        // An absolute path is never taken for a URI.
        let file = std::path::absolute(file)?;
        let snapshot = match original {
            Original::Sqlite(pool, _) => {
                let name = file.to_str().context("its path is not UTF-8")?;
                sqlx::query("VACUUM INTO $1").bind(name).execute(pool).await?;
                Self::open(&file).await?
            }
            Original::Postgres(pool) => {
                let snapshot = Self::open(&file).await?;
                snapshot.fill(pool).await?;
                snapshot
            }
        };
        // Whoever serves the backup would stop workers that the original may still be using.
        sqlx::query("UPDATE launches SET stop = NULL").execute(&snapshot.pool).await?;
        Ok(snapshot)
    }

    async fn fill(&self, postgres: &PgPool) -> Result<()> {
        migrations::sqlite().run(&self.pool).await?;
        let begin =
            "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL statement_timeout = 0";
        let (mut from, mut to) = (postgres.begin_with(begin).await?, self.pool.begin().await?);
        for table in Table::all(&mut to).await? {
            let copied = copy(&table, &mut from, &mut to).await;
            copied.with_context(|| format!("at the table {}", table.name))?;
        }
        from.commit().await?;
        // Or the coordinator of that time would take a database that is restored from this for its own.
        sqlx::query("UPDATE installation SET claim = NULL, owner = NULL").execute(&mut *to).await?;
        Ok(to.commit().await?)
    }

    async fn open(file: &Path) -> Result<Self> {
        // The original has checked the foreign keys, so tables can come in any order.
        let options = SqliteConnectOptions::new()
            .filename(file)
            .foreign_keys(false)
            .auto_vacuum(SqliteAutoVacuum::Incremental)
            .journal_mode(SqliteJournalMode::Off)
            .synchronous(SqliteSynchronous::Off)
            .pragma("cache_size", "-65536")
            .disable_statement_logging();
        let pool = SqlitePoolOptions::new().max_connections(1).connect_with(options).await?;
        Ok(Self { pool, readers: Readers::open(file, 1)? })
    }

    pub async fn read(&self) -> Result<Db> {
        Ok(Db(Connection::Sqlite(self.readers.take().await?)))
    }

    pub async fn builds(&self) -> Result<u64> {
        Ok(sqlx::query_scalar("SELECT COUNT(*) FROM builds").fetch_one(&self.pool).await?)
    }

    /// Each bucket that has files of its builds, with their number and size.
    pub async fn buckets(&self) -> Result<Vec<(String, u64, u64)>> {
        let sql =
            "SELECT bucket, COUNT(*), SUM(size) FROM files WHERE place = 'remote' GROUP BY bucket";
        Ok(sqlx::query_as(sql).fetch_all(&self.pool).await?)
    }

    /// For a file that left the data folder after the snapshot. `now` is absent if its whole build was pruned.
    pub async fn relocate(
        &self,
        (build, kind): (BuildId, FileKind),
        now: Option<&StoredFile>,
    ) -> Result<()> {
        let place = now.map_or(Place::Pruned, |file| file.place);
        let bucket = now.and_then(|file| file.bucket.as_deref());
        let mut statements =
            vec!["UPDATE files SET place = $3, bucket = $4 WHERE build = $1 AND kind = $2"];
        if place == Place::Pruned {
            statements.extend([
                "UPDATE file_totals
                 SET size = size - (SELECT COALESCE(tallied, 0) FROM files WHERE build = $1 AND kind = $2)
                 WHERE kind = $2",
                "UPDATE files SET tallied = 0 WHERE build = $1 AND kind = $2",
            ]);
        }
        for sql in statements {
            let update = sqlx::query(sql).bind(build.0).bind(kind.to_string());
            update.bind(place.to_string()).bind(bucket).execute(&self.pool).await?;
        }
        Ok(())
    }

    pub async fn forget_archive(&self, build: BuildId) -> Result<()> {
        let delete = sqlx::query("DELETE FROM artifacts WHERE build = $1").bind(build.0);
        Ok(delete.execute(&self.pool).await.map(drop)?)
    }

    pub async fn close(self) {
        self.pool.close().await;
    }
}

async fn copy(table: &Table, from: &mut PgConnection, to: &mut SqliteConnection) -> Result<()> {
    let mut rows = sqlx::query_scalar(table.read_postgres()).fetch(&mut *from).fuse();
    while let Some(batch) = next_batch(&mut rows).await? {
        sqlx::query(table.write_sqlite()).bind(batch).execute(&mut *to).await?;
    }
    drop(rows);

    // The last id that was handed out may be that of a row since pruned.
    let Some(id) = &table.id else { return Ok(()) };
    let sequence = sqlx::query_scalar("SELECT pg_get_serial_sequence($1, $2)");
    let sequence: String = sequence.bind(&table.name).bind(id).fetch_one(&mut *from).await?;
    let last = safe(format!("SELECT last_value FROM {sequence} WHERE is_called"));
    if let Some(last) = sqlx::query_scalar::<_, i64>(last).fetch_optional(from).await? {
        let forget = sqlx::query("DELETE FROM sqlite_sequence WHERE name = $1");
        forget.bind(&table.name).execute(&mut *to).await?;
        let note = sqlx::query("INSERT INTO sqlite_sequence (name, seq) VALUES ($1, $2)");
        note.bind(&table.name).bind(last).execute(to).await?;
    }
    Ok(())
}
