//! Records a build as a worker and diagnosis would, from the real plan and the faults that occur.

use std::time::Duration;

use buildwright_domain::build::{Build, BuildNumber, Cause, State, Step, StepFailure, StepRole};
use buildwright_domain::config::{Builder, Config};
use buildwright_domain::name::WorkerName;
use buildwright_domain::plan::{self, Host, Job};
use buildwright_domain::probe::{self, Focus, ProbeRequest, Trial};
use buildwright_domain::pull::Trust;
use diagnose::{Counts, Coverage, Failure, Kind};
use jiff::Timestamp;
use protocol::{Action, BuildId, Outcome, Plan, Run, StepKind, StepNumber, StepOutcome};

use super::{Time, to_hash};

/// The `steps` of every simulated builder.
pub const STEPS: &str = "[configure, build, {lit: test}, install]";
const TEST_COUNT: u64 = 1_000;

pub fn create_plan(config: &Config, builder: &Builder) -> Plan {
    let (name, entry) = config.workers.first().expect("the configuration has a worker");
    let job = Job { commit: Some(to_hash(0)), ..Job::new(Cause::Push) };
    plan::plan(config, builder, job, &Host { name, entry, cpus: 1 })
}

/// Returns a queued build of a branch. The caller sets its id when it starts.
pub fn create_build(builder: &Builder, worker: &WorkerName, commit: usize) -> Build {
    Build {
        id: BuildId(0),
        builder: builder.name.clone(),
        number: BuildNumber(0),
        repository: builder.repository.clone(),
        branch: Some("main".to_owned()),
        tag: None,
        commit: Some(to_hash(commit)),
        base_commit: None,
        pull_request: None,
        head: None,
        trust: Trust::Landed,
        cause: Cause::Push,
        probe_of: None,
        incident: None,
        state: State::Queued,
        outcome: None,
        reason: None,
        worker: Some(worker.clone()),
        ran_on: None,
        requested_worker: None,
        clean: false,
        started_clean: false,
        is_lost: false,
        retry_of: None,
        attempt: 1,
        queued_at: Timestamp::UNIX_EPOCH,
        started_at: None,
        finished_at: None,
    }
}

pub fn create_probe(origin: &Build, request: &ProbeRequest) -> Build {
    Build {
        branch: None,
        commit: request.commit.clone().or(origin.commit.clone()),
        base_commit: origin.base_commit.clone().filter(|_| request.commit.is_none()),
        cause: Cause::Probe,
        probe_of: Some(origin.id),
        state: State::Queued,
        outcome: None,
        reason: None,
        requested_worker: origin.worker.clone(),
        clean: request.clean,
        started_clean: request.clean,
        ..origin.clone()
    }
}

/// Runs `plan`, narrowed to `focus`. Of `failures`, each step has those that it still builds or tests.
pub fn record_build(
    build: Build,
    (plan, focus): (&Plan, Option<Focus>),
    failures: &[Failure],
    (start, end): (Time, Time),
) -> Trial {
    let narrowed = focus.as_ref().map(|focus| {
        let mut plan = plan.clone();
        probe::narrow(&mut plan, focus, false);
        plan
    });
    let build = Build {
        state: State::Finished,
        outcome: Some(Outcome::Passed),
        started_at: Some(to_timestamp(start)),
        finished_at: Some(to_timestamp(end)),
        ..build
    };
    let mut result = Trial { build, steps: Vec::new(), failures: Vec::new(), focus };
    let mut is_halted = false;
    for (index, planned) in (0..).zip(&narrowed.as_ref().unwrap_or(plan).steps) {
        let mut step = create_step(index, planned);
        match &planned.action {
            _ if is_halted => step.outcome = Some(StepOutcome::Skipped),
            Action::Run(run) => {
                let found = run_step(run, &mut step, failures);
                if !found.is_empty() {
                    (step.outcome, result.build.outcome) =
                        (Some(StepOutcome::Failed), Some(Outcome::Failed));
                    is_halted = !planned.is_test_step();
                }
                result
                    .failures
                    .extend(found.into_iter().map(|it| StepFailure::pending(step.number, it)));
            }
            Action::Checkout(_) | Action::Clean(_) | Action::Artifacts(_) => {}
        }
        result.steps.push(step);
    }
    result
}

fn run_step(run: &Run, step: &mut Step, failures: &[Failure]) -> Vec<Failure> {
    let (kind, is_narrowed) = match run.kind {
        StepKind::Build => (Kind::Compile, run.shortcut.is_some()),
        StepKind::Lit => (Kind::Test, run.env.contains_key("LIT_OPTS")),
        _ => return Vec::new(),
    };
    let is_run = |failure: &&Failure| {
        failure.kind == kind
            && (!is_narrowed || run.watched.iter().any(|it| Some(it) == failure.subject.as_ref()))
    };
    let found = Vec::from_iter(failures.iter().filter(is_run).cloned());
    let has_passed = |name: &&String| found.iter().all(|it| it.subject.as_ref() != Some(name));
    step.coverage.passed = run.watched.iter().filter(has_passed).cloned().collect();
    if kind == Kind::Test {
        let (total, failed) =
            (if is_narrowed { run.watched.len() as u64 } else { TEST_COUNT }, found.len() as u64);
        (step.counts, step.coverage.runs) =
            (Some(Counts { passed: total - failed, failed, skipped: 0 }), 1);
    }
    found
}

fn create_step(index: u32, planned: &protocol::Step) -> Step {
    Step {
        number: StepNumber(index + 1),
        planned: index,
        parent: None,
        stage: None,
        name: planned.name.clone(),
        command: None,
        built_in: !matches!(planned.action, Action::Run(_)),
        role: StepRole::from_planned(planned),
        outcome: Some(StepOutcome::Passed),
        exit_code: None,
        counts: None,
        coverage: Coverage::default(),
        flaky: Vec::new(),
        notes: Vec::new(),
        links: Vec::new(),
        started_at: Timestamp::UNIX_EPOCH,
        finished_at: None,
    }
}

fn to_timestamp(time: Time) -> Timestamp {
    Timestamp::UNIX_EPOCH + Duration::from_secs_f64(time * 60.0)
}
