//! For a worker's owners, when its trouble kept a pull request from being tested.

use diagnose::Failure;
use url::Url;

use super::{SUBJECT, body, indented};
use crate::build::Build;
use crate::name::WorkerName;
use crate::report::{Links, Notice};

/// Its occasion is the day, since a sick machine fails every pull request that it gets.
pub fn trouble_notice(
    dashboard: &Url,
    worker: &WorkerName,
    build: &Build,
    failure: &Failure,
) -> Notice {
    let url = Links { dashboard, forge: None }.build(build.id);
    let paragraphs = vec![
        format!(
            "{worker} could not test a pull request with {}, and the change is not to blame:",
            build.builder
        ),
        indented(if failure.excerpt.trim().is_empty() {
            &failure.message
        } else {
            &failure.excerpt
        }),
        format!("The build: {url}"),
        "You hear of this at most once a day.".to_owned(),
    ];
    Notice {
        thread: format!("trouble-{worker}"),
        occasion: build.finished_at.unwrap_or(build.queued_at).strftime("%F").to_string(),
        subject: format!("{SUBJECT} {worker} is in trouble"),
        body: body(paragraphs),
        url,
    }
}
