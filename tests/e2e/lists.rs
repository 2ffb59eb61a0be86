//! The console, and the pages of commits, pull requests, workers, tests and the queue; search and badges.

use serde_json::{Value, json};
use url::form_urlencoded::byte_serialize;

use crate::support::api::{Api, items, text};
use crate::support::browser::assert_in_order;
use crate::support::farm::Site;
use crate::support::pulls::Review;
use crate::support::suite::fails;

const HOSTILE: &str = r#""><img src=x onerror=alert(1)>"#;

/// Checks that the page has these parts in this order, and that no hostile text has become markup.
async fn reads(farm: &Api, path: &str, parts: &[&str]) -> String {
    let (status, html) = farm.page(path).await;
    assert_eq!(status, 200, "{path}: {html}");
    assert!(!html.contains("<img src=x"), "{path}: {html}");
    assert_in_order(&html, parts);
    html
}

fn encoded(text: &str) -> String {
    byte_serialize(text.as_bytes()).collect()
}

/// Where a search leads, with no prefix.
async fn search(farm: &Api, wanted: &str) -> String {
    let request = farm.request(reqwest::Method::GET, &format!("search?q={}", encoded(wanted)));
    let response = request.send().await.unwrap().error_for_status().unwrap();
    response.url().as_str().strip_prefix(&farm.url).unwrap().to_owned()
}

/// Each as `builder: outcome, state or gap`.
fn results(page: &Value) -> Vec<String> {
    let line = |result: &Value| {
        let words = [&result["build"]["outcome"], &result["build"]["state"], &result["gap"]];
        format!(
            "{}: {}",
            text(&result["builder"]),
            words.into_iter().find_map(Value::as_str).unwrap()
        )
    };
    items(&page["results"]).iter().map(line).collect()
}

/// Those of the console's first column, as `rows status`.
fn boxes(console: &Value) -> Vec<String> {
    let line = |span: &Value| {
        format!("{} {}", span["rows"], span["build"]["status"].as_str().unwrap_or("-"))
    };
    items(&console["groups"][0]["builders"][0]["boxes"]).iter().map(line).collect()
}

