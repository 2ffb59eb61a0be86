//! The fake GitHub's routes, after its REST API of version 2022-11-28.

use axum::body::Bytes;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{AppendHeaders, Html, IntoResponse, Response};
use axum::{Json, Router};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::watch;
use url::form_urlencoded;

use super::answers::{self, Answer};
use super::state::{APP, PullRequest, State};
use super::{access, git, oauth, writes};

const API: &str = "/api/v3/";
const REPOSITORY_ID: &str = "4242";

pub struct Request {
    pub method: Method,
    pub uri: Uri,
    headers: HeaderMap,
    pub body: Bytes,
}

pub fn router(state: watch::Sender<State>) -> Router {
    // In a task of its own, a request is carried out even if its client has gone.
    Router::new().fallback(move |method, uri, headers, body| async move {
        tokio::spawn(receive(state, Request { method, uri, headers, body })).await.unwrap()
    })
}

async fn receive(state: watch::Sender<State>, request: Request) -> Response {
    if oauth::concerns(&request) {
        let mut response = Response::default();
        state.send_modify(|state| response = oauth::serve(&mut state.oauth, &request));
        return response;
    }
    if !request.uri.path().starts_with(API) {
        return git::serve(&state.borrow(), &request);
    }
    let mut delay = None;
    if request.method == Method::POST && request.uri.path().ends_with("/comments") {
        state.send_modify(|state| delay = state.delay.take());
    }
    if let Some(delay) = delay {
        tokio::time::sleep(delay).await;
    }
    let mut response = Response::default();
    state.send_modify(|state| {
        response = respond(state, &request);
        state.requests += 1;
        state.tried_writes += usize::from(request.method != Method::GET);
        state.paid_requests += usize::from(response.status() != StatusCode::NOT_MODIFIED);
    });
    response
}

