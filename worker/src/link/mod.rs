//! The WebSocket to the coordinator.

mod backoff;
mod dial;
mod outgoing;
mod session;

use tokio::net::TcpStream;
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream, tungstenite};

pub use backoff::Backoff;
pub use dial::{Dialer, Refusal};
pub use session::{greet, serve};

pub type Socket = WebSocketStream<MaybeTlsStream<TcpStream>>;

/// Why a connection ended.
#[derive(Debug, thiserror::Error)]
pub enum Parting {
    #[error("the coordinator hung up: {0}")]
    Goodbye(String),
    #[error("the connection was closed")]
    Closed,
    #[error("no answer for {} s", .0.as_secs())]
    Stalled(std::time::Duration),
    #[error("the worker is stopping")]
    Stopped,
    #[error(transparent)]
    Socket(#[from] tungstenite::Error),
    #[error("cannot encode a message: {0}")]
    Encoding(#[from] serde_json::Error),
}
