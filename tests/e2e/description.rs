//! `/api/v1/openapi.json`, and that the API does as it says.

use std::fs;

use regex::Regex;
use reqwest::StatusCode;
use serde_json::json;
use tokio::process::Command;

use crate::support::call::stdout;
use crate::support::farm::Site;
use crate::support::pulls::Review;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

#[tokio::test]
#[ignore = "needs git"]
async fn every_route_is_described_but_the_workers_own() {
    let farm = Site::new().serve("server: {url: 'https://ci.example.org/ci'}").await;
    let description = farm.get("openapi.json").await;
    assert_eq!(description["servers"], json!([{"url": "/ci"}]));
    let start = &description["paths"]["/api/v1/builds"]["post"];
    assert_eq!(start["security"], json!([{"token": []}]));
    assert!(start["responses"]["201"].to_string().contains("BuildDetail"), "{start}");

    let text = description.to_string();
    for reference in Regex::new(r##""\$ref":"#([^"]*)""##).unwrap().captures_iter(&text) {
        assert!(description.pointer(&reference[1]).is_some(), "{}", &reference[1]);
    }

    // A route that is added past the description has its path written out.
    let sources = glob::glob(&format!("{}/web/src/**/*.rs", glob::Pattern::escape(ROOT))).unwrap();
    let sources = String::from_iter(sources.map(|path| fs::read_to_string(path.unwrap()).unwrap()));
    let route = Regex::new(r#"\.route\(\s*"(?:/api)?/v1([^"]*)""#).unwrap();
    let mut others = Vec::from_iter(route.captures_iter(&sources).map(|found| found[1].to_owned()));
    others.sort();
    let expected = [
        "/openapi.json",
        "/workers/{name}/builds/{id}/artifacts",
        "/workers/{name}/connect",
        "/workers/{name}/repositories/{repository}/git-upload-pack",
        "/workers/{name}/repositories/{repository}/info/refs",
    ];
    assert_eq!(others, expected);
}

/// `BUILDWRIGHT_TEST_SCHEMATHESIS` holds other flags, such as `--seed 1 --max-examples 200`.
#[tokio::test]
#[ignore = "needs git and schemathesis"]
async fn schemathesis_finds_no_answer_that_the_description_does_not_allow() {
    let mut site = Site::with_files(&[("result", "PASS: P :: a.test (1 of 1)\n")]);
    if std::env::var_os("BUILDWRIGHT_TEST_POSTGRES").is_some() {
        // It takes less than SQLite does: no NUL in a text, for one.
        site = site.on_postgres().await;
    }
    let yaml = "
        workers: {w: {token_sha256: $TOKEN(w), pull_requests: all}, away: {token_sha256: $TOKEN(away)}}
        builders:
          b:
            triggers: {push: main, pull_request: main}
            artifacts: src/result
            steps: {run: 'cat result; grep -q PASS result', on_failure: continue}
          waits: {triggers: {push: main}, needs: {worker: away}, steps: {run: exit}}";
    let review = Review::start(site, yaml).await;
    let _worker = review.worker("w").await;
    let passed = review.built("b", &review.site.first_commit).await;
    let failing = [("result", "FAIL: P :: a.test (1 of 1)\n")];
    let head = review.open(1, "contributor", &failing);
    review.built("b", &head).await;
    let culprit = review.land("Break it", &failing);
    review.until("incidents", |list| list["incidents"][0]["culprit"].as_str().map(drop)).await;
    let failed = review.built("b", &culprit).await;
    assert_eq!(review.post("workers/away/pause", "admin", json!(null)).await.0, StatusCode::OK);

    // Chance would seldom put one just where it reaches the database.
    let with_nul = "search?q=a%00 tests/history?name=a%00 console?branch=a%00 console?from=a%00 \
                    console?tag=a%00 commits/project/a%00 workers/a%00 incidents?builder=a%00";
    for route in with_nul.split(' ') {
        let (status, text) = review.page(&format!("api/v1/{route}")).await;
        assert!(!status.is_server_error(), "{route}: {text}");
    }
    let bodies = [
        ("builds", json!({"builder": "b", "ref": "a\0"})),
        ("incidents/1/correct", json!({"culprit": "a\0"})),
        ("incidents/1/correct", json!({"bug": "https://example.org/a\0b"})),
    ];
    for (route, body) in bodies {
        let (status, answer) = review.post(route, "admin", body).await;
        assert!(!status.is_server_error(), "{route}: {answer}");
    }

    // Most requests should name something that exists, or they would only ever get a 404.
    let names = json!({
        "id": [1, passed["id"], failed["id"]],
        "number": [1, 2],
        "name": ["w", "away", "P :: a.test"],
        "repository": ["project"],
        "hash": [culprit],
        "builder": ["b", "waits"],
        "q": ["a.test", "1", "w", "b", culprit],
    });
    let mut settings = include_str!("description/schemathesis.toml").to_owned();
    for (name, values) in names.as_object().unwrap() {
        settings += &format!(
            "[dictionaries.{name}]\nvalues = {values}\n\
             [parameters.{name}]\ndictionary = '{name}'\nprobability = 0.7\n"
        );
    }
    fs::write(review.site.dir().join("schemathesis.toml"), settings).unwrap();

    let more = std::env::var("BUILDWRIGHT_TEST_SCHEMATHESIS");
    let more = more.as_deref().unwrap_or("--phases coverage,fuzzing");
    let mut command = Command::new("schemathesis");
    command
        .args(["run", &format!("{}api/v1/openapi.json", review.url)])
        .args(more.split_whitespace());
    command.current_dir(review.site.dir()).env("no_proxy", "*").kill_on_drop(true);
    println!("{}", stdout(&command.output().await.unwrap(), 0));
}
