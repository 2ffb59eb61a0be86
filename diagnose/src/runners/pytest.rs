//! pytest, which reports a failure under a short title and gives its full name only elsewhere.

use super::{Entry, Hold, Runner, entry, number_before};
use crate::announcement::Announcement;
use crate::cause::Cause;
use crate::cause_list::summarize_causes;
use crate::context::Context;
use crate::cursor::At;
use crate::explain::choose;
use crate::findings::{Checkpoint, MAX_FAILURES, Subject};
use crate::line::Line;
use crate::output::Output;
use crate::text::{pattern, quote};
use crate::{Counts, Kind};

pub(super) const ENTRY: Entry =
    entry::<Pytest>(&["session starts", "FAIL", "RROR", " passed", "no test"]);

#[derive(Default)]
struct Pytest {
    part: Part,
    output: Output,
    /// The heading of the report that is being read, or under `-v` the test that is running.
    current: Option<(String, Line)>,
    reports: Vec<Report>,
    /// The failed tests that were named in full, with the line that says most about each.
    named: Vec<(String, Line)>,
    session: Session,
    /// The findings before a session was interrupted. If it passes after all, what followed was a test's output.
    checkpoint: Option<Checkpoint>,
}

/// What tells the current session from those that its tests start.
#[derive(Default)]
struct Session {
    /// It began with `test session starts`, so its totals have a rule too. Under `-q` neither is printed.
    has_heading: bool,
    /// The length of `Pytest::named` while its tests ran.
    live_result_count: usize,
    /// Its `FAILURES` have begun, or a section that follows them.
    is_past_failures_heading: bool,
    /// It has begun to show what its tests printed.
    has_captured_output: bool,
    /// How many nested sessions are open.
    nested_depth: u32,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Part {
    #[default]
    Outside,
    Running,
    Failures,
    /// Warnings, durations, the output of passes, and the short summary.
    Other,
}

struct Report {
    /// As it ends the test's node id.
    title: String,
    /// The file of the outermost frame, which as a rule is the test's.
    file: Option<String>,
    cause: Cause,
}

impl Runner for Pytest {
    fn read(&mut self, line: Line, context: &mut Context) -> Option<Line> {
        let text = line.trimmed();
        let heading =
            text.starts_with('=').then(|| pattern!(r"^=+ (.+?) =+$").captures(text)).flatten();
        let heading = heading.map(|found| found[1].to_owned());
        let title = text
            .starts_with('_')
            .then(|| pattern!(r"^_+ (.*[^_ ].*?) _+$").captures(text))
            .flatten();
        let counts = totals(heading.as_deref().unwrap_or(text), self.session.has_heading);
        if self.is_nested_session(text, heading.as_deref(), counts.is_some()) {
            if self.part != Part::Other {
                self.output.push(line);
            }
        } else if let Some(counts) = counts {
            self.read_totals(counts, heading.is_some(), context);
        } else if let Some((part, heading)) =
            heading.and_then(|heading| Some((self.part_under(&heading)?, heading)))
        {
            if part == Part::Running {
                self.close(context);
            }
            self.end_report(context);
            match self.part {
                Part::Outside => context.settle(),
                Part::Running => self.session.live_result_count = self.named.len(),
                Part::Failures | Part::Other => {}
            }
            self.session.has_heading |= part == Part::Running;
            self.session.is_past_failures_heading |=
                matches!(heading.as_str(), "FAILURES" | "PASSES");
            self.part = part;
        } else if let Some(title) =
            title.filter(|title| self.part == Part::Failures || self.is_first_report(&title[1]))
        {
            self.end_report(context);
            self.part = Part::Failures;
            self.current = Some((title[1].to_owned(), line.clone()));
        } else if self.part == Part::Failures {
            self.output.push(line);
        } else if !self.read_result(&line, context) {
            match self.part {
                Part::Outside => return Some(line),
                Part::Running => self.output.push(line),
                Part::Failures | Part::Other => {}
            }
        }
        None
    }

    fn holds(&self) -> Hold {
        match self.part {
            Part::Outside => Hold::Nothing,
            _ if self.session.nested_depth > 0 && self.session.has_captured_output => Hold::Report,
            Part::Running | Part::Other => Hold::Live,
            Part::Failures => Hold::Report,
        }
    }

