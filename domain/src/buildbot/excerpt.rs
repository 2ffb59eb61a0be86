//! Lines of a log as `/contents` has them.

use std::ops::Range;

/// Turns chunks of output into text in which each line has a stream's letter and a line feed. Lines count from 0.
pub struct Excerpt {
    wanted: Range<u64>,
    line: u64,
    is_mid_line: bool,
    /// The start of a character, which the next chunk may complete.
    held: Vec<u8>,
}

impl Excerpt {
    /// The first chunk starts in `line`.
    pub fn new(wanted: Range<u64>, line: u64) -> Self {
        Self { wanted, line, is_mid_line: false, held: Vec::new() }
    }

    pub fn is_done(&self) -> bool {
        self.wanted.is_empty() || self.line >= self.wanted.end
    }

    pub fn push(&mut self, chunk: &[u8]) -> String {
        let mut bytes = std::mem::take(&mut self.held);
        for piece in chunk.split_inclusive(|&byte| byte == b'\n') {
            let ends_line = piece.ends_with(b"\n");
            if self.wanted.contains(&self.line) {
                if !self.is_mid_line {
                    // A step's stdout and stderr share one pipe.
                    bytes.push(b'o');
                }
                bytes.extend(piece);
                self.is_mid_line = !ends_line;
            }
            self.line += u64::from(ends_line);
        }
        let unfinished = bytes.utf8_chunks().last().map_or(0, |last| last.invalid().len());
        self.held = bytes.split_off(bytes.len() - unfinished);
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// Ends a last line that has no line feed.
    pub fn finish(mut self) -> String {
        if self.is_mid_line { self.push(b"\n") } else { String::new() }
    }
}
