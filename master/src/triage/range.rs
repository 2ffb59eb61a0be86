//! Finds the commits between a failure on a branch and the last build that got through without it.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result};
use domain::build::{Build, Commit, State, StepFailure};
use domain::incident::{Point, Suspect, is_last_pass};
use domain::probe::Trial;
use domain::search::{Clues, Ranking};
use protocol::CommitHash;

use super::trials::Trials;
use crate::git::Mirror;
use crate::store::Db;

/// How far back a last pass is looked for, in commits and in builds.
const LOOK_BACK: usize = 10_000;
const BUILDS_ASKED: usize = 200;
/// In a longer range, reading what each commit changed would take longer than the probes that it saves.
const RANKED: usize = 1_000;

pub struct LastPasses {
    /// One for each failure.
    pub found: Vec<Option<Point>>,
    /// A nearer commit is being built. Builds end in any order.
    pub awaited: bool,
}

/// With `only_clean`, a pass counts only if its build started from empty build directories.
pub async fn last_passes(
    (db, mirror, trials): (&mut Db, &Mirror, &mut Trials),
    origin: &Trial,
    failures: &[&StepFailure],
    only_clean: bool,
) -> Result<LastPasses> {
    let mut passes = LastPasses { found: vec![None; failures.len()], awaited: false };
    let commit = origin.build.commit.clone().context("a branch's build has no commit")?;
    let mut near = db.builds_near(&origin.build).await?;
    // A later pass of the very commit is evidence of a flake, and no place to start from.
    near.retain(|build| build.commit.as_ref() != Some(&commit) || build.id < origin.build.id);
    near.sort_by_key(|build| build.id);
    let Some(oldest) = near.first().and_then(|build| build.commit.clone()) else {
        return Ok(passes);
    };
    let mut at: HashMap<_, Vec<&Build>> = HashMap::new();
    for build in near.iter().rev() {
        at.entry(build.commit.as_ref()).or_default().push(build);
    }

    let stop = HashSet::from([oldest]);
    let ancestry = mirror.read(move |history| history.ancestry(&commit, &stop, LOOK_BACK)).await?;
    let builds = ancestry.iter().flat_map(|commit| {
        at.get(&Some(&commit.hash)).into_iter().flatten().map(move |build| (&commit.hash, build))
    });
    let builds = builds.filter(|(_, build)| build.started_clean || !only_clean);
    for (commit, build) in Vec::from_iter(builds.take(BUILDS_ASKED)) {
        if build.state != State::Finished {
            passes.awaited |= build.state == State::Running && build.commit != origin.build.commit;
            continue;
        }
        let trial = trials.get(db, build.id).await?;
        for (pass, found) in passes.found.iter_mut().zip(failures) {
            if pass.is_none() && is_last_pass(&trial, found, origin) {
                *pass = Some(Point { build: build.id, commit: commit.clone() });
            }
        }
        if passes.found.iter().all(Option::is_some) {
            break;
        }
    }
    Ok(passes)
}

/// Every commit after `good` and up to `bad`, oldest first, whether or not a path filter wanted it.
pub async fn suspects(
    mirror: &Mirror,
    (good, bad): (CommitHash, CommitHash),
    clues: Clues,
) -> Result<Vec<(Commit, Suspect)>> {
    mirror
        .read(move |history| {
            let mut commits = history.ancestry(&bad, &HashSet::from([good]), LOOK_BACK)?;
            commits.pop();
            let (ranking, is_ranked) = (Ranking::new(&clues), commits.len() <= RANKED);
            let suspect = |commit: Commit| {
                let changed = is_ranked.then(|| history.changed_files(&commit.hash, None));
                let weight = changed.transpose()?.map_or(1.0, |files| ranking.weight(&files));
                let suspect = Suspect { commit: commit.hash.clone(), weight, probability: 0.0 };
                Ok((commit, suspect))
            };
            commits.into_iter().rev().map(suspect).collect()
        })
        .await
}
