//! The pools and their launched workers at one moment: a part of the census.

use std::sync::Arc;
use std::time::{Duration, Instant};

use domain::config::Config;
use domain::name::WorkerName;
use domain::schedule::{Absence, Candidate, Coming, Credit, Pool, Setback};

use crate::Coordinator;
use crate::launches::{Fortune, Launched, Phase};
use crate::roster::{Health, Presence};

pub struct PoolCensus {
    /// Its place among the configuration's workers.
    pub index: usize,
    fortune: Fortune,
    in_use: u32,
    /// No worker could connect while the database was away, so none is waited for from before this.
    clocks_started: Instant,
    /// Those that are not dismissed.
    workers: Vec<(Arc<Launched>, Phase, Arc<Presence>)>,
}

impl PoolCensus {
    /// In the configuration's order.
    pub fn take(coordinator: &Coordinator, config: &Config) -> Vec<Self> {
        let launched = coordinator.launches.all();
        let entries = config.workers.iter().enumerate().filter(|(_, (_, it))| it.launch.is_some());
        let count = |(index, (name, _)): (usize, (&WorkerName, _))| {
            let own = || launched.iter().filter(|worker| worker.entry == *name);
            let live = own().filter(|worker| !worker.is_dismissed());
            Self {
                index,
                workers: live.map(|it| (it.clone(), it.phase(), it.seat.presence())).collect(),
                // After those, so that a worker which is given up meanwhile is not replaced at once.
                fortune: coordinator.launches.fortune(name),
                in_use: own().count() as u32,
                clocks_started: coordinator.roster.started(),
            }
        };
        entries.map(count).collect()
    }

    /// Corrects the entry's own seat, which no connection ever takes.
    pub fn stand_in<'a>(&self, entry: Candidate<'a>) -> Candidate<'a> {
        let absence = match (entry.absence, &self.fortune.failures) {
            (Some(Absence::Paused), _) => Absence::Paused,
            (_, Some(_)) => Absence::NotLaunching,
            (_, None) => Absence::OnDemand,
        };
        let facts = entry.facts.filter(|_| self.fortune.has_recent_facts());
        Candidate { absence: Some(absence), facts, ..entry }
    }

    pub fn failing_for(&self) -> Option<Duration> {
        self.fortune.failures.as_ref().map(|failures| failures.first.elapsed())
    }

    pub fn pool<'a>(&'a self, entry: Candidate<'a>) -> Option<Pool<'a>> {
        let coming = self.workers.iter().filter_map(|(launched, phase, presence)| {
            let Phase::Coming { build, failure } = phase else { return None };
            let sickness = match &presence.health {
                Health::Sick(problem) => {
                    Some(format!("its worker's health check failed. {problem}"))
                }
                Health::Well | Health::InDoubt => None,
            };
            let worker = Candidate {
                name: entry.name,
                entry: entry.entry,
                facts: presence.facts.as_deref(),
                absence: presence.absence(),
                capabilities: &presence.capabilities,
                warm: &presence.status.warm,
                occupants: Vec::new(),
                credit: Credit::default(),
            };
            let (name, age) = (&launched.name, launched.since.max(self.clocks_started).elapsed());
            Some(Coming { name, worker, build: *build, age, failure: failure.clone().or(sickness) })
        });
        let failures = self.fortune.failures.as_ref();
        Some(Pool {
            launch: entry.entry.launch.as_ref()?,
            in_use: self.in_use,
            coming: coming.collect(),
            setback: failures.map(|it| Setback { what: &it.what, next_try: it.next_try() }),
            entry,
        })
    }
}
