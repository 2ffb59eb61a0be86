//! `GET /metrics`.

use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use master::views::METRICS_TYPE;

use super::{Refusal, State};

pub async fn scrape(coordinator: State) -> Result<impl IntoResponse, Refusal> {
    Ok(([(CONTENT_TYPE, METRICS_TYPE)], coordinator.metrics().await?))
}
