//! The totals of a test step, and its failures when its command has passed.

use buildwright_diagnose::{Counts, Diagnosis, Exit, Kind, Setting};

use crate::{diagnose_with, lit_failure, only};

/// Surrounds `log` with enough output that only a keyword can make the diagnoser read it.
fn diagnose_passed_step(log: &str) -> Diagnosis {
    let padding = "copying a file\n".repeat(200);
    let log = format!("{padding}{log}{padding}");
    diagnose_with(log, Setting::default(), Exit::PassedUnlessTestsFailed)
}

fn diagnose_failed_step(log: &str) -> Diagnosis {
    diagnose_with(log, Setting::default(), Exit::Failed("exit code 1".into()))
}

fn merge_file(mut diagnosis: Diagnosis, file: &str) -> Diagnosis {
    diagnosis.merge_results(&Setting::default(), [("results", file.as_bytes())]);
    diagnosis
}

fn create_counts(passed: u64, failed: u64, skipped: u64) -> Option<Counts> {
    Some(Counts { passed, failed, skipped })
}

const GTEST_HEADING: &str = "[==========] Running 1 test from 1 test suite.\n";
const GTEST_FAILURE: &str = "[==========] Running 1 test from 1 test suite.\n[ RUN      ] A.B\n\
    a.cc:3: Failure\nFailed\n[  FAILED  ] A.B (0 ms)\n[  PASSED  ] 0 tests.\n\
    [  FAILED  ] 1 test, listed below:\n[  FAILED  ] A.B\n";
const CARGO_FAILURE: &str =
    "running 1 test\ntest a ... FAILED\n\ntest result: FAILED. 0 passed; 1 failed; 0 ignored\n";
const CTEST_FAILURE: &str = "Test project /b\n    Start 1: a\n1/1 Test #1: a ...***Failed  0.1 sec\n\n\
    0% tests passed, 1 tests failed out of 1\n\nThe following tests FAILED:\n\t  1 - a (Failed)\n";
const GO_FAILURE: &str = "--- FAIL: TestA (0.00s)\n    a_test.go:5: no\nFAIL\nFAIL\tkite\t0.1s\n";

#[test]
fn each_runners_failed_test_is_reported_for_a_command_that_passed() {
    let unittest =
        "ERROR: test_a (t.T.test_a)\nKeyError: 1\nRan 1 test in 0.1s\n\nFAILED (errors=1)\n";
    let cases = [
        ("S :: a", lit_failure("S :: a", "false", "") + "Testing Time: 1s\n  Failed: 1\n"),
        ("A.B", GTEST_FAILURE.into()),
        ("a", CARGO_FAILURE.into()),
        ("a", CTEST_FAILURE.into()),
        ("TestA", GO_FAILURE.into()),
        ("t.py::a", "FAILED t.py::a - no\n1 failed in 0.1s\n".into()),
        ("test_a (t.T.test_a)", unittest.into()),
    ];
    for (name, log) in cases {
        let diagnosis = diagnose_passed_step(&format!("a.c:1:1: error: earlier\n+ test\n{log}"));
        assert_eq!(diagnosis.counts, create_counts(0, 1, 0), "{log}");
        assert_eq!((diagnosis.coverage.runs, diagnosis.coverage.unfinished), (1, false), "{log}");
        assert_eq!(only(diagnosis).subject.as_deref(), Some(name));
    }
    let automake = "FAIL: adds\nTestsuite summary for k 1\n# FAIL:  1\n";
    assert_eq!(only(diagnose_passed_step(automake)).subject.as_deref(), Some("adds"));
}

#[test]
fn error_text_is_no_failed_test() {
    let lines = [
        "a.c:1:1: error: no",
        "FAIL: download",
        "FAILED: a.o\nninja: build stopped: subcommand failed.",
        "ERROR: download (timeout)",
        "ERROR setup.py",
        "make: *** [Makefile:2: all] Error 1",
        "Segmentation fault",
    ];
    for line in lines {
        assert_eq!(diagnose_passed_step(&format!("{line}\n")), Diagnosis::default(), "{line}");
    }
}

