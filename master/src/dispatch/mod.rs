//! Gives queued builds to workers.
//!
//! It only writes the plan and marks the build as running. The worker's session finds it in the store and sends it, so
//! a crash between the two loses nothing.

mod order;
mod pools;
mod start;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use domain::schedule::Work;
use jiff::Timestamp;
use protocol::{BuildId, Outcome};

use crate::Coordinator;
use crate::census::{Census, Standing};
use crate::signal::{REPAIR, Rest};

/// Free disk changes with no signal, and may be all that a build waits for.
const WHILE_BUILDS_WAIT: Duration = Duration::from_secs(5);
/// Nor need there be one when a finished build lets go of its slot.
const WHILE_SLOTS_ARE_HELD: Duration = Duration::from_millis(200);
/// Builds that share one wait for the disk. The first of them also waits for the others' plans.
const STARTED_TOGETHER: usize = 16;

pub async fn run(coordinator: Arc<Coordinator>) {
    let pulse = coordinator.metrics.pulse("dispatch");
    coordinator.wake.dispatch.drive(pulse, || pass(&coordinator)).await;
}

async fn pass(coordinator: &Coordinator) -> Result<Rest> {
    // Whatever wakes this loop, such as a worker that comes or goes, also shows on some page.
    coordinator.live.changed();
    let census = Census::take(coordinator, &mut coordinator.store.read().await?).await?;
    for build in &census.queued {
        if let Standing::Obsolete(reason) = census.standing(build) {
            // Triage asks again after an error, but takes a cancel for somebody's wish.
            let outcome =
                if build.work == Work::Ordinary { Outcome::Cancelled } else { Outcome::Error };
            end(coordinator, build.id, outcome, &reason).await?;
        }
    }
    pools::dismiss_leftovers(coordinator, &census.config).await?;
    let pools = census.pools();
    let round = census.fleet().deal(&pools, &census.requests());
    for some in round.assignments.chunks(STARTED_TOGETHER) {
        let mut planned = Vec::new();
        for (assignment, name) in some {
            let launched = name.and_then(|name| coordinator.launches.get(name.as_str()));
            if name.is_some() == launched.is_some() {
                planned
                    .extend(start::plan(coordinator, &census.config, assignment, launched).await?);
            }
        }
        start::all(coordinator, planned).await?;
    }
    for next in round.moves {
        pools::make(coordinator, &census.config, next)?;
    }
    let rest = match (census.queued.is_empty(), census.has_holds()) {
        (true, _) => REPAIR,
        (false, true) => WHILE_SLOTS_ARE_HELD,
        (false, false) => WHILE_BUILDS_WAIT,
    };
    let rest = rest.min(pools::next_deadline(&pools));
    // Each pass reads the whole queue. With none left over, the next build must start at once.
    let has_backlog = census.queued.len() > round.assignments.len();
    Ok(if has_backlog { Rest::gathering(rest) } else { rest.into() })
}

async fn end(
    coordinator: &Coordinator,
    build: BuildId,
    outcome: Outcome,
    reason: &str,
) -> Result<()> {
    let mut tx = coordinator.store.write().await?;
    tx.finish(build, outcome, Some(reason), Timestamp::now()).await?;
    tx.commit().await?;
    tracing::warn!(build = build.0, "{outcome}: {reason}");
    coordinator.build_finished();
    Ok(())
}
