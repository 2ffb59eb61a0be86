//! Logs and artifacts move to a real MinIO, and read the same from there.

use std::fs;
use std::path::PathBuf;

use nix::sys::signal::{SIGKILL, SIGTERM};
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use crate::support::api::{eventually, outcomes, step};
use crate::support::farm::{Farm, Site};
use crate::support::minio::Minio;

/// `make` runs on the worker `maker` and keeps `out`, which `test` lists on `tester`. `say` prints its file `word`.
fn config(server: &str, make: &str) -> String {
    let make = json!(format!("set -e; cd ..; mkdir -p out; {make}"));
    format!(
        "
        server: {{{server}}}
        workers:
          maker: {{token_sha256: $TOKEN(maker), builders: [make, say]}}
          tester: {{token_sha256: $TOKEN(tester), builders: test}}
        builders:
          make: {{triggers: {{push: main}}, artifacts: [out], steps: [{{run: {make}}}]}}
          test: {{after: make, steps: [{{run: ls ../out}}]}}
          say: {{steps: [{{run: cat word}}]}}"
    )
}

const SMALL: &str = "touch out/tool; echo made";

fn site(word: &str) -> Site {
    Site::with_files(&[("word", word)])
}

fn local_files(farm: &Farm, build: &Value) -> Vec<PathBuf> {
    let id = &build["id"];
    [format!("logs/0/{id}.zst"), format!("logs/0/{id}.idx"), format!("artifacts/0/{id}.tar.zst")]
        .iter()
        .map(|path| farm.site.data(path))
        .filter(|path| path.exists())
        .collect()
}

async fn has_moved(farm: &Farm, build: &Value) {
    eventually("its files to leave the data folder", async || match local_files(farm, build) {
        left if left.is_empty() => Ok(()),
        left => Err(format!("{left:?}")),
    })
    .await;
}

async fn say(farm: &Farm) -> Value {
    farm.finished(farm.start("say").await).await
}

fn log_page(build: &Value) -> String {
    format!("builds/{}/steps/{}", build["id"], step(build, "run")["number"])
}

fn raw_log(build: &Value) -> String {
    format!("api/v1/{}/log", log_page(build))
}

fn archive(build: &Value) -> String {
    format!("api/v1/builds/{}/artifacts", build["id"])
}

async fn fetch(farm: &Farm, path: &str, range: &str) -> Vec<u8> {
    let request = farm.request(Method::GET, path).header("range", range);
    request.send().await.unwrap().error_for_status().unwrap().bytes().await.unwrap().into()
}

async fn assert_says(farm: &Farm, path: &str, status: StatusCode, words: &str) {
    let answer = farm.page(path).await;
    assert!(answer.0 == status && answer.1.contains(words), "{path}: {answer:?}");
}

