//! The evidence that success needs, case by case.

use protocol::{Ending, Outcome, Plan};

use super::test_counts::{Baseline, find_empty_steps};
use super::*;
use crate::build::Verdict::{AlreadyBroken, Flaky, Machine, New, Pending};
use crate::plan::tests::planned;
use crate::testing::trials::{BAD, OK, RECIPE, Ran, compile_error, lit, trial, trial_of};

const TRACEBACK: &str =
    "Traceback (most recent call last):\n  File \"a.py\", line 1\nValueError: no\n";

fn create_input<'a>(
    result: &'a Trial,
    plan: &'a Plan,
    last_pass: Option<&'a Trial>,
) -> StatusInput<'a> {
    StatusInput { result, plan: Some(plan), last_pass, base_runs: &[], has_dependents: false }
}

/// Returns a build of `plan` in which the checkout passed, and whose failures have `verdicts` in order.
fn create_result(plan: &Plan, steps: &[Ran], verdicts: &[Verdict]) -> Trial {
    let mut result = trial_of(plan.clone(), 1, None, &[&[("checkout", OK, "")], steps].concat());
    assert_eq!(result.failures.len(), verdicts.len(), "{steps:?}");
    result.failures.iter_mut().zip(verdicts).for_each(|(found, &verdict)| found.verdict = verdict);
    result.build.outcome =
        Some(if verdicts.is_empty() { Outcome::Passed } else { Outcome::Failed });
    result
}

#[test]
fn success_needs_an_excuse_for_every_failure() {
    let plan = planned("steps: [{lit: test}]");
    let log = lit(&["FAIL a.t false", "FAIL b.t false"]);
    let get_status = |verdicts: [Verdict; 2]| {
        decide_status(create_input(
            &create_result(&plan, &[("lit", BAD, &log)], &verdicts),
            &plan,
            None,
        ))
    };
    assert_eq!(get_status([AlreadyBroken, Flaky]), Standing::Excused);
    assert_eq!(get_status([AlreadyBroken, Pending]), Standing::Judging);
    assert_eq!(get_status([Pending, New]), Standing::Failed);
    assert!(matches!(get_status([Flaky, Machine]), Standing::Error(_)));
}

#[test]
fn success_needs_every_planned_step() {
    let plan = planned("steps: [{lit: test}, {name: last, run: 'true'}]");
    let log = lit(&["FAIL a.t false"]);
    let complete = create_result(&plan, &[("lit", BAD, &log), ("last", OK, "")], &[AlreadyBroken]);
    let input = create_input(&complete, &plan, None);
    assert_eq!(decide_status(input), Standing::Excused);
    assert_eq!(decide_status(StatusInput { plan: None, ..input }), Standing::BaseBroken);
    assert_eq!(decide_status(StatusInput { has_dependents: true, ..input }), Standing::BaseBroken);

    let truncated = create_result(&plan, &[("lit", BAD, &log)], &[AlreadyBroken]);
    assert!(matches!(decide_status(create_input(&truncated, &plan, None)), Standing::NotTested(_)));

    for verdict in [AlreadyBroken, New] {
        let mut lost = create_result(&plan, &[("lit", BAD, &log), ("last", OK, "")], &[verdict]);
        (lost.build.outcome, lost.build.is_lost) = (Some(Outcome::Error), true);
        assert!(matches!(decide_status(create_input(&lost, &plan, None)), Standing::Error(_)));
    }
}

#[test]
fn only_a_test_step_whose_runner_finished_is_complete() {
    let (fails, passes) = (&*lit(&["FAIL a.t false"]), &*lit(&["PASS a.t"]));
    let (second_fails, both_pass) = (&*format!("{passes}{fails}"), &*passes.repeat(2));
    let without_summary = fails.split("Testing Time").next().unwrap();
    // A step's keys, its log, the log of the last pass, and whether the step is complete.
    let cases = [
        ("lit: test", fails, None, true),
        ("lit: test, on_failure: halt", fails, Some(passes), true),
        ("lit: test", without_summary, None, false),
        ("check: all", fails, Some(both_pass), false),
        ("run: sh ci.sh", fails, Some(passes), false),
        ("run: lit -v test", fails, None, false),
        ("run: sh ci.sh, on_failure: continue", fails, None, true),
        ("run: sh ci.sh, on_failure: continue", fails, Some(both_pass), false),
        ("run: sh ci.sh, on_failure: continue", second_fails, Some(both_pass), true),
        ("run: python3 t.py, on_failure: continue", TRACEBACK, None, false),
    ];
    for (keys, log, passing_log, is_complete) in cases {
        let plan = planned(&format!("steps: [{{name: s, {keys}}}]"));
        let last_pass = passing_log.map(|log| create_result(&plan, &[("s", OK, log)], &[]));
        let result = create_result(&plan, &[("s", BAD, log)], &[AlreadyBroken]);
        let expected = if is_complete { Standing::Excused } else { Standing::BaseBroken };
        assert_eq!(
            decide_status(create_input(&result, &plan, last_pass.as_ref())),
            expected,
            "{keys}\n{log}"
        );
    }
}

