//! What the coordinator keeps of a build's steps.

use serde_json::json;

use crate::support::api::{items, outcomes, step, text};
use crate::support::farm::Site;

#[tokio::test]
#[ignore = "needs git"]
async fn a_log_comes_back_byte_for_byte() {
    let print = r"printf 'a\\r\\n\\000\\377'; echo error >&2; seq 1 700000; printf end";
    let farm = Site::new()
        .serve_with_worker(&format!("builders: {{b: {{steps: [{{run: \"{print}\"}}]}}}}"))
        .await;
    let build = farm.finished(farm.start("b").await).await;

    let numbers: String = (1..=700_000).map(|number| format!("{number}\n")).collect();
    assert!(
        farm.log(&build, "run").await
            == [b"a\r\n\0\xfferror\n", numbers.as_bytes(), b"end"].concat()
    );
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_failing_sub_step_has_the_failure_once_and_its_own_output() {
    let script = "echo preamble
        echo '@@@BUILD_STEP compile@@@'
        echo '@@@STEP_LINK@docs@https://example.org/docs@@@'
        echo '@@@BUILD_STEP test@@@'
        echo 'a.c:3:1: error: expected expression'
        echo '@@@STEP_FAILURE@@@'
        echo '@@@BUILD_STEP install@@@'";
    let site = Site::with_files(&[("ci.sh", script)]);
    let farm =
        site.serve_with_worker("builders: {b: {steps: [{annotated: sh ../src/ci.sh}]}}").await;
    let build = farm.finished(farm.start("b").await).await;

    assert_eq!(build["outcome"], "failed");
    assert_eq!(
        outcomes(&build)[1..],
        ["annotated: failed", "compile: passed", "test: failed", "install: passed"]
    );
    assert_eq!(farm.log_text(&build, "annotated").await, "preamble\n");
    assert_eq!(farm.log_text(&build, "install").await, "@@@BUILD_STEP install@@@\n");
    assert_eq!(
        step(&build, "compile")["links"],
        json!([{"label": "docs", "url": "https://example.org/docs"}])
    );
    let [failure] = items(&build["failures"]) else { panic!("{build}") };
    assert_eq!(
        (&failure["step"], &failure["kind"]),
        (&step(&build, "test")["number"], &json!("compile"))
    );
    assert_eq!((&failure["line"], &failure["log_line"]), (&json!(3), &json!(2)));
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_timeout_fails_a_missing_tool_is_an_error_and_a_warning_passes() {
    let farm = Site::new()
        .serve_with_worker(
            r#"
            builders:
              slow: {steps: [{run: "$GATE", idle_timeout: 200ms}]}
              toolless: {steps: [{run: [no-such-tool, --version]}]}
              lenient: {steps: [{run: exit 3, on_failure: warn}]}
            "#,
        )
        .await;

    let slow = farm.finished(farm.start("slow").await).await;
    assert_eq!(
        (&slow["outcome"], &slow["failures"][0]["kind"]),
        (&json!("failed"), &json!("timeout"))
    );
    assert_eq!(step(&slow, "run")["notes"], json!(["timed out after 200ms without output"]));

    let toolless = farm.finished(farm.start("toolless").await).await;
    let failure = &toolless["failures"][0];
    assert_eq!(
        [&toolless["outcome"], &failure["kind"], &failure["verdict"]],
        ["error", "infra", "machine"]
    );
    assert!(text(&failure["message"]).contains("no-such-tool"), "{failure}");

    let lenient = farm.finished(farm.start("lenient").await).await;
    assert_eq!((&lenient["outcome"], &lenient["failures"]), (&json!("passed"), &json!([])));
    assert_eq!(
        (&step(&lenient, "run")["outcome"], &step(&lenient, "run")["exit_code"]),
        (&json!("warnings"), &json!(3))
    );
}

#[tokio::test]
#[ignore = "needs git"]
async fn result_files_name_the_failures_of_a_silent_runner_and_a_bad_one_is_a_note() {
    let junit = r#"<testsuite name="unit"><testcase classname="unit" name="adds"/>
        <testcase classname="unit" name="divides"><failure message="expected 2, got 3"/></testcase></testsuite>"#;
    let farm = Site::with_files(&[("junit", junit), ("stale.xml", junit)])
        .serve_with_worker(
            "builders:
              b:
                steps:
                  - run: cp junit good.xml; head -c 30 junit > cut.xml; exit 1
                    results: ['*.xml', missing.json]",
        )
        .await;
    let build = farm.finished(farm.start("b").await).await;

    let [failure] = items(&build["failures"]) else { panic!("{build}") };
    assert!(
        text(&failure["subject"]).contains("divides")
            && text(&failure["message"]).contains("got 3"),
        "{failure}"
    );
    assert_eq!(step(&build, "run")["counts"], json!({"passed": 1, "failed": 1, "skipped": 0}));
    let notes = step(&build, "run")["notes"].to_string();
    assert!(
        ["cut.xml", "stale.xml", "missing.json"].iter().all(|name| notes.contains(name)),
        "{notes}"
    );
    assert_eq!(farm.log(&build, "run").await, b"");
}

#[tokio::test]
#[ignore = "needs git and lit"]
async fn lit_is_asked_for_its_results_and_no_failure_stands_twice() {
    let suite = "import lit.formats\nconfig.name = 'S'\nconfig.test_format = lit.formats.ShTest()\nconfig.suffixes = ['.test']";
    let bad = "RUN: sh -c 'echo a.c:7:1: error: no such member; exit 1'";
    let farm = Site::with_files(&[
        ("t/lit.cfg.py", suite),
        ("t/good.test", "RUN: true"),
        ("t/bad.test", bad),
    ])
    .serve_with_worker("builders: {b: {steps: [{lit: t}]}}")
    .await;
    let build = farm.finished(farm.start("b").await).await;

    let [failure] = items(&build["failures"]) else { panic!("{build}") };
    assert_eq!((text(&failure["subject"]), &failure["line"]), ("S :: bad.test", &json!(7)));
    assert_eq!(step(&build, "lit")["counts"], json!({"passed": 1, "failed": 1, "skipped": 0}));
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_projects_own_rule_names_its_drivers_complaint() {
    let farm = Site::new()
        .serve_with_worker(
            r#"
            rules: [{pattern: 'ring (\w+) stalled', kind: crash, message: 'the ring $1 hung'}]
            builders: {b: {steps: [{run: "echo 'drv: ring gfx stalled'; seq 100; exit 1"}]}}"#,
        )
        .await;
    let failure = &farm.finished(farm.start("b").await).await["failures"][0];
    assert_eq!([&failure["kind"], &failure["message"]], ["crash", "the ring gfx hung"]);
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_step_that_prints_too_much_keeps_its_head_and_its_tail() {
    let yaml = "{server: {limits: {step_log: 1MB}}, builders: {b: {steps: [{run: seq 3000000}]}}}";
    let farm = Site::new().serve_with_worker(yaml).await;
    let build = farm.finished(farm.start("b").await).await;

    let log = farm.log_text(&build, "run").await;
    assert_eq!(build["outcome"], "passed");
    assert!(
        log.starts_with("1\n2\n") && log.ends_with("\n2999999\n3000000\n") && log.len() < 1_001_000
    );
    assert_eq!(
        log.lines().filter(|line| line.contains(char::is_alphabetic)).count(),
        1,
        "one line says what is missing"
    );
}

#[tokio::test]
#[ignore = "needs git"]
async fn the_local_workers_steps_never_see_the_coordinators_secrets() {
    let mut site = Site::new();
    site.env = vec![("FORGE_TOKEN", "secret"), ("OTHER", "seen")];
    site.forge = Some(
        "{kind: gitea, repo: a/b, api_url: 'http://127.0.0.1:9/api/v1', token: {env: FORGE_TOKEN}}"
            .into(),
    );
    let farm = site
        .serve_with_worker("builders: {b: {steps: [{run: 'echo ${FORGE_TOKEN-unset} $OTHER'}]}}")
        .await;
    assert_eq!(
        farm.log_text(&farm.finished(farm.start("b").await).await, "run").await,
        "unset seen\n"
    );
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_step_that_prints_without_end_is_stopped() {
    let yaml = "{server: {limits: {step_log: 1MB}}, builders: {b: {steps: [{run: echo first; yes again}]}}}";
    let farm = Site::new().serve_with_worker(yaml).await;
    let build = farm.finished(farm.start("b").await).await;

    assert_eq!(build["outcome"], "failed");
    assert_eq!(
        step(&build, "run")["notes"][0],
        "stopped for printing far past the limit of its log"
    );
    assert!(farm.log_text(&build, "run").await.starts_with("first\nagain\n"));
}
