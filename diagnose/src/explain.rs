//! From the output of one command or test to its one cause.

use crate::cause::{Cause, Weight};
use crate::cause_list::{summarize_causes, summarize_error_lines};
use crate::cursor::At;
use crate::line::Line;
use crate::pattern::Fingerprint;
use crate::text::pattern;
use crate::{Kind, Rule, tools};

const MAX_CAUSES: usize = 100;
/// How far before an error the machine's trouble still explains it.
const NEARBY_LINES: u64 = 12;

/// Every report in `lines`, in order.
pub(crate) fn causes(lines: &[Line], rules: &[Rule]) -> Vec<Cause> {
    let mut causes: Vec<Cause> = Vec::new();
    // The reports past `MAX_CAUSES`, which are listed but never chosen.
    let mut excess: Vec<Cause> = Vec::new();
    let (mut in_dump, mut case_start, mut firm) = (false, 0, 0);
    for at in At::each(lines) {
        // FileCheck dumps its input between these.
        match at.text() {
            "<<<<<<" => in_dump = true,
            ">>>>>>" => in_dump = false,
            // Whatever a passing case printed.
            text if text.contains("[       OK ]") => {
                causes.retain(|cause| cause.anchor.number < case_start);
                excess.truncate(excess.partition_point(|cause| cause.anchor.number < case_start));
            }
            text if text.contains("[ RUN      ]") => case_start = at.line().number,
            _ => {}
        }
        let is_input = in_dump && !at.text().starts_with(|c: char| c.is_ascii_lowercase());
        if !at.line().alarming || is_input || at.line().is_empty_run() || is_quotation(at) {
            continue;
        }
        let fingerprint = Fingerprint::new(&at.line().text);
        let at = at.with_fingerprint(&fingerprint);
        // Past many errors, only the machine could still change what they mean.
        let read = if firm < MAX_CAUSES { tools::read } else { tools::read_trouble };
        let Some(cause) = rules.iter().find_map(|rule| rule.read(at)).or_else(|| read(at)) else {
            excess.extend(
                (firm >= MAX_CAUSES).then(|| tools::read_non_infrastructure_cause(at)).flatten(),
            );
            continue;
        };
        firm += usize::from(cause.weight == Weight::Firm);
        if causes.len() == 2 * MAX_CAUSES {
            // The first ones name the cause, and the last ones show how the output ends.
            let removed = causes.remove(
                MAX_CAUSES
                    + causes[MAX_CAUSES..]
                        .iter()
                        .position(|cause| cause.weight < Weight::Firm)
                        .unwrap_or(0),
            );
            let index = excess.partition_point(|cause| cause.anchor.number < removed.anchor.number);
            excess.insert(index, removed);
        }
        causes.push(cause);
    }
    let is_listed = |cause: &&mut Cause| cause.weight > Weight::Echo && !cause.weak;
    if let Some(last) = causes.iter_mut().rfind(is_listed) {
        last.others.extend(summarize_causes(&excess, 0));
    }
    causes
}

