//! The launched workers that exist now, and how each pool has fared.
//!
//! Dispatch adds a worker here, and anybody may dismiss it. The `launch` loop runs the commands that this calls for.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use domain::config::{Launch, LocalCommand};
use domain::name::WorkerName;
use parking_lot::Mutex;
use protocol::{BuildId, ONE_TIME_TOKEN, TokenHash};
use tokio_util::sync::CancellationToken;

use crate::random;
use crate::roster::Seat;
use crate::store::StoredLaunch;

/// The next worker may be on another kind of host, so what the last one lacked does not stop a pool for ever.
const MEMORY: Duration = Duration::from_secs(60 * 60);
/// Fewer failures in a row than this are no news.
const PERSISTENT: u32 = 3;

pub struct Launches {
    /// From the decision to start one until `stop` has been run for it once.
    workers: Mutex<BTreeMap<WorkerName, Arc<Launched>>>,
    /// Those that the loop has yet to look after.
    new: Mutex<Vec<(Arc<Launched>, Option<Startup>)>>,
    pools: Mutex<HashMap<WorkerName, Fortune>>,
}

pub struct Launched {
    pub name: WorkerName,
    pub entry: WorkerName,
    pub token: TokenHash,
    pub stop: Option<LocalCommand>,
    pub seat: Arc<Seat>,
    pub since: Instant,
    /// Its token is dead, and `stop` is due.
    pub dismissed: CancellationToken,
    phase: Mutex<Phase>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Phase {
    /// It is meant for this build. `failure` is a clause on how `start` ended.
    Coming { build: BuildId, failure: Option<String> },
    /// It has been given its one build, or is left over from the last coordinator.
    Used(Option<BuildId>),
}

/// What it takes to start a worker. It has no `Debug`, which would print the token.
pub struct Startup {
    pub start: LocalCommand,
    pub token: String,
}

/// How a pool has fared since the configuration was loaded.
#[derive(Clone, Default)]
pub struct Fortune {
    facts_reported: Option<Instant>,
    pub failures: Option<Failures>,
}

/// Launches in a row that came to nothing.
#[derive(Clone)]
pub struct Failures {
    pub count: u32,
    pub first: Instant,
    last: Instant,
    /// The last one's worker, and a clause on what went wrong.
    worker: WorkerName,
    pub what: String,
}

impl Launches {
    /// Takes over from the last coordinator. A worker that runs no build is left over, and is dismissed.
    pub fn new(stored: Vec<(StoredLaunch, Option<BuildId>)>) -> Self {
        let (workers, new, pools) = Default::default();
        let launches = Self { workers, new, pools };
        for (stored, build) in stored {
            let worker = Launched::new(stored, Phase::Used(build));
            if build.is_none() {
                worker.dismiss();
            }
            launches.add(worker, None);
        }
        launches
    }

    pub fn launch(&self, entry: &WorkerName, launch: &Launch, build: BuildId) -> Result<()> {
        let token = format!("{ONE_TIME_TOKEN}{}", random::token::<32>()?);
        let stored = StoredLaunch {
            name: domain::launch::name(entry, u64::from_be_bytes(random::bytes()?))?,
            entry: entry.clone(),
            token: TokenHash::of(&token),
            stop: launch.stop.clone(),
        };
        tracing::info!(build = build.0, worker = %entry, "launching the worker {}", stored.name);
        let worker = Launched::new(stored, Phase::Coming { build, failure: None });
        self.add(worker, Some(Startup { start: launch.start.clone(), token }));
        Ok(())
    }

    fn add(&self, worker: Launched, startup: Option<Startup>) {
        let worker = Arc::new(worker);
        self.workers.lock().insert(worker.name.clone(), worker.clone());
        self.new.lock().push((worker, startup));
    }

    pub fn take_new(&self) -> Vec<(Arc<Launched>, Option<Startup>)> {
        std::mem::take(&mut self.new.lock())
    }

    /// Absent once it is dismissed.
    pub fn get(&self, name: &str) -> Option<Arc<Launched>> {
        self.workers.lock().get(name).filter(|worker| !worker.is_dismissed()).cloned()
    }

    /// With those that are being stopped.
    pub fn all(&self) -> Vec<Arc<Launched>> {
        self.workers.lock().values().cloned().collect()
    }

    pub fn dismiss(&self, name: &WorkerName) {
        self.get(name.as_str()).inspect(|worker| worker.dismiss());
    }

