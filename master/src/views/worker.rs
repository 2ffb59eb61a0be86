//! All about one worker.

use domain::name::BuilderName;
use domain::schedule;
use domain::utilisation::Utilisation;
use jiff::Timestamp;
use protocol::{BuildId, Gpu};
use serde::Serialize;
use utoipa::ToSchema;

use super::{BuildView, WorkerView};
use crate::census::Census;
use crate::{Coordinator, Error};

const RECENT: u32 = 25;
/// The builds of one day that count towards its utilisation.
const BUILDS_A_DAY: u32 = 20_000;

#[derive(Debug, Serialize, ToSchema)]
pub struct WorkerDetail {
    #[serde(flatten)]
    pub summary: WorkerView,
    /// Whose pull requests it runs, as in its entry.
    pub pull_requests: String,
    /// The builders that its entry accepts.
    pub accepts: Vec<BuilderName>,
    /// Its GPUs, as its labels correct them.
    pub devices: Vec<DeviceView>,
    pub utilisation: Utilisation,
    /// Those that run on it, and then the last that it finished.
    pub recent: Vec<BuildView>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct DeviceView {
    #[serde(flatten)]
    pub gpu: Gpu,
    /// The build that has reserved it.
    pub build: Option<BuildId>,
}

impl Coordinator {
    pub async fn worker_detail(&self, name: &str) -> Result<WorkerDetail, Error> {
        let summary = self.worker(name).await?;
        let name = summary.name.as_str();
        let (mut db, now) = (self.store.read().await?, Timestamp::now());
        let census = Census::take(self, &mut db).await?;
        let entry = census.config.workers.get(name).ok_or_else(|| Error::no_worker(name))?;
        let day = db.stints(&summary.name, Utilisation::since(now), BUILDS_A_DAY).await?;
        let last = db.stints(&summary.name, Timestamp::UNIX_EPOCH, RECENT).await?;
        let running = db.reservations(&summary.name).await?;

        let mut recent = Vec::from_iter(running.iter().map(|&(build, _)| build));
        recent.extend(last.iter().map(|stint| stint.build));
        let recent = self.views_of(&mut db, &recent).await?;
        let mut busy = Vec::from_iter(day.iter().map(|it| (it.started_at, it.finished_at)));
        let unfinished = recent.iter().filter(|view| view.build.finished_at.is_none());
        busy.extend(unfinished.filter_map(|view| Some((view.build.started_at?, now))));

        let fleet = census.fleet();
        let own = fleet.workers.iter().filter(|worker| *worker.name == summary.name);
        // A pool has no devices of its own to reserve.
        let own = own.filter(|_| entry.launch.is_none());
        let device = |gpu: Gpu| {
            let has_it = |held: &Gpu| schedule::is_same_device(held, &gpu);
            let holder = running.iter().find(|(_, gpus)| gpus.iter().any(has_it));
            DeviceView { build: holder.map(|&(build, _)| build), gpu }
        };
        let builders = census.config.builders.keys();
        Ok(WorkerDetail {
            pull_requests: entry.pull_requests.to_string(),
            accepts: builders.filter(|builder| entry.accepts(builder)).cloned().collect(),
            devices: own.flat_map(|worker| worker.devices()).map(device).collect(),
            utilisation: Utilisation::new(&busy, entry.capacity(), now),
            recent,
            summary,
        })
    }
}
