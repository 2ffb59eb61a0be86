//! A diagnosis on its own, for a terminal or a job summary.

use std::fmt;

use crate::markdown::{code, fence};
use crate::text::counted;
use crate::{Diagnosis, Failure};

/// Below what GitHub takes in a comment.
const MAX_MARKDOWN_BYTES: usize = 60_000;

impl Failure {
    /// `file:line`, as far as they are known.
    pub fn place(&self) -> Option<String> {
        let file = self.file.as_ref()?;
        Some(self.line.map_or_else(|| file.clone(), |line| format!("{file}:{line}")))
    }

    fn to_markdown(&self) -> String {
        let mut heading = format!("**{}**", self.kind.title());
        heading.extend(self.subject.as_ref().map(|subject| format!(" in {}", code(subject))));
        heading.extend(self.place().map(|place| format!(" at {}", code(&place))));
        heading.extend(self.log_line.map(|line| format!(" (log line {line})")));
        let reproduce =
            self.reproduce.as_ref().map(|command| format!("Reproduce: {}\n", code(command)));
        format!("{heading}\n{}\n{}", fence(&self.excerpt), reproduce.unwrap_or_default())
    }
}

impl Diagnosis {
    /// Such as "2 failures. Tests: 40 passed, 2 failed, 1 skipped."
    fn headline(&self) -> String {
        let mut headline = match self.failures.len() {
            0 => "No failure found.".to_owned(),
            count => format!("{}.", counted(count, "failure")),
        };
        if let Some(counts) = self.counts {
            headline += &format!(
                " Tests: {} passed, {} failed, {} skipped.",
                counts.passed, counts.failed, counts.skipped
            );
        }
        headline
    }

    /// Short enough for a comment on GitHub. Text from the log stays inside code spans and fences.
    pub fn to_markdown(&self) -> String {
        let failures = self.failures.iter().map(Failure::to_markdown);
        let flaky = self.flaky.iter().map(|test| format!("Passed on a retry: {}\n", code(test)));
        let notes = self.notes.iter().map(|note| format!("Note: {}\n", code(note)));
        let mut parts = failures.chain(flaky).chain(notes);
        let mut markdown = format!("### {}\n", self.headline());
        while let Some(part) = parts.next() {
            if markdown.len() + part.len() > MAX_MARKDOWN_BYTES {
                return markdown
                    + &format!("\nAnd {} more, which do not fit here.\n", parts.count() + 1);
            }
            markdown = markdown + "\n" + &part;
        }
        markdown
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "{}: {}", self.kind.title(), self.message)?;
        let log_line = self.log_line.map(|line| line.to_string());
        let fields = [
            ("in", &self.subject),
            ("at", &self.place()),
            ("log line", &log_line),
            ("reproduce", &self.reproduce),
        ];
        for (name, value) in fields {
            if let Some(value) = value {
                writeln!(out, "  {name:<9}  {value}")?;
            }
        }
        writeln!(out)?;
        self.excerpt.lines().try_for_each(|line| writeln!(out, "    {line}"))
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.failures.iter().try_for_each(|failure| writeln!(out, "{failure}"))?;
        self.flaky.iter().try_for_each(|test| writeln!(out, "Passed on a retry: {test}"))?;
        self.notes.iter().try_for_each(|note| writeln!(out, "Note: {note}"))?;
        writeln!(out, "{}", self.headline())
    }
}
