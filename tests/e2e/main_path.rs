//! From a pushed commit to a comment that names the failure, with real CMake, ninja and lit.

use serde_json::{Value, json};

use crate::support::api::{items, outcomes, step, text};
use crate::support::farm::Site;
use crate::support::gitea::Gitea;
use crate::support::github::GitHub;
use crate::support::project;

#[tokio::test]
#[ignore = "needs git, cmake, ninja, lit and cc"]
async fn a_break_in_stage_two_is_told_to_its_pull_request() {
    let site = Site::with_files(project::FILES);
    let github = GitHub::start().await;
    let yaml = format!("workers: {{ppc: {{token_sha256: $TOKEN(ppc)}}}}{}", project::BUILDERS);
    let farm = site.on_github(&github).serve(&yaml).await;
    let _worker = farm.worker("ppc").await;
    let good = farm.built("two-stage", &farm.site.first_commit).await;
    assert_eq!(good["outcome"], "passed", "{good}");
    assert_eq!(step(&good, "check")["counts"], json!({"passed": 2, "failed": 0, "skipped": 0}));

    let bad =
        farm.site.repo.commit("Add a spare", &[("lib/adder.c", &project::with_unused_variable())]);
    github.merged(7, &bad, "main");
    farm.site.repo.push("main");

    let comment = github.comment_with(7, "broke").await.body;
    let build = farm.built("two-stage", &bad).await;
    assert_eq!(outcomes(&build).last().unwrap(), "stage2/build: failed");
    let [failure] = items(&build["failures"]) else { panic!("{build}") };
    assert_eq!(
        [&failure["kind"], &failure["file"], &failure["verdict"]],
        ["compile", "lib/adder.c", "new"]
    );

    assert!(
        comment.starts_with("<!-- buildwright:postmerge -->\n### This change broke `two-stage`\n"),
        "{comment}"
    );
    assert!(comment.len() < 2_000, "{comment}");
    assert_eq!(comment.matches("error: unused variable").count(), 1, "{comment}");
    assert!(comment.contains(&format!("/blob/{bad}/lib/adder.c#L4")), "{comment}");
    assert!(!comment.contains(&farm.worker_dir("ppc").display().to_string()), "{comment}");
    assert!(reproduce(failure).contains("error: unused variable"));

    let sent =
        |list: &Value| (list["reports"][0]["state"] == "sent").then(|| list["reports"][0].clone());
    let report = farm.until("reports?kind=comment", sent).await;
    assert_eq!(
        (text(&report["target"]), text(&report["body"])),
        (&*format!("{}#7", github.repo), &*comment)
    );
}

#[tokio::test]
#[ignore = "needs Gitea"]
async fn a_broken_lit_test_is_told_to_its_pull_request_on_gitea() {
    let gitea = Gitea::create_repository().await;
    let farm = Site::with_files(project::FILES)
        .on_gitea(&gitea)
        .serve_with_worker(project::BUILDERS)
        .await;
    assert_eq!(farm.built("two-stage", &farm.site.first_commit).await["outcome"], "passed");

    farm.site.repo.commit("Subtract", &[("lib/adder.c", &project::with_wrong_sum())]);
    farm.site.repo.git(&["push", "--quiet", &gitea.push_url, "HEAD:refs/heads/subtract"]);
    let merged = gitea.merge("subtract", "main", "Subtract").await;

    let comment = gitea.comment_with(merged.number, "Adder :: sum.test").await.body;
    assert!(comment.len() < 2_000, "{comment}");
    assert_eq!(gitea.comments(merged.number).await.len(), 1);
    let build = farm.built("two-stage", &merged.commit).await;
    assert_eq!(step(&build, "check")["counts"], json!({"passed": 1, "failed": 1, "skipped": 0}));
    assert_eq!(
        outcomes(&build).last().unwrap(),
        "stage2/build: passed",
        "a failed test halts nothing"
    );
    assert!(reproduce(&build["failures"][0]).contains("FAIL: Adder :: sum.test"));
}

/// Runs a failure's commands in an empty folder, as a contributor would, and gives what they printed.
fn reproduce(failure: &Value) -> String {
    let script: Vec<_> = items(&failure["commands"]).iter().map(text).collect();
    let dir = tempfile::tempdir().unwrap();
    let mut shell = std::process::Command::new("sh");
    let output = shell
        .arg("-ec")
        .arg(format!("exec 2>&1\n{}", script.join("\n")))
        .current_dir(&dir)
        .output()
        .unwrap();
    assert!(!output.status.success(), "{script:#?}");
    String::from_utf8(output.stdout).unwrap()
}
