//! The crate as its callers see it.

#![allow(clippy::unwrap_used, reason = "helpers of tests")]

mod causes;
mod corpus;
mod coverage;
mod excerpts;
mod exits;
mod fragments;
mod limits;
mod paths;
mod results;
mod rules;
mod signatures;
mod totals;

use buildwright_diagnose::{Diagnoser, Diagnosis, Exit, Failure, Setting};

fn diagnose_with(log: impl AsRef<[u8]>, setting: Setting, exit: Exit) -> Diagnosis {
    let mut diagnoser = Diagnoser::new(setting);
    diagnoser.feed(log.as_ref());
    diagnoser.finish(exit)
}

fn diagnose(log: impl AsRef<[u8]>) -> Diagnosis {
    diagnose_with(log, Setting::default(), Exit::Unknown)
}

#[track_caller]
fn only(diagnosis: Diagnosis) -> Failure {
    let [failure] = diagnosis.failures.try_into().unwrap();
    failure
}

/// A failed lit test whose one RUN line printed `output`.
fn lit_failure(test: &str, command: &str, output: &str) -> String {
    let rule = "*".repeat(20);
    let output: String = output.lines().map(|line| format!("# | {line}\n")).collect();
    format!(
        "FAIL: {test} (1 of 9)\n{rule} TEST '{test}' FAILED {rule}\nExit Code: 1\n\nCommand Output (stdout):\n--\n\
         # RUN: at line 1\n{command}\n{output}# error: command failed with exit status: 1\n\n--\n\n{rule}\n"
    )
}
