//! The verdict on a pull request's failure, and the run that it still needs.

use diagnose::Kind;
use protocol::BuildId;

use super::input::RunResult::{Failed, FailedDifferently, Lost, Passed};
use super::input::{Run, RunResult};
use super::{Evidence, VerdictInput, can_flake, get_required_passes, needs_clean_run_before_blame};
use crate::build::Verdict::{self, AlreadyBroken, Flaky, Machine, New, Pending};
use crate::probe::Conditions;

/// Reruns for a failure that may be intermittent, before it counts as deterministic.
const MAX_RERUNS_OF_INTERMITTENT_FAILURE: usize = 5;
/// Passes of the base that attribute an intermittent failure to the change.
const BASE_PASSES_FOR_INTERMITTENT_FAILURE: usize = 6;
/// Failures of a base that also passes, from which on the test counts as broken there.
const BASE_FAILURES_OF_A_BROKEN_TEST: usize = 3;
/// Consecutive failures of a base that passed earlier, which show that the machine has changed.
const BASE_FAILURES_FOR_MACHINE_CHANGE: usize = 2;
/// Consecutive failures in the warm tree that tell a stale tree from an intermittent test, once a clean run has passed.
const WARM_FAILURES_FOR_STALE_TREE: usize = 8;
/// Probes that may be lost before the failure is attributed to the machine.
const MAX_LOST_PROBES: usize = 3;

#[derive(Debug, PartialEq, Eq)]
#[must_use]
pub struct VerdictDecision {
    /// `None` while the evidence is insufficient. An earlier `new` then stands, and any other verdict is `pending`.
    pub verdict: Option<(Verdict, Evidence)>,
    /// With a verdict, this run confirms it or repairs the workspace.
    pub next_run: Option<NextRun>,
}

/// Ordered by which runs first when failures need different ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum NextRun {
    ProbeHead(Conditions),
    ProbeBase(Conditions),
    /// Build the head again from clean. With the verdict `machine`, the worker's tree is stale.
    CleanBuild,
}

pub fn decide_verdict(input: &VerdictInput) -> VerdictDecision {
    if input.kind == Kind::Infra {
        return decide_infrastructure_failure(input);
    }
    let decision =
        check_flaky(input).or_else(|| check_already_broken(input)).unwrap_or_else(|| {
            let decision = check_stale_tree(input)
                .or_else(|| check_reproducibility(input))
                .or_else(|| compare_with_base(input))
                .unwrap_or_else(|| blame_change(input));
            reserve_last_probe_for_base(input, decision)
        });
    let lost = list_builds(input.head.iter().chain(&input.base), Lost);
    match (&decision.verdict, decision.next_run) {
        _ if lost.len() < MAX_LOST_PROBES => decision,
        (Some((AlreadyBroken, _)), _) => VerdictDecision { next_run: None, ..decision },
        (Some((New, _)), Some(NextRun::ProbeHead(_))) => {
            blame_change(&VerdictInput { available_probes: 0, ..input.clone() })
        }
        (_, Some(NextRun::ProbeHead(_) | NextRun::ProbeBase(_))) => {
            conclude(Machine, "The machine's trouble kept it from being checked.", &[&lost])
        }
        (_, Some(NextRun::CleanBuild) | None) => decision,
    }
}

/// Only a probe can build the base from clean, while a whole build can replace a clean probe of the head.
fn reserve_last_probe_for_base(input: &VerdictInput, decision: VerdictDecision) -> VerdictDecision {
    let is_last_probe = input.available_probes == 1
        && matches!(decision.next_run, Some(NextRun::ProbeHead(_) | NextRun::ProbeBase(_)));
    let base_probe = input.probe_base(input.get_clean_conditions());
    match base_probe
        .filter(|_| is_last_probe && input.lacks_clean_base_run() && !input.has_clean_head_pass())
    {
        Some(probe) => VerdictDecision { next_run: probe.next_run, ..decision },
        None => decision,
    }
}

/// An infrastructure failure is the change's only if it repeats while the base passes on the same worker.
fn decide_infrastructure_failure(input: &VerdictInput) -> VerdictDecision {
    let (head_failures, base_failures) =
        (list_builds(&input.head, Failed), list_builds(&input.base, Failed));
    let base_passes = list_builds(&input.base, Passed);
    let repeats = !head_failures.is_empty() && !input.has_head_pass() && base_failures.is_empty();
    if repeats && input.has_current_base_pass(Conditions::NARROWED) {
        let summary = "It came back on every try, while the base passed on the same worker.";
        return conclude(New, summary, &[&head_failures, &base_passes]);
    }
    let probe = input.probe_base(Conditions::NARROWED).filter(|_| repeats && input.base.is_empty());
    probe.unwrap_or_else(|| {
        conclude(Machine, "The machine was in trouble.", &[&head_failures, &base_failures])
    })
}

