//! The commit that caused a failure is blamed, and no other.

use serde_json::Value;

use crate::support::api::{items, text};
use crate::support::farm::Site;
use crate::support::scenario::{
    BLOCKING_STEP, CommitResult, LIT_STEPS, PUSH_AND_PULL_REQUEST, README, Scenario,
};
use crate::support::smtp::Smtp;

/// Two dependencies are undeclared: that of `value.h` on `value.h.in`, and that of `client.o` on `api.h`.
const CMAKE_PROJECT: &str = "cmake_minimum_required(VERSION 3.20)
project(undeclared C)
add_custom_command(OUTPUT value.h COMMAND cp ${CMAKE_SOURCE_DIR}/value.h.in value.h)
add_executable(app main.c ${CMAKE_BINARY_DIR}/value.h)
target_include_directories(app PRIVATE ${CMAKE_BINARY_DIR})
add_custom_command(OUTPUT client.o COMMAND cc -c ${CMAKE_SOURCE_DIR}/client.c DEPENDS client.c)
add_custom_target(client ALL DEPENDS client.o)
enable_testing()
add_test(value app)
";
const CMAKE_STEPS: &str = "steps: [configure, build, {check: test}]";
const VALUE_HEADER: &str = "#define VALUE 1\n";
const MAIN_SOURCE: &str = r#"#include <stdio.h>
#include "value.h"

int main(void) {
    if (VALUE == 1) return 0;
    puts("error: the header has an unexpected value");
    return 1;
}
"#;
const CLIENT_SOURCE: &str = "#include \"api.h\"\n\nint get_limit(void) { return LIMIT; }\n";

fn create_cmake_site() -> Site {
    Site::with_files(&[
        ("CMakeLists.txt", CMAKE_PROJECT),
        ("value.h.in", VALUE_HEADER),
        ("main.c", MAIN_SOURCE),
        ("api.h", "#define LIMIT 1\n"),
        ("client.c", CLIENT_SOURCE),
    ])
}

/// A correct change to `value.h.in` and `main.c`, which fails only with a stale `value.h`.
struct HeaderChange {
    header: String,
    source: String,
}

impl HeaderChange {
    /// With a stale header, `main.c` does not compile.
    fn rename_macro() -> Self {
        Self {
            header: VALUE_HEADER.replace("VALUE", "RENAMED"),
            source: MAIN_SOURCE.replace("VALUE", "RENAMED"),
        }
    }

    /// With a stale header, `main.c` compiles and its test fails.
    fn change_value() -> Self {
        Self { header: VALUE_HEADER.replace('1', "2"), source: MAIN_SOURCE.replace("== 1", "== 2") }
    }

    fn list_files(&self) -> [(&str, &str); 2] {
        [("value.h.in", &self.header), ("main.c", &self.source)]
    }
}

/// Pull requests have their own workspace, so an earlier one must generate the header that becomes stale.
async fn build_pull_request_in_stale_tree(change: &HeaderChange) -> (Scenario, CommitResult) {
    let scenario = Scenario::start_passing(create_cmake_site(), CMAKE_STEPS).await;
    scenario.build_pull_request(1, &[README]).await.assert_status("success");
    let result = scenario.build_pull_request(2, &change.list_files()).await;
    assert_ne!(scenario.builds_on(&result.commit).await[0], "b: passed", "the tree was not stale");
    (scenario, result)
}

/// Asserts that the only incident found a stale tree, that `result` passed its rebuild, and that the builder's own
/// workspace was cleaned.
async fn assert_stale_tree_recovery(scenario: &Scenario, result: &CommitResult) {
    let incidents = scenario.list_incidents().await;
    let [incident] = &incidents[..] else { panic!("expected one incident: {incidents:#?}") };
    assert_eq!(incident["outcome"], "machine", "{incident}");
    assert_eq!(incident["culprit"], Value::Null);
    assert!(text(&incident["reason"]).contains("stale"), "{incident}");
    result.assert_status("success");
    assert_eq!(result.build["outcome"], "passed");

    let next = scenario.build_commit("Edit the README", &[README]).await;
    assert_eq!(scenario.builds_on(&next.commit).await, ["b: passed"]);
}

#[tokio::test]
#[ignore = "needs git, cc, cmake and ninja"]
async fn a_compile_error_from_a_stale_tree_accuses_nobody_and_is_rebuilt_from_clean() {
    let scenario = Scenario::start_passing(create_cmake_site(), CMAKE_STEPS).await;

    let change = HeaderChange::rename_macro();
    let result = scenario.build_commit("Rename the macro", &change.list_files()).await;

    scenario.assert_culprits(&[]).await;
    scenario.assert_no_comments().await;
    assert_stale_tree_recovery(&scenario, &result).await;
}