#[test]
fn a_run_inside_a_passing_test_is_not_counted() {
    let gtest = |output: &str| {
        format!(
            "{GTEST_HEADING}[ RUN      ] O.P\n{output}[       OK ] O.P (1 ms)\n[  PASSED  ] 1 test.\n"
        )
    };
    let cargo = |output: &str| {
        format!("running 1 test\n{output}test o ... ok\n\ntest result: ok. 1 passed; 0 failed\n")
    };
    let go = |output: &str| {
        let output: String = output.lines().map(|line| format!("        {line}\n")).collect();
        format!("=== RUN   TestO\n{output}--- PASS: TestO (0.00s)\nPASS\nok  \tkite\t0.1s\n")
    };
    let make_error = "make: *** [Makefile:2: all] Error 1\n";
    let cases = [
        (3, include_str!("../nested/pytest-uncaptured.txt").to_owned()),
        (3, include_str!("../nested/pytest-uncaptured-verbose.txt").to_owned()),
        (3, include_str!("../nested/pytest-show-passes.txt").to_owned()),
        (3, include_str!("../nested/pytest-quiet-show-passes.txt").to_owned()),
        (2, include_str!("../nested/lit-external-shell.txt").to_owned()),
        (2, include_str!("../nested/lit-internal-shell.txt").to_owned()),
        (1, gtest(GTEST_FAILURE)),
        (1, gtest(CTEST_FAILURE)),
        (1, gtest(make_error)),
        (1, cargo(CARGO_FAILURE)),
        (1, cargo(make_error)),
        (1, go(GO_FAILURE)),
        (1, go(make_error)),
    ];
    for (passed_count, log) in cases {
        let diagnosis = diagnose_passed_step(&log);
        assert_eq!(diagnosis.failures, [], "{log}");
        assert_eq!(diagnosis.counts, create_counts(passed_count, 0, 0), "{log}");
        assert_eq!((diagnosis.coverage.runs, diagnosis.coverage.unfinished), (1, false), "{log}");
    }
}

#[test]
fn a_run_inside_a_failed_test_is_not_counted() {
    let logs = [
        CTEST_FAILURE
            .replace("sec\n", &format!("sec\n{CTEST_FAILURE}"))
            .replacen("#1: a", "#1: o", 1)
            .strip_suffix("a (Failed)\n")
            .map(|log| format!("{log}o (Failed)\n"))
            .unwrap(),
        format!(
            "running 1 test\ntest o ... FAILED\n\n---- o stdout ----\n{CARGO_FAILURE}\nfailures:\n    o\n\ntest result: FAILED. 0 passed; 1 failed\n"
        ),
    ];
    for log in logs {
        let diagnosis = diagnose_failed_step(&log);
        assert_eq!(
            (diagnosis.counts, diagnosis.coverage.runs),
            (create_counts(0, 1, 0), 1),
            "{log}"
        );
        assert_eq!(only(diagnosis).subject.as_deref(), Some("o"));
    }
}

#[test]
fn a_pass_in_a_later_ctest_run_is_no_retry() {
    let pass = "1/1 Test #1: a ...   Passed  0.1 sec\n\n100% tests passed out of 1\n";
    let diagnosis = diagnose_passed_step(&format!("{CTEST_FAILURE}Test project /c\n{pass}"));
    assert_eq!(diagnosis.flaky, [""; 0]);
    assert_eq!(only(diagnosis).subject.as_deref(), Some("a"));
}

#[test]
fn a_run_of_no_tests_has_totals_of_zero() {
    let cases = [
        (0, "Test project /b\nNo tests were found!!!\n"),
        (0, "Test project /b\n"),
        (1, "1/1 Test #1: a ...***Skipped  0.1 sec\n\n100% tests passed out of 1\n"),
        (0, "no tests ran in 0.01s\n"),
        (0, "=== test session starts ===\ncollected 0 items\n=== 1 warning in 0.01s ===\n"),
        (2, "=== test session starts ===\n=== 2 skipped in 0.01s ===\n"),
        (
            0,
            "error: filter did not match any tests (of 2 discovered).  Suppressing error because '--allow-empty-runs' was specified.\n",
        ),
        (0, "error: did not discover any tests for provided path(s)\n"),
        (1, "Testing Time: 0.1s\n\nTotal Discovered Tests: 1\n  Unsupported: 1 (100.00%)\n"),
        (0, "[==========] Running 0 tests from 0 test suites.\n[  PASSED  ] 0 tests.\n"),
        (0, "running 0 tests\n\ntest result: ok. 0 passed; 0 failed; 0 ignored\n"),
        (0, "Ran 0 tests in 0.000s\n\nNO TESTS RAN\n"),
        (2, "Ran 2 tests in 0.000s\n\nOK (skipped=2)\n"),
        (0, "?   \tkite\t[no test files]\n"),
        (0, "ok  \tkite\t0.002s [no tests to run]\n"),
        (1, "=== RUN   TestA\n--- SKIP: TestA (0.00s)\nPASS\nok  \tkite\t0.1s\n"),
    ];
    for (skipped_count, log) in cases {
        let diagnosis = diagnose_passed_step(log);
        assert_eq!(diagnosis.counts, create_counts(0, 0, skipped_count), "{log}");
        assert!(!diagnosis.coverage.unfinished, "{log}");
    }
    for file in ["<testsuites/>", r#"{"tests": []}"#] {
        assert_eq!(merge_file(Diagnosis::default(), file).counts, create_counts(0, 0, 0));
    }
}

