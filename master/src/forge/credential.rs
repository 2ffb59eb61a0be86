//! The token to use now, and whose it is.

use domain::config::{Credential, Secret};
use domain::pull::PullRequestNumber;
use domain::report;
use serde::Deserialize;
use tokio::sync::Mutex;
use url::Url;

use super::ForgeError::Unavailable;
use super::api::Api;
use super::app::{App, Installation};
use super::{Forge, ForgeError};
use crate::secret;

#[derive(Default)]
pub struct Session {
    /// Locked while a token is minted, so that several callers get the same one.
    installation: Mutex<Option<Installation>>,
    /// The token that we last asked about, and its user's id.
    user: Mutex<Option<(String, i64)>>,
}

#[derive(Clone, Deserialize)]
pub struct User {
    pub id: i64,
    #[serde(default)]
    pub login: String,
}

/// Who the forge says wrote our comments.
pub enum Identity {
    User {
        id: i64,
    },
    /// No person can have such a login, which ends in `[bot]`.
    App {
        login: String,
    },
}

impl Identity {
    pub fn is(&self, user: Option<&User>) -> bool {
        user.is_some_and(|user| match self {
            Self::User { id } => user.id == *id,
            Self::App { login } => user.login.eq_ignore_ascii_case(login),
        })
    }
}

impl Session {
    /// Forgets an App's token that the forge no longer takes, and tells whether another can be had.
    pub async fn discard(&self, token: &str) -> bool {
        let mut installation = self.installation.lock().await;
        let is_app = installation.is_some();
        installation.take_if(|it| it.token == token);
        is_app
    }
}

impl Forge {
    /// The password for fetching `url`, if that is on the forge's own site and names no user.
    pub async fn git_token(&self, url: &Url) -> Result<Option<String>, ForgeError> {
        let site = report::pull_request_url(&self.api.config, PullRequestNumber(1)).origin();
        if url.origin() != site || !url.username().is_empty() || url.password().is_some() {
            return Ok(None);
        }
        self.api.token().await.map(Some)
    }
}

impl Api {
    pub async fn token(&self) -> Result<String, ForgeError> {
        match &self.config.credential {
            Credential::Token(source) => read_token(source).await,
            Credential::App { id, key } => Ok(self.installation(App { id, key }).await?.token),
        }
    }

    pub async fn identity(&self) -> Result<Identity, ForgeError> {
        if let Credential::App { id, key } = &self.config.credential {
            // An App may not ask for `/user`.
            return Ok(Identity::App { login: self.installation(App { id, key }).await?.login });
        }
        let (token, mut known) = (self.token().await?, self.session.user.lock().await);
        if let Some((_, id)) = known.as_ref().filter(|(asked, _)| *asked == token) {
            return Ok(Identity::User { id: *id });
        }
        let User { id, .. } = self.get("user").await?.json()?;
        *known = Some((token, id));
        Ok(Identity::User { id })
    }

    async fn installation(&self, app: App<'_>) -> Result<Installation, ForgeError> {
        let mut known = self.session.installation.lock().await;
        if let Some(fresh) = known.as_ref().filter(|it| it.is_fresh()) {
            return Ok(fresh.clone());
        }
        Ok(known.insert(app.sign_in(&self.transport, &self.config.repo).await?).clone())
    }
}

/// It is read for every request, so that replacing its file needs no restart.
async fn read_token(source: &Secret) -> Result<String, ForgeError> {
    let unusable = |why: String| Unavailable(format!("there is no token for the forge: {why}"));
    let token = secret::read(source).await.map_err(|error| unusable(error.to_string()))?;
    if !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        let source = secret::describe(source);
        return Err(unusable(format!("{source} holds more than one word of plain ASCII")));
    }
    Ok(token)
}
