//! Against the fake GitHub.

use std::time::Duration;

use domain::config::Credential;

use super::*;
use crate::support::github::{GitHub, PullRequest, RateLimit};

fn hash(digit: char) -> String {
    digit.to_string().repeat(40)
}

fn commit() -> protocol::CommitHash {
    hash('a').parse().unwrap()
}

fn as_app(github: &GitHub, id: i64, key: &NamedTempFile) -> Client {
    let credential = Credential::App { id: id.to_string(), key: Secret::File(key.path().into()) };
    let forge = Forge::new(config::Forge {
        kind: ForgeKind::GitHub,
        repo: github.repo.to_owned(),
        api_url: format!("{}/", github.api_url).parse().unwrap(),
        credential,
        webhook_secret: None,
    });
    Client { forge, token: NamedTempFile::new().unwrap() }
}

/// With pull request 1 merged as `hash('a')`.
async fn start() -> (GitHub, Client) {
    let github = GitHub::start().await;
    github.merged(1, &hash('a'), "main");
    let client = Client::new(ForgeKind::GitHub, &github.api_url, github.repo, github.token);
    (github, client)
}

fn bodies(github: &GitHub) -> Vec<String> {
    github.comments(1).into_iter().map(|comment| comment.body).collect()
}

#[tokio::test]
async fn only_a_pull_request_merged_into_our_branch_brought_a_commit_in() {
    let (github, client) = start().await;
    let merged = |number| PullRequest::merged(number, &hash('b'), "main");
    for number in 100..250 {
        github.add_pull_request(PullRequest { is_merged: false, ..merged(number) });
    }
    github.merged(2, &hash('b'), "release");
    github.add_pull_request(PullRequest { upstream: Some("up/stream".into()), ..merged(3) });
    assert_eq!(client.pull_request_of(&hash('b')).await.unwrap(), None);

    github.add_pull_request(PullRequest { commits: vec![hash('b'), hash('c')], ..merged(4) });
    assert_eq!(client.pull_request_of(&hash('b')).await.unwrap(), Some(4));

    github.add_pull_request(merged(5));
    assert_eq!(client.pull_request_of(&hash('b')).await.unwrap(), Some(5));
}

#[tokio::test]
async fn a_comment_is_edited_in_place_and_writes_are_a_second_apart() {
    let (github, client) = start().await;
    let id = client.put(None, FIRST).await.unwrap();
    let (edited, seen) =
        tokio::join!(client.put(Some(id), SECOND), github.comment_with(1, "second"));
    assert_eq!((edited.unwrap(), seen.id), (id, id.0));
    assert_eq!(bodies(&github), [SECOND]);
    assert_eq!(github.discourtesies(), [""; 0]);
}

#[tokio::test]
async fn a_write_whose_reply_was_lost_is_found_behind_pages_of_imitations() {
    let (github, client) = start().await;
    (0..250).for_each(|_| github.stranger_comments(1, SECOND));
    github.lose_next_reply();
    assert_unavailable(client.put(None, FIRST).await, "502");

    let id = client.put(None, FIRST).await.unwrap();
    assert_eq!(github.writes(), 1);
    let (ours, theirs): (Vec<_>, _) = github.comments(1).into_iter().partition(|c| c.is_ours());
    assert_eq!((ours.len(), ours[0].id), (1, id.0));
    assert!(theirs.iter().all(|comment| comment.body == SECOND));
}

#[tokio::test]
async fn our_other_comment_is_left_alone_even_if_it_quotes_the_marker() {
    let (github, client) = start().await;
    let other = format!("<!-- another -->\n```\n{FIRST}\n```");
    client.put(None, &other).await.unwrap();
    client.put(None, FIRST).await.unwrap();
    assert_eq!(bodies(&github), [&other, FIRST]);
}

#[tokio::test]
async fn a_deleted_comment_is_posted_again() {
    let (github, client) = start().await;
    let id = client.put(None, FIRST).await.unwrap();
    github.delete_comment(id.0);
    assert_ne!(client.put(Some(id), SECOND).await.unwrap(), id);
    assert_eq!(bodies(&github), [SECOND]);
}

#[tokio::test]
async fn an_outage_costs_one_request_and_creates_nothing() {
    let (github, client) = start().await;
    github.set_outage(true);
    assert_unavailable(client.put(None, FIRST).await, "503");
    assert_eq!(github.requests(), 1);

    github.set_outage(false);
    client.put(None, FIRST).await.unwrap();
    assert_eq!(bodies(&github), [FIRST]);
}

