//! Takes in what a worker sends about one build. Taking blocks; it notes what to store, and [`Recording::store`] does.

use std::io;

use anyhow::{Context, Result};
use domain::build::{Step, StepFailure};
use domain::config::Builder;
use domain::name::WorkerName;
use domain::progress::{OutOfTurn, Progress};
use protocol::{BuildEnding, BuildId, Chunk, Event, Held, Outcome, Plan, StepEnd, limits};

use super::settle::End;
use crate::Coordinator;
use crate::logs::{LogWriter, Logs, Part};
use crate::store::{Running, Tx};

pub struct Recording {
    build: BuildId,
    progress: Progress,
    logs: Logs,
    log: LogWriter,
    events: u64,
    /// Of the result files that came since a step last finished.
    result_bytes: u64,
    unstored: Vec<Change>,
    end: Option<End>,
}

/// With its index among the build's events or chunks.
pub enum Record {
    Event(u64, Event),
    Chunk(u64, Chunk),
}

enum Change {
    Workspace(String),
    Step(Box<Step>, Vec<StepFailure>),
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    /// The worker's doing. It would send the same again, so the build cannot go on.
    #[error("{0}")]
    Protocol(String),
    /// Ours. The worker keeps its journal, and we can resume.
    #[error(transparent)]
    Disk(#[from] io::Error),
}

impl From<OutOfTurn> for Fault {
    fn from(error: OutOfTurn) -> Self {
        Self::Protocol(error.to_string())
    }
}

impl Recording {
    /// Goes on from what the store and the log hold, which for a new build is nothing.
    pub async fn open(coordinator: &Coordinator, build: &Running) -> Result<Self> {
        let (id, events, logs) = (build.id, build.events_held, coordinator.logs.clone());
        let mut db = coordinator.store.read().await?;
        let plan = db.plan(id).await?.context("a running build has no plan")?;
        let setting = coordinator.config().builders.get(&build.builder).map(Builder::diagnosis);
        let mut progress = Progress::new(plan, setting.unwrap_or_default());
        if events > 0 {
            progress.set_workspace(build.workspace.as_deref().unwrap_or_default());
            progress.resume(&db.steps(id).await?, &db.failures(id).await?);
        }
        drop(db);
        crate::blocking(move || {
            let log = logs.writer(id).context("the coordinator cannot open a log")?;
            Ok(Self {
                build: id,
                progress,
                logs,
                log,
                events,
                result_bytes: 0,
                unstored: Vec::new(),
                end: None,
            })
        })
        .await
    }

    pub fn plan(&self) -> &Plan {
        self.progress.plan()
    }

    pub fn held(&self) -> Held {
        Held { events: self.events, chunks: self.log.chunks() }
    }

    pub fn take(&mut self, record: Record) -> io::Result<()> {
        let (index, due) = match record {
            Record::Event(index, _) => (index, self.events),
            Record::Chunk(index, _) => (index, self.log.chunks()),
        };
        let taken = match record {
            _ if self.end.is_some() || index < due => Ok(()),
            _ if index > due => {
                Err(Fault::Protocol(format!("record {index} came where {due} was due")))
            }
            Record::Event(_, event) => self.event(event),
            Record::Chunk(_, chunk) => self.chunk(&chunk),
        };
        match taken {
            Ok(()) => Ok(()),
            Err(Fault::Disk(error)) => Err(error),
            Err(Fault::Protocol(fault)) => {
                self.finish(End::Lost(format!("Its worker broke the protocol: {fault}.")))
            }
        }
    }

    pub fn has_unstored(&self) -> bool {
        !self.unstored.is_empty()
    }

    /// Stores the events taken so far, unless the build has been taken from the worker.
    pub async fn store(&mut self, tx: &mut Tx, worker: &WorkerName) -> Result<()> {
        let changes = std::mem::take(&mut self.unstored);
        if !tx.hold_events(self.build, worker, self.events).await? {
            return Ok(());
        }
        for change in changes {
            match change {
                Change::Workspace(path) => tx.set_workspace(self.build, &path).await?,
                Change::Step(step, failures) => {
                    tx.put_step(self.build, &step).await?;
                    for failure in &failures {
                        tx.add_failure(self.build, failure).await?;
                    }
                }
            }
        }
        Ok(())
    }

