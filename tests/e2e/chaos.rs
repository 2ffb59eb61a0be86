//! Every fault at once, in a seeded order: each build still finishes exactly once.
//!
//! `CHAOS_BUILDS` and `CHAOS_SEED` make it longer or different. The seed fixes the faults, though not their timing.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

use nix::sys::signal::{SIGCONT, SIGHUP, SIGKILL, SIGSTOP, SIGTERM, Signal};
use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use serde_json::{Value, json};

use crate::support::api::{items, text};
use crate::support::farm::{Farm, Site};
use crate::support::program::Program;
use crate::support::proxy::Proxy;

const WORKERS: [&str; 3] = ["a", "b", "c"];
/// Builds queued between two faults.
const ROUND: usize = 8;
const LINES: usize = 20_000;

fn setting(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

struct Host {
    name: &'static str,
    link: Proxy,
    worker: Program,
}

impl Host {
    fn restart(&mut self, farm: &Farm) {
        self.worker = Program::spawn(farm.worker_command(self.name, &self.link.url));
    }
}

#[derive(Clone, Copy)]
enum Fault {
    StopCoordinator(Signal),
    /// SIGTERM drains it.
    StopWorker(Signal),
    TearJournals,
    /// Until it has lost its builds, whose late events it then sends.
    FreezeWorker,
    Cut,
    CutLater,
    Stall,
    Reload,
    Cancel,
}

const FAULTS: [Fault; 11] = [
    Fault::StopCoordinator(SIGKILL),
    Fault::StopCoordinator(SIGTERM),
    Fault::StopWorker(SIGKILL),
    Fault::StopWorker(SIGTERM),
    Fault::TearJournals,
    Fault::FreezeWorker,
    Fault::Cut,
    Fault::CutLater,
    Fault::Stall,
    Fault::Reload,
    Fault::Cancel,
];

#[tokio::test]
#[ignore = "needs git"]
async fn every_build_finishes_exactly_once() {
    let site = Site::new();
    let tally = site.dir().join("tally");
    let yaml = format!(
        r#"
        server: {{worker_timeout: 6s}}
        workers:
          a: {{token_sha256: $TOKEN(a), slots: 2}}
          b: {{token_sha256: $TOKEN(b), slots: 2}}
          c: {{token_sha256: $TOKEN(c)}}
        builders:
          b:
            steps:
              - {{name: first, run: 'echo $BUILDWRIGHT_BUILD_ID first >> {0}; setsid sleep 1000 &'}}
              - {{name: print, run: 'echo $BUILDWRIGHT_BUILD_ID print >> {0}; seq -f "$BUILDWRIGHT_BUILD_ID %.0f" {LINES}'}}"#,
        tally.display()
    );
    let mut farm = site.serve(&yaml).await;
    let mut hosts = Vec::new();
    for name in WORKERS {
        let link = Proxy::start(farm.address()).await;
        hosts.push(Host {
            name,
            worker: Program::spawn(farm.worker_command(name, &link.url)),
            link,
        });
    }
    let mut seed = [0; 32];
    seed[..8].copy_from_slice(&(setting("CHAOS_SEED", 1) as u64).to_le_bytes());
    let mut dice = TestRng::from_seed(RngAlgorithm::ChaCha, &seed);

    // Shuffled, so that even a short run meets every one.
    let mut order = FAULTS;
    (1..order.len()).for_each(|last| order.swap(last, dice.random_range(0..=last)));
    let mut faults = order.into_iter().cycle();

    let mut asked = BTreeSet::new();
    while asked.len() < setting("CHAOS_BUILDS", 200) {
        let mut round = Vec::new();
        for _ in 0..ROUND {
            round.push(farm.start("b").await);
        }
        asked.extend(&round);
        // The fault strikes while this round is under way, and the last one's stall ends after it.
        let begun = round[dice.random_range(0..ROUND / 2)];
        farm.until(&format!("builds/{begun}"), |build| (build["state"] != "queued").then_some(()))
            .await;
        hosts.iter().for_each(|host| host.link.mend());
        let host = &mut hosts[dice.random_range(0..WORKERS.len())];
        strike(
            &mut farm,
            host,
            faults.next().unwrap(),
            round[ROUND / 2],
            dice.random_range(1..50_000),
        )
        .await;
    }
    hosts.iter().for_each(|host| host.link.mend());

    let builds = settled(&farm).await;
    audit(&farm, &builds, &asked, &fs::read_to_string(tally).unwrap()).await;
    for Host { name, mut worker, .. } in hosts {
        farm.worker_is(name, "online").await;
        assert!(worker.stop(SIGTERM).await.success());
        assert_eq!(journals(&farm, name), [""; 0].map(PathBuf::from));
    }
    let is_ours = |process: &fs::DirEntry| {
        fs::read_link(process.path().join("cwd"))
            .is_ok_and(|cwd| cwd.starts_with(farm.site.dir().join("workers")))
    };
    assert_eq!(
        fs::read_dir("/proc").unwrap().flatten().filter(is_ours).count(),
        0,
        "a step's process lives on"
    );
}

async fn strike(farm: &mut Farm, host: &mut Host, fault: Fault, build: i64, bytes: usize) {
    match fault {
        Fault::StopCoordinator(signal) => {
            farm.stop_coordinator(signal).await;
            farm.resume_coordinator().await;
        }
        Fault::StopWorker(signal) => {
            host.worker.stop(signal).await;
            host.restart(farm);
        }
        Fault::TearJournals => {
            host.worker.stop(SIGKILL).await;
            for journal in journals(farm, host.name) {
                let file = fs::File::options().write(true).open(journal).unwrap();
                file.set_len(file.metadata().unwrap().len().saturating_sub(5)).unwrap();
            }
            host.restart(farm);
        }
        Fault::FreezeWorker => {
            host.worker.signal(SIGSTOP);
            let is_bare =
                |worker: &Value| worker["name"] == host.name && worker["builds"] == json!([]);
            farm.until("workers", |list| items(&list["workers"]).iter().any(is_bare).then_some(()))
                .await;
            host.worker.signal(SIGCONT);
        }
        Fault::Cut => host.link.cut(),
        Fault::CutLater => host.link.cut_after(bytes),
        Fault::Stall => host.link.stall(),
        Fault::Reload => farm.coordinator.signal(SIGHUP),
        Fault::Cancel => {
            _ = farm.post(&format!("builds/{build}/cancel"), "operator", json!({})).await
        }
    }
}

fn journals(farm: &Farm, worker: &str) -> Vec<PathBuf> {
    let folder = fs::read_dir(farm.worker_dir(worker).join(".buildwright/journals"));
    folder.into_iter().flatten().map(|entry| entry.unwrap().path()).collect()
}

/// Waits until nothing runs or waits, and gives every build by its id.
async fn settled(farm: &Farm) -> BTreeMap<i64, Value> {
    let mut builds = BTreeMap::new();
    for id in 1.. {
        if farm.page(&format!("api/v1/builds/{id}")).await.0 == 404 {
            break;
        }
        builds.insert(id, farm.finished(id).await);
    }
    builds
}

async fn audit(farm: &Farm, builds: &BTreeMap<i64, Value>, asked: &BTreeSet<i64>, tally: &str) {
    let ran: BTreeSet<_> = tally.lines().collect();
    assert_eq!(ran.len(), tally.lines().count(), "a step ran twice");

    for (id, build) in builds {
        let retries = builds.values().filter(|other| other["retry_of"] == *id).count();
        assert_eq!(asked.contains(id), build["retry_of"].is_null(), "{build}");
        assert_eq!(
            retries,
            usize::from(build["outcome"] == "error" && build["attempt"] != 3),
            "{build}"
        );

        let whole: String = (1..=LINES).map(|line| format!("{id} {line}\n")).collect();
        let printed = items(&build["steps"]).iter().any(|step| step["name"] == "print");
        let log = if printed { farm.log_text(build, "print").await } else { String::new() };
        match text(&build["outcome"]) {
            "passed" => assert!(log == whole && ran.contains(&*format!("{id} first")), "{build}"),
            "cancelled" | "error" => {
                assert!(whole.starts_with(&log) && build["reason"].is_string(), "{build}")
            }
            _ => panic!("{build}"),
        }
    }
    let passed = builds.values().filter(|build| build["outcome"] == "passed").count();
    assert!(passed * 10 >= asked.len() * 9, "only {passed} passed");
}
