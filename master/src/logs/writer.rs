//! Appends a running build's chunks.

use std::fs::File;
use std::io;

use protocol::Chunk;

use super::index::{Chunks, Entry, Files, decompress};
use super::{Part, Paths};

pub struct LogWriter {
    paths: Paths,
    /// Made with the first chunk, so that a silent build costs no file and no sync.
    files: Option<Files>,
    chunks: u64,
    last: Option<Entry>,
}

impl LogWriter {
    pub(super) fn open(paths: Paths) -> io::Result<Self> {
        let files = Files::open(&paths, File::options().read(true).append(true))?;
        let mut writer = Self { paths, files, chunks: 0, last: None };
        if let Some(files) = &mut writer.files {
            // A crash or a full disk may have torn the end of either file. The worker sends that part again.
            for position in (0..files.len()?).rev() {
                let entry = files.entry(position)?;
                if files.output(&entry).is_ok() {
                    (writer.chunks, writer.last) = (position + 1, Some(entry));
                    break;
                }
            }
            files.truncate(writer.chunks, writer.last.map_or(0, |last| last.frame_end))?;
        }
        Ok(writer)
    }

    pub fn chunks(&self) -> u64 {
        self.chunks
    }

    /// Bytes stored of the part that `chunk` belongs to.
    pub fn bytes_before(&self, chunk: &Chunk) -> u64 {
        self.last_of_part(chunk).map_or(0, |last| last.bytes)
    }

    /// The output in `chunk`, or why it cannot follow what is stored.
    pub fn unpack(&self, chunk: &Chunk) -> Result<Vec<u8>, String> {
        if self.last.is_some_and(|last| last.part > Part::of(chunk)) {
            return Err(format!("output of step {} came out of order", chunk.step));
        }
        decompress(&chunk.zstd)
            .map_err(|error| format!("a chunk of output cannot be read: {error}"))
    }

    /// `output` is what [`unpack`](Self::unpack) gave.
    pub fn append(&mut self, chunk: &Chunk, output: &[u8]) -> io::Result<()> {
        let frame_start = self.last.map_or(0, |last| last.frame_end);
        let line_feeds = memchr::memchr_iter(b'\n', output).count() as u64;
        let entry = Entry {
            part: Part::of(chunk),
            frame_start,
            frame_end: frame_start + chunk.zstd.len() as u64,
            bytes: self.bytes_before(chunk) + output.len() as u64,
            line_feeds: self.last_of_part(chunk).map_or(0, |last| last.line_feeds) + line_feeds,
            ends_mid_line: !output.ends_with(b"\n"),
        };
        let files = match &mut self.files {
            Some(files) => files,
            None => self.files.insert(Files::create(&self.paths)?),
        };
        files.append(&entry, &chunk.zstd)?;
        (self.chunks, self.last) = (self.chunks + 1, Some(entry));
        Ok(())
    }

    /// Makes the log survive a power cut. Until then the worker's journal does.
    pub fn sync(&self) -> io::Result<()> {
        let Some(files) = &self.files else { return Ok(()) };
        files.sync()?;
        if cfg!(unix) { File::open(&self.paths.dir)?.sync_all() } else { Ok(()) }
    }

    fn last_of_part(&self, chunk: &Chunk) -> Option<Entry> {
        self.last.filter(|last| last.part == Part::of(chunk))
    }
}
