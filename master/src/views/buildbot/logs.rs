//! A step's one log, `stdio`.

use bytes::Bytes;
use domain::build::{Build, Step};
use domain::buildbot::Excerpt;
use domain::buildbot::query::Kind::{Flag, Int, Text};
use domain::buildbot::query::Query;
use domain::buildbot::route::StepKey;
use futures_util::stream::{self, StreamExt};
use serde_json::{Value, json};

use super::{Asked, DataReply, Getter, field};
use crate::Error;
use crate::logs::StepLog;

const LOGS: &[Getter<LogRecord>] = &[
    field("logid", Int, |it| json!(it.id)),
    field("name", Text, |_| json!("stdio")),
    field("slug", Text, |_| json!("stdio")),
    field("stepid", Int, |it| json!(it.id)),
    field("complete", Flag, |it| json!(it.is_complete)),
    field("num_lines", Int, |it| json!(it.lines.unwrap_or(0))),
    // Buildbot's letters for a log with streams, and for a deleted one.
    field("type", Text, |it| json!(if it.lines.is_some() { "s" } else { "d" })),
];

struct LogRecord {
    id: i64,
    is_complete: bool,
    /// Absent if it was pruned.
    lines: Option<u64>,
}

impl Asked<'_> {
    pub(super) async fn logs(&self, key: &StepKey) -> Result<Value, Error> {
        let Some((build, found)) = self.find_step(key).await? else {
            return self.reply_from("logs", LOGS, []);
        };
        let lines = match self.coordinator.open_log(build.id, found.step.number).await {
            Ok((step, log, _)) => Some(whole_lines(&step, &log)),
            Err(Error::Gone(_)) => None,
            Err(error) => return Err(error),
        };
        let is_complete = found.step.outcome.is_some();
        self.reply_from("logs", LOGS, [LogRecord { id: found.id(), is_complete, lines }])
    }

    pub(super) async fn contents(&self, key: &StepKey) -> Result<DataReply, Error> {
        let query = Query::parse(self.query, LOGS)?;
        let (build, found) = self.find_step(key).await?.ok_or_else(|| self.not_found())?;
        let (step, mut log, access) =
            self.coordinator.open_log(build.id, found.step.number).await?;
        let (first, lines) = (query.offset, whole_lines(&step, &log));
        let end = query.limit.map_or(lines.max(1), |limit| first + limit);
        if first >= end {
            return Err(Error::NotFound(format!(
                "The log has {lines} lines, and none is asked for."
            )));
        }

        let start = move || {
            let line = log.skip_to_line(first + 1)? - 1;
            Ok(Some((Excerpt::new(first..end.min(lines), line), log)))
        };
        let content = stream::try_unfold(access.run(start).await?, move |state| {
            access.run(move || {
                let Some((mut excerpt, mut log)) = state else { return Ok(None) };
                let chunk = if excerpt.is_done() { None } else { log.next().transpose()? };
                Ok(Some(match chunk {
                    Some(chunk) => (escaped(excerpt.push(&chunk)), Some((excerpt, log))),
                    None => (escaped(excerpt.finish()), None),
                }))
            })
        });
        let id = found.id();
        let open = format!(r#"{{"logchunks":[{{"logid":{id},"firstline":{first},"content":""#);
        let [open, close] =
            [open, r#""}],"meta":{}}"#.into()].map(|it| stream::iter([Ok(it.into())]));
        Ok(DataReply::Stream(open.chain(content).chain(close).boxed()))
    }

    pub(super) async fn raw(&self, key: &StepKey, inline: bool) -> Result<DataReply, Error> {
        let (build, found) = self.find_step(key).await?.ok_or_else(|| self.not_found())?;
        let log = self.coordinator.log_bytes(build.id, found.step.number).await?;
        let whole = 0..log.length();
        let Build { builder, number, worker, .. } = build;
        let worker = worker.map(|it| it.to_string()).unwrap_or_default();
        let heading =
            format!("Builder: {builder}\nBuild number: {number}\nWorker name: {worker}\n");
        let step = found.name.replace(|it: char| !it.is_ascii_alphanumeric() && it != '-', "_");
        Ok(DataReply::Text {
            file_name: (!inline).then(|| format!("{builder}_build_{number}_step_{step}_log_stdio")),
            bytes: stream::iter([Ok(heading.into())]).chain(log.bytes(whole).await?).boxed(),
        })
    }
}

/// A client never asks for a line twice, so one that is still being printed does not count.
fn whole_lines(step: &Step, log: &StepLog) -> u64 {
    if step.outcome.is_some() { log.total_lines() } else { log.line_feeds() }
}

/// As it stands between the quotes of a JSON string.
fn escaped(text: String) -> Bytes {
    let quoted = Bytes::from(Value::String(text).to_string());
    quoted.slice(1..quoted.len() - 1)
}
