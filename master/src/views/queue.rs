//! Who waits, why, and until when.

use std::collections::HashMap;
use std::time::Duration;

use domain::build::State;
use domain::name::BuilderName;
use jiff::Timestamp;
use protocol::BuildId;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::prospects::Prospects;
use super::{BuildView, check_limit};
use crate::census::Census;
use crate::store::Db;
use crate::{Coordinator, Error};

/// If builds take as long as they usually do, and no others arrive. Absent where it cannot be told.
#[derive(Clone, Copy, Debug, Default, Serialize, ToSchema)]
pub struct Forecast {
    pub expected_start: Option<Timestamp>,
    pub expected_finish: Option<Timestamp>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct TimedBuild {
    #[serde(flatten)]
    pub view: BuildView,
    #[serde(flatten)]
    pub forecast: Forecast,
}

#[derive(Debug, Default, Deserialize, utoipa::IntoParams)]
#[serde(default)]
pub struct QueueQuery {
    /// Empty filters nothing.
    pub builder: String,
    /// For each of the two lists.
    #[param(minimum = 1, maximum = 1000)]
    pub limit: Option<u32>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct QueueView {
    /// Those that should start soonest come first.
    pub queued: Vec<TimedBuild>,
    pub queued_count: usize,
    /// The oldest comes first.
    pub running: Vec<TimedBuild>,
    pub running_count: usize,
    /// The builders that have builds waiting, the one with the most first.
    pub builders: Vec<Backlog>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Backlog {
    pub name: BuilderName,
    pub queued: usize,
}

impl Coordinator {
    pub async fn queue(&self, query: &QueueQuery) -> Result<QueueView, Error> {
        let (only, limit) = (query.builder.as_str(), check_limit(query.limit)? as usize);
        if !only.is_empty() && !self.config().builders.contains_key(only) {
            return Err(Error::no_builder(only));
        }
        let is_wanted = |builder: &BuilderName| only.is_empty() || builder.as_str() == only;
        let mut db = self.store.read().await?;
        let census = Census::take(self, &mut db).await?;
        let mut prospects = Prospects::new(&mut db, &census).await?;

        let (mut queued, mut backlogs) = (Vec::new(), HashMap::<_, usize>::new());
        for build in &census.queued {
            if is_wanted(&build.builder) {
                queued.push(build.id);
                *backlogs.entry(build.builder.clone()).or_default() += 1;
            }
        }
        queued.sort_by_cached_key(|&id| prospects.wait(id).unwrap_or(Duration::MAX));
        let mut builders =
            Vec::from_iter(backlogs.into_iter().map(|(name, queued)| Backlog { name, queued }));
        builders.sort_by(|a, b| b.queued.cmp(&a.queued).then_with(|| a.name.cmp(&b.name)));

        let mut running = db.running().await?;
        running.retain(|build| is_wanted(&build.builder) && !queued.contains(&build.id));
        running.sort_by_key(|build| build.id);
        let running = Vec::from_iter(running.iter().map(|build| build.id));
        let first_queued = db.listed_builds(&queued[..limit.min(queued.len())]).await?;
        let first_running = db.listed_builds(&running[..limit.min(running.len())]).await?;
        Ok(QueueView {
            queued: first_queued.into_iter().map(|it| prospects.timed(it)).collect(),
            queued_count: queued.len(),
            running: first_running.into_iter().map(|it| prospects.timed(it)).collect(),
            running_count: running.len(),
            builders,
        })
    }

    pub(super) async fn timed_builds(
        &self,
        db: &mut Db,
        builds: &[BuildId],
    ) -> anyhow::Result<Vec<TimedBuild>> {
        let listed = db.listed_builds(builds).await?;
        if listed.iter().all(|it| it.build.state == State::Finished) {
            let (config, forecast) = (self.config(), Forecast::default());
            let timed = |it| TimedBuild { view: BuildView::new(&config, it), forecast };
            return Ok(listed.into_iter().map(timed).collect());
        }
        let census = Census::take(self, db).await?;
        let mut prospects = Prospects::new(db, &census).await?;
        Ok(listed.into_iter().map(|it| prospects.timed(it)).collect())
    }
}
