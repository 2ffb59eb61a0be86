//! `buildwright run`, and the commands that reproduce a failure, with real tools.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Output, Stdio};

use domain::build::Cause;
use domain::config::Worker;
use domain::name::WorkerName;
use domain::plan::{self, Host, Job};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use protocol::TokenHash;
use tempfile::TempDir;

use crate::support::call::{buildwright, stderr, stdout};
use crate::support::files::{folder, write};

/// Stage 1 installs a "compiler" that makes warnings fatal. Only the `check` target builds the program under test.
const PROJECT: [(&str, &str); 8] = [
    (
        "project/CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.20)
project(p C)
add_library(lib lib.c)
add_executable(tool EXCLUDE_FROM_ALL tool.c)
install(PROGRAMS strict-cc DESTINATION bin)
file(WRITE ${CMAKE_BINARY_DIR}/test/lit.site.cfg.py \"import lit.formats
config.name = 'P'
config.test_format = lit.formats.ShTest()
config.suffixes = ['.test']
config.test_source_root = '${CMAKE_SOURCE_DIR}/test'
config.test_exec_root = '${CMAKE_BINARY_DIR}/test'
config.substitutions.append(('%tool', '${CMAKE_BINARY_DIR}/tool'))\")
add_custom_target(check COMMAND lit -v ${CMAKE_BINARY_DIR}/test DEPENDS tool)",
    ),
    ("project/strict-cc", "#!/bin/sh\nexec cc -Wall -Werror \"$@\"\n"),
    ("project/lib.c", "int f(void) { return 0; }\n"),
    ("project/tool.c", "int main(int count, char **words) { return count - 1; }\n"),
    ("project/test/one.test", "RUN: %tool\n"),
    ("project/test/two.test", "RUN: %tool\n"),
    ("project/builders.yaml", "include: ../builders.yaml"),
    (
        "builders.yaml",
        "repositories: {r: {url: project}}
builders:
  b:
    stages:
      - {name: stage1, steps: [configure, build, install]}
      - name: stage2
        compiler: {stage: stage1, c: bin/strict-cc}
        steps: [configure, build, check: check]",
    ),
];
const WARNING: (&str, &str) = ("project/lib.c", "int f(void) { int unused; return 0; }\n");
const FAILING_TEST: (&str, &str) = ("project/test/two.test", "RUN: %tool one-too-many\n");

fn project(changes: &[(&str, &str)]) -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    write(dir.path(), &PROJECT);
    write(dir.path(), changes);
    dir
}

fn run(dir: &TempDir) -> Output {
    buildwright(dir.path().join("project"), &["run", "b", "--dir", "../work"])
}

fn shell(dir: &Path, script: &str) -> Output {
    Command::new("sh").args(["-ec", script]).current_dir(dir).output().unwrap()
}

/// The summary, without its times.
fn steps(printed: &str) -> Vec<String> {
    let rows = printed.rsplit("\n\n").nth(1).unwrap().lines().filter(|row| !row.is_empty());
    rows.map(|row| format!("{} {}", row[..11].trim(), &row[20..])).collect()
}

#[test]
#[ignore = "needs cmake, ninja, lit and cc"]
fn a_second_run_is_incremental_and_the_source_is_left_alone() {
    let dir = project(&[]);
    let listing = || stdout(&shell(dir.path(), "find project -type f -exec cksum {} + | sort"), 0);
    let before = listing();
    assert!(stdout(&run(&dir), 0).ends_with("\nb passed\n"));
    let again = stdout(&run(&dir), 0);
    assert_eq!(
        again.matches("Building C object CMakeFiles/lib.dir").count(),
        1,
        "only stage 2:\n{again}"
    );
    assert_eq!(listing(), before);
}

#[test]
#[ignore = "needs cmake, ninja, lit and cc"]
fn a_failed_run_ends_with_the_cause_and_the_steps() {
    let printed = stdout(&run(&project(&[WARNING])), 1);
    assert!(printed.contains("\nCompile error in stage2: build, at lib.c:1"), "{printed}");
    let expected = [
        "passed checkout",
        "passed stage1: configure",
        "passed stage1: build",
        "passed stage1: install",
        "passed stage2: configure",
        "failed stage2: build",
        "skipped stage2: check",
    ];
    assert_eq!(steps(&printed), expected);
}

