//! Logs that are endless, binary or full of failures.

use buildwright_diagnose::{Exit, Kind, Setting};

use crate::{diagnose, diagnose_with, lit_failure, only};

const ERROR: &str = "a.c:3:1: error: no\n";

#[test]
fn an_endless_line_is_skipped_and_said_to_be() {
    let diagnosis = diagnose(format!("{}\n{ERROR}", "x".repeat(1 << 20)));
    assert_eq!(diagnosis.notes, ["Skipped 983040 bytes in the middle of very long lines."]);
    assert_eq!(only(diagnosis).log_line, Some(2));
}

#[test]
fn a_long_error_keeps_its_start_and_its_end() {
    let failure =
        only(diagnose(format!("a.c:3:1: error: no match for {} here\n", "é".repeat(9000))));
    assert!(
        failure.excerpt.starts_with("a.c:3:1: error: no match")
            && failure.excerpt.ends_with("é here")
    );
    assert!(failure.excerpt.len() <= 800 && failure.message.len() <= 400);
}

#[test]
fn binary_junk_hides_no_error_after_it() {
    let junk = (0..200_000u32).map(|index| (index.wrapping_mul(2_654_435_761) >> 13) as u8);
    let log: Vec<u8> = junk.chain(format!("\n{ERROR}").bytes()).collect();
    assert_eq!(only(diagnose(log)).excerpt, ERROR.trim());
}

#[test]
fn failures_past_the_limit_are_counted_once_each() {
    let mut log: String =
        (1..=1500).map(|index| format!("FAIL: S :: t{index} ({index} of 1500)\n")).collect();
    log += "Failed Tests (1500):\n";
    log.extend((1..=1500).map(|index| format!("  S :: t{index}\n")));
    let diagnosis = diagnose_with(log, Setting::default(), Exit::TimedOut("late".into()));
    assert_eq!(diagnosis.notes, ["Left out 500 failures after the first 1000."]);
    assert_eq!((diagnosis.failures.len(), diagnosis.failures[1000].kind), (1001, Kind::Timeout));
    assert!(
        diagnosis.to_markdown().len() < 65_536
            && diagnosis.to_markdown().ends_with("which do not fit here.\n")
    );
}

#[test]
fn a_cause_in_the_middle_of_a_long_output_is_found() {
    let quiet = "iteration done\n".repeat(10_000);
    let diagnosis = diagnose(lit_failure("S :: t", "run", &format!("{quiet}{ERROR}{quiet}")));
    assert_eq!(only(diagnosis).line, Some(3));
}

#[test]
fn output_that_was_not_kept_is_said() {
    let diagnosis = diagnose(lit_failure("S :: t", "run", &ERROR.repeat(6000)));
    assert_eq!(diagnosis.notes, ["Read only the start and the end of 1 very long output."]);
}

#[test]
fn a_block_that_never_closes_hides_no_later_test() {
    let open = lit_failure("S :: a", "run", "").replace("\n--\n\n********************\n", "\n");
    let failures = diagnose(open + &lit_failure("S :: b", "run", "")).failures;
    assert_eq!(
        failures.iter().map(|failure| failure.subject.as_deref().unwrap()).collect::<Vec<_>>(),
        ["S :: a", "S :: b"]
    );
}

#[test]
fn hostile_text_stays_text_in_markdown_commands_and_terminals() {
    let diagnosis =
        diagnose("FAIL: S :: `@all`$(id)\x1b[2J (1 of 1)\nExit Code: 1\n```\n</details> #1\x07\n");
    assert_eq!(
        diagnosis.to_markdown(),
        "### 1 failure.\n\n**Test failure** in ``S :: `@all`$(id)`` (log line 4)\n\
         ````\nFAIL: S :: `@all`$(id) (1 of 1)\n```\n</details> #1\nExit Code: 1\n````\n\
         Reproduce: ``LIT_FILTER='^S :: `@all`[$][(]id[)]$' lit -v test``\n"
    );
    assert!(!diagnosis.to_string().contains(['\x1b', '\x07']));
}

#[test]
fn a_log_that_is_not_utf8_text_is_said_to_be() {
    let utf16: Vec<u8> =
        format!("\u{feff}{ERROR}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(diagnose(utf16).notes, ["The log is UTF-16. Convert it to UTF-8 first."]);
    assert_eq!(diagnose(b"\x1f\x8b\x08\0").notes, ["The log is compressed. Unpack it first."]);
}

#[test]
fn failed_commands_past_the_limit_are_counted_once_each() {
    let log: String =
        (0..1100).map(|n| format!("FAILED: {n}.o\ncc\n{n}.c:1:1: error: no\n")).collect();
    assert_eq!(diagnose(log.repeat(2)).notes, ["Left out 100 failures after the first 1000."]);
}
