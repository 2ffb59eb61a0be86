//! Failed checks: FileCheck, `clang -verify`, GoogleTest and its kin.

use super::{MAX_REPORT_LINES, Tool};
use crate::Kind;
use crate::cause::{Cause, Weight};
use crate::cause_list::CauseSummary;
use crate::cursor::At;
use crate::line::Line;
use crate::text::pattern;

pub(super) const TOOL: Tool = Tool { words: &["rror", "RROR", "ailure", "FAIL"], read };

fn read(at: At) -> Option<Cause> {
    filecheck(at)
        .or_else(|| dump_mark(at))
        .or_else(|| verify(at))
        .or_else(|| unit_test(at))
        .or_else(|| cmocka(at))
}

fn filecheck(at: At) -> Option<Cause> {
    let found = at.captures(pattern!(
        r"^(?:(?<file>.+?):(?<line>\d+):\d+)?: error: (?<message>(?:[\w-]+: )?(?:(?:expected|excluded) string"
        r"|is (?:not )?on the).*)"
    ))?;
    let is_end = |next: At| {
        next.line().is_blank()
            || next.text().starts_with("Input file:")
            || next.text().contains(": error: ")
    };
    // The lines that it quotes may be blank or anything else.
    let is_quoted = |next: At| {
        next.behind(1).any(|line| line.text().contains(": note: "))
            || next.ahead(1).any(At::is_caret)
    };
    let report = at.run_after(60, |next| is_quoted(next) || !is_end(next));
    let directive = report.first().map(|line| line.trimmed());
    let message = directive.map_or_else(
        || found["message"].to_owned(),
        |line| with_directive(&found["message"], line),
    );
    let lines = at.ahead(report.len());
    // A test may hold one directive many times, each after another match.
    let follows_match = |line: &At| {
        line.text().ends_with(": note: scanning from here") && !line.text().contains(":1:1: ")
    };
    let matched = lines.clone().find(follows_match).and_then(|note| note.ahead(1).next());
    let cause = at.cause(Kind::Test, &message).placed(&found).quoting(directive);
    Some(cause.marked(matched.map(At::text)).followed_by(without_repeats(lines)))
}

/// Each note on a variable's value quotes the same input again, and the likely match comes last.
fn without_repeats<'a>(report: impl Iterator<Item = At<'a>>) -> impl Iterator<Item = &'a Line> {
    let is_value = |line: At| line.text().contains(": note: with ");
    let mut values = 0;
    let shown = report.filter(move |&line| {
        values += usize::from(is_value(line));
        if is_value(line) { values <= 3 } else { !line.behind(2).any(is_value) }
    });
    shown.map(At::line)
}

/// A mark in FileCheck's dump of its input, for a log that has lost the error itself.
fn dump_mark(at: At) -> Option<Cause> {
    let found = at.captures(pattern!(r"^\w+:\d+(?:'\d+)? +[X!][~ ]* error: (.*)"))?;
    Some(
        at.cause(Kind::Test, &found[1])
            .weighing(Weight::Hint)
            .preceded_by(at.run_before(1, |_| true))
            .followed_by(at.ahead(4).map(At::line))
            .weak(),
    )
}

/// "CHECK: expected string not found in input: mul i32 %x, 8"
fn with_directive(message: &str, directive: &str) -> String {
    directive.split_once(':').map_or_else(
        || message.to_owned(),
        |(_, expected)| format!("{message}: {}", expected.trim()),
    )
}

fn verify(at: At) -> Option<Cause> {
    let heading = at.captures(pattern!(
        r"^error: ('[\w-]+' diagnostics (?:expected but not seen|seen but not expected)):"
    ))?;
    let entry = pattern!(
        r"^(?:File (?<file>.+?) )?Line (?<line>\d+)(?: \(directive at .*?\))?: (?<text>.*)"
    );
    let report = at.run_after(12, |next| {
        next.line().indent() > at.line().indent() || next.text().starts_with("error: '")
    });
    let cause = match report.first().and_then(|line| entry.captures(line.trimmed())) {
        Some(found) => {
            at.cause(Kind::Script, &format!("{}: {}", &heading[1], &found["text"])).placed(&found)
        }
        None => at.cause(Kind::Script, &heading[1]),
    };
    let others = at.details(MAX_REPORT_LINES).iter().filter_map(|line| {
        let found = entry.captures(line.trimmed())?;
        let message = format!("{}: {}", &heading[1], &found["text"]);
        let file = found.name("file").map(|file| file.as_str().trim());
        Some(CauseSummary::new(Kind::Script, &message, line).with_file(file))
    });
    Some(cause.followed_by(report).with_other_causes(others))
}

/// GoogleTest, LLVM's libc, Boost.Test, Catch2, cgreen, doctest and Unity.
fn unit_test(at: At) -> Option<Cause> {
    let heading = pattern!(
        r"^(?:unknown file|(?<file>.+?\.\w+)[:(](?<line>\d+)\)?):"
        r"(?: Failure(?:$|: )| FAILURE$| FAILED:| (?:FATAL )?ERROR: |\w+:FAIL:?| error: (?<gtest>Expected(?::"
        r#"| equality)|Value of:|in ".*": )| fatal error: in )(?<rest>.*)"#
    );
    let found = at.captures(heading)?;
    // Unity goes straight on to its next test's result.
    let is_end = |next: At| {
        next.is(heading)
            || next.is(pattern!(r"^(?:\[[ A-Z=-]{10}\]|Stack trace:|[=-]{20})"))
            || next.is(pattern!(r"\.\w+:\d+:\w+:(?:PASS|IGNORE)\b"))
    };
    let gap = |next: At| {
        next.line().is_blank() && next.ahead(1).all(|after| !after.text().starts_with("With diff"))
    };
    let report = at.run_after(24, |next| !is_end(next) && !gap(next));
    let own =
        format!("{}{}", found.name("gtest").map_or("", |words| words.as_str()), &found["rest"]);
    let lines = || report.iter().map(|line| line.trimmed());
    let words: Vec<&str> =
        [own.trim()].into_iter().chain(lines()).filter(|text| !text.is_empty()).take(5).collect();
    Some(at.cause(Kind::Test, &words.join(" ")).placed(&found).followed_by(report))
}

/// GoogleTest's JSON and XML give a failure's place alone, where its log adds ": Failure".
pub(crate) fn as_gtest_failure(line: Line) -> Line {
    if !pattern!(r"^(?:unknown file|\S+\.(?:c|cc|cpp|cxx|cu|h|hpp|inc|mm):\d+)$")
        .is_match(&line.text)
    {
        return line;
    }
    Line { text: line.text + ": Failure", alarming: true, ..line }
}

fn cmocka(at: At) -> Option<Cause> {
    let message = at.text().strip_prefix("[  ERROR   ] --- ")?;
    let cause = at.cause(Kind::Test, message);
    let place = pattern!(r"^\[   LINE   \] --- (?<file>.+?):(?<line>\d+):");
    Some(match at.ahead(8).find_map(|next| Some((next.captures(place)?, next.line()))) {
        Some((found, line)) => cause
            .placed(&found)
            .followed_by(at.run_after(8, |next| next.line().number <= line.number)),
        None => cause,
    })
}
