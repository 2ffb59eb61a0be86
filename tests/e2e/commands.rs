//! `/buildwright` in a pull request's comments.

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::support::api::items;
use crate::support::farm::Site;
use crate::support::pulls::Review;

const BUILDERS: &str = "
    workers: {w: {token_sha256: $TOKEN(w), pull_requests: all, slots: 2}}
    builders:
      fails: {triggers: {pull_request: main}, probes: false, steps: [{run: '$GATE; false'}]}
      passes: {triggers: {pull_request: main}, steps: [{run: 'true'}]}
      GPU: {triggers: {push: stable, paths: gpu/**}, steps: [{run: 'true'}]}";

#[tokio::test]
#[ignore = "needs git"]
async fn commands_are_obeyed_from_those_who_may_give_them_and_nobody_else() {
    let review = Review::start(Site::new(), BUILDERS).await;
    let _worker = review.worker("w").await;
    let head = review.open(1, "author", &[("a", "")]);
    let running = ["fails: running", "passes: passed"];
    review.builds_become(&head, &running).await;

    for (who, words) in [
        ("stranger", "cancel"),
        ("stranger", "retry"),
        ("author", "try GPU"),
        ("author", "cancel\n/buildwright try GPU"),
        ("maintainer", "try nothing"),
        ("maintainer", "stop"),
    ] {
        assert!(!review.command(1, who, words).await, "{who}: {words}");
    }
    assert!(review.command(1, "author", "retry").await);
    assert_eq!(review.builds_on(&head).await, running);

    assert!(review.command(1, "author", "cancel").await);
    review.builds_become(&head, &["fails: cancelled", "passes: passed"]).await;
    let cancelled = review.newest("fails", &head).await;
    assert_eq!(cancelled["reason"], "Cancelled by author.");

    review.site.gate.open(1);
    assert!(review.command(1, "maintainer", "RETRY\r\n/buildwright try gpu\r\n").await);
    let all = ["GPU: passed", "fails: cancelled", "fails: failed", "passes: passed"];
    review.builds_become(&head, &all).await;
    for builder in ["fails", "GPU"] {
        assert_eq!(review.newest(builder, &head).await["base_commit"], cancelled["base_commit"]);
    }

    review.github.close(1);
    assert!(!review.command(1, "maintainer", "retry").await);
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_comment_counts_once_and_as_first_written_across_a_restart() {
    let mut review = Review::start(Site::new(), BUILDERS).await;
    let head = review.open(1, "author", &[("a", "")]);
    let harmless = review.github.comment(1, "maintainer", "Thanks!");
    review.github.comment(1, "maintainer", "```\n/buildwright cancel\n```\n> /buildwright cancel");
    let cancel = review.github.comment(1, "author", "/buildwright cancel");
    assert_eq!(review.github.reaction(cancel).await, "+1");
    assert!(review.command(1, "author", "retry").await);

    review.farm.stop_coordinator(Signal::SIGKILL).await;
    review.github.edit_comment(harmless, "/buildwright cancel");
    review.github.comment(1, "maintainer", "/buildwright try GPU");
    review.farm.resume_coordinator().await;

    #[rustfmt::skip]
    let all = ["GPU: queued", "fails: cancelled", "fails: queued", "passes: cancelled", "passes: queued"];
    review.builds_become(&head, &all).await;
    assert_eq!(review.reactions().await.len(), 3);
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_flood_of_commands_piles_up_no_builds_and_spares_the_rate_limit() {
    let review = Review::start(Site::new(), BUILDERS).await;
    let (github, head) = (&review.github, review.open(1, "author", &[("a", "")]));
    assert!(review.command(1, "maintainer", "cancel").await);

    let reads = || github.paid_requests() - github.written().len();
    let before = reads();
    for number in 0..150 {
        github.comment(1, "author", "/buildwright retry");
        github.comment(1, &format!("puppet-{number}"), "/buildwright cancel");
    }
    github.comment(1, "maintainer", "/buildwright try GPU");

    #[rustfmt::skip]
    let all = ["GPU: queued", "fails: cancelled", "fails: queued", "passes: cancelled", "passes: queued"];
    review.builds_become(&head, &all).await;
    assert!(review.reactions().await.len() < 70);
    assert!(reads() - before < 80, "{}", reads() - before);

    // The author has had their share, so cancelling no longer buys another retry.
    for _ in 0..20 {
        github.comment(1, "author", "/buildwright cancel");
        github.comment(1, "author", "/buildwright retry");
    }
    github.comment(1, "maintainer", "/buildwright try GPU");
    let tried_again = |list: &Value| (items(&list["builds"]).len() == 2).then_some(());
    review.until("builds?builder=GPU", tried_again).await;
    assert!(review.commits_of("passes").await.len() <= 4);
}

#[tokio::test]
#[ignore = "needs git"]
async fn where_no_builder_has_the_trigger_only_a_tried_head_gets_a_status() {
    let config = "
        workers: {w: {token_sha256: $TOKEN(w), pull_requests: approved}}
        builders:
          compile: {artifacts: program, steps: [{run: 'cp a ../program'}]}
          gpu: {after: compile, steps: [{run: 'grep fix ../program'}]}";
    let review = Review::start(Site::new(), config).await;
    let _worker = review.worker("w").await;
    review.open(1, "author", &[("other", "")]);
    let fix = review.open(2, "author", &[("a", "fix")]);

    assert!(review.command(2, "maintainer", &format!("approve {fix}")).await);
    assert!(review.command(2, "maintainer", "try gpu").await);
    review.builds_become(&fix, &["compile: passed", "gpu: passed"]).await;
    review.summary_is(&fix, "success").await;

    let next = review.push(2, &fix, &[("b", "")]);
    assert!(!review.command(2, "author", "retry").await);
    assert!(review.builds_on(&next).await.is_empty());
    let statuses = review.get("reports?kind=status").await;
    assert!(
        items(&statuses["reports"]).iter().all(|status| status["commit"] == *fix),
        "{statuses}"
    );
}

#[tokio::test]
#[ignore = "needs git"]
async fn what_no_worker_admits_cannot_be_tried_and_says_why_it_waits() {
    let config = "
        workers:
          w: {token_sha256: $TOKEN(w), pull_requests: trusted, builders: [check, extra, late]}
          closed: {token_sha256: $TOKEN(closed), builders: hardware}
        builders:
          check: {triggers: {pull_request: main}, steps: [{run: 'true'}]}
          extra: {steps: [{run: 'true'}]}
          hardware: {steps: [{run: 'true'}]}
          late: {after: hardware, steps: [{run: 'true'}]}";
    let review = Review::start(Site::new(), config).await;

    let strangers = review.open(1, "stranger", &[("a", "")]);
    assert!(!review.command(1, "maintainer", "try extra").await);
    for context in ["buildwright/pr", "buildwright/pr/check"] {
        let status = review.github.status(&strangers, context, "pending").await;
        assert!(status.description.contains("no worker"), "{}", status.description);
    }

    let own = review.open(2, "maintainer", &[("b", "")]);
    for (builder, is_obeyed) in [("hardware", false), ("late", false), ("extra", true)] {
        assert_eq!(review.command(2, "maintainer", &format!("try {builder}")).await, is_obeyed);
    }
    assert_eq!(review.builds_on(&own).await, ["check: queued", "extra: queued"]);
}