#[test]
fn a_go_package_that_lists_no_pass_counts_as_one_test() {
    let diagnosis = diagnose_passed_step("?   \tkite/a\t[no test files]\nok  \tkite/b\t(cached)\n");
    assert_eq!((diagnosis.counts, diagnosis.coverage.runs), (create_counts(1, 0, 0), 1));
}

#[test]
fn a_runner_that_stops_early_leaves_a_passed_command_unfinished() {
    let logs = [
        lit_failure("S :: a", "false", ""),
        format!("{GTEST_HEADING}[ RUN      ] A.B\n"),
        format!("{GTEST_HEADING}[ RUN      ] A.B\n[       OK ] A.B (0 ms)\n"),
        format!("{GTEST_HEADING}[ RUN      ] A.B\n{GTEST_HEADING}[  PASSED  ] 1 test.\n"),
        "=== test session starts ===\nt.py .\n".into(),
        "running 2 tests\ntest a ... ok\n".into(),
        "1/1 Test #1: a ...***Failed  0.1 sec\n".into(),
        "=== RUN   TestA\n".into(),
        "FAIL\tkite [build failed]\n".into(),
    ];
    for log in logs {
        assert!(diagnose_passed_step(&log).coverage.unfinished, "{log}");
    }
}

#[test]
fn a_failed_test_without_a_name_is_unlisted_until_a_result_file_names_it() {
    let diagnosis = diagnose_passed_step("Testing Time: 1s\n  Failed: 1\n");
    assert!(diagnosis.has_unlisted_failures());
    assert_eq!(only(diagnosis.clone()).kind, Kind::Script);

    let diagnosis = merge_file(diagnosis, r#"{"tests": [{"name": "S :: a", "code": "FAIL"}]}"#);
    assert!(!diagnosis.has_unlisted_failures());
    assert_eq!(only(diagnosis).subject.as_deref(), Some("S :: a"));
}

#[test]
fn failed_subtests_of_one_unittest_test_count_once() {
    let subtest =
        |index: u32| format!("FAIL: test_a (t.T.test_a) (i={index})\nAssertionError: {index}\n");
    let log = format!("{}{}Ran 2 tests in 0.1s\n\nFAILED (failures=2)\n", subtest(1), subtest(2));
    let diagnosis = diagnose_failed_step(&log);
    assert_eq!(diagnosis.counts, create_counts(1, 1, 0));
    assert_eq!(only(diagnosis).causes, ["AssertionError: 1", "AssertionError: 2"]);
}

#[test]
fn a_complete_result_file_is_a_run_if_the_log_has_no_summary() {
    let file = r#"<testsuite><testcase name="a"/></testsuite>"#;
    let get_coverage = |log, file| {
        let coverage = merge_file(diagnose_passed_step(log), file).coverage;
        (coverage.runs, coverage.unfinished)
    };
    assert_eq!(get_coverage("", file), (1, false));
    assert_eq!(get_coverage("1 passed in 0.1s\n", file), (1, false));
    assert_eq!(get_coverage("", file.strip_suffix("</testsuite>").unwrap()), (0, true));
    assert_eq!(get_coverage("", "<html></html>"), (0, false));
}

#[test]
fn a_later_passing_summary_does_not_cancel_a_failed_run() {
    // Two consecutive commands print each of these logs, and so does a run inside a passing test.
    let logs = [
        "F\nFAILED t.py::a - no\n1 failed in 0.01s\n.\n1 passed in 0.30s\n",
        "E\nERROR: test_a (t.T.test_a)\nKeyError: 1\nRan 1 test in 0.001s\n\nFAILED (errors=1)\n\
         .\nRan 1 test in 0.300s\n\nOK\n",
    ];
    for log in logs {
        let diagnosis = diagnose_passed_step(log);
        assert_eq!(diagnosis.counts, create_counts(1, 1, 0), "{log}");
        assert_eq!(only(diagnosis).kind, Kind::Test);
    }
}
