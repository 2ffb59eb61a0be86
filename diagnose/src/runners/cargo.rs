//! cargo, and Rust's test harness.

use super::{Entry, Hold, Runner, entry, number_before};
use crate::Counts;
use crate::announcement::Announcement;
use crate::context::Context;
use crate::findings::{Checkpoint, MAX_FAILURES, Subject};
use crate::line::Line;
use crate::output::Output;
use crate::text::{pattern, quote};

pub(super) const ENTRY: Entry = entry::<Cargo>(&["running ", "FAIL", "rror", " passed"]);

#[derive(Default)]
struct Cargo {
    is_running: bool,
    /// What is printed while tests run, as with `--nocapture`.
    live: Output,
    /// Failed tests whose output has not been shown.
    failed: Vec<(String, Line)>,
    /// The test whose captured output is being read.
    shown: Option<(String, Line, Output)>,
    /// With `--show-output`, passes are shown too.
    shows_passes: bool,
    /// The findings before a run was interrupted. If that run passes after all, what followed was a test's output.
    checkpoint: Option<Checkpoint>,
    /// How many runs are open in the output of `shown`.
    nested_depth: u32,
}

impl Runner for Cargo {
    fn read(&mut self, line: Line, context: &mut Context) -> Option<Line> {
        if self.is_nested_run(&line)
            && let Some((_, _, output)) = &mut self.shown
        {
            output.push(line);
            return None;
        }
        let text = line.trimmed();
        if let Some(name) =
            text.strip_prefix("---- ").and_then(|rest| rest.strip_suffix(" stdout ----"))
        {
            self.end_shown(context);
            self.shown = Some((name.to_owned(), line.clone(), Output::default()));
        } else if (self.is_running || self.shown.is_some())
            && matches!(text, "failures:" | "successes:")
        {
            self.end_shown(context);
            self.shows_passes = text == "successes:";
        } else if text.starts_with("test result: ") {
            let number = |word| number_before(text, word);
            if !self.is_running
                && let Some(checkpoint) = self.checkpoint.take().filter(|_| number("failed") == 0)
            {
                context.findings.roll_back(&checkpoint);
            }
            context.findings.end_run(Counts {
                passed: number("passed"),
                failed: number("failed"),
                skipped: number("ignored"),
            });
            self.end_run(context);
        } else if let Some((_, _, output)) = &mut self.shown {
            output.push(line);
        } else if is_run_heading(text) {
            self.close(context);
            context.settle();
            self.is_running = true;
        } else if let Some(name) = self.failed_test(text) {
            if self.failed.len() == MAX_FAILURES {
                context.fail(&announcement(&name, line), &[]);
            } else {
                self.failed.push((name, line));
            }
        } else if self.is_running {
            // With `--nocapture`, a test's output starts on the line of its name.
            let printed = text
                .strip_prefix("test ")
                .and_then(|rest| rest.split_once(" ... "))
                .filter(|(_, rest)| *rest != "ok");
            let printed = printed.map(|(_, rest)| Line { text: rest.to_owned(), ..line.clone() });
            [line].into_iter().chain(printed).for_each(|line| self.live.push(line));
        } else if text.starts_with("error: could not compile ") {
            context.loose.push(line);
            context.settle();
        } else {
            return Some(line);
        }
        None
    }

    fn holds(&self) -> Hold {
        match (&self.shown, self.is_running) {
            (Some(_), _) => Hold::Report,
            (None, true) => Hold::Live,
            (None, false) => Hold::Nothing,
        }
    }

    fn close(&mut self, context: &mut Context) {
        if self.is_running {
            self.checkpoint = Some(context.findings.create_checkpoint());
            context.findings.abandon_run();
        }
        let died = self.is_running && self.failed.is_empty() && self.shown.is_none();
        if died {
            let output = context.drain(&mut self.live);
            let output = &output[output
                .iter()
                .rposition(|line| line.text.ends_with(" ... ok"))
                .map_or(0, |index| index + 1)..];
            let last =
                pattern!(r"^thread '(?<name>[^']+)'.* has overflowed|^test (?<started>\S+) \.\.\.");
            let named = output.iter().find_map(|line| {
                let found = last.captures(line.trimmed())?;
                Some(announcement(
                    found.name("name").or(found.name("started"))?.as_str(),
                    line.clone(),
                ))
            });
            let nameless = || {
                output
                    .iter()
                    .find(|line| line.alarming)
                    .map(|line| Announcement::new(Subject::nameless_test(), line.clone()))
            };
            if let Some(announcement) = named.or_else(nameless) {
                context.fail_unfinished(&announcement, output);
            }
        }
        self.end_run(context);
    }
}

fn is_run_heading(text: &str) -> bool {
    text.starts_with("running ") && pattern!(r"^running \d+ tests?$").is_match(text)
}

fn announcement(name: &str, line: Line) -> Announcement {
    let command = match name.split_once(" - ") {
        Some((_, item)) => {
            format!("cargo test --doc {}", quote(item.split(' ').next().unwrap_or(item)))
        }
        None => format!("cargo test -- --exact {}", quote(name)),
    };
    Announcement::new(Subject::test(name, Some(command)), line)
}

impl Cargo {
    /// Whether `line` belongs to a run in the captured output of a test.
    fn is_nested_run(&mut self, line: &Line) -> bool {
        let was_nested = self.nested_depth > 0;
        if self.shown.is_some() && is_run_heading(line.trimmed()) {
            self.nested_depth = self.nested_depth.saturating_add(1);
        } else if line.trimmed().starts_with("test result: ") {
            self.nested_depth = self.nested_depth.saturating_sub(1);
        }
        was_nested || self.nested_depth > 0
    }

    fn failed_test(&self, text: &str) -> Option<String> {
        let name = |text: &str| {
            let (name, _) = text.strip_prefix("test ")?.split_once(" ...")?;
            Some(name.trim_end_matches(" - should panic").to_owned())
        };
        // With `--nocapture`, the test's output comes between its name and its result.
        let started = || self.live.latest().find_map(|line| name(line.trimmed()));
        text.ends_with("FAILED").then(|| name(text).or_else(started))?
    }

    fn end_shown(&mut self, context: &mut Context) {
        let Some((name, heading, mut output)) = self.shown.take() else { return };
        let known = self
            .failed
            .iter()
            .position(|(failed, _)| *failed == name)
            .map(|index| self.failed.remove(index).1);
        if !self.shows_passes {
            let output = context.drain(&mut output);
            context.fail(&announcement(&name, known.unwrap_or(heading)), &output);
        }
    }

    fn end_run(&mut self, context: &mut Context) {
        self.end_shown(context);
        let live = context.drain(&mut self.live);
        for (name, line) in std::mem::take(&mut self.failed) {
            let (panic, started) = (format!("thread '{name}'"), format!("test {name} ..."));
            let find = |words: &str| live.iter().position(|line| line.text.contains(words));
            let output = &live[find(&panic).or_else(|| find(&started)).unwrap_or(live.len())..];
            let length =
                output.iter().take(30).take_while(|printed| printed.number <= line.number).count();
            context.fail(&announcement(&name, line), &output[..length]);
        }
        (self.is_running, self.shows_passes, self.nested_depth) = (false, false, 0);
    }
}
