//! Whose code runs where, and with which secrets.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::api::text;
use crate::support::farm::Site;
use crate::support::pulls::Review;

/// A builder and a worker for each level of `pull_requests`.
const LEVELS: &str = "
    workers:
      none: {token_sha256: $TOKEN(none), builders: none}
      trusted: {token_sha256: $TOKEN(trusted), builders: trusted, pull_requests: trusted}
      approved: {token_sha256: $TOKEN(approved), builders: approved, pull_requests: approved}
      all: {token_sha256: $TOKEN(all), builders: all, pull_requests: all}
    builders:
      ${{ matrix.level }}:
        matrix: {level: [none, trusted, approved, all]}
        triggers: {pull_request: main, push: main}
        secrets: {KEY: {env: DEPLOY_KEY}}
        steps: [{run: 'echo ${KEY+has a key}; pwd'}]";

/// The builds of a commit that so many of the levels, from the laxest, have run.
fn run_by(levels: usize) -> [&'static str; 4] {
    let state = |level, passed, queued| if levels >= level { passed } else { queued };
    [
        state(1, "all: passed", "all: queued"),
        state(2, "approved: passed", "approved: queued"),
        state(4, "none: passed", "none: queued"),
        state(3, "trusted: passed", "trusted: queued"),
    ]
}

#[tokio::test]
#[ignore = "needs git"]
async fn each_worker_runs_only_what_it_admits_and_only_trusted_commits_get_secrets() {
    let mut site = Site::new();
    site.env.push(("DEPLOY_KEY", "the-deploy-key"));
    let review = Review::start(site, LEVELS).await;
    let _workers = tokio::join!(
        review.worker("none"),
        review.worker("trusted"),
        review.worker("approved"),
        review.worker("all")
    );
    let seen_by = async |builder: &str, commit: &str| {
        let build = review.newest(builder, commit).await;
        let log = review.log_text(&build, "run").await;
        let (key, folder) = log.split_once('\n').unwrap();
        (text(&build["trust"]).to_owned(), !key.is_empty(), folder.to_owned())
    };

    let stranger = review.open(1, "stranger", &[("a", "")]);
    review.builds_become(&stranger, &run_by(1)).await;
    let maintainer = review.open(2, "maintainer", &[("b", "")]);
    review.builds_become(&maintainer, &run_by(3)).await;
    review.builds_become(&review.site.first_commit, &run_by(4)).await;
    // The workers have had their chance by now, since they took a later pull request.
    assert_eq!(review.builds_on(&stranger).await, run_by(1));

    let mut folders = BTreeSet::new();
    for (commit, trust, has_key) in [
        (&review.site.first_commit, "landed", true),
        (&maintainer, "trusted", true),
        (&stranger, "untrusted", false),
    ] {
        let seen = seen_by("all", commit).await;
        assert_eq!((&*seen.0, seen.1), (trust, has_key));
        folders.insert(seen.2);
    }
    assert_eq!(folders.len(), 3, "{folders:?}");

    assert!(review.command(1, "maintainer", &format!("approve {stranger}")).await);
    review.builds_become(&stranger, &run_by(2)).await;
    let (trust, has_key, folder) = seen_by("approved", &stranger).await;
    assert_eq!((&*trust, has_key), ("approved", false));
    assert_ne!(folder, seen_by("approved", &maintainer).await.2);
}

#[tokio::test]
#[ignore = "needs git"]
async fn nothing_but_an_approval_of_the_very_commit_or_a_branch_raises_its_trust() {
    let config = "
        workers: {w: {token_sha256: $TOKEN(w), pull_requests: approved}}
        builders:
          check: {triggers: {pull_request: main}, steps: [{run: 'true'}]}
          other: {steps: [{run: 'true'}]}";
    let review = Review::start(Site::new(), config).await;
    let repo = &review.site.repo;
    let trust =
        async |builder: &str, commit: &str| review.newest(builder, commit).await["trust"].clone();

    let first = review.open(1, "stranger", &[("a", "")]);
    for (who, hash) in [("stranger", &*first), ("maintainer", &first[..12])] {
        assert!(!review.command(1, who, &format!("approve {hash}")).await);
    }
    assert_eq!(trust("check", &first).await, "untrusted");
    assert!(review.command(1, "maintainer", &format!("approve {first}")).await);
    assert_eq!(trust("check", &first).await, "approved");

    let second = review.push(1, &first, &[("b", "")]);
    assert_eq!(trust("check", &second).await, "untrusted");
    assert!(!review.command(1, "maintainer", &format!("approve {first}")).await);
    let words = "cancel\n/buildwright retry\n/buildwright try other";
    assert!(review.command(1, "maintainer", words).await);
    assert_eq!([trust("check", &second).await, trust("other", &second).await], ["untrusted"; 2]);

    for (commit, kept) in [(&first, "approved"), (&second, "untrusted")] {
        let manual = review.start_with(json!({"builder": "other", "ref": commit})).await;
        assert_eq!(review.build(manual).await["trust"], kept);
        review.post(&format!("builds/{manual}/cancel"), "operator", Value::Null).await;
        let again = review.post(&format!("builds/{manual}/retry"), "operator", Value::Null).await;
        assert_eq!(again.1["trust"], kept);
    }

    // Somebody with write access pushed it, whoever asks for it to be merged.
    let pushed = repo.propose(2, "main", &[("c", "")]);
    repo.set_ref("refs/heads/topic", &repo.commit_on(&pushed, &[]));
    review.github.open(2, "stranger", "main", &pushed);
    assert_eq!(trust("check", &pushed).await, "trusted");
    let manual = review.start_with(json!({"builder": "other", "ref": pushed})).await;
    assert_eq!(review.build(manual).await["trust"], "landed");
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_maintainers_head_is_untrusted_only_while_the_forge_cannot_vouch_for_it() {
    let config = "builders: {check: {triggers: {pull_request: main}, steps: [{run: 'true'}]}}";
    let review = Review::start(Site::new(), config).await;
    let (repo, github) = (&review.site.repo, &review.github);

    // The outage begins after we have heard of the head, and before git has it.
    let head = repo.commit_on("main", &[("a", "")]);
    github.open(1, "maintainer", "main", &head);
    review.coordinator.says("project#1 will be looked at again").await;
    github.set_outage(true);
    repo.set_ref("refs/pull/1/head", &head);
    let build = review.newest("check", &head).await;
    assert_eq!(build["trust"], "untrusted");

    github.set_outage(false);
    let route = format!("builds/{}", build["id"]);
    review.until(&route, |build| (build["trust"] == "trusted").then_some(())).await;
    assert_eq!(review.builds_on(&head).await, ["check: queued"]);
}
