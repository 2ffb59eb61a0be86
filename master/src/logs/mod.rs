//! Builds' output, on disk.
//!
//! A build has two files. `ID.zst` is its chunks as the worker compressed them, one zstd frame after another, so `zstdcat`
//! prints it. `ID.idx` has an entry for each, by step, line and offset, so any part opens with a binary search.
//! In a bucket the two are one: see `packed`.
//!
//! Everything here blocks.

mod index;
mod packed;
mod reader;
mod search;
mod writer;

use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;

use protocol::{BuildId, Chunk, StepNumber};

use crate::folder::shard;
use index::Files;
pub use packed::Source;
pub use reader::{Line, StepLog};
pub use search::{Match, Matches, Needle};
pub use writer::LogWriter;

#[derive(Clone, Debug)]
pub struct Logs {
    dir: PathBuf,
}

/// A step's output, or one of the result files that follow it. Parts are stored in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Part {
    pub step: StepNumber,
    /// 0 for the output.
    pub file: u32,
}

impl Part {
    pub fn output(step: StepNumber) -> Self {
        Self { step, file: 0 }
    }

    fn of(chunk: &Chunk) -> Self {
        Self { step: chunk.step, file: chunk.file }
    }
}

#[derive(Clone, Debug)]
struct Paths {
    dir: PathBuf,
    frames: PathBuf,
    index: PathBuf,
}

impl Logs {
    pub fn new(dir: PathBuf) -> Self {
        Self { dir }
    }

    /// Goes on after the last chunk that is whole.
    pub fn writer(&self, build: BuildId) -> io::Result<LogWriter> {
        LogWriter::open(self.paths(build))
    }

    /// What there is of it so far. A step that printed nothing has an empty log.
    pub fn part(&self, build: BuildId, part: Part) -> io::Result<StepLog> {
        Ok(self.stored_part(build, part)?.unwrap_or_else(StepLog::empty))
    }

    /// Absent if the build has no log here.
    pub fn stored_part(&self, build: BuildId, part: Part) -> io::Result<Option<StepLog>> {
        self.open(build)?.map(|files| StepLog::open(Box::new(files), part)).transpose()
    }

    /// A finished build's log as one file, and its size. Absent if it has none here.
    pub fn pack(&self, build: BuildId) -> io::Result<Option<(u64, impl Read + Send + use<>)>> {
        self.open(build)?.map(packed::pack).transpose()
    }

    /// A part, as a reader whose first read tells if it could not be opened.
    pub fn bytes(&self, build: BuildId, part: Part) -> impl Read + use<> {
        let (log, error) = self
            .part(build, part)
            .map_or_else(|error| (None, Some(Err(error))), |log| (Some(log), None));
        reader::Joined::new(error.into_iter().chain(log.into_iter().flatten()))
    }

    /// The frames, and then the index.
    pub fn files(&self, build: BuildId) -> [PathBuf; 2] {
        let Paths { frames, index, .. } = self.paths(build);
        [frames, index]
    }

    fn open(&self, build: BuildId) -> io::Result<Option<Files>> {
        Files::open(&self.paths(build), File::options().read(true))
    }

    fn paths(&self, build: BuildId) -> Paths {
        let dir = self.dir.join(shard(build).to_string());
        Paths {
            frames: dir.join(format!("{build}.zst")),
            index: dir.join(format!("{build}.idx")),
            dir,
        }
    }
}

#[cfg(test)]
mod tests;
