//! A failure lists every cause in its output, and only what stays the same between runs.

use std::collections::BTreeSet;

use buildwright_diagnose::{Diagnosis, Exit, Setting};

use crate::{diagnose, diagnose_with, lit_failure, only};

fn list_causes(log: &str) -> Vec<String> {
    only(diagnose(log)).causes
}

fn list_lit_causes(output: &str) -> Vec<String> {
    list_causes(&lit_failure("S :: t", "run", output))
}

fn format_errors(indices: impl Iterator<Item = u32>) -> String {
    indices.map(|index| format!("a.c:{index}:1: error: no member m{index}\n")).collect()
}

fn format_gtest_failure(name: &str) -> String {
    format!("[ RUN      ] {name}\na.cc:3: Failure\nValue of: ok\n[  FAILED  ] {name} (1 ms)\n")
}

#[test]
fn a_second_report_of_any_tool_is_a_second_cause() {
    // In each case, `{}` tells two reports apart.
    let cases = [
        ("", "a.c:3:1: error: unknown type '{}'\n"),
        (
            "",
            "t.ll:3:9: error: CHECK: expected string not found in input\n; CHECK: {}\n         ^\n\n",
        ),
        ("error: 'expected-error' diagnostics seen but not expected:\n", "  File a.c Line 3: {}\n"),
        ("", "a.cc:3: Failure\nValue of: {}\n\n"),
        ("", "ld.lld: error: undefined symbol: {}\n>>> referenced by a.o\n"),
        (
            "Undefined symbols for architecture arm64:\n",
            "  \"_{}\", referenced from:\n      _main in a.o\n",
        ),
        (
            "",
            "==7==ERROR: AddressSanitizer: heap-use-after-free\n    #0 0x51 in {} a.c:3\nSUMMARY: AddressSanitizer: heap-use-after-free a.c:3 in {}\n",
        ),
        ("", "a.c:3:1: runtime error: load of null pointer of type '{}'\n"),
        ("", "run: a.c:3: f: Assertion `{}' failed.\nAborted (core dumped)\n"),
        ("", "LLVM ERROR: cannot select {}\nPLEASE submit a bug report\nStack dump:\n"),
        ("", "thread 'main' panicked at a.rs:3:1:\n{}\n\n\n"),
        ("", "error: {} is wrong\n"),
        ("", "mismatch in {}\n"),
    ];
    for (heading, report) in cases {
        let first = format!("{heading}{}", report.replace("{}", "alpha"));
        let both = format!("{first}{}", report.replace("{}", "beta"));
        let (base, changed) = (list_lit_causes(&first), list_lit_causes(&both));
        assert_eq!((base.len(), changed.len()), (1, 2), "{changed:#?}");
        assert!(changed[0] == base[0] && changed[1].contains("beta"), "{changed:#?}");
    }
}

#[test]
fn each_leak_and_each_late_change_of_a_diff_is_a_cause() {
    let leak = "==7==ERROR: LeakSanitizer: detected memory leaks\n\n";
    let cases = [
        (leak, "Direct leak of 8 byte(s)\n    #0 0x51 in malloc\n    #1 0x52 in {} a.c:3\n\n"),
        ("@@ -1,4 +1,4 @@\n-a\n-b\n+c\n+d\n", "+{}\n"),
    ];
    for (heading, entry) in cases {
        let first = format!("{heading}{}", entry.replace("{}", "alpha"));
        let base = list_lit_causes(&first);
        let changed = list_lit_causes(&format!("{first}{}", entry.replace("{}", "beta")));
        assert_eq!(changed[..base.len()], base);
        assert!(changed[base.len()].contains("beta"), "{changed:#?}");
    }
}

