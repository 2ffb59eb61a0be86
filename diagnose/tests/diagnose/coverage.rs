//! What a log shows to have run and passed.

use buildwright_diagnose::{Diagnosis, Exit, Setting};

use crate::{diagnose_with, lit_failure};

fn watching(names: &[&str]) -> Setting {
    Setting { watched: names.iter().map(|&name| name.to_owned()).collect(), ..Setting::default() }
}

#[test]
fn a_watched_test_passes_only_when_its_runner_names_it() {
    let cases = [
        ("S :: a+.t", "PASS: S :: a+.t (1 of 2)", "UNSUPPORTED: S :: a+.t (1 of 2)"),
        ("S :: a.t", "XFAIL: S :: a.t (1 of 2)", "# | PASS: S :: a.t (1 of 2)"),
        ("U :: P/A/B", "Passed Tests (1):\r\n  U :: P/A/B\r", "PASS: U :: P/0/1 (1 of 1)"),
        (
            "S :: a",
            "Passed Tests (1):\n  S :: a",
            "Passed Tests (1):\n  S :: b\n\nSkipped Tests (1):\n  S :: a",
        ),
        ("A.B", "\x1b[0;32m[       OK ] \x1b[mA.B (0 ms)", "[  SKIPPED ] A.B (0 ms)"),
        (
            "a b",
            "1/2 Test #1: a b ......   Passed    0.01 sec",
            "1/2 Test #1: a b ...***Skipped   0.01 sec",
        ),
        ("m::t", "test m::t - should panic ... ok", "test m::t ... ignored"),
        ("t.py::t[a b]", "t.py::t[a b] PASSED      [ 50%]", "t.py::t[a b] SKIPPED (no) [ 50%]"),
        ("t.py::t", "PASSED t.py::t", "PASSED t.py::t2"),
        ("TestA/b", "    --- PASS: TestA/b (0.00s)", "    --- SKIP: TestA/b (0.00s)"),
        ("t (m.C.t)", "t (m.C.t) ... ok", "t (m.C.t) ... skipped 'no'"),
        ("adds", "ok 3 - adds", "ok 3 - adds # SKIP"),
        ("a.o", "[1/2] Building C object a.o", "[1/2] Building C object a.o\nFAILED: [code=1] a.o"),
    ];
    let quiet = "copying a file\n".repeat(200);
    for (name, passes, does_not) in cases {
        let passed = |log| {
            let log = format!("{quiet}{log}\n{quiet}");
            diagnose_with(log, watching(&[name]), Exit::Passed).coverage.passed
        };
        assert_eq!((passed(passes), passed(does_not)), (vec![name.to_owned()], vec![]), "{passes}");
    }
}

#[test]
fn result_files_name_passes_too() {
    let json = r#"{"tests": [{"name": "S :: a", "code": "PASS"}, {"name": "S :: b", "code": "UNSUPPORTED"}]}"#;
    let junit = r#"<testsuite name="S"><testcase classname="S.d_1" name="c"/><testcase classname="S.S" name="e"/>
        <testcase classname="S.S" name="d"><skipped/></testcase></testsuite>"#;
    let setting = watching(&["S :: a", "S :: b", "S :: d.1/c", "S :: d"]);
    let mut diagnosis = Diagnosis::default();

    diagnosis.merge_results(&setting, [("json", json.as_bytes()), ("xml", junit.as_bytes())]);

    assert_eq!(diagnosis.coverage.passed, ["S :: a", "S :: d.1/c"]);
}

#[test]
fn a_log_shows_whether_work_was_left_undone() {
    let died = lit_failure("S :: t", "false", "");
    let suite =
        format!("{died}{}Testing Time: 1s\n  Failed: 1\n", "PASS: S :: u (2 of 9)\n".repeat(9000));
    let stop =
        "FAILED: check\nlit\nninja: build stopped: cannot make progress due to previous errors.\n";
    let quiet = "copying a file\n".repeat(200);
    let make = |goal| {
        format!(
            "{suite}make[3]: *** [CMakeFiles/check.dir/build.make:70: CMakeFiles/check] Error 1\n\
             make: *** [Makefile:9: {goal}] Error 2\n"
        )
    };
    let ctest = |total| {
        format!(
            "1/{total} Test #1: a ...***Failed  0.1 sec\n0% tests passed, 1 tests failed out of 1\n"
        )
    };
    let unmatched = "error: filter did not match any tests (of 1 discovered).  ";
    let gtest = "[ RUN      ] A.B\n";
    let cargo = "test a ... FAILED\ntest result: FAILED. 0 passed; 1 failed\nerror: test failed, to rerun pass `--lib`\n";
    let pytest = "FAILED t.py::a - no\n1 failed in 0.1s\n";
    let many = |count| (0..count).map(|n| format!("FAILED t.py::t{n} - no\n")).collect::<String>();
    // Each pair is a log that went to its end, and one that did not.
    let cases = [
        (suite.clone(), died),
        (suite.clone(), format!("warning: reached timeout, skipping remaining tests\n{suite}")),
        (format!("[4/5] Test\n{quiet}{suite}{stop}"), format!("[4/6] Test\n{quiet}{suite}{stop}")),
        (format!("[5/5] Test\n{stop}"), format!("[4/5] Test\n{stop}")),
        (format!("1.5 [0/1/4] Test\n{suite}{stop}"), format!("1.5 [1/1/4] Test\n{suite}{stop}")),
        (
            format!("[4/5] Runtimes\n[0/1] Test\n{suite}{stop}{stop}"),
            format!("[3/5] Runtimes\n[0/1] Test\n{suite}{stop}{stop}"),
        ),
        (
            format!("[4/5] Test\n[2/2] Inner\n{suite}{stop}"),
            format!("[3/5] Test\n[2/2] Inner\n{suite}{stop}"),
        ),
        (
            format!("[5/5] Test\n{}", stop.replace("lit", "lit\n[2/2] Inner")),
            format!("[4/5] Test\n{}", stop.replace("lit", "lit\n[2/2] Inner")),
        ),
        (
            suite.replacen("false\n", "false\nninja: build stopped: subcommand failed.\n", 1),
            suite.replacen("false\n", "false\nshard JSON output does not exist: t.json\n", 1),
        ),
        (
            format!(
                "{unmatched}Suppressing error because '--allow-empty-runs' was specified.\n{suite}"
            ),
            format!("{unmatched}Use '--allow-empty-runs' to suppress this error.\n{suite}"),
        ),
        (make("check"), make("check-all")),
        (ctest(1), ctest(2)),
        (format!("{gtest}[  FAILED  ] A.B\n[  PASSED  ] 0 tests.\n"), format!("{gtest}Aborted\n")),
        (format!("{cargo}error: 1 target failed:\n"), cargo.to_owned()),
        (pytest.to_owned(), format!("!!!! stopping after 1 failures !!!!\n{pytest}")),
        (many(1000), many(1001)),
    ];
    for (index, (finished, stopped)) in cases.into_iter().enumerate() {
        let is_unfinished = |log| {
            diagnose_with(log, Setting::default(), Exit::Failed("exit code 1".into()))
                .coverage
                .unfinished
        };
        assert_eq!(
            (is_unfinished(finished), is_unfinished(stopped)),
            (false, true),
            "case {index}"
        );
    }
}
