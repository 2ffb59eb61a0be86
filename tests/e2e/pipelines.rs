//! Builders that come `after` others, and `cancel_older`.

use serde_json::json;

use crate::support::api::text;
use crate::support::farm::Site;

const PIPELINE: &str = "
    workers:
      cpu: {token_sha256: $TOKEN(cpu), builders: 'compile*', slots: 2}
      gpu: {token_sha256: $TOKEN(gpu), builders: [test, publish]}
    builders:
      compile: {triggers: {push: main}, steps: [{run: 'test ! -e broken'}]}
      compile-docs: {triggers: {push: main, paths: docs/**}, steps: [{run: 'true'}]}
      test: {after: [compile, compile-docs], steps: [{run: 'git rev-parse HEAD'}]}
      publish: {after: test, steps: [{run: 'true'}]}";

#[tokio::test]
#[ignore = "needs git"]
async fn a_builder_takes_the_newest_commit_that_its_upstream_passed() {
    let farm = Site::new().serve(PIPELINE).await;
    let _cpu = farm.worker("cpu").await;
    let batch = farm.build_of("test", &farm.site.first_commit).await;
    // Its paths leave `compile-docs` out of this one.
    let newest = farm.land("Code", &[("a.c", "")]);
    assert_eq!(farm.build_of("test", &newest).await, batch);

    let _gpu = farm.worker("gpu").await;
    assert_eq!(farm.log_text(&farm.finished(batch).await, "run").await.trim(), newest);
    assert_eq!(farm.built("publish", &newest).await["outcome"], "passed");
    assert_eq!(farm.commits_of("test").await, [newest]);
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_failure_skips_all_that_comes_after_and_each_says_why() {
    let farm = Site::with_files(&[("broken", "")]).serve(PIPELINE).await;
    let _workers = (farm.worker("cpu").await, farm.worker("gpu").await);
    let commit = &farm.site.first_commit;

    let (test, publish) = (farm.built("test", commit).await, farm.built("publish", commit).await);
    assert_eq!(
        [&test["outcome"], &test["reason"]],
        ["skipped", "It comes after compile #1, which failed."]
    );
    assert_eq!(
        [&publish["outcome"], &publish["reason"]],
        ["skipped", "It comes after test #1, which was skipped."]
    );
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_manual_build_first_queues_the_upstream_that_its_commit_lacks() {
    let farm = Site::new().serve(PIPELINE).await;
    let topic = farm.site.repo.commit("Topic", &[("a.c", "")]);
    farm.site.repo.push("topic");
    let _gpu = farm.worker("gpu").await;
    let id = farm.start_with(json!({"builder": "publish", "ref": "topic"})).await;
    assert_eq!(farm.build(id).await["waiting_for"], "Waiting for test to pass on this source.");

    let _cpu = farm.worker("cpu").await;
    assert_eq!(farm.finished(id).await["outcome"], "passed");
    for builder in ["compile", "compile-docs", "test", "publish"] {
        assert_eq!(
            farm.commits_of(builder).await.iter().filter(|&commit| *commit == topic).count(),
            1,
            "{builder}"
        );
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_newer_push_cancels_the_whole_older_pipeline() {
    let farm = Site::with_files(&[("compile.sh", "")])
        .serve(
            "
            workers: {w: {token_sha256: $TOKEN(w), slots: 3}}
            builders:
              compile: {triggers: {push: main, cancel_older: true}, steps: [{run: 'echo go; sh compile.sh'}]}
              test: {after: compile, steps: [{run: 'echo go; $GATE'}]}",
        )
        .await;
    let _worker = farm.worker("w").await;
    let old_test = farm.build_of("test", &farm.site.first_commit).await;
    farm.prints(old_test, "run", "go").await;

    let slow = farm.land("Slow", &[("compile.sh", &farm.site.gate.wait())]);
    let old_test = farm.finished(old_test).await;
    assert_eq!(old_test["outcome"], "cancelled");
    assert_eq!(
        text(&old_test["reason"]),
        format!("The newer commit {} took its place.", &slow[..7])
    );

    farm.prints(farm.build_of("compile", &slow).await, "run", "go").await;
    let newest = farm.land("Quick", &[("compile.sh", "")]);
    assert_eq!(
        farm.built("test", &slow).await["reason"],
        "It comes after compile #2, which was cancelled."
    );
    farm.site.gate.open(1);
    assert_eq!(farm.built("test", &newest).await["outcome"], "passed");
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_builder_never_gets_artifacts_that_are_older_than_their_source() {
    let farm = Site::with_files(&[("a/v", "0"), ("b/v", "0")])
        .serve(
            "
            workers: {w: {token_sha256: $TOKEN(w), slots: 3}}
            builders:
              a: {triggers: {push: main, paths: a/**}, steps: [{run: 'echo go; $GATE; cp a/v ../out'}], artifacts: out}
              b: {triggers: {push: main, paths: b/**}, steps: [{run: 'true'}]}
              test: {after: [a, b], steps: [{run: cat a/v ../out}]}",
        )
        .await;
    let _worker = farm.worker("w").await;
    farm.site.gate.open(1);
    farm.built("test", &farm.site.first_commit).await;

    farm.prints(farm.build_of("a", &farm.land("A", &[("a/v", "1")])).await, "run", "go").await;
    let test = farm.build_of("test", &farm.land("B", &[("b/v", "1")])).await;
    assert!(text(&farm.build(test).await["waiting_for"]).starts_with("Waiting for a to pass"));
    farm.site.gate.open(1);
    assert_eq!(farm.log_text(&farm.finished(test).await, "run").await, "11");
}

#[tokio::test]
#[ignore = "needs git"]
async fn upstream_builders_that_never_meet_on_a_commit_are_made_to() {
    let farm = Site::new()
        .serve(
            "
            workers: {fast: {token_sha256: $TOKEN(fast), builders: [a, test]}, slow: {token_sha256: $TOKEN(slow), builders: b}}
            builders:
              a: {triggers: {push: main}, steps: [{run: 'echo go; $GATE'}]}
              b: {triggers: {push: main}, steps: [{run: 'true'}]}
              test: {after: [a, b], steps: [{run: 'true'}]}",
        )
        .await;
    let _fast = farm.worker("fast").await;
    // Each time that `a` passes, the batch of `b` has already moved on.
    let mut commits = vec![farm.site.first_commit.clone()];
    for round in 0..3 {
        farm.prints(farm.build_of("a", &commits[round]).await, "run", "go").await;
        commits.push(farm.land("Next", &[("a", &round.to_string())]));
        farm.build_of("b", &commits[round + 1]).await;
        farm.site.gate.open(1);
    }
    let test = farm.build_of("test", &commits[2]).await;
    farm.prints(farm.build_of("a", &commits[3]).await, "run", "go").await;
    let _slow = farm.worker("slow").await;
    farm.built("b", &commits[2]).await;
    farm.site.gate.open(1);
    assert_eq!(farm.finished(test).await["outcome"], "passed");
}
