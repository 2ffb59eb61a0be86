//! `buildwright init`, and that what it writes really builds.

use std::fs;

use serde_json::Value;

use crate::support::api::{Api, items, outcomes};
use crate::support::call::{buildwright, stderr, stdout};
use crate::support::files::{folder, write};
use crate::support::program::Program;
use crate::support::repo::Repo;

type Files<'a> = &'a [(&'a str, &'a str)];

const LIT_CONFIG: &str = "import lit.formats
config.name = 'P'
config.test_format = lit.formats.ShTest()
config.suffixes = ['.test']
";

/// Each has one test, which passes while the file `answer` says `right`.
struct Example<'a> {
    builder: &'a str,
    files: Files<'a>,
    /// Its steps, after the checkout.
    steps: &'a [&'a str],
}

/// `run` builds the working tree and `serve` the commit, so with a wrong answer in the tree only `run` fails.
async fn builds(Example { builder, files, steps }: Example<'_>) {
    let dir = tempfile::tempdir().unwrap();
    let repo = Repo::create(dir.path(), "my project");
    repo.git(&["checkout", "--quiet", "-b", "dev/#1"]);
    let commit =
        repo.commit("Start", &[files, &[("answer", "right"), ("docs/README", "")]].concat());

    let said = stdout(&buildwright(repo.tree.join("docs"), &["init"]), 0);
    assert!(said.contains(&format!("buildwright run {builder} ")), "{said}");
    let checked = buildwright(&repo.tree, &["check", "--json"]);
    assert_eq!(stdout(&checked, 0), format!("{{\"builders\":[\"{builder}\"]}}\n"));
    assert!(!stderr(&checked).contains("warning"), "{}", stderr(&checked));

    let server = Program::start(&repo.tree, &["serve", "--with-worker", "--listen", "127.0.0.1:0"]);
    let api = Api::new(server.says("serving on ").await);
    let build: Value = api.built(builder, &commit).await;
    let expected = Vec::from_iter(steps.iter().map(|step| format!("{step}: passed")));
    assert_eq!(outcomes(&build)[items(&build["steps"]).len() - steps.len()..], expected, "{build}");
    assert_eq!(repo.git(&["status", "--porcelain"]), "?? builders.yaml");

    write(&repo.tree, &[("answer", "wrong")]);
    let ran = stdout(&buildwright(&repo.tree, &["run", builder, "--dir", "../workspace"]), 1);
    let failed = Vec::from_iter(ran.lines().filter(|line| line.starts_with("  failed ")));
    assert!(matches!(failed[..], [row] if row.contains(steps[steps.len() - 1])), "{ran}");
}

