//! Tells the diagnoser what a plan and a worker know about a step.

use diagnose::{Exit, Setting};
use humantime::format_duration;
use protocol::{Action, Ending, Plan, StepEnd, StepOutcome};

/// Adds to what a build's steps share the places of the one at `planned`.
pub fn setting(shared: &Setting, plan: &Plan, planned: u32) -> Setting {
    let action = |index: usize| plan.steps.get(index).map(|step| &step.action);
    // Any other checkout than that of the commit under test is named after its folder.
    let checkout = match action(0) {
        Some(Action::Checkout(checkout))
            if !plan.steps[0].name.ends_with(&format!(" {}", checkout.dir)) =>
        {
            Some(checkout.dir.to_string())
        }
        _ => None,
    };
    let (dir, watched) = match action(planned as usize) {
        Some(Action::Run(run)) => (Some(run.dir.to_string()), run.watched.clone()),
        _ => (None, Vec::new()),
    };
    Setting { checkout, dir, watched, ..shared.clone() }
}

pub fn exit(end: &StepEnd) -> Exit {
    if !is_failure(end.outcome) {
        return Exit::Passed;
    }
    let how = describe(&end.ending);
    match end.ending {
        Ending::TimedOut(_) | Ending::Silent(_) => Exit::TimedOut(how),
        Ending::Unable(_) => Exit::Unable(how),
        Ending::Done
        | Ending::Exited(_)
        | Ending::Signalled(_)
        | Ending::Halted
        | Ending::Flooded
        | Ending::Cancelled => Exit::Failed(how),
    }
}

/// Whether a step with this outcome keeps its build from passing, and has a cause to find.
pub fn is_failure(outcome: StepOutcome) -> bool {
    match outcome {
        StepOutcome::Failed | StepOutcome::Error => true,
        StepOutcome::Skipped
        | StepOutcome::Passed
        | StepOutcome::Warnings
        | StepOutcome::Cancelled => false,
    }
}

/// How a step that did not pass came to its end.
pub fn describe(ending: &Ending) -> String {
    match ending {
        Ending::Done | Ending::Exited(0) => "the script reported a failure".to_owned(),
        Ending::Exited(code) => format!("exit code {code}"),
        Ending::Signalled(signal) => format!("killed by signal {signal}"),
        Ending::TimedOut(limit) => format!("timed out after {}", format_duration(*limit)),
        Ending::Silent(limit) => {
            format!("timed out after {} without output", format_duration(*limit))
        }
        Ending::Halted => "the script reported a failure, and asked to be stopped".to_owned(),
        Ending::Flooded => "stopped for printing far past the limit of its log".to_owned(),
        Ending::Cancelled => "cancelled".to_owned(),
        Ending::Unable(why) => why.clone(),
    }
}
