//! Opens the WebSocket.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use protocol::limits;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::handshake::client::Response;
use tokio_tungstenite::tungstenite::http::{HeaderValue, StatusCode, header};
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::{Connector, client_async_tls_with_config, tungstenite};
use url::Url;

use super::Socket;
use crate::files::blocking;
use crate::{host, http, identity};

/// For each of the host's addresses.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(20);
/// How much output the kernel may hold ahead of a heartbeat, in bytes.
const MAX_UNSENT: u32 = 256 << 10;

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("the token was refused: {0}")]
    Token(String),
    #[error("{0:#}")]
    Other(#[from] anyhow::Error),
}

pub struct Dialer {
    /// The dashboard's address, without a password or a final slash.
    address: String,
    endpoint: Url,
    authorization: HeaderValue,
}

impl Dialer {
    pub fn new(coordinator: &Url, name: &str, token: &str) -> anyhow::Result<Self> {
        identity::parse_name(name)
            .map_err(|rule| anyhow!("`{name}` is no worker's name: {rule}"))?;
        let scheme = match coordinator.scheme() {
            "http" | "ws" => "ws",
            "https" | "wss" => "wss",
            other => bail!("a coordinator's address starts with http or https, not `{other}`"),
        };
        let place = http::place(coordinator);
        let endpoint = format!("{scheme}://{place}/{}", protocol::connect_path(name)).parse()?;
        let authorization = http::authorization(token)?;
        Ok(Self { address: format!("{}://{place}", coordinator.scheme()), endpoint, authorization })
    }

    pub fn address(&self) -> &str {
        &self.address
    }

    pub async fn dial(&self) -> Result<Socket, Refusal> {
        let connector = match self.endpoint.scheme() {
            "wss" => Connector::Rustls(Arc::new(blocking(http::tls).await?)),
            _ => Connector::Plain,
        };
        let stream = self.connect().await?;
        let mut request = self.endpoint.as_str().into_client_request().context("bad address")?;
        request.headers_mut().insert(header::AUTHORIZATION, self.authorization.clone());
        let config = WebSocketConfig::default()
            .read_buffer_size(16 << 10)
            .max_message_size(Some(limits::TO_WORKER))
            .max_frame_size(Some(limits::TO_WORKER));

        let handshake =
            client_async_tls_with_config(request, stream, Some(config), Some(connector));
        match timeout(HANDSHAKE_TIMEOUT, handshake).await.ok().context("it does not answer")? {
            Ok((socket, _)) => Ok(socket),
            Err(tungstenite::Error::Http(response)) => Err(refusal(&response)),
            Err(tungstenite::Error::Io(error)) => Err(with_tls_advice(error).into()),
            Err(error) => Err(anyhow!("{error}").into()),
        }
    }

    async fn connect(&self) -> anyhow::Result<TcpStream> {
        let endpoint = self.endpoint.clone();
        let mut failure = anyhow!("its name has no address");
        for address in blocking(move || endpoint.socket_addrs(|| None)).await? {
            match timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await {
                Ok(Ok(stream)) => {
                    stream.set_nodelay(true)?;
                    host::limit_unsent(&stream, MAX_UNSENT);
                    return Ok(stream);
                }
                Ok(Err(error)) => failure = error.into(),
                Err(_) => failure = anyhow!("it does not answer"),
            }
        }
        Err(failure)
    }
}

fn with_tls_advice(error: std::io::Error) -> anyhow::Error {
    match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(rustls::CertificateError::UnknownIssuer)) => {
            anyhow!("its certificate comes from an unknown authority: name yours in SSL_CERT_FILE")
        }
        _ => error.into(),
    }
}

fn refusal(response: &Response) -> Refusal {
    let body = response.body().as_deref().and_then(|body| serde_json::from_slice(body).ok());
    let status = response.status();
    let reason = http::reason(status, body);
    if status == StatusCode::UNAUTHORIZED { Refusal::Token(reason) } else { anyhow!(reason).into() }
}