async fn batches(site: Site) {
    let yaml = format!(
        "workers: {{w: {{token_sha256: $TOKEN(w), labels: {{gpu_vendor: amd, gpu_arch: '{HOSTILE}'}}}}}}
builders:
  slow: {{tags: ['{HOSTILE}'], triggers: {{push: main}}, needs: {{gpus: 1}}, steps: [{{run: '$GATE'}}]}}
  docs: {{triggers: {{push: main, paths: docs/**}}, steps: [{{run: 'true'}}]}}
  yearly: {{triggers: {{cron: {{at: '0 0 29 2 *'}}}}, steps: [{{run: 'true'}}]}}
  asked: {{steps: [{{run: 'true'}}]}}"
    );
    let farm = site.serve(&yaml).await;
    let _worker = farm.worker("w").await;
    reads(&farm, "badges/slow.svg", &["<svg", "slow: no result"]).await;
    farm.site.gate.open(1);
    farm.built("slow", &farm.site.first_commit).await;
    farm.built("docs", &farm.site.first_commit).await;

    let running = farm.build_of("slow", &farm.land("Runs", &[("a", "")])).await;
    farm.until(&format!("builds/{running}"), |it| (it["state"] == "running").then_some(())).await;
    let middle = farm.site.repo.commit(HOSTILE, &[("b", "")]);
    let last = farm.land("Ends the batch", &[("c", "")]);
    let batch = farm.build_of("slow", &last).await;

    let route = format!("commits/project/{middle}");
    let waiting = farm.get(&route).await;
    assert_eq!(
        results(&waiting),
        ["asked: triggers", "docs: paths", "slow: queued", "yearly: schedule"]
    );
    let slow = &waiting["results"][2];
    assert!(slow["build"]["id"] == batch && slow["expected_start"].is_string(), "{slow}");
    let parts = ["alert(1)", "Still to come", &last[..7], "result ", "yearly", "none of the paths"];
    reads(&farm, &route, &parts).await;
    assert_eq!(search(&farm, &middle[..9].to_uppercase()).await, route);

    assert_eq!(boxes(&farm.get("console").await), ["2 queued", "1 running", "1 passed"]);
    let older = farm.get(&format!("console?from={middle}&limit=2")).await;
    assert_eq!(boxes(&older), ["1 queued", "1 running"], "the batch ends above the page");
    assert_eq!(older["next"], farm.site.first_commit);
    let tagged = format!("console?tag={}&limit=2", encoded(HOSTILE));
    let html =
        reads(&farm, &tagged, &["1 builder", r#"rowspan="2"><a class="queued""#, "?tag=%22"]).await;
    assert!(!html.contains("builders/docs"), "{html}");

    let queue = farm.get("queue").await;
    assert_eq!(
        (&queue["queued"][0]["id"], &queue["running"][0]["id"]),
        (&json!(batch), &json!(running))
    );
    reads(&farm, "queue?builder=slow", &["1 waiting", "Waiting for a free slot on w", "workers/w"])
        .await;
    let worker = farm.get("workers/w").await;
    assert_eq!(
        (&worker["devices"][0]["build"], items(&worker["recent"]).len()),
        (&json!(running), 3)
    );
    assert!(worker["utilisation"]["hours"][23].as_f64().unwrap() > 0.0, "{worker}");
    farm.post("workers/w/pause", "admin", Value::Null).await;
    reads(&farm, "workers/w", &["Paused by token admin.", "alert(1)", "in use"]).await;
    reads(&farm, "workers", &["1 paused", "workers/w"]).await;
    farm.post("workers/w/resume", "admin", Value::Null).await;

    farm.site.gate.open(2);
    farm.finished(batch).await;
    reads(&farm, &route, &["1 passed", &format!("builds/{batch}")]).await;
    reads(&farm, "badges/slow.svg?branch=main", &["✓ passed"]).await;
    reads(&farm, "badges/slow.svg?branch=other", &["no result"]).await;

    // A commit that a merge brings in is tested with that merge.
    let side = farm.site.repo.commit_on(&middle, &[("d", "")]);
    farm.site.repo.git(&["merge", "--quiet", "--no-ff", "--no-edit", &side]);
    farm.site.repo.push("main");
    let merge = farm.build_of("slow", &farm.site.repo.git(&["rev-parse", "HEAD"])).await;
    assert_eq!(
        farm.get(&format!("commits/project/{side}")).await["results"][2]["build"]["id"],
        merge
    );

    for (path, status, says) in [
        (&format!("commits/project/{}", encoded(HOSTILE))[..], 404, "has no commit"),
        ("commits/project/0000000", 404, "has no commit"),
        ("commits/other/0000000", 404, "There is no repository"),
        ("pulls/project/7", 404, "No pull request 7"),
        ("workers/x", 404, "There is no worker"),
        ("console?branch=%00", 404, "No builder watches a branch"),
        ("console?tag=x", 404, "has the tag"),
        ("console?limit=101", 400, "from 1 to 100"),
        ("queue?builder=x", 404, "There is no builder"),
        ("incidents?builder=x", 404, "There is no builder"),
        ("tests/history", 400, "full name"),
        ("tests/history?name=%00", 404, "has failed or flaked"),
        (&format!("search?q={}", "x".repeat(1_001)), 400, "1000 characters"),
    ] {
        for path in [path, &format!("api/v1/{path}")] {
            let (answer, body) = farm.page(path).await;
            assert!(answer == status && body.contains(says), "{path}: {answer} {body}");
        }
    }
}

async fn flakes(site: Site) {
    let yaml = format!(
        "workers: {{w: {{token_sha256: $TOKEN(w), pull_requests: all}}}}
builders:
  unit: {{env: {}, triggers: {{push: main, pull_request: main}}, steps: [{{lit: test}}]}}
  docs: {{triggers: {{pull_request: main, paths: docs/**}}, steps: [{{run: 'true'}}]}}",
        site.dice()
    );
    site.load("retried", "F");
    let review = Review::start(site, &yaml).await;
    let _worker = review.worker("w").await;
    let main = review.built("unit", &review.site.first_commit).await;

    review.site.load("dice", "F");
    let lucky = review.open(1, "maintainer", &[("README", "")]);
    review.summary_is(&lucky, "success").await;
    let file = "test/<img src=x onerror=alert(1)>.test";
    let guilty = review.open(2, "maintainer", &[(file, &fails("100 <img src=x> are wrong"))]);
    review.summary_is(&guilty, "failure").await;

    // The reruns that passed are probes, so the builder's result is still the failure.
    assert_eq!(results(&review.get("pulls/project/1").await), ["docs: paths", "unit: failed"]);
    assert_eq!(results(&review.get(&format!("commits/project/{lucky}")).await), ["unit: failed"]);
    reads(&review, "pulls/project/1", &["Change 1", "not because of this change", "1 flaky"]).await;
    reads(&review, "pulls/project/2", &["Failed on unit", "1 new", "alert(1)", "are wrong"]).await;
    reads(&review, "badges/unit.svg", &["✓ passed"]).await;

    let rate = |it: &Value| format!("{}: {} of {}", text(&it["name"]), it["flakes"], it["builds"]);
    let rates = Vec::from_iter(items(&review.get("tests").await["tests"]).iter().map(rate));
    assert_eq!(rates, ["Suite :: dice.test: 1 of 3", "Suite :: retried.test: 1 of 3"]);
    reads(&review, "tests", &["dice.test", "1 of 3 builds", "33%"]).await;

    let route = |test: &str| format!("tests/history?name={}", encoded(&format!("Suite :: {test}")));
    let dice = review.get(&route("dice.test")).await;
    let [run] = items(&dice["history"]) else { panic!("{dice}") };
    assert_eq!((&run["failure"]["verdict"], &dice["flakes"]), (&json!("flaky"), &json!(1)));
    assert!(items(&run["reruns"]).iter().any(|rerun| rerun["passed"] == true), "{run}");
    reads(&review, &route("dice.test"), &["pulls/project/1", "out of luck", "✓ passed"]).await;
    let retried = &review.get(&route("retried.test")).await["history"][0];
    assert_eq!((&retried["build"]["id"], &retried["failure"]), (&main["id"], &Value::Null));
    reads(&review, &route(&file[5..]), &["alert(1)", "has not flaked", "✕ failed"]).await;

    let broken = review.newest("unit", &guilty).await;
    let failure = format!("builds/{}?failure=1", broken["id"]);
    let html = reads(&review, &failure, &["Tested on top of"]).await;
    assert!(html.contains("✓</span> base") && html.contains("✕</span> rerun"), "{html}");
    for (wanted, leads_to) in [
        ("#2", "pulls/project/2"),
        (" 2 ", "search?"),
        ("Unit #1", &format!("builds/{}", main["id"])),
        (&broken["id"].to_string(), &format!("builds/{}", broken["id"])),
        ("unit #999", "search?"),
        ("https://github.com/acme/compiler/pull/1/files", "pulls/project/1"),
        ("https://github.com/other/compiler/pull/1", "search?"),
        ("UNIT", "builders/unit"),
        ("w", "workers/w"),
        ("retried.t", "tests/history?name=Suite"),
        ("src=x> ARE wrong", &failure),
        ("100%wrong", "search?"),
    ] {
        let place = search(&review, wanted).await;
        assert!(place.starts_with(leads_to), "{wanted} leads to {place}");
    }
    reads(&review, "search?q=2", &["pulls/project/2", "builds/2"]).await;
    reads(&review, "search?q=%3Cimg", &["Test", "alert(1)", "Failure", "are wrong"]).await;
}

fn suite() -> Site {
    Site::with_suite(&[("test/retried.test", "ALLOW_RETRIES: 1\nRUN: sh %S/roll.sh retried\n")])
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_commit_has_the_result_of_its_batch_or_says_when_or_why_never() {
    batches(Site::new()).await;
}

#[tokio::test]
#[ignore = "needs git and PostgreSQL"]
async fn a_commit_has_the_result_of_its_batch_on_postgres() {
    batches(Site::new().on_postgres().await).await;
}

#[tokio::test]
#[ignore = "needs git and lit"]
async fn a_flake_is_kept_in_its_tests_history_and_search_finds_everything() {
    flakes(suite()).await;
}

#[tokio::test]
#[ignore = "needs git, lit and PostgreSQL"]
async fn a_flake_is_kept_in_its_tests_history_on_postgres() {
    flakes(suite().on_postgres().await).await;
}

#[tokio::test]
#[ignore = "needs git"]
async fn the_console_of_200_builders_is_small_and_reaches_every_one() {
    let builder = |n| {
        let keys = "batch: false, triggers: {push: main}, steps: [{run: 'true'}]";
        format!("  clang-{n}: {{tags: [t{}], {keys}}}\n", n % 4)
    };
    let farm = Site::new()
        .serve(&format!("builders:\n{}", String::from_iter((0..200).map(builder))))
        .await;
    farm.build_of("clang-199", &farm.site.first_commit).await;
    farm.site.repo.commit("One", &[]);
    farm.build_of("clang-199", &farm.land("Two", &[])).await;

    let html =
        reads(&farm, "console", &["200 builders", "?tag=t3", "50 in all", "50 queued"]).await;
    assert!(html.len() < 15_000, "{} bytes", html.len());
    reads(&farm, "console?tag=t3", &["builders/clang-3", "?tag=t3&#38;skip=40"]).await;
    reads(&farm, "console?tag=t3&skip=40", &["builders/clang-199"]).await;
    reads(&farm, "console?broken=true", &["0 builders"]).await;
    reads(&farm, "queue", &["600 waiting", "500 more wait"]).await;
}
