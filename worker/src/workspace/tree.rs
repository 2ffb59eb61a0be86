//! The record by which a rerun knows that the tree of the build that failed is still there.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use protocol::{Action, Checkout, Clean, Origin, Plan, WorkspacePath};
use serde::{Deserialize, Serialize};

use super::{Inputs, Source, TREE};

/// What a workspace was last built from, and how far.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tree {
    recipe: String,
    pub(super) checkouts: Vec<Checkout>,
    /// The folders of each clean that was reached. Those of a later stage may hold another commit's files.
    reached: BTreeSet<Vec<WorkspacePath>>,
}

impl Tree {
    /// Before anything of `plan` is built.
    pub fn planned(plan: &Plan) -> Self {
        let checkouts = plan.steps.iter().filter_map(|step| match &step.action {
            Action::Checkout(checkout) => Some(checkout.clone()),
            Action::Clean(_) | Action::Run(_) | Action::Artifacts(_) => None,
        });
        Self {
            recipe: plan.recipe.clone(),
            checkouts: checkouts.collect(),
            reached: BTreeSet::new(),
        }
    }

    /// The tree of this record, if it has the source and the recipe of `wanted`.
    pub(super) fn load_like(record: &Path, wanted: &Self) -> Option<Self> {
        let tree: Self = serde_json::from_slice(&fs::read(record.join(TREE)).ok()?).ok()?;
        (tree.recipe == wanted.recipe && tree.checkouts == wanted.checkouts).then_some(tree)
    }

    /// Whether the folders of `clean` were built from this very source.
    pub fn has_reached(&self, clean: &Clean) -> bool {
        self.reached.contains(&clean.dirs)
    }

    /// As a build leaves it, with the commits that its refs turned out to name. Absent if a checkout holds none.
    pub fn after(mut self, reached: Vec<Vec<WorkspacePath>>, inputs: &Inputs) -> Option<Self> {
        self.reached.extend(reached);
        for checkout in &mut self.checkouts {
            let Source::Commit(commit) = inputs.sources.get(&checkout.dir)? else { return None };
            if checkout.commit().is_none()
                && let Origin::Git { revision, .. } = &mut checkout.origin
            {
                *revision = commit.to_string();
            }
        }
        Some(self)
    }
}
