//! A fake incoming webhook, which takes only what both Slack and Discord would.

use std::collections::VecDeque;
use std::fs;
use std::sync::{Arc, Mutex};

use axum::extract::State;
use axum::http::StatusCode;
use axum::{Json, Router, routing};
use serde_json::Value;
use tempfile::NamedTempFile;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::time::timeout;

use super::program::PATIENCE;

/// The part of the address that makes it a secret.
pub const TOKEN: &str = "s3cret-hook";

pub struct Chat {
    /// The value of `server.chat` that reaches it, in YAML's flow style.
    pub yaml: String,
    channel: Arc<Channel>,
    _secret: NamedTempFile,
}

#[derive(Default)]
struct Channel {
    posts: watch::Sender<Vec<String>>,
    failures: Mutex<VecDeque<StatusCode>>,
}

impl Chat {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let secret = NamedTempFile::new().unwrap();
        fs::write(&secret, format!("http://{}/{TOKEN}\n", listener.local_addr().unwrap())).unwrap();
        let channel = Arc::<Channel>::default();
        let router = Router::new().route(&format!("/{TOKEN}"), routing::post(receive));
        tokio::spawn(axum::serve(listener, router.with_state(channel.clone())).into_future());
        let yaml = format!("{{webhook: {{file: '{}'}}}}", secret.path().display());
        Self { yaml, channel, _secret: secret }
    }

    /// Answers one more post with this status, and drops it.
    pub fn fail_with(&self, status: StatusCode) {
        self.channel.failures.lock().unwrap().push_back(status);
    }

    /// All so far as Discord would read them, oldest first.
    pub fn posts(&self) -> Vec<String> {
        self.channel.posts.borrow().clone()
    }

    /// Waits for the first post that holds `text`.
    pub async fn post_with(&self, text: &str) -> String {
        let is_it = |post: &String| post.contains(text);
        let mut posts = self.channel.posts.subscribe();
        let _ = timeout(PATIENCE, posts.wait_for(|posts| posts.iter().any(is_it))).await;
        let found = self.posts().into_iter().find(is_it);
        found.unwrap_or_else(|| panic!("no post says {text:?}: {:#?}", self.posts()))
    }
}

async fn receive(
    State(channel): State<Arc<Channel>>,
    Json(post): Json<Value>,
) -> (StatusCode, [(&'static str, &'static str); 1]) {
    let failure = channel.failures.lock().unwrap().pop_front();
    let status = match (failure, post["text"].as_str(), post["content"].as_str()) {
        (Some(status), ..) => status,
        (None, Some(text), Some(content))
            if !text.is_empty() && content.chars().count() <= 2_000 =>
        {
            channel.posts.send_modify(|posts| posts.push(content.to_owned()));
            StatusCode::NO_CONTENT
        }
        (None, ..) => StatusCode::BAD_REQUEST,
    };
    (status, [("retry-after", "1")])
}
