//! The fake GitHub's OAuth web flow, for one application.

use std::collections::HashMap;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde_json::json;
use sha2::{Digest, Sha256};
use url::Url;

use super::routes::Request;
use super::{GitHub, answers};

impl GitHub {
    pub const CLIENT_ID: &str = "Ov23liFake";
    pub const CLIENT_SECRET: &str = "the client's secret";
}

#[derive(Default)]
pub struct Grants {
    made: usize,
    /// By code, until it is used.
    waiting: HashMap<String, Grant>,
    /// Logins, by token.
    people: HashMap<String, String>,
}

struct Grant {
    login: String,
    callback: String,
    challenge: String,
}

pub fn concerns(request: &Request) -> bool {
    request.uri.path().starts_with("/login/oauth/") || request.bearer().starts_with("gho_")
}

pub fn serve(grants: &mut Grants, request: &Request) -> Response {
    let response = match (request.method.as_str(), request.uri.path()) {
        ("GET", "/login/oauth/authorize") => authorize(grants, request),
        ("POST", "/login/oauth/access_token") => Some(exchange(grants, request)),
        ("GET", "/api/v3/user") => {
            let login = grants.people.get(request.bearer());
            login.map(|login| Json(answers::user(login)).into_response())
        }
        _ => None,
    };
    response.unwrap_or_else(|| StatusCode::NOT_FOUND.into_response())
}

/// Whoever `login` names is signed in, and consents.
fn authorize(grants: &mut Grants, request: &Request) -> Option<Response> {
    request.query("client_id").filter(|id| id == GitHub::CLIENT_ID)?;
    request.query("code_challenge_method").filter(|method| method == "S256")?;
    let (login, callback) = (request.query("login")?, request.query("redirect_uri")?);
    grants.made += 1;
    let code = format!("code{}", grants.made);
    let answer = [("code", code.clone()), ("state", request.query("state")?)];
    let back = Url::parse_with_params(&callback, answer).ok()?;
    grants
        .waiting
        .insert(code, Grant { login, callback, challenge: request.query("code_challenge")? });
    Some(Redirect::to(back.as_str()).into_response())
}

/// A refusal has the status 200 too.
fn exchange(grants: &mut Grants, request: &Request) -> Response {
    let sent = request.json();
    let field = |name: &str| sent[name].as_str().unwrap_or_default();
    let challenge = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(field("code_verifier")));
    let is_client =
        [field("client_id"), field("client_secret")] == [GitHub::CLIENT_ID, GitHub::CLIENT_SECRET];
    let (name, value) = match grants.waiting.remove(field("code")) {
        _ if !is_client => ("error", "incorrect_client_credentials".to_owned()),
        Some(grant) if grant.callback != field("redirect_uri") => {
            ("error", "redirect_uri_mismatch".to_owned())
        }
        Some(grant) if grant.challenge == challenge => {
            let token = format!("gho_{}", grants.people.len());
            grants.people.insert(token.clone(), grant.login);
            ("access_token", token)
        }
        _ => ("error", "bad_verification_code".to_owned()),
    };
    match request.header("accept") {
        Some("application/json") => Json(json!({ name: value })).into_response(),
        _ => format!("{name}={value}").into_response(),
    }
}
