//! Loads a SQLite database into an empty one on PostgreSQL.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use futures_util::StreamExt;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Connection, SqliteConnection};

use super::tables::{Table, next_batch, safe};
use crate::store::{Store, Tx, check_sqlite};

/// The SQLite database of a data folder whose lock we hold.
pub struct Export {
    sqlite: SqliteConnection,
    tables: Vec<Table>,
}

impl Export {
    pub async fn open(file: &Path) -> Result<Self> {
        check_sqlite(file).await?;
        let mut sqlite = SqliteConnectOptions::new()
            .filename(file)
            .disable_statement_logging()
            .connect()
            .await?;
        migrations::sqlite().run(&mut sqlite).await?;
        Ok(Self { tables: Table::all(&mut sqlite).await?, sqlite })
    }

    /// All of it or nothing. Gives the number of rows.
    pub async fn load_into(&mut self, postgres: &Store) -> Result<u64> {
        let mut tx = postgres.write().await?;
        tx.take_its_time();
        tx.execute("SET LOCAL statement_timeout = 0", &[]).await?;
        for table in &self.tables {
            ensure!(
                count(&mut tx, table).await? == 0,
                "it already has data, in the table {}; create an empty database",
                table.name
            );
        }
        let (mut rows, mut foreign_keys) = (0, Vec::new());
        for table in &self.tables {
            foreign_keys.extend(drop_foreign_keys(&mut tx, table).await?);
            let loaded = load(table, &mut self.sqlite, &mut tx).await;
            rows += loaded.with_context(|| format!("at the table {}", table.name))?;
        }
        for sql in foreign_keys {
            tx.execute(&sql, &[]).await?;
        }
        tx.commit().await.map(|()| rows)
    }

    /// Leaves all of it in the one file.
    pub async fn close(mut self) -> Result<()> {
        sqlx::query("PRAGMA wal_checkpoint(TRUNCATE)").execute(&mut self.sqlite).await?;
        Ok(self.sqlite.close().await?)
    }
}

/// Gives the statements that add them again. Tables can then come in any order, even if they refer to one another, and
/// each key is checked in one join instead of row by row.
async fn drop_foreign_keys(tx: &mut Tx, table: &Table) -> Result<Vec<String>> {
    let sql = "SELECT format('ALTER TABLE %I DROP CONSTRAINT %I', $1, conname) AS undo,
                      format('ALTER TABLE %I ADD CONSTRAINT %I %s', $1, conname, pg_get_constraintdef(oid)) AS redo
               FROM pg_constraint WHERE contype = 'f' AND conrelid = CAST($1 AS regclass)";
    let keys: Vec<(String, String)> =
        tx.all(sql, &[&table.name], |row| Ok((row.get("undo")?, row.get("redo")?))).await?;
    for (undo, _) in &keys {
        tx.execute(undo, &[]).await?;
    }
    Ok(keys.into_iter().map(|(_, redo)| redo).collect())
}

async fn load(table: &Table, from: &mut SqliteConnection, to: &mut Tx) -> Result<u64> {
    let mut rows = sqlx::query_scalar(table.read_sqlite()).fetch(&mut *from).fuse();
    while let Some(batch) = next_batch(&mut rows).await? {
        to.execute(&table.write_postgres(), &[&batch]).await?;
    }
    drop(rows);
    let sent: u64 = sqlx::query_scalar(safe(table.count())).fetch_one(&mut *from).await?;
    let arrived = count(to, table).await?;
    ensure!(arrived == sent, "{arrived} of its {sent} rows arrived");

    // The last id that was handed out may be that of a row since pruned.
    let last = sqlx::query_scalar("SELECT seq FROM sqlite_sequence WHERE name = $1 AND seq > 0");
    let last: Option<i64> = last.bind(&table.name).fetch_optional(from).await?;
    if let (Some(id), Some(last)) = (&table.id, last) {
        let sql = "SELECT setval(pg_get_serial_sequence($1, $2), $3)";
        to.execute(sql, &[&table.name, id, &last]).await?;
    }
    // PostgreSQL would take an analyzed table that is empty to stay so, and plan to scan it.
    if sent > 0 {
        to.execute(&format!(r#"ANALYZE "{}""#, table.name), &[]).await?;
    }
    Ok(sent)
}

async fn count(tx: &mut Tx, table: &Table) -> Result<u64> {
    tx.one(&table.count(), &[], |row| row.get("total")).await
}
