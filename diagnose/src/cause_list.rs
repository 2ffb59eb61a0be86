//! Lists every cause in the output of one test or command, in a form that two runs can compare.

use std::collections::HashSet;

use sha2::{Digest, Sha256};

use crate::Kind;
use crate::cause::{Cause, Weight};
use crate::line::Line;
use crate::paths::Paths;
use crate::signature::{NormalizedCause, strip_volatile_suffix};
use crate::text::pattern;

const MAX_CAUSE_COUNT: usize = 20;
const MAX_CAUSE_BYTES: usize = 400;
/// Maximum distance in lines from a compiler's assertion or fatal error to its crash banner.
const MAX_BANNER_DISTANCE: u64 = 44;

/// The fields of a [`Cause`] that identify it, without its excerpt.
#[derive(Clone, Debug)]
pub(crate) struct CauseSummary {
    /// `Line::number` of the line that reports it.
    pub line_number: u64,
    pub kind: Kind,
    pub identity: CauseIdentity,
}

#[derive(Clone, Debug, Default, Hash)]
pub(crate) struct CauseIdentity {
    /// The test of a nested runner that it failed.
    pub nested_test: Option<String>,
    pub file: Option<String>,
    /// The message or its essence, then the marks.
    pub texts: Vec<String>,
    pub code: Option<String>,
}

impl CauseSummary {
    pub fn new(kind: Kind, message: &str, line: &Line) -> Self {
        let identity = CauseIdentity { texts: vec![message.to_owned()], ..Default::default() };
        Self { line_number: line.number, kind, identity }
    }

    pub fn with_file(mut self, file: Option<&str>) -> Self {
        self.identity.file = file.map(str::to_owned);
        self
    }
}

impl From<&Cause> for CauseSummary {
    fn from(cause: &Cause) -> Self {
        let message = cause.essence.as_ref().unwrap_or(&cause.message);
        let identity = CauseIdentity {
            nested_test: None,
            file: cause.place.as_ref().map(|place| place.file.clone()),
            texts: [message].into_iter().chain(&cause.marks).cloned().collect(),
            code: cause.code.clone(),
        };
        Self { line_number: cause.anchor.number, kind: cause.kind, identity }
    }
}

/// Summarizes `causes`, except echoes, repetitions of the previous report, and uncertain causes before the line
/// `first_uncertain_line`.
pub(crate) fn summarize_causes(causes: &[Cause], first_uncertain_line: u64) -> Vec<CauseSummary> {
    let mut summaries = Vec::new();
    let mut previous: Option<&Cause> = None;
    for cause in causes {
        let is_relevant = match cause.weight {
            Weight::Firm => true,
            Weight::Echo => false,
            Weight::Hint | Weight::Complaint => {
                !cause.weak && cause.anchor.number >= first_uncertain_line
            }
        };
        if !is_relevant {
            continue;
        }
        if !previous.is_some_and(|previous| is_repetition(cause, previous)) {
            summaries.push(cause.into());
            previous = Some(cause);
        }
        summaries.extend_from_slice(&cause.others);
    }
    summaries
}

/// Whether `cause` is a later line of the report that `previous` began. Such lines depend on the machine: on its
/// symbolizer, on its shell, and on the sizes of its allocations.
fn is_repetition(cause: &Cause, previous: &Cause) -> bool {
    let text = cause.anchor.trimmed();
    let is_near = cause.anchor.number.saturating_sub(previous.anchor.number) <= MAX_BANNER_DISTANCE;
    let is_banner = pattern!(r"^(?:PLEASE submit a bug report|Stack dump:|#0 )").is_match(text);
    let is_abort = cause.weak && cause.message.to_ascii_uppercase().contains("ABORT");
    text.starts_with("SUMMARY: ")
        || text.contains(": more undefined references to ")
        || (previous.kind == Kind::Crash && if is_banner { is_near } else { cause.weak })
        || (is_abort && is_near)
}