fn respond(state: &mut State, request: &Request) -> Response {
    if state.outage {
        return (StatusCode::SERVICE_UNAVAILABLE, Html("<h1>Unicorn!</h1>")).into_response();
    }
    let mut answer = route(state, request);
    if request.method == Method::GET && answer.status == 200 {
        let etag = format!(r#"W/"{:x}""#, answers::hash(&answer.body.to_string()));
        if request.header("if-none-match") == Some(&etag) {
            return (StatusCode::NOT_MODIFIED, [("etag", etag)]).into_response();
        }
        answer = answer.with("etag", etag);
    }
    let Answer { status, headers, body } = answer;
    let exchange = json!({
        "method": request.method.as_str(),
        "address": request.uri.to_string().replacen(API, "/", 1),
        "sent": request.json(),
        "status": status,
        "answer": body,
    });
    state.exchanges.insert(format!("{} {} {status}", request.method, request.uri), exchange);
    (StatusCode::from_u16(status).unwrap(), AppendHeaders(headers), Json(body)).into_response()
}

fn route(state: &mut State, request: &Request) -> Answer {
    if request.header("user-agent").is_none() {
        return Answer::error(403, "Request forbidden by administrative rules.");
    }
    if request.header("x-github-api-version") != Some("2022-11-28") {
        return Answer::error(400, "This fake has only the API version 2022-11-28");
    }
    let path: Vec<&str> = request.uri.path()[API.len()..].split('/').collect();
    if let Some(answer) = access::as_app(state, request, &path) {
        return answer;
    }
    let Some(caller) = access::holder(state, request.bearer()) else {
        return Answer::error(401, "Bad credentials");
    };
    if let Some(answer) = access::rate_limited(state, request) {
        return answer;
    }
    match path.as_slice() {
        ["user"] if caller == APP => Answer::error(403, "Resource not accessible by integration"),
        ["user"] => Answer::new(200, answers::user(caller)),
        ["repositories", REPOSITORY_ID, rest @ ..] => in_repo(state, request, caller, rest),
        ["repos", owner, name, rest @ ..] => match format!("{owner}/{name}") {
            repo if repo.eq_ignore_ascii_case(&state.repo) => in_repo(state, request, caller, rest),
            repo if repo == state.first_repo => moved(state, request, rest),
            _ => Answer::not_found(),
        },
        _ => Answer::not_found(),
    }
}

fn moved(state: &State, request: &Request, rest: &[&str]) -> Answer {
    let path = [&["repositories", REPOSITORY_ID], rest].concat().join("/");
    let location = format!("{}{API}{path}?{}", state.site, request.uri.query().unwrap_or_default());
    let status = if request.method == Method::GET { 301 } else { 307 };
    Answer::error(status, "Moved Permanently").with("location", location)
}

fn in_repo(state: &mut State, request: &Request, caller: &str, path: &[&str]) -> Answer {
    let number = |text: &str| text.parse().unwrap_or(0);
    match (request.method.as_str(), path) {
        ("GET", []) => Answer::new(200, json!({"full_name": state.repo})),
        ("GET", ["pulls"]) => page(state, request, listed_pulls(state, request), answers::pull),
        ("GET", ["pulls", it]) => match state.own_pull(number(it)) {
            Some(pull) => Answer::new(200, answers::pull(state, pull)),
            None => Answer::not_found(),
        },
        ("GET", ["commits", commit, "pulls"]) => {
            let has_commit = |pull: &&PullRequest| pull.commits.iter().any(|its| its == commit);
            let pulls = state.pull_requests.values().filter(has_commit);
            page(state, request, pulls.collect(), answers::pull)
        }
        ("GET", ["collaborators", login, "permission"]) => {
            let login = percent_encoding::percent_decode_str(login).decode_utf8_lossy();
            let writes = state.writers.iter().any(|writer| writer.eq_ignore_ascii_case(&login));
            Answer::new(200, json!({"permission": if writes { "write" } else { "read" }}))
        }
        ("GET", ["issues", "comments"]) => {
            let since: Option<Timestamp> = request.query("since").map(|it| it.parse().unwrap());
            let recent = state.comments.iter().filter(|it| Some(it.updated_at) >= since);
            page(state, request, recent.collect(), answers::comment)
        }
        (_, ["issues", it, "comments"]) if state.own_pull(number(it)).is_none() => {
            Answer::not_found()
        }
        ("GET", ["issues", it, "comments"]) => {
            page(state, request, state.comments_on(number(it)).collect(), answers::comment)
        }
        ("POST", ["issues", it, "comments"]) => {
            writes::create_comment(state, caller, number(it), &request.json())
        }
        ("PATCH", ["issues", "comments", id]) => {
            writes::edit_comment(state, number(id), &request.json())
        }
        ("POST", ["issues", "comments", id, "reactions"]) => {
            writes::react(state, number(id), &request.json())
        }
        ("POST", ["statuses", commit]) => writes::create_status(state, commit, &request.json()),
        _ => Answer::not_found(),
    }
}

fn listed_pulls<'a>(state: &'a State, request: &Request) -> Vec<&'a PullRequest> {
    let wanted = request.query("state").unwrap_or_else(|| "open".to_owned());
    let is_wanted = |pull: &&PullRequest| wanted == "all" || pull.is_open == (wanted == "open");
    let mut pulls: Vec<_> = state.own_pulls().filter(is_wanted).collect();
    let by_update = request.query("sort").is_some_and(|sort| sort == "updated");
    if by_update {
        pulls.sort_by_key(|pull| pull.updated_at);
    }
    if request.query("direction").map_or(!by_update, |direction| direction == "desc") {
        pulls.reverse();
    }
    pulls
}

fn page<T>(
    state: &State,
    request: &Request,
    items: Vec<&T>,
    show: fn(&State, &T) -> Value,
) -> Answer {
    let query = |key| request.query(key).map(|value| value.parse::<usize>().unwrap());
    let (size, number) = (query("per_page").unwrap_or(30).min(100), query("page").unwrap_or(1));
    let shown = items.iter().skip((number - 1) * size).take(size).map(|item| show(state, item));
    let answer = Answer::new(200, shown.collect());
    if items.len() <= number * size {
        return answer;
    }
    let mut next = form_urlencoded::Serializer::new(String::new());
    next.extend_pairs(request.pairs().filter(|(key, _)| key != "page"));
    let next =
        format!("{}{}?{}&page={}", state.site, request.uri.path(), next.finish(), number + 1);
    answer.with("link", format!(r#"<{next}>; rel="next""#))
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn bearer(&self) -> &str {
        self.header("authorization").and_then(|it| it.strip_prefix("Bearer ")).unwrap_or_default()
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    fn pairs(&self) -> form_urlencoded::Parse<'_> {
        form_urlencoded::parse(self.uri.query().unwrap_or_default().as_bytes())
    }

    pub fn query(&self, wanted: &str) -> Option<String> {
        self.pairs().find(|(key, _)| key == wanted).map(|(_, value)| value.into_owned())
    }
}
