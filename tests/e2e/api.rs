//! The HTTP API's tokens, lists and refusals.

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::api::{items, text};
use crate::support::farm::Site;

const CONFIG: &str = "
    server: {limits: {request_size: 10kB, queued_builds: 3}}
    workers: {choosy: {token_sha256: $TOKEN(choosy), builders: other}}
    builders: {b: {steps: [build]}, other: {steps: [build]}}";

#[tokio::test]
#[ignore = "needs git"]
async fn the_token_is_checked_before_anything_else() {
    let farm = Site::new().serve(CONFIG).await;
    for route in ["builds", "builds/999/cancel", "builds/x/retry", "reload"] {
        let anonymous = farm
            .request(Method::POST, &format!("api/v1/{route}"))
            .body("junk")
            .send()
            .await
            .unwrap();
        assert_eq!(anonymous.status(), 401, "{route}");
        assert_eq!(farm.post(route, "wrong", json!("junk")).await.0, 401, "{route}");
        assert_eq!(farm.post(route, "token-of-choosy", json!("junk")).await.0, 401, "{route}");
        assert_eq!(farm.post(route, "viewer", json!("junk")).await.0, 403, "{route}");
    }
    let (status, refusal) = farm.post("reload", "operator", json!({})).await;
    assert_eq!(status, 403);
    assert_eq!(
        refusal,
        json!({"error": "The token `operator` has the role operator, and this needs admin."})
    );
    assert_eq!(
        farm.get("builds?builder=&commit=&limit=").await,
        json!({"builds": [], "next": null})
    );
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_bad_request_is_refused_in_a_sentence_that_names_the_cause() {
    let farm = Site::new().serve(CONFIG).await;
    let bodies = [
        (json!({"builder": "nobody"}), 404, "no builder `nobody`"),
        (json!({"builder": "b", "worker": "nobody"}), 404, "no worker `nobody`"),
        (json!({"builder": "b", "worker": "choosy"}), 400, "does not accept"),
        (
            json!({"builder": "b", "ref": "--upload-pack=x"}),
            404,
            "no branch, tag or commit `--upload-pack=x`",
        ),
        (json!({"builder": "b", "ref": "a\0b"}), 404, "no branch, tag or commit"),
        (json!({"builder": "b", "ref": "../config"}), 404, "no branch, tag or commit"),
        (json!({"builder": "b", "reff": "main"}), 400, "unknown field `reff`"),
        (json!({}), 400, "missing field `builder`"),
        (json!({"builder": "b".repeat(20_000)}), 413, "server.limits.request_size"),
    ];
    for (body, status, cause) in bodies {
        let (got, refusal) = farm.post("builds", "operator", body).await;
        assert!(got == status && text(&refusal["error"]).contains(cause), "{got} {refusal}");
    }

    let id = farm.start("b").await;
    let routes = [
        ("builds/999", 404, "no build 999"),
        ("builds/x", 404, "`x`"),
        (&format!("builds/{id}/steps/1/log"), 404, "no step 1"),
        ("builds?builder=nobody", 404, "no builder `nobody`"),
        ("builds?limit=1001", 400, "1 to 1000"),
        ("builds?limit=many", 400, "limit"),
        ("builds?commit=%25", 400, "hash"),
        ("nothing", 404, "no such route"),
        ("reload", 405, "method"),
    ];
    for (route, status, cause) in routes {
        let (got, refusal) = farm.page(&format!("api/v1/{route}")).await;
        let refusal: Value = serde_json::from_str(&refusal).unwrap();
        assert!(
            got == status && text(&refusal["error"]).contains(cause),
            "{route}: {got} {refusal}"
        );
    }
    assert_eq!(farm.post(&format!("builds/{id}/retry"), "operator", json!({})).await.0, 409);
}

#[tokio::test]
#[ignore = "needs git"]
async fn builds_are_listed_newest_first_a_part_at_a_time_and_the_queue_is_bounded() {
    let farm = Site::new().serve(CONFIG).await;
    for builder in ["b", "other", "b", "b"] {
        farm.start(builder).await;
    }
    assert_eq!(farm.post("builds", "operator", json!({"builder": "b"})).await.0, 429);

    let numbers = |list: &Value| {
        items(&list["builds"]).iter().map(|build| build["number"].clone()).collect::<Vec<_>>()
    };
    let first = farm.get("builds?builder=b&commit=&limit=2").await;
    let rest = farm.get(&format!("builds?builder=b&limit=2&cursor={}", first["next"])).await;
    assert_eq!(
        (numbers(&first), numbers(&rest), &rest["next"]),
        (vec![json!(3), json!(2)], vec![json!(1)], &json!(null))
    );
    assert_eq!(
        numbers(
            &farm.get(&format!("builds?commit={}", farm.site.first_commit.to_uppercase())).await
        )
        .len(),
        4
    );
    assert!(text(&first["builds"][0]["queued_at"]).parse::<jiff::Timestamp>().is_ok());
}