#[test]
fn a_failure_blocks_if_anything_went_untested_for_it() {
    let (fails, passes) = (lit(&["FAIL a.t false"]), lit(&["PASS a.t"]));
    let under_ninja = |total| {
        format!(
            "[0/{total}] Testing\n{fails}FAILED: check\nlit\nninja: build stopped: subcommand failed.\n"
        )
    };
    let (last_edge, edges_left, broken) =
        (under_ninja(1), under_ninja(2), compile_error("x", 1, 1));
    let both = fails.clone() + &compile_error("x", 1, 2);
    let passing_steps = [
        ("script", OK, ""),
        ("script/one", OK, &passes),
        ("script/two", OK, ""),
        ("script/logs", OK, ""),
    ];
    let pass = Some(&trial(2, None, &passing_steps));
    let (script, first): (Ran, Ran) = (("script", BAD, ""), ("script/one", BAD, &fails));
    let (second, logs): (Ran, Ran) = (("script/two", OK, ""), ("script/logs", OK, ""));
    let test: &[&str] = &["S :: a.t"];
    let cases: [(&[Ran], _, &[&str]); 11] = [
        (&[("check", BAD, &last_edge), ("install", OK, "")], None, &[]),
        (&[("check", BAD, &edges_left)], None, test),
        (&[("check", BAD, &both)], None, &["x.o"]),
        (&[("build", BAD, &broken)], None, &["x.o"]),
        (
            &[("check", BAD, &fails), ("script", BAD, &broken), ("lit", Ending::Done, "")],
            None,
            &["x.o"],
        ),
        (&[("script", BAD, &fails), ("lit", Ending::Done, "")], None, test),
        (&[script.clone(), first.clone()], None, test),
        (&[script.clone(), first.clone(), second.clone()], None, &[]),
        (&[script.clone(), first.clone(), logs.clone()], pass, test),
        (&[script, first, second, logs], pass, &[]),
        (&[("script", Ending::Halted, ""), ("script/one", Ending::Halted, &fails)], None, test),
    ];
    for (steps, last_pass, expected) in cases {
        let (result, plan) = (trial(1, None, steps), planned(RECIPE));
        let blocking = find_blocking_failures(create_input(&result, &plan, last_pass));
        let names = blocking.iter().map(|found| found.failure.subject.as_deref().unwrap());
        assert_eq!(Vec::from_iter(names), expected, "{steps:?}");
    }
}

#[test]
fn a_step_that_ran_no_tests_fails_if_the_base_ran_some() {
    let (some, none) = (&*lit(&["PASS a.t"]), &*lit(&["UNSUPPORTED a.t"]));
    // A step's keys, its log, the base's log, and whether the step fails in a pull request and on a branch.
    let cases = [
        ("lit: test", none, Some(some), [true, true]),
        ("lit: test", none, Some(none), [false, false]),
        ("lit: test", none, None, [true, false]),
        ("lit: test", some, Some(some), [false, false]),
        ("lit: test, on_failure: warn", none, Some(some), [false, false]),
        ("run: sh ci.sh", none, Some(some), [true, true]),
        ("run: sh ci.sh", "", Some(some), [false, false]),
        ("run: sh ci.sh, on_failure: continue", "", Some(some), [true, false]),
        ("run: sh ci.sh, on_failure: continue", "", None, [false, false]),
    ];
    for (keys, log, base_log, expected) in cases {
        let plan = planned(&format!("steps: [{{name: s, {keys}}}]"));
        let create = |log| create_result(&plan, &[("s", OK, log)], &[]);
        let (result, base_runs) = (create(log), &Vec::from_iter(base_log.map(create)));
        let baselines = [
            Baseline::PullRequest { base_runs, last_pass: None },
            Baseline::Branch { last_pass: base_runs.first() },
        ];
        let fails = baselines.map(|baseline| !find_empty_steps(&result, baseline).is_empty());
        assert_eq!(fails, expected, "{keys} {log:?} {base_log:?}");

        // The base's build may finish after the failure could have been recorded.
        let status = decide_status(StatusInput { base_runs, ..create_input(&result, &plan, None) });
        assert_eq!(status != Standing::Passed, expected[0] && base_log.is_some(), "{keys}");
    }
}