fn check_flaky(input: &VerdictInput) -> Option<VerdictDecision> {
    let passes = list_builds(&input.head, Passed);
    if passes.is_empty() || input.is_test_changed || input.recurs_in_whole_runs() {
        return None;
    }
    let base_failure = input.list_base_failures().next_back().map(|run| run.build);
    if let Some(other) = base_failure.or(input.history.known_flake) {
        let summary = "It passed on a rerun, and has also failed without this change.";
        return Some(conclude(Flaky, summary, &[&passes, &[other]]));
    }
    let original = input.origin.conditions;
    // A warm failure that has passed only from clean may come from a stale tree.
    let has_comparable_pass =
        input.head.iter().any(|run| run.result == Passed && run.conditions.clean <= original.clean);
    if !has_comparable_pass || (input.count_failed_reruns() > 0 && !input.has_varying_target) {
        return None;
    }
    if input.head.iter().any(|run| run.result == Passed && run.conditions.satisfy(original)) {
        let summary = if input.has_varying_target {
            "It struck another target each time, and the whole step passed on a rerun."
        } else {
            "It passed on every rerun, and the whole step passed as it was first run."
        };
        return Some(conclude(Flaky, summary, &[&passes]));
    }
    // The last probe of the budget is reserved for the whole step.
    let needs_rerun = passes.len() < get_required_passes(input.kind) && input.available_probes > 1;
    input
        .probe_head(Conditions::NARROWED)
        .filter(|_| needs_rerun)
        .or_else(|| input.probe_head(original))
}

/// The base has the failure, and no pass under conditions as strict as those in which it failed.
fn check_already_broken(input: &VerdictInput) -> Option<VerdictDecision> {
    let failures = Vec::from_iter(input.list_base_failures());
    let has_passed_too = |failure: &&Run| {
        input
            .base
            .iter()
            .any(|run| run.result == Passed && run.conditions.satisfy(failure.conditions))
    };
    (!failures.is_empty() && !failures.iter().any(has_passed_too)).then(|| {
        let builds = Vec::from_iter(failures.iter().map(|run| run.build));
        // No incident checks a base that only probes have built, so its stale tree would block every pull request.
        let needs_clean_base = needs_clean_run_before_blame(input.kind)
            && failures.iter().all(|run| run.conditions == Conditions::NARROWED);
        let probe = input
            .probe_base(input.get_clean_conditions())
            .filter(|_| needs_clean_base && !input.has_clean_base_run());
        VerdictDecision {
            next_run: probe.and_then(|probe| probe.next_run),
            ..conclude(AlreadyBroken, "The base fails in the same way.", &[&builds])
        }
    })
}

/// The head passed from clean. That is a stale tree if the warm failure is deterministic, or has ended for good.
fn check_stale_tree(input: &VerdictInput) -> Option<VerdictDecision> {
    let clean_passes = list_builds(input.head.iter().filter(|run| run.conditions.clean), Passed);
    // A compile error in an in-place clean build may still come from a file outside the cleaned directories.
    let has_failed_from_clean = can_flake(input.kind) && input.has_clean_head_failure();
    if clean_passes.is_empty() || has_failed_from_clean || input.fails_after_warm_pass() {
        return None;
    }
    let warm_runs = input.head.iter().filter(|run| !run.conditions.clean);
    let (warm_passes, warm_failures) =
        (list_builds(warm_runs.clone(), Passed), list_builds(warm_runs, Failed));
    if input.is_test_changed && !warm_passes.is_empty() {
        return None;
    }
    let needs_rerun = match warm_passes.len() {
        _ if needs_clean_run_before_blame(input.kind) => false,
        0 => input.count_failed_reruns() + 1 < WARM_FAILURES_FOR_STALE_TREE,
        count => count < get_required_passes(input.kind),
    };
    let (verdict, summary, next_run) = match input.probe_head(Conditions::NARROWED) {
        Some(rerun) if needs_rerun => {
            (Pending, "It passed in a clean tree. Reruns check the used one.", rerun.next_run)
        }
        _ => {
            let summary = "It passed in a clean tree, so the worker's tree was stale.";
            (Machine, summary, Some(NextRun::CleanBuild))
        }
    };
    Some(VerdictDecision {
        next_run,
        ..conclude(verdict, summary, &[&warm_failures, &clean_passes])
    })
}

