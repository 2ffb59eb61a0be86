//! `/metrics`, the alert rules that read it, and the log.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::time::Duration;

use nix::sys::signal::Signal;
use regex::Regex;
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use crate::support::api::{eventually, text};
use crate::support::farm::{Farm, Site};
use crate::support::github::{GitHub, RateLimit};
use crate::support::program::Program;

const ALERTS: &str = include_str!("../../examples/deploy/alerts.yaml");
const MANUAL: &str = include_str!("../../docs/monitoring.md");

/// Each series, less `buildwright_`.
type Scrape = BTreeMap<String, f64>;

async fn scrape(farm: &Farm) -> Scrape {
    let answer = farm.request(Method::GET, "metrics").bearer_auth("viewer").send().await.unwrap();
    assert_eq!(answer.headers()["content-type"], "text/plain; version=0.0.4; charset=utf-8");
    let sample = |line: &str| {
        let (series, value) = line.strip_prefix("buildwright_").unwrap().rsplit_once(' ').unwrap();
        (series.to_owned(), value.parse().unwrap())
    };
    answer.text().await.unwrap().lines().filter(|line| !line.starts_with('#')).map(sample).collect()
}

async fn shows(farm: &Farm, wanted: &[(&str, f64)]) -> Scrape {
    eventually(&format!("{wanted:?}"), async || {
        let scrape = scrape(farm).await;
        let is_so = wanted.iter().all(|(series, value)| scrape.get(*series) == Some(value));
        if is_so { Ok(scrape) } else { Err(format!("{scrape:#?}")) }
    })
    .await
}

fn names(text: &str, pattern: &str) -> BTreeSet<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect()
}

