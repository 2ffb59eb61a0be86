//! Python's tracebacks, as the interpreter and pytest print them.

use super::Tool;
use crate::Kind;
use crate::cause::{Cause, Weight};
use crate::cause_list::CauseSummary;
use crate::cursor::At;
use crate::line::Line;
use crate::text::pattern;

pub(super) const TOOL: Tool = Tool { words: &["Traceback", "rror", "atal", "E   "], read };

const REACH: usize = 400;
const HEADING: &str = "Traceback (most recent call last):";

fn read(at: At) -> Option<Cause> {
    group(at)
        .or_else(|| traceback(at))
        .or_else(|| fault(at))
        .or_else(|| headless(at))
        .or_else(|| pytest(at))
}

fn frame(at: At<'_>) -> Option<regex::Captures<'_>> {
    at.captures(pattern!(r#"^File "(?<file>.+)", line (?<line>\d+)"#))
}

/// Whether the next exception was raised while handling this one. The last one is the cause.
fn is_chained(at: At) -> bool {
    at.is(pattern!(r"^(?:During handling of the above|The above exception was the direct)"))
        && at.ahead(4).any(|next| !next.line().is_blank())
}

fn traceback(at: At) -> Option<Cause> {
    if !at.text().ends_with(HEADING) {
        return None;
    }
    // Pasting can lose the indent of frames and of their source lines.
    let is_source =
        |line: At| line.behind(1).any(|previous| frame(previous).is_some()) && !is_exception(line);
    let ends_frames = |line: At| {
        line.line().has_words()
            && line.line().indent() <= at.line().indent()
            && frame(line).is_none()
            && !is_source(line)
    };
    let Some(exception) = at.ahead(REACH).find(|&next| ends_frames(next)) else {
        let last = at.ahead(REACH).rev().find(|&next| frame(next).is_some())?;
        return Some(
            last.cause(Kind::Script, "Python traceback, cut short").placed(&frame(last)?).weak(),
        );
    };
    exception_at(exception)
}

/// Several exceptions at once, drawn in boxes.
fn group(at: At) -> Option<Cause> {
    at.text().strip_prefix("+ Exception Group Traceback")?;
    let boxed = at.run_after(REACH, |next| next.text().starts_with(['|', '+']));
    let is_exception = |line: &&Line| pattern!(r"^\| [\w.]+(?::|$)").is_match(line.trimmed());
    let (frames, exceptions) = boxed.split_at(boxed.iter().position(|line| is_exception(&line))?);
    let innermost = frames
        .iter()
        .rev()
        .find_map(|line| pattern!(r#"File "(?<file>.+)", line (?<line>\d+)"#).captures(&line.text));
    let cause = Cause::new(Kind::Script, &exceptions[0].trimmed()[1..], &exceptions[0])
        .preceded_by(frames.iter().rev().take(2).rev());
    let members = exceptions[1..].iter().filter(is_exception);
    let cause = cause.with_other_causes(
        members.map(|line| CauseSummary::new(Kind::Script, &line.trimmed()[1..], line)),
    );
    Some(
        innermost
            .iter()
            .fold(cause, Cause::placed)
            .followed_by(exceptions[1..].iter().filter(is_exception).take(6)),
    )
}

fn is_exception(at: At) -> bool {
    at.is(pattern!(r"^[\w.]+(?:Error|Exception|Exit|Interrupt|Expired)\b(?::|$)"))
}

/// A traceback whose heading was cut off, or a syntax error, which has none.
fn headless(at: At) -> Option<Cause> {
    (is_exception(at) && at.behind(4).any(|line| frame(line).is_some()))
        .then(|| exception_at(at))?
}

fn exception_at(at: At) -> Option<Cause> {
    // Its message may be the traceback of another process.
    if at.text().ends_with(HEADING)
        || at.ahead(8).take_while(|next| !next.text().starts_with("Traceback")).any(is_chained)
    {
        return None;
    }
    let is_more = |next: At| {
        !next.line().is_blank()
            && (next.line().indent() > at.line().indent() || next.is(pattern!(r"^[-+?] ")))
    };
    let has_diff = at.text().starts_with("AssertionError");
    let more = if has_diff { at.run_after(12, is_more) } else { at.details(6) };
    let mut cause = at.cause(Kind::Script, at.text()).followed_by(more);
    if let Some((innermost, found)) = at.behind(12).find_map(|line| Some((line, frame(line)?))) {
        let lines = at.run_before(12, |line| line.line().number >= innermost.line().number);
        cause = cause
            .placed(&found)
            .preceded_by(lines)
            .preceded_by(callers(innermost))
            .quoting(lines.get(1).map(|source| source.trimmed()));
    }
    let wraps = at.text().contains("CalledProcessError: ") && !at.text().contains("died with");
    Some(if wraps { cause.weighing(Weight::Echo) } else { cause })
}

/// The two frames before this one, since the innermost is often a library's.
fn callers(innermost: At<'_>) -> &[Line] {
    let mut frames = 0;
    innermost.run_before(8, |line| {
        let is_frame = frame(line).is_some();
        let belongs = frames < 2 && (is_frame || line.line().indent() > innermost.line().indent());
        frames += usize::from(is_frame);
        belongs
    })
}

/// What `faulthandler` prints, newest frame first.
fn fault(at: At) -> Option<Cause> {
    if !at.is(pattern!(r"(?:Fatal Python error|Windows fatal exception): ")) {
        return None;
    }
    let start =
        at.ahead(REACH).find(|next| next.text().starts_with("Current thread")).unwrap_or(at);
    let frames = start.ahead(8).filter(|&next| frame(next).is_some()).take(2);
    let message = at.text().find("Fatal Python").map_or(at.text(), |start| &at.text()[start..]);
    let cause = at.cause(Kind::Script, message).followed_by(frames.clone().map(At::line));
    Some(frames.take(1).filter_map(frame).fold(cause, |cause, found| cause.placed(&found)))
}

fn is_explanation(at: At) -> bool {
    at.text() == "E" || at.text().starts_with("E   ")
}

/// The lines that pytest marks with `E`.
fn pytest(at: At) -> Option<Cause> {
    if !is_explanation(at) || at.behind(1).any(is_explanation) {
        return None;
    }
    let explanation = at.run_after(REACH, is_explanation);
    let mut later = at.ahead(REACH).skip(explanation.len()).take(8);
    if later.clone().any(is_chained) {
        return None;
    }
    let lines = || [at].into_iter().chain(at.ahead(explanation.len()));
    let words = |line: At<'_>| line.text()[1..].trim().to_owned();
    // A syntax error is explained by its place first.
    let inner_place = pattern!(r#"^E +File "(?<file>.+)", line (?<line>\d+)"#);
    let inner = at.captures(inner_place);
    let message = if inner.is_some() { lines().last().map(words)? } else { words(at) };

    // The long style gives the place afterwards, and the short style before the source line.
    let long = later.find_map(|next| {
        Some((next, next.captures(pattern!(r"^(?<file>[^\s:]+|[A-Z]:\S+):(?<line>\d+): ?\w*$"))?))
    });
    let short = || {
        at.behind(8).find_map(|line| {
            Some((line, line.captures(pattern!(r"^(?<file>\S+):(?<line>\d+): in "))?))
        })
    };
    let source = at.behind(8).find(|line| line.text().starts_with('>'));
    let mut cause = at
        .cause(Kind::Test, &message)
        .followed_by(explanation.iter().filter(|line| line.trimmed() != "E").take(16));
    cause = cause.preceded_by(source.map(At::line)).quoting(source.map(At::text));
    if let Some((line, found)) = long {
        cause = cause.placed(&found).followed_by([line.line()]);
    } else if let Some((line, found)) = short() {
        cause = cause
            .placed(&found)
            .preceded_by(at.run_before(8, |next| next.line().number >= line.line().number));
    }
    Some(inner.iter().fold(cause, Cause::placed))
}
