//! No log byte is lost, and no step runs twice, when a link or a disk fails.

use std::fs;

use nix::sys::signal::SIGKILL;

use crate::support::api::{eventually, items, outcomes, text};
use crate::support::farm::{Farm, Site};
use crate::support::program::Program;
use crate::support::proxy::Proxy;

/// `../runs` counts how often the first step ran, and `../done` shows that the last has.
const CONFIG: &str = "
    workers: {w: {token_sha256: $TOKEN(w)}}
    builders:
      b:
        steps:
          - {name: first, run: echo once >> ../runs}
          - run: echo go; $GATE; seq 200000; cat ../runs
          - {name: last, run: touch ../done}";

async fn behind_a_proxy(yaml: &str) -> (Farm, Proxy, Program, i64) {
    let farm = Site::new().serve(yaml).await;
    let proxy = Proxy::start(farm.address()).await;
    let worker = Program::spawn(farm.worker_command("w", &proxy.url));
    let id = farm.start("b").await;
    farm.prints(id, "run", "go").await;
    (farm, proxy, worker, id)
}

/// Lets the build run to its end, whether or not anybody hears of it.
async fn run_out(farm: &Farm) {
    farm.site.gate.open(1);
    let done = farm.worker_dir("w").join("b/done");
    eventually("the last step", async || done.exists().then_some(()).ok_or_else(String::new)).await;
}

