//! A farm whose repository takes pull requests on the fake GitHub, where `maintainer` has write access.

use std::ops::Deref;

use hmac::{Hmac, KeyInit, Mac};
use serde_json::Value;
use sha2::Sha256;

use super::api::{Api, items, text};
use super::farm::{Farm, Site};
use super::github::GitHub;
use super::repo::Repo;

pub const HOOK_SECRET: &str = "the secret of the hook";

/// A webhook's signature.
pub fn sign(secret: &str, body: &str) -> String {
    let mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).unwrap().chain_update(body);
    format!("sha256={}", hex::encode(mac.finalize().into_bytes()))
}

/// It is also a [`Farm`].
pub struct Review {
    pub farm: Farm,
    pub github: GitHub,
}

impl Review {
    /// Serves `yaml` with no worker yet, and waits until what is opened from now on is no backlog.
    pub async fn start(site: Site, yaml: &str) -> Self {
        let github = GitHub::start().await;
        let site = site.on_github(&github);
        Self::serve(site, github, yaml).await
    }

    /// For a site that is already on `github`.
    pub async fn serve(site: Site, github: GitHub, yaml: &str) -> Self {
        github.give_write_access("maintainer");
        let farm = site.serve(yaml).await;
        farm.coordinator.says("watching the pull requests of ").await;
        Self { farm, github }
    }

    /// Opens a pull request of one commit into `main`, and gives its hash.
    pub fn open(&self, number: i64, author: &str, files: &[(&str, &str)]) -> String {
        let commit = self.site.repo.propose(number, "main", files);
        self.github.open(number, author, "main", &commit);
        commit
    }

    /// Makes its head one commit on top of `parent`, and gives the hash.
    pub fn push(&self, number: i64, parent: &str, files: &[(&str, &str)]) -> String {
        let commit = self.site.repo.propose(number, parent, files);
        self.github.push(number, &commit);
        commit
    }

    /// Comments `/buildwright WORDS`, and tells whether it was obeyed.
    pub async fn command(&self, number: i64, author: &str, words: &str) -> bool {
        let earlier = self.reactions().await.len();
        self.github.comment(number, author, &format!("/buildwright {words}"));
        let answer = |list: &Value| {
            let reactions = items(&list["reports"]);
            (reactions.len() > earlier).then(|| reactions[0]["body"] == "+1")
        };
        self.until("reports?kind=reaction&limit=1000", answer).await
    }
}

impl Deref for Review {
    type Target = Farm;

    fn deref(&self) -> &Farm {
        &self.farm
    }
}

impl Site {
    /// Its forge signs webhooks with [`HOOK_SECRET`], and nothing else makes it poll.
    pub fn by_webhooks(mut self) -> Self {
        std::fs::write(self.dir().join("hook.secret"), format!("{HOOK_SECRET}\r\n")).unwrap();
        let with_secret =
            |forge: String| forge.replacen('{', "{webhook_secret: {file: hook.secret}, ", 1);
        (self.forge, self.poll) = (self.forge.map(with_secret), "1h");
        self
    }
}

impl Repo {
    /// Commits the files on top of `parent`, on no branch, and gives the hash.
    pub fn commit_on(&self, parent: &str, files: &[(&str, &str)]) -> String {
        self.git(&["checkout", "--quiet", "--detach", parent]);
        let commit = self.commit("A change", files);
        self.git(&["checkout", "--quiet", "main"]);
        commit
    }

    /// Also makes it the pull request's head, as a forge does for a fork's commit.
    pub fn propose(&self, number: i64, parent: &str, files: &[(&str, &str)]) -> String {
        let commit = self.commit_on(parent, files);
        self.set_ref(&format!("refs/pull/{number}/head"), &commit);
        commit
    }

    /// An empty `commit` deletes it.
    pub fn set_ref(&self, name: &str, commit: &str) {
        self.git(&["push", "--quiet", "--force", &self.url, &format!("{commit}:{name}")]);
    }
}

impl Api {
    /// The commit's builds but for probes, sorted by builder and then oldest first, as `builder: outcome or state`.
    pub async fn builds_on(&self, commit: &str) -> Vec<String> {
        rows(&self.get(&format!("builds?commit={commit}")).await)
    }

    /// Waits until [`builds_on`](Self::builds_on) gives these.
    pub async fn builds_become(&self, commit: &str, wanted: &[&str]) {
        let route = format!("builds?commit={commit}");
        self.until(&route, |list| (rows(list) == wanted).then_some(())).await;
    }

    /// The builder's newest build of the commit that is no probe, as it is now.
    pub async fn newest(&self, builder: &str, commit: &str) -> Value {
        self.build(self.build_of(builder, commit).await).await
    }

    /// Waits until the commit's summary status is in this state, whether or not the forge has it yet.
    pub async fn summary_is(&self, commit: &str, state: &str) {
        let is = |it: &Value| {
            it["commit"] == commit && it["context"] == "buildwright/pr" && it["status"] == state
        };
        let found = |list: &Value| items(&list["reports"]).iter().any(is).then_some(());
        self.until("reports?kind=status", found).await;
    }

    pub async fn reactions(&self) -> Vec<Value> {
        items(&self.get("reports?kind=reaction&limit=1000").await["reports"]).to_vec()
    }
}

fn rows(list: &Value) -> Vec<String> {
    let builds = items(&list["builds"]).iter().rev().filter(|build| build["cause"] != "probe");
    let mut builds = Vec::from_iter(builds);
    builds.sort_by_key(|build| text(&build["builder"]));
    let row = |build: &Value| {
        let stands = build["outcome"].as_str().unwrap_or(text(&build["state"]));
        format!("{}: {stands}", text(&build["builder"]))
    };
    builds.into_iter().map(row).collect()
}
