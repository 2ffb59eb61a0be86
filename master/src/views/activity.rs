//! What runs and waits now.

use std::collections::HashMap;
use std::time::Duration;

use domain::build::State;
use domain::name::BuilderName;

use super::BuildView;
use crate::{Coordinator, Error};

pub struct Activity {
    /// The oldest of each.
    pub running: Vec<BuildView>,
    pub queued: Vec<BuildView>,
    pub running_count: u32,
    pub queued_count: u32,
    /// How long each builder's builds take.
    pub usual: HashMap<BuilderName, Duration>,
}

impl Coordinator {
    /// Lists at most `limit` running builds, and as many queued ones.
    pub async fn activity(&self, limit: u32) -> Result<Activity, Error> {
        let mut db = self.store.read().await?;
        let (running_count, queued_count) = db.running_and_queued().await?;
        let listed = db.unfinished_builds(limit).await?;
        let (running, queued): (Vec<_>, Vec<_>) =
            listed.into_iter().partition(|it| it.build.state == State::Running);
        Ok(Activity {
            running: self.view_builds(&mut db, running).await?,
            queued: self.view_builds(&mut db, queued).await?,
            usual: db.usual_durations().await?,
            running_count,
            queued_count,
        })
    }
}
