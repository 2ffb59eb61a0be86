//! Notices of a worker's episode.

use std::time::Duration;

use super::{SUBJECT, body, indented};
use crate::episode::{Episode, News, Trouble};
use crate::name::WorkerName;
use crate::report::{Links, Notice, trim};

const LONGEST_OUTPUT: usize = 1_000;

/// For the worker's owners, and the chat. `timeout` is `worker_timeout`.
pub fn worker_notice(
    links: &Links<'_>,
    worker: &WorkerName,
    episode: &Episode,
    news: &News,
    timeout: Duration,
) -> Notice {
    let timeout = humantime::format_duration(timeout);
    let (trouble, mut paragraphs) = match news {
        News::Offline => (Some(Trouble::Offline), vec![
            format!("The worker {worker} is offline: it has been silent for {timeout}."),
            "Check that its host is up, that buildwright-worker runs there, and that it can reach the coordinator."
                .to_owned(),
        ]),
        News::Quarantined(output) => (Some(Trouble::Quarantined), vec![
            format!("The worker {worker} is quarantined, because its health command fails:"),
            indented(&trim::end(output, LONGEST_OUTPUT)),
            "It takes builds again by itself once that command passes.".to_owned(),
        ]),
        News::NotLaunching(what) => (Some(Trouble::Quarantined), vec![
            format!("Launches of the worker {worker} keep failing. Of the last:"),
            indented(&trim::end(what, LONGEST_OUTPUT)),
            "We go on trying for as long as builds wait for it.".to_owned(),
        ]),
        News::Back => (None, vec![format!("The worker {worker} is back, and has been well for {timeout}.")]),
    };
    let url = links.worker(worker);
    paragraphs.push(format!("Its page: {url}"));
    let first = episode.first;
    Notice {
        thread: format!("worker-{worker}-{}", episode.since.as_millisecond()),
        occasion: match trouble {
            Some(trouble) if trouble == first => first.to_string(),
            Some(trouble) => format!("{first}/{trouble}"),
            None => format!("{first}/back"),
        },
        subject: format!("{SUBJECT} Worker {worker} is {first}"),
        body: body(paragraphs),
        url,
    }
}
