//! A worker's paths, as a failure shows them.

use buildwright_diagnose::{Exit, Failure, Setting};

use crate::{diagnose, diagnose_with, lit_failure, only};

fn in_workspace(workspace: &str, log: &str) -> Failure {
    let setting = Setting {
        workspace: Some(workspace.into()),
        checkout: Some("src".into()),
        dir: Some("build/stage2".into()),
        cmake_source: Some("llvm".into()),
        ..Setting::default()
    };
    only(diagnose_with(log, setting, Exit::Unknown))
}

fn place(workspace: &str, file: &str) -> (String, bool) {
    let failure = in_workspace(workspace, &format!("{file}:3:1: error: no\n"));
    (failure.file.unwrap(), failure.in_checkout)
}

#[test]
fn a_file_in_the_checkout_reads_the_same_however_it_was_reached() {
    for file in [
        "/w/b/src/llvm/lib/X.cpp",
        "../../src/llvm/lib/X.cpp",
        "/w/b/build/stage2/../../src/llvm/./lib/X.cpp",
    ] {
        let failure = in_workspace("/w/b", &format!("{file}:3:1: error: in '{file}'\n"));
        assert_eq!((failure.file.as_deref(), failure.in_checkout), (Some("llvm/lib/X.cpp"), true));
        assert_eq!(failure.excerpt, "llvm/lib/X.cpp:3:1: error: in 'llvm/lib/X.cpp'");
        assert_eq!(failure.message, "in 'llvm/lib/X.cpp'");
    }
}

#[test]
fn other_files_are_not_in_the_checkout() {
    assert_eq!(place("/w/b", "gen/X.inc"), ("build/stage2/gen/X.inc".into(), false));
    for file in
        ["/usr/include/x.h", "/w/b2/src/x.h", "/other/w/b/src/x.h", "../../../x.h", "<stdin>"]
    {
        assert_eq!(place("/w/b", file), (file.into(), false));
    }
}

#[test]
fn a_windows_workspace_matches_in_either_case_and_with_either_slash() {
    assert_eq!(
        place(r"C:\My Builds\b", r"c:/my builds/b\src\lib\X.cpp"),
        ("lib/X.cpp".into(), true)
    );
}

#[test]
fn cmake_names_its_files_from_its_source_folder() {
    let failure =
        in_workspace("/w/b", "CMake Error at lib/CMakeLists.txt:3 (add_library):\n  No.\n");
    assert_eq!(
        (failure.file.as_deref(), failure.in_checkout),
        (Some("llvm/lib/CMakeLists.txt"), true)
    );
}

#[test]
fn a_run_line_works_from_the_steps_folder() {
    let command =
        "/w/b/build/stage2/bin/opt -I/w/b/src/inc </w/b/src/t.ll | /w/b/build/stage2/check /usr/x";
    let failure = in_workspace("/w/b", &lit_failure("S :: t.ll", command, ""));
    assert_eq!(
        failure.reproduce.unwrap(),
        "bin/opt -I../../src/inc <../../src/t.ll | ./check /usr/x"
    );
}

#[test]
fn a_run_line_comes_with_those_that_make_its_files() {
    let commands = "cc t.c -o t.tmp\n# RUN: at line 2\nopt --version\n# RUN: at line 3\n./t.tmp";
    assert_eq!(
        only(diagnose(lit_failure("S :: t.c", commands, ""))).reproduce.unwrap(),
        "cc t.c -o t.tmp && ./t.tmp"
    );
}

#[test]
fn a_test_without_a_run_line_is_run_through_the_target_that_ran_it() {
    let log = "[0/1] Running tests\nFAIL: libc++ :: a.cpp (1 of 1)\nFAILED: test/CMakeFiles/check-cxx\ncd test && lit .\n";
    assert_eq!(
        only(diagnose(log)).reproduce.unwrap(),
        "LIT_FILTER='^libc[+][+] :: a[.]cpp$' ninja check-cxx"
    );
}

#[test]
fn an_inner_builds_error_is_reproduced_through_the_outer_target() {
    let inner = "[1/2] CC a.o\nFAILED: a.o\ncc -c a.c\na.c:1:1: error: no\nninja: build stopped: subcommand failed.\n";
    let outer = "FAILED: runtimes-build\ncd runtimes && cmake --build .\n";
    for log in
        [format!("[7/9] Building\n{outer}{inner}"), format!("[7/9] Building\n{inner}{outer}")]
    {
        let failure = only(diagnose(log));
        assert_eq!(
            (failure.subject.unwrap(), failure.reproduce.unwrap()),
            ("a.o".into(), "ninja runtimes-build".into())
        );
    }
}

#[test]
fn make_is_run_again_in_the_folder_that_it_entered() {
    let entering = format!("make: Entering directory '/w/my rt'\n{}", "cc -c a.c\n".repeat(200));
    let failing = format!("{}make: *** [Makefile:2: a.o] Error 1\n", "cc -c b.c\n".repeat(200));
    let command = |log: String| only(crate::diagnose(log)).reproduce.unwrap();
    assert_eq!(command(format!("{entering}{failing}")), "make -C '/w/my rt' a.o");
    assert_eq!(
        command(format!("{entering}make: Leaving directory '/w/my rt'\n{failing}")),
        "make a.o"
    );
}
