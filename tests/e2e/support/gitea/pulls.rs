//! What contributors do on the real Gitea.

use reqwest::Method;
use serde_json::{Value, json};

use super::{Gitea, succeed};
use crate::support::api::{eventually, items, text};

/// An account with no rights on the repository, and its fork.
pub struct Contributor {
    pub login: String,
    /// With credentials.
    pub push_url: String,
}

impl Gitea {
    /// Replaces any other. `content_type` is `json` or `form`.
    pub async fn set_webhook(&self, url: &str, secret: &str, content_type: &str) {
        for old in items(&self.get("hooks").await) {
            let path = format!("repos/{}/hooks/{}", self.repo, old["id"]);
            succeed(self.send(Method::DELETE, &path, &json!({})).await).await;
        }
        let events = ["push", "delete", "pull_request", "pull_request_comment"];
        let config = json!({"url": url, "secret": secret, "content_type": content_type});
        let hook = json!({"type": "gitea", "active": true, "events": events, "config": config});
        succeed(self.send(Method::POST, &format!("repos/{}/hooks", self.repo), &hook).await).await;
    }

    pub async fn contributor(&self) -> Contributor {
        let login = self.account().await;
        self.act_as(&login, Method::POST, "forks", json!({})).await;
        let owner = self.repo.split_once('/').unwrap().0;
        let push_url = self.push_url.replace(&format!("/{owner}/"), &format!("/{login}/"));
        Contributor { login, push_url }
    }

    /// Opens a pull request into `main` from a branch of their fork, and gives its number.
    pub async fn open_as(&self, login: &str, branch: &str) -> i64 {
        let opening = json!({"head": format!("{login}:{branch}"), "base": "main", "title": branch});
        self.act_as(login, Method::POST, "pulls", opening).await["number"].as_i64().unwrap()
    }

    pub async fn close_as(&self, login: &str, number: i64) {
        let closing = json!({"state": "closed"});
        self.act_as(login, Method::PATCH, &format!("pulls/{number}"), closing).await;
    }

    /// Comments, and waits for the reaction.
    pub async fn command_as(&self, login: &str, number: i64, body: &str) -> String {
        let path = format!("issues/{number}/comments");
        let comment = self.act_as(login, Method::POST, &path, json!({"body": body})).await;
        let path = format!("issues/comments/{}/reactions", comment["id"]);
        eventually("a reaction", async || {
            let reactions = self.get(&path).await;
            reactions[0]["content"].as_str().map(str::to_owned).ok_or(reactions.to_string())
        })
        .await
    }

    /// Waits until the newest status of this context is in this state and says `words`.
    pub async fn status_becomes(&self, commit: &str, context: &str, state: &str, words: &str) {
        eventually(state, async || {
            let all = self.get(&format!("commits/{commit}/statuses?limit=50")).await;
            let ours = items(&all).iter().filter(|status| status["context"] == context);
            let newest = ours.max_by_key(|status| status["id"].as_i64());
            let is = |it: &Value| it["status"] == state && text(&it["description"]).contains(words);
            newest.is_some_and(is).then_some(()).ok_or(all.to_string())
        })
        .await;
    }

    /// Gitea takes in a push in the background, and until then knows nothing of its branch.
    async fn act_as(&self, login: &str, method: Method, path: &str, body: Value) -> Value {
        let url = format!("{}/repos/{}/{path}", self.api_url, self.repo);
        eventually(path, async || {
            let request = self.client.request(method.clone(), &url).header("sudo", login);
            let response = request.bearer_auth(&self.token).json(&body).send().await.unwrap();
            match response.status().is_success() {
                true => Ok(response.json().await.unwrap()),
                false => Err(response.text().await.unwrap()),
            }
        })
        .await
    }
}
