//! Gathers a build's progress into chunks, compresses them and appends them.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use protocol::{Event, StepNumber, limits};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, timeout_at};
use zstd::bulk::Compressor;

use super::{End, Extent, format};
use crate::files::blocking;
use crate::recorder::Progress;

/// How long output waits for more to share its chunk.
const GATHER: Duration = Duration::from_millis(10);
/// Steps that start within this long of one another share a write, and so a message and a transaction.
const PACE: Duration = Duration::from_millis(50);
/// Logs shrink nearly as much at zstd's fastest ordinary level as at its default.
const LEVEL: i32 = 1;

pub struct Writer {
    path: PathBuf,
    extent: watch::Sender<Extent>,
}

impl Writer {
    pub(super) fn new(path: PathBuf, extent: watch::Sender<Extent>) -> Self {
        Self { path, extent }
    }

    /// Writes until `progress` closes or the disk refuses. The error is a sentence for the user.
    pub async fn record(&self, mut progress: mpsc::Receiver<Progress>) -> Result<(), String> {
        let (mut open, mut next_steps) = (None, Instant::now());
        while let Some(batch) = Batch::gather(&mut progress, next_steps).await {
            if batch.starts_a_step() {
                next_steps = Instant::now() + PACE;
            }
            let path = self.path.clone();
            let appended = blocking(move || {
                let mut file = open.map_or_else(|| Appender::create(path), Ok)?;
                file.append(batch).map(|()| file)
            });
            let file = appended.await.map_err(|error| {
                format!("the worker cannot write its journal {}: {error}", self.path.display())
            })?;
            self.extent.send_modify(|extent| extent.length = file.length);
            open = Some(file);
        }
        Ok(())
    }

    /// If the journal lacks the build's last event, its readers end the build as interrupted for this reason.
    pub fn cut_short(self, reason: String) {
        self.extent.send_modify(|extent| extent.end = Some(End { reason, at: Timestamp::now() }));
    }
}

/// When this must be written. `next_steps` is [`PACE`] after the last write that started a step.
pub(super) fn due(progress: &Progress, now: Instant, next_steps: Instant) -> Instant {
    match progress {
        Progress::Output(..) | Progress::ResultFile(..) => now + GATHER,
        // Another event is about to follow.
        Progress::Event(Event::BuildStarted { .. } | Event::StepFinished(_)) => {
            next_steps.max(now + GATHER)
        }
        Progress::Event(Event::StepStarted(_)) => next_steps.max(now),
        Progress::Event(Event::BuildFinished { .. }) => now,
    }
}

enum Entry {
    Event(Event),
    /// At most [`limits::CHUNK`] bytes of a step's output (0) or of one of its result files.
    Output(StepNumber, u32, Vec<u8>),
}

/// What goes to the disk in one write.
#[derive(Default)]
struct Batch {
    entries: Vec<Entry>,
    output: usize,
}

impl Batch {
    /// With one more read from a pipe, this much output still makes one chunk.
    const FULL: usize = limits::CHUNK - (128 << 10);
    const MAX_ENTRIES: usize = 256;

    /// Takes what comes until one of its entries is due, and whatever else is waiting by then.
    async fn gather(progress: &mut mpsc::Receiver<Progress>, next_steps: Instant) -> Option<Self> {
        let (mut batch, first) = (Self::default(), progress.recv().await?);
        let mut until = due(&first, Instant::now(), next_steps);
        batch.add(first);
        while batch.output < Self::FULL && batch.entries.len() < Self::MAX_ENTRIES {
            let next = if until <= Instant::now() {
                progress.try_recv().ok()
            } else {
                timeout_at(until, progress.recv()).await.ok().flatten()
            };
            let Some(next) = next else { break };
            until = until.min(due(&next, Instant::now(), next_steps));
            batch.add(next);
        }
        Some(batch)
    }

    fn starts_a_step(&self) -> bool {
        self.entries.iter().any(|entry| matches!(entry, Entry::Event(Event::StepStarted(_))))
    }

    fn add(&mut self, progress: Progress) {
        match progress {
            Progress::Event(event) => self.entries.push(Entry::Event(event)),
            Progress::Output(step, bytes) => self.add_output(step, 0, &bytes),
            Progress::ResultFile(step, file, bytes) => self.add_output(step, file, &bytes),
        }
    }

    fn add_output(&mut self, step: StepNumber, file: u32, bytes: &[u8]) {
        self.output += bytes.len();
        for piece in bytes.chunks(limits::CHUNK) {
            match self.entries.last_mut() {
                Some(Entry::Output(last_step, last_file, chunk))
                    if (*last_step, *last_file) == (step, file)
                        && chunk.len() + piece.len() <= limits::CHUNK =>
                {
                    chunk.extend_from_slice(piece);
                }
                _ => self.entries.push(Entry::Output(step, file, piece.to_vec())),
            }
        }
    }
}

struct Appender {
    file: File,
    length: u64,
    compressor: Compressor<'static>,
    // Kept between writes. Allocated anew, they would swell the heap of every thread in the pool.
    frame: Vec<u8>,
    records: Vec<u8>,
}

impl Appender {
    fn create(path: PathBuf) -> io::Result<Self> {
        let mut file = File::create_new(path)?;
        file.write_all(format::HEADER)?;
        let (length, compressor) = (format::HEADER.len() as u64, Compressor::new(LEVEL)?);
        Ok(Self { file, length, compressor, frame: Vec::new(), records: Vec::new() })
    }

    fn append(&mut self, batch: Batch) -> io::Result<()> {
        let Self { file, length, compressor, frame, records } = self;
        records.clear();
        for entry in batch.entries {
            match entry {
                Entry::Event(event) => format::put_event(records, &event)?,
                Entry::Output(step, file, output) => {
                    frame.clear();
                    frame.reserve(zstd::zstd_safe::compress_bound(output.len()));
                    compressor.compress_to_buffer(&output, frame)?;
                    format::put_chunk(records, step, file, frame);
                }
            }
        }
        // After a restart, the journal must hold no more than readers were told of.
        file.write_all(records).inspect_err(|_| drop(file.set_len(*length)))?;
        *length += records.len() as u64;
        Ok(())
    }
}
