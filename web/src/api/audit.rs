//! `/api/v1/audit`.

use axum::Json;
use master::views::AuditQuery;

use super::extract::{Operator, Query};
use super::replies::AuditTrail;
use super::{Refusal, State};

pub async fn list(
    Operator(by): Operator,
    coordinator: State,
    Query(query): Query<AuditQuery>,
) -> Result<Json<AuditTrail>, Refusal> {
    let page = coordinator.audit_trail(&by, query).await?;
    Ok(Json(AuditTrail { entries: page.items, next: page.next }))
}
