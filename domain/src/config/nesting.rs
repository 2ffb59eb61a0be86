//! Finds runaway brackets before the parser does, whose time grows with the square of those that are open.
//!
//! Only a whole parser can tell whether a bracket opens a list or stands in a script. But once one has, the rules are
//! few. So each is taken to, and all these readings are followed at once.

use std::cmp::Reverse;

use super::limits;

/// A reading that is wrong may count brackets that never close, hence the margin.
const MOST_OPEN: usize = 8 * limits::DEPTH;

/// The offset of the bracket that is one too many.
pub fn runaway_bracket(text: &str) -> Option<usize> {
    let mut readings: Vec<Reading> = Vec::new();
    let mut starts_word = true;
    for (offset, next) in text.char_indices() {
        readings.retain_mut(|reading| {
            reading.take(next);
            reading.open > 0
        });
        if starts_word && matches!(next, '[' | '{') {
            readings.push(Reading { within: Within::Gap, open: 1 });
        }
        starts_word = is_blank(next) || next == BOM;
        // Two that are within the same thing go on alike, so the deeper one stands for both.
        readings.sort_unstable_by_key(|reading| (reading.within, Reverse(reading.open)));
        readings.dedup_by_key(|reading| reading.within);
        if readings.iter().any(|reading| reading.open > MOST_OPEN) {
            return Some(offset);
        }
    }
    None
}

struct Reading {
    within: Within,
    open: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Within {
    /// Between tokens.
    Gap,
    /// A value without quotes, in which a quote is only a character.
    Plain,
    PlainSpace,
    PlainColon,
    Anchor,
    Tag,
    /// `!<…>`, the only tag that may hold a bracket.
    VerbatimTag,
    Comment,
    SingleQuotes,
    DoubleQuotes,
    Escape,
}

impl Reading {
    fn take(&mut self, next: char) {
        use Within::*;
        self.within = match (self.within, next) {
            (SingleQuotes, '\'') | (DoubleQuotes, '"') | (VerbatimTag, '>') => Gap,
            (DoubleQuotes, '\\') => Escape,
            (Escape, _) => DoubleQuotes,
            (Comment, _) if is_line_break(next) => Gap,
            (Tag, '<') => VerbatimTag,
            (SingleQuotes | DoubleQuotes | Comment | VerbatimTag, _) => self.within,
            // The parser would stop here, so this is a script or a comment.
            (Plain | PlainSpace, '[' | '{') => {
                self.open = 0;
                Gap
            }
            (_, '[' | '{') => {
                self.open += 1;
                Gap
            }
            (_, ']' | '}') => {
                self.open -= 1;
                Gap
            }
            (_, ',') | (Gap | Anchor, ':' | '?') | (Gap, BOM) => Gap,
            (Gap | Anchor | Tag | PlainColon, _) if is_blank(next) => Gap,
            (Gap | PlainSpace, '#') => Comment,
            (Gap, '\'') => SingleQuotes,
            (Gap, '"') => DoubleQuotes,
            (Gap, '!') | (Tag, _) => Tag,
            (Gap, '&' | '*') | (Anchor, _) => Anchor,
            (_, ':') => PlainColon,
            _ if is_blank(next) => PlainSpace,
            _ => Plain,
        };
    }
}

const BOM: char = '\u{feff}';

fn is_blank(next: char) -> bool {
    matches!(next, ' ' | '\t') || is_line_break(next)
}

fn is_line_break(next: char) -> bool {
    matches!(next, '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bracket_that_is_only_text_closes_nothing() {
        let levels = [
            r#"["]","#,
            r#"["\"]","#,
            "['a'']',",
            "[ # ]\n",
            "[a #]\n,",
            r#"[it's, "]","#,
            r#"[&a "]","#,
            "[!<]> a,",
            r#"[!a,!b "]","#,
            r#"{a: "}", b: "#,
            r#"{"a":"}","b":"#,
        ];
        for level in levels {
            for before in ["a: ", "a: it's\nb: |\n  echo [ \"\nc: "] {
                let text = before.to_owned() + &level.repeat(MOST_OPEN + 1);
                assert!(runaway_bracket(&text).is_some(), "{level}");
            }
        }
    }

    #[test]
    fn brackets_in_scripts_and_quotes_do_not_add_up() {
        let lines = [
            r#"- ["[", '{', "${{ jobs }}", it's]"#,
            r#"- run: if [ "${#a[@]}" = '[' ]; then echo "it's"; fi"#,
            "- {a: [b], c: \"]\"} # [1]",
        ];
        for line in lines {
            assert_eq!(runaway_bracket(&format!("{line}\n").repeat(2 * MOST_OPEN)), None, "{line}");
        }
    }
}
