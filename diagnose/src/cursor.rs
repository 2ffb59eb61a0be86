//! The cursor with which tools read the lines around one.

use regex::Captures;

use crate::Kind;
use crate::cause::Cause;
use crate::line::Line;
use crate::pattern::{Fingerprint, Pattern};
use crate::text::pattern;

/// A line among those that one command printed.
#[derive(Clone, Copy)]
pub(crate) struct At<'a> {
    lines: &'a [Line],
    index: usize,
    /// The fingerprint of this line, if many patterns are tried on it.
    fingerprint: Option<&'a Fingerprint>,
}

impl<'a> At<'a> {
    pub fn each(lines: &'a [Line]) -> impl DoubleEndedIterator<Item = Self> {
        (0..lines.len()).map(move |index| Self { lines, index, fingerprint: None })
    }

    /// `fingerprint` must be that of this line's text.
    pub fn with_fingerprint(self, fingerprint: &'a Fingerprint) -> Self {
        Self { fingerprint: Some(fingerprint), ..self }
    }

    pub fn may_match(self, pattern: &Pattern) -> bool {
        self.fingerprint.is_none_or(|fingerprint| pattern.may_match(fingerprint))
    }

    /// Returns `false` only if the line does not contain `word`.
    pub fn may_contain(self, word: &str) -> bool {
        self.fingerprint.is_none_or(|fingerprint| fingerprint.may_contain(word))
    }

    pub fn line(self) -> &'a Line {
        &self.lines[self.index]
    }

    pub fn text(self) -> &'a str {
        self.line().trimmed()
    }

    pub fn captures(self, pattern: &Pattern) -> Option<Captures<'a>> {
        // `captures` allocates even without a match, and most patterns tried on a fingerprinted line have none.
        (self.fingerprint.is_none() || self.is(pattern)).then(|| pattern.captures(self.text()))?
    }

    pub fn is(self, pattern: &Pattern) -> bool {
        self.may_match(pattern) && pattern.is_match(self.text())
    }

    /// It points at a part of the line before it.
    pub fn is_caret(self) -> bool {
        self.text().starts_with(['~', '^']) && self.is(pattern!(r"^[ ~]*\^[ ~^]*$"))
    }

    /// The next lines, at most `limit`.
    pub fn ahead(self, limit: usize) -> impl DoubleEndedIterator<Item = Self> + Clone {
        (self.index + 1..self.lines.len().min(self.index + 1 + limit)).map(move |index| Self {
            index,
            fingerprint: None,
            ..self
        })
    }

    /// The previous lines, at most `limit`, nearest first.
    pub fn behind(self, limit: usize) -> impl DoubleEndedIterator<Item = Self> + Clone {
        (self.index.saturating_sub(limit)..self.index).rev().map(move |index| Self {
            index,
            fingerprint: None,
            ..self
        })
    }

    /// The lines right after this one for which `belongs` holds, at most `limit`.
    pub fn run_after(self, limit: usize, mut belongs: impl FnMut(Self) -> bool) -> &'a [Line] {
        let count = self.ahead(limit).take_while(|&next| belongs(next)).count();
        &self.lines[self.index + 1..][..count]
    }

    /// The lines right before this one for which `belongs` holds, at most `limit`.
    pub fn run_before(self, limit: usize, mut belongs: impl FnMut(Self) -> bool) -> &'a [Line] {
        let count = self.behind(limit).take_while(|&previous| belongs(previous)).count();
        &self.lines[self.index - count..self.index]
    }

    /// The lines that continue this one, by being indented under it.
    pub fn details(self, limit: usize) -> &'a [Line] {
        self.run_after(limit, |next| next.line().indent() > self.line().indent())
    }

    pub fn cause(self, kind: Kind, message: &str) -> Cause {
        Cause::new(kind, message, self.line())
    }
}
