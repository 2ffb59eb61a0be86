//! What a probe runs, and what a build shows about a failure of another.

use protocol::{Action, Ending, OnFailure, Outcome, Part, Plan};

use super::Showing::{Failed, Passed, Untested};
use super::*;
use crate::plan::describe;
use crate::plan::tests::planned;
use crate::pull::Trust;
use crate::testing::hash;
use crate::testing::trials::{BAD, OK, RECIPE, Ran, compile_error, lit, trial};

fn focus_on(origin: &Trial, failures: std::ops::Range<usize>) -> Focus {
    Focus::on(origin, &Vec::from_iter(&origin.failures[failures])).unwrap()
}

fn narrowed(recipe: &str, focus: &Focus) -> Plan {
    let mut plan = planned(recipe);
    narrow(&mut plan, focus, false);
    plan
}

fn last_run(plan: &Plan) -> &protocol::Run {
    let Some(Action::Run(run)) = plan.steps.last().map(|step| &step.action) else { panic!() };
    run
}

#[test]
fn a_failed_test_passes_only_on_evidence() {
    let origin = lit(&["FAIL a.t false", "FAIL b.t false", "PASS c.t"]);
    let origin = trial(1, None, &[("build", OK, ""), ("check", BAD, &origin)]);
    let (both, other) = (focus_on(&origin, 0..2), focus_on(&origin, 1..2));
    let (both, other) = (Some(&both), Some(&other));
    let empty = "error: filter did not match any tests (of 3 discovered).  \
                 Suppressing error because '--allow-empty-runs' was specified.\n";
    let gave_up = "warning: reached maximum number of test failures, skipping remaining tests\n";
    let b_fails = lit(&["FAIL b.t false"]);
    let timeout = Ending::TimedOut(std::time::Duration::from_secs(1));
    // What each shows about `a.t` at the same commit, and at another.
    let cases = [
        (both, BAD, lit(&["FAIL a.t false"]), Failed, Failed),
        (both, BAD, lit(&["FAIL a.t test -f x"]), Untested, Untested),
        (both, OK, lit(&["PASS a.t", "PASS b.t"]), Passed, Passed),
        (both, BAD, lit(&["PASS a.t", "FAIL b.t false"]), Passed, Passed),
        (both, OK, lit(&["UNSUPPORTED a.t", "PASS b.t"]), Untested, Passed),
        (both, OK, empty.to_owned(), Untested, Passed),
        (both, BAD, b_fails.clone(), Untested, Passed),
        (both, BAD, format!("{gave_up}{b_fails}"), Untested, Untested),
        (both, BAD, b_fails.split("Testing Time").next().unwrap().to_owned(), Untested, Untested),
        (both, timeout, b_fails.clone(), Untested, Untested),
        (both, BAD, compile_error("x", 1, 2), Untested, Untested),
        (other, OK, lit(&["PASS b.t"]), Untested, Untested),
        (None, OK, lit(&["PASS a.t", "PASS b.t", "PASS c.t"]), Passed, Passed),
        (None, OK, lit(&["UNSUPPORTED a.t", "PASS b.t", "PASS c.t"]), Untested, Passed),
        (None, OK, String::new(), Untested, Passed),
        (None, OK, "PASS: S :: b.t (1 of 3)\n".to_owned(), Untested, Passed),
        (None, Ending::Done, String::new(), Untested, Untested),
    ];
    for (focus, ending, log, same, older) in cases {
        let shown = [1, 2].map(|commit| {
            trial(commit, focus, &[("check", ending.clone(), &log)])
                .shows(&origin.failures[0], &origin)
        });
        assert_eq!(shown, [same, older], "{ending:?}\n{log}");
    }

    let shows = |trial: &Trial| trial.shows(&origin.failures[0], &origin);
    assert_eq!(shows(&trial(2, None, &[("lit", BAD, &lit(&["FAIL a.t false"]))])), Untested);
    let mut cancelled = trial(2, None, &[("check", OK, "")]);
    cancelled.build.outcome = Some(Outcome::Cancelled);
    assert_eq!(shows(&cancelled), Untested);
    let mut rebased = trial(1, None, &[("check", OK, "")]);
    rebased.build.base_commit = Some(hash(9));
    assert_eq!(shows(&rebased), Passed);
}

#[test]
fn a_suite_that_an_earlier_one_kept_from_running_shows_nothing() {
    let origin = lit(&["PASS a.t"]) + &lit(&["FAIL z.t false"]);
    let origin = trial(1, None, &[("script", BAD, &origin)]);
    let first = lit(&["FAIL a.t false"]);

    for (log, expected) in [(first.clone(), Untested), (first + &lit(&["PASS z.t"]), Passed)] {
        let older = trial(2, None, &[("script", BAD, &log)]);
        assert_eq!(older.shows(&origin.failures[0], &origin), expected);
    }
}

#[test]
fn a_target_passes_only_if_it_was_built() {
    let origin = compile_error("a", 1, 9) + &compile_error("b", 2, 9);
    let origin = trial(1, None, &[("build", BAD, &origin)]);
    let focus = focus_on(&origin, 0..2);
    let same_cause = "FAILED: a.o\ncc -c a.c\nb.c:1:1: error: no\nninja: build";
    let cases = [
        (Some(&focus), OK, String::new(), Passed),
        (Some(&focus), BAD, compile_error("a", 1, 1), Failed),
        (Some(&focus), BAD, compile_error("b", 1, 1), Passed),
        (Some(&focus), BAD, compile_error("b", 1, 2), Untested),
        (
            Some(&focus),
            BAD,
            "[1/3] Building C object a.o\n".to_owned() + &compile_error("b", 2, 3),
            Passed,
        ),
        (Some(&focus), BAD, compile_error("b", 2, 2).replace("ninja: build", same_cause), Untested),
        (Some(&focus), BAD, "ninja: error: unknown target 'a.o'\n".to_owned(), Untested),
        (None, BAD, compile_error("b", 1, 9), Untested),
    ];
    for (focus, ending, log, expected) in cases {
        let older = trial(2, focus, &[("build", ending, &log)]);
        assert_eq!(older.shows(&origin.failures[0], &origin), expected, "{log}");
    }
}

