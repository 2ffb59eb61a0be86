//! Every case of `tests/corpus`: a `log.txt`, and its labels in `expected.json`.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use buildwright_diagnose::{Diagnoser, Diagnosis, Exit, Failure, Kind, Setting};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde::Deserialize;

use crate::diagnose;

struct Case {
    name: String,
    log: Vec<u8>,
    expected: Expected,
}

#[derive(Deserialize)]
struct Expected {
    failures: Vec<Label>,
    counts: Option<HashMap<String, u64>>,
}

/// A missing field accepts anything.
#[derive(Debug, Deserialize)]
struct Label {
    kind: Kind,
    subject: Option<String>,
    file: Option<String>,
    line: Option<u32>,
    evidence: String,
}

impl Label {
    fn fits(&self, failure: &Failure) -> bool {
        let file = failure.file.as_deref().and_then(|file| file.rsplit(['/', '\\']).next());
        self.kind == failure.kind
            && (self.subject.is_none() || self.subject == failure.subject)
            && (self.file.is_none() || self.file.as_deref() == file)
            && (self.line.is_none() || self.line == failure.line)
            && failure.excerpt.contains(&self.evidence)
    }
}

static CASES: LazyLock<Vec<Case>> = LazyLock::new(|| {
    let folders = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/corpus")).unwrap();
    let mut folders: Vec<_> =
        folders.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect();
    folders.sort();
    let read = |folder: &Path| Case {
        name: folder.file_name().unwrap().to_string_lossy().into_owned(),
        log: fs::read(folder.join("log.txt")).unwrap(),
        expected: serde_json::from_slice(&fs::read(folder.join("expected.json")).unwrap()).unwrap(),
    };
    folders.iter().map(|folder| read(folder)).collect()
});

fn is_right(expected: &Expected, diagnosis: &Diagnosis) -> bool {
    let mut spare: Vec<_> = diagnosis.failures.iter().collect();
    let mut take = |label: &Label| {
        spare.iter().position(|failure| label.fits(failure)).map(|index| spare.remove(index))
    };
    let counts = diagnosis.counts.map(|counts| (counts.passed, counts.failed));
    expected.failures.iter().all(|label| take(label).is_some())
        && spare.is_empty()
        && expected
            .counts
            .as_ref()
            .is_none_or(|labelled| counts == Some((labelled["passed"], labelled["failed"])))
}

#[test]
fn every_case_gets_its_labelled_failures_and_no_others() {
    let mut wrong = String::new();
    for case in &*CASES {
        let diagnosis = diagnose(&case.log);
        if !is_right(&case.expected, &diagnosis) {
            wrong +=
                &format!("=== {}\nexpected {:#?}\n{diagnosis}", case.name, case.expected.failures);
        }
    }
    assert!(CASES.len() > 200 && wrong.is_empty(), "{wrong}");
}

#[test]
fn excerpts_average_under_a_thousand_bytes() {
    let failing = CASES
        .iter()
        .map(|case| diagnose(&case.log).failures)
        .filter(|failures| !failures.is_empty());
    let sizes: Vec<usize> = failing
        .map(|failures| failures.iter().map(|failure| failure.excerpt.len()).sum())
        .collect();
    assert!(sizes.iter().sum::<usize>() <= 1000 * sizes.len());
}

fn with_each_line(log: &[u8], before: &str, after: &str) -> Vec<u8> {
    let lines = log
        .split_inclusive(|&byte| byte == b'\n')
        .map(|line| line.strip_suffix(b"\n").unwrap_or(line));
    lines
        .flat_map(|line| {
            [before.as_bytes(), line.strip_suffix(b"\r").unwrap_or(line), after.as_bytes()].concat()
        })
        .collect()
}

#[test]
fn timestamps_colour_and_line_endings_change_nothing() {
    let dresses = [
        ("2026-01-02T03:04:05.6789012Z ", "\n"),
        ("\x1b[1;31m", "\x1b[0m\r\n"),
        ("[12:00:01] #4 1.5 ", "\n"),
    ];
    for case in &*CASES {
        let plain = diagnose(&case.log);
        for (before, after) in dresses {
            assert_eq!(
                diagnose(with_each_line(&case.log, before, after)),
                plain,
                "{} with {before:?}",
                case.name
            );
        }
        assert_eq!(
            diagnose([b"\xef\xbb\xbf", &case.log[..]].concat()),
            plain,
            "{} with a BOM",
            case.name
        );
        assert!(
            is_right(&case.expected, &diagnose(with_each_line(&case.log, "", "\r"))),
            "{} with CR",
            case.name
        );
    }
}

#[test]
fn quiet_output_before_a_log_only_moves_its_lines() {
    // Enough to put the end of the first block inside most cases.
    let quiet = "copying a file.\n".repeat(4090);
    for case in CASES.iter().filter(|case| case.log.len() > 1000) {
        let places = |diagnosis: Diagnosis, offset: u64| -> Vec<_> {
            diagnosis
                .failures
                .into_iter()
                .map(|failure| (failure.signature, failure.log_line.map(|line| line + offset)))
                .collect()
        };
        assert_eq!(
            places(diagnose([quiet.as_bytes(), &case.log].concat()), 0),
            places(diagnose(&case.log), 4090),
            "{}",
            case.name
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_result_does_not_depend_on_how_the_stream_is_chunked(
        cases in prop::collection::vec(0..CASES.len(), 1..40),
        sizes in prop::collection::vec(prop_oneof![1..8usize, 1..200_000usize], 1..8),
    ) {
        let log: Vec<u8> = cases.iter().flat_map(|&index| CASES[index].log.iter().copied()).collect();
        let mut diagnoser = Diagnoser::new(Setting::default());
        let (mut rest, mut sizes) = (&log[..], sizes.iter().cycle());
        while !rest.is_empty() {
            let (chunk, later) = rest.split_at(rest.len().min(*sizes.next().unwrap()));
            diagnoser.feed(chunk);
            rest = later;
        }
        prop_assert_eq!(diagnoser.finish(Exit::Unknown), diagnose(&log));
    }

    #[test]
    fn a_log_cut_anywhere_gives_a_failure_within_the_limits(case in 0..CASES.len(), ends in (0.0..1.0f64, 0.0..1.0f64)) {
        let log = &CASES[case].log;
        let at = |share: f64| (log.len() as f64 * share) as usize;
        let cut = &log[at(ends.0.min(ends.1))..at(ends.0.max(ends.1))];
        let failures = crate::diagnose_with(cut, Setting::default(), Exit::Failed("exit code 1".into())).failures;
        prop_assert!(!failures.is_empty());
        prop_assert!(failures.iter().all(|failure| failure.excerpt.lines().count() <= 30 && failure.excerpt.len() <= 4000));
    }
}

#[test]
fn every_failure_has_distinct_causes_within_the_limits() {
    for case in &*CASES {
        for Failure { causes, .. } in diagnose(&case.log).failures {
            let distinct_count = causes.iter().collect::<HashSet<_>>().len();
            assert!((1..=20).contains(&causes.len()), "{}", case.name);
            assert_eq!(distinct_count, causes.len(), "{}", case.name);
            assert!(causes.iter().all(|cause| (1..=400).contains(&cause.len())), "{}", case.name);
        }
    }
}
