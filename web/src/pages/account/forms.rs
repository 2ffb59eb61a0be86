//! Where the forms of `actions.html` are sent. Each checks the role first, and then leads to the page of its result.

use axum::body::Body;
use axum::response::Redirect;
use domain::incident::IncidentId;
use master::actions::{BuildRequest, Corrected, Correction, Keeper, PauseRequest};
use protocol::BuildId;
use serde::Deserialize;

use super::{fields, go_to};
use crate::pages::{Frame, Path, Problem, State};

/// A wrong path is told only after the role is checked.
type Named<T> = Result<Path<T>, Problem>;
type Done = Result<Redirect, Problem>;

#[derive(Default, Deserialize)]
#[serde(default)]
struct StartForm {
    r#ref: Option<String>,
    worker: Option<String>,
    clean: bool,
}

#[derive(Deserialize)]
struct CorrectionForm {
    outcome: Option<Corrected>,
    culprit: Option<String>,
    bug: Option<String>,
}

#[derive(Deserialize)]
struct PauseForm {
    reason: Option<String>,
}

pub async fn start(frame: Frame, coordinator: State, builder: Named<String>, body: Body) -> Done {
    let (by, Path(builder)) = (frame.visitor.caller.operator()?, builder?);
    let StartForm { r#ref, worker, clean } = fields(body).await?;
    let request = BuildRequest { builder, reference: r#ref, clean, worker };
    let id = coordinator.start_build(&by, request).await?;
    Ok(go_to(&frame, &format!("builds/{id}")))
}

pub async fn retry(frame: Frame, coordinator: State, id: Named<BuildId>) -> Done {
    let (by, Path(id)) = (frame.visitor.caller.operator()?, id?);
    let retry = coordinator.retry_build(&by, id).await?;
    Ok(go_to(&frame, &format!("builds/{retry}")))
}

pub async fn cancel(frame: Frame, coordinator: State, id: Named<BuildId>) -> Done {
    let (by, Path(id)) = (frame.visitor.caller.operator()?, id?);
    coordinator.cancel_build(&by, id).await?;
    Ok(go_to(&frame, &format!("builds/{id}")))
}

pub async fn correct(frame: Frame, coordinator: State, id: Named<IncidentId>, body: Body) -> Done {
    let (by, Path(id)) = (frame.visitor.caller.operator()?, id?);
    let CorrectionForm { outcome, culprit, bug } = fields(body).await?;
    coordinator.correct_incident(&by, id, Correction { outcome, culprit, bug }).await?;
    Ok(go_to(&frame, &format!("incidents/{id}")))
}

pub async fn pause(frame: Frame, coordinator: State, worker: Named<String>, body: Body) -> Done {
    let (by, back) = keeper(&frame, worker)?;
    let PauseForm { reason } = fields(body).await?;
    coordinator.pause_worker(&by, PauseRequest { reason }).await?;
    Ok(back)
}

pub async fn resume(frame: Frame, coordinator: State, worker: Named<String>) -> Done {
    let (by, back) = keeper(&frame, worker)?;
    coordinator.resume_worker(&by).await?;
    Ok(back)
}

pub async fn clean(frame: Frame, coordinator: State, worker: Named<String>) -> Done {
    let (by, back) = keeper(&frame, worker)?;
    coordinator.clean_worker(&by).await?;
    Ok(back)
}

fn keeper(frame: &Frame, worker: Named<String>) -> Result<(Keeper, Redirect), Problem> {
    let name = worker.map(|Path(name)| name).unwrap_or_default();
    let back = crate::guard::inside(&format!("workers/{name}"));
    Ok((frame.visitor.caller.keeper(&name)?, go_to(frame, &back)))
}
