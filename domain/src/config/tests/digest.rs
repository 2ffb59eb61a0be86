//! The recipe digest is stored in workspaces and in the database, so its value must not change between releases.

use super::from_text;

/// Sets every field of `Recipe`, and uses every step kind, command form and argument part.
const COMPLETE_CONFIG: &str = r#"
repositories: {r: {url: /r}, tools: {url: /tools}}
builders:
  b:
    repository: r
    checkout: [{dir: source, submodules: true}, {repository: tools, ref: v1}, {repository: tools, dir: more}]
    clean: always
    timeout: 2h
    vars: {mode: fast}
    env: {MODE: '${{ vars.mode }}', PATH: '${{ workspace }}/bin:${{ env.PATH }}'}
    stages:
      - name: one
        cmake: {source: llvm, cache: cache.cmake, generator: Unix Makefiles, defines: {Z: 1, A: '${{ commit }}'}, args: [-Wdev]}
        steps: [configure, build: all, install: install-clang]
      - name: two
        compiler: {stage: one, c: bin/cc, cxx: bin/c++}
        steps:
          - {check: check-all, results: '*.xml', timeout: 1h, idle_timeout: 5m}
          - {lit: test, on_failure: warn, only: [push, pull_request, merge_queue, cron, manual, probe]}
          - {name: publish, run: 'make -j ${{ jobs }} -C ${{ build }}', dir: out, always: true, only: push, secrets: {KEY: {env: KEY}}}
          - {run: [env], export_env: true}
          - annotated: ./ci.sh
          - annotated: [./ci.py, "é\"\n"]
"#;

fn compute_digest(yaml: &str) -> String {
    from_text(yaml).unwrap_or_else(|report| panic!("{report}")).builders["b"].recipe.digest()
}

#[test]
fn digest_matches_release_0_1_0() {
    let minimal_config = "builders: {b: {checkout: false, steps: {run: make}}}";
    let never_clean_config = "builders: {b: {checkout: false, clean: never, steps: [build]}}";
    assert_eq!(
        [COMPLETE_CONFIG, minimal_config, never_clean_config].map(compute_digest),
        [
            "6e821864ca9b8949301ded481349b266",
            "36a768d79cda0f48e8a7d34492b1e888",
            "9485c9ef252e3796062a9d3d8abfb400"
        ]
    );
}

#[test]
fn shell_changes_the_digest_only_if_a_string_command_uses_it() {
    let digest =
        |keys: &str| compute_digest(&format!("builders: {{b: {{checkout: false, {keys}}}}}"));
    assert_ne!(digest("shell: sh, steps: {run: make}"), digest("steps: {run: make}"));
    assert_eq!(digest("shell: sh, steps: {run: [make]}"), digest("steps: {run: [make]}"));
}
