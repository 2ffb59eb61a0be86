//! The end of a lit run: the lists of tests by outcome, and their totals.

use super::{Block, Status};
use crate::Counts;
use crate::context::Context;
use crate::findings::MAX_FAILURES;
use crate::line::Line;
use crate::text::pattern;

#[derive(Default)]
pub(super) struct Summary {
    part: Part,
    counts: Option<Counts>,
    /// Listed failures that no status line or block has named.
    unseen: Vec<Status>,
    /// Failed GoogleTest shards. The list names their cases instead.
    shards: Vec<Status>,
    /// A block whose heading was cut off.
    nameless: Option<Block>,
    /// How long the run took, which tells a repeated summary from another.
    time: String,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Part {
    #[default]
    Outside,
    /// With the code of its tests.
    List(&'static str),
    Totals,
}

/// The code for a label, in today's spelling or that of lit before version 11.
fn code(label: &str) -> Option<&'static str> {
    Some(match label.trim_end_matches(" Tests") {
        "Passed" | "Expected Passes" | "Passed After Update" => "PASS",
        "Passed With Retry" | "Passes With Retry" => "FLAKYPASS",
        "Failed" | "Failing" | "Unexpected Failures" | "Executable Missing" => "FAIL",
        "Unresolved" => "UNRESOLVED",
        "Timed Out" | "Individual Timeouts" => "TIMEOUT",
        "Unexpectedly Passed" | "Unexpected Passes" | "Unexpected Passing" => "XPASS",
        "Unsupported" | "Skipped" => "UNSUPPORTED",
        "Expectedly Failed" | "Expected Failures" | "Expected Failing" | "Excluded" => "XFAIL",
        _ => return None,
    })
}

impl Summary {
    pub fn is_open(&self) -> bool {
        self.part != Part::Outside
    }

    pub fn read(&mut self, line: Line, context: &mut Context) -> Option<Line> {
        let text = line.trimmed();
        let heading = || code(&pattern!(r"^([A-Za-z ]+ Tests) \(\d+\):$").captures(text)?[1]);
        if let Some(code) = text.ends_with("):").then(heading).flatten() {
            if self.part == Part::Totals && self.counts.is_some() {
                self.end(context);
            }
            self.part = Part::List(code);
        } else if text.starts_with("Testing Time: ") || text.starts_with("Total Discovered Tests: ")
        {
            if self.counts.is_some() {
                self.end(context);
            }
            if text.starts_with("Testing") {
                self.time = text.to_owned();
            }
            self.part = Part::Totals;
        } else if !self.is_open() {
            return Some(line);
        } else if let (Part::List(code), true) = (self.part, text.contains(" :: ")) {
            self.list(
                Status { code: code.to_owned(), name: text.to_owned(), line: line.clone() },
                context,
            );
        } else if let Some(found) =
            pattern!(r"^([A-Z][A-Za-z ]+?) *: +(\d+)(?: \([\d.]+%\))?$").captures(text)
        {
            let counts = super::status::counts(
                code(&found[1]).unwrap_or_default(),
                found[2].parse().unwrap_or(0),
            );
            self.counts = Some(self.counts.unwrap_or_default().plus(counts));
        } else {
            self.end(context);
            return Some(line);
        }
        None
    }

    fn list(&mut self, status: Status, context: &mut Context) {
        if status.code == "FLAKYPASS" {
            context.findings.flaky(&status.name);
        } else if status.fails() && !context.findings.has_test(&status.name) {
            self.shards.clear();
            if self.unseen.len() < MAX_FAILURES {
                self.unseen.push(status);
            } else {
                Block::new(Some(status)).report(context);
            }
        }
    }

    pub fn keep_shard(&mut self, status: Status, context: &mut Context) {
        if self.shards.len() < MAX_FAILURES {
            self.shards.push(status);
        } else {
            Block::new(Some(status)).report(context);
        }
    }

    pub fn keep_nameless(&mut self, block: Block) {
        self.nameless.get_or_insert(block);
    }

    /// Ends the summary, if one is open. It names every failure, so nothing nameless is left over.
    pub fn end(&mut self, context: &mut Context) {
        if std::mem::take(&mut self.part) == Part::Outside {
            return;
        }
        let mut nameless = self.nameless.take();
        let only = self.unseen.len() == 1;
        let had_list = !self.unseen.is_empty() || context.findings.reported() > 0;
        for status in self.unseen.drain(..) {
            let block = nameless.take_if(|block| only || block.mentions(&status.name));
            block.unwrap_or_else(|| Block::new(None)).named(status).report(context);
        }
        if let Some(counts) = self.counts.take() {
            // Buildbot's comments quote a failed run twice.
            if counts.failed == 0
                || context.findings.is_new((&self.time, counts.passed, counts.failed))
            {
                context.findings.end_run(counts);
            }
            self.nameless = nameless.filter(|_| counts.failed > 0 && !had_list);
        }
    }

    pub fn close(&mut self, context: &mut Context) {
        self.end(context);
        self.shards.drain(..).for_each(|status| Block::new(Some(status)).report(context));
        if let Some(block) = self.nameless.take() {
            block.report(context);
        }
    }
}
