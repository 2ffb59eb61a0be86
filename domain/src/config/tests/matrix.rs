//! The builders that a matrix makes.

use super::*;

fn names(yaml: &str) -> Vec<String> {
    valid(yaml).builders.keys().map(ToString::to_string).collect()
}

const GPUS: &str = "
      os: [linux, windows]
      gpu: [{name: a, arch: gfx90a}, {name: b, arch: gfx1100}, {name: c, arch: gfx1151}]";

fn with_gpus(exclude: &str) -> String {
    format!(
        "builders:\n  ${{{{ matrix.os }}}}-${{{{matrix.gpu.name}}}}:\n    steps: build\n    matrix:{GPUS}\n      exclude: {exclude}\n"
    )
}

#[test]
fn a_matrix_makes_a_builder_of_each_combination_that_is_not_excluded() {
    for (exclude, expected) in [
        ("[]", "linux-a linux-b linux-c windows-a windows-b windows-c"),
        ("{os: windows}", "linux-a linux-b linux-c"),
        ("[{os: windows, gpu: {arch: gfx90a}}]", "linux-a linux-b linux-c windows-b windows-c"),
        ("[{gpu.name: [a, b]}, {os: linux, gpu.name: [b, c]}]", "windows-c"),
        ("{gpu: [{name: a}, {arch: gfx1100}]}", "linux-c windows-c"),
    ] {
        assert_eq!(names(&with_gpus(exclude)).join(" "), expected);
    }
}

#[test]
fn a_combination_fills_in_any_key_or_value_wherever_it_is_inherited_from() {
    let config = valid(
        "templates:
  axes: {matrix: {os: [linux, windows], version: [1.10]}}
  base:
    needs: {os: '${{ matrix.os }}'}
    cmake: {defines: {ON_linux: no, V: 'v${{ matrix.version }}'}}
    stages: [{name: '${{ matrix.os }}', steps: build}]
  linux: {tags: posix}
  windows: {priority: -2}
builders:
  b-${{ matrix.os }}:
    extends: [axes, base, '${{ matrix.os }}']
    cmake: {defines: {'ON_${{ matrix.os }}': yes}}
    stages: [{name: '${{ matrix.os }}', steps: [configure, run: 'echo ${{ matrix.os }} ${{ jobs }}']}]
  b: {extends: [axes, base], matrix: {os: linux}, stages: {name: linux, steps: configure}, cmake: {defines: {'ON_${{ matrix.os }}': yes}}}
  plain: {extends: axes, matrix: null, steps: build}",
    );
    let (linux, windows) = (&config.builders["b-linux"], &config.builders["b-windows"]);
    assert_eq!((linux.tags.len(), linux.priority, windows.priority), (1, 0, -2));
    assert_eq!(windows.needs.one_of["os"], ["windows"]);
    assert_eq!(Vec::from_iter(windows.recipe.steps().map(|step| &step.name)), ["configure", "run"]);
    assert!(lines(&config)[0].ends_with(" -DON_linux=yes -DV=v1.10"));
    assert_eq!(config.builders.len(), 4);
}

#[test]
fn a_whole_value_may_become_a_list_a_map_or_nothing() {
    let config = valid(
        "builders:
  ${{ matrix.host.name }}:
    matrix:
      host:
        - {name: a, tags: [x, y], needs: {cpus: 4}, limit: 1h}
        - {name: b, tags: null, needs: {}, limit: null}
    tags: [own, '${{ matrix.host.tags }}']
    needs: ${{ matrix.host.needs }}
    timeout: ${{ matrix.host.limit }}
    steps: build",
    );
    let row = |name: &str| {
        let builder = &config.builders[name];
        (builder.tags.join(" "), builder.needs.cpus, builder.recipe.timeout.is_some())
    };
    assert_eq!([row("a"), row("b")], [("own x y".into(), 4, true), ("own".into(), 0, false)]);
}

#[test]
fn a_templates_use_of_a_matrix_is_no_mistake_where_it_is_overridden_or_unused() {
    let yaml = "templates:
  used: {timeout: '${{ matrix.t }}', steps: build}
  unused: {extends: '${{ matrix.e }}', '${{ matrix.k }}': x, stages: {name: '${{ matrix.s }}', steps: {run: '${{ matrix.c }}'}}}
builders: {b: {extends: used, timeout: 1h}}";
    assert_eq!(names(yaml), ["b"]);
}

