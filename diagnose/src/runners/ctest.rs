//! ctest. A test's output comes before its result with `-V`, and after it with `--output-on-failure`.

use std::collections::BTreeMap;

use super::{Entry, Hold, Runner, entry, number_before};
use crate::announcement::Announcement;
use crate::context::Context;
use crate::findings::{MAX_FAILURES, Subject};
use crate::line::Line;
use crate::output::Output;
use crate::text::{escape, pattern, quote};
use crate::{Counts, Kind};

pub(super) const ENTRY: Entry = entry::<Ctest>(&[
    "ailed",
    "imeout",
    "xception",
    "Not Run",
    "FAIL",
    " passed",
    "Test command",
    "*Skipped",
    "Test project",
]);

/// Each holds its output until its result.
const MAX_RUNNING: usize = 256;

#[derive(Default)]
struct Ctest {
    running: BTreeMap<u32, Running>,
    /// The failed test whose output may follow.
    failed: Option<(Announcement, Output)>,
    in_list: bool,
    run: Run,
    /// How many ctest runs are open in the output of `failed`.
    nested_depth: u32,
}

/// The results since the last summary.
#[derive(Default)]
struct Run {
    failed_names: Vec<String>,
    /// ctest counts these as passed.
    skipped_count: u64,
    /// ctest leaves these out of its total.
    disabled_count: u64,
    /// The `3/9` of the latest result.
    progress: Option<(u64, u64)>,
}

#[derive(Default)]
struct Running {
    /// Unknown if the log starts within its output. Other runners then see that too.
    start: Option<(String, Line)>,
    /// Its `Test command:`.
    command: Option<Line>,
    /// The `log_line` of its first output, or 0.
    first_line: u64,
    output: Output,
}

impl Runner for Ctest {
    fn read(&mut self, line: Line, context: &mut Context) -> Option<Line> {
        if let Some(number) = line.ctest.filter(|_| self.failed.is_none()) {
            return self.hold(number, line);
        }
        if self.is_nested_run(&line)
            && let Some((_, output)) = &mut self.failed
        {
            output.push(line);
            return None;
        }
        let text = line.trimmed();
        if let Some(found) = text.contains("Test ").then(|| result_shape().captures(text)).flatten()
        {
            self.end_failed(context);
            self.run.progress = parse_progress(text).or(self.run.progress);
            let test = found["number"].parse().ok().and_then(|number| self.running.remove(&number));
            self.judge(&found["name"], &found["how"], test, line.clone(), context);
        } else if let Some(found) = text
            .starts_with("Start ")
            .then(|| pattern!(r"^Start +(\d+): (.+)").captures(text))
            .flatten()
        {
            self.end_failed(context);
            context.settle();
            // Without `-V`, the results of passes may have been skipped.
            self.running.retain(|_, test| test.first_line > 0);
            if let Some(number) = found[1].parse().ok().filter(|_| self.running.len() < MAX_RUNNING)
            {
                self.running.insert(
                    number,
                    Running {
                        start: Some((found[2].to_owned(), line.clone())),
                        ..Running::default()
                    },
                );
            }
        } else if text.contains("% tests passed") {
            self.end_failed(context);
            self.end_run(text, context);
        } else if text.starts_with("Test project ") && self.failed.is_none() {
            // Under `--no-tests=ignore`, a run of no tests prints nothing else.
            context.findings.count(Counts::default());
            return Some(line);
        } else if text == "No tests were found!!!" && self.failed.is_none() {
            context.findings.end_run(Counts::default());
            return Some(line);
        } else if text == "The following tests FAILED:" {
            self.end_failed(context);
            self.in_list = true;
        } else if let Some(found) = self.listed(&line) {
            context.fail(&announcement(&found[1], &found[2], line.clone()), &[]);
        } else if let Some((_, output)) = &mut self.failed {
            output.push(line);
        } else {
            self.in_list &= line.is_blank();
            return Some(line);
        }
        None
    }

    fn holds(&self) -> Hold {
        let is_verbose = self.running.values().any(|test| test.command.is_some());
        if self.failed.is_some() || is_verbose { Hold::Report } else { Hold::Nothing }
    }

    fn close(&mut self, context: &mut Context) {
        self.end_failed(context);
        if !std::mem::take(&mut self.run).failed_names.is_empty() {
            context.findings.abandon_run();
        }
        for mut test in std::mem::take(&mut self.running).into_values() {
            let named = test
                .start
                .filter(|_| test.first_line > 0)
                .map(|(name, line)| announcement(&name, "did not finish", line));
            if let Some(announcement) =
                named.or_else(|| Some(Announcement::new(Subject::nameless_test(), test.command?)))
            {
                let output = context.drain(&mut test.output);
                context.fail_unfinished(&announcement, &output);
            }
        }
    }
}

fn result_shape() -> &'static regex::Regex {
    pattern!(
        r"^(?:\d+/\d+ )? *Test +#(?<number>\d+): (?<name>.+?) (?:\.+ *|\*\*\*| +)\**(?<how>(?:Passed|Failed"
        r"|Timeout|Exception|Not Run|Skipped|Subprocess|Child|Exit code|\w[\w ]*\*\*\*).*?) *(?:[\d.]+ sec)?$"
    )
}

/// The `3/9` of a result line.
fn parse_progress(text: &str) -> Option<(u64, u64)> {
    let found = pattern!(r"^(\d+)/(\d+) +Test +#").captures(text)?;
    Some((found[1].parse().ok()?, found[2].parse().ok()?))
}

