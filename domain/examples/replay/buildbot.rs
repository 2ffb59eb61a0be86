//! The rule of LLVM's Buildbot: comment if a build fails, the one before passed, and it holds exactly one change.

use fastrand::Rng;

use crate::score::Month;
use crate::world::{BUILDERS, MONTH, Workspace, World};

pub fn replay(world: &World, seed: u64) -> Month {
    let (mut month, rng) = (Month::default(), &mut Rng::with_seed(!seed));
    for (builder, &duration) in BUILDERS.iter().enumerate() {
        let (mut start, mut workspace, mut passed_at) = (0.0, Workspace::default(), None);
        while start < MONTH {
            let (commit, end) = (world.get_head(start), start + duration);
            month.building += duration;
            let (_, faults) = world.run_build((builder, &mut workspace), (commit, start), rng);
            // A commit that cannot be tested is counted neither for it nor against it.
            if !world.untestable[commit] {
                if !faults.is_empty() && passed_at.is_some_and(|passed| passed + 1 == commit) {
                    let told = month.accused.entry(commit).or_insert(end);
                    *told = told.min(end);
                    month.standing.insert(commit);
                }
                passed_at = faults.is_empty().then_some(commit);
                month.seen.extend(faults);
            }
            let Some(&next) = world.commits.get(commit + 1) else { break };
            start = next.max(end);
        }
    }
    month
}