    fn close(&mut self, context: &mut Context) {
        if self.session.has_heading || self.session.nested_depth > 0 {
            self.checkpoint = Some(context.findings.create_checkpoint());
            context.findings.abandon_run();
        }
        if self.part == Part::Running {
            let output = context.drain(&mut self.output);
            let running =
                self.current.take().map(|(name, line)| Announcement::new(subject(&name), line));
            let nameless = || {
                output.first().map(|line| Announcement::new(Subject::nameless_test(), line.clone()))
            };
            if let Some(announcement) = running.or_else(nameless) {
                context.fail_unfinished(&announcement, &output);
            }
        }
        self.end_session(context);
    }
}

/// Totals with nothing but warnings could be any tool's, unless `is_in_session`.
fn totals(text: &str, is_in_session: bool) -> Option<Counts> {
    let is_totals = text.starts_with(|c: char| c.is_ascii_digit() || c == 'n')
        && (pattern!(
            r"^(?:\d+ (?:failed|passed|skipped|errors?|deselected|xfailed|xpassed)\b.*"
            r"|no tests ran) in [\d.]+ ?s"
        )
        .is_match(text)
            || (is_in_session && pattern!(r"^\d+ warnings? in [\d.]+ ?s").is_match(text)));
    let sum = |words: &[&str]| {
        words.iter().map(|word| number_before(text, word)).fold(0, u64::saturating_add)
    };
    is_totals.then(|| Counts {
        passed: sum(&["passed"]),
        failed: sum(&["failed", "error", "errors"]),
        skipped: sum(&["skipped"]),
    })
}

fn subject(node: &str) -> Subject {
    // Other programs print `ERROR setup.py`.
    let is_tentative = !node.contains("::");
    Subject { is_tentative, ..Subject::test(node, Some(format!("pytest {}", quote(node)))) }
}

impl Pytest {
    /// Whether the line `text` belongs to a session that a test started, as `-s` and `-rA` show.
    fn is_nested_session(&mut self, text: &str, heading: Option<&str>, is_totals: bool) -> bool {
        if self.part == Part::Outside {
            return false;
        }
        let has_died = || {
            let is_end = |line: &Line| {
                line.text.contains("Fatal Python error: ") || line.text.starts_with("+ ")
            };
            self.part == Part::Running && self.output.latest().any(is_end)
        };
        // Under `-s`, it starts on the line of the test's name.
        let is_start = text.ends_with('=') && text.contains("= test session starts =");
        let session = &mut self.session;
        let is_quiet_start = session.nested_depth == 0
            && session.is_past_failures_heading
            && session.has_captured_output
            && matches!(heading, Some("FAILURES" | "ERRORS"));
        if is_quiet_start
            || (is_start && (session.has_heading || session.has_captured_output) && !has_died())
        {
            session.nested_depth = session.nested_depth.saturating_add(1);
        } else if session.nested_depth > 0 {
            session.nested_depth -= u32::from(is_totals);
        } else {
            session.has_captured_output |= text.starts_with('-') && text.contains("- Captured ");
            return is_totals
                && heading.is_none()
                && session.has_heading
                && session.has_captured_output;
        }
        true
    }

    fn read_totals(&mut self, counts: Counts, has_rule: bool, context: &mut Context) {
        if self.session.has_heading && !has_rule {
            // A test under `-s` has run `pytest -q`, so the reports since this session's last result were its.
            if self.part != Part::Running {
                self.named.truncate(self.session.live_result_count);
                self.reports.clear();
                self.output.take();
                (self.part, self.current) = (Part::Running, None);
            }
            self.session.is_past_failures_heading = false;
            return;
        }
        if has_rule
            && !self.session.has_heading
            && let Some(checkpoint) = self.checkpoint.take().filter(|_| counts.failed == 0)
        {
            context.findings.roll_back(&checkpoint);
        }
        self.end_session(context);
        context.findings.end_run(counts);
    }

    fn part_under(&self, heading: &str) -> Option<Part> {
        match heading {
            "test session starts" => Some(Part::Running),
            "FAILURES" | "ERRORS" => Some(Part::Failures),
            "short test summary info" | "warnings summary" | "PASSES" | "XFAILURES" | "XPASSES" => {
                Some(Part::Other)
            }
            _ => (self.part != Part::Outside && pattern!(r"durations$|coverage").is_match(heading))
                .then_some(Part::Other),
        }
    }

    /// In a log that starts among the reports.
    fn is_first_report(&self, title: &str) -> bool {
        self.part == Part::Outside
            && pattern!(r"^(?:ERROR (?:collecting|at) |test|\w*Test\w*\.)").is_match(title)
    }

    /// A result under `-v`, or a line of the short summary.
    fn read_result(&mut self, line: &Line, context: &mut Context) -> bool {
        if !line.text.contains(".py") && !line.text.starts_with("FAILED") {
            return false;
        }
        // Nearly all are passes, which need no closer look.
        let is_pass = line.text.contains(" PASSED") && line.text.contains(".py::");
        if is_pass && self.part == Part::Running && !line.alarming {
            self.current = None;
            self.output.take();
            return true;
        }
        let shapes = [
            pattern!(
                r"^(?:\[gw\d+\] (?:\[ *\d+%\] )?)?(?<how>FAILED|ERROR|RERUN) (?<node>\S+\.py(?:::[^\[ ]+"
                r"(?:\[.*?\])?)?)(?: - .*)?$"
            ),
            pattern!(
                r"^(?<node>\S+\.py::[^\[ ]+(?:\[.*\])?)(?: <- \S+)?(?: (?<how>[A-Z]{4,7})\b.*| .*)?$"
            ),
        ];
        let Some(found) = shapes.iter().find_map(|shape| shape.captures(line.trimmed())) else {
            return false;
        };
        let node = &found["node"];
        match found.name("how").map(|how| how.as_str()) {
            Some("FAILED" | "ERROR") => {
                if let Some(known) = self.named.iter_mut().find(|(name, _)| name == node) {
                    known.1 = line.clone();
                } else {
                    if self.named.len() == MAX_FAILURES {
                        self.end_named(context);
                    }
                    self.named.push((node.to_owned(), line.clone()));
                }
            }
            Some("RERUN") => context.findings.flaky(node),
            Some(_) => {}
            None if self.part == Part::Running => {
                self.output.take();
                self.output.push(line.clone());
                self.current = Some((node.to_owned(), line.clone()));
                return true;
            }
            None => return self.part != Part::Outside,
        }
        if self.part == Part::Running {
            self.current = None;
            self.output.take();
        }
        true
    }

