//! `/console`: commits down, builders across.

use std::collections::BTreeMap;

use askama::Template;
use domain::build::Commit;
use domain::console::{Boxed, Group};
use domain::cover::Light;
use domain::name::RepositoryName;
use master::views::{ConsoleQuery, ConsoleView};

use super::to;
use crate::pages::query::Query;
use crate::pages::status::Status;
use crate::pages::{Answer, Frame, State, render, show};

/// Up to this many columns have their names written across.
const FEW: usize = 6;

#[derive(Template)]
#[template(path = "lists/console.html")]
struct Page {
    frame: Frame,
    query: ConsoleQuery,
    view: ConsoleView,
}

struct Row<'a> {
    commit: &'a Commit,
    /// Those that start in this row.
    cells: Vec<Cell>,
}

enum Cell {
    Empty(usize),
    Build(usize, Boxed),
    /// The worst of a tag's folded builders, how many share that, and a sentence on them all.
    Tally(Status, usize, String),
}

pub async fn page(frame: Frame, coordinator: State, given: Query) -> Answer {
    let text = |name| given.text(name).to_owned();
    let query = ConsoleQuery {
        repository: text("repository"),
        branch: text("branch"),
        tag: text("tag"),
        builder: text("builder"),
        broken: !matches!(given.text("broken"), "" | "false"),
        from: text("from"),
        limit: given.number("limit")?,
        skip: given.number("skip")?.unwrap_or_default(),
    };
    let view = coordinator.console(&query).await?;
    render(&Page { frame, query, view })
}

impl Page {
    fn rows(&self) -> Vec<Row<'_>> {
        let mut rows = Vec::from_iter(
            self.view.commits.iter().map(|commit| Row { commit, cells: Vec::new() }),
        );
        for group in &self.view.groups {
            for column in &group.builders {
                let mut top = 0;
                for span in &column.boxes {
                    let cell =
                        span.build.map_or(Cell::Empty(span.rows), |it| Cell::Build(span.rows, it));
                    rows[top].cells.push(cell);
                    top += span.rows;
                }
            }
            for (row, counts) in rows.iter_mut().zip(&group.tallies) {
                row.cells.push(tally(counts));
            }
        }
        rows
    }

    fn has_few_columns(&self) -> bool {
        self.view.groups.iter().map(width).sum::<usize>() <= FEW
    }

    fn has_folded(&self) -> bool {
        self.view.groups.iter().any(|group| group.folded > 0)
    }

    fn shows(&self, repository: &RepositoryName) -> bool {
        self.view.repository.as_ref() == Some(repository)
    }

    fn of_repository(&self, name: &RepositoryName) -> String {
        to::page(&self.frame, "console", [("repository", name.as_str())])
    }

    /// This page's address with one filter changed.
    fn with(&self, changed: &str, value: impl ToString) -> String {
        let (query, value) = (&self.query, value.to_string());
        let number = |number: u32| if number == 0 { String::new() } else { number.to_string() };
        let limit = number(query.limit.unwrap_or_default());
        let skip = number(if changed == "from" { query.skip } else { 0 });
        let filters = [
            ("repository", query.repository.as_str()),
            ("branch", &query.branch),
            ("tag", &query.tag),
            ("builder", &query.builder),
            ("broken", if query.broken { "true" } else { "" }),
            ("from", &query.from),
            ("limit", &limit),
            ("skip", &skip),
        ];
        let filters =
            filters.map(|(name, old)| (name, if name == changed { &value[..] } else { old }));
        to::page(&self.frame, "console", filters)
    }
}

fn width(group: &Group) -> usize {
    group.builders.len() + usize::from(group.folded > 0)
}

fn tally(counts: &BTreeMap<Light, usize>) -> Cell {
    let Some((worst, &count)) = counts.first_key_value() else { return Cell::Empty(1) };
    let all = Vec::from_iter(counts.iter().map(|(light, count)| format!("{count} {light}")));
    Cell::Tally(Status::of_light(worst), count, all.join(", "))
}
