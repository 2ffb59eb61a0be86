//! What the WebSocket and the transfers share: the coordinator's address, the token's header, TLS, and refusals.

use anyhow::{Context, bail};
use hyper::StatusCode;
use hyper::header::HeaderValue;
use protocol::limits;
use rustls::crypto::CryptoProvider;
use rustls::{ClientConfig, RootCertStore};
use serde::Deserialize;
use url::{Position, Url};

use crate::recorder::clip;

/// The body of the coordinator's refusals. A proxy's have another.
#[derive(Deserialize)]
pub struct Complaint {
    pub error: String,
}

/// Why a request failed, as a clause.
pub fn reason(status: StatusCode, body: Option<Complaint>) -> String {
    match body {
        Some(body) => format!("{} ({status})", clip(&body.error, limits::TEXT)),
        None => format!("it answered {status}"),
    }
}

/// Host, port and path, without a password or a final slash.
pub fn place(coordinator: &Url) -> &str {
    coordinator[Position::BeforeHost..Position::AfterPath].trim_end_matches('/')
}

pub fn authorization(token: &str) -> anyhow::Result<HeaderValue> {
    let mut header = HeaderValue::from_bytes(format!("Bearer {token}").as_bytes())
        .context("a token is one line of text")?;
    header.set_sensitive(true);
    Ok(header)
}

#[allow(deprecated, reason = "ring lacks post-quantum algorithms, but needs only cc to build")]
pub fn tls_provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Trusts the system's authorities, or instead those in `SSL_CERT_FILE` and `SSL_CERT_DIR`. This blocks.
pub fn tls() -> anyhow::Result<ClientConfig> {
    let found = rustls_native_certs::load_native_certs();
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(found.certs);
    if roots.is_empty() {
        let cause = found.errors.first().map(|error| format!(" ({error})")).unwrap_or_default();
        bail!("found no CA certificates{cause}: install them, or name a file in SSL_CERT_FILE");
    }
    trusting(roots)
}

pub fn trusting(roots: RootCertStore) -> anyhow::Result<ClientConfig> {
    let builder = ClientConfig::builder_with_provider(tls_provider().into());
    Ok(builder
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth())
}
