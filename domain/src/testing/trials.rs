//! Finished builds for this crate's tests. They are made of logs, which go through the real diagnosis.

use diagnose::Setting;
use jiff::Timestamp;
use protocol::{Ending, Outcome, Plan, Results, StepEnd, StepNumber, StepOutcome, StepStart};

use super::{build, hash};
use crate::build::Build;
use crate::plan::tests::planned;
use crate::probe::{Focus, Trial, narrow};
use crate::progress::Progress;

pub const RECIPE: &str = "steps: [configure, build, {check: all}, {name: script, annotated: ci.sh}, {lit: test}, install]";

/// A step's name, which is `script/NAME` for a sub-step, its ending and its log. `Done` skips a planned step.
pub type Ran<'a> = (&'a str, Ending, &'a str);

pub const OK: Ending = Ending::Exited(0);
pub const BAD: Ending = Ending::Exited(1);

pub fn trial(commit: u8, focus: Option<&Focus>, steps: &[Ran]) -> Trial {
    trial_of(planned(RECIPE), commit, focus, steps)
}

pub fn trial_of(mut plan: Plan, commit: u8, focus: Option<&Focus>, steps: &[Ran]) -> Trial {
    if let Some(focus) = focus {
        narrow(&mut plan, focus, false);
    }
    let mut progress = Progress::new(plan.clone(), Setting::default());
    let mut trial = Trial {
        build: Build { commit: Some(hash(commit)), ..build("b", Some(Outcome::Failed)) },
        steps: Vec::new(),
        failures: Vec::new(),
        focus: focus.cloned(),
    };
    let mut finish = |progress: &mut Progress, number, ending: Ending| {
        let outcome = match ending {
            Ending::Done => StepOutcome::Skipped,
            OK => StepOutcome::Passed,
            _ => StepOutcome::Failed,
        };
        let (text, links, results, at) =
            (String::new(), Vec::new(), Results::default(), Timestamp::UNIX_EPOCH);
        let end = StepEnd { number, outcome, ending, text, links, results, at };
        let (step, failures) = progress.finish(end, std::iter::empty::<&[u8]>()).unwrap();
        trial.steps.push(step);
        trial.failures.extend(failures);
    };
    let mut open = None;
    for ((path, ending, log), number) in steps.iter().zip((1..).map(StepNumber)) {
        let (script, name) = path.split_once('/').unwrap_or((path, path));
        if let Some((number, ending)) = open.take_if(|_| script == name) {
            finish(&mut progress, number, ending);
        }
        let planned = plan.steps.iter().position(|step| step.name == script).unwrap() as u32;
        let parent = open.as_ref().map(|(number, _)| *number);
        let (name, at) = (name.to_owned(), Timestamp::UNIX_EPOCH);
        progress.start(StepStart { number, planned, parent, name, at }).unwrap();
        progress.feed(number, log.as_bytes());
        match parent {
            Some(_) => finish(&mut progress, number, ending.clone()),
            None => open = Some((number, ending.clone())),
        }
    }
    let (number, ending) = open.unwrap();
    finish(&mut progress, number, ending);
    trial.steps.sort_by_key(|step| step.number);
    trial
}

/// A run of lit. Each test is its code, its name, and for a failure its command.
pub fn lit(tests: &[&str]) -> String {
    let (rule, total) = ("*".repeat(20), tests.len());
    let mut log = String::new();
    for (test, number) in tests.iter().zip(1..) {
        let mut words = test.splitn(3, ' ');
        let (code, name) = (words.next().unwrap(), words.next().unwrap());
        log += &format!("{code}: S :: {name} ({number} of {total})\n");
        if let Some(command) = words.next() {
            log += &format!(
                "{rule} TEST 'S :: {name}' FAILED {rule}\nExit Code: 1\n\nCommand Output (stdout):\n--\n\
                 # RUN: at line 1\n{command}\n# error: command failed with exit status: 1\n\n--\n\n{rule}\n"
            );
        }
    }
    let count = |code| tests.iter().filter(|test| test.starts_with(code)).count();
    let (passed, failed, unsupported) = (count("PASS"), count("FAIL"), count("UNSUPPORTED"));
    log + &format!(
        "\nTesting Time: 0.1s\n\nTotal Discovered Tests: {total}\n  Unsupported: {unsupported}\n  \
         Passed: {passed}\n  Failed: {failed}\n"
    )
}

/// ninja's edge `done` of `total` fails to compile `name.c`.
pub fn compile_error(name: &str, done: u32, total: u32) -> String {
    format!(
        "[{done}/{total}] Building C object {name}.o\nFAILED: {name}.o\ncc -c {name}.c\n{name}.c:1:1: error: no\n\
         ninja: build stopped: cannot make progress due to previous errors.\n"
    )
}