#[tokio::test]
#[ignore = "needs git, cc, cmake, ninja and aiosmtpd"]
async fn smtp_mail_about_a_stale_tree_goes_to_the_builders_owners_and_not_to_the_author() {
    let smtp = Smtp::start().await;
    let owner = "owner@example.org";
    let scenario = Scenario::start_with(
        create_cmake_site(),
        &format!("server: {{mail: {}}}", smtp.yaml),
        &format!("{PUSH_AND_PULL_REQUEST}, owners: [{owner}], {CMAKE_STEPS}"),
    )
    .await;
    scenario.wait_for_first_commit().await.assert_status("success");

    scenario.build_commit("Rename the macro", &HeaderChange::rename_macro().list_files()).await;

    // The author's mail would follow from a comment that has no pull request.
    scenario.assert_no_comments().await;
    smtp.mail_with(owner, "stale").await;
    let mails = smtp.mails();
    assert!(mails.iter().all(|mail| mail.to == [owner]), "{mails:#?}");
}

#[tokio::test]
#[ignore = "needs git, cc, cmake and ninja"]
async fn a_compile_error_from_a_stale_tree_never_fails_a_pull_request() {
    let (scenario, result) = build_pull_request_in_stale_tree(&HeaderChange::rename_macro()).await;

    result.assert_status("success");
    assert_eq!(result.build["outcome"], "passed");
    scenario.assert_never_posted(&result, "buildwright/pr", "failure").await;
    scenario.assert_no_comments().await;
}

#[tokio::test]
#[ignore = "needs git, cc, cmake and ninja"]
async fn an_accusation_for_a_test_that_fails_only_in_a_stale_tree_is_retracted() {
    let scenario = Scenario::start_passing(create_cmake_site(), CMAKE_STEPS).await;

    let change = HeaderChange::change_value();
    let result = scenario.build_commit("Change the value", &change.list_files()).await;

    for incident in scenario.list_incidents().await {
        for accusation in items(&incident["accusations"]) {
            assert!(accusation["retraction"].is_string(), "not retracted: {accusation}");
        }
    }
    for comment in scenario.list_comments().await {
        assert!(comment.contains("### Retracted"), "{comment}");
    }
    assert_stale_tree_recovery(&scenario, &result).await;
}

#[tokio::test]
#[ignore = "needs git, cc, cmake and ninja"]
async fn a_pull_request_whose_test_fails_only_in_a_stale_tree_ends_in_success() {
    let (scenario, result) = build_pull_request_in_stale_tree(&HeaderChange::change_value()).await;

    result.assert_status("success");
    assert_eq!(result.build["outcome"], "passed");
    for comment in scenario.list_comments().await {
        assert!(!comment.contains("unexpected value"), "{comment}");
    }
}

#[tokio::test]
#[ignore = "needs git, cc, cmake and ninja"]
async fn a_break_that_a_warm_tree_hid_is_not_blamed_on_the_commit_that_exposes_it() {
    let scenario = Scenario::start_passing(create_cmake_site(), CMAKE_STEPS).await;
    let hidden = scenario.build_commit("Rename the limit", &[("api.h", "#define MAX 1\n")]).await;
    assert_eq!(hidden.build["outcome"], "passed");

    let commented_source = format!("{CLIENT_SOURCE}/* A comment. */\n");
    let exposing = scenario.build_commit("Add a comment", &[("client.c", &commented_source)]).await;

    assert_eq!(exposing.build["outcome"], "failed");
    scenario.assert_culprits(&[&hidden.commit]).await;
}

const RANDOM_SEED: &str = "with seed $(od -An -N4 -tu4 /dev/urandom | tr -d ' ')";
const TIMESTAMP: &str = "at $(date +%s.%N)";

/// `a.test` fails on `main`. Its message has the number in `sum.txt`, and then `suffix` as the shell expands it.
async fn start_message_scenario(suffix: &str) -> Scenario {
    let script = format!("echo \"error: the sum is $(cat \"$1\") {suffix}\"\nexit 1\n");
    let site = Site::with_suite(&[
        ("test/a.test", "RUN: sh %S/sum.sh %S/../sum.txt\n"),
        ("test/sum.sh", &script),
        ("sum.txt", "41\n"),
    ]);
    let scenario = Scenario::start(site, LIT_STEPS).await;
    assert_eq!(scenario.wait_for_first_commit().await.build["outcome"], "failed");
    scenario
}

async fn assert_varying_message_is_excused(suffix: &str) {
    let scenario = start_message_scenario(suffix).await;

    let result = scenario.build_pull_request(1, &[README]).await;

    result.assert_status("success");
    assert_eq!(result.verdicts, ["a.test: already_broken"]);
    scenario.assert_no_comments().await;
}