#[tokio::test]
#[ignore = "needs MinIO"]
async fn history_moves_to_minio_over_a_bad_link_and_reads_the_same_in_few_requests() {
    // An archive of two parts, and a log of 3 MB even when compressed.
    let make = "head -c 9000000 /dev/urandom > out/big; head -c 3000000 out/big | base64 | cat -n
                echo the-last-word";
    let farm = site("hello").serve(&config("", make)).await;
    let minio = Minio::new(&farm.site).await;
    let _worker = farm.worker("maker").await;
    let made = farm.built("make", &farm.site.first_commit).await;
    let (page, raw, archive) = (log_page(&made), raw_log(&made), archive(&made));
    // Each with the most requests that it may take from the bucket.
    let downloads = [
        (&raw, "", 5),
        (&raw, "bytes=2000000-2000099", 3),
        (&raw, "bytes=-14", 3),
        (&archive, "", 1),
        (&archive, "bytes=8388000-8389000", 1),
        (&format!("{page}/events?from=52630"), "", 6),
    ];
    let mut local = Vec::new();
    for (path, range, _) in downloads {
        local.push(fetch(&farm, path, range).await);
    }

    minio.link.garble();
    farm.reconfigure(&config(&minio.storage(), make)).await;
    farm.coordinator.says("gives back other bytes than it was sent").await;
    minio.link.cut_after(1_000_000);
    eventually("the move", async || {
        assert_eq!(fetch(&farm, &raw, "bytes=-14").await, b"the-last-word\n");
        local_files(&farm, &made).is_empty().then_some(()).ok_or("files".to_owned())
    })
    .await;

    for ((path, range, most), local) in downloads.into_iter().zip(&local) {
        let before = minio.link.traffic();
        assert!(fetch(&farm, path, range).await == *local, "{path} {range}");
        let requests = minio.link.traffic().gets - before.gets;
        assert!((1..=most).contains(&requests), "{path} {range}: {requests} requests");
    }
    let line = str::from_utf8(&local[0]).unwrap().lines().nth(29_999).unwrap();
    let word = line.split(['\t', '/', '+']).max_by_key(|word| word.len()).unwrap();
    let before = minio.link.traffic();
    assert_says(&farm, &format!("{page}?line=30000"), StatusCode::OK, word).await;
    assert!(minio.link.traffic().gets - before.gets <= 3);
    let before = minio.link.traffic();
    fetch(&farm, &archive, "bytes=5000000-5000099").await;
    assert!(minio.link.traffic().bytes - before.bytes < 1_000_000);
    assert_says(&farm, &format!("{page}?find={word}"), StatusCode::OK, "line=30000").await;

    // A download goes on where the link broke.
    for whole in [0, 3] {
        minio.link.cut_after(1_000_000);
        assert!(fetch(&farm, downloads[whole].0, "").await == local[whole]);
    }

    let [archive, log] = &minio.objects().await[..] else { panic!("not two objects") };
    assert!(minio.get(archive).await == local[3]);
    let unpacked = zstd::decode_all(&minio.get(log).await[..]).unwrap();
    assert!(String::from_utf8(unpacked).unwrap().contains(line));
}

#[tokio::test]
#[ignore = "needs MinIO"]
async fn a_wrong_key_an_outage_of_minio_and_a_crash_only_delay() {
    let site = site("hello");
    let minio = Minio::new(&site).await;
    fs::write(site.dir().join("minio.key"), "a-wrong-key").unwrap();
    let mut farm = site.serve(&config(&minio.storage(), SMALL)).await;
    let _maker = farm.worker("maker").await;
    let made = farm.built("make", &farm.site.first_commit).await;
    let (broken, said) = (say(&farm).await, say(&farm).await);

    let why = farm.coordinator.says("files stay in the data folder").await;
    assert!(why.contains("403") && why.contains("SignatureDoesNotMatch"), "{why}");
    assert_eq!(farm.coordinator.said().matches("cannot upload").count(), 1);
    assert_eq!(farm.log_text(&made, "run").await, "made\n");

    farm.stop_coordinator(SIGKILL).await;
    let frames = farm.site.data(&format!("logs/0/{}.zst", broken["id"]));
    let aside = frames.with_extension("aside");
    fs::rename(&frames, &aside).unwrap();
    farm.resume_coordinator().await;
    farm.coordinator.says("files stay in the data folder").await;
    Minio::give_key(&farm.site);

    // One bad file holds up no other, and goes once it is mended.
    has_moved(&farm, &made).await;
    has_moved(&farm, &said).await;
    farm.coordinator.says(&format!("cannot upload the log of build {}", broken["id"])).await;
    assert_says(&farm, &raw_log(&broken), StatusCode::NOT_FOUND, "was never uploaded").await;
    fs::rename(&aside, &frames).unwrap();
    has_moved(&farm, &broken).await;
    assert_eq!(farm.log_text(&broken, "run").await, "hello");

    minio.link.cut();
    for path in [log_page(&made), raw_log(&made), archive(&made)] {
        assert_says(&farm, &path, StatusCode::SERVICE_UNAVAILABLE, "from the bucket now").await;
    }
    assert_says(&farm, &format!("builds/{}", made["id"]), StatusCode::OK, "make").await;
    let meanwhile = say(&farm).await;
    assert_eq!(farm.log_text(&meanwhile, "run").await, "hello");
    let _tester = farm.worker("tester").await;
    let tested = farm.build_of("test", &farm.site.first_commit).await;
    farm.prints(tested, "unpack make", "from the bucket now").await;
    minio.link.mend();

    let tested = farm.finished(tested).await;
    assert_eq!(outcomes(&tested), ["checkout: passed", "unpack make: passed", "run: passed"]);
    has_moved(&farm, &meanwhile).await;
    has_moved(&farm, &tested).await;
    assert_eq!(farm.log_text(&tested, "run").await, "tool\n");
    assert_eq!(minio.objects().await.len(), 6);
}

