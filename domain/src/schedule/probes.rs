//! Probes' share of a worker: while ordinary builds wait, a quarter of its time.

use std::time::Duration;

use super::{Absence, Candidate, Fleet, Obstacle, Request};
use crate::build::Cause;
use crate::plan;

/// Neither a quiet week nor one long search counts for longer than this.
const MOST_CREDIT: i64 = 6 * 60 * 60 * 1_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Work {
    Ordinary,
    Probe,
    /// A probe on the tree that a failed build has just left.
    Rerun,
}

impl Work {
    pub fn new(cause: Cause, rerun: bool) -> Self {
        match (cause, rerun) {
            (Cause::Probe, true) => Self::Rerun,
            (Cause::Probe, false) => Self::Probe,
            _ => Self::Ordinary,
        }
    }
}

/// Milliseconds that a worker owes to probes: a third of its ordinary builds' time, less that of its probes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Credit(pub i64);

impl Credit {
    #[must_use]
    pub fn after(self, work: Work, took: Duration) -> Self {
        let took = i64::try_from(took.as_millis()).unwrap_or(i64::MAX);
        let change = match work {
            Work::Ordinary => took / 3,
            Work::Probe | Work::Rerun => -took,
        };
        Self(self.0.saturating_add(change).clamp(-MOST_CREDIT, MOST_CREDIT))
    }
}

/// The parts of the queue, first to last.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Tier {
    Rerun,
    ProbeWithCredit,
    Ordinary,
    ProbeWithoutCredit,
}

impl Fleet<'_> {
    pub(super) fn tier(&self, request: &Request<'_>) -> Tier {
        let mut asked =
            self.workers.iter().filter(|it| request.only_on.is_none_or(|name| name == it.name));
        match request.work {
            Work::Rerun => Tier::Rerun,
            Work::Ordinary => Tier::Ordinary,
            Work::Probe if asked.any(Candidate::has_credit) => Tier::ProbeWithCredit,
            Work::Probe => Tier::ProbeWithoutCredit,
        }
    }
}

impl Candidate<'_> {
    /// Probes that run in its other slots have already spent some.
    fn has_credit(&self) -> bool {
        let probes = self.occupants.iter().filter(|it| it.work != Work::Ordinary && !it.finished);
        probes.fold(self.credit, |credit, it| credit.after(it.work, it.running_for)).0 > 0
    }

    /// A sentence, if a probe should stop waiting for this worker. No other can answer it, and a verdict waits too.
    pub fn fails_probe(
        &self,
        probe: &Request<'_>,
        absent_for: Duration,
        worker_timeout: Duration,
    ) -> Option<String> {
        let patience = 3 * worker_timeout;
        let why = match self.obstacle(probe, &plan::capabilities(probe.builder, probe.trust))? {
            Obstacle::NotAccepted => "no longer accepts its builder".to_owned(),
            Obstacle::NotAdmitted => "no longer takes such a pull request".to_owned(),
            Obstacle::Absent(absence) if absent_for >= patience => {
                format!("has been {} for {}", state(absence)?, humantime::format_duration(patience))
            }
            Obstacle::Lacks(need) if probe.waited >= patience => format!("no longer has {need}"),
            Obstacle::TooOld(capability) => format!("lacks the capability {}", capability.0),
            Obstacle::NotAsked | Obstacle::Absent(_) | Obstacle::Lacks(_) => return None,
        };
        Some(format!("The worker {} {why}, and a probe can run nowhere else.", self.name))
    }
}

fn state(absence: Absence) -> Option<&'static str> {
    match absence {
        Absence::OnDemand | Absence::Preparing => None,
        Absence::NotLaunching => Some("failing to launch"),
        Absence::Draining => Some("shutting down"),
        Absence::LowDisk => Some("below its disk reserve"),
        Absence::Quarantined => Some("quarantined"),
        Absence::Paused => Some("paused"),
        Absence::Offline => Some("offline"),
    }
}
