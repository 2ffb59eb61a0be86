//! From a runner's word that something failed to the cause that is shown for it.

use crate::Kind;
use crate::cause::{Cause, Weight};
use crate::cause_list::summarize_error_lines;
use crate::explain::telling;
use crate::findings::Subject;
use crate::line::Line;

/// A runner's word that a test or a target failed.
pub(crate) struct Announcement {
    pub subject: Subject,
    /// The line that says so.
    pub line: Line,
    /// Lines on how it ended, which are shown if it printed nothing of use.
    pub status: Vec<Line>,
    /// It is known which command failed: one of those lines names it, or the test has only one.
    pub names_command: bool,
    /// What the runner knows of the cause, such as a timeout or an exit code.
    pub ending: Option<(Kind, String)>,
}

impl Announcement {
    pub fn new(subject: Subject, line: Line) -> Self {
        Self { subject, line, status: Vec::new(), names_command: false, ending: None }
    }

    pub fn ended(self, kind: Kind, how: &str) -> Self {
        Self { ending: Some((kind, how.to_owned())), ..self }
    }

    pub fn is_timeout(&self) -> bool {
        matches!(self.ending, Some((Kind::Timeout, _)))
    }

    /// With an exit code as shells, lit or ninja print it.
    pub fn exited(self, code: Option<&str>) -> Self {
        match code {
            Some("-9" | "137") => self.ended(Kind::Infra, "killed by signal 9"),
            Some(code) if code.starts_with('-') && code.len() <= 3 => {
                self.ended(Kind::Script, &format!("killed by signal {}", &code[1..]))
            }
            Some(code) => self.ended(Kind::Script, &format!("exit code {code}")),
            None => self,
        }
    }

    /// The failure's cause, given what was recognised in its output.
    pub fn cause(&self, found: Option<Cause>, output: &[Line]) -> Cause {
        // An echo such as "linker command failed" at least says which tool failed.
        let kind = found.as_ref().map_or(Kind::Script, |cause| cause.kind);
        let found = found.filter(|cause| cause.weight > Weight::Echo);
        let ending = self.ending.as_ref().filter(|(kind, _)| match kind {
            Kind::Timeout => true,
            Kind::Infra => found
                .as_ref()
                .is_none_or(|cause| cause.weight < Weight::Firm && cause.kind != Kind::Infra),
            _ => false,
        });
        if let Some((kind, how)) = ending {
            let last =
                output.iter().rev().filter(|line| !line.is_blank()).take(5).collect::<Vec<_>>();
            let (before, after): (Vec<_>, Vec<_>) =
                last.into_iter().rev().partition(|line| line.number < self.line.number);
            return Cause::new(*kind, how, &self.line)
                .preceded_by(before)
                .followed_by(&self.status)
                .followed_by(after)
                .with_other_causes(found.into_iter().flat_map(|cause| cause.others));
        }
        match found {
            Some(cause) if self.subject.is_test => {
                with_complaints(cause, output).preceded_by([&self.line])
            }
            Some(cause) if cause.weight == Weight::Firm => cause,
            Some(cause) => self.around(with_complaints(cause, output)),
            None => Cause { kind, ..self.unrecognised(output) },
        }
    }

    fn unrecognised(&self, output: &[Line]) -> Cause {
        let how = self.ending.as_ref().map(|(_, how)| how.as_str());
        let Some(mut cause) = telling(output) else {
            let marks =
                self.status.iter().filter(|_| self.subject.is_test).map(|line| line.trimmed());
            let how = how.unwrap_or("failed, with no output in the log");
            let cause =
                Cause::new(Kind::Script, how, &self.line).followed_by(&self.status).marked(marks);
            // A test's name and the command that failed in it say which check did not hold.
            let is_specific = self.subject.name.is_some() && self.names_command;
            return Cause { weak: !is_specific, ..cause };
        };
        // A test that chose to fail has said why in its last words, whatever they are.
        if self.subject.is_test
            && how.is_none_or(|how| how.starts_with("exit code") || how.starts_with("Failed"))
        {
            cause.weak = false;
        }
        if let Some(how) = how.filter(|_| cause.weak) {
            how.clone_into(&mut cause.message);
        }
        if self.subject.is_test {
            let cause = Cause { others: summarize_error_lines(output.iter()), ..cause };
            cause.preceded_by([&self.line]).followed_by(&self.status)
        } else {
            self.around(cause)
        }
    }

    /// With the failing command, since the cause does not say what it is about.
    fn around(&self, cause: Cause) -> Cause {
        let lines = [&self.line].into_iter().chain(&self.status);
        if self.line.number < cause.anchor.number {
            cause.preceded_by(lines)
        } else {
            cause.followed_by(lines)
        }
    }
}

/// With the last few lines that were printed before it.
pub(crate) fn with_complaints(cause: Cause, output: &[Line]) -> Cause {
    let start = *cause.span().start();
    let earlier: Vec<&Line> = output
        .iter()
        .filter(|line| line.number < start && line.has_words() && !line.is_routine())
        .collect();
    let (further, nearest) = earlier.split_at(earlier.len().saturating_sub(6));
    let alarming = further.iter().filter(|line| line.alarming).take(2);
    cause.preceded_by(alarming.chain(nearest).copied())
}
