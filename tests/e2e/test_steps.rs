//! A test step's outcome and totals follow its runner's report, whatever its exit code.

use serde_json::{Value, json};

use crate::support::api::{items, outcomes, step, text};
use crate::support::call::{buildwright, stderr, stdout};
use crate::support::farm::{Farm, Site};
use crate::support::files::folder;

const LIT_CONFIG: &str = r#"import lit.formats
config.name = "Suite"
config.test_format = lit.formats.ShTest()
config.suffixes = [".test"]
"#;

/// The suite `failing` has a failed test. No test of `passing` fails, though its output shows failures.
const PROJECT: &[(&str, &str)] = &[
    ("failing/lit.cfg.py", LIT_CONFIG),
    ("failing/good.test", "RUN: true\n"),
    ("failing/bad.test", "RUN: sh -c 'echo error: wrong sum; exit 1'\n"),
    ("passing/lit.cfg.py", LIT_CONFIG),
    ("passing/expected.test", "XFAIL: *\nRUN: false\n"),
    ("passing/nested.test", "RUN: sh -c 'lit -v %S/../failing; true'\n"),
    (
        "passing/retried.test",
        "ALLOW_RETRIES: 1\nRUN: sh -c 'test -e %t || { touch %t; exit 1; }; rm %t'\n",
    ),
    ("ci.sh", "lit -v --xunit-xml-output results.xml failing\nexit 0\n"),
    (
        "annotated.sh",
        "echo '@@@BUILD_STEP test@@@'\nlit -v ../src/failing\necho '@@@BUILD_STEP install@@@'\n\"$@\"\n",
    ),
    ("ctest-failing/CTestTestfile.cmake", "add_test(good true)\nadd_test(bad false)\n"),
    (
        "ctest-passing/CTestTestfile.cmake",
        r#"add_test(nested sh -c "ctest --test-dir ../ctest-failing; lit -v ../failing; true")
add_test(expected false)
set_tests_properties(expected PROPERTIES WILL_FAIL TRUE)
add_test(retried sh -c "test -e marker || { touch marker; exit 1; }")
"#,
    ),
    (
        "ctest-skipped/CTestTestfile.cmake",
        "add_test(skipped false)\nset_tests_properties(skipped PROPERTIES SKIP_RETURN_CODE 1)\n",
    ),
];

async fn serve_steps(steps: &str) -> Farm {
    let yaml = format!("builders: {{b: {{steps: [{steps}]}}}}");
    Site::with_files(PROJECT).serve_with_worker(&yaml).await
}

async fn run_steps(steps: &str) -> Value {
    let farm = serve_steps(steps).await;
    farm.finished(farm.start("b").await).await
}

fn list_subjects(build: &Value) -> Vec<&str> {
    items(&build["failures"]).iter().map(|failure| text(&failure["subject"])).collect()
}

#[tokio::test]
#[ignore = "needs git and lit"]
async fn a_script_that_runs_lit_and_exits_0_fails_by_its_failed_test() {
    let build = run_steps("{run: sh ci.sh, results: results.xml, on_failure: continue}").await;

    let test_step = step(&build, "run");
    assert_eq!((text(&build["outcome"]), text(&test_step["outcome"])), ("failed", "failed"));
    assert_eq!(test_step["exit_code"], 0);
    assert_eq!(test_step["counts"], json!({"passed": 1, "failed": 1, "skipped": 0}));
    assert_eq!(
        test_step["notes"],
        json!(["The command succeeded, but a test runner reported a failed test."])
    );
    assert_eq!(list_subjects(&build), ["Suite :: bad.test"]);
    assert_eq!(build["failures"][0]["causes"], json!(["error: wrong sum"]));
}

#[tokio::test]
#[ignore = "needs git, lit and ctest"]
async fn a_log_or_a_result_file_alone_fails_a_test_step() {
    let build = run_steps(
        "{name: log, run: 'ctest --test-dir ctest-failing || true', on_failure: continue},
         {name: file, run: 'sh ci.sh > output.txt', results: results.xml}",
    )
    .await;

    assert_eq!(build["outcome"], "failed");
    assert_eq!(outcomes(&build)[1..], ["log: failed", "file: failed"]);
    assert_eq!(list_subjects(&build), ["bad", "Suite :: bad.test"]);
}

#[tokio::test]
#[ignore = "needs git and lit"]
async fn a_failed_test_does_not_fail_a_warn_step_or_a_step_that_is_no_test_step() {
    let build = run_steps(
        "{name: warn, run: sh ci.sh, results: results.xml, on_failure: warn},
         {name: plain, run: sh ci.sh}",
    )
    .await;

    assert_eq!(build["outcome"], "passed");
    assert_eq!(outcomes(&build)[1..], ["warn: warnings", "plain: passed"]);
    assert_eq!(build["failures"], json!([]));
}

#[tokio::test]
#[ignore = "needs git, lit and ctest"]
async fn nested_runs_expected_failures_and_retries_do_not_fail_a_test_step() {
    let farm = serve_steps(
        "{name: lit, run: lit -a passing, on_failure: continue},
         {name: ctest, run: 'ctest --test-dir ctest-passing -V --repeat until-pass:2', on_failure: continue}",
    )
    .await;
    let build = farm.finished(farm.start("b").await).await;

    assert_eq!(build["outcome"], "passed", "{build}");
    for (name, passed_count) in [("lit", 2), ("ctest", 3)] {
        assert!(farm.log_text(&build, name).await.contains("FAIL: Suite :: bad.test"));
        let counts = json!({"passed": passed_count, "failed": 0, "skipped": 0});
        assert_eq!(step(&build, name)["counts"], counts, "{name}");
        assert_eq!(items(&step(&build, name)["flaky"]).len(), 1, "{name}");
    }
}

