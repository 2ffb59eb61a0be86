//! The configuration's builders, workers and repositories, and how each is doing.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use bytesize::ByteSize;
use domain::config::{Builder, Worker};
use domain::incident::Record;
use domain::latest::{CANDIDATES, Latest};
use domain::name::{BuilderName, RepositoryName, WorkerName};
use domain::pull::Trust;
use protocol::{BuildId, Facts, Unavailable};
use serde::Serialize;
use utoipa::ToSchema;

use super::{BuildView, LaunchedView};
use crate::roster::{Health, Presence};
use crate::store::Pause;
use crate::{Coordinator, Error};

/// A builder's last few results mostly settle which is its latest.
const FIRST_LOOK: u32 = 5;

#[derive(Debug, Serialize, ToSchema)]
pub struct BuilderView {
    pub name: BuilderName,
    pub description: Option<String>,
    pub tags: Vec<String>,
    pub owners: Vec<String>,
    pub repository: Option<RepositoryName>,
    /// The patterns of the branches whose pushes it builds.
    pub branches: Vec<String>,
    /// The result of the newest commit on the branches that it follows. Failing that, its newest other result.
    pub latest: Option<BuildView>,
    /// The accusations that its searches have made, and how many we took back.
    #[serde(flatten)]
    pub record: Record,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct WorkerView {
    pub name: WorkerName,
    pub state: WorkerState,
    /// As last reported. Both are absent if it has never connected.
    #[schema(value_type = Option<Facts>)]
    pub facts: Option<Arc<Facts>>,
    pub version: Option<String>,
    pub labels: BTreeMap<String, String>,
    pub owners: Vec<String>,
    /// With `launch`, its `max`.
    pub slots: u32,
    /// The one-build workers that it has now. Absent unless the entry has `launch`.
    pub launched: Option<Vec<LaunchedView>>,
    /// Those that run on it.
    pub builds: Vec<BuildId>,
    /// Why it takes no builds, where there is more to say than its state.
    pub problem: Option<String>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display, strum::VariantArray, ToSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum WorkerState {
    Online,
    Offline,
    Paused,
    /// Its health check fails, or it is below its disk reserve.
    Quarantined,
}

/// It has no address, since that may hold a password.
#[derive(Debug, Serialize, ToSchema)]
pub struct RepositoryView {
    pub name: RepositoryName,
    /// Why the last fetch failed.
    pub problem: Option<String>,
}

impl Coordinator {
    pub async fn builders(&self) -> Result<Vec<BuilderView>, Error> {
        let mut latest = self.latest_results(None).await?;
        let records = self.store.read().await?.records().await?;
        Ok(self
            .config()
            .builders
            .values()
            .map(|builder| builder_view(builder, latest.remove(&builder.name), &records))
            .collect())
    }

    pub async fn builder(&self, name: &str) -> Result<BuilderView, Error> {
        let config = self.config();
        let builder = config.builders.get(name).ok_or_else(|| Error::no_builder(name))?;
        let latest = self.latest_results(Some(&builder.name)).await?.remove(name);
        Ok(builder_view(builder, latest, &self.store.read().await?.records().await?))
    }

    pub async fn workers(&self) -> Result<Vec<WorkerView>, Error> {
        let mut running = HashMap::<_, Vec<_>>::new();
        for build in self.store.read().await?.running().await? {
            running.entry(build.worker).or_default().push(build.id);
        }
        let view =
            |(name, entry)| self.worker_view(name, entry, running.remove(name).unwrap_or_default());
        Ok(self.config().workers.iter().map(view).collect())
    }

    pub async fn worker(&self, name: &str) -> Result<WorkerView, Error> {
        let config = self.config();
        let (name, entry) = config.entry_of(name).ok_or_else(|| Error::no_worker(name))?;
        let running = self.store.read().await?.running_on(name).await?;
        Ok(self.worker_view(name, entry, running.iter().map(|build| build.id).collect()))
    }

