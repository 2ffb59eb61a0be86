//! `/workers` and `/workers/{name}`.

use askama::Template;
use master::views::{LaunchedState, WorkerDetail, WorkerState, WorkerView};

use super::words;
use crate::pages::status::Status;
use crate::pages::{Answer, Frame, Path, State, render, show};

/// The height of the chart, in its own units. Each hour is 10 wide.
const CHART_HEIGHT: f64 = 40.0;

#[derive(Template)]
#[template(path = "lists/workers.html")]
struct List {
    frame: Frame,
    workers: Vec<WorkerView>,
}

#[derive(Template)]
#[template(path = "lists/worker.html")]
struct Page {
    frame: Frame,
    detail: WorkerDetail,
}

pub async fn list(frame: Frame, coordinator: State) -> Answer {
    let mut workers = coordinator.workers().await?;
    workers.sort_by_key(|worker| match worker.state {
        WorkerState::Quarantined => 0,
        WorkerState::Offline => 1,
        WorkerState::Paused => 2,
        WorkerState::Online => 3,
    });
    render(&List { frame, workers })
}

pub async fn page(frame: Frame, coordinator: State, Path(name): Path<String>) -> Answer {
    render(&Page { frame, detail: coordinator.worker_detail(&name).await? })
}

impl List {
    fn tally(&self) -> Vec<(Status, usize)> {
        let alike = self.workers.chunk_by(|one, next| one.state == next.state);
        alike.map(|workers| (Status::of_worker(&workers[0]), workers.len())).collect()
    }
}

impl Page {
    /// For each hour, its left edge, its height and its words.
    fn bars(&self) -> Vec<(usize, String, String)> {
        let hours = &self.detail.utilisation.hours;
        let bar = |(index, share): (usize, &f64)| {
            let title = format!("{} h ago: {}", hours.len() - index, words::percent(share));
            (index * 10, format!("{:.1}", share * CHART_HEIGHT), title)
        };
        hours.iter().enumerate().map(bar).collect()
    }
}
