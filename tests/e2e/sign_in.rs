//! Sessions, the forms and a private dashboard, from both sides of each guard.

mod forges;

use nix::sys::signal::Signal;
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::api::{eventually, items, step, text};
use crate::support::browser::{Browser, Page};
use crate::support::farm::{Farm, Site};
use crate::support::program::PATIENCE;

const FLEET: &str = "
workers: {gpu: {token_sha256: $TOKEN(gpu), owners: '@Lab'}, cpu: {token_sha256: $TOKEN(cpu)}}
builders: {b: {artifacts: '*/*.html', steps: [{run: 'echo \"<script>\" | tee page.html'}]}}";
const SESSION: &str = "buildwright-session";

async fn with_token(farm: &Farm, token: &str) -> Browser {
    let mut browser = Browser::new(&farm.url);
    browser.press("sign-in", "sign-in", &[("token", token)]).await.assert(200, "Sign out");
    browser
}

/// What the API answers to the browser's cookie.
async fn api_status(browser: &Browser, method: Method, route: &str, csrf: &str) -> u16 {
    let request = browser.request(method, &format!("api/v1/{route}")).header("x-csrf-token", csrf);
    let body = if route == "builds" { r#"{"builder": "b"}"# } else { "" };
    request.body(body).send().await.unwrap().status().as_u16()
}

async fn csrf(browser: &mut Browser) -> String {
    browser.open("").await.form("sign-out").fields["csrf"].clone()
}

/// Oldest first, a line for each entry.
async fn trail(farm: &Farm) -> Vec<String> {
    let request = farm.request(Method::GET, "api/v1/audit").bearer_auth("operator");
    let list: Value = request.send().await.unwrap().json().await.unwrap();
    let line = |entry: &Value| {
        let fields = ["actor", "via", "action", "target", "detail", "refusal"];
        fields.iter().filter_map(|name| entry[name].as_str()).collect::<Vec<_>>().join(" | ")
    };
    items(&list["entries"]).iter().rev().map(line).collect()
}

#[tokio::test]
#[ignore = "needs git"]
async fn each_form_works_only_with_its_role_and_its_sessions_csrf_token_and_is_audited() {
    let farm = Site::new().serve(FLEET).await;
    let (mut admin, mut viewer) =
        (with_token(&farm, " admin\n").await, with_token(&farm, "viewer").await);
    let mut stranger = Browser::new(&farm.url);

    let start = admin.open("builders/b").await.form("start");
    admin.submit(&start).await.assert(200, "b #1 queued");
    admin.press("builds/1", "cancel", &[]).await.assert(200, "Cancelled by admin");
    assert_eq!(admin.press("builds/1", "retry", &[]).await.url.path(), "/builds/2");
    admin.press("builders/b", "start", &[("ref", "<i>")]).await.assert(404, "&#60;i&#62;");
    admin
        .press("workers/gpu", "pause", &[("reason", " New <fan>")])
        .await
        .assert(200, "Paused by token admin: New &#60;fan&#62;");
    admin.press("workers/gpu", "clean", &[]).await.assert(200, "Resume");
    admin.press("workers/gpu", "resume", &[]).await.assert(200, "Pause");

    let (ours, theirs) = (csrf(&mut admin).await, csrf(&mut viewer).await);
    assert!(!viewer.open("builders/b").await.has_form("start"));
    assert!(!viewer.open("builds/2").await.has_form("cancel"));
    assert!(!stranger.open("workers/gpu").await.has_form("pause"));
    let mut form = start;
    for action in [
        "builders/b/start",
        "builds/2/cancel",
        "builds/junk/retry",
        "incidents/9/correct",
        "workers/gpu/pause",
        "workers/gpu/resume",
        "workers/nobody/clean",
    ] {
        form.action = format!("{}{action}", farm.url).parse().unwrap();
        form = form.with(&[("csrf", &theirs)]);
        stranger.submit(&form).await.assert(401, "needs a sign-in");
        viewer.submit(&form).await.assert(403, "has the role viewer");
        admin.submit(&form).await.assert(403, "CSRF");
        form.fields.clear();
        admin.submit(&form).await.assert(403, "CSRF");
        assert_eq!(admin.open(action).await.status, 405);
    }
    for (csrf, status) in [("", 403), (&theirs, 403), (&ours, 201)] {
        assert_eq!(api_status(&admin, Method::POST, "builds", csrf).await, status);
    }
    assert_eq!(api_status(&admin, Method::POST, "builds/999/cancel", "").await, 403);

    farm.site.configure("builders: 7");
    assert_eq!(farm.post("reload", "admin", Value::Null).await.0, 400);
    farm.site.configure(FLEET);
    farm.coordinator.signal(Signal::SIGHUP);
    farm.coordinator.says("SIGHUP reloaded").await;
    assert_eq!(
        trail(&farm).await,
        [
            "token admin | page | sign_in",
            "token viewer | page | sign_in",
            "token admin | page | start | builds/1 | b",
            "token admin | page | cancel | builds/1 | b",
            "token admin | page | retry | builds/1 | b, as build 2",
            "token admin | page | pause | workers/gpu | New <fan>",
            "token admin | page | clean | workers/gpu",
            "token admin | page | resume | workers/gpu",
            "token admin | api | start | builds/3 | b",
            "token admin | api | reload | the configuration is invalid",
            "SIGHUP | signal | reload",
        ]
    );
    admin.open("audit").await.assert(200, "worker gpu");
    assert_eq!(viewer.open("audit?before=junk").await.status, 403);
    assert_eq!(farm.page("api/v1/audit?limit=junk").await.0, 401);
}

#[tokio::test]
#[ignore = "needs git"]
async fn an_incident_is_corrected_from_its_page() {
    let site = Site::with_files(&[("build.sh", "true")]);
    let yaml = "builders: {b: {triggers: {push: main}, steps: [{run: sh build.sh}]}}";
    let farm = site.serve_with_worker(yaml).await;
    farm.built("b", &farm.site.first_commit).await;
    let bad = farm.land("Break", &[("build.sh", "echo 'a.c:3:1: error: no'; exit 1")]);
    farm.until("incidents", |list| (list["incidents"][0]["culprit"] == bad).then_some(())).await;

    assert!(!Browser::new(&farm.url).open("incidents/1").await.has_form("correct"));
    let mut operator = with_token(&farm, "operator").await;
    let mut correct = async |field| operator.press("incidents/1", "correct", &[field]).await;
    correct(("bug", "javascript:alert(1)")).await.assert(400, "http or https");
    correct(("bug", "https://example.org/7")).await.assert(200, "https://example.org/7");
    correct(("outcome", "wrong_blame")).await.assert(200, "marked the blame as wrong");
    assert_eq!(farm.get("incidents/1").await["culprit"], Value::Null);
    correct(("culprit", &bad[..9])).await.assert(200, "The blame is wrong");
    assert_eq!(
        trail(&farm).await[2],
        "token operator | page | correct | incidents/1 | outcome: wrong_blame"
    );
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_private_dashboard_opens_only_to_readers_and_its_workers_still_build() {
    let farm = Site::new().serve(FLEET).await;
    let events = async |browser: &Browser| {
        browser.request(Method::GET, "events").send().await.unwrap().error_for_status().unwrap()
    };
    let mut stranger = Browser::new(&farm.url);
    let opened_while_public = events(&stranger).await;
    farm.reconfigure(&format!("server: {{read: signed_in}}{FLEET}")).await;
    assert_ends(opened_while_public).await;

    let _worker = farm.start_worker("cpu", &[]);
    farm.start("b").await;
    let read = async |path: &str, token: &str| {
        farm.request(Method::GET, path).bearer_auth(token).send().await.unwrap()
    };
    let build = eventually("the build", async || {
        let build: Value = read("api/v1/builds/1", "viewer").await.json().await.unwrap();
        if build["outcome"] == "passed" { Ok(build) } else { Err(build.to_string()) }
    })
    .await;
    let step = format!("builds/1/steps/{}", step(&build, "run")["number"]);
    let (log, artifacts) = (format!("api/v1/{step}/log"), "api/v1/builds/1/artifacts");
    let follow = format!("{step}/events");
    let commit = format!("commits/project/{}", text(&build["commit"]));

    let pages = ["", "builds/1", "builders/b", "workers/cpu", "console", "queue", "search?q=b"];
    let others = ["badges/b.svg", "events", "api/v1/builds", "api/v1/openapi.json", artifacts];
    let real =
        Vec::from_iter(pages.into_iter().chain(others).chain([&*step, &*log, &*follow, &*commit]));
    let unreal =
        ["builds/99", "nowhere", "api/v1/nowhere", "api/v1/reload", "sign-in/nowhere", "/builds/1"];
    for path in real.iter().chain(&unreal) {
        let (status, refusal) = farm.page(path).await;
        assert!(status == 401 && refusal.starts_with(r#"{"error":"#), "{path}: {status} {refusal}");
        assert_eq!(read(path, "token-of-cpu").await.status(), 401, "{path}");
    }
    for path in real {
        let response = read(path, "viewer").await;
        assert_eq!(response.status(), 200, "{path}");
        assert_eq!(response.headers()["cache-control"], "private, no-store", "{path}");
    }
    for (path, kind) in [(&*log, "text/plain; charset=utf-8"), (artifacts, "application/zstd")] {
        let headers = read(path, "viewer").await.headers().clone();
        assert_eq!(
            [&headers["content-type"], &headers["x-content-type-options"]],
            [kind, "nosniff"]
        );
    }
    for path in ["healthz", "assets/style.css", "sign-in"] {
        assert_eq!(farm.page(path).await.0, 200, "{path}");
    }
    let hook = farm.request(Method::POST, "hooks/nothing").send().await.unwrap();
    assert_eq!(hook.status(), 404);

    let deep = format!("{step}?line=1");
    let arrived = stranger.press(&deep, "sign-in", &[("token", "viewer")]).await;
    assert_eq!(arrived.url.as_str(), format!("{}{deep}", farm.url));
    assert!(
        arrived.headers["content-security-policy"]
            .to_str()
            .unwrap()
            .contains("frame-ancestors 'none'")
    );
    let opened_while_signed_in = events(&stranger).await;
    stranger.submit(&arrived.form("sign-out")).await.assert(200, "This dashboard is private");
    assert_ends(opened_while_signed_in).await;
}

async fn assert_ends(stream: reqwest::Response) {
    let whole = tokio::time::timeout(PATIENCE, stream.bytes()).await;
    whole.expect("the stream stayed open").unwrap();
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_session_outlives_a_restart_but_not_its_sign_out_its_token_or_its_time() {
    sessions_end(Site::new()).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn sessions_and_the_audit_trail_work_on_postgres() {
    sessions_end(Site::new().on_postgres().await).await;
}

async fn sessions_end(site: Site) {
    let yaml = |server: &str, role: &str| {
        let token = format!("tokens: {{guest: {{role: {role}, token_sha256: $TOKEN(guest)}}}}");
        let tokens = if role.is_empty() { "" } else { &token };
        format!("server: {{read: signed_in, {server}}}\n{tokens}{FLEET}")
    };
    let reads = async |browser: &Browser| api_status(browser, Method::GET, "builds", "").await;
    let mut farm = site.serve(&yaml("", "operator")).await;
    let (mut guest, mut leaver) =
        (with_token(&farm, "token-of-guest").await, with_token(&farm, "viewer").await);
    farm.stop_coordinator(Signal::SIGKILL).await;
    let files = std::fs::read_dir(farm.site.dir().join("buildwright-data")).unwrap();
    for bytes in files.filter_map(|file| std::fs::read(file.unwrap().path()).ok()) {
        assert!(!String::from_utf8_lossy(&bytes).contains(guest.cookie(SESSION).unwrap()));
    }
    farm.resume_coordinator().await;

    let (copy, sign_out) = (leaver.clone(), leaver.open("").await.form("sign-out"));
    assert_eq!(guest.submit(&sign_out).await.status, 403);
    leaver.submit(&sign_out).await;
    assert_eq!((leaver.cookie(SESSION), reads(&copy).await), (None, 401));
    assert_eq!(trail(&farm).await.last().unwrap(), "token viewer | page | sign_out");

    let csrf = csrf(&mut guest).await;
    for (role, status) in [("operator", 201), ("viewer", 403), ("", 401)] {
        farm.reconfigure(&yaml("", role)).await;
        assert_eq!(api_status(&guest, Method::POST, "builds", &csrf).await, status, "{role}");
    }

    farm.reconfigure(&yaml("session_lifetime: 300ms", "")).await;
    let mut brief = Browser::new(&farm.url);
    brief.press("sign-in", "sign-in", &[("token", "viewer")]).await;
    assert!(brief.cookie(SESSION).is_some());
    eventually("its end", async || {
        (reads(&brief).await == 401).then_some(()).ok_or_else(String::new)
    })
    .await;
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_sign_in_is_tied_to_its_browser_stays_on_the_dashboard_and_is_rationed() {
    let farm = Site::new().serve(FLEET).await;
    let attempt = async |token: &str, next: &str| -> Page {
        let mut browser = Browser::new(&farm.url);
        let form = browser.open("sign-in").await.form("sign-in");
        browser.submit_once(&form.with(&[("token", token), ("next", next)])).await
    };
    let rules = |page: Page| {
        let (pair, rules) = page.cookies().next().unwrap().split_once("; ").unwrap();
        format!("{} {rules}", pair.split_once('=').unwrap().0)
    };
    let usual = "Max-Age=1209600; HttpOnly; SameSite=Lax";
    assert_eq!(rules(attempt("viewer", "").await), format!("{SESSION} Path=/; {usual}"));
    for (path, prefix) in [("/", "__Host-"), ("/lab/", "__Secure-")] {
        farm.reconfigure(&format!("server: {{url: 'https://ci.example.org{path}'}}{FLEET}")).await;
        let wanted = format!("{prefix}{SESSION} Path={path}; {usual}; Secure");
        assert_eq!(rules(attempt("viewer", "").await), wanted);
    }
    assert_eq!(attempt("viewer", "builds/1?a=b").await.headers["location"], "./builds/1?a=b");
    for outside in ["https://example.org/", "//example.org", "/\\example.org", "../other"] {
        assert_eq!(attempt("viewer", outside).await.headers["location"], "./", "{outside}");
    }

    let (mut one, mut other) = (Browser::new(&farm.url), Browser::new(&farm.url));
    let form = one.open("sign-in").await.form("sign-in").with(&[("token", "admin")]);
    for _without_and_with_a_cookie in 0..2 {
        other.submit(&form).await.assert(403, "did not begin in this browser");
    }
    attempt("token-of-gpu", "").await.assert(401, "The token is unknown");
    let guess = form.with(&[("token", "guess")]);
    eventually("a refusal", async || {
        let page = one.clone().submit(&guess).await;
        (page.status == 429).then_some(()).ok_or(page.text)
    })
    .await;
    assert_eq!(farm.post("builds", "operator", json!({"builder": "b"})).await.0, 201);
}
