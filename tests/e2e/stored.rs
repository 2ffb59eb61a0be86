//! What each release stored must open whole. `scripts/store-data` makes a release's folder of tests/stored.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use reqwest::{Method, StatusCode};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use crate::support::api::{Api, eventually, items};
use crate::support::program::Program;

const FIRST_SITE: &str = "/srv/ci";

type Answers = Map<String, Value>;

fn releases() -> Vec<PathBuf> {
    let folders = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored")).unwrap();
    folders.map(|entry| entry.unwrap().path()).collect()
}

/// By route. A log or an archive stands there as its size and its hash.
fn recorded(release: &Path, file: &str) -> Answers {
    serde_json::from_slice(&fs::read(release.join(file)).unwrap()).unwrap()
}

/// Where `now` differs from `then`. It may have more fields.
fn differences(place: &str, then: &Value, now: &Value) -> Vec<String> {
    match (then, now) {
        (Value::Object(then), Value::Object(now)) => {
            let field = |(key, then)| match now.get(key) {
                Some(now) => differences(&format!("{place}.{key}"), then, now),
                None => vec![format!("{place}.{key} is gone")],
            };
            then.iter().flat_map(field).collect()
        }
        (Value::Array(then), Value::Array(now)) if then.len() == now.len() => {
            let pairs = then.iter().zip(now).enumerate();
            pairs
                .flat_map(|(at, (then, now))| differences(&format!("{place}[{at}]"), then, now))
                .collect()
        }
        _ if then == now => Vec::new(),
        _ => vec![format!("{place} was {then}, and is {now}")],
    }
}

async fn assert_serves(api: &Api, site: &Path, answers: &Answers) {
    let mut found = Vec::new();
    for (route, then) in answers {
        let answer = api.request(Method::GET, route).bearer_auth("admin").send().await.unwrap();
        let body = answer.error_for_status().unwrap().bytes().await.unwrap();
        let now = if route.ends_with("/log") || route.ends_with("/artifacts") {
            let hash = hex::encode(Sha256::digest(&body));
            json!({"bytes": body.len(), "sha256": hash})
        } else {
            // The repository's address is the configuration's, and so has moved with it.
            let text = str::from_utf8(&body).unwrap().replace(site.to_str().unwrap(), FIRST_SITE);
            serde_json::from_str(&text).unwrap()
        };
        found.extend(differences(route, then, &now));
    }
    assert!(found.is_empty(), "{found:#?}");
}

fn builds(answers: &Answers) -> impl Iterator<Item = &Value> {
    answers.values().filter(|answer| answer["steps"].is_array())
}

#[test]
fn every_release_stored_some_of_everything() {
    assert!(!releases().is_empty());
    for release in releases() {
        let served = recorded(&release, "served.json");
        for (route, list) in
            [("incidents", "incidents"), ("reports", "reports"), ("audit", "entries")]
        {
            assert!(!items(&served[&format!("api/v1/{route}")][list]).is_empty(), "{route}");
        }
        assert!(served.keys().any(|route| route.ends_with("/artifacts")));
        for answers in [served, recorded(&release, "delivered.json")] {
            assert!(answers.keys().any(|route| route.ends_with("/log")));
            assert!(builds(&answers).any(|build| !items(&build["failures"]).is_empty()));
        }
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn every_releases_data_folder_is_served_as_it_was_and_its_journal_is_delivered() {
    for release in releases() {
        println!("{}", release.display());
        let site = tempfile::tempdir().unwrap();
        let packed = zstd::Decoder::new(File::open(release.join("site.tar.zst")).unwrap()).unwrap();
        tar::Archive::new(packed).unpack(&site).unwrap();
        let (served, delivered) =
            (recorded(&release, "served.json"), recorded(&release, "delivered.json"));

        let mut serve = Program::command(site.path(), &["serve", "--listen", "127.0.0.1:0"]);
        serve.env_remove("BUILDWRIGHT_DATABASE");
        let coordinator = Program::spawn(serve);
        let api = Api::new(coordinator.says("serving on ").await);
        assert_serves(&api, site.path(), &served).await;
        for page in builds(&served).map(|build| format!("builds/{}", build["id"])) {
            assert_eq!(api.page(&page).await.0, StatusCode::OK, "{page}");
        }

        let unsent = builds(&delivered).next().unwrap()["id"].as_i64().unwrap();
        assert_eq!(api.build(unsent).await["state"], "running");
        let _worker = Program::start(
            site.path(),
            &["worker", "run", "--dir", "worker", "--coordinator", &api.url],
        );
        api.finished(unsent).await;
        assert_serves(&api, site.path(), &delivered).await;
        let journals = site.path().join("worker/.buildwright/journals");
        eventually("the journal to go", async || match fs::read_dir(&journals).unwrap().next() {
            None => Ok(()),
            Some(left) => Err(format!("{left:?}")),
        })
        .await;

        // It goes on from there, with the stored repository and artifacts.
        let first = &served["api/v1/builds/1"]["commit"];
        let (status, next) =
            api.post("builds", "admin", json!({"builder": "test", "ref": first})).await;
        assert_eq!((status, &next["id"]), (StatusCode::CREATED, &json!(unsent + 1)), "{next}");
        assert_eq!(api.finished(unsent + 1).await["outcome"], "passed");
    }
}
