//! Mail and chat: the two senders, and what a worker's owners hear.

use std::fs;
use std::time::Duration;

use axum::http::StatusCode;
use domain::config::{self, Secret, Server};
use domain::report::Notice;
use master::mail::{self, SendError};
use nix::sys::signal::{SIGKILL, SIGTERM};
use serde_json::json;

use crate::support::chat::{Chat, TOKEN};
use crate::support::farm::Site;
use crate::support::smtp::Smtp;

const OWNER: &str = "owner@example.org";

fn server(key: &str, yaml: &str) -> Server {
    config::from_text(&format!("server: {{{key}: {yaml}}}\nbuilders: {{}}")).unwrap().server
}

fn notice(occasion: &str, subject: &str, body: &str) -> Notice {
    Notice {
        thread: "incident-7".to_owned(),
        occasion: occasion.to_owned(),
        subject: subject.to_owned(),
        body: body.to_owned(),
        url: "https://ci.example.org/incidents/7".parse().unwrap(),
    }
}

#[track_caller]
fn assert_waits(result: Result<(), SendError>, why: &str) {
    let Err(SendError::Unavailable(said)) = &result else { panic!("{result:?}") };
    assert!(said.contains(why) && !said.contains(TOKEN) && !said.contains("sesame"), "{said}");
}

#[tokio::test]
#[ignore = "needs aiosmtpd"]
async fn smtp_mail_arrives_as_it_was_written_and_in_its_thread() {
    let subject = "Größe\r\nBcc: thief@example.org\r\n\r\nforged";
    let body = format!("ünï\n.\nMAIL FROM:<thief@example.org>\n{}\nthe end\n", "x".repeat(3_000));
    for tls in ["starttls", "implicit", "none"] {
        let smtp = Smtp::with_tls(tls).await;
        let settings = server("mail", &smtp.yaml).mail.unwrap();
        for (occasion, body) in [("flaky", &*body), ("flaky", &body), ("flaky/closed", "closed")] {
            mail::send(&settings, OWNER, &notice(occasion, subject, body)).await.unwrap();
        }
        smtp.mail_with(OWNER, "closed").await;
        let [first, resent, sequel] = &smtp.mails()[..] else { panic!("{:?}", smtp.mails()) };
        assert_eq!(
            (&first.to[..], first.body.trim_end()),
            (&[OWNER.to_owned()][..], body.trim_end())
        );
        assert_eq!(first.header("subject"), "Größe  Bcc: thief@example.org    forged");
        assert_eq!(
            [first.header("bcc"), first.header("from")],
            ["", "Buildwright <ci@example.org>"]
        );
        assert_eq!(resent.header("message-id"), first.header("message-id"));
        assert_ne!(sequel.header("message-id"), first.header("message-id"));
        assert_eq!(sequel.header("in-reply-to"), first.header("message-id"));
        assert_eq!(sequel.thread(), first.thread());
    }
}

#[tokio::test]
#[ignore = "needs aiosmtpd"]
async fn smtp_mail_waits_for_what_can_be_mended_and_only_a_bad_address_loses_it() {
    let (smtp, unencrypted) = (Smtp::start().await, Smtp::with_tls("none").await);
    let (good, notice) = (server("mail", &smtp.yaml).mail.unwrap(), notice("flaky", "s", "b"));
    for to in [
        "unknown@example.org",
        "nobody",
        "",
        "a@example.org\r\nBcc: b@example.org",
        "a@b, c@d",
        "\"a> NOTIFY=NEVER\"@example.org",
        "a@[x>y]",
    ] {
        let result = mail::send(&good, to, &notice).await;
        assert!(matches!(result, Err(SendError::Refused(_))), "{to}: {result:?}");
    }
    assert_waits(mail::send(&good, "full@example.org", &notice).await, "Mailbox full");

    let login = good.login.clone().map(|login| config::Login { user: "other".to_owned(), ..login });
    let downgraded = server("mail", &unencrypted.yaml).mail.unwrap().port;
    for (settings, why) in [
        (config::Mail { login, ..good.clone() }, "`user` and `password`"),
        (config::Mail { login: None, ..good.clone() }, "Authentication required"),
        (config::Mail { ca_file: None, ..good.clone() }, "certificate"),
        (config::Mail { ca_file: Some("/no/such.pem".into()), ..good.clone() }, "`ca_file`"),
        (config::Mail { port: downgraded, ..good.clone() }, "STARTTLS"),
    ] {
        assert_waits(mail::send(&settings, OWNER, &notice).await, why);
    }
    assert!(smtp.mails().is_empty() && unencrypted.mails().is_empty());
}

