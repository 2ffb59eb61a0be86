//! Sign-in through the fake GitHub and the real Gitea.

use std::fs;

use reqwest::Method;
use url::Url;

use super::{FLEET, SESSION, api_status, csrf, trail};
use crate::support::browser::Browser;
use crate::support::farm::{Farm, Site};
use crate::support::gitea::{Gitea, PASSWORD};
use crate::support::github::GitHub;
use crate::support::pulls::Review;

const CONFIG: &str = "
repositories: {other: {url: $URL}}
workers: {gpu: {token_sha256: $TOKEN(gpu), owners: '@Lab'}, cpu: {token_sha256: $TOKEN(cpu)}}
builders:
  b: {repository: project, triggers: {pull_request: main}, steps: [build]}
  elsewhere: {repository: other, steps: [build]}";

fn server(read: &str, client_id: &str) -> String {
    format!(
        "server: {{read: {read}, sign_in: {{client_id: {client_id}, client_secret: {{file: client.secret}}, \
         admins: '@Root', viewers: auditor}}}}"
    )
}

async fn on_github(read: &str) -> Review {
    let site = Site::new();
    fs::write(site.dir().join("client.secret"), GitHub::CLIENT_SECRET).unwrap();
    let yaml = server(read, GitHub::CLIENT_ID) + &CONFIG.replace("$URL", &site.repo.url);
    Review::start(site, &yaml).await
}

/// Goes as far as the address that GitHub sends the browser back to.
async fn consent(browser: &mut Browser, login: &str) -> Url {
    let github = browser.open_once("sign-in/forge?next=builders/b").await.redirect().unwrap();
    browser.open_once(&format!("{github}&login={login}")).await.redirect().unwrap()
}

async fn signed_in(farm: &Farm, login: &str) -> Browser {
    let mut browser = Browser::new(&farm.url);
    let callback = consent(&mut browser, login).await;
    let page = browser.open(callback.as_str()).await;
    page.assert(200, &format!("@{login}"));
    assert_eq!(page.url.path(), "/builders/b");
    browser
}