#[tokio::test]
#[ignore = "needs git"]
async fn metrics_follow_the_queue_a_breakage_and_trouble_outside() {
    follow(Site::new()).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn metrics_are_the_same_on_postgres() {
    follow(Site::new().on_postgres().await).await;
}

async fn follow(site: Site) {
    let yaml = r#"
        workers:
          w: {token_sha256: $TOKEN(w), slots: 2, builders: [held, b]}
          away: {token_sha256: $TOKEN(away), builders: [held, b]}
          pool: {launch: {start: 'exit 1', stop: 'true', max: 3}, builders: far}
        builders:
          held: {checkout: false, steps: [{run: '$GATE'}]}
          far: {checkout: false, steps: [{run: 'true'}]}
          b: {triggers: {push: main}, probes: false, steps: [{run: '! cat error.txt 2>/dev/null'}]}"#;
    let github = GitHub::start().await;
    github.rate_limit(RateLimit::Primary, Duration::from_secs(600));
    let farm = site.on_github(&github).serve(yaml).await;

    let held = farm.start("held").await;
    let spare = farm.start("held").await;
    let queued = shows(&farm, &[(r#"queued_builds{builder="held"}"#, 2.0)]).await;
    assert!(queued[r#"queue_age_seconds{builder="held"}"#] > 0.0);
    assert_eq!(queued[r#"workers{state="offline"}"#], 2.0);
    farm.post(&format!("builds/{spare}/cancel"), "operator", Value::Null).await;

    let _worker = farm.worker("w").await;
    farm.built("b", &farm.site.first_commit).await;
    let broken = farm.land("Break", &[("error.txt", "a.c:1:1: error: no such thing\n")]);
    farm.built("b", &broken).await;
    farm.built("b", &farm.land("Go on", &[])).await;
    let busy = shows(
        &farm,
        &[
            (r#"queued_builds{builder="held"}"#, 0.0),
            (r#"queue_age_seconds{builder="held"}"#, 0.0),
            ("build_wait_seconds_count", 4.0),
            (r#"worker_online{worker="w"}"#, 1.0),
            (r#"worker_slots{worker="pool"}"#, 3.0),
            (r#"worker_online{worker="away"}"#, 0.0),
            (r#"worker_slots{worker="w"}"#, 2.0),
            (r#"worker_busy_slots{worker="w"}"#, 1.0),
            (r#"builds_finished_total{cause="manual",outcome="cancelled"}"#, 1.0),
            (r#"builds_finished_total{cause="push",outcome="passed"}"#, 1.0),
            (r#"builds_finished_total{cause="push",outcome="failed"}"#, 2.0),
            (r#"verdicts_total{verdict="new"}"#, 1.0),
            (r#"verdicts_total{verdict="already_broken"}"#, 1.0),
            (r#"verdicts_total{verdict="flaky"}"#, 0.0),
            (r#"incidents{repository="project",state="open"}"#, 1.0),
            (r#"forge_rate_limit_remaining_requests{repository="project"}"#, 0.0),
            (r#"last_poll_successful{repository="project",source="git"}"#, 1.0),
            (r#"loop_failures_total{loop="triage"}"#, 0.0),
        ],
    )
    .await;
    assert!(busy[r#"outbox_reports{destination="forge",repository="project"}"#] >= 3.0);
    assert!(busy[r#"outbox_lag_seconds{destination="forge",repository="project"}"#] > 0.0);
    assert!(busy[r#"forge_rate_limit_wait_seconds{repository="project"}"#] > 300.0);
    assert!(busy[r#"loop_passes_total{loop="dispatch"}"#] > 0.0);
    assert!(busy[r#"loop_busy_seconds_total{loop="keep"}"#] > 0.0);

    farm.start("far").await;
    farm.coordinator.says("the launch of pool-").await;
    assert!(scrape(&farm).await[r#"launch_consecutive_failures{worker="pool"}"#] > 0.0);

    let (_, page) = farm.page("metrics").await;
    assert!(!page.contains("pool-"), "a launch has a series of its own: {page}");
    let exported = names(&page, r"# TYPE buildwright_(\w+)");
    assert_eq!(exported, names(MANUAL, r"(?m)^\| `buildwright_(\w+)"));
    let sampled = names(&page, r"(?m)^buildwright_(\w+)");
    let read = names(ALERTS, r"buildwright_(\w+)");
    assert!(read.len() > 10 && read.is_subset(&sampled), "{:?}", read.difference(&sampled));

    // A private dashboard's metrics are private too.
    farm.site.gate.open(1);
    farm.finished(held).await;
    farm.reconfigure(&format!("{yaml}\n        server: {{read: signed_in}}")).await;
    assert_eq!(farm.page("metrics").await.0, StatusCode::UNAUTHORIZED);
    fs::rename(&farm.site.repo.url, farm.site.dir().join("hidden")).unwrap();
    farm.site.configure("builders: [");
    farm.coordinator.signal(Signal::SIGHUP);
    let poll = r#"last_poll_successful{repository="project",source="git"}"#;
    shows(&farm, &[(poll, 0.0), ("config_last_reload_successful", 0.0)]).await;
}

const FORGERY: &str = "x\n{\"message\":\"forged\"}";

/// Gives all that a `serve` logs when it can read no file of this name.
async fn last_words(site: &Site, flags: &[&str]) -> String {
    let mut serve = Program::command(site.dir(), &["serve", "--config", FORGERY]);
    let output = serve.args(flags).output().await.unwrap();
    assert_eq!(output.status.code(), Some(2));
    String::from_utf8(output.stderr).unwrap()
}

fn entries(log: &str) -> Vec<Value> {
    let entry = |line| serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}"));
    log.lines().map(entry).collect()
}

#[tokio::test]
#[ignore = "needs git"]
async fn every_json_line_about_a_build_has_its_id_and_no_text_forges_a_line() {
    let yaml = "{workers: {w: {token_sha256: $TOKEN(w)}}, builders: {b: {checkout: false, steps: [{run: 'true'}]}}}";
    let mut farm = Site::new().serve(yaml).await;

    // A mistake's report has several lines, and quotes the file.
    farm.site.configure("forged: 1");
    farm.coordinator.signal(Signal::SIGHUP);
    farm.coordinator.says("forged: 1").await;
    let (log, start) = (farm.coordinator.said(), Regex::new(r"^(\S+Z +[A-Z]+ |    )").unwrap());
    assert!(log.lines().all(|line| start.is_match(line)), "{log}");
    farm.site.configure(yaml);

    farm.stop_coordinator(Signal::SIGTERM).await;
    farm.site.env.push(("BUILDWRIGHT_LOG_FORMAT", "JSON"));
    farm.resume_coordinator().await;
    let worker = farm.start_worker("w", &["--log-format", "json"]);
    let id = farm.start("b").await;
    farm.coordinator.says("b #1: passed").await;
    worker.says("finished: passed").await;

    let about_it = |program: &Program| {
        let entries = entries(&program.said()).into_iter().filter(|entry| entry["build"] == id);
        BTreeMap::from_iter(entries.map(|entry| (text(&entry["message"]).to_owned(), entry)))
    };
    let (ours, theirs) = (about_it(&farm.coordinator), about_it(&worker));
    assert_eq!((ours.len(), theirs.len()), (3, 2), "{ours:?} {theirs:?}");
    let mut end = ours["b #1: passed"].clone();
    assert!(text(&end["timestamp"].take()).parse::<jiff::Timestamp>().is_ok());
    let fields = json!({
        "timestamp": null, "level": "INFO", "message": "b #1: passed", "build": id, "builder": "b", "worker": "w",
    });
    assert_eq!(end, fields);

    let last = entries(&last_words(&farm.site, &["--log-format", "json"]).await);
    assert!(matches!(&last[..], [only] if only["level"] == "ERROR"), "{last:?}");
}

#[tokio::test]
#[cfg(target_os = "linux")]
async fn the_coordinator_raises_its_limit_of_open_files() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("builders.yaml"), "builders: {}").unwrap();
    let script =
        "ulimit -Sn 256; ulimit -Hn 2048; echo pid $$ >&2; exec \"$0\" serve --listen 127.0.0.1:0";
    let mut serve = tokio::process::Command::new("sh");
    serve.args(["-c", script, env!("CARGO_BIN_EXE_buildwright")]).current_dir(&dir);
    let serve = Program::spawn(serve);
    serve.says("serving on ").await;
    let limits = fs::read_to_string(format!("/proc/{}/limits", serve.says("pid ").await)).unwrap();
    assert_eq!(names(&limits, r"Max open files +(\d+)"), ["2048".to_owned()].into());
}
