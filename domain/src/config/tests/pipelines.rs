//! `after`, `artifacts`, `cron`, `rules` and `health`.

use diagnose::{Diagnoser, Exit, Kind};
use protocol::Command;

use super::*;
use crate::testing::builder;

#[test]
fn a_builder_comes_after_others_without_any_trigger_or_warning() {
    let yaml = format!(
        "{REPOSITORY}builders:
  test: {{after: [b, a, b], triggers: {{paths: x/**}}, steps: build}}
  a: {{artifacts: [./install/, 'build/**/*.so'], steps: build}}
  b: {{after: a, steps: build}}"
    );
    let Loaded { config, warnings } = load_all(&[("builders.yaml", &yaml)]).unwrap();
    assert_eq!(warnings, [""; 0]);
    assert_eq!(config.builders["test"].after, ["b", "a"].map(|name| name.parse().unwrap()));
    assert_eq!(config.builders["a"].artifacts, ["install", "build/**/*.so"]);
}

#[test]
fn a_mistake_in_after_is_named_once() {
    let builders = |entries: &[(&str, &str)]| -> String {
        let entry = |(name, keys): &(&str, &str)| format!("  {name}: {{steps: build, {keys}}}\n");
        format!("builders:\n{}", String::from_iter(entries.iter().map(entry)))
    };
    for (entries, expected) in [
        (&[("compile", ""), ("b", "after: compil")][..], "did you mean `compile`?"),
        (&[("a", "after: a")], "a → a"),
        (
            &[("x", "after: a"), ("a", "after: b"), ("b", "after: c"), ("c", "after: a")],
            ": a → b → c → a",
        ),
        (&[("a", "extends: none"), ("b", "after: a")], "unknown template"),
        (&[("a", "timeout: 1"), ("b", "after: a")], "not a duration"),
    ] {
        assert_one_mistake(&report(&builders(entries)), &[expected]);
    }
    let apart = builders(&[("a", "repository: r"), ("b", "repository: s, after: a")]);
    let report = from_text(&format!("repositories: {{r: {{url: /r}}, s: {{url: /s}}}}\n{apart}"));
    assert_one_mistake(&report.unwrap_err().to_string(), &["`a` tests `r`, but `b` tests `s`"]);
}

#[test]
fn a_long_chain_is_no_cycle() {
    let chain: String =
        (0..5000).map(|n| format!("  b{n}: {{steps: build, after: b{}}}\n", n + 1)).collect();
    assert_eq!(valid(&format!("builders:\n{chain}  b5000: {{steps: build}}")).builders.len(), 5001);
}

#[test]
fn cron_gives_the_next_time_in_utc() {
    let next = |at: &str, time: &str| {
        let cron = &builder(&format!("triggers: {{cron: {{at: '{at}'}}}}")).triggers.cron[0];
        cron.next_after(time.parse().unwrap()).unwrap().to_string()
    };
    assert_eq!(next("0 3 * * *", "2026-01-01T02:59:59.9Z"), "2026-01-01T03:00:00Z");
    assert_eq!(next("0 3 * * *", "2026-01-01T03:00:00Z"), "2026-01-02T03:00:00Z");
    assert_eq!(next("0 3 * * *", "2026-01-01T03:30:00+01:00"), "2026-01-01T03:00:00Z");
    assert_eq!(next("30 1 * * mon-fri", "2026-01-03T00:00:00Z"), "2026-01-05T01:30:00Z");
    assert_eq!(next("0 0 29 2 *", "2026-01-01T00:00:00Z"), "2028-02-29T00:00:00Z");
    assert_eq!(next("*/2 * * * * *", "2026-01-01T00:00:02.5Z"), "2026-01-01T00:00:04Z");
    assert_eq!(next("@weekly", "2026-01-01T00:00:00Z"), "2026-01-04T00:00:00Z");
}

#[test]
fn triggers_have_tags_and_one_or_several_times() {
    let cron = "['0 3 * * *', {at: '0 4 * * *', branch: release/1}]";
    let triggers =
        builder(&format!("triggers: {{git_tags: v*, cancel_older: true, cron: {cron}}}")).triggers;
    assert!(triggers.git_tags.matches("v1.0") && triggers.cancel_older);
    let times =
        Vec::from_iter(triggers.cron.iter().map(|cron| (&*cron.at, cron.branch.as_deref())));
    assert_eq!(times, [("0 3 * * *", None), ("0 4 * * *", Some("release/1"))]);
    assert!(!builder("").triggers.cancel_older);
}

#[test]
fn a_builders_rules_go_before_those_of_every_files_top_level() {
    let main = format!(
        "{REPOSITORY}include: more.yaml
rules: {{pattern: 'ring \\w+ stalled', kind: infra}}
templates: {{t: {{rules: {{pattern: unused, kind: link, message: unused}}}}}}
builders: {{b: {{extends: t, steps: build, rules: {{pattern: ring gfx stalled, kind: timeout}}}}}}"
    );
    let more =
        "rules: [{pattern: 'lost (?<card>card\\d)', kind: infra, message: '${card} is gone'}]";
    let config = load_all(&[("builders.yaml", &main), ("more.yaml", more)]).unwrap().config;
    let cause = |log: &str| {
        let mut diagnoser = Diagnoser::new(config.builders["b"].diagnosis());
        diagnoser.feed(log.as_bytes());
        let failure = diagnoser.finish(Exit::Failed("exit code 1".into())).failures.remove(0);
        (failure.kind, failure.message)
    };
    assert_eq!(cause("ring gfx stalled\n"), (Kind::Timeout, "ring gfx stalled".into()));
    assert_eq!(cause("ring sdma stalled\n").0, Kind::Infra);
    assert_eq!(cause("lost card1\n"), (Kind::Infra, "card1 is gone".into()));
}

#[test]
fn the_diagnoser_is_told_cmakes_folder_within_the_checkout() {
    let source = |keys| builder(keys).diagnosis().cmake_source;
    assert_eq!(source("checkout: {dir: a/b}, cmake: {source: llvm}").as_deref(), Some("llvm"));
    assert_eq!([source(""), source("cmake: {source: ../other}")], [None, None]);
}

#[test]
fn health_is_a_shell_string_or_a_list() {
    let health = |command: &str| {
        let yaml = format!("workers: {{w: {{token_sha256: {HASH}, health: {command}}}}}");
        valid(&yaml).workers["w"].health.clone()
    };
    assert_eq!(health("rocminfo | grep gfx"), Some(Command::Shell("rocminfo | grep gfx".into())));
    assert_eq!(health("[test, a b]"), Some(Command::Exec(vec!["test".into(), "a b".into()])));
}
