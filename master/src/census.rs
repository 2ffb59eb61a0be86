//! The fleet and its queue at one moment, as scheduling sees them. Dispatch acts on this, and views explain it.

mod pools;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use domain::config::Config;
use domain::name::{BuilderName, RepositoryName, WorkerName};
use domain::schedule::{Candidate, Credit, Fleet, Occupant, Pool, Request, Work};
use jiff::Timestamp;

use crate::Coordinator;
use crate::roster::Presence;
use crate::store::{Db, Queued};
use pools::PoolCensus;

pub struct Census {
    pub config: Arc<Config>,
    /// In the order of their ids.
    pub queued: Vec<Queued>,
    /// One for each of the configuration's workers, in its order.
    presences: Vec<Arc<Presence>>,
    pools: Vec<PoolCensus>,
    occupants: Vec<(WorkerName, Occupant)>,
    credits: HashMap<WorkerName, Credit>,
    unfetched: BTreeSet<RepositoryName>,
    /// When the coordinator started, or got its database back.
    started: Instant,
    now: Timestamp,
}

/// Where a queued build stands before any worker is considered.
pub enum Standing<'a> {
    Ready(Request<'a>),
    /// This builder has yet to pass on its commit.
    After(&'a BuilderName),
    /// It can never run, or is a probe whose worker is gone, as this sentence says.
    Obsolete(String),
}

impl Census {
    pub async fn take(coordinator: &Coordinator, db: &mut Db) -> Result<Self> {
        // The order counts: a rerun is queued as its slot comes free, a worker falls ill before that, and a builder is
        // configured before its build is queued.
        let now = Timestamp::now();
        let occupants = db.occupants(now).await?;
        let queued = db.queued().await?;
        let has_probes = queued.iter().any(|build| build.work == Work::Probe);
        let credits = if has_probes { db.credits().await? } else { HashMap::new() };
        let config = coordinator.config();
        let unfetched = config
            .repositories
            .keys()
            .filter(|name| !coordinator.mirrors.get(name).condition().fetched);
        Ok(Self {
            presences: config
                .workers
                .keys()
                .map(|name| coordinator.roster.seat(name).presence())
                .collect(),
            pools: PoolCensus::take(coordinator, &config),
            unfetched: unfetched.cloned().collect(),
            started: coordinator.roster.started(),
            now,
            queued,
            occupants,
            credits,
            config,
        })
    }

    pub fn fleet(&self) -> Fleet<'_> {
        let mut workers = Vec::from_iter((0..).map_while(|index| self.idle(index)));
        for (worker, occupant) in &self.occupants {
            if let Some(index) = self.config.workers.get_index_of(worker) {
                workers[index].occupants.push(occupant.clone());
            }
        }
        Fleet { workers, unfetched: self.unfetched.iter().collect() }
    }

    pub fn pools(&self) -> Vec<Pool<'_>> {
        self.pools.iter().filter_map(|pool| pool.pool(self.idle(pool.index)?)).collect()
    }

    /// A sentence for each queued build that a pool is to take.
    pub fn waiting_for_pools(&self) -> HashMap<protocol::BuildId, String> {
        if self.pools.is_empty() {
            return HashMap::new();
        }
        self.fleet().waiting_for_pools(&self.pools(), &self.requests())
    }

    fn pool_at(&self, index: usize) -> Option<&PoolCensus> {
        self.pools.get(self.pools.binary_search_by_key(&index, |pool| pool.index).ok()?)
    }

    /// Whether a finished build keeps its slot for triage.
    pub fn has_holds(&self) -> bool {
        self.occupants.iter().any(|(_, occupant)| occupant.finished)
    }

    /// The worker at this place in the configuration, without its builds.
    fn idle(&self, index: usize) -> Option<Candidate<'_>> {
        let (name, entry) = self.config.workers.get_index(index)?;
        let presence = &self.presences[index];
        let worker = Candidate {
            name,
            entry,
            facts: presence.facts.as_deref(),
            absence: presence.absence(),
            capabilities: &presence.capabilities,
            warm: &presence.status.warm,
            occupants: Vec::new(),
            credit: self.credits.get(name).copied().unwrap_or_default(),
        };
        Some(match self.pool_at(index) {
            Some(pool) => pool.stand_in(worker),
            None => worker,
        })
    }

    /// The builds that wait only for a worker.
    pub fn requests(&self) -> Vec<Request<'_>> {
        let ready = |build| {
            if let Standing::Ready(request) = self.standing(build) { Some(request) } else { None }
        };
        self.queued.iter().filter_map(ready).collect()
    }

    pub fn standing<'a>(&'a self, build: &'a Queued) -> Standing<'a> {
        let Some(builder) = self.config.builders.get(&build.builder) else {
            return Standing::Obsolete(
                "Its builder was removed from the configuration.".to_owned(),
            );
        };
        let only_on = build.requested_worker.as_ref();
        if builder.repository != build.repository {
            Standing::Obsolete("Its builder now tests another repository.".to_owned())
        } else if let Some(worker) =
            only_on.filter(|&worker| !self.config.workers.contains_key(worker))
        {
            Standing::Obsolete(format!("The worker {worker} was removed from the configuration."))
        } else if let Some(upstream) =
            build.blocked_by.as_ref().filter(|upstream| builder.after.contains(upstream))
        {
            Standing::After(upstream)
        } else {
            let request = Request {
                build: build.id,
                builder,
                commit: build.commit.as_ref(),
                trust: build.trust,
                work: build.work,
                waited: self.now.duration_since(build.waiting_since).try_into().unwrap_or_default(),
                only_on,
                avoid: &build.avoid,
            };
            self.stranded(&request).map_or(Standing::Ready(request), Standing::Obsolete)
        }
    }

    /// Why a probe's own worker will not run it.
    fn stranded(&self, request: &Request<'_>) -> Option<String> {
        let worker = request.only_on.filter(|_| request.work != Work::Ordinary)?;
        let index = self.config.workers.get_index_of(worker)?;
        let absent_for = match self.pool_at(index) {
            Some(pool) => pool.failing_for().unwrap_or(request.waited).min(request.waited),
            None => self.presences[index].absent_since.unwrap_or(self.started).elapsed(),
        };
        self.idle(index)?.fails_probe(request, absent_for, self.config.server.worker_timeout)
    }
}
