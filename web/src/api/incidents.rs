//! `/api/v1/incidents`.

use axum::Json;
use domain::incident::IncidentId;
use master::actions::Correction;
use master::views::{IncidentDetail, IncidentQuery};

use super::extract::{Body, Operator, Path, Query};
use super::replies::Incidents;
use super::{Refusal, State};

pub async fn list(
    coordinator: State,
    Query(query): Query<IncidentQuery>,
) -> Result<Json<Incidents>, Refusal> {
    let page = coordinator.incidents(query).await?;
    Ok(Json(Incidents { incidents: page.items, next: page.next }))
}

pub async fn show(
    coordinator: State,
    Path(id): Path<IncidentId>,
) -> Result<Json<IncidentDetail>, Refusal> {
    Ok(Json(coordinator.incident(id).await?))
}

pub async fn correct(
    Operator(by): Operator,
    coordinator: State,
    Path(id): Path<IncidentId>,
    Body(correction): Body<Correction>,
) -> Result<Json<IncidentDetail>, Refusal> {
    coordinator.correct_incident(&by, id, correction).await?;
    Ok(Json(coordinator.incident(id).await?))
}