#[tokio::test]
#[ignore = "needs git, cmake and ninja"]
async fn a_cmake_project_has_its_tests_turned_on_and_run_by_ctest() {
    let top = "\u{feff}cmake_minimum_required(VERSION 3.20)\r\nproject(p NONE)\r
option(P_TESTS \"Build the tests\" OFF)\r
if(P_TESTS)\r\n  enable_testing()\r\n  add_subdirectory(tests)\r\nendif()\r\n";
    let tests = "add_test(NAME answer COMMAND grep right ${CMAKE_SOURCE_DIR}/answer)
if(NOT (P_TESTS))\n  add_custom_target(check COMMAND ctest)\nendif()";
    let files = &[("CMakeLists.txt", top), ("tests/CMakeLists.txt", tests), ("Makefile", "x:")];
    builds(Example { builder: "cmake", files, steps: &["configure", "build", "test"] }).await;
}

#[tokio::test]
#[ignore = "needs git, cmake, ninja and lit"]
async fn a_cmake_project_in_a_folder_runs_its_lit_target() {
    let top = "cmake_minimum_required(VERSION 3.20)\nproject(p NONE)\nadd_subdirectory(test)";
    let tests = "configure_file(lit.site.cfg.py.in lit.site.cfg.py)
add_custom_target(check-p COMMAND lit -v ${CMAKE_CURRENT_BINARY_DIR})";
    let site = format!(
        "{LIT_CONFIG}config.test_source_root = '@CMAKE_CURRENT_SOURCE_DIR@'
config.test_exec_root = '@CMAKE_CURRENT_BINARY_DIR@'"
    );
    let files = &[
        ("llvm/CMakeLists.txt", top),
        ("llvm/test/CMakeLists.txt", tests),
        ("llvm/test/lit.site.cfg.py.in", &site),
        ("llvm/test/a.test", "RUN: grep right '%S/../../answer'"),
        ("clang/CMakeLists.txt", "message(FATAL_ERROR \"not by itself\")"),
    ];
    builds(Example { builder: "cmake", files, steps: &["configure", "build", "check"] }).await;
}

#[tokio::test]
#[ignore = "needs git and lit"]
async fn a_lit_suite_is_a_project_by_itself() {
    let files =
        &[("my tests/lit.cfg", LIT_CONFIG), ("my tests/a.test", "RUN: grep right '%S/../answer'")];
    builds(Example { builder: "lit", files, steps: &["lit"] }).await;
}

#[tokio::test]
#[ignore = "needs git and make"]
async fn a_makefile_is_built_and_then_tested_by_its_own_target() {
    let files =
        &[("Makefile", "all:\n\t@echo built\n.PHONY: check\ncheck: all\n\tgrep right answer\n")];
    builds(Example { builder: "make", files, steps: &["build", "test"] }).await;
}

#[tokio::test]
#[ignore = "needs git and cargo"]
async fn a_cargo_project_is_built_outside_its_tree() {
    let manifest = "[package]\nname = 'p'\nedition = '2024'\n[lib]\ndoctest = false\n[workspace]\n";
    let code =
        "#[test] fn t() { assert_eq!(std::fs::read_to_string(\"answer\").unwrap(), \"right\") }";
    let files = &[("Cargo.toml", manifest), ("src/lib.rs", code)];
    builds(Example { builder: "cargo", files, steps: &["build", "test"] }).await;
}

#[test]
fn init_overwrites_nothing_and_writes_nothing_that_it_would_have_to_guess() {
    let dir = folder(&[("Makefile", "all:"), ("builders.yaml", "# mine")]);
    let refused = buildwright(&dir, &["init"]);
    assert_eq!(stdout(&refused, 2), "");
    assert!(stderr(&refused).contains("builders.yaml exists"));
    assert!(stdout(&buildwright(&dir, &["init", "--print"]), 0).contains("No tests were found"));
    assert_eq!(fs::read_to_string(dir.path().join("builders.yaml")).unwrap(), "# mine");

    let dir = folder(&[("configure", ""), ("Makefile.in", "check: all")]);
    let yaml = stdout(&buildwright(&dir, &["init", "--print"]), 0);
    assert!(yaml.contains("run: ./configure") && yaml.contains("run: make -k check"), "{yaml}");

    let dir = folder(&[("a/Cargo.toml", ""), ("b/Makefile", "")]);
    assert!(stderr(&buildwright(&dir, &["init"])).contains(r#"projects in "a", "b""#));

    for (files, chosen) in [
        (["Docs/Makefile", "benchmarks/Cargo.toml", "src/Makefile"], r#"Make project in "src"."#),
        (["docs/Makefile", "tools/Makefile", "test/lit.cfg"], "lit project."),
        (["cc/Makefile", "cc/test/lit.cfg", "examples/lit.cfg"], r#"Make project in "cc"."#),
    ] {
        let dir = folder(&files.map(|file| (file, "")));
        let said = stdout(&buildwright(&dir, &["init"]), 0);
        assert!(said.contains(chosen), "{said}");
    }

    for (more, refusal) in
        [("", "--no-tests=error"), ("add_custom_target(check ctest)", "NO_TESTS_ACTION: error")]
    {
        let dir = folder(&[("CMakeLists.txt", &format!("enable_testing()\n{more}"))]);
        stdout(&buildwright(&dir, &["init"]), 0);
        stdout(&buildwright(&dir, &["check"]), 0);
        assert!(fs::read_to_string(dir.path().join("builders.yaml")).unwrap().contains(refusal));
    }

    let dir = folder(&[("setup.py", ""), ("docs/Makefile", "html:")]);
    let refused = buildwright(&dir, &["init"]);
    assert_eq!(stdout(&refused, 2), "");
    assert_eq!(fs::read_dir(&dir).unwrap().count(), 2);
    let advice = stderr(&refused);
    write(dir.path(), &[("builders.yaml", advice.split_once("like this:").unwrap().1)]);
    stdout(&buildwright(&dir, &["check"]), 0);
}
