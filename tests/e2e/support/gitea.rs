//! A repository of its own on the real Gitea that `scripts/servers` starts.

mod access;
mod pulls;

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{SystemTime, UNIX_EPOCH};

use reqwest::{Method, Response, StatusCode};
use serde_json::{Value, json};

use super::api::eventually;
use super::program::PATIENCE;
pub use access::PASSWORD;

pub struct Gitea {
    pub api_url: String,
    /// `owner/name`. It is public, and empty at first.
    pub repo: String,
    pub token: String,
    pub clone_url: String,
    /// With credentials.
    pub push_url: String,
    client: reqwest::Client,
}

pub struct Merged {
    pub number: i64,
    /// The new head of the base branch.
    pub commit: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Comment {
    pub id: i64,
    pub body: String,
}

impl Gitea {
    pub async fn create_repository() -> Self {
        let [url, user, token] = ["GITEA_URL", "GITEA_USER", "GITEA_TOKEN"].map(|name| {
            let hint = "run `scripts/test --all`, or `eval \"$(scripts/servers start)\"` first";
            std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set: {hint}"))
        });
        worker::cli::start_up();
        let name = unique_name();
        let clone_url = format!("{url}/{user}/{name}.git");
        let gitea = Self {
            api_url: format!("{url}/api/v1"),
            repo: format!("{user}/{name}"),
            push_url: clone_url.replacen("://", &format!("://{user}:{token}@"), 1),
            client: reqwest::Client::builder().no_proxy().timeout(PATIENCE).build().unwrap(),
            clone_url,
            token,
        };
        let settings = json!({"name": name, "private": false, "default_branch": "main"});
        succeed(gitea.send(Method::POST, "user/repos", &settings).await).await;
        gitea
    }

    /// Opens a pull request from a pushed branch, and squashes it into `base` as LLVM does.
    pub async fn merge(&self, branch: &str, base: &str, title: &str) -> Merged {
        let opening = json!({"head": branch, "base": base, "title": title});
        let opened = self.post_when_ready("pulls", &opening).await;
        let number = opened.json::<Value>().await.unwrap()["number"].as_i64().unwrap();
        self.post_when_ready(&format!("pulls/{number}/merge"), &json!({"Do": "squash"})).await;
        let merged = self.get(&format!("pulls/{number}")).await;
        Merged { number, commit: merged["merge_commit_sha"].as_str().unwrap().to_owned() }
    }

    /// Everyone's, oldest first.
    pub async fn comments(&self, pull_request: i64) -> Vec<Comment> {
        let list = self.get(&format!("issues/{pull_request}/comments")).await;
        let comment = |item: &Value| Comment {
            id: item["id"].as_i64().unwrap(),
            body: item["body"].as_str().unwrap().to_owned(),
        };
        list.as_array().unwrap().iter().map(comment).collect()
    }

    /// Waits until a comment holds `text`.
    pub async fn comment_with(&self, pull_request: i64, text: &str) -> Comment {
        eventually(text, async || {
            let comments = self.comments(pull_request).await;
            let found = comments.iter().find(|comment| comment.body.contains(text));
            found.cloned().ok_or_else(|| format!("{comments:#?}"))
        })
        .await
    }

    pub async fn delete_comment(&self, id: i64) {
        let path = format!("repos/{}/issues/comments/{id}", self.repo);
        succeed(self.send(Method::DELETE, &path, &Value::Null).await).await;
    }

    /// The HTML that a comment with this body shows.
    pub async fn render(&self, markdown: &str) -> String {
        let request = json!({"Text": markdown, "Mode": "comment", "Context": self.repo});
        let path = format!("repos/{}/markdown", self.repo);
        succeed(self.send(Method::POST, &path, &request).await).await.text().await.unwrap()
    }

    async fn get(&self, path: &str) -> Value {
        let path = format!("repos/{}/{path}", self.repo);
        succeed(self.send(Method::GET, &path, &Value::Null).await).await.json().await.unwrap()
    }

    /// Gitea takes in a push, and checks a pull request for conflicts, in the background.
    async fn post_when_ready(&self, path: &str, body: &Value) -> Response {
        let path = format!("repos/{}/{path}", self.repo);
        let answered = eventually(&path, async || {
            let response = self.send(Method::POST, &path, body).await;
            match response.status() {
                StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED => {
                    Err(response.text().await.unwrap())
                }
                _ => Ok(response),
            }
        });
        succeed(answered.await).await
    }

    async fn send(&self, method: Method, path: &str, body: &Value) -> Response {
        let request = self.client.request(method, format!("{}/{path}", self.api_url));
        let request = if body.is_null() { request } else { request.json(body) };
        request.bearer_auth(&self.token).send().await.unwrap()
    }
}

async fn succeed(response: Response) -> Response {
    let (status, url) = (response.status(), response.url().clone());
    assert!(status.is_success(), "{url} answered {status}: {:?}", response.text().await);
    response
}

fn unique_name() -> String {
    static MADE: AtomicU32 = AtomicU32::new(0);
    let time = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
    format!("test-{time}-{}-{}", std::process::id(), MADE.fetch_add(1, Ordering::Relaxed))
}
