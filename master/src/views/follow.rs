//! Streams for pages that change by themselves. Each reads only when its reader asks for more, so it buffers nothing.

use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::{self, BoxStream, StreamExt};
use protocol::{BuildId, StepNumber};
use tokio::sync::{OwnedSemaphorePermit, watch};
use tokio::time::{Instant, sleep_until, timeout};

use super::Line;
use super::log::PAGE;
use crate::live::STREAMS;
use crate::signal::REPAIR;
use crate::{Coordinator, Error};

/// The least time between two items of a stream. What happens meanwhile is told as one.
const BETWEEN_CHANGES: Duration = Duration::from_millis(500);
const BETWEEN_LINES: Duration = Duration::from_millis(20);

/// What a step has printed since the last tail. Of more than a page, only the last page.
pub struct Tail {
    pub whole: Vec<Line>,
    /// It has no line feed yet, and comes again when it grows.
    pub unfinished: Option<Line>,
}

struct Follower {
    coordinator: Arc<Coordinator>,
    build: BuildId,
    step: StepNumber,
    next_line: u64,
    bytes_seen: u64,
    moved: watch::Receiver<()>,
    not_before: Instant,
    _place: OwnedSemaphorePermit,
}

impl Coordinator {
    /// An item at once, and another whenever a page may have changed.
    pub fn follow_changes(&self) -> Result<BoxStream<'static, ()>, Error> {
        let mut changes = self.live.watch();
        changes.mark_changed();
        let start = (changes, Instant::now(), self.stream_place()?);
        let stream = stream::unfold(start, |(mut changes, not_before, place)| async move {
            sleep_until(not_before).await;
            changes.changed().await.ok()?;
            Some(((), (changes, Instant::now() + BETWEEN_CHANGES, place)))
        });
        Ok(stream.boxed())
    }

    /// A step's output from the line `from` on, as it is written. It ends when the step has.
    pub async fn follow_log(
        self: Arc<Self>,
        build: BuildId,
        step: StepNumber,
        from: u64,
    ) -> Result<BoxStream<'static, Result<Tail, Error>>, Error> {
        self.open_log(build, step).await?;
        let follower = Follower {
            _place: self.stream_place()?,
            moved: self.live.watch_build(build),
            coordinator: self,
            build,
            step,
            next_line: from,
            bytes_seen: 0,
            not_before: Instant::now(),
        };
        Ok(stream::try_unfold(follower, Follower::next).boxed())
    }

    fn stream_place(&self) -> Result<OwnedSemaphorePermit, Error> {
        self.live.streams.clone().try_acquire_owned().map_err(|_| {
            Error::QueueFull(format!("{STREAMS} pages are already being updated. Try again later."))
        })
    }
}

impl Follower {
    async fn next(mut self) -> Result<Option<(Tail, Self)>, Error> {
        sleep_until(self.not_before).await;
        let (log, access) = loop {
            self.moved.mark_unchanged();
            // The step is read before its log, so one that has ended has all of its output there.
            let (step, log, access) = self.coordinator.open_log(self.build, self.step).await?;
            if log.bytes() > self.bytes_seen {
                break (log, access);
            } else if step.outcome.is_some() {
                return Ok(None);
            }
            let _ = timeout(REPAIR, self.moved.changed()).await;
        };
        let end = log.total_lines() + 1;
        let wanted = self.next_line.max(end.saturating_sub(PAGE))..end;
        (self.next_line, self.bytes_seen) = (self.next_line.max(log.line_feeds() + 1), log.bytes());
        let mut whole = access.run(move || log.lines(wanted)).await?;
        let unfinished = whole.pop_if(|line| line.number == self.next_line);
        self.not_before = Instant::now() + BETWEEN_LINES;
        Ok(Some((Tail { whole, unfinished }, self)))
    }
}
