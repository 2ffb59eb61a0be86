//! Our two cookies, each of which holds a [`BrowserKey`].

use std::time::Duration;

use axum::http::header::{COOKIE, SET_COOKIE};
use axum::http::{HeaderMap, HeaderName};
use master::actions::BrowserKey;
use url::Url;

#[derive(Clone, Copy)]
pub enum Cookie {
    Session,
    /// Ties a sign-in to the browser that began it.
    SignIn,
}

pub struct Jar<'a> {
    headers: &'a HeaderMap,
    /// Other programs on the same host get no cookie of ours.
    path: String,
    is_secure: bool,
}

impl<'a> Jar<'a> {
    pub fn new(dashboard: Url, headers: &'a HeaderMap) -> Self {
        let by_proxy = headers.get("x-forwarded-proto").is_some_and(|scheme| scheme == "https");
        let is_secure = by_proxy || dashboard.scheme() == "https";
        Self { headers, path: dashboard.path().to_owned(), is_secure }
    }

    pub fn get(&self, cookie: Cookie) -> Option<BrowserKey> {
        let start = format!("{}=", self.name(cookie));
        self.headers.get_all(COOKIE).iter().find_map(|line| {
            let line = String::from_utf8_lossy(line.as_bytes());
            line.split(';')
                .find_map(|pair| BrowserKey::from_cookie(pair.trim().strip_prefix(&start)?))
        })
    }

    pub fn set(&self, cookie: Cookie, key: &BrowserKey, life: Duration) -> (HeaderName, String) {
        self.header(cookie, &key.to_cookie(), life)
    }

    pub fn remove(&self, cookie: Cookie) -> (HeaderName, String) {
        self.header(cookie, "", Duration::ZERO)
    }

    /// Lax and not Strict, or a link in a pull request's comment would arrive signed out.
    fn header(&self, cookie: Cookie, value: &str, life: Duration) -> (HeaderName, String) {
        let (name, path, seconds) = (self.name(cookie), &self.path, life.as_secs());
        let secure = if self.is_secure { "; Secure" } else { "" };
        let rules = format!("Path={path}; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}");
        (SET_COOKIE, format!("{name}={value}; {rules}"))
    }

    /// With these prefixes a browser lets no page on plain HTTP set the cookie, and with the first no other host.
    fn name(&self, cookie: Cookie) -> String {
        let prefix = match (self.is_secure, self.path.as_str()) {
            (true, "/") => "__Host-",
            (true, _) => "__Secure-",
            (false, _) => "",
        };
        match cookie {
            Cookie::Session => format!("{prefix}buildwright-session"),
            Cookie::SignIn => format!("{prefix}buildwright-sign-in"),
        }
    }
}
