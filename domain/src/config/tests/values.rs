//! The ways in which a value may be written.

use std::time::Duration;

use super::*;
use crate::config::{Credential, ForgeKind, Role, Secret};

#[test]
fn values_keep_their_text_even_through_anchors_and_templates() {
    let yaml = "
templates:
  t:
    vars: &a {A: ON, B: 1.10, C: 007}
    env: &b {<<: *a, D: 0x1F, E: 1e3, F: True, G: '~', H: .inf, I: '', J: 1_000}
builders:
  b:
    extends: t
    env: {<<: [{A: no}, *b], K: +1}
    steps: {run: [env]}";
    let config = valid(yaml);
    let env = &config.builders["b"].recipe.stages[0].steps[0].env;
    let env = serde_json::to_value(env).unwrap();
    let text =
        |name: &str| env[name][0]["Known"]["literal"].as_str().unwrap_or_default().to_owned();
    let texts = ["A", "B", "C", "D", "E", "F", "G", "H", "I", "J", "K"].map(text);
    assert_eq!(texts, ["no", "1.10", "007", "0x1F", "1e3", "True", "~", ".inf", "", "1_000", "+1"]);
}

#[test]
fn a_file_means_the_same_however_it_was_saved() {
    let clean = "repositories:\n  r:\n    url: /r\nbuilders:\n  b:\n    vars: {v: 1.10}\n    steps:\n      - run: |\n          a\n          b\n";
    let json = r#"{"repositories":{"r":{"url":"\/r"}},
	"builders":{"b":{"vars":{"v":1.10},"steps":[{"run":"a\nb\n"}]}}}"#;
    let digest = |text: &str| from_text(text).unwrap().builders["b"].recipe.digest();
    for variant in [
        format!("\u{feff}{clean}"),
        format!("\u{feff}---\n{clean}...\n"),
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        json.to_owned(),
    ] {
        assert_eq!(digest(&variant), digest(clean), "{variant:?}");
    }
}

#[test]
fn a_single_value_is_a_list_of_one() {
    let single = "builders: {b: {tags: x, triggers: {push: main}, needs: {os: linux}, stages: {name: s, steps: {check: t, only: push}}}}";
    let lists = "builders: {b: {tags: [x], triggers: {push: [main]}, needs: {os: [linux]}, stages: [{name: s, steps: [{check: [t], only: [push]}]}]}}";
    let shown = |yaml| {
        let builder = valid(yaml).builders["b"].clone();
        format!(
            "{:?}",
            (builder.tags, builder.triggers.push.patterns(), builder.needs, builder.recipe)
        )
    };
    assert_eq!(shown(single), shown(lists));
}

#[test]
fn choices_hashes_and_units_may_be_in_any_letter_case() {
    let config = from_text(&format!(
        "
server: {{url: 'HTTPS://ci.example.org/ci', worker_timeout: 5M, limits: {{step_log: 2gb, steps: 50}}}}
tokens: {{t: {{token_sha256: {upper}, role: Operator}}}}
repositories:
  r: {{url: /r, poll: 500ms, forge: {{kind: GitHub, repo: o/n, token: {{env: T}}}}}}
workers: {{w: {{token_sha256: {HASH}, labels: {{os: AIX, memory: 1GiB, site: Lab-2}}}}}}
builders: {{b: {{batch: No, clean: ALWAYS, needs: {{os: Linux, memory: 64GB, gpus: 2}}, steps: build}}}}",
        upper = HASH.to_uppercase()
    ))
    .unwrap();
    assert_eq!(config.server.url.unwrap().as_str(), "https://ci.example.org/ci/");
    assert_eq!(config.server.worker_timeout, Duration::from_secs(300));
    assert_eq!((config.server.limits.step_log, config.server.limits.steps), (2_000_000_000, 50));
    assert_eq!(
        (config.tokens["t"].hash.to_string().as_str(), config.tokens["t"].role),
        (HASH, Role::Operator)
    );
    let forge = config.repositories["r"].forge.clone().unwrap();
    assert_eq!(
        (forge.kind, forge.api_url.as_str()),
        (ForgeKind::GitHub, "https://api.github.com/")
    );
    assert_eq!(forge.credential, Credential::Token(Secret::Env("T".into())));
    assert_eq!(Vec::from_iter(config.workers["w"].labels.values()), ["1073741824", "aix", "Lab-2"]);
    let builder = &config.builders["b"];
    assert!(!builder.batch);
    assert_eq!(builder.needs.one_of["os"], ["linux"]);
    assert_eq!((builder.needs.memory, builder.needs.gpus), (64_000_000_000, 2));
}

