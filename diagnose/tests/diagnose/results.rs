//! Result files, alone and merged with a log.

use std::io::{self, Read};

use buildwright_diagnose::{Counts, Diagnosis, Exit, Setting, is_result_file};

use crate::{diagnose, diagnose_with, only};

const LIT_LOG: &str = include_str!("../results/lit.txt");
const LIT_JSON: &str = include_str!("../results/lit.json");
const LIT_XML: &str = include_str!("../results/lit.xml");

fn merged(mut diagnosis: Diagnosis, files: &[&str]) -> Diagnosis {
    diagnosis
        .merge_results(&Setting::default(), files.iter().map(|file| ("out/r", file.as_bytes())));
    diagnosis
}

fn alone(file: &str) -> Diagnosis {
    merged(Diagnosis::default(), &[file])
}

fn subjects(diagnosis: &Diagnosis) -> Vec<&str> {
    diagnosis.failures.iter().map(|failure| failure.subject.as_deref().unwrap()).collect()
}

#[test]
fn lits_json_gives_failures_counts_and_flakes() {
    let diagnosis = alone(LIT_JSON);
    assert_eq!(subjects(&diagnosis), ["Kite :: a.b/x.test", "Kite :: top.test"]);
    assert_eq!((diagnosis.failures[0].line, diagnosis.failures[0].log_line), (Some(2), None));
    assert_eq!(diagnosis.counts, Some(Counts { passed: 2, failed: 2, skipped: 1 }));
    assert_eq!(diagnosis.flaky, ["Kite :: r.test"]);
}

#[test]
fn a_file_adds_the_cause_that_a_quiet_log_left_out_and_doubles_nothing() {
    let log = diagnose(LIT_LOG);
    for files in [&[LIT_JSON][..], &[LIT_XML], &[LIT_JSON, LIT_XML], &[LIT_XML, LIT_JSON]] {
        let diagnosis = merged(log.clone(), files);
        assert_eq!(subjects(&diagnosis), subjects(&log));
        assert_eq!(
            (diagnosis.counts, &diagnosis.flaky, diagnosis.notes.len()),
            (log.counts, &log.flaky, 0)
        );
        assert_eq!(diagnosis.failures[0].message, "CHECK: expected string not found in input: 4");
        assert_eq!(diagnosis.failures[0].log_line, log.failures[0].log_line);
    }
}

#[test]
fn junit_gives_the_name_place_and_signature_that_the_log_gives() {
    let runs = [
        (include_str!("../results/pytest.txt"), include_str!("../results/pytest.xml")),
        (include_str!("../results/gtest.txt"), include_str!("../results/gtest.xml")),
    ];
    for (log, file) in runs {
        let (from_log, from_file) = (only(diagnose(log)), only(alone(file)));
        assert_eq!(
            (from_file.subject, from_file.line, from_file.signature),
            (from_log.subject, from_log.line, from_log.signature)
        );
        assert_eq!(merged(diagnose(log), &[file]), diagnose(log));
    }
}

#[test]
fn a_files_failures_replace_a_bare_exit_code() {
    let diagnosis =
        diagnose_with("testing\n", Setting::default(), Exit::Failed("exit code 1".into()));
    assert_eq!(merged(diagnosis, &[LIT_JSON]), alone(LIT_JSON));
}

#[test]
fn a_cut_file_is_a_note_and_keeps_the_failures_before_the_cut() {
    for file in [LIT_JSON, LIT_XML] {
        let diagnosis = alone(&file[..file.find("p.test").unwrap()]);
        assert_eq!(diagnosis.failures.len(), 1);
        assert_eq!(diagnosis.notes, ["Could not read all of out/r: it is cut short."]);
    }
}

#[test]
fn a_malformed_file_is_a_note_and_loses_no_failure() {
    let log = diagnose(LIT_LOG);
    for file in [
        "",
        "PK\x03",
        "{\"tests\": 3}",
        "{}",
        "<html></html>",
        "<testsuite></oops>",
        &"<a>".repeat(100),
    ] {
        let diagnosis = merged(log.clone(), &[file]);
        assert_eq!((&diagnosis.failures, diagnosis.notes.len()), (&log.failures, 1), "{file}");
    }
}

#[test]
fn a_code_that_lit_does_not_have_is_a_note() {
    let diagnosis = alone(r#"{"tests": [{"name": "S :: t", "code": "SLOW"}]}"#);
    assert_eq!(diagnosis.notes, ["Could not read all of out/r: S :: t has the unknown code SLOW."]);
}

#[test]
fn a_byte_order_mark_and_crlf_change_nothing() {
    for file in [LIT_JSON, LIT_XML] {
        let saved = format!("\u{feff}\r\n{}", file.replace('\n', "\r\n"));
        assert!(is_result_file(saved.as_bytes()) && !is_result_file(LIT_LOG.as_bytes()));
        assert_eq!(alone(&saved), alone(file));
    }
}

#[test]
fn declared_entities_are_never_expanded() {
    let file = r#"<!DOCTYPE testsuite [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;"><!ENTITY c SYSTEM "secret.txt">]>
        <testsuite><testcase name="t"><failure>&b; &c; &lt;&#65;</failure></testcase></testsuite>"#;
    assert_eq!(only(alone(file)).message, "&b; &c; <A");
}

#[test]
fn an_endless_entry_is_refused() {
    let mut diagnosis = Diagnosis::default();
    let file = "<testsuite><testcase name='t'><failure>".as_bytes().chain(io::repeat(b'x'));
    diagnosis.merge_results(&Setting::default(), [("r.xml", file)]);
    assert!(diagnosis.notes[0].contains("one test takes more than 8 MiB"), "{diagnosis}");
    assert_eq!(subjects(&diagnosis), ["t"]);
}