    /// It no longer counts towards `max`.
    pub fn remove(&self, name: &WorkerName) {
        self.workers.lock().remove(name);
    }

    /// Dismisses a worker that is of no use, and makes its pool back off.
    pub fn give_up(&self, worker: &Launched, what: String) {
        let (mut pools, now) = (self.pools.lock(), Instant::now());
        let failures = &mut pools.entry(worker.entry.clone()).or_default().failures;
        let (count, first) = match failures {
            // Workers that were launched together count as one try.
            Some(it) => (it.count.saturating_add((worker.since >= it.last).into()), it.first),
            None => (1, now),
        };
        tracing::warn!(worker = %worker.entry, "the launch of {} failed: {what}", worker.name);
        *failures = Some(Failures { count, first, last: now, worker: worker.name.clone(), what });
        worker.dismiss();
    }

    /// Adds what its `start` printed to its pool's last failure, if that was this worker's.
    pub fn add_output(&self, worker: &Launched, output: &str) {
        let mut pools = self.pools.lock();
        let failures = pools.get_mut(&worker.entry).and_then(|it| it.failures.as_mut());
        if let Some(failures) = failures.filter(|it| it.worker == worker.name) {
            failures.what += &format!(", and `start` printed: {output}");
            tracing::warn!(worker = %worker.entry, "the `start` of {} printed: {output}", worker.name);
        }
    }

    /// Its build has been started in the store.
    pub fn put_to_work(&self, worker: &Launched, build: BuildId) {
        *worker.phase.lock() = Phase::Used(Some(build));
        self.pools.lock().entry(worker.entry.clone()).or_default().failures = None;
        worker.seat.wake.raise();
    }

    /// Its build is to be cancelled. If it is not here to be told, `stop` does that.
    pub fn interrupt(&self, name: &WorkerName) {
        match self.get(name.as_str()) {
            Some(worker) if worker.seat.presence().online => worker.seat.wake.raise(),
            Some(worker) => worker.dismiss(),
            None => {}
        }
    }

    pub fn facts_reported(&self, entry: &WorkerName) {
        self.pools.lock().entry(entry.clone()).or_default().facts_reported = Some(Instant::now());
    }

    pub fn fortune(&self, entry: &WorkerName) -> Fortune {
        let mut pools = self.pools.lock();
        let Some(fortune) = pools.get_mut(entry) else { return Fortune::default() };
        fortune.facts_reported.take_if(|when| when.elapsed() > MEMORY);
        fortune.failures.take_if(|failures| failures.last.elapsed() > MEMORY);
        fortune.clone()
    }

    /// Lets pools try again at once, as somebody may have mended them.
    pub fn start_afresh(&self, is_meant: impl Fn(&WorkerName) -> bool) {
        self.pools.lock().retain(|entry, _| !is_meant(entry));
    }
}

impl Launched {
    fn new(StoredLaunch { name, entry, token, stop }: StoredLaunch, phase: Phase) -> Self {
        let (seat, dismissed) = Default::default();
        Self {
            name,
            entry,
            token,
            stop,
            seat,
            since: Instant::now(),
            dismissed,
            phase: phase.into(),
        }
    }

    pub fn stored(&self) -> StoredLaunch {
        let (name, entry) = (self.name.clone(), self.entry.clone());
        StoredLaunch { name, entry, token: self.token, stop: self.stop.clone() }
    }

    pub fn dismiss(&self) {
        self.dismissed.cancel();
    }

    pub fn is_dismissed(&self) -> bool {
        self.dismissed.is_cancelled()
    }

    pub fn phase(&self) -> Phase {
        self.phase.lock().clone()
    }

    pub fn pass_on(&self, next: BuildId) {
        if let Phase::Coming { build, .. } = &mut *self.phase.lock() {
            *build = next;
        }
    }

    /// Once it has its build, how `start` ends changes nothing: the worker may well live on.
    pub fn fail(&self, what: String) {
        if let Phase::Coming { failure, .. } = &mut *self.phase.lock() {
            *failure = Some(what);
        }
    }
}

impl Fortune {
    pub fn has_recent_facts(&self) -> bool {
        self.facts_reported.is_some()
    }
}

impl Failures {
    pub fn persist(&self) -> bool {
        self.count >= PERSISTENT
    }

    pub fn next_try(&self) -> Duration {
        domain::launch::pause(self.count).saturating_sub(self.last.elapsed())
    }
}
