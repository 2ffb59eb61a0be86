//! How an entry with `launch` is doing. It is one worker in every list, however many it has launched.

use domain::name::WorkerName;
use protocol::BuildId;
use serde::Serialize;
use utoipa::ToSchema;

use super::WorkerState;
use crate::Coordinator;
use crate::launches::Phase;

#[derive(Debug, Serialize, ToSchema)]
pub struct LaunchedView {
    /// Its `BUILDWRIGHT_WORKER`.
    pub name: WorkerName,
    pub state: LaunchedState,
    /// The build that it runs, or is meant for.
    pub build: Option<BuildId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display, ToSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum LaunchedState {
    Starting,
    Building,
    Stopping,
}

impl Coordinator {
    /// A pool is online for as long as it can launch, even with no worker.
    pub(super) fn pool_condition(&self, entry: &WorkerName) -> (WorkerState, Option<String>) {
        let Some(failures) = self.launches.fortune(entry).failures else {
            return (WorkerState::Online, None);
        };
        let state = if failures.persist() { WorkerState::Quarantined } else { WorkerState::Online };
        (state, Some(format!("The last launch failed: {}.", failures.what.trim_end_matches('.'))))
    }

    pub(super) fn launched_by(&self, entry: &WorkerName) -> Vec<LaunchedView> {
        let own = self.launches.all().into_iter().filter(|worker| worker.entry == *entry);
        let views = own.map(|worker| {
            let (state, build) = match worker.phase() {
                _ if worker.is_dismissed() => (LaunchedState::Stopping, None),
                Phase::Coming { build, .. } => (LaunchedState::Starting, Some(build)),
                Phase::Used(build) => (LaunchedState::Building, build),
            };
            LaunchedView { name: worker.name.clone(), state, build }
        });
        views.collect()
    }
}
