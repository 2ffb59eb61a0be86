//! Why each queued build waits, and until when. Working that out means dealing the whole queue, so a view does it once.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use domain::build::{Build, State};
use domain::name::BuilderName;
use domain::schedule::Outlook;
use jiff::Timestamp;
use protocol::BuildId;

use super::queue::TimedBuild;
use super::{BuildView, Forecast};
use crate::census::{Census, Standing};
use crate::store::{Db, Listed};

pub(super) struct Prospects<'a> {
    census: &'a Census,
    outlook: Outlook<'a>,
    on_demand: HashMap<BuildId, String>,
    usual: HashMap<BuilderName, Duration>,
    now: Timestamp,
}

impl<'a> Prospects<'a> {
    pub async fn new(db: &mut Db, census: &'a Census) -> Result<Self> {
        let usual = db.usual_durations().await?;
        let outlook = Outlook::new(census.fleet(), &census.requests(), &usual);
        let (on_demand, now) = (census.waiting_for_pools(), Timestamp::now());
        Ok(Self { census, outlook, on_demand, usual, now })
    }

    /// Absent where it cannot be told.
    pub fn wait(&self, build: BuildId) -> Option<Duration> {
        self.outlook.wait(build)
    }

    pub fn view(&mut self, listed: Listed) -> BuildView {
        let Build { id, state, .. } = listed.build;
        let waiting_for = (state == State::Queued).then(|| self.waiting_for(id));
        BuildView { waiting_for, ..BuildView::new(&self.census.config, listed) }
    }

    pub fn timed(&mut self, listed: Listed) -> TimedBuild {
        TimedBuild { forecast: self.forecast(&listed.build), view: self.view(listed) }
    }

    fn waiting_for(&mut self, id: BuildId) -> String {
        let census = self.census;
        // One that has left the queue since it was read is still shown as it was then.
        let Ok(place) = census.queued.binary_search_by_key(&id, |build| build.id) else {
            return "About to start.".to_owned();
        };
        match census.standing(&census.queued[place]) {
            Standing::Ready(request) => match self.on_demand.get(&id) {
                Some(sentence) if !self.outlook.is_starting(id) => sentence.clone(),
                _ => self.outlook.waiting_for(&request),
            },
            Standing::After(upstream) => format!("Waiting for {upstream} to pass on this source."),
            Standing::Obsolete(reason) => reason,
        }
    }

    fn forecast(&self, build: &Build) -> Forecast {
        let wait = self.wait(build.id).filter(|_| build.state == State::Queued);
        let expected_start = wait.and_then(|wait| self.now.checked_add(wait).ok());
        // A probe runs only part of the recipe.
        let is_usual = build.state != State::Finished && build.probe_of.is_none();
        let takes = self.usual.get(&build.builder).filter(|_| is_usual);
        let start = build.started_at.or(expected_start);
        let finish = start.zip(takes).and_then(|(start, &takes)| start.checked_add(takes).ok());
        Forecast { expected_start, expected_finish: finish.filter(|&finish| finish > self.now) }
    }
}
