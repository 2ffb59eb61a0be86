//! Workers on demand, started and stopped by shell commands.

use std::collections::BTreeSet;
use std::fs;

use nix::sys::signal::{SIGKILL, SIGTERM};
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use crate::support::api::{eventually, items, text};
use crate::support::farm::{Farm, Site};
use crate::support::program::Program;
use crate::support::pulls::Review;
use crate::support::suite::fails;

/// Runs the worker, in the foreground and with no `--once`.
const WORKER: &str =
    concat!(env!("CARGO_BIN_EXE_buildwright"), " worker run --dir workers/$BUILDWRIGHT_WORKER");
const NOTE_START: &str = "echo $BUILDWRIGHT_WORKER $BUILDWRIGHT_WORKER_TOKEN >>started";
/// The worker exits by itself once its token is refused.
const STOP: &str = "echo $BUILDWRIGHT_WORKER $BUILDWRIGHT_WORKER_TOKEN >>stopped";

/// The entry `Pool_1`. `more` are other keys of `launch`.
fn pool(start: &str, more: &str) -> String {
    format!("Pool_1: {{launch: {{start: '{NOTE_START}; {start}', stop: '{STOP}', {more}}}}}")
}

fn in_background() -> String {
    format!("({WORKER}; echo $BUILDWRIGHT_WORKER $? >>exited) &")
}

/// Waits until a file beside the configuration has this many lines, and gives each as its first word and the rest.
async fn noted(farm: &Farm, file: &str, count: usize) -> Vec<(String, String)> {
    eventually(file, async || {
        let noted = fs::read_to_string(farm.site.dir().join(file)).unwrap_or_default();
        let split = |line: &str| {
            let (name, rest) = line.split_once(' ').unwrap_or((line, ""));
            (name.to_owned(), rest.to_owned())
        };
        let lines = Vec::from_iter(noted.lines().map(split));
        if lines.len() == count { Ok(lines) } else { Err(noted) }
    })
    .await
}

async fn waits_for(farm: &Farm, build: i64, wanted: &str) -> String {
    farm.until(&format!("builds/{build}"), |build| {
        build["waiting_for"].as_str().filter(|why| why.contains(wanted)).map(str::to_owned)
    })
    .await
}

async fn cancel(farm: &Farm, build: i64) {
    let (status, _) = farm.post(&format!("builds/{build}/cancel"), "operator", json!({})).await;
    assert!(status.is_success());
}

async fn is_admitted(farm: &Farm, (name, token): &(String, String)) -> bool {
    let request = farm.request(Method::GET, &format!("api/v1/workers/{name}/connect"));
    request.bearer_auth(token).send().await.unwrap().status() != StatusCode::UNAUTHORIZED
}

