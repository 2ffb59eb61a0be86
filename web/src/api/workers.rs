//! What its owners and the admins can do to a worker. Each answers with the worker as it then is.

use axum::Json;
use master::actions::PauseRequest;
use master::views::WorkerView;

use super::extract::{Keeper, OptionalBody};
use super::{Refusal, State};

type Answer = Result<Json<WorkerView>, Refusal>;

pub async fn pause(
    Keeper(by, name): Keeper,
    coordinator: State,
    OptionalBody(request): OptionalBody<PauseRequest>,
) -> Answer {
    coordinator.pause_worker(&by, request).await?;
    Ok(Json(coordinator.worker(&name).await?))
}

pub async fn resume(Keeper(by, name): Keeper, coordinator: State) -> Answer {
    coordinator.resume_worker(&by).await?;
    Ok(Json(coordinator.worker(&name).await?))
}

pub async fn clean(Keeper(by, name): Keeper, coordinator: State) -> Answer {
    coordinator.clean_worker(&by).await?;
    Ok(Json(coordinator.worker(&name).await?))
}
