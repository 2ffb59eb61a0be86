//! Small pieces of sentences, for comments, statuses and notices alike.

use diagnose::markdown::code;
use diagnose::{Failure, base_name, counted, plain};

use super::trim;

const LONGEST_NAME: usize = 120;
const LONGEST_MESSAGE: usize = 160;
const LONGEST_SENTENCE: usize = 240;
/// Names in a heading, or in the middle of a sentence.
pub const SHORT_LIST: usize = 3;

/// "a", "a and b", "a, b and 7 more".
pub fn series(items: impl ExactSizeIterator<Item = String>, limit: usize) -> String {
    let more = items.len().saturating_sub(limit);
    let mut items: Vec<String> = items.take(limit).collect();
    items.extend((more > 0).then(|| format!("{more} more")));
    match items.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => items.concat(),
    }
}

/// A few builders by name, or else how many there are.
pub fn builders(names: impl ExactSizeIterator<Item = String>) -> String {
    match names.len() {
        1..=SHORT_LIST => series(names, SHORT_LIST),
        count => counted(count, "builder"),
    }
}

/// A stranger's text with no line break and nothing that a terminal would obey.
pub fn one_line(text: &str) -> String {
    plain(text).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// How strangers' text is set into a sentence.
#[derive(Clone, Copy)]
pub enum Style {
    Markdown,
    Plain,
}

impl Style {
    pub fn name(self, text: &str) -> String {
        self.quote(&trim::end(text, LONGEST_NAME))
    }

    pub fn message(self, failure: &Failure) -> String {
        self.quote(&trim::start(&failure.message, LONGEST_MESSAGE))
    }

    /// A sentence that may quote a log or a person. It must not open a line.
    pub fn sentence(self, text: &str) -> String {
        let line = one_line(text);
        let line = trim::start(&line, LONGEST_SENTENCE);
        if line.split(' ').all(is_inert) { line.into_owned() } else { self.quote(&line) }
    }

    fn quote(self, text: &str) -> String {
        match self {
            Self::Markdown => code(text),
            Self::Plain => one_line(text),
        }
    }
}

/// Whether no forge makes anything of this word: no markup, mention, address or `GH-12`.
fn is_inert(word: &str) -> bool {
    let word = word.trim_start_matches('(').trim_end_matches(['.', ',', ':', ';', ')']);
    word.chars().all(|next| next.is_alphanumeric() || matches!(next, '\'' | '-'))
        && !word.to_ascii_lowercase().contains("gh-")
}

/// Such as `Value.cpp:321`.
pub fn place(failure: &Failure) -> Option<String> {
    let line = failure.line.map(|line| format!(":{line}")).unwrap_or_default();
    Some(format!("{}{line}", base_name(failure.file.as_ref()?)))
}

/// A message may join several lines of the excerpt, which then need not be said twice.
pub fn excerpt_has_message(failure: &Failure) -> bool {
    failure.excerpt.contains(trim::opening(&failure.message))
}

/// A Markdown link. An address may hold a parenthesis, which would end it.
pub fn link(text: &str, url: &url::Url) -> String {
    format!("[{text}]({})", url.as_str().replace('(', "%28").replace(')', "%29"))
}

/// Without the blank lines, `content` would be part of the HTML, and the text in its fences would be live.
pub fn folded(summary: &str, content: &str) -> String {
    format!("<details><summary>{summary}</summary>\n\n{content}\n\n</details>")
}