#[tokio::test]
#[ignore = "needs MinIO"]
async fn a_log_in_minio_is_never_another_installations_nor_silently_empty() {
    let (ours, theirs) = (site("ours"), site("theirs"));
    let minio = Minio::new(&ours).await;
    Minio::give_key(&theirs);
    let yaml = |storage: &str| config(storage, SMALL).replace("{push: main}", "{push: none}");
    let mut installations = Vec::new();
    for site in [ours, theirs] {
        let farm = site.serve(&yaml(&minio.storage())).await;
        let _worker = farm.worker("maker").await;
        let said = say(&farm).await;
        has_moved(&farm, &said).await;
        installations.push((farm, said));
    }
    let [(farm, said), (other, same_id)] = &installations[..] else { unreachable!() };

    assert_eq!(said["id"], same_id["id"]);
    assert_eq!(farm.log_text(said, "run").await, "ours");
    assert_eq!(other.log_text(same_id, "run").await, "theirs");

    let says = async |words| assert_says(farm, &raw_log(said), StatusCode::NOT_FOUND, words).await;
    farm.reconfigure(&yaml("")).await;
    says("`server.storage` is no longer set").await;
    farm.reconfigure(&yaml(&minio.storage().replace("farm/", "other/"))).await;
    says("now names s3://buildwright/other/").await;
    farm.reconfigure(&yaml(&minio.storage())).await;
    assert_eq!(farm.log_text(said, "run").await, "ours");
    for object in minio.objects().await {
        minio.delete(&object).await;
    }
    says("is no longer there").await;
}

#[tokio::test]
#[ignore = "needs MinIO"]
async fn neither_a_crash_in_mid_move_nor_pruning_in_mid_upload_leaks_a_file_to_minio() {
    let site = site("hello");
    let minio = Minio::new(&site).await;
    let yaml = |server: &str| config(server, SMALL).replace("{push: main}", "{push: none}");
    let mut farm = site.serve(&yaml("")).await;
    let _worker = farm.worker("maker").await;
    let (marked, unmarked) = (say(&farm).await, say(&farm).await);
    let copies = local_files(&farm, &marked).into_iter().map(|it| (fs::read(&it).unwrap(), it));
    let copies = Vec::from_iter(copies);
    farm.reconfigure(&yaml(&minio.storage())).await;
    has_moved(&farm, &marked).await;
    has_moved(&farm, &unmarked).await;

    // As after a crash just before the local delete, and as in a backup from just before the upload.
    farm.stop_coordinator(SIGKILL).await;
    copies.iter().for_each(|(bytes, path)| fs::write(path, bytes).unwrap());
    let rewind = format!(
        "UPDATE files SET leftover = TRUE WHERE build = {};
         UPDATE files SET place = 'local', bucket = NULL, leftover = FALSE WHERE build = {}",
        marked["id"], unmarked["id"]
    );
    farm.site.execute(&rewind).await;
    farm.resume_coordinator().await;
    assert_eq!(farm.log_text(&unmarked, "run").await, "hello");
    has_moved(&farm, &marked).await;
    let none_left = async |condition: &str| {
        let sql = format!("SELECT COUNT(*) FROM files WHERE {condition}");
        let count = async || farm.site.number(&sql).await;
        eventually(&sql, async || (count().await == 0).then_some(()).ok_or("some".into())).await;
    };
    none_left("place = 'local' OR leftover").await;

    minio.link.stall();
    let (in_flight, latest) = (say(&farm).await, say(&farm).await);
    farm.reconfigure(&yaml(&format!("{}, keep: {{logs: 1ms}}", minio.storage()))).await;
    has_moved(&farm, &in_flight).await;
    minio.link.mend();

    none_left("place = 'local' OR doomed").await;
    assert_says(&farm, &raw_log(&in_flight), StatusCode::GONE, "pruned").await;
    let objects = minio.objects().await;
    let is_spared = |name: &String| name.starts_with(&format!("logs/0/{}-", latest["id"]));
    assert!(objects.iter().all(is_spared), "{objects:?}");
}

