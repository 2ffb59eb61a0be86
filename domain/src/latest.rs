//! Which of a builder's results says how it is doing. The last to be queued may be of old code, or of a side branch.

use protocol::{BuildId, Outcome};

use crate::build::Build;
use crate::config::{Builder, Config};
use crate::trigger;

/// The results among which a builder's latest is chosen.
pub const CANDIDATES: u32 = 100;

pub struct Latest<'a> {
    pub config: &'a Config,
    pub builder: &'a Builder,
    pub default_branch: Option<&'a str>,
}

impl Latest<'_> {
    /// Whether no result before this one can be chosen over it.
    pub fn is_settled_by(&self, last: &Build) -> bool {
        let follows = |branch| {
            trigger::follows_branch(self.config, self.builder, branch, self.default_branch)
        };
        let hides_nothing = self.is_on_default(last) || !self.default_branch.is_some_and(follows);
        last.commit.is_none()
            || hides_nothing && self.is_own(last) && !may_repeat(self.builder, last)
    }

    /// `results` are of landed commits. A pass on another branch does not hide that the default one is broken.
    pub fn choose<'b>(&self, results: &'b [Build]) -> Option<&'b Build> {
        let own = Vec::from_iter(results.iter().filter(|build| self.is_own(build)));
        let on_default = own.iter().copied().filter(|build| self.is_on_default(build));
        of_newest_commit(self.builder, on_default)
            .filter(|build| build.outcome != Some(Outcome::Passed))
            .or_else(|| of_newest_commit(self.builder, own))
            .or_else(|| of_newest_commit(self.builder, results))
    }

    fn is_on_default(&self, build: &Build) -> bool {
        build.branch.is_some() && build.branch.as_deref() == self.default_branch
    }

    fn is_own(&self, build: &Build) -> bool {
        match &build.branch {
            Some(branch) => {
                trigger::follows_branch(self.config, self.builder, branch, self.default_branch)
            }
            None => build.tag.is_some() && self.builder.triggers.push.is_empty(),
        }
    }
}

/// The last result of the commit that came last. To build a commit over again does not make it newer.
pub fn of_newest_commit<'b>(
    builder: &Builder,
    results: impl IntoIterator<Item = &'b Build>,
) -> Option<&'b Build> {
    let results = Vec::from_iter(results);
    let alike = |build: &'b Build| {
        results
            .iter()
            .copied()
            .filter(move |it| it.commit == build.commit && it.branch == build.branch)
    };
    let came = |build: &'b Build| -> Option<BuildId> {
        if may_repeat(builder, build) {
            alike(build).map(|it| it.retry_of.unwrap_or(it.id)).min()
        } else {
            Some(build.id)
        }
    };
    let newest = results.iter().copied().max_by_key(|&build| came(build))?;
    alike(newest).max_by_key(|build| build.id)
}

/// A retry of an upstream build queues those that come after it anew.
fn may_repeat(builder: &Builder, build: &Build) -> bool {
    build.retry_of.is_some() || !builder.after.is_empty()
}
