//! What is built of a pull request, from its opening to its close.

use jiff::{Timestamp, ToSpan};
use nix::sys::signal::Signal;
use reqwest::StatusCode;
use serde_json::Value;

use crate::support::api::{items, text};
use crate::support::farm::Site;
use crate::support::gitea::Gitea;
use crate::support::github::{GitHub, PullRequest};
use crate::support::pulls::{HOOK_SECRET, Review};

const ONE_BUILDER: &str = "
    workers: {w: {token_sha256: $TOKEN(w), pull_requests: all}}
    builders: {check: {triggers: {pull_request: main}, steps: [{run: 'true'}]}}";

#[tokio::test]
#[ignore = "needs git"]
async fn a_head_is_built_on_its_pinned_base_until_another_takes_its_place() {
    life_of_a_pull_request(Site::new()).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_head_is_built_on_its_pinned_base_on_postgres() {
    life_of_a_pull_request(Site::new().on_postgres().await).await;
}

async fn life_of_a_pull_request(site: Site) {
    let config = "
        workers: {w: {token_sha256: $TOKEN(w), pull_requests: all}}
        builders:
          code:
            triggers: {pull_request: [main, stable], paths: src/**}
            steps: [{run: 'ls docs src; cat $BUILDWRIGHT_CHANGED_FILES'}]
          docs: {triggers: {pull_request: '*', paths: docs/**}, steps: [{run: 'true'}]}
          patient: {triggers: {pull_request: main, cancel_older: false}, steps: [{run: 'true'}]}";
    let review = Review::start(site, config).await;
    let (repo, github, fork_point) = (&review.site.repo, &review.github, &review.site.first_commit);
    let base = review.land("Docs", &[("docs/base", "")]);
    repo.push("stable");

    // Only its first commit touches `src`, and only the base touches `docs`.
    let start = repo.commit_on(fork_point, &[("src/a", "")]);
    let first = repo.propose(7, &start, &[("notes", "1")]);
    github.open(7, "contributor", "main", &first);
    review.builds_become(&first, &["code: queued", "patient: queued"]).await;
    let build = review.newest("code", &first).await;
    assert_eq!([&build["cause"], &build["base_commit"]], ["pull_request", &base]);
    assert_eq!((&build["pull_request"], &build["branch"]), (&7.into(), &Value::Null));

    let forced = review.push(7, &start, &[("notes", "2")]);
    review.builds_become(&forced, &["code: queued", "patient: queued"]).await;
    assert_eq!(review.builds_on(&first).await, ["code: cancelled", "patient: queued"]);
    assert!(text(&review.newest("code", &first).await["reason"]).contains(&forced[..7]));

    github.retarget(7, "stable");
    review.builds_become(&forced, &["code: cancelled", "code: queued", "patient: queued"]).await;

    github.close(7);
    review.builds_become(&first, &["code: cancelled", "patient: cancelled"]).await;
    let closed = ["code: cancelled", "code: cancelled", "patient: cancelled"];
    assert_eq!(review.builds_on(&forced).await, closed);

    github.reopen(7);
    review.builds_become(&forced, &[closed[0], closed[1], "code: queued", closed[2]]).await;
    let later = review.land("More docs", &[("docs/later", "")]);
    repo.push("stable");
    review.coordinator.says(&format!("project stable is at {}", &later[..7])).await;
    let _worker = review.worker("w").await;
    let build = review.built("code", &forced).await;
    assert_eq!(review.log_text(&build, "run").await, "docs:\nbase\n\nsrc:\na\nnotes\nsrc/a\n");
    review.summary_is(&forced, "success").await;

    let route = format!("builds/{}/retry", build["id"]);
    let (status, again) = review.post(&route, "operator", Value::Null).await;
    assert_eq!(status, StatusCode::CREATED);
    for kept in ["commit", "base_commit", "pull_request", "cause", "trust"] {
        assert_eq!(again[kept], build[kept], "{kept}");
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_head_that_cannot_run_says_why_and_runs_once_it_can() {
    let config = "
        server: {limits: {queued_builds: 2}}
        builders:
          quick: {triggers: {pull_request: main, ignore_paths: '*.md'}, steps: [{run: 'true'}]}
          slow: {triggers: {pull_request: main, paths: src/**, drafts: false}, steps: [{run: 'true'}]}";
    let review = Review::start(Site::new(), config).await;
    let (repo, github) = (&review.site.repo, &review.github);

    let unwanted = review.open(1, "contributor", &[("a.md", "")]);
    review.summary_is(&unwanted, "success").await;
    assert!(review.builds_on(&unwanted).await.is_empty());

    review.land("Ours", &[("README", "Ours.\n")]);
    let clash = repo.propose(2, &review.site.first_commit, &[("README", "Theirs.\n")]);
    github.open(2, "contributor", "main", &clash);
    review.builds_become(&clash, &["quick: skipped"]).await;
    let skipped = review.newest("quick", &clash).await;
    assert_eq!(skipped["reason"], "It conflicts with main.");
    let route = format!("builds/{}/retry", skipped["id"]);
    assert_eq!(review.post(&route, "operator", Value::Null).await.0, StatusCode::CONFLICT);
    assert!(!review.command(2, "contributor", "retry").await);
    assert_eq!(review.builds_on(&clash).await, ["quick: skipped"]);
    let reverted = review.land("Revert", &[("README", "A project.\n")]);
    assert!(review.command(2, "contributor", "retry").await);
    assert_eq!(review.builds_on(&clash).await, ["quick: skipped", "quick: queued"]);
    assert_eq!(review.newest("quick", &clash).await["base_commit"], reverted);

    let draft = repo.propose(3, "main", &[("src/a", "")]);
    github.open_draft(3, "contributor", "main", &draft);
    review.builds_become(&draft, &["quick: queued"]).await;
    github.mark_ready(3);
    review.builds_become(&draft, &["quick: queued", "slow: queued"]).await;

    let crowded = review.open(4, "contributor", &[("src/b", "")]);
    review.builds_become(&crowded, &["quick: skipped", "slow: queued"]).await;
    assert!(text(&review.newest("quick", &crowded).await["reason"]).contains("queued_builds"));
    assert!(!review.command(4, "contributor", "retry").await);
}

#[tokio::test]
#[ignore = "needs git"]
async fn an_outage_or_a_bad_pull_request_holds_up_nothing_else() {
    let config =
        "builders: {check: {triggers: {pull_request: main, push: main}, steps: [{run: 'true'}]}}";
    let review = Review::start(Site::new(), config).await;
    let github = &review.github;

    github.set_outage(true);
    github.open(1, "contributor", "main", &"1".repeat(40));
    github.open(2, "contributor", "gone", &review.site.repo.propose(2, "main", &[("a", "")]));
    let good = review.open(3, "contributor", &[("b", "")]);
    github.more_requests(2).await;
    review.build_of("check", &review.land("Meanwhile", &[])).await;

    github.set_outage(false);
    review.builds_become(&good, &["check: queued"]).await;
}

#[tokio::test]
#[ignore = "needs git"]
async fn an_entry_of_the_merge_queue_is_built_as_it_is_until_it_leaves() {
    let config = "
        builders:
          premerge: {triggers: {pull_request: main, paths: src/**}, steps: [{run: 'true'}]}
          pushes: {triggers: {push: '**'}, steps: [{run: 'true'}]}";
    let review = Review::start(Site::new(), config).await;
    let (repo, base) = (&review.site.repo, &review.site.first_commit);

    // The second entry holds the first, so it needs the first one's builders too.
    let ahead = repo.commit_on("main", &[("src/a", "")]);
    let entry = repo.commit_on(&ahead, &[("notes", "")]);
    let branch = format!("refs/heads/gh-readonly-queue/main/pr-12-{ahead}");
    repo.set_ref(&branch, &entry);
    review.builds_become(&entry, &["premerge: queued"]).await;
    let build = review.newest("premerge", &entry).await;
    assert_eq!([&build["cause"], &build["trust"]], ["merge_queue", "trusted"]);
    assert_eq!((&build["pull_request"], text(&build["base_commit"])), (&12.into(), &**base));
    review.summary_is(&entry, "pending").await;

    repo.set_ref(&branch, "");
    review.builds_become(&entry, &["premerge: cancelled"]).await;
    review.summary_is(&entry, "error").await;
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_heads_pipeline_and_its_probes_get_the_artifacts_of_their_own_source() {
    let site = Site::with_files(&[("source", "good")]);
    let mended = site.dir().join("mended");
    let config = format!(
        "
        workers: {{w: {{token_sha256: $TOKEN(w), pull_requests: all}}}}
        builders:
          compile:
            triggers: {{pull_request: main}}
            probes: false
            artifacts: program
            steps: [{{run: 'cp source ../program; test -e {}'}}]
          test:
            after: compile
            steps: [{{run: 'grep good ../program || ! echo \"a.c:1:1: error: not good\"'}}]
          publish: {{after: test, steps: [{{run: 'true'}}]}}",
        mended.display()
    );
    let review = Review::start(site, &config).await;
    let _worker = review.worker("w").await;
    let head = review.open(1, "contributor", &[("source", "bad")]);
    review.builds_become(&head, &["compile: failed", "publish: skipped", "test: skipped"]).await;

    std::fs::write(mended, "").unwrap();
    let route = format!("builds/{}/retry", review.newest("compile", &head).await["id"]);
    review.post(&route, "operator", Value::Null).await;
    #[rustfmt::skip]
    let second = ["compile: failed", "compile: passed", "publish: skipped", "publish: skipped", "test: skipped", "test: failed"];
    review.builds_become(&head, &second).await;

    // The base has no result, so it is probed, and that needs its own program.
    let base = &review.site.first_commit;
    let ended =
        |list: &Value| list["builds"].get(0).filter(|it| it["state"] == "finished").cloned();
    let probe = review.until(&format!("builds?builder=test&commit={base}"), ended).await;
    assert_eq!([&probe["cause"], &probe["outcome"]], ["probe", "passed"]);
    let of_base = review.get(&format!("builds?commit={base}")).await;
    let causes = items(&of_base["builds"]).iter().map(|it| [&it["builder"], &it["cause"]]);
    assert!(causes.clone().any(|it| it == ["compile", "probe"]), "{of_base}");
    assert!(causes.into_iter().all(|[builder, cause]| builder != "publish" && cause == "probe"));
    let route = format!("builds/{}/retry", probe["id"]);
    assert_eq!(review.post(&route, "operator", Value::Null).await.0, StatusCode::CONFLICT);

    let builders = review.get("builders").await;
    let test = items(&builders["builders"]).iter().find(|it| it["name"] == "test").unwrap();
    assert_eq!(test["latest"]["cause"], "pull_request");
}

#[tokio::test]
#[ignore = "needs git"]
async fn thousands_of_open_pull_requests_are_no_backlog_and_cost_few_requests() {
    let (site, github) = (Site::new(), GitHub::start().await);
    let old = site.repo.propose(5, "main", &[("a", "")]);
    for number in 1..=3000 {
        let updated_at = Timestamp::now() - (number + 60).minutes();
        let pull = PullRequest::open(number, "contributor", "main", &old);
        github.add_pull_request(PullRequest { updated_at, ..pull });
    }
    github.comment(5, "contributor", "/buildwright retry");
    let mut review = Review::serve(site.on_github(&github), github, ONE_BUILDER).await;

    // A comment changes a pull request's time, and nothing that we build.
    review.github.comment(2000, "reviewer", "Looks good.");
    review.github.more_requests(100).await;
    assert!(review.github.paid_requests() < 45, "{}", review.github.paid_requests());
    assert_eq!(review.get("builds").await["builds"], Value::Array(Vec::new()));

    review.farm.stop_coordinator(Signal::SIGKILL).await;
    let pushed = review.push(2999, "main", &[("b", "")]);
    let before = review.github.paid_requests();
    review.farm.resume_coordinator().await;
    review.builds_become(&pushed, &["check: queued"]).await;
    assert!(review.github.paid_requests() - before < 15);

    assert!(review.command(5, "contributor", "retry").await);
    assert_eq!(review.commits_of("check").await, [pushed, old]);
    assert_eq!(review.reactions().await.len(), 1);
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_forge_is_not_polled_until_something_could_build_a_pull_request() {
    let github = GitHub::start().await;
    let unused =
        "builders: {nightly: {notify: none, triggers: {push: main}, steps: [{run: 'true'}]}}";
    let farm = Site::new().on_github(&github).serve(unused).await;
    farm.build_of("nightly", &farm.land("Next", &[])).await;
    assert_eq!(github.requests(), 0);

    farm.reconfigure(ONE_BUILDER).await;
    github.more_requests(2).await;
}

#[tokio::test]
#[ignore = "needs Gitea"]
async fn a_fork_on_gitea_is_approved_fails_is_fixed_and_closed_by_webhooks_alone() {
    let gitea = Gitea::create_repository().await;
    let config = "
        workers: {w: {token_sha256: $TOKEN(w), pull_requests: approved}}
        builders:
          check:
            triggers: {pull_request: main, push: main}
            steps: [{run: 'if test -e wait; then $GATE; fi; ! grep -rh error: *'}]";
    let farm = Site::new().on_gitea(&gitea).by_webhooks().serve(config).await;
    let hook = format!("{}hooks/project", farm.url);
    gitea.set_webhook(&hook, HOOK_SECRET, "form").await;
    let _worker = farm.worker("w").await;
    farm.built("check", &farm.site.first_commit).await;
    let (author, maintainer) = (gitea.contributor().await, gitea.contributor().await);
    gitea.give_write_access(&maintainer.login).await;
    let push = |parent: &str, files: &[(&str, &str)]| {
        let commit = farm.site.repo.commit_on(parent, files);
        let refspec = format!("+{commit}:refs/heads/topic");
        farm.site.repo.git(&["push", "--quiet", &author.push_url, &refspec]);
        commit
    };

    let broken = push("main", &[("a.c", "a.c:3:1: error: unknown type name 'widget'\n")]);
    let number = gitea.open_as(&author.login, "topic").await;
    let approval = format!("/buildwright approve {broken}");
    gitea.status_becomes(&broken, "buildwright/pr/check", "pending", &approval).await;
    assert_eq!(gitea.command_as(&author.login, number, &approval).await, "-1");
    assert_eq!(farm.builds_on(&broken).await, ["check: queued"]);
    assert_eq!(gitea.command_as(&maintainer.login, number, &approval).await, "+1");
    gitea.status_becomes(&broken, "buildwright/pr", "failure", "").await;
    let comment = gitea.comment_with(number, "unknown type name 'widget'").await;

    gitea.set_webhook(&hook, HOOK_SECRET, "json").await;
    let fixed = push("main", &[("a.c", "")]);
    let approval = format!("/buildwright approve {fixed}");
    gitea.status_becomes(&fixed, "buildwright/pr/check", "pending", &approval).await;
    assert_eq!(gitea.command_as(&maintainer.login, number, &approval).await, "+1");
    gitea.status_becomes(&fixed, "buildwright/pr", "success", "").await;
    assert_eq!(gitea.comment_with(number, &fixed[..7]).await.id, comment.id);

    gitea.give_write_access(&author.login).await;
    let last = push(&fixed, &[("wait", "")]);
    farm.builds_become(&last, &["check: running"]).await;
    gitea.close_as(&author.login, number).await;
    farm.builds_become(&last, &["check: cancelled"]).await;
    gitea.status_becomes(&last, "buildwright/pr", "error", "").await;
}