#[test]
fn every_runner_lists_a_second_cause() {
    let logs = [
        "FAILED: a.o\ncc a.c\n{}",
        "{}make: *** [Makefile:2: a.o] Error 1\n",
        "1/1 Test #1: a ...***Failed  0.1 sec\n{}",
        "[ RUN      ] A.B\n{}[  FAILED  ] A.B (0 ms)\n[  PASSED  ] 0 tests.\n[  FAILED  ] A.B\n",
        "running 1 test\ntest a ... FAILED\n---- a stdout ----\n{}test result: FAILED. 0 passed; 1 failed\n",
        "=== FAILURES ===\n___ test_a ___\nE   assert 1 == 0\n--- Captured stderr call ---\n{}1 failed in 0.1s\n",
        "--- FAIL: TestA (0.00s)\n    a_test.go:5: no\n{}FAIL\n",
        "{}not ok 1 - a\n",
        "{}",
    ];
    for log in logs {
        let base = list_causes(&log.replace("{}", &format_errors(1..2)));
        let changed = list_causes(&log.replace("{}", &format_errors(1..3)));
        assert_eq!(changed, [base, vec!["a.c | no member m2".to_owned()]].concat(), "{log}");
    }
    let msbuild = "a.c(1): error C2065: alpha [p.vcxproj]\na.c(2): error C2065: beta [p.vcxproj]\n";
    assert_eq!(list_causes(msbuild), ["a.c | alpha", "a.c | beta"]);
}

#[test]
fn an_unknown_tools_error_lines_are_causes_of_its_command() {
    let list_for_command = |log: String| {
        only(diagnose_with(log, Setting::default(), Exit::Failed("exit code 1".into()))).causes
    };
    let logs = [
        "check one mismatched\ncheck {} mismatched\n",
        "check {} mismatched\nmake: *** [Makefile:2: check] Error 1\n",
        "tool: error: no {}\nTraceback (most recent call last):\n  File \"a.py\", line 1\nOSError: x\n",
    ];
    for log in logs {
        let causes = list_for_command(log.replace("{}", "alpha"));
        assert!(causes.iter().any(|cause| cause.contains("alpha")), "{causes:?}");
    }
}

#[test]
fn a_result_file_adds_its_causes_to_the_logs() {
    let errors = format_errors(1..3);
    let files = [
        (
            "S :: t",
            serde_json::json!({"tests": [{"name": "S :: t", "code": "FAIL", "output": errors}]})
                .to_string(),
        ),
        (
            "S :: t",
            format!(
                "<testsuite name='S'><testcase classname='S.S' name='t'><failure>{errors}</failure></testcase></testsuite>"
            ),
        ),
    ];
    for (name, file) in files {
        for mut diagnosis in
            [Diagnosis::default(), diagnose(lit_failure(name, "run", &format_errors(1..2)))]
        {
            diagnosis.merge_results(&Setting::default(), [("results", file.as_bytes())]);
            assert_eq!(only(diagnosis).causes, ["a.c | no member m1", "a.c | no member m2"]);
        }
    }
}

#[test]
fn each_failed_case_of_a_nested_runner_is_a_cause_with_its_name() {
    let wrappers: [fn(&str) -> String; 2] = [
        |output| lit_failure("S :: t", "run", output),
        |output| format!("1/1 Test #1: a ...***Failed  0.1 sec\n{output}"),
    ];
    for wrap in wrappers {
        let list_for_cases = |names: [&str; 2]| {
            let output = names.map(format_gtest_failure).concat();
            let output = format!("{output}[  PASSED  ] 0 tests.\n[  FAILED  ] {}\n", names[0]);
            BTreeSet::from_iter(list_causes(&wrap(&output)))
        };
        let expected = ["A.B | a.cc | Value of: ok", "A.C | a.cc | Value of: ok"].map(String::from);
        assert_eq!(list_for_cases(["A.B", "A.C"]), BTreeSet::from(expected.clone()));
        assert_eq!(list_for_cases(["A.C", "A.B"]), BTreeSet::from(expected));
    }
}

#[test]
fn commands_with_one_first_error_share_a_failure_with_the_causes_of_both() {
    let edge = |name: &str| {
        format!("FAILED: {name}.o\ncc\nh.h:1:1: error: shared\n{name}.c:1:1: error: own\n")
    };
    assert_eq!(list_causes(&(edge("a") + &edge("b"))), ["h.h | shared", "a.c | own", "b.c | own"]);
}

