//! Against a real Gitea.

use std::process::Command;
use std::time::Duration;

use diagnose::{Failure, Kind, Signature};
use domain::incident::{IncidentId, Proof};
use domain::report::{self, Accusation, Breakage, Fate, Finding, Links};
use protocol::{BuildId, StepNumber};

use super::*;
use crate::support::gitea::{Gitea, Merged};

/// Returns a directly pushed commit, and pull request 1.
async fn push_and_merge(gitea: &Gitea) -> (String, Merged) {
    let dir = tempfile::tempdir().unwrap();
    let git = |line: &str| {
        let mut git = Command::new("git");
        git.args(["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]);
        git.args(line.split(' ')).env("GIT_CONFIG_GLOBAL", "/dev/null").current_dir(&dir);
        let output = git.output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    };
    git(&format!("clone {} .", gitea.clone_url));
    for branch in ["main", "change"] {
        fs::write(dir.path().join("file"), branch).unwrap();
        git("add file");
        git(&format!("commit -m {branch}"));
        git(&format!("push {} HEAD:refs/heads/{branch}", gitea.push_url));
    }
    (git("rev-parse HEAD~"), gitea.merge("change", "main", "A change").await)
}

#[tokio::test]
#[ignore = "needs Gitea"]
async fn a_merged_commit_leads_to_its_pull_request_and_a_pushed_one_to_none() {
    let gitea = Gitea::create_repository().await;
    let (pushed, merged) = push_and_merge(&gitea).await;
    let client = |repo, token| Client::new(ForgeKind::Gitea, &gitea.api_url, repo, token);

    let ours = client(&gitea.repo, &gitea.token);
    assert_eq!(ours.pull_request_of(&merged.commit).await.unwrap(), Some(merged.number));
    assert_eq!(ours.pull_request_of(&pushed).await.unwrap(), None);
    assert_unavailable(client("no/such", &gitea.token).pull_request_of(&pushed).await, "`repo`");
    assert_unavailable(client(&gitea.repo, "wrong").pull_request_of(&pushed).await, "token");
}

#[tokio::test]
#[ignore = "needs Gitea"]
async fn a_bot_with_the_documented_scopes_can_poll_react_and_post_statuses() {
    let gitea = Gitea::create_repository().await;
    let since = Timestamp::now();
    let (pushed, _) = push_and_merge(&gitea).await;
    let token = gitea.bot_token("write").await;
    let client = Client::new(ForgeKind::Gitea, &gitea.api_url, &gitea.repo, &token);
    let (forge, later) = (&client.forge, since + Duration::from_secs(3_600));

    let merged = forge.pull_request(PullRequestNumber(1)).await.unwrap().unwrap();
    assert_eq!((&*merged.title, &*merged.base_branch, merged.open), ("A change", "main", false));
    assert_eq!(forge.pull_requests_since(since).await.unwrap()[0].commit, merged.commit);
    assert_eq!(forge.pull_requests_since(later).await.unwrap(), []);
    assert_eq!(forge.open_pull_requests().await.unwrap(), []);
    assert_eq!(forge.pull_request(PullRequestNumber(2)).await.unwrap(), None);

    // More than a page, of a list that has no `Link`.
    let mut pasted = Vec::new();
    for _ in 0..51 {
        pasted.push(gitea.comment(1, FIRST).await);
    }
    let ours = client.put(None, FIRST).await.unwrap();
    assert!(!pasted.contains(&ours.0));
    assert_eq!(client.put(None, SECOND).await.unwrap(), ours);
    let comments = forge.comments_since(since).await.unwrap();
    assert_eq!(comments.iter().map(|comment| comment.id).collect::<Vec<_>>(), pasted);

    for _ in 0..2 {
        forge.react(CommentId(pasted[0]), "-1").await.unwrap();
    }
    let passed = status(StatusState::Success, "Passed");
    forge.put_status(&pushed.parse().unwrap(), &passed).await.unwrap();
    gitea.status_becomes(&pushed, "buildwright/pr", "success", "Passed").await;
    for gone in [
        forge.put_status(&"a".repeat(40).parse().unwrap(), &passed).await,
        forge.react(CommentId(1 << 40), "+1").await,
        forge.update_comment(PullRequestNumber(2), None, FIRST).await.map(drop),
    ] {
        assert!(matches!(gone, Err(ForgeError::Refused(_))), "{gone:?}");
    }
}

#[tokio::test]
#[ignore = "needs Gitea"]
async fn a_reader_never_passes_for_a_writer_whatever_the_bot_may_ask() {
    let mut gitea = Gitea::create_repository().await;
    let (writer, reader) = (gitea.collaborator("write").await, gitea.collaborator("read").await);
    let (as_writer, as_admin) = (gitea.bot_token("write").await, gitea.bot_token("admin").await);
    let verdicts = async |gitea: &Gitea, token| {
        let client = Client::new(ForgeKind::Gitea, &gitea.api_url, &gitea.repo, token);
        let can_write = async |login| client.forge.can_write(login).await.unwrap();
        [can_write(&writer).await, can_write(&reader).await, can_write("nobody").await]
    };
    assert_eq!(verdicts(&gitea, &as_admin).await, [true, false, false]);
    assert_eq!(verdicts(&gitea, &as_writer).await, [true, false, false]);

    gitea.move_to_organization(&reader).await;
    assert_eq!(verdicts(&gitea, &as_admin).await, [true, false, false]);
    assert_eq!(verdicts(&gitea, &as_writer).await, [false; 3]);
}

#[tokio::test]
#[ignore = "needs Gitea"]
async fn one_comment_is_kept_whether_its_id_is_known_lost_or_stale() {
    let gitea = Gitea::create_repository().await;
    push_and_merge(&gitea).await;
    let client = Client::new(ForgeKind::Gitea, &gitea.api_url, &gitea.repo, &gitea.token);

    let id = client.put(None, FIRST).await.unwrap();
    assert_eq!(client.put(Some(id), SECOND).await.unwrap(), id);
    assert_eq!(gitea.comment_with(1, "second").await.id, id.0);
    assert_eq!(client.put(None, FIRST).await.unwrap(), id);
    assert_eq!(gitea.comment_with(1, "first").await.id, id.0);

    gitea.delete_comment(id.0).await;
    let again = client.put(Some(id), SECOND).await.unwrap();
    let comments = gitea.comments(1).await;
    assert_eq!((comments.len(), comments[0].id), (1, again.0));
}

#[tokio::test]
#[ignore = "needs Gitea"]
async fn hostile_text_is_shown_as_text() {
    let gitea = Gitea::create_repository().await;
    push_and_merge(&gitea).await;
    let owner = gitea.repo.split('/').next().unwrap();
    let hostile = format!("` ```\n```\n</details> @{owner} #1 <img src=x> [a](b) <!--");
    assert!(gitea.render(&format!("@{owner} #1")).await.contains("<a "));

    let links = Links { dashboard: &"http://ci.invalid/".parse().unwrap(), forge: None };
    let body = report::postmerge(&links, &"a".repeat(40).parse().unwrap(), &[named(&hostile)]);
    let html = gitea.render(&body).await;
    let links = html.matches("<a ").count();
    assert_eq!(links, html.matches(r#"<a href="http://ci.invalid/"#).count(), "{html}");
    assert_eq!(html.matches("</details>").count(), 1, "{html}");
    assert!(html.contains("&lt;img src=x&gt;") && !html.contains("<img"), "{html}");
}

/// One in which all that a stranger can name is `text`.
fn named(text: &str) -> Accusation {
    let text = || text.to_owned();
    let failure = Failure {
        kind: Kind::Test,
        subject: Some(text()),
        file: Some(text()),
        line: None,
        in_checkout: false,
        message: text(),
        excerpt: text(),
        signature: Signature { key: text(), weak: false },
        causes: vec![text()],
        log_line: None,
        reproduce: None,
    };
    let finding = Finding {
        step: StepNumber(1),
        stage: None,
        step_name: text(),
        failure,
        file_changed: true,
        reproduction: domain::plan::Reproduction { commands: vec![text()], ..<_>::default() },
        verdict: domain::build::Verdict::New,
        evidence: None,
    };
    let breakage = Breakage {
        builder: "b".parse().unwrap(),
        build: BuildId(2),
        worker: "w".parse().unwrap(),
        tryable: true,
        findings: vec![finding],
    };
    let (incident, proof) = (IncidentId(1), Proof::OnlySuspect);
    Accusation {
        incident,
        proof,
        is_provisional: false,
        fate: Fate::Broken,
        breakages: vec![breakage],
    }
}
