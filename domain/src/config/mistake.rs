//! What is wrong with a configuration, and how we say it.

use std::fmt;
use std::path::PathBuf;

use annotate_snippets::{AnnotationKind, Element, Group, Level, Origin, Renderer, Snippet};

use super::limits;
use super::node::Span;

/// A configuration that cannot be used. It displays as the whole report, in plain text.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(String);

impl Invalid {
    /// For trouble that no line is to blame for.
    pub(super) fn plain(message: impl fmt::Display) -> Self {
        Self(format!("error: {message}"))
    }

    pub(super) fn report(mut mistakes: Vec<Mistake>, more: bool, files: &[File]) -> Self {
        mistakes.sort_by_key(|mistake| mistake.at);
        let mut parts: Vec<String> = mistakes.iter().map(|mistake| mistake.render(files)).collect();
        if more {
            parts.push(format!("Only the first {} mistakes are shown.", limits::MISTAKES));
        }
        Self(parts.join("\n\n"))
    }
}

pub struct File {
    /// As the user would name it.
    pub name: String,
    /// Absolute. The file's relative paths start here.
    pub folder: PathBuf,
    pub text: String,
}

impl File {
    fn line_of(&self, offset: usize) -> usize {
        1 + self.text[..offset].matches('\n').count()
    }
}

#[derive(Debug)]
pub struct Mistake {
    pub at: Span,
    pub message: String,
    help: Option<String>,
    /// A second place that matters, and why.
    also: Option<(Span, &'static str)>,
}

impl Mistake {
    pub fn new(at: Span, message: impl Into<String>) -> Self {
        Self { at, message: message.into(), help: None, also: None }
    }

    pub fn duplicate(what: &str, name: &str, at: Span, first: Span) -> Self {
        Self::new(at, format!("duplicate {what} `{name}`")).also(first, "first given here")
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    pub fn also(self, at: Span, label: &'static str) -> Self {
        Self { also: Some((at, label)), ..self }
    }

    fn render(&self, files: &[File]) -> String {
        let mut places = excerpt(files, self.at, AnnotationKind::Primary, None);
        if let Some((at, label)) = self.also {
            places.extend(excerpt(files, at, AnnotationKind::Context, Some(label)));
        }
        let help = self.help.iter().map(|help| Level::HELP.message(printable(help)));
        let note = has_odd_space(&files[self.at.file].text, self.at).then(|| {
            Level::NOTE.message(
                "there is a no-break space near here, which YAML does not take for a space",
            )
        });
        let title = Level::ERROR.primary_title(printable(&self.message));
        Renderer::plain()
            .render(&[Group::with_title(title).elements(places).elements(help).elements(note)])
    }
}

/// Only the line itself goes to the renderer, whose time grows with all that it is given. Of a very long one, as in
/// JSON, only a part goes.
fn excerpt<'a>(
    files: &'a [File],
    at: Span,
    kind: AnnotationKind,
    label: Option<&'a str>,
) -> Vec<Element<'a>> {
    const AROUND: usize = 500;
    let file @ File { name, text, .. } = &files[at.file];
    let line_start = text[..at.start].rfind('\n').map_or(0, |end| end + 1);
    let line_end = text[at.start..].find('\n').map_or(text.len(), |end| at.start + end);
    let start = line_start.max(text.floor_char_boundary(at.start.saturating_sub(AROUND)));
    let end = line_end.min(text.floor_char_boundary(at.start + AROUND));
    let line = file.line_of(at.start);
    let mark = kind.span(at.start - start..at.end.min(end) - start).label(label);
    let snippet = Snippet::source(&text[start..end]).line_start(line).annotation(mark);
    if start == line_start {
        return vec![snippet.path(name).into()];
    }
    let column = 1 + text[line_start..at.start].chars().count();
    vec![Origin::path(name).line(line).char_column(column).into(), snippet.into()]
}

/// Text that was copied from a web page often has one, and nobody can see it.
fn has_odd_space(text: &str, at: Span) -> bool {
    let (before, after) = text.split_at(at.start);
    before.rsplit('\n').take(2).chain(after.lines().next()).any(|line| line.contains('\u{a0}'))
}

/// One line that opens with its place.
pub fn warning(at: Span, message: &str, files: &[File]) -> String {
    let file = &files[at.file];
    format!("{}:{}: {}", file.name, file.line_of(at.start), printable(message))
}

/// Messages quote the user's text, which may be long or hold a terminal's escapes.
fn printable(message: &str) -> String {
    const LONGEST: usize = 400;
    let visible = |next: char| if next.is_control() { ' ' } else { next };
    let cut = message.chars().nth(LONGEST).map(|_| '…');
    message.chars().take(LONGEST).map(visible).chain(cut).collect()
}
