//! The dashboard, over plain HTTP.

use reqwest::{Method, Response, StatusCode};
use url::Url;

use crate::support::api::{items, step};
use crate::support::browser::assert_in_order;
use crate::support::farm::{Farm, Site};

/// The builder `unit` runs the project's `ci.sh`.
const SCRIPTED: &str =
    "builders: {unit: {triggers: {push: main}, steps: [{name: ci, annotated: sh ../src/ci.sh}]}}";
const COMPILE_ERROR: &str = "seq 2000; echo 'a.c:7:3: error: no luck today'; seq 2000; exit 1";

/// Its first commit has passed.
async fn green_farm() -> Farm {
    let farm = Site::with_files(&[("ci.sh", "true")]).serve_with_worker(SCRIPTED).await;
    assert_eq!(farm.built("unit", &farm.site.first_commit).await["outcome"], "passed");
    farm
}

/// Lands a script, and gives the path of its build's page.
async fn run(farm: &Farm, subject: &str, script: &str) -> String {
    let commit = farm.land(subject, &[("ci.sh", script)]);
    let id = farm.newest("unit", &commit).await["id"].as_i64().unwrap();
    format!("builds/{}", farm.finished(id).await["id"])
}

async fn culprit_found(farm: &Farm) {
    let is_found = |incident: &serde_json::Value| incident["outcome"] == "culprit";
    farm.until("incidents", |list| items(&list["incidents"]).iter().any(is_found).then_some(()))
        .await;
}

async fn page(farm: &Farm, path: &str) -> String {
    let (status, html) = farm.page(path).await;
    assert_eq!(status, StatusCode::OK, "{path}: {html}");
    html
}

/// Each address on the page, as written.
fn links(html: &str) -> Vec<&str> {
    let values = |name| html.split(name).skip(1).map(|rest| rest.split_once('"').unwrap().0);
    values(" href=\"").chain(values(" src=\"")).collect()
}

