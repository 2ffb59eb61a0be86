//! `/search`: straight to what was meant, or else a list of what it could be.

use askama::Template;
use axum::response::{IntoResponse, Redirect, Response};
use master::views::{Found, Hit};

use super::to;
use crate::pages::query::Query;
use crate::pages::{Frame, Problem, State, render, show};

#[derive(Template)]
#[template(path = "lists/search.html")]
struct Page {
    frame: Frame,
    text: String,
    found: Found,
}

pub async fn page(frame: Frame, coordinator: State, given: Query) -> Result<Response, Problem> {
    let text = given.text("q").trim().to_owned();
    let found = if text.is_empty() { Found::default() } else { coordinator.search(&text).await? };
    Ok(match found.only() {
        Some(hit) => Redirect::to(&to::hit(&frame, hit)).into_response(),
        None => render(&Page { frame, text, found })?.into_response(),
    })
}

impl Page {
    fn hits(&self) -> Vec<&Hit> {
        self.found.exact.iter().chain(&self.found.partial).collect()
    }
}
