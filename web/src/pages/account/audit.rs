//! `/audit`: who did what, newest first.

use askama::Template;
use domain::audit::{Action, Via};
use master::views::{AuditEntry, AuditQuery};

use crate::pages::query::Query;
use crate::pages::{Answer, Frame, Problem, State, render, show};

#[derive(Template)]
#[template(path = "audit.html")]
struct Page {
    frame: Frame,
    entries: Vec<AuditEntry>,
    is_newest: bool,
    older: Option<i64>,
}

pub async fn page(frame: Frame, coordinator: State, query: Result<Query, Problem>) -> Answer {
    let (by, cursor) = (frame.visitor.caller.operator()?, query?.number("before")?);
    let trail = coordinator.audit_trail(&by, AuditQuery { limit: None, cursor }).await?;
    render(&Page { frame, entries: trail.items, is_newest: cursor.is_none(), older: trail.next })
}

fn verb(action: &Action) -> &'static str {
    match action {
        Action::Start => "started",
        Action::Retry => "retried",
        Action::Cancel => "cancelled",
        Action::Try => "tried a builder on",
        Action::Approve => "approved",
        Action::Correct => "corrected",
        Action::Pause => "paused",
        Action::Resume => "resumed",
        Action::Clean => "cleaned",
        Action::Reload => "reloaded the configuration",
        Action::SignIn => "signed in",
        Action::SignOut => "signed out",
        Action::Command => "gave a command on",
    }
}

fn way(via: &Via) -> &'static str {
    match via {
        Via::Page => "on the dashboard",
        Via::Api => "through the API",
        Via::Signal => "by a signal",
        Via::Comment => "in a comment",
    }
}

/// A page's path in words.
fn subject(target: &str) -> String {
    match target.split_once('/') {
        Some(("pulls", pull)) => pull.replace('/', "#"),
        Some((kind, name)) => format!("{} {name}", kind.trim_end_matches('s')),
        None => target.to_owned(),
    }
}
