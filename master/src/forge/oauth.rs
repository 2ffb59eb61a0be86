//! OAuth's web flow with PKCE, which GitHub and Gitea serve at the same paths.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use domain::config::{ForgeKind, SignIn};
use domain::report::site_url;
use http::Method;
use serde::Deserialize;
use serde_json::json;
use sha2::{Digest, Sha256};
use url::Url;

use super::transport::Request;
use super::{Forge, ForgeError, User};
use crate::secret;

/// What the two halves of one sign-in have in common.
pub struct Handshake<'a> {
    pub client: &'a SignIn,
    pub callback: Url,
    pub verifier: String,
}

/// GitHub sends a refusal with the status 200, and Gitea with 400.
#[derive(Deserialize)]
#[serde(untagged)]
enum Grant {
    Given { access_token: String },
    Refused { error: String, error_description: Option<String> },
}

impl Forge {
    /// Where people see it, with a path that ends in `/`.
    pub(crate) fn site(&self) -> Url {
        site_url(&self.api.config)
    }

    pub(crate) fn consent_page(&self, handshake: &Handshake<'_>, state: &str) -> Url {
        let mut url = self.site();
        url.set_path(&format!("{}login/oauth/authorize", url.path()));
        let challenge = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&handshake.verifier));
        url.query_pairs_mut().clear().extend_pairs([
            ("response_type", "code"),
            ("client_id", handshake.client.client_id.as_str()),
            ("redirect_uri", handshake.callback.as_str()),
            ("state", state),
            ("code_challenge", challenge.as_str()),
            ("code_challenge_method", "S256"),
        ]);
        // With no scope GitHub gives the public profile, but Gitea gives everything.
        if self.api.config.kind == ForgeKind::Gitea {
            url.query_pairs_mut().append_pair("scope", "read:user");
        }
        url
    }

    /// Whose code this is. Their token is used for this one question, and not kept.
    pub(crate) async fn redeem(
        &self,
        handshake: &Handshake<'_>,
        code: &str,
    ) -> Result<User, ForgeError> {
        let secret = secret::read(&handshake.client.client_secret).await;
        let secret = secret.map_err(|error| {
            ForgeError::Unavailable(format!("there is no client secret: {error}"))
        })?;
        let body = json!({
            "grant_type": "authorization_code",
            "client_id": handshake.client.client_id,
            "client_secret": secret,
            "redirect_uri": handshake.callback,
            "code": code,
            "code_verifier": handshake.verifier,
        });
        let request = self.web.request(Method::POST, "login/oauth/access_token");
        let reply =
            self.web.send_unlimited(&Request { body: Some(&body), ..request }, None).await?;
        let token = match serde_json::from_slice(&reply.body) {
            Ok(Grant::Given { access_token }) => access_token,
            Ok(Grant::Refused { error, error_description }) => {
                return Err(ForgeError::Refused(error_description.unwrap_or(error)));
            }
            Err(_) => return Err(ForgeError::Unavailable(reply.summary())),
        };
        let api = &self.api.transport;
        api.send_unlimited(&api.request(Method::GET, "user"), Some(&token)).await?.json()
    }
}