/// Where the first link that holds `part` leads, from the page at `path`.
async fn link(farm: &Farm, path: &str, part: &str) -> String {
    let html = page(farm, path).await;
    let found = links(&html).into_iter().find(|link| link.contains(part));
    let here = Url::parse(&format!("{}{path}", farm.url)).unwrap();
    let there = here.join(found.unwrap_or_else(|| panic!("no link to {part} in {html}"))).unwrap();
    there.as_str().strip_prefix(&farm.url).unwrap().to_owned()
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_failure_is_one_click_from_home_and_its_log_line_one_more() {
    let farm = green_farm().await;
    let build = run(&farm, "Tempt fate", COMPILE_ERROR).await;

    culprit_found(&farm).await;
    let home = page(&farm, "").await;
    assert_in_order(&home, &["1 builder is broken", "no luck today", "Culprit", "Tempt fate"]);
    assert_eq!(link(&farm, "", "builds/").await, build);
    assert_in_order(
        &page(&farm, &build).await,
        &[
            "Compile error",
            "new</span>",
            "a.c:7",
            "no luck today",
            "Culprit",
            "Reproduce",
            "<h2>Steps",
            "This change broke",
        ],
    );

    let at_line = link(&farm, &build, "?line=").await;
    let (log, place) = at_line.split_once('?').unwrap();
    assert_eq!(place, "line=2001#L2001");
    for path in [log, &at_line] {
        let html = page(&farm, path).await;
        assert_in_order(&html, &[r#"id="L2001" class="failure""#, "autofocus", "no luck today"]);
        assert!(!html.contains(r#"id="L1""#) && !html.contains(r#"id="L4001""#));
    }
    let raw = page(&farm, &link(&farm, log, "api/v1").await).await;
    assert_eq!(raw.lines().count(), 4001);
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_long_log_is_paged_with_no_line_lost() {
    let farm = green_farm().await;
    let script = r#"printf '\033[31ma\033[32mb%.0s' $(seq 300); printf 'end\033[m\n'
printf '<%.0s' $(seq 3000); echo; printf 'xy%.0s' $(seq 1000); echo
seq 1197; printf '1%%\r\033[32mall done\033[0m\n'"#;
    let build = run(&farm, "Count", script).await;
    let number = &step(&farm.get(&build).await, "ci")["number"].to_string();
    let log = format!("{build}/steps/{number}");

    assert!(
        page(&farm, &log).await.contains(r#"<samp><span class="green">all done</span></samp>"#)
    );
    let first = page(&farm, &format!("{log}?from=1&find=x")).await;
    assert_in_order(&first, &["download=", "ababend</samp>", "has the rest", "xyxy</samp>"]);
    let count = |part: &str| first.matches(part).count();
    assert_eq!([count(r#""red">a"#), count("&#60;"), count(r#""found">x"#)], [16, 1000, 32]);
    let second = link(&farm, &format!("{log}?from=1"), "?from=5").await;
    assert_in_order(&page(&farm, &second).await, &["Lines 501–1000 of 1201", "Earlier", "Later"]);
    assert!(page(&farm, &link(&farm, &second, "?end").await).await.contains(r#"id="L1201""#));
    let beyond = page(&farm, &format!("{log}?line={}", u64::MAX)).await;
    assert_in_order(&beyond, &["has no line", r#"id="L1201""#]);
}

#[tokio::test]
#[ignore = "needs git"]
async fn any_range_of_a_log_can_be_downloaded_and_all_of_it_is_searched() {
    let farm = green_farm().await;
    let build = run(&farm, "Count", "seq 400000").await;
    let log = format!("{build}/steps/{}", step(&farm.get(&build).await, "ci")["number"]);
    let raw = format!("api/v1/{log}/log");
    let whole = page(&farm, &raw).await;
    let ask = async |range: String| {
        farm.request(Method::GET, &raw).header("range", range).send().await.unwrap()
    };
    let size = whole.len();
    for (first, last) in [(0, 0), (5, 1_500_000), (2_000_000, 2_000_100), (size - 1, size - 1)] {
        let part = ask(format!("bytes={first}-{last}")).await;
        assert_eq!(part.status(), StatusCode::PARTIAL_CONTENT);
        assert_eq!(part.headers()["content-range"], format!("bytes {first}-{last}/{size}"));
        assert!(part.text().await.unwrap() == whole[first..=last], "{first}-{last}");
    }
    assert_eq!(ask("bytes=-7".into()).await.text().await.unwrap(), "400000\n");
    assert_eq!(ask(format!("bytes={size}-")).await.status(), StatusCode::RANGE_NOT_SATISFIABLE);

    for (query, after) in [("", 0), ("&after=377776", 377_776)] {
        let count = whole.lines().skip(after).filter(|line| line.contains("777")).count();
        let found = page(&farm, &format!("{log}?find=777{query}")).await;
        assert_in_order(&found, &[&format!(">{count} lines match")]);
    }
}

/// Reads an event stream until it has said `wanted`, and gives what it read.
async fn hear(stream: &mut Response, wanted: &str) -> String {
    let mut heard = String::new();
    while !heard.contains(wanted) {
        let chunk =
            stream.chunk().await.unwrap().unwrap_or_else(|| panic!("no {wanted} in {heard}"));
        heard += &String::from_utf8_lossy(&chunk);
    }
    heard
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_reader_who_stops_reading_holds_up_neither_the_build_nor_another_reader() {
    let steps = "[{run: 'echo ready; $GATE; seq -f %0900g 20000; echo last words'}]";
    let farm =
        Site::new().serve_with_worker(&format!("builders: {{unit: {{steps: {steps}}}}}")).await;
    let id = farm.start("unit").await;
    farm.prints(id, "run", "ready").await;
    let path = format!("builds/{id}/steps/{}/events", step(&farm.build(id).await, "run")["number"]);
    let open = async || farm.request(Method::GET, &path).send().await.unwrap();
    let (mut slow, quick) = (open().await, open().await);
    hear(&mut slow, "ready").await;

    farm.site.gate.open(1);
    let heard = quick.text().await.unwrap();
    assert_in_order(&heard[heard.len() - 500..], &["L20002", "last words", "event: end"]);
    assert_eq!(farm.finished(id).await["outcome"], "passed");
    assert!(slow.text().await.unwrap().contains("last words"));
}

#[tokio::test]
#[ignore = "needs git"]
async fn an_incident_shows_its_suspects_and_a_wrong_accusation_stays_on_the_builders_record() {
    let farm = green_farm().await;
    farm.site.repo.commit("The older suspect", &[("notes", "")]);
    let build = run(&farm, "The newer suspect", COMPILE_ERROR).await;
    culprit_found(&farm).await;

    let incident = link(&farm, &build, "incidents/").await;
    let suspects = ["2 suspects", "<svg", "The last pass", "older", "&#60;1%", "newer", "culprit"];
    let timeline = ["Timeline", "failed at", "A probe", "The culprit is found"];
    assert_in_order(&page(&farm, &incident).await, &[&suspects[..], &timeline].concat());
    assert_in_order(
        &page(&farm, "builders/unit").await,
        &["1 accusation, 0 retracted", "Duration"],
    );

    let innocent = farm.site.repo.git(&["rev-parse", "HEAD~"]);
    let culprit = farm.site.repo.git(&["rev-parse", "HEAD"]);
    let html = page(&farm, &format!("commits/project/{innocent}")).await;
    assert_in_order(&html, &["1 excused", "Not this commit: caused by", &culprit, "incident 1"]);
    assert!(!html.contains("1 new"), "{html}");
    assert_in_order(
        &page(&farm, &format!("commits/project/{culprit}")).await,
        &["1 failed", "no luck today", "This commit is the culprit", "incident 1"],
    );

    let correction = serde_json::json!({"outcome": "wrong_blame"});
    assert!(farm.post(&format!("{incident}/correct"), "operator", correction).await.0.is_success());
    assert_in_order(&page(&farm, &incident).await, &["We were wrong", "overruled the search"]);
    assert_in_order(&page(&farm, "builders/unit").await, &["1 accusation, 1 retracted"]);
    let html = page(&farm, &format!("commits/project/{innocent}")).await;
    assert_in_order(&html, &["1 failed", "one of 2 suspects", "incident 1"]);

    // Passes of other code leave the builder broken.
    farm.site.repo.commit("Aside", &[("ci.sh", "true")]);
    farm.site.repo.push("topic");
    for reference in [&farm.site.first_commit, "topic"] {
        farm.start_with(serde_json::json!({"builder": "unit", "ref": reference})).await;
    }
    let (_, retry) = farm.post("builds/1/retry", "operator", serde_json::Value::Null).await;
    assert_eq!(farm.finished(retry["id"].as_i64().unwrap()).await["outcome"], "passed");
    assert_in_order(&page(&farm, "").await, &["1 builder is broken"]);
    for badge in ["badges/unit.svg", "badges/unit.svg?branch=main"] {
        assert_in_order(&page(&farm, badge).await, &["✕ failed"]);
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_side_branch_that_is_built_by_hand_opens_no_incident() {
    let yaml = "builders: {unit: {probes: false, steps: [{run: 'false'}]}}";
    let farm = Site::new().serve_with_worker(yaml).await;
    farm.site.repo.commit("Aside", &[]);
    farm.site.repo.push("topic");
    farm.finished(farm.start_with(serde_json::json!({"builder": "unit", "ref": "topic"})).await)
        .await;
    farm.start("unit").await;

    let branches = |list: &serde_json::Value| {
        let found = Vec::from_iter(items(&list["incidents"]).iter().map(|it| it["branch"].clone()));
        found.contains(&"main".into()).then_some(found)
    };
    assert_eq!(farm.until("incidents", branches).await, ["main"]);
}

#[tokio::test]
#[ignore = "needs git"]
async fn hundreds_of_failures_fit_a_small_page_and_each_can_be_opened() {
    let farm = green_farm().await;
    let script = r#"for n in $(seq 300); do
        echo "FAILED: f$n.o"; echo "f$n.c:1:1: error: no member named 'm$n'"
    done; exit 1"#;
    let build = run(&farm, "Break much", script).await;
    let count = farm.get(&build).await["failures"].as_array().unwrap().len();
    assert!(count > 50, "{count}");

    let html = page(&farm, &build).await;
    assert!(html.len() < 100_000, "{} bytes", html.len());
    let last = page(&farm, &link(&farm, &build, &format!("?failure={count}")).await).await;
    assert_in_order(&last, &[&format!(r#"id="failure-{count}""#), &format!("f{count}.c:1")]);
}

#[tokio::test]
#[ignore = "needs git"]
async fn hostile_text_stays_text_on_every_page() {
    const HOSTILE: &str = r#""><script>alert(1)</script><img src=x>```"#;
    let farm = green_farm().await;
    let script = |exit_code| {
        format!(
            "cat <<'END'\n@@@BUILD_STEP {HOSTILE}@@@\n@@@STEP_TEXT@{HOSTILE}@@@\n\
             @@@STEP_LINK@{HOSTILE}@javascript:alert(1)@@@\n\
             @@@STEP_LINK@safe@https://example.org/{HOSTILE}@@@\n\
             <img>.c:1:1: error: {HOSTILE}\nEND\nexit {exit_code}"
        )
    };
    run(&farm, "Open the step", &script(0)).await;
    let build = run(&farm, HOSTILE, &script(1)).await;

    let log = link(&farm, &build, "?line=").await;
    let refused = ["builders/%3Cscript%3Ealert(1)", "builders/unit?before=%3Cscript%3Ealert(1)"];
    for path in ["", "builders/unit", &build, &log].into_iter().chain(refused) {
        let (_, html) = farm.page(path).await;
        assert!(html.contains("alert(1)"), "{path} leaves the text out: {html}");
        let main = html.split_once("<main").unwrap().1;
        assert!(!html.contains("<script>") && !main.contains("<img"), "{path}: {html}");
        assert!(links(&html).iter().all(|link| !link.contains("javascript")), "{path}: {html}");
    }
    assert!(page(&farm, &build).await.contains(r#"href="https://example.org/%22%3E"#));
}

#[tokio::test]
#[ignore = "needs git"]
async fn every_link_works_under_a_proxys_prefix_and_another_host_name() {
    let farm = green_farm().await;
    farm.reconfigure(&format!("server: {{url: 'https://ci.example.org/lab'}}\n{SCRIPTED}")).await;
    let build = run(&farm, "Tempt fate", "echo 'a.c:7:3: error: no luck today'; exit 1").await;

    let proxy = "https://mirror.example.org/lab/";
    let log = link(&farm, &build, "?line=").await;
    for path in ["", "builders/unit", "incidents/1", &build, &log, "no/such/page/", "builds/99"] {
        let here = Url::parse(&format!("{proxy}{path}")).unwrap();
        for link in links(&farm.page(path).await.1).into_iter().filter(|link| *link != "#main") {
            let there = here.join(link).unwrap();
            let inside = there.as_str().strip_prefix(proxy);
            page(&farm, inside.unwrap_or_else(|| panic!("{path} leads out to {there}"))).await;
        }
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_bad_address_gets_a_page_that_says_what_is_wrong() {
    let farm = green_farm().await;
    for (path, status, says) in [
        ("nowhere", 404, "There is no page at this address"),
        ("builds/first", 404, "<code>builds/ID</code>"),
        ("builds/99", 404, "There is no build 99"),
        ("builds/1/steps/99", 404, "Build 1 has no step 99"),
        ("builders/uint", 404, "There is no builder <code>uint</code>"),
        ("builders/unit?before=x", 400, "<code>before</code> takes a whole number"),
        ("builds/1/steps/1?line=0", 400, "<code>line</code> takes a whole number"),
        ("builds/1/steps/1?find=a%0Ab", 400, "<code>find</code> takes one line"),
        ("builds/1/steps/99/events", 404, "Build 1 has no step 99"),
        ("builds/1/retry", 405, "where a button sends its form"),
        ("sign-out", 405, "where a button sends its form"),
        ("incidents/7", 404, "There is no incident 7"),
        ("builds/1?failure=2", 400, "there is no failure 2"),
    ] {
        let (answer, html) = farm.page(path).await;
        assert_eq!(answer, status, "{path}");
        assert_in_order(&html, &["<!DOCTYPE html>", says]);
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_farm_with_no_worker_says_what_to_do_and_pages_its_waiting_builds() {
    let farm = Site::new().serve("builders: {unit: {steps: [{run: 'true'}]}}").await;
    assert_in_order(
        &page(&farm, "").await,
        &["Nothing has been built", "--with-worker", "buildwright build unit"],
    );

    for _ in 0..51 {
        farm.start("unit").await;
    }
    assert_in_order(
        &page(&farm, "").await,
        &["<b>51</b> waiting", "Waiting for a worker", "The whole queue"],
    );
    assert_in_order(&page(&farm, "builds/1").await, &["refresh", "Waiting for a worker"]);
    let older = page(&farm, &link(&farm, "builders/unit", "?before=").await).await;
    assert!(older.contains("Build #1<") && !older.contains("Build #2<"), "{older}");

    farm.reconfigure("builders: {other: {steps: [{run: 'true'}]}}").await;
    assert_in_order(&page(&farm, "builders/unit").await, &["no longer in the", "Build #51"]);
}
