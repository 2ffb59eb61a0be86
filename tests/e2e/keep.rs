//! `server.keep`: what goes, what is spared, and that building goes on as before.

use reqwest::StatusCode;
use serde_json::{Value, json};

use crate::support::api::{eventually, items, step, text};
use crate::support::farm::{Farm, Site};
use crate::support::pulls::Review;

const GOOD: (&str, &str) = ("build.sh", "echo fine");
const BAD: (&str, &str) = ("build.sh", "echo 'a.c:3:1: error: expected expression'; exit 1");

fn log_of(build: &Value) -> String {
    format!("api/v1/builds/{}/steps/{}/log", build["id"], step(build, "run")["number"])
}

fn page_of(build: &Value) -> String {
    format!("builds/{}", build["id"])
}

/// Waits until the path answers with this status, and gives the body.
async fn answers(farm: &Farm, path: &str, wanted: StatusCode) -> String {
    eventually(path, async || match farm.page(path).await {
        (status, body) if status == wanted => Ok(body),
        (status, _) => Err(status.to_string()),
    })
    .await
}

async fn push(farm: &Farm, builder: &str, files: &[(&str, &str)]) -> Value {
    farm.built(builder, &farm.land("A change", files)).await
}

/// Breaks `b` in the second of three commits, and waits until that one is accused. Gives the incident.
async fn break_and_blame(farm: &Farm) -> Value {
    let repo = &farm.site.repo;
    let commits = [&[][..], &[BAD], &[]].map(|files| repo.commit("A change", files));
    repo.push("main");
    let blames = |it: &&Value| it["culprit"] == commits[1] && it["state"] == "open";
    let id = farm
        .until("incidents", |list| items(&list["incidents"]).iter().find(blames)?["id"].as_i64())
        .await;
    farm.get(&format!("incidents/{id}")).await
}

#[tokio::test]
#[ignore = "needs git"]
async fn an_incidents_evidence_stays_until_it_closes_and_blame_is_as_good_afterwards() {
    let builders = "builders: {b: {triggers: {push: main}, steps: [{run: sh build.sh}]}}";
    let farm = Site::with_files(&[GOOD]).serve_with_worker(builders).await;
    let oldest = farm.built("b", &farm.site.first_commit).await;
    let last_pass = push(&farm, "b", &[]).await;
    let incident = break_and_blame(&farm).await;
    let first = farm.build(incident["first_build"].as_i64().unwrap()).await;
    let repeat = push(&farm, "b", &[]).await;
    push(&farm, "b", &[]).await;

    farm.reconfigure(&format!("server: {{keep: {{logs: 1ms}}}}\n{builders}")).await;
    let refusal = answers(&farm, &log_of(&repeat), StatusCode::GONE).await;
    assert!(refusal.contains("has been pruned"), "{refusal}");
    let page = answers(&farm, &page_of(&repeat), StatusCode::OK).await;
    assert!(page.contains("log has been pruned") && page.contains("expected expression"), "{page}");
    answers(&farm, &format!("{}/steps/1", page_of(&repeat)), StatusCode::GONE).await;

    farm.reconfigure(&format!("server: {{keep: {{builds: 1ms}}}}\n{builders}")).await;
    for build in [&oldest, &repeat] {
        answers(&farm, &page_of(build), StatusCode::GONE).await;
    }
    let route = format!("incidents/{}", incident["id"]);
    for probe in items(&incident["probes"]) {
        let probe = farm.build(probe["id"].as_i64().unwrap()).await;
        assert_eq!(probe["pruned"], json!({"log": false, "artifacts": false}));
    }
    for path in [log_of(&first), log_of(&last_pass), page_of(&first), route.clone()] {
        assert_eq!(farm.page(&path).await.0, StatusCode::OK, "{path}");
    }
    assert_eq!(farm.get(&route).await["suspects"], incident["suspects"]);

    let fixed = push(&farm, "b", &[GOOD]).await;
    let only = |list: &Value| matches!(items(&list["builds"]), [it] if it["id"] == fixed["id"]);
    farm.until("builds", |list| only(list).then_some(())).await;
    farm.until("reports", |list| items(&list["reports"]).is_empty().then_some(())).await;
    let logs = std::fs::read_dir(farm.site.data("logs/0")).unwrap();
    assert_eq!(logs.count(), 2, "one log and its index");
    let commit = format!("commits/project/{}", text(&first["commit"]));
    for path in ["", "builders/b", "incidents", "console", "workers/local", &commit] {
        assert_eq!(farm.page(path).await.0, StatusCode::OK, "{path}");
    }

    let again = break_and_blame(&farm).await;
    assert_eq!((&again["id"], &again["last_pass"]), (&json!(2), &fixed["id"]));
    assert_eq!((items(&again["suspects"]).len(), items(&again["reports"]).len()), (3, 1));
    let broken = farm.build(again["first_build"].as_i64().unwrap()).await;
    assert_eq!(broken["number"].as_i64().unwrap(), fixed["number"].as_i64().unwrap() + 1);
}