#[test]
fn a_step_that_needs_no_value_still_takes_options() {
    for step in [
        "{build: , name: n}",
        "{build: true, name: n}",
        "{build: [], name: n}",
        "{build: {}, name: n}",
    ] {
        assert_eq!(
            commands(&format!("builders: {{b: {{steps: [{step}]}}}}")),
            ["cmake --build build -j 8"]
        );
    }
}

#[test]
fn a_builder_has_a_repository_if_one_is_implied() {
    let repository = |repositories: &str, keys: &str| {
        let yaml =
            format!("repositories: {{{repositories}}}\nbuilders: {{b: {{steps: build, {keys}}}}}");
        from_text(&yaml)
            .map(|config| config.builders["b"].repository.as_ref().map(ToString::to_string))
    };
    let two = "r: {url: /r}, s: {url: /s}";
    assert_eq!(repository("r: {url: /r}", "checkout: false").unwrap().as_deref(), Some("r"));
    assert_eq!(repository(two, "checkout: {repository: s}").unwrap().as_deref(), Some("s"));
    assert_eq!(repository(two, "checkout: false").unwrap(), None);
    assert_eq!(repository("", "").unwrap(), None);
    for (repositories, keys) in [
        (two, ""),
        (two, "checkout: false, triggers: {push: main}"),
        ("", "triggers: {push: main}"),
    ] {
        assert_one_mistake(
            &repository(repositories, keys).unwrap_err().to_string(),
            &["needs a `repository`"],
        );
    }
}

#[test]
fn what_will_never_run_is_warned_of() {
    let yaml = format!(
        "{REPOSITORY}workers:
  w: {{token_sha256: {HASH}, builders: [gpu-*, tpyo], labels: {{site: a}}}}
builders:
  gpu-1: {{needs: {{site: a, arhc: x86_64, os: linx}}, steps: build}}
  typo: {{triggers: {{paths: a/**}}, steps: build}}"
    );
    insta::assert_snapshot!(load_all(&[("a.yaml", &yaml)]).unwrap().warnings.join("\n"), @"
    a.yaml:5: builder `gpu-1` needs `arhc`, which is no fact and no worker's label; did you mean `arch`?
    a.yaml:5: builder `gpu-1` needs the `os` `linx`; did you mean `linux`?
    a.yaml:6: builder `typo` can run only under `serve --with-worker`: no worker's entry accepts it
    a.yaml:6: builder `typo` filters paths, but has no `push` or `pull_request` to trigger it
    a.yaml:3: worker `w` accepts `tpyo`, which is no builder; did you mean `typo`?
    ");
}

#[test]
fn a_configuration_without_workers_gets_no_warning_for_each_builder() {
    let yaml = format!("{REPOSITORY}builders: {{b: {{steps: build}}}}");
    assert!(load_all(&[("a.yaml", &yaml)]).unwrap().warnings.is_empty());
}

#[test]
fn check_warns_of_files_that_are_meant_to_outlast_their_builds() {
    let yaml = "server: {keep: {builds: 30d, logs: 2y, artifacts: 30d}}
builders: {b: {checkout: false, steps: [{run: x}]}}";
    let warnings = load_all(&[("builders.yaml", yaml)]).unwrap().warnings;
    let [warning] = &warnings[..] else { panic!("{warnings:?}") };
    assert!(warning.contains("logs go with their builds after 30days"), "{warning}");
}
