//! Shell strings for PowerShell.
//!
//! A path is passed in an environment variable wherever variables expand, so it is not parsed as code.

use protocol::shell::{PWSH_EPILOGUE, PWSH_PROLOGUE};

use super::Piece;
use crate::process::Invocation;

/// PowerShell treats the typographic variants like the ASCII quote.
const SINGLE_QUOTES: [char; 5] = ['\'', '\u{2018}', '\u{2019}', '\u{201a}', '\u{201b}'];

#[derive(Clone, Copy, PartialEq)]
enum Context {
    Code,
    SingleQuotes,
    DoubleQuotes,
    VerbatimHereString,
    ExpandingHereString,
}

/// Returns the complete script, and sets the variables that it references in `invocation`.
pub fn render_script(pieces: &[Piece], invocation: &mut Invocation) -> String {
    let mut script = String::new();
    for (index, piece) in pieces.iter().enumerate() {
        let path = match piece {
            Piece::Code(code) => {
                script.push_str(code);
                continue;
            }
            Piece::Path(path) => path,
        };
        let variable = format!("BUILDWRIGHT_PATH_{index}");
        invocation.set(&variable, path);
        let reference = format!("${{env:{variable}}}");
        let starts_word = script
            .chars()
            .next_back()
            .is_none_or(|last| last.is_whitespace() || "(,;".contains(last));
        let precedes_member = matches!(pieces.get(index + 1), Some(Piece::Code(code)) if code.starts_with(['.', '[']));
        script.push_str(&match find_final_context(&script) {
            // A quote at the start of a word would end the argument, and `.name` would be a member access.
            Context::Code if starts_word && precedes_member => format!("{reference}`"),
            Context::Code if starts_word => reference,
            // A word that starts with `-` expands variables only in quotes.
            Context::Code => format!("\"{reference}\""),
            Context::DoubleQuotes | Context::ExpandingHereString => reference,
            Context::SingleQuotes => SINGLE_QUOTES
                .iter()
                .fold(path.clone(), |text, &quote| text.replace(quote, &format!("{quote}{quote}"))),
            Context::VerbatimHereString => path.clone(),
        });
    }
    format!("{PWSH_PROLOGUE}{script}{PWSH_EPILOGUE}")
}

/// The quoting context at the end of `script`.
fn find_final_context(script: &str) -> Context {
    // The open quotes and parentheses, innermost last.
    let mut stack = Vec::new();
    let mut remaining = script;
    let mut previous = '\n';
    while let Some(character) = remaining.chars().next() {
        let context = stack.last().copied().unwrap_or(Context::Code);
        let has_prefix = |prefix| remaining.starts_with(prefix);
        let is_expanding = matches!(context, Context::DoubleQuotes | Context::ExpandingHereString);
        let mut length = character.len_utf8();
        let mut opened = None;
        match (context, character) {
            (Context::SingleQuotes, '\'') | (Context::DoubleQuotes, '"') | (Context::Code, ')') => {
                stack.pop();
            }
            (Context::VerbatimHereString, '\'') | (Context::ExpandingHereString, '"')
                if previous == '\n' && remaining[1..].starts_with('@') =>
            {
                stack.pop();
            }
            (Context::SingleQuotes | Context::VerbatimHereString, _) => {}
            (_, '`') => length += remaining[1..].chars().next().map_or(0, char::len_utf8),
            (_, '$') if has_prefix("$(") => (length, opened) = (2, Some(Context::Code)),
            _ if is_expanding => {}
            (_, '@') if has_prefix("@'") => {
                (length, opened) = (2, Some(Context::VerbatimHereString))
            }
            (_, '@') if has_prefix("@\"") => {
                (length, opened) = (2, Some(Context::ExpandingHereString))
            }
            (_, '\'') => opened = Some(Context::SingleQuotes),
            (_, '"') => opened = Some(Context::DoubleQuotes),
            (_, '(') => opened = Some(Context::Code),
            (_, '<') if has_prefix("<#") => {
                length = remaining.find("#>").map_or(remaining.len(), |end| end + 2)
            }
            (_, '#') if previous.is_whitespace() || previous == ';' => {
                length = remaining.find('\n').unwrap_or(remaining.len());
            }
            _ => {}
        }
        stack.extend(opened);
        remaining = &remaining[length..];
        previous = character;
    }
    stack.last().copied().unwrap_or(Context::Code)
}
