//! What the face and the loops share: the configuration, the edges, and a signal for each loop.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use domain::config::{Config, PullRequests, Worker};
use domain::name::WorkerName;
use protocol::TokenHash;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use url::Url;

use crate::artifacts::Archives;
use crate::door::Door;
use crate::folder::Folder;
use crate::forge::Forges;
use crate::git::{Mirrors, PackTurns};
use crate::launches::Launches;
use crate::live::Live;
use crate::logs::Logs;
use crate::metrics::Metrics;
use crate::outgoing::Holdups;
use crate::owner::Owner;
use crate::pairing;
use crate::roster::Roster;
use crate::signal::{Polls, Signal};
use crate::storage::Storage;
use crate::store::Store;

pub struct Options {
    /// Read again on a reload.
    pub config_file: PathBuf,
    pub data: PathBuf,
    /// A PostgreSQL URL. Absent means SQLite in the data folder.
    pub database: Option<String>,
    /// The dashboard's address, unless `server.url` says otherwise.
    pub url: Url,
    /// The token of a worker named `local`, which needs no entry.
    pub local_worker: Option<TokenHash>,
}

pub struct Coordinator {
    pub(crate) options: Options,
    config: watch::Sender<Arc<Config>>,
    pub(crate) store: Store,
    pub(crate) live: Live,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) logs: Logs,
    pub(crate) archives: Archives,
    pub(crate) storage: Storage,
    pub(crate) mirrors: Mirrors,
    pub(crate) forges: Forges,
    pub(crate) door: Door,
    pub(crate) pack_turns: PackTurns,
    pub(crate) holdups: Holdups,
    pub(crate) roster: Roster,
    pub(crate) launches: Launches,
    pub(crate) wake: Signals,
    /// The loops and the workers' sessions, which [`stop`](Self::stop) waits for.
    pub(crate) tasks: TaskTracker,
    pub(crate) stopping: CancellationToken,
    _folder: Folder,
}

#[derive(Default)]
pub(crate) struct Signals {
    pub polls: Polls,
    pub cron: Signal,
    pub pipeline: Signal,
    pub dispatch: Signal,
    pub launch: Signal,
    pub silence: Signal,
    pub triage: Signal,
    pub outbox: Signal,
    pub upload: Signal,
}

impl Coordinator {
    /// Takes the data folder and migrates the database. Nothing is built until [`run`](Self::run).
    pub async fn open(config: Config, mut options: Options) -> Result<Arc<Self>> {
        options.data = std::path::absolute(&options.data)?;
        let data = options.data.clone();
        let owner = Owner::this_process(Some(options.url.clone()));
        let taker = owner.clone();
        let folder = crate::blocking(move || Folder::take_as(&data, &taker)).await?;
        let store = pairing::open(&options.data, options.database.as_deref(), &owner).await?;
        let roster = Roster::new(store.read().await?.workers().await?);
        let launches = Launches::new(store.read().await?.launches().await?);
        let config = complete(config, &options);
        let mut tx = store.write().await?;
        tx.enrol(&config).await?;
        tx.commit().await?;
        Ok(Arc::new(Self {
            config: watch::Sender::new(config),
            live: Live::new(store.commits.clone()),
            metrics: store.metrics.clone(),
            store,
            logs: Logs::new(Folder::logs(&options.data)),
            archives: Archives::new(Folder::artifacts(&options.data)),
            storage: Storage::default(),
            mirrors: Mirrors::new(Folder::mirrors(&options.data)),
            forges: Forges::default(),
            door: Door::default(),
            pack_turns: PackTurns::default(),
            holdups: Holdups::default(),
            roster,
            launches,
            wake: Signals::default(),
            tasks: TaskTracker::new(),
            stopping: CancellationToken::new(),
            options,
            _folder: folder,
        }))
    }

    /// The configuration in force.
    pub fn config(&self) -> Arc<Config> {
        self.config.borrow().clone()
    }

    /// The dashboard's address, with a path that ends in `/`.
    pub fn url(&self) -> Url {
        self.config().server.url.clone().unwrap_or_else(|| self.options.url.clone())
    }

    pub(crate) fn watch_config(&self) -> watch::Receiver<Arc<Config>> {
        self.config.subscribe()
    }

    pub(crate) fn replace_config(&self, config: Config) {
        self.config.send_replace(complete(config, &self.options));
        self.launches.start_afresh(|_| true);
        self.wake_all();
    }

    /// It asks the database nothing, and is at most a second behind unless that hangs.
    pub fn check_database(&self) -> Result<(), crate::Error> {
        self.store.term().check().map_err(|_| crate::Error::DatabaseAway)
    }

    pub(crate) fn wake_all(&self) {
        self.wake.pipeline.raise();
        self.wake.dispatch.raise();
        self.wake.cron.raise();
        self.wake.triage.raise();
        self.wake.outbox.raise();
        self.wake.upload.raise();
    }

    /// Keeps builds off a connected worker until its `health` command, if it has one, has passed again.
    ///
    /// Call it before the transaction that frees the worker's slot commits, and never for an untrusted build.
    pub(crate) fn doubt_worker(&self, worker: &WorkerName) {
        if self.config().workers.get(worker).is_some_and(|entry| entry.health.is_some()) {
            self.roster.seat(worker).doubt();
        }
    }

    /// Its slot is free, builders may come after it, and it may be the evidence that another build waits for.
    pub(crate) fn build_finished(&self) {
        if self.config().server.storage.is_some() {
            self.wake.upload.raise();
        }
        self.wake.dispatch.raise();
        self.wake.pipeline.raise();
        self.wake.triage.raise();
    }
}

/// Adds our address, and the local worker. If the file has an entry of that name, all but its token holds.
fn complete(mut config: Config, options: &Options) -> Arc<Config> {
    config.server.url.get_or_insert_with(|| options.url.clone());
    if let Some(token) = options.local_worker {
        let name = WorkerName::local();
        let pull_requests = PullRequests::default_for(&name);
        let default = Worker { pull_requests, ..Worker::with_token(token) };
        let entry = config.workers.entry(name).or_insert(default);
        (entry.token, entry.launch) = (Some(token), None);
    }
    Arc::new(config)
}
