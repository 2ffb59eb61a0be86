//! Reads one step's output, whole or by lines.

use std::io::{self, Cursor, Read};
use std::ops::Range;

use super::Part;
use super::index::{Chunks, Entry};
use super::packed::{Packed, Source};

/// Bytes kept of one line when reading by lines.
const LONGEST_LINE: usize = 4_000;

/// Iterates over the output as it stood when it was opened, a chunk at a time.
pub struct StepLog {
    files: Option<Box<dyn Chunks>>,
    /// The entries that are still to be read.
    entries: Range<u64>,
    last: Option<Entry>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Line {
    /// From 1.
    pub number: u64,
    /// Without its line feed.
    pub bytes: Vec<u8>,
    /// The line goes on past `bytes`.
    pub cut: bool,
}

impl StepLog {
    pub fn empty() -> Self {
        Self { files: None, entries: 0..0, last: None }
    }

    pub fn packed(source: impl Source, part: Part) -> io::Result<Self> {
        Self::open(Box::new(Packed::open(source)?), part)
    }

    pub(super) fn open(mut files: Box<dyn Chunks>, part: Part) -> io::Result<Self> {
        let end = files.search(0..files.len()?, &|entry| entry.part <= part)?;
        let start = files.search(0..end, &|entry| entry.part < part)?;
        let last = (start < end).then(|| files.entry(end - 1)).transpose()?;
        Ok(Self { files: Some(files), entries: start..end, last })
    }

    pub fn bytes(&self) -> u64 {
        self.last.map_or(0, |last| last.bytes)
    }

    /// A last line that has no line feed yet counts.
    pub fn total_lines(&self) -> u64 {
        self.last.map_or(0, |last| last.line_feeds + u64::from(last.ends_mid_line))
    }

    pub fn line_feeds(&self) -> u64 {
        self.last.map_or(0, |last| last.line_feeds)
    }

    /// Skips to the chunk with the line feed before this line, and tells in which line that chunk starts.
    pub fn skip_to_line(&mut self, line: u64) -> io::Result<u64> {
        let skipped = self.skip_chunks(|entry| entry.line_feeds + 1 < line)?;
        Ok(skipped.map_or(0, |last| last.line_feeds) + 1)
    }

    /// Skips to the chunk with the byte at this offset, and tells at which offset that chunk starts.
    pub fn skip_to_byte(&mut self, offset: u64) -> io::Result<u64> {
        Ok(self.skip_chunks(|entry| entry.bytes <= offset)?.map_or(0, |last| last.bytes))
    }

    /// Gives the last one that it skipped. Nothing may have been read yet.
    fn skip_chunks(&mut self, before: impl Fn(&Entry) -> bool) -> io::Result<Option<Entry>> {
        let Some(files) = &mut self.files else { return Ok(None) };
        let position = files.search(self.entries.clone(), &before)?;
        let skipped = position > std::mem::replace(&mut self.entries.start, position);
        skipped.then(|| files.entry(position - 1)).transpose()
    }

    /// The lines with these numbers, as far as there are any.
    pub fn lines(mut self, wanted: Range<u64>) -> io::Result<Vec<Line>> {
        let (mut lines, mut number) = (Vec::new(), self.skip_to_line(wanted.start)?);
        let Some(files) = &mut self.files else { return Ok(lines) };
        let mut position = self.entries.start;

        while position < self.entries.end && number < wanted.end {
            let entry = files.entry(position)?;
            for piece in files.output(&entry)?.split_inclusive(|&byte| byte == b'\n') {
                if wanted.contains(&number) {
                    extend(&mut lines, number, piece.strip_suffix(b"\n").unwrap_or(piece));
                }
                number += u64::from(piece.ends_with(b"\n"));
            }
            position += 1;
            if lines.last().is_some_and(|line| line.number == number && line.cut) {
                position =
                    files.search(position..self.entries.end, &|entry| entry.line_feeds < number)?;
            }
        }
        Ok(lines)
    }
}

fn extend(lines: &mut Vec<Line>, number: u64, piece: &[u8]) {
    let unfinished = lines.pop_if(|line| line.number == number);
    let mut line = unfinished.unwrap_or(Line { number, bytes: Vec::new(), cut: false });
    let room = LONGEST_LINE - line.bytes.len();
    line.bytes.extend_from_slice(&piece[..piece.len().min(room)]);
    line.cut |= piece.len() > room;
    lines.push(line);
}

impl Iterator for StepLog {
    type Item = io::Result<Vec<u8>>;

    fn next(&mut self) -> Option<Self::Item> {
        let (files, position) = (self.files.as_mut()?, self.entries.next()?);
        Some(files.entry(position).and_then(|entry| files.output(&entry)))
    }
}

/// Reads chunks as one stream of bytes.
pub struct Joined<I> {
    chunks: I,
    current: Cursor<Vec<u8>>,
}

impl<I> Joined<I> {
    pub fn new(chunks: I) -> Self {
        Self { chunks, current: Cursor::default() }
    }
}

impl<I: Iterator<Item = io::Result<Vec<u8>>>> Read for Joined<I> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current.position() == self.current.get_ref().len() as u64 {
            self.current = Cursor::new(self.chunks.next().transpose()?.unwrap_or_default());
        }
        self.current.read(buffer)
    }
}
