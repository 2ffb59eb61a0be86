//! A real SMTP server (aiosmtpd) that wants TLS and a login. A test that uses it has `smtp` in its name.

use std::fs;
use std::process::Stdio;

use serde_json::Value;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::watch;
use tokio::time::timeout;

use super::api::{items, text};
use super::files::certify;
use super::program::PATIENCE;

/// It rejects `unknown@…` for good, and `full@…` for now. Dropping it stops it.
pub struct Smtp {
    /// The value of `server.mail` that reaches it, in YAML's flow style.
    pub yaml: String,
    mails: watch::Receiver<Vec<Mail>>,
    _server: Child,
    _dir: TempDir,
}

/// As a mail program would decode it.
#[derive(Clone, Debug)]
pub struct Mail {
    /// The envelope's recipients.
    pub to: Vec<String>,
    /// With names in lower case.
    pub headers: Vec<(String, String)>,
    pub body: String,
}

impl Smtp {
    pub async fn start() -> Self {
        Self::with_tls("starttls").await
    }

    /// `tls` is a value of `server.mail.tls`.
    pub async fn with_tls(tls: &str) -> Self {
        let dir = tempfile::tempdir().unwrap();
        certify(dir.path()).await;
        fs::write(dir.path().join("password"), "open sesame\n").unwrap();

        let mut server = Command::new("python3")
            .args(["-W", "ignore", "-c", include_str!("smtp_server.py"), ".", tls])
            .current_dir(&dir)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(server.stdout.take().unwrap()).lines();
        let port = lines.next_line().await.unwrap().expect("scripts/test --all installs aiosmtpd");
        let (received, mails) = watch::channel(Vec::new());
        tokio::spawn(async move {
            while let Ok(Some(line)) = lines.next_line().await {
                received.send_modify(|mails| mails.push(Mail::from_json(&line)));
            }
        });

        let folder = dir.path().display();
        let trust =
            if tls == "none" { String::new() } else { format!("ca_file: '{folder}/cert.pem', ") };
        let yaml = format!(
            "{{host: 127.0.0.1, port: {port}, tls: {tls}, {trust}user: ci, \
             password: {{file: '{folder}/password'}}, from: 'Buildwright <ci@example.org>'}}"
        );
        Self { yaml, mails, _server: server, _dir: dir }
    }

    /// All so far, oldest first.
    pub fn mails(&self) -> Vec<Mail> {
        self.mails.borrow().clone()
    }

    /// Waits for the first mail to this address whose body holds `text`.
    pub async fn mail_with(&self, to: &str, text: &str) -> Mail {
        let is_it = |mail: &Mail| mail.to == [to] && mail.body.contains(text);
        let mut mails = self.mails.clone();
        let _ = timeout(PATIENCE, mails.wait_for(|mails| mails.iter().any(is_it))).await;
        let found = self.mails().into_iter().find(is_it);
        found.unwrap_or_else(|| panic!("no mail to {to} says {text:?}: {:#?}", self.mails()))
    }
}

impl Mail {
    fn from_json(line: &str) -> Self {
        let mail: Value = serde_json::from_str(line).unwrap();
        let owned = |value: &Value| text(value).to_owned();
        Self {
            to: items(&mail["to"]).iter().map(owned).collect(),
            headers: items(&mail["headers"])
                .iter()
                .map(|one| (owned(&one[0]), owned(&one[1])))
                .collect(),
            body: owned(&mail["body"]),
        }
    }

    /// Empty if it has none.
    pub fn header(&self, name: &str) -> &str {
        self.headers.iter().find(|(its, _)| its == name).map_or("", |(_, value)| value)
    }

    /// The same for all the mails of a thread.
    pub fn thread(&self) -> (&str, &str) {
        (self.header("subject"), self.header("references").split_whitespace().next().unwrap())
    }
}
