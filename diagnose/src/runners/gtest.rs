//! GoogleTest, and the frameworks that print as it does: cmocka and LLVM's libc.

use super::{Entry, Hold, Runner, entry, number_before};
use crate::Counts;
use crate::announcement::Announcement;
use crate::context::Context;
use crate::findings::{Checkpoint, Subject};
use crate::line::Line;
use crate::output::Output;
use crate::text::{pattern, quote};

pub(super) const ENTRY: Entry = entry::<Gtest>(&["[ RUN ", "FAIL", "ED  ] "]);

#[derive(Default)]
struct Gtest {
    /// The test that is running, and the line that started it.
    running: Option<(String, Line)>,
    output: Output,
    /// The test program, if the log shows how it was started.
    program: Option<String>,
    /// Programs that have printed their heading and not their summary. Parallel jobs interleave them.
    open_run_count: u32,
    /// Tests that were interrupted since `open_run_count` was last 0.
    interrupted_count: u32,
    /// The last of those, with the findings before it. If it passes after all, what followed was its own output.
    interrupted: Option<(String, Checkpoint)>,
}

impl Runner for Gtest {
    fn read(&mut self, line: Line, context: &mut Context) -> Option<Line> {
        let Some((tag, rest)) = tagged(&line.text) else {
            if self.running.is_none() {
                if let Some(counts) = parse_libc_summary(line.trimmed()) {
                    self.end_run(counts, context);
                }
                return Some(line);
            }
            self.output.push(line);
            return None;
        };
        let total = || {
            ["tests", "test", "test(s)"]
                .map(|word| number_before(rest, word))
                .into_iter()
                .max()
                .unwrap_or(0)
        };
        match tag {
            "" => {
                self.interrupt_test(context);
                self.open_run_count = self.open_run_count.saturating_add(1);
                self.program = context
                    .loose
                    .latest()
                    .take(3)
                    .find_map(|line| Some(line.text.strip_prefix("+ ")?.to_owned()));
                context.settle();
            }
            "PASSED" => self.end_run(Counts { passed: total(), ..Counts::default() }, context),
            "FAILED" if total() > 0 => {
                context.findings.count(Counts { failed: total(), ..Counts::default() })
            }
            "SKIPPED" if total() > 0 => {
                context.findings.count(Counts { skipped: total(), ..Counts::default() })
            }
            "RUN" => {
                self.interrupt_test(context);
                context.settle();
                self.running = Some((rest.to_owned(), line));
            }
            "FAILED" => {
                let name = pattern!(r", where .*| \(\d+ ?[mun]?s\)$| \(took .*").replace(rest, "");
                // The closing list repeats each name, without its duration.
                let is_repeated = self.running.is_none()
                    && !rest.ends_with(')')
                    && context.findings.has_test(&name);
                let (subject, output) = (self.subject(&name), self.end(context));
                context.fail(
                    &Announcement::new(subject, line),
                    if is_repeated { &[] } else { &output },
                );
            }
            _ => self.end_passed_test(rest, context),
        }
        None
    }

    fn holds(&self) -> Hold {
        if self.running.is_some() { Hold::Live } else { Hold::Nothing }
    }

    fn close(&mut self, context: &mut Context) {
        // A test that is still running accounts for its program, which may yet go on.
        if !self.interrupt_test(context) && self.open_run_count > 0 {
            context.findings.abandon_run();
        }
    }
}

/// LLVM's libc ends with `Ran 3 tests.  PASS: 2  FAIL: 1`.
fn parse_libc_summary(text: &str) -> Option<Counts> {
    let rest = text.strip_prefix("Ran ")?;
    let found = pattern!(r"^\d+ tests?\. +PASS: (\d+) +FAIL: (\d+)").captures(rest)?;
    Some(Counts { passed: found[1].parse().ok()?, failed: found[2].parse().ok()?, skipped: 0 })
}

/// The word in brackets, or none at the start of a run, and what follows.
fn tagged(text: &str) -> Option<(&str, &str)> {
    // A test's last output need not end its line.
    text.match_indices(']').find_map(|(end, _)| {
        let rest = text[end + 1..].strip_prefix(' ')?;
        let word = text[..end].trim_end_matches(' ');
        if word.len() == end {
            return (word.ends_with("[==========") && rest.starts_with("Running"))
                .then_some(("", rest));
        }
        let opens = |before: &str| before.ends_with(' ') && before.trim_end().ends_with('[');
        let mut tags = ["RUN", "OK", "FAILED", "SKIPPED", "PASSED"].into_iter();
        Some((tags.find(|tag| word.strip_suffix(tag).is_some_and(opens))?, rest))
    })
}

impl Gtest {
    /// Ends the running test without a result. Returns whether there was one.
    fn interrupt_test(&mut self, context: &mut Context) -> bool {
        let Some((name, line)) = self.running.take() else { return false };
        let checkpoint = context.findings.create_checkpoint();
        let output = context.drain(&mut self.output);
        context.fail_unfinished(&Announcement::new(self.subject(&name), line), &output);
        self.interrupted_count = self.interrupted_count.saturating_add(1);
        self.interrupted = Some((name, checkpoint));
        true
    }

    /// `result` is the test's name and its duration.
    fn end_passed_test(&mut self, result: &str, context: &mut Context) {
        if self.running.take().is_some() {
            self.output.take();
            return;
        }
        context.loose.take();
        // With other programs open, the output in between may be theirs.
        let is_resumed = |(name, _): &mut (String, Checkpoint)| {
            self.open_run_count <= 1 && result.split(' ').next() == Some(name)
        };
        if let Some((_, checkpoint)) = self.interrupted.take_if(is_resumed) {
            context.findings.roll_back(&checkpoint);
            self.interrupted_count = self.interrupted_count.saturating_sub(1);
        }
    }

    fn end_run(&mut self, counts: Counts, context: &mut Context) {
        context.findings.end_run(counts);
        if self.open_run_count == 1 {
            context.findings.resume_runs(std::mem::take(&mut self.interrupted_count));
            self.interrupted = None;
        }
        self.open_run_count = self.open_run_count.saturating_sub(1);
    }

    /// The output of the test that has just ended. With `--gtest_brief`, nothing announced it.
    fn end(&mut self, context: &mut Context) -> Vec<Line> {
        if self.running.take().is_some() {
            context.drain(&mut self.output)
        } else {
            context.loose.take()
        }
    }

    fn subject(&self, name: &str) -> Subject {
        match &self.program {
            Some(program) => {
                Subject::test(name, Some(format!("{program} --gtest_filter={}", quote(name))))
            }
            None => Subject::narrowed(name, format!("GTEST_FILTER={}", quote(name)), None),
        }
    }
}
