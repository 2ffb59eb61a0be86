//! Reviews one build of a pull request: the verdicts on its failures, its status, and what to run next.

use std::collections::HashMap;

use diagnose::Kind;
use protocol::{BuildId, Outcome, Plan, StepNumber};

use crate::build::{Build, State, StepFailure, Verdict};
use crate::change::Change;
use crate::config::Builder;
use crate::probe::{Focus, ProbeBudget, ProbeRequest, Trial};
use crate::retry;
use crate::setup::Setup;
use crate::standing::Standing;
use crate::status::{StatusInput, decide_status, find_blocking_failures};
use crate::verdict::{
    Evidence, FailureHistory, NextRun, RelatedBuilds, VerdictDecision, decide_verdict,
};

/// Builds of one head on one base before automatic rebuilds stop.
const MAX_BUILDS_PER_SOURCE: usize = 4;

/// A build of a pull request, and everything on record that bears on it.
#[derive(Clone, Debug)]
pub struct ReviewEvidence {
    pub result: Trial,
    pub plan: Option<Plan>,
    /// The builder's newest passing build.
    pub last_pass: Option<Trial>,
    /// The builder's other finished builds of the same head on the same base, oldest first.
    pub head_runs: Vec<Trial>,
    /// The builder's finished builds of the base, oldest first.
    pub base_runs: Vec<Trial>,
    /// A build or probe of the base is unfinished, and will show for free what a probe would.
    pub is_base_being_built: bool,
    pub setups: HashMap<BuildId, Setup>,
    /// One for each of `result.failures`.
    pub histories: Vec<FailureHistory>,
    pub change: Change,
}

/// What may be done for the newest build of a current head.
#[derive(Clone, Copy)]
pub struct ReviewScope<'a> {
    pub builder: &'a Builder,
    /// The builder's builds and probes for this head, oldest first.
    pub builds: &'a [Build],
    /// The worker of the failed build can still take probes.
    pub is_worker_available: bool,
}

