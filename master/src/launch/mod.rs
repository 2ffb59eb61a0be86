//! Runs `start` for each worker that dispatch launches, and `stop` once it is dismissed.
//!
//! The launch is in the store from before the one until after the other, so the next coordinator stops what we leave.

mod command;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use domain::config::LocalCommand;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::launches::{Launched, Startup};
use crate::{Coordinator, secret};
use command::{Running, Surroundings};

const STOP_WITHIN: Duration = Duration::from_secs(60);
const STOP_TRIES: u32 = 5;
/// For a `start` that is still running when its worker is dismissed. It may be halfway through submitting a job.
const GRACE: Duration = Duration::from_secs(2);

pub async fn run(coordinator: Arc<Coordinator>) {
    let (mut lives, mut configs) = (JoinSet::new(), coordinator.watch_config());
    // A secret stays in our environment after the configuration has dropped it.
    let mut withheld = BTreeSet::new();
    configs.mark_changed();
    loop {
        if configs.has_changed().unwrap_or(false) {
            withheld.extend(secret::variables(&configs.borrow_and_update()));
        }
        for (worker, startup) in coordinator.launches.take_new() {
            let surroundings = Surroundings {
                url: coordinator.url(),
                worker: worker.name.clone(),
                withheld: withheld.clone(),
            };
            let life = Life { coordinator: coordinator.clone(), worker, surroundings };
            lives.spawn(coordinator.tasks.track_future(life.live(startup)));
        }
        tokio::select! {
            () = coordinator.wake.launch.raised() => {}
            Some(_) = lives.join_next() => {}
            _ = configs.changed() => configs.mark_changed(),
        }
    }
}

/// One launch, from `start` to `stop`.
struct Life {
    coordinator: Arc<Coordinator>,
    worker: Arc<Launched>,
    surroundings: Surroundings,
}

impl Life {
    /// Without a `startup`, the last coordinator started it.
    async fn live(self, startup: Option<Startup>) {
        if let Some(startup) = startup
            && let Err(what) = self.start(startup).await
        {
            self.worker.fail(what);
            self.coordinator.wake.dispatch.raise();
        }
        self.worker.dismissed.cancelled().await;
        self.coordinator.wake.silence.raise();
        match &self.worker.stop {
            Some(stop) => self.stop(stop).await,
            None => self.make_room(),
        }
        if let Err(error) = self.forget().await {
            tracing::error!(
                worker = %self.worker.entry,
                "{} will be stopped again after a restart: {error:#}",
                self.worker.name
            );
        }
    }

    /// Unless it fails, it returns once the worker is dismissed and the command has ended. An error is a clause.
    async fn start(&self, Startup { start, token }: Startup) -> Result<(), String> {
        self.record().await.map_err(|error| format!("it could not be recorded: {error:#}"))?;
        if self.worker.is_dismissed() {
            return Ok(());
        }
        let mut running = Running::spawn("start", &start, &self.surroundings, Some(token)).await?;
        let is_overdue = async {
            self.worker.dismissed.cancelled().await;
            sleep(GRACE).await;
        };
        tokio::select! {
            ended = running.wait() => ended?,
            () = is_overdue => {}
        }
        self.worker.dismissed.cancelled().await;
        running.end().await;
        // A worker in the background may have said why it never came.
        if self.worker.seat.presence().heard.is_none()
            && let Some(tail) = running.tail().await
        {
            self.coordinator.launches.add_output(&self.worker, &tail);
        }
        Ok(())
    }

    async fn stop(&self, stop: &LocalCommand) {
        let (name, worker) = (&self.worker.name, &self.worker.entry);
        for tries in 1..=STOP_TRIES {
            let stopped = self.try_to_stop(stop).await;
            // A command often fails only because the worker has already gone, and the queue must not wait for that.
            self.make_room();
            match stopped {
                Ok(()) => return tracing::info!(%worker, "the worker {name} was stopped"),
                Err(what) if tries == STOP_TRIES => {
                    tracing::error!(%worker, "giving up on stopping the worker {name}: {what}");
                }
                Err(what) => {
                    tracing::warn!(%worker, "will try again to stop the worker {name}: {what}");
                    sleep(domain::launch::pause(tries)).await;
                }
            }
        }
    }

    async fn try_to_stop(&self, stop: &LocalCommand) -> Result<(), String> {
        let mut running = Running::spawn("stop", stop, &self.surroundings, None).await?;
        if let Ok(ended) = timeout(STOP_WITHIN, running.wait()).await {
            return ended;
        }
        running.end().await;
        Err(format!("`stop` did not end within {}", humantime::format_duration(STOP_WITHIN)))
    }

    fn make_room(&self) {
        self.coordinator.launches.remove(&self.worker.name);
        self.coordinator.wake.dispatch.raise();
    }

    async fn record(&self) -> Result<()> {
        let mut tx = self.coordinator.store.write().await?;
        tx.add_launch(&self.worker.stored()).await?;
        tx.commit().await
    }

    async fn forget(&self) -> Result<()> {
        let mut tx = self.coordinator.store.write_replayable().await?;
        tx.remove_launch(&self.worker.name).await?;
        tx.commit().await
    }
}
