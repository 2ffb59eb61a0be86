//! Strangers' text as Markdown that stays text: it opens no tag, mentions nobody and links nowhere.

use crate::text::plain;

/// GitHub's cmark-gfm sees no code span that opens with more, and lets any 255 close a longer fence.
const MAX_BACKTICKS: usize = 80;

/// A fenced block, to be put at the start of a line. It does not end with a line feed.
pub fn fence(text: &str) -> String {
    let text = enclosable(text);
    let fence = backticks(&text, 3);
    format!("{fence}\n{}\n{fence}", text.trim_matches('\n'))
}

/// A code span on one line. In a table's cell, the caller must also escape `|`.
pub fn code(text: &str) -> String {
    let text = enclosable(text).replace(['\n', '\t'], " ");
    let text = text.trim();
    let ticks = backticks(text, 1);
    let pad =
        if text.is_empty() || text.starts_with('`') || text.ends_with('`') { " " } else { "" };
    format!("{ticks}{pad}{text}{pad}{ticks}")
}

/// Plain, and with quotes for the backticks in a run that is too long to enclose.
fn enclosable(text: &str) -> String {
    plain(text).replace(&"`".repeat(MAX_BACKTICKS), &"'".repeat(MAX_BACKTICKS))
}

/// A run of backticks that nothing in `text` can close.
fn backticks(text: &str, at_least: usize) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(at_least.max(longest + 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_close_its_fence() {
        assert_eq!(fence("a\n```\n@all </details>\n"), "````\na\n```\n@all </details>\n````");
        assert_eq!(fence("``\x1b[0m`\0`"), "`````\n````\n`````");
    }

    #[test]
    fn no_delimiter_is_longer_than_github_reads() {
        for length in [79, 80, 81, 159, 160, 255, 300] {
            let text = format!("`a` {}\x1b[0m` @all", "`".repeat(length - 1));
            for wrapped in [code(&text), fence(&text)] {
                let runs: Vec<usize> =
                    wrapped.split(|c| c != '`').map(str::len).filter(|&run| run > 0).collect();
                let [opening, inner @ .., _] = &runs[..] else { panic!("{wrapped}") };
                assert!(*opening <= 80 && inner.iter().all(|run| run < opening), "{wrapped}");
                assert!(wrapped.contains("`a`"), "{wrapped}");
            }
        }
    }

    #[test]
    fn colour_and_control_characters_are_removed() {
        assert_eq!(
            fence("\x1b[1;31merror\x1b[0m:\r\n\x07\tx\x1b]0;title\x07"),
            "```\nerror:\n\tx\n```"
        );
    }

    #[test]
    fn a_code_span_is_one_line_that_its_text_cannot_close() {
        assert_eq!(code("Vec<T>"), "`Vec<T>`");
        assert_eq!(code("`a`\n# @b"), "`` `a` # @b ``");
        assert_eq!(code(""), "`  `");
    }
}
