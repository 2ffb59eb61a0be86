//! The builds that a daemon holds, running or not. They know nothing of the link.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use anyhow::Context;
use protocol::{BuildEnding, BuildId, Ending, Event, Outcome, Plan, StepOutcome};
use tokio::sync::{mpsc, watch};
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;
use tracing::{error, info};

use crate::execute::execute_for;
use crate::files::blocking;
use crate::journal::{Journal, Writer};
use crate::recorder::Progress;
use crate::steward::Steward;
use crate::transfer::Client;
use crate::workspace;

/// How many reads of a step's pipe may wait for the journal.
const BACKLOG: usize = 16;

pub struct Builds {
    steward: Arc<Steward>,
    /// The first build is the last.
    once: bool,
    client: Arc<Client>,
    held: BTreeMap<BuildId, (Journal, Brake)>,
    ids: watch::Sender<Vec<BuildId>>,
    /// Released builds whose processes may still be alive.
    dying: Vec<Brake>,
    declined: (mpsc::Sender<Declined>, mpsc::Receiver<Declined>),
    tasks: TaskTracker,
}

/// The answer to an order to start a build.
pub enum Admission {
    /// It may yet be declined, if no room can be made for it.
    Accepted(Journal),
    AlreadyHeld,
    Declined,
}

pub enum News {
    /// There was no room for this build. Nothing of it ran, and it is no longer held.
    Declined(BuildId),
    /// What [`Builds::stopped`] waits for.
    Stopped,
}

/// It keeps the writer, because a journal without one tells its readers that the build was interrupted.
struct Declined(BuildId, Brake, Writer);

impl Builds {
    /// Takes over from the last daemon in this folder: kills what it left running, and keeps its journals.
    pub async fn recover(
        steward: Arc<Steward>,
        client: Client,
        once: bool,
    ) -> anyhow::Result<Self> {
        workspace::kill_abandoned(&steward.home).await;
        let folder = steward.home.journals();
        let journals = blocking(move || {
            Journal::recover(&folder).with_context(|| format!("cannot read {}", folder.display()))
        });
        let (held, ids, dying, tasks) = Default::default();
        let (client, declined) = (client.into(), mpsc::channel(1));
        let mut builds = Self { steward, once, client, held, ids, dying, declined, tasks };
        for journal in journals.await? {
            builds.release(journal.build());
            let brake = Brake::default();
            brake.halted.cancel();
            builds.hold(journal, brake);
        }
        Ok(builds)
    }

    pub fn steward(&self) -> &Arc<Steward> {
        &self.steward
    }

    /// Runs something that [`Self::stopped`] waits for.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(task);
    }

    /// Always has the builds that are held.
    pub fn ids(&self) -> watch::Receiver<Vec<BuildId>> {
        self.ids.subscribe()
    }

    pub fn journal(&self, build: BuildId) -> Option<Journal> {
        self.held.get(&build).map(|(journal, _)| journal.clone())
    }

    pub fn start(&mut self, plan: Plan) -> Admission {
        let build = plan.build;
        if self.held.contains_key(&build) {
            return Admission::AlreadyHeld;
        }
        if self.steward.unavailable().is_some() {
            return Admission::Declined;
        }
        if self.once {
            self.steward.drain();
        }
        let (journal, writer) = Journal::create(&self.steward.home.journals(), build);
        let brake = Brake::default();
        self.hold(journal.clone(), brake.clone());

        self.dying.retain(|released| !released.halted.is_cancelled());
        let (dying, declined) = (self.dying.clone(), self.declined.0.clone());
        let (steward, client) = (self.steward.clone(), self.client.clone());
        self.tasks.spawn(async move {
            let alive = brake.halted.clone().drop_guard();
            let make_way = async {
                // The coordinator may have given this build the devices of one that it released.
                for released in dying {
                    released.halted.cancelled().await;
                }
                steward.tidy(Some(plan.workspace.clone())).await
            };
            if brake.cancel.run_until_cancelled(make_way).await == Some(false)
                && let Some(Ok(slot)) = brake.cancel.run_until_cancelled(declined.reserve()).await
            {
                return slot.send(Declined(build, brake, writer));
            }
            run(plan, &steward, &client, writer, brake, alive).await;
        });
        Admission::Accepted(journal)
    }

    pub fn cancel(&self, build: BuildId) {
        if let Some((_, brake)) = self.held.get(&build) {
            brake.pull(Cause::Cancelled);
        }
    }

    pub fn release(&mut self, build: BuildId) {
        self.cancel(build);
        if let Some((journal, brake)) = self.held.remove(&build) {
            self.dying.push(brake);
            self.tasks.spawn(journal.remove());
            self.publish_ids();
        }
    }

    /// Kills the running builds, and takes no more.
    pub fn interrupt_all(&self) {
        self.steward.drain();
        self.tasks.close();
        for (_, brake) in self.held.values() {
            brake.pull(Cause::Interrupted("the worker was stopped during the build"));
        }
    }

    /// Completes after [`Self::interrupt_all`], when every build has written its ending.
    pub async fn stopped(&self) {
        self.tasks.wait().await;
    }

    pub async fn news(&mut self) -> News {
        loop {
            let Declined(build, brake, _writer) = tokio::select! {
                biased;
                Some(declined) = self.declined.1.recv() => declined,
                () = self.tasks.wait() => return News::Stopped,
            };
            // It may have been released meanwhile, and even started again.
            if self.held.get(&build).is_some_and(|(_, held)| held.cancel == brake.cancel) {
                self.release(build);
                return News::Declined(build);
            }
        }
    }

    fn hold(&mut self, journal: Journal, brake: Brake) {
        self.held.insert(journal.build(), (journal, brake));
        self.publish_ids();
    }

    fn publish_ids(&self) {
        self.ids.send_replace(self.held.keys().copied().collect());
    }
}

