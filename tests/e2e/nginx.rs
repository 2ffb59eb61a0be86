//! Everything works behind the example's nginx: over TLS, and under a path prefix.

use std::collections::BTreeSet;
use std::fs;
use std::net::Ipv4Addr;

use nix::sys::signal::Signal;
use regex::Regex;
use reqwest::{Method, StatusCode};
use tokio::process::Command;
use tokio::time::timeout;

use crate::support::api::{outcomes, step};
use crate::support::browser::{Browser, Page};
use crate::support::call::stdout;
use crate::support::farm::{Farm, Site};
use crate::support::github::GitHub;
use crate::support::nginx::Nginx;
use crate::support::program::{PATIENCE, Program};
use crate::support::pulls::{HOOK_SECRET, sign};

/// An upload's pieces grow, and this takes them to their largest.
const ARTIFACT: usize = 17 << 20;

async fn serve(site: Site, server: &str, yaml: &str) -> (Farm, Nginx) {
    let mut nginx = Nginx::reserve(site.dir()).await;
    let farm = site.serve(&format!("server: {{url: '{}', {server}}}\n{yaml}", nginx.url)).await;
    nginx.start(farm.address()).await;
    (farm, nginx)
}

/// As people type the address: without its last slash.
fn client(farm: &Farm, nginx: &Nginx, args: &[&str]) -> Command {
    let mut command = Program::command(farm.site.dir(), args);
    command.env("BUILDWRIGHT_URL", nginx.url.trim_end_matches('/')).kill_on_drop(true);
    command.env("BUILDWRIGHT_TOKEN", "operator").env("SSL_CERT_FILE", &nginx.certificate);
    command
}

