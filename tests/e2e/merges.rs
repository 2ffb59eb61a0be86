//! The source that a pull request is tested on: its merge commit, its base, and its changed paths.

use std::process::Command;

use serde_json::Value;

use crate::support::api::{items, text};
use crate::support::farm::Site;
use crate::support::pulls::Review;
use crate::support::repo::Repo;

const WORKER: &str = "workers: {w: {token_sha256: $TOKEN(w), pull_requests: all}}";
const SUMMARY: &str = "buildwright/pr";

async fn start_review(site: Site, builders: &str) -> Review {
    Review::start(site, &format!("\n        {WORKER}\n        builders:{builders}")).await
}

/// Commits on top of `parent`, on no branch, with the submodule `vendor` at a hash that repeats `digit`.
fn commit_submodule(repo: &Repo, parent: &str, digit: &str) -> String {
    repo.git(&["checkout", "--quiet", "--detach", parent]);
    let entry = format!("160000,{},vendor", digit.repeat(40));
    repo.git(&["update-index", "--add", "--cacheinfo", &entry]);
    repo.git(&["commit", "--quiet", "--message=Update vendor"]);
    repo.git(&["rev-parse", "HEAD"])
}

async fn wait_for_summary(review: &Review, commit: &str, expected_description: &str) {
    let description = |github: &crate::support::github::GitHub| {
        github.last_status(commit, SUMMARY).filter(|it| it.description == expected_description)
    };
    review.github.until(description).await;
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_head_that_contains_its_base_is_built_and_reproduced_as_a_merge_commit() {
    const DIFF: &str = "git diff --name-only HEAD~1...HEAD";
    let builders = format!(
        "
          b: {{triggers: {{pull_request: main}}, probes: false, steps: [{{run: '{DIFF}; test ! -e broken'}}]}}"
    );
    let review = start_review(Site::new(), &builders).await;
    let _worker = review.worker("w").await;
    let repo = &review.site.repo;
    let first = repo.commit_on("main", &[("broken", "")]);
    let head = repo.propose(1, &first, &[("notes", "")]);
    review.github.open(1, "author", "main", &head);

    let build = review.built("b", &head).await;
    assert_eq!(review.log_text(&build, "run").await, "broken\nnotes\n");

    let comment = review.github.comment_with(1, "git clone").await;
    let checkout = comment.body.lines().find(|line| line.starts_with("git clone")).unwrap();
    let directory = tempfile::tempdir().unwrap();
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("({checkout}) >&2 && cd src && {DIFF}")]).current_dir(&directory);
    assert_eq!(shell.output().unwrap().stdout, b"broken\nnotes\n", "{checkout}");

    // The merge queue may rebase, which leaves one commit for each of the pull request's.
    let entry = repo.commit_on(&first, &[("rebased", "")]);
    repo.set_ref(&format!("refs/heads/gh-readonly-queue/main/pr-1-{first}"), &entry);
    let build = review.built("b", &entry).await;
    assert_eq!(review.log_text(&build, "run").await, "broken\nrebased\n");
}

#[tokio::test]
#[ignore = "needs git"]
async fn conflicts_are_those_that_git_reports_where_libgit2_disagrees() {
    let to_lines = |letters: &str| String::from_iter(letters.chars().flat_map(|it| [it, '\n']));
    let site =
        Site::with_files(&[("clean", &to_lines("caacaa")), ("conflicted", &to_lines("cbbccc"))]);
    let builders = "
          b: {triggers: {pull_request: main}, steps: [{run: 'true'}]}";
    let review = start_review(site, builders).await;
    let _worker = review.worker("w").await;
    let (repo, fork_point) = (&review.site.repo, &review.site.first_commit);
    review.land("Edit", &[("clean", &to_lines("caaaca")), ("conflicted", &to_lines("cbbccac"))]);

    let clean = repo.propose(1, fork_point, &[("clean", &to_lines("acaaca"))]);
    review.github.open(1, "author", "main", &clean);
    let conflicted = repo.propose(2, fork_point, &[("conflicted", &to_lines("cbcbcc"))]);
    review.github.open(2, "author", "main", &conflicted);

    review.builds_become(&clean, &["b: passed"]).await;
    review.builds_become(&conflicted, &["b: skipped"]).await;
    assert_eq!(
        items(&review.get("pulls/project/2").await["heads"][0]["conflicts"]),
        ["conflicted"]
    );
}

