//! Logs as people paste them: quoted, cut, and mangled on the way.

use buildwright_diagnose::Kind;

use crate::{diagnose, only};

const BUILD: &str =
    "a.c:3:1: error: no\n    3 | x\n      | ^\n\nmake: *** [Makefile:2: a.o] Error 1\n";

#[test]
fn quoting_and_prefixes_change_nothing() {
    for prefix in ["> ", " 12s ", "  >> 7    "] {
        let log: String = BUILD.lines().map(|line| format!("{prefix}{line}\n")).collect();
        assert_eq!(diagnose(log), diagnose(BUILD), "{prefix:?}");
    }
}

#[test]
fn the_lines_of_a_diff_are_no_quotation() {
    for start in ["1c1,2\n< same\n---", "0a1,2"] {
        let log = format!("{start}\n> other\n> CMake Error at x.txt:1 (y):\n");
        assert_eq!(diagnose(log).failures, []);
    }
}

#[test]
fn make_names_its_target_after_markdown_has_escaped_a_star() {
    assert_eq!(only(diagnose(BUILD.replace("***", r"**\*"))).subject.as_deref(), Some("a.o"));
}

#[test]
fn any_trace_of_a_runner_makes_a_test() {
    let summary = "SUMMARY: AddressSanitizer: SEGV a.cc:3 in f\n";
    let logs = [
        format!("    #7 0x51 in testing::Test::Run() gtest.cc:9\n\n{summary}"),
        format!("12: {summary}"),
        "thread 'span::joins' panicked at a.rs:1:1:\nno\n".into(),
        "  4 - joins (SEGFAULT)\n".into(),
        "Testsuite summary for k 1\n# FAIL:  1\nmake: *** [test-suite.log] Error 1\n".into(),
        "a.cc(4): error: in \"joins\": check a == b has failed\n".into(),
        "a.c:4: Failure: joins\n\tExpected [a] to [be true]\n".into(),
    ];
    for log in logs {
        assert_eq!(only(diagnose(&log)).kind, Kind::Test, "{log}");
    }
    assert_eq!(only(diagnose(summary)).kind, Kind::Script);
}

#[test]
fn an_old_panic_has_its_place_after_its_last_line() {
    let failure =
        only(diagnose("thread 'main' panicked at 'not equal\n left: 1\nright: 2', a.rs:7:5\n"));
    assert_eq!((failure.place().as_deref(), &*failure.message), (Some("a.rs:7"), "not equal"));
}

#[test]
fn gfortran_is_known_without_its_place() {
    assert_eq!(only(diagnose("   |  1\nError: Syntax error at (1)\n")).kind, Kind::Compile);
}

#[test]
fn the_last_exception_that_the_log_holds_is_the_cause() {
    let traceback = |line: u32, exception: &str| {
        format!(
            "Traceback (most recent call last):\n  File \"a.py\", line {line}, in f\n    g()\n{exception}"
        )
    };
    let cut = traceback(
        2,
        "KeyError: 1\n\nThe above exception was the direct cause of the following exception:\n",
    );
    let nested = traceback(1, &format!("RemoteError: {}", traceback(2, "KeyError: 1\n")));
    for log in [cut, nested] {
        let failure = only(diagnose(&log));
        assert_eq!((failure.line, &*failure.message), (Some(2), "KeyError: 1"), "{log}");
    }
}