#[tokio::test]
async fn a_rate_limit_says_how_long_it_lasts_and_silences_reads_too() {
    for kind in [RateLimit::Primary, RateLimit::Secondary] {
        let (github, client) = start().await;
        github.rate_limit(kind, Duration::from_secs(900));
        let written = client.forge.put_status(&commit(), &status(StatusState::Pending, "")).await;
        for result in [written, client.forge.open_pull_requests().await.map(drop)] {
            let Err(ForgeError::RateLimited(wait)) = result else {
                panic!("{kind:?} went unnoticed")
            };
            assert!((870..930).contains(&wait.as_secs()), "{wait:?}");
        }
        assert_eq!(github.requests(), 1);
    }
}

#[tokio::test]
async fn a_lock_and_an_oversized_body_are_refusals() {
    let (github, client) = start().await;
    github.lock(1);
    for (body, reason) in [(FIRST, "is locked"), (&"x".repeat(70_000), "too long")] {
        let result = client.put(None, body).await;
        let named = matches!(&result, Err(ForgeError::Refused(why)) if why.contains(reason));
        assert!(named, "{result:?}");
    }
}

#[tokio::test]
async fn a_token_that_is_missing_or_wrong_is_named_and_can_be_mended() {
    let (github, client) = start().await;
    let file = client.token.path().to_owned();
    fs::remove_file(&file).unwrap();
    assert_unavailable(client.put(None, FIRST).await, file.to_str().unwrap());
    fs::write(&file, "two\nlines").unwrap();
    assert_unavailable(client.put(None, FIRST).await, "more than one word");
    fs::write(&file, "expired").unwrap();
    assert_unavailable(client.put(None, FIRST).await, "wrong or has expired");

    fs::write(&file, github.token).unwrap();
    client.put(None, FIRST).await.unwrap();
}

#[tokio::test]
async fn a_renamed_repository_still_gets_its_comment() {
    let (github, client) = start().await;
    github.rename_repository("acme/toolchain");
    assert_eq!(client.pull_request_of(&hash('a')).await.unwrap(), Some(1));
    client.put(None, FIRST).await.unwrap();
    assert_eq!(bodies(&github), [FIRST]);
}

#[tokio::test]
#[ignore = "waits out the 30 s timeout"]
async fn a_forge_that_never_answers_is_given_up_on() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let api_url = format!("http://{}", silent.local_addr().unwrap());
    let client = Client::new(ForgeKind::GitHub, &api_url, "o/r", "token");
    assert_unavailable(client.put(None, FIRST).await, "no answer");

    drop(silent);
    assert_unavailable(client.put(None, FIRST).await, "refused");
}

#[tokio::test]
async fn a_wrong_address_does_not_pass_for_a_direct_push() {
    let (github, _) = start().await;
    let client = Client::new(ForgeKind::GitHub, &github.api_url, "no/such", github.token);
    assert_unavailable(client.pull_request_of(&hash('a')).await, "`repo`");
}

#[tokio::test]
async fn an_idle_poll_of_thousands_of_pull_requests_costs_nothing_and_a_push_one_request() {
    let (github, Client { forge, token: _token }) = start().await;
    let long_ago = Timestamp::now() - Duration::from_secs(3_600);
    for number in 2..2_002 {
        let pull = PullRequest::open(number, "ann", "main", &hash('b'));
        github.add_pull_request(PullRequest { updated_at: long_ago, ..pull });
    }
    let poll = async |since| {
        let paid = github.paid_requests();
        forge.comments_since(since).await.unwrap();
        let changed = forge.pull_requests_since(since).await.unwrap();
        (changed, github.paid_requests() - paid)
    };
    let seconds_later = |seconds| long_ago + Duration::from_secs(seconds);
    assert_eq!(poll(seconds_later(1)).await.1, 2);
    assert_eq!(poll(seconds_later(2)).await.1, 0);

    github.push(1_000, &hash('c'));
    let (changed, paid) = poll(seconds_later(3)).await;
    let changed: Vec<_> =
        changed.iter().map(|it| (it.number.0, it.open, it.commit.as_str())).collect();
    assert_eq!((changed, paid), (vec![(1_000, true, &*hash('c')), (1, false, &*hash('a'))], 1));
    assert_eq!(forge.pull_requests_since(long_ago).await.unwrap().len(), 2_001);

    // The last page is full, so it reads the same when another comes to follow it.
    assert_eq!(forge.open_pull_requests().await.unwrap().len(), 2_000);
    github.open(2_002, "", "main", &hash('d'));
    let paid = github.paid_requests();
    assert_eq!(forge.open_pull_requests().await.unwrap().len(), 2_001);
    assert_eq!(github.paid_requests() - paid, 1);
}