#[test]
fn a_mistake_in_exclude_is_named_with_what_to_do() {
    for (exclude, expected) in [
        ("{os: windwos}", ["matches no combination", "did you mean `windows`?"]),
        ("{oss: windows}", ["unknown matrix key `oss`", "did you mean `os`?"]),
        ("{gpu: {arhc: x}}", ["unknown matrix key `gpu.arhc`", "did you mean `gpu.arch`?"]),
        ("{gpu: a}", ["matches no combination", "`gpu.name`"]),
        ("{gpu.name: a, gpu.arch: gfx1100}", ["matches no combination", "all of these"]),
        ("windows", ["expected a combination", "builders.yaml:8:"]),
        ("{os: [linux, windows]}", ["drops every combination", "builders.yaml:5:"]),
    ] {
        assert_one_mistake(&report(&with_gpus(exclude)), &expected);
    }
}

#[test]
fn a_mistake_is_reported_once_however_many_combinations_have_it() {
    let name = "b-${{ matrix.n }}";
    let plain = "{n: [x, y, z]}";
    for (name, matrix, keys, expected) in [
        ("b", plain, "", "put `${{ matrix.n }}` in the name"),
        (name, "{n: [x, y], m: [1, 2]}", "", "put `${{ matrix.m }}` in the name"),
        (name, "{n: [x, x]}", "", "a value twice"),
        ("b/${{ matrix.n }}", plain, "", "`b/x` is not a builder's name"),
        ("b-${{ matrix.m }}", plain, "", "did you mean `n`?"),
        (name, plain, "timeout: ${{ matrix.n }}", "`x` is not a duration"),
        (name, plain, "after: c-${{ matrix.n }}", "unknown builder `c-x`"),
        (name, plain, "after: b-${{ matrix.n }}", "b-x → b-x"),
        (name, plain, "extends: t-${{ matrix.n }}", "unknown template `t-x`"),
        (name, plain, "extends: ${{ matrix.t }}", "unknown name `matrix.t`"),
        (name, plain, "tags: ${{ matrix.n.arch }}", "has no keys"),
        (name, plain, "env: {x: 1, '${{ matrix.n }}': 2}", "duplicate key `x`"),
        (name, "{n: [{a: 1}, {a: 2}]}", "", "`matrix.n.a`"),
        ("${{ matrix.n.a }}", "{n: [{a: 1, b: 1}, {a: 2}]}", "tags: ${{ matrix.n.b }}", "lacks it"),
        (name, "{n: []}", "", "`n` has no values"),
        (name, "{n: [a, null]}", "", "a value is missing"),
        (name, "{n: a, m: '${{ matrix.n }}'}", "", "cannot refer to itself"),
        (name, "{n.m: a}", "", "cannot be a key"),
        (name, "[a, b]", "", "expected a map"),
        ("b", "{}", "", "has no keys"),
    ] {
        let yaml =
            format!("builders:\n  {name}:\n    matrix: {matrix}\n    steps: build\n    {keys}");
        assert_one_mistake(&report(&yaml), &[expected]);
    }
    for (yaml, expected) in [
        ("builders: {'b${{ matrix.n }}': {matrix: {n: [1, 2]}}}", "`b1` has no `steps`"),
        (
            "builders: {b1: {steps: build}, 'b${{ matrix.n }}': {matrix: {n: [1, 2]}, steps: build}}",
            "duplicate builder `b1`",
        ),
        (
            "templates: {t: {matrix: {m: 1}}}\nbuilders: {b: {matrix: {n: t}, extends: '${{ matrix.n }}', steps: build}}",
            "cannot have a `matrix`",
        ),
    ] {
        assert_one_mistake(&report(yaml), &[expected]);
    }
}

#[test]
fn an_explosion_is_refused() {
    let axes = |count: usize| -> String {
        (0..count).map(|axis| format!("k{axis}: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9], ")).collect()
    };
    let builder = |prefix: usize, count, steps: &str| {
        let name = "${{ matrix.k0 }}${{ matrix.k1 }}${{ matrix.k2 }}";
        format!("  b{prefix}-{name}: {{matrix: {{{}}}, steps: {steps}}}\n", axes(count))
    };
    let wide = format!("builders:\n{}", builder(0, 30, "build"));
    assert_one_mistake(&report(&wide), &["10 × 10 × 10 × ", "the limit is 1000"]);
    let many: String = (0..15).map(|prefix| builder(prefix, 3, "build")).collect();
    assert_one_mistake(&report(&format!("builders:\n{many}")), &["at most 10000 builders"]);
    let long = format!(
        "builders: {{b: {{matrix: {{k: {}}}, steps: build, description: '{}'}}}}",
        "x".repeat(1_000_000),
        "${{ matrix.k }}".repeat(10_000)
    );
    assert_one_mistake(&report(&long), &["too large"]);
}
