//! The daemon, against a coordinator that the test plays.

use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use protocol::{BuildId, Outcome, Plan, ToWorker};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::support::coordinator::{Coordinator, Link, Store, TOKEN, terminate};
use crate::support::plan::*;
use crate::support::{Host, alive, patiently};

#[tokio::test]
async fn a_build_runs_once_without_the_token_and_is_held_until_released() {
    let (host, coordinator, mut store) = (Host::new(), Coordinator::new().await, Store::default());
    let _worker = coordinator.worker(&host).spawn().unwrap();
    let mut link = coordinator.accept().await;
    assert!(link.hello.builds.is_empty() && link.hello.facts.cpus > 0);

    link.send_text(r#"{"from_a_later_release": {}}"#).await;
    for _ in 0..2 {
        link.start(4, plan([sh("echo \"[$BUILDWRIGHT_WORKER_TOKEN]\" | tee -a runs")])).await;
    }
    let heard_of = |store: &Store| store.last_heartbeat == Some(vec![BuildId(4)]);
    link.serve_until(&mut store, |store| store.has_finished(4) && heard_of(store)).await;
    assert_eq!([store.record(4).log(1), host.read("runs")], ["[]\n", "[]\n"]);

    let journals = || std::fs::read_dir(host.dir.join(".buildwright/journals")).unwrap().count();
    assert_eq!(journals(), 1);
    link.send(ToWorker::Release { build: BuildId(4) }).await;
    link.serve_until(&mut store, |store| !heard_of(store) && journals() == 0).await;
}

#[tokio::test]
async fn a_build_goes_on_without_the_link_and_no_byte_is_lost_or_repeated() {
    let (host, coordinator, mut store) = (Host::new(), Coordinator::new().await, Store::default());
    let _worker = coordinator.worker(&host).spawn().unwrap();
    let mut link = coordinator.accept().await;
    let script = format!("echo before; {UNTIL_GO}; head -c 5000000 /dev/urandom | tee printed");
    link.start(1, plan([sh(&script)])).await;
    link.serve_until(&mut store, |store| store.has_printed("before")).await;
    drop(link);
    host.write("go", "");
    coordinator.refuse(401, "not just now").await;

    while !store.has_finished(1) {
        let mut link = coordinator.accept().await;
        assert_eq!(link.hello.builds, [BuildId(1)]);
        link.resume(1, &store).await;
        let enough = store.builds[&1].1.chunks + 3;
        link.serve_until(&mut store, |it| it.has_finished(1) || it.builds[&1].1.chunks == enough)
            .await;
    }

    let printed = [b"before\n".into(), std::fs::read(host.path("printed")).unwrap()].concat();
    assert!(store.record(1).steps[0].log == printed);
}

#[tokio::test]
async fn a_backlog_holds_up_neither_steps_nor_heartbeats_nor_other_builds() {
    let (host, coordinator, mut store) = (Host::new(), Coordinator::new().await, Store::default());
    let _worker = coordinator.worker(&host).spawn().unwrap();
    let mut link = coordinator.accept().await;
    link.start(1, plan([sh("head -c 60000000 /dev/urandom"), sh("touch done")])).await;
    link.read_nothing_until(|| host.path("done").exists()).await;

    link.start(2, Plan { workspace: place("other"), ..plan([sh("sleep 100")]) }).await;
    link.send(ToWorker::Cancel { build: BuildId(2) }).await;
    let record = host.dir.join(".buildwright/workspaces/other");
    let has_ended = || record.join("changed-files").exists() && !record.join("mark").exists();
    link.read_nothing_until(has_ended).await;
    link.serve_until(&mut store, |store| store.has_finished(2) && store.last_heartbeat.is_some())
        .await;

    assert_eq!(store.record(2).outcome(), Outcome::Cancelled);
    assert!(!store.has_finished(1));
}

#[tokio::test]
#[ignore = "waits until a silent link counts as stalled"]
async fn a_stalled_link_is_replaced() {
    let (host, coordinator) = (Host::new(), Coordinator::new().await);
    let _worker = coordinator.worker(&host).spawn().unwrap();
    let stalled = coordinator.accept().await;

    assert_eq!(coordinator.accept().await.hello.version, stalled.hello.version);
}

#[tokio::test]
async fn a_later_welcome_changes_the_pace_of_heartbeats() {
    let (host, coordinator, mut store) = (Host::new(), Coordinator::new().await, Store::default());
    let _worker = coordinator.worker(&host).spawn().unwrap();
    let mut link = coordinator.accept().await;

    link.send(ToWorker::Welcome { heartbeat: Duration::MAX }).await;
    link.start(1, plan([sh("sleep 0.2")])).await;
    link.serve_until(&mut store, |store| store.has_finished(1)).await;
    assert_ne!(store.last_heartbeat, Some(vec![BuildId(1)]));

    link.send(ToWorker::Welcome { heartbeat: Duration::ZERO }).await;
    link.serve_until(&mut store, |store| store.last_heartbeat == Some(vec![BuildId(1)])).await;
}

#[tokio::test]
async fn releasing_a_running_build_kills_it() {
    let (host, coordinator, mut store) = (Host::new(), Coordinator::new().await, Store::default());
    let _worker = coordinator.worker(&host).spawn().unwrap();
    let mut link = coordinator.accept().await;
    link.start(1, plan([sh("echo $$ ready; sleep 100")])).await;
    link.serve_until(&mut store, |store| store.has_printed("ready")).await;

    link.send(ToWorker::Release { build: BuildId(1) }).await;

    link.serve_until(&mut store, |store| alive(&store.record(1).log(1)).is_empty()).await;
    assert!(!store.has_finished(1));
}

#[tokio::test]
async fn after_a_crash_the_leftovers_die_and_the_build_ends_as_interrupted() {
    let (host, coordinator, mut store) = (Host::new(), Coordinator::new().await, Store::default());
    let mut worker = coordinator.worker(&host).spawn().unwrap();
    let mut link = coordinator.accept().await;
    let script = "echo '@@@BUILD_STEP a@@@'; setsid sleep 100 & echo $!; env -i sleep 100 & echo $! $$ ready; wait";
    link.start(1, plan([clean(stale(), "build"), sh("mkdir build"), annotated(script)])).await;
    link.serve_until(&mut store, |store| store.has_printed("ready")).await;
    worker.kill().await.unwrap();
    assert_eq!(alive(&store.record(1).log(3)).len(), 3);

    let _worker = coordinator.worker(&host).spawn().unwrap();
    let mut link = coordinator.accept().await;
    assert_eq!(alive(&store.record(1).log(3)), [0; 0]);
    assert_eq!(link.hello.builds, [BuildId(1)]);
    link.resume(1, &store).await;
    link.start(2, plan([clean(stale(), "build")])).await;
    link.serve_until(&mut store, |store| store.has_finished(1) && store.has_finished(2)).await;

    assert_eq!(store.record(1).summary(), "run passed, script error, a error => error");
    assert!(store.record(1).interruption().contains("crashed"));
    assert_eq!(store.record(2).summary(), "clean passed => passed");
}

#[tokio::test]
async fn a_worker_that_is_told_twice_to_stop_interrupts_its_builds_and_says_so() {
    let (host, coordinator, mut store) = (Host::new(), Coordinator::new().await, Store::default());
    let mut worker = coordinator.worker(&host).spawn().unwrap();
    let mut link = coordinator.accept().await;
    link.start(1, plan([sh("echo $$ ready; sleep 100"), sh("true")])).await;
    link.serve_until(&mut store, |store| store.has_printed("ready")).await;

    terminate(&worker);
    link.serve_until(&mut store, Store::is_draining).await;
    terminate(&worker);
    link.serve_until(&mut store, |store| store.has_finished(1)).await;
    drop(link);

    assert!(patiently(worker.wait()).await.unwrap().success());
    assert_eq!(store.record(1).summary(), "run error, run skipped => error");
    assert_eq!(store.record(1).interruption(), "the worker was stopped during the build");
    assert_eq!(alive(&store.record(1).log(1)), [0; 0]);
}

#[tokio::test]
async fn a_journal_that_runs_out_of_room_interrupts_its_build_and_no_other() {
    let (host, coordinator, mut store) = (Host::new(), Coordinator::new().await, Store::default());
    // A limit on the size of files stands in for a full disk.
    let worker = coordinator.worker(&host).into_std();
    let mut limited = tokio::process::Command::new("/bin/sh");
    limited.args(["-c", "trap '' XFSZ; ulimit -f 4000; exec \"$@\" 2>/dev/null", "sh"]);
    limited.arg(worker.get_program()).args(worker.get_args()).env_clear().kill_on_drop(true);
    let _worker =
        limited.envs(worker.get_envs().map(|(name, value)| (name, value.unwrap()))).spawn();
    let mut link = coordinator.accept().await;

    link.start(1, plan([sh("cat /dev/urandom")])).await;
    link.serve_until(&mut store, |store| store.has_finished(1)).await;
    link.start(2, plan([sh("true")])).await;
    link.serve_until(&mut store, |store| store.has_finished(2)).await;

    assert_eq!(store.record(1).summary(), "run error => error");
    assert!(store.record(1).interruption().contains("cannot write its journal"));
    store.record(2).assert_passed();
}

#[tokio::test]
#[ignore = "needs openssl"]
async fn tls_trusts_a_private_authority_only_when_it_is_named() {
    let (host, mut coordinator) = (Host::new(), Coordinator::new().await);
    coordinator.url = coordinator.url.replace("http:", "https:");
    let keys = tempfile::tempdir().unwrap();
    let issue = "new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
        $new -subj /CN=ours -keyout ours.key -out ours.pem
        $new -subj /CN=other -keyout other.key -out other.pem
        $new -subj /CN=ci -keyout ci.key -out ci.pem -CA ours.pem -CAkey ours.key \
            -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    let issued = Command::new("sh").args(["-ec", issue]).current_dir(&keys).output().unwrap();
    assert!(issued.status.success(), "{issued:?}");
    let file = |name| keys.path().join(name);
    #[allow(deprecated, reason = "it is the provider that the worker uses")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config = rustls::ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(
            vec![CertificateDer::from_pem_file(file("ci.pem")).unwrap()],
            PrivateKeyDer::from_pem_file(file("ci.key")).unwrap(),
        );
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config.unwrap()));

    let mut wary =
        coordinator.worker(&host).env("SSL_CERT_FILE", file("other.pem")).spawn().unwrap();
    assert!(acceptor.accept(coordinator.stream().await).await.is_err());
    let complaint = BufReader::new(wary.stderr.take().unwrap()).lines().next_line().await.unwrap();
    assert!(complaint.unwrap().contains("unknown authority: name yours in SSL_CERT_FILE"));
    wary.kill().await.unwrap();

    let _worker = coordinator.worker(&host).env("SSL_CERT_FILE", file("ours.pem")).spawn().unwrap();
    let mut link = loop {
        // The first worker may have dialled again before it died.
        if let Ok(stream) = acceptor.accept(coordinator.stream().await).await {
            break Link::open(stream, TOKEN).await;
        }
    };
    let mut store = Store::default();
    link.start(1, plan([sh("echo private")])).await;
    link.serve_until(&mut store, |store| store.has_finished(1)).await;
    assert_eq!(store.record(1).log(1), "private\n");
}