#[tracing::instrument(name = "in", level = "error", skip_all, fields(build = plan.build.0))]
async fn run(
    plan: Plan,
    steward: &Arc<Steward>,
    client: &Client,
    writer: Writer,
    brake: Brake,
    alive: DropGuard,
) {
    let build = plan.build;
    info!("build {build} of {} started", plan.workspace);
    let (executor_sends, mut executed) = mpsc::channel(1);
    let (to_journal, journal_reads) = mpsc::channel(BACKLOG);

    let relay = async {
        while let Some(progress) = executed.recv().await {
            let progress = brake.explain(progress);
            match &progress {
                Progress::Event(Event::BuildFinished { outcome, ending, .. }) => match ending {
                    BuildEnding::Done => info!("build {build} finished: {outcome}"),
                    BuildEnding::Interrupted(why) => info!("build {build} was interrupted: {why}"),
                },
                Progress::Event(_) | Progress::Output(..) | Progress::ResultFile(..) => {}
            }
            if matches!(progress, Progress::Event(Event::BuildFinished { .. }))
                && !brake.is_interrupted()
            {
                // The coordinator must know what this build did to the disk before it picks the next.
                steward.tidy(None).await;
            }
            let _ = to_journal.send(progress).await;
        }
        drop(to_journal);
    };
    let record = async {
        writer.record(journal_reads).await.inspect_err(|reason| {
            error!("{reason}");
            brake.pull(Cause::Interrupted("its journal cannot be written"));
        })
    };
    let execute = async {
        let (policy, dir) = (&steward.policy, steward.home.root());
        execute_for(Some(client), policy, plan, dir, executor_sends, brake.cancel.clone()).await;
        drop(alive);
    };
    if let ((), (), Err(reason)) = tokio::join!(execute, relay, record) {
        steward.tidy(None).await;
        writer.cut_short(reason);
    }
}

enum Cause {
    Cancelled,
    Interrupted(&'static str),
}

/// Stops a build, and remembers the first cause.
#[derive(Clone, Default)]
struct Brake {
    cancel: CancellationToken,
    cause: Arc<OnceLock<Cause>>,
    /// Fires once nothing of the build runs.
    halted: CancellationToken,
}

impl Brake {
    fn pull(&self, cause: Cause) {
        let _ = self.cause.set(cause);
        self.cancel.cancel();
    }

    fn is_interrupted(&self) -> bool {
        matches!(self.cause.get(), Some(Cause::Interrupted(_)))
    }

    /// The executor takes every stop for a cancel, but one of the worker's own making is worth another try.
    fn explain(&self, mut progress: Progress) -> Progress {
        let Some(&Cause::Interrupted(reason)) = self.cause.get() else { return progress };
        match &mut progress {
            Progress::Event(Event::StepFinished(end)) if end.ending == Ending::Cancelled => {
                (end.outcome, end.ending) = (StepOutcome::Error, Ending::Unable(reason.into()));
            }
            Progress::Event(Event::BuildFinished {
                outcome: outcome @ Outcome::Cancelled,
                ending,
                started_clean,
            }) => {
                *started_clean = None;
                (*outcome, *ending) = (Outcome::Error, BuildEnding::Interrupted(reason.into()));
            }
            _ => {}
        }
        progress
    }
}
