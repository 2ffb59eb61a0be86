//! The pages that cut across builds: by commit, pull request, worker and test, and the console, queue, search and badges.

mod badge;
mod change;
mod console;
mod flakes;
mod queue;
mod results;
mod search;
mod to;
mod words;
mod workers;

use std::sync::Arc;

use axum::Router;
use axum::routing::get;
use master::Coordinator;

pub fn router() -> Router<Arc<Coordinator>> {
    Router::new()
        .route("/badges/{file}", get(badge::image))
        .route("/commits/{repository}/{hash}", get(change::commit))
        .route("/console", get(console::page))
        .route("/pulls/{repository}/{number}", get(change::pull))
        .route("/queue", get(queue::page))
        .route("/search", get(search::page))
        .route("/tests", get(flakes::list))
        .route("/tests/history", get(flakes::history))
        .route("/workers", get(workers::list))
        .route("/workers/{name}", get(workers::page))
}
