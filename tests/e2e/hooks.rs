//! `POST /hooks/{repository}`.

use reqwest::{Method, StatusCode};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::support::farm::{Farm, Site};
use crate::support::github::GitHub;
use crate::support::pulls::{HOOK_SECRET, Review, sign};

const JSON: &str = "application/json";
const FORM: &str = "application/x-www-form-urlencoded";
const CONFIG: &str = "builders: {check: {triggers: {pull_request: main, push: main}, notify: none, steps: [{run: 'true'}]}}";

async fn start() -> Review {
    let github = GitHub::start().await;
    let review = Review::serve(Site::new().on_github(&github).by_webhooks(), github, CONFIG).await;
    review.build_of("check", &review.site.first_commit).await;
    review
}

async fn deliver(farm: &Farm, event: &str, kind: &str, body: &str, signature: &str) -> StatusCode {
    let request = farm.request(Method::POST, "hooks/project").body(body.to_owned());
    let request = request.header("x-github-event", event).header("content-type", kind);
    request.header("x-hub-signature-256", signature).send().await.unwrap().status()
}

async fn hook(farm: &Farm, event: &str, kind: &str, body: &str) -> StatusCode {
    deliver(farm, event, kind, body, &sign(HOOK_SECRET, body)).await
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_signed_webhook_brings_the_poll_forward_and_a_late_ref_is_fetched_unasked() {
    let review = start().await;
    let repo = &review.site.repo;

    // It is only a hint, so what it says does not matter.
    let landed = review.land("Next", &[]);
    let large = format!(r#"{{"after": "{}"}}"#, "0".repeat(3_000_000));
    assert_eq!(hook(&review, "push", JSON, &large).await, StatusCode::ACCEPTED);
    review.build_of("check", &landed).await;

    let head = repo.commit_on("main", &[("a", "")]);
    review.github.open(1, "contributor", "main", &head);
    let form = "payload=%7B%22action%22%3A+%22opened%22%7D";
    assert_eq!(hook(&review, "pull_request", FORM, form).await, StatusCode::ACCEPTED);
    review.coordinator.says("project#1 will be looked at again").await;
    repo.set_ref("refs/pull/1/head", &head);
    review.builds_become(&head, &["check: queued"]).await;
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_bad_webhook_is_refused_an_unknown_one_ignored_and_a_flood_shares_its_polls() {
    let review = start().await;
    let polls = review.github.requests();

    let (right, form) = (sign(HOOK_SECRET, "{}"), "payload=%7B%7D");
    let wrong =
        [&sign("another secret", "{}"), &sign(HOOK_SECRET, "{ }"), &right[..39], "sha256=", ""];
    for signature in wrong {
        let status = deliver(&review, "push", JSON, "{}", signature).await;
        assert_eq!(status, StatusCode::UNAUTHORIZED, "{signature}");
    }
    // That is how Gitea signs a form, and this is GitHub's address.
    assert_eq!(deliver(&review, "push", FORM, form, &right).await, StatusCode::UNAUTHORIZED);
    let deep = "[".repeat(100_000);
    for (kind, body) in [(JSON, ""), (JSON, "{"), (JSON, "[]"), (JSON, &deep), (FORM, "a=%7B%7D")] {
        assert_eq!(hook(&review, "push", kind, body).await, StatusCode::BAD_REQUEST);
    }
    for event in ["ping", "invented_next_year"] {
        assert_eq!(hook(&review, event, JSON, "{}").await, StatusCode::ACCEPTED);
    }
    let elsewhere = review.request(Method::POST, "hooks/other").send().await.unwrap();
    assert_eq!(elsewhere.status(), StatusCode::NOT_FOUND);

    // The answer comes before any of the body is sent.
    let mut socket = BufReader::new(TcpStream::connect(review.address()).await.unwrap());
    let head = format!(
        "POST /hooks/project HTTP/1.1\r\nhost: x\r\nx-hub-signature-256: {right}\r\ncontent-length: 30000000\r\n\r\n"
    );
    socket.write_all(head.as_bytes()).await.unwrap();
    let answer = socket.lines().next_line().await.unwrap().unwrap();
    assert_eq!(answer, "HTTP/1.1 413 Payload Too Large");
    assert_eq!(review.github.requests(), polls);

    for _ in 0..300 {
        assert_eq!(hook(&review, "issue_comment", JSON, "{}").await, StatusCode::ACCEPTED);
    }
    let head = review.open(1, "contributor", &[("a", "")]);
    hook(&review, "pull_request", JSON, "{}").await;
    review.builds_become(&head, &["check: queued"]).await;
    assert!(review.github.requests() - polls < 100, "{}", review.github.requests() - polls);
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_repository_with_no_secret_takes_no_webhook() {
    let review = Review::start(Site::new(), CONFIG).await;
    let status = deliver(&review, "push", JSON, "{}", &sign("", "{}")).await;
    assert_eq!(status, StatusCode::UNAUTHORIZED);
}
