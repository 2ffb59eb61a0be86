//! The policy, case by case.

use diagnose::Kind::{self, Compile, Infra, Link, Script, Test};
use protocol::BuildId;

use super::input::{Run, RunResult};
use super::*;
use crate::probe::Conditions;

/// Parses runs such as `Fw pc`: the result (`p`assed, `F`ailed, failed `D`ifferently, `?` lost), then `w` if the whole
/// step ran, `c` if it ran whole from clean, or `t` if only its target was built from clean.
fn parse_runs(text: &str, first_id: i64, is_current: bool) -> Vec<Run> {
    let parse = |(id, word): (i64, &str)| Run {
        build: BuildId(id),
        result: match &word[..1] {
            "p" => RunResult::Passed,
            "F" => RunResult::Failed,
            "D" => RunResult::FailedDifferently,
            _ => RunResult::Lost,
        },
        conditions: Conditions {
            whole_step: word.ends_with(['w', 'c']),
            clean: word.ends_with(['c', 't']),
        },
        is_current,
    };
    (first_id..).zip(text.split_whitespace()).map(parse).collect()
}

/// Returns the verdict and the next run, as words. `flags` are words too.
fn describe_decision(kind: Kind, head: &str, base: &str, flags: &str) -> String {
    let has = |flag| flags.split(' ').any(|word| word == flag);
    let input = VerdictInput {
        kind,
        has_weak_signature: has("weak"),
        is_test_changed: has("edited"),
        origin: parse_runs(if has("clean") { "Fc" } else { "Fw" }, 5, true)[0],
        head: parse_runs(head, if has("head-last") { 30 } else { 10 }, true),
        base: parse_runs(base, 20, !has("outdated")),
        history: FailureHistory {
            newest_occurrence: None,
            may_be_intermittent: has("known") || has("seen"),
            known_flake: has("known").then_some(BuildId(1)),
        },
        has_varying_target: has("wanders"),
        may_match_base_later: has("similar"),
        available_probes: if has("spent") {
            0
        } else if has("last") {
            1
        } else {
            30
        },
        allows_narrowed_reruns: true,
        allows_clean_build: !has("off"),
    };
    let VerdictDecision { verdict, next_run } = decide_verdict(&input);
    let describe = |commit, conditions: Conditions| match (conditions.clean, conditions.whole_step)
    {
        (true, true) => format!("clean {commit}"),
        (true, false) => format!("clean {commit} target"),
        (false, true) => format!("whole {commit}"),
        (false, false) => format!("narrowed {commit}"),
    };
    let next_run = next_run.map(|run| match run {
        NextRun::ProbeHead(conditions) => describe("head", conditions),
        NextRun::ProbeBase(conditions) => describe("base", conditions),
        NextRun::CleanBuild => "clean build".to_owned(),
    });
    Vec::from_iter(verdict.map(|(verdict, _)| verdict.to_string()).into_iter().chain(next_run))
        .join(", ")
}

