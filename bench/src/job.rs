//! A build that only pretends to run: it makes up its events and its output, and keeps them as a journal would.

use std::fmt::Write;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use protocol::{
    BuildEnding, BuildId, Chunk, Ending, Event, Held, Outcome, Plan, Results, StepEnd, StepNumber,
    StepOutcome, StepStart, ToCoordinator,
};

/// Each brings a chunk of output, which makes 10 kB a second.
pub const TICK: Duration = Duration::from_millis(100);
const BYTES_A_TICK: usize = 1_000;
/// A build takes from 20 to 60 seconds.
const TICKS_A_STEP: std::ops::Range<u32> = 25..75;
const FAILS_ONE_IN: i64 = 20;
/// The builder whose last step prints 100 MB at once.
pub const LOUD_BUILDER: &str = "builder-249";
const LOUD_CHUNKS: usize = 100;

/// Bytes, by all builds. A worker that the coordinator holds up skips ticks, and this then grows more slowly.
pub static PRINTED: AtomicUsize = AtomicUsize::new(0);

pub struct Job {
    pub plan: Box<Plan>,
    journal: Vec<ToCoordinator>,
    written: Held,
    /// What the coordinator said that it holds, and how far it has been sent the journal since. Absent without a link.
    cursor: Option<(Held, usize)>,
    ticks: u32,
    ticks_a_step: u32,
    pub truth: Truth,
}

/// What the coordinator has to end up with.
#[derive(Clone, Default)]
pub struct Truth {
    pub outcome: Option<Outcome>,
    /// Of each step.
    pub checksums: Vec<crc32fast::Hasher>,
}

impl Job {
    pub fn new(plan: Box<Plan>) -> Self {
        let ticks_a_step = fastrand::Rng::with_seed(plan.build.0 as u64).u32(TICKS_A_STEP);
        let (journal, written, truth) = Default::default();
        let cursor = Some((written, 0));
        let mut job = Self { plan, journal, written, cursor, ticks: 0, ticks_a_step, truth };
        job.tell(Event::BuildStarted { workspace: "/work".to_owned() });
        job.start_step();
        job
    }

    pub fn id(&self) -> BuildId {
        self.plan.build
    }

    pub fn tick(&mut self) -> Result<()> {
        if self.truth.outcome.is_some() {
            return Ok(());
        }
        self.ticks += 1;
        self.print(&self.lines(BYTES_A_TICK)?)?;
        let is_loud = self.plan.workspace.to_string().contains(LOUD_BUILDER);
        if !is_loud && !self.ticks.is_multiple_of(self.ticks_a_step) {
            return Ok(());
        }
        if self.truth.checksums.len() < self.plan.steps.len() {
            self.finish_step(StepOutcome::Passed, 0);
            self.start_step();
            return Ok(());
        }
        if is_loud {
            let megabyte = self.lines(1_000_000)?;
            (0..LOUD_CHUNKS).try_for_each(|_| self.print(&megabyte))?;
        }
        self.finish(!is_loud && self.id().0 % FAILS_ONE_IN == 0)
    }

    /// With none, the link is gone.
    pub fn resume(&mut self, held: Option<Held>) {
        self.cursor = held.map(|held| (held, 0));
    }

    pub fn unsent(&mut self) -> Vec<ToCoordinator> {
        let Some((held, sent)) = &mut self.cursor else { return Vec::new() };
        let is_new = |message: &&ToCoordinator| match message {
            ToCoordinator::Output { index, .. } => *index >= held.chunks,
            ToCoordinator::Event { index, .. } => *index >= held.events,
            _ => true,
        };
        let from = std::mem::replace(sent, self.journal.len());
        self.journal[from..].iter().filter(is_new).cloned().collect()
    }

    fn lines(&self, bytes: usize) -> Result<String> {
        let (mut text, mut random) = (String::new(), fastrand::Rng::with_seed(self.ticks.into()));
        while text.len() < bytes {
            let (action, file) = (random.u32(1000..7000), random.u32(..));
            writeln!(
                text,
                "[{action}/7000] Building CXX object lib/CodeGen/CMakeFiles/LLVMCodeGen.dir/SelectionDAG/{file:08x}.cpp.o"
            )?;
        }
        Ok(text)
    }

    fn finish(&mut self, fails: bool) -> Result<()> {
        let outcome = if fails {
            self.print(&format!("llvm/file-1.cpp:3:7: error: no member named 'm{}'\n", self.id()))?;
            self.finish_step(StepOutcome::Failed, 1);
            Outcome::Failed
        } else {
            self.finish_step(StepOutcome::Passed, 0);
            Outcome::Passed
        };
        self.tell(Event::BuildFinished {
            outcome,
            ending: BuildEnding::Done,
            started_clean: Some(true),
        });
        self.truth.outcome = Some(outcome);
        Ok(())
    }

    fn step(&self) -> StepNumber {
        StepNumber(self.truth.checksums.len() as u32)
    }

    fn start_step(&mut self) {
        let planned = self.step().0;
        self.truth.checksums.push(crc32fast::Hasher::new());
        let (number, name) = (self.step(), self.plan.steps[planned as usize].name.clone());
        let at = Timestamp::now();
        self.tell(Event::StepStarted(StepStart { number, planned, parent: None, name, at }));
    }

    fn finish_step(&mut self, outcome: StepOutcome, exit_code: i32) {
        self.tell(Event::StepFinished(StepEnd {
            number: self.step(),
            outcome,
            ending: Ending::Exited(exit_code),
            text: String::new(),
            links: Vec::new(),
            results: Results::default(),
            at: Timestamp::now(),
        }));
    }

    fn tell(&mut self, event: Event) {
        let (build, index) = (self.id(), self.written.events);
        self.journal.push(ToCoordinator::Event { build, index, event });
        self.written.events += 1;
    }

    fn print(&mut self, text: &str) -> Result<()> {
        if let Some(checksum) = self.truth.checksums.last_mut() {
            checksum.update(text.as_bytes());
        }
        PRINTED.fetch_add(text.len(), Relaxed);
        let zstd = zstd::bulk::compress(text.as_bytes(), 1)?.into();
        let (build, index) = (self.id(), self.written.chunks);
        let chunk = Chunk { step: self.step(), file: 0, zstd };
        self.journal.push(ToCoordinator::Output { build, index, chunk });
        self.written.chunks += 1;
        Ok(())
    }
}
