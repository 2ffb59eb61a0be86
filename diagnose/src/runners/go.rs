//! `go test`. A test's output follows its result, or with `-v` its start.

use std::collections::VecDeque;

use super::{Entry, Hold, Runner, entry};
use crate::announcement::Announcement;
use crate::cause::Cause;
use crate::cause_list::{CauseSummary, summarize_causes};
use crate::context::Context;
use crate::cursor::At;
use crate::explain::choose;
use crate::findings::Subject;
use crate::line::Line;
use crate::text::{escape, pattern, quote};
use crate::{Counts, Kind};

pub(super) const ENTRY: Entry = entry::<Go>(&["FAIL", "=== RUN", "ok  \t", "no test"]);

const MAX_TESTS: usize = 50;
/// The lines of a test's output from which its first cause is chosen.
const MAX_PRIMARY_LINES: usize = 40;
/// The output that is kept of one test, past `MAX_PRIMARY_LINES`.
const MAX_OUTPUT_BYTES: usize = 128 << 10;

#[derive(Default)]
struct Go {
    /// The output of the tests that printed last.
    printed: VecDeque<TestOutput>,
    failed: Option<(String, Line)>,
    /// Whether the next lines are the output of the last of `printed`.
    is_printing: bool,
    /// The name and indent of the top-level test that was named last.
    top_level_test: (String, usize),
    package: Package,
}

#[derive(Default)]
struct TestOutput {
    name: String,
    lines: Vec<Line>,
    /// With the lines that were dropped.
    byte_count: usize,
    is_truncated: bool,
}

/// The run of one package's test program.
#[derive(Default)]
struct Package {
    /// Without `-v`, only the failed tests.
    counts: Counts,
    /// The program has printed its closing `PASS` or `FAIL`.
    is_complete: bool,
    /// How often the run was reported as abandoned.
    abandoned_count: u32,
}

impl Runner for Go {
    fn read(&mut self, line: Line, context: &mut Context) -> Option<Line> {
        let text = line.trimmed();
        // `t.Log` indents what it prints, which may be the output of another `go test`.
        let is_indented = self.is_printing && line.indent() > self.top_level_test.1;
        let marker = || {
            pattern!(r"^(?:=== (?:RUN|CONT|NAME|PAUSE) +|--- (?<how>FAIL|PASS|SKIP): )(?<name>\S+)")
                .captures(text)
                .filter(|found| !is_indented || is_subtest(&found["name"], &self.top_level_test.0))
        };
        if let Some(found) =
            (text.starts_with("=== ") || text.starts_with("--- ")).then(marker).flatten()
        {
            let name = &found["name"];
            if !is_indented {
                let top_level_name = name.split('/').next().unwrap_or(name);
                self.top_level_test = (top_level_name.to_owned(), line.indent());
            }
            self.read_marker(name, found.name("how").map(|how| how.as_str()), &line, context);
            return None;
        }
        if !is_indented && self.read_package_result(text, context) {
            return Some(line);
        }
        if !self.is_printing {
            return Some(line);
        }
        let is_closing = !is_indented && matches!(text, "FAIL" | "PASS");
        if is_closing || text.starts_with("panic: test timed out") {
            self.end_test(context);
            self.package.is_complete = is_closing;
            return Some(line);
        }
        if let Some(output) = self.printed.back_mut() {
            output.byte_count += line.text.len() + size_of::<Line>();
            if output.lines.len() < MAX_PRIMARY_LINES || output.byte_count < MAX_OUTPUT_BYTES {
                output.lines.push(line);
            } else {
                output.is_truncated = true;
            }
        }
        None
    }

    fn holds(&self) -> Hold {
        if self.is_printing { Hold::Live } else { Hold::Nothing }
    }

    fn close(&mut self, context: &mut Context) {
        let was_printing = self.is_printing;
        self.end_test(context);
        if self.package.is_complete {
            self.end_package(context);
        } else if was_printing {
            self.package.abandoned_count = self.package.abandoned_count.saturating_add(1);
            context.findings.abandon_run();
        }
    }
}

fn is_subtest(name: &str, parent_name: &str) -> bool {
    name.strip_prefix(parent_name).is_some_and(|rest| rest.starts_with('/'))
}

