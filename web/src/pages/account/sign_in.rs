//! `/sign-in` and `/sign-out`.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use askama::Template;
use axum::body::Body;
use axum::extract::{ConnectInfo, Query};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use domain::config::{ForgeKind, Readers};
use master::actions::BrowserKey;
use master::{Coordinator, Error};
use serde::Deserialize;
use url::form_urlencoded::byte_serialize;

use super::{fields, go_to};
use crate::error;
use crate::guard::{Cookie, Jar, inside};
use crate::pages::{Frame, Problem, State, render};

/// How long the page may stand open before its form needs a reload.
const FORM_LIFE: Duration = Duration::from_hours(24);

#[derive(Template)]
#[template(path = "sign_in.html")]
struct Page {
    frame: Frame,
    /// The forge's name, and the link that begins a sign-in there.
    forge: Option<(&'static str, String)>,
    takes_tokens: bool,
    is_private: bool,
    csrf: String,
    next: String,
    /// Why the last attempt failed.
    failure: Option<String>,
}

/// Those of all these routes, in their queries and their form.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    next: String,
    token: String,
    csrf: String,
    code: String,
    state: String,
}

/// One request to these routes.
struct Visit<'a> {
    frame: Frame,
    coordinator: &'a Coordinator,
    jar: Jar<'a>,
}

type Outcome = Result<Response, Problem>;

pub async fn page(frame: Frame, coordinator: State, parts: Parts) -> Outcome {
    Visit::new(frame, &coordinator, &parts).offer(&query(&parts).next, None)
}

pub async fn with_token(frame: Frame, coordinator: State, parts: Parts, body: Body) -> Outcome {
    let (visit, form) = (Visit::new(frame, &coordinator, &parts), fields::<Fields>(body).await?);
    let session = match visit.jar.get(Cookie::SignIn) {
        Some(key) if key.has_csrf_token(&form.csrf) => {
            coordinator.sign_in_with_token(client(&parts), &form.token).await
        }
        _ => Err(visit.not_begun_here()),
    };
    match session {
        Ok(session) => visit.enter(&session, &form.next).await,
        Err(error) => visit.offer(&form.next, Some(error)),
    }
}

pub async fn to_forge(frame: Frame, coordinator: State, parts: Parts) -> Outcome {
    let visit = Visit::new(frame, &coordinator, &parts);
    let key = visit.browser_key()?;
    let consent = coordinator.begin_sign_in(&key, &inside(&query(&parts).next))?;
    let cookie = [visit.jar.set(Cookie::SignIn, &key, FORM_LIFE)];
    Ok((cookie, Redirect::to(consent.as_str())).into_response())
}

pub async fn from_forge(frame: Frame, coordinator: State, parts: Parts) -> Outcome {
    let visit = Visit::new(frame, &coordinator, &parts);
    let Fields { code, state, .. } = query(&parts);
    let session = match visit.jar.get(Cookie::SignIn) {
        None => Err(visit.not_begun_here()),
        // The address may give a reason, but anybody can write one.
        Some(_) if code.is_empty() => Err(Error::Unauthorized(
            "The forge did not sign you in. Either you declined, or it refuses our application."
                .into(),
        )),
        Some(key) => coordinator.finish_sign_in(client(&parts), &key, &state, &code).await,
    };
    match session {
        Ok((session, next)) => visit.enter(&session, &next).await,
        Err(error) => visit.offer("", Some(error)),
    }
}

pub async fn out(frame: Frame, coordinator: State, parts: Parts) -> Outcome {
    let visit = Visit::new(frame, &coordinator, &parts);
    // Without one this may be another site's request, which must not remove the cookie either.
    let cookie = visit.end_session().await?.then(|| [visit.jar.remove(Cookie::Session)]);
    Ok((cookie, go_to(&visit.frame, "")).into_response())
}

