//! The dashboard: a module and a template for each page, over the same views as the API.
//!
//! Templates escape all that they print. The one exception is a report, which `markdown` makes safe.

mod account;
mod ansi;
mod assets;
mod build;
mod builder;
mod chart;
mod events;
mod frame;
mod home;
mod incident;
mod lists;
mod log;
mod markdown;
mod old_link;
mod path;
mod problem;
mod query;
mod show;
mod status;

use std::sync::Arc;

use askama::Template;
use axum::Router;
use axum::middleware::map_response;
use axum::response::{Html, Response};
use axum::routing::get;
use master::Coordinator;

pub use account::refuse;
use frame::Frame;
use path::Path;
use problem::Problem;

type State = axum::extract::State<Arc<Coordinator>>;
type Answer = Result<Html<String>, Problem>;

pub fn router() -> Router<Arc<Coordinator>> {
    Router::new()
        .route("/", get(home::page))
        .route("/events", get(events::changes))
        .route("/builders", get(builder::list))
        .route("/builders/{name}", get(builder::page))
        .route("/builds/{id}", get(build::page))
        .route("/builds/{id}/steps/{number}", get(log::page))
        .route("/builds/{id}/steps/{number}/events", get(events::log))
        .route("/incidents", get(incident::list))
        .route("/incidents/{id}", get(incident::page))
        .route("/assets/script.js", get(assets::script))
        .route("/assets/style.css", get(assets::style))
        .route("/assets/icon.svg", get(assets::icon))
        .merge(lists::router())
        .merge(account::router())
        .merge(old_link::router())
        .method_not_allowed_fallback(problem::wrong_method)
        .layer(map_response(problem::explain))
}

pub async fn not_found(frame: Frame) -> Response {
    Problem::no_page().page(frame)
}

fn render(page: &impl Template) -> Answer {
    Ok(Html(page.render().map_err(|error| master::Error::Internal(error.into()))?))
}
