//! Compilers, assemblers and TableGen: all that write `place: error: text` in one of its spellings.

use super::Tool;
use crate::Kind;
use crate::cause::{Cause, Place};
use crate::cursor::At;
use crate::line::Line;
use crate::text::pattern;

pub(super) const TOOL: Tool = Tool { words: &["rror", "atal", "sorry, "], read };

fn read(at: At) -> Option<Cause> {
    placed(at).or_else(|| gfortran(at)).or_else(|| unplaced(at))
}

/// The parts of a line that reports an error in a file.
#[derive(Debug, PartialEq)]
struct ErrorLine<'a> {
    file: &'a str,
    line_number: Option<u32>,
    message: &'a str,
    code: Option<&'a str>,
}

/// Parses `file:1:2: error: message`, which is most of a log with many errors. The result equals that of
/// `parse_error_line`, whose regex captures are slower.
fn parse_common_error_line(text: &str) -> Option<ErrorLine<'_>> {
    let (location, rest) = text.split_once(' ')?;
    let message = rest.strip_prefix("error: ")?;
    let (file, position) = location.strip_suffix(':')?.split_once(':')?;
    let (line, column) = position.split_once(':').unwrap_or((position, "0"));
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    // One letter may be a drive.
    (file.len() > 1 && is_number(line) && is_number(column)).then(|| ErrorLine {
        file,
        line_number: line.parse().ok(),
        message,
        code: None,
    })
}

