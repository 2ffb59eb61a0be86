//! The API's plain lists.

use axum::Json;
use domain::report::{ReportKind, ReportState};
use master::views::ReportFilter;
use serde::Deserialize;

use super::extract::Query;
use super::replies::{Builders, Reports, Repositories, Workers};
use super::{Refusal, State};

#[derive(Deserialize, utoipa::IntoParams)]
pub struct ReportQuery {
    kind: Option<ReportKind>,
    state: Option<ReportState>,
    #[param(minimum = 1, maximum = 1000)]
    limit: Option<u32>,
    cursor: Option<i64>,
}

pub async fn builders(coordinator: State) -> Result<Json<Builders>, Refusal> {
    Ok(Json(Builders { builders: coordinator.builders().await? }))
}

pub async fn workers(coordinator: State) -> Result<Json<Workers>, Refusal> {
    Ok(Json(Workers { workers: coordinator.workers().await? }))
}

pub async fn repositories(coordinator: State) -> Json<Repositories> {
    Json(Repositories { repositories: coordinator.repositories() })
}

pub async fn reports(
    coordinator: State,
    Query(ReportQuery { kind, state, limit, cursor }): Query<ReportQuery>,
) -> Result<Json<Reports>, Refusal> {
    let page = coordinator.reports(ReportFilter { kind, state }, limit, cursor).await?;
    Ok(Json(Reports { reports: page.items, next: page.next }))
}
