//! The `shell` key.

use protocol::Shell;

use super::{assert_one_mistake, report, valid};

#[test]
fn step_shell_overrides_the_builder_and_its_templates() {
    let config = valid(
        "templates: {t: {shell: sh, stages: {name: s, steps: [run: a, {annotated: b, shell: pwsh}]}}}
builders:
  inherited: {extends: t}
  replaced: {extends: t, shell: CMD}
  removed: {extends: t, shell: null}",
    );
    let list_shells =
        |name: &str| Vec::from_iter(config.builders[name].recipe.steps().map(|step| step.shell));
    assert_eq!(list_shells("inherited"), [Shell::Sh, Shell::Pwsh]);
    assert_eq!(list_shells("replaced"), [Shell::Cmd, Shell::Pwsh]);
    assert_eq!(list_shells("removed"), [Shell::Auto, Shell::Pwsh]);
}

#[test]
fn unknown_or_ineffective_shell_is_an_error() {
    assert_one_mistake(&report("builders: {b: {shell: fish, steps: build}}"), &["fish", "pwsh"]);
    for step in ["run: [make]", "check: all"] {
        let yaml = format!("builders: {{b: {{steps: {{shell: sh, {step}}}}}}}");
        assert_one_mistake(&report(&yaml), &["`shell` has no effect"]);
    }
}
