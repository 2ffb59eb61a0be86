//! Reads the parts of a request, and refuses a bad one in the API's own form.
//!
//! axum runs a handler's extractors in order, so each handler names its role first.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{self, Bytes, HttpBody};
use axum::extract::{self, FromRequest, FromRequestParts, Request};
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use http_body_util::LengthLimitError;
use master::{Coordinator, actions};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::Refusal;
use crate::guard::Visitor;

const BODY_WITHIN: Duration = Duration::from_secs(30);

pub struct Operator(pub actions::Operator);
/// Of the worker in the path, whose name comes second.
pub struct Keeper(pub actions::Keeper, pub String);
pub struct Admin(pub actions::Admin);
pub struct Path<T>(pub T);
/// A parameter that is empty counts as left out.
pub struct Query<T>(pub T);
/// A JSON body, whatever its `Content-Type` says: `curl -d` calls it a form.
pub struct Body<T>(pub T);
/// A JSON object. No body at all, or `null`, gives the default.
pub struct OptionalBody<T>(pub T);

pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) =
        str::from_utf8(headers.get(AUTHORIZATION)?.as_bytes()).ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

impl<S: Sync> FromRequestParts<S> for Operator {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Refusal> {
        Ok(Self(Visitor::of(parts).caller.operator()?))
    }
}

impl<S: Send + Sync> FromRequestParts<S> for Keeper {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Refusal> {
        let path = Path::<String>::from_request_parts(parts, state).await;
        let name = path.map(|Path(name)| name).unwrap_or_default();
        Ok(Self(Visitor::of(parts).caller.keeper(&name)?, name))
    }
}

impl<S: Sync> FromRequestParts<S> for Admin {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Refusal> {
        Ok(Self(Visitor::of(parts).caller.admin()?))
    }
}

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Refusal> {
        let unknown = |error| {
            Refusal::new(
                StatusCode::NOT_FOUND,
                format!("There is nothing at this address. {error}."),
            )
        };
        Ok(Self(extract::Path::from_request_parts(parts, state).await.map_err(unknown)?.0))
    }
}

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Refusal> {
        let invalid = |error| {
            Refusal::new(
                StatusCode::BAD_REQUEST,
                format!(
                    "The query `{}` is not valid: {error}.",
                    parts.uri.query().unwrap_or_default()
                ),
            )
        };
        let given = without_empty(parts.uri.query().unwrap_or_default());
        serde_urlencoded::from_str(&given).map(Self).map_err(invalid)
    }
}

impl<T: DeserializeOwned> FromRequest<Arc<Coordinator>> for Body<T> {
    type Rejection = Refusal;

    async fn from_request(
        request: Request,
        coordinator: &Arc<Coordinator>,
    ) -> Result<Self, Refusal> {
        serde_json::from_slice(&read_json(request, coordinator).await?).map(Self).map_err(bad_json)
    }
}

impl<T: DeserializeOwned + Default> FromRequest<Arc<Coordinator>> for OptionalBody<T> {
    type Rejection = Refusal;

    async fn from_request(
        request: Request,
        coordinator: &Arc<Coordinator>,
    ) -> Result<Self, Refusal> {
        let object: Option<Map<String, Value>> =
            match read_json(request, coordinator).await?.trim_ascii() {
                [] => None,
                json => serde_json::from_slice(json).map_err(bad_json)?,
            };
        let given = object.map(|object| serde_json::from_value(object.into())).transpose();
        Ok(Self(given.map_err(bad_json)?.unwrap_or_default()))
    }
}

fn without_empty(query: &str) -> String {
    let is_given = |pair: &&str| !matches!(pair.split_once('='), Some((_, "")));
    Vec::from_iter(query.split('&').filter(is_given)).join("&")
}

async fn read_json(request: Request, coordinator: &Coordinator) -> Result<Bytes, Refusal> {
    let limit = coordinator.config().server.limits.request_size;
    let bytes = read(request.into_body(), limit, "server.limits.request_size allows").await?;
    // PowerShell and Notepad put a byte order mark before a file's JSON.
    Ok(bytes.slice_ref(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes)))
}

fn bad_json(error: serde_json::Error) -> Refusal {
    Refusal::new(StatusCode::BAD_REQUEST, format!("The body is not the JSON expected: {error}."))
}

/// `whose_limit` ends the sentence "The body is over N bytes, all that".
pub async fn read(body: body::Body, limit: u64, whose_limit: &str) -> Result<Bytes, Refusal> {
    let too_large = || {
        let sentence = format!("The body is over {limit} bytes, all that {whose_limit}.");
        Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, sentence)
    };
    if body.size_hint().lower() > limit {
        return Err(too_large());
    }
    let read = body::to_bytes(body, limit.try_into().unwrap_or(usize::MAX));
    let read = tokio::time::timeout(BODY_WITHIN, read).await.map_err(|_| {
        Refusal::new(StatusCode::REQUEST_TIMEOUT, "The body took too long to arrive.")
    })?;
    read.map_err(|error| match error.into_inner() {
        error if error.is::<LengthLimitError>() => too_large(),
        error => Refusal::new(StatusCode::BAD_REQUEST, format!("The body was cut short: {error}.")),
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_value_that_ends_in_an_equals_sign_is_not_empty() {
        assert_eq!(super::without_empty("limit=&q=operator=&cursor="), "q=operator=");
    }
}
