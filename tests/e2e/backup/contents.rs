//! All that an installation holds, read without the code under test.

use std::collections::BTreeMap;
use std::path::Path;

use reqwest::Method;
use serde_json::{Value, json};
use sqlx::{AssertSqlSafe, Column, ColumnIndex, Connection, Decode, Row, Type};
use sqlx::{PgConnection, SqliteConnection};

use crate::support::api::{Api, items};

/// Each table's rows, sorted. The last id of each is a row of `sequences`.
pub type Rows = BTreeMap<String, Vec<String>>;

pub enum Database {
    Sqlite(String),
    Postgres(String),
}

impl Database {
    pub fn of_folder(data: &Path) -> Self {
        Self::Sqlite(format!("sqlite://{}/buildwright.sqlite", data.display()))
    }

    pub async fn rows(&self) -> Rows {
        macro_rules! read {
            ($connection:ty, $url:expr, $tables:expr, $sequences:expr) => {{
                let mut db = <$connection>::connect($url).await.unwrap();
                let tables: Vec<String> =
                    sqlx::query_scalar($tables).fetch_all(&mut db).await.unwrap();
                let ours = tables.into_iter().filter(|name| name != "_sqlx_migrations");
                // A backup does not keep who last held the database.
                let columns = |table: &str| if table == "installation" { "id" } else { "*" };
                let queries = ours.map(|it| (format!("SELECT {} FROM {it}", columns(&it)), it));
                let mut all = Rows::new();
                for (sql, name) in queries.chain([($sequences.into(), "sequences".into())]) {
                    let rows = sqlx::query(AssertSqlSafe(sql)).fetch_all(&mut db).await.unwrap();
                    let mut rows: Vec<_> = rows.iter().map(show).collect();
                    rows.sort();
                    all.insert(name, rows);
                }
                db.close().await.unwrap();
                all
            }};
        }
        match self {
            Self::Sqlite(url) => read!(
                SqliteConnection,
                url,
                "SELECT name FROM sqlite_schema WHERE type = 'table' AND name <> 'sqlite_sequence'",
                "SELECT name, seq FROM sqlite_sequence WHERE seq > 0"
            ),
            Self::Postgres(url) => read!(
                PgConnection,
                url,
                "SELECT tablename::text FROM pg_tables WHERE schemaname = current_schema()",
                "SELECT replace(sequencename, '_id_seq', '') AS name, last_value AS seq
                 FROM pg_sequences WHERE last_value IS NOT NULL"
            ),
        }
    }
}

fn show<R: Row>(row: &R) -> String
where
    usize: ColumnIndex<R>,
    for<'r> Option<i64>: Decode<'r, R::Database> + Type<R::Database>,
    for<'r> Option<bool>: Decode<'r, R::Database> + Type<R::Database>,
    for<'r> Option<String>: Decode<'r, R::Database> + Type<R::Database>,
{
    let value = |at: usize| {
        let flag = |flag: Option<bool>| json!(flag.map(i64::from));
        (row.try_get::<Option<i64>, _>(at).map(|int| json!(int)))
            .or_else(|_| row.try_get(at).map(flag))
            .unwrap_or_else(|_| json!(row.get::<Option<String>, _>(at)))
    };
    let fields = row.columns().iter().map(|column| (column.name(), value(column.ordinal())));
    Value::from_iter(fields).to_string()
}

/// By route: every finished build, log and archive, and the incidents and reports.
pub async fn served(api: &Api) -> BTreeMap<String, String> {
    let mut routes = vec!["incidents/1".to_owned(), "reports".to_owned(), "audit".to_owned()];
    for build in items(&api.get("builds").await["builds"]) {
        let route = format!("builds/{}", build["id"]);
        let build = api.get(&route).await;
        let log = |step: &Value| format!("{route}/steps/{}/log", step["number"]);
        routes.extend(items(&build["steps"]).iter().map(log));
        routes.extend(build["artifacts"].is_object().then(|| format!("{route}/artifacts")));
        routes.extend((build["state"] == "finished").then_some(route));
    }
    let mut answers = BTreeMap::new();
    for route in routes {
        let request = api.request(Method::GET, &format!("api/v1/{route}")).bearer_auth("admin");
        let answer = request.send().await.unwrap().error_for_status().unwrap();
        answers.insert(route, answer.bytes().await.unwrap().escape_ascii().to_string());
    }
    answers
}
