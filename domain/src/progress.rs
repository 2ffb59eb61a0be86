//! Follows a running build: turns its worker's events and output into steps and failures.

use std::collections::HashSet;
use std::io::Read;

use diagnose::{Coverage, Diagnoser, Diagnosis, Exit, Failure, Setting};
use protocol::{
    Action, Ending, Link, OnFailure, Outcome, Plan, StepEnd, StepNumber, StepOutcome, StepStart,
    limits,
};

use crate::build::{Step, StepFailure, StepRole};
use crate::status::is_plan_covered;
use crate::{diagnosis, plan, probe};

/// Failures that one build keeps. Past it each failed step keeps one, since a script can open a thousand steps.
const MOST_FAILURES: usize = 10_000;

const FAILED_TEST_NOTE: &str = "The command succeeded, but a test runner reported a failed test.";
const UNLISTED_FAILURES_NOTE: &str =
    "A test runner counted more failed tests than the log and the result files name.";

pub struct Progress {
    plan: Plan,
    /// What all the steps share.
    setting: Setting,
    started: StepNumber,
    /// How many failures its finished steps have.
    failures: usize,
    /// A top-level step has finished as `Failed`.
    has_failed_step: bool,
    /// The indexes in the plan of the top-level steps that have finished.
    finished_indexes: HashSet<u32>,
    /// At most a script and its sub-step.
    open: Vec<Open>,
}

struct Open {
    step: Step,
    diagnoser: Diagnoser,
    diagnosed: u64,
    /// The failures of its sub-steps.
    passed_on: Vec<Failure>,
    /// The worst outcome among its finished sub-steps.
    worst_sub_step_outcome: StepOutcome,
    /// The log of one of its sub-steps has a runner's summary.
    has_sub_step_runs: bool,
}

