//! Buildbot's Data API and links. `scripts/rig buildbot` compares the same answers with a real Buildbot's.

use nix::sys::signal::Signal;
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use crate::support::api::{eventually, items, text};
use crate::support::chromium::visit;
use crate::support::farm::{Farm, Site};

/// Never asked for anything: the tests only read where a link leads.
const OLD_SERVER: &str = "http://127.0.0.1:9/old/";

const CONFIG: &str = r#"
workers:
  w: {token_sha256: $TOKEN(w), owners: "@owner", labels: {host: rack-7}}
  absent: {token_sha256: $TOKEN(absent), builders: other}
builders:
  unit:
    tags: [linux, fast]
    triggers: {push: main}
    stages:
      - name: one
        steps: [{run: 'printf "first\n\"größer\"\nlast"'}, {run: sh lint.sh, on_failure: warn}]
      - name: two
        steps: [{name: test, run: sh test.sh}]
  other: {checkout: false, steps: [{name: talk, run: 'printf "whole\nhalf"; $GATE'}]}"#;

async fn data(farm: &Farm, route: &str) -> Value {
    let (status, body) = farm.page(&format!("buildbot/api/v2/{route}")).await;
    assert_eq!(status, StatusCode::OK, "{route}: {body}");
    serde_json::from_str(&body).unwrap()
}

async fn records(farm: &Farm, route: &str) -> Vec<Value> {
    let reply = data(farm, route).await;
    items(reply.as_object().unwrap().iter().find(|(key, _)| *key != "meta").unwrap().1).to_vec()
}

async fn column(farm: &Farm, route: &str, field: &str) -> Value {
    records(farm, route).await.iter().map(|record| record[field].clone()).collect()
}

/// Where a link's part after the `#` leads, from the home page, or else the status.
async fn destination(farm: &Farm, link: &str) -> String {
    let client = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
    let url = format!("{}buildbot/link?to={link}", farm.url);
    let response = client.build().unwrap().get(url).send().await.unwrap();
    match response.headers().get("location") {
        Some(to) => to.to_str().unwrap().trim_start_matches("../").to_owned(),
        None => response.status().as_str().to_owned(),
    }
}