/// Reruns a failure that has not passed yet.
fn check_reproducibility(input: &VerdictInput) -> Option<VerdictDecision> {
    let may_be_intermittent = input.list_base_failures().next().is_some()
        || (input.history.may_be_intermittent && !input.has_weak_signature)
        || input.has_varying_target;
    let rerun_count = if may_be_intermittent { MAX_RERUNS_OF_INTERMITTENT_FAILURE } else { 1 };
    let needs_rerun = can_flake(input.kind)
        && !input.has_head_pass()
        && input.count_failed_reruns() < rerun_count;
    input.probe_head(Conditions::NARROWED).filter(|_| needs_rerun)
}

fn compare_with_base(input: &VerdictInput) -> Option<VerdictDecision> {
    if input.has_weak_signature {
        return None;
    }
    let required = input.get_reproducing_conditions();
    let (passes, failures) = (list_builds(&input.base, Passed), list_builds(&input.base, Failed));
    if !failures.is_empty() {
        return check_machine_change(input, &passes, &failures);
    }
    if let Some(newest) = input.base.iter().rfind(|run| run.result == FailedDifferently) {
        return input.may_match_base_later.then(|| find_varying_tokens(input, newest, required))?;
    }
    let is_intermittent = input.has_head_pass()
        && input.count_failed_reruns() > 0
        && required == Conditions::NARROWED
        && !input.is_test_changed;
    let needs_probe = !input.has_current_base_pass(required)
        || (is_intermittent && passes.len() < BASE_PASSES_FOR_INTERMITTENT_FAILURE);
    input.probe_base(required).filter(|_| needs_probe)
}

/// The base has both passed and failed.
fn check_machine_change(
    input: &VerdictInput,
    passes: &[BuildId],
    failures: &[BuildId],
) -> Option<VerdictDecision> {
    if input.has_head_pass() {
        // Only a pass of the whole step can end its consecutive failures.
        let needs_rerun = !input.is_test_changed
            && input.count_failed_reruns() < MAX_RERUNS_OF_INTERMITTENT_FAILURE;
        return input.probe_head(input.origin.conditions).filter(|_| needs_rerun);
    }
    let recent = input.list_base_failures().filter(|run| Some(&run.build) > passes.last());
    let (recent_count, has_clean_failure) =
        (recent.clone().count(), recent.clone().any(|run| run.conditions.clean));
    if recent_count >= BASE_FAILURES_FOR_MACHINE_CHANGE && has_clean_failure {
        let summary = "The base passed before and now fails too, so the machine has changed.";
        return Some(conclude(Machine, summary, &[passes, failures]));
    }
    let conditions =
        if has_clean_failure { Conditions::NARROWED } else { input.get_clean_conditions() };
    let already_broken =
        || conclude(AlreadyBroken, "The base has failed in the same way.", &[failures]);
    if recent_count > 0 {
        return Some(input.probe_base(conditions).unwrap_or_else(already_broken));
    }
    if !can_flake(input.kind) {
        // A clean pass shows that the base's failure came from a stale tree.
        return (!input.has_base_pass(input.get_clean_conditions())).then(already_broken);
    }
    // The change made a rare failure deterministic only if the head always fails and the base mostly passes.
    if input.count_failed_reruns() < MAX_RERUNS_OF_INTERMITTENT_FAILURE
        || failures.len() >= BASE_FAILURES_OF_A_BROKEN_TEST
    {
        return Some(already_broken());
    }
    let needs_probe = passes.len() < BASE_PASSES_FOR_INTERMITTENT_FAILURE;
    needs_probe.then(|| input.probe_base(Conditions::NARROWED).unwrap_or_else(already_broken))
}

/// Runs the base twice and then the head, so that even a timestamp in whole seconds differs between runs of one commit.
fn find_varying_tokens(
    input: &VerdictInput,
    newest_base_failure: &Run,
    required: Conditions,
) -> Option<VerdictDecision> {
    let has_repeated_base = list_builds(&input.base, FailedDifferently).len() >= 2
        && newest_base_failure.build > input.origin.build;
    if !has_repeated_base && let Some(probe) = input.probe_base(required) {
        return Some(probe);
    }
    let has_later_head_run = input.head.iter().any(|run| run.build > newest_base_failure.build);
    input.probe_head(required).filter(|_| !has_later_head_run)
}

