//! A worker that is unwell, short of room or about to go.

use std::path::Path;
use std::time::Duration;

use protocol::{BuildId, Command, Plan, Status, ToWorker, Unavailable};

use crate::support::coordinator::{Coordinator, Store, terminate};
use crate::support::plan::*;
use crate::support::{Host, alive, patiently, write};

fn plan_in(workspace: &str, script: &str) -> Plan {
    Plan { workspace: place(workspace), ..plan([sh(script)]) }
}

fn warm(status: &Status) -> Vec<String> {
    status.warm.iter().map(ToString::to_string).collect()
}

#[tokio::test]
async fn a_health_check_holds_up_nothing_says_what_is_wrong_and_leaves_no_process() {
    let (host, coordinator, mut store) = (Host::new(), Coordinator::new().await, Store::default());
    let _worker = coordinator.worker(&host).env("PATH", "/usr/bin:/bin").spawn().unwrap();
    let mut link = coordinator.accept().await;
    let sick =
        format!("setsid sleep 100 & echo $! > id; {UNTIL_GO}; seq 9999; echo GPU lost; exit 3");
    for command in
        [shell(&sick).command, exec(&["true"]).command, Command::Exec(vec!["nil".into()])]
    {
        link.send(ToWorker::CheckHealth { command }).await;
    }

    link.start(1, plan([sh("true")])).await;
    link.serve_until(&mut store, |store| store.has_finished(1)).await;
    write(&host.dir.join("go"), "");
    link.serve_until(&mut store, |store| store.health.len() == 3).await;

    let [Some(sick), None, Some(missing)] = &store.health[..] else { panic!("{:?}", store.health) };
    assert!(sick.starts_with("the health command exited with status 3: …"), "{sick}");
    assert!(sick.ends_with("9999 GPU lost") && sick.len() < 600, "{sick}");
    assert!(missing.ends_with("the program `nil` is not on the worker's PATH"), "{missing}");
    assert_eq!(alive(&std::fs::read_to_string(host.dir.join("id")).unwrap()), [0; 0]);
}

#[tokio::test]
async fn a_clean_removes_the_worker_s_own_workspaces_and_a_busy_one_as_its_build_ends() {
    let (host, coordinator, mut store) = (Host::new(), Coordinator::new().await, Store::default());
    write(&host.dir.join("owners/thesis"), "");
    let _worker = coordinator.worker(&host).spawn().unwrap();
    let mut link = coordinator.accept().await;
    link.start(1, plan_in("idle", "mkdir -m 0 locked")).await;
    link.start(2, plan_in("owners", "true")).await;
    link.start(3, plan([sh(&format!("echo ready; {UNTIL_GO}"))])).await;
    let is_set = |it: &Store| it.has_finished(1) && it.has_finished(2) && it.has_printed("ready");
    link.serve_until(&mut store, is_set).await;
    assert!(store.status.warm.contains(&place("idle")));

    link.send(ToWorker::Clean).await;
    link.serve_until(&mut store, |store| store.cleaned).await;
    assert_eq!(warm(&store.status), [WORKSPACE, "owners"]);
    host.write("go", "");
    link.serve_until(&mut store, |store| store.has_finished(3)).await;

    store.record(3).assert_passed();
    assert_eq!(warm(&store.status), ["owners"]);
    let exists = ["idle", WORKSPACE, "owners/thesis"].map(|path| host.dir.join(path).exists());
    assert_eq!(exists, [false, false, true]);
}

#[tokio::test]
async fn below_its_reserve_a_worker_gives_up_its_workspaces_and_declines_builds() {
    let (host, coordinator, mut store) = (Host::new(), Coordinator::new().await, Store::default());
    host.run(plan([sh("true")])).await;
    let mut worker = coordinator.worker(&host).args(["--disk-reserve", "0"]).spawn().unwrap();
    assert_eq!(warm(&coordinator.accept().await.hello.status), [WORKSPACE]);
    worker.kill().await.unwrap();

    let coordinator = Coordinator::new().await;
    let _worker = coordinator.worker(&host).args(["--disk-reserve", "900 pb"]).spawn().unwrap();
    let mut link = coordinator.accept().await;
    link.start(1, plan([sh("true")])).await;
    link.serve_until(&mut store, |store| store.declined == [1]).await;

    let unavailable = Some(Unavailable::LowDisk { reserve: 900 * 10_u64.pow(15) });
    assert_eq!(link.hello.status, Status { unavailable, warm: [].into() });
    assert!(store.builds.is_empty() && !host.path("").exists());
}

