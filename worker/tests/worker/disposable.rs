//! Builds in a workspace that is created for them and removed afterwards.

use protocol::{CleanWhen, Plan};

use crate::support::coordinator::{Coordinator, Store};
use crate::support::plan::*;
use crate::support::{Host, Repository, write};

const DIRECTORY: &str = "builder@disposable";

#[tokio::test]
#[ignore = "needs git"]
async fn disposable_build_starts_empty_and_preserves_the_rerun_tree() {
    let (host, repository) = (Host::new(), Repository::new());
    let commit = repository.commit(&[("a.c", "1")]);
    let create_plan = |rerun, disposable| {
        let build = sh("mkdir -p build; ls build; touch build/output");
        let steps = [checkout(repository.url(), &commit), clean(CleanWhen::Always, "build"), build];
        Plan { rerun, disposable, ..plan(steps) }
    };
    host.run(create_plan(false, false)).await.assert_passed();

    for rerun in [false, true] {
        let record = host.run(create_plan(rerun, true)).await;

        record.assert_passed();
        assert_eq!((record.last_log().as_str(), record.started_clean), ("", Some(true)));
        assert_eq!(record.workspace.as_deref(), host.dir.join(DIRECTORY).to_str());
        assert!(!host.dir.join(DIRECTORY).exists());
    }

    let rerun = host.run(create_plan(true, false)).await;
    assert_eq!((rerun.last_log().as_str(), rerun.started_clean), ("output\n", Some(false)));
}

#[tokio::test]
async fn disposable_build_does_not_use_or_remove_an_existing_directory() {
    let host = Host::new();
    let existing_file = host.dir.join(DIRECTORY).join("file");
    write(&existing_file, "");

    let disposable = Plan { disposable: true, ..plan([sh("ls; echo ready; sleep 100")]) };
    let record = host.run_and_cancel(disposable, Some("ready")).await;

    assert_eq!(record.log(1), "ready\n");
    assert!(existing_file.exists());
    assert!(!std::fs::exists(record.workspace.unwrap()).unwrap());
}

#[tokio::test]
async fn disposable_workspace_is_never_warm_and_is_removed_after_a_crash() {
    let (host, coordinator, mut store) = (Host::new(), Coordinator::new().await, Store::default());
    let mut worker = coordinator.worker(&host).spawn().unwrap();
    let mut link = coordinator.accept().await;
    link.start(1, Plan { disposable: true, ..plan([sh("echo ready; sleep 100")]) }).await;
    link.serve_until(&mut store, |store| store.has_printed("ready")).await;
    link.start(2, Plan { workspace: place("other"), ..plan([sh("true")]) }).await;
    link.serve_until(&mut store, |store| store.has_finished(2) && !store.status.warm.is_empty())
        .await;
    assert_eq!(store.status.warm, [place("other")].into());

    worker.kill().await.unwrap();
    assert!(host.dir.join(DIRECTORY).exists());
    let _worker = coordinator.worker(&host).spawn().unwrap();
    let mut link = coordinator.accept().await;

    assert!(!host.dir.join(DIRECTORY).exists());
    link.resume(1, &store).await;
    link.serve_until(&mut store, |store| store.has_finished(1)).await;
    assert_eq!(store.record(1).started_clean, None);
}
