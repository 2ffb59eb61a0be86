//! The programs that report causes: one module for each family.
//!
//! To add one, write a module with a [`Tool`], list it in [`TOOLS`], and add a case to `tests/corpus`.

mod build;
mod checks;
mod cmake;
mod compiler;
mod crash;
mod diff;
mod echo;
mod generic;
mod gpu;
mod linker;
mod machine;
mod python;
mod runtime;
mod rustc;
mod sanitizer;

pub(crate) use checks::as_gtest_failure;

use crate::cause::Cause;
use crate::cursor::At;
use crate::text::pattern;

/// Lines of one report that are searched for its further causes.
const MAX_REPORT_LINES: usize = 5000;

pub(crate) struct Tool {
    /// Only lines with one of these yield a cause. The whole log is searched for the words of all
    /// tools at once, so reuse another tool's if you can, and choose rare ones of at least four bytes.
    words: &'static [&'static str],
    /// The report that starts at this line, if it is one of this tool's.
    read: fn(At) -> Option<Cause>,
}

/// The first that recognises a line has it, so the particular go before the general.
const TOOLS: &[Tool] = &[
    // `read_non_infrastructure_cause` skips the first entry.
    machine::TOOL,
    echo::TOOL,
    checks::TOOL,
    sanitizer::TOOL,
    gpu::TOOL,
    crash::TOOL,
    python::TOOL,
    cmake::TOOL,
    build::TOOL,
    linker::TOOL,
    rustc::TOOL,
    compiler::TOOL,
    runtime::TOOL,
    diff::TOOL,
    generic::TOOL,
];

pub(crate) fn words() -> impl Iterator<Item = &'static str> {
    TOOLS.iter().flat_map(|tool| tool.words).copied()
}

pub(crate) fn read(at: At) -> Option<Cause> {
    read_with_tools(at, TOOLS)
}

/// As `read`, for a line on which `read_trouble` has returned `None`.
pub(crate) fn read_non_infrastructure_cause(at: At) -> Option<Cause> {
    read_with_tools(at, &TOOLS[1..])
}

fn read_with_tools(at: At, tools: &[Tool]) -> Option<Cause> {
    // Builds print these by the thousand, and the names in them hold any word.
    if at.is(pattern!(r"^[^\s:]+:\d+:\d+: (?:warning|note|remark): ")) {
        return None;
    }
    tools.iter().find_map(|tool| tool.read_if_worded(at))
}

/// Only the machine's troubles and time limits.
pub(crate) fn read_trouble(at: At) -> Option<Cause> {
    machine::TOOL.read_if_worded(at)
}

impl Tool {
    fn read_if_worded(&self, at: At) -> Option<Cause> {
        let has_word = || self.words.iter().any(|word| at.line().text.contains(word));
        // The exact search comes last, since `read` rejects most lines for less.
        self.words
            .iter()
            .any(|word| at.may_contain(word))
            .then(|| (self.read)(at))?
            .filter(|_| has_word())
    }
}
