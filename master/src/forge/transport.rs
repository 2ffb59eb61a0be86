//! One exchange with a forge: bounded in time and size, and never repeated behind the caller's back.

use std::sync::Arc;
use std::time::Duration;

use http::header::{ACCEPT, AUTHORIZATION, IF_NONE_MATCH, USER_AGENT};
use http::{HeaderValue, Method};
use http_body_util::{BodyExt, Limited};
use octocrab::Octocrab;
use octocrab::service::middleware::retry::RetryConfig;
use serde_json::Value;
use tokio::sync::OnceCell;
use tokio::time::timeout;
use url::Url;

use super::ForgeError::{self, Unavailable};
use super::limits::Limits;
use super::reply::Reply;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// GitHub itself gives up after 10 s.
const TIMEOUT: Duration = Duration::from_secs(30);
/// A page of the longest comments that GitHub takes is 26 MB.
const LONGEST_REPLY: usize = 64_000_000;

pub struct Transport {
    pub limits: Arc<Limits>,
    /// `api_url` without any user's name, since errors show it.
    base: String,
    /// Made on first use, since it holds all the system's certificates.
    client: OnceCell<Octocrab>,
}

pub struct Request<'a> {
    pub method: Method,
    pub url: String,
    pub body: Option<&'a Value>,
    /// Of the reply that we already have.
    pub etag: Option<&'a str>,
}

impl Transport {
    pub fn new(api_url: &Url, limits: Arc<Limits>) -> Self {
        let base = format!("{}{}", api_url.origin().ascii_serialization(), api_url.path());
        Self { limits, base, client: OnceCell::new() }
    }

    pub fn request(&self, method: Method, path: &str) -> Request<'static> {
        Request { method, url: format!("{}{path}", self.base), body: None, etag: None }
    }

    pub async fn send(&self, request: &Request<'_>, token: &str) -> Result<Reply, ForgeError> {
        self.limits.check()?;
        let reply = self.send_unlimited(request, Some(token)).await?;
        self.limits.learn(&reply)?;
        Ok(reply)
    }

    /// For a request that is not made with our credential, and so has no part in its limits.
    pub async fn send_unlimited(
        &self,
        request: &Request<'_>,
        token: Option<&str>,
    ) -> Result<Reply, ForgeError> {
        let client = self.client().await?;
        let Request { method, url, .. } = request;
        let reply = match timeout(TIMEOUT, exchange(client, request, token)).await {
            Ok(Ok(reply)) => Ok(reply),
            Ok(Err(error)) => Err(format!("{method} {url} failed: {}", error.root_cause())),
            Err(_) => Err(format!("{method} {url} had no answer in {} s", TIMEOUT.as_secs())),
        };
        reply.map_err(Unavailable)
    }

    async fn client(&self) -> Result<&Octocrab, ForgeError> {
        let made = self.client.get_or_try_init(|| {
            let base = self.base.clone();
            crate::blocking(|| connect(base))
        });
        made.await.map_err(|error| {
            Unavailable(format!("cannot make a client for the forge: {}", error.root_cause()))
        })
    }
}

/// Blocks while it reads the system's certificates.
fn connect(base: String) -> anyhow::Result<Octocrab> {
    let builder = Octocrab::builder()
        // By default it sends a request again after a 5xx, which may well have posted the comment.
        .add_retry_config(RetryConfig::None)
        .set_connect_timeout(Some(CONNECT_TIMEOUT))
        .add_header(USER_AGENT, concat!("buildwright/", env!("CARGO_PKG_VERSION")).to_owned())
        .add_header(ACCEPT, "application/vnd.github+json".to_owned());
    Ok(builder.base_uri(base)?.build()?)
}

/// octocrab follows a read's redirect, and drops the token if that leads to another origin.
async fn exchange(
    client: &Octocrab,
    request: &Request<'_>,
    token: Option<&str>,
) -> anyhow::Result<Reply> {
    let Request { method, url, body, etag } = request;
    let mut head = http::Request::builder().method(method).uri(url);
    if let Some(token) = token {
        let mut bearer = HeaderValue::try_from(format!("Bearer {token}"))?;
        bearer.set_sensitive(true);
        head = head.header(AUTHORIZATION, bearer);
    } else {
        // Only OAuth's exchange has no token, and GitHub answers it with a form unless asked in these very words.
        head = head.header(ACCEPT, "application/json");
    }
    if let Some(etag) = etag {
        head = head.header(IF_NONE_MATCH, *etag);
    }
    let (head, body) = client.execute(client.build_request(head, *body)?).await?.into_parts();
    let body = Limited::new(body, LONGEST_REPLY).collect().await;
    let body = body.map_err(anyhow::Error::from_boxed)?.to_bytes();
    let (status, headers) = (head.status, head.headers);
    Ok(Reply { method: method.clone(), url: url.clone(), status, headers, body })
}
