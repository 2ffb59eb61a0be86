//! How templates, builders and stages merge.

use super::*;

const CONFIGURE: &str = r#"cmake -G Ninja -S src -B build "-DCMAKE_INSTALL_PREFIX=$PWD/install""#;

#[test]
fn maps_merge_lists_replace_and_null_removes() {
    let yaml = "
templates:
  t: {cmake: {defines: {A: 1, B: 2, C: 3}, args: [-Wdev, --fresh]}, timeout: 1h, steps: configure}
builders:
  b: {extends: t, cmake: {defines: {B: 4, C: null, D: 5}, args: -Wno-dev}, timeout: ~}";
    assert_eq!(commands(yaml), [format!("{CONFIGURE} -DA=1 -DB=4 -DD=5 -Wno-dev")]);
    assert_eq!(valid(yaml).builders["b"].recipe.timeout, None);
}

#[test]
fn a_later_template_wins_and_a_shared_parent_does_not_undo_the_earlier() {
    let yaml = "
templates:
  base: {cmake: {defines: {A: base, B: base, C: base}}, steps: configure}
  one: {extends: base, cmake: {defines: {A: one, B: one}}}
  two: {extends: base, cmake: {defines: {B: two}}}
  no-c: {cmake: {defines: {C: null}}}
builders:
  b: {extends: [one, two, no-c]}";
    assert_eq!(commands(yaml), [format!("{CONFIGURE} -DA=one -DB=two")]);
}

#[test]
fn stages_merge_by_name_and_new_ones_come_last() {
    let yaml = "
templates:
  t:
    stages:
      - {name: one, env: {A: 1, B: 1}, steps: {run: [one]}}
      - {name: two, steps: {run: [two], dir: x}}
builders:
  b:
    extends: t
    checkout: false
    stages:
      - {name: three, steps: {run: [three]}}
      - {name: two, steps: {run: [second]}}
      - {name: one, env: {B: 2}}";
    assert_eq!(commands(yaml), ["A=1 B=2 one", "second", "three"]);
}

#[test]
fn stages_and_steps_replace_each_other() {
    let yaml = |inherited, own| {
        format!("templates: {{t: {{{inherited}}}}}\nbuilders: {{b: {{extends: t, {own}}}}}")
    };
    let (steps, stages) = ("steps: install", "stages: {name: s, steps: build}");
    assert_eq!(commands(&yaml(steps, stages)), ["cmake --build build/s -j 8"]);
    assert_eq!(commands(&yaml(stages, steps)), ["cmake --build build -j 8 --target install"]);
}

#[test]
fn a_stage_and_a_step_override_and_remove_what_is_above_them() {
    let yaml = "
builders:
  b:
    checkout: false
    env: {A: builder, B: builder, C: builder}
    stages:
      - name: s
        env: {B: stage, C: null}
        steps: [{run: [one]}, {run: [two], env: {A: step, B: null}}, {run: [three], env: null}]";
    assert_eq!(commands(yaml), ["A=builder B=stage one", "A=step two", "three"]);
}

#[test]
fn a_stages_compiler_wins_over_the_builders_but_not_over_its_own_defines() {
    let yaml = "
builders:
  b:
    env: {CC: gcc}
    cmake: {defines: {CMAKE_C_COMPILER: gcc, 'CMAKE_INSTALL_PREFIX:PATH': /opt}}
    stages:
      - {name: a, steps: configure}
      - name: b
        compiler: {stage: a, c: bin/tcc}
        cmake: {defines: {CMAKE_CXX_COMPILER: g++}}
        steps: configure";
    insta::assert_snapshot!(commands(yaml).join("\n"), @r#"
    CC=gcc cmake -G Ninja -S src -B build/a -DCMAKE_C_COMPILER=gcc -DCMAKE_INSTALL_PREFIX:PATH=/opt
    CC="$PWD/install/a/bin/tcc" CXX="$PWD/install/a/bin/clang++" cmake -G Ninja -S src -B build/b "-DCMAKE_C_COMPILER=$PWD/install/a/bin/tcc" -DCMAKE_INSTALL_PREFIX:PATH=/opt -DCMAKE_CXX_COMPILER=g++
    "#);
}

#[test]
fn a_templates_mistake_is_reported_once_however_many_builders_use_it() {
    for mistake in [
        "clean: offen",
        "env: {A: null}",
        "repository: x",
        "env: {A: '${{ vars.v }}'}",
        "extends: u",
    ] {
        let builders: String =
            (0..50).map(|number| format!("  b{number}: {{extends: t}}\n")).collect();
        let yaml = format!("templates:\n  t: {{steps: build, {mistake}}}\nbuilders:\n{builders}");
        assert_one_mistake(&report(&yaml), &["builders.yaml:3:"]);
    }
}

#[test]
fn a_mistake_shows_even_if_no_builder_inherits_it() {
    assert_one_mistake(&report("templates: {t: {tasg: x}}"), &["did you mean `tags`?"]);
    let overridden = "templates: {t: {steps: biuld}}\nbuilders: {b: {extends: t, steps: build}}";
    assert_one_mistake(&report(overridden), &["did you mean `build`?"]);
}

#[test]
fn a_cycle_of_templates_is_one_mistake() {
    let yaml = "templates: {a: {extends: b}, b: {extends: c}, c: {extends: a}}\nbuilders: {x: {extends: b}, y: {extends: c}}";
    assert_one_mistake(&report(yaml), &["cycle: a → b → c → a"]);
}
