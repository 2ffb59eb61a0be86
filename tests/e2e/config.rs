//! `check`, `plan`, `schema` and `token`, and every configuration that the project ships.

mod schema;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use protocol::TokenHash;
use serde_json::{Value, json};

use crate::support::call::{buildwright, stderr, stdout};
use crate::support::files::{folder, write};
use crate::support::manual::pages;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const REFERENCE: &str = include_str!("../../docs/configuration.md");

fn shipped_files() -> Vec<PathBuf> {
    let examples =
        glob::glob(&format!("{}/examples/**/*.yaml", glob::Pattern::escape(ROOT))).unwrap();
    // These are for Prometheus and for Kubernetes.
    let foreign = ["alerts.yaml", "alerts-test.yaml", "job.yaml", "rbac.yaml"];
    let ours = |path: &PathBuf| !foreign.iter().any(|name| path.ends_with(name));
    let examples = examples.map(Result::unwrap).filter(ours);
    examples.chain([Path::new(ROOT).join("builders.yaml")]).collect()
}

/// How a block of the manual begins that is no file by itself, and the file around it. A line of that ends in `...`
/// where the block's lines go.
const FRAGMENTS: [(&str, &str); 3] = [
    ("start:", "workers:\n  w:\n    launch:\n      ...\n      stop: ./stop\n      max: 1"),
    ("- ", "builders:\n  b:\n    steps:\n      ..."),
    ("server:\n  buildbot:", "...\n    steps: build"),
];

/// What a page other than the reference takes for granted.
const GRANTED: [(&str, &str); 2] = [
    ("repositories", "{r: {url: ., forge: {kind: github, repo: a/b, token: {env: TOKEN}}}}"),
    ("builders", "{b: {steps: build}}"),
];

fn as_file(block: &str) -> String {
    let Some((_, around)) = FRAGMENTS.iter().find(|(start, _)| block.starts_with(start)) else {
        return block.to_owned();
    };
    let fill = |line: &str| match line.strip_suffix("...") {
        Some(indent) => block.lines().map(|line| format!("{indent}{line}\n")).collect(),
        None => format!("{line}\n"),
    };
    around.lines().map(fill).collect()
}

/// Each block of YAML in the manual, as a whole file.
fn documented() -> Vec<String> {
    let mut files = Vec::new();
    for page in pages() {
        let is_prometheus = |block: &String| block.starts_with("scrape_configs:");
        for block in page.blocks(&["yaml", "yml"]).iter().filter(|block| !is_prometheus(block)) {
            let mut file = format!("# {}\n{}", page.name, as_file(block));
            for (key, granted) in GRANTED {
                if page.name != "docs/configuration.md" && !file.contains(&format!("\n{key}:")) {
                    file += &format!("{key}: {granted}\n");
                }
            }
            files.push(file);
        }
    }
    assert!(files.len() >= 20, "only {} were found", files.len());
    files
}

#[test]
fn every_shipped_configuration_is_valid_and_has_no_warning() {
    // A file beside a `builders.yaml` is one of its includes.
    let is_whole = |path: &PathBuf| {
        path.ends_with("builders.yaml") || !path.with_file_name("builders.yaml").exists()
    };
    let written: Vec<_> =
        documented().iter().map(|text| folder(&[("builders.yaml", text)])).collect();
    let written = written.iter().map(|dir| dir.path().join("builders.yaml"));
    for path in shipped_files().into_iter().filter(is_whole).chain(written) {
        let text = fs::read_to_string(&path).unwrap();
        let loaded =
            master::config::load(&path).unwrap_or_else(|report| panic!("{report}\n{text}"));
        assert_eq!(loaded.warnings, [""; 0], "{text}");
    }
}

#[test]
fn the_sample_builders_run_the_commands_of_llvms_buildbot() {
    for name in ["ppc64le-lld-multistage-test", "openmp-offload-amdgpu-runtime-2"] {
        let cpus = std::thread::available_parallelism().unwrap();
        let script = stdout(&buildwright(ROOT, &["plan", name]), 0);
        let script = script
            .replace(&format!(" -j {cpus} "), " -j CPUS ")
            .replace(&format!(" -j {cpus}\n"), " -j CPUS\n");
        insta::assert_snapshot!(name, script);
    }
}

#[test]
fn the_sample_matrix_has_a_gpu_test_after_each_compile() {
    let config = master::config::load(&Path::new(ROOT).join("builders.yaml")).unwrap().config;
    let tests =
        Vec::from_iter(config.builders.values().filter(|builder| !builder.after.is_empty()));
    assert_eq!(tests.len(), 7);
    for test in tests {
        let compile = &config.builders[&test.after[0]];
        assert_eq!(compile.name.as_str(), test.name.as_str().replace("-test-", "-compile-"));
        assert_eq!(compile.needs.one_of["os"], test.needs.one_of["os"]);
        assert_eq!((compile.needs.gpus, test.needs.gpus), (0, 1));
    }
}

#[test]
fn plan_and_run_say_that_they_have_no_upstream_artifacts() {
    let yaml = "repositories: {r: {url: .}}
builders: {a: {steps: build, artifacts: x}, b: {after: a, steps: {run: echo}, artifacts: y}}";
    let dir = folder(&[("builders.yaml", yaml)]);
    let script = stdout(&buildwright(&dir, &["plan", "b"]), 0);
    assert!(
        script.contains("unpacks the artifacts of a,") && script.contains("# keep y"),
        "{script}"
    );
    let output = buildwright(&dir, &["run", "b", "--dir", "work"]);
    stdout(&output, 0);
    assert!(stderr(&output).contains("no artifacts from a\n"), "{}", stderr(&output));
}

