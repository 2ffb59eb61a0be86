//! Plays one history through the real decision functions, as the coordinator's triage would.

use std::collections::HashMap;
use std::sync::Arc;

use buildwright_domain::build::{Build, Cause, StepFailure, Verdict};
use buildwright_domain::change::Change;
use buildwright_domain::config::Builder;
use buildwright_domain::name::WorkerName;
use buildwright_domain::probe::Trial;
use buildwright_domain::retry;
use buildwright_domain::review::{FollowUp, ReviewEvidence, ReviewScope, review_build};
use buildwright_domain::setup::Setup;
use buildwright_domain::standing::Standing;
use buildwright_domain::status::{StatusInput, decide_status};
use buildwright_domain::verdict::{FailureHistory, Occurrence, find_proven_flake, may_hold_change};
use diagnose::Failure;
use protocol::Plan;

use crate::history::{History, PullRequest, Snapshot, has_cause};
use crate::support::branch::{Branch, Effect};
use crate::support::builds::{create_build, create_probe};
use crate::support::{to_hash, to_index};
use crate::worker::Worker;

/// Added to a pull request's index to give its head a hash that no commit of the branch has.
const FIRST_HEAD: usize = 1_000;

pub struct Coordinator<'a> {
    pub history: &'a History,
    pub builder: &'a Builder,
    pub worker_name: &'a WorkerName,
    pub plan: &'a Plan,
    pub worker: Worker<'a>,
    pub branch: Branch,
    /// The finished builds and probes of pull requests, with their verdicts.
    pub pull_request_runs: Vec<Trial>,
}

pub struct PullRequestResult {
    pub status: Standing,
    /// A build of it that ran to its end showed its bug.
    pub was_bug_seen: bool,
    /// The failures whose verdict is `new`.
    pub blamed: Vec<Failure>,
    /// The base ran to its end, but only in warm trees.
    pub has_only_warm_base_runs: bool,
}

