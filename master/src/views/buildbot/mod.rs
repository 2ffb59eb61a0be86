//! Buildbot's Data API, and its links.

mod fleet;
mod history;
mod link;
mod logs;
mod steps;

use bytes::Bytes;
use domain::build::Build;
use domain::buildbot::Key;
use domain::buildbot::query::{BadQuery, Field, Kind, Query, Record};
use domain::buildbot::route::{BuildKey, Route};
use futures_util::stream::BoxStream;
use serde_json::{Value, json};

pub use link::Destination;

use crate::store::buildbot::{BUILDS, BUILDSETS, CHANGES, REQUESTS};
use crate::{Coordinator, Error};

pub enum DataReply {
    Json(Value),
    /// JSON that may be too long to hold.
    Stream(BoxStream<'static, Result<Bytes, Error>>),
    Text {
        /// If it is to be saved, and not shown. Safe as it stands in a header.
        file_name: Option<String>,
        bytes: BoxStream<'static, Result<Bytes, Error>>,
    },
}

/// One request that is being answered.
struct Asked<'a> {
    coordinator: &'a Coordinator,
    path: &'a str,
    query: &'a str,
    is_collection: bool,
}

/// A field of a resource that is small enough to be queried in memory.
type Getter<T> = Field<fn(&T) -> Value>;

const fn field<T>(name: &'static str, kind: Kind, source: fn(&T) -> Value) -> Getter<T> {
    Field { name, kind, source }
}

impl Coordinator {
    /// `path` is what follows `api/v2`. It and `query` are still percent-encoded.
    pub async fn buildbot_data(&self, path: &str, query: &str) -> Result<DataReply, Error> {
        let route = Route::parse(path).ok_or_else(|| {
            Error::NotFound(format!(
                "There is no route `{path}`. This Data API has builders, builds, steps, logs, changes, workers, \
                 buildrequests, buildsets and masters."
            ))
        })?;
        let asked = Asked { coordinator: self, path, query, is_collection: route.is_collection() };
        let json = match route {
            Route::Masters => asked.masters(None),
            Route::Master(id) => asked.masters(Some(id)),
            Route::Builders { worker } => asked.builders(worker).await,
            Route::Builder(key) => asked.builder(&key).await,
            Route::Workers { builder } => asked.workers(builder).await,
            Route::Worker(key) => asked.worker(&key).await,
            Route::Requests { builder } => asked.requests(builder).await,
            Route::Request(id) => asked.by_id(&REQUESTS, Some(id)).await,
            Route::Buildsets => asked.all(&BUILDSETS).await,
            Route::Buildset(id) => asked.by_id(&BUILDSETS, Some(id)).await,
            Route::BuildsetProperties(id) => asked.properties(&REQUESTS, Some(id)).await,
            Route::Builds(owner) => asked.builds(owner).await,
            Route::Build(key) => asked.by_id(&BUILDS, asked.buildid(&key).await?).await,
            Route::BuildProperties(key) => {
                asked.properties(&BUILDS, asked.buildid(&key).await?).await
            }
            Route::Changes { build: None } => asked.all(&CHANGES).await,
            Route::Changes { build: Some(key) } => asked.changes_of(&key).await,
            Route::Change(id) => asked.by_id(&CHANGES, Some(id)).await,
            Route::Steps(key) => asked.steps(&key).await,
            Route::Step(key) => asked.step(&key).await,
            Route::Logs(key) | Route::Log(key) => asked.logs(&key).await,
            Route::Contents(key) => return asked.contents(&key).await,
            Route::Raw { step, inline } => return asked.raw(&step, inline).await,
        };
        json.map(DataReply::Json)
    }
}

impl Asked<'_> {
    fn read_query<S>(&self, fields: &[Field<S>]) -> Result<Query, Error> {
        let mut query = Query::parse(self.query, fields)?;
        if !self.is_collection {
            if !query.filters.is_empty() {
                return Err(Error::Invalid("This is one record, so it takes no filter.".into()));
            }
            (query.offset, query.limit) = (0, None);
        }
        Ok(query)
    }

    /// As in Buildbot, what does not exist has empty lists.
    fn reply(&self, plural: &str, records: Vec<Record>, total: u64) -> Result<Value, Error> {
        let meta = match self.is_collection {
            true => json!({"total": total}),
            false if records.is_empty() => return Err(self.not_found()),
            false => json!({}),
        };
        // `json!` would copy each record.
        Ok(Value::from_iter([(plural, Value::from_iter(records)), ("meta", meta)]))
    }

    fn reply_from<T>(
        &self,
        plural: &str,
        fields: &[Getter<T>],
        items: impl IntoIterator<Item = T>,
    ) -> Result<Value, Error> {
        let record = |item| {
            fields.iter().map(|field| (field.name.to_owned(), (field.source)(&item))).collect()
        };
        let (page, total) = self.read_query(fields)?.apply(items.into_iter().map(record).collect());
        self.reply(plural, page, total)
    }

    fn not_found(&self) -> Error {
        Error::NotFound(format!("There is nothing at `{}`.", self.path))
    }

    async fn builderid(&self, key: &Key) -> Result<Option<i64>, Error> {
        let builders = self.coordinator.store.read().await?.enrolled_builders().await?;
        Ok(key.builder(&builders).map(|builder| builder.id))
    }

    /// With its `buildid`. One that has not started is not found.
    async fn find_build(&self, key: &BuildKey) -> Result<Option<(Build, i64)>, Error> {
        let store = &self.coordinator.store;
        Ok(match key {
            BuildKey::Id(id) => store.read().await?.build_with_buildid(*id).await?.zip(Some(*id)),
            BuildKey::Number(builder, number) => {
                let Some(builder) = self.builderid(builder).await? else { return Ok(None) };
                let found = store.read().await?.build_with_number(builder, *number).await?;
                found.and_then(|(build, id)| Some((build, id?)))
            }
        })
    }

    async fn buildid(&self, key: &BuildKey) -> Result<Option<i64>, Error> {
        Ok(self.find_build(key).await?.map(|(_, id)| id))
    }
}

impl From<BadQuery> for Error {
    fn from(error: BadQuery) -> Self {
        Self::Invalid(error.to_string())
    }
}
