//! Which commits get built.

use crate::support::api::{items, text};
use crate::support::farm::Site;

#[tokio::test]
#[ignore = "needs git"]
async fn a_new_branch_is_built_at_its_head_and_then_as_its_paths_change() {
    let site = Site::new();
    let head = site.repo.land("History", &[("docs/a.md", "")]);
    let farm = site
        .serve_with_worker(
            r#"
            builders:
              code:
                triggers: {push: main, paths: lib/**, ignore_paths: "**/*.md"}
                steps: [{run: 'cat "$BUILDWRIGHT_CHANGED_FILES"'}]
              manual:
                steps: [{run: "true"}]
            "#,
        )
        .await;
    assert_eq!(farm.built("code", &head).await["outcome"], "passed");

    farm.land("Elsewhere", &[("tools/a.c", "")]);
    farm.land("Ignored", &[("lib/a.md", "")]);
    farm.site.repo.push("unwatched");
    let wanted = farm.land("Wanted", &[("lib/a b.c", ""), ("lib/b.md", "")]);

    let build = farm.built("code", &wanted).await;
    assert_eq!(
        (&build["cause"], &build["branch"], &build["number"]),
        (&"push".into(), &"main".into(), &2.into())
    );
    assert_eq!(farm.log_text(&build, "run").await, "lib/a b.c\nlib/b.md\n");
    assert_eq!(farm.commits_of("code").await, [head, wanted]);
    assert!(farm.commits_of("manual").await.is_empty());
}

#[tokio::test]
#[ignore = "needs git"]
async fn commits_that_wait_are_batched_unless_the_builder_wants_each() {
    let farm = Site::new()
        .serve(
            r#"
            workers: {w: {token_sha256: $TOKEN(w)}}
            builders:
              batched: {triggers: {push: main}, steps: [{run: "git rev-parse HEAD"}]}
              each: {triggers: {push: main}, batch: false, steps: [{run: "git rev-parse HEAD"}]}
            "#,
        )
        .await;
    let first = farm.site.first_commit.clone();
    let batch = farm.build_of("batched", &first).await;
    let second = farm.site.repo.commit("Second", &[("a", "")]);
    let third = farm.land("Third", &[("b", "")]);
    assert_eq!(farm.build_of("batched", &third).await, batch);

    let _worker = farm.worker("w").await;
    assert_eq!(farm.log_text(&farm.finished(batch).await, "run").await.trim(), third);
    assert_eq!(farm.log_text(&farm.built("each", &second).await, "run").await.trim(), second);
    assert_eq!(farm.commits_of("batched").await, [third.as_str()]);
    assert_eq!(farm.commits_of("each").await, [first, second, third]);
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_merge_is_one_commit_and_a_force_push_is_normal() {
    let farm = Site::new()
        .serve("builders: {each: {triggers: {push: main, paths: '*.c'}, batch: false, steps: [{run: 'true'}]}}")
        .await;
    let (repo, first) = (&farm.site.repo, farm.site.first_commit.clone());
    farm.build_of("each", &first).await;

    repo.git(&["switch", "--quiet", "--create", "side"]);
    repo.commit("Side one", &[("a.c", "")]);
    repo.commit("Side two", &[("b.c", "")]);
    repo.git(&["switch", "--quiet", "main"]);
    repo.git(&["merge", "--quiet", "--no-ff", "--no-edit", "side"]);
    repo.push("main");
    let merge = repo.git(&["rev-parse", "HEAD"]);
    farm.build_of("each", &merge).await;

    // It touches no C file itself, but takes two away from the branch.
    repo.git(&["reset", "--quiet", "--hard", &first]);
    let rewritten = farm.land("Rewritten", &[("notes", "")]);
    farm.build_of("each", &rewritten).await;
    assert_eq!(farm.commits_of("each").await, [first, merge, rewritten]);
}

#[tokio::test]
#[ignore = "needs git"]
async fn past_its_limits_a_flood_of_commits_is_batched_and_the_head_is_still_built() {
    let farm = Site::new()
        .serve(
            r#"
            server: {limits: {commits_per_push: 3, queued_builds: 3}}
            builders: {each: {triggers: {push: main}, batch: false, steps: [{run: "true"}]}}
            "#,
        )
        .await;
    farm.build_of("each", &farm.site.first_commit).await;
    let flood: Vec<_> = (0..6)
        .map(|number| farm.site.repo.commit("Flood", &[("a", &number.to_string())]))
        .collect();
    farm.site.repo.push("main");

    farm.build_of("each", &flood[5]).await;
    assert_eq!(
        farm.commits_of("each").await,
        [farm.site.first_commit.as_str(), &flood[3], &flood[5]]
    );
}

#[tokio::test]
#[ignore = "needs git"]
async fn an_unreachable_repository_says_so_and_nothing_is_missed_when_it_returns() {
    let site = Site::new();
    let (url, away) = (site.repo.url.clone(), site.dir().join("away.git"));
    std::fs::rename(&url, &away).unwrap();
    let farm = site
        .serve_with_worker("builders: {b: {triggers: {push: main}, steps: [{run: 'true'}]}}")
        .await;

    let problem = farm
        .until("repositories", |list| {
            list["repositories"][0]["problem"].as_str().map(str::to_owned)
        })
        .await;
    assert!(problem.contains("does not appear to be a git repository"), "{problem}");
    farm.coordinator.says("cannot poll the repository project").await;
    let (status, refusal) =
        farm.post("builds", "operator", serde_json::json!({"builder": "b"})).await;
    assert_eq!(status, 502);
    assert!(
        text(&refusal["error"]).starts_with("Cannot fetch the repository `project`"),
        "{refusal}"
    );

    std::fs::rename(&away, &url).unwrap();
    assert_eq!(farm.built("b", &farm.site.first_commit).await["outcome"], "passed");
    assert!(items(&farm.get("repositories").await["repositories"])[0]["problem"].is_null());
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_new_tag_is_built_and_those_from_before_are_not() {
    let site = Site::new();
    site.repo.git(&["tag", "v1"]);
    site.repo.git(&["push", "--quiet", "--tags", &site.repo.url]);
    let farm = site
        .serve_with_worker(
            "builders:
              release: {triggers: {git_tags: 'v*'}, steps: [{run: 'echo $BUILDWRIGHT_TAG'}]}
              main: {triggers: {push: main}, steps: [{run: 'true'}]}",
        )
        .await;
    let repo = &farm.site.repo;
    // The second build shows that the first poll is over.
    farm.build_of("main", &farm.site.first_commit).await;
    farm.build_of("main", &farm.land("Next", &[])).await;

    let tagged = repo.commit("Release", &[("a", "")]);
    repo.git(&["tag", "nightly"]);
    repo.git(&["tag", "--annotate", "--message=Two", "v2"]);
    repo.git(&["push", "--quiet", "--tags", &repo.url]);
    assert_eq!(farm.log_text(&farm.built("release", &tagged).await, "run").await, "v2\n");
    assert_eq!(farm.commits_of("release").await, [tagged]);
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_schedule_keeps_one_build_waiting_at_its_branchs_head() {
    let yaml = "
        workers: {w: {token_sha256: $TOKEN(w)}}
        builders: {nightly: {triggers: {cron: {at: '* * * * * *', branch: main}}, steps: [{run: 'true'}]}}";
    let farm = Site::new().serve(yaml).await;
    let first = farm.build_of("nightly", &farm.site.first_commit).await;
    assert_eq!(farm.build_of("nightly", &farm.land("Next", &[("a", "")])).await, first);

    let _worker = farm.worker("w").await;
    let build = farm.finished(first).await;
    assert_eq!([&build["cause"], &build["branch"], &build["outcome"]], ["cron", "main", "passed"]);
    farm.until("builds", |list| (items(&list["builds"]).len() > 1).then_some(())).await;
}
