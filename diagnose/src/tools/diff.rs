//! Output that differs from what was expected.

use super::{MAX_REPORT_LINES, Tool};
use crate::Kind;
use crate::cause::{Cause, Weight};
use crate::cause_list::CauseSummary;
use crate::cursor::At;
use crate::line::Line;
use crate::text::pattern;

pub(super) const TOOL: Tool = Tool { words: &["@@ -", "*** "], read };

/// The changed lines that are part of a hunk's signature. Each later one is a cause of its own.
const MARKED_CHANGE_COUNT: usize = 4;

fn read(at: At) -> Option<Cause> {
    if !at.is(pattern!(r"^(?:@@ -\d+(?:,\d+)? \+\d+(?:,\d+)? @@|\*\*\* \d+(?:,\d+)? \*\*\*\*$)")) {
        return None;
    }
    let whole_hunk = at.run_after(MAX_REPORT_LINES, |next| {
        next.line().is_blank() || next.line().text.starts_with([' ', '+', '-', '!'])
    });
    let hunk = &whole_hunk[..whole_hunk.len().min(20)];
    let is_change = |line: &&Line| {
        line.trimmed().starts_with(['+', '-', '!']) && !line.trimmed().starts_with("--- ")
    };
    let changes = hunk.iter().filter(is_change).map(Line::trimmed);
    // `+++` names the next file.
    let later_changes = whole_hunk
        .iter()
        .filter(is_change)
        .skip(changes.clone().take(MARKED_CHANGE_COUNT).count())
        .filter(|line| !line.text.starts_with("+++ "));
    let others = later_changes.map(|line| {
        CauseSummary::new(Kind::Script, &format!("output differs: {}", line.trimmed()), line)
    });
    let message = format!("output differs: {}", changes.clone().next()?);
    let names = at.run_before(3, |line| line.is(pattern!(r"^(?:--- |\+\+\+ |\*\*\*)")));
    Some(
        at.cause(Kind::Script, &message)
            .weighing(Weight::Complaint)
            .marked(changes.take(MARKED_CHANGE_COUNT))
            .with_other_causes(others)
            .preceded_by(names)
            .followed_by(hunk),
    )
}