/// An event that no worker keeping to the protocol would send.
#[derive(Debug, thiserror::Error)]
#[error("step {0} {1}")]
pub struct OutOfTurn(StepNumber, &'static str);

impl Progress {
    /// `setting` is what the builder's configuration tells the diagnoser.
    pub fn new(plan: Plan, setting: Setting) -> Self {
        Self {
            plan,
            setting,
            started: StepNumber(0),
            failures: 0,
            has_failed_step: false,
            finished_indexes: HashSet::new(),
            open: Vec::new(),
        }
    }

    /// Goes on from what is recorded. The output of the steps that still run has to be fed again.
    pub fn resume(&mut self, steps: &[Step], failures: &[StepFailure]) {
        self.failures = failures.len();
        for step in steps {
            self.started = step.number;
            if step.outcome.is_none() {
                // Only its own sub-steps can have started since.
                let later = failures.iter().filter(|found| found.step > step.number);
                self.open_step(step.clone(), later.map(|found| found.failure.clone()).collect());
            } else {
                self.record_finished_step(step);
            }
        }
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    pub fn set_workspace(&mut self, workspace: &str) -> &str {
        self.setting.workspace.insert(clip(workspace, limits::TEXT))
    }

    /// The step that started last, to which output belongs.
    pub fn started(&self) -> StepNumber {
        self.started
    }

    pub fn has_open_steps(&self) -> bool {
        !self.open.is_empty()
    }

    /// Returns whether every planned step has finished. The plan of a passing build is not stored to check that later.
    pub fn has_finished_plan(&self) -> bool {
        is_plan_covered(&self.plan, &self.finished_indexes)
    }

    /// Returns the build's outcome, given the one that its worker reported. A worker knows only exit codes, so it reports
    /// `Passed` for a build whose test step failed by its runner's report.
    pub fn resolve_outcome(&self, reported_outcome: Outcome) -> Outcome {
        match reported_outcome {
            Outcome::Passed if self.has_failed_step => Outcome::Failed,
            outcome => outcome,
        }
    }

    pub fn start(&mut self, start: StepStart) -> Result<Step, OutOfTurn> {
        let StepStart { number, planned, parent, name, at } = start;
        let planned_step =
            self.plan.steps.get(planned as usize).ok_or(OutOfTurn(number, "is not in the plan"))?;
        if number.0 != self.started.0 + 1 {
            return Err(OutOfTurn(number, "started out of order"));
        }
        if number.0 > self.plan.limits.steps {
            return Err(OutOfTurn(number, "is past the limit on steps"));
        }
        if !self.open.iter().map(|open| open.step.number).eq(parent) {
            return Err(OutOfTurn(number, "started while another ran"));
        }
        let step = Step {
            number,
            planned,
            parent,
            stage: planned_step.stage.clone(),
            name: clip(&name, limits::NAME),
            command: parent.is_none().then(|| plan::describe(planned_step)),
            built_in: !matches!(planned_step.action, Action::Run(_)),
            role: StepRole::from_planned(planned_step),
            outcome: None,
            exit_code: None,
            counts: None,
            coverage: Coverage::default(),
            flaky: Vec::new(),
            notes: Vec::new(),
            links: Vec::new(),
            started_at: at,
            finished_at: None,
        };
        self.started = number;
        self.open_step(step.clone(), Vec::new());
        Ok(step)
    }

    /// How many bytes of a running step's output have been fed.
    pub fn diagnosed(&self, step: StepNumber) -> Option<u64> {
        self.open.iter().find(|open| open.step.number == step).map(|open| open.diagnosed)
    }

    pub fn feed(&mut self, step: StepNumber, output: &[u8]) {
        if let Some(open) = self.open.iter_mut().find(|open| open.step.number == step) {
            open.diagnoser.feed(output);
            open.diagnosed += output.len() as u64;
        }
    }

    /// `result_files` has the bytes of those that `end` names, in order.
    pub fn finish(
        &mut self,
        end: StepEnd,
        result_files: impl Iterator<Item = impl Read>,
    ) -> Result<(Step, Vec<StepFailure>), OutOfTurn> {
        let end = bounded(end);
        let open = self.open.pop_if(|open| open.step.number == end.number);
        let Open { step, diagnoser, passed_on, worst_sub_step_outcome, has_sub_step_runs, .. } =
            open.ok_or(OutOfTurn(end.number, "finished out of order"))?;
        let planned_step = self.plan.steps.get(step.planned as usize);
        let failed_test_outcome = planned_step.and_then(get_failed_test_outcome);
        let is_reported_as_passed =
            matches!(end.outcome, StepOutcome::Passed | StepOutcome::Warnings);

        // A script whose sub-step failed only passes that failure on, so its own log yields no other.
        let exit = if passed_on.is_empty() { diagnosis::exit(&end) } else { Exit::Passed };
        let mut found = diagnoser.finish(match exit {
            Exit::Passed if failed_test_outcome.is_some() => Exit::PassedUnlessTestsFailed,
            exit => exit,
        });
        let mut has_unlisted_failures = found.has_unlisted_failures();
        if !end.results.files.is_empty() {
            let setting = diagnosis::setting(&self.setting, &self.plan, step.planned);
            found.failures.extend_from_slice(&passed_on);
            let logged_run_count = found.coverage.runs;
            found.merge_results(&setting, end.results.files.iter().zip(result_files));
            if has_sub_step_runs {
                // The files repeat those runs.
                found.coverage.runs = logged_run_count;
            }
            has_unlisted_failures = found.has_unlisted_failures();
            // A sub-step's failure is already recorded, so the script reports it again if the files add a cause.
            found.failures.retain(|failure| has_new_cause(failure, &passed_on));
        }
        found.coverage.unfinished |= was_stopped(&end.ending, step.parent.is_some());
        if let Some(Action::Run(run)) = planned_step.map(|it| &it.action) {
            probe::credit_targets(run, &mut found);
        }
        let mut outcome = end.outcome;
        if let Some(failed_test_outcome) = failed_test_outcome.filter(|_| is_reported_as_passed) {
            outcome = outcome.max(worst_sub_step_outcome.min(failed_test_outcome));
            if !found.failures.is_empty() || has_unlisted_failures {
                outcome = outcome.max(failed_test_outcome);
            }
            if outcome != end.outcome
                && (outcome == StepOutcome::Failed || !found.failures.is_empty())
            {
                found.notes.insert(0, FAILED_TEST_NOTE.to_owned());
            }
        }
        if !diagnosis::is_failure(outcome) {
            found.failures.clear();
        } else if has_unlisted_failures {
            // A failed test without a record has no verdict, so nothing may excuse the step as a whole.
            found.coverage.unfinished = true;
            found.notes.push(UNLISTED_FAILURES_NOTE.to_owned());
        }
        self.keep_within_limit(&mut found);
        if let Some(script) = self.open.last_mut() {
            script.passed_on.extend_from_slice(&found.failures);
        }

        let Diagnosis { failures, counts, flaky, notes, coverage } = found;
        let notes = [ending_note(&end), end.text].into_iter().chain(end.results.notes).chain(notes);
        let step = Step {
            outcome: Some(outcome),
            exit_code: end.ending.exit_code(),
            counts,
            coverage,
            flaky,
            notes: notes.filter(|note| !note.is_empty()).collect(),
            links: end.links,
            finished_at: Some(end.at),
            ..step
        };
        self.record_finished_step(&step);
        let failure = |failure| StepFailure::pending(end.number, failure);
        Ok((step, failures.into_iter().map(failure).collect()))
    }

    fn record_finished_step(&mut self, step: &Step) {
        let outcome = step.outcome.unwrap_or(StepOutcome::Passed);
        match self.open.last_mut() {
            Some(script) => {
                script.worst_sub_step_outcome = script.worst_sub_step_outcome.max(outcome);
                script.has_sub_step_runs |= step.coverage.runs > 0;
            }
            None => {
                self.has_failed_step |= outcome == StepOutcome::Failed;
                self.finished_indexes.insert(step.planned);
            }
        }
    }

    fn keep_within_limit(&mut self, found: &mut Diagnosis) {
        let room = MOST_FAILURES.saturating_sub(self.failures).max(1);
        let all = found.failures.len();
        if all > room {
            found.failures.truncate(room);
            // What was left out has no verdict, so nothing may excuse the step as a whole.
            found.coverage.unfinished = true;
            found.notes.push(format!(
                "Kept {room} of {all} failures, since the build has reached {MOST_FAILURES}."
            ));
        }
        self.failures += found.failures.len();
    }

    fn open_step(&mut self, step: Step, passed_on: Vec<Failure>) {
        let diagnoser = Diagnoser::new(diagnosis::setting(&self.setting, &self.plan, step.planned));
        self.open.push(Open {
            step,
            diagnoser,
            diagnosed: 0,
            passed_on,
            worst_sub_step_outcome: StepOutcome::Passed,
            has_sub_step_runs: false,
        });
    }
}

/// Returns whether `failure` has a subject or a cause that `recorded_failures` lack.
fn has_new_cause(failure: &Failure, recorded_failures: &[Failure]) -> bool {
    let recorded =
        Vec::from_iter(recorded_failures.iter().filter(|it| it.subject == failure.subject));
    let is_new = |cause| recorded.iter().all(|it| !it.causes.contains(cause));
    recorded.is_empty() || failure.causes.iter().any(is_new)
}

/// Returns the outcome that a failed test gives `step` at any exit code, or `None` if only its exit code decides.
fn get_failed_test_outcome(step: &protocol::Step) -> Option<StepOutcome> {
    let has_results = matches!(&step.action, Action::Run(run) if !run.results.is_empty());
    (step.is_test_step() || has_results).then_some(match step.on_failure {
        OnFailure::Halt | OnFailure::Continue => StepOutcome::Failed,
        OnFailure::Warn => StepOutcome::Warnings,
    })
}

/// A sub-step that has its script halted has done its own work by then.
fn was_stopped(ending: &Ending, is_sub_step: bool) -> bool {
    match ending {
        Ending::Done | Ending::Exited(_) => false,
        Ending::Halted => !is_sub_step,
        Ending::Signalled(_)
        | Ending::TimedOut(_)
        | Ending::Silent(_)
        | Ending::Flooded
        | Ending::Cancelled
        | Ending::Unable(_) => true,
    }
}

/// How the step ended, where its outcome and exit code do not tell.
fn ending_note(end: &StepEnd) -> String {
    match end.ending {
        Ending::Done | Ending::Exited(_) | Ending::Cancelled => String::new(),
        _ if end.outcome == StepOutcome::Cancelled => String::new(),
        _ => diagnosis::describe(&end.ending),
    }
}

/// Holds a worker to the protocol's limits.
fn bounded(mut end: StepEnd) -> StepEnd {
    end.links.truncate(limits::LINKS);
    end.results.files.truncate(limits::RESULT_FILES);
    end.results.notes.truncate(limits::RESULT_NOTES);
    let why = if let Ending::Unable(why) = &mut end.ending { Some(why) } else { None };
    let links = end.links.iter_mut().flat_map(|Link { label, url }| [label, url]);
    for text in links
        .chain(why)
        .chain([&mut end.text])
        .chain(&mut end.results.files)
        .chain(&mut end.results.notes)
    {
        *text = clip(text, limits::TEXT);
    }
    end
}

fn clip(text: &str, bytes: usize) -> String {
    text[..text.floor_char_boundary(bytes)].to_owned()
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;
    use crate::plan::tests::planned;

    fn fail_three_tests(progress: &mut Progress, number: u32) -> (Step, Vec<StepFailure>) {
        let (number, at) = (StepNumber(number), Timestamp::UNIX_EPOCH);
        let start = StepStart { number, planned: 0, parent: None, name: "run".into(), at };
        progress.start(start).unwrap();
        let log = "FAIL: S :: a (1 of 3)\nFAIL: S :: b (2 of 3)\nFAIL: S :: c (3 of 3)\n\
                   Testing Time: 1s\n  Failed: 3\n";
        progress.feed(number, log.as_bytes());
        let (text, links, results) = Default::default();
        let (outcome, ending) = (StepOutcome::Failed, Ending::Exited(1));
        let end = StepEnd { number, outcome, ending, text, links, results, at };
        progress.finish(end, std::iter::empty::<&[u8]>()).unwrap()
    }

    /// Runs a script whose sub-step prints one error of a lit test, and whose result file has `file_output` for that
    /// test. Returns the causes of the script's own failures.
    fn list_script_causes(file_output: &str) -> Vec<Vec<String>> {
        let plan = planned("steps: {annotated: ./ci.py}");
        let (planned, at) = (plan.steps.len() as u32 - 1, Timestamp::UNIX_EPOCH);
        let mut progress = Progress::new(plan, Setting::default());
        let (script, sub_step) = (StepNumber(1), StepNumber(2));
        for (number, parent) in [(script, None), (sub_step, Some(script))] {
            progress.start(StepStart { number, planned, parent, name: "ci".into(), at }).unwrap();
        }
        let rule = "*".repeat(20);
        let log = format!(
            "FAIL: S :: a (1 of 1)\n{rule} TEST 'S :: a' FAILED {rule}\na.c:1:1: error: first\n{rule}\n"
        );
        progress.feed(sub_step, log.as_bytes());
        let create_end = |number| {
            let (text, links, results) = Default::default();
            let (outcome, ending) = (StepOutcome::Failed, Ending::Exited(1));
            StepEnd { number, outcome, ending, text, links, results, at }
        };
        let (_, failures) =
            progress.finish(create_end(sub_step), std::iter::empty::<&[u8]>()).unwrap();
        assert_eq!(failures[0].failure.causes, ["a.c | first"]);

        let mut end = create_end(script);
        end.results.files.push("results.json".into());
        let file = serde_json::json!({"tests": [{"name": "S :: a", "code": "FAIL", "output": file_output}]});
        let (_, failures) =
            progress.finish(end, [file.to_string().as_bytes()].into_iter()).unwrap();
        failures.into_iter().map(|found| found.failure.causes).collect()
    }

    #[test]
    fn a_script_reports_a_sub_steps_test_only_if_its_result_file_adds_a_cause() {
        assert!(list_script_causes("a.c:1:1: error: first\n").is_empty());
        let causes = list_script_causes("a.c:1:1: error: first\na.c:2:1: error: second\n");
        assert_eq!(causes, [["a.c | first", "a.c | second"]]);
    }

    #[test]
    fn past_a_builds_limit_each_step_keeps_one_failure_and_counts_as_unfinished() {
        let begin = || Progress::new(planned("steps: {run: make}"), Setting::default());
        let (step, failures) = fail_three_tests(&mut begin(), 1);
        assert_eq!((failures.len(), step.coverage.unfinished), (3, false));

        let mut progress = begin();
        progress.resume(&[step], &vec![failures[0].clone(); MOST_FAILURES - 2]);
        let (step, failures) = fail_three_tests(&mut progress, 2);
        assert_eq!((failures.len(), step.coverage.unfinished), (2, true));
        assert_eq!(step.notes, ["Kept 2 of 3 failures, since the build has reached 10000."]);
        assert_eq!(fail_three_tests(&mut progress, 3).1.len(), 1);
    }
}
