//! Reports reach the forge exactly once, whatever goes wrong on the way.

use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use domain::report::{POSTMERGE_MARKER, PREMERGE_MARKER};
use nix::sys::signal::SIGKILL;
use serde_json::Value;

use crate::support::api::{items, text};
use crate::support::farm::{Farm, Site};
use crate::support::gitea::Gitea;
use crate::support::github::{Comment, GitHub, RateLimit};

const ONE_BUILDER: &str =
    "builders: {b: {triggers: {push: main, pull_request: main}, steps: [{run: sh build.sh}]}}";
const GOOD: (&str, &str) = ("build.sh", "true");
const SUMMARY: &str = "buildwright/pr";

/// Serves until `b` has passed once.
async fn green(site: Site) -> Farm {
    let farm = site.serve_with_worker(ONE_BUILDER).await;
    assert_eq!(farm.built("b", &farm.site.first_commit).await["outcome"], "passed");
    farm
}

/// Commits a change that waits at the gate, and then fails to compile with `error`.
fn break_build(site: &Site, error: &str) -> String {
    let script = format!("{}; echo 'a.c:3:1: error: {error}'; exit 1", site.gate.wait());
    site.repo.commit("A change (#7)", &[("build.sh", &script), ("a.c", error)])
}

/// Pushes the last commit to a ref of the forge's bare repository.
fn push(site: &Site, to: &str) {
    let bare = site.dir().join("project.git");
    site.repo.git(&["push", "--quiet", "--force", bare.to_str().unwrap(), &format!("HEAD:{to}")]);
}

fn open(site: &Site, github: &GitHub, number: i64, head: &str) {
    push(site, &format!("refs/pull/{number}/head"));
    github.give_write_access("ann");
    github.open(number, "ann", "main", head);
}

fn ours(github: &GitHub, number: i64) -> Vec<Comment> {
    github.comments(number).into_iter().filter(Comment::is_ours).collect()
}

/// Waits for a report that fits the query, and whose reason holds `words`.
async fn report(farm: &Farm, query: &str, words: &str) -> Value {
    let fits = |report: &&Value| report["reason"].as_str().unwrap_or_default().contains(words);
    farm.until(&format!("reports?{query}"), |list| {
        items(&list["reports"]).iter().find(fits).cloned()
    })
    .await
}

async fn all_sent(farm: &Farm) {
    farm.until("reports?state=due", |list| items(&list["reports"]).is_empty().then_some(())).await;
}

/// Whether the text is in any file of the site, or of a worker there.
fn is_stored(site: &Site, secret: &str) -> bool {
    let mut grep = Command::new("grep");
    grep.args(["-rqF", "--devices=skip", "--exclude=forge.token", secret]).arg(site.dir());
    grep.status().unwrap().success()
}

#[tokio::test]
#[ignore = "needs git"]
async fn through_every_kind_of_trouble_there_is_one_comment_and_the_right_status() {
    let github = GitHub::start().await;
    let mut farm = green(Site::with_files(&[GOOD]).on_github(&github)).await;
    let first = break_build(&farm.site, "expected expression");
    open(&farm.site, &github, 7, &first);
    let pasted = github.comment(7, "stranger", &format!("{PREMERGE_MARKER}\nMine."));
    github.status(&first, SUMMARY, "pending").await;

    github.set_outage(true);
    farm.site.gate.open(100);
    assert_eq!(report(&farm, "kind=comment&state=due", "503").await["target"], "acme/compiler#7");
    farm.stop_coordinator(SIGKILL).await;
    github.set_outage(false);
    github.lose_next_reply_to_a_comment();
    farm.resume_coordinator().await;
    let comment = github.comment_with(7, "expected expression").await;
    github.status(&first, SUMMARY, "failure").await;
    all_sent(&farm).await;
    assert_eq!(ours(&github, 7).len(), 1);

    github.delete_comment(comment.id);
    github.rate_limit(RateLimit::Primary, Duration::from_secs(3));
    farm.site.repo.git(&["reset", "--quiet", "--hard", "HEAD~"]);
    let second = break_build(&farm.site, "unknown type name");
    push(&farm.site, "refs/pull/7/head");
    github.push(7, &second);
    github.comment_with(7, "unknown type name").await;

    github.merged(7, &second, "main");
    github.rate_limit(RateLimit::Secondary, Duration::from_secs(6));
    push(&farm.site, "refs/heads/main");
    report(&farm, "state=due", "rate limit").await;
    github.comment_with(7, POSTMERGE_MARKER).await;
    github.status(&second, "buildwright/branch", "failure").await;
    all_sent(&farm).await;

    let markers = ours(&github, 7).into_iter().map(|it| it.body.lines().next().unwrap().to_owned());
    assert_eq!(markers.collect::<Vec<_>>(), [PREMERGE_MARKER, POSTMERGE_MARKER]);
    assert_eq!(
        (github.comments(7)[0].id, github.comments(7)[0].body.ends_with("Mine.")),
        (pasted, true)
    );
    for (head, context) in [(&first, SUMMARY), (&second, SUMMARY), (&second, "buildwright/pr/b")] {
        assert_eq!(github.last_status(head, context).unwrap().state, "failure", "{context}");
    }
    assert!(!github.discourtesies().contains(&"a request before the rate limit ended"));
}

