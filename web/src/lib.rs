//! Buildwright's pages and HTTP API. It holds no SQL and makes no decisions: it calls the coordinator's actions and views.

mod api;
mod buildbot;
mod error;
mod guard;
mod pages;

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::header::{CONTENT_SECURITY_POLICY, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::{from_fn_with_state, map_response};
use axum::response::Response;
use axum::routing::{get, post};
use master::Coordinator;

const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self' data:; \
                      connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub fn router(coordinator: Arc<Coordinator>) -> Router {
    Router::new()
        .route("/healthz", get(health))
        .route("/metrics", get(api::scrape))
        .route("/hooks/{repository}", post(api::hook))
        .method_not_allowed_fallback(api::wrong_method)
        .nest("/api", api::router().merge(buildbot::router()))
        .nest("/buildbot/api", buildbot::router())
        .merge(pages::router())
        .fallback(pages::not_found)
        .layer(from_fn_with_state(coordinator.clone(), guard::guard))
        .layer(map_response(confine))
        .with_state(coordinator)
}

async fn health(State(coordinator): State<Arc<Coordinator>>) -> (StatusCode, String) {
    match coordinator.check_database() {
        Ok(()) => (StatusCode::OK, "ok\n".to_owned()),
        Err(cause) => (error::status(&cause), error::sentence(&cause) + "\n"),
    }
}

/// Strangers write most of what we serve. Should any of it ever pass for markup, a browser still runs none of it.
async fn confine(mut response: Response) -> Response {
    response.headers_mut().insert(CONTENT_SECURITY_POLICY, HeaderValue::from_static(POLICY));
    response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response.headers_mut().insert(REFERRER_POLICY, HeaderValue::from_static("same-origin"));
    response
}
