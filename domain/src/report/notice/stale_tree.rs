//! For a builder's owners, when a stale build tree failed a pull request.

use diagnose::Failure;
use url::Url;

use super::{SUBJECT, body, indented};
use crate::build::Build;
use crate::config::Builder;
use crate::report::{Links, Notice};

/// Its occasion is the day, so that a missing dependency sends at most one mail a day.
pub fn create_stale_tree_notice(
    dashboard: &Url,
    builder: &Builder,
    build: &Build,
    failure: &Failure,
) -> Notice {
    let (name, url) = (&builder.name, Links { dashboard, forge: None }.build(build.id));
    let remedy = if builder.may_be_cleaned() {
        "The workspace is cleaned for the next build."
    } else {
        "The builder has `clean: never`, so the tree stays stale until somebody asks for a clean build."
    };
    let paragraphs = vec![
        format!(
            "A pull request failed on {name} in the worker's used tree, and passed from a clean one:"
        ),
        indented(&failure.message),
        format!("The build may lack a dependency. {remedy}"),
        format!("The build: {url}"),
    ];
    Notice {
        thread: format!("stale-tree-{name}"),
        occasion: build.finished_at.unwrap_or(build.queued_at).strftime("%F").to_string(),
        subject: format!("{SUBJECT} {name} had a stale build tree"),
        body: body(paragraphs),
        url,
    }
}