/// Source code and commands say anything, and report nothing.
fn is_quotation(at: At) -> bool {
    let quotes = pattern!(r#"^(?:\d* *\| |\++ |\$ |> {3}|RUN: |(?:;|//|#|!) *[A-Z][\w-]*: )"#);
    let quotes_next = |previous: At| previous.is(pattern!(r#"^File ".*", line \d+"#));
    (at.is(quotes) && !at.text().starts_with("+ Exception Group"))
        || at.ahead(1).any(At::is_caret)
        || at
            .behind(1)
            .any(|previous| quotes_next(previous) && previous.line().indent() < at.line().indent())
}

/// The one that made a command fail, with the rest of `causes` as its `others`.
pub(crate) fn choose(causes: Vec<Cause>, in_test: bool) -> Option<Cause> {
    let chosen = choose_primary(&causes, in_test)?;
    // A command may survive an earlier error message, and whether it prints one can depend on the state of its workspace.
    let first_uncertain_line =
        if in_test { 0 } else { chosen.span().start().saturating_sub(NEARBY_LINES) };
    Some(Cause { others: summarize_causes(&causes, first_uncertain_line), ..chosen })
}

/// As a rule the first, unless the machine or a crash explains it.
fn choose_primary(causes: &[Cause], in_test: bool) -> Option<Cause> {
    if let Some(cause) = causes.iter().find(|cause| cause.by_rule) {
        return Some(cause.clone());
    }
    let firm = |cause: &Cause| cause.weight == Weight::Firm;
    let Some(first) = causes.iter().find(|cause| firm(cause)) else { return likeliest(causes) };
    let trouble = causes
        .iter()
        .filter(|cause| is_trouble(cause) && (firm(cause) || explains(cause, first, in_test)))
        .min_by_key(|cause| cause.kind);
    if let Some(trouble) = trouble {
        return Some(in_context(trouble, first));
    }
    // TableGen aborts after any error in a debug build.
    let in_tablegen = first.place.as_ref().is_some_and(|place| place.file.ends_with(".td"));
    let may_crash = matches!(first.kind, Kind::Compile | Kind::Link) && !in_test && !in_tablegen;
    let crash = causes.iter().find(|cause| may_crash && firm(cause) && cause.kind == Kind::Crash);
    Some(crash.map_or_else(|| with_others(first, causes), |crash| in_context(crash, first)))
}

/// With the next few errors from the same source file, which can then be fixed in one go.
fn with_others(first: &Cause, causes: &[Cause]) -> Cause {
    let end = *first.span().end();
    let others = causes.iter().filter(|other| {
        other.anchor.number > end && other.sources.iter().any(|file| first.sources.contains(file))
    });
    first.clone().followed_by(others.map(|other| &other.anchor).take(3))
}

fn is_trouble(cause: &Cause) -> bool {
    matches!(cause.kind, Kind::Timeout | Kind::Infra) && cause.weight > Weight::Echo
}

fn explains(trouble: &Cause, error: &Cause, in_test: bool) -> bool {
    let (line, span) = (trouble.anchor.number, error.span());
    let just_before = line < *span.start() && span.start() - line <= NEARBY_LINES;
    // Tests provoke network errors on purpose, but they do not misspell commands.
    let is_plausible = if in_test {
        trouble.weight == Weight::Complaint
    } else {
        !matches!(error.kind, Kind::Compile | Kind::Link)
    };
    span.contains(&line) || (just_before && is_plausible)
}

/// The deeper cause, shown together with the error that came first.
fn in_context(deeper: &Cause, first: &Cause) -> Cause {
    let mut cause = deeper.clone().weighing(Weight::Firm);
    if cause.before.is_empty() {
        let shown = first.before.iter().chain([&first.anchor]).chain(&first.after);
        cause = cause.preceded_by(shown.filter(|line| line.number < deeper.anchor.number).take(8));
    }
    cause
}

/// Without a firm cause: the machine's trouble, or else the last burst of complaints, from its start.
fn likeliest(causes: &[Cause]) -> Option<Cause> {
    let (echoes, hints): (Vec<_>, Vec<_>) =
        causes.iter().cloned().partition(|cause| cause.weight == Weight::Echo);
    let apart = |pair: &[Cause]| pair[1].anchor.number > pair[0].span().end() + NEARBY_LINES / 2;
    let burst = &hints[hints.windows(2).rposition(apart).map_or(0, |index| index + 1)..];
    let Some(first) = burst.first() else { return echoes.into_iter().next() };
    let mut cause = burst.iter().find(|cause| is_trouble(cause)).unwrap_or(first).clone();
    if cause.kind == Kind::Script {
        cause.kind = echoes.iter().map(|echo| echo.kind).min().unwrap_or(Kind::Script);
    }
    let end = *cause.span().end();
    let (start, others) = (*cause.span().start(), burst.iter().map(|other| &other.anchor));
    cause = cause.preceded_by(others.clone().filter(|line| line.number < start).take(3));
    Some(cause.followed_by(others.filter(|line| line.number > end).take(3)))
}

/// Whether the script went on after a cause that is not firm.
pub(crate) fn is_outlived(cause: &Cause, lines: &[Line]) -> bool {
    let goes_on = pattern!(
        r"(?i-u)^\+ |\b(?:done|ok|passed|succe(?:ss|eded|ssful|ssfully)|finished|complete|built)\b"
    );
    let later = lines
        .iter()
        .filter(|line| line.number > *cause.span().end() && !line.is_blank() && !line.alarming);
    let tolerated = if cause.weight == Weight::Hint { 6 } else { 0 };
    later.clone().any(|line| line.is_routine() || goes_on.is_match(line.trimmed()))
        || later.filter(|line| line.indent() <= cause.anchor.indent()).count() > tolerated
}

/// Whether `line` is neither a shell's trace nor a horizontal rule.
fn is_program_output(line: &Line) -> bool {
    !pattern!(r"^(?:\++|\$) |^[-=*_ ]+$").is_match(line.trimmed())
}

/// Whether `line` has a word of failure, and is no warning or progress line.
pub(crate) fn is_error_line(line: &Line) -> bool {
    let error_word = pattern!(
        r"(?i-u)\b(?:error|fail|fatal|mismatch|differ|expected|cannot|can't|could not|unable|invalid|missing|not ok)"
    );
    error_word.is_match(&line.text)
        && is_program_output(line)
        && !line.is_routine()
        && !line.text.contains("warning:")
}

/// For output that no tool recognises: its most telling lines.
pub(crate) fn telling(lines: &[Line]) -> Option<Cause> {
    const SHOWN: usize = 22;
    let lines: Vec<&Line> =
        lines.iter().filter(|line| !line.is_blank() && !line.is_routine()).collect();
    let recent = lines.len().saturating_sub(100);
    let is_bad = |line: &&Line| is_error_line(line);
    let last_bad = lines[recent..].iter().rposition(is_bad).map(|index| recent + index);
    // The first of the last few says most.
    let first_bad = last_bad
        .and_then(|last| (last.saturating_sub(SHOWN / 2)..=last).find(|&i| is_bad(&lines[i])));
    let index = first_bad.or_else(|| lines.iter().rposition(|line| is_program_output(line)))?;
    let after = &lines[index + 1..lines.len().min(index + SHOWN - 3)];
    let before = &lines[index.saturating_sub(SHOWN - 1 - after.len())..index];
    let cause = Cause::new(Kind::Script, &lines[index].text, lines[index]).weighing(Weight::Hint);
    Some(
        Cause { weak: first_bad.is_none(), ..cause }
            .preceded_by(before.iter().copied())
            .followed_by(after.iter().copied())
            .with_other_causes(summarize_error_lines(lines[recent..].iter().copied())),
    )
}
