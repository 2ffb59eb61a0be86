//! One worker with two warm trees. It may be lost, and its builds may be cancelled.

use buildwright_domain::build::Build;
use buildwright_domain::probe::{Focus, Trial};
use fastrand::Rng;
use protocol::{BuildId, Outcome, Plan};

use crate::history::History;
use crate::support::builds::record_build;
use crate::support::fault::{Fault, RunContext, create_failures};
use crate::support::to_index;

const MAX_RUNS_PER_HISTORY: i64 = 2_000;

pub struct Worker<'a> {
    history: &'a History,
    plan: &'a Plan,
    rng: Rng,
    last_id: i64,
    /// For branches and for pull requests: the commit of the last clean build, or `None` if the next build is clean.
    trees: [Option<usize>; 2],
}

impl<'a> Worker<'a> {
    pub fn new(history: &'a History, plan: &'a Plan, rng: Rng) -> Self {
        // The pull requests' tree is warm from before the history.
        Self { history, plan, rng, last_id: 0, trees: [None, Some(0)] }
    }

    /// Runs a build or a probe. `own_bug` is that of the pull request, if `build` is of one.
    pub fn run_build(
        &mut self,
        mut build: Build,
        focus: Option<Focus>,
        own_bug: Option<&Fault>,
    ) -> Trial {
        let commit = build.base_commit.as_ref().or(build.commit.as_ref()).map_or(0, to_index);
        let (is_probe, is_pull_request) = (build.probe_of.is_some(), build.base_commit.is_some());
        let (tree, is_disposable) =
            (&mut self.trees[usize::from(is_pull_request)], is_probe && build.clean);
        let is_cleaned_anyway = !is_probe && self.rng.f64() < self.history.clean_probability;
        self.last_id += 1;
        assert!(self.last_id < MAX_RUNS_PER_HISTORY, "triage never stops asking for runs");
        (build.id, build.started_clean) =
            (BuildId(self.last_id), build.clean || is_cleaned_anyway || tree.is_none());
        if build.started_clean && !is_disposable {
            *tree = Some(commit);
        }

        let unrun = Trial { build, focus, steps: Vec::new(), failures: Vec::new() };
        let reverted = &Vec::from_iter(unrun.get_reverted_commits().iter().map(to_index));
        let (conditions, time) = (unrun.get_conditions(), self.last_id as f64);
        let context =
            RunContext { commit, reverted, conditions, tree_origin: tree.unwrap_or(commit), time };
        let faults = self.history.faults.iter().chain(own_bug.filter(|_| is_pull_request));
        let occurring = Vec::from_iter(faults.filter(|fault| fault.occurs(context, &mut self.rng)));
        let failures = create_failures(&occurring, &mut self.rng);
        let mut result =
            record_build(unrun.build, (self.plan, unrun.focus), &failures, (time, time + 0.5));

        let is_lost = self.rng.f64() < self.history.loss_probability;
        if is_lost || self.rng.f64() < self.history.cancel_probability {
            // It stops in its last step or before, with the failures that it had recorded by then.
            result.steps.truncate(self.rng.usize(1..result.steps.len()));
            result.failures.retain(|found| found.step.0 as usize <= result.steps.len());
            let outcome = if is_lost { Outcome::Error } else { Outcome::Cancelled };
            let reason = Some("It was interrupted.".to_owned());
            result.build = Build {
                outcome: Some(outcome),
                reason,
                is_lost,
                started_clean: false,
                ..result.build
            };
            if !is_disposable {
                *tree = None;
            }
        }
        result
    }
}
