//! Pull requests, secrets and probes.

use std::time::Duration;

use super::{HASH, assert_one_mistake, load_all, report, valid};
use crate::config::{Credential, Notify, Probes, Secret, from_text};
use crate::pull::Trust;
use crate::schedule::awaits_approval;
use crate::testing::builder;

fn with_forge(keys: &str) -> String {
    format!("repositories: {{r: {{url: /r, forge: {{repo: o/r, {keys}}}}}}}\n")
}

#[test]
fn a_worker_runs_no_pull_request_unless_its_entry_says_so() {
    let cases = [
        ("w", "", 1),
        ("w", "pull_requests: none", 1),
        ("w", "pull_requests: trusted", 2),
        ("w", "pull_requests: Approved", 3),
        ("w", "pull_requests: all", 4),
        ("local", "", 2),
        ("local", "pull_requests: none", 1),
    ];
    let trusts = [Trust::Landed, Trust::Trusted, Trust::Approved, Trust::Untrusted];
    for (name, keys, admitted) in cases {
        let workers = format!("workers: {{{name}: {{token_sha256: {HASH}, {keys}}}}}");
        let config = valid(&format!("{workers}\nbuilders: {{b: {{steps: build}}}}"));
        let admits = |trust: &Trust| config.workers[name].pull_requests.admits(*trust);
        assert_eq!(Vec::from_iter(trusts.into_iter().filter(admits)), trusts[..admitted], "{keys}");
        let awaits = awaits_approval(&config, &config.builders["b"], Trust::Untrusted);
        assert_eq!(awaits, admitted == 3, "{keys}");
    }
}

#[test]
fn a_builder_cancels_older_heads_builds_drafts_and_probes_unless_told_not_to() {
    let usual = builder("triggers: {pull_request: main}");
    assert!(usual.triggers.cancels_older_heads() && !usual.triggers.cancel_older);
    assert!(usual.triggers.drafts && usual.triggers.pull_request.matches("main"));
    assert_eq!((usual.notify, usual.probes), (Notify::Authors, Some(Probes::default())));

    let triggers = builder("triggers: {cancel_older: false, drafts: false}").triggers;
    assert!(!triggers.cancels_older_heads() && !triggers.drafts);
    assert_eq!(builder("notify: none").notify, Notify::None);
    assert_eq!(builder("probes: false").probes, None);
    let brief = Probes { max_runs: 30, max_time: Duration::from_secs(60) };
    assert_eq!(builder("probes: {max_time: 1m}").probes, Some(brief));
}

#[test]
fn secrets_are_inherited_replaced_whole_and_removed() {
    let config = valid(
        "
templates:
  t: {secrets: {A: {env: OLD}, B: {env: B}}}
builders:
  b:
    extends: t
    secrets: {A: {file: /a}}
    stages:
      - name: one
        secrets: {B: {file: /b}}
        steps:
          - build
          - {run: x, secrets: {A: null, C: {env: C}}}
          - {run: x, secrets: null}
      - {name: two, steps: build}",
    );
    let steps = config.builders["b"].recipe.steps().map(|step| format!("{:?}", step.secrets));
    let expected = [
        r#"{"A": File("/a"), "B": File("/b")}"#,
        r#"{"B": File("/b"), "C": Env("C")}"#,
        "{}",
        r#"{"A": File("/a"), "B": Env("B")}"#,
    ];
    assert_eq!(Vec::from_iter(steps), expected);
    let plain = report("builders: {b: {steps: build, secrets: {A: hunter2}}}");
    assert_one_mistake(&plain, &["never holds a secret itself"]);
}

#[test]
fn a_forge_has_a_token_or_an_app() {
    let (token, app) = ("token: {env: T}", "app: {id: 007, key: {env: K}}");
    let keys = format!("kind: github, {app}, webhook_secret: {{env: W}}");
    let config = from_text(&with_forge(&keys)).unwrap();
    let credential = Credential::App { id: "007".into(), key: Secret::Env("K".into()) };
    assert_eq!(config.repositories["r"].forge.as_ref().unwrap().credential, credential);
    assert_eq!(Vec::from_iter(config.secrets().filter_map(Secret::variable)), ["K", "W"]);

    for (keys, expected) in [
        ("kind: github".to_owned(), "needs `token` or `app`"),
        ("kind: github, token: hunter2".to_owned(), "never holds a secret itself"),
        (format!("kind: github, {token}, {app}"), "not both"),
        (format!("kind: gitea, api_url: 'http://g/api/v1', {app}"), "Gitea has no apps"),
    ] {
        assert_one_mistake(&from_text(&with_forge(&keys)).unwrap_err().to_string(), &[expected]);
    }
}

#[test]
fn check_warns_of_a_builder_that_no_pull_request_can_reach() {
    let warnings = |repositories: &str, admits: &str| {
        let yaml = format!(
            "{repositories}workers: {{w: {{token_sha256: {HASH}, pull_requests: {admits}}}}}\n\
             builders: {{b: {{steps: build, triggers: {{pull_request: main, paths: a}}}}}}"
        );
        load_all(&[("builders.yaml", &yaml)]).unwrap().warnings.join("\n")
    };
    let forge = with_forge("kind: github, token: {env: T}");
    assert_eq!(warnings(&forge, "trusted"), "");
    assert!(warnings(&forge, "none").ends_with("no worker that accepts it has `pull_requests`"));
    assert!(warnings(super::REPOSITORY, "all").ends_with("its repository has no `forge`"));
}

#[test]
fn only_a_worker_that_meets_the_needs_lets_a_pull_request_reach_a_builder() {
    let warnings = |pool: &str| {
        let yaml = format!(
            "{}workers:\n  \
               open: {{token_sha256: {HASH}, pull_requests: all, labels: {{pool: cheap}}}}\n  \
               shut: {{token_sha256: {}, labels: {{pool: dear}}}}\n\
             builders: {{b: {{steps: build, needs: {{pool: {pool}}}, triggers: {{pull_request: main}}}}}}",
            with_forge("kind: github, token: {env: T}"),
            "b".repeat(64),
        );
        load_all(&[("builders.yaml", &yaml)]).unwrap().warnings.join("\n")
    };
    assert_eq!(warnings("cheap"), "");
    assert!(warnings("dear").ends_with("no worker that meets its `needs` has `pull_requests`"));
}

#[test]
fn a_warning_allows_for_the_local_worker_unless_it_has_an_entry() {
    let forge = with_forge("kind: github, token: {env: T}");
    for (name, fate) in [
        ("w", "`b` can build a pull request only under `serve --with-worker`: "),
        ("local", "`b` will never build a pull request: "),
    ] {
        let yaml = format!(
            "{forge}workers: {{{name}: {{token_sha256: {HASH}, pull_requests: none}}}}\n\
             builders: {{b: {{steps: build, triggers: {{pull_request: main}}}}}}"
        );
        let warnings = load_all(&[("builders.yaml", &yaml)]).unwrap().warnings.join("\n");
        assert!(warnings.contains(fate), "{warnings}");
    }
}