impl<'a> Visit<'a> {
    fn new(frame: Frame, coordinator: &'a Coordinator, parts: &'a Parts) -> Self {
        Self { frame, coordinator, jar: Jar::new(coordinator.url(), &parts.headers) }
    }

    /// Several tabs share one.
    fn browser_key(&self) -> Result<BrowserKey, Error> {
        self.jar.get(Cookie::SignIn).map_or_else(BrowserKey::random, Ok)
    }

    /// The page with the ways to sign in.
    fn offer(self, next: &str, failure: Option<Error>) -> Outcome {
        let (config, key, next) = (self.coordinator.config(), self.browser_key()?, inside(next));
        let encoded: String = byte_serialize(next.as_bytes()).collect();
        let forge = config.server.sign_in.as_ref().and_then(|sign_in| {
            let name = match config.repositories.get(&sign_in.repository)?.forge.as_ref()?.kind {
                ForgeKind::GitHub => "GitHub",
                ForgeKind::Gitea => "Gitea",
            };
            Some((name, format!("{}sign-in/forge?next={encoded}", self.frame.root)))
        });
        let page = render(&Page {
            frame: self.frame,
            forge,
            takes_tokens: !config.tokens.is_empty(),
            is_private: config.server.read != Readers::Public,
            csrf: key.csrf_token(),
            next,
            failure: failure.as_ref().map(error::sentence),
        })?;
        let status = failure.as_ref().map_or(StatusCode::OK, error::status);
        Ok((status, [self.jar.set(Cookie::SignIn, &key, FORM_LIFE)], page).into_response())
    }

    async fn enter(self, session: &BrowserKey, next: &str) -> Outcome {
        self.end_session().await?;
        let life = self.coordinator.config().server.session_lifetime;
        let cookies =
            [self.jar.set(Cookie::Session, session, life), self.jar.remove(Cookie::SignIn)];
        Ok((AppendHeaders(cookies), go_to(&self.frame, &inside(next))).into_response())
    }

    /// Tells whether there was one.
    async fn end_session(&self) -> Result<bool, Error> {
        let Some(session) = &self.frame.visitor.session else { return Ok(false) };
        self.coordinator.sign_out(&self.frame.visitor.caller, session).await.map(|()| true)
    }

    fn not_begun_here(&self) -> Error {
        Error::Forbidden(format!(
            "This sign-in did not begin in this browser. Try again at `{}sign-in`, with cookies allowed.",
            self.coordinator.url()
        ))
    }
}

fn query(parts: &Parts) -> Fields {
    Query::try_from_uri(&parts.uri).map(|Query(fields)| fields).unwrap_or_default()
}

fn client(parts: &Parts) -> IpAddr {
    let peer = parts.extensions.get::<ConnectInfo<SocketAddr>>();
    behind(peer.map_or(Ipv4Addr::UNSPECIFIED.into(), |peer| peer.0.ip()), &parts.headers)
}

/// A peer on our own network is taken for a proxy, which names its client last in `X-Forwarded-For`.
fn behind(peer: IpAddr, headers: &HeaderMap) -> IpAddr {
    let is_near = match peer.to_canonical() {
        IpAddr::V4(peer) => peer.is_loopback() || peer.is_private(),
        IpAddr::V6(peer) => peer.is_loopback() || peer.is_unique_local(),
    };
    let last = headers.get_all("x-forwarded-for").iter().next_back().filter(|_| is_near);
    let named = last.and_then(|list| list.to_str().ok()?.rsplit(',').next()?.trim().parse().ok());
    named.unwrap_or(peer)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_proxy_is_believed_about_its_client() {
        let mut headers = HeaderMap::new();
        headers.insert("x-forwarded-for", "192.0.2.1, 192.0.2.2".parse().unwrap());
        let client = |peer: &str| behind(peer.parse().unwrap(), &headers).to_string();
        assert_eq!([client("127.0.0.1"), client("10.0.0.1")], ["192.0.2.2"; 2]);
        assert_eq!(client("198.51.100.7"), "198.51.100.7");
    }
}