impl Coordinator<'_> {
    /// Builds `commit`, and runs every search to its end.
    pub fn build_commit(&mut self, commit: usize) {
        let mut queue = vec![create_build(self.builder, self.worker_name, commit)];
        while let Some(build) = queue.pop() {
            let result = self.worker.run_build(build.clone(), None, None);
            if retry::is_retried(&result.build, &result.failures) {
                queue.push(Build { attempt: build.attempt + 1, ..build });
            }
            self.branch.add_build(result);
            while let Some(index) = self.branch.incidents.iter().position(|record| record.is_due) {
                let snapshot = Snapshot { history: self.history, tip: commit };
                for effect in self.branch.advance(index, self.builder, &snapshot) {
                    match effect {
                        Effect::QueueProbe(probe, request) => {
                            self.branch.add_probe(
                                index,
                                self.worker.run_build(*probe, Some(request.focus), None),
                            );
                        }
                        Effect::CleanWorkspace(commit) => {
                            queue.push(Build {
                                clean: true,
                                ..create_build(self.builder, self.worker_name, commit)
                            });
                        }
                        Effect::Accuse(commit) => assert!(commit <= self.history.get_tip()),
                    }
                }
            }
        }
    }

    /// Returns the newest commit before `commit` at which a build of the branch ran the tests.
    pub fn find_last_tested_commit(&self, commit: usize) -> Option<usize> {
        let builds = self.branch.builds.get(&self.builder.name)?.iter();
        let tested =
            builds.filter(|it| !it.was_lost() && it.steps.iter().any(|step| step.counts.is_some()));
        tested
            .filter_map(|it| it.build.commit.as_ref().map(to_index))
            .filter(|&it| it < commit)
            .max()
    }

    /// Returns the status that the builder's newest build of `commit` gives it.
    pub fn get_commit_status(&self, commit: usize) -> Option<Standing> {
        let builds = self.branch.builds.get(&self.builder.name)?;
        let mut result =
            Trial::clone(builds.iter().rfind(|it| it.build.commit == Some(to_hash(commit)))?);
        for index in 0..result.failures.len() {
            result.failures[index].verdict =
                self.get_branch_verdict(&result.build, &result.failures[index]);
        }
        let plan = Some(self.plan);
        Some(decide_status(StatusInput {
            result: &result,
            plan,
            last_pass: None,
            base_runs: &[],
            has_dependents: false,
        }))
    }

    /// Builds the pull request at `index`, and follows its reviews until nothing is left to run.
    pub fn test_pull_request(&mut self, index: usize) -> PullRequestResult {
        let pull_request = &self.history.pull_requests[index];
        let bug = pull_request.bug.as_ref();
        let request = Build {
            branch: None,
            base_commit: Some(to_hash(pull_request.base)),
            cause: Cause::PullRequest,
            ..create_build(self.builder, self.worker_name, FIRST_HEAD + index)
        };
        let (mut builds, mut newest, mut was_bug_seen) = (Vec::new(), 0, false);
        let mut next = (request.clone(), None);
        loop {
            let result = self.worker.run_build(next.0, next.1, bug);
            if result.build.probe_of.is_none() {
                newest = self.pull_request_runs.len();
                let has_bug = |it: &StepFailure| bug.is_some_and(|bug| has_cause(&it.failure, bug));
                was_bug_seen |= !result.was_lost() && result.failures.iter().any(has_bug);
            }
            builds.push(result.build.clone());
            self.pull_request_runs.push(result);

            let evidence = self.load_evidence(newest, pull_request);
            let build = &evidence.result.build;
            let clean = retry::needs_clean_retry(self.builder, build, &builds);
            let next_attempt =
                (Build { attempt: build.attempt + 1, clean, ..request.clone() }, None);
            if retry::is_retried(build, &evidence.result.failures) {
                next = next_attempt;
                continue;
            }
            let scope =
                ReviewScope { builder: self.builder, builds: &builds, is_worker_available: true };
            let review = review_build(&evidence, Some(scope), false);
            self.pull_request_runs[newest] = review.result;
            next = match review.follow_up {
                FollowUp::Probe(probe) => (create_probe(build, &probe), Some(probe.focus)),
                FollowUp::Rebuild { clean: is_requested } => {
                    (Build { clean: clean || is_requested, ..request.clone() }, None)
                }
                FollowUp::ReportMachine { retry: true, .. } => next_attempt,
                FollowUp::ReportMachine { .. } | FollowUp::AwaitFixedBase(_) | FollowUp::None => {
                    let failures = self.pull_request_runs[newest].failures.iter();
                    let blamed = failures
                        .filter(|it| it.verdict == Verdict::New)
                        .map(|it| it.failure.clone());
                    let mut base_runs =
                        evidence.base_runs.iter().filter(|run| !run.was_lost()).peekable();
                    return PullRequestResult {
                        status: review.status,
                        was_bug_seen,
                        blamed: blamed.collect(),
                        has_only_warm_base_runs: base_runs.peek().is_some()
                            && base_runs.all(|run| !run.build.started_clean),
                    };
                }
            };
        }
    }

    fn load_evidence(&self, index: usize, pull_request: &PullRequest) -> ReviewEvidence {
        let result = &self.pull_request_runs[index];
        let list_runs_of = |commit| {
            let runs = self.list_branch_runs().map(|run| &**run).chain(&self.pull_request_runs);
            let mut runs = Vec::from_iter(
                runs.filter(|run| run.build.commit == commit && run.build.id != result.build.id)
                    .cloned(),
            );
            runs.sort_by_key(|run| run.build.id);
            runs
        };
        let (head_runs, base_runs) = (
            list_runs_of(result.build.commit.clone()),
            list_runs_of(result.build.base_commit.clone()),
        );
        let ids = head_runs.iter().chain(&base_runs).chain([result]).map(|run| run.build.id);
        ReviewEvidence {
            setups: HashMap::from_iter(ids.map(|id| (id, Setup::default()))),
            histories: result
                .failures
                .iter()
                .map(|found| self.get_history(found, result, pull_request))
                .collect(),
            change: Change { files: pull_request.changed_files.clone(), ..Change::default() },
            result: result.clone(),
            plan: Some(self.plan.clone()),
            last_pass: None,
            is_base_being_built: false,
            head_runs,
            base_runs,
        }
    }

    fn get_history(
        &self,
        found: &StepFailure,
        result: &Trial,
        pull_request: &PullRequest,
    ) -> FailureHistory {
        let runs = self.list_branch_runs().map(|run| &**run).chain(&self.pull_request_runs);
        let mut occurrences = Vec::new();
        for run in runs.filter(|run| run.build.commit != result.build.commit) {
            let same =
                run.failures.iter().filter(|it| it.failure.signature == found.failure.signature);
            occurrences.extend(same.map(|it| {
                Occurrence {
                    build: run.build.id,
                    commit: run.build.commit.clone(),
                    is_landed: run.build.base_commit.is_none(),
                    verdict: it.verdict,
                    incident_outcome: it
                        .incident
                        .and_then(|id| self.branch.incidents[id.0 as usize].incident.outcome)
                        .zip(Some(false)),
                    causes: it.failure.causes.clone(),
                }
            }));
        }
        let flake = find_proven_flake(&occurrences, &found.failure).filter(|flake| {
            let since = flake.commit.as_ref().map_or(0, to_index) + 1;
            let files = Vec::from_iter(
                (since..=pull_request.base).flat_map(|it| self.history.list_files(it)),
            );
            !may_hold_change(&files, &pull_request.changed_files)
        });
        FailureHistory::new(&occurrences, flake.map(|flake| flake.build))
    }

    fn list_branch_runs(&self) -> impl Iterator<Item = &Arc<Trial>> {
        self.branch.builds.values().chain(self.branch.probes.values()).flatten()
    }

    /// As in the store, a failure that an earlier commit of its symptom has is `already_broken`.
    fn get_branch_verdict(&self, build: &Build, found: &StepFailure) -> Verdict {
        let Some(id) = found.incident else { return Verdict::Machine };
        let record = &self.branch.incidents[id.0 as usize];
        match record.incident.verdict(found.failure.kind, false).0 {
            Verdict::New if build.commit.as_ref() != Some(&record.symptoms[0].first.commit) => {
                Verdict::AlreadyBroken
            }
            verdict => verdict,
        }
    }
}
