//! How a command's ending changes what its log yields.

use buildwright_diagnose::{Diagnoser, Diagnosis, Exit, Kind, Setting};

use crate::{diagnose_with, lit_failure, only};

fn ending(log: &str, exit: Exit) -> Diagnosis {
    diagnose_with(log, Setting::default(), exit)
}

fn failed() -> Exit {
    Exit::Failed("exit code 3".into())
}

#[test]
fn a_diagnoser_can_move_between_threads() {
    let diagnoser = Diagnoser::new(Setting::default());
    assert_eq!(
        std::thread::spawn(|| diagnoser.finish(Exit::Unknown)).join().unwrap(),
        Diagnosis::default()
    );
}

#[test]
fn a_step_that_passed_has_no_failure_but_keeps_its_counts_and_flakes() {
    let log = "a.c:1:1: error: x\nFLAKYPASS: S :: t (1 of 2)\nTesting Time: 1s\n  Passed: 1\n  Passed With Retry: 1\n";
    let diagnosis = ending(log, Exit::Passed);
    assert_eq!((diagnosis.failures.len(), diagnosis.counts.unwrap().passed), (0, 2));
    assert_eq!(diagnosis.flaky, ["S :: t"]);
}

#[test]
fn an_unknown_tool_gets_its_last_lines_its_command_and_a_weak_signature() {
    let failure = only(ending("+ ./pack --all\nreading 3 files\nthe moon is full\n", failed()));
    assert_eq!(
        (failure.kind, failure.message.as_str(), failure.signature.weak),
        (Kind::Script, "exit code 3", true)
    );
    assert_eq!(failure.excerpt, "+ ./pack --all\nreading 3 files\nthe moon is full");
    assert_eq!((failure.reproduce.as_deref(), failure.log_line), (Some("./pack --all"), Some(3)));
}

#[test]
fn an_unknown_tool_is_explained_by_its_most_telling_line() {
    let failure = only(ending("packing\ncould not sign kite.tar\ncleaning up\n", failed()));
    assert_eq!(
        (failure.message.as_str(), failure.signature.weak),
        ("could not sign kite.tar", false)
    );
}

#[test]
fn a_silent_failure_says_how_it_ended() {
    let failure = only(ending("", failed()));
    assert_eq!(
        (failure.message.as_str(), failure.excerpt.as_str(), failure.log_line),
        ("exit code 3", "exit code 3", None)
    );
}

#[test]
fn a_complaint_that_the_script_outlived_long_ago_is_not_its_cause() {
    let log = format!("ci.sh: line 1: ccache: command not found\n{}", "copying\n".repeat(30));
    assert_eq!(only(ending(&log, failed())).kind, Kind::Script);
}

#[test]
fn a_killed_step_is_the_machines_trouble() {
    assert_eq!(
        only(ending("linking\n", Exit::Failed("killed by signal 9".into()))).kind,
        Kind::Infra
    );
}

#[test]
fn a_timeout_is_reported_beside_earlier_failures() {
    let log = lit_failure("S :: a", "false", "") + "PASS: S :: b (2 of 9)\n";
    let failures = ending(&log, Exit::TimedOut("timed out after 1h".into())).failures;
    assert_eq!(
        failures.iter().map(|failure| failure.kind).collect::<Vec<_>>(),
        [Kind::Test, Kind::Timeout]
    );
    assert_eq!(failures[1].message, "timed out after 1h");
}

#[test]
fn a_timeout_names_the_test_that_hung() {
    let failure = only(ending(
        "[ RUN      ] Pool.Drains\nwaiting\n",
        Exit::TimedOut("timed out after 1h".into()),
    ));
    assert_eq!((failure.kind, failure.subject.as_deref()), (Kind::Timeout, Some("Pool.Drains")));
}

#[test]
fn a_command_that_could_not_run_is_the_machines_trouble() {
    let failure = only(ending("", Exit::Unable("cmake is not installed".into())));
    assert_eq!((failure.kind, failure.message.as_str()), (Kind::Infra, "cmake is not installed"));
}

fn traceback(source: &str, exception: &str) -> String {
    format!(
        "Traceback (most recent call last):\n  File \"gen.py\", line 1, in <module>\n    {source}\n{exception}\n"
    )
}

/// The failed runs of several runners, each to its summary.
fn failed_runs() -> [String; 4] {
    [
        lit_failure("S :: a", "false", "KeyError: 'theirs'")
            + "Testing Time: 1s\n\nTotal Discovered Tests: 9\n  Passed: 8\n  Failed: 1\n",
        "1/1 Test #1: a ...***Failed    0.01 sec\nKeyError: 'theirs'\n\n0% tests passed, 1 tests failed out of 1\n\n\
         The following tests FAILED:\n\t  1 - a (Failed)\nErrors while running CTest\n"
            .to_owned(),
        "FAILED t.py::test_a - KeyError: 'theirs'\n===== 1 failed, 2 passed in 0.10s =====\n".to_owned(),
        format!(
            "{}\nERROR: test_a (t.T.test_a)\n{rule}\n{}\n{rule}\nRan 1 test in 0.001s\n\nFAILED (errors=1)\n",
            "=".repeat(70),
            traceback("d[k]", "KeyError: 'theirs'"),
            rule = "-".repeat(70),
        ),
    ]
}

#[test]
fn a_cause_after_a_runners_summary_is_a_failure_of_its_own() {
    let echo = traceback("main()", "RuntimeError: the tests failed");
    for run in failed_runs() {
        for (before, message) in
            [("", "ValueError: mine"), (&echo, "OSError: failed to parse a.td")]
        {
            let log = format!("{run}{before}{}", traceback("main()", message));
            let [test, own] = &ending(&log, failed()).failures[..] else { panic!("{log}") };
            assert_eq!((test.kind, own.kind, &*own.message), (Kind::Test, Kind::Script, message));
        }
    }
}

#[test]
fn a_wrapper_that_passes_a_runners_failure_on_adds_none() {
    let echoes = [
        traceback(
            "run()",
            "subprocess.CalledProcessError: Command 'lit' returned non-zero exit status 1.",
        ),
        traceback("run()", "RuntimeError: lit exited with 1"),
        traceback("run()", "Exception: Some tests failed"),
        traceback("run()", "util.CommandError: ninja check"),
        traceback("assert done.returncode == 0", "AssertionError"),
        traceback("d[k]", "KeyError: 'theirs'"),
        "CMake Error at ci.cmake:9 (message):\n  Tests failed\n".to_owned(),
        "make: *** [Makefile:2: check] Error 1\n".to_owned(),
    ];
    for run in failed_runs() {
        for echo in &echoes {
            let log = format!("{run}{echo}");
            assert_eq!(ending(&log, failed()).failures.len(), 1, "{log}");
        }
    }
}
