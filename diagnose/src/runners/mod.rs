//! The programs that run others and say which of them failed: build tools and test runners.
//!
//! To add one, write a module with a [`Runner`], list it in [`RUNNERS`], and add a case to `tests/corpus`.

mod cargo;
mod cmake;
mod ctest;
mod go;
mod gradle;
mod gtest;
mod harness;
pub(crate) mod lit;
mod make;
mod msbuild;
mod nested;
mod ninja;
mod pytest;
mod unittest;

pub(crate) use nested::NestedFailures;

use crate::context::Context;
use crate::line::Line;
use crate::text::pattern;

trait Runner: Send {
    /// Takes a line that is its own, or hands it back.
    fn read(&mut self, line: Line, context: &mut Context) -> Option<Line>;

    /// While it holds something's output, it sees every line before any other runner does.
    fn holds(&self) -> Hold {
        Hold::Nothing
    }

    /// The log or the step ends, perhaps in the middle of something.
    fn close(&mut self, _context: &mut Context) {}
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Hold {
    Nothing,
    /// Tests are running, and the runner may die with them. A build tool's next line shows that it has.
    Live,
    /// A report, which can quote anything.
    Report,
}

struct Entry {
    /// A runner sees the lines around these, and every line while it holds output. See `Tool::words`.
    words: &'static [&'static str],
    new: fn() -> Box<dyn Runner>,
}

const fn entry<R: Runner + Default + 'static>(words: &'static [&'static str]) -> Entry {
    Entry { words, new: || Box::new(R::default()) }
}

const RUNNERS: &[Entry] = &[
    ctest::ENTRY,
    lit::ENTRY,
    pytest::ENTRY,
    unittest::ENTRY,
    cargo::ENTRY,
    go::ENTRY,
    gtest::ENTRY,
    gradle::ENTRY,
    harness::ENTRY,
    cmake::ENTRY,
    msbuild::ENTRY,
    make::ENTRY,
    ninja::ENTRY,
];

pub(crate) fn words() -> impl Iterator<Item = &'static str> {
    RUNNERS.iter().flat_map(|entry| entry.words).copied().chain(["@@@BUILD_STEP", "ailure"])
}

pub(crate) struct Runners {
    all: Vec<Box<dyn Runner>>,
    /// The first that holds output.
    holder: Option<usize>,
}

impl Runners {
    pub fn new() -> Self {
        Self { all: RUNNERS.iter().map(|entry| (entry.new)()).collect(), holder: None }
    }

    pub fn is_busy(&self) -> bool {
        self.holder.is_some()
    }

    pub fn is_in_report(&self) -> bool {
        self.holder.is_some_and(|index| self.all[index].holds() == Hold::Report)
    }

    pub fn read(&mut self, line: Line, context: &mut Context) {
        if starts_step(&line) {
            self.close(context);
            context.settle();
            context.next_command();
            *self = Self::new();
            // The heading of Buildbot's excerpts.
            if line.text.starts_with("Step ") {
                context.stated_ending = Some(line.text);
                return;
            }
        }
        let (number, runs) = (line.number, context.findings.runs());
        let unclaimed = self.offer(line, context);
        if context.findings.runs() > runs {
            context.end_summary(number);
        }
        self.holder = self.all.iter().position(|runner| runner.holds() != Hold::Nothing);
        let Some(line) = unclaimed else { return };
        // A shell under `set -x`, or with a prompt, starts its next command.
        if (line.text.starts_with("+ ") || line.text.starts_with("$ "))
            && context.edge.is_none()
            && !context.loose.latest().take(12).any(is_diff)
        {
            context.settle();
            context.next_command();
        } else if context.loose.is_full() {
            context.settle();
        }
        context.loose.push(line);
    }

    fn offer(&mut self, mut line: Line, context: &mut Context) -> Option<Line> {
        let holder = self.holder;
        if let Some(runner) = holder.map(|index| &mut self.all[index]) {
            if runner.holds() == Hold::Live && is_build_tool(&line, context) {
                // make may be the only one to say how the test died.
                runner.read(line.clone(), context);
                runner.close(context);
            } else {
                line = runner.read(line, context)?;
            }
        }
        let mut others =
            self.all.iter_mut().enumerate().filter(|(index, _)| Some(*index) != holder);
        others.try_fold(line, |line, (_, runner)| runner.read(line, context))
    }

    pub fn close(&mut self, context: &mut Context) {
        self.all.iter_mut().for_each(|runner| runner.close(context));
    }
}

/// A line of the CI system around the build, which ends whatever came before.
fn starts_step(line: &Line) -> bool {
    let text = line.text.as_str();
    ["@@@BUILD_STEP ", "##[group]Run ", "command timed out: "]
        .iter()
        .any(|start| text.starts_with(start))
        || (text.starts_with("Step ") && pattern!(r"^Step \d+ \(.*\) failure: ").is_match(text))
}

fn is_build_tool(line: &Line, context: &Context) -> bool {
    make::is_failure(line)
        || line.trimmed().starts_with("ninja: build stopped")
        || (line.trimmed().starts_with("FAILED: ") && line.text.contains("CMakeFiles"))
        || (context.edge.is_some() && line.ninja_progress().is_some())
}

fn is_diff(line: &Line) -> bool {
    line.text.starts_with("@@ -") || line.text.starts_with("- ")
}

/// The number before `word` in a summary such as "2 failed, 121 passed".
fn number_before(summary: &str, word: &str) -> u64 {
    let words = || summary.split([' ', ',', ';', '.']).filter(|word| !word.is_empty());
    words()
        .zip(words().skip(1))
        .find_map(|(number, next)| number.parse().ok().filter(|_| next == word))
        .unwrap_or(0)
}
