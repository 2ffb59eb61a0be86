//! What has happened since the coordinator started. How things stand is read from the store instead, at each scrape.

use std::collections::HashMap;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use domain::build::{Cause, Verdict};
use domain::name::RepositoryName;
use jiff::Timestamp;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;
use protocol::Outcome;
use strum::VariantArray;

/// In seconds: from an idle fleet's wait to a day.
const WAITS: [f64; 9] = [1.0, 10.0, 60.0, 300.0, 900.0, 1_800.0, 3_600.0, 14_400.0, 86_400.0];

pub type Labels<const N: usize> = [(&'static str, String); N];
type Seconds = Counter<f64, AtomicU64>;

pub struct Metrics {
    started: Timestamp,
    builds: Family<Labels<2>, Counter>,
    verdicts: Family<Labels<1>, Counter>,
    waits: Histogram,
    passes: Family<Labels<1>, Counter>,
    failed_passes: Family<Labels<1>, Counter>,
    busy: Family<Labels<1>, Seconds>,
    reloaded: Gauge,
    polls: Mutex<HashMap<(RepositoryName, Polled), Poll>>,
}

/// What a transaction has done, to be counted if it commits.
pub enum Count {
    Build(Cause, Outcome),
    Verdicts(Verdict, u64),
}

/// A repository has a poll of each.
#[derive(Clone, Copy, PartialEq, Eq, Hash, strum::Display, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Polled {
    Git,
    Forge,
}

#[derive(Clone, Copy)]
pub struct Poll {
    pub worked: bool,
    pub ended: Timestamp,
}

/// One loop's counters.
pub struct Pulse {
    pub name: &'static str,
    pub passes: Counter,
    pub failures: Counter,
    pub busy: Seconds,
}

impl Default for Metrics {
    fn default() -> Self {
        let metrics = Self {
            started: Timestamp::now(),
            builds: Family::default(),
            verdicts: Family::default(),
            waits: Histogram::new(WAITS),
            passes: Family::default(),
            failed_passes: Family::default(),
            busy: Family::default(),
            reloaded: Gauge::default(),
            polls: Mutex::default(),
        };
        // Prometheus sees no increase in a series that is 1 when it first appears.
        for &cause in Cause::VARIANTS {
            Outcome::VARIANTS.iter().for_each(|&outcome| drop(metrics.builds(cause, outcome)));
        }
        Verdict::VARIANTS.iter().for_each(|&verdict| metrics.count(Count::Verdicts(verdict, 0)));
        metrics.reloaded(true);
        metrics
    }
}

impl Metrics {
    pub fn count(&self, count: Count) {
        match count {
            Count::Build(cause, outcome) => {
                self.builds(cause, outcome).inc();
            }
            Count::Verdicts(Verdict::Pending, _) => {}
            Count::Verdicts(verdict, failures) => {
                self.verdicts.get_or_create(&[("verdict", verdict.to_string())]).inc_by(failures);
            }
        }
    }

    fn builds(&self, cause: Cause, outcome: Outcome) -> Counter {
        let labels = [("cause", cause.to_string()), ("outcome", outcome.to_string())];
        self.builds.get_or_create_owned(&labels)
    }

    pub fn build_started(&self, queued_at: Timestamp) {
        self.waits.observe(age(queued_at).as_secs_f64());
    }

    pub fn pulse(&self, name: &'static str) -> Pulse {
        let labels = [("loop", name.to_owned())];
        let passes = self.passes.get_or_create_owned(&labels);
        let failures = self.failed_passes.get_or_create_owned(&labels);
        Pulse { name, passes, failures, busy: self.busy.get_or_create_owned(&labels) }
    }

    pub fn reloaded(&self, is_valid: bool) {
        self.reloaded.set(is_valid.into());
    }

    pub fn polled(&self, repository: &RepositoryName, what: Polled, worked: bool) {
        let poll = Poll { worked, ended: Timestamp::now() };
        self.polls.lock().insert((repository.clone(), what), poll);
    }

    pub fn last_poll(&self, repository: &RepositoryName, what: Polled) -> Option<Poll> {
        self.polls.lock().get(&(repository.clone(), what)).copied()
    }

    pub fn register(&self, registry: &mut Registry) {
        let started = ConstGauge::new(self.started.as_second());
        registry.register("start_time_seconds", "When the coordinator started", started);
        registry.register(
            "config_last_reload_successful",
            "0 if the configuration was invalid when last read",
            self.reloaded.clone(),
        );
        registry.register("builds_finished", "Builds that have ended", self.builds.clone());
        registry.register(
            "verdicts",
            "Failures that got this verdict, at first or on revision",
            self.verdicts.clone(),
        );
        registry.register(
            "build_wait_seconds",
            "How long builds were queued before they started",
            self.waits.clone(),
        );
        registry.register("loop_passes", "Passes that a loop has ended", self.passes.clone());
        registry.register("loop_busy_seconds", "Time spent in those passes", self.busy.clone());
        registry.register("loop_failures", "Passes that failed", self.failed_passes.clone());
    }
}

pub fn age(time: Timestamp) -> Duration {
    Timestamp::now().duration_since(time).try_into().unwrap_or_default()
}