#[tokio::test]
#[ignore = "needs git and lit"]
async fn a_failure_that_differs_from_the_bases_only_in_a_random_seed_is_already_broken() {
    assert_varying_message_is_excused(RANDOM_SEED).await;
}

#[tokio::test]
#[ignore = "needs git and lit"]
async fn a_failure_that_differs_from_the_bases_only_in_a_timestamp_is_already_broken() {
    assert_varying_message_is_excused(TIMESTAMP).await;
}

#[tokio::test]
#[ignore = "needs git and lit"]
async fn a_failure_that_differs_from_the_bases_in_a_stable_number_is_new() {
    for suffix in ["in total", RANDOM_SEED] {
        let scenario = start_message_scenario(suffix).await;

        scenario.build_pull_request(1, &[("sum.txt", "43\n")]).await.assert_new_failure("a.test");
    }
}

/// Stops at the first file that is invalid, so an invalid `lexer` hides an invalid `parser`.
const VALIDATION_SCRIPT: &str = r#"grep -qx valid "$1/lexer" || { echo "error: unterminated string"; exit 1; }
grep -qx valid "$1/parser" || { echo "error: unbalanced parentheses"; exit 1; }
"#;

/// Whether the second culprit has a build of its own, or shares one with the innocent commits around it.
#[derive(Clone, Copy, PartialEq)]
enum Batching {
    BuildEachCommit,
    BuildOneBatch,
}

/// One commit breaks `a.test` through `first_file`, another through `second_file`, and the first is reverted.
async fn assert_both_breaks_are_blamed(first_file: &str, second_file: &str, batching: Batching) {
    let site = Site::with_suite(&[
        ("test/a.test", "RUN: sh %S/validate.sh %S/..\n"),
        ("test/validate.sh", VALIDATION_SCRIPT),
        ("lexer", "valid\n"),
        ("parser", "valid\n"),
    ]);
    let scenario = Scenario::start_passing(site, LIT_STEPS).await;
    let first = scenario.build_commit("Break the test", &[(first_file, "invalid\n")]).await.commit;
    scenario.assert_culprits(&[&first]).await;

    let changes = [README, (second_file, "invalid\n"), ("NEWS", "Another unrelated change.\n")];
    let mut commits = Vec::new();
    for (index, change) in changes.into_iter().enumerate() {
        commits.push(scenario.site.repo.commit(&format!("Edit {}", change.0), &[change]));
        if batching == Batching::BuildEachCommit || index == changes.len() - 1 {
            scenario.site.repo.push("main");
            scenario.wait_for_branch_result(&commits[index]).await;
        }
    }
    let second = &commits[1];
    assert_eq!(scenario.build_revert(&first).await.build["outcome"], "failed");

    scenario.assert_culprits(&[&first, second]).await;
    scenario.assert_open_incident(second).await;
}

#[tokio::test]
#[ignore = "needs git and lit"]
async fn a_second_break_that_replaces_the_first_has_its_own_culprit() {
    assert_both_breaks_are_blamed("parser", "lexer", Batching::BuildEachCommit).await;
}

#[tokio::test]
#[ignore = "needs git and lit"]
async fn a_second_break_that_replaces_the_first_is_found_in_a_batch() {
    assert_both_breaks_are_blamed("parser", "lexer", Batching::BuildOneBatch).await;
}

#[tokio::test]
#[ignore = "needs git and lit"]
async fn a_second_break_that_the_first_hides_until_its_revert_has_its_own_culprit() {
    assert_both_breaks_are_blamed("lexer", "parser", Batching::BuildEachCommit).await;
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_worker_that_is_killed_on_every_attempt_and_returns_does_not_blame_the_author() {
    let mut scenario =
        Scenario::start_passing(Site::new(), &format!("steps: [{BLOCKING_STEP}]")).await;

    let head = scenario.open(1, "maintainer", &[("block", "")]);
    scenario.kill_worker_on_every_attempt(&head).await;
    scenario.restart_worker().await;

    let result = scenario.wait_for_pull_request_result(&head).await;
    result.assert_status("error");
    scenario.assert_never_posted(&result, "buildwright/pr", "failure").await;
    scenario.assert_no_comments().await;
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_cancelled_manual_build_of_an_untriggered_builder_leaves_the_branch_status_alone() {
    let scenario = Scenario::start_passing(Site::new(), "steps: [{run: 'true'}]").await;

    let build_id = scenario.start("manual").await;
    scenario.prints(build_id, "run", "blocked").await;
    scenario.post(&format!("builds/{build_id}/cancel"), "operator", Value::Null).await;
    assert_eq!(scenario.finished(build_id).await["outcome"], "cancelled");

    let result = scenario.wait_for_first_commit().await;
    result.assert_status("success");
    scenario.assert_never_posted(&result, "buildwright/branch", "error").await;
}
