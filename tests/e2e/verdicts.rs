//! Whose problem a pull request's failure is.

use serde_json::Value;

use crate::support::api::{items, text};
use crate::support::farm::Site;
use crate::support::program::Program;
use crate::support::pulls::Review;
use crate::support::suite::{PASSES, fails};

const ON_BOTH: &str = "triggers: {push: main, pull_request: main}";
const PREMERGE: &str = "triggers: {pull_request: main}";
const LIT: &str = "steps: [{lit: test}]";
const SCRIPT: &str = "steps: [{name: compile, run: sh build.sh}, {name: test, run: 'true'}]";
const NO_SEMICOLON: &str = "echo 'a.c:3:1: error: expected expression'; exit 1";

/// Serves the builder `b`, with these keys, on the worker `w`.
async fn review(site: Site, keys: &str) -> (Review, Program) {
    let yaml = format!(
        "workers: {{w: {{token_sha256: $TOKEN(w), pull_requests: all}}}}\n\
         builders: {{b: {{env: {}, {keys}}}}}",
        site.dice()
    );
    let review = Review::start(site, &yaml).await;
    let worker = review.worker("w").await;
    (review, worker)
}

/// Opens a pull request, waits for its summary, and gives its last build.
async fn ends_in(review: &Review, number: i64, files: &[(&str, &str)], state: &str) -> Value {
    let head = review.open(number, "maintainer", files);
    review.summary_is(&head, state).await;
    review.newest("b", &head).await
}

async fn comments(review: &Review) -> Vec<Value> {
    items(&review.get("reports?kind=comment").await["reports"]).to_vec()
}

#[tokio::test]
#[ignore = "needs git and lit"]
async fn only_the_failure_that_main_lacks_fails_a_pull_request() {
    let site = Site::with_suite(&[("test/a.test", &fails("main is wrong"))]);
    let (review, _worker) = review(site, &format!("{ON_BOTH}, {LIT}")).await;
    let main = review.built("b", &review.site.first_commit).await;

    let innocent = ends_in(&review, 1, &[("README", "")], "success").await;
    assert_eq!(innocent["outcome"], "failed");
    assert_eq!(review.verdicts(&innocent).await, ["a.test: already_broken"]);
    assert_eq!(innocent["failures"][0]["evidence"]["builds"][0], main["id"]);
    assert!(review.probes_of(&innocent).await.is_empty() && comments(&review).await.is_empty());

    let guilty = ends_in(&review, 2, &[("test/b.test", &fails("I am wrong"))], "failure").await;
    assert_eq!(review.verdicts(&guilty).await, ["a.test: already_broken", "b.test: new"]);
    let rerun = &review.probes_of(&guilty).await[0];
    let rerun = review.build(rerun["id"].as_i64().unwrap()).await;
    assert_eq!(review.verdicts(&rerun).await, ["b.test: new"], "it runs only the test in doubt");

    let comment = review.github.comment_with(2, "I am wrong").await;
    let (shown, folded) = comment.body.rsplit_once("<details>").unwrap();
    assert!(shown.contains("b.test") && !shown.contains("a.test"), "{shown}");
    assert!(
        folded.contains("a.test") && folded.contains(&format!("builds/{}", main["id"])),
        "{folded}"
    );

    // The same test, broken in another way, is no longer main's.
    let other = ends_in(&review, 3, &[("test/a.test", &fails("so am I"))], "failure").await;
    assert_eq!(review.verdicts(&other).await, ["a.test: new"]);

    let fix = review.push(2, "main", &[("test/a.test", PASSES)]);
    review.github.status(&fix, "buildwright/pr", "success").await;
    let edited = review
        .github
        .until(|it| it.comments(2).pop().filter(|it| !it.body.contains("I am wrong")))
        .await;
    assert_eq!((edited.id, review.github.comments(2).len()), (comment.id, 1));
}

#[tokio::test]
#[ignore = "needs git and lit"]
async fn a_base_with_no_result_is_probed_once_for_all_its_pull_requests() {
    let site = Site::with_suite(&[("test/a.test", &fails("main is wrong"))]);
    let (review, _worker) = review(site, &format!("{PREMERGE}, {LIT}")).await;

    let first = ends_in(&review, 1, &[("README", "")], "success").await;
    let probes = review.probes_of(&first).await;
    let commits = Vec::from_iter(probes.iter().map(|probe| text(&probe["commit"])));
    assert_eq!(commits, [text(&first["commit"]), &review.site.first_commit]);

    let second = ends_in(&review, 2, &[("NEWS", "")], "success").await;
    assert_eq!(review.verdicts(&second).await, ["a.test: already_broken"]);
    assert!(review.probes_of(&second).await.is_empty());
    assert_eq!(review.get("builders").await["builders"][0]["latest"]["cause"], "pull_request");
    assert!(review.page("").await.1.contains("No builder is broken"));
}