#[tokio::test]
#[ignore = "needs git"]
async fn an_account_acts_only_where_it_writes_or_owns_and_only_while_it_does() {
    let review = on_github("public").await;
    let mut people = Vec::new();
    for login in ["stranger", "lab", "maintainer", "root"] {
        let mut browser = signed_in(&review, login).await;
        people.push((csrf(&mut browser).await, browser));
    }
    let statuses = async |route: &str| {
        let mut statuses = Vec::new();
        for (csrf, browser) in &people {
            statuses.push(api_status(browser, Method::POST, route, csrf).await);
        }
        statuses
    };
    let elsewhere = review.start("elsewhere").await;
    assert_eq!(statuses(&format!("builds/{elsewhere}/cancel")).await, [403, 403, 403, 200]);
    assert_eq!(statuses(&format!("builds/{elsewhere}/retry")).await, [403, 403, 403, 201]);
    assert_eq!(statuses("builds").await, [403, 403, 201, 201]);
    assert_eq!(statuses("builds/999/cancel").await, [403, 403, 404, 404]);
    assert_eq!(statuses("workers/gpu/pause").await, [403, 200, 403, 200]);
    assert_eq!(statuses("workers/cpu/clean").await, [403, 403, 403, 200]);
    assert_eq!(statuses("workers/nobody/resume").await, [403, 403, 403, 404]);
    assert_eq!(statuses("reload").await, [403, 403, 403, 200]);

    let (mut owner, mut writer) = (people[1].1.clone(), people[2].1.clone());
    owner.press("workers/gpu", "resume", &[]).await.assert(200, "Pause");
    assert!(!owner.open("workers/cpu").await.has_form("pause"));
    assert!(!writer.open("builders/elsewhere").await.has_form("start"));
    let mut form = writer.open("builders/b").await.form("start");
    form.action = form.action.join("../elsewhere/start").unwrap();
    writer.submit(&form).await.assert(403, "write access to the repository");

    review.open(1, "author", &[("a", "b")]);
    assert!(!review.command(1, "stranger", "try b").await);
    assert!(review.command(1, "author", "cancel").await);
    assert!(trail(&review).await.ends_with(&[
        "@lab | page | resume | workers/gpu".to_owned(),
        "@stranger | comment | command | pulls/project/1 | /buildwright try b | that takes write access".to_owned(),
        "@author | comment | cancel | pulls/project/1".to_owned(),
    ]));

    review.github.set_outage(true);
    assert_eq!(statuses("builds").await[2..], [502, 201]);
    review.github.set_outage(false);
    review.github.take_write_access("maintainer");
    assert_eq!(statuses("builds").await[2..], [403, 201]);
    review.reconfigure(FLEET).await;
    assert_eq!(statuses("builds").await, [401; 4]);
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_callback_signs_in_only_the_browser_that_began_it_once_and_no_stranger_reads() {
    let review = on_github("signed_in").await;
    let (mut one, mut other) = (Browser::new(&review.url), Browser::new(&review.url));
    one.open("builds/1").await.assert(200, "Sign in with GitHub");

    let ours = consent(&mut one, "auditor").await;
    other.open(ours.as_str()).await.assert(403, "did not begin in this browser");
    let theirs = consent(&mut other, "root").await;
    other.open(ours.as_str()).await.assert(403, "began in another browser");
    // With its own state, another browser's code still fails for PKCE.
    let part = |url: &Url, index| url.query().unwrap().split('&').nth(index).unwrap().to_owned();
    let mixed = format!("sign-in/callback?{}&{}", part(&theirs, 0), part(&ours, 1));
    one.open(&mixed).await.assert(401, "bad_verification_code");
    one.open("sign-in/callback?error=access_denied").await.assert(401, "you declined");
    let mut earlier = one.clone();
    one.open(ours.as_str()).await.assert(200, "@auditor");
    earlier.open(ours.as_str()).await.assert(401, "bad_verification_code");

    let callback = consent(&mut other, "stranger").await;
    other.open(callback.as_str()).await.assert(403, "server.sign_in.viewers");
    fs::write(review.site.dir().join("client.secret"), "outdated").unwrap();
    let callback = consent(&mut other, "root").await;
    other.open(callback.as_str()).await.assert(401, "incorrect_client_credentials");
    assert_eq!((other.cookie(SESSION), earlier.cookie(SESSION)), (None, None));
}

#[tokio::test]
#[ignore = "needs Gitea"]
async fn people_sign_in_through_the_forms_of_gitea_and_lose_their_rights_with_their_access() {
    let gitea = Gitea::create_repository().await;
    let farm = Site::new().on_gitea(&gitea).serve(FLEET).await;
    let [id, secret] = gitea.oauth_application(&format!("{}sign-in/callback", farm.url)).await;
    fs::write(farm.site.dir().join("client.secret"), secret).unwrap();
    farm.reconfigure(&(server("signed_in", &id) + FLEET)).await;
    let sign_in = async |login: &str| {
        let mut browser = Browser::new(&farm.url);
        let account = [("user_name", login), ("password", PASSWORD)];
        let consent = browser.press("sign-in/forge?next=builders/b", "/user/login", &account).await;
        let granted = consent.form("/login/oauth/grant").with(&[("granted", "true")]);
        (browser.submit(&granted).await, browser)
    };

    sign_in(&gitea.collaborator("read").await).await.0.assert(403, "has no write access");
    let writer = gitea.collaborator("write").await;
    let (page, mut browser) = sign_in(&writer).await;
    let start = page.form("start");
    browser.submit(&start).await.assert(200, "b #1 queued");
    assert_eq!(
        trail(&farm).await.last().unwrap(),
        &format!("@{writer} | page | start | builds/1 | b")
    );

    gitea.remove_collaborator(&writer).await;
    browser.submit(&start).await.assert(403, "has no write access");
    let shut_out = browser.open("builds/1").await;
    assert_eq!(shut_out.status, 403);
    browser.submit(&shut_out.form("sign-out")).await.assert(200, "Sign in with Gitea");
}
