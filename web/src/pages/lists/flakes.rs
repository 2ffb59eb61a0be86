//! `/tests` and `/tests/history`: the flakiest tests, and what became of one.

use askama::Template;
use master::views::{RATED_BUILDS, TestHistory, TestQuery, TestView};

use super::words;
use crate::pages::query::Query;
use crate::pages::status::Status;
use crate::pages::{Answer, Frame, State, render, show};

const TESTS_SHOWN: u32 = 50;
/// Builders named beside a test in the list.
const NAMED: usize = 3;

#[derive(Template)]
#[template(path = "lists/tests.html")]
struct List {
    frame: Frame,
    tests: Vec<TestView>,
}

#[derive(Template)]
#[template(path = "lists/test.html")]
struct History {
    frame: Frame,
    test: TestHistory,
    is_newest: bool,
}

pub async fn list(frame: Frame, coordinator: State) -> Answer {
    render(&List { frame, tests: coordinator.flakiest_tests(Some(TESTS_SHOWN)).await? })
}

pub async fn history(frame: Frame, coordinator: State, given: Query) -> Answer {
    let query = TestQuery { name: given.text("name").to_owned(), cursor: given.number("before")? };
    let test = coordinator.test_history(&query).await?;
    render(&History { frame, test, is_newest: query.cursor.is_none() })
}
