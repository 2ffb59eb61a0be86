//! The streaming pass over one log, and how it ends.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use crate::cause::{Cause, Weight};
use crate::context::Context;
use crate::coverage::Stops;
use crate::explain::telling;
use crate::findings::Subject;
use crate::line::Line;
use crate::runners::Runners;
use crate::scan::{Reader, Scanner};
use crate::text::counted;
use crate::watch::Watch;
use crate::{Diagnosis, Kind, Rule, Setting};

/// How many of the log's last lines can stand in for a cause.
const LAST_LINES: usize = 40;

/// How the command that wrote a log ended. The sentences say how, such as "exit code 2".
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Exit {
    /// Only the log can tell.
    Unknown,
    /// No failure is reported, whatever the log says.
    Passed,
    /// The command runs tests and has passed. Only tests that a top-level runner reports as failed are reported.
    PassedUnlessTestsFailed,
    /// At least one failure is reported, if only the log's most telling lines.
    Failed(String),
    /// A `timeout` failure is reported, beside those that came before it.
    TimedOut(String),
    /// An `infra` failure is reported: the command could not be run.
    Unable(String),
}

/// Reads one log, in pieces of any size and in bounded memory.
pub struct Diagnoser {
    scanner: Scanner,
    reading: Reading,
    watch: Option<Watch>,
    /// The first bytes, which show a file that is not UTF-8 text.
    start: Vec<u8>,
}

struct Reading {
    runners: Runners,
    context: Context,
    stops: Stops,
    last: VecDeque<Line>,
}

impl Reader for Reading {
    fn read(&mut self, line: Line) {
        let (is_blank, was_in_report) = (line.is_blank(), self.runners.is_in_report());
        if !is_blank {
            if self.last.len() == LAST_LINES {
                self.last.pop_front();
            }
            self.last.push_back(line.clone());
        }
        self.runners.read(line, &mut self.context);
        let (blank, is_quoted) = (Line::default(), was_in_report && self.runners.is_in_report());
        self.stops.read(self.last.back().filter(|_| !is_blank).unwrap_or(&blank), is_quoted);
    }

    fn skip_to(&mut self, progress: &Line) {
        self.stops.skip_to(progress);
    }

    fn is_busy(&self) -> bool {
        self.context.edge.is_some() || self.runners.is_busy()
    }
}

impl Diagnoser {
    pub fn new(setting: Setting) -> Self {
        let rules: Arc<[Rule]> = setting.rules.as_slice().into();
        let context = Context::new(&setting, Arc::clone(&rules));
        Self {
            scanner: Scanner::new(rules),
            reading: Reading {
                runners: Runners::new(),
                context,
                stops: Stops::default(),
                last: VecDeque::new(),
            },
            watch: Watch::new(&setting.watched),
            start: Vec::new(),
        }
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        self.start.extend(bytes.iter().take(4 - self.start.len()));
        self.scanner.feed(bytes, &mut self.reading);
        if let Some(watch) = &mut self.watch {
            watch.feed(bytes);
        }
    }

    pub fn finish(mut self, exit: Exit) -> Diagnosis {
        let dropped = self.scanner.finish(&mut self.reading);
        let Reading { mut runners, mut context, stops, last } = self.reading;
        runners.close(&mut context);
        let rest = context.loose.take();
        context.settle_output(&rest, true);
        let exit = match context.stated_ending.take() {
            Some(how) if exit == Exit::Unknown => Exit::Failed(how),
            _ => exit,
        };
        conclude(&mut context, &exit, &Vec::from(last));

        let mut diagnosis = context.findings.finish();
        let passed = exit == Exit::Passed
            || (exit == Exit::PassedUnlessTestsFailed && diagnosis.failures.is_empty());
        let coverage = &mut diagnosis.coverage;
        // The part of a failure's output that was dropped may have held further causes.
        coverage.unfinished = (coverage.unfinished && exit != Exit::Passed)
            || (context.overflows > 0 && !passed)
            || stops.left_work(passed)
            || matches!(exit, Exit::TimedOut(_) | Exit::Unable(_));
        if let Some(watch) = self.watch {
            watch.finish(coverage);
        }
        if passed {
            return Diagnosis {
                counts: diagnosis.counts,
                flaky: diagnosis.flaky,
                coverage: diagnosis.coverage,
                ..Diagnosis::default()
            };
        }
        diagnosis.notes.extend(unreadable(&self.start).map(str::to_owned));
        if dropped > 0 {
            diagnosis.notes.push(format!(
                "Skipped {} in the middle of very long lines.",
                counted(dropped, "byte")
            ));
        }
        if context.overflows > 0 {
            let outputs = counted(context.overflows, "very long output");
            diagnosis.notes.push(format!("Read only the start and the end of {outputs}."));
        }
        diagnosis
    }
}

