//! What the fake GitHub remembers.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use serde_json::Value;

/// The logins of the token's user and of the App.
pub const BOT: &str = "bot";
pub const APP: &str = "acme-ci[bot]";

#[derive(Default)]
pub struct State {
    pub site: String,
    pub repo: String,
    pub first_repo: String,
    /// The bare repository that it serves to git.
    pub hosted: Option<PathBuf>,
    pub pull_requests: BTreeMap<i64, PullRequest>,
    pub comments: Vec<Comment>,
    pub statuses: Vec<Status>,
    pub writers: Vec<String>,
    pub locked: Vec<i64>,

    pub token: String,
    pub app_public_key: Vec<u8>,
    /// When each expires.
    pub installation_tokens: BTreeMap<String, Timestamp>,
    pub token_life: Duration,
    pub oauth: super::oauth::Grants,

    pub outage: bool,
    /// How the [`Write::what`] of the next write whose reply is lost starts.
    pub lose_reply_to: Option<String>,
    pub delay: Option<Duration>,
    pub limit: Option<Limit>,

    pub requests: usize,
    pub paid_requests: usize,
    pub tried_writes: usize,
    pub writes: Vec<Write>,
    pub discourtesies: Vec<&'static str>,
    /// The last one for each request line and status.
    pub exchanges: BTreeMap<String, Value>,
    last_comment: i64,
}

#[derive(Clone, Debug)]
pub struct PullRequest {
    pub number: i64,
    pub title: String,
    /// Empty once the account is deleted.
    pub author: String,
    pub head: String,
    /// Those that lead to it. The last is its `merge_commit_sha`, merged or not.
    pub commits: Vec<String>,
    /// Its base.
    pub branch: String,
    /// The base branch of its stack, if it is in one.
    pub stack_base: Option<String>,
    pub is_open: bool,
    pub is_draft: bool,
    pub is_merged: bool,
    /// The repository that it is into, if that is another of the fork network.
    pub upstream: Option<String>,
    pub updated_at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Comment {
    pub id: i64,
    pub pull_request: i64,
    pub author: String,
    pub body: String,
    pub reactions: Vec<String>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Status {
    pub commit: String,
    pub context: String,
    pub state: String,
    pub description: String,
    pub url: String,
}

pub struct Write {
    /// `comment`, `reaction`, or a status's context.
    pub what: String,
    pub at: SystemTime,
}

#[derive(Clone, Copy, Debug)]
pub enum RateLimit {
    /// 403, with nothing remaining and the time of the reset.
    Primary,
    /// 429, with `Retry-After`.
    Secondary,
}

pub struct Limit {
    pub kind: RateLimit,
    pub until: SystemTime,
    /// When the client was first told, and should have started to wait.
    pub told: Option<SystemTime>,
}

/// GitHub keeps whole seconds.
pub fn now() -> Timestamp {
    Timestamp::from_second(Timestamp::now().as_second()).unwrap()
}

impl State {
    pub fn new(site: &str, repo: &str, token: &str) -> Self {
        Self {
            site: site.to_owned(),
            token: token.to_owned(),
            repo: repo.to_owned(),
            first_repo: repo.to_owned(),
            // Real ids have outgrown 32 bits.
            last_comment: 5_000_000_000,
            ..Self::default()
        }
    }

    /// Those into our repository, oldest first.
    pub fn own_pulls(&self) -> impl Iterator<Item = &PullRequest> {
        self.pull_requests.values().filter(|pull| pull.upstream.is_none())
    }

    pub fn own_pull(&self, number: i64) -> Option<&PullRequest> {
        self.pull_requests.get(&number).filter(|pull| pull.upstream.is_none())
    }

    pub fn comments_on(&self, pull_request: i64) -> impl Iterator<Item = &Comment> {
        self.comments.iter().filter(move |comment| comment.pull_request == pull_request)
    }

    pub fn add_comment(&mut self, pull_request: i64, author: &str, body: &str) -> Comment {
        self.last_comment += 1;
        let comment = Comment {
            id: self.last_comment,
            pull_request,
            author: author.to_owned(),
            body: body.to_owned(),
            reactions: Vec::new(),
            created_at: now(),
            updated_at: now(),
        };
        self.comments.push(comment.clone());
        self.pull_requests.entry(pull_request).and_modify(|pull| pull.updated_at = now());
        comment
    }

    pub fn edit_comment(&mut self, id: i64, body: &str) -> Option<Comment> {
        let comment = self.comments.iter_mut().find(|comment| comment.id == id)?;
        (comment.body, comment.updated_at) = (body.to_owned(), now());
        Some(comment.clone())
    }

    pub fn limit(&mut self, kind: RateLimit, time: Duration) {
        self.limit = Some(Limit { kind, until: SystemTime::now() + time, told: None });
    }

    pub fn writes_in_last(&self, seconds: u64) -> usize {
        let since = SystemTime::now() - Duration::from_secs(seconds);
        self.writes.iter().filter(|write| write.at > since).count()
    }
}

impl PullRequest {
    pub fn open(number: i64, author: &str, base: &str, head: &str) -> Self {
        Self {
            number,
            title: format!("Change {number}"),
            author: author.to_owned(),
            head: head.to_owned(),
            commits: Vec::new(),
            branch: base.to_owned(),
            stack_base: None,
            is_open: true,
            is_draft: false,
            is_merged: false,
            upstream: None,
            updated_at: now(),
        }
    }

    pub fn merged(number: i64, commit: &str, branch: &str) -> Self {
        let open = Self::open(number, "author", branch, commit);
        Self { commits: vec![commit.to_owned()], is_open: false, is_merged: true, ..open }
    }
}

impl Comment {
    /// Whether the token's user or the App wrote it.
    pub fn is_ours(&self) -> bool {
        [BOT, APP].contains(&&*self.author)
    }
}
