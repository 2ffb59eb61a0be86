//! Buildbot's Data API, read-only, under `/api` and `/buildbot/api`: a Buildbot may have stood at either.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::http::{StatusCode, Uri};
use axum::response::{AppendHeaders, IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use master::Coordinator;
use master::views::DataReply;
use serde_json::json;

use crate::api::Refusal;

/// JSON-RPC's code.
const METHOD_NOT_FOUND: i32 = -32601;

pub fn router() -> Router<Arc<Coordinator>> {
    let data = Router::new().route("/{*path}", get(read).fallback(refuse_action));
    Router::new().nest("/v2", data.clone()).nest("/latest", data)
}

async fn read(State(coordinator): State<Arc<Coordinator>>, uri: Uri) -> Result<Response, Refusal> {
    Ok(match coordinator.buildbot_data(uri.path(), uri.query().unwrap_or_default()).await? {
        DataReply::Json(json) => Json(json).into_response(),
        DataReply::Stream(bytes) => {
            ([(CONTENT_TYPE, "application/json")], Body::from_stream(bytes)).into_response()
        }
        DataReply::Text { file_name, bytes } => {
            let save =
                file_name.map(|name| (CONTENT_DISPOSITION, format!("attachment; filename={name}")));
            let kind = [(CONTENT_TYPE, "text/plain; charset=utf-8")];
            (kind, AppendHeaders(save), Body::from_stream(bytes)).into_response()
        }
    })
}

async fn refuse_action() -> impl IntoResponse {
    let message = "This Data API is read-only, and nothing was done. Start, stop and retry builds, and pause workers, \
                   through `api/v1`, which `api/v1/openapi.json` describes.";
    let error = json!({"code": METHOD_NOT_FOUND, "message": message});
    (StatusCode::METHOD_NOT_ALLOWED, Json(json!({"jsonrpc": "2.0", "id": null, "error": error})))
}
