//! A project's own rules.

use buildwright_diagnose::{Diagnosis, Exit, Kind, Rule, RuleError, Setting};

use crate::{diagnose_with, lit_failure, only};

fn by(pattern: &str, kind: Kind, message: Option<&str>, log: &str) -> Diagnosis {
    let rules = vec![Rule::new(pattern, kind, message).unwrap()];
    diagnose_with(log, Setting { rules, ..Setting::default() }, Exit::Unknown)
}

#[test]
fn a_rule_finds_its_line_deep_in_a_quiet_log_whatever_dresses_it() {
    let quiet = "copying\n".repeat(200);
    for pattern in [r"^NVRM: Xid (\d+)$", r"(?i)nvrm: xid (\d+)", r"^\w+: \w+ (\d+)$"] {
        for line in ["NVRM: Xid 79", "12:00:01 NVRM: Xid 79", "\x1b[1mNVRM\x1b[0m: Xid 79"] {
            let failure = only(by(
                pattern,
                Kind::Infra,
                Some("GPU fault $1"),
                &format!("{quiet}{line}\n{quiet}"),
            ));
            assert_eq!(
                (failure.kind, failure.message.as_str(), failure.log_line),
                (Kind::Infra, "GPU fault 79", Some(201))
            );
        }
    }
}

#[test]
fn a_rule_goes_before_the_built_in_ones() {
    let log = lit_failure(
        "S :: t",
        "run",
        "t.c:1:1: error: CHECK: expected string not found in input\nring gfx stalled",
    );
    let failure = only(by("ring .* stalled", Kind::Infra, None, &log));
    assert_eq!((failure.kind, failure.subject.as_deref()), (Kind::Infra, Some("S :: t")));
    assert_eq!(failure.message, "ring gfx stalled");
}

#[test]
fn a_rule_can_name_a_place() {
    let failure =
        only(by(r"lint (?<file>\S+)@(?<line>\d+)", Kind::Compile, None, "lint a.td@7 is odd\n"));
    assert_eq!((failure.file.as_deref(), failure.line), (Some("a.td"), Some(7)));
}

#[test]
fn a_bad_rule_says_what_is_wrong_with_it() {
    let error = |pattern: &str, message| Rule::new(pattern, Kind::Infra, message).unwrap_err();
    assert_eq!(
        error("(a", None).to_string(),
        "the pattern is not a valid regular expression: unclosed group"
    );
    assert_eq!(error("a*", None), RuleError::MatchesEmpty);
    assert_eq!(error(r"(\w{100}){100}", None), RuleError::TooComplex);
    assert_eq!(error(&"a".repeat(1001), None), RuleError::TooLong);
    assert_eq!(error("(a)", Some("$1 and $2")), RuleError::UnknownGroup("2".into()));
    assert_eq!(error("(a)", Some("$1st")), RuleError::UnknownGroup("1st".into()));
}
