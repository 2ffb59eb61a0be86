//! `/builds/{id}/steps/{number}`: a few hundred lines of a step's output, or the lines that a search finds in all of it.

use askama::Template;
use master::views::{Line, LogPage, LogPlace, Matches, Needle};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use protocol::{BuildId, StepNumber};

use super::ansi::{Span, Style, Terminal};
use super::query::Query;
use super::status::Status;
use super::{Answer, Frame, Path, Problem, State, render, show};

#[derive(Template)]
#[template(path = "log.html")]
struct Page {
    frame: Frame,
    log: LogPage,
    place: LogPlace,
    /// What is in the search box. It is marked wherever it shows.
    find: String,
    needle: Option<Needle>,
    /// Shown instead of the log, unless the address names a place in it.
    search: Option<Search>,
}

struct Search {
    /// The lines up to this one were left out.
    after: u64,
    found: Matches,
}

pub struct Row {
    pub number: u64,
    pub spans: Vec<Span>,
    pub cut: bool,
    pub states_failure: bool,
    /// The browser scrolls here, with no script, unless the address names a line.
    pub focused: bool,
}

pub async fn page(
    frame: Frame,
    coordinator: State,
    Path((id, number)): Path<(BuildId, StepNumber)>,
    query: Query,
) -> Answer {
    let place = match (query.number("line")?, query.number("from")?) {
        (Some(line), _) => LogPlace::Around(line),
        (None, Some(line)) => LogPlace::From(line),
        (None, None) if query.has("end") => LogPlace::End,
        (None, None) => LogPlace::Failure,
    };
    let find = query.text("find").to_owned();
    let needle = Needle::new(&find);
    if needle.is_none() && !find.is_empty() {
        let longest = Needle::LONGEST;
        return Err(Problem::bad_query(format!(
            "`find` takes one line of at most {longest} characters."
        )));
    }
    let after = query.number("after")?.unwrap_or(0);
    let search = match (needle.clone(), place) {
        (Some(needle), LogPlace::Failure) => {
            Some(Search { after, found: coordinator.search_log(id, number, needle, after).await? })
        }
        _ => None,
    };
    let log = coordinator.log_page(id, number, place).await?;
    render(&Page { frame, log, place, find, needle, search })
}

impl Row {
    pub fn new(line: &Line, terminal: &mut Terminal) -> Self {
        let mut spans = terminal.line(&line.bytes);
        let cut = Span::cut(&mut spans) || line.cut;
        Self { number: line.number, spans, cut, states_failure: false, focused: false }
    }
}

impl Page {
    fn rows(&self) -> Vec<Row> {
        let (mut terminal, focus) = (Terminal::default(), self.focus());
        let row = |line: &Line| {
            let row = Row::new(line, &mut terminal);
            Row {
                states_failure: self.log.failure_lines.contains(&line.number),
                focused: focus == Some(line.number),
                spans: self.mark(row.spans),
                ..row
            }
        };
        self.log.lines.iter().map(row).collect()
    }

    fn mark(&self, spans: Vec<Span>) -> Vec<Span> {
        let Some(needle) = &self.needle else { return spans };
        let text = String::from_iter(spans.iter().map(|span| span.text.as_str()));
        Span::mark(spans, &Vec::from_iter(needle.find_in(&text)))
    }

    fn marked(&self, text: &str) -> Vec<Span> {
        self.mark(vec![Span { style: Style::default(), text: text.to_owned() }])
    }

    fn find_query(&self) -> String {
        format!("find={}", utf8_percent_encode(&self.find, NON_ALPHANUMERIC))
    }

    fn focus(&self) -> Option<u64> {
        match self.place {
            LogPlace::Failure => {
                Some(self.log.failure_lines.first().copied().unwrap_or(self.log.total_lines))
            }
            LogPlace::Around(line) => Some(line),
            LogPlace::From(_) => None,
            LogPlace::End => Some(self.log.total_lines),
        }
    }

    /// The one after the line in focus, and after the last the first.
    fn next_failure(&self) -> Option<u64> {
        let (lines, here) = (&self.log.failure_lines, self.focus().unwrap_or(0));
        let later = lines.iter().filter(|&&line| line > here && self.search.is_none());
        later.min().or(lines.iter().min()).copied()
    }

    /// The line that was asked for, if the log ends before it.
    fn missing_line(&self) -> Option<u64> {
        match self.place {
            LogPlace::Around(line) | LogPlace::From(line) => {
                Some(line).filter(|&line| line > self.log.total_lines)
            }
            LogPlace::Failure | LogPlace::End => None,
        }
    }

    /// Somebody who chose a place is left in peace there.
    fn follows(&self) -> bool {
        self.log.step.outcome.is_none()
            && self.search.is_none()
            && matches!(self.place, LogPlace::Failure | LogPlace::End)
    }
}

impl Search {
    fn sentence(&self) -> String {
        let Matches { listed, count, stopped_after } = &self.found;
        let mut sentence = match count {
            0 => "No line matches".to_owned(),
            1 => "1 line matches".to_owned(),
            _ => format!("{count} lines match"),
        };
        sentence += &match (self.after, stopped_after) {
            (0, None) => ".".to_owned(),
            (after, None) => format!(" after line {after}."),
            (after, Some(last)) => {
                format!(
                    " from line {} to line {last}, where time ran out.",
                    after.saturating_add(1)
                )
            }
        };
        if *count > listed.len() as u64 {
            sentence += &format!(" These are the first {}.", listed.len());
        }
        sentence
    }

    /// The line after which there is more to see.
    fn goes_on_after(&self) -> Option<u64> {
        let Matches { listed, count, stopped_after } = &self.found;
        let last_listed = listed.last().filter(|_| *count > listed.len() as u64);
        last_listed.map(|last| last.line).or(*stopped_after)
    }
}
