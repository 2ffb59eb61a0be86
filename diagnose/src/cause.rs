//! What a tool says went wrong, with the lines that show it.

use regex::Captures;

use crate::Kind;
use crate::cause_list::CauseSummary;
use crate::line::Line;
use crate::text::shorten;

/// The most lines in an excerpt.
pub(crate) const MAX_LINES: usize = 30;
const MAX_LINE_BYTES: usize = 1000;

/// How surely a line means that its command failed, and why.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Weight {
    /// Something failed, and this only passes it on.
    Echo,
    /// Scripts often outlive this, so it counts if the command failed or the log ends with it.
    Complaint,
    /// This counts if the command failed or the log ends soon after it.
    Hint,
    /// A failure on its own.
    Firm,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Place {
    pub file: String,
    pub line: Option<u32>,
}

#[derive(Clone, Debug)]
pub(crate) struct Cause {
    pub kind: Kind,
    pub weight: Weight,
    pub message: String,
    pub place: Option<Place>,
    /// The line that states it.
    pub anchor: Line,
    /// The lines to show before and after that.
    pub before: Vec<Line>,
    pub after: Vec<Line>,
    /// What of the message is the same each time, if the tool knows better than `signature`.
    pub essence: Option<String>,
    /// Text that tells it from another cause with the same message.
    pub marks: Vec<String>,
    /// The line of source code that it is about. Nothing in that is a matter of chance.
    pub code: Option<String>,
    /// The files whose compilation led here.
    pub sources: Vec<String>,
    /// The subject and command, where the tool names them itself.
    pub subject: Option<String>,
    pub reproduce: Option<String>,
    /// It says little more than that something failed.
    pub weak: bool,
    pub by_rule: bool,
    /// The further causes in its report or, once it is chosen, in the whole output. They may include this one.
    pub others: Vec<CauseSummary>,
}

impl Cause {
    pub fn new(kind: Kind, message: &str, anchor: &Line) -> Self {
        Self {
            kind,
            weight: Weight::Firm,
            message: message.trim().to_owned(),
            place: None,
            anchor: anchor.clone(),
            before: Vec::new(),
            after: Vec::new(),
            essence: None,
            marks: Vec::new(),
            code: None,
            sources: Vec::new(),
            subject: None,
            reproduce: None,
            weak: false,
            by_rule: false,
            others: Vec::new(),
        }
    }

    pub fn weighing(self, weight: Weight) -> Self {
        Self { weight, weak: self.weak || weight == Weight::Echo, ..self }
    }

    pub fn weak(self) -> Self {
        Self { weak: true, ..self }
    }

    /// Takes the place from the groups `file` and `line`, if they matched.
    pub fn placed(mut self, found: &Captures) -> Self {
        if let Some(file) = found.name("file") {
            let line = found.name("line").and_then(|line| line.as_str().parse().ok());
            self.place = Some(Place { file: file.as_str().trim().to_owned(), line });
        }
        self
    }

    pub fn preceded_by<'a>(mut self, lines: impl IntoIterator<Item = &'a Line>) -> Self {
        self.before.splice(..0, showable(lines));
        self
    }

    pub fn followed_by<'a>(mut self, lines: impl IntoIterator<Item = &'a Line>) -> Self {
        self.after.extend(showable(lines));
        self.after.sort_by_key(|line| line.number);
        self
    }

    pub fn marked<'a>(mut self, marks: impl IntoIterator<Item = &'a str>) -> Self {
        self.marks.extend(
            marks
                .into_iter()
                .take(MAX_LINES)
                .map(|mark| shorten(mark, MAX_LINE_BYTES).into_owned()),
        );
        self
    }

    pub fn with_other_causes(mut self, others: impl IntoIterator<Item = CauseSummary>) -> Self {
        self.others.extend(others);
        self
    }

    pub fn quoting(self, code: Option<&str>) -> Self {
        Self { code: code.map(|code| shorten(code, MAX_LINE_BYTES).into_owned()), ..self }
    }

    /// The numbers of the first and last lines that it shows.
    pub fn span(&self) -> std::ops::RangeInclusive<u64> {
        self.before.first().unwrap_or(&self.anchor).number
            ..=self.after.last().unwrap_or(&self.anchor).number
    }
}

/// As much as an excerpt could use, with room for the long paths that it will lose.
fn showable<'a>(lines: impl IntoIterator<Item = &'a Line>) -> impl Iterator<Item = Line> {
    let lines = lines.into_iter().take(MAX_LINES);
    let mut bytes = 0;
    lines
        .map(|line| Line { text: shorten(&line.text, MAX_LINE_BYTES).into_owned(), ..*line })
        .take_while(move |line| {
            bytes += line.text.len();
            bytes <= 6 * MAX_LINE_BYTES
        })
}
