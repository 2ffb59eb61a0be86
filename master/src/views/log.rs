//! A step's output.

use std::ops::Range;
use std::time::{Duration, Instant};

use bytes::Bytes;
use domain::build::Step;
use futures_util::stream::{self, BoxStream, StreamExt};
use protocol::{BuildId, StepNumber};
use tokio::time::timeout;

use super::{BuildView, Line};
use crate::logs::{Matches, Needle, Part, StepLog};
use crate::storage::{self, LogAccess};
use crate::{Coordinator, Error};

/// Lines on one page.
pub(super) const PAGE: u64 = 500;
/// Of those, how many come before the line that was asked for.
const LEAD: u64 = 100;
/// Bytes read in one trip to the disk, unless the log ends first.
const READ: u64 = 256 << 10;
/// How long a search may take, and how long it may wait for its turn.
const SEARCH_TIME: Duration = Duration::from_secs(10);

/// The output so far, byte for byte.
pub struct LogBytes(StepLog, LogAccess);

/// Which part of a log to show. Lines count from 1.
#[derive(Clone, Copy, Debug)]
pub enum LogPlace {
    /// Around the step's first failure, or else the end.
    Failure,
    Around(u64),
    From(u64),
    End,
}

#[derive(Debug)]
pub struct LogPage {
    pub build: BuildView,
    pub step: Step,
    pub previous_step: Option<Step>,
    pub next_step: Option<Step>,
    pub lines: Vec<Line>,
    pub total_lines: u64,
    pub total_bytes: u64,
    /// The lines that state the step's failures.
    pub failure_lines: Vec<u64>,
    /// Where the pages before and after this one start.
    pub earlier: Option<u64>,
    pub later: Option<u64>,
}

impl LogBytes {
    pub fn length(&self) -> u64 {
        self.0.bytes()
    }

    pub async fn bytes(
        self,
        range: Range<u64>,
    ) -> Result<BoxStream<'static, Result<Bytes, Error>>, Error> {
        let (Self(mut log, access), Range { start, end }) = (self, range);
        let skipped = access.run(move || Ok((log.skip_to_byte(start)?, log))).await?;
        let stream = stream::try_unfold(skipped, move |(offset, mut log)| {
            access.run(move || {
                let mut bytes = Vec::new();
                while (bytes.len() as u64) < READ.min(end.saturating_sub(offset))
                    && let Some(more) = log.next()
                {
                    bytes.extend(more?);
                }
                let length = bytes.len() as u64;
                let within = |place: u64| place.saturating_sub(offset).min(length) as usize;
                let part = Bytes::from(bytes).slice(within(start)..within(end));
                Ok((length > 0).then_some((part, (offset + length, log))))
            })
        });
        Ok(stream.boxed())
    }
}

impl Coordinator {
    pub async fn log_bytes(&self, build: BuildId, step: StepNumber) -> Result<LogBytes, Error> {
        let (_, log, access) = self.open_log(build, step).await?;
        Ok(LogBytes(log, access))
    }

    /// The lines after `after` that hold the needle.
    pub async fn search_log(
        &self,
        build: BuildId,
        step: StepNumber,
        needle: Needle,
        after: u64,
    ) -> Result<Matches, Error> {
        let Ok(Ok(turn)) = timeout(SEARCH_TIME, self.live.searches.clone().acquire_owned()).await
        else {
            let sentence = "Too many logs are being searched. Try again in a moment.";
            return Err(Error::QueueFull(sentence.to_owned()));
        };
        let (_, mut log, access) = self.open_log(build, step).await?;
        let search = move || {
            // The turn is held until the work ends, even if its asker has left.
            let (_turn, first_line) = (turn, log.skip_to_line(after.saturating_add(1))?);
            needle.search(log, first_line, after, Instant::now() + SEARCH_TIME)
        };
        access.run(search).await
    }

    pub async fn log_page(
        &self,
        id: BuildId,
        number: StepNumber,
        place: LogPlace,
    ) -> Result<LogPage, Error> {
        let build = self.build_summary(id).await?;
        let (step, log, access) = self.open_log(id, number).await?;
        let mut db = self.store.read().await?;
        let failures = db.failures(id).await?;
        let previous_step = db.step(id, StepNumber(number.0.saturating_sub(1))).await?;
        let next_step = db.step(id, StepNumber(number.0.saturating_add(1))).await?;
        drop(db);
        let failure_lines: Vec<_> = failures
            .iter()
            .filter(|found| found.step == number)
            .filter_map(|found| found.failure.log_line)
            .collect();

        let (total_lines, total_bytes) = (log.total_lines(), log.bytes());
        let last_page = total_lines.saturating_sub(PAGE) + 1;
        let around = |line: u64| line.saturating_sub(LEAD).clamp(1, last_page);
        let first = match place {
            LogPlace::Failure => failure_lines.first().map_or(last_page, |&line| around(line)),
            LogPlace::Around(line) => around(line),
            LogPlace::From(line) if line <= total_lines => line.max(1),
            LogPlace::From(_) | LogPlace::End => last_page,
        };
        let lines = access.run(move || log.lines(first..first + PAGE)).await?;
        let earlier = (first > 1).then(|| first.saturating_sub(PAGE).max(1));
        let later = (first + PAGE <= total_lines).then_some(first + PAGE);
        Ok(LogPage {
            build,
            step,
            previous_step,
            next_step,
            lines,
            total_lines,
            total_bytes,
            failure_lines,
            earlier,
            later,
        })
    }

    pub(super) async fn open_log(
        &self,
        build: BuildId,
        number: StepNumber,
    ) -> Result<(Step, StepLog, LogAccess), Error> {
        let mut db = self.store.read().await?;
        let Some(step) = db.step(build, number).await? else {
            if db.build(build).await?.is_none() {
                return Err(self.missing_build(&mut db, build).await);
            }
            return Err(Error::NotFound(format!("Build {build} has no step {number}.")));
        };
        let file = super::pruned::kept_file(&mut db, build, crate::store::FileKind::Log).await?;
        drop(db);
        let (log, access) = storage::open_log(self, build, Part::output(number), file).await?;
        Ok((step, log, access))
    }
}
