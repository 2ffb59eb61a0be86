//! How our types are stored in columns. The domain's crates know no database, so the mapping is here.

use anyhow::{Context, Result};
use diagnose::Kind;
use domain::audit::{Action, Via};
use domain::build::{BuildNumber, Cause, State, StepRole, Verdict};
use domain::incident::{Ending, IncidentId, IncidentState};
use domain::name::{BuilderName, RepositoryName, WorkerName};
use domain::pull::{HeadId, PullRequestNumber, Trust};
use domain::report::{Destination, ReportId, ReportKind, ReportState};
use jiff::Timestamp;
use protocol::{BuildId, CommitHash, Outcome, StepNumber, StepOutcome};
use rusqlite::types::FromSql;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::postgres::PgRow;
use sqlx::{Decode, Postgres, Row as _, Type};

use super::{FileKind, Place, sqlite};
use crate::forge::CommentId;

/// PostgreSQL wants to know the type even of a NULL.
pub enum Value {
    Int(Option<i64>),
    Text(Option<String>),
    Bool(Option<bool>),
}

pub enum Row<'a> {
    Sqlite(sqlite::Row<'a>),
    Postgres(&'a PgRow),
}

pub trait Param: Sync {
    fn value(&self) -> Result<Value>;

    fn null() -> Value
    where
        Self: Sized;
}

pub trait Column: Sized {
    /// Absent for NULL.
    fn read(row: &Row, name: &str) -> Result<Option<Self>>;
}

/// A value that no query looks into.
pub struct Json<T>(pub T);

impl Row<'_> {
    pub fn get<T: Column>(&self, name: &str) -> Result<T> {
        self.optional(name)?.with_context(|| format!("the column {name} is NULL"))
    }

    pub fn optional<T: Column>(&self, name: &str) -> Result<Option<T>> {
        T::read(self, name).with_context(|| format!("cannot read the column {name}"))
    }

    pub fn json<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let text = self.text(name).with_context(|| format!("cannot read the column {name}"))?;
        text.map(serde_json::from_str)
            .transpose()
            .with_context(|| format!("bad JSON in the column {name}"))
    }

    fn raw<T>(&self, name: &str) -> Result<Option<T>>
    where
        T: FromSql + for<'r> Decode<'r, Postgres> + Type<Postgres>,
    {
        match self {
            Self::Sqlite(row) => row.get(name),
            Self::Postgres(row) => Ok(row.try_get(name)?),
        }
    }

    fn text(&self, name: &str) -> Result<Option<&str>> {
        match self {
            Self::Sqlite(row) => row.text(name),
            Self::Postgres(row) => Ok(row.try_get(name)?),
        }
    }
}

/// Stores each type as the given kind of [`Value`], with a conversion each way.
macro_rules! columns {
    ($kind:ident($read:expr), |$value:ident| $to:expr, |$stored:ident| $from:expr; $($type:ty),+) => {$(
        impl Param for $type {
            fn value(&self) -> Result<Value> {
                let $value = self;
                Ok(Value::$kind(Some($to)))
            }

            fn null() -> Value {
                Value::$kind(None)
            }
        }

        impl Column for $type {
            fn read(row: &Row, name: &str) -> Result<Option<Self>> {
                let Some($stored) = $read(row, name)? else { return Ok(None) };
                Ok(Some($from))
            }
        }
    )+};
}

columns!(Bool(Row::raw::<bool>), |flag| *flag, |flag| flag; bool);
columns!(Int(Row::raw::<i64>), |int| i64::from(*int), |int| int.try_into()?; i32, u32);
columns!(Int(Row::raw::<i64>), |int| i64::try_from(*int)?, |int| int.try_into()?; u64);
columns!(Int(Row::raw::<i64>), |int| *int, |int| int; i64);
columns!(Int(Row::raw::<i64>), |time| time.as_millisecond(), |int| Self::from_millisecond(int)?; Timestamp);
columns!(Int(Row::raw::<i64>), |id| id.0, |int| Self(int); BuildId, BuildNumber, CommentId, HeadId, IncidentId, PullRequestNumber, ReportId);
columns!(Int(Row::raw::<i64>), |step| step.0.into(), |int| Self(int.try_into()?); StepNumber);
columns!(Text(Row::text), |word| word.to_string(), |text| text.parse()?;
    String, BuilderName, RepositoryName, WorkerName, CommitHash,
    Action, Via, FileKind, Place,
    Cause, Destination, Ending, IncidentState, Kind, Outcome, ReportKind, ReportState, State, StepOutcome, StepRole, Trust, Verdict);

impl Param for &str {
    fn value(&self) -> Result<Value> {
        Ok(Value::Text(Some((*self).to_owned())))
    }

    fn null() -> Value {
        Value::Text(None)
    }
}

impl<T: Serialize + Sync> Param for Json<T> {
    fn value(&self) -> Result<Value> {
        Ok(Value::Text(Some(serde_json::to_string(&self.0)?)))
    }

    fn null() -> Value {
        Value::Text(None)
    }
}

impl<T: Param> Param for Option<T> {
    fn value(&self) -> Result<Value> {
        self.as_ref().map_or_else(|| Ok(T::null()), T::value)
    }

    fn null() -> Value {
        T::null()
    }
}
