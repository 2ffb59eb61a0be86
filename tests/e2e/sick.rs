//! Workers that are unwell, paused, cleaned or on their way out.

use std::fs;

use nix::sys::signal::SIGTERM;
use serde_json::json;

use crate::support::api::{items, text};
use crate::support::farm::Site;

#[tokio::test]
#[ignore = "needs git"]
async fn a_worker_is_quarantined_for_as_long_as_its_health_check_fails() {
    let site = Site::new();
    let cable = site.dir().join("cable");
    let yaml = format!(
        "workers: {{w: {{token_sha256: $TOKEN(w), health: 'cat {}'}}}}\nbuilders: {{b: {{steps: [{{run: 'true'}}]}}}}",
        cable.display()
    );
    let farm = site.serve(&yaml).await;
    let id = farm.start("b").await;
    let _worker = farm.start_worker("w", &[]);

    farm.worker_is("w", "quarantined").await;
    assert!(text(&farm.get("workers").await["workers"][0]["problem"]).contains("No such file"));
    assert_eq!(
        farm.build(id).await["waiting_for"],
        "Waiting for w, now quarantined, to pass its health check."
    );

    fs::write(cable, "").unwrap();
    assert_eq!(farm.finished(id).await["outcome"], "passed");
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_machines_trouble_quarantines_it_and_the_build_moves_to_another() {
    let farm = Site::new()
        .serve(
            r#"
            workers:
              sick: {token_sha256: $TOKEN(sick), health: test ! -e b/broken}
              well: {token_sha256: $TOKEN(well)}
            builders:
              b:
                steps:
                  - run: |
                      test $BUILDWRIGHT_WORKER = well && exit
                      touch ../broken; echo 'as: a.o: No space left on device'; exit 1"#,
        )
        .await;
    let _sick = farm.worker("sick").await;
    let first = farm.finished(farm.start("b").await).await;
    assert_eq!([&first["outcome"], &first["failures"][0]["verdict"]], ["error", "machine"]);
    farm.worker_is("sick", "quarantined").await;

    let _well = farm.worker("well").await;
    let retry = farm.finished(farm.retry_of(&first["id"]).await).await;
    assert_eq!([&retry["outcome"], &retry["worker"]], ["passed", "well"]);
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_paused_worker_finishes_its_build_and_takes_no_more_even_after_a_restart() {
    let yaml = "{workers: {w: {token_sha256: $TOKEN(w)}}, builders: {b: {steps: [{run: 'echo go; $GATE'}]}}}";
    let mut farm = Site::new().serve(yaml).await;
    let _worker = farm.worker("w").await;
    let (running, queued) = (farm.start("b").await, farm.start("b").await);
    farm.prints(running, "run", "go").await;

    assert_eq!(farm.post("workers/w/pause", "operator", json!({})).await.0, 403);
    assert_eq!(farm.post("workers/nobody/pause", "admin", json!({})).await.0, 404);
    for reason in ["a".repeat(201), "a\0".to_owned()] {
        assert_eq!(farm.post("workers/w/pause", "admin", json!({"reason": reason})).await.0, 400);
    }
    let bare = farm.request(reqwest::Method::POST, "api/v1/workers/w/pause").bearer_auth("admin");
    assert_eq!(bare.send().await.unwrap().status(), 200);
    let why = json!({"reason": "New\r\nfan"});
    assert_eq!(farm.post("workers/w/pause", "admin", why).await.1["state"], "paused");
    farm.site.gate.open(2);
    assert_eq!(farm.finished(running).await["outcome"], "passed");
    farm.stop_coordinator(SIGTERM).await;
    farm.resume_coordinator().await;
    farm.coordinator.says("the worker w is online").await;
    assert_eq!(
        farm.build(queued).await["waiting_for"],
        "Waiting for w, now paused, to be resumed."
    );
    assert!(farm.page("").await.1.contains("Paused by token admin: New fan"));

    farm.post("workers/w/resume", "admin", json!({})).await;
    assert_eq!(farm.finished(queued).await["outcome"], "passed");
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_builder_returns_to_its_warm_workspace_until_that_is_cleaned() {
    let farm = Site::new()
        .serve(
            "workers: {cold: {token_sha256: $TOKEN(cold)}, warm: {token_sha256: $TOKEN(warm)}}
builders: {b: {steps: [{run: 'echo x >> ../runs; cat ../runs'}]}}",
        )
        .await;
    let _workers = (farm.worker("cold").await, farm.worker("warm").await);
    let on_warm = json!({"builder": "b", "worker": "warm"});
    farm.finished(farm.start_with(on_warm.clone()).await).await;

    let second = farm.finished(farm.start("b").await).await;
    assert_eq!(
        (text(&second["worker"]), &*farm.log_text(&second, "run").await),
        ("warm", "x\nx\n")
    );

    assert_eq!(farm.post("workers/warm/clean", "admin", json!({})).await.0, 200);
    assert_eq!(
        farm.log_text(&farm.finished(farm.start_with(on_warm).await).await, "run").await,
        "x\n"
    );
}

#[tokio::test]
#[ignore = "needs git"]
async fn below_its_disk_reserve_a_worker_takes_no_builds() {
    let farm = Site::new()
        .serve("{workers: {w: {token_sha256: $TOKEN(w)}}, builders: {b: {steps: [build]}}}")
        .await;
    let _worker = farm.start_worker("w", &["--disk-reserve", "900TB"]);
    farm.worker_is("w", "quarantined").await;
    let build = farm.build(farm.start("b").await).await;
    assert_eq!(build["waiting_for"], "Waiting for w, now below its disk reserve, to have room.");
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_first_sigterm_drains_a_worker_and_a_second_stops_it() {
    let yaml = "{workers: {w: {token_sha256: $TOKEN(w), slots: 2}}, builders: {b: {steps: [{run: 'echo go; $GATE'}]}}}";
    let farm = Site::new().serve(yaml).await;
    let draining = |list: &serde_json::Value| list["workers"][0]["problem"].as_str().map(drop);
    let mut worker = farm.worker("w").await;
    let first = farm.start("b").await;
    farm.prints(first, "run", "go").await;

    worker.signal(SIGTERM);
    farm.until("workers", draining).await;
    let second = farm.start("b").await;
    assert_eq!(
        farm.build(second).await["waiting_for"],
        "Waiting for w, now shutting down, to come back."
    );
    farm.site.gate.open(1);
    assert!(worker.exit().await.success());
    assert_eq!(farm.build(first).await["outcome"], "passed");

    let mut worker = farm.worker("w").await;
    farm.prints(second, "run", "go").await;
    worker.signal(SIGTERM);
    farm.until("workers", draining).await;
    worker.stop(SIGTERM).await;
    assert_eq!(farm.finished(second).await["outcome"], "error");
    assert_eq!(farm.build(farm.retry_of(&second.into()).await).await["state"], "queued");
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_one_build_worker_leaves_the_others_in_the_queue() {
    let yaml = "{workers: {w: {token_sha256: $TOKEN(w), slots: 3}}, builders: {b: {steps: [{run: 'true'}]}}}";
    let farm = Site::new().serve(yaml).await;
    for _ in 0..3 {
        farm.start("b").await;
    }
    assert!(farm.start_worker("w", &["--once"]).exit().await.success());

    let list = farm.get("builds").await;
    let states: Vec<_> = items(&list["builds"]).iter().map(|build| text(&build["state"])).collect();
    assert_eq!(states, ["queued", "queued", "finished"]);
}