/// No excuse applies. A build error is reported only after a clean run, and a test failure is confirmed by one.
fn blame_change(input: &VerdictInput) -> VerdictDecision {
    let clean = input.get_clean_conditions();
    // A failure that comes and goes in one tree does not come from that tree.
    let needs_clean_head = !input.has_clean_head_failure()
        && !input.has_clean_head_pass()
        && !input.fails_after_warm_pass();
    let confirmation = if needs_clean_head {
        // Failures followed only by passes may be a stale tree that another build has since cleaned.
        let must_wait = needs_clean_run_before_blame(input.kind)
            || (input.has_head_pass() && !input.is_test_changed);
        match input.probe_head(clean).filter(|_| !input.has_clean_head_run()) {
            Some(probe) if must_wait => return probe,
            None if input.allows_clean_build => {
                return VerdictDecision { verdict: None, next_run: Some(NextRun::CleanBuild) };
            }
            probe => probe,
        }
    } else {
        // The base's pass may come from a stale tree too, which would hide a failure that the base has.
        let needs_clean_base = input.has_clean_head_failure() && input.lacks_clean_base_run();
        input.probe_base(clean).filter(|_| needs_clean_base)
    };
    let failures = list_builds(&input.head, Failed);
    let base_runs = [list_builds(&input.base, Passed), list_builds(&input.base, FailedDifferently)];
    VerdictDecision {
        next_run: confirmation.and_then(|probe| probe.next_run),
        ..conclude(New, &explain_blame(input), &[&failures, &base_runs.concat()])
    }
}

fn explain_blame(input: &VerdictInput) -> String {
    let pass_count = list_builds(&input.head, Passed).len();
    let failure_count = input.count_failed_reruns() + 1;
    let base_pass_count = list_builds(&input.base, Passed).len();
    let counts = format!(
        "It failed {failure_count} of {} runs with this change",
        failure_count + pass_count
    );
    match () {
        () if pass_count > 0 && input.is_test_changed => format!("{counts}, which adds or edits the test."),
        () if input.get_reproducing_conditions() != Conditions::NARROWED => {
            "It passes alone in a used tree, but failed again when the whole step ran as it first did.".to_owned()
        }
        () if pass_count > 0 && failure_count == 1 => {
            "It passed on a rerun, but no probe could run the whole step again.".to_owned()
        }
        () if pass_count > 0 && base_pass_count > 0 => {
            format!("{counts}, and none of {base_pass_count} without it.")
        }
        () if pass_count > 0 => format!("{counts}."),
        () if input.has_weak_signature => {
            "The log names no cause, so nothing can be compared with the base.".to_owned()
        }
        () if input.base.iter().any(|run| run.result == FailedDifferently) => {
            "The base fails there too, but not with every cause of this failure.".to_owned()
        }
        () if base_pass_count == 0 => "The base has no result to compare it with.".to_owned(),
        () if failure_count == 1 => "The base does not have it.".to_owned(),
        () => "It failed again on a rerun, and the base does not have it.".to_owned(),
    }
}

impl VerdictInput {
    fn probe_head(&self, conditions: Conditions) -> Option<VerdictDecision> {
        let is_allowed = self.allows_narrowed_reruns || conditions != Conditions::NARROWED;
        (is_allowed && self.can_probe(&self.head, conditions)).then_some(VerdictDecision {
            verdict: None,
            next_run: Some(NextRun::ProbeHead(conditions)),
        })
    }

    fn probe_base(&self, conditions: Conditions) -> Option<VerdictDecision> {
        self.can_probe(&self.base, conditions).then_some(VerdictDecision {
            verdict: None,
            next_run: Some(NextRun::ProbeBase(conditions)),
        })
    }
}

fn list_builds<'a>(runs: impl IntoIterator<Item = &'a Run>, result: RunResult) -> Vec<BuildId> {
    runs.into_iter().filter(|run| run.result == result).map(|run| run.build).collect()
}

fn conclude(verdict: Verdict, summary: &str, builds: &[&[BuildId]]) -> VerdictDecision {
    VerdictDecision {
        verdict: Some((verdict, Evidence::new(summary, &builds.concat()))),
        next_run: None,
    }
}