async fn is_whole(farm: &Farm, id: i64) {
    let build = farm.finished(id).await;
    assert_eq!(
        outcomes(&build),
        ["checkout: passed", "first: passed", "run: passed", "last: passed"]
    );
    let numbers: String = (1..=200_000).map(|number| format!("{number}\n")).collect();
    assert!(farm.log_text(&build, "run").await == format!("go\n{numbers}once\n"));
    assert_eq!(farm.commits_of("b").await.len(), 1);
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_build_ends_behind_a_cut_link_and_arrives_whole_through_another_cut() {
    let (farm, proxy, _worker, id) = behind_a_proxy(CONFIG).await;
    proxy.cut();
    farm.worker_is("w", "offline").await;
    run_out(&farm).await;
    proxy.cut_after(40_000);
    proxy.mend();
    is_whole(&farm, id).await;
    assert_eq!(proxy.cuts(), 2);
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_worker_notices_a_stalled_link_and_the_build_goes_on() {
    let (farm, proxy, _worker, id) = behind_a_proxy(CONFIG).await;
    proxy.stall();
    run_out(&farm).await;
    proxy.next_connection().await;
    proxy.mend();
    is_whole(&farm, id).await;
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_build_that_ends_while_the_coordinator_is_away_survives_its_workers_restart() {
    let (mut farm, proxy, mut worker, id) = behind_a_proxy(CONFIG).await;
    farm.stop_coordinator(SIGKILL).await;
    run_out(&farm).await;
    worker.says("finished: passed").await;
    worker.signal(nix::sys::signal::SIGTERM);
    worker.says("signal again").await;
    worker.stop(nix::sys::signal::SIGTERM).await;

    let _worker = Program::spawn(farm.worker_command("w", &proxy.url));
    farm.resume_coordinator().await;
    is_whole(&farm, id).await;
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_torn_journal_is_read_up_to_the_tear() {
    let (farm, proxy, mut worker, id) = behind_a_proxy(CONFIG).await;
    proxy.cut();
    run_out(&farm).await;
    worker.says("finished: passed").await;
    worker.stop(SIGKILL).await;
    let journal = fs::read_dir(farm.worker_dir("w").join(".buildwright/journals"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap();
    let file = fs::File::options().write(true).open(journal.path()).unwrap();
    file.set_len(file.metadata().unwrap().len() - 5).unwrap();

    let _worker = farm.worker("w").await;
    let build = farm.finished(id).await;
    assert_eq!(build["outcome"], "error");
    assert!(farm.log_text(&build, "run").await.ends_with("\n200000\nonce\n"));
    farm.retry_of(&build["id"]).await;
}

#[tokio::test]
#[ignore = "needs git"]
async fn while_the_coordinators_disk_is_full_the_worker_keeps_the_log() {
    let farm = Site::new().serve(CONFIG).await;
    // Every write to this device fails as one to a full disk does.
    let frames = farm.site.data("logs/0/1.zst");
    fs::create_dir_all(frames.parent().unwrap()).unwrap();
    std::os::unix::fs::symlink("/dev/full", &frames).unwrap();
    let worker = farm.worker("w").await;
    let id = farm.start("b").await;
    run_out(&farm).await;
    worker.says("No space left on device").await;
    assert_eq!(farm.build(id).await["state"], "running");

    fs::remove_file(&frames).unwrap();
    is_whole(&farm, id).await;
}

#[tokio::test]
#[ignore = "needs git, and user namespaces"]
async fn a_build_that_fills_its_workers_disk_is_retried_elsewhere() {
    let yaml = "
        workers: {small: {token_sha256: $TOKEN(small)}, large: {token_sha256: $TOKEN(large)}}
        builders: {b: {steps: [{run: 'echo go; $GATE; head -c 5000000 /dev/urandom | base64'}]}}";
    let farm = Site::new().serve(yaml).await;
    let (worker, dir) = (farm.worker_command("small", &farm.url), farm.worker_dir("small"));
    fs::create_dir_all(&dir).unwrap();
    let mut confined = tokio::process::Command::new("unshare");
    confined
        .args(["-Urm", "sh", "-c", r#"mount -t tmpfs -o size=2m none "$0" && exec "$@""#])
        .arg(dir);
    confined
        .arg(worker.as_std().get_program())
        .args(worker.as_std().get_args())
        .current_dir(farm.site.dir());
    let _small = Program::spawn(confined);
    let id = farm.start("b").await;
    farm.prints(id, "run", "go").await;
    let _large = farm.worker("large").await;

    farm.site.gate.open(2);
    let full = farm.finished(id).await;
    assert!(
        full["outcome"] == "error" && text(&full["reason"]).contains("No space left"),
        "{full}"
    );
    let retry = farm.finished(farm.retry_of(&full["id"]).await).await;
    assert_eq!([&retry["outcome"], &retry["worker"]], ["passed", "large"]);
}

#[tokio::test]
#[ignore = "needs git"]
async fn when_a_whole_fleet_goes_silent_at_once_its_builds_are_kept() {
    let yaml = "
        server: {worker_timeout: 3s}
        workers: {a: {token_sha256: $TOKEN(a)}, b: {token_sha256: $TOKEN(b)}, c: {token_sha256: $TOKEN(c)}}
        builders: {b: {steps: [{run: 'echo go; $GATE'}]}}";
    let farm = Site::new().serve(yaml).await;
    let proxy = Proxy::start(farm.address()).await;
    let _workers =
        ["a", "b", "c"].map(|name| Program::spawn(farm.worker_command(name, &proxy.url)));
    for _ in 0..3 {
        farm.prints(farm.start("b").await, "run", "go").await;
    }

    proxy.stall();
    for name in ["a", "b", "c"] {
        farm.coordinator.says(&format!("hanging up on the worker {name}: it went silent")).await;
    }
    proxy.next_connection().await;
    proxy.mend();
    farm.site.gate.open(3);
    for id in 1..=3 {
        assert_eq!(farm.finished(id).await["outcome"], "passed");
    }
    assert_eq!(items(&farm.get("builds").await["builds"]).len(), 3);
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_broken_checkout_and_a_stale_lock_heal_themselves() {
    let farm = Site::new().serve("{workers: {w: {token_sha256: $TOKEN(w)}}, builders: {b: {triggers: {push: main}, steps: [{run: cat a}]}}}").await;
    let _worker = farm.worker("w").await;
    let git = farm.worker_dir("w").join("b/src/.git");
    farm.built("b", &farm.site.first_commit).await;

    let mirror_lock = farm.site.data("mirrors/project.git/refs/heads/main.lock");
    for damaged in [git.join("index.lock"), git.join("HEAD"), mirror_lock] {
        fs::write(&damaged, "junk").unwrap();
        let name = damaged.display().to_string();
        let build = farm.built("b", &farm.land("Next", &[("a", &name)])).await;
        assert_eq!(farm.log_text(&build, "run").await, name);
    }
}
