//! How a loop runs its passes, and rests between them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use domain::incident::IncidentId;
use domain::name::RepositoryName;
use parking_lot::Mutex;
use protocol::BuildId;
use tokio::sync::Notify;

use crate::error::Away;
use crate::metrics::Pulse;

/// A loop that nobody wakes still looks this often, to repair what a missed signal would leave.
pub const REPAIR: Duration = Duration::from_secs(30);
const GAP: Duration = Duration::from_millis(25);
const AFTER_ERROR: Duration = Duration::from_secs(2);

/// Tells one loop that there may be work. Raising it during a pass brings another.
#[derive(Default)]
pub struct Signal(Notify);

impl Signal {
    pub fn raise(&self) {
        self.0.notify_one();
    }

    pub async fn raised(&self) {
        self.0.notified().await;
    }

    /// Runs `pass` at once, and then on each signal or after as long as the last pass asked for.
    pub async fn drive<F: Future<Output = Result<impl Into<Rest>>>>(
        &self,
        pulse: Pulse,
        pass: impl Fn() -> F,
    ) {
        loop {
            let Rest { gap, longest } =
                run_pass(&pulse, pass()).await.map_or(AFTER_ERROR.into(), Into::into);
            if !gap.is_zero() {
                tokio::time::sleep(gap).await;
            }
            let _ = tokio::time::timeout(longest.min(REPAIR) - gap, self.raised()).await;
        }
    }
}

/// What a pass asks for before the next. A plain duration is a rest that any signal ends.
pub struct Rest {
    gap: Duration,
    longest: Duration,
}

impl Rest {
    /// Signals wait out its first moments, so that builds which end close together share a pass and its transactions.
    pub fn gathering(longest: Duration) -> Self {
        Self { gap: longest.min(GAP), longest }
    }
}

impl From<Duration> for Rest {
    fn from(longest: Duration) -> Self {
        Self { gap: Duration::ZERO, longest }
    }
}

/// Counts and times one pass. Absent if it failed, which is logged.
pub async fn run_pass<T>(pulse: &Pulse, pass: impl Future<Output = Result<T>>) -> Option<T> {
    let began = Instant::now();
    let ended = pass.await.inspect_err(|error| {
        pulse.failures.inc();
        log_failure(pulse.name, error);
    });
    pulse.passes.inc();
    pulse.busy.inc_by(began.elapsed().as_secs_f64());
    ended.ok()
}

/// The context of a pass's error that says what it was working on. The log has that as a field.
#[derive(Debug, thiserror::Error)]
pub enum About {
    #[error("build {0}")]
    Build(BuildId),
    #[error("incident {0}")]
    Incident(IncidentId),
}

pub fn log_failure(name: &str, error: &anyhow::Error) {
    let (build, incident) = match error.downcast_ref() {
        Some(About::Build(id)) => (Some(id.0), None),
        Some(About::Incident(id)) => (None, Some(id.0)),
        None => (None, None),
    };
    // An outage is in the log already.
    if !error.is::<Away>() {
        tracing::error!(build, incident, "the {name} loop failed, and will try again: {error:#}");
    }
}

/// The signals of each repository's polls.
#[derive(Default)]
pub struct Polls(Mutex<HashMap<RepositoryName, Arc<Hints>>>);

#[derive(Default)]
pub struct Hints {
    pub git: Signal,
    pub forge: Signal,
}

impl Polls {
    pub fn of(&self, repository: &RepositoryName) -> Arc<Hints> {
        self.0.lock().entry(repository.clone()).or_default().clone()
    }
}
