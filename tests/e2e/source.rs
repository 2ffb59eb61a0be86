//! A worker gets source from the coordinator's mirror when the repository will not give it.

use std::fs;
use std::io::Write;
use std::process::{Command, Output};

use flate2::write::GzEncoder;
use protocol::TokenHash;
use protocol::transfer::mirror_path;
use reqwest::Method;

use crate::support::api::{outcomes, text};
use crate::support::farm::{Farm, Site, token_of};

const CONFIG: &str = "
    workers: {w: {token_sha256: $TOKEN(w)}, idle: {token_sha256: $TOKEN(idle)}}
    builders:
      b: {steps: [{run: 'git -C ../src rev-parse HEAD; env'}]}
      held: {steps: [{run: 'echo go; $GATE'}]}";

const NOTE: &str = "fetching from the coordinator's mirror";

/// Queues a build of the head, and then takes the repository away.
async fn queue_and_hide(farm: &Farm) -> i64 {
    let id = farm.start("b").await;
    fs::rename(&farm.site.repo.url, farm.site.dir().join("hidden")).unwrap();
    id
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_repository_out_of_reach_comes_from_the_coordinator_and_the_token_stays_secret() {
    let farm = Site::new().serve(CONFIG).await;
    let id = queue_and_hide(&farm).await;

    let _worker = farm.worker("w").await;

    let build = farm.finished(id).await;
    let (checkout, run) =
        (farm.log_text(&build, "checkout").await, farm.log_text(&build, "run").await);
    assert_eq!(outcomes(&build), ["checkout: passed", "run: passed"], "{checkout}");
    assert!(run.starts_with(&farm.site.first_commit));
    assert!(checkout.contains(NOTE), "{checkout}");
    assert_eq!(checkout.matches("does not appear to be a git repository").count(), 1);
    assert!(!(checkout + &run).contains(&token_of("w")));
    let search =
        Command::new("grep").args(["-r", &token_of("w")]).arg(farm.worker_dir("w")).output();
    assert_eq!(search.unwrap().status.code(), Some(1));
}

#[tokio::test]
#[ignore = "needs git"]
async fn an_origin_that_never_answers_is_given_up_on() {
    let mut farm = Site::new().serve(CONFIG).await;
    let id = farm.start("b").await;
    let mute = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    farm.site.repo.url = format!("http://{}/project.git", mute.local_addr().unwrap());
    farm.reconfigure(CONFIG).await;

    let _worker = farm.worker("w").await;

    let build = farm.finished(id).await;
    assert_eq!(outcomes(&build), ["checkout: passed", "run: passed"]);
    assert!(farm.log_text(&build, "checkout").await.contains(NOTE));
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_commit_that_a_force_push_removed_is_still_built() {
    let site = Site::new();
    let doomed = site.repo.land("Doomed", &[("a", "1")]);
    let farm = site.serve(CONFIG).await;
    let (id, repo) = (farm.start("b").await, &farm.site.repo);
    repo.git(&["reset", "--quiet", "--hard", "HEAD^"]);
    repo.land("Instead", &[("a", "2")]);
    repo.git(&["--git-dir", &repo.url, "gc", "--quiet", "--prune=now"]);
    // Looking a ref up brings the mirror up to date.
    let next = farm.start_with(serde_json::json!({ "builder": "b", "ref": "main" })).await;

    let _worker = farm.worker("w").await;

    let (build, next) = (farm.finished(id).await, farm.finished(next).await);
    assert!(farm.log_text(&build, "run").await.starts_with(&doomed));
    assert!(farm.log_text(&build, "checkout").await.contains(NOTE));
    assert!(!farm.log_text(&next, "checkout").await.contains(NOTE));
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_commit_that_nobody_has_is_an_error_with_both_reasons() {
    let farm = Site::new().serve(CONFIG).await;
    let id = queue_and_hide(&farm).await;
    let objects = farm.site.data("mirrors/project.git/objects");
    let blob = farm.site.repo.git(&["rev-parse", "HEAD:README"]);
    fs::remove_file(objects.join(&blob[..2]).join(&blob[2..])).unwrap();

    let _worker = farm.worker("w").await;

    let build = farm.finished(id).await;
    let message = text(&build["failures"][0]["message"]);
    assert_eq!(outcomes(&build), ["checkout: error", "run: skipped"]);
    assert!(message.contains("a git repository; and from the coordinator's mirror: "), "{message}");
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_checkout_waits_out_a_cut_link_and_a_crash_of_the_coordinator() {
    let noise: String =
        (0..100_000).map(|number| TokenHash::of(&number.to_string()).to_string()).collect();
    let mut farm = Site::with_files(&[("noise", &noise)]).serve(CONFIG).await;
    let id = queue_and_hide(&farm).await;

    let (_worker, proxy) = farm.cut_off_worker("w").await;
    farm.crash_coordinator().await;
    proxy.mend();

    let build = farm.finished(id).await;
    let log = farm.log_text(&build, "checkout").await;
    assert_eq!(outcomes(&build), ["checkout: passed", "run: passed"], "{log}");
    assert!(log.contains("waiting for the coordinator"), "{log}");
    assert!(fs::read_to_string(farm.worker_dir("w").join("b/src/noise")).unwrap() == noise);
}

/// Runs git in the project's tree, with the token of the worker `w`.
async fn git(farm: &Farm, args: &[&str]) -> Output {
    let mut git = tokio::process::Command::new("git");
    git.current_dir(&farm.site.repo.tree).env("GIT_TERMINAL_PROMPT", "0").args([
        "-c",
        "http.proxy=",
        "-c",
    ]);
    git.arg(format!("http.extraHeader=Authorization: Bearer {}", token_of("w")));
    git.args(args).output().await.unwrap()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_worker_may_only_read_and_only_what_its_running_builds_check_out() {
    let farm = Site::new().serve(CONFIG).await;
    let _worker = farm.worker("w").await;
    let id = farm.start("held").await;
    farm.prints(id, "run", "go").await;
    let statuses = async |worker, repository, token| {
        let path = mirror_path(worker, repository);
        let refs = farm.request(Method::GET, &format!("{path}/info/refs?service=git-upload-pack"));
        let pack = farm.request(Method::POST, &format!("{path}/git-upload-pack")).body("0000");
        let [refs, pack] = [refs, pack].map(|request| request.bearer_auth(token_of(token)).send());
        [refs.await, pack.await].map(|response| response.unwrap().status().as_u16())
    };
    let gzipped = async |body: Vec<u8>| {
        let path = format!("{}/git-upload-pack", mirror_path("w", "project"));
        let request = farm.request(Method::POST, &path).bearer_auth(token_of("w")).body(body);
        let request =
            request.header("content-encoding", "gzip").header("git-protocol", "version=2");
        request.send().await.unwrap().text().await.unwrap()
    };

    assert_eq!(statuses("w", "project", "w").await, [200; 2]);
    assert_eq!(statuses("w", "project", "idle").await, [401; 2]);
    assert_eq!(statuses("idle", "project", "idle").await, [403; 2]);
    assert_eq!(statuses("w", "other", "w").await, [403; 2]);
    assert_eq!(statuses("w", "..%2Fmirrors%2Fproject", "w").await, [403; 2]);
    assert!(gzipped(gzip(b"0014command=ls-refs\n0000")).await.contains(&farm.site.first_commit));
    assert!(gzipped(b"plain".into()).await.contains("not gzip"));
    assert!(gzipped(gzip(&vec![0; 11 << 20])).await.contains("inflates to over"));

    let url = format!("{}{}", farm.url, mirror_path("w", "project"));
    for version in ["0", "2"] {
        let setting = format!("protocol.version={version}");
        let cloned = git(&farm, &["-c", &setting, "clone", &url, version]).await;
        assert!(farm.site.repo.tree.join(version).join("README").exists(), "{cloned:?}");
    }
    let pushed = git(&farm, &["push", &url, "HEAD:refs/heads/new"]).await;
    assert!(String::from_utf8_lossy(&pushed.stderr).contains("403"), "{pushed:?}");

    farm.site.gate.open(1);
    farm.finished(id).await;
    assert_eq!(statuses("w", "project", "w").await, [403; 2]);
}
