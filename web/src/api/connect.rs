//! Hands a worker's WebSocket to the coordinator.

use std::future::ready;

use axum::extract::ws::rejection::WebSocketUpgradeRejection;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::http::HeaderMap;
use axum::response::Response;
use futures_util::{SinkExt, StreamExt, TryStreamExt};
use master::Admitted;
use protocol::{Frame, limits};

use super::extract::{Path, bearer};
use super::{Refusal, State};

/// Each connection keeps one, and most connections are idle.
const READ_BUFFER: usize = 16 << 10;

pub async fn connect(
    coordinator: State,
    Path(name): Path<String>,
    headers: HeaderMap,
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Result<Response, Refusal> {
    let worker = coordinator.admit_worker(&name, bearer(&headers))?;
    let upgrade = upgrade.map_err(|error| {
        Refusal::new(
            error.status(),
            format!("This is a WebSocket, and a proxy must pass its upgrade on. {error}."),
        )
    })?;
    let upgrade = upgrade.max_message_size(limits::FROM_WORKER).max_frame_size(limits::FROM_WORKER);
    Ok(upgrade.read_buffer_size(READ_BUFFER).on_upgrade(|socket| serve(worker, socket)))
}

async fn serve(worker: Admitted, socket: WebSocket) {
    let (sink, stream) = socket.split();
    let frames =
        stream.map_err(|error| anyhow::Error::msg(error.to_string())).try_filter_map(|message| {
            ready(Ok(match message {
                Message::Text(text) => Some(Frame::Text(text.as_str().to_owned())),
                Message::Binary(bytes) => Some(Frame::Binary(bytes)),
                Message::Ping(_) | Message::Pong(_) | Message::Close(_) => None,
            }))
        });
    let sink = sink.with(|frame| {
        ready(anyhow::Ok(match frame {
            Frame::Text(text) => Message::Text(text.into()),
            Frame::Binary(bytes) => Message::Binary(bytes),
        }))
    });
    worker.serve(frames, sink).await;
}
