//! The commits that came after one on a branch.

use anyhow::Result;
use git2::Oid;
use protocol::CommitHash;

use super::history::{History, hash};
use super::lines::DEEPEST;

/// How many of the commits after one are looked at.
const FURTHEST: usize = 500;

pub struct Descent {
    /// Newest first, along first parents. The last is the commit itself, even if a merge brought it in.
    pub commits: Vec<CommitHash>,
    /// The first of them is the branch's tip.
    pub is_whole: bool,
    /// The commit is older than we look, so the branch may not have it at all.
    pub is_out_of_sight: bool,
}

impl History {
    /// Absent if `tip` does not have the commit.
    pub fn descent(&self, tip: &CommitHash, commit: &CommitHash) -> Result<Option<Descent>> {
        let Ok(tip_commit) = self.commit(tip) else { return Ok(None) };
        let (line, id) = (self.1.of(tip_commit), commit.as_str().parse()?);
        if let Some(place) = line.iter().position(|it| *it == id) {
            return Descent::of(&line[..place], commit).map(Some);
        }
        if self.is_past_the_end(id, &line) {
            let commits = vec![commit.clone()];
            return Ok(Some(Descent { commits, is_whole: false, is_out_of_sight: true }));
        }
        // To ask whether a tip has a commit costs as much as that is old. For a pull request's head it is cheap.
        let has_it = |later: &Oid| self.0.graph_descendant_of(*later, id).unwrap_or(false);
        if !has_it(&line[0]) {
            return Ok(None);
        }
        Descent::of(&line[..line.partition_point(has_it)], commit).map(Some)
    }

    /// Whether the line was cut before it came back to the commit's date.
    fn is_past_the_end(&self, commit: Oid, line: &[Oid]) -> bool {
        let date = |commit| Some(self.0.find_commit(commit).ok()?.time().seconds());
        let dates = date(commit).zip(line.get(DEEPEST - 1).copied().and_then(date));
        dates.is_some_and(|(commit, end)| commit < end)
    }
}

impl Descent {
    fn of(later: &[Oid], commit: &CommitHash) -> Result<Self> {
        let unseen =
            if later.len() == DEEPEST { DEEPEST } else { later.len().saturating_sub(FURTHEST) };
        let seen = later[unseen..].iter().copied().map(hash);
        let commits = seen.chain([Ok(commit.clone())]).collect::<Result<_>>()?;
        Ok(Self { commits, is_whole: later.len() <= FURTHEST, is_out_of_sight: false })
    }
}
