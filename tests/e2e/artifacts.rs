//! Artifacts travel from the builder that makes them to those that come after, over links that fail.

use std::fs;
use std::path::PathBuf;

use nix::sys::signal::SIGTERM;
use protocol::BuildId;
use protocol::transfer::{LARGEST_PIECE, Piece, artifacts_path};
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::api::{eventually, items, outcomes, step, text};
use crate::support::farm::{Farm, Site, token_of};

/// The builder `make` runs `make` on the worker `maker` and keeps `out`. Then `test` runs `test` on `tester`.
fn pipeline(make: &str, test: &str) -> String {
    let [make, test] = [make, test].map(|script| json!(format!("set -e; cd ..; {script}")));
    format!(
        "
        server: {{limits: {{artifacts: 10MB}}}}
        workers:
          maker: {{token_sha256: $TOKEN(maker), builders: make}}
          tester: {{token_sha256: $TOKEN(tester), builders: test}}
        builders:
          make: {{triggers: {{push: main}}, artifacts: [out], steps: [{{run: {make}}}]}}
          test: {{after: make, steps: [{{run: {test}}}]}}"
    )
}

async fn first_build(farm: &Farm, builder: &str) -> i64 {
    farm.build_of(builder, &farm.site.first_commit).await
}

fn data(farm: &Farm, path: &str) -> PathBuf {
    farm.site.data("artifacts").join(path)
}

fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

