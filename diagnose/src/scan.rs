//! From bytes to the lines worth reading, much as `grep --context` would choose them.
//!
//! Input is regrouped into blocks at fixed offsets, so nothing can depend on how it was chunked.

use std::sync::Arc;

use memchr::{memchr_iter, memchr2, memrchr, memrchr_iter, memrchr2};

use crate::Rule;
use crate::alarm::{Search, is_alarming};
use crate::line::Line;
use crate::quotation::Quotation;

const BLOCK_BYTES: usize = 64 * 1024;
/// How many lines are read before an alarming one, after it, and at the end of the log.
const CONTEXT_LINES: usize = 60;

pub(crate) trait Reader {
    fn read(&mut self, line: Line);
    /// The last of ninja's progress lines among some that are not read.
    fn skip_to(&mut self, progress: &Line);
    /// Whether it needs every line for now.
    fn is_busy(&self) -> bool;
}

#[derive(Default)]
pub(crate) struct Scanner {
    rules: Arc<[Rule]>,
    /// Skipped lines that may yet be wanted as context, then those not searched so far.
    buffer: Vec<u8>,
    /// Where in the buffer the first line starts that was neither read nor let go.
    unread: usize,
    /// The line feeds in the log before `unread`.
    line_feeds: u64,
    /// The lines read that ended with a carriage return alone.
    returns: u64,
    /// Where in the buffer the first line starts that was not searched.
    searched: usize,
    /// How many bytes at the buffer's end belong to the current block.
    filled: usize,
    /// How many more lines are read for following an alarming one.
    awake: usize,
    /// Bytes from the middle of endless lines.
    dropped: u64,
    quotation: Quotation,
}

impl Scanner {
    pub fn new(rules: Arc<[Rule]>) -> Self {
        Self { rules, ..Self::default() }
    }

    pub fn feed(&mut self, mut bytes: &[u8], reader: &mut impl Reader) {
        while !bytes.is_empty() {
            let (part, rest) = bytes.split_at(bytes.len().min(BLOCK_BYTES - self.filled));
            self.buffer.extend_from_slice(part);
            self.filled += part.len();
            if self.filled == BLOCK_BYTES {
                self.end_block(reader);
            }
            bytes = rest;
        }
    }

    /// Reads the rest, and returns how many bytes were dropped.
    pub fn finish(mut self, reader: &mut impl Reader) -> u64 {
        let buffer = std::mem::take(&mut self.buffer);
        self.scan(&buffer, reader);
        self.keep_context(&buffer, reader);
        self.read_rest(&buffer, reader);
        self.dropped
    }

    fn end_block(&mut self, reader: &mut impl Reader) {
        let mut buffer = std::mem::take(&mut self.buffer);
        let start = buffer.len() - std::mem::take(&mut self.filled);
        let block = &buffer[start..];
        if let Some(last) = memrchr(b'\n', block).or_else(|| memrchr(b'\r', block)) {
            let lines = &buffer[..=start + last];
            self.scan(lines, reader);
            self.keep_context(lines, reader);
            buffer.drain(..self.unread);
            self.searched -= std::mem::take(&mut self.unread);
        } else if start - self.searched >= BLOCK_BYTES {
            buffer.truncate(start);
            self.dropped += BLOCK_BYTES as u64;
        }
        self.buffer = buffer;
    }

    fn scan(&mut self, lines: &[u8], reader: &mut impl Reader) {
        let rules = Arc::clone(&self.rules);
        let mut search = Search::new(lines, &rules);
        while self.searched < lines.len() {
            let from = self.searched;
            if self.awake > 0 || reader.is_busy() {
                self.searched += first_line(&lines[from..]).1;
                self.read_rest(&lines[..self.searched], reader);
            } else if let Some(hit) = search.first_from(from) {
                let start =
                    memrchr2(b'\n', b'\r', &lines[from..hit]).map_or(from, |end| from + end + 1);
                let (text, length) = first_line(&lines[start..]);
                self.searched = start + length;
                if is_alarming(&Line::new(0, text), &rules) {
                    self.keep_context(&lines[..start], reader);
                    self.read_rest(&lines[..self.searched], reader);
                }
            } else {
                self.searched = lines.len();
            }
        }
    }

    /// Lets go of all unread lines but the last few.
    fn keep_context(&mut self, lines: &[u8], reader: &mut impl Reader) {
        let floor = self.unread.max(lines.len().saturating_sub(BLOCK_BYTES));
        let end = memrchr_iter(b'\n', &lines[floor..]).nth(CONTEXT_LINES);
        let start = match end {
            Some(end) => floor + end + 1,
            None if floor > self.unread => floor + first_line(&lines[floor..]).1,
            None => floor,
        };
        if let Some(progress) = last_progress(&lines[self.unread..start]) {
            reader.skip_to(&progress);
        }
        self.line_feeds += memchr_iter(b'\n', &lines[self.unread..start]).count() as u64;
        self.unread = start;
    }

    fn read_rest(&mut self, lines: &[u8], reader: &mut impl Reader) {
        while self.unread < lines.len() {
            let (text, length) = first_line(&lines[self.unread..]);
            let mut line =
                self.quotation.strip(Line::new(self.line_feeds + self.returns + 1, text));
            line.log_line = self.line_feeds + 1;
            line.alarming = is_alarming(&line, &self.rules);
            self.awake = if line.alarming { CONTEXT_LINES } else { self.awake.saturating_sub(1) };
            self.unread += length;
            match lines[self.unread - 1] {
                b'\n' => self.line_feeds += 1,
                _ => self.returns += 1,
            }
            reader.read(line);
        }
    }
}

fn last_progress(lines: &[u8]) -> Option<Line> {
    let opens_counter = |&at: &usize| {
        let digits = lines[at + 1..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        digits > 0 && lines.get(at + 1 + digits) == Some(&b'/')
    };
    let at = memrchr_iter(b'[', lines).find(opens_counter)?;
    let start = memrchr2(b'\n', b'\r', &lines[..at]).map_or(0, |end| end + 1);
    Some(Line::new(0, first_line(&lines[start..]).0)).filter(|line| line.ninja_progress().is_some())
}

/// The first line, and its length with its end.
fn first_line(bytes: &[u8]) -> (&[u8], usize) {
    let (text, rest) = bytes.split_at(memchr2(b'\n', b'\r', bytes).unwrap_or(bytes.len()));
    let end = match rest {
        // What a terminal makes of a Windows program's CRLF.
        [b'\r', b'\r', b'\n', ..] => 3,
        [b'\r', b'\n', ..] => 2,
        [] => 0,
        _ => 1,
    };
    (text, text.len() + end)
}