#[test]
fn workspaces_line_numbers_warnings_and_summaries_change_no_cause() {
    let list_for_run = |workspace: &str, line: u32, noise: &str| {
        let output = format!(
            "{noise}{workspace}/src/a.c:{line}:1: error: no file '{workspace}/build/a.h'\n\
             {line:5} | #include  \"a.h\"\n      | ^\n{noise}\
             {workspace}/src/b.c:{line}:1: error: gave up after {line}ms\n{line} errors generated.\n"
        );
        let setting = Setting { workspace: Some(workspace.to_owned()), ..Setting::default() };
        only(diagnose_with(lit_failure("S :: t", "run", &output), setting, Exit::Unknown)).causes
    };
    let expected = ["a.c | no file 'a.h' | #include \"a.h\"", "b.c | gave up after #"];
    let noise = "c.c:1:1: warning: unused error code\nc.c:2:1: note: failed here\n";
    assert_eq!(list_for_run("/w", 3, ""), expected);
    assert_eq!(list_for_run("/srv/other worker", 70, noise), expected);
}

#[test]
fn a_cause_past_a_limit_changes_the_list() {
    for count in [19, 20, 21, 150, 400] {
        let base = list_lit_causes(&format_errors(0..count));
        assert!(base.len() <= 20 && base[0] == "a.c | no member m0");
        assert_ne!(base, list_lit_causes(&format_errors(0..count + 1)), "{count}");
    }
    let reversed = format_errors([0].into_iter().chain((1..400).rev()));
    assert_eq!(list_lit_causes(&reversed), list_lit_causes(&format_errors(0..400)));

    let list_with_ending =
        |ending| list_lit_causes(&format!("a.c:1:1: error: {}{ending}\n", "wörd ".repeat(200)));
    assert_ne!(list_with_ending("alpha"), list_with_ending("beta"));
    assert!(list_with_ending("alpha")[0].len() <= 400);
}

#[test]
fn output_too_long_to_read_leaves_the_step_unfinished() {
    let is_unfinished = |count| {
        let log = lit_failure("S :: t", "run", &format_errors(0..count));
        diagnose(log + "Testing Time: 1s\n  Failed: 1\n").coverage.unfinished
    };
    assert_eq!((is_unfinished(200), is_unfinished(6000)), (false, true));
}

/// A failed Gradle build. `task_output` is far from the report, which gives `reason`.
fn format_gradle_log(task_output: &str, reason: &str) -> String {
    let passes = "RouteTest > leg PASSED\n\n".repeat(200);
    format!(
        "> Task :check\n{passes}{task_output}\n{passes}> Task :check FAILED\n\n\
         FAILURE: Build failed with an exception.\n\n* What went wrong:\n\
         Execution failed for task ':check'.\n> {reason}\n\n* Try:\n> Run with --scan.\n\nBUILD FAILED in 2s\n"
    )
}

#[test]
fn gradle_failures_with_different_errors_have_different_causes() {
    let format_test = |name: &str, message: &str| {
        format!(
            "QueueTest > {name} FAILED\n    java.lang.IllegalStateException: {message}\n        \
             at app//QueueTest.run(QueueTest.java:58)\n"
        )
    };
    let cases = [
        (format_test("drains", "queue is empty"), "See the report."),
        (format_test("drains", "queue is full"), "See the report."),
        (format_test("fills", "queue is empty"), "See the report."),
        (format_test("drains", "queue is empty") + &format_test("fills", "no"), "See the report."),
        ("e: file:///src/A.kt:3:5 Unresolved reference 'left'.\n".into(), "See the log."),
        ("e: file:///src/A.kt:3:5 Unresolved reference 'right'.\n".into(), "See the log."),
        (String::new(), "Duplicate class a.B"),
        (String::new(), "Duplicate class a.C"),
    ];
    let cause_lists =
        cases.iter().map(|(output, reason)| list_causes(&format_gradle_log(output, reason)));
    assert_eq!(BTreeSet::from_iter(cause_lists).len(), cases.len());

    let log = format_gradle_log(&cases[0].0, cases[0].1);
    let causes = list_causes(&log);
    let expected = "QueueTest > drains | java.lang.IllegalStateException: queue is empty";
    assert!(causes.iter().any(|cause| cause == expected), "{causes:#?}");
    assert_eq!(list_causes(&log.replace(":58", ":61").replace("in 2s", "in 9s")), causes);
}