#[tokio::test]
#[ignore = "needs MinIO and PostgreSQL"]
async fn with_postgres_and_minio_an_empty_data_folder_takes_over() {
    let site = site("hello").on_postgres().await;
    let minio = Minio::new(&site).await;
    let mut farm = site.serve(&config(&minio.storage(), SMALL)).await;
    let _worker = farm.worker("maker").await;
    let made = farm.built("make", &farm.site.first_commit).await;
    let artifacts = fetch(&farm, &archive(&made), "").await;
    has_moved(&farm, &made).await;
    minio.link.cut();
    let unsent = say(&farm).await;

    farm.stop_coordinator(SIGTERM).await;
    fs::remove_dir_all(farm.site.data("")).unwrap();
    minio.link.mend();
    farm.resume_coordinator().await;

    assert_eq!(farm.log_text(&made, "run").await, "made\n");
    assert_eq!(fetch(&farm, &archive(&made), "").await, artifacts);
    assert_says(&farm, &log_page(&unsent), StatusCode::NOT_FOUND, "was never uploaded").await;
    let said = say(&farm).await;
    has_moved(&farm, &said).await;
    assert_eq!(farm.log_text(&said, "run").await, "hello");
}

#[tokio::test]
#[ignore = "needs MinIO"]
async fn the_start_of_a_file_that_a_failover_left_is_neither_served_nor_sent_to_minio() {
    let site = site("hello");
    let minio = Minio::new(&site).await;
    let mut farm = site.serve(&config("", SMALL)).await;
    let _worker = farm.worker("maker").await;
    let made = farm.built("make", &farm.site.first_commit).await;
    let files = local_files(&farm, &made).into_iter().map(|it| (fs::read(&it).unwrap(), it));
    let files = Vec::from_iter(files);
    let artifacts = fetch(&farm, &archive(&made), "").await;
    let leave_halves = || {
        files.iter().for_each(|(bytes, path)| fs::write(path, &bytes[..bytes.len() / 2]).unwrap());
    };
    let are_incomplete = async |farm: &Farm| {
        for path in [raw_log(&made), archive(&made)] {
            assert_says(farm, &path, StatusCode::NOT_FOUND, "is incomplete in the data").await;
        }
    };

    leave_halves();
    are_incomplete(&farm).await;
    farm.reconfigure(&config(&minio.storage(), SMALL)).await;
    for name in ["log of build 1", "archive of build 1's artifacts"] {
        let why = farm.coordinator.says(&format!("cannot upload the {name}")).await;
        assert!(why.contains("it is incomplete"), "{why}");
    }
    are_incomplete(&farm).await;
    assert_eq!(minio.objects().await, [""; 0]);
    assert_says(&farm, "metrics", StatusCode::OK, "buildwright_pending_uploads 0\n").await;

    farm.stop_coordinator(SIGTERM).await;
    files.iter().for_each(|(bytes, path)| fs::write(path, bytes).unwrap());
    farm.resume_coordinator().await;
    has_moved(&farm, &made).await;
    leave_halves();
    assert_eq!(farm.log_text(&made, "run").await, "made\n");
    assert_eq!(fetch(&farm, &archive(&made), "").await, artifacts);
}
