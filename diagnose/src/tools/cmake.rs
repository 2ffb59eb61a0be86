//! CMake, and the other programs that configure a build.

use super::Tool;
use crate::Kind;
use crate::cause::Cause;
use crate::cursor::At;
use crate::line::Line;
use crate::text::pattern;

pub(super) const TOOL: Tool = Tool { words: &["rror", "RROR"], read };

fn read(at: At) -> Option<Cause> {
    cmake(at).or_else(|| other(at))
}

fn cmake(at: At) -> Option<Cause> {
    let found = at.captures(pattern!(
        r"^CMake Error(?: \(dev\))?(?: (?:at|in) (?<file>.+?)(?::(?<line>\d+))?(?: \(\w+\))?:$|:? *(?<message>.*))"
    ))?;
    let is_end = pattern!(r"^(?:CMake (?:Error|Warning|Generate)|Call Stack|-- )");
    // Pasting often loses the indent, but the first paragraph is the message all the same.
    let first = at.run_after(if found.name("file").is_some() { 6 } else { 2 }, |next| {
        !next.line().is_blank() && !next.is(is_end)
    });
    let whole = at
        .run_after(80, |next| next.line().is_blank() || next.line().indent() > at.line().indent());
    let text: Vec<_> = if whole.len() > first.len() { whole } else { first }
        .iter()
        .filter(|line| !line.is_blank())
        .collect();

    let mut message = found.name("message").map_or("", |message| message.as_str()).to_owned();
    for line in text.iter().take(4) {
        if !message.ends_with(['.', '!', ')']) {
            message = format!("{message} {}", line.trimmed());
        }
    }
    // A failed probe is quoted at length, with its error far down.
    let (head, rest) = text.split_at(text.len().min(12));
    let errors = rest.iter().filter(|line| line.alarming).take(4);
    let cause = at.cause(Kind::Configure, &message).placed(&found);
    // CMake wraps its text, so the lengths of the paths in it decide where the message ends.
    let paragraph: Vec<&str> = first.iter().map(|line| line.trimmed()).collect();
    let is_whole = found.name("file").is_some() && !paragraph.concat().ends_with(':');
    let cause = Cause { essence: is_whole.then(|| paragraph.join(" ")), ..cause };
    let stack = call_stack(at.ahead(whole.len().max(first.len()) + 1).last());
    Some(cause.followed_by(head.iter().chain(errors).copied()).followed_by(stack))
}

/// The outermost calls, since an error in one of CMake's modules is the fault of the project's line.
fn call_stack(heading: Option<At<'_>>) -> impl Iterator<Item = &Line> {
    heading.into_iter().filter(|line| line.text().starts_with("Call Stack")).flat_map(|heading| {
        let calls = heading.details(40);
        [heading.line()].into_iter().chain(&calls[calls.len().saturating_sub(3)..])
    })
}

/// Autoconf and Meson.
fn other(at: At) -> Option<Cause> {
    let found = at.captures(pattern!(
        r"^(?:configure: error: |(?<file>\S*meson\.build):(?<line>\d+):\d+: ERROR: )(?<message>.*)"
    ))?;
    Some(at.cause(Kind::Configure, &found["message"]).placed(&found).followed_by(at.details(4)))
}
