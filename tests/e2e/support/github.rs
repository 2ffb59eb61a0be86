//! A fake GitHub on loopback, with one repository. It keeps state, and enforces GitHub's documented limits.

mod access;
mod answers;
mod git;
mod oauth;
mod routes;
mod state;
mod trouble;
mod users;
mod writes;

use std::io::Write;
use std::path::Path;
use std::process::Command;

use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use self::state::State;
pub use self::state::{Comment, PullRequest, RateLimit, Status};
use super::program::PATIENCE;

/// What people do on it is in `users`, and what goes wrong with it in `trouble`.
pub struct GitHub {
    /// Under a path, as on an Enterprise Server.
    pub api_url: String,
    pub repo: &'static str,
    /// Of the user `bot`.
    pub token: &'static str,
    state: watch::Sender<State>,
    _server: AbortOnDropHandle<std::io::Result<()>>,
}

impl GitHub {
    pub async fn start() -> Self {
        let (repo, token) = ("acme/compiler", "github_pat_for_the_fake");
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let site = format!("http://{}", listener.local_addr().unwrap());
        let state = watch::Sender::new(State::new(&site, repo, token));
        let server = axum::serve(listener, routes::router(state.clone())).into_future();
        let _server = AbortOnDropHandle::new(tokio::spawn(server));
        Self { api_url: format!("{site}/api/v3"), repo, token, state, _server }
    }

    /// Everyone's, oldest first.
    pub fn comments(&self, pull_request: i64) -> Vec<Comment> {
        self.state.borrow().comments_on(pull_request).cloned().collect()
    }

    /// All that were ever posted on the commit, oldest first.
    pub fn statuses(&self, commit: &str) -> Vec<Status> {
        let state = self.state.borrow();
        state.statuses.iter().filter(|status| status.commit == commit).cloned().collect()
    }

    /// The one that counts.
    pub fn last_status(&self, commit: &str, context: &str) -> Option<Status> {
        self.statuses(commit).into_iter().rfind(|it| it.context.eq_ignore_ascii_case(context))
    }

    /// Such as `+1` and `-1`.
    pub fn reactions(&self, comment: i64) -> Vec<String> {
        let state = self.state.borrow();
        state
            .comments
            .iter()
            .filter(|it| it.id == comment)
            .flat_map(|it| it.reactions.clone())
            .collect()
    }

    /// Times that a comment was created or edited through the API.
    pub fn writes(&self) -> usize {
        self.state.borrow().writes.iter().filter(|write| write.what == "comment").count()
    }

    /// All that was written through the API, in order: `comment`, `reaction`, or a status's context.
    pub fn written(&self) -> Vec<String> {
        self.state.borrow().writes.iter().map(|write| write.what.clone()).collect()
    }

    /// Requests to write, whatever the answer was.
    pub fn tried_writes(&self) -> usize {
        self.state.borrow().tried_writes
    }

    /// All that arrived at the API, whatever the answer was.
    pub fn requests(&self) -> usize {
        self.state.borrow().requests
    }

    /// Those that count against the rate limit: all but the ones answered with a 304.
    pub fn paid_requests(&self) -> usize {
        self.state.borrow().paid_requests
    }

    /// What GitHub would have served, but warns that it may ban a client for.
    pub fn discourtesies(&self) -> Vec<&'static str> {
        self.state.borrow().discourtesies.clone()
    }

    /// Waits until a comment of ours holds `text`.
    pub async fn comment_with(&self, pull_request: i64, text: &str) -> Comment {
        let wanted = |comment: &Comment| comment.is_ours() && comment.body.contains(text);
        self.until(|github| github.comments(pull_request).into_iter().find(wanted)).await
    }

    /// Waits until the status that counts is in this state.
    pub async fn status(&self, commit: &str, context: &str, state: &str) -> Status {
        self.until(|github| github.last_status(commit, context).filter(|it| it.state == state))
            .await
    }

    /// Waits until the comment has a reaction, and gives the first.
    pub async fn reaction(&self, comment: i64) -> String {
        self.until(|github| github.reactions(comment).into_iter().next()).await
    }

    /// Waits until this many more requests have arrived.
    pub async fn more_requests(&self, more: usize) {
        let wanted = self.requests() + more;
        self.until(|github| (github.requests() >= wanted).then_some(())).await;
    }

    /// Asks `look` now, and again after every request, until it answers.
    pub async fn until<T>(&self, look: impl Fn(&Self) -> Option<T>) -> T {
        let mut changes = self.state.subscribe();
        let found = tokio::time::timeout(PATIENCE, async {
            loop {
                match look(self) {
                    Some(found) => break found,
                    None => changes.changed().await.unwrap(),
                }
            }
        });
        found.await.unwrap_or_else(|_| {
            let State { comments, statuses, requests, .. } = &*self.state.borrow();
            panic!("waited in vain, for {requests} requests: {comments:#?} {statuses:#?}")
        })
    }

    /// Checks the requests so far, and the answers to them, against GitHub's OpenAPI description. Gives the ids of
    /// the operations that were used.
    pub fn check_against_openapi(&self) -> Vec<String> {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        for exchange in self.state.borrow().exchanges.values() {
            writeln!(file, "{exchange}").unwrap();
        }
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("scripts/github-openapi");
        let output = Command::new(script).arg("check").arg(file.path()).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().lines().map(str::to_owned).collect()
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut result = None;
        self.state.send_modify(|state| result = Some(change(state)));
        result.unwrap()
    }
}
