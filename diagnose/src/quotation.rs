//! A log that a mail or a comment quotes with `> `.

use crate::line::Line;
use crate::text::pattern;

/// pytest and `diff` start lines with `>` too, so the lines before decide what it means.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Quotation {
    #[default]
    Outside,
    Inside,
    /// Where `diff` lists the lines of its second file.
    Diff,
}

impl Quotation {
    /// The next line, as it was before it was quoted.
    pub fn strip(&mut self, line: Line) -> Line {
        let Some(rest) = line.text.strip_prefix("> ").or((line.text == ">").then_some("")) else {
            *self = if starts_additions(&line.text) { Self::Diff } else { Self::Outside };
            return line;
        };
        if *self == Self::Diff || (*self == Self::Outside && rest.starts_with("  ")) {
            return line;
        }
        *self = Self::Inside;
        Line::new(line.number, rest.as_bytes())
    }
}

fn starts_additions(text: &str) -> bool {
    text == "---"
        || (text.starts_with(|c: char| c.is_ascii_digit())
            && pattern!(r"^\d+a\d+(?:,\d+)?$").is_match(text))
}