#[tokio::test]
#[ignore = "needs git"]
async fn artifacts_reach_the_next_builder_and_anybody_who_asks() {
    reach(Site::new()).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn artifacts_reach_the_next_builder_on_postgres() {
    reach(Site::new().on_postgres().await).await;
}

async fn reach(site: Site) {
    let make = "mkdir -p out/empty; echo 'echo it runs' > out/tool; chmod 750 out/tool
                ln -s $PWD/out/tool out/alias; ln -s ../.. out/door";
    let test = "out/alias; ls out; readlink out/alias; stat -c %a out/tool";
    let farm = site.serve(&pipeline(make, test)).await;
    let _workers = (farm.worker("maker").await, farm.worker("tester").await);

    let tested = farm.built("test", &farm.site.first_commit).await;
    let made = farm.built("make", &farm.site.first_commit).await;

    assert_eq!(outcomes(&made), ["checkout: passed", "run: passed", "artifacts: warnings"]);
    let warning = "warning: dropped the link `out/door`: `../..` is outside the workspace\n";
    assert!(farm.log_text(&made, "artifacts").await.starts_with(warning));
    assert_eq!(outcomes(&tested), ["checkout: passed", "unpack make: passed", "run: passed"]);
    assert_eq!(farm.log_text(&tested, "run").await, "it runs\nalias\nempty\ntool\ntool\n750\n");

    let path = format!("api/v1/builds/{}/artifacts", made["id"]);
    let get =
        async |range| farm.request(Method::GET, &path).header("range", range).send().await.unwrap();
    let whole = farm.request(Method::GET, &path).send().await.unwrap();
    assert_eq!(whole.headers()["content-disposition"], "attachment; filename=\"make-1.tar.zst\"");
    let whole = whole.bytes().await.unwrap();
    assert_eq!(made["artifacts"], json!({ "size": whole.len(), "sha256": sha256(&whole) }));
    let part = get("bytes=10-19").await;
    assert_eq!(part.status(), StatusCode::PARTIAL_CONTENT);
    assert_eq!(part.headers()["content-range"], format!("bytes 10-19/{}", whole.len()));
    assert_eq!(part.bytes().await.unwrap(), whole[10..20]);
    assert_eq!(get("bytes=100000-").await.status(), StatusCode::RANGE_NOT_SATISFIABLE);
    assert!(farm.page(&format!("builds/{}", made["id"])).await.1.contains(&path));
    let none = farm.page(&format!("api/v1/builds/{}/artifacts", tested["id"])).await;
    assert_eq!((none.0, &tested["artifacts"]), (StatusCode::NOT_FOUND, &Value::Null));
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_file_that_is_no_longer_made_is_no_longer_tested() {
    let make = "rm -rf out; mkdir out; touch out/$(cat src/name)";
    let farm = Site::with_files(&[("name", "old")]).serve(&pipeline(make, "ls out")).await;
    let _workers = (farm.worker("maker").await, farm.worker("tester").await);
    let first = farm.built("test", &farm.site.first_commit).await;

    let second = farm.built("test", &farm.land("Rename", &[("name", "new")])).await;

    assert_eq!(farm.log_text(&first, "run").await, "old\n");
    assert_eq!(farm.log_text(&second, "run").await, "new\n");
}

#[tokio::test]
#[ignore = "needs git"]
async fn artifacts_over_the_limit_fail_their_step_and_are_not_sent() {
    let farm = Site::new().serve(&pipeline("mkdir out; truncate -s 11MB out/big", "true")).await;
    let _worker = farm.worker("maker").await;

    let made = farm.built("make", &farm.site.first_commit).await;

    assert_eq!((text(&made["outcome"]), &made["artifacts"]), ("failed", &Value::Null));
    let message = text(&made["failures"][0]["message"]);
    assert!(message.contains("server.limits.artifacts allows, once `out/big` is added"), "{made}");
    assert!(!data(&farm, "").exists());
}

/// Three megabytes that do not compress, and their checksum.
const NOISE: &str = "mkdir out; head -c 3000000 /dev/urandom > out/noise; cksum out/noise";

#[tokio::test]
#[ignore = "needs git"]
async fn transfers_go_on_where_they_stopped_after_a_cut_and_a_crash_of_the_coordinator() {
    let mut farm = Site::new().serve(&pipeline(NOISE, "cksum out/noise")).await;
    let mut builds = Vec::new();

    for (builder, worker, transfer) in
        [("make", "maker", "artifacts"), ("test", "tester", "unpack make")]
    {
        let (_worker, proxy) = farm.cut_off_worker(worker).await;
        farm.crash_coordinator().await;
        proxy.mend();

        let build = farm.built(builder, &farm.site.first_commit).await;
        let log = farm.log_text(&build, transfer).await;
        assert_eq!(build["outcome"], "passed", "{log}");
        assert!(log.contains("waiting for the coordinator"), "{log}");
        let resumed =
            log.lines().find_map(|line| line.strip_prefix("buildwright: went on from byte "));
        assert!((1..3_000_000).contains(&resumed.unwrap().parse::<u64>().unwrap()), "{log}");
        assert_eq!(farm.commits_of(builder).await.len(), 1);
        builds.push(farm.log_text(&build, "run").await);
    }

    assert!(builds[0] == builds[1] && builds[0].contains(" 3000000 "), "{builds:?}");
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_worker_can_be_stopped_while_it_waits_and_its_half_an_upload_is_removed() {
    let mut farm = Site::new().serve(&pipeline(NOISE, "true")).await;
    let (mut worker, _proxy) = farm.cut_off_worker("maker").await;
    let id = first_build(&farm, "make").await;
    let half = data(&farm, &format!("0/{id}.tar.zst"));
    assert!(half.metadata().unwrap().len() > 0);
    assert_eq!(farm.page(&format!("api/v1/builds/{id}/artifacts")).await.0, StatusCode::NOT_FOUND);

    worker.signal(SIGTERM);
    worker.says("signal again").await;
    worker.stop(SIGTERM).await;
    farm.reconfigure(
        &pipeline(NOISE, "true").replace("server: {", "server: {worker_timeout: 1s, "),
    )
    .await;
    farm.crash_coordinator().await;
    farm.finished(id).await;
    farm.crash_coordinator().await;

    let left = async || match fs::read_dir(data(&farm, "unfinished")).unwrap().count() {
        0 => Ok(()),
        count => Err(format!("{count} uploads")),
    };
    eventually("the sweep", left).await;
    assert!(!half.exists());
}

#[tokio::test]
#[ignore = "needs git"]
async fn an_archive_that_was_damaged_or_removed_is_an_error_and_nothing_is_unpacked() {
    let farm = Site::new().serve(&pipeline("mkdir out; touch out/a", "true")).await;
    let _maker = farm.worker("maker").await;
    let made = farm.built("make", &farm.site.first_commit).await;
    let file = data(&farm, &format!("0/{}.tar.zst", made["id"]));
    let mut bytes = fs::read(&file).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(&file, bytes).unwrap();
    let id = first_build(&farm, "test").await;

    let _tester = farm.worker("tester").await;
    let damaged = farm.finished(id).await;
    fs::remove_file(&file).unwrap();
    let (_, retry) = farm.post(&format!("builds/{id}/retry"), "operator", Value::Null).await;
    let removed = farm.finished(retry["id"].as_i64().unwrap()).await;

    for (build, why) in
        [(damaged, "the archive is damaged"), (removed, "missing from the data folder")]
    {
        assert_eq!(step(&build, "unpack make")["outcome"], "error");
        assert!(text(&items(&build["failures"])[0]["message"]).contains(why), "{build}");
    }
    assert!(!farm.worker_dir("tester").join("test/out").exists());
}

/// Uploads by hand, for a build that waits at the gate.
struct Uploader<'a> {
    farm: &'a Farm,
    worker: &'a str,
    token: String,
    build: i64,
}

impl Uploader<'_> {
    async fn send(&self, piece: Piece, body: &[u8]) -> (u16, Value) {
        let path =
            format!("{}?{}", artifacts_path(self.worker, BuildId(self.build)), piece.query());
        let request = self.farm.request(Method::POST, &path).bearer_auth(&self.token);
        let response = request.body(body.to_vec()).send().await.unwrap();
        (response.status().as_u16(), response.json().await.unwrap())
    }

    async fn send_whole(&self, archive: &[u8]) -> (u16, Value) {
        self.send(piece(archive, 0), archive).await
    }
}

fn piece(archive: &[u8], offset: u64) -> Piece {
    Piece { size: archive.len() as u64, sha256: sha256(archive), offset }
}

#[tokio::test]
#[ignore = "needs git"]
async fn the_coordinator_takes_one_sound_archive_from_the_worker_that_runs_the_build() {
    let farm = Site::new().serve(&pipeline("echo go; $GATE", "true")).await;
    let _worker = farm.worker("maker").await;
    let build = first_build(&farm, "make").await;
    farm.prints(build, "run", "go").await;
    let from =
        |worker, token, build| Uploader { farm: &farm, worker, token: token_of(token), build };
    let (own, archive) =
        (from("maker", "maker", build), zstd::encode_all(&b"sound"[..], 1).unwrap());
    let held = |held: usize| (200, json!({ "held": held }));

    assert_eq!(from("maker", "tester", build).send_whole(&archive).await.0, 401);
    assert_eq!(from("tester", "tester", build).send_whole(&archive).await.0, 403);
    assert_eq!(from("maker", "maker", build + 100).send_whole(&archive).await.0, 403);
    assert_eq!(own.send(Piece { size: 11_000_000, ..piece(&archive, 0) }, b"").await.0, 400);
    assert_eq!(own.send(Piece { sha256: "../x".into(), ..piece(&archive, 0) }, b"").await.0, 400);
    assert_eq!(own.send(piece(&archive, u64::MAX), b"x").await.0, 400);
    let oversized = vec![0; LARGEST_PIECE + 1];
    assert_eq!(own.send(Piece { size: 9_000_000, ..piece(&archive, 0) }, &oversized).await.0, 413);
    assert_eq!(own.send(piece(&archive, 0), &vec![0; archive.len()]).await.0, 409);
    assert_eq!(own.send_whole(b"not zstd").await.0, 400);
    let bomb = own.send_whole(&zstd::encode_all(&vec![0; 11_000_000][..], 1).unwrap()).await;
    assert!(text(&bomb.1["error"]).contains("server.limits.artifacts"), "{bomb:?}");
    assert_eq!(farm.build(build).await["artifacts"], Value::Null);

    assert_eq!(own.send(piece(&archive, 5), &archive[5..]).await, held(0));
    for _ in 0..2 {
        assert_eq!(own.send(piece(&archive, 0), &archive[..5]).await, held(5));
    }
    for _ in 0..2 {
        assert_eq!(own.send(piece(&archive, 5), &archive[5..]).await, held(archive.len()));
    }
    let fetch = farm.request(Method::GET, &artifacts_path("tester", BuildId(build)));
    assert_eq!(fetch.bearer_auth(token_of("tester")).send().await.unwrap().status(), 403);

    // The worker's own archive is now a second one.
    farm.site.gate.open(1);
    let refused = farm.finished(build).await;
    assert_eq!(step(&refused, "artifacts")["outcome"], "error");
    assert!(text(&refused["failures"][0]["message"]).contains("already has other artifacts"));
    assert_eq!(refused["artifacts"]["sha256"], sha256(&archive));
    assert_eq!(own.send_whole(&archive).await.0, 403);
}
