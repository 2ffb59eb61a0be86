//! The tables, as SQLite lists them, and the statements that take their rows from one engine to the other.
//!
//! Rows travel as JSON objects, which both engines write and read by themselves. So nothing here knows a table or a
//! type, and a new one needs no edit.

use anyhow::Result;
use futures_util::{Stream, TryStreamExt};
use sqlx::{AssertSqlSafe, SqlSafeStr, SqlStr, SqliteConnection};

/// A statement takes rows until it has this many bytes of them.
const BATCH: usize = 1 << 20;

pub struct Table {
    pub name: String,
    columns: Vec<String>,
    /// The column whose values the engine hands out.
    pub id: Option<String>,
}

impl Table {
    pub async fn all(sqlite: &mut SqliteConnection) -> Result<Vec<Self>> {
        let sql = r"SELECT t.name, c.name, c.pk = 1 AND t.sql LIKE '%AUTOINCREMENT%'
                    FROM sqlite_schema AS t, pragma_table_info(t.name) AS c
                    WHERE t.type = 'table' AND t.name NOT GLOB 'sqlite_*' AND t.name <> '_sqlx_migrations'
                    ORDER BY t.name, c.cid";
        let columns: Vec<(String, String, bool)> = sqlx::query_as(sql).fetch_all(sqlite).await?;
        let table = |columns: &[(String, String, bool)]| Self {
            name: columns[0].0.clone(),
            columns: columns.iter().map(|(_, name, _)| name.clone()).collect(),
            id: columns.iter().find(|(.., is_id)| *is_id).map(|(_, name, _)| name.clone()),
        };
        Ok(columns.chunk_by(|one, next| one.0 == next.0).map(table).collect())
    }

    pub fn count(&self) -> String {
        format!(r#"SELECT COUNT(*) AS total FROM "{}""#, self.name)
    }

    pub fn read_sqlite(&self) -> SqlStr {
        let fields = self.each(|column| format!(r#"'{column}', "{column}""#));
        safe(format!(r#"SELECT json_object({fields}) FROM "{}""#, self.name))
    }

    pub fn read_postgres(&self) -> SqlStr {
        safe(format!(r#"SELECT CAST(row_to_json(t.*) AS TEXT) FROM "{}" AS t"#, self.name))
    }

    pub fn write_sqlite(&self) -> SqlStr {
        let fields = self.each(|column| format!("value ->> '$.{column}'"));
        safe(format!(r#"INSERT INTO "{}" SELECT {fields} FROM json_each($1)"#, self.name))
    }

    pub fn write_postgres(&self) -> String {
        let name = &self.name;
        format!(
            r#"INSERT INTO "{name}" SELECT * FROM json_populate_recordset(NULL::"{name}", $1::json)"#
        )
    }

    fn each(&self, field: impl Fn(&str) -> String) -> String {
        self.columns.iter().map(|column| field(column)).collect::<Vec<_>>().join(", ")
    }
}

/// The next rows, as a JSON array. Absent at the end, after which `rows` must not be asked again unless it is fused.
pub async fn next_batch(
    rows: &mut (impl Stream<Item = sqlx::Result<String>> + Unpin),
) -> Result<Option<String>> {
    let mut batch = String::new();
    while batch.len() < BATCH
        && let Some(row) = rows.try_next().await?
    {
        batch.push(if batch.is_empty() { '[' } else { ',' });
        batch.push_str(&row);
    }
    Ok((!batch.is_empty()).then(|| batch + "]"))
}

/// The names in it come from the schema, and never from a row.
pub fn safe(sql: String) -> SqlStr {
    AssertSqlSafe(sql).into_sql_str()
}