#[tokio::test]
#[ignore = "needs 50 MB in a /dev/shm that nothing else is filling"]
async fn a_filling_disk_costs_the_oldest_workspace_and_then_builds_until_there_is_room() {
    let (coordinator, mut store) = (Coordinator::new().await, Store::default());
    let host = Host::under(Path::new("/dev/shm"));
    let volume = nix::sys::statvfs::statvfs("/dev/shm").unwrap();
    let reserve = volume.blocks_available() * volume.fragment_size() - 20_000_000;
    let _worker =
        coordinator.worker(&host).arg(format!("--disk-reserve={reserve}")).spawn().unwrap();
    let mut link = coordinator.accept().await;
    link.send(ToWorker::Welcome { heartbeat: Duration::MAX }).await;

    for (build, workspace) in (1..).zip(["b", "a", "b", "c"]) {
        link.start(build, plan_in(workspace, "head -c 8000000 /dev/zero > big")).await;
        link.serve_until(&mut store, |store| store.has_finished(build)).await;
    }
    assert_eq!(warm(&store.status), ["b", "c"]);

    std::fs::write(host.dir.join("owners"), vec![1; 25_000_000]).unwrap();
    link.start(5, plan([sh("true")])).await;
    link.serve_until(&mut store, |store| store.declined == [5]).await;
    assert_eq!(store.status.unavailable, Some(Unavailable::LowDisk { reserve }));
    assert!(store.status.warm.is_empty() && !store.builds.contains_key(&5));

    std::fs::remove_file(host.dir.join("owners")).unwrap();
    link.send(ToWorker::Welcome { heartbeat: Duration::from_millis(50) }).await;
    link.serve_until(&mut store, |store| store.status.unavailable.is_none()).await;
    link.start(5, plan([sh("true")])).await;
    link.serve_until(&mut store, |store| store.has_finished(5)).await;
    store.record(5).assert_passed();
}

#[tokio::test]
async fn a_draining_worker_finishes_and_delivers_its_build_across_an_outage() {
    let (host, coordinator, mut store) = (Host::new(), Coordinator::new().await, Store::default());
    let mut worker = coordinator.worker(&host).spawn().unwrap();
    let mut link = coordinator.accept().await;
    link.start(1, plan([sh(&format!("echo ready; {UNTIL_GO}")), sh("true")])).await;
    link.serve_until(&mut store, |store| store.has_printed("ready")).await;

    terminate(&worker);
    link.serve_until(&mut store, Store::is_draining).await;
    link.start(2, plan([sh("true")])).await;
    link.serve_until(&mut store, |store| store.declined == [2]).await;
    drop(link);
    host.write("go", "");
    let mut link = coordinator.accept().await;
    assert_eq!(link.hello.status.unavailable, Some(Unavailable::Draining));
    link.resume(1, &store).await;
    link.serve_until(&mut store, |store| store.has_finished(1)).await;
    assert_eq!(worker.try_wait().unwrap(), None);
    link.send(ToWorker::Release { build: BuildId(1) }).await;

    assert!(patiently(worker.wait()).await.unwrap().success());
    assert_eq!(store.record(1).summary(), "run passed, run passed => passed");
    assert_eq!(std::fs::read_dir(host.dir.join(".buildwright/journals")).unwrap().count(), 0);
}

#[tokio::test]
async fn an_idle_worker_needs_no_coordinator_to_drain() {
    let (host, coordinator) = (Host::new(), Coordinator::new().await);
    let mut worker = coordinator.worker(&host).spawn().unwrap();
    coordinator.refuse(503, "away").await;

    terminate(&worker);

    assert!(patiently(worker.wait()).await.unwrap().success());
}

#[tokio::test]
async fn a_one_build_worker_declines_a_second_and_exits_when_the_first_is_released() {
    let (host, coordinator, mut store) = (Host::new(), Coordinator::new().await, Store::default());
    let mut worker = coordinator.worker(&host).arg("--once").spawn().unwrap();
    let mut link = coordinator.accept().await;

    for build in [1, 1, 2] {
        link.start(build, plan([sh("true")])).await;
    }
    link.serve_until(&mut store, |it| it.has_finished(1) && !it.declined.is_empty()).await;
    link.send(ToWorker::Release { build: BuildId(1) }).await;

    assert!(patiently(worker.wait()).await.unwrap().success());
    assert!(store.is_draining() && store.declined == [2]);
    store.record(1).assert_passed();
}

#[tokio::test]
async fn a_released_build_is_dead_before_the_next_one_s_first_step() {
    let (host, coordinator, mut store) = (Host::new(), Coordinator::new().await, Store::default());
    let _worker = coordinator.worker(&host).spawn().unwrap();
    let mut link = coordinator.accept().await;
    let slow_to_die =
        "trap 'sleep 0.5; rm ../gpu' TERM; touch ../gpu; echo ready; sleep 100 & wait";
    link.start(1, plan([sh(slow_to_die)])).await;
    link.serve_until(&mut store, |store| store.has_printed("ready")).await;

    link.send(ToWorker::Release { build: BuildId(1) }).await;
    link.start(2, plan_in("other", "test ! -e ../gpu")).await;
    link.serve_until(&mut store, |store| store.has_finished(2)).await;

    store.record(2).assert_passed();
}
