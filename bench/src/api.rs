//! The coordinator, as its clients see it.

use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use protocol::BuildId;
use reqwest::{Client, RequestBuilder};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::site::TOKEN;

#[derive(Clone)]
pub struct Api {
    address: SocketAddr,
    client: Client,
}

impl Api {
    pub fn new(address: SocketAddr) -> Result<Self> {
        Ok(Self { address, client: Client::builder().no_proxy().build()? })
    }

    pub async fn get(&self, path: &str) -> Result<Bytes> {
        send(self.client.get(self.url(path))).await.with_context(|| format!("GET /{path}"))
    }

    pub async fn json(&self, path: &str) -> Result<Value> {
        Ok(serde_json::from_slice(&self.get(path).await?)?)
    }

    pub async fn start(&self, builder: &str) -> Result<BuildId> {
        let request =
            self.client.post(self.url("api/v1/builds")).json(&json!({"builder": builder}));
        let build: Value = serde_json::from_slice(&send(request).await?)?;
        build["id"].as_i64().map(BuildId).context("a build has no id")
    }

    /// Asks, and reads no more of the answer than its status.
    pub async fn stall(&self, path: &str) -> Result<TcpStream> {
        let mut stream = TcpStream::connect(self.address).await?;
        let request = format!("GET /{path} HTTP/1.1\r\nHost: {}\r\n\r\n", self.address);
        stream.write_all(request.as_bytes()).await?;
        let mut status = [0; 12];
        stream.read_exact(&mut status).await?;
        ensure!(status.ends_with(b"200"), "GET /{path}: {}", String::from_utf8_lossy(&status));
        Ok(stream)
    }

    fn url(&self, path: &str) -> String {
        format!("http://{}/{path}", self.address)
    }
}

async fn send(request: RequestBuilder) -> Result<Bytes> {
    let response = request.bearer_auth(TOKEN).send().await?;
    let (status, body) = (response.status(), response.bytes().await?);
    ensure!(status.is_success(), "{status}: {:.300}", String::from_utf8_lossy(&body));
    Ok(body)
}
