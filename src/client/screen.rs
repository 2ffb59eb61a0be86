//! Results on stdout, and progress on stderr. Colour reaches only a terminal.

use std::cell::Cell;
use std::fmt::Display;
use std::io::{self, ErrorKind, IsTerminal, Write};

use serde_json::Value;

const ERASE_LINE: &str = "\r\x1b[2K";
/// Around a line that the terminal must cut at its edge, since we can erase only one row. The last column
/// gets whatever comes last, so that is a space.
const NO_WRAP: (&str, &str) = ("\x1b[?7l", " \x1b[?7h");

pub struct Screen {
    /// Whether stderr can show a line that changes.
    pub is_live: bool,
    has_live_line: Cell<bool>,
}

impl Screen {
    pub fn new() -> Self {
        let is_dumb = std::env::var_os("TERM").is_none_or(|name| name == "dumb");
        Self { is_live: io::stderr().is_terminal() && !is_dumb, has_live_line: Cell::new(false) }
    }

    /// A reader that has seen enough is no error, and does not change the exit code.
    pub fn result(&self, text: impl Display) -> io::Result<()> {
        self.erase();
        match writeln!(anstream::stdout().lock(), "{text}") {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
            other => other,
        }
    }

    pub fn json(&self, value: &Value) -> io::Result<()> {
        self.result(escaped(&format!("{value:#}")))
    }

    pub fn progress(&self, line: impl Display) {
        self.erase();
        let _ = writeln!(anstream::stderr().lock(), "{line}");
    }

    /// A line that the next output replaces.
    pub fn live(&self, line: impl Display) {
        let mut text = anstream::AutoStream::new(Vec::new(), anstream::stderr().current_choice());
        let _ = write!(text, "{line}");
        let (text, (on, off)) = (text.into_inner(), NO_WRAP);
        let _ = io::stderr()
            .write_all(&[ERASE_LINE.as_bytes(), on.as_bytes(), &text, off.as_bytes()].concat());
        self.has_live_line.set(true);
    }

    fn erase(&self) {
        if self.has_live_line.take() {
            let _ = io::stderr().write_all(ERASE_LINE.as_bytes());
        }
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        self.erase();
    }
}

/// The same JSON in ASCII. serde leaves the controls past U+007E as they are, and terminals obey some.
pub fn escaped(json: &str) -> String {
    let mut ascii = String::with_capacity(json.len());
    for unit in json.encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte @ ..0x7f) => ascii.push(byte.into()),
            _ => ascii += &format!("\\u{unit:04x}"),
        }
    }
    ascii
}