#[tokio::test]
#[ignore = "needs git, lit and ctest"]
async fn a_runner_that_ran_no_test_has_totals_of_zero() {
    let build = run_steps(
        "{name: filtered, run: 'lit --filter absent --allow-empty-runs failing; seq 200', on_failure: continue},
         {name: absent, run: 'ctest --test-dir ctest-failing -R absent --no-tests=ignore; seq 200', on_failure: continue},
         {name: skipped, run: 'ctest --test-dir ctest-skipped; seq 200', on_failure: continue}",
    )
    .await;

    for (name, skipped_count) in [("filtered", 0), ("absent", 0), ("skipped", 1)] {
        let counts = json!({"passed": 0, "failed": 0, "skipped": skipped_count});
        assert_eq!(step(&build, name)["counts"], counts, "{name}");
    }
}

#[tokio::test]
#[ignore = "needs git and lit"]
async fn a_step_that_failed_by_its_tests_fails_the_build_after_a_coordinator_restart() {
    let mut farm = serve_with_remote_worker(
        "{run: sh ci.sh, on_failure: continue}, {name: wait, run: \"echo waiting; $GATE\"}",
    )
    .await;
    let _worker = farm.worker("w").await;
    let id = farm.start("b").await;
    farm.prints(id, "wait", "waiting").await;

    farm.crash_coordinator().await;
    farm.site.gate.open(1);

    let build = farm.finished(id).await;
    assert_eq!(build["outcome"], "failed");
    assert_eq!(outcomes(&build)[1..], ["run: failed", "wait: passed"]);
}

#[tokio::test]
#[ignore = "needs git and lit"]
async fn a_sub_step_with_a_failed_test_fails_its_script_after_a_coordinator_restart() {
    let mut farm = serve_with_remote_worker(
        "{annotated: \"sh ../src/annotated.sh sh -c '$GATE'\", on_failure: continue}",
    )
    .await;
    let _worker = farm.worker("w").await;
    let id = farm.start("b").await;
    farm.prints(id, "install", "install").await;

    farm.crash_coordinator().await;
    farm.site.gate.open(1);

    let build = farm.finished(id).await;
    assert_eq!(build["outcome"], "failed");
    assert_eq!(outcomes(&build)[1..], ["annotated: failed", "test: failed", "install: passed"]);
    assert_eq!(list_subjects(&build), ["Suite :: bad.test"]);
    assert_eq!(build["failures"][0]["step"], step(&build, "test")["number"]);
}

async fn serve_with_remote_worker(steps: &str) -> Farm {
    let yaml = format!(
        "workers: {{w: {{token_sha256: $TOKEN(w)}}}}\nbuilders: {{b: {{steps: [{steps}]}}}}"
    );
    Site::with_files(PROJECT).serve(&yaml).await
}

#[test]
#[ignore = "needs lit"]
fn the_run_command_exits_1_for_a_failed_test() {
    let yaml = "repositories: {r: {url: .}}
builders: {b: {steps: [{run: sh ci.sh, on_failure: continue}]}}";
    let project = folder(&[PROJECT, &[("builders.yaml", yaml)]].concat());
    let workspace = tempfile::tempdir().unwrap();

    let output = buildwright(&project, &["run", "b", "--dir", workspace.path().to_str().unwrap()]);

    let printed = stdout(&output, 1);
    assert!(printed.contains("Test failure in run: Suite :: bad.test"), "{printed}");
    assert!(printed.ends_with("\nb failed\n"), "{printed}");
    assert!(stderr(&output).contains("a test runner reported a failed test"));
}

#[tokio::test]
#[ignore = "needs git, lit and cc"]
async fn a_second_compiler_error_in_a_lit_test_changes_its_causes_and_not_its_signature() {
    let source = "// RUN: cc -fsyntax-only -x c %s\nint first = undeclared_a;\n";
    let site = Site::with_files(&[("test/lit.cfg.py", LIT_CONFIG), ("test/compile.test", source)]);
    let farm = site.serve_with_worker("builders: {b: {steps: [{lit: test}]}}").await;
    let build_with_source = async |source: String| {
        let commit = farm.land("Edit the test", &[("test/compile.test", &source)]);
        let id = farm.start_with(json!({"builder": "b", "ref": commit})).await;
        farm.finished(id).await["failures"][0].clone()
    };

    let base = build_with_source(format!("\n{source}")).await;
    let shifted = build_with_source(format!("#warning new\n\n\n{source}")).await;
    let extended = build_with_source(format!("{source}int second = undeclared_b;\n")).await;

    assert_eq!(items(&base["causes"]).len(), 1, "{base}");
    assert_eq!(base["causes"], shifted["causes"]);
    assert_eq!(base["signature"], extended["signature"]);
    let [first, second] = items(&extended["causes"]) else { panic!("{extended}") };
    assert_eq!(first, &base["causes"][0]);
    assert!(text(second).contains("undeclared_b"), "{second}");
}
