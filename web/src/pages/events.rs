//! Server-sent events for the script: `/events`, and `/builds/{id}/steps/{number}/events`.

use std::time::Duration;

use askama::Template;
use axum::BoxError;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{Stream, StreamExt, stream};
use master::views::Tail;
use protocol::{BuildId, StepNumber};

use super::ansi::Terminal;
use super::log::Row;
use super::query::Query;
use super::{Path, Problem, State};

/// The script then asks again, so a stream outlives its reader's right to read by no more than this.
const LIFETIME: Duration = Duration::from_secs(5 * 60);

#[derive(Template)]
#[template(path = "log/rows.html")]
struct Rows {
    rows: Vec<Row>,
}

/// Says only that something has changed. The script then asks for its page again.
pub async fn changes(coordinator: State) -> Result<Response, Problem> {
    Ok(respond(coordinator.follow_changes()?.map(|()| Ok(event("change", "-")))))
}

/// `lines` holds rows of the log's page, and `end` follows the step's last.
pub async fn log(
    coordinator: State,
    Path((id, number)): Path<(BuildId, StepNumber)>,
    query: Query,
) -> Result<Response, Problem> {
    let from = query.number("from")?;
    let tails = coordinator.0.follow_log(id, number, from.unwrap_or(1)).await?;
    let mut terminal = Terminal::default();
    let lines = tails.map(move |tail| -> Result<Event, BoxError> {
        let Tail { whole, unfinished } = tail?;
        let mut rows = Vec::from_iter(whole.iter().map(|line| Row::new(line, &mut terminal)));
        // It comes again, so it must leave the terminal's style as it found it.
        rows.extend(unfinished.map(|line| Row::new(&line, &mut terminal.clone())));
        Ok(event("lines", &format!("{}\n", Rows { rows }.render()?)))
    });
    Ok(respond(lines.chain(stream::iter([Ok(event("end", "-"))]))))
}

fn event(name: &str, data: &str) -> Event {
    Event::default().event(name).data(data)
}

fn respond(events: impl Stream<Item = Result<Event, BoxError>> + Send + 'static) -> Response {
    let events = Sse::new(events.take_until(tokio::time::sleep(LIFETIME)));
    // Without this, nginx holds events back until its buffer is full.
    ([("x-accel-buffering", "no")], events.keep_alive(KeepAlive::new())).into_response()
}
