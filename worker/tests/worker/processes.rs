//! Limits, cancelling, and the death of a step's whole tree.

use std::time::Duration;

use protocol::{Ending, OnFailure, Plan, Step};

use crate::support::plan::*;
use crate::support::{Host, alive};

/// Starts a plain child, one without the mark and one outside the group, and prints their ids.
const BROOD: &str =
    "sleep 100 & echo $!; env -i sleep 100 & echo $!; setsid sleep 100 >/dev/null 2>&1 & echo $!";
const SHORT: Duration = Duration::from_millis(300);

#[tokio::test]
async fn nothing_outlives_a_step_that_passed_or_hangs_it_by_holding_the_pipe() {
    let build = Host::new().run(plan([sh(BROOD), sh("setsid sleep 100 & echo $!")])).await;

    assert_eq!(build.summary(), "run passed, run passed => passed");
    assert_eq!(alive(&(build.log(1) + &build.log(2))), [0; 0]);
}

#[tokio::test]
async fn a_daemon_is_caught_even_while_it_is_starting() {
    let build =
        Host::new().run(plan(vec![sh("setsid sleep 100 >/dev/null 2>&1 & echo $!"); 50])).await;

    assert_eq!(alive(&(1..=50).map(|number| build.log(number)).collect::<String>()), [0; 0]);
}

#[tokio::test]
async fn a_daemon_is_caught_however_large_its_environment() {
    let script = r#"mark=$BUILDWRIGHT_PROCESS_MARKS
        setsid env -i "A=$(seq 20000)" "BUILDWRIGHT_PROCESS_MARKS=$mark" sleep 100 & echo $!"#;

    assert_eq!(alive(&Host::new().run(plan([sh(script)])).await.log(1)), [0; 0]);
}

#[tokio::test]
async fn a_holder_of_the_pipe_that_cannot_be_found_hangs_nothing() {
    let escapee = "setsid env -i sh -c 'while echo x; do sleep 0.01; done' &";

    Host::new().run(plan([sh(escapee)])).await.assert_passed();
}

#[tokio::test]
async fn a_cancel_kills_the_tree_politely_and_skips_even_the_steps_marked_always() {
    let script = format!("trap 'echo asked; exit' TERM; {BROOD}; echo ready; wait");
    let steps = [sh(&script), Step { always: true, ..sh("true") }];

    let build = Host::new().run_and_cancel(plan(steps), Some("ready")).await;

    assert_eq!(build.summary(), "run cancelled, run skipped => cancelled");
    assert!(build.log(1).ends_with("asked\n"));
    assert_eq!(alive(&build.log(1)), [0; 0]);
}

#[tokio::test]
#[ignore = "waits out the time from SIGTERM to SIGKILL"]
async fn a_tree_that_ignores_the_request_is_killed() {
    let script = format!("trap '' TERM; {BROOD}; echo $$ ready; wait");

    let build = Host::new().run_and_cancel(plan([sh(&script)]), Some("ready")).await;

    assert_eq!(build.ending(1), Ending::Cancelled);
    assert_eq!(alive(&build.log(1)), [0; 0]);
}

#[tokio::test]
async fn a_step_fails_when_it_runs_too_long_or_falls_silent() {
    let steps = [
        Step { timeout: Some(SHORT), ..sh("while echo busy; do sleep 0.01; done") },
        Step { idle_timeout: SHORT, ..sh("sleep 100") },
        Step { idle_timeout: SHORT, ..sh("exec >&- 2>&-; sleep 100") },
    ];
    let steps = steps.map(|step| Step { on_failure: OnFailure::Continue, ..step });

    let build = Host::new().run(plan(steps)).await;

    assert_eq!(build.summary(), "run failed, run failed, run failed => failed");
    let endings = [1, 2, 3].map(|number| build.ending(number));
    assert_eq!(endings, [Ending::TimedOut(SHORT), Ending::Silent(SHORT), Ending::Silent(SHORT)]);
}

#[tokio::test]
async fn the_builds_own_timeout_fails_it_whatever_the_steps_allow() {
    let steps = [
        Step { on_failure: OnFailure::Warn, timeout: Some(Duration::MAX), ..sh("sleep 100") },
        Step { always: true, ..sh("true") },
    ];

    let build = Host::new().run(Plan { timeout: Some(SHORT), ..plan(steps) }).await;

    assert_eq!(build.summary(), "run failed, run skipped => failed");
    assert_eq!(build.ending(1), Ending::TimedOut(SHORT));
}