fn parse_error_line(at: At<'_>) -> Option<ErrorLine<'_>> {
    let shapes = [
        // clang, gcc, flang, GNU as, TableGen, and tools that put their own name first
        pattern!(
            r"^(?:[\w./+-]+: )??(?<file>(?:[A-Za-z]:)?[^:]+?)(?<chunk> split at line #\d+)?:(?<line>\d+)(?::\d+)?: ?"
            r"(?:(?:[Ff]atal )?[Ee]rror|sorry, unimplemented): (?<message>.*)"
        ),
        // cl.exe, clang-cl, nvcc, MASM and Intel's compilers
        pattern!(
            r"^(?<file>(?:[A-Za-z]:)?[^:]+?)\((?<line>\d+)(?:,\d+)*\)(?::-1)? ?: (?:fatal |catastrophic )?error"
            r"(?: ?:| (?<code>#?[\w-]+) ?:) (?<message>.*?)(?: \[[^\]]+proj\])?$"
        ),
        pattern!(r"^ptxas (?<file>.+), line (?<line>\d+); (?:error|fatal) *: (?<message>.*)"),
        // MLIR's pieces of a file
        pattern!(
            r"^within (?<chunk>split) at (?<file>.+?):\d+ offset :\d+:\d+: error: (?<message>.*)"
        ),
        // clang's back end
        pattern!(r"^error: (?<file>\S+?\.\w+):(?<line>\d+):\d+: (?<message>.*)"),
    ];
    let found = shapes.iter().find_map(|shape| at.captures(shape))?;
    let get_group = |name| found.name(name).map(|group| group.as_str());
    let line = get_group("line").filter(|_| get_group("chunk").is_none());
    Some(ErrorLine {
        file: get_group("file")?,
        line_number: line.and_then(|line| line.parse().ok()),
        message: get_group("message")?,
        code: get_group("code"),
    })
}

fn placed(at: At) -> Option<Cause> {
    let ErrorLine { file, line_number, message, code } =
        parse_common_error_line(at.text()).or_else(|| parse_error_line(at))?;
    // A warning may quote an error, and a time looks like a place.
    if pattern!(r"^[\d\s\[T-]*$|\b(?:warning|note)\b ").is_match(file) {
        return None;
    }
    let mut cause = at.cause(Kind::Compile, message);
    cause.place = Some(Place { file: file.trim().to_owned(), line: line_number });
    // cl.exe says only that the warning on its next line is an error.
    if code == Some("C2220") {
        let warning = at.run_after(1, |next| next.text().contains(": warning "));
        if let Some((_, text)) = warning.first().and_then(|line| line.text.split_once(": warning "))
        {
            cause = Cause { message: text.to_owned(), ..cause }.followed_by(warning);
        }
    }
    let snippet = snippet(at);
    let lead_in: Vec<At> = lead_in(at).collect();
    cause.sources =
        lead_in.iter().copied().filter_map(includer).chain([file]).map(str::to_owned).collect();
    cause = cause.quoting(snippet.first().map(source_text)).followed_by(snippet);
    // The function that it is in, or the file that includes it.
    let setting = lead_in.into_iter().find(|line| !line.is(pattern!(r"^from |required from")));
    Some(with_instantiation(cause.followed_by(notes(at)), at).preceded_by(setting.map(At::line)))
}

/// The first few notes: why a candidate does not fit, the earlier definition, the macro's body.
fn notes(at: At<'_>) -> impl Iterator<Item = &Line> {
    let note = pattern!(r"[\d)]: (?:note:|message :) ");
    let says_little = pattern!(r"instantiation|requested here$|being compiled|reported only once");
    let notes = rest_of_report(at).filter(|line| line.is(note) && !line.is(says_little));
    notes.take(3).flat_map(|note| [note.line()].into_iter().chain(snippet(note).iter().take(2)))
}

/// The lines up to the next error or warning.
fn rest_of_report(at: At<'_>) -> impl Iterator<Item = At<'_>> {
    at.ahead(80).take_while(|&line| !starts_report(line))
}

fn starts_report(at: At) -> bool {
    at.text().contains(" error: ") || at.is(pattern!(r"\b(?:error|warning)(?: \w+)?: "))
}

/// The quoted source and its marks, or the indented lines with which cl.exe goes on.
fn snippet(at: At<'_>) -> &[Line] {
    at.run_after(8, |next| {
        next.is(pattern!(r"^(?:\d+|\+\+\+)? *\|"))
            || next.is_caret()
            || next.ahead(1).any(At::is_caret)
            || (next.line().indent() > at.line().indent() + 2
                && !next.is(pattern!(r"^from |: (?:error|warning|note)")))
    })
}

fn source_text(line: &Line) -> &str {
    line.trimmed().trim_start_matches(|c: char| c.is_ascii_digit()).trim_start_matches([' ', '|'])
}

/// The lines that say how the compiler came to an error, nearest first.
fn lead_in(at: At<'_>) -> impl Iterator<Item = At<'_>> {
    let context = pattern!(r": In |required from|: At ");
    at.behind(30).take_while(|&line| includer(line).is_some() || line.is(context))
}

fn includer(at: At<'_>) -> Option<&str> {
    let shape = pattern!(r"^(?:In file included from|Included from|from) (.+?):\d+(?::\d+)?[:,]$");
    if !at.text().ends_with([':', ',']) {
        return None;
    }
    Some(at.captures(shape)?.get(1)?.as_str())
}

/// An error inside a template is rarely the template's fault, so show who asked for it.
fn with_instantiation(cause: Cause, at: At) -> Cause {
    let gcc = at
        .behind(30)
        .take_while(|&line| !starts_report(line))
        .find(|line| line.text().ends_with("required from here"));
    let clang = rest_of_report(at)
        .filter(|line| line.is(pattern!(r"requested here$|see reference to .* being compiled")))
        .last();
    let request = gcc.or(clang).and_then(|line| line.text().split([':', '(']).next());
    let mut cause = cause.preceded_by(gcc.map(At::line)).followed_by(clang.map(At::line));
    cause.sources.extend(request.map(str::to_owned));
    cause
}

/// The place and the source come first, and the message last.
fn gfortran(at: At) -> Option<Cause> {
    let message = at.captures(pattern!(r"^(?:Fatal )?Error: (.*)"))?;
    let place = pattern!(r"^(?<file>.+?):(?<line>\d+)[:.]\d+(?:-\d+)?:$");
    let placed = at
        .behind(10)
        .take_while(|line| !line.text().contains("Warning: "))
        .find_map(|line| Some((line, line.captures(place)?)));
    let Some((start, found)) = placed else {
        let source = at.run_before(6, |line| line.is(pattern!(r"^\d* *\||^\.+$")));
        let cause = at.cause(Kind::Compile, &message[1]).preceded_by(source);
        return message[1].contains(" at (1)").then_some(cause);
    };
    let before = at.run_before(10, |line| line.line().number >= start.line().number);
    let source = before.iter().skip(1).find(|line| !line.is_blank()).map(source_text);
    let mut cause =
        at.cause(Kind::Compile, &message[1]).placed(&found).quoting(source).preceded_by(before);
    cause.sources.push(found["file"].to_owned());
    Some(cause)
}

/// A compiler's complaint about its arguments, or about no line in particular.
fn unplaced(at: At) -> Option<Cause> {
    let found = at.captures(pattern!(
        r"^(?:\S*[/\\-])?(?:clang(?:\+\+|-cl)?|flang(?:-new)?|gcc|g\+\+|cc|c\+\+|cc1\w*|c1xx|c1|cl|f951"
        r"|gfortran|lto1|as|nasm|hipcc|icp?x|nvcc|ptxas|\w*tblgen|llc|opt|llvm-(?:mc|as)"
        r"|<command[- ]line>|<built-in>|<unknown>:0|\{standard input\})(?:-\d+)?(?:\.exe)? ?:? +(?:\S+: )??"
        r"(?:Command line )?(?:(?:[Ff]atal )?[Ee]rror|fatal)(?: [A-Z]\d+)? *: (?<message>.*)"
        r"|^(?:fatal )?error: (?<bare>.* \[-W.*\]|(?:unknown (?:argument|target)|cannot link module|(?:PCH"
        r"|module|malformed or corrupted AST) file).*)"
    ))?;
    let message = found.name("message").or(found.name("bare"))?;
    // The verifier's reasons come first.
    let reasons =
        at.run_before(4, |line| message.as_str().contains(" is broken") && !line.line().is_blank());
    Some(at.cause(Kind::Compile, message.as_str()).preceded_by(reasons))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn the_fast_parser_agrees_with_the_patterns(
            text in r"(ld: |C:)?[aé/.(1]{1,4}(:[0-9]{0,11}){1,3}: error: (b\.c:1: error: )?[a :]{0,4}"
        ) {
            let lines = [Line { text, ..Line::default() }];
            let at = At::each(&lines).next().unwrap();
            if let Some(parsed) = parse_common_error_line(at.text()) {
                prop_assert_eq!(Some(parsed), parse_error_line(at));
            }
        }
    }
}