#[derive(Debug)]
#[must_use]
pub struct Review {
    /// The build, with the new verdicts.
    pub result: Trial,
    pub status: Standing,
    pub follow_up: FollowUp,
    /// The index of a failure that this review attributes to a stale tree for the first time.
    pub stale_tree_failure: Option<usize>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum FollowUp {
    None,
    Probe(ProbeRequest),
    /// Build the same source again.
    Rebuild {
        clean: bool,
    },
    /// Notify the worker's owners of the failure at this index. With `retry`, queue another attempt.
    ReportMachine {
        failure: usize,
        retry: bool,
    },
    /// Build again on a later base that no longer has the failures at these indexes.
    AwaitFixedBase(Vec<usize>),
}

/// With no `scope`, only the verdicts are revised. `has_dependents` is that of [`StatusInput`].
pub fn review_build(
    evidence: &ReviewEvidence,
    scope: Option<ReviewScope<'_>>,
    has_dependents: bool,
) -> Review {
    let origin = &evidence.result;
    let scope = scope.filter(|_| origin.build.outcome != Some(Outcome::Cancelled));
    let decisions = decide_verdicts(evidence, scope);
    let mut result = origin.clone();
    for (found, decision) in result.failures.iter_mut().zip(&decisions) {
        apply_decision(found, decision);
    }
    align_equal_signatures(&mut result.failures);
    let input = StatusInput {
        result: &result,
        plan: evidence.plan.as_ref(),
        last_pass: evidence.last_pass.as_ref(),
        base_runs: &evidence.base_runs,
        has_dependents,
    };
    let mut status = decide_status(input);
    let Some(scope) = scope else {
        return Review { result, status, follow_up: FollowUp::None, stale_tree_failure: None };
    };

    let is_stale = |decision: &VerdictDecision| {
        decision.verdict.is_some() && decision.next_run == Some(NextRun::CleanBuild)
    };
    let stale_failure = decisions.iter().position(is_stale);
    let needs_clean_build = decisions.iter().any(|it| it.next_run == Some(NextRun::CleanBuild));
    let is_undecided = |decision: &&VerdictDecision| {
        decision.verdict.as_ref().is_none_or(|(verdict, _)| *verdict == Verdict::Pending)
    };
    let needs_probe =
        |decision: &VerdictDecision| decision.next_run.is_some_and(|it| it != NextRun::CleanBuild);
    let awaits_probe = decisions.iter().filter(is_undecided).any(needs_probe);
    let awaits_clean_build = decisions.iter().filter(is_undecided).any(|it| !needs_probe(it));
    let cancel_reason = find_cancel_reason(scope, &origin.build);
    if awaits_probe && status != Standing::Failed {
        status = cancel_reason.clone().map_or(Standing::Judging, Standing::Cancelled);
    }

    let can_rebuild = count_builds_of_source(scope, &origin.build) < MAX_BUILDS_PER_SOURCE;
    let follow_up = match &status {
        _ if awaits_probe || (status == Standing::Failed && !awaits_clean_build) => {
            match &cancel_reason {
                None => select_probe(evidence, scope, &decisions)
                    .map_or(FollowUp::None, FollowUp::Probe),
                Some(_) => FollowUp::None,
            }
        }
        _ if needs_clean_build && can_rebuild && scope.builder.may_be_cleaned() => {
            FollowUp::Rebuild { clean: true }
        }
        Standing::NotTested(_) if can_rebuild && origin.build.outcome != Some(Outcome::Skipped) => {
            FollowUp::Rebuild { clean: false }
        }
        Standing::BaseBroken => select_probe(evidence, scope, &decisions)
            .filter(|_| cancel_reason.is_none())
            .map_or_else(
                || FollowUp::AwaitFixedBase(list_failures_of_base(input)),
                FollowUp::Probe,
            ),
        Standing::Error(_) if stale_failure.is_none() => report_machine(&result),
        _ => FollowUp::None,
    };
    if let (Standing::Error(reason), Some(_)) = (&mut status, stale_failure) {
        *reason = "The worker's build tree is stale.".to_owned();
    }
    let stale_tree_failure =
        stale_failure.filter(|&index| origin.failures[index].verdict != Verdict::Machine);
    Review { result, status, follow_up, stale_tree_failure }
}

/// Returns the reason why a person cancelled a probe of `origin`. No further probe of it runs.
pub fn find_cancel_reason(scope: ReviewScope<'_>, origin: &Build) -> Option<String> {
    let mut probes = scope.builds.iter().filter(|build| build.probe_of == Some(origin.id));
    let cancelled = probes.find(|probe| probe.outcome == Some(Outcome::Cancelled))?;
    Some(cancelled.reason.clone().unwrap_or_else(|| "Its probe was cancelled.".to_owned()))
}

/// Returns whether no probe of this builder and head is queued or running. Each result decides the next probe.
pub fn is_probe_slot_free(scope: ReviewScope<'_>) -> bool {
    scope.builds.iter().all(|build| build.probe_of.is_none() || build.state == State::Finished)
}

fn decide_verdicts(
    evidence: &ReviewEvidence,
    scope: Option<ReviewScope<'_>>,
) -> Vec<VerdictDecision> {
    let origin = &evidence.result;
    let conclude = |verdict, summary| VerdictDecision {
        verdict: Some((verdict, Evidence::new(summary, &[]))),
        next_run: None,
    };
    if origin.build.is_lost {
        let summary = "The build was lost, so it is no evidence about the change.";
        return origin.failures.iter().map(|_| conclude(Verdict::Machine, summary)).collect();
    }
    let related = RelatedBuilds {
        origin,
        head_runs: &evidence.head_runs,
        base_runs: &evidence.base_runs,
        setups: &evidence.setups,
        change: &evidence.change,
        available_probes: scope.map_or(0, |scope| count_available_probes(scope, origin)),
        can_rebuild_clean: scope.is_some_and(|scope| {
            scope.builder.may_be_cleaned()
                && count_builds_of_source(scope, &origin.build) < MAX_BUILDS_PER_SOURCE
        }),
        allows_probes: scope.is_some_and(|scope| scope.builder.probes.is_some()),
    };
    let is_cancelled =
        scope.is_some_and(|scope| find_cancel_reason(scope, &origin.build).is_some());
    let decide = |(found, history): (&StepFailure, &FailureHistory)| {
        match decide_verdict(&related.create_input(found, *history)) {
            // Without its clean runs, nobody is blamed.
            VerdictDecision { verdict: Some((Verdict::New, _)), next_run: next_run @ Some(_) }
                if is_cancelled =>
            {
                VerdictDecision {
                    next_run,
                    ..conclude(
                        Verdict::Pending,
                        "The clean run that would confirm it was cancelled.",
                    )
                }
            }
            decision => decision,
        }
    };
    origin.failures.iter().zip(&evidence.histories).map(decide).collect()
}

fn apply_decision(found: &mut StepFailure, decision: &VerdictDecision) {
    (found.verdict, found.evidence) = match &decision.verdict {
        Some((verdict, evidence)) => (*verdict, Some(evidence.clone())),
        None if found.verdict == Verdict::New => return,
        // An infrastructure failure is the machine's until the base shows otherwise.
        None if found.failure.kind == Kind::Infra => (Verdict::Machine, None),
        None => (Verdict::Pending, None),
    };
}

/// The store keeps one verdict for each step and signature, so such failures share the one that excuses least.
fn align_equal_signatures(failures: &mut [StepFailure]) {
    let get_rank = |verdict| match verdict {
        Verdict::New => 0,
        Verdict::Pending => 1,
        Verdict::Machine => 2,
        Verdict::Flaky | Verdict::AlreadyBroken => 3,
    };
    let get_key = |found: &StepFailure| (found.step, found.failure.signature.key.clone());
    let mut strictest = HashMap::<(StepNumber, String), (Verdict, Option<Evidence>)>::new();
    for found in failures.iter() {
        let own = (found.verdict, found.evidence.clone());
        let entry = strictest.entry(get_key(found)).or_insert_with(|| own.clone());
        if get_rank(own.0) < get_rank(entry.0) {
            *entry = own;
        }
    }
    for found in failures {
        if let Some(shared) = strictest.get(&get_key(found)) {
            (found.verdict, found.evidence) = shared.clone();
        }
    }
}

/// Selects the probe that the most urgent failure needs, for all failures that need the same one.
fn select_probe(
    evidence: &ReviewEvidence,
    scope: ReviewScope<'_>,
    decisions: &[VerdictDecision],
) -> Option<ProbeRequest> {
    let origin = &evidence.result;
    let needs = decisions.iter().filter_map(|it| Some((it.verdict.is_some(), it.next_run?)));
    let (_, next_run) = needs.filter(|&(_, run)| run != NextRun::CleanBuild).min()?;
    let (commit, conditions) = match next_run {
        NextRun::ProbeHead(conditions) => (None, conditions),
        NextRun::ProbeBase(conditions) if !evidence.is_base_being_built => {
            (origin.build.base_commit.clone(), conditions)
        }
        NextRun::ProbeBase(_) | NextRun::CleanBuild => return None,
    };
    let pairs = origin.failures.iter().zip(decisions);
    let failures = pairs.filter(|(_, it)| it.next_run == Some(next_run)).map(|(found, _)| found);
    let focus = Focus::on(origin, &Vec::from_iter(failures))?;
    is_probe_slot_free(scope).then(|| ProbeRequest::new(commit, focus, conditions))
}

fn count_available_probes(scope: ReviewScope<'_>, origin: &Trial) -> usize {
    // Only the worker that had an infrastructure failure can show that it is gone.
    let needs_own_worker = origin.failures.iter().all(|found| found.failure.kind == Kind::Infra);
    if needs_own_worker && !scope.is_worker_available {
        return 0;
    }
    // Probes that look for a fix of the base go on while it is broken, outside the budget.
    let commits = [&origin.build.commit, &origin.build.base_commit];
    let probes =
        scope.builds.iter().filter(|it| it.probe_of.is_some() && commits.contains(&&it.commit));
    // The verdict policy bounds lost probes by itself.
    ProbeBudget::new(scope.builder.probes, probes.filter(|probe| !probe.is_lost))
        .get_available_runs()
}

fn count_builds_of_source(scope: ReviewScope<'_>, build: &Build) -> usize {
    let has_same_base =
        |other: &&Build| other.probe_of.is_none() && other.base_commit == build.base_commit;
    scope.builds.iter().filter(has_same_base).count()
}

fn list_failures_of_base(input: StatusInput<'_>) -> Vec<usize> {
    let blocking = find_blocking_failures(input).into_iter();
    let of_base = blocking.filter(|found| found.verdict == Verdict::AlreadyBroken);
    of_base.filter_map(|found| input.result.failures.element_offset(found)).collect()
}

fn report_machine(result: &Trial) -> FollowUp {
    let index = result.failures.iter().position(|found| found.verdict == Verdict::Machine);
    index.filter(|_| !result.build.is_lost).map_or(FollowUp::None, |failure| {
        // An infrastructure failure has already used its attempts.
        let is_retryable = result.failures[failure].failure.kind != Kind::Infra;
        FollowUp::ReportMachine {
            failure,
            retry: is_retryable && retry::has_tries_left(&result.build),
        }
    })
}