#[test]
fn check_follows_includes_on_disk_and_lists_the_builders() {
    let dir = folder(&[
        ("ci/main.yaml", "\u{feff}include: more/*.yaml\r\nrepositories: {r: {url: .}}\r\n"),
        ("ci/more/b.yaml", "builders: {two: {steps: build}}"),
        ("ci/more/a.yaml", "builders: {one: {steps: build}}"),
        ("ci/more/.#a.yaml", "an editor's lock"),
    ]);
    let config = dir.path().join("ci/main.yaml");
    for config in ["ci/main.yaml", "./ci/main.yaml", config.to_str().unwrap()] {
        let printed = stdout(&buildwright(&dir, &["check", "--json", "--config", config]), 0);
        assert_eq!(
            serde_json::from_str::<Value>(&printed).unwrap(),
            json!({"builders": ["one", "two"]})
        );
    }
}

#[test]
fn check_warns_of_a_builder_that_no_worker_accepts() {
    let yaml = format!(
        "workers: {{w: {{token_sha256: {}, builders: a}}}}\nbuilders: {{a: &a {{checkout: false, steps: build}}, b: *a}}",
        TokenHash::of("token")
    );
    let output = buildwright(folder(&[("builders.yaml", &yaml)]).path(), &["check"]);
    assert_eq!(
        stdout(&output, 0),
        "The configuration is valid: 2 builders, 1 worker, 0 repositories.\n"
    );
    assert_eq!(
        stderr(&output),
        "warning: builders.yaml:2: builder `b` can run only under `serve --with-worker`: no worker's entry accepts it\n"
    );
}

#[test]
fn bad_input_exits_2_and_names_its_cause() {
    let large = "#".repeat(4_000_001);
    let dir = folder(&[
        ("builders.yaml", "builders: {linux: {checkout: false, steps: build}}"),
        ("typo.yaml", "builders:\n  b: {setps: build}"),
        ("large.yaml", &large),
    ]);
    fs::write(dir.path().join("latin1.yaml"), b"\n# caf\xe9").unwrap();
    for (args, expected) in [
        (&["check", "--config", "typo.yaml"][..], "--> typo.yaml:2:7"),
        (&["check", "--config", "none.yaml"], "cannot read none.yaml"),
        (&["check", "--config", "large.yaml"], "larger than 4 MB"),
        (&["check", "--config", "latin1.yaml"], "line 2 is not UTF-8"),
        (&["plan", "linx"], "unknown builder `linx`: did you mean `linux`?"),
        (&["plan", "linux", "--worker", "w"], "unknown worker `w`"),
        (&["run", "linx"], "did you mean `linux`?"),
        (&["run", "linux", "--source", "none"], "none is not a folder"),
    ] {
        let output = buildwright(&dir, args);
        assert_eq!(stdout(&output, 2), "");
        assert!(stderr(&output).contains(expected), "{}", stderr(&output));
    }
}

#[test]
fn token_prints_a_new_token_with_its_hash() {
    let [first, second] = [(); 2].map(|()| stdout(&buildwright(ROOT, &["token"]), 0));
    let token = first.lines().next().unwrap().strip_prefix("token: ").unwrap();
    assert_eq!(first, format!("token: {token}\ntoken_sha256: {}\n", TokenHash::of(token)));
    assert_ne!(first, second);
}

#[test]
fn the_script_that_plan_prints_does_what_run_does() {
    let yaml = r#"
builders:
  b:
    checkout: false
    env: {ODD: "it's \"$HOME\" `id` \\ ! *", PLACE: "${{ install }}/x!${{ env.HOME }}y"}
    steps:
      - run: [printf, '> %s\n', "a  b", "", "$ODD", "-DA=b;c", "${{ build }}"]
      - run: printf '> %s\n' "$ODD" "$PLACE" "$OWN" ${{ build }} "${{ install }}/x"
        dir: sub/folder
        env: {OWN: "${{ workspace }}_"}
      - run: |
          cd ..  # and a comment
          echo \> ${{ install }} $PWD
          false
          echo '>' not reached
        dir: sub
        on_failure: continue
      - {run: "exit 3", on_failure: warn}
      - run: [printf, '%s\r\n', "A=it's $(id) \\n", 'B="a b"', "export C='c;d'", "ODD=lost", "PWD=/", "no = no"]
        export_env: true
      - {run: "echo A=lost; false", export_env: true, on_failure: warn}
      - run: [sh, -c, 'printf "> %s\n" "$A" "$B" "$ODD" "$@"', sh, "${{ env.C }}", "${{ build }}"]
      - run: echo '> last'"#;
    let dir = tempfile::tempdir().unwrap();
    write(dir.path(), &[("builders.yaml", yaml)]);
    let marked = |output: String| {
        Vec::from_iter(output.lines().filter(|line| line.starts_with('>')).map(str::to_owned))
    };
    let by_run = marked(stdout(&buildwright(&dir, &["run", "b", "--dir", "."]), 1));
    let script = stdout(&buildwright(&dir, &["plan", "b"]), 0);
    let workspace = dir.path().canonicalize().unwrap().join("b");
    fs::remove_dir_all(workspace.join("sub")).unwrap();
    let by_script =
        Command::new("sh").args(["-c", &script]).current_dir(workspace).output().unwrap();
    assert_eq!(marked(stdout(&by_script, 1)), by_run, "{script}");
    assert_eq!(by_run.len(), 17);
}
