//! Turns a terminal's output into runs of styled text.

use std::fmt;
use std::ops::Range;

use anstyle_parse::{DefaultCharAccumulator, Params, Parser, Perform};

const COLOURS: [&str; 8] = ["grey", "red", "green", "yellow", "blue", "magenta", "cyan", "grey"];
/// Styled spans in a line. With [`MOST_HTML`], it bounds the size of a page.
const MOST_STYLED: usize = 32;
/// Bytes of a line's text once it is escaped.
const MOST_HTML: usize = 5_000;

/// Backgrounds are left out, and each colour is one of the stylesheet's, so no log can make itself unreadable.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Style {
    colour: Option<&'static str>,
    bold: bool,
    underlined: bool,
    /// By a search.
    found: bool,
}

#[derive(Clone, Debug)]
pub struct Span {
    pub style: Style,
    pub text: String,
}

/// A style lasts from one line into the next.
#[derive(Clone, Default)]
pub struct Terminal {
    style: Style,
    spans: Vec<Span>,
    /// After a carriage return, whatever is printed replaces the line.
    returned: bool,
}

impl Span {
    /// Marks these parts of the spans' joined text, which are in order.
    pub fn mark(spans: Vec<Self>, found: &[Range<usize>]) -> Vec<Self> {
        let (mut marked, mut offset, mut found) = (Vec::new(), 0, found.iter().peekable());
        for span in &spans {
            for character in span.text.chars() {
                while found.next_if(|part| part.end <= offset).is_some() {}
                let found = found.peek().is_some_and(|part| part.contains(&offset));
                Self::push(&mut marked, Style { found, ..span.style }, character);
                offset += character.len_utf8();
            }
        }
        Self::limit_styles(marked)
    }

    /// Drops the text that is past [`MOST_HTML`], and tells whether there was any.
    pub fn cut(spans: &mut Vec<Self>) -> bool {
        let mut bytes = 0;
        let mut overflows = |character: char| {
            let is_escaped = matches!(character, '<' | '>' | '&' | '"' | '\'');
            bytes += if is_escaped { "&#60;".len() } else { character.len_utf8() };
            bytes > MOST_HTML
        };
        let mut numbered = spans.iter().enumerate();
        let end = numbered.find_map(|(index, span)| Some((index, span.text.find(&mut overflows)?)));
        let Some((index, offset)) = end else { return false };
        spans.truncate(index + 1);
        spans[index].text.truncate(offset);
        true
    }

    /// What follows the first [`MOST_STYLED`] becomes plain text.
    fn limit_styles(mut spans: Vec<Self>) -> Vec<Self> {
        let mut styled = (0..spans.len()).filter(|&index| !spans[index].style.is_plain());
        if let Some(index) = styled.nth(MOST_STYLED) {
            let text = spans.drain(index..).map(|span| span.text).collect();
            spans.push(Self { style: Style::default(), text });
        }
        spans
    }

    fn push(spans: &mut Vec<Self>, style: Style, character: char) {
        match spans.last_mut() {
            Some(span) if span.style == style => span.text.push(character),
            _ => spans.push(Self { style, text: character.into() }),
        }
    }
}

impl Terminal {
    pub fn line(&mut self, bytes: &[u8]) -> Vec<Span> {
        // A new parser, or a sequence that never ends would swallow the lines after it.
        let mut parser = Parser::<DefaultCharAccumulator>::new();
        String::from_utf8_lossy(bytes).bytes().for_each(|byte| parser.advance(self, byte));
        Span::limit_styles(std::mem::take(&mut self.spans))
    }
}

impl Perform for Terminal {
    fn print(&mut self, character: char) {
        if std::mem::take(&mut self.returned) {
            self.spans.clear();
        }
        Span::push(&mut self.spans, self.style, character);
    }

    fn execute(&mut self, byte: u8) {
        match byte {
            b'\t' => self.print('\t'),
            b'\r' => self.returned = true,
            _ => {}
        }
    }

    fn csi_dispatch(&mut self, params: &Params, intermediates: &[u8], ignore: bool, action: u8) {
        if action == b'm' && intermediates.is_empty() && !ignore {
            self.style.apply(params);
        }
    }
}

impl Style {
    pub fn is_plain(self) -> bool {
        self == Self::default()
    }

    fn apply(&mut self, params: &Params) {
        let mut params = params.iter();
        while let Some(param) = params.next() {
            match *param {
                [0] => *self = Self::default(),
                [code @ (1 | 22)] => self.bold = code == 1,
                [code @ (4 | 24)] => self.underlined = code == 4,
                [code @ (30..=37 | 90..=97)] => self.colour = Some(COLOURS[usize::from(code % 10)]),
                [39] => self.colour = None,
                [38] => self.colour = extended(params.by_ref().flatten().copied()),
                [38, ref rest @ ..] => self.colour = extended(rest.iter().copied()),
                // Their arguments must not pass for codes.
                [48 | 58] => _ = extended(params.by_ref().flatten().copied()),
                _ => {}
            }
        }
    }
}

/// Takes the arguments of an indexed or a 24-bit colour. Only the first 16 of the index are kept.
fn extended(mut arguments: impl Iterator<Item = u16>) -> Option<&'static str> {
    match arguments.next()? {
        5 => arguments
            .next()
            .filter(|&index| index < 16)
            .map(|index| COLOURS[usize::from(index % 8)]),
        2 => arguments.nth(2).and(None),
        _ => None,
    }
}

/// The classes in the stylesheet.
impl fmt::Display for Style {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let classes = [
            self.colour,
            self.bold.then_some("bold"),
            self.underlined.then_some("underlined"),
            self.found.then_some("found"),
        ];
        f.write_str(&classes.into_iter().flatten().collect::<Vec<_>>().join(" "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(log: &[u8]) -> Vec<String> {
        let mut terminal = Terminal::default();
        let span = |Span { style, text }| {
            if style.is_plain() { text } else { format!("[{style}|{text}]") }
        };
        log.split(|&byte| byte == b'\n')
            .map(|line| terminal.line(line).into_iter().map(span).collect())
            .collect()
    }

    #[test]
    fn a_colour_lasts_until_it_is_reset() {
        assert_eq!(
            shown(b"a.c: \x1b[01;31m\x1b[Kerror:\nmore\x1b[m\x1b[K end"),
            ["a.c: [red bold|error:]", "[red bold|more] end"]
        );
    }

    #[test]
    fn a_match_is_marked_across_colours() {
        let spans = Span::mark(Terminal::default().line("é a\x1b[31mbc".as_bytes()), &[0..2, 3..5]);
        let shown = Vec::from_iter(spans.iter().map(|it| format!("{}|{}", it.style, it.text)));
        assert_eq!(shown, ["found|é", "| ", "found|a", "red found|b", "red|c"]);
    }

    #[test]
    fn the_arguments_of_a_colour_are_not_codes() {
        assert_eq!(
            shown(b"\x1b[48;2;1;4;31ma\x1b[38;5;10;1mb\x1b[0;38:5:4mc"),
            ["a[green bold|b][blue|c]"]
        );
    }

    #[test]
    fn a_progress_line_shows_its_last_state() {
        assert_eq!(shown(b"10%\r50%\r\x1b[Kdone\r\nnext\r"), ["done", "next"]);
    }

    #[test]
    fn broken_text_and_endless_sequences_cost_at_most_their_own_line() {
        assert_eq!(shown(b"\xff\0\x07\xc3\xa9\tx\x1b]0;title\nsafe"), ["\u{fffd}é\tx", "safe"]);
    }
}
