//! Signing in, and what those who are signed in can do from a page.

mod audit;
mod forms;
mod sign_in;

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::response::{Redirect, Response};
use axum::routing::{get, post};
use master::{Coordinator, Error};
use serde::de::DeserializeOwned;

use super::{Frame, Problem};
use crate::guard;

pub fn router() -> Router<Arc<Coordinator>> {
    Router::new()
        .route("/audit", get(audit::page))
        .route("/sign-in", get(sign_in::page).post(sign_in::with_token))
        .route("/sign-in/forge", get(sign_in::to_forge))
        .route("/sign-in/callback", get(sign_in::from_forge))
        .route("/sign-out", post(sign_in::out))
        .route("/builders/{name}/start", post(forms::start))
        .route("/builds/{id}/retry", post(forms::retry))
        .route("/builds/{id}/cancel", post(forms::cancel))
        .route("/incidents/{id}/correct", post(forms::correct))
        .route("/workers/{name}/pause", post(forms::pause))
        .route("/workers/{name}/resume", post(forms::resume))
        .route("/workers/{name}/clean", post(forms::clean))
}

/// The page for a request that the guard does not let through.
pub async fn refuse(coordinator: &Arc<Coordinator>, mut parts: Parts, error: Error) -> Response {
    let Ok(frame) = Frame::from_request_parts(&mut parts, coordinator).await;
    Problem::from(error).page(frame)
}

/// `path` starts at the home page.
fn go_to(frame: &Frame, path: &str) -> Redirect {
    Redirect::to(&format!("{}{path}", frame.root))
}

async fn fields<T: DeserializeOwned>(body: Body) -> Result<T, Error> {
    serde_urlencoded::from_bytes(&guard::read_form(body).await?)
        .map_err(|error| Error::Invalid(format!("The form is not the one expected: {error}.")))
}
