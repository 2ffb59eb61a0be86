//! Remembers the first-parent lines of the branches that were last asked about.
//!
//! Git only knows parents, so the way to a commit starts at the tip. A commit never changes, so neither does its line.

use std::collections::VecDeque;
use std::iter::successors;
use std::sync::Arc;

use git2::{Commit, Oid};
use parking_lot::Mutex;

/// A line is cut after this many commits, which take 400 kB.
pub(super) const DEEPEST: usize = 20_000;
/// More than the branches on which one page looks for a commit.
const MOST_LINES: usize = 32;

/// The last used is at the back.
#[derive(Default)]
pub(super) struct Lines(Mutex<VecDeque<Arc<[Oid]>>>);

impl Lines {
    /// Newest first, from the tip itself. Only the commits that no known line has are read.
    pub(super) fn of(&self, tip: Commit<'_>) -> Arc<[Oid]> {
        let mut lines = self.0.lock();
        let mut line = Vec::new();
        for commit in successors(Some(tip), |it| it.parents().next()).take(DEEPEST) {
            let known = lines.iter().position(|known| known[0] == commit.id());
            if let Some(known) = known.and_then(|place| lines.remove(place)) {
                line.extend(known.iter().take(DEEPEST - line.len()));
                break;
            }
            line.push(commit.id());
        }
        if lines.len() == MOST_LINES {
            lines.pop_front();
        }
        let line = Arc::<[Oid]>::from(line);
        lines.push_back(line.clone());
        line
    }
}
