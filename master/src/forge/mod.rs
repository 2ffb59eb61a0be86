//! GitHub and Gitea.

mod access;
mod api;
mod app;
mod comments;
mod credential;
mod limits;
mod lists;
mod oauth;
mod pulls;
mod reply;
mod statuses;
mod transport;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use domain::config::{self, Config};
use domain::name::RepositoryName;
use parking_lot::Mutex;

use self::api::Api;
pub use self::comments::{Comment, CommentId};
pub(crate) use self::credential::User;
use self::limits::{Budget, Limits};
use self::lists::Remembered;
pub(crate) use self::oauth::Handshake;
use self::transport::Transport;

/// A client for one repository. Its methods are in the modules of their subjects.
pub struct Forge {
    api: Api,
    /// To its site, as opposed to its API.
    web: Transport,
    open_pulls: Remembered<pulls::Listed>,
    recent_pulls: Remembered<pulls::Listed>,
    recent_comments: comments::Recent,
}

/// The clients that all loops share.
#[derive(Default)]
pub struct Forges(Mutex<HashMap<RepositoryName, Arc<Forge>>>);

#[derive(Debug, thiserror::Error)]
pub enum ForgeError {
    /// Worth another try: an outage, a timeout, a token that is missing or has expired. The call may have written.
    #[error("{0}")]
    Unavailable(String),
    /// No call is made for this long.
    #[error("the forge's rate limit is reached")]
    RateLimited(Duration),
    /// Asking again would not help: the pull request is locked, say.
    #[error("{0}")]
    Refused(String),
}

impl Forge {
    /// Contacts nothing and reads no secret yet.
    pub fn new(config: config::Forge) -> Self {
        Self::within(config, Arc::default())
    }

    fn within(config: config::Forge, limits: Arc<Limits>) -> Self {
        Self {
            web: Transport::new(&domain::report::site_url(&config), Arc::default()),
            api: Api::new(config, limits),
            open_pulls: Remembered::default(),
            recent_pulls: Remembered::default(),
            recent_comments: comments::Recent::default(),
        }
    }

    /// The repository's page, which no other repository has.
    pub(crate) fn address(&self) -> String {
        format!("{}{}", self.site(), self.api.config.repo)
    }

    pub(crate) fn budget(&self) -> Budget {
        self.api.transport.limits.budget()
    }

    /// Waits until a write would go out at once, so that what to write can be chosen as late as possible.
    pub async fn ready_to_write(&self) {
        self.api.transport.limits.ready_to_write().await;
    }
}

impl Forges {
    /// The client for the repository's forge as `config` has it.
    pub fn get(&self, config: &Config, repository: &RepositoryName) -> Option<Arc<Forge>> {
        let wanted = config.forge_of(repository)?;
        let mut clients = self.0.lock();
        if let Some(client) = clients.get(repository).filter(|it| it.api.config == *wanted) {
            return Some(client.clone());
        }
        let sibling = clients.values().find(|it| limits::are_shared(&it.api.config, wanted));
        let limits = sibling.map(|it| it.api.transport.limits.clone()).unwrap_or_default();
        let client = Arc::new(Forge::within(wanted.clone(), limits));
        clients.insert(repository.clone(), client.clone());
        Some(client)
    }
}
