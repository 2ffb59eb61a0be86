//! The format of a build's two files.

use std::cell::RefCell;
use std::fs::{File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;

use bytes::{Buf, BufMut};
use protocol::{StepNumber, limits};
use zstd::bulk::Decompressor;

use super::{Part, Paths};

/// Where a chunk is. On disk its fields follow one another, big-endian.
#[derive(Clone, Copy, Debug)]
pub struct Entry {
    pub part: Part,
    /// Where its frame starts and ends in the file of frames.
    pub frame_start: u64,
    pub frame_end: u64,
    /// The part's bytes and line feeds, up to the end of this chunk.
    pub bytes: u64,
    pub line_feeds: u64,
    pub ends_mid_line: bool,
}

pub const ENTRY_SIZE: u64 = 41;

type Encoded = [u8; ENTRY_SIZE as usize];

/// A build's frames and their index, wherever they are.
pub trait Chunks: Send {
    /// Whole entries.
    fn len(&self) -> io::Result<u64>;

    fn entry(&mut self, position: u64) -> io::Result<Entry>;

    fn frame(&mut self, range: Range<u64>) -> io::Result<Vec<u8>>;

    /// The first position in `range` whose entry is not `before`, as in [`slice::partition_point`].
    fn search(&mut self, range: Range<u64>, before: &dyn Fn(&Entry) -> bool) -> io::Result<u64> {
        bisect(self, range, before)
    }

    fn output(&mut self, entry: &Entry) -> io::Result<Vec<u8>> {
        let size = entry.frame_end.checked_sub(entry.frame_start);
        if size.is_none_or(|size| size > limits::FROM_WORKER as u64) {
            return Err(io::ErrorKind::InvalidData.into());
        }
        decompress(&self.frame(entry.frame_start..entry.frame_end)?)
    }
}

pub struct Files {
    pub(super) frames: File,
    pub(super) index: File,
}

impl Entry {
    pub fn decode(encoded: &Encoded) -> Self {
        let mut fields = encoded.as_slice();
        Self {
            part: Part { step: StepNumber(fields.get_u32()), file: fields.get_u32() },
            frame_start: fields.get_u64(),
            frame_end: fields.get_u64(),
            bytes: fields.get_u64(),
            line_feeds: fields.get_u64(),
            ends_mid_line: fields.get_u8() != 0,
        }
    }

    pub fn encode(&self) -> Encoded {
        let mut encoded = [0; _];
        let mut fields = encoded.as_mut_slice();
        fields.put_u32(self.part.step.0);
        fields.put_u32(self.part.file);
        fields.put_u64(self.frame_start);
        fields.put_u64(self.frame_end);
        fields.put_u64(self.bytes);
        fields.put_u64(self.line_feeds);
        fields.put_u8(self.ends_mid_line.into());
        encoded
    }
}

impl Files {
    /// Absent if nothing was ever written.
    pub fn open(paths: &Paths, options: &OpenOptions) -> io::Result<Option<Self>> {
        let open = || {
            Ok::<_, io::Error>(Self {
                frames: options.open(&paths.frames)?,
                index: options.open(&paths.index)?,
            })
        };
        match open() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            other => other.map(Some),
        }
    }

    pub fn create(paths: &Paths) -> io::Result<Self> {
        std::fs::create_dir_all(&paths.dir)?;
        Ok(Self { frames: File::create(&paths.frames)?, index: File::create(&paths.index)? })
    }

    /// The frame goes first, so that a reader never finds an entry without it.
    pub fn append(&mut self, entry: &Entry, frame: &[u8]) -> io::Result<()> {
        self.frames.write_all(frame)?;
        self.index.write_all(&entry.encode())
    }

    pub fn truncate(&mut self, entries: u64, frame_end: u64) -> io::Result<()> {
        self.index.set_len(entries * ENTRY_SIZE)?;
        self.frames.set_len(frame_end)
    }

    pub fn sync(&self) -> io::Result<()> {
        self.frames.sync_data()?;
        self.index.sync_data()
    }
}

impl Chunks for Files {
    fn len(&self) -> io::Result<u64> {
        Ok(self.index.metadata()?.len() / ENTRY_SIZE)
    }

    fn entry(&mut self, position: u64) -> io::Result<Entry> {
        let mut encoded: Encoded = [0; _];
        self.index.seek(SeekFrom::Start(position * ENTRY_SIZE))?;
        self.index.read_exact(&mut encoded)?;
        Ok(Entry::decode(&encoded))
    }

    fn frame(&mut self, range: Range<u64>) -> io::Result<Vec<u8>> {
        let mut frame = vec![0; (range.end - range.start) as usize];
        self.frames.seek(SeekFrom::Start(range.start))?;
        self.frames.read_exact(&mut frame)?;
        Ok(frame)
    }
}

pub fn bisect(
    chunks: &mut (impl Chunks + ?Sized),
    mut range: Range<u64>,
    before: &dyn Fn(&Entry) -> bool,
) -> io::Result<u64> {
    while !range.is_empty() {
        let middle = range.start.midpoint(range.end);
        if before(&chunks.entry(middle)?) { range.start = middle + 1 } else { range.end = middle }
    }
    Ok(range.start)
}

/// Fails on a frame that holds nothing, or more than a chunk may.
pub fn decompress(frame: &[u8]) -> io::Result<Vec<u8>> {
    // A live log's chunks are small, and to make a decompressor costs more than to unpack one.
    thread_local!(static UNPACKER: RefCell<Decompressor<'static>> = RefCell::default());
    let output = UNPACKER.with_borrow_mut(|unpacker| unpacker.decompress(frame, limits::CHUNK))?;
    if output.is_empty() {
        Err(io::Error::new(io::ErrorKind::InvalidData, "an empty chunk"))
    } else {
        Ok(output)
    }
}