#[tokio::test]
#[ignore = "needs git"]
async fn path_filters_see_a_submodule_update_in_pull_requests_and_pushes() {
    let builders = "
          all: {triggers: {push: main, pull_request: main, paths: vendor/**}, steps: [{run: 'cat $BUILDWRIGHT_CHANGED_FILES'}]}
          ignored: {triggers: {push: main, pull_request: main, ignore_paths: vendor/**}, steps: [{run: 'true'}]}
          nested: {triggers: {push: main, pull_request: main, paths: vendor/lib/*.c}, steps: [{run: 'true'}]}
          other: {triggers: {push: main, pull_request: main, paths: [src/**, '*.c']}, steps: [{run: 'true'}]}
          partial: {triggers: {push: main, pull_request: main, ignore_paths: ['*', vendor/docs/**]}, steps: [{run: 'true'}]}";
    let review = start_review(Site::new(), builders).await;
    let _worker = review.worker("w").await;
    let repo = &review.site.repo;
    let expected = ["all: passed", "nested: passed", "partial: passed"];
    review.built("partial", &review.site.first_commit).await;

    let added = commit_submodule(repo, "main", "1");
    repo.push("main");
    review.builds_become(&added, &expected).await;

    let head = commit_submodule(repo, &added, "2");
    repo.set_ref("refs/pull/1/head", &head);
    review.github.open(1, "author", "main", &head);
    review.builds_become(&head, &expected).await;
    assert_eq!(review.log_text(&review.built("all", &head).await, "run").await, "vendor\n");
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_stacked_pull_request_is_tested_against_the_base_of_its_stack() {
    let builders = "
          b: {triggers: {pull_request: main, paths: src/**}, steps: [{run: 'cat $BUILDWRIGHT_CHANGED_FILES'}]}";
    let review = start_review(Site::new(), builders).await;
    let _worker = review.worker("w").await;
    let repo = &review.site.repo;
    let lower = repo.commit_on("main", &[("src/a", "")]);
    repo.set_ref("refs/heads/lower", &lower);
    let upper = repo.propose(2, &lower, &[("notes", "")]);
    let base = review.land("Unrelated", &[("other", "")]);

    // A pull request is opened first, and joins its stack afterwards.
    review.github.open(2, "author", "lower", &upper);
    wait_for_summary(&review, &upper, "No builder applies").await;
    review.github.add_to_stack(2, "main");

    let build = review.built("b", &upper).await;
    assert_eq!(build["base_commit"], base);
    assert_eq!(review.log_text(&build, "run").await, "notes\nsrc/a\n");
    wait_for_summary(&review, &upper, "Passed").await;
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_moved_base_is_reported_once_and_retry_tests_its_tip() {
    check_retry_on_moved_base(Site::new()).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_moved_base_is_reported_once_and_retry_tests_its_tip_on_postgres() {
    check_retry_on_moved_base(Site::new().on_postgres().await).await;
}

async fn check_retry_on_moved_base(site: Site) {
    let builders = "
          b: {triggers: {pull_request: main}, probes: false, steps: [{run: 'test ! -e change || test ! -e guard'}]}
          c: {triggers: {pull_request: main}, steps: [{run: 'true'}]}";
    let review = start_review(site, builders).await;
    let _worker = review.worker("w").await;
    let old_base = &review.site.first_commit;
    let head = review.open(1, "author", &[("change", "pull request")]);
    wait_for_summary(&review, &head, "Passed").await;
    assert_eq!(review.get("pulls/project/1").await["heads"][0]["outdated_base"], Value::Null);
    assert!(!review.command(1, "author", "retry").await);

    review.land("Add a test", &[("guard", "")]);
    let description = format!("Passed (main has moved since {})", &old_base[..7]);
    wait_for_summary(&review, &head, &description).await;
    assert_eq!(text(&review.get("pulls/project/1").await["heads"][0]["outdated_base"]), old_base);
    assert!(review.page("pulls/project/1").await.1.contains("/buildwright retry"));
    assert!(review.github.comments(1).iter().all(|comment| !comment.is_ours()));

    let new_base = review.land("Unrelated", &[("other", "")]);
    review.coordinator.says(&format!("project main is at {}", &new_base[..7])).await;
    assert!(review.command(1, "author", "retry").await);
    review.builds_become(&head, &["b: passed", "b: failed", "c: passed", "c: passed"]).await;
    for builder in ["b", "c"] {
        assert_eq!(review.newest(builder, &head).await["base_commit"], new_base);
    }
    wait_for_summary(&review, &head, "Failed on b").await;
    let statuses = review.github.statuses(&head);
    assert_eq!(statuses.iter().filter(|it| it.description.contains("has moved")).count(), 1);

    // On an unchanged base, only what did not pass runs again.
    assert!(review.command(1, "author", "retry").await);
    let expected = ["b: passed", "b: failed", "b: failed", "c: passed", "c: passed"];
    review.builds_become(&head, &expected).await;

    review.land("Conflict", &[("change", "main")]);
    review.github.comment_with(1, &format!("`main` has moved since `{}`", &new_base[..7])).await;
    assert!(!review.command(1, "author", "retry").await);
    wait_for_summary(&review, &head, "This change conflicts with main").await;
}

#[tokio::test]
#[ignore = "needs git"]
async fn retry_on_a_moved_base_replaces_unfinished_builds_and_applies_the_path_filters_again() {
    let builders = "
          code: {triggers: {pull_request: main, paths: src/**}, steps: [{run: 'true'}]}
          docs: {triggers: {pull_request: main, paths: docs/**}, steps: [{run: 'true'}]}";
    let review = start_review(Site::new(), builders).await;
    let repo = &review.site.repo;
    review.land("Code", &[("src/a", "")]);
    let head = review.open(1, "author", &[("docs/a", "")]);
    review.builds_become(&head, &["docs: queued"]).await;

    // After this force push, the commit that main dropped is part of the pull request.
    repo.set_ref("refs/heads/main", &review.site.first_commit);
    assert!(review.command(1, "author", "retry").await);

    assert_eq!(review.builds_on(&head).await, ["code: queued", "docs: cancelled", "docs: queued"]);
    assert_eq!(review.newest("docs", &head).await["base_commit"], review.site.first_commit);
}