/// A pass, a failure that took in two commits and was probed, a pass with warnings, and a manual build.
async fn clients(site: Site) {
    let farm = site.serve(CONFIG).await;
    let _worker = farm.worker("w").await;
    farm.built("unit", &farm.site.first_commit).await;
    let innocent = farm.site.repo.commit("Explain\n\nAt length.", &[("README", "More.\n")]);
    let culprit = farm.land("Break", &[("test.sh", "echo 'a.c:1:1: error: no'; exit 1")]);
    farm.until("incidents", |list| (list["incidents"][0]["culprit"] == culprit).then_some(()))
        .await;
    let mended = farm.land("Mend", &[("test.sh", "true"), ("lint.sh", "exit 1")]);
    let third = farm.built("unit", &mended).await["number"].as_i64().unwrap();
    assert!(third > 3, "probes have taken numbers");
    let manual = farm.start("unit").await;
    farm.finished(manual).await;

    // The sanitizers' dashboard, and their boot script.
    let newest = "builders/unit/builds?limit=40&order=-number&property=reason";
    assert_eq!(column(&farm, newest, "number").await, json!([third + 1, third, 2, 1]));
    assert_eq!(column(&farm, newest, "results").await, json!([1, 1, 2, 0]));
    let forced = json!({"reason": ["force build", "Force Build Form"]});
    assert_eq!(column(&farm, newest, "properties").await, json!([forced, {}, {}, {}]));
    let worker = &records(&farm, "workers/w").await[0];
    assert_eq!(worker["connected_to"], json!([{"masterid": 1}]));
    assert_eq!(worker["workerinfo"]["host"], "rack-7");
    assert_eq!(column(&farm, "workers/absent/builders", "name").await, json!(["other"]));

    // The importers.
    let id = &records(&farm, "builders?tags__contains=fast").await[0]["builderid"];
    let page =
        data(&farm, &format!("builders/{id}/builds?number__gt=1&limit=1&order=number")).await;
    let failed = &page["builds"][0];
    assert_eq!(page["meta"], json!({"total": 1}));
    let (started, ended) = (failed["started_at"].as_i64().unwrap(), &failed["complete_at"]);
    assert!(
        (jiff::Timestamp::now().as_second() - started) < 3600 && ended.as_i64() >= Some(started)
    );
    let expected = json!({
        "buildid": 2, "number": 2, "builderid": id, "buildrequestid": 2, "workerid": worker["workerid"], "masterid": 1,
        "started_at": started, "complete": true, "complete_at": ended, "locks_duration_s": 0, "results": 2,
        "state_string": "failed test (failure)", "properties": {},
    });
    assert_eq!(*failed, expected);
    assert_eq!(records(&farm, "builds?buildid__gt=1&buildid__le=2").await, [expected]);
    let requests = "buildrequests?buildrequestid__gt=1&buildrequestid__le=999";
    assert_eq!(column(&farm, requests, "buildsetid").await, json!([2, manual - 1, manual]));
    let buildset = &records(&farm, "buildsets?bsid__gt=1&bsid__le=2").await[0];
    assert_eq!(buildset["sourcestamps"][0]["revision"], culprit);

    for (query, numbers) in [
        ("results__ne=1&order=-results", json!([2, 1])),
        ("number=1&number=2&offset=1", json!([2])),
        ("complete=false", json!([])),
        ("complete=yes&order=-complete_at&limit=1", json!([third + 1])),
        ("workerid__ne=0&masterid=1&number__notin=1&limit=1", json!([2])),
        (&format!("number=2&started_at={started}&started_at__le={started}"), json!([2])),
        (&format!("number=2&started_at__gt={started}"), json!([])),
        ("complete_at__gt=0&order=complete&order=-number&limit=1", json!([third + 1])),
        ("complete_at__gt=9223372036854775807", json!([])),
    ] {
        assert_eq!(column(&farm, &format!("builds?{query}"), "number").await, numbers, "{query}");
    }
    let narrow = json!({"builds": [{"complete": true}], "meta": {"total": 1}});
    assert_eq!(data(&farm, "builds?field=complete&complete=1&limit=1").await, narrow);
    assert_eq!(records(&farm, "builds/2/properties").await[0]["got_revision"][0], culprit);

    assert_eq!(column(&farm, "builds/2/changes", "revision").await, json!([culprit, innocent]));
    let change = &records(&farm, "changes?comments__contains=length").await[0];
    assert_eq!(change["comments"], "Explain\n\nAt length.");
    assert_eq!((&change["files"], &change["parent_changeids"]), (&json!(["README"]), &json!([1])));
    assert!(records(&farm, "changes?comments__contains=%25&author='%20OR%20''='").await.is_empty());
    assert_eq!(column(&farm, "changes/3/builds", "number").await, json!([2]));

    let steps = "builders/unit/builds/2/steps?name__contains=-";
    assert_eq!(column(&farm, steps, "name").await, json!(["one-run", "one-run 2", "two-test"]));
    assert_eq!(column(&farm, steps, "results").await, json!([0, 0, 2]));
    assert_eq!(column(&farm, "builds/3/steps/one-run%202", "results").await, json!([2]));
    assert_eq!(column(&farm, "builds/2/steps/0", "name").await, json!(["checkout"]));
    let log = &records(&farm, "builds/2/steps/one-run/logs").await[0];
    assert_eq!((&log["slug"], &log["num_lines"]), (&json!("stdio"), &json!(3)));
    let log = format!("logs/{}", log["logid"]);
    let lines = async |query| column(&farm, &format!("{log}/contents?{query}"), "content").await;
    assert_eq!(lines("").await, json!(["ofirst\no\"größer\"\nolast\n"]));
    assert_eq!(lines("offset=1&limit=1").await, json!(["o\"größer\"\n"]));
    assert_eq!(
        farm.page(&format!("buildbot/api/v2/{log}/raw")).await.1,
        "Builder: unit\nBuild number: 2\nWorker name: w\nfirst\n\"größer\"\nlast"
    );
}

fn project() -> Site {
    Site::with_files(&[("lint.sh", "true"), ("test.sh", "true")])
}

