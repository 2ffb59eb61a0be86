//! Decides whose problem each failure is, asks for the probes that this takes, and stores what to tell people.
//!
//! All that it does follows from the store, so a pass that is repeated or cut short changes nothing twice.

mod branch;
mod change;
mod fixed_base;
mod head;
mod head_evidence;
mod incident_evidence;
mod premerge;
mod probes;
mod range;
mod regroup;
mod rows;
mod search;
mod sight;
mod since;
mod symptoms;
mod tell;
mod trials;

use std::fmt::Display;
use std::sync::Arc;

use anyhow::Result;
use tokio::sync::Mutex;

use crate::Coordinator;
use crate::signal::{About, REPAIR, Rest};

pub async fn run(coordinator: Arc<Coordinator>) {
    let mut configs = coordinator.watch_config();
    configs.mark_changed();
    let configs = Mutex::new(configs);
    let turn = || async {
        let mut configs = configs.lock().await;
        if configs.has_changed()? {
            // Who is told, who admits what, and which builders there are may all be different.
            configs.mark_unchanged();
            reconsider(&coordinator).await.inspect_err(|_| configs.mark_changed())?;
        }
        pass(&coordinator).await
    };
    let pulse = coordinator.metrics.pulse("triage");
    coordinator.wake.triage.drive(pulse, turn).await;
}

async fn reconsider(coordinator: &Coordinator) -> Result<()> {
    let mut tx = coordinator.store.write_replayable().await?;
    tx.touch_all_under_way().await?;
    tx.commit().await
}

async fn pass(coordinator: &Coordinator) -> Result<Rest> {
    let store = &coordinator.store;
    let mut trouble = Trouble::default();

    let (ended, mut seen) = (store.read().await?.due_for_triage().await?, Vec::new());
    for build in &ended {
        if trouble.note(sight::build(coordinator, build).await, About::Build(build.id)) {
            seen.push(build.id);
        }
    }
    let incidents = store.read().await?.due_incidents().await?;
    for &(id, touches) in &incidents {
        trouble.note(search::advance(coordinator, id, touches).await, About::Incident(id));
    }
    let heads = store.read().await?.due_heads().await?;
    for &(id, touches) in &heads {
        trouble.note(head::review(coordinator, id, touches).await, format!("head {}", id.0));
    }
    // Only now, with any rerun in the queue, may other builds have their workspaces.
    if !seen.is_empty() {
        let mut tx = store.write_replayable().await?;
        for &build in &seen {
            tx.end_triage(build).await?;
        }
        tx.commit().await?;
    }
    let commits = store.read().await?.due_commits().await?;
    for (repository, commit) in &commits {
        let reported = branch::report(coordinator, repository, commit).await;
        trouble.note(reported, format!("commit {commit}"));
    }

    if seen.len() + incidents.len() + heads.len() + commits.len() == 0 {
        return trouble.0.map_or(Ok(REPAIR.into()), Err);
    }
    coordinator.wake.dispatch.raise();
    coordinator.wake.outbox.raise();
    trouble.0.map_or(Ok(()), Err)?;
    // This pass may have made more work due, as when it split an incident.
    coordinator.wake.triage.raise();
    let is_judging = incidents.len() + heads.len() > 0;
    Ok(if is_judging { REPAIR.into() } else { Rest::gathering(REPAIR) })
}

/// The last error of a pass. One bad build must not hold up the others.
#[derive(Default)]
struct Trouble(Option<anyhow::Error>);

impl Trouble {
    fn note(&mut self, result: Result<()>, what: impl Display + Send + Sync + 'static) -> bool {
        result.map_err(|error| self.0 = Some(error.context(what))).is_ok()
    }
}
