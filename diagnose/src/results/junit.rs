//! JUnit XML, read one test at a time. Entities that a file declares are never expanded.

use std::io::BufRead;

use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Error, Reader};

use super::{Passes, TRUNCATION_ERROR, heading, lines, one_line};
use crate::announcement::Announcement;
use crate::context::Context;
use crate::findings::Subject;
use crate::output::Output;
use crate::runners::lit::{Block, Status};
use crate::text::quote;
use crate::{Counts, Kind};

const MAX_DEPTH: usize = 64;

#[derive(Default)]
struct Case {
    class: String,
    name: String,
    /// The `message` of its first `<failure>` or `<error>`.
    failure: Option<String>,
    is_skipped: bool,
    was_retried: bool,
    /// The text of its failures, then of its stdout and stderr.
    text: String,
}

pub(super) fn read(
    file: impl BufRead,
    context: &mut Context,
    passes: &mut Passes,
    next_entry: impl Fn(),
) -> Result<(), String> {
    let mut reader = Reader::from_reader(file);
    reader.config_mut().expand_empty_elements = true;
    let mut document = Document::default();
    let mut buffer = Vec::new();
    let result = loop {
        buffer.clear();
        match reader.read_event_into(&mut buffer) {
            Ok(Event::Eof) if document.depth > 0 => break Err(TRUNCATION_ERROR.to_owned()),
            Ok(Event::Eof) if !document.is_junit => break Err("it has no <testsuite>".to_owned()),
            Ok(Event::Eof) => break Ok(()),
            Ok(Event::Start(_)) if document.depth == MAX_DEPTH => {
                break Err(format!("it nests deeper than {MAX_DEPTH}"));
            }
            Ok(event) => document.read(event, context),
            Err(Error::Syntax(_)) if reader.get_mut().fill_buf().is_ok_and(<[u8]>::is_empty) => {
                break Err(TRUNCATION_ERROR.to_owned());
            }
            Err(Error::Io(error)) => break Err(error.to_string()),
            Err(error) => break Err(format!("{error} at byte {}", reader.error_position())),
        }
        if let Some(name) = document.passed.take() {
            passes.note(&name);
        }
        if document.case.is_none() {
            next_entry();
        }
    };
    document.case.take_if(|case| case.failure.is_none());
    document.end_case(context);
    result
}

#[derive(Default)]
struct Document {
    depth: usize,
    is_junit: bool,
    suite: String,
    case: Option<Case>,
    /// The test that the last event ended, if it passed.
    passed: Option<String>,
}

impl Document {
    fn read(&mut self, event: Event, context: &mut Context) {
        let text = match &event {
            Event::Start(element) => return self.start(element),
            Event::End(element) => {
                self.depth = self.depth.saturating_sub(1);
                if element.local_name().as_ref() == "testcase" {
                    self.end_case(context);
                }
                "\n".to_owned()
            }
            Event::Text(text) => text.to_string(),
            Event::CData(text) => text.to_string(),
            Event::GeneralRef(name) => text_of(&format!("&{};", &**name)),
            _ => return,
        };
        if let Some(case) = &mut self.case {
            case.text.push_str(&text);
        }
    }

    fn start(&mut self, element: &BytesStart) {
        self.depth += 1;
        let attribute = |name| {
            element
                .try_get_attribute(name)
                .ok()
                .flatten()
                .map_or(String::new(), |found| text_of(&found.value))
        };
        match (element.local_name().as_ref(), &mut self.case) {
            ("testsuites", _) => self.is_junit = true,
            ("testsuite", _) => (self.is_junit, self.suite) = (true, one_line(&attribute("name"))),
            ("testcase", case) => {
                let is_skipped = matches!(attribute("status").as_str(), "notrun" | "disabled");
                *case = Some(Case {
                    class: one_line(&attribute("classname")),
                    name: one_line(&attribute("name")),
                    is_skipped,
                    ..Case::default()
                });
            }
            ("failure" | "error", Some(case)) => {
                case.failure = case.failure.take().or_else(|| Some(attribute("message")))
            }
            ("skipped", Some(case)) => case.is_skipped = true,
            ("flakyFailure" | "flakyError" | "rerun", Some(case)) => case.was_retried = true,
            _ => {}
        }
    }

    fn end_case(&mut self, context: &mut Context) {
        let Some(case) = self.case.take() else { return };
        let (name, none) = (case.full_name(&self.suite), Counts::default());
        let Some(message) = &case.failure else {
            if case.was_retried {
                context.findings.flaky(&name);
            }
            self.passed = (!case.is_skipped).then_some(name);
            return context.findings.count(if case.is_skipped {
                Counts { skipped: 1, ..none }
            } else {
                Counts { passed: 1, ..none }
            });
        };
        context.findings.count(Counts { failed: 1, ..none });

        let text = if case.text.trim().is_empty() { message } else { case.text.trim_start() };
        let line = heading("FAIL", &name);
        if name.contains(" :: ") {
            let mut block = Block::new(Some(Status { code: "FAIL".to_owned(), name, line }));
            lines(text, context).for_each(|line| block.push(line));
            return block.report(context);
        }
        let mut output = Output::default();
        lines(text, context).map(crate::tools::as_gtest_failure).for_each(|line| output.push(line));
        let command = (self.suite == "pytest").then(|| format!("pytest {}", quote(&name)));
        let kind = if message == "Timeout" { Kind::Timeout } else { Kind::Test };
        let announcement = Announcement {
            ending: message.lines().next().map(|how| (kind, one_line(how))),
            ..Announcement::new(Subject::test(&name, command), line)
        };
        let output = context.drain(&mut output);
        context.fail(&announcement, &output);
    }
}

impl Case {
    /// As near as can be to the name that its runner prints.
    fn full_name(&self, suite: &str) -> String {
        let Self { class, name, .. } = self;
        if class.is_empty() || class == name {
            return name.clone();
        }
        if suite == "pytest" {
            let (module, classes): (Vec<_>, Vec<_>) =
                class.split('.').partition(|part| !part.starts_with("Test"));
            let classes: String = classes.iter().map(|class| format!("{class}::")).collect();
            return format!("{}.py::{classes}{name}", module.join("/"));
        }
        // lit gives a test at the top of its suite the suite's name for a folder.
        match class.strip_prefix(suite).and_then(|rest| rest.strip_prefix('.')) {
            Some(folder) if folder == suite => format!("{suite} :: {name}"),
            Some(folder) => format!("{suite} :: {folder}/{name}"),
            None => format!("{class}.{name}"),
        }
    }
}

/// Unknown entities stay as they are written.
fn text_of(escaped: &str) -> String {
    unescape(escaped).map_or_else(|_| escaped.to_owned(), |text| text.into_owned())
}
