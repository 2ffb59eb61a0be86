//! The sanitizers, and Valgrind.

use super::{MAX_REPORT_LINES, Tool};
use crate::Kind;
use crate::cause::Cause;
use crate::cause_list::CauseSummary;
use crate::cursor::At;
use crate::text::pattern;

pub(super) const TOOL: Tool = Tool { words: &["Sanitizer", "rror", "Invalid "], read };

fn read(at: At) -> Option<Cause> {
    undefined_behaviour(at).or_else(|| report(at)).or_else(|| valgrind(at))
}

fn undefined_behaviour(at: At) -> Option<Cause> {
    let found = at.captures(pattern!(
        r"^(?<file>.+?):(?<line>\d+)(?::\d+)?: runtime error: (?<message>.*)"
    ))?;
    let cause = at.cause(Kind::Script, &found["message"]).placed(&found).followed_by(at.details(3));
    Some(Cause {
        essence: Some(pattern!(r"-?\d+").replace_all(&found["message"], "#").into_owned()),
        ..cause
    })
}

fn report(at: At) -> Option<Cause> {
    let found = at.captures(pattern!(
        r"(?:ERROR|WARNING|FATAL|SUMMARY): (?<what>\w+Sanitizer:? .*)|(?<check>\w+Sanitizer:? CHECK failed: "
        r"(?<file>\S+?):(?<line>\d+).*)"
    ))?;
    let what = found.name("what").or(found.name("check"))?.as_str();
    let what = pattern!(r" on (?:unknown )?address .*| \(pid=\d+\)| \(0x.*| \(tid=\d+\)")
        .replace(what, "");
    let mut cause = at.cause(Kind::Script, &what).placed(&found);

    let is_summary = |line: &At| line.text().starts_with("SUMMARY: ");
    let summary = [at].into_iter().chain(at.ahead(400)).find(is_summary);
    let end = summary.map_or(at.line().number + 40, |summary| summary.line().number);
    let body = at.ahead(400).take_while(|next| next.line().number < end);
    cause = cause.followed_by(outline(body.clone()).into_iter().map(At::line));
    if let Some(frame) = body.clone().find_map(own_function) {
        cause = cause.marked([frame]);
    }
    if let Some(summary) = summary {
        if let Some(place) = summary
            .captures(pattern!(r"Sanitizer: .*? (?<file>[^\s(]+?):(?<line>\d+)(?::\d+)?(?: in |$)"))
        {
            cause = cause.placed(&place);
        }
        if summary.line().number > at.line().number {
            cause = cause.followed_by([summary.line()]);
        }
    }
    if what.contains("detected memory leaks") {
        cause = cause.with_other_causes(summarize_leaks(at));
    }
    Some(cause)
}

/// One summary for each direct leak in the LeakSanitizer report at `heading`, with the function that allocated it.
fn summarize_leaks(heading: At<'_>) -> impl Iterator<Item = CauseSummary> {
    let report =
        heading.ahead(MAX_REPORT_LINES).take_while(|next| !next.text().contains("Sanitizer: "));
    report.filter(|next| next.text().starts_with("Direct leak of ")).map(|leak| {
        let mut frames = leak.ahead(64).take_while(|next| next.text().starts_with('#'));
        let function = frames.find_map(own_function).unwrap_or("an unknown function");
        CauseSummary::new(Kind::Script, &format!("Direct leak in {function}"), leak.line())
    })
}

/// The first two stacks, each with its heading and the top of the program's own frames.
fn outline<'a>(body: impl Iterator<Item = At<'a>>) -> Vec<At<'a>> {
    let (mut shown, mut stacks, mut frames) = (Vec::new(), 0, 0);
    for at in body.filter(|at| !at.line().is_blank()) {
        if !at.text().starts_with('#') {
            stacks += usize::from(std::mem::take(&mut frames) > 0);
            if stacks == 2 || shown.len() >= 10 {
                break;
            }
            shown.push(at);
        } else if own_function(at).is_some()
            || (frames == 0 && at.ahead(1).all(|next| !next.text().starts_with('#')))
        {
            frames += 1;
            if frames <= 2 {
                shown.push(at);
            }
        }
    }
    shown
}

/// The function of a frame that is not the sanitizer's or the allocator's.
fn own_function(at: At<'_>) -> Option<&str> {
    let function =
        at.captures(pattern!(r"^#\d+ (?:0x[0-9a-f]+ +in )?([^\s(0][^\s(]*)"))?.get(1)?.as_str();
    let runtime = pattern!(
        r"^(?:__\w+|operator|malloc|calloc|realloc|free|strdup|mem(?:cpy|set|move)|pthread_\w+)"
    );
    (!runtime.is_match(function)).then_some(function)
}

fn valgrind(at: At) -> Option<Cause> {
    let found = at.captures(pattern!(r"^==\d+== (Invalid (?:read|write|free).*)"))?;
    let frames = at.run_after(3, |next| next.is(pattern!(r"^==\d+== +(?:at|by) ")));
    let mut cause = at.cause(Kind::Script, &found[1]).followed_by(frames);
    let place = pattern!(r"\((?<file>[^():]+):(?<line>\d+)\)$");
    if let Some(found) = frames
        .iter()
        .filter(|frame| !frame.text.contains("vg_replace"))
        .find_map(|frame| place.captures(&frame.text))
    {
        cause = cause.placed(&found);
    }
    Some(cause)
}
