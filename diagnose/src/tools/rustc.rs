//! rustc's errors, and Rust's panics.

use super::Tool;
use crate::Kind;
use crate::cause::Cause;
use crate::cursor::At;
use crate::text::pattern;

pub(super) const TOOL: Tool = Tool { words: &["rror", "panicked", "its stack"], read };

fn read(at: At) -> Option<Cause> {
    error(at).or_else(|| panic(at))
}

fn error(at: At) -> Option<Cause> {
    let found = at.captures(pattern!(r"^error(?<code>\[E\d+\])?: (?<message>.*)"))?;
    let place = at
        .ahead(3)
        .find_map(|next| next.captures(pattern!(r"^--> (?<file>.+?):(?<line>\d+):\d+$")));
    if place.is_none() && found.name("code").is_none() {
        return None;
    }
    let snippet = at.run_after(24, |next| {
        next.is(pattern!(r"^(?:--> |::: |\d* *\||\d+ [-+~] |= |\.\.\.|help: |note: )"))
    });
    let line = place.as_ref().map(|place| format!("{} ", &place["line"]));
    let source = snippet.iter().find_map(|shown| shown.trimmed().strip_prefix(line.as_deref()?));
    let cause = at.cause(Kind::Compile, &found["message"]).quoting(source).followed_by(snippet);
    Some(place.iter().fold(cause, Cause::placed))
}

fn panic(at: At) -> Option<Cause> {
    if at.is(pattern!(r"thread '.*has overflowed its stack$")) {
        return Some(at.cause(Kind::Script, "stack overflow"));
    }
    let found = at.captures(pattern!(
        r"thread '(?<thread>.*?)'(?: \(\d+\))? panicked at (?:'(?<old>.*)|(?<file>.+?):(?<line>\d+):\d+:?$)"
    ))?;
    let is_end =
        pattern!(r"^(?:note: run with|stack backtrace:|test .* \.\.\. |FAILED$|error: |thread ')");
    let text = at.run_after(20, |next| {
        let is_gap = next.line().is_blank() && next.ahead(1).all(|after| after.line().is_blank());
        !is_gap && !next.is(is_end)
    });
    // Before Rust 1.73, the message is in quotes and the place follows its last line.
    let old_end = pattern!(r"', (?<file>\S+?):(?<line>\d+)(?::\d+)?$");
    let old = found.name("old").map(|old| old_end.replace(old.as_str(), ""));
    let old_place = [at].into_iter().chain(at.ahead(60)).find_map(|line| line.captures(old_end));
    let place = old_place.as_ref().filter(|_| old.is_some()).unwrap_or(&found);
    let message =
        old.as_deref().filter(|old| !old.is_empty()).or(text.first().map(|line| line.trimmed()));
    let kind = if &found["thread"] == "rustc" { Kind::Crash } else { Kind::Script };
    let paragraph = text.iter().take_while(|line| !line.is_blank());
    let values = paragraph.skip(usize::from(old.is_none())).take(2).map(|line| line.trimmed());
    Some(at.cause(kind, message.unwrap_or("panic")).placed(place).marked(values).followed_by(text))
}
