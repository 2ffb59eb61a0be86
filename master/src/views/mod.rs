//! Everything that people can see. One view feeds both the JSON and the page.

mod activity;
mod artifacts;
mod audit;
mod badge;
mod branch;
mod build;
mod buildbot;
mod builds;
mod commit;
mod console;
mod flakes;
mod fleet;
mod follow;
mod incidents;
mod log;
mod metrics;
mod pools;
mod prospects;
mod pruned;
mod pull;
mod queue;
mod recipe;
mod related;
mod reports;
mod results;
mod search;
mod worker;

pub use activity::Activity;
pub use artifacts::Download;
pub use audit::AuditQuery;
pub use build::{BuildDetail, FailureView, SinceLastPass};
pub use buildbot::{DataReply, Destination};
pub use builds::{BuildQuery, BuildView};
pub use commit::CommitDetail;
pub use console::{ConsoleQuery, ConsoleView};
pub use flakes::{RATED_BUILDS, TestHistory, TestQuery, TestView};
pub use fleet::{BuilderView, RepositoryView, WorkerState, WorkerView};
pub use follow::Tail;
pub use incidents::{
    CommitView, IncidentDetail, IncidentQuery, IncidentView, ProbeView, SightingView, SuspectView,
};
pub use log::{LogBytes, LogPage, LogPlace};
pub use metrics::METRICS_TYPE;
pub use pools::{LaunchedState, LaunchedView};
pub use pruned::Pruned;
pub use pull::PullDetail;
pub use queue::{Backlog, Forecast, QueueQuery, QueueView};
pub use recipe::{PlannedStep, RecipeView};
pub use related::Related;
pub use reports::ReportView;
pub use results::{FindingView, ResultView, StatusView};
pub use search::{Found, Hit};
pub use worker::WorkerDetail;

pub use crate::store::{AuditEntry, ReportFilter};

use crate::Error;
pub use crate::logs::{Line, Match, Matches, Needle};

const DEFAULT_LIMIT: u32 = 100;
const LARGEST_LIMIT: u32 = 1_000;

/// Part of a list, newest first.
pub struct Page<T> {
    pub items: Vec<T>,
    /// The cursor of the next part, if there is one.
    pub next: Option<i64>,
}

impl<T> Page<T> {
    /// `items` were read with a limit one higher, to learn whether more follow.
    fn new(mut items: Vec<T>, limit: u32, cursor: impl Fn(&T) -> i64) -> Self {
        let more = items.len() > limit as usize;
        items.truncate(limit as usize);
        Self { next: items.last().filter(|_| more).map(cursor), items }
    }
}

fn check_limit(limit: Option<u32>) -> Result<u32, Error> {
    match limit.unwrap_or(DEFAULT_LIMIT) {
        limit @ 1..=LARGEST_LIMIT => Ok(limit),
        _ => Err(Error::Invalid(format!("The limit is from 1 to {LARGEST_LIMIT}."))),
    }
}
