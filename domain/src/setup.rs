//! What a build depended on beside its commit. Where two builds differ in this, the commit may be innocent.

use protocol::{CommitHash, Facts};

use crate::facts::{self, FactChange};
use crate::name::WorkerName;

/// Changed facts that one explanation names.
const NAMED: usize = 5;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Setup {
    /// The recipe's digest.
    pub recipe: String,
    /// The commits of the other checkouts.
    pub extra_commits: Vec<CommitHash>,
    pub worker: Option<WorkerName>,
    pub facts: Option<Facts>,
}

impl Setup {
    /// Whether both did the same work, wherever they did it.
    pub fn has_work_of(&self, other: &Self) -> bool {
        (&self.recipe, &self.extra_commits) == (&other.recipe, &other.extra_commits)
    }

    pub fn changes_since(&self, before: &Self) -> Vec<FactChange> {
        before
            .facts
            .as_ref()
            .zip(self.facts.as_ref())
            .map_or_else(Vec::new, |(before, after)| facts::changes(before, after))
    }

    /// Whether worker, facts and work are all the same.
    pub fn is_unchanged_since(&self, before: &Self) -> bool {
        self.has_work_of(before)
            && self.worker == before.worker
            && self.changes_since(before).is_empty()
    }

    /// Sentences on how the machine differs from the one of an earlier pass.
    pub fn explain_changes_since(&self, before: &Self) -> String {
        let moved = before.worker.as_ref().filter(|_| before.worker != self.worker);
        let moved =
            moved.map(|worker| format!("That pass was on `{worker}`. ")).unwrap_or_default();
        let changes = self.changes_since(before);
        if changes.is_empty() {
            return format!("{moved}No fact that the worker reports has changed.");
        }
        let shown = |value: &Option<String>| value.clone().unwrap_or_else(|| "none".to_owned());
        let named = changes.iter().take(NAMED).map(|FactChange { fact, before, after }| {
            format!("{fact} from {} to {}", shown(before), shown(after))
        });
        let more = changes.len().saturating_sub(NAMED);
        let all = named.chain((more > 0).then(|| format!("{more} more")));
        format!("{moved}What changed: {}.", Vec::from_iter(all).join("; "))
    }
}