    fn worker_view(&self, name: &WorkerName, entry: &Worker, builds: Vec<BuildId>) -> WorkerView {
        let presence = self.roster.seat(name).presence();
        let (state, problem) = self.condition(name, entry, &presence);
        WorkerView {
            name: name.clone(),
            state,
            facts: presence.facts.clone(),
            version: presence.version.clone(),
            labels: entry.labels.clone(),
            owners: entry.owners.clone(),
            slots: entry.capacity(),
            launched: entry.launch.as_ref().map(|_| self.launched_by(name)),
            builds,
            problem,
        }
    }

    pub(super) fn worker_state(&self, name: &WorkerName, entry: &Worker) -> WorkerState {
        self.condition(name, entry, &self.roster.seat(name).presence()).0
    }

    fn condition(
        &self,
        name: &WorkerName,
        entry: &Worker,
        presence: &Presence,
    ) -> (WorkerState, Option<String>) {
        match (&entry.launch, &presence.pause) {
            (Some(_), None) => self.pool_condition(name),
            _ => condition(presence),
        }
    }

    pub fn repositories(&self) -> Vec<RepositoryView> {
        let view = |name: &RepositoryName| RepositoryView {
            name: name.clone(),
            problem: self.mirrors.get(name).condition().problem,
        };
        self.config().repositories.keys().map(view).collect()
    }

    pub(super) async fn latest_results(
        &self,
        only: Option<&BuilderName>,
    ) -> anyhow::Result<HashMap<BuilderName, BuildView>> {
        let (config, mut defaults) = (self.config(), HashMap::new());
        for repository in config.repositories.keys() {
            defaults.insert(repository, self.mirrors.get(repository).default_branch().await);
        }
        let mut db = self.store.read().await?;
        let mut listed = db.latest_results(only).await?;
        for last in &mut listed {
            let Some(builder) = config.builders.get(&last.build.builder) else { continue };
            let default_branch =
                builder.repository.as_ref().and_then(|it| defaults.get(it)?.as_deref());
            let latest = Latest { config: &config, builder, default_branch };
            if last.build.trust != Trust::Landed || latest.is_settled_by(&last.build) {
                continue;
            }
            let mut results = db.landed_results(&builder.name, None, FIRST_LOOK).await?;
            if !results.iter().any(|build| latest.is_settled_by(build)) {
                results = db.landed_results(&builder.name, None, CANDIDATES).await?;
            }
            if let Some(chosen) = latest.choose(&results).filter(|it| it.id != last.build.id)
                && let Some(chosen) = db.listed_build(chosen.id).await?
            {
                *last = chosen;
            }
        }
        Ok(self
            .view_builds(&mut db, listed)
            .await?
            .into_iter()
            .map(|view| (view.build.builder.clone(), view))
            .collect())
    }
}

fn builder_view(
    builder: &Builder,
    latest: Option<BuildView>,
    records: &HashMap<BuilderName, Record>,
) -> BuilderView {
    BuilderView {
        record: records.get(&builder.name).copied().unwrap_or_default(),
        name: builder.name.clone(),
        description: builder.description.clone(),
        tags: builder.tags.clone(),
        owners: builder.owners.clone(),
        repository: builder.repository.clone(),
        branches: builder.triggers.push.patterns().to_vec(),
        latest,
    }
}

fn condition(presence: &Presence) -> (WorkerState, Option<String>) {
    if let Some(Pause { by, reason }) = &presence.pause {
        let why = reason.as_ref().map_or(".".to_owned(), |reason| format!(": {reason}"));
        return (WorkerState::Paused, Some(format!("Paused by {by}{why}")));
    }
    match (&presence.health, presence.status.unavailable) {
        _ if !presence.online => (
            WorkerState::Offline,
            presence.problem.as_ref().map(|why| format!("Disconnected: {why}.")),
        ),
        (Health::Sick(problem), _) => (WorkerState::Quarantined, Some(problem.clone())),
        (_, Some(Unavailable::LowDisk { reserve })) => {
            let problem = format!(
                "Its free disk is below its reserve of {}.",
                ByteSize(reserve).display().si()
            );
            (WorkerState::Quarantined, Some(problem))
        }
        (_, Some(Unavailable::Draining)) => {
            (WorkerState::Online, Some("It is finishing its builds, and will then exit.".into()))
        }
        (_, None) => (WorkerState::Online, None),
    }
}
