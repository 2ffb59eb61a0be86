//! An excerpt holds what a person needs to see why.

use crate::{diagnose, lit_failure, only};

#[track_caller]
fn assert_shown_whole(log: &str) {
    assert_eq!(only(diagnose(log)).excerpt, log.replace("\n\n", "\n"));
}

#[test]
fn filecheck_shows_its_directive_and_the_likely_match_whatever_they_say() {
    let input = "t.c:2:5: error: no such field\n^";
    let start = format!(
        "t.c:3:11: error: CHECK: expected string not found in input\n\
         // CHECK: t.c:[[@LINE-1]]:5: error: no such member\n          ^\n\
         <stdin>:1:1: note: scanning from here\n{input}"
    );
    let values = format!("<stdin>:1:1: note: with \"N\" equal to \"2\"\n{input}\n").repeat(8);
    let likely = format!("<stdin>:1:1: note: possible intended match here\n{input}");
    let report = format!("{start}\n{values}{likely}\n\nInput file: <stdin>");
    let excerpt = only(diagnose(lit_failure("S :: t.c", "run", &report))).excerpt;
    assert!(excerpt.contains(&start) && excerpt.ends_with(&likely), "{excerpt}");
}

#[test]
fn a_compile_error_shows_its_includer_its_notes_and_the_next_errors() {
    assert_shown_whole(
        "In file included from a.cc:1:\n\
         a.h:4:3: error: no matching function for call to 'f'\n    4 |   f(1, 2);\n      |   ^\n\
         a.h:1:6: note: candidate function not viable: requires 1 argument\n    1 | void f(int);\n      |      ^\n\
         a.cc:9:1: error: unknown type name 'T'",
    );
}

#[test]
fn a_cmake_error_shows_the_line_of_the_project_that_led_to_it() {
    assert_shown_whole(
        "CMake Error at /usr/share/cmake/FindK.cmake:9 (message):\n  Could NOT find K\n\
         Call Stack (most recent call first):\n  CMakeLists.txt:4 (find_package)",
    );
}

#[test]
fn a_traceback_shows_who_called_the_library() {
    assert_shown_whole(
        "  File \"gen.py\", line 2, in <module>\n    load(path)\n\
         \x20 File \"/usr/lib/json.py\", line 90, in load\n    raise Bad\nValueError: bad",
    );
}

#[test]
fn a_panic_shows_every_paragraph_of_its_message() {
    assert_shown_whole("thread 'main' panicked at a.rs:1:1:\noutputs differ\n\nwanted: 1\ngot: 2");
}

#[test]
fn a_test_that_complains_at_length_leaves_room_for_its_cause() {
    let chatter = format!("{}\n", "word ".repeat(55)).repeat(5);
    let values = format!("  {}\n", "v".repeat(200)).repeat(3);
    let log = format!(
        "[ RUN      ] A.B\n{chatter}last words\na.cc:4: Failure\n{values}  end\n[  FAILED  ] A.B\n"
    );
    let excerpt = only(diagnose(log)).excerpt;
    assert!(excerpt.contains("last words\na.cc:4") && excerpt.ends_with("  end"), "{excerpt}");
}

#[test]
fn a_unity_failure_ends_before_the_next_tests_result() {
    let failure = |next: &str| {
        only(diagnose(format!(
            "1/1 Test #1: print ......***Failed    0.04 sec\n\
             t.c:52:prints_false:FAIL: Expected 'false' Was 'False'\n{next}\n"
        )))
    };
    let alone = failure("");
    assert_eq!(alone.message, "Expected 'false' Was 'False'");
    for next in ["t.c:101:prints_number:PASS", "t.c:60:prints_nan:IGNORE: no NaN here"] {
        let followed = failure(next);
        assert_eq!(followed.message, alone.message);
        assert_eq!(followed.signature, alone.signature);
    }
}