#[tokio::test]
async fn the_chat_is_waited_for_and_its_address_is_never_told() {
    let chat = Chat::start().await;
    let settings = server("chat", &chat.yaml).chat.unwrap();
    let notice = notice("flaky", "s", &"a long line\n".repeat(900));
    let send = async || master::chat::send(&settings, &notice).await;

    chat.fail_with(StatusCode::TOO_MANY_REQUESTS);
    assert!(
        matches!(send().await, Err(SendError::RateLimited(pause)) if pause == Duration::from_secs(1))
    );
    chat.fail_with(StatusCode::NOT_FOUND);
    assert_waits(send().await, "404");
    chat.fail_with(StatusCode::BAD_REQUEST);
    assert!(matches!(send().await, Err(SendError::Refused(_))));
    send().await.unwrap();
    assert!(chat.post_with("a long line").await.contains(notice.url.as_str()));

    let Secret::File(file) = &settings.webhook else { panic!("{settings:?}") };
    fs::write(file, fs::read_to_string(file).unwrap().replace("http:", "https:")).unwrap();
    assert_waits(send().await, "cannot be reached");
    fs::write(file, format!("hooks/{TOKEN}")).unwrap();
    assert_waits(send().await, "is not a web address");
}

#[tokio::test]
#[ignore = "needs git and aiosmtpd"]
async fn smtp_and_chat_tell_each_of_a_workers_episodes_once_across_restarts() {
    let (smtp, chat, site) = (Smtp::start().await, Chat::start().await, Site::new());
    let cable = site.dir().join("cable");
    fs::write(&cable, "").unwrap();
    let owners = format!("owners: ['@login', {OWNER}]");
    let yaml = format!(
        r#"
        server: {{worker_timeout: 3s, mail: {}, chat: {}}}
        workers:
          gpu: {{token_sha256: $TOKEN(gpu), {owners}, health: 'cat {}'}}
          paused: {{token_sha256: $TOKEN(paused), {owners}}}
          never: {{token_sha256: $TOKEN(never), {owners}}}
        builders: {{b: {{steps: [{{run: 'true'}}]}}}}"#,
        smtp.yaml,
        chat.yaml,
        cable.display()
    );
    let mut farm = site.serve(&yaml).await;
    let (mut gpu, mut paused) = (farm.worker("gpu").await, farm.worker("paused").await);
    farm.post("workers/paused/pause", "admin", json!({})).await;
    paused.stop(SIGKILL).await;
    gpu.stop(SIGKILL).await;
    let offline = smtp.mail_with(OWNER, "gpu is offline").await;
    assert_eq!(offline.header("subject"), "[Buildwright] Worker gpu is offline");
    let is_sent = |report: &serde_json::Value| report["state"] == "sent";
    farm.until("reports", |list| list["reports"].as_array()?.iter().all(is_sent).then_some(()))
        .await;

    farm.stop_coordinator(SIGTERM).await;
    farm.resume_coordinator().await;
    let mut gpu = farm.worker("gpu").await;
    let back = smtp.mail_with(OWNER, "gpu is back").await;
    assert_eq!(
        (back.thread(), back.header("in-reply-to")),
        (offline.thread(), offline.header("message-id"))
    );

    gpu.stop(SIGKILL).await;
    fs::remove_file(cable).unwrap();
    let _gpu = farm.start_worker("gpu", &[]);
    let sick = smtp.mail_with(OWNER, "No such file").await;
    assert_ne!(sick.thread().1, offline.thread().1);
    chat.post_with("gpu is quarantined").await;

    // A slow restart may have been told too, in the second episode.
    let first_episode = smtp.mails().into_iter().filter(|mail| mail.thread() == offline.thread());
    assert_eq!(first_episode.count(), 2);
    assert!(smtp.mails().iter().all(|mail| mail.to == [OWNER] && mail.body.contains("worker gpu")));
    assert_eq!(chat.posts().len(), smtp.mails().len());
}