#[tokio::test]
#[ignore = "needs git and openssl"]
async fn an_app_builds_private_source_and_a_kill_while_it_posts_makes_no_second_comment() {
    let github = GitHub::start().await;
    let mut site = Site::with_files(&[GOOD]);
    let id = github.install_app(&site.dir().join("app.pem"), Duration::from_secs(3_600));
    site.repo.url = github.host_privately(&site.repo.url);
    let GitHub { repo, api_url, .. } = &github;
    site.forge = Some(format!(
        "{{kind: github, repo: {repo}, api_url: '{api_url}', app: {{id: {id}, key: {{file: app.pem}}}}}}"
    ));
    // A helper of the user's, which would keep any password that worked.
    let store = format!("[credential]\nhelper = store --file {}/kept\n", site.dir().display());
    fs::write(site.dir().join("gitconfig"), store).unwrap();
    site.env.push(("GIT_CONFIG_GLOBAL", format!("{}/gitconfig", site.dir().display()).leak()));
    site.gate.open(100);
    let mut farm = green(site).await;

    github.expire_installation_tokens();
    let head = break_build(&farm.site, "expected expression");
    open(&farm.site, &github, 7, &head);
    github.delay_next_comment(Duration::from_secs(6)).await;
    farm.crash_coordinator().await;

    github.comment_with(7, "expected expression").await;
    report(&farm, "kind=comment&state=sent", "").await;
    github.status(&head, SUMMARY, "failure").await;
    all_sent(&farm).await;
    assert_eq!(github.writes(), 1);
    assert!(github.installation_tokens().iter().all(|token| !is_stored(&farm.site, token)));
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_locked_pull_request_still_gets_its_status_and_a_direct_push_stays_local() {
    let github = GitHub::start().await;
    let farm = green(Site::with_files(&[GOOD]).on_github(&github)).await;
    farm.site.gate.open(100);
    github.lock(7);
    let head = break_build(&farm.site, "expected expression");
    open(&farm.site, &github, 7, &head);
    assert_eq!(report(&farm, "state=refused", "locked").await["kind"], "comment");
    github.status(&head, SUMMARY, "failure").await;

    farm.site.repo.push("main");
    let local = report(&farm, "state=local", "no pull request brought this commit in").await;
    assert_eq!((text(&local["target"]), github.writes()), (&*head, 0));
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_forge_that_is_down_is_asked_ever_less_often_and_holds_up_no_other() {
    let (down, up) = (GitHub::start().await, GitHub::start().await);
    let site = Site::new().on_github(&down);
    let waiting = (0..40).map(|n| {
        format!("b{n}: {{repository: project, triggers: {{pull_request: main}}, steps: [{{run: 'true'}}]}}")
    });
    let yaml = format!(
        "
        workers: {{w: {{token_sha256: $TOKEN(w)}}}}
        repositories:
          other:
            url: {}
            poll: 100ms
            forge: {{kind: github, repo: {}, api_url: '{}', token: {{file: forge.token}}}}
        builders: {{other: {{repository: other, triggers: {{pull_request: main}}, steps: [{{run: 'true'}}]}}, {}}}",
        site.repo.url,
        up.repo,
        up.api_url,
        waiting.collect::<Vec<_>>().join(", "),
    );
    let farm = site.serve(&yaml).await;
    tokio::join!(down.more_requests(6), up.more_requests(6));
    let head = farm.site.repo.commit("A change", &[("a.c", "")]);
    open(&farm.site, &down, 7, &head);
    down.status(&head, SUMMARY, "pending").await;
    assert_eq!(down.written()[0], SUMMARY);

    down.set_outage(true);
    let (since, tried) = (Instant::now(), down.tried_writes());
    open(&farm.site, &up, 7, &head);
    up.status(&head, SUMMARY, "pending").await;
    down.until(|down| (down.tried_writes() >= tried + 4).then_some(())).await;
    assert!(since.elapsed() >= Duration::from_secs(1 + 2 + 4));

    let list = farm.get("reports?state=due").await;
    let due: Vec<_> =
        items(&list["reports"]).iter().filter(|it| it["repository"] == "project").collect();
    assert_eq!(due.len() + down.written().len(), 41);
    for report in due {
        assert_eq!(
            [&report["kind"], &report["target"], &report["status"]],
            ["status", &head, "pending"]
        );
        assert!(text(&report["context"]).starts_with("buildwright/pr/b"), "{report}");
        assert!(text(&report["reason"]).contains("503"), "{report}");
    }
}

#[tokio::test]
#[ignore = "needs Gitea"]
async fn a_private_repository_on_gitea_is_built_by_a_worker_that_holds_no_forge_token() {
    let gitea = Gitea::create_repository().await;
    let site = Site::with_files(&[GOOD]).on_gitea(&gitea);
    let author = gitea.contributor().await;
    gitea.give_write_access(&author.login).await;
    gitea.make_private().await;
    let token = gitea.bot_token("write").await;
    fs::write(site.dir().join("forge.token"), &token).unwrap();
    let workers = "workers: {w: {token_sha256: $TOKEN(w), pull_requests: trusted}}";
    let farm = site.serve(&format!("{workers}\n{ONE_BUILDER}")).await;
    let _worker = farm.worker("w").await;
    assert_eq!(farm.built("b", &farm.site.first_commit).await["outcome"], "passed");

    farm.site.gate.open(100);
    let head = break_build(&farm.site, "expected expression");
    farm.site.repo.git(&["push", "--quiet", &author.push_url, "HEAD:refs/heads/change"]);
    let number = gitea.open_as(&author.login, "change").await;

    gitea.comment_with(number, "expected expression").await;
    gitea.status_becomes(&head, SUMMARY, "failure", "").await;
    assert!(!is_stored(&farm.site, &token));
}