    pub fn has_ended(&self) -> bool {
        self.end.is_some()
    }

    pub fn into_end(self) -> Option<End> {
        self.end
    }

    fn chunk(&mut self, chunk: &Chunk) -> Result<(), Fault> {
        let (step, before) = (chunk.step, self.log.bytes_before(chunk));
        let is_over = match chunk.file {
            0 => before > self.plan().limits.step_log.saturating_add(limits::CHUNK as u64),
            file => {
                file as usize > limits::RESULT_FILES || self.result_bytes > limits::RESULT_BYTES
            }
        };
        if is_over {
            return Err(Fault::Protocol(format!("step {step} sent more than its limit")));
        }
        if step > self.progress.started() {
            return Err(Fault::Protocol(format!("step {step} printed before it started")));
        }
        let bytes = self.log.unpack(chunk).map_err(Fault::Protocol)?;
        self.log.append(chunk, &bytes)?;
        if chunk.file > 0 {
            self.result_bytes += bytes.len() as u64;
        } else if self.progress.diagnosed(step) == Some(before) {
            self.progress.feed(step, &bytes);
        }
        Ok(())
    }

    fn event(&mut self, event: Event) -> Result<(), Fault> {
        let change = match event {
            Event::BuildStarted { .. } if self.events > 0 => {
                return Err(Fault::Protocol("the build started twice".into()));
            }
            Event::BuildStarted { workspace } => {
                Change::Workspace(self.progress.set_workspace(&workspace).to_owned())
            }
            Event::StepStarted(start) => {
                Change::Step(self.progress.start(start)?.into(), Vec::new())
            }
            Event::StepFinished(end) => self.finish_step(end)?,
            // It is not counted as held: if we crash before the build is finished, the worker must say this again.
            Event::BuildFinished { outcome, ending, started_clean } => {
                return Ok(self.finish(self.conclude(outcome, ending, started_clean)?)?);
            }
        };
        // A step that has already ended need not be stored as started.
        if let Change::Step(new, _) = &change {
            self.unstored
                .pop_if(|it| matches!(it, Change::Step(old, _) if old.number == new.number));
        }
        self.unstored.push(change);
        self.events += 1;
        Ok(())
    }

    fn finish_step(&mut self, end: StepEnd) -> Result<Change, Fault> {
        // A step that printed during an earlier connection is diagnosed from the stored log, once, as it ends.
        if self.log.chunks() > 0 && self.progress.diagnosed(end.number) == Some(0) {
            for output in self.logs.part(self.build, Part::output(end.number))? {
                self.progress.feed(end.number, &output?);
            }
        }
        self.result_bytes = 0;
        let (logs, build, step) = (&self.logs, self.build, self.progress.started());
        let files = (1..).map(|file| logs.bytes(build, Part { step, file }));
        let (step, failures) = self.progress.finish(end, files)?;
        Ok(Change::Step(step.into(), failures))
    }

    fn conclude(
        &self,
        outcome: Outcome,
        ending: BuildEnding,
        started_clean: Option<bool>,
    ) -> Result<End, Fault> {
        match ending {
            BuildEnding::Interrupted(why) => {
                let why = why[..why.floor_char_boundary(limits::TEXT)].trim_end_matches('.');
                Ok(End::Lost(format!("It was interrupted: {why}.")))
            }
            BuildEnding::Done
                if self.progress.has_open_steps()
                    || (outcome == Outcome::Passed && !self.progress.has_finished_plan()) =>
            {
                Err(Fault::Protocol("the build finished before its steps".to_owned()))
            }
            BuildEnding::Done => {
                Ok(End::Finished { outcome: self.progress.resolve_outcome(outcome), started_clean })
            }
        }
    }

    fn finish(&mut self, end: End) -> io::Result<()> {
        self.log.sync()?;
        self.end = Some(end);
        Ok(())
    }
}
