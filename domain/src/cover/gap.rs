//! Why a builder has no build for a commit, and whether one is coming.

use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

use crate::config::Builder;
use crate::name::BuilderName;
use crate::pull::Head;

/// Why a builder has no build for a commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Gap {
    /// It takes the commit from the builders that it comes after.
    Upstream,
    Schedule,
    Draft,
    Paths,
    /// Its triggers are for something else.
    Triggers,
    /// It would have built the commit, had it been there to see it arrive.
    Missed,
}

/// What is known of a commit that a builder has not built.
pub struct Situation<'a> {
    pub branch: &'a str,
    pub is_default_branch: bool,
    /// Paths keep the commit from this builder.
    pub left_out: bool,
    /// Every later commit of the branch has been looked at.
    pub is_recent: bool,
}

impl Gap {
    /// With the time of the builder's next build, if a schedule sets it.
    pub fn of(builder: &Builder, at: &Situation<'_>, now: Timestamp) -> (Self, Option<Timestamp>) {
        let triggers = &builder.triggers;
        let crons = triggers.cron.iter().filter(|cron| {
            cron.branch.as_deref().map_or(at.is_default_branch, |branch| branch == at.branch)
        });
        let next = crons.filter_map(|cron| cron.next_after(now)).min();
        let follows = !builder.after.is_empty() && triggers.is_empty();
        let gap = match next {
            Some(_) if at.is_recent => return (Self::Schedule, next),
            Some(_) => Self::Missed,
            None if !follows && !triggers.push.matches(at.branch) => Self::Triggers,
            None if at.left_out => Self::Paths,
            None if at.is_recent && !builder.after.is_empty() => Self::Upstream,
            None => Self::Missed,
        };
        (gap, None)
    }

    /// Why a pull request's head has no build of the builder. Absent if that takes no pull requests into its base.
    pub fn of_head(builder: &Builder, head: &Head) -> Option<Self> {
        let triggers = &builder.triggers;
        if head.deferred.contains(&builder.name) {
            Some(Self::Draft)
        } else {
            let gap = if triggers.filters_paths() { Self::Paths } else { Self::Missed };
            triggers.pull_request.matches(&head.base_branch).then_some(gap)
        }
    }

    /// Whether a build comes with nobody's doing.
    pub fn will_close(self) -> bool {
        matches!(self, Self::Upstream | Self::Schedule)
    }

    pub fn explain(self, builder: &Builder) -> String {
        match self {
            Self::Upstream => {
                let names = Vec::from_iter(builder.after.iter().map(BuilderName::as_str));
                format!(
                    "Waiting for {} to pass on this commit or a later one.",
                    names.join(" and ")
                )
            }
            Self::Schedule => "Waiting for its next scheduled build.".to_owned(),
            Self::Draft => "Waiting until the pull request is no longer a draft.".to_owned(),
            Self::Paths => "The change touches none of the paths that it tests.".to_owned(),
            Self::Triggers if builder.triggers.is_empty() => {
                "It builds only on request.".to_owned()
            }
            Self::Triggers => "It does not build pushes to this branch.".to_owned(),
            Self::Missed => "It has no build of this commit, or of one soon after.".to_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::builder;

    #[test]
    fn a_builder_without_a_build_says_when_or_why_never() {
        let gap = |keys: &str, left_out| {
            let at =
                Situation { branch: "main", is_default_branch: true, left_out, is_recent: true };
            Gap::of(&builder(keys), &at, Timestamp::UNIX_EPOCH)
        };
        let nightly = "triggers: {cron: {at: '0 3 * * *'}}";
        assert_eq!(gap(nightly, true), (Gap::Schedule, Timestamp::from_second(10_800).ok()));
        assert_eq!(gap("triggers: {push: main}", true).0, Gap::Paths);
        assert_eq!(gap("triggers: {push: main}", false).0, Gap::Missed);
        assert_eq!(gap("triggers: {push: stable}", true).0, Gap::Triggers);
    }
}