#[tokio::test]
#[ignore = "needs git and lit"]
async fn a_flake_is_excused_and_a_new_race_is_not() {
    let (review, _worker) = review(Site::with_suite(&[]), &format!("{ON_BOTH}, {LIT}")).await;
    review.built("b", &review.site.first_commit).await;

    review.site.load("dice", "F");
    let stranger = ends_in(&review, 1, &[("README", "")], "success").await;
    assert_eq!(review.verdicts(&stranger).await, ["dice.test: flaky"]);
    assert_eq!(review.probes_of(&stranger).await.len(), 5, "four reruns, then the whole step");

    // Only a flake on a branch is known to occur without any pull request's change.
    review.site.load("dice", "F");
    let on_main = review.built("b", &review.land("Innocent", &[])).await;
    review.verdicts_become(&on_main, &["dice.test: flaky"]).await;
    review.site.load("dice", "FF");
    let known = ends_in(&review, 2, &[("NEWS", "")], "success").await;
    assert_eq!(review.verdicts(&known).await, ["dice.test: flaky"]);
    assert_eq!(review.probes_of(&known).await.len(), 2, "one pass is enough for a known flake");
    assert!(comments(&review).await.is_empty());

    review.site.load("race", "FpF");
    let race =
        ends_in(&review, 3, &[("test/b.test", "RUN: sh %S/roll.sh race\n")], "failure").await;
    assert_eq!(review.verdicts(&race).await, ["b.test: new"]);
    assert!(
        text(&race["failures"][0]["evidence"]["summary"]).contains("adds or edits the test"),
        "{race}"
    );
}

