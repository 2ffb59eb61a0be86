//! The API's replies that only wrap a view.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use master::views::{
    AuditEntry, BuildView, BuilderView, IncidentView, ReportView, RepositoryView, TestView,
    WorkerView,
};
use serde::Serialize;
use utoipa::ToSchema;

pub struct Created<T>(pub T);

impl<T: Serialize> IntoResponse for Created<T> {
    fn into_response(self) -> Response {
        (StatusCode::CREATED, Json(self.0)).into_response()
    }
}

#[derive(Serialize, ToSchema)]
pub struct Builds {
    pub builds: Vec<BuildView>,
    /// The `cursor` of the next part, if there is one.
    pub next: Option<i64>,
}

#[derive(Serialize, ToSchema)]
pub struct Incidents {
    pub incidents: Vec<IncidentView>,
    /// The `cursor` of the next part, if there is one.
    pub next: Option<i64>,
}

#[derive(Serialize, ToSchema)]
pub struct Reports {
    pub reports: Vec<ReportView>,
    /// The `cursor` of the next part, if there is one.
    pub next: Option<i64>,
}

#[derive(Serialize, ToSchema)]
pub struct AuditTrail {
    pub entries: Vec<AuditEntry>,
    /// The `cursor` of the next part, if there is one.
    pub next: Option<i64>,
}

#[derive(Serialize, ToSchema)]
pub struct Builders {
    pub builders: Vec<BuilderView>,
}

#[derive(Serialize, ToSchema)]
pub struct Workers {
    pub workers: Vec<WorkerView>,
}

#[derive(Serialize, ToSchema)]
pub struct Repositories {
    pub repositories: Vec<RepositoryView>,
}

#[derive(Serialize, ToSchema)]
pub struct Tests {
    pub tests: Vec<TestView>,
}

#[derive(Serialize, ToSchema)]
pub struct Reloaded {
    pub warnings: Vec<String>,
}