fn announcement(name: &str, how: &str, line: Line) -> Announcement {
    let command = format!("ctest --output-on-failure -R {}", quote(&format!("^{}$", escape(name))));
    let kind = match how {
        _ if how.starts_with("Timeout") => Kind::Timeout,
        _ if how.contains("killed") => Kind::Infra,
        _ => Kind::Test,
    };
    Announcement::new(Subject::test(name, Some(command)), line)
        .ended(kind, how.replace("***", " ").trim_end_matches(':'))
}

impl Ctest {
    /// Whether `line` belongs to a ctest run in the output of a failed test.
    fn is_nested_run(&mut self, line: &Line) -> bool {
        if self.failed.is_none() {
            return false;
        }
        let text = line.trimmed();
        let next_progress =
            self.run.progress.map(|(index, total)| (index.saturating_add(1), total));
        if text.starts_with("Test project ") {
            self.nested_depth = self.nested_depth.saturating_add(1);
        } else if self.nested_depth == 0 {
            // The closing list of a nested run follows its summary. That of this run follows this run's summary.
            return text == "The following tests FAILED:" && self.run.progress.is_some();
        } else if text.contains("% tests passed") || text == "No tests were found!!!" {
            self.nested_depth -= 1;
        } else if next_progress.is_some() && parse_progress(text) == next_progress {
            // The nested run may have died before its summary.
            self.nested_depth = 0;
            return false;
        }
        true
    }

    fn end_run(&mut self, summary: &str, context: &mut Context) {
        let run = std::mem::take(&mut self.run);
        let total: u64 =
            summary.rsplit(' ').next().and_then(|total| total.parse().ok()).unwrap_or(0);
        let failed = number_before(summary, "tests");
        if failed == 0 {
            // The result of the retry that passed may be among the lines that were not read.
            run.failed_names.iter().for_each(|name| mark_flaky(name, context));
        }
        context.findings.end_run(Counts {
            passed: total.saturating_sub(failed).saturating_sub(run.skipped_count),
            failed,
            skipped: run.skipped_count.saturating_add(run.disabled_count),
        });
    }

    /// A line of the closing list. Without its heading, only ctest's own words show that it is one.
    fn listed<'a>(&self, line: &'a Line) -> Option<regex::Captures<'a>> {
        let is_certain = || {
            self.failed.is_none()
                && pattern!(r" \((?:Failed|SEGFAULT|Timeout|Not Run|ILLEGAL|Subprocess aborted)\)$")
                    .is_match(&line.text)
        };
        (self.in_list || (line.text.ends_with(')') && is_certain()))
            .then(|| pattern!(r"^\d+ - (.+?) \(([^()]+)\)(?: +\S.*)?$").captures(line.trimmed()))?
    }

    fn hold(&mut self, number: u32, line: Line) -> Option<Line> {
        if self.running.len() >= MAX_RUNNING && !self.running.contains_key(&number) {
            return Some(line);
        }
        // Many verbose tests at once must not add up.
        let share = 16 * 1024 * 1024 / self.running.len().max(1);
        let test = self.running.entry(number).or_default();
        if test.first_line == 0 {
            test.first_line = line.log_line;
        }
        let unclaimed = (test.start.is_none() && test.command.is_none()).then(|| line.clone());
        let is_preamble =
            pattern!(r"^(?:Working Directory|Environment variables|Test timeout computed to be):");
        if line.text.starts_with("Test command: ") {
            test.command = Some(line);
        } else if !is_preamble.is_match(&line.text) && test.output.bytes() < share {
            test.output.push(line);
        }
        unclaimed
    }

    fn judge(
        &mut self,
        name: &str,
        how: &str,
        test: Option<Running>,
        line: Line,
        context: &mut Context,
    ) {
        let mut test = test.unwrap_or_default();
        if test.start.is_none() && test.first_line > 0 {
            // What inner runners made of its output is this test's.
            context.loose.take();
            context.findings.retract(|failure| failure.log_line >= Some(test.first_line));
        }
        if how == "Passed" {
            // `--repeat until-pass`. A pass in another run, as of another configuration, is no retry.
            if let Some(index) = self.run.failed_names.iter().position(|failed| failed == name) {
                mark_flaky(&self.run.failed_names.swap_remove(index), context);
            }
        } else if how == "Skipped" {
            self.run.skipped_count += 1;
        } else if how.contains("Disabled") {
            self.run.disabled_count += 1;
        } else {
            if !context.findings.has_test(name) && self.run.failed_names.len() < MAX_FAILURES {
                self.run.failed_names.push(name.to_owned());
            }
            if how == "Not Run" {
                context
                    .loose
                    .take()
                    .into_iter()
                    .filter(|line| line.alarming)
                    .for_each(|line| test.output.push(line));
            }
            // A ctest test is one command, so its name says as much as a lit test's RUN line.
            let announcement =
                Announcement { names_command: true, ..announcement(name, how, line) };
            self.failed = Some((announcement, test.output));
        }
    }

    fn end_failed(&mut self, context: &mut Context) {
        if let Some((announcement, mut output)) = self.failed.take() {
            let output = context.drain(&mut output);
            context.fail_wrapper(&announcement, &output);
        }
        self.nested_depth = 0;
    }
}

fn mark_flaky(name: &str, context: &mut Context) {
    context.findings.retract(|failure| failure.subject.as_deref() == Some(name));
    context.findings.flaky(name);
}