#[tokio::test]
#[ignore = "needs git and lit"]
async fn a_rerun_that_exits_0_without_running_the_test_excuses_nothing() {
    let (review, _worker) = review(Site::with_suite(&[]), &format!("{ON_BOTH}, {LIT}")).await;
    review.built("b", &review.site.first_commit).await;
    let gone = review.site.dir().join("gone");
    let files = [
        (
            "test/gpu/lit.local.cfg",
            format!("import os\nconfig.unsupported = os.path.exists('{}')\n", gone.display()),
        ),
        ("test/gpu/c.test", format!("RUN: touch {}\n{}", gone.display(), fails("wrong sum"))),
    ];
    let build =
        ends_in(&review, 1, &files.each_ref().map(|(name, it)| (*name, &**it)), "failure").await;

    assert_eq!(review.verdicts(&build).await, ["gpu/c.test: new"]);
    assert_eq!(review.probes_of(&build).await[0]["outcome"], "passed");
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_broken_main_is_not_a_pass_and_the_pull_request_runs_again_once_it_is_fixed() {
    for triggers in [ON_BOTH, PREMERGE] {
        let site = Site::with_files(&[("build.sh", NO_SEMICOLON)]);
        let (review, _worker) = review(site, &format!("{triggers}, {SCRIPT}")).await;
        let blocked = ends_in(&review, 1, &[("README", "")], "error").await;
        assert_eq!(review.verdicts(&blocked).await, ["compile: already_broken"]);
        let head = text(&blocked["commit"]);
        let status = review.github.status(head, "buildwright/pr/b", "error").await;
        assert!(status.description.contains("main is broken"), "{}", status.description);

        let fix = review.land("Fix", &[("build.sh", "true")]);
        review.summary_is(head, "success").await;
        assert_eq!(review.newest("b", head).await["base_commit"], fix);
        assert!(review.github.comments(1).is_empty());
    }
}

#[tokio::test]
#[ignore = "needs git and lit"]
async fn an_excuse_does_not_pass_the_commands_that_a_script_never_reached() {
    let site = Site::with_suite(&[("test/a.test", &fails("main is wrong")), ("c.sh", "true")]);
    let steps = "steps: [{run: 'lit -v test; sh c.sh'}]";
    let (review, _worker) = review(site, &format!("{ON_BOTH}, {steps}")).await;
    review.built("b", &review.site.first_commit).await;

    let hidden = ends_in(&review, 1, &[("c.sh", "false")], "error").await;
    assert_eq!(review.verdicts(&hidden).await, ["a.test: already_broken"]);
}

#[tokio::test]
#[ignore = "needs git, cmake and ninja"]
async fn a_ctest_test_that_main_fails_is_excused_whether_or_not_it_says_why() {
    let cmake = "cmake_minimum_required(VERSION 3.20)\nproject(p NONE)\nenable_testing()\n\
                 add_test(loud sh ${CMAKE_SOURCE_DIR}/loud.sh)\nadd_test(silent false)\n";
    let says = |words| format!("echo 'error: {words}'; exit 1");
    let site = Site::with_files(&[("CMakeLists.txt", cmake), ("loud.sh", &says("main is wrong"))]);
    let steps = "steps: [configure, {check: test}]";
    let (review, _worker) = review(site, &format!("{ON_BOTH}, {steps}")).await;
    review.built("b", &review.site.first_commit).await;

    let innocent = ends_in(&review, 1, &[("README", "")], "success").await;
    assert_eq!(review.verdicts(&innocent).await, ["test: already_broken"; 2]);
    let guilty = ends_in(&review, 2, &[("loud.sh", &says("so am I"))], "failure").await;
    assert_eq!(review.verdicts(&guilty).await, ["test: already_broken", "test: new"]);
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_weak_signature_excuses_nothing_and_a_passing_retry_revises_the_verdict() {
    let site = Site::with_suite(&[("build.sh", "sh test/roll.sh silent >/dev/null")]);
    site.load("silent", "FF");
    let (review, _worker) = review(site, &format!("{ON_BOTH}, probes: false, {SCRIPT}")).await;
    assert_eq!(review.built("b", &review.site.first_commit).await["outcome"], "failed");

    let build = ends_in(&review, 1, &[("README", "")], "failure").await;
    assert_eq!(review.verdicts(&build).await, ["script: new"]);
    assert!(review.probes_of(&build).await.is_empty());

    assert!(review.command(1, "maintainer", "retry").await);
    review.summary_is(text(&build["commit"]), "success").await;
    review.verdicts_become(&build, &["script: flaky"]).await;
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_link_error_that_wanders_is_flaky_and_what_it_held_up_is_still_tested() {
    let link = r#"sh test/roll.sh link >/dev/null && exit
        echo "FAILED: bin/tool$$.exe"; echo "lld-link -o bin/tool$$.exe"
        echo 'lld-link: error: undefined symbol: __security_check_cookie'
        echo 'ninja: build stopped: subcommand failed.'; exit 1"#;
    let (review, _worker) =
        review(Site::with_suite(&[("build.sh", link)]), &format!("{ON_BOTH}, {SCRIPT}")).await;
    review.built("b", &review.site.first_commit).await;

    review.site.load("link", "FFFp");
    let last = ends_in(&review, 1, &[("README", "")], "success").await;
    assert_eq!(last["outcome"], "passed");
    let first = review.build(last["retry_of"].as_i64().unwrap()).await;
    assert_eq!(review.verdicts(&first).await, ["link: flaky"]);
    assert!(comments(&review).await.is_empty());
}

#[tokio::test]
#[ignore = "needs git"]
async fn the_machines_trouble_is_an_error_unless_it_follows_the_change() {
    let full =
        "sh test/roll.sh disk >/dev/null || { echo 'cp: a.o: No space left on device'; exit 1; }";
    let (review, _worker) =
        review(Site::with_suite(&[("build.sh", full)]), &format!("{ON_BOTH}, {SCRIPT}")).await;
    review.built("b", &review.site.first_commit).await;

    review.site.load("disk", "FFFF");
    let unlucky = ends_in(&review, 1, &[("README", "")], "error").await;
    assert_eq!(unlucky["attempt"], 3);
    assert_eq!(review.verdicts(&unlucky).await, ["infra: machine"]);
    assert!(comments(&review).await.is_empty());

    let typo = ends_in(&review, 2, &[("build.sh", "cmkae --version")], "failure").await;
    assert_eq!(review.verdicts(&typo).await, ["infra: new"]);
    review.github.comment_with(2, "cmkae").await;
}

#[tokio::test]
#[ignore = "needs git"]
async fn probes_keep_to_their_budget_and_a_builder_on_trial_tells_no_author() {
    let site = Site::with_suite(&[("build.sh", "sh test/roll.sh luck")]);
    let yaml = format!(
        "workers: {{w: {{token_sha256: $TOKEN(w), pull_requests: all}}}}
builders:
  b: {{env: {}, {PREMERGE}, probes: {{max_runs: 2}}, steps: [{{run: sh build.sh, on_failure: continue}}]}}
  trial: {{{PREMERGE}, notify: owners, steps: [{{run: 'false'}}]}}",
        site.dice()
    );
    site.load("luck", "F");
    let review = Review::start(site, &yaml).await;
    let _worker = review.worker("w").await;

    let head = review.open(1, "maintainer", &[("README", "")]);
    let build = review.newest("b", &head).await;
    assert_eq!(review.verdicts(&build).await, ["script: flaky"]);
    assert_eq!(review.probes_of(&build).await.len(), 2);
    assert_eq!(review.verdicts(&review.newest("trial", &head).await).await, ["script: new"]);
    review.github.status(&head, "buildwright/pr/b", "success").await;
    review.github.status(&head, "buildwright/pr", "success").await;
    assert!(review.github.last_status(&head, "buildwright/pr/trial").is_none());
    assert!(comments(&review).await.is_empty());
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_second_pull_request_of_the_same_commit_cannot_turn_it_green() {
    let site = Site::with_files(&[("build.sh", "true")]);
    site.repo.push("docs");
    let (review, _worker) = review(site, &format!("{PREMERGE}, probes: false, {SCRIPT}")).await;
    let build = ends_in(&review, 1, &[("build.sh", NO_SEMICOLON)], "failure").await;
    let head = text(&build["commit"]);

    review.site.repo.set_ref("refs/pull/2/head", head);
    review.github.open(2, "stranger", "docs", head);
    review.coordinator.says("project#2 is at").await;
    // Heads are reviewed in order, so by this one's end the second has had its say.
    ends_in(&review, 3, &[("README", "")], "success").await;
    review.summary_is(head, "failure").await;

    review.github.close(1);
    review.summary_is(head, "success").await;
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_machine_that_went_bad_after_the_base_passed_is_found_out_by_the_second_pull_request() {
    let script = "sh test/roll.sh zlib >/dev/null || { echo 'a.c:1:10: fatal error: zlib.h: No such file or directory'; exit 1; }";
    let (review, _worker) =
        review(Site::with_suite(&[("build.sh", script)]), &format!("{ON_BOTH}, {SCRIPT}")).await;
    review.built("b", &review.site.first_commit).await;

    review.site.load("zlib", &"F".repeat(50));
    let first = ends_in(&review, 1, &[("README", "")], "failure").await;
    let second = ends_in(&review, 2, &[("NEWS", "")], "error").await;
    review.summary_is(text(&first["commit"]), "error").await;
    assert_eq!(review.verdicts(&second).await, ["compile: machine"]);
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_probe_that_is_cancelled_or_loses_its_worker_blames_nobody() {
    let site = Site::with_files(&[("build.sh", NO_SEMICOLON)]);
    let yaml = format!(
        "server: {{worker_timeout: 2s}}
workers:
  once: {{token_sha256: $TOKEN(once), pull_requests: all}}
  w: {{token_sha256: $TOKEN(w), pull_requests: all}}
builders: {{b: {{{PREMERGE}, steps: [{{run: '[ $BUILDWRIGHT_CAUSE != probe ] || $GATE; sh build.sh'}}]}}}}"
    );
    let review = Review::start(site, &yaml).await;
    let _once = review.start_worker("once", &["--once"]);
    let head = review.open(1, "maintainer", &[("README", "")]);
    review.builds_become(&head, &["b: failed"]).await;
    let _worker = review.worker("w").await;
    let base = format!("builds?commit={}", review.site.first_commit);
    review.until(&base, |list| (list["builds"][0]["worker"] == "w").then_some(())).await;

    assert!(review.command(1, "maintainer", "cancel").await);
    review.summary_is(&head, "error").await;
    assert!(comments(&review).await.is_empty());

    review.site.gate.open(1);
    assert!(review.command(1, "maintainer", "retry").await);
    review.builds_become(&head, &["b: failed", "b: failed"]).await;
    assert_eq!(
        review.verdicts(&review.newest("b", &head).await).await,
        ["compile: already_broken"]
    );
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_builder_that_a_reload_puts_on_trial_leaves_no_pending_status() {
    let yaml = format!("builders: {{b: {{{PREMERGE}, notify: authors, {SCRIPT}}}}}");
    let yaml = format!("workers: {{w: {{token_sha256: $TOKEN(w), pull_requests: all}}}}\n{yaml}");
    let review = Review::start(Site::new(), &yaml).await;
    let head = review.open(1, "maintainer", &[("NEWS", "")]);
    review.github.status(&head, "buildwright/pr/b", "pending").await;

    review.reconfigure(&yaml.replace("authors", "owners")).await;
    review.github.status(&head, "buildwright/pr/b", "success").await;
    review.github.status(&head, "buildwright/pr", "success").await;
}