/// Summarizes each line that has a word of failure, for `output` in which no tool recognizes a report.
pub(crate) fn summarize_error_lines<'a>(
    output: impl Iterator<Item = &'a Line>,
) -> Vec<CauseSummary> {
    // Totals, notes, and compiler commands with options such as `-Wno-error`.
    let irrelevant_line = pattern!(
        r"(?i-u)\b\d+ (?:\w+ )?(?:errors?|failures?|failed|passed)\b|\b(?:errors|failures|failed|passed)[:=] *\d"
        r"|^# of |\bnote:| -W[a-z]"
    );
    let lines = output.filter(|line| {
        crate::explain::is_error_line(line) && !irrelevant_line.is_match(&line.text)
    });
    lines.map(|line| CauseSummary::new(Kind::Script, line.trimmed(), line)).collect()
}

/// Returns [`Failure::causes`](crate::Failure::causes) for `cause` and its `others`. `subject` names the failed test or
/// target.
pub(crate) fn list_causes(
    cause: &Cause,
    subject: Option<&str>,
    is_test: bool,
    paths: &Paths,
) -> Vec<String> {
    let own = CauseSummary::from(cause);
    // With its nested test's name, the set does not depend on which of those tests failed first.
    let named = cause
        .others
        .iter()
        .find(|other| other.line_number == own.line_number && other.identity.nested_test.is_some());
    let summaries = [named.unwrap_or(&own)].into_iter().chain(&cause.others);
    normalize_summaries(summaries, subject, is_test, paths)
}

/// Returns the entries of [`Failure::causes`](crate::Failure::causes) for `summaries`.
pub(crate) fn normalize_summaries<'a>(
    summaries: impl Iterator<Item = &'a CauseSummary>,
    subject: Option<&str>,
    is_test: bool,
    paths: &Paths,
) -> Vec<String> {
    let mut seen = HashSet::new();
    // Normalization is slow, so exact duplicates go first.
    let distinct = summaries.filter(|summary| seen.insert(crate::findings::key(&summary.identity)));
    limit_causes(distinct.map(|summary| {
        let kind = if is_test { summary.kind.within_test() } else { summary.kind };
        let text = NormalizedCause::new(&summary.identity, kind, subject, paths).to_text();
        match &summary.identity.nested_test {
            Some(name) => format!("{} | {text}", strip_volatile_suffix(name)),
            None => text,
        }
    }))
}

/// Adds to `causes` those of `additions` that it lacks, within the limits.
pub(crate) fn merge_causes(causes: &mut Vec<String>, additions: Vec<String>) {
    *causes = limit_causes(std::mem::take(causes).into_iter().chain(additions));
}

/// Removes duplicates, and replaces whatever exceeds a limit with its digest.
fn limit_causes(texts: impl Iterator<Item = String>) -> Vec<String> {
    let mut causes: Vec<String> = texts.map(truncate_text).collect();
    let mut seen = HashSet::with_capacity(causes.len());
    let mut is_first = Vec::from_iter(causes.iter().map(|text| seen.insert(text))).into_iter();
    causes.retain(|_| is_first.next() == Some(true));
    if causes.len() > MAX_CAUSE_COUNT {
        // Sorted, so that the order of the output decides neither which causes stay nor the digest.
        causes[1..].sort_unstable();
        let excess = causes.split_off(MAX_CAUSE_COUNT - 1);
        let digest = compute_digest(&excess.join("\n"));
        causes.push(format!("{} more causes sha256:{digest}", excess.len()));
    }
    causes
}

fn truncate_text(text: String) -> String {
    const DIGEST_SUFFIX_BYTES: usize = " sha256:".len() + 16;
    if text.len() <= MAX_CAUSE_BYTES {
        return text;
    }
    let limit = text.floor_char_boundary(MAX_CAUSE_BYTES - DIGEST_SUFFIX_BYTES);
    let (prefix, remainder) = text.split_at(text[..limit].rfind(' ').unwrap_or(limit));
    format!("{prefix} sha256:{}", compute_digest(remainder))
}

fn compute_digest(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..8])
}