#[test]
fn each_case_gets_its_verdict_or_its_next_run() {
    #[rustfmt::skip]
    let cases = [
        // A test failure is reported on warm evidence, and then confirmed from clean on both sides.
        (Test,    "",              "pw",       "",             "narrowed head"),
        (Test,    "F",             "",         "",             "narrowed base"),
        (Test,    "F",             "pw",       "outdated",     "narrowed base"),
        (Test,    "F",             "pw",       "",             "new, clean head"),
        (Test,    "F Fc",          "pw",       "",             "new, clean base"),
        (Test,    "F Fc",          "pw pc",    "",             "new"),
        (Test,    "F",             "pc",       "clean",        "new"),
        (Test,    "F Fc",          "pw Fc",    "",             "already_broken"),
        (Test,    "",              "Fw",       "",             "already_broken"),
        (Test,    "F",             "pw",       "last",         "new, clean base"),
        (Test,    "F",             "pc",       "spent",        "clean build"),
        (Test,    "",              "pw",       "spent off",    "new"),
        // A build error accuses nobody before a clean run.
        (Compile, "",              "",         "",             "narrowed base"),
        (Compile, "",              "Fw",       "",             "already_broken"),
        (Compile, "",              "pw",       "",             "clean head target"),
        (Compile, "",              "pw",       "spent",        "clean build"),
        (Compile, "Ft",            "pw",       "",             "new, clean base target"),
        (Compile, "",              "pc",       "clean",        "new"),
        (Compile, "Dt",            "pw",       "",             "clean build"),
        // A stale tree.
        (Compile, "",              "F",        "",             "already_broken, clean base target"),
        (Compile, "",              "F Ft",     "",             "already_broken"),
        (Compile, "",              "F pt",     "",             "clean head target"),
        (Compile, "pt",            "pw",       "",             "machine, clean build"),
        (Test,    "F pc",          "pw",       "",             "pending, narrowed head"),
        (Test,    "F pc F F F F F F", "pw",    "",             "machine, clean build"),
        (Test,    "F pc p p p p",  "pw",       "",             "machine, clean build"),
        (Test,    "F pc p",        "pw",       "edited",       "new"),
        (Test,    "F pc p F",      "pw p p p p p", "",         "new"),
        // A first-seen flake must pass the whole step as it first ran.
        (Test,    "p",             "pw",       "",             "narrowed head"),
        (Test,    "p",             "pw",       "last",         "whole head"),
        (Test,    "p p p p",       "pw",       "",             "whole head"),
        (Test,    "p p p p",       "pw",       "clean",        "clean head"),
        (Test,    "p p p p pw",    "pw",       "",             "flaky"),
        (Test,    "p p p p pw",    "pw",       "clean",        "clean head"),
        (Test,    "p p p p pc",    "pw",       "clean",        "flaky"),
        (Test,    "p p p p",       "pw",       "spent",        "clean build"),
        (Test,    "p p p p Fw",    "p",        "",             "whole base"),
        (Test,    "p p p p Fw",    "p Fw",     "",             "already_broken"),
        (Test,    "p p p p Fc",    "pw",       "clean",        "clean base"),
        (Test,    "p p p p Fc",    "pc",       "clean",        "new"),
        // A known flake needs one pass, unless the change edits the test or it recurs in whole runs.
        (Test,    "p",             "pw",       "known",        "flaky"),
        (Test,    "F F",           "pw",       "known",        "narrowed head"),
        (Test,    "F F p",         "pw",       "known",        "flaky"),
        (Test,    "F F F F F",     "pc",       "known clean",  "new"),
        (Test,    "p",             "pw",       "known edited clean", "new"),
        (Test,    "p Fc",          "pc",       "known clean",  "new"),
        (Test,    "p",             "pw",       "seen",         "narrowed head"),
        (Test,    "",              "F pw",     "",             "narrowed head"),
        (Test,    "F F F F F",     "F pc",     "clean",        "narrowed base"),
        (Test,    "F F F F F",     "F pc p p p p p", "clean",  "new"),
        (Test,    "F F F F F",     "F F p F pc", "clean",      "already_broken"),
        // A new race.
        (Test,    "p p F",         "pw",       "",             "narrowed base"),
        (Test,    "p p F",         "pw p F",   "",             "flaky"),
        (Test,    "p p F",         "pw p p p p p", "",         "new"),
        // The base fails the test with other causes.
        (Test,    "F",             "Dw",       "clean",        "new, clean base"),
        (Test,    "F",             "Dw",       "clean similar", "narrowed base"),
        (Test,    "F",             "Dw D",     "clean similar", "narrowed head"),
        (Test,    "F F",           "Dw D",     "clean similar head-last", "new, clean base"),
        // A weak signature excuses nothing, though a pass of the same source does.
        (Script,  "",              "Fw",       "weak",         "narrowed head"),
        (Script,  "F",             "Fw",       "weak seen clean", "new"),
        (Script,  "p p p p pw",    "Fw",       "weak",         "flaky"),
        // A link error that comes and goes.
        (Link,    "p",             "pw",       "",             "whole head"),
        (Link,    "F",             "pw",       "wanders",      "narrowed head"),
        (Link,    "F F p pw",      "pw",       "wanders",      "flaky"),
        (Link,    "F",             "pw",       "",             "clean head target"),
        // A changed machine needs a clean run too.
        (Test,    "F F F F F",     "pw F",     "",             "clean base"),
        (Test,    "F F F F F",     "pw F Fc",  "",             "machine"),
        (Compile, "",              "pw F F",   "",             "clean base target"),
        (Compile, "",              "pw F pt",  "",             "clean head target"),
        // A lost probe is run again, and is no evidence.
        (Test,    "F",             "?",        "",             "narrowed base"),
        (Test,    "F ?",           "? ?",      "",             "machine"),
        (Test,    "F ?c ?c ?c",    "pw",       "",             "clean build"),
        (Compile, "",              "pw ?t ?t ?t", "clean",     "machine"),
        // An infrastructure failure is the change's only if it repeats while the base passes.
        (Infra,   "",              "pw",       "",             "machine"),
        (Infra,   "Fw Fw",         "",         "",             "narrowed base"),
        (Infra,   "Fw Fw",         "p",        "",             "new"),
        (Infra,   "Fw Fw",         "F",        "",             "machine"),
        (Infra,   "Fw Fw",         "",         "spent",        "machine"),
    ];
    let mismatches = cases.map(|(kind, head, base, flags, expected)| {
        let actual = describe_decision(kind, head, base, flags);
        (actual != expected)
            .then(|| format!("{kind} {head:?} {base:?} {flags:?}: {actual}, expected {expected}"))
    });
    assert_eq!(Vec::from_iter(mismatches.into_iter().flatten()), [""; 0]);
}

#[test]
fn with_no_probe_left_no_case_asks_for_one() {
    let runs = ["", "p", "F", "D", "p F", "F pc", "pw F Fc", "F F F F F"];
    for kind in [Test, Compile, Link, Infra, Script] {
        for (head, base) in runs.iter().flat_map(|head| runs.map(|base| (head, base))) {
            for flags in
                ["spent", "spent weak", "spent seen outdated", "spent wanders similar clean"]
            {
                let decision = describe_decision(kind, head, base, flags);
                let asks_for_probe =
                    ["head", "base", "pending"].iter().any(|word| decision.contains(word));
                assert!(!asks_for_probe, "{kind} {head:?} {base:?} {flags}: {decision}");
            }
        }
    }
}
