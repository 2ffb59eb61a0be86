//! Requests about one repository, signed in.

use std::sync::Arc;

use domain::config::{self, ForgeKind};
use http::{Method, StatusCode};
use serde_json::Value;

use super::ForgeError;
use super::credential::Session;
use super::limits::Limits;
use super::reply::Reply;
use super::transport::{Request, Transport};

pub struct Api {
    pub config: config::Forge,
    pub transport: Transport,
    pub session: Session,
}

impl Api {
    pub fn new(config: config::Forge, limits: Arc<Limits>) -> Self {
        let transport = Transport::new(&config.api_url, limits);
        Self { config, transport, session: Session::default() }
    }

    /// The path of something of the repository's.
    pub fn repo(&self, path: &str) -> String {
        format!("repos/{}{path}", self.config.repo)
    }

    pub async fn get(&self, path: &str) -> Result<Reply, ForgeError> {
        self.get_unless(path, None).await
    }

    /// The answer is a 304, which costs no rate limit, if it would have this `etag`.
    pub async fn get_unless(&self, path: &str, etag: Option<&str>) -> Result<Reply, ForgeError> {
        self.send(&Request { etag, ..self.transport.request(Method::GET, path) }).await
    }

    pub async fn write(
        &self,
        method: Method,
        path: &str,
        body: &Value,
    ) -> Result<Reply, ForgeError> {
        let request = Request { body: Some(body), ..self.transport.request(method, path) };
        let reply = self.paced(&request).await?;
        // A renamed repository redirects, which octocrab follows only for reads.
        let moved =
            matches!(reply.status, StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT);
        match reply.header("location").and_then(|to| self.config.api_url.join(to).ok()) {
            Some(to) if moved && to.origin() == self.config.api_url.origin() => {
                self.paced(&Request { url: to.into(), ..request }).await
            }
            _ => Ok(reply),
        }
    }

    async fn paced(&self, request: &Request<'_>) -> Result<Reply, ForgeError> {
        match self.config.kind {
            ForgeKind::GitHub => self.transport.limits.paced(self.send(request)).await,
            ForgeKind::Gitea => self.send(request).await,
        }
    }

    async fn send(&self, request: &Request<'_>) -> Result<Reply, ForgeError> {
        let token = self.token().await?;
        let reply = self.transport.send(request, &token).await?;
        // A 401 has written nothing, so it is safe to repeat.
        if reply.status == StatusCode::UNAUTHORIZED && self.session.discard(&token).await {
            return self.transport.send(request, &self.token().await?).await;
        }
        Ok(reply)
    }
}
