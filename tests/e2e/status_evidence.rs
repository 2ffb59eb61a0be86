//! A status is `success` only with evidence that the change was tested and caused none of the failures.

use serde_json::{Value, json};

use crate::support::api::{items, step, text};
use crate::support::farm::Site;
use crate::support::scenario::{
    BLOCKING_STEP, LIT_STEPS, PULL_REQUEST_ONLY, PUSH_AND_PULL_REQUEST, README, Scenario,
};
use crate::support::suite::fails;

/// `b.test` runs `subject.sh`, so a change can break the test without editing its file.
const INDIRECT_TEST: [(&str, &str); 2] =
    [("test/b.test", "RUN: sh %S/../subject.sh %S\n"), ("subject.sh", "true\n")];

#[tokio::test]
#[ignore = "needs git and lit"]
async fn an_excused_failure_does_not_pass_the_steps_that_a_lost_worker_never_ran() {
    let site = Site::with_suite(&[("test/a.test", &fails("main is broken"))]);
    let builder_keys = format!(
        "{PUSH_AND_PULL_REQUEST}, steps: [{{lit: test}}, {BLOCKING_STEP}, {{run: 'true'}}]"
    );
    let mut scenario =
        Scenario::start_with(site, "server: {worker_timeout: 5s}", &builder_keys).await;
    scenario.wait_for_first_commit().await;

    let head = scenario.open(1, "maintainer", &[("block", "")]);
    scenario.kill_worker_on_every_attempt(&head).await;

    scenario.wait_for_pull_request_result(&head).await.assert_status("error");
    scenario.assert_no_comments().await;
}

const CTEST_STEPS: &str = "steps: [configure, {check: test}]";
const MISTYPED_GLOB: &str = "tset/*.sh";

/// A `CMakeLists.txt` with one ctest test for each file that matches `glob`.
fn format_ctest_project(glob: &str) -> String {
    format!(
        "cmake_minimum_required(VERSION 3.20)
project(globbed NONE)
enable_testing()
file(GLOB scripts RELATIVE ${{CMAKE_SOURCE_DIR}} {glob})
foreach(script ${{scripts}})
  add_test(${{script}} sh ${{CMAKE_SOURCE_DIR}}/${{script}})
endforeach()
"
    )
}

async fn start_ctest_scenario(triggers: &str, glob: &str) -> Scenario {
    let site = Site::with_files(&[
        ("CMakeLists.txt", &format_ctest_project(glob)),
        ("test/a.sh", "true\n"),
    ]);
    let scenario = Scenario::start_with(site, "", &format!("{triggers}, {CTEST_STEPS}")).await;
    if triggers == PUSH_AND_PULL_REQUEST {
        scenario.wait_for_first_commit().await.assert_status("success");
    }
    scenario
}

async fn assert_mistyped_glob_fails(triggers: &str) {
    let scenario = start_ctest_scenario(triggers, "test/*.sh").await;

    let mistyped = format_ctest_project(MISTYPED_GLOB);
    let result = scenario.build_pull_request(1, &[("CMakeLists.txt", &mistyped)]).await;

    result.assert_status("failure");
    let is_expected = |failure: &Value| text(&failure["message"]).contains("ran no tests");
    assert!(items(&result.build["failures"]).iter().any(is_expected), "{}", result.build);
}

#[tokio::test]
#[ignore = "needs git, cmake and ninja"]
async fn a_test_step_that_runs_no_tests_fails_if_the_base_ran_some() {
    assert_mistyped_glob_fails(PUSH_AND_PULL_REQUEST).await;
}

#[tokio::test]
#[ignore = "needs git, cmake and ninja"]
async fn a_test_step_that_runs_no_tests_fails_if_a_probe_of_the_base_runs_some() {
    assert_mistyped_glob_fails(PULL_REQUEST_ONLY).await;
}

#[tokio::test]
#[ignore = "needs git, cmake and ninja"]
async fn a_test_step_that_runs_no_tests_passes_if_the_base_runs_none_either() {
    for triggers in [PUSH_AND_PULL_REQUEST, PULL_REQUEST_ONLY] {
        let scenario = start_ctest_scenario(triggers, MISTYPED_GLOB).await;

        scenario.build_pull_request(1, &[README]).await.assert_status("success");
        scenario.assert_no_comments().await;
    }
}

/// Gives each lit run a new directory, which its tests share.
const RUN_DIRECTORY_CONFIG: &str = r#"import os, tempfile
config.environment["RUN_DIRECTORY"] = tempfile.mkdtemp(dir=os.environ["DICE"])
"#;
const LOCK_SCRIPT: &str = r#"mkdir "$RUN_DIRECTORY/lock" 2>/dev/null ||
    { echo "error: another test holds the lock"; exit 1; }
