//! Ends a running build, and queues it again if the machine is to blame.

use anyhow::{Context, Result};
use domain::build::Cause;
use domain::retry::{self, Settlement};
use jiff::Timestamp;
use protocol::{BuildId, Outcome};

use super::test_counts::fail_empty_steps;
use crate::Coordinator;
use crate::storage::Holdings;
use crate::store::Term;

pub enum End {
    /// `started_clean` is `None` if the worker does not report it.
    Finished { outcome: Outcome, started_clean: Option<bool> },
    /// A sentence on why the worker could not finish it.
    Lost(String),
    /// A sentence on why the coordinator could not send it.
    Unsent(String),
}

/// `suspect_machine` is called before the build's slot comes free, so that the next build can be kept off that worker.
/// Nothing is stored unless `term`, in which the caller learned of this end, still lasts.
pub async fn settle(
    coordinator: &Coordinator,
    term: &Term,
    id: BuildId,
    end: &End,
    suspect_machine: impl FnOnce(),
) -> Result<()> {
    let now = Timestamp::now();
    let holdings = Holdings::measure(coordinator, id).await?;
    let mut tx = coordinator.store.write().await?;
    term.check()?;
    let build = tx.build(id).await?.context("a running build is gone")?;
    let attempt = (build.cause != Cause::Probe).then_some(build.attempt);
    let mut settlement = match end {
        &End::Finished { mut outcome, started_clean } => {
            if started_clean.unwrap_or(build.clean) {
                tx.mark_started_clean(id).await?;
            }
            if outcome != Outcome::Cancelled
                && fail_empty_steps(&mut tx, &build).await?
                && outcome == Outcome::Passed
            {
                outcome = Outcome::Failed;
            }
            let failures =
                if outcome == Outcome::Passed { Vec::new() } else { tx.failures(id).await? };
            retry::finished(outcome, &failures, attempt)
        }
        End::Lost(why) => retry::lost(why, attempt),
        End::Unsent(why) => retry::lost(why, None),
    };
    if settlement.reason.is_some() {
        // A stranger's code can print whatever it likes.
        if build.trust.is_trusted() || matches!(end, End::Lost(_)) {
            suspect_machine();
        }
        if tx.cancel_requested(id).await? {
            settlement = Settlement { outcome: Outcome::Cancelled, reason: None, retry: false };
        }
    }

    let Settlement { outcome, reason, retry } = settlement;
    if !tx.finish(id, outcome, reason.as_deref(), now).await? {
        return Ok(());
    }
    if matches!(end, End::Lost(_)) {
        tx.mark_build_lost(id).await?;
    }
    holdings.record(&mut tx).await?;
    if retry {
        tx.enqueue_next_attempt(&build, now).await?;
    }
    tx.commit().await?;
    build.ran_on.iter().for_each(|worker| coordinator.launches.dismiss(worker));
    let (builder, worker) = (&build.builder, build.worker.as_ref().map(tracing::field::display));
    let name = format!("{builder} #{}", build.number);
    match reason {
        Some(reason) => tracing::warn!(build = id.0, %builder, worker, "{name}: {reason:?}"),
        None => tracing::info!(build = id.0, %builder, worker, "{name}: {outcome}"),
    }
    coordinator.live.build_moved(id);
    coordinator.build_finished();
    Ok(())
}
