//! Shortens strangers' text. This comes before it is wrapped in Markdown, which is never cut.

use std::borrow::Cow;

const GAP: &str = "…";

/// At most `limit` bytes from the start of `text`, and a sign if there was more.
pub fn start(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return text.into();
    }
    format!("{}{GAP}", &text[..text.floor_char_boundary(limit)]).into()
}

/// The same from the end, which is the telling part of a path or a test's name.
pub fn end(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return text.into();
    }
    format!("{GAP}{}", &text[text.ceil_char_boundary(text.len() - limit)..]).into()
}

/// What to know a message by in its excerpt. The rest may be on later lines, or be cut elsewhere.
pub fn opening(message: &str) -> &str {
    const OPENING: usize = 40;
    &message[..message.floor_char_boundary(OPENING)]
}

/// About `limit` bytes of an excerpt: the line that holds `message`, then what follows it, then what precedes it.
pub fn excerpt(text: &str, message: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    let lines: Vec<&str> = text.lines().collect();
    let holding = |words: &str| lines.iter().position(|line| line.contains(words));
    let key = holding(message).or_else(|| holding(opening(message))).unwrap_or(0);
    let shown = |index: usize| start(lines[index], if index == key { limit } else { limit / 4 });

    let mut room = limit.saturating_sub(shown(key).len());
    let mut take = |&index: &usize| {
        let left = room.checked_sub(shown(index).len() + 1);
        room = left.unwrap_or(room);
        left.is_some()
    };
    let last = (key + 1..lines.len()).take_while(&mut take).last().unwrap_or(key);
    let first = (0..key).rev().take_while(&mut take).last().unwrap_or(key);

    let before = (first > 0).then_some(GAP.into());
    let after = (last + 1 < lines.len()).then_some(GAP.into());
    before.into_iter().chain((first..=last).map(shown)).chain(after).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_cut_between_characters() {
        assert_eq!(start("aéé", 4), "aé…");
        assert_eq!(end("ééa", 4), "…éa");
        assert_eq!(start("aéé", 5), "aéé");
    }

    #[test]
    fn an_excerpt_keeps_its_message_however_much_comes_first() {
        let text = format!("{}a.c:1: error: no\n  x\n  ^", "In file included\n".repeat(30));
        insta::assert_snapshot!(excerpt(&text, "error: no", 70), @r"
        …
        In file included
        In file included
        a.c:1: error: no
          x
          ^
        ");
    }

    #[test]
    fn an_excerpt_keeps_a_message_that_was_shortened() {
        let (passes, value) = ("t.c:1:a:PASS\n".repeat(30), "v".repeat(50));
        let line = format!("t.c:2:b:FAIL: Expected {value} and more Was 0");
        let message = format!("Expected {value} … Was 0");
        assert_eq!(excerpt(&format!("{passes}{line}"), &message, line.len()), format!("…\n{line}"));
    }

    #[test]
    fn one_long_line_does_not_crowd_out_the_next() {
        let text = format!("error: no\n{}\nnote: because\n{}", "x".repeat(500), "more\n".repeat(9));
        insta::assert_snapshot!(excerpt(&text, "error: no", 52), @r"
        error: no
        xxxxxxxxxxxxx…
        note: because
        more
        more
        …
        ");
    }
}
