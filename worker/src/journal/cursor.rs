//! Follows a journal, and turns what the coordinator lacks into messages.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use jiff::Timestamp;
use protocol::{
    BuildEnding, Ending, Event, Held, Outcome, StepEnd, StepNumber, StepOutcome, ToCoordinator,
    limits,
};

use super::format::{self, Record};
use super::{End, Journal};
use crate::files::blocking;
use crate::recorder::clip;

/// A read stops at the first record that ends past this many bytes.
const BATCH: u64 = 256 << 10;

pub struct Cursor {
    journal: Journal,
    /// What the coordinator had when this cursor was made.
    held: Held,
    /// What lies before `offset`.
    passed: Held,
    offset: u64,
    open_steps: Vec<StepNumber>,
    finished: bool,
}

impl Cursor {
    pub fn new(journal: Journal, held: Held) -> Self {
        let passed = Held::default();
        Self { journal, held, passed, offset: 0, open_steps: Vec::new(), finished: false }
    }

    /// Waits for the next messages, of which there may be none. `None` follows `BuildFinished`.
    pub async fn next(&mut self) -> Option<Vec<ToCoordinator>> {
        if self.finished {
            return None;
        }
        let offset = self.offset;
        let _ = self.journal.extent.wait_for(|it| it.length > offset || it.end.is_some()).await;
        let extent = self.journal.extent.borrow().clone();
        let now = |reason| End { reason, at: Timestamp::now() };
        if extent.length <= offset {
            let end =
                extent.end.unwrap_or_else(|| now("the worker lost track of the build".into()));
            return Some(self.close(&end));
        }

        let path = self.journal.path.clone();
        let (records, result) = blocking(move || {
            let mut records = Vec::new();
            let result = read(&path, offset, extent.length, &mut records);
            (records, result)
        })
        .await;
        let mut messages: Vec<_> = records.into_iter().filter_map(|it| self.pass(it)).collect();
        match result {
            Ok(offset) => self.offset = offset,
            Err(_) if self.finished => {}
            Err(error) => {
                let unreadable = || now(format!("the worker cannot read its journal: {error}"));
                messages.extend(self.close(&extent.end.unwrap_or_else(unreadable)));
            }
        }
        Some(messages)
    }

    /// Counts a record, and returns its message unless the coordinator has it.
    fn pass(&mut self, record: Record) -> Option<ToCoordinator> {
        let build = self.journal.build;
        match record {
            Record::Chunk(chunk) => {
                let index = self.passed.chunks;
                self.passed.chunks += 1;
                (index >= self.held.chunks).then_some(ToCoordinator::Output { build, index, chunk })
            }
            Record::Event(event) => {
                match &event {
                    Event::BuildStarted { .. } => {}
                    Event::StepStarted(start) => self.open_steps.push(start.number),
                    Event::StepFinished(end) => self.open_steps.retain(|&open| open != end.number),
                    Event::BuildFinished { .. } => self.finished = true,
                }
                let index = self.passed.events;
                self.passed.events += 1;
                (index >= self.held.events).then_some(ToCoordinator::Event { build, index, event })
            }
        }
    }

    /// The events that end a journal that was cut short.
    fn close(&mut self, end: &End) -> Vec<ToCoordinator> {
        let reason = clip(&end.reason, limits::TEXT);
        let mut events = Vec::new();
        if self.held.events > self.passed.events {
            // A power cut took events that were already sent, so only the coordinator knows which steps are open.
            self.passed.events = self.held.events;
            self.open_steps.clear();
        } else if self.passed.events == 0 {
            events.push(Event::BuildStarted { workspace: String::new() });
        }
        events.extend(self.open_steps.iter().rev().map(|&number| {
            Event::StepFinished(StepEnd {
                number,
                outcome: StepOutcome::Error,
                ending: Ending::Unable(reason.clone()),
                text: String::new(),
                links: Vec::new(),
                results: Default::default(),
                at: end.at,
            })
        }));
        let ending = BuildEnding::Interrupted(reason);
        events.push(Event::BuildFinished { outcome: Outcome::Error, ending, started_clean: None });
        events.into_iter().filter_map(|event| self.pass(Record::Event(event))).collect()
    }
}

/// Reads a batch that starts at `from` and stays below `limit`, and returns where it ends.
fn read(path: &Path, from: u64, limit: u64, records: &mut Vec<Record>) -> io::Result<u64> {
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(from))?;
    let mut input = BufReader::new(file.take(limit - from));
    let mut offset = if from == 0 { format::read_header(&mut input)? } else { from };
    while offset < limit.min(from + BATCH) {
        let (record, length) = format::read_record(&mut input)?;
        records.push(record);
        offset += length;
    }
    Ok(offset)
}
