//! MSBuild, which ends each error with its project, and repeats them all in its summary.

use super::{Entry, Runner, entry};
use crate::context::Context;
use crate::findings::MAX_FAILURES;
use crate::line::Line;
use crate::text::pattern;

pub(super) const ENTRY: Entry = entry::<MsBuild>(&["rror", "FAIL"]);

#[derive(Default)]
struct MsBuild {
    failed: Vec<String>,
    /// Under the heading of a summary that has nothing new.
    in_repetition: bool,
}

impl Runner for MsBuild {
    fn read(&mut self, line: Line, context: &mut Context) -> Option<Line> {
        let text = line.trimmed();
        if text == "Build FAILED." {
            context.settle();
            self.in_repetition = context.findings.reported() > 0;
        } else if self.in_repetition {
            self.in_repetition =
                line.is_blank() || line.indent() > 0 || text.starts_with(['"', '(']);
            if self.in_repetition {
                return None;
            }
        } else if text.ends_with("-- FAILED.") || (text.ends_with(") ->") && !text.starts_with('('))
        {
            // A project ends, or the summary comes to the next. Wrapped errors do not show theirs.
            context.settle();
        }
        let error = line
            .text
            .ends_with("proj]")
            .then(|| pattern!(r"\berror\b.* \[([^\]]+)\]$").captures(&line.text));
        let Some(project) = error.flatten().map(|found| found[1].to_owned()) else {
            return Some(line);
        };
        let is_new_error = context.findings.is_new(("msbuild error", text));
        if self.failed.contains(&project) {
            return is_new_error.then_some(line);
        }
        if !self.failed.is_empty() {
            context.settle();
        }
        if self.failed.len() < MAX_FAILURES {
            self.failed.push(project);
        }
        Some(line)
    }
}