#[tokio::test]
#[ignore = "needs git"]
async fn artifacts_wait_for_the_builder_after_them_and_are_made_again_for_its_retry() {
    let yaml = "
        server: {keep: {artifacts: {size: 1B}, audit: 1s}}
        workers:
          maker: {token_sha256: $TOKEN(maker), builders: make}
          tester: {token_sha256: $TOKEN(tester), builders: test}
        builders:
          make: {triggers: {push: main}, artifacts: [out], steps: [{run: 'cp README ../out'}]}
          test: {after: make, batch: false, steps: [{run: 'cmp README ../out'}]}";
    let farm = Site::new().serve(yaml).await;
    let _maker = farm.worker("maker").await;
    let old = farm.built("make", &farm.site.first_commit).await;
    let waiting = farm.build_of("test", &farm.site.first_commit).await;
    let new = push(&farm, "make", &[("README", "New.\n")]).await;
    farm.reconfigure(yaml).await;

    let _tester = farm.worker("tester").await;
    assert_eq!(farm.finished(waiting).await["outcome"], "passed");
    let artifacts = |build: &Value| format!("api/v1/{}/artifacts", page_of(build));
    answers(&farm, &artifacts(&old), StatusCode::GONE).await;
    assert!(answers(&farm, &page_of(&old), StatusCode::OK).await.contains("Pruned"));
    assert_eq!(farm.page(&artifacts(&new)).await.0, StatusCode::OK, "the last pass keeps them");
    assert_eq!(farm.page(&log_of(&old)).await.0, StatusCode::OK);

    let (_, retry) = farm.post(&format!("builds/{waiting}/retry"), "operator", Value::Null).await;
    assert_eq!(farm.finished(retry["id"].as_i64().unwrap()).await["outcome"], "passed");
    assert_eq!(farm.commits_of("make").await.len(), 3);
}

#[tokio::test]
#[ignore = "needs git"]
async fn an_open_pull_request_keeps_its_builds_and_a_pruned_one_gets_no_second_comment() {
    let yaml = "
        server: {keep: {builds: 1ms}}
        workers: {w: {token_sha256: $TOKEN(w), pull_requests: all}}
        builders: {b: {triggers: {push: main, pull_request: main}, steps: [{run: sh build.sh}]}}";
    let review = Review::start(Site::with_files(&[GOOD]), yaml).await;
    let _worker = review.worker("w").await;
    let base = review.built("b", &review.site.first_commit).await;
    let head = review.open(1, "maintainer", &[BAD]);
    review.github.comment_with(1, "expected expression").await;
    let proposed = review.newest("b", &head).await;

    let between = push(&review, "b", &[]).await;
    push(&review, "b", &[]).await;
    answers(&review, &page_of(&between), StatusCode::GONE).await;
    for path in [log_of(&base), log_of(&proposed), "pulls/project/1".to_owned()] {
        assert_eq!(review.page(&path).await.0, StatusCode::OK, "{path}");
    }

    review.github.close(1);
    answers(&review, &page_of(&base), StatusCode::GONE).await;
    let none = |list: &Value| items(&list["reports"]).is_empty().then_some(());
    review.until("reports?kind=comment", none).await;

    review.github.reopen(1);
    review.push(1, "main", &[("build.sh", "echo 'b.c:1:1: error: still wrong'; exit 1")]);
    review.github.comment_with(1, "still wrong").await;
    assert_eq!(review.github.comments(1).len(), 1);
}