#[tokio::test]
async fn recent_comments_are_other_peoples_on_pull_requests_from_every_page() {
    let (github, client) = start().await;
    let since = Timestamp::now();
    client.put(None, FIRST).await.unwrap();
    github.comment(404, "ann", "on an issue");
    let ids: Vec<i64> = (0..250).map(|_| github.comment(1, "ann", "/buildwright retry")).collect();

    let comments = client.forge.comments_since(since).await.unwrap();
    assert_eq!(comments.iter().map(|comment| comment.id).collect::<Vec<_>>(), ids);
    assert_eq!((&*comments[0].author, comments[0].pull_request.0), ("ann", 1));
    assert_eq!(client.forge.comments_since(since + Duration::from_secs(600)).await.unwrap(), []);
}

#[tokio::test]
async fn reads_do_not_wait_behind_the_pace_of_writes() {
    let (github, client) = start().await;
    let slow = github.delay_next_comment(Duration::from_secs(600));
    let read = async {
        slow.await;
        client.forge.pull_request(PullRequestNumber(1)).await.unwrap()
    };
    tokio::select! {
        biased;
        pull = read => assert!(pull.is_some()),
        written = client.put(None, FIRST) => panic!("{written:?}"),
    }
}

#[tokio::test]
#[ignore = "needs openssl"]
async fn an_app_finds_its_own_comment_and_outlasts_its_tokens() {
    let (github, _) = start().await;
    let key = NamedTempFile::new().unwrap();
    let id = github.install_app(key.path(), Duration::from_secs(3_600));
    assert_unavailable(as_app(&github, id + 1, &key).put(None, FIRST).await, "check its `id`");
    let (client, pem) = (as_app(&github, id, &key), fs::read_to_string(&key).unwrap());
    fs::write(&key, "a token").unwrap();
    assert_unavailable(client.put(None, FIRST).await, "no RSA private key");
    fs::write(&key, format!("\u{feff}{}", pem.replace('\n', "\r\n"))).unwrap();

    github.stranger_comments(1, FIRST);
    let comment = client.put(None, FIRST).await.unwrap();
    assert_eq!(github.installation_tokens().len(), 1);
    github.expire_installation_tokens();
    assert_eq!(client.put(None, SECOND).await.unwrap(), comment);
    assert_eq!(bodies(&github), [FIRST, SECOND]);
    assert_eq!(client.forge.comments_since(Timestamp::UNIX_EPOCH).await.unwrap().len(), 1);

    let git_token = async |url: &str| client.forge.git_token(&url.parse().unwrap()).await.unwrap();
    let ours = github.api_url.replace("api/v3", "acme/compiler.git");
    assert_eq!(git_token(&ours).await.as_ref(), github.installation_tokens().last());
    for other in
        [ours.replace("http:", "https:"), ours.replace("//", "//me@"), "http://127.0.0.1:1/".into()]
    {
        assert_eq!(git_token(&other).await, None, "{other}");
    }
}

#[tokio::test]
#[ignore = "needs npm, python3 and openssl"]
async fn every_request_and_the_fakes_answer_agree_with_githubs_openapi_description() {
    let (github, client) = start().await;
    let (forge, key) = (&client.forge, NamedTempFile::new().unwrap());
    let app = as_app(&github, github.install_app(key.path(), Duration::from_secs(3_600)), &key);
    github.open_draft(2, "ann", "release", &hash('b'));
    github.give_write_access("helper[bot]");
    let command = github.comment(2, "ann", "/buildwright retry");

    let draft = app.forge.pull_request(PullRequestNumber(2)).await.unwrap().unwrap();
    assert_eq!((&*draft.author, &*draft.base_branch, draft.draft), ("ann", "release", true));
    assert_eq!(forge.open_pull_requests().await.unwrap(), [draft]);
    assert_eq!(forge.pull_request(PullRequestNumber(3)).await.unwrap(), None);
    assert_eq!(forge.pull_requests_since(Timestamp::UNIX_EPOCH).await.unwrap().len(), 2);
    assert_eq!(client.pull_request_of(&hash('a')).await.unwrap(), Some(1));
    assert_eq!(forge.comments_since(Timestamp::UNIX_EPOCH).await.unwrap()[0].id, command);
    for (login, writes) in [("helper[bot]", true), ("ann", false), ("", false), ("..", false)] {
        assert_eq!(forge.can_write(login).await.unwrap(), writes, "{login}");
    }

    client.put(None, FIRST).await.unwrap();
    client.put(None, SECOND).await.unwrap();
    forge.react(CommentId(command), "+1").await.unwrap();
    assert!(matches!(forge.react(CommentId(1), "+1").await, Err(ForgeError::Refused(_))));
    let long = format!("💥{}", "é".repeat(200));
    forge.put_status(&commit(), &status(StatusState::Failure, &long)).await.unwrap();
    assert_eq!(github.reactions(command), ["+1"]);
    assert_eq!(github.statuses(&hash('a'))[0].description, format!("{}…", "é".repeat(68)));

    assert_eq!(github.check_against_openapi().len(), 14);
}