#[tokio::test]
#[ignore = "needs git"]
async fn each_build_gets_a_worker_of_its_own_and_a_restart_costs_none() {
    let mut site = Site::new();
    site.env.extend([("DEPLOY_KEY", "hush"), ("PGSSLKEY", "/dev/null")]);
    let yaml = format!(
        "
        workers: {{{}}}
        builders:
          deploy: {{secrets: {{KEY: {{env: DEPLOY_KEY}}}}, steps: [{{run: 'true'}}]}}
          b:
            artifacts: [src/README]
            steps: [{{run: 'echo on $BUILDWRIGHT_WORKER $BUILDWRIGHT_WORKER_TOKEN $DEPLOY_KEY; $GATE'}}]",
        pool(&format!("test -z \"$DEPLOY_KEY$PGSSLKEY\"; {}", in_background()), "max: 2")
    );
    let mut farm = site.serve(&yaml).await;
    let builds = [farm.start("b").await, farm.start("b").await, farm.start("b").await];
    for &build in &builds[..2] {
        let said = farm.prints(build, "run", "on").await;
        assert_eq!(said, format!("on {}\n", text(&farm.build(build).await["worker"])));
    }
    let full = "Waiting for Pool_1: all of its workers are in use (`max` is 2).";
    assert_eq!(farm.build(builds[2]).await["waiting_for"], full);
    let started = noted(&farm, "started", 2).await;
    assert!(is_admitted(&farm, &started[0]).await);
    assert!(!is_admitted(&farm, &(started[0].0.clone(), started[1].1.clone())).await);
    let workers = farm.get("workers").await;
    let [entry] = items(&workers["workers"]) else { panic!("{workers}") };
    assert_eq!((&entry["state"], items(&entry["launched"]).len()), (&json!("online"), 2));
    let (_, page) = farm.page(&format!("workers/{}", started[0].0)).await;
    assert!(page.contains("Pool_1") && page.contains(&started[1].0), "{page}");

    farm.stop_coordinator(SIGKILL).await;
    farm.site.gate.open(3);
    farm.resume_coordinator().await;
    let mut ran_on = BTreeSet::new();
    for build in builds {
        let build = farm.finished(build).await;
        assert_eq!((text(&build["outcome"]), text(&build["worker_entry"])), ("passed", "Pool_1"));
        ran_on.insert((text(&build["worker"]).to_owned(), String::new()));
    }
    assert_eq!(BTreeSet::from_iter(noted(&farm, "stopped", 3).await), ran_on);
    assert!(noted(&farm, "exited", 3).await.iter().all(|(_, status)| status == "0"));
    for launch in noted(&farm, "started", 3).await {
        assert!(launch.0.starts_with("pool-1-") && !is_admitted(&farm, &launch).await);
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_worker_that_never_comes_is_stopped_on_cancel_restart_removal_and_timeout() {
    let yaml = |workers: &str| {
        format!("workers: {{{workers}}}\nbuilders: {{b: {{steps: [run: 'true']}}}}")
    };
    let mut farm = Site::new().serve(&yaml(&pool("true", "timeout: 1h"))).await;
    let build = farm.start("b").await;
    waits_for(&farm, build, "is starting a worker").await;
    noted(&farm, "started", 1).await;
    cancel(&farm, build).await;
    noted(&farm, "stopped", 1).await;

    let build = farm.start("b").await;
    let left_over = noted(&farm, "started", 2).await.remove(1);
    farm.crash_coordinator().await;
    assert!(!is_admitted(&farm, &left_over).await);
    let started = noted(&farm, "started", 3).await;

    farm.reconfigure(&yaml("")).await;
    // A launch that was stopped just before the kill may be stopped again.
    eventually("three stops", async || {
        let stopped = fs::read_to_string(farm.site.dir().join("stopped")).unwrap();
        started.iter().all(|(name, _)| stopped.contains(name)).then_some(()).ok_or(stopped)
    })
    .await;

    farm.reconfigure(&yaml(&pool("echo job 7", "timeout: 1s"))).await;
    waits_for(&farm, build, "did not connect within 1s, and `start` printed: job 7.").await;
    let late = farm.coordinator.says("the `start` of ").await;
    let (late, _) = late.split_once(' ').unwrap();
    let fields = farm.coordinator.says(&format!("{late} was stopped")).await;
    assert!(fields.contains("worker=Pool_1"), "{fields}");
}

/// Tries out a backup that has one launched worker at work and one on its way.
async fn try_a_backup(site: Site) {
    let start = format!("test -e came || {{ touch came; {} }}", in_background());
    let builders = "builders: {b: {steps: [run: 'echo running; $GATE']}}";
    let farm = site.serve(&format!("workers: {{{}}}\n{builders}", pool(&start, "max: 2"))).await;
    let build = farm.start("b").await;
    farm.prints(build, "run", "running").await;
    let waiting = farm.start("b").await;
    noted(&farm, "started", 2).await;

    let dir = farm.site.dir();
    let mut backup = Program::command(dir, &["backup", "backup"]);
    backup.args(farm.site.database().map(|url| format!("--database={url}")));
    assert!(backup.output().await.unwrap().status.success());
    fs::write(dir.join("trial.yaml"), "builders: {}").unwrap();
    let flags = ["serve", "--config=trial.yaml", "--data=backup", "--listen=127.0.0.1:0"];
    let trial = Program::start(dir, &flags);
    trial.says("serving on ").await;
    let copy = format!("sqlite://{}/backup/buildwright.sqlite", dir.display());
    let copy = sqlx::SqlitePool::connect(&copy).await.unwrap();
    eventually("the trial to let go of its launches", async || {
        let left = sqlx::query("SELECT 1 FROM launches").fetch_all(&copy).await.unwrap();
        left.is_empty().then_some(()).ok_or_else(String::new)
    })
    .await;
    assert!(!dir.join("stopped").exists());

    cancel(&farm, waiting).await;
    farm.site.gate.open(1);
    assert_eq!(farm.finished(build).await["outcome"], "passed");
    noted(&farm, "stopped", 2).await;
    noted(&farm, "exited", 1).await;
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_backup_that_is_served_stops_none_of_the_originals_workers() {
    try_a_backup(Site::new()).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_backup_of_postgres_that_is_served_stops_none_either() {
    try_a_backup(Site::new().on_postgres().await).await;
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_failing_start_shows_its_output_without_the_token_and_is_tried_again() {
    // The first `stop` fails too, and the worker then runs in the foreground.
    let start = format!(
        "{NOTE_START}; test -e mended || {{ echo no nodes for $BUILDWRIGHT_WORKER_TOKEN >&2; exit 3; }}; exec {WORKER}"
    );
    let stop = format!("{STOP}; test -e tried || {{ touch tried; exit 1; }}");
    let farm = Site::new()
        .serve(&format!(
            "workers: {{p: {{launch: {{start: [sh, -c, '{start}'], stop: '{stop}'}}}}}}
builders: {{b: {{steps: [run: 'echo running; $GATE']}}}}"
        ))
        .await;
    let build = farm.start("b").await;
    let why = waits_for(&farm, build, "again, in").await;
    assert!(why.ends_with("`start` exited with status 3: no nodes for ***."), "{why}");
    farm.coordinator.says("no nodes for ***").await;

    fs::write(farm.site.dir().join("mended"), "").unwrap();
    farm.prints(build, "run", "running").await;
    assert_eq!(farm.get("workers").await["workers"][0]["problem"], Value::Null);
    cancel(&farm, build).await;
    let build = farm.finished(build).await;
    assert_eq!(build["outcome"], "cancelled");
    farm.coordinator.says(&format!("{} was stopped", text(&build["worker"]))).await;
    let stopped = fs::read_to_string(farm.site.dir().join("stopped")).unwrap();
    let first = stopped.lines().next().unwrap();
    farm.coordinator.says(&format!("{first} was stopped")).await;
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_build_gets_the_device_that_was_granted_and_a_misfit_is_launched_for_once() {
    let start =
        format!("export CUDA_VISIBLE_DEVICES=3 ROCR_VISIBLE_DEVICES=3; {}", in_background());
    let entry = pool(&start, "").replacen("{launch", "{labels: {gpus: 1}, launch", 1);
    let farm = Site::new()
        .serve(&format!(
            "
            workers: {{{entry}}}
            builders:
              vax: {{needs: {{arch: vax}}, steps: [run: 'true']}}
              gpu:
                needs: {{gpus: 1, worker: Pool_1}}
                steps: [run: 'echo on $CUDA_VISIBLE_DEVICES $ROCR_VISIBLE_DEVICES']"
        ))
        .await;
    let vax = farm.start("vax").await;
    waits_for(&farm, vax, "a worker with arch vax").await;
    noted(&farm, "exited", 1).await;

    let build = farm.finished(farm.start("gpu").await).await;
    assert_eq!(farm.log_text(&build, "run").await, "on 3 3\n");
    noted(&farm, "stopped", 2).await;
    assert_eq!(noted(&farm, "started", 2).await[1].0, build["worker"]);
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_silent_worker_is_stopped_and_its_build_gets_another() {
    let start = format!("{WORKER} & echo $! >pid");
    let farm = Site::new()
        .serve(&format!(
            "
            server: {{worker_timeout: 2s}}
            workers: {{{}}}
            builders: {{b: {{steps: [run: 'echo running; $GATE']}}}}",
            pool(&start, "")
        ))
        .await;
    let lost = farm.start("b").await;
    farm.prints(lost, "run", "running").await;
    let pid = nix::unistd::Pid::from_raw(noted(&farm, "pid", 1).await[0].0.parse().unwrap());
    nix::sys::signal::kill(pid, SIGKILL).unwrap();

    let lost = farm.finished(lost).await;
    assert!(text(&lost["reason"]).contains(&format!("{} was silent", text(&lost["worker"]))));
    assert_eq!(noted(&farm, "stopped", 1).await[0].0, lost["worker"]);
    farm.site.gate.open(2);
    let retry = farm.finished(farm.retry_of(&lost["id"]).await).await;
    assert_eq!(retry["outcome"], "passed");
    assert_ne!(retry["worker"], lost["worker"]);
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_search_finds_its_culprit_on_one_build_workers() {
    let site = Site::with_files(&[("check", "true\n")]);
    let first = site.first_commit.clone();
    let mut farm = site
        .serve(&format!(
            "
            workers: {{{}}}
            builders: {{b: {{triggers: {{push: main}}, steps: [run: 'sh check']}}}}",
            pool(&in_background(), "max: 2")
        ))
        .await;
    assert_eq!(farm.built("b", &first).await["outcome"], "passed");

    farm.stop_coordinator(SIGTERM).await;
    let broken = "echo 'a.c:1:2: error: expected expression'; exit 1\n";
    let culprit = farm.land("Break it", &[("check", broken)]);
    farm.land("Go on", &[("other", "")]);
    farm.resume_coordinator().await;
    let concluded = |list: &Value| {
        items(&list["incidents"]).first().filter(|it| !it["outcome"].is_null()).cloned()
    };
    let incident = farm.until("incidents", concluded).await;
    assert_eq!(incident["outcome"], "culprit", "{incident}");
    assert!(incident["culprit"].to_string().contains(&culprit), "{incident}");
}

#[tokio::test]
#[ignore = "needs git and lit"]
async fn a_pull_request_gets_its_verdict_from_workers_that_keep_no_tree() {
    let entry = pool(&in_background(), "").replacen("{launch", "{pull_requests: all, launch", 1);
    let site = Site::with_suite(&[("test/a.test", &fails("wrong"))]);
    let yaml = format!(
        "
        workers: {{{entry}}}
        builders: {{b: {{triggers: {{pull_request: main}}, env: {}, steps: [{{lit: test}}]}}}}",
        site.dice()
    );
    let review = Review::start(site, &yaml).await;
    let head = review.open(1, "stranger", &[("README", "")]);
    review.summary_is(&head, "success").await;
    let build = review.newest("b", &head).await;
    assert_eq!(review.verdicts(&build).await, ["a.test: already_broken"]);
    noted(&review, "stopped", 1 + review.probes_of(&build).await.len()).await;
}
