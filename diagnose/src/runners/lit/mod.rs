//! lit: a status line for each test, a block of output for some, closing lists, and a summary.

mod block;
mod script;
mod status;
mod summary;

pub(crate) use block::Block;
pub(crate) use status::Status;
use summary::Summary;

use super::{Entry, Hold, Runner, entry};
use crate::Counts;
use crate::context::Context;
use crate::line::Line;

pub(super) const ENTRY: Entry = entry::<Lit>(&[
    "FAIL",
    "XPASS",
    "UNRESOLVED",
    "TIMEOUT",
    "FLAKYPASS",
    "NOEXE",
    "Exit Code",
    "Script:",
    "Testing Time",
    "ailed",
]);

const RULE: &str = "********************";

#[derive(Default)]
struct Lit {
    /// The last status line, whose block may follow.
    status: Option<Status>,
    /// The number of tests in this run, which tells its status lines from those of a lit under test.
    total: Option<u64>,
    block: Option<Block>,
    summary: Summary,
}

impl Runner for Lit {
    fn read(&mut self, line: Line, context: &mut Context) -> Option<Line> {
        if let Some(block) = &mut self.block {
            if !block.is_ended_by(&line, self.total) {
                block.push(line);
                if block.is_closed() {
                    self.end_block(context);
                }
                return None;
            }
            self.end_block(context);
        }
        if let Some((status, total)) = Status::read(&line) {
            self.end_status(context);
            self.summary.end(context);
            context.settle();
            if status.code == "FLAKYPASS" {
                context.findings.flaky(&status.name);
            }
            (self.status, self.total) = (Some(status), total);
        } else if let Some(banner) = Status::from_banner(&line) {
            let status = self.status.take_if(|status| status.name == banner.name).unwrap_or(banner);
            self.end_status(context);
            context.settle();
            self.block = Some(Block::new(Some(status)));
        } else if block::is_markup(&line) || (self.status.is_some() && block::is_opening(&line)) {
            let mut block = Block::new(self.status.take());
            if line.text.contains("error: command failed") {
                context.loose.take().into_iter().for_each(|line| block.push(line));
            } else if let Some(exit) =
                context.loose.latest().take(3).find(|line| block::is_opening(line))
            {
                block.push(exit.clone());
            }
            block.push(line);
            self.block = Some(block);
        } else if line.trimmed() == RULE {
            return self.read_rule(line, context);
        } else if !line.is_blank() {
            self.end_status(context);
            if line.is_empty_run() {
                self.summary.end(context);
                context.findings.end_run(Counts::default());
                return None;
            } else if is_discovery_error(&line) {
                context.findings.count(Counts::default());
            }
            let rest = self.summary.read(line, context);
            self.total = self.total.filter(|_| !self.summary.is_open());
            return rest;
        } else {
            return Some(line);
        }
        None
    }

    fn holds(&self) -> Hold {
        match &self.block {
            // It may be no block at all.
            Some(block) if block.is_nameless() => Hold::Live,
            Some(_) => Hold::Report,
            None if self.summary.is_open() => Hold::Report,
            None => Hold::Nothing,
        }
    }

    fn close(&mut self, context: &mut Context) {
        self.end_block(context);
        self.end_status(context);
        self.summary.close(context);
        if self.total.take().is_some() {
            context.findings.abandon_run();
        }
    }
}

/// Whether lit says that it has no test to run, and exits with an error.
fn is_discovery_error(line: &Line) -> bool {
    ["error: did not discover any tests", "error: filter did not match any tests"]
        .iter()
        .any(|prefix| line.trimmed().starts_with(prefix))
}

impl Lit {
    /// Outside a block, a rule opens a closing list or ends a block whose start was not recognised.
    fn read_rule(&mut self, line: Line, context: &mut Context) -> Option<Line> {
        let ends_section = context
            .loose
            .latest()
            .find(|line| !line.is_blank())
            .is_some_and(|line| line.trimmed() == "--");
        if self.total.is_some() {
            context.loose.take();
        } else if ends_section {
            let mut block = Block::new(None);
            context.loose.take().into_iter().for_each(|line| block.push(line));
            self.summary.keep_nameless(block);
        } else {
            return Some(line);
        }
        None
    }

    fn end_block(&mut self, context: &mut Context) {
        match self.block.take() {
            Some(block) if block.is_nameless() => self.summary.keep_nameless(block),
            Some(block) => block.report(context),
            None => {}
        }
    }

    /// No block has followed the status line, as without `-v`.
    fn end_status(&mut self, context: &mut Context) {
        match self.status.take().filter(Status::fails) {
            Some(status) if status.shard().is_some() => self.summary.keep_shard(status, context),
            Some(status) => Block::new(Some(status)).report(context),
            None => {}
        }
    }
}
