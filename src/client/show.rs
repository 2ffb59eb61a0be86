//! Builds, steps and failures in words.

use anstyle::{AnsiColor, Style};
use diagnose::{Counts, Kind};
use jiff::Timestamp;

use super::{Build, Failure, Step};

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
/// The rest are counted.
const SHOWN_FAILURES: usize = 10;

/// A glyph and the dashboard's colour: red is the code, and purple the machine.
pub fn mark(standing: &str) -> String {
    let (glyph, colour) = match standing {
        "passed" | "online" => ('✓', AnsiColor::Green),
        "failed" => ('✗', AnsiColor::Red),
        "error" | "offline" | "quarantined" => ('◆', AnsiColor::Magenta),
        "warnings" | "paused" => ('!', AnsiColor::Yellow),
        "running" => ('●', AnsiColor::Blue),
        "queued" => ('○', AnsiColor::Blue),
        _ => ('-', AnsiColor::BrightBlack),
    };
    let style = colour.on_default();
    format!("{style}{glyph}{style:#}")
}

/// Without an end, until now. Clocks differ, so it is never less than nothing.
pub fn time(start: Timestamp, end: Option<Timestamp>) -> String {
    let time = end.unwrap_or_else(Timestamp::now).duration_since(start);
    match time.as_secs() {
        ..10 if end.is_some() => format!("{:.1}s", time.as_secs_f64().max(0.0)),
        seconds @ ..60 => format!("{}s", seconds.max(0)),
        seconds @ ..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h{:02}m", seconds / 3600, seconds % 3600 / 60),
    }
}

pub fn heading(build: &Build) -> String {
    let mut heading =
        format!("{BOLD}Build {}{BOLD:#}: {} #{}", build.id, build.builder, build.number);
    heading.extend(build.commit.as_ref().map(|commit| format!(" at {}", commit.short())));
    heading.extend(build.subject.as_ref().map(|subject| format!(" ({subject})")));
    heading
}

pub fn step(step: &Step) -> String {
    let (standing, indent) = (step.standing(), if step.parent.is_some() { "  " } else { "" });
    let time =
        if standing == "skipped" { String::new() } else { time(step.started_at, step.finished_at) };
    let mut row = format!("  {} {standing:<9} {time:>6}  {indent}{}", mark(standing), step.title());
    if let Some(Counts { passed, failed, skipped }) = step.counts {
        row += &format!(" {DIM}({passed} passed, {failed} failed, {skipped} skipped){DIM:#}");
    }
    row.extend(step.notes.iter().map(|note| format!("\n{:22}{indent}{DIM}{note}{DIM:#}", "")));
    row
}

/// Such as "✗ Build 7 failed after 3m02s on gpu-1."
pub fn standing(build: &Build) -> String {
    let standing = build.standing();
    let (how, joint) = match standing {
        "passed" => ("passed", "in"),
        "error" => ("ended in an error", "after"),
        "cancelled" => ("was cancelled", "after"),
        "skipped" => ("was skipped", "after"),
        "queued" => ("is queued", "for"),
        "running" => ("has been running", "for"),
        other => (other, "after"),
    };
    let mut line = format!("{} {BOLD}Build {} {how}{BOLD:#}", mark(standing), build.id);
    line.extend(
        build.started_at.map(|start| format!(" {joint} {}", time(start, build.finished_at))),
    );
    line.extend(build.worker.as_ref().map(|worker| format!(" on {worker}")));
    line.push('.');
    line.extend(build.reason.iter().chain(&build.waiting_for).map(|why| format!(" {why}")));
    line
}

/// What failed, whose problem that is and how to see it again; then how the build stands, and its `page`.
pub fn conclusion(build: &Build, page: &str) -> String {
    let shown = build.failures.iter().take(SHOWN_FAILURES);
    let mut parts = Vec::from_iter(shown.map(|found| failure(build, found)));
    if let more @ 1.. = build.failures.len().saturating_sub(SHOWN_FAILURES) {
        parts.push(format!("… and {more} more, on the build's page and in --json"));
    }
    if let Some(first) = build.failures.first().filter(|first| !first.commands.is_empty()) {
        let which = if build.failures.len() > 1 { "the first" } else { "it" };
        let lines = first.commands.iter().flat_map(|command| &command.0);
        let lines = String::from_iter(lines.map(|line| format!("\n    {line}")));
        parts.push(format!("{BOLD}To reproduce {which}{BOLD:#}, in an empty folder:{lines}"));
    }
    parts.push(format!("{}\n{page}", standing(build)));
    parts.join("\n\n")
}

fn failure(build: &Build, failure: &Failure) -> String {
    let kind = failure.kind.as_str().parse().map_or("Failure", Kind::title);
    let step = build.steps.iter().find(|step| step.number == failure.step);
    let mut text = format!("{BOLD}{kind}{BOLD:#}");
    text.extend(step.map(|step| format!(" in {}", step.title())));
    if let Some(file) = &failure.file {
        text += &format!(", at {file}");
        text.extend(failure.line.map(|line| format!(":{line}")));
    }
    text.extend(failure.subject.as_ref().map(|subject| format!(": {subject}")));

    let (excerpt, message) = (&failure.excerpt.0, failure.message.as_str());
    let unsaid = excerpt.iter().all(|line| !line.contains(message)).then_some(message);
    let lines = unsaid.into_iter().chain(excerpt.iter().map(String::as_str));
    text.extend(lines.map(|line| format!("\n    {line}")));

    text += &format!("\n  {BOLD}Verdict:{BOLD:#} {}.", verdict(failure.verdict.as_str()));
    text.extend(failure.evidence.as_ref().map(|evidence| format!(" {}", evidence.summary)));
    text.extend(failure.incident.map(|incident| format!(" It is part of incident {incident}.")));
    text
}

fn verdict(verdict: &str) -> &str {
    match verdict {
        "pending" => "pending, until reruns or the base tell whose problem it is",
        "already_broken" => "already broken",
        "machine" => "the machine, not the code",
        other => other,
    }
}