impl io::Write for Diagnoser {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.feed(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// What to say of a log that starts as PowerShell saves one, or as a CI system offers it for download.
fn unreadable(start: &[u8]) -> Option<&'static str> {
    match start {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => {
            Some("The log is UTF-16. Convert it to UTF-8 first.")
        }
        [0x1f, 0x8b, ..] | b"PK\x03\x04" | b"\x28\xb5\x2f\xfd" => {
            Some("The log is compressed. Unpack it first.")
        }
        _ => None,
    }
}

/// Makes the findings agree with how the command ended.
fn conclude(context: &mut Context, exit: &Exit, last: &[Line]) {
    let findings = &mut context.findings;
    let has = |kind| {
        findings.failures().iter().any(|failure| failure.kind == kind && failure.subject.is_none())
    };
    match exit {
        Exit::Passed => {}
        Exit::PassedUnlessTestsFailed => {
            findings.retain_confirmed_tests();
            let failed_count = findings.get_failed_test_count();
            if failed_count > 0 && findings.failures().is_empty() {
                let message = format!(
                    "the runner reports {} without a name",
                    counted(failed_count, "failed test")
                );
                findings.insist(&Subject::default(), &ending(Kind::Script, &message, last).weak());
            }
        }
        Exit::TimedOut(_) if has(Kind::Timeout) => {}
        Exit::Unable(_) if has(Kind::Infra) => {}
        Exit::TimedOut(how) => {
            let hung = context
                .fallback
                .take()
                .map(|(subject, _)| subject)
                .filter(|subject| subject.is_test)
                .unwrap_or_default();
            // Unless a test is named, two timeouts need not have one cause.
            findings.insist(
                &hung,
                &Cause { weak: hung.name.is_none(), ..ending(Kind::Timeout, how, last) },
            );
        }
        Exit::Unable(how) => findings.insist(&Subject::default(), &ending(Kind::Infra, how, last)),
        Exit::Unknown | Exit::Failed(_) if !findings.failures().is_empty() => {}
        Exit::Unknown | Exit::Failed(_) if context.has_echo => {
            if let Some((subject, cause)) = context.fallback.take() {
                findings.report(subject, || cause);
            }
        }
        Exit::Unknown => {}
        Exit::Failed(how) => {
            let recent = |cause: &Cause| {
                last.iter().rev().take(10).any(|line| cause.span().contains(&line.number))
            };
            match context.fallback.take() {
                Some((subject, cause))
                    if subject.is_test || cause.weight == Weight::Firm || recent(&cause) =>
                {
                    findings.report(subject, || cause)
                }
                _ => findings.insist(&Subject::default(), &unexplained(how, last)),
            }
        }
    }
}

/// A cause that the log does not state, shown with the log's last words.
fn ending(kind: Kind, how: &str, last: &[Line]) -> Cause {
    match last[last.len().saturating_sub(8)..].split_last() {
        Some((line, before)) => Cause::new(kind, how, line).preceded_by(before),
        None => Cause::new(kind, how, &Line::new(0, how.as_bytes())),
    }
}

fn unexplained(how: &str, last: &[Line]) -> Cause {
    let killed = crate::text::pattern!(r"\b(?:signal 9|SIGKILL|code 137)\b").is_match(how);
    let mut cause = match telling(last) {
        _ if killed => ending(Kind::Infra, how, last),
        Some(cause) if !cause.weak => cause,
        _ => ending(Kind::Script, how, last).weak(),
    };
    cause.reproduce =
        last.iter().rev().find_map(|line| Some(line.text.strip_prefix("+ ")?.to_owned()));
    cause
}
