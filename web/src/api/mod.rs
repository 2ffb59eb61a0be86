//! The JSON API, under `/api`.

mod audit;
mod builds;
mod connect;
mod describe;
mod extract;
mod hooks;
mod incidents;
mod lists;
mod metrics;
mod overview;
mod range;
mod refusal;
mod replies;
mod routes;
mod transfer;
mod workers;

use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
use axum::routing::{get, post};
use master::Coordinator;

pub use extract::{bearer, read};
pub use hooks::receive as hook;
pub use metrics::scrape;
pub use refusal::Refusal;

type State = axum::extract::State<Arc<Coordinator>>;

pub fn router() -> Router<Arc<Coordinator>> {
    // The routes below are those of the `protocol` crate. Any other belongs in `routes`, which describes it.
    describe::Routes::router(routes::all)
        .route("/v1/workers/{name}/connect", get(connect::connect))
        .route(
            "/v1/workers/{name}/builds/{id}/artifacts",
            get(transfer::download).post(transfer::upload),
        )
        .route("/v1/workers/{name}/repositories/{repository}/info/refs", get(transfer::git_refs))
        .route(
            "/v1/workers/{name}/repositories/{repository}/git-upload-pack",
            post(transfer::git_pack),
        )
        .method_not_allowed_fallback(wrong_method)
        .fallback(async || Refusal::new(StatusCode::NOT_FOUND, "There is no such route."))
}

pub async fn wrong_method() -> Refusal {
    Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "This route takes another method.")
}

async fn reload(
    coordinator: State,
    by: extract::Admin,
) -> Result<axum::Json<replies::Reloaded>, Refusal> {
    Ok(replies::Reloaded { warnings: coordinator.reload(&by.0).await? }.into())
}
