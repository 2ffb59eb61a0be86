//! Signs in as a GitHub App: its key signs a JSON Web Token, which buys a token of its installation.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use domain::config::Secret;
use http::{Method, StatusCode};
use jiff::Timestamp;
use ring::rand::SystemRandom;
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::ForgeError::{self, RateLimited, Refused, Unavailable};
use super::transport::Transport;
use crate::secret;

/// GitHub's tokens last an hour.
const LONGEST_LIFE: Duration = Duration::from_secs(3_600);

pub struct App<'a> {
    pub id: &'a str,
    pub key: &'a Secret,
}

#[derive(Clone)]
pub struct Installation {
    pub token: String,
    /// The author of the App's comments.
    pub login: String,
    renew_at: Instant,
}

#[derive(Deserialize)]
struct Found {
    id: i64,
    app_slug: Option<String>,
}

#[derive(Deserialize)]
struct Profile {
    slug: String,
}

#[derive(Deserialize)]
struct Minted {
    token: String,
    expires_at: Timestamp,
}

impl Installation {
    pub fn is_fresh(&self) -> bool {
        Instant::now() < self.renew_at
    }
}

impl App<'_> {
    pub async fn sign_in(&self, to: &Transport, repo: &str) -> Result<Installation, ForgeError> {
        self.mint(to, repo).await.map_err(|error| match error {
            RateLimited(_) => error,
            // Whatever it is, it is no fault of the report that wanted the token.
            Unavailable(why) | Refused(why) => {
                Unavailable(format!("cannot sign in as the GitHub App {}: {why}", self.id))
            }
        })
    }

    async fn mint(&self, forge: &Transport, repo: &str) -> Result<Installation, ForgeError> {
        let key = secret::read(self.key).await.map_err(|error| Unavailable(error.to_string()))?;
        let jwt = jwt(self.id, &key, Timestamp::now()).ok_or_else(|| {
            Unavailable(format!("{} holds no RSA private key in PEM", secret::describe(self.key)))
        })?;
        let ask = |method, path: &str| {
            let (request, jwt) = (forge.request(method, path), &jwt);
            async move { forge.send(&request, jwt).await }
        };

        let reply = ask(Method::GET, &format!("repos/{repo}/installation")).await?;
        let found: Found = match reply.status {
            StatusCode::NOT_FOUND => {
                return Err(Unavailable(format!("it is not installed on {repo}")));
            }
            StatusCode::UNAUTHORIZED => {
                let advice = "check its `id`, its `key` and this machine's clock";
                return Err(Unavailable(format!("{}; {advice}", reply.summary())));
            }
            _ => reply.json()?,
        };
        let slug = match found.app_slug {
            Some(slug) => slug,
            None => ask(Method::GET, "app").await?.json::<Profile>()?.slug,
        };
        let reply =
            ask(Method::POST, &format!("app/installations/{}/access_tokens", found.id)).await?;
        let Minted { token, expires_at } = reply.json()?;
        let life = reply.date().unwrap_or_else(Timestamp::now).duration_until(expires_at);
        let life = Duration::try_from(life).unwrap_or_default().min(LONGEST_LIFE);
        // The rest is left for a fetch that starts at the last moment.
        Ok(Installation {
            token,
            login: format!("{slug}[bot]"),
            renew_at: Instant::now() + life * 3 / 4,
        })
    }
}

/// Absent if `pem` holds no usable key.
fn jwt(id: &str, pem: &str, now: Timestamp) -> Option<String> {
    let key = match PrivateKeyDer::from_pem_slice(pem.as_bytes()).ok()? {
        PrivateKeyDer::Pkcs1(der) => RsaKeyPair::from_der(der.secret_pkcs1_der()).ok()?,
        PrivateKeyDer::Pkcs8(der) => RsaKeyPair::from_pkcs8(der.secret_pkcs8_der()).ok()?,
        _ => return None,
    };
    // An App's id is a number, and its client id is text.
    let issuer = id.parse::<u64>().map_or_else(|_| Value::from(id), Value::from);
    // GitHub takes at most ten minutes, and its clock may be a minute off ours either way.
    let claims = json!({"iss": issuer, "iat": now.as_second() - 60, "exp": now.as_second() + 540});
    let parts = [json!({"alg": "RS256", "typ": "JWT"}), claims];
    let signed = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let mut signature = vec![0; key.public().modulus_len()];
    key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature).ok()?;
    Some(format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)))
}
