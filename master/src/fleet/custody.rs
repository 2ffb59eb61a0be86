//! The builds that one connected worker has. The store says which it should have, and each method here tells the
//! messages that make it so.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use protocol::{BuildId, Frame, Held, ToWorker, limits};
use tokio::task::block_in_place;

use super::Admitted;
use super::health::Checkup;
use super::recording::{Record, Recording};
use super::secrets;
use super::settle::{End, settle};
use crate::Coordinator;
use crate::store::{Running, Term};

/// A heartbeat may have left before the build's `Start` arrived, so one that omits the build proves nothing.
const OMISSIONS: u32 = 3;

pub struct Custody<'a> {
    coordinator: &'a Coordinator,
    worker: &'a Admitted,
    /// What `builds` takes the store to hold is true for this long.
    term: Term,
    builds: BTreeMap<BuildId, Tracked>,
}

struct Tracked {
    recording: Recording,
    told_to_cancel: bool,
    /// Heartbeats in a row that did not list it.
    omitted: u32,
}

impl<'a> Custody<'a> {
    pub fn new(worker: &'a Admitted, term: Term) -> Self {
        Self { coordinator: &worker.coordinator, worker, term, builds: BTreeMap::new() }
    }

    /// Releases, starts, resumes and cancels. `journals` are those of the worker's hello, the first time.
    pub async fn reconcile(&mut self, journals: &[BuildId]) -> Result<Vec<ToWorker>> {
        let running = self.worker.builds(&mut self.coordinator.store.read().await?).await?;
        let is_gone = |id: &BuildId| running.iter().all(|build| build.id != *id);
        // These go first, since a new build may be given their devices.
        let gone = self.builds.extract_if(.., |id, _| is_gone(id)).map(|(id, _)| id);
        let mut messages: Vec<_> =
            gone.chain(journals.iter().copied().filter(is_gone)).map(release).collect();

        for build in &running {
            if !self.builds.contains_key(&build.id) {
                messages.extend(self.adopt(build, journals.contains(&build.id)).await?);
            }
            if let Some(tracked) = self.builds.get_mut(&build.id)
                && build.cancel_requested
                && !std::mem::replace(&mut tracked.told_to_cancel, true)
            {
                messages.push(ToWorker::Cancel { build: build.id });
            }
        }
        Ok(messages)
    }

    /// Compares a heartbeat's list with ours, both ways.
    pub async fn compare(&mut self, journals: &[BuildId]) -> Result<Vec<ToWorker>> {
        let mut missing = Vec::new();
        for (id, tracked) in &mut self.builds {
            tracked.omitted = if journals.contains(id) { 0 } else { tracked.omitted + 1 };
            // A large plan may still be on its way down a slow link.
            if tracked.omitted >= OMISSIONS && tracked.recording.held() != Held::default() {
                missing.push(*id);
            }
        }
        for id in missing {
            self.builds.remove(&id);
            self.lose(id).await?;
        }
        Ok(journals
            .iter()
            .copied()
            .filter(|id| !self.builds.contains_key(id))
            .map(release)
            .collect())
    }

    /// Puts a build that the worker would not start back in the queue.
    pub async fn take_back(&mut self, id: BuildId) -> Result<()> {
        if self.builds.get(&id).is_some_and(|tracked| tracked.recording.held() == Held::default()) {
            self.builds.remove(&id);
            let mut tx = self.coordinator.store.write().await?;
            tx.unstart(id, jiff::Timestamp::now()).await?;
            tx.commit().await?;
            if let Some(launched) = &self.worker.launched {
                self.coordinator.launches.give_up(launched, "its worker declined the build".into());
            }
            self.coordinator.build_finished();
        }
        Ok(())
    }

    /// Writes and stores events and output, and ends the builds that they finish.
    pub async fn record(
        &mut self,
        records: Vec<(BuildId, Record)>,
        checkup: &mut Checkup<'_>,
    ) -> Result<Vec<ToWorker>> {
        let moved = BTreeSet::from_iter(records.iter().map(|&(id, _)| id));
        // Every chunk of output passes here, and to go to another thread and back costs more than to write one.
        let taken = block_in_place(|| {
            records.into_iter().try_for_each(|(id, record)| match self.builds.get_mut(&id) {
                Some(tracked) => tracked.recording.take(record),
                // Its build was released while it was on its way.
                None => Ok(()),
            })
        });
        taken.context("the coordinator cannot write a log")?;

        if self.builds.values().any(|build| build.recording.has_unstored()) {
            let mut tx = self.coordinator.store.write_replayable().await?;
            self.term.check()?;
            for build in self.builds.values_mut().filter(|build| build.recording.has_unstored()) {
                build.recording.store(&mut tx, &self.worker.name).await?;
            }
            tx.commit().await?;
        }
        moved.into_iter().for_each(|id| self.coordinator.live.build_moved(id));
        let ended = self.builds.extract_if(.., |_, build| build.recording.has_ended());
        let ended: Vec<_> =
            ended.filter_map(|(id, build)| Some((id, build.recording.into_end()?))).collect();
        for (id, end) in &ended {
            settle(self.coordinator, &self.term, *id, end, || checkup.doubt()).await?;
        }
        Ok(ended.into_iter().map(|(id, _)| release(id)).collect())
    }

    async fn adopt(&mut self, build: &Running, has_journal: bool) -> Result<Option<ToWorker>> {
        let recording = Recording::open(self.coordinator, build).await?;
        let held = recording.held();
        let message = if has_journal {
            ToWorker::Resume { build: build.id, held }
        } else if held == Held::default() && !build.cancel_requested {
            let plan = secrets::supply(self.coordinator, recording.plan()).await?;
            match plan.and_then(|plan| sendable(ToWorker::Start(plan.into()))) {
                Ok(start) => start,
                Err(why) => {
                    let unsent = End::Unsent(why);
                    return settle(self.coordinator, &self.term, build.id, &unsent, || ())
                        .await
                        .map(|()| None);
                }
            }
        } else {
            return self.lose(build.id).await.map(|()| None);
        };
        self.builds.insert(build.id, Tracked { recording, told_to_cancel: false, omitted: 0 });
        Ok(Some(message))
    }

    async fn lose(&mut self, id: BuildId) -> Result<()> {
        settle(
            self.coordinator,
            &self.term,
            id,
            &End::Lost(format!("The worker {} no longer has it.", self.worker.own_name())),
            || (),
        )
        .await
    }
}

fn release(build: BuildId) -> ToWorker {
    ToWorker::Release { build }
}

/// A worker hangs up on a larger message, and would be sent it again for ever.
fn sendable(start: ToWorker) -> Result<ToWorker, String> {
    match start.encode() {
        Ok(Frame::Text(text)) if text.len() > limits::TO_WORKER => Err(format!(
            "Its plan, which lists the changed files, is over {} MiB.",
            limits::TO_WORKER >> 20
        )),
        _ => Ok(start),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_worker_would_refuse_once_it_is_escaped_is_not_sent() {
        let message = |length| ToWorker::Goodbye { reason: "\0".repeat(length) };
        assert!(sendable(message(1_000)).is_ok());
        assert!(sendable(message(limits::TO_WORKER / 6 + 1)).is_err());
    }
}
