//! What a page knows of whoever looks at it.

use axum::http::request::Parts;
use domain::access::{Actor, Rights};
use domain::config::Config;
use domain::name::{RepositoryName, WorkerName};
use master::actions::{BrowserKey, Caller, Credential};
use url::Url;
use url::form_urlencoded::byte_serialize;

/// A sign-in carries the way back through the forge's addresses, which have limits.
const LONGEST_WAY_BACK: usize = 1_000;

/// The default is a stranger.
#[derive(Clone, Default)]
pub struct Visitor {
    pub caller: Caller,
    /// Only one that has not ended.
    pub session: Option<BrowserKey>,
    /// The configuration has a token or an OAuth application.
    pub can_sign_in: bool,
    /// The way to the home page.
    root: String,
    /// From the home page to this one, if a link can lead here.
    here: String,
}

impl Visitor {
    pub(super) fn new(caller: Caller, shown: &Credential, config: &Config, parts: &Parts) -> Self {
        let session = match shown {
            Credential::Session(key) if caller.actor().is_some() => Some(key.clone()),
            _ => None,
        };
        let address = parts.uri.path_and_query().filter(|_| parts.method.is_safe());
        Self {
            caller,
            session,
            can_sign_in: config.server.sign_in.is_some() || !config.tokens.is_empty(),
            root: way_home(parts.uri.path()),
            here: inside(address.map_or("", |address| address.as_str().trim_start_matches('/'))),
        }
    }

    pub fn of(parts: &Parts) -> Self {
        parts.extensions.get().cloned().unwrap_or_default()
    }

    /// Who is signed in.
    pub fn name(&self) -> Option<String> {
        self.session.as_ref().and(self.caller.actor()).map(Actor::label)
    }

    pub fn csrf(&self) -> String {
        self.session.as_ref().map(BrowserKey::csrf_token).unwrap_or_default()
    }

    pub fn sign_in_link(&self) -> String {
        let next: String = byte_serialize(self.here.as_bytes()).collect();
        let query = if next.is_empty() { next } else { format!("?next={next}") };
        format!("{}sign-in{query}", self.root)
    }

    pub fn may_operate(&self, repository: &Option<RepositoryName>) -> bool {
        self.may(|rights| rights.may_operate(repository.as_ref()))
    }

    pub fn may_correct(&self, repository: &RepositoryName) -> bool {
        self.may(|rights| rights.may_operate(Some(repository)))
    }

    pub fn may_manage(&self, worker: &WorkerName) -> bool {
        self.may(|rights| rights.may_manage(worker.as_str()))
    }

    pub fn may_audit(&self) -> bool {
        self.may(Rights::operates_somewhere)
    }

    /// A form works only with a session.
    fn may(&self, allows: impl Fn(&Rights) -> bool) -> bool {
        self.session.is_some() && allows(self.caller.rights())
    }
}

/// The relative address of the home page, from the page at `path`.
pub fn way_home(path: &str) -> String {
    match path.matches('/').count() {
        0 | 1 => "./".to_owned(),
        slashes => "../".repeat(slashes - 1),
    }
}

/// `next` as a way on from the home page, or nothing if a browser would take it elsewhere or back to the sign-in.
pub fn inside(next: &str) -> String {
    const HOME: &str = "http://dashboard.invalid/home/";
    let there = Url::parse(HOME).and_then(|home| home.join(next));
    let way = there.as_ref().ok().and_then(|there| there.as_str().strip_prefix(HOME));
    let is_fit = |way: &&str| {
        way.len() <= LONGEST_WAY_BACK && !way.starts_with('/') && !way.starts_with("sign-")
    };
    way.filter(is_fit).unwrap_or_default().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_way_back_never_leaves_the_dashboard() {
        assert_eq!(inside("builds/7/steps/1?line=3#L3"), "builds/7/steps/1?line=3#L3");
        assert_eq!(inside("search?q=é\r\nSet-Cookie: x"), "search?q=%C3%A9Set-Cookie:%20x");
        for outside in [
            "https://example.org/",
            "//example.org",
            "/\\example.org",
            "\\\\example.org",
            "\t//example.org",
            ".//example.org",
            "javascript:alert(1)",
            "../other",
            "builds/%2e%2e/%2E./other",
            "/other",
            "sign-in/forge",
            &"a".repeat(1_001),
        ] {
            assert_eq!(inside(outside), "", "{outside}");
        }
    }
}
