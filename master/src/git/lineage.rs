//! Which commit came after which, and which undid another.

use std::cell::RefCell;
use std::collections::HashMap;

use anyhow::Result;
use domain::pull::QueueEntry;
use protocol::CommitHash;

use super::history::{History, hash};

/// The commits after a failure in which a revert is looked for.
const LOOK_AHEAD: usize = 5_000;
/// Bytes kept of a revert's message.
const MESSAGE: usize = 10_000;

/// Remembers its answers, since hundreds of failures ask about the same few commits.
pub struct Lineage<'a> {
    history: &'a History,
    known: RefCell<HashMap<(CommitHash, CommitHash), bool>>,
}

impl<'a> Lineage<'a> {
    pub fn new(history: &'a History) -> Self {
        Self { history, known: RefCell::default() }
    }

    pub fn contains(&self, commit: &CommitHash, other: &CommitHash) -> bool {
        let mut known = self.known.borrow_mut();
        let answer = known.entry((commit.clone(), other.clone()));
        *answer.or_insert_with(|| self.history.contains(commit, other))
    }
}

impl History {
    /// Whether `other` is `commit` or one of its ancestors.
    pub fn contains(&self, commit: &CommitHash, other: &CommitHash) -> bool {
        commit == other || self.descends(commit, other)
    }

    /// Whether `ancestor` is in the history of `commit`. A commit that the mirror has lost has none.
    pub fn descends(&self, commit: &CommitHash, ancestor: &CommitHash) -> bool {
        let descends = || {
            anyhow::Ok(
                self.0.graph_descendant_of(commit.as_str().parse()?, ancestor.as_str().parse()?)?,
            )
        };
        descends().unwrap_or(false)
    }

    /// Whether a tag reaches the commit, or a branch other than the merge queue's.
    pub fn has_landed(&self, commit: &CommitHash) -> Result<bool> {
        let commit = self.commit(commit)?;
        let mut ends = Vec::new();
        for reference in self.0.references()? {
            let reference = reference?;
            let is_queued = reference.shorthand().ok().and_then(QueueEntry::of_branch).is_some();
            if reference.is_tag() || (reference.is_branch() && !is_queued) {
                ends.extend(reference.peel_to_commit().map(|tip| (tip.time().seconds(), tip.id())));
            }
        }
        if ends.iter().any(|(_, tip)| *tip == commit.id()) {
            return Ok(true);
        }
        // libgit2 starts from the last that it is given, and goes back to the date of the one before. In any other order,
        // one old tag would send it through all of history.
        ends.push((commit.time().seconds(), commit.id()));
        ends.sort_unstable();
        let mut walk = self.0.revwalk()?;
        for (_, end) in ends {
            if end == commit.id() { walk.push(end)? } else { walk.hide(end)? }
        }
        Ok(walk.next().is_none())
    }

    /// The commits after `since` and up to `tip` that speak of a revert, with their messages, oldest first.
    pub fn reverts(
        &self,
        since: &CommitHash,
        tip: &CommitHash,
    ) -> Result<Vec<(CommitHash, String)>> {
        let mut walk = self.0.revwalk()?;
        walk.push(self.commit(tip)?.id())?;
        walk.hide(self.commit(since)?.id())?;
        let mut found = Vec::new();
        for id in walk.take(LOOK_AHEAD) {
            let commit = self.0.find_commit(id?)?;
            let bytes = commit.message_bytes();
            let message = String::from_utf8_lossy(&bytes[..bytes.len().min(MESSAGE)]);
            if message.contains("evert") {
                found.push((hash(commit.id())?, message.into_owned()));
            }
        }
        found.reverse();
        Ok(found)
    }
}
