//! `/queue`: who waits and why, and what they wait behind.

use askama::Template;
use master::views::{Backlog, QueueQuery, QueueView};

use super::{to, words};
use crate::pages::query::Query;
use crate::pages::status::Status;
use crate::pages::{Answer, Frame, State, render, show};

/// The builders with the longest queues, which are offered as filters.
const BACKLOGS: usize = 8;

#[derive(Template)]
#[template(path = "lists/queue.html")]
struct Page {
    frame: Frame,
    query: QueueQuery,
    queue: QueueView,
}

pub async fn page(frame: Frame, coordinator: State, given: Query) -> Answer {
    let query =
        QueueQuery { builder: given.text("builder").to_owned(), limit: given.number("limit")? };
    let queue = coordinator.queue(&query).await?;
    render(&Page { frame, query, queue })
}

impl Page {
    fn backlogs(&self) -> Vec<&Backlog> {
        self.queue.builders.iter().take(BACKLOGS).filter(|builder| builder.queued > 1).collect()
    }

    fn of_builder(&self, name: &str) -> String {
        to::page(&self.frame, "queue", [("builder", name)])
    }
}
