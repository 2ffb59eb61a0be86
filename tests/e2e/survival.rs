//! No build is lost when the coordinator or a worker goes away.

use nix::sys::signal::{SIGCONT, SIGKILL, SIGSTOP, SIGTERM, Signal};
use serde_json::json;

use crate::support::api::{eventually, outcomes, text};
use crate::support::farm::Site;
use crate::support::program::Program;

#[tokio::test]
#[ignore = "needs git"]
async fn a_build_goes_on_through_the_coordinators_crash() {
    goes_on(Site::new(), SIGKILL).await;
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_build_goes_on_through_the_coordinators_restart() {
    goes_on(Site::new(), SIGTERM).await;
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_stop_in_the_middle_of_dispatch_is_quiet_and_costs_no_build() {
    let builder = "{checkout: false, steps: [{run: 'true'}]}";
    let builders = String::from_iter((0..16).map(|number| format!("b{number}: {builder}, ")));
    let workers = "workers: {w: {token_sha256: $TOKEN(w), slots: 16}}";
    let mut farm = Site::new().serve(&format!("{workers}\nbuilders: {{{builders}}}")).await;
    let mut builds = Vec::new();
    for number in 0..96 {
        builds.push(farm.start(&format!("b{}", number % 16)).await);
    }

    let _worker = farm.worker("w").await;
    for some in builds.chunks(24) {
        farm.finished(some[0]).await;
        farm.stop_coordinator(SIGTERM).await;
        let said = farm.coordinator.said();
        assert!(!said.contains("panicked") && !said.contains("was cancelled"), "{said}");
        farm.resume_coordinator().await;
    }
    for id in builds {
        let build = farm.finished(id).await;
        assert_eq!(build["outcome"], "passed", "{build}");
    }
}

async fn goes_on(site: Site, signal: Signal) {
    let yaml = r#"
        workers: {w: {token_sha256: $TOKEN(w)}}
        builders:
          b:
            steps:
              - {name: first, run: echo once >> ../runs}
              - run: |
                  echo 'a.c:3:1: error: expected expression'; $GATE
                  seq 1 100000; touch ../printed; $GATE
                  cat ../runs; exit 1"#;
    let mut farm = site.serve(yaml).await;
    let _worker = farm.worker("w").await;
    let id = farm.start("b").await;
    farm.prints(id, "run", "error").await;

    farm.stop_coordinator(signal).await;
    farm.site.gate.open(1);
    let printed = farm.worker_dir("w").join("b/printed");
    eventually("the step to print", async || {
        printed.exists().then_some(()).ok_or_else(String::new)
    })
    .await;
    farm.resume_coordinator().await;
    farm.prints(id, "run", "\n100000\n").await;
    farm.site.gate.open(1);

    let build = farm.finished(id).await;
    let numbers: String = (1..=100_000).map(|number| format!("{number}\n")).collect();
    assert!(
        farm.log_text(&build, "run").await
            == format!("a.c:3:1: error: expected expression\n{numbers}once\n")
    );
    assert_eq!(outcomes(&build), ["checkout: passed", "first: passed", "run: failed"]);
    assert_eq!(build["failures"][0]["line"], 3, "the error came before the restart");
    assert_eq!(farm.commits_of("b").await.len(), 1);
}

const TWO_WORKERS: &str = "
    server: {worker_timeout: 2s}
    workers: {first: {token_sha256: $TOKEN(first)}, second: {token_sha256: $TOKEN(second)}}
    builders: {b: {steps: [{run: 'echo $$; test $BUILDWRIGHT_WORKER = second || $GATE'}]}}";

async fn is_gone(process: &str) {
    let stat = format!("/proc/{}/stat", process.trim());
    let gone = async || match std::fs::read_to_string(&stat) {
        Ok(stat) if !stat.contains(") Z ") => Err(stat),
        _ => Ok(()),
    };
    eventually("the step's process to die", gone).await;
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_silent_workers_build_is_retried_and_dies_when_it_returns() {
    let farm = Site::new().serve(TWO_WORKERS).await;
    let first = farm.worker("first").await;
    let id = farm.start("b").await;
    let shell = farm.prints(id, "run", "\n").await;
    let _second = farm.worker("second").await;

    first.signal(SIGSTOP);
    let retry = farm.finished(farm.retry_of(&id.into()).await).await;
    assert_eq!([&retry["outcome"], &retry["worker"]], ["passed", "second"]);
    let lost = farm.finished(id).await;
    assert_eq!(
        [&lost["outcome"], &lost["reason"]],
        ["error", "The worker first was silent for 2s. It was queued again."]
    );

    first.signal(SIGCONT);
    is_gone(&shell).await;
    assert_eq!(farm.build(id).await, lost);
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_build_that_keeps_losing_its_worker_is_tried_three_times() {
    let farm = Site::new().serve(&TWO_WORKERS.replace("2s", "5m")).await;
    let mut worker = farm.worker("first").await;
    let mut id = farm.start("b").await;
    for attempt in 1..=3 {
        let shell = farm.prints(id, "run", "\n").await;
        worker.stop(SIGKILL).await;
        worker = farm.worker("first").await;
        let lost = farm.finished(id).await;
        assert_eq!((&lost["outcome"], &lost["attempt"]), (&json!("error"), &json!(attempt)));
        is_gone(&shell).await;
        if attempt < 3 {
            id = farm.retry_of(&id.into()).await;
        }
    }
    assert!(text(&farm.build(id).await["reason"]).ends_with("That was the last of 3 tries."));
    assert_eq!(farm.commits_of("b").await.len(), 3);
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_second_coordinator_on_one_data_folder_exits_at_once() {
    let farm = Site::new().serve("builders: {b: {steps: [build]}}").await;
    let mut second = farm.site.start_coordinator("127.0.0.1:0");
    second.says("another coordinator is using the data folder").await;
    assert_eq!(second.exit().await.code(), Some(1));
    assert_eq!(farm.page("healthz").await.0, 200);
}

#[tokio::test]
#[ignore = "needs git"]
async fn no_process_outlives_its_step_and_none_holds_it_up() {
    let yaml = "builders:
        daemon: {steps: [{run: 'setsid sleep 1000 & echo $!'}]}
        slow: {steps: [{run: 'setsid sleep 1000 & echo $!; wait', timeout: 2s}]}";
    let farm = Site::new().serve_with_worker(yaml).await;
    for (builder, outcome) in [("daemon", "passed"), ("slow", "failed")] {
        let build = farm.finished(farm.start(builder).await).await;
        assert_eq!(build["outcome"], outcome);
        is_gone(&farm.log_text(&build, "run").await).await;
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_second_host_with_a_workers_name_is_turned_away() {
    let farm = Site::new().serve(&TWO_WORKERS.replace("2s", "5m")).await;
    let _first = farm.worker("first").await;
    let id = farm.start("b").await;
    farm.prints(id, "run", "\n").await;

    let args = [
        "worker",
        "run",
        "--coordinator",
        &farm.url,
        "--name",
        "first",
        "--token-file",
        "first.token",
        "--dir",
        "twin",
    ];
    Program::start(farm.site.dir(), &args)
        .says("another program is already connected as first")
        .await;
    farm.site.gate.open(1);
    assert_eq!(farm.finished(id).await["outcome"], "passed");
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_coordinator_that_was_frozen_takes_no_build_away() {
    let farm = Site::new().serve(TWO_WORKERS).await;
    let first = farm.worker("first").await;
    let id = farm.start("b").await;
    farm.prints(id, "run", "\n").await;

    farm.coordinator.signal(SIGSTOP);
    first.says("lost the link").await;
    farm.coordinator.signal(SIGCONT);
    farm.site.gate.open(1);
    assert_eq!(farm.finished(id).await["outcome"], "passed");
}
