//! Who hears of an incident, and what becomes of that when more is known.

use reqwest::StatusCode;
use serde_json::json;

use super::*;
use crate::support::chat::Chat;
use crate::support::github::GitHub;
use crate::support::smtp::Smtp;

const AUTHOR: &str = "test@example.invalid";

/// Lands the files as pull request `number`.
fn merge(farm: &Farm, github: &GitHub, number: i64, files: &[(&str, &str)]) -> String {
    let commit = farm.site.repo.commit("A change", files);
    github.merged(number, &commit, "main");
    farm.site.repo.push("main");
    commit
}

#[tokio::test]
#[ignore = "needs git"]
async fn one_comment_is_edited_when_a_builder_joins_and_when_the_commit_is_reverted() {
    let github = GitHub::start().await;
    let yaml = "builders:
        b: {triggers: {push: main}, priority: 1, steps: [{run: sh build.sh}]}
        slow: {triggers: {push: main}, steps: [{run: '$GATE; sh build.sh'}]}";
    let site = Site::with_files(&[GOOD, ("a.c", "")]).on_github(&github);
    site.gate.open(1);
    let farm = green(site, yaml).await;
    farm.built("slow", &farm.site.first_commit).await;
    github.status(&farm.site.first_commit, "buildwright/branch", "success").await;

    let bad = merge(&farm, &github, 7, &[BAD, ("a.c", "{")]);
    let first = github.comment_with(7, "`b`").await;
    assert!(!first.body.contains("slow"));
    assert_eq!(farm.get("incidents/1").await["probe_count"], 1, "a clean run, and no search");
    farm.site.gate.open(2);
    let joined = github.comment_with(7, "`slow`").await;
    assert_eq!(joined.body.matches("error: expected expression").count(), 1, "{}", joined.body);
    github.status(&bad, "buildwright/branch", "failure").await;
    github.status(&bad, "buildwright/branch/slow", "failure").await;

    farm.site.repo.git(&["revert", "--no-edit", &bad]);
    farm.site.repo.push("main");
    let revert = farm.site.repo.git(&["rev-parse", "HEAD"]);
    assert_eq!(incident(&farm, 1, "state", "closed").await["reverted_by"], revert);
    let last = github.comment_with(7, &revert[..7]).await;
    assert_eq!((last.id, github.comments(7).len()), (first.id, 1));
    github.status(&revert, "buildwright/branch", "success").await;
    assert!(github.statuses(&revert).iter().all(|it| it.context == "buildwright/branch"));
    assert_eq!(github.discourtesies(), [""; 0]);
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_revert_that_lands_during_the_search_does_not_stop_it() {
    let site = Site::with_files(&[GOOD]);
    let held = "steps: [{run: '[ $BUILDWRIGHT_CAUSE != probe ] || $GATE; sh build.sh'}]";
    let yaml = one_builder(&site, held);
    let farm = green(site, &yaml).await;

    let commits = batch(&farm, 4, &[(2, BAD)]);
    incident(&farm, 1, "state", "searching").await;
    farm.site.repo.git(&["revert", "--no-edit", &commits[2]]);
    let after = farm.land("Go on", &[]);
    farm.build_of("b", &after).await;
    farm.site.gate.open(30);

    let found = incident(&farm, 1, "state", "closed").await;
    assert_eq!(found["culprit"], commits[2]);
    let [(_, body)] = &comments(&farm).await[..] else { panic!("one comment") };
    assert!(body.to_lowercase().contains("reverted"), "{body}");
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_passing_clean_build_and_an_operator_each_take_a_blame_back() {
    let script =
        "sh test/roll.sh cc >/dev/null || { echo 'a.c:3:1: error: expected expression'; exit 1; }";
    let site = Site::with_suite(&[("build.sh", script), ("a.c", "")]);
    let yaml = one_builder(&site, SCRIPT);
    let farm = green(site, &yaml).await;
    let correct = async |id: i64, token, body| {
        farm.post(&format!("incidents/{id}/correct"), token, body).await
    };
    let body_on =
        async |commit: &str| comments(&farm).await.into_iter().find(|it| it.0 == commit).unwrap().1;

    farm.site.load("cc", "FF");
    let unlucky = farm.land("Innocent", &[("a.c", "//")]);
    incident(&farm, 1, "culprit", &unlucky).await;
    let accusing = body_on(&unlucky).await;
    farm.post("builds", "operator", json!({"builder": "b", "clean": true})).await;
    assert_eq!(incident(&farm, 1, "outcome", "flaky").await["culprit"], Value::Null);
    assert!(
        accusing.contains("### This change broke")
            && !body_on(&unlucky).await.contains("### This change broke")
    );

    let commits = batch(&farm, 2, &[(1, BAD)]);
    incident(&farm, 2, "culprit", &commits[1]).await;
    let refused = [
        (2, "viewer", json!({"outcome": "flaky"}), StatusCode::FORBIDDEN),
        (9, "operator", json!({"outcome": "flaky"}), StatusCode::NOT_FOUND),
        (1, "operator", json!({"outcome": "wrong_blame"}), StatusCode::CONFLICT),
        (2, "operator", json!({}), StatusCode::BAD_REQUEST),
        (2, "operator", json!({"culprit": "f".repeat(40)}), StatusCode::BAD_REQUEST),
        (2, "operator", json!({"bug": "javascript:alert(1)"}), StatusCode::BAD_REQUEST),
    ];
    for (id, token, body, expected) in refused {
        assert_eq!(correct(id, token, body.clone()).await.0, expected, "{body}");
    }
    let named = json!({"culprit": &commits[0][..9], "bug": "https://bugs.example.org/1"});
    let (_, corrected) = correct(2, "operator", named).await;
    assert_eq!(
        [&corrected["culprit"], &corrected["bug"]],
        [&commits[0], "https://bugs.example.org/1"]
    );
    farm.until("reports?kind=comment", |list| (items(&list["reports"]).len() == 3).then_some(()))
        .await;
    assert!(body_on(&commits[0]).await.contains("### This change broke"));
    assert!(!body_on(&commits[1]).await.contains("### This change broke"));

    correct(2, "operator", json!({"outcome": "flaky"})).await;
    farm.verdicts_become(&farm.newest("b", &commits[1]).await, &["compile: flaky"]).await;
    let record = &farm.get("builders").await["builders"][0];
    assert_eq!([&record["accusations"], &record["retractions"]], [2, 2]);
}

#[tokio::test]
#[ignore = "needs git and aiosmtpd"]
async fn smtp_mail_goes_to_the_author_of_a_direct_push_and_to_owners_for_the_rest() {
    let (github, smtp, chat) = (GitHub::start().await, Smtp::start().await, Chat::start().await);
    let site =
        Site::with_suite(&[("build.sh", "sh test/roll.sh luck"), ("a.c", "")]).on_github(&github);
    let builders = one_builder(&site, &format!("owners: [owner@example.org, '@login'], {SCRIPT}"));
    let yaml = format!("server: {{mail: {}, chat: {}}}\n{builders}", smtp.yaml, chat.yaml);
    let farm = green(site, &yaml).await;

    for id in [1, 2] {
        farm.site.load("luck", "F");
        farm.land("Unlucky", &[]);
        incident(&farm, id, "outcome", "flaky").await;
        farm.built("b", &farm.land("Lucky", &[])).await;
    }
    smtp.mail_with("owner@example.org", "out of luck").await;

    merge(&farm, &github, 7, &[BAD, ("a.c", "{")]);
    github.comment_with(7, "expected expression").await;
    farm.built("b", &farm.land("Fix", &[GOOD])).await;

    let direct = farm.land("Break again (#7)", &[BAD, ("a.c", "{{")]);
    let told = smtp.mail_with(AUTHOR, &direct[..7]).await;
    chat.post_with(&direct[..7]).await;
    farm.built("b", &farm.land("Innocent", &[("NEWS", "")])).await;
    let fix = farm.land("Fix", &[GOOD]);
    assert_eq!(smtp.mail_with(AUTHOR, &fix[..7]).await.thread(), told.thread());
    let recipients = Vec::from_iter(smtp.mails().into_iter().flat_map(|mail| mail.to));
    assert_eq!(recipients, ["owner@example.org", AUTHOR, AUTHOR]);
}
