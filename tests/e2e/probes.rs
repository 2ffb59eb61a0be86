//! Probes of real projects, through the planner, the worker's executor and diagnosis.

use std::collections::BTreeMap;
use std::io::Cursor;

use domain::build::{Build, BuildNumber, Cause, State, StepFailure};
use domain::config::{self, Config, Worker};
use domain::name::WorkerName;
use domain::plan::{self, Host, Job};
use domain::probe::Showing::{self, Failed, Passed, Untested};
use domain::probe::{Focus, Trial, narrow};
use domain::progress::Progress;
use domain::pull::Trust;
use domain::status::{StatusInput, find_blocking_failures};
use protocol::{BuildId, Event, Outcome, Plan, TokenHash};
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

use crate::support::repo::Repo;

/// Every suite is `test/NAME`, and has a target of its own under `check-all`.
const CMAKE: &str = r#"cmake_minimum_required(VERSION 3.20)
project(suites NONE)
file(GLOB suites RELATIVE ${CMAKE_SOURCE_DIR}/test test/*)
add_custom_target(check-all)
foreach(suite ${suites})
  add_custom_target(check-${suite} USES_TERMINAL VERBATIM
    COMMAND lit -sv -j1 --filter=. -Dbuild=${CMAKE_BINARY_DIR} ${CMAKE_SOURCE_DIR}/test/${suite})
  add_dependencies(check-all check-${suite})
endforeach()
"#;

const LIT: &str = r#"import lit.formats, os
config.name = os.path.basename(os.path.dirname(__file__)).replace("cxx", "libc++")
config.test_format = lit.formats.ShTest()
config.suffixes = [".test"]
config.test_exec_root = lit_config.params["build"] + "/" + config.name
config.available_features.update(os.listdir(lit_config.params["build"]))
config.substitutions.append(("%build", lit_config.params["build"]))
"#;

const UNIT_LIT: &str = r#"import lit.formats, os
config.name = "Unit"
config.test_format = lit.formats.GoogleTest(".", "Tests")
config.test_source_root = os.path.dirname(__file__)
config.test_exec_root = lit_config.params["build"]
"#;

/// Stands in for a GoogleTest program. `cases.txt` has a name on each line, and `S.Bad` fails until `mended` exists.
const UNIT_PROGRAM: &str = r#"import json, os, sys
here, env = os.path.dirname(__file__), os.environ
cases = open(here + "/cases.txt").read().split()
if "--gtest_list_tests" in sys.argv:
    print("S.", *("  " + case for case in cases), sep="\n")
    sys.exit()
cases = [case for case in cases if "S." + case in env.get("GTEST_FILTER", "S." + case).split(":")]
results = []
for case in cases[int(env["GTEST_SHARD_INDEX"]) :: int(env["GTEST_TOTAL_SHARDS"])]:
    results.append({"name": case, "result": "COMPLETED", "time": "0s"})
    if case == "Bad" and not os.path.exists(here + "/mended"):
        results[-1]["failures"] = [{"failure": "foo.cpp:3\nValue of: ok\n  Actual: false"}]
        print("[ RUN      ] S.Bad\n[  FAILED  ] S.Bad")
with open(env["GTEST_OUTPUT"].removeprefix("json:"), "w") as report:
    json.dump({"testsuites": [{"name": "S", "testsuite": results}]}, report)
sys.exit(any("failures" in result for result in results))
"#;

const PASSES: &str = "RUN: true\n";
const FAILS: &str = "RUN: false\n";

/// A repository, one builder of it, and a worker's folder.
struct Lab {
    dir: TempDir,
    repo: Repo,
    config: Config,
}

impl Lab {
    /// `keys` are the builder's, as the inside of a flow map.
    fn new(keys: &str) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let repo = Repo::create(dir.path(), "project");
        let yaml =
            format!("repositories: {{r: {{url: '{}'}}}}\nbuilders: {{b: {{{keys}}}}}", repo.url);
        let config = config::from_text(&yaml).unwrap_or_else(|report| panic!("{report}"));
        Self { dir, repo, config }
    }

    fn touch(&self, path: &str) {
        std::fs::write(self.dir.path().join("worker/b").join(path), "").unwrap();
    }

    async fn build(&self, commit: &str) -> Trial {
        self.run(self.plan(commit), commit, None).await
    }

    async fn probe(&self, commit: &str, origin: &Trial, subjects: &[&str]) -> Trial {
        let failures = Vec::from_iter(subjects.iter().map(|subject| failure(origin, subject)));
        let focus = Focus::on(origin, &failures).unwrap();
        let mut plan = self.plan(commit);
        narrow(&mut plan, &focus, origin.build.commit == commit.parse().ok());
        self.run(plan, commit, Some(focus)).await
    }

    fn plan(&self, commit: &str) -> Plan {
        let job = Job { commit: commit.parse().ok(), ..Job::new(Cause::Push) };
        let entry = Worker::with_token(TokenHash::of(""));
        let host = Host { name: &WorkerName::local(), entry: &entry, cpus: 1 };
        plan::plan(&self.config, &self.config.builders["b"], job, &host)
    }

    async fn run(&self, plan: Plan, commit: &str, focus: Option<Focus>) -> Trial {
        let mut progress = Progress::new(plan.clone(), self.config.builders["b"].diagnosis());
        let (sender, mut receiver) = tokio::sync::mpsc::channel(16);
        let (mut steps, mut failures) = (Vec::new(), Vec::new());
        let mut files = BTreeMap::<u32, Vec<u8>>::new();
        let follow = async {
            while let Some(next) = receiver.recv().await {
                match next {
                    worker::Progress::Output(step, bytes) => {
                        print!("{}", String::from_utf8_lossy(&bytes));
                        progress.feed(step, &bytes);
                    }
                    worker::Progress::ResultFile(_, file, bytes) => {
                        files.entry(file).or_default().extend(bytes);
                    }
                    worker::Progress::Event(Event::BuildStarted { workspace }) => {
                        progress.set_workspace(&workspace);
                    }
                    worker::Progress::Event(Event::StepStarted(start)) => {
                        progress.start(start).unwrap();
                    }
                    worker::Progress::Event(Event::StepFinished(end)) => {
                        let files = std::mem::take(&mut files).into_values().map(Cursor::new);
                        let (step, found) = progress.finish(end, files).unwrap();
                        steps.push(step);
                        failures.extend(found);
                    }
                    worker::Progress::Event(Event::BuildFinished { .. }) => {}
                }
            }
        };
        let dir = self.dir.path().join("worker");
        let (outcome, ()) =
            tokio::join!(worker::execute(plan, &dir, sender, CancellationToken::new()), follow);
        steps.sort_by_key(|step| step.number);
        Trial { build: finished(commit, outcome), steps, failures, focus }
    }
}

fn finished(commit: &str, outcome: Outcome) -> Build {
    Build {
        id: BuildId(1),
        builder: "b".parse().unwrap(),
        number: BuildNumber(1),
        repository: None,
        branch: None,
        tag: None,
        commit: commit.parse().ok(),
        base_commit: None,
        pull_request: None,
        head: None,
        trust: Trust::Landed,
        cause: Cause::Push,
        probe_of: None,
        incident: None,
        state: State::Finished,
        outcome: Some(outcome),
        reason: None,
        worker: None,
        ran_on: None,
        requested_worker: None,
        clean: false,
        started_clean: false,
        is_lost: false,
        retry_of: None,
        attempt: 1,
        queued_at: jiff::Timestamp::UNIX_EPOCH,
        started_at: None,
        finished_at: None,
    }
}

#[track_caller]
fn failure<'a>(trial: &'a Trial, subject: &str) -> &'a StepFailure {
    let is_its = |found: &&StepFailure| found.failure.subject.as_deref() == Some(subject);
    trial.failures.iter().find(is_its).unwrap_or_else(|| panic!("{:#?}", trial.failures))
}

fn shown<const N: usize>(trial: &Trial, origin: &Trial, subjects: [&str; N]) -> [Showing; N] {
    subjects.map(|subject| trial.shows(failure(origin, subject), origin))
}

fn list_blocking<'a>(result: &'a Trial, plan: &'a Plan) -> Vec<&'a StepFailure> {
    let plan = Some(plan);
    find_blocking_failures(StatusInput {
        result,
        plan,
        last_pass: None,
        base_runs: &[],
        has_dependents: false,
    })
}

fn tests_run(trial: &Trial) -> u64 {
    trial.steps.iter().filter_map(|step| step.counts).map(|it| it.passed + it.failed).sum()
}

#[tokio::test]
#[ignore = "needs git, cmake, ninja and lit"]
async fn a_probe_runs_only_the_failed_lit_tests_and_believes_only_their_names() {
    let lab = Lab::new(
        "clean: always, env: {LIT_OPTS: --no-progress-bar}, steps: [configure, {check: check-all}]",
    );
    let before = lab.repo.land(
        "Start",
        &[
            ("CMakeLists.txt", CMAKE),
            ("test/a/lit.cfg.py", LIT),
            ("test/a/other.test", PASSES),
            ("test/cxx/lit.cfg.py", LIT),
            ("test/cxx/FLAKY.test", PASSES),
            ("test/cxx/flaky.test.test", PASSES),
            ("test/cxx/old.test", FAILS),
        ],
    );
    let broken = lab.repo.land(
        "Add tests",
        &[
            ("test/cxx/flaky.test", "RUN: test -f %build/mended\n"),
            ("test/cxx/it's $(gpu).test", "UNSUPPORTED: mended\nRUN: false\n"),
        ],
    );
    let tests = ["libc++ :: flaky.test", "libc++ :: it's $(gpu).test", "libc++ :: old.test"];
    let origin = lab.build(&broken).await;
    assert!(origin.failures.iter().all(|found| !found.failure.signature.weak));
    assert_eq!(list_blocking(&origin, &lab.plan(&broken)), [] as [&StepFailure; 0]);

    lab.touch("build/mended");
    let rerun = lab.probe(&broken, &origin, &tests).await;
    assert_eq!(shown(&rerun, &origin, tests), [Passed, Untested, Failed]);
    assert_eq!((tests_run(&rerun), rerun.failures.len()), (2, 1));

    let older = lab.probe(&before, &origin, &tests).await;
    assert_eq!(shown(&older, &origin, tests), [Passed, Passed, Failed]);

    let cleaned = lab.probe(&broken, &origin, &tests[..2]).await;
    assert_eq!(shown(&cleaned, &origin, tests), [Failed, Failed, Untested]);
}

#[tokio::test]
#[ignore = "needs git and lit"]
async fn a_probe_reaches_a_google_test_case_inside_a_sharded_script() {
    let lab = Lab::new(
        "steps: [{annotated: 'sh ../src/ci.sh', env: {LIT_NUM_SHARDS: 1, LIT_RUN_SHARD: 1}}]",
    );
    let script = "echo @@@BUILD_STEP shell@@@
        lit -sv --num-shards=2 --run-shard=2 -Dbuild=$PWD ../src/test/a || echo @@@STEP_FAILURE@@@
        echo @@@BUILD_STEP unit@@@
        lit -sv -Dbuild=$PWD ../src/test/unit";
    let before = lab.repo.land(
        "Start",
        &[
            ("ci.sh", script),
            ("test/a/lit.cfg.py", LIT),
            ("test/a/1.test", PASSES),
            ("test/a/2.test", "RUN: test -f %build/mended\n"),
            ("test/unit/lit.cfg.py", UNIT_LIT),
            ("test/unit/FooTests.py", UNIT_PROGRAM),
            ("test/unit/cases.txt", "Good Fine"),
        ],
    );
    let broken = lab.repo.land("Add a case", &[("test/unit/cases.txt", "Good Fine Bad")]);
    let (case, shell) = ("Unit :: ./FooTests.py/S/Bad", "a :: 2.test");
    let origin = lab.build(&broken).await;

    let rerun = lab.probe(&broken, &origin, &[case]).await;
    assert_eq!((shown(&rerun, &origin, [case]), tests_run(&rerun)), ([Failed], 1));

    let mut older = lab.probe(&before, &origin, &[case]).await;
    assert_eq!(shown(&older, &origin, [case]), [Passed]);
    // Its shards all passed, which says nothing of a case that should have been there.
    older.build.commit = origin.build.commit.clone();
    assert_eq!(shown(&older, &origin, [case]), [Untested]);

    lab.touch("build/mended");
    let rerun = lab.probe(&broken, &origin, &[shell, case]).await;
    assert_eq!(shown(&rerun, &origin, [shell, case]), [Passed, Failed]);

    lab.touch("src/test/unit/mended");
    assert_eq!(shown(&lab.probe(&broken, &origin, &[case]).await, &origin, [case]), [Passed]);
}

#[tokio::test]
#[ignore = "needs git, cmake, ninja and lit"]
async fn a_failed_suite_that_another_depends_on_leaves_that_one_untested() {
    let lab = Lab::new("steps: [configure, {check: check-all}]");
    let cmake = format!("{CMAKE}add_dependencies(check-b check-a)\n");
    let files = |a, b| [("test/a/t.test", a), ("test/b/t.test", b)];
    let suites =
        [("CMakeLists.txt", &*cmake), ("test/a/lit.cfg.py", LIT), ("test/b/lit.cfg.py", LIT)];
    let first = lab.repo.land("Start", &[&suites[..], &files(FAILS, FAILS)].concat());
    let second = lab.repo.land("Mend one", &files(PASSES, FAILS));

    let (hiding, origin) = (lab.build(&first).await, lab.build(&second).await);

    assert_eq!(list_blocking(&hiding, &lab.plan(&first)), [failure(&hiding, "a :: t.test")]);
    assert!(list_blocking(&origin, &lab.plan(&second)).is_empty());
    assert_eq!(shown(&hiding, &origin, ["b :: t.test"]), [Untested]);
    let probe = lab.probe(&first, &origin, &["b :: t.test"]).await;
    assert_eq!(shown(&probe, &origin, ["b :: t.test"]), [Failed]);
}

#[tokio::test]
#[ignore = "needs git, cmake, ninja and cc"]
async fn a_probe_builds_only_the_failed_targets_where_they_exist() {
    let lab = Lab::new("steps: [configure, {check: all}, install]");
    let cmake = "cmake_minimum_required(VERSION 3.20)\nproject(p C)\nfile(GLOB sources *.c)\n\
                 add_library(p ${sources})\ninstall(TARGETS p)\n";
    let without = lab.repo.land("Start", &[("CMakeLists.txt", cmake), ("a.c", "int a;\n")]);
    let one = lab.repo.land("Add", &[("b.c", "kind b;\n"), ("c.c", "int c;\n"), ("d.c", "no\n")]);
    let both = lab.repo.land("Break", &[("c.c", "sort c;\n"), ("d.c", "int d;\n")]);
    let targets = ["CMakeFiles/p.dir/b.c.o", "CMakeFiles/p.dir/c.c.o"];
    let origin = lab.build(&both).await;

    // The second time, ninja has nothing to say of `c.c`.
    for _ in 0..2 {
        let probe = lab.probe(&one, &origin, &targets).await;
        assert_eq!(shown(&probe, &origin, targets), [Failed, Passed]);
        assert_eq!(probe.failures.len(), 1);
    }
    let probe = lab.probe(&without, &origin, &targets).await;
    assert_eq!(shown(&probe, &origin, targets), [Passed, Passed]);
}

#[tokio::test]
#[ignore = "needs git and lit"]
async fn rerun_shows_a_pass_when_the_script_replaces_lit_opts() {
    let lab = Lab::new("steps: [{annotated: 'sh ../src/ci.sh'}]");
    let script = "set -e; export LIT_OPTS=--time-tests
        lit -sv -Dbuild=$PWD ../src/test/a
        lit -sv -Dbuild=$PWD ../src/test/b";
    let commit = lab.repo.land(
        "Start",
        &[
            ("ci.sh", script),
            ("test/a/lit.cfg.py", LIT),
            ("test/a/t.test", PASSES),
            ("test/b/lit.cfg.py", LIT),
            ("test/b/other.test", PASSES),
            ("test/b/t.test", "UNSUPPORTED: disabled\nRUN: test -f %build/fixed\n"),
        ],
    );
    let tests = ["b :: t.test"];
    let origin = lab.build(&commit).await;
    assert_eq!(shown(&lab.probe(&commit, &origin, &tests).await, &origin, tests), [Failed]);

    lab.touch("build/fixed");
    assert_eq!(shown(&lab.probe(&commit, &origin, &tests).await, &origin, tests), [Passed]);

    lab.touch("build/disabled");
    assert_eq!(shown(&lab.probe(&commit, &origin, &tests).await, &origin, tests), [Untested]);
}
