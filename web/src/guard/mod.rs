//! The layer around every route: it finds out who asks, keeps out those who may not read, and refuses forged requests.
//!
//! A route is closed unless it is named here, so a new one needs nothing to be safe.

mod cookies;
mod visitor;

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{MatchedPath, Request, State};
use axum::http::header::{ACCEPT, CACHE_CONTROL, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, HeaderValue};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use bytes::Bytes;
use domain::audit::Via;
use domain::config::Readers;
use futures_util::StreamExt;
use master::actions::{BrowserKey, Credential, Purpose};
use master::{Coordinator, Error};
use url::form_urlencoded;

use crate::{api, pages};
pub use cookies::{Cookie, Jar};
pub use visitor::{Visitor, inside, way_home};

const CSRF_FIELD: &str = "csrf";
const CSRF_HEADER: &str = "x-csrf-token";
const LARGEST_FORM: u64 = 32_000;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Access {
    /// It tells nothing, or checks a signature or a worker's token itself.
    Open,
    /// For those who may not read yet. Its form is protected by a cookie of its own.
    SignIn,
    /// For those who may no longer read, too.
    SignOut,
    Closed,
}

fn access(route: &str) -> Access {
    match route {
        "/healthz"
        | "/hooks/{repository}"
        | "/api/v1/workers/{name}/connect"
        | "/api/v1/workers/{name}/builds/{id}/artifacts"
        | "/api/v1/workers/{name}/repositories/{repository}/info/refs"
        | "/api/v1/workers/{name}/repositories/{repository}/git-upload-pack" => Access::Open,
        _ if route.starts_with("/assets/") => Access::Open,
        "/sign-in" | "/sign-in/forge" | "/sign-in/callback" => Access::SignIn,
        "/sign-out" => Access::SignOut,
        _ => Access::Closed,
    }
}

pub async fn guard(
    State(coordinator): State<Arc<Coordinator>>,
    request: Request,
    next: Next,
) -> Response {
    let route = request.extensions().get::<MatchedPath>();
    let access = route.map_or(Access::Closed, |route| access(route.as_str()));
    if access == Access::Open {
        return next.run(request).await;
    }
    let (mut parts, body) = request.into_parts();
    let credential = credential(&coordinator, &parts.headers);
    let is_private = access != Access::Closed
        || !matches!(credential, Credential::None)
        || coordinator.config().server.read != Readers::Public;

    let mut response = match admit(&coordinator, access, &credential, &mut parts, body).await {
        Ok(body) => next.run(Request::from_parts(parts, body)).await,
        Err(error) => refuse(&coordinator, parts, error).await,
    };
    if is_private {
        response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("private, no-store"));
    }
    if !says(response.headers(), CONTENT_TYPE, "text/event-stream") {
        return response;
    }
    let shut_out = coordinator.until_shut_out(credential);
    response.map(|body| Body::from_stream(body.into_data_stream().take_until(shut_out)))
}

pub async fn read_form(body: Body) -> Result<Bytes, Error> {
    api::read(body, LARGEST_FORM, "a form may have").await.map_err(|_| {
        Error::Invalid(format!("The form is over {LARGEST_FORM} bytes, or did not arrive whole."))
    })
}

/// No browser adds a bearer token by itself, so a request that has one is never a forgery.
fn credential(coordinator: &Coordinator, headers: &HeaderMap) -> Credential {
    let token = api::bearer(headers).map(|token| Credential::Token(token.to_owned()));
    let session = || Jar::new(coordinator.url(), headers).get(Cookie::Session);
    token.or_else(|| session().map(Credential::Session)).unwrap_or(Credential::None)
}

/// Leaves the [`Visitor`] in `parts`, even one who is refused.
async fn admit(
    coordinator: &Coordinator,
    access: Access,
    credential: &Credential,
    parts: &mut Parts,
    body: Body,
) -> Result<Body, Error> {
    let changes = !parts.method.is_safe();
    let purpose = if changes && access == Access::Closed { Purpose::Act } else { Purpose::Read };
    let via = if parts.uri.path().starts_with("/api/") { Via::Api } else { Via::Page };
    let caller = coordinator.identify(credential, via, purpose).await?;
    let config = coordinator.config();
    let visitor = Visitor::new(caller, credential, &config, parts);
    parts.extensions.insert(visitor.clone());
    if access == Access::Closed {
        visitor.caller.check_reading(config.server.read)?;
    }
    match &visitor.session {
        Some(key) if changes && access != Access::SignIn => check_csrf(key, parts, body).await,
        _ => Ok(body),
    }
}

async fn check_csrf(session: &BrowserKey, parts: &Parts, body: Body) -> Result<Body, Error> {
    let header = parts.headers.get(CSRF_HEADER).and_then(|value| value.to_str().ok());
    if header.is_some_and(|token| session.has_csrf_token(token)) {
        return Ok(body);
    }
    let form = read_form(body).await.unwrap_or_default();
    let field = form_urlencoded::parse(&form).find(|(name, _)| name == CSRF_FIELD);
    if field.is_some_and(|(_, token)| session.has_csrf_token(&token)) {
        return Ok(form.into());
    }
    Err(Error::Forbidden(
        "The request lacks this session's CSRF token. Reload the page and try again; a script sends the header \
         `X-CSRF-Token`."
            .into(),
    ))
}

/// A person is sent to sign in or is shown a page, and a program gets the API's JSON.
async fn refuse(coordinator: &Arc<Coordinator>, parts: Parts, error: Error) -> Response {
    match error {
        _ if !says(&parts.headers, ACCEPT, "text/html") => {
            api::Refusal::from(error).into_response()
        }
        Error::Unauthorized(_) if parts.method.is_safe() => {
            Redirect::to(&Visitor::of(&parts).sign_in_link()).into_response()
        }
        _ => pages::refuse(coordinator, parts, error).await,
    }
}

fn says(headers: &HeaderMap, name: HeaderName, words: &str) -> bool {
    headers.get(name).and_then(|value| value.to_str().ok()).is_some_and(|it| it.contains(words))
}
