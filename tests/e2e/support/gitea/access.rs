//! Who may do what on the real Gitea.

use reqwest::Method;
use serde_json::{Value, json};

use super::{Gitea, succeed, unique_name};

pub const PASSWORD: &str = "a throwaway password";

impl Gitea {
    /// A new one. Gives its login.
    pub(super) async fn account(&self) -> String {
        let login = unique_name();
        let account = json!({
            "username": login,
            "email": format!("{login}@example.invalid"),
            "password": PASSWORD,
            "must_change_password": false,
        });
        succeed(self.send(Method::POST, "admin/users", &account).await).await;
        login
    }

    /// A new account that may `read`, `write` or `admin`. Gives its login.
    pub async fn collaborator(&self, permission: &str) -> String {
        let login = self.account().await;
        self.permit(&login, permission).await;
        login
    }

    pub async fn give_write_access(&self, login: &str) {
        self.permit(login, "write").await;
    }

    async fn permit(&self, login: &str, permission: &str) {
        let path = format!("repos/{}/collaborators/{login}", self.repo);
        succeed(self.send(Method::PUT, &path, &json!({"permission": permission})).await).await;
    }

    /// The token of a new collaborator, with no more than the scopes that docs/forges.md asks for.
    pub async fn bot_token(&self, permission: &str) -> String {
        let login = self.collaborator(permission).await;
        let token_options =
            json!({"name": "ci", "scopes": ["write:repository", "write:issue", "read:user"]});
        let request = self.client.post(format!("{}/users/{login}/tokens", self.api_url));
        let made =
            request.basic_auth(login, Some(PASSWORD)).json(&token_options).send().await.unwrap();
        let made: Value = succeed(made).await.json().await.unwrap();
        made["sha1"].as_str().unwrap().to_owned()
    }

    pub async fn remove_collaborator(&self, login: &str) {
        let path = format!("repos/{}/collaborators/{login}", self.repo);
        succeed(self.send(Method::DELETE, &path, &Value::Null).await).await;
    }

    /// Registers an OAuth application, and gives its client ID and secret.
    pub async fn oauth_application(&self, callback: &str) -> [String; 2] {
        let wanted = json!({"name": unique_name(), "confidential_client": true, "redirect_uris": [callback]});
        let made = self.send(Method::POST, "user/applications/oauth2", &wanted).await;
        let made: Value = succeed(made).await.json().await.unwrap();
        ["client_id", "client_secret"].map(|field| made[field].as_str().unwrap().to_owned())
    }

    pub async fn make_private(&self) {
        let path = format!("repos/{}", self.repo);
        succeed(self.send(Method::PATCH, &path, &json!({"private": true})).await).await;
    }

    /// Gives the repository to a new organization, in which `reader` is on a team that can only read it.
    pub async fn move_to_organization(&mut self, reader: &str) {
        let owner = unique_name();
        let ask =
            async |method, path: String, body| succeed(self.send(method, &path, &body).await).await;
        ask(Method::POST, "orgs".to_owned(), json!({"username": owner})).await;
        ask(Method::POST, format!("repos/{}/transfer", self.repo), json!({"new_owner": owner}))
            .await;
        let team = json!({
            "name": "readers",
            "permission": "read",
            "includes_all_repositories": true,
            "units": ["repo.code", "repo.pulls"],
        });
        let team: Value =
            ask(Method::POST, format!("orgs/{owner}/teams"), team).await.json().await.unwrap();
        ask(Method::PUT, format!("teams/{}/members/{reader}", team["id"]), Value::Null).await;
        self.repo = format!("{owner}/{}", self.repo.split_once('/').unwrap().1);
    }

    /// As the repository's owner. Gives its id.
    pub async fn comment(&self, pull_request: i64, body: &str) -> i64 {
        let path = format!("repos/{}/issues/{pull_request}/comments", self.repo);
        let posted = succeed(self.send(Method::POST, &path, &json!({"body": body})).await).await;
        posted.json::<Value>().await.unwrap()["id"].as_i64().unwrap()
    }
}
