//! A finished log as one file, for a place where each read is dear.
//!
//! It is the frames, and then a skippable frame, so `zstdcat` still prints it. That one holds the index, a summary with
//! the last entry of each whole block of the index, and a trailer. So a search reads the summary and one block.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Cursor, ErrorKind, Read, Seek};
use std::ops::Range;

use bytes::{Buf, BufMut};

use super::index::{Chunks, ENTRY_SIZE, Entry, Files, bisect};

/// Entries in a block.
const BLOCK: u64 = 1_024;
const BLOCKS_HELD: usize = 4;
/// RFC 8878, section 3.1.2. The frame's size follows it.
const SKIPPABLE: u32 = 0x184D_2A50;
/// Ends the trailer, after the number of entries.
const VERSION: &[u8] = b"BWLOG001";
const TRAILER_SIZE: u64 = 16;

/// Reads a packed log. A clone reads the same one, from a place of its own.
pub trait Source: Clone + Send + 'static {
    fn size(&self) -> u64;

    /// The whole range, or an error.
    fn read(&mut self, range: Range<u64>) -> io::Result<Vec<u8>>;
}

pub struct Packed<S> {
    frames: S,
    index: S,
    index_start: u64,
    entries: u64,
    summary: Vec<Entry>,
    /// The latest ones read, by number.
    blocks: VecDeque<(u64, Vec<Entry>)>,
}

/// Gives its size too.
pub fn pack(mut files: Files) -> io::Result<(u64, impl Read + Send + use<>)> {
    let entries = files.len()?;
    let mut end = Vec::new();
    for block in 1..=entries / BLOCK {
        end.extend(files.entry(block * BLOCK - 1)?.encode());
    }
    end.put_u64(entries);
    end.extend(VERSION);

    let index_size = entries * ENTRY_SIZE;
    let skipped = u32::try_from(index_size + end.len() as u64).map_err(io::Error::other)?;
    let header = [SKIPPABLE, skipped].map(u32::to_le_bytes).concat();
    let frames_size = files.frames.metadata()?.len();
    let size = frames_size + header.len() as u64 + u64::from(skipped);
    let from_start = |mut file: File, size| file.rewind().map(|()| file.take(size));
    let frames = from_start(files.frames, frames_size)?;
    let index = from_start(files.index, index_size)?;
    Ok((size, frames.chain(Cursor::new(header)).chain(index).chain(Cursor::new(end))))
}

impl<S: Source> Packed<S> {
    pub fn open(mut source: S) -> io::Result<Self> {
        let foreign = || io::Error::new(ErrorKind::InvalidData, "it does not end as a log does");
        let summary_end = source.size().checked_sub(TRAILER_SIZE).ok_or_else(foreign)?;
        let trailer = source.read(summary_end..source.size())?;
        let entries = trailer.strip_suffix(VERSION).ok_or_else(foreign)?.get_u64();
        let before = |end: u64, entries: u64| end.checked_sub(entries.checked_mul(ENTRY_SIZE)?);
        let summary_start = before(summary_end, entries / BLOCK).ok_or_else(foreign)?;
        Ok(Self {
            index_start: before(summary_start, entries).ok_or_else(foreign)?,
            entries,
            summary: decode(&source.read(summary_start..summary_end)?),
            blocks: VecDeque::new(),
            frames: source.clone(),
            index: source,
        })
    }

    fn block(&mut self, number: u64) -> io::Result<&[Entry]> {
        if let Some(held) = self.blocks.iter().position(|(held, _)| *held == number) {
            return Ok(&self.blocks[held].1);
        }
        let start_of = |block: u64| self.index_start + self.entries.min(block * BLOCK) * ENTRY_SIZE;
        let entries = decode(&self.index.read(start_of(number)..start_of(number + 1))?);
        self.blocks.truncate(BLOCKS_HELD - 1);
        self.blocks.push_front((number, entries));
        Ok(&self.blocks[0].1)
    }
}

impl<S: Source> Chunks for Packed<S> {
    fn len(&self) -> io::Result<u64> {
        Ok(self.entries)
    }

    fn entry(&mut self, position: u64) -> io::Result<Entry> {
        let entry = self.block(position / BLOCK)?.get((position % BLOCK) as usize);
        entry.copied().ok_or(ErrorKind::UnexpectedEof.into())
    }

    fn frame(&mut self, range: Range<u64>) -> io::Result<Vec<u8>> {
        self.frames.read(range)
    }

    fn search(&mut self, range: Range<u64>, before: &dyn Fn(&Entry) -> bool) -> io::Result<u64> {
        // The blocks that end within the range.
        let (first, end) = (range.start / BLOCK, range.end / BLOCK);
        let ends = self.summary.get(first as usize..end as usize).unwrap_or_default();
        let block = first + ends.partition_point(before) as u64;
        bisect(self, range.start.max(block * BLOCK)..range.end.min((block + 1) * BLOCK), before)
    }
}

fn decode(entries: &[u8]) -> Vec<Entry> {
    entries.as_chunks().0.iter().map(Entry::decode).collect()
}
