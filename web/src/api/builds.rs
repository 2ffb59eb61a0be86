//! `/api/v1/builds`.

use axum::Json;
use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;
use axum::response::Response;
use master::actions::BuildRequest;
use master::views::{BuildDetail, BuildQuery};
use protocol::{BuildId, StepNumber};

use super::extract::{Body, Operator, Path, Query};
use super::range::Portion;
use super::replies::{Builds, Created};
use super::{Refusal, State};

pub async fn list(
    coordinator: State,
    Query(query): Query<BuildQuery>,
) -> Result<Json<Builds>, Refusal> {
    let page = coordinator.builds(query).await?;
    Ok(Json(Builds { builds: page.items, next: page.next }))
}

pub async fn show(
    coordinator: State,
    Path(id): Path<BuildId>,
) -> Result<Json<BuildDetail>, Refusal> {
    Ok(Json(coordinator.build(id).await?))
}

pub async fn start(
    Operator(by): Operator,
    coordinator: State,
    Body(request): Body<BuildRequest>,
) -> Result<Created<BuildDetail>, Refusal> {
    let id = coordinator.start_build(&by, request).await?;
    Ok(Created(coordinator.build(id).await?))
}

pub async fn retry(
    Operator(by): Operator,
    coordinator: State,
    Path(id): Path<BuildId>,
) -> Result<Created<BuildDetail>, Refusal> {
    let retry = coordinator.retry_build(&by, id).await?;
    Ok(Created(coordinator.build(retry).await?))
}

pub async fn cancel(
    Operator(by): Operator,
    coordinator: State,
    Path(id): Path<BuildId>,
) -> Result<Json<BuildDetail>, Refusal> {
    coordinator.cancel_build(&by, id).await?;
    Ok(Json(coordinator.build(id).await?))
}

pub async fn log(
    coordinator: State,
    Path((id, step)): Path<(BuildId, StepNumber)>,
    request: HeaderMap,
) -> Result<Response, Refusal> {
    let log = coordinator.log_bytes(id, step).await?;
    // A log only grows, so its length tells its versions apart.
    let portion = Portion::asked(&request, log.length(), log.length());
    if let Some(refusal) = portion.refusal("log") {
        return Ok(refusal);
    }
    let body = axum::body::Body::from_stream(log.bytes(portion.range()).await?);
    Ok(portion.answer(([(CONTENT_TYPE, "text/plain; charset=utf-8")], body)))
}
