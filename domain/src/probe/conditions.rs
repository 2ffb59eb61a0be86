//! The conditions under which a step ran. A pass says nothing about a failure that needs stricter ones.

use super::Trial;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Conditions {
    /// The build started from empty build directories.
    pub clean: bool,
    /// The step ran without a filter, after every earlier step of the recipe.
    pub whole_step: bool,
}

impl Conditions {
    /// The cheapest probe: only the failed tests or targets, in the existing tree.
    pub const NARROWED: Self = Self { clean: false, whole_step: false };

    /// Returns whether these are at least as strict as `required`.
    pub fn satisfy(self, required: Self) -> bool {
        self.clean >= required.clean && self.whole_step >= required.whole_step
    }
}

impl Trial {
    pub fn get_conditions(&self) -> Conditions {
        Conditions {
            // A probe that was lost early never reported how it started.
            clean: self.build.started_clean || (self.build.clean && self.build.probe_of.is_some()),
            whole_step: self.focus.as_ref().is_none_or(|focus| focus.is_whole),
        }
    }
}
