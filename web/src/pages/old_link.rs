//! Links to Buildbot's pages. A browser never sends what follows the `#`, so the pages' script brings it here.

use std::sync::Arc;

use axum::Router;
use axum::extract::Query;
use axum::extract::rejection::QueryRejection;
use axum::response::Redirect;
use axum::routing::get;
use master::Coordinator;
use master::views::Destination;

use super::{Frame, Problem, State};

#[derive(serde::Deserialize)]
struct Link {
    to: String,
}

pub fn router() -> Router<Arc<Coordinator>> {
    // A browser keeps the `#` across a redirect.
    let home = get(async |frame: Frame| Redirect::to(&frame.root));
    Router::new()
        .route("/buildbot", home.clone())
        .route("/buildbot/", home)
        .route("/buildbot/link", get(follow))
}

async fn follow(
    coordinator: State,
    frame: Frame,
    link: Result<Query<Link>, QueryRejection>,
) -> Result<Redirect, Problem> {
    Ok(Redirect::to(&match coordinator.follow_buildbot_link(&link?.to).await? {
        Destination::Home => frame.root,
        Destination::Builder(name) => frame.builder(&name),
        Destination::Build(id) => frame.build(&id),
        Destination::Log(id, step) => frame.log(&id, &step),
        Destination::OldServer(url) => url.into(),
    }))
}