async fn call(mut command: Command, exit_code: i32) -> String {
    stdout(&timeout(PATIENCE, command.output()).await.unwrap().unwrap(), exit_code)
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn a_push_is_heard_built_and_watched_through_nginx_and_outlives_a_restart() {
    let (github, site) = (GitHub::start().await, Site::new());
    let yaml = format!(
        "workers: {{w: {{token_sha256: $TOKEN(w)}}}}\n\
         builders: {{make: {{triggers: {{push: main}}, notify: none, artifacts: [out], steps: [{{run: \
             'echo one; $GATE; echo two; $GATE; head -c {ARTIFACT} /dev/urandom > ../out; cksum < ../out'}}]}},\n\
         \x20 test: {{after: make, notify: none, steps: [{{run: 'cksum < ../out'}}]}}}}"
    );
    let (mut farm, nginx) = serve(site.on_github(&github).by_webhooks(), "", &yaml).await;
    let browser = nginx.browser(Ipv4Addr::LOCALHOST.into());
    farm.build_of("make", &farm.site.first_commit).await;

    // No poll would find this push, and nginx by default refuses a body of this size.
    let (commit, event) = (farm.land("Next", &[]), format!("{{{}}}", " ".repeat(2 << 20)));
    let hook = browser.request(Method::POST, "hooks/project").header("x-github-event", "push");
    let hook = hook.header("x-hub-signature-256", sign(HOOK_SECRET, &event));
    let hook = hook.header("content-type", "application/json").body(event);
    assert_eq!(hook.send().await.unwrap().status(), StatusCode::ACCEPTED);
    let id = farm.build_of("make", &commit).await;

    // So the worker has to take its source from the coordinator.
    fs::rename(&farm.site.repo.url, farm.site.dir().join("hidden")).unwrap();
    let mut worker = farm.worker_command("w", nginx.url.trim_end_matches('/'));
    worker.env("SSL_CERT_FILE", &nginx.certificate);
    let worker = Program::spawn(worker);
    farm.prints(id, "run", "one").await;

    let number = step(&farm.build(id).await, "run")["number"].clone();
    let events = browser.request(Method::GET, &format!("builds/{id}/steps/{number}/events"));
    let (mut events, mut seen) = (events.send().await.unwrap(), String::new());
    farm.site.gate.open(1);
    while !seen.contains("two") {
        let chunk = timeout(PATIENCE, events.chunk()).await.unwrap().unwrap().unwrap();
        seen += &String::from_utf8_lossy(&chunk);
    }

    // Meanwhile nginx answers 502, which nobody may take for a refusal.
    let mut watch = Program::spawn(client(&farm, &nginx, &["watch", &id.to_string()]));
    watch.says("running").await;
    farm.stop_coordinator(Signal::SIGTERM).await;
    farm.site.gate.open(1);
    worker.says("a transfer waits").await;
    farm.resume_coordinator().await;
    assert!(watch.exit().await.success());

    let (made, tested) = (farm.finished(id).await, farm.built("test", &commit).await);
    assert_eq!(outcomes(&made), ["checkout: passed", "run: passed", "artifacts: passed"]);
    assert!(farm.log_text(&made, "checkout").await.contains("from the coordinator's mirror"));
    let sum = farm.log_text(&tested, "run").await;
    assert!(sum.ends_with(&format!(" {ARTIFACT}\n")), "{sum}");
    let log = call(client(&farm, &nginx, &["log", &id.to_string()]), 0).await;
    assert!(log.contains(&format!("one\ntwo\n{sum}")), "{log}");
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn people_stay_under_the_prefix_and_each_address_has_its_own_attempts() {
    let yaml = "workers: {w: {token_sha256: $TOKEN(w)}}\nbuilders: {b: {steps: [{run: 'true'}]}}";
    let (farm, nginx) = serve(Site::new(), "read: signed_in", yaml).await;

    let mut guesser = nginx.browser(Ipv4Addr::new(127, 0, 0, 2).into());
    let guess = guesser.open("sign-in").await.form("sign-in").with(&[("token", "wrong")]);
    let mut guesses = 0;
    while guesser.submit(&guess).await.status != StatusCode::TOO_MANY_REQUESTS {
        guesses += 1;
        assert!(guesses < 100, "guesses are not limited");
    }

    let mut browser = nginx.browser(Ipv4Addr::LOCALHOST.into());
    let at = |page: &Page| page.url.as_str().strip_prefix(&nginx.url).map(str::to_owned);
    assert_eq!(at(&browser.open("/buildwright").await).unwrap(), "sign-in");
    let form = browser.open("builders/b").await.form("sign-in").with(&[("token", "admin")]);
    let entered = browser.submit_once(&form).await;
    assert_eq!(entered.redirect().unwrap(), format!("{}builders/b", nginx.url).parse().unwrap());
    let is_confined = |it: &str| it.contains("; Path=/buildwright/;") && it.ends_with("; Secure");
    assert_eq!(entered.cookies().filter(|it| is_confined(it)).count(), 2, "{entered:?}");

    assert_eq!(at(&browser.press("builders/b", "/start", &[]).await).unwrap(), "builds/1");
    let status = call(client(&farm, &nginx, &["status", "1"]), 5).await;
    assert!(status.contains(&format!("{}builds/1", nginx.url)), "{status}");
    call(client(&farm, &nginx, &["cancel", "1"]), 0).await;
    assert_eq!(at(&browser.open("search?q=w").await).unwrap(), "workers/w");
    browser.open("metrics").await.assert(200, r#"{cause="manual",outcome="cancelled"} 1"#);

    let visited = crawl(&mut browser, &nginx.url).await;
    for wanted in ["builds/1", "workers/w", "assets/style.css", "assets/script.js", "audit"] {
        assert!(visited.contains(&format!("/buildwright/{wanted}")), "{wanted}: {visited:?}");
    }
    assert_eq!(at(&browser.press("builds/1", "sign-out", &[]).await).unwrap(), "sign-in");
}

/// Follows every link from the home page and from an error's, each path once. Gives the paths.
async fn crawl(browser: &mut Browser, home: &str) -> BTreeSet<String> {
    let addresses = Regex::new(r#" (href|src|action|data-follow)="([^"]*)""#).unwrap();
    let (mut pages, mut visited) = (vec![browser.open("no/such/page").await], BTreeSet::new());
    while let Some(page) = pages.pop() {
        // One within the page is only as good as the page, and the first is an error's.
        for found in addresses.captures_iter(&page.text).filter(|it| !it[2].starts_with('#')) {
            let url = page.url.join(&found[2].replace("&#38;", "&")).unwrap();
            assert!(url.as_str().starts_with(home), "{} leads to {url}", page.url);
            if matches!(&found[1], "href" | "src") && visited.insert(url.path().to_owned()) {
                let next = browser.open(url.as_str()).await;
                assert_eq!(next.status, StatusCode::OK, "{} leads to {url}", page.url);
                pages.push(next);
            }
        }
    }
    visited
}