    fn end_report(&mut self, context: &mut Context) {
        let mut output = context.drain(&mut self.output);
        let current = self
            .current
            .take()
            .filter(|_| self.part == Part::Failures && self.reports.len() < MAX_FAILURES);
        let Some((title, heading)) = current else {
            output.retain(|_| self.part == Part::Failures);
            return self.reports.extend(
                At::each(&output)
                    .filter_map(one_line_report)
                    .take(MAX_FAILURES.saturating_sub(self.reports.len())),
            );
        };
        let title = pattern!(r"^ERROR (?:collecting|at \w+ of) |^\[doctest\] ").replace(&title, "");
        let (path, parameters) = title.split_at(title.find('[').unwrap_or(title.len()));
        let title = if path.ends_with(".py") {
            title.to_string()
        } else {
            path.replace('.', "::") + parameters
        };

        // What the test printed follows its traceback, which is the cause.
        let captured = output
            .iter()
            .position(|line| line.trimmed().starts_with('-') && line.text.contains(" Captured "));
        let length = captured.unwrap_or(output.len());
        let (traceback, printed) = output.split_at_mut(length);
        // All else in it is source code and values.
        if traceback.iter().any(is_explanation) {
            traceback.iter_mut().for_each(|line| line.alarming &= is_explanation(line));
        }
        let printed_causes = context.causes(printed);
        let found = match choose(context.causes(traceback), true) {
            Some(cause) => {
                Some(cause.with_other_causes(summarize_causes(&printed_causes, u64::MAX)))
            }
            None => choose(printed_causes, true),
        };
        let cause = match found {
            Some(cause) => cause.preceded_by([&heading]),
            None => Announcement::new(Subject::nameless_test(), heading).cause(None, traceback),
        };
        let complaints = printed
            .iter()
            .skip(1)
            .filter(|line| line.alarming && line.number > *cause.span().end());
        let cause = cause.clone().followed_by(complaints.take(4));
        let file = traceback.iter().find_map(|line| {
            Some(pattern!(r"^(\S+\.py):\d+:").captures(line.trimmed())?[1].to_owned())
        });
        self.reports.push(Report { title, file, cause });
    }

    fn end_named(&mut self, context: &mut Context) {
        for (node, line) in std::mem::take(&mut self.named) {
            let is_its = |report: &Report| {
                node == report.title
                    || node.split_once("::").is_some_and(|(_, rest)| rest == report.title)
            };
            let report = self
                .reports
                .iter()
                .position(|report| is_its(report) || report.title.is_empty())
                .map(|index| self.reports.remove(index));
            context.findings.report(subject(&node), || match report {
                Some(report) => report.cause,
                None => from_summary(&line),
            });
            // A test can fail and then fail its teardown too.
            self.reports.retain(|report| {
                !(is_its(report) && report.file.as_ref().is_some_and(|file| node.starts_with(file)))
            });
        }
    }

    fn end_session(&mut self, context: &mut Context) {
        self.end_report(context);
        self.end_named(context);
        for Report { title, file, cause } in std::mem::take(&mut self.reports) {
            let node = file
                .filter(|_| !title.ends_with(".py"))
                .map_or_else(|| title.clone(), |file| format!("{file}::{title}"));
            context.findings.report(
                if title.is_empty() { Subject::nameless_test() } else { subject(&node) },
                || cause,
            );
        }
        (self.part, self.session) = (Part::Outside, Session::default());
    }
}

fn is_explanation(line: &Line) -> bool {
    line.trimmed().starts_with("E   ")
}

/// `--tb=line` gives no title, and keeps the order of the summary.
fn one_line_report(at: At) -> Option<Report> {
    let found = at.captures(pattern!(
        r"^(?<file>\S+\.py):(?<line>\d+): (?<message>\w+(?:Error|Exception|Failed)?: .+|assert .+)"
    ))?;
    Some(Report {
        title: String::new(),
        file: None,
        cause: at.cause(Kind::Test, &found["message"]).placed(&found),
    })
}

fn from_summary(line: &Line) -> Cause {
    match line.text.split_once(" - ") {
        Some((_, message)) if message.contains("Timeout") => {
            Cause::new(Kind::Timeout, message, line)
        }
        Some((_, message)) => Cause::new(Kind::Test, message, line),
        None => Cause::new(Kind::Test, "failed", line).weak(),
    }
}
