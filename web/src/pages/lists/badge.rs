//! `/badges/{builder}.svg`: a builder's result, for a README.

use askama::Template;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use domain::cover::Light;

use crate::pages::query::Query;
use crate::pages::{Path, Problem, State, render};

/// In pixels. The font is monospaced and the text is fitted, so no font's own measures are needed.
const CHARACTER: usize = 7;
const PADDING: usize = 6;

#[derive(Template)]
#[template(path = "lists/badge.svg", escape = "html")]
struct Badge<'a> {
    name: &'a str,
    word: &'static str,
    colour: &'static str,
    /// The widths of the two halves.
    left: usize,
    right: usize,
}

pub async fn image(
    coordinator: State,
    Path(file): Path<String>,
    given: Query,
) -> Result<Response, Problem> {
    let name = file
        .strip_suffix(".svg")
        .ok_or_else(|| master::Error::NotFound("A badge is at `badges/BUILDER.svg`.".to_owned()))?;
    let branch = Some(given.text("branch")).filter(|branch| !branch.is_empty());
    let (word, colour) = match coordinator.badge(name, branch).await? {
        Some(Light::Passed) => ("✓ passed", "#17753a"),
        Some(Light::Failed) => ("✕ failed", "#c2222f"),
        Some(Light::Error) => ("◆ error", "#7d3cc8"),
        _ => ("no result", "#687181"),
    };
    let width = |text: &str| text.chars().count() * CHARACTER + 2 * PADDING;
    let badge = render(&Badge { name, word, colour, left: width(name), right: width(word) })?;
    // A forge's image proxy keeps what it is not told to ask for again.
    Ok(([(CONTENT_TYPE, "image/svg+xml"), (CACHE_CONTROL, "no-cache, private")], badge.0)
        .into_response())
}