#[test]
fn a_sub_step_is_compared_by_name_and_its_script_stands_in_for_it() {
    let (fails, passes) = (lit(&["FAIL a.t false"]), lit(&["PASS a.t"]));
    let script = |ending| ("script", ending, "");
    let origin = [script(BAD), ("script/stage 1", OK, &passes), ("script/stage 2", BAD, &fails)];
    let origin = trial(1, None, &origin);
    let focus = focus_on(&origin, 0..1);
    let cases: [(&[Ran], _); 5] = [
        (&[script(BAD), ("script/stage 2", BAD, &fails)], Failed),
        (&[script(BAD), ("script/stage 1", BAD, &fails), ("script/stage 2", OK, &passes)], Passed),
        (&[script(OK), ("script/all", OK, &passes)], Passed),
        (&[script(BAD), ("script/stage 1", OK, &passes), ("script/fetch", BAD, "no")], Untested),
        (&[("build", BAD, "no"), script(Ending::Done)], Untested),
    ];
    for (steps, expected) in cases {
        let shown = trial(2, Some(&focus), steps).shows(&origin.failures[0], &origin);
        assert_eq!(shown, expected, "{steps:?}");
    }
}

#[test]
fn a_probe_leaves_out_later_steps_and_other_tests() {
    let fails = lit(&["FAIL a.t false"]);
    let origin = [("checkout", BAD, ""), ("script", BAD, &fails), ("lit", BAD, &fails)];
    let origin = trial(1, None, &origin);
    let names = |plan: &Plan| Vec::from_iter(plan.steps.iter().map(|step| &*step.name)).join(" ");
    let recipe = format!("artifacts: [out]\n{RECIPE}");

    assert_eq!(Focus::on(&origin, &[&origin.failures[0]]), None);
    let plan = narrowed(&recipe, &focus_on(&origin, 0..2));
    assert_eq!(names(&plan), "checkout clean configure build script");
    let plan = narrowed(&recipe, &focus_on(&origin, 0..3));
    assert_eq!(names(&plan), "checkout clean configure build script lit");
    assert_eq!(plan.steps[4].on_failure, OnFailure::Continue);
    assert_eq!(names(&narrowed("steps: [build]", &focus_on(&origin, 0..3))), "checkout");
}

#[test]
fn a_sample_fits_a_variable_and_starts_with_the_first_failure() {
    let tests = Vec::from_iter((0..900).map(|n| format!("FAIL {}{n}.t false", "c++'/".repeat(20))));
    let log = lit(&Vec::from_iter(tests.iter().map(String::as_str)));
    let origin = trial(1, None, &[("check", BAD, &log)]);

    let focus = focus_on(&origin, 700..900);
    let plan = narrowed(RECIPE, &focus);

    let run = last_run(&plan);
    assert_eq!(run.watched.first(), origin.failures[700].failure.subject.as_ref());
    let options = run.env["LIT_OPTS"].0.last();
    assert!(matches!(options, Some(Part::Literal(text)) if (4000..8000).contains(&text.len())));
    let probe = trial(1, Some(&focus), &[("check", OK, "")]);
    assert_eq!([700, 899].map(|n| probe.asked_about(&origin.failures[n], &origin)), [true, false]);
}

#[test]
fn only_what_is_safe_is_narrowed() {
    let gtest = "[ RUN      ] A.B\na.cc:4: Failure\nno\n[  FAILED  ] A.B (0 ms)\n";
    let ctest = format!(
        "1/1 Test #1: A.B ...***Failed    0.01 sec\n{gtest}0% tests passed, 1 tests failed out of 1\n"
    );
    let lit = lit(&["FAIL a.t false"]);
    let cases = [
        (lit.clone(), "LIT_OPTS"),
        (gtest.to_owned(), "GTEST_FILTER LIT_OPTS"),
        (lit.clone() + gtest, "LIT_OPTS"),
        (lit + &ctest, ""),
        ("FAILED t.py::test_a - assert 1 == 2\n".to_owned(), "PYTEST_ADDOPTS"),
    ];
    for (log, expected) in cases {
        let origin = trial(1, None, &[("check", BAD, &log)]);
        let plan = narrowed(RECIPE, &focus_on(&origin, 0..origin.failures.len()));
        let names = Vec::from_iter(last_run(&plan).env.keys().map(String::as_str));
        assert_eq!(names.join(" "), expected, "{log}");
    }

    let log = "FAILED: deploy\ncc\nld.lld: error: undefined symbol: f\n";
    let mut origin = trial(1, None, &[("build", BAD, log)]);
    let focus = focus_on(&origin, 0..1);
    assert!(last_run(&narrowed(RECIPE, &focus)).shortcut.is_some());
    let make = narrowed(&format!("cmake: {{generator: Unix Makefiles}}\n{RECIPE}"), &focus);
    assert_eq!(last_run(&make).shortcut, None);
    assert!(describe(&make.steps[3]).ends_with(" -- -k"));
    origin.build.trust = Trust::Untrusted;
    assert_eq!(last_run(&narrowed(RECIPE, &focus_on(&origin, 0..1))).shortcut, None);
}
