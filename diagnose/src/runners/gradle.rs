//! Gradle, whose errors are often far from its last lines and have no error keyword.
//!
//! It reports no failure and claims no line. It only adds causes to the failure of the command.

use super::{Entry, Hold, Runner, entry};
use crate::Kind;
use crate::cause_list::CauseSummary;
use crate::context::Context;
use crate::line::Line;
use crate::text::pattern;

pub(super) const ENTRY: Entry = entry::<Gradle>(&["FAIL", "e: file:"]);

/// Maximum number of causes kept from one log.
const MAX_SUMMARY_COUNT: usize = 5000;

#[derive(Default)]
struct Gradle {
    section: Section,
    summaries: Vec<CauseSummary>,
    /// The log has Gradle's own failure report, so `summaries` are not another program's lines.
    has_report: bool,
    has_overflowed: bool,
}

#[derive(Default)]
enum Section {
    #[default]
    None,
    /// The indented exception under the result line of the test with this name.
    FailedTest(String),
    /// The lines under `* What went wrong:`.
    Report,
}

impl Runner for Gradle {
    fn read(&mut self, line: Line, _context: &mut Context) -> Option<Line> {
        let text = line.trimmed();
        let has_ended = match self.section {
            Section::None => false,
            Section::FailedTest(_) => !line.is_blank() && line.indent() == 0,
            Section::Report => text.starts_with("* ") || text.starts_with("BUILD FAILED"),
        };
        if has_ended {
            self.section = Section::None;
        }
        if text == "* What went wrong:" {
            (self.section, self.has_report) = (Section::Report, true);
        } else if let Some(name) = text.strip_suffix(" FAILED").filter(|name| name.contains(" > "))
        {
            self.section = Section::FailedTest(name.to_owned());
            self.add_summary("FAILED", &line);
        } else if matches!(self.section, Section::None) {
            // The Kotlin compiler's errors.
            if text.starts_with("e: ") {
                self.add_summary(text, &line);
            }
        } else if line.has_words() && !pattern!(r"^at \S+\(|^\.\.\. \d+ more$").is_match(text) {
            self.add_summary(text.trim_start_matches("> "), &line);
        }
        Some(line)
    }

    fn holds(&self) -> Hold {
        if matches!(self.section, Section::None) { Hold::Nothing } else { Hold::Live }
    }

    fn close(&mut self, context: &mut Context) {
        let Self { summaries, has_report, has_overflowed, .. } = std::mem::take(self);
        if has_report {
            context.overflows += u64::from(has_overflowed);
            context.findings.add_command_causes(&summaries);
        }
    }
}

impl Gradle {
    fn add_summary(&mut self, message: &str, line: &Line) {
        if self.summaries.len() == MAX_SUMMARY_COUNT {
            self.has_overflowed = true;
            return;
        }
        let mut summary = CauseSummary::new(Kind::Script, message, line);
        if let Section::FailedTest(name) = &self.section {
            summary.identity.nested_test = Some(name.clone());
        }
        self.summaries.push(summary);
    }
}
