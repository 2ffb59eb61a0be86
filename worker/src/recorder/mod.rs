//! Tells a build's progress, without its secrets and within the limits that the coordinator holds a worker to.

mod cap;
mod mask;

use bytes::Bytes;
use jiff::Timestamp;
use protocol::{
    Ending, Event, Link, PlanLimits, Results, StepEnd, StepNumber, StepOutcome, StepStart, limits,
};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use cap::Cap;
pub use mask::Mask;

/// Bytes in a result file's name, so that all of a step's names fit in one message.
const RESULT_NAME: usize = 500;

/// What a running build tells, in order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Progress {
    Event(Event),
    /// Uncompressed output, cut anywhere.
    Output(StepNumber, Bytes),
    /// A piece of a result file. Files count from 1, and the step that finishes next names them.
    ResultFile(StepNumber, u32, Bytes),
}

/// How a step or a sub-step went.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finish {
    pub outcome: StepOutcome,
    pub ending: Ending,
    pub text: String,
    pub links: Vec<Link>,
}

impl Finish {
    pub fn new(outcome: StepOutcome, ending: Ending) -> Self {
        Self { outcome, ending, text: String::new(), links: Vec::new() }
    }

    /// `on_failure: warn`.
    pub fn soften(&mut self) {
        if matches!(self.outcome, StepOutcome::Failed | StepOutcome::Error) {
            self.outcome = StepOutcome::Warnings;
        }
    }
}

impl From<Ending> for Finish {
    fn from(ending: Ending) -> Self {
        Self::new(outcome_of(&ending), ending)
    }
}

/// What an ending alone says. A script that halted itself has said why in its directives.
pub fn outcome_of(ending: &Ending) -> StepOutcome {
    match ending {
        Ending::Done | Ending::Exited(0) | Ending::Halted => StepOutcome::Passed,
        Ending::Exited(_)
        | Ending::Signalled(_)
        | Ending::TimedOut(_)
        | Ending::Silent(_)
        | Ending::Flooded => StepOutcome::Failed,
        Ending::Unable(_) => StepOutcome::Error,
        Ending::Cancelled => StepOutcome::Cancelled,
    }
}

pub struct Recorder {
    progress: mpsc::Sender<Progress>,
    /// Fired when nobody listens any more.
    cancel: CancellationToken,
    limits: PlanLimits,
    /// The length of the plan.
    planned_steps: u32,
    /// The place in the plan of the step that started last.
    planned: u32,
    started: u32,
    /// The running step, and then its running sub-step.
    open: Vec<StepNumber>,
    cap: Cap,
    /// For the output or the result file that is being sent.
    mask: Mask,
    /// For the step that finishes next.
    results: Results,
}

impl Recorder {
    pub fn new(
        progress: mpsc::Sender<Progress>,
        cancel: CancellationToken,
        limits: PlanLimits,
        planned_steps: u32,
    ) -> Self {
        let (open, cap) = (Vec::new(), Cap::new(limits.step_log));
        let (planned, started, mask, results) = Default::default();
        Self { progress, cancel, limits, planned_steps, planned, started, open, cap, mask, results }
    }

    pub fn set_mask(&mut self, mask: Mask) {
        self.mask = mask;
    }

    /// For output that is taken apart before it comes here.
    pub fn mask(&self) -> Mask {
        self.mask.fresh()
    }

    pub async fn event(&self, event: Event) {
        self.send(Progress::Event(event)).await;
    }

    pub async fn start_step(&mut self, planned: u32, name: &str) {
        self.planned = planned;
        self.start_sub_step(name).await;
    }

    /// How many sub-steps the running step may open and still leave room for the rest of the plan.
    pub fn room_for_sub_steps(&self) -> u32 {
        let still_to_come = self.planned_steps.saturating_sub(self.planned + 1);
        self.limits.steps.saturating_sub(self.started).saturating_sub(still_to_come)
    }

    pub async fn start_sub_step(&mut self, name: &str) {
        self.end_output().await;
        self.started += 1;
        let start = StepStart {
            number: StepNumber(self.started),
            planned: self.planned,
            parent: self.open.last().copied(),
            name: clip(name, limits::NAME),
            at: Timestamp::now(),
        };
        self.open.push(start.number);
        self.event(Event::StepStarted(start)).await;
    }

    /// Adds to the log of the step that started last.
    pub async fn output(&mut self, bytes: impl Into<Bytes>) {
        let live = self.cap.admit(self.mask.feed(bytes.into()));
        self.send_output(live).await;
    }

    pub fn is_flooded(&self) -> bool {
        self.cap.is_flooded()
    }

    /// Ends the step's output, or its last result file.
    pub async fn start_result_file(&mut self, name: &str) {
        self.end_output().await;
        self.results.files.push(clip(&self.mask.text(name), RESULT_NAME));
    }

    pub async fn result_bytes(&mut self, bytes: Bytes) {
        let shown = self.mask.feed(bytes);
        self.send_result(shown).await;
    }

    pub fn note_on_results(&mut self, mut notes: Vec<String>) {
        if notes.len() > limits::RESULT_NOTES {
            let surplus = notes.drain(limits::RESULT_NOTES - 1..).count();
            notes.push(format!("and {surplus} more notes"));
        }
        let shown = notes.iter().map(|note| clip(&self.mask.text(note), limits::TEXT));
        self.results.notes = shown.collect();
    }

    /// Finishes the running sub-step, or else the running step.
    pub async fn finish(&mut self, finish: Finish) {
        self.end_output().await;
        let Some(number) = self.open.pop() else { return };
        let Finish { outcome, ending, text, links } = finish;
        let ending = match ending {
            Ending::Unable(reason) => Ending::Unable(clip(&self.mask.text(&reason), limits::TEXT)),
            other => other,
        };
        let text = clip(&text, limits::TEXT);
        let end = StepEnd {
            number,
            outcome,
            ending,
            text,
            links,
            results: std::mem::take(&mut self.results),
            at: Timestamp::now(),
        };
        self.event(Event::StepFinished(end)).await;
    }

    async fn end_output(&mut self) {
        let held = self.mask.flush();
        if !self.results.files.is_empty() {
            self.send_result(held).await;
        } else if !held.is_empty() {
            let live = self.cap.admit(held);
            self.send_output(live).await;
        }
        let tail = std::mem::replace(&mut self.cap, Cap::new(self.limits.step_log)).into_tail();
        self.send_output(tail).await;
    }

    async fn send_output(&self, bytes: Bytes) {
        if !bytes.is_empty() {
            self.send(Progress::Output(StepNumber(self.started), bytes)).await;
        }
    }

    /// Stars may be longer than what they stand for, so a piece can outgrow a chunk.
    async fn send_result(&self, mut bytes: Bytes) {
        let (step, file) = (StepNumber(self.started), self.results.files.len() as u32);
        while !bytes.is_empty() {
            let piece = bytes.split_to(bytes.len().min(limits::CHUNK));
            self.send(Progress::ResultFile(step, file, piece)).await;
        }
    }

    async fn send(&self, progress: Progress) {
        if self.progress.send(progress).await.is_err() {
            self.cancel.cancel();
        }
    }
}

/// One line of at most `limit` bytes.
pub fn clip(text: &str, limit: usize) -> String {
    let mut line = text.replace(char::is_control, " ");
    if line.len() > limit {
        line.truncate(line.floor_char_boundary(limit - '…'.len_utf8()));
        line.push('…');
    }
    line
}
