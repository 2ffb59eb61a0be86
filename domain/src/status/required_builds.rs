//! Which builds decide the status of a commit on a branch.

use indexmap::IndexMap;
use protocol::Outcome;

use crate::build::{Build, Cause};

/// Returns one build for each builder that a push of the commit queued. `builds` are the commit's, oldest first.
///
/// A later build of such a builder replaces an earlier one once it has tested the commit. A retry replaces it at once,
/// unless the retry ends without a result where there already is one.
pub fn select_deciding_builds(builds: &[Build]) -> Vec<&Build> {
    let has_result =
        |build: &Build| matches!(build.outcome, Some(Outcome::Passed | Outcome::Failed));
    let mut deciding = IndexMap::<_, &Build>::new();
    for build in builds.iter().filter(|build| build.probe_of.is_none()) {
        let is_required = build.cause == Cause::Push;
        let decides = match deciding.get(&build.builder) {
            None => is_required,
            Some(_) if has_result(build) => true,
            Some(earlier) => is_required && (build.outcome.is_none() || !has_result(earlier)),
        };
        if decides {
            deciding.insert(&build.builder, build);
        }
    }
    deciding.into_values().collect()
}

#[cfg(test)]
mod tests {
    use Cause::{Cron, Manual, Push};
    use Outcome::{Cancelled, Error, Failed, Passed};
    use protocol::BuildId;

    use super::*;
    use crate::testing;

    #[test]
    fn only_builders_that_the_push_queued_decide() {
        let cases: [(&[_], &[i64]); 8] = [
            (&[("a", Push, Some(Passed)), ("b", Manual, Some(Cancelled))], &[0]),
            (&[("a", Push, Some(Passed)), ("b", Cron, Some(Failed))], &[0]),
            (&[("a", Push, Some(Passed)), ("a", Manual, None)], &[0]),
            (&[("a", Push, Some(Passed)), ("a", Push, Some(Cancelled))], &[0]),
            (&[("a", Push, Some(Passed)), ("a", Manual, Some(Failed))], &[1]),
            (&[("a", Push, Some(Failed)), ("a", Push, None)], &[1]),
            (&[("a", Push, Some(Error)), ("a", Push, Some(Error))], &[1]),
            (&[("a", Manual, Some(Failed))], &[]),
        ];
        for (history, expected) in cases {
            let create = |(id, &(builder, cause, outcome))| Build {
                id: BuildId(id),
                cause,
                ..testing::build(builder, outcome)
            };
            let builds = Vec::from_iter((0..).zip(history).map(create));
            let ids =
                Vec::from_iter(select_deciding_builds(&builds).iter().map(|build| build.id.0));
            assert_eq!(ids, expected, "{history:?}");
        }
    }
}