"#;
/// Never releases the lock, so the second such test of one lit run fails.
const LOCKING_TEST: &str = "RUN: sh %S/lock.sh\n";

/// Only `locking_test` takes the lock on `main`. Tests run one at a time, in the order of their names.
async fn start_lock_scenario(locking_test: &str) -> Scenario {
    let site = Site::with_suite(&[
        ("test/lit.local.cfg", RUN_DIRECTORY_CONFIG),
        ("test/lock.sh", LOCK_SCRIPT),
        (locking_test, LOCKING_TEST),
    ]);
    let builder_keys = "vars: {jobs: 1}, steps: [{lit: test, env: {LIT_OPTS: --order=lexical}}]";
    Scenario::start_passing(site, builder_keys).await
}

#[tokio::test]
#[ignore = "needs git and lit"]
async fn an_added_test_that_passes_only_in_isolation_is_new() {
    let scenario = start_lock_scenario("test/a.test").await;

    let result = scenario.build_pull_request(1, &[("test/c.test", LOCKING_TEST)]).await;

    result.assert_new_failure("c.test");
}

#[tokio::test]
#[ignore = "needs git and lit"]
async fn an_unedited_test_that_the_change_makes_order_dependent_is_new() {
    let scenario = start_lock_scenario("test/b.test").await;

    let result = scenario.build_pull_request(1, &[("test/a.test", LOCKING_TEST)]).await;

    result.assert_new_failure("b.test");
}

/// Fails unless an earlier run has used the build directory. `$1` is the directory of the tests.
const WARM_ONLY_SCRIPT: &str = r#"build="$1/../../build"
[ ! -f "$build/cache" ] || exit 0
mkdir -p "$build"
touch "$build/cache"
echo "error: the cache does not exist"
exit 1
"#;
const WARM_ONLY_TEST: [(&str, &str); 2] =
    [("test/c.test", "RUN: sh %S/warm-only.sh %S\n"), ("test/warm-only.sh", WARM_ONLY_SCRIPT)];

async fn start_clean_scenario(clean_policy: &str) -> Scenario {
    let builder_keys = format!("clean: {clean_policy}, {LIT_STEPS}");
    Scenario::start_passing(Site::with_suite(&INDIRECT_TEST), &builder_keys).await
}

#[tokio::test]
#[ignore = "needs git and lit"]
async fn an_added_test_that_passes_only_in_a_warm_tree_is_new() {
    for clean_policy in ["always", "auto"] {
        let scenario = start_clean_scenario(clean_policy).await;

        scenario.build_pull_request(1, &WARM_ONLY_TEST).await.assert_new_failure("c.test");
    }
}

#[tokio::test]
#[ignore = "needs git and lit"]
async fn an_unedited_test_that_the_change_breaks_only_in_a_clean_tree_is_new() {
    let scenario = start_clean_scenario("always").await;
    // The next build is then clean because of `clean: always`, and not because its workspace is new.
    scenario.build_pull_request(1, &[README]).await.assert_status("success");

    let result = scenario.build_pull_request(2, &[("subject.sh", WARM_ONLY_SCRIPT)]).await;

    result.assert_new_failure("b.test");
}

#[tokio::test]
#[ignore = "needs git and lit"]
async fn a_merged_test_that_passes_only_in_a_warm_tree_makes_its_commit_the_culprit() {
    let scenario = start_clean_scenario("always").await;

    let result = scenario.build_commit("Add a test", &WARM_ONLY_TEST).await;

    result.assert_status("failure");
    scenario.assert_culprits(&[&result.commit]).await;
}

#[tokio::test]
#[ignore = "needs git and lit"]
async fn an_added_test_that_fails_intermittently_is_new_even_if_its_reruns_pass() {
    let scenario = Scenario::start_passing(Site::with_suite(&[]), LIT_STEPS).await;
    scenario.site.load("race", &"FpppppppFF".repeat(5));

    let result =
        scenario.build_pull_request(1, &[("test/c.test", "RUN: sh %S/roll.sh race\n")]).await;

    result.assert_new_failure("c.test");
}

#[tokio::test]
#[ignore = "needs git and lit"]
async fn a_first_seen_flake_in_an_unedited_test_is_excused_after_the_whole_step_passes() {
    let scenario = Scenario::start_passing(Site::with_suite(&[]), LIT_STEPS).await;
    scenario.site.load("dice", "F");

    let result = scenario.build_pull_request(1, &[README]).await;

    result.assert_status("success");
    assert_eq!(result.verdicts, ["dice.test: flaky"]);
    scenario.assert_no_comments().await;
    let mut pass_counts = Vec::new();
    for probe in scenario.probes_of(&result.build).await {
        let probe = scenario.build(probe["id"].as_i64().unwrap()).await;
        pass_counts.push(step(&probe, "lit")["counts"]["passed"].as_u64().unwrap());
    }
    assert!(pass_counts.contains(&3), "no probe passed all 3 tests: {pass_counts:?}");
}