/// Reads a line that `t.Error` or `t.Log` printed.
fn read_logged_line(at: At) -> Option<Cause> {
    let found = at.captures(pattern!(r"^(?<file>\S+\.go):(?<line>\d+): ?(?<message>.*)"))?;
    let cause = at.cause(Kind::Test, &found["message"]).placed(&found);
    Some(cause.followed_by(at.ahead(12).map(At::line)))
}

impl Go {
    /// `result` is `None` for a line that starts or continues the test `name`.
    fn read_marker(
        &mut self,
        name: &str,
        result: Option<&str>,
        line: &Line,
        context: &mut Context,
    ) {
        // A parent only passes its subtests' failures on.
        self.failed.take_if(|(parent, _)| is_subtest(name, parent) && result == Some("FAIL"));
        if !matches!(result, Some("PASS" | "SKIP")) || line.indent() <= self.top_level_test.1 {
            self.end_test(context);
        }
        if self.package.is_complete {
            // A test program that runs on its own prints no line for its package.
            self.end_package(context);
        }
        let index = self.printed.iter().position(|output| output.name == name);
        let known = index.and_then(|index| self.printed.remove(index));
        self.printed.push_back(
            known.unwrap_or_else(|| TestOutput { name: name.to_owned(), ..TestOutput::default() }),
        );
        self.printed.drain(..self.printed.len().saturating_sub(MAX_TESTS));
        self.is_printing = true;
        match result {
            Some("FAIL") => self.failed = Some((name.to_owned(), line.clone())),
            Some("PASS") => self.package.counts.passed += 1,
            Some(_) => self.package.counts.skipped += 1,
            None => {}
        }
    }

    /// Reads a line such as `ok  kite  0.1s`, and returns whether `text` is one.
    fn read_package_result(&mut self, text: &str, context: &mut Context) -> bool {
        let shape = || {
            pattern!(
                r"^(?<result>ok|FAIL|\?)(?: *\t| {2,})\S+\s+(?<detail>\d+\.\d+s|\(cached\)|\[no test files\]"
                r"|\[(?:build|setup) failed\])"
            )
            .captures(text)
        };
        let Some(found) = text.starts_with(['o', 'F', '?']).then(shape).flatten() else {
            return false;
        };
        self.end_test(context);
        let package = &mut self.package;
        match &found["result"] {
            "?" => context.findings.count(Counts::default()),
            "ok" => {
                // Without `-v`, go does not say how many tests passed. The package counts as one.
                let is_uncounted =
                    package.counts.total() == 0 && !text.contains("[no tests to run]");
                package.counts.passed += u64::from(is_uncounted);
                self.end_package(context);
            }
            _ if found["detail"].starts_with('[') => context.findings.abandon_run(),
            _ => {
                package.counts.failed = package.counts.failed.max(1);
                if package.is_complete {
                    self.end_package(context);
                } else {
                    context.findings.count(std::mem::take(package).counts);
                    context.findings.abandon_run();
                    self.printed.clear();
                }
            }
        }
        true
    }

    fn end_package(&mut self, context: &mut Context) {
        let package = std::mem::take(&mut self.package);
        context.findings.resume_runs(package.abandoned_count);
        context.findings.end_run(package.counts);
        self.printed.clear();
    }

    fn end_test(&mut self, context: &mut Context) {
        self.is_printing = false;
        let Some((name, line)) = self.failed.take() else { return };
        self.package.counts.failed += 1;
        // A parent's own errors are reported with its failed subtests.
        let mut others = Vec::new();
        for output in self
            .printed
            .iter()
            .filter(|output| output.name == name || is_subtest(&name, &output.name))
        {
            context.overflows += u64::from(output.is_truncated);
            others.extend(
                At::each(&output.lines)
                    .filter_map(read_logged_line)
                    .map(|cause| CauseSummary::from(&cause)),
            );
            others.extend(summarize_causes(&context.causes(&output.lines), u64::MAX));
        }
        let own_output = self.printed.iter().find(|output| output.name == name);
        let lines = own_output.map_or(&[][..], |output| &output.lines);
        let lines = &lines[..lines.len().min(MAX_PRIMARY_LINES)];
        let found = At::each(lines)
            .find_map(read_logged_line)
            .or_else(|| choose(context.causes(lines), true));
        let command = format!("go test ./... -run {}", quote(&format!("^{}$", escape(&name))));
        let announcement = Announcement::new(Subject::test(&name, Some(command)), line);
        context.findings.report(announcement.subject.clone(), || {
            announcement.cause(found, lines).with_other_causes(others)
        });
    }
}