#[tokio::test]
#[ignore = "needs git"]
async fn the_clients_of_llvms_buildbot_get_what_they_ask_for() {
    clients(project()).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_clients_get_the_same_and_numbers_go_on_with_postgres() {
    clients(project().on_postgres().await).await;
    numbering(Site::new().on_postgres().await).await;
    correcting(Site::new().on_postgres().await).await;
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_build_that_waits_is_only_a_request_and_no_cursor_passes_it() {
    let farm = Site::new().serve(&CONFIG.replace("triggers: {push: main}", "")).await;
    let _worker = farm.worker("w").await;
    let waiting = farm.start_with(json!({"builder": "other", "worker": "absent"})).await;
    farm.start("other").await;
    eventually("half a line", async || {
        let (_, log) = farm.page("buildbot/api/v2/builds/1/steps/talk/logs/stdio/raw").await;
        if log.ends_with("half") { Ok(()) } else { Err(log) }
    })
    .await;

    assert_eq!(
        column(&farm, "buildrequests?claimed=false", "buildrequestid").await,
        json!([waiting])
    );
    assert_eq!(column(&farm, "buildsets?complete=false", "results").await, json!([-1, -1]));
    assert_eq!(column(&farm, "builders/other/builds?complete=false", "number").await, json!([2]));
    assert_eq!(column(&farm, "builds/1", "results").await, json!([null]));
    let so_far = column(&farm, "builds/1/steps/talk/logs/stdio/contents", "content").await;
    assert_eq!(so_far, json!(["owhole\n"]));
    assert_eq!(farm.page("api/v2/builders").await, farm.page("buildbot/api/v2/builders").await);
    let cursor = "builders/other/builds?number__gt=0";
    let held = json!({"builds": [], "meta": {"total": 0, "waiting_number": 1}});
    assert_eq!(data(&farm, cursor).await, held);

    farm.site.gate.open(2);
    let _late = farm.worker("absent").await;
    farm.finished(waiting).await;
    assert_eq!(column(&farm, "builds?buildid__gt=1", "number").await, json!([1]));
    assert_eq!(column(&farm, &format!("{cursor}&order=number"), "buildid").await, json!([2, 1]));

    for (route, status, words) in [
        ("builds/9", 404, "nothing at"),
        ("schedulers", 404, "no route"),
        ("builds?limit=-1", 400, "whole number"),
        ("builds?order=numbr", 400, "did you mean `number`"),
        ("builds?number=one", 400, "`one`"),
        ("builds?field=number&order=buildid", 400, "field=buildid"),
        ("builds/1?number=1", 400, "no filter"),
    ] {
        let (got, body) = farm.page(&format!("buildbot/api/v2/{route}")).await;
        let error: Value = serde_json::from_str(&body).unwrap();
        assert!(got == status && text(&error["error"]).contains(words), "{route}: {got} {body}");
    }
    let stop = farm.request(Method::POST, "buildbot/api/v2/builds/1");
    let refusal =
        stop.json(&json!({"jsonrpc": "2.0", "id": 1, "method": "stop"})).send().await.unwrap();
    assert_eq!(refusal.status(), StatusCode::METHOD_NOT_ALLOWED);
    assert!(
        text(&refusal.json::<Value>().await.unwrap()["error"]["message"]).contains("read-only")
    );

    farm.reconfigure(&format!("{CONFIG}\nserver: {{read: signed_in}}")).await;
    for path in ["api/v2/builders", "buildbot/api/v2/builders", "buildbot/link?to=builders/other"] {
        assert_eq!(farm.page(path).await.0, StatusCode::UNAUTHORIZED);
    }
    let request = farm.request(Method::GET, "buildbot/api/v2/builders").bearer_auth("viewer");
    assert_eq!(request.send().await.unwrap().status(), StatusCode::OK);
}

fn moving(name: &str, claim: &str) -> String {
    format!(
        "server: {{buildbot: '{OLD_SERVER}'}}
builders: {{{name}: {{checkout: false, steps: [{{run: echo hello}}], {claim}}}}}"
    )
}

/// A builder goes from its trial to Buildbot's numbers, is found to have started too low, and is renamed.
async fn numbering(site: Site) {
    let mut farm = site.serve_with_worker(&moving("unit", "notify: owners")).await;
    let build = async |farm: &Farm, name| {
        let build = farm.finished(farm.start(name).await).await;
        (build["number"].as_i64().unwrap(), format!("builds/{}", build["id"]))
    };
    let theirs = |link| format!("{OLD_SERVER}#/{link}");
    let (_, on_trial) = build(&farm, "unit").await;
    for link in ["builders/1/builds/1", "builders/unit/builds/1", "workers/1"] {
        assert_eq!(destination(&farm, link).await, theirs(link));
    }

    farm.reconfigure(&moving("unit", "buildbot: {id: 42, last_build: 900}")).await;
    let (number, early) = build(&farm, "unit").await;
    assert_eq!((number, &destination(&farm, "builders/42/builds/901").await), (901, &early));

    farm.reconfigure(&moving("unit", "buildbot: {id: 42, last_build: 905}")).await;
    let (number, ours) = build(&farm, "unit").await;
    assert_eq!((number, &destination(&farm, "/builders/unit/builds/906").await), (906, &ours));

    farm.stop_coordinator(Signal::SIGTERM).await;
    farm.site.configure(&moving("renamed", "buildbot: {id: 42, last_build: 905}"));
    farm.resume_coordinator().await;
    assert_eq!(build(&farm, "renamed").await.0, 907);
    for (link, place) in [
        ("builders/42/builds/906", ours.clone()),
        ("builders/42/builds/906/steps/run/logs/stdio", format!("{ours}/steps/1")),
        ("builders/42/builds/906/steps/0", format!("{ours}/steps/1")),
        ("builders/42", "builders/renamed".into()),
        ("builders/1000001/builds/1", on_trial),
        ("builders/1000001/builds/901", early),
        ("builders/42/builds/901", theirs("builders/42/builds/901")),
        ("builders/renamed/builds/1", theirs("builders/renamed/builds/1")),
        ("builders/42/builds/999", "404".into()),
    ] {
        assert_eq!(destination(&farm, link).await, place, "{link}");
    }
    assert_eq!(column(&farm, "builds", "builderid").await, json!([1_000_001, 1_000_001, 42, 42]));
    assert_eq!(column(&farm, "builds", "buildid").await, json!([1, 2, 3, 4]));
    assert_eq!(column(&farm, "builders", "name").await, json!(["renamed", "unit"]));
    assert_eq!(column(&farm, "builders", "masterids").await, json!([[1], []]));
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_builder_goes_on_from_buildbots_numbers_and_no_old_link_opens_another_build() {
    numbering(Site::new()).await;
}

/// An id goes to the builder that it was meant for, two are swapped, and a build is pruned.
async fn correcting(site: Site) {
    let yaml = |server: &str, gated: &str, pooled: &str| {
        let rest = "checkout: false, steps: [{run: 'true'}]";
        format!(
            "server: {{buildbot: '{OLD_SERVER}', {server}}}
builders: {{pooled: {{{rest}, {pooled}}}, gated: {{{rest}, {gated}}}}}"
        )
    };
    let claim = |id, last| format!("buildbot: {{id: {id}, last_build: {last}}}");
    let farm = site.serve_with_worker(&yaml("", &claim(43, 100), "")).await;
    let build = async |name| farm.finished(farm.start(name).await).await;
    let numbers =
        async |builder| column(&farm, &format!("builders/{builder}/builds"), "number").await;
    let gated = format!("builds/{}", build("gated").await["id"]);

    farm.reconfigure(&yaml("", &claim(44, 100), &claim(43, 50))).await;
    assert_eq!(build("pooled").await["number"], 51);
    assert_eq!([numbers("gated").await, numbers("43").await], [json!([101]), json!([51])]);
    for (link, place) in [
        ("builders/44/builds/101", gated.as_str()),
        ("builders/pooled/builds/101", "404"),
        ("builders/1000002", "builders/gated"),
    ] {
        assert_eq!(destination(&farm, link).await, place, "{link}");
    }

    farm.reconfigure(&yaml("keep: {builds: 1ms}", &claim(43, 100), &claim(44, 50))).await;
    assert_eq!([numbers("43").await, numbers("44").await], [json!([101]), json!([51])]);
    assert_eq!(build("pooled").await["number"], 52);
    eventually("the pruning", async || {
        let place = destination(&farm, "builders/44/builds/51").await;
        if place == "410" { Ok(()) } else { Err(place) }
    })
    .await;
    assert_eq!(destination(&farm, "builders/44/builds/53").await, "404");
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_corrected_id_takes_neither_builds_nor_numbers_to_another_builder() {
    correcting(Site::new()).await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn chromium_follows_a_link_in_buildbots_form_even_through_the_sign_in() {
    let config = "server: {read: signed_in}
builders: {unit: {checkout: false, steps: [{run: 'true'}], buildbot: {id: 42, last_build: 900}}}";
    let farm = Site::new().serve(config).await;
    let build = format!("builds/{}", farm.start("unit").await);
    let links = json!([
        ["buildbot/#/builders/42/builds/901", build],
        ["#/builders/unit/builds/901/steps/3", build],
        ["buildbot#builders/42", "builders/unit"],
    ]);
    visit("old_links", json!({"url": farm.url, "links": links})).await;
}
