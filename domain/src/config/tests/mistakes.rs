//! What is said of each mistake.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

#[test]
fn several_mistakes_are_reported_together_each_with_its_line() {
    let yaml = "\
builders:
  b:
    repository: q
    stesp:
      - run: |
          echo one
          echo ${{ sourc }}
  b: {}
";
    insta::assert_snapshot!(report(yaml), @"
    error: unknown repository `q`
     --> builders.yaml:4:17
      |
    4 |     repository: q
      |                 ^
      |
      = help: did you mean `r`?

    error: unknown key `stesp`
     --> builders.yaml:5:5
      |
    5 |     stesp:
      |     ^^^^^
      |
      = help: did you mean `steps`?

    error: unknown name `sourc`
     --> builders.yaml:8:16
      |
    8 |           echo ${{ sourc }}
      |                ^^^^^^^^^^^^
      |
      = help: did you mean `source`?

    error: duplicate key `b`
     --> builders.yaml:9:3
      |
    9 |   b: {}
      |   ^
      |
     ::: builders.yaml:3:3
      |
    3 |   b:
      |   - first given here
    ");
}

#[test]
fn a_mistake_in_a_builder_is_named_with_what_to_do() {
    let keys = [
        ("triggers: {paths: [**/*.md]}", "a pattern needs quotes"),
        ("triggers: {paths: [llvm/]}", "write `llvm/**`"),
        ("triggers: {paths: ['!docs/**']}", "use `ignore_paths`"),
        ("triggers: {push: 'a[b'}", "unclosed character class"),
        ("cmake: {args: [--jobs=${{ jobs }}]}", "needs quotes"),
        ("cmake: {defines: {A: x,y}}", "a comma starts the next key"),
        ("cmake: {defines: {A: [x, y]}}", "`a;b`"),
        ("cmake: {defines: {-DA: x}}", "without `-D`"),
        ("cmake: {source: ../..}", "inside the workspace"),
        ("cmake: {source: '${{ jobs }}'}", "the same in every build"),
        ("owners: [@login]", "needs quotes"),
        ("timeout: 90", "has a unit"),
        ("timeout: 0s", "more than zero"),
        ("timeout:", "only removes an inherited key"),
        ("needs: {memory: lots}", "like `500MB`"),
        ("needs: {worker: locl}", "did you mean `local`?"),
        ("vars: {jobs: all}", "from 1 up"),
        ("vars: {a: '${{ source }}'}", "not substituted here"),
        ("env: {A-B: x}", "letters, digits and `_`"),
        ("env: {A: '${{ source'}", "has no `}}`"),
        ("env: {A: '${{ matrix.os }}'}", "unknown name `matrix.os`"),
        ("env: {A: '${{ stages.s.build }}'}", "unknown stage `s`"),
        ("env: {A: \"\\0\"}", "NUL"),
        ("checkout: {dir: build/x}", "would overlap `build`"),
        ("checkout: {dir: .}", "would overlap"),
        ("checkout: [{dir: a}, {dir: a/b, ref: v1}]", "would overlap `a`"),
        ("checkout: {ref: --upload-pack=x}", "not a branch"),
        ("stages: {name: s, steps: build}", "not both"),
        ("priority: high", "like `10` or `-1`"),
        ("triggers: {git_tags: refs/tags/v*}", "write `v*`"),
        ("triggers: {cron: {at: daily}}", "five fields"),
        ("triggers: {cron: {at: '0 25 * * *'}}", "five fields"),
        ("triggers: {cron: {at: '0 0 30 2 *'}}", "no year has such a day"),
        ("triggers: {cron: {at: * * * * *}}", "needs quotes"),
        ("triggers: {cron: {branch: main}}", "`cron` needs `at`"),
        ("artifacts: /usr/lib", "starts at the workspace"),
        ("artifacts: 'C:/out'", "starts at the workspace"),
        ("artifacts: build/../../x", "cannot climb"),
        ("artifacts: 'build\\bin'", "separated by `/`"),
        ("artifacts: .", "name what to keep"),
        ("artifacts: 'a[b'", "unclosed character class"),
        ("rules: {pattern: '(a', kind: infra}", "unclosed group"),
        ("rules: {pattern: 'a*', kind: infra}", "matches an empty line"),
        ("rules: {pattern: a, kind: infar}", "did you mean `infra`?"),
        ("rules: {pattern: a, kind: infra, message: $1}", "the group `1`"),
        ("rules: {pattern: a}", "a rule needs `kind`"),
        ("<<: text", "takes a map"),
        ("tags: ! x", "as a tag"),
        ("tags: \"C:\\Users\"", "single ones"),
    ];
    for (keys, expected) in keys {
        let yaml = format!("builders:\n  b:\n    {keys}\n    steps: build\n");
        assert_one_mistake(&report(&yaml), &[expected, "builders.yaml:4:"]);
    }
}

#[test]
fn a_mistake_in_a_step_is_named_with_what_to_do() {
    let steps = [
        ("run: echo ${{ env.HOME }}", "\"$HOME\""),
        ("run: echo a: b", "needs quotes"),
        ("run: ''", "is empty"),
        ("run: []", "is empty"),
        ("run:", "a value is missing"),
        ("check", "needs a value"),
        ("check: []", "nothing to test"),
        ("ninja all", "`run: ninja all`"),
        ("configure: -DA=1", "under `cmake`"),
        ("{name: x}", "what to run"),
        ("{rnu: x}", "did you mean `run`?"),
        ("{run: a, check: b}", "both `check` and `run`"),
        ("{run: a, dir: ../x}", "inside the workspace"),
        ("{run: a, only: psuh}", "did you mean `push`?"),
        ("{run: a, on_failure: ignore}", "`halt`, `continue`, `warn`"),
        ("{build: {timeout: 1h}}", "beside its kind"),
        ("{run: a, results: 'a[b'}", "unclosed character class"),
        ("{run: a, results: '${{ biuld }}/a'}", "did you mean `build`?"),
        ("{run: a, export_env: PATH}", "`true`, `false`"),
    ];
    for (step, expected) in steps {
        let yaml = format!("builders:\n  b:\n    steps:\n      - {step}\n");
        assert_one_mistake(&report(&yaml), &[expected, "builders.yaml:5:"]);
    }
}

#[test]
fn a_mistake_elsewhere_is_named_with_what_to_do() {
    let stages =
        |stages| format!("builders: {{b: {{stages: [{{name: one, steps: build}}, {stages}]}}}}");
    let token = format!("{{token_sha256: {HASH}, role: admin}}");
    let cases = [
        (stages("{name: One, steps: build}"), "duplicate stage"),
        (stages("{name: two}"), "has no `steps`"),
        (stages("{steps: build}"), "a stage needs `name`"),
        (stages("{name: ../x, steps: build}"), "not a stage's name"),
        (stages("{name: two, compiler: onee, steps: build}"), "did you mean `one`?"),
        (stages("{name: two, compiler: two, steps: build}"), "not an earlier stage"),
        ("builders: {b: {}}".into(), "has no `steps` or `stages`"),
        ("builders: {a/b: {steps: build}}".into(), "not a builder's name"),
        (
            "builders: {b: {checkout: false, steps: {run: 'ls ${{ source }}'}}}".into(),
            "has no checkout",
        ),
        ("builders:\n\tb: {}".into(), "not tabs"),
        ("builders:\n  b:\n    tags:\u{a0}x\n    steps: build".into(), "no-break space"),
        ("builders: {}\n---\nworkers: {}".into(), "one YAML document"),
        ("workers: {w: {token_sha256: 2c26b4}}".into(), "64 hexadecimal digits"),
        ("workers: {w: {slots: 1}}".into(), "needs `token_sha256`"),
        (format!("tokens: {{a: {token}, b: {token}}}"), "the same token"),
        (format!("workers: {{w: {{token_sha256: {HASH}, health: []}}}}"), "is empty"),
        (
            format!("workers: {{w: {{token_sha256: {HASH}, health: 'a ${{{{ jobs }}}}'}}}}"),
            "not substituted",
        ),
        ("rules: {pattern: '(a', kind: infra}".into(), "unclosed group"),
        ("templates: {t: {rules: {pattern: '(a', kind: infra}}}".into(), "unclosed group"),
        ("server: {url: ci.example.org}".into(), "like `https://"),
    ];
    for (yaml, expected) in cases {
        assert_one_mistake(&report(&yaml), &[expected]);
    }
    for (forge, expected) in [
        ("kind: gitea, repo: o/n, token: {env: T}", "/api/v1"),
        ("kind: github, repo: n, token: {env: T}", "`owner/name`"),
        ("kind: github, repo: o/n, token: abc", "never holds a secret"),
    ] {
        let yaml = format!(
            "repositories: {{r: {{url: /r, forge: {{{forge}}}}}}}\nbuilders: {{b: {{steps: build}}}}"
        );
        assert_one_mistake(&from_text(&yaml).unwrap_err().to_string(), &[expected]);
    }
}

#[test]
fn an_anchor_that_is_defined_twice_is_refused_and_not_misread() {
    let yaml = "builders: {b: {steps: build, vars: {a: &x 1, b: &x 2, c: &y 3, d: *x}}}";
    assert_one_mistake(&report(yaml), &["duplicate anchor `&x`"]);
    valid("# a &x\nbuilders: {b: {steps: [run: 'a &x', run: a &x], tags: &x a, owners: *x}}");
}

#[test]
fn bombs_are_refused() {
    let level =
        |level: usize| format!("a{level}: &a{level} [{}]\n", format!("*a{},", level - 1).repeat(9));
    let nested = format!("a0: &a0 x\n{}", (1..12).map(level).collect::<String>());
    let flat = format!("a: &a [{}]\nb: [{}]", "x,".repeat(1500), "*a,".repeat(1500));
    let long = format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a,".repeat(1500));
    for bomb in [nested, flat, long] {
        assert_one_mistake(&report(&bomb), &["too large once its aliases are expanded"]);
    }
    for deep in [
        format!("a: {}", "[".repeat(1_000_000)),
        format!("a: {}", r#"["]","#.repeat(200_000)),
        format!("a:\n{}x", "- ".repeat(100)),
        "a: &a [*a]".into(),
    ] {
        let report = report(&deep);
        assert_one_mistake(&report, &["nested too deeply"]);
        assert!(report.len() < 1000);
    }
    let builders: String =
        (0..100).map(|number| format!("  b{number}: {{extends: t}}\n")).collect();
    let inherited = format!(
        "templates: {{t: {{steps: build, description: {}}}}}\nbuilders:\n{builders}",
        "x".repeat(2_000_000)
    );
    assert_one_mistake(&report(&inherited), &["too large once all is inherited"]);
}

#[test]
fn a_report_is_bounded_and_safe_for_a_terminal() {
    let keys: String = (0..1000).map(|number| format!("\"\\ec{number}\": x\n")).collect();
    let report = report(&keys);
    assert!(report.ends_with("Only the first 30 mistakes are shown."));
    assert!(!report.contains('\x1b'));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_damage_to_a_file_causes_a_panic(edits in prop::collection::vec((any::<prop::sample::Index>(), 0..6_usize, "[-:,&*!|>'\"#\\[\\]{}\n\t é€~$]{0,3}"), 1..4)) {
        let mut text: Vec<char> = format!(
            "{REPOSITORY}templates:\n  t: &t\n    env: {{A: 'é ${{{{ build }}}}'}}\nbuilders:\n  b:\n    <<: *t\n    extends: [t]\n    \
             matrix: {{g: [{{a: x}}], exclude: []}}\n    tags: ${{{{ matrix.g.a }}}}\n    \
             stages:\n    - name: s\n      steps:\n      - build\n      - run: |\n          ${{{{ jobs }}}}\n"
        ).chars().collect();
        for (at, removed, added) in edits {
            let at = at.index(text.len());
            text.splice(at..text.len().min(at + removed), added.chars());
        }
        if let Err(report) = from_text(&String::from_iter(text)) {
            prop_assert!(report.to_string().starts_with("error: "));
        }
    }
}