#[tokio::test]
#[ignore = "needs git and lit"]
async fn the_failures_of_a_reverted_culprit_do_not_excuse_its_reland() {
    let scenario = Scenario::start_passing(Site::with_suite(&INDIRECT_TEST), LIT_STEPS).await;
    let race = [("subject.sh", "sh \"$1/roll.sh\" race\n")];
    scenario.site.load("race", &"F".repeat(100));
    let culprit = scenario.build_commit("Add a race", &race).await.commit;
    scenario.assert_culprits(&[&culprit]).await;
    scenario.build_revert(&culprit).await.assert_status("success");

    scenario.site.load("race", &"FpFF".repeat(25));
    let reland = scenario.build_pull_request(1, &race).await;

    reland.assert_new_failure("b.test");
}

const VALID_SOURCE: &str =
    "int get_first(void) { return 1; }\nint get_second(void) { return 2; }\n";

/// `main` passed, and then its commit `culprit` added one compiler error to a lit test. Returns `culprit` and a
/// source that has a second error after the first.
async fn start_compile_error_scenario() -> (Scenario, String, String) {
    let site = Site::with_suite(&[
        ("test/b.test", "RUN: cc -fsyntax-only %S/../a.c\n"),
        ("a.c", VALID_SOURCE),
    ]);
    let scenario = Scenario::start_passing(site, LIT_STEPS).await;
    let one_error = VALID_SOURCE.replace("return 1", "return first");
    let culprit = scenario.build_commit("Add an error", &[("a.c", &one_error)]).await.commit;
    scenario.assert_culprits(&[&culprit]).await;
    (scenario, culprit, one_error.replace("return 2", "return second"))
}

#[tokio::test]
#[ignore = "needs git, cc and lit"]
async fn a_second_compiler_error_in_a_broken_test_fails_the_pull_request() {
    let (scenario, _, two_errors) = start_compile_error_scenario().await;
    scenario.build_pull_request(1, &[README]).await.assert_status("success");

    let result = scenario.build_pull_request(2, &[("a.c", &two_errors)]).await;

    result.assert_status("failure");
    assert!(result.has_verdict("new"), "{:?}", result.verdicts);
}

#[tokio::test]
#[ignore = "needs git, cc and lit"]
async fn a_second_compiler_error_in_a_broken_test_has_its_own_culprit_on_a_branch() {
    let (scenario, first_culprit, two_errors) = start_compile_error_scenario().await;
    scenario.build_commit("Edit the README", &[README]).await;

    let result = scenario.build_commit("Add a second error", &[("a.c", &two_errors)]).await;

    result.assert_status("failure");
    scenario.assert_culprits(&[&first_culprit, &result.commit]).await;
}

#[tokio::test]
#[ignore = "needs git, cc and lit"]
async fn an_excused_test_does_not_pass_the_rest_of_a_script_file() {
    let script = "set -e\nlit -v test\ncc -fsyntax-only a.c\n";
    let site = Site::with_suite(&[("ci.sh", script), ("a.c", VALID_SOURCE)]);
    let scenario = Scenario::start_passing(site, "steps: [{run: sh ci.sh}]").await;
    scenario.build_commit("Break a test", &[("test/a.test", &fails("wrong sum"))]).await;

    let result = scenario.build_pull_request(1, &[("a.c", "int broken(\n")]).await;

    result.assert_status("error");
    let status = scenario.github.status(&result.commit, "buildwright/pr/b", "error").await;
    assert!(status.description.contains("main is broken"), "{}", status.description);
}

#[tokio::test]
#[ignore = "needs git and lit"]
async fn a_consecutive_failure_overturns_an_operators_flaky_correction() {
    let scenario = Scenario::start_passing(Site::with_suite(&[]), LIT_STEPS).await;
    let broken_test = fails("wrong sum");
    let culprit =
        scenario.build_commit("Break a test", &[("test/a.test", &broken_test)]).await.commit;
    let (status, body) =
        scenario.post("incidents/1/correct", "operator", json!({"outcome": "flaky"})).await;
    assert!(status.is_success(), "{body}");
    assert_eq!(scenario.wait_for_branch_result(&culprit).await.verdicts, ["a.test: flaky"]);

    let next = scenario.build_commit("Edit the README", &[README]).await;

    assert_eq!(next.build["outcome"], "failed");
    assert!(!next.has_verdict("flaky"), "{:?}", next.verdicts);
    scenario.assert_open_incident(&culprit).await;
    scenario.assert_culprits(&[&culprit]).await;
}