/// Commits the project, builds it, and runs what a comment on its failure would show in an empty folder.
fn reproduce(change: (&str, &str), step: &str) -> String {
    let dir = project(&[change]);
    let commit = "git init -q; git add .; git -c user.name=n -c user.email=n@example.org commit -qm m; git rev-parse HEAD";
    let commit = stdout(&shell(&dir.path().join("project"), commit), 0).trim().parse().ok();
    let config = master::config::load(&dir.path().join("builders.yaml")).unwrap().config;
    let job = Job { commit, ..Job::new(Cause::Push) };
    let host =
        Host { name: &WorkerName::local(), entry: &Worker::with_token(TokenHash::of("")), cpus: 2 };
    let plan = plan::plan(&config, &config.builders["b"], job, &host);
    let planned = plan.steps.iter().rposition(|planned| planned.name == step).unwrap() as u32;

    let log = stdout(&run(&dir), 1);
    let workspace = dir.path().canonicalize().unwrap().join("work/b");
    let shared = diagnose::Setting {
        workspace: workspace.to_str().map(str::to_owned),
        ..Default::default()
    };
    let setting = domain::diagnosis::setting(&shared, &plan, planned);
    let mut diagnoser = diagnose::Diagnoser::new(setting);
    diagnoser.feed(log.split("\n\nCompile error").next().unwrap().as_bytes());
    let failure = diagnoser.finish(diagnose::Exit::Unknown).failures.remove(0);

    let lines = plan::reproduce(&plan, planned, plan::narrowest(&failure).as_deref());
    let script = [lines.checkout, lines.earlier_stages, lines.commands].concat().join("\n");
    fs::create_dir(dir.path().join("empty")).unwrap();
    let output = shell(&dir.path().join("empty"), &script);
    assert!(!output.status.success(), "{script}");
    format!("{script}\n{}{}", String::from_utf8_lossy(&output.stdout), stderr(&output))
}

#[test]
#[ignore = "needs git, cmake, ninja, lit and cc"]
fn the_commands_for_a_compile_error_in_stage_2_show_it_again() {
    let printed = reproduce(WARNING, "build");
    assert!(printed.contains("error: unused variable"), "{printed}");
}

#[test]
#[ignore = "needs git, cmake, ninja, lit and cc"]
fn the_commands_for_a_failed_test_build_what_it_needs_and_run_only_it() {
    let printed = reproduce(FAILING_TEST, "check");
    assert!(printed.contains("FAIL: P :: two.test (1 of 1)"), "{printed}");
    assert!(printed.contains("Exit Code: 1\n"), "the tool was not built:\n{printed}");
}

#[test]
fn a_scripts_sub_steps_are_shown_under_it() {
    let script = "echo @@@BUILD_STEP one@@@; echo $BUILDBOT_BUILDERNAME $BUILDWRIGHT_CAUSE; echo @@@BUILD_STEP two@@@; echo @@@STEP_FAILURE@@@";
    let yaml = format!("builders: {{b: {{checkout: false, steps: {{annotated: '{script}'}}}}}}");
    let dir = folder(&[("builders.yaml", &yaml)]);
    let printed = stdout(&buildwright(&dir, &["run", "b", "--dir", "work"]), 1);
    assert!(printed.contains("\nb manual\n"), "{printed}");
    assert_eq!(steps(&printed), ["failed annotated", "passed   one", "failed   two"]);
}

#[test]
fn ctrl_c_ends_the_step_and_by_default_nothing_is_written_to_the_source() {
    let dir = folder(&[(
        "source/builders.yaml",
        "builders: {b: {steps: {run: echo $$; exec sleep 600}}}",
    )]);
    let mut child = Command::new(env!("CARGO_BIN_EXE_buildwright"))
        .args(["run", "b"])
        .current_dir(dir.path().join("source"))
        .env("XDG_CACHE_HOME", dir.path().join("cache"))
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    let step = Pid::from_raw(lines.find_map(|line| line.parse().ok()).unwrap());
    kill(Pid::from_raw(child.id() as i32), Signal::SIGINT).unwrap();
    assert_eq!(lines.last().unwrap(), "b was cancelled");
    assert_eq!(child.wait().unwrap().code(), Some(1));
    assert!(kill(step, None).is_err());
    assert_eq!(fs::read_dir(dir.path().join("source")).unwrap().count(), 1);
    assert!(dir.path().join("cache/buildwright").is_dir());
}
