//! Reads an object from a thread that may block, in few requests.
//!
//! A jump costs one small request. Reading on from there asks for ever more, and takes it only as it is needed.

use std::io::{self, ErrorKind};
use std::ops::Range;

use bytes::{Buf, Bytes, BytesMut};
use futures_util::TryStreamExt;
use tokio::runtime::Handle;

use super::bucket::{BucketError, Object, Pieces};
use crate::logs::Source;

/// Bytes asked for after a jump. They are all taken, so that the connection can be used again.
const FIRST: u64 = 128 << 10;
const GROWTH: u64 = 16;

pub struct Cursor {
    object: Object,
    size: u64,
    /// The object's last bytes: a log's summary, or all of a small one.
    tail: Bytes,
    run: Option<Run>,
    runtime: Handle,
}

/// What has been read since the last jump.
#[derive(Default)]
struct Run {
    held: BytesMut,
    /// Where `held` starts.
    start: u64,
    /// What the latest request asked for, and the rest of its answer.
    asked: Range<u64>,
    answer: Option<Pieces>,
}

impl Cursor {
    pub async fn open(object: Object) -> Result<Self, BucketError> {
        let (size, tail) = object.tail(FIRST).await?;
        Ok(Self { object, size, tail, run: None, runtime: Handle::current() })
    }
}

impl Clone for Cursor {
    fn clone(&self) -> Self {
        let Self { object, size, tail, runtime, .. } = self;
        let (object, tail, runtime) = (object.clone(), tail.clone(), runtime.clone());
        Self { object, size: *size, tail, run: None, runtime }
    }
}

impl Source for Cursor {
    fn size(&self) -> u64 {
        self.size
    }

    fn read(&mut self, range: Range<u64>) -> io::Result<Vec<u8>> {
        if range.end > self.size {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        let length = (range.end - range.start) as usize;
        let tail_start = self.size.saturating_sub(self.tail.len() as u64);
        if let Some(offset) = range.start.checked_sub(tail_start) {
            return Ok(self.tail[offset as usize..][..length].to_vec());
        }

        let run = self.run.take().filter(|run| (run.start..=run.end()).contains(&range.start));
        let mut run = run.unwrap_or(Run { start: range.start, ..Run::default() });
        run.held.advance((range.start - run.start) as usize);
        run.start = range.start;
        if run.end() < range.end {
            // As a task, which a shutdown cancels. Run here, its timers would panic.
            let task = self.runtime.spawn(run.reach(range.end, self.object.clone(), self.size));
            run = self.runtime.block_on(task)?.map_err(io::Error::other)?;
        }
        Ok(self.run.insert(run).held[..length].to_vec())
    }
}

impl Run {
    fn end(&self) -> u64 {
        self.start + self.held.len() as u64
    }

    async fn reach(
        mut self,
        mut goal: u64,
        object: Object,
        size: u64,
    ) -> Result<Self, BucketError> {
        while self.end() < goal {
            let Some(answer) = &mut self.answer else {
                let (from, last) = (self.end(), self.asked.end - self.asked.start);
                self.asked = from..(from + FIRST.max(last * GROWTH)).max(goal).min(size);
                goal = goal.max(self.asked.end.min(from + FIRST));
                self.answer = Some(object.read(self.asked.clone()).await?);
                continue;
            };
            match answer.try_next().await? {
                Some(piece) => self.held.extend_from_slice(&piece),
                None => self.answer = None,
            }
        }
        Ok(self)
    }
}
