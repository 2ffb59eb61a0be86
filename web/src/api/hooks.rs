//! `/hooks/{repository}`.

use axum::Json;
use axum::body::{Body, HttpBody};
use axum::http::{HeaderMap, StatusCode};
use master::actions::LARGEST_HOOK;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::extract::{self, Path};
use super::{Refusal, State};

/// In bytes. Nearly every event is smaller.
const USUAL: u64 = 1 << 20;
/// Anybody can send a body, since its signature can be checked only once it is all in memory.
static LARGE_AT_ONCE: Semaphore = Semaphore::const_new(4);

pub async fn receive(
    coordinator: State,
    Path(repository): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> Result<(StatusCode, Json<Value>), Refusal> {
    let hook = coordinator.expect_hook(&repository, &headers).await?;
    let is_large = body.size_hint().upper().is_none_or(|size| size > USUAL);
    let busy = |_| {
        Refusal::new(StatusCode::TOO_MANY_REQUESTS, "Too many large webhooks are arriving at once.")
    };
    let _turn = is_large.then(|| LARGE_AT_ONCE.try_acquire()).transpose().map_err(busy)?;
    let body = extract::read(body, LARGEST_HOOK as u64, "a webhook may have").await?;
    let polls = coordinator.take_hook(hook, body).await?;
    Ok((StatusCode::ACCEPTED, Json(json!({ "polls": polls }))))
}
