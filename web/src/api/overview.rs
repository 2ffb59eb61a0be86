//! What cuts across builds: a commit, a pull request, a worker, a test, and the console, queue and search.

use axum::Json;
use domain::pull::PullRequestNumber;
use master::views::{
    CommitDetail, ConsoleQuery, ConsoleView, Found, PullDetail, QueueQuery, QueueView, TestHistory,
    TestQuery, WorkerDetail,
};
use serde::Deserialize;

use super::extract::{Path, Query};
use super::replies::Tests;
use super::{Refusal, State};

type Answer<T> = Result<Json<T>, Refusal>;

#[derive(Deserialize, utoipa::IntoParams)]
pub struct Limit {
    #[param(minimum = 1, maximum = 1000)]
    limit: Option<u32>,
}

#[derive(Deserialize, utoipa::IntoParams)]
pub struct Search {
    #[serde(default)]
    #[param(required = true, min_length = 1, max_length = 1000)]
    q: String,
}

pub async fn commit(
    coordinator: State,
    Path((repository, hash)): Path<(String, String)>,
) -> Answer<CommitDetail> {
    Ok(Json(coordinator.commit(&repository, &hash).await?))
}

pub async fn pull(
    coordinator: State,
    Path((repository, number)): Path<(String, PullRequestNumber)>,
) -> Answer<PullDetail> {
    Ok(Json(coordinator.pull(&repository, number).await?))
}

pub async fn console(coordinator: State, Query(query): Query<ConsoleQuery>) -> Answer<ConsoleView> {
    Ok(Json(coordinator.console(&query).await?))
}

pub async fn queue(coordinator: State, Query(query): Query<QueueQuery>) -> Answer<QueueView> {
    Ok(Json(coordinator.queue(&query).await?))
}

pub async fn worker(coordinator: State, Path(name): Path<String>) -> Answer<WorkerDetail> {
    Ok(Json(coordinator.worker_detail(&name).await?))
}

pub async fn tests(coordinator: State, Query(Limit { limit }): Query<Limit>) -> Answer<Tests> {
    Ok(Json(Tests { tests: coordinator.flakiest_tests(limit).await? }))
}

pub async fn history(coordinator: State, Query(query): Query<TestQuery>) -> Answer<TestHistory> {
    Ok(Json(coordinator.test_history(&query).await?))
}

pub async fn search(coordinator: State, Query(Search { q }): Query<Search>) -> Answer<Found> {
    Ok(Json(coordinator.search(&q).await?))
}
