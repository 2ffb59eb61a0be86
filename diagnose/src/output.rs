//! What one command or test printed, in bounded memory.

use std::collections::VecDeque;

use crate::line::Line;

/// How many lines are always kept at either end.
const END_LINES: usize = 150;
/// How many are kept on either side of an alarming line in between.
const CONTEXT_LINES: usize = 40;
const MAX_LINES: usize = 5000;
const MAX_BYTES: usize = 2 << 20;

#[derive(Default)]
pub(crate) struct Output {
    kept: Vec<Line>,
    bytes: usize,
    tail: VecDeque<Line>,
    /// How many more lines are kept for following an alarming one.
    following: usize,
}

impl Output {
    pub fn push(&mut self, line: Line) {
        self.bytes += line.text.len();
        self.tail.push_back(line);
        if self.tail.len() <= END_LINES {
            return;
        }
        let Some(oldest) = self.tail.pop_front() else { return };
        if oldest.alarming || self.tail.get(CONTEXT_LINES).is_some_and(|line| line.alarming) {
            self.following = CONTEXT_LINES + 1;
        }
        if self.kept.len() < END_LINES || (self.following > 0 && !self.is_full()) {
            self.kept.push(oldest);
        } else {
            self.bytes -= oldest.text.len();
        }
        self.following = self.following.saturating_sub(1);
    }

    /// From now on even alarming lines are lost, unless they are among the last.
    pub fn is_full(&self) -> bool {
        self.kept.len() >= MAX_LINES || self.bytes >= MAX_BYTES
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The latest lines, newest first.
    pub fn latest(&self) -> impl Iterator<Item = &Line> {
        self.tail.iter().rev()
    }

    pub fn take(&mut self) -> Vec<Line> {
        let mut lines = std::mem::take(&mut self.kept);
        lines.extend(self.tail.drain(..));
        (self.bytes, self.following) = (0, 0);
        lines
    }
}
