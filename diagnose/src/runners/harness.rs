//! Runners that give one line for each test and little more: Automake, TAP, Meson and Bazel.

use super::{Entry, Runner, entry};
use crate::Kind;
use crate::announcement::Announcement;
use crate::context::Context;
use crate::findings::Subject;
use crate::line::Line;
use crate::text::pattern;

pub(super) const ENTRY: Entry = entry::<Harness>(&["FAIL", "XPASS", "TIMEOUT", "not ok"]);

#[derive(Default)]
struct Harness {
    /// Automake's totals have begun, which follow the names of its tests.
    in_totals: bool,
}

impl Runner for Harness {
    fn read(&mut self, line: Line, context: &mut Context) -> Option<Line> {
        let text = line.trimmed();
        if text.starts_with("PASS: ") && text.split(' ').count() == 2 {
            context.loose.take();
            return None;
        }
        self.in_totals |= text.starts_with("Testsuite summary for ");
        if self.in_totals && pattern!(r"^# (?:FAIL|XPASS|ERROR): +[1-9]").is_match(text) {
            if context.findings.reported() == 0 {
                context.fail(&Announcement::new(Subject::nameless_test(), line), &[]);
            }
            context.findings.confirm_failed_tests();
            return None;
        }
        if !line.alarming || !ENTRY.words.iter().any(|word| text.contains(word)) {
            return Some(line);
        }
        let shapes = [
            pattern!(r"^(?:FAIL|XPASS): (?<name>[\w./+-]+)$"),
            pattern!(r"^not ok \d+ (?:- )?(?<name>[^#]+)$"),
            pattern!(r"^\d+/\d+ +(?<name>\S.*?) +(?:FAIL|(?<late>TIMEOUT)) +[\d.]+ ?s"),
            pattern!(r"^(?<name>@?\S*//\S+) +(?:FAILED|(?<late>TIMEOUT)) in "),
        ];
        let Some(found) = shapes.iter().find_map(|shape| shape.captures(text)) else {
            return Some(line);
        };
        // Any script may print `FAIL: word`.
        let is_tentative = shapes[0].is_match(text);
        let subject = Subject { is_tentative, ..Subject::test(&found["name"], None) };
        let mut announcement = Announcement::new(subject, line.clone());
        if found.name("late").is_some() {
            announcement = announcement.ended(Kind::Timeout, "timed out");
        }
        let output = context.loose.take();
        context.fail(&announcement, &output);
        None
    }
}
