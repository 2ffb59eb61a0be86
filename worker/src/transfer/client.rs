//! Sends one request with the worker's token, and tells an outage from a refusal.

use std::time::Duration;

use anyhow::anyhow;
use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::header::AUTHORIZATION;
use hyper::http::request::Builder;
use hyper::{Method, Request, Response, StatusCode};
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use protocol::{BuildId, transfer};
use rustls::RootCertStore;
use serde::de::DeserializeOwned;
use tokio::sync::OnceCell;
use tokio::time::timeout;
use url::Url;

use crate::files::blocking;
use crate::http::{self, Complaint};

/// A link on which nothing comes back for this long counts as dead.
const STALL: Duration = Duration::from_secs(30);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Connections are kept for the next piece of an upload, and no longer.
const IDLE: Duration = Duration::from_secs(5);
/// In bytes.
const LARGEST_JSON: usize = 64 << 10;

type Pool = legacy::Client<HttpsConnector<HttpConnector>, Full<Bytes>>;

/// Why a request came to nothing.
#[derive(Debug)]
pub enum Setback {
    /// The coordinator did not get to answer. Asking again will work, in time.
    Outage(String),
    Refused(StatusCode, String),
}

/// It has no `Debug`, which would print the token.
pub struct Client {
    /// The dashboard's address, without a password or a final slash.
    address: String,
    worker: String,
    token: String,
    pool: OnceCell<Pool>,
}

impl Client {
    pub fn new(coordinator: &Url, worker: &str, token: &str) -> Self {
        let scheme = if matches!(coordinator.scheme(), "http" | "ws") { "http" } else { "https" };
        Self {
            address: format!("{scheme}://{}", http::place(coordinator)),
            worker: worker.to_owned(),
            token: token.to_owned(),
            pool: OnceCell::new(),
        }
    }

    pub fn token(&self) -> &str {
        &self.token
    }

    pub fn mirror_url(&self, repository: &str) -> String {
        format!("{}/{}", self.address, transfer::mirror_path(&self.worker, repository))
    }

    /// Whether git could fetch from the mirror at `url` now. Git's own failures do not tell an outage from a refusal.
    pub async fn probe_mirror(&self, url: &str) -> Result<(), Setback> {
        let request = Request::get(format!("{url}/info/refs?service=git-upload-pack"));
        self.send(request.header("git-protocol", "version=2"), Bytes::new()).await.map(drop)
    }

    pub(super) fn artifacts(
        &self,
        method: Method,
        build: BuildId,
        query: Option<String>,
    ) -> Builder {
        let query = query.map(|query| format!("?{query}")).unwrap_or_default();
        let path = transfer::artifacts_path(&self.worker, build);
        Request::builder().method(method).uri(format!("{}/{path}{query}", self.address))
    }

    /// The response has a status of success.
    pub(super) async fn send(
        &self,
        request: Builder,
        body: Bytes,
    ) -> Result<Response<Incoming>, Setback> {
        let request = self.authorize(request, body).map_err(|error| {
            Setback::Refused(StatusCode::BAD_REQUEST, format!("the request is malformed: {error}"))
        })?;
        let pool = self.pool.get_or_try_init(|| self.new_pool()).await.map_err(outage)?;
        let response = promptly(pool.request(request)).await?;
        match response.status() {
            status if status.is_success() => Ok(response),
            status => Err(setback(status, json(response).await.ok())),
        }
    }

    fn authorize(&self, request: Builder, body: Bytes) -> anyhow::Result<Request<Full<Bytes>>> {
        let authorization = http::authorization(&self.token)?;
        Ok(request.header(AUTHORIZATION, authorization).body(Full::new(body))?)
    }

    async fn new_pool(&self) -> anyhow::Result<Pool> {
        let tls = match self.address.starts_with("https:") {
            true => blocking(http::tls).await?,
            false => http::trusting(RootCertStore::empty())?,
        };
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        let mut pool = legacy::Client::builder(TokioExecutor::new());
        pool.pool_timer(TokioTimer::new()).pool_idle_timeout(IDLE);
        Ok(pool.build(HttpsConnector::from((tcp, tls))))
    }
}

pub(super) async fn json<T: DeserializeOwned>(response: Response<Incoming>) -> Result<T, Setback> {
    let body = Limited::new(response.into_body(), LARGEST_JSON).collect();
    let body = promptly(async { body.await.map_err(|error| anyhow!(error)) }).await?;
    serde_json::from_slice(&body.to_bytes())
        .map_err(|_| Setback::Outage("something else answers in its place".into()))
}

/// Waits for the link, unless it stalls.
pub(super) async fn promptly<T, E: Into<anyhow::Error>>(
    io: impl Future<Output = Result<T, E>>,
) -> Result<T, Setback> {
    timeout(STALL, io)
        .await
        .map_err(|_| Setback::Outage("it does not answer".into()))?
        .map_err(outage)
}

fn outage(error: impl Into<anyhow::Error>) -> Setback {
    Setback::Outage(error.into().root_cause().to_string())
}

fn setback(status: StatusCode, body: Option<Complaint>) -> Setback {
    // Some proxies answer 404 for as long as the server behind them is away.
    let passing = status.is_server_error()
        || matches!(status, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS)
        || (status == StatusCode::NOT_FOUND && body.is_none());
    let reason = http::reason(status, body);
    if passing { Setback::Outage(reason) } else { Setback::Refused(status, reason) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_answer_that_will_not_change_is_a_refusal() {
        let refuses = |status, ours: bool| {
            let body = ours.then(|| Complaint { error: "No.".into() });
            matches!(setback(StatusCode::from_u16(status).unwrap(), body), Setback::Refused(..))
        };
        assert!([400, 401, 403, 404, 409].into_iter().all(|status| refuses(status, true)));
        assert!([301, 403, 413].into_iter().all(|status| refuses(status, false)));
        assert!(![404, 408, 429, 500, 502, 503].into_iter().any(|status| refuses(status, false)));
    }
}
