//! The fake GitHub's JSON. It has the fields that a client of ours could want, which are few of GitHub's.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde_json::{Value, json};

use super::state::{Comment, PullRequest, State};

pub struct Answer {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Value,
}

impl Answer {
    pub fn new(status: u16, body: Value) -> Self {
        Self { status, headers: Vec::new(), body }
    }

    pub fn error(status: u16, message: &str) -> Self {
        Self::new(status, json!({"message": message}))
    }

    pub fn not_found() -> Self {
        Self::error(404, "Not Found")
    }

    pub fn invalid(reason: &str) -> Self {
        let errors = json!([{"code": "custom", "message": reason}]);
        Self::new(422, json!({"message": "Validation Failed", "errors": errors}))
    }

    pub fn with(mut self, header: &'static str, value: impl ToString) -> Self {
        self.headers.push((header, value.to_string()));
        self
    }
}

pub fn hash(text: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(text)
}

pub fn user(login: &str) -> Value {
    match login {
        "" => Value::Null,
        _ => json!({"id": hash(login) >> 24, "login": login, "gravatar_id": null}),
    }
}

pub fn pull(state: &State, pull: &PullRequest) -> Value {
    let repo = pull.upstream.as_ref().unwrap_or(&state.repo);
    let mut body = json!({
        "number": pull.number,
        "title": pull.title,
        "user": user(&pull.author),
        "state": if pull.is_open { "open" } else { "closed" },
        "draft": pull.is_draft,
        "updated_at": pull.updated_at,
        "merged_at": pull.is_merged.then_some("2026-01-02T03:04:05Z"),
        "merge_commit_sha": pull.commits.last(),
        "base": {"ref": pull.branch, "repo": {"full_name": repo}},
        "head": {"sha": pull.head},
    });
    if let Some(branch) = &pull.stack_base {
        body["stack"] = json!({"size": 2, "position": 2, "base": {"ref": branch}});
    }
    body
}

pub fn comment(state: &State, comment: &Comment) -> Value {
    let (State { site, repo, .. }, Comment { id, pull_request: number, .. }) = (state, comment);
    let list = if state.own_pull(*number).is_some() { "pull" } else { "issues" };
    json!({
        "id": id,
        "body": comment.body,
        "user": user(&comment.author),
        "html_url": format!("{site}/{repo}/{list}/{number}#issuecomment-{id}"),
        "issue_url": format!("{site}/api/v3/repos/{repo}/issues/{number}"),
        "created_at": comment.created_at,
        "updated_at": comment.updated_at,
    })
}
