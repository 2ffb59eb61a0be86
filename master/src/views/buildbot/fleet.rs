//! Builders and workers, and the coordinator as their master.

use std::sync::Arc;

use domain::buildbot::query::Kind::{Flag, Int, Opaque, Text, Time};
use domain::buildbot::{Enrolled, Key, MASTER_ID};
use domain::config::{Config, Worker};
use domain::name::WorkerName;
use jiff::Timestamp;
use protocol::{Facts, Unavailable};
use serde_json::{Value, json};
use url::Url;

use super::{Asked, Getter, field};
use crate::Error;
use crate::census::Census;
use crate::roster::Presence;

const MASTERS: &[Getter<Url>] = &[
    field("masterid", Int, |_| json!(MASTER_ID)),
    field("name", Text, |url| json!(url.as_str())),
    field("active", Flag, |_| json!(true)),
    field("last_active", Time, |_| json!(Timestamp::now().as_second())),
];

const BUILDERS: &[Getter<BuilderRecord>] = &[
    field("builderid", Int, |it| json!(it.id)),
    field("name", Text, |it| json!(it.name)),
    field("masterids", Int, |it| Value::from_iter(it.is_configured.then_some(MASTER_ID))),
    field("description", Text, |it| json!(it.description)),
    field("description_format", Text, |_| Value::Null),
    field("description_html", Text, |_| Value::Null),
    field("projectid", Int, |_| Value::Null),
    field("tags", Text, |it| json!(it.tags)),
];

const WORKERS: &[Getter<WorkerRecord>] = &[
    field("workerid", Int, |it| json!(it.id)),
    field("name", Text, |it| json!(it.name)),
    field("connected_to", Opaque, |it| {
        Value::from_iter(it.presence.online.then(|| json!({"masterid": MASTER_ID})))
    }),
    field("configured_on", Opaque, |it| {
        it.builders.iter().map(|id| json!({"masterid": MASTER_ID, "builderid": id})).collect()
    }),
    field("workerinfo", Opaque, worker_info),
    field("paused", Flag, |it| json!(it.presence.pause.is_some())),
    field("pause_reason", Text, |it| json!(it.presence.pause.as_ref().map(|it| &it.reason))),
    field("graceful", Flag, |it| {
        json!(
            it.presence.online
                && matches!(it.presence.status.unavailable, Some(Unavailable::Draining))
        )
    }),
];

struct BuilderRecord {
    id: i64,
    name: String,
    is_configured: bool,
    description: Option<String>,
    tags: Vec<String>,
}

struct WorkerRecord {
    id: i64,
    name: WorkerName,
    /// Absent once it is removed.
    entry: Option<Worker>,
    presence: Arc<Presence>,
    builders: Vec<i64>,
}

impl Asked<'_> {
    pub(super) fn masters(&self, id: Option<i64>) -> Result<Value, Error> {
        let found = id.is_none_or(|id| id == MASTER_ID).then(|| self.coordinator.url());
        self.reply_from("masters", MASTERS, found)
    }

    pub(super) async fn builders(&self, worker: Option<Key>) -> Result<Value, Error> {
        let mut builders = self.coordinator.store.read().await?.enrolled_builders().await?;
        if worker.is_some() {
            let workers = self.find_workers(worker.as_ref()).await?;
            builders.retain(|it| workers.iter().any(|worker| worker.builders.contains(&it.id)));
        }
        let config = self.coordinator.config();
        self.reply_from("builders", BUILDERS, builders.iter().map(|it| builder(it, &config)))
    }

    pub(super) async fn builder(&self, key: &Key) -> Result<Value, Error> {
        let builders = self.coordinator.store.read().await?.enrolled_builders().await?;
        let found = key.builder(&builders).map(|it| builder(it, &self.coordinator.config()));
        self.reply_from("builders", BUILDERS, found)
    }

    pub(super) async fn workers(&self, builder: Option<Key>) -> Result<Value, Error> {
        let mut workers = self.find_workers(None).await?;
        if let Some(builder) = builder {
            let id = self.builderid(&builder).await?;
            workers.retain(|worker| id.is_some_and(|id| worker.builders.contains(&id)));
        }
        self.reply_from("workers", WORKERS, workers)
    }

    pub(super) async fn worker(&self, key: &Key) -> Result<Value, Error> {
        self.reply_from("workers", WORKERS, self.find_workers(Some(key)).await?)
    }

    async fn find_workers(&self, only: Option<&Key>) -> Result<Vec<WorkerRecord>, Error> {
        let mut db = self.coordinator.store.read().await?;
        let (builders, mut workers) = (db.enrolled_builders().await?, db.enrolled_workers().await?);
        workers.retain(|(id, name)| only.is_none_or(|key| key.names(*id, name.as_str())));
        let census = Census::take(self.coordinator, &mut db).await?;
        let (config, current) = (&census.config, builders.iter().filter(|it| it.is_current));
        let configured = current.filter_map(|it| Some((it.id, config.builders.get(&it.name)?)));
        let mut served = census.fleet().served(configured);
        let record = |(id, name): (i64, WorkerName)| {
            let found = config.workers.get_full(&name);
            let builders = found.map(|(place, ..)| std::mem::take(&mut served[place]));
            let (entry, builders) = (found.map(|it| it.2.clone()), builders.unwrap_or_default());
            let presence = self.coordinator.roster.seat(&name).presence();
            WorkerRecord { id, name, entry, presence, builders }
        };
        Ok(workers.into_iter().map(record).collect())
    }
}

fn builder(enrolled: &Enrolled, config: &Config) -> BuilderRecord {
    let Enrolled { id, name, is_current, .. } = enrolled;
    let builder = config.builders.get(name).filter(|_| *is_current);
    BuilderRecord {
        id: *id,
        // Clients take names to be unique.
        name: if *is_current { name.to_string() } else { format!("{name}@{id}") },
        is_configured: builder.is_some(),
        description: builder.and_then(|it| it.description.clone()),
        tags: builder.map(|it| it.tags.clone()).unwrap_or_default(),
    }
}

/// Buildbot has the first two from files that a host's owner writes.
fn worker_info(worker: &WorkerRecord) -> Value {
    let Presence { facts, version, .. } = &*worker.presence;
    let label = worker.entry.as_ref().and_then(|entry| entry.labels.get("host").cloned());
    let described =
        |Facts { os_version, arch, cpus, .. }: &Facts| format!("{os_version}, {arch}, {cpus} CPUs");
    let owners = worker.entry.as_ref().map(|entry| entry.owners.join(", "));
    json!({
        "admin": owners.filter(|owners| !owners.is_empty()),
        "host": label.or_else(|| facts.as_deref().map(described)),
        "access_uri": null,
        "version": version,
    })
}
