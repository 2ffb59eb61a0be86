//! The shell of string commands, on a worker and in the script that `buildwright plan` prints.

use std::os::unix::fs::symlink;
use std::process::Command;

use crate::support::api::{step, text};
use crate::support::call::{buildwright, stdout};
use crate::support::farm::Site;
use crate::support::files::write;
use crate::support::program::Program;
use crate::support::suite::fails;

#[tokio::test]
#[ignore = "needs git and lit"]
async fn failing_test_in_a_pipeline_fails_the_step_unless_the_shell_is_sh() {
    let site = Site::with_suite(&[("test/a.test", &fails("a is broken"))]);
    let keys =
        format!("env: {}, probes: false, steps: {{run: lit -v test | tee lit.log}}", site.dice());
    let farm = site
        .serve_with_worker(&format!(
            "builders: {{default: {{{keys}}}, posix: {{shell: sh, {keys}}}}}"
        ))
        .await;

    let default = farm.finished(farm.start("default").await).await;
    assert_eq!(default["outcome"], "failed");
    assert_eq!(default["failures"][0]["subject"], "Suite :: a.test");

    let posix = farm.finished(farm.start("posix").await).await;
    assert_eq!(step(&posix, "run")["exit_code"], 0);
}

/// Runs builder `b` with `buildwright run`, and then as the script of `buildwright plan`. Both must exit with 1 and
/// print `expected` as their lines that start with `>`.
fn assert_run_and_plan_print(yaml: &str, expected: &[&str]) {
    let dir = tempfile::tempdir().unwrap();
    write(dir.path(), &[("builders.yaml", yaml)]);
    let filter_lines = |output: String| {
        Vec::from_iter(output.lines().filter_map(|line| line.strip_prefix('>')).map(str::to_owned))
    };

    assert_eq!(filter_lines(stdout(&buildwright(&dir, &["run", "b", "--dir", "."]), 1)), expected);

    let script = stdout(&buildwright(&dir, &["plan", "b"]), 0);
    let output = Command::new("sh").args(["-c", &script]).current_dir(&dir).output().unwrap();
    assert_eq!(filter_lines(stdout(&output, 1)), expected, "{script}");
}

#[test]
fn default_shell_has_bash_syntax_errexit_and_pipefail() {
    let yaml = r#"
builders:
  b:
    checkout: false
    steps:
      - run: if [[ abc == a* ]]; then echo '>double brackets'; else echo '>wrong branch'; fi
      - run: if [ a == a ]; then echo '>equality'; else echo '>wrong branch'; fi
      - run: test a == a
      - {run: "false | cat; echo '>sh ignores the pipeline'", shell: sh}
      - {run: "false; echo '>not reached'", shell: sh, on_failure: warn}
      - {run: "false; echo '>not reached'", on_failure: warn}
      - run: false | cat; echo '>not reached'"#;
    assert_run_and_plan_print(yaml, &["double brackets", "equality", "sh ignores the pipeline"]);
}

#[test]
#[ignore = "needs pwsh"]
fn pwsh_stops_at_a_failed_program_or_cmdlet() {
    let yaml = r#"
builders:
  b:
    checkout: false
    shell: pwsh
    steps:
      - run: Write-Output ('>' + (Split-Path -Leaf "${{ build }}"))
      - {run: "Get-Item missing; '>not reached'", on_failure: warn}
      - run: sh -c 'exit 3' | cat; '>not reached'"#;
    assert_run_and_plan_print(yaml, &["build"]);
}

#[test]
#[ignore = "needs pwsh"]
fn pwsh_receives_a_path_unchanged_in_every_quoting_context() {
    let yaml = r#"
builders:
  b:
    checkout: false
    shell: pwsh
    steps:
      - run: |
          # it's a comment
          <# it's another #>
          printf '>%s\n' ${{ build }} ${{ build }}/x ${{ build }}.x -DX=${{ build }}/x.y "${{ build }}" '${{ build }}'
          printf '>%s\n' "$(Write-Output '${{ build }}')" "`"'${{ build }}"
          @'
          >it's ${{ build }}
          '@
          @"
          >${{ build }}
          "@"#;
    let dir = tempfile::tempdir().unwrap();
    write(dir.path(), &[("builders.yaml", yaml)]);
    let worker_dir = "it's a \"$worker\"; `x";

    let output = stdout(&buildwright(&dir, &["run", "b", "--dir", worker_dir]), 0);

    let build = dir.path().canonicalize().unwrap().join(worker_dir).join("b/build");
    let output = output.replace(build.to_str().unwrap(), "P");
    assert_eq!(
        Vec::from_iter(output.lines().filter_map(|line| line.strip_prefix('>'))),
        ["P", "P/x", "P.x", "-DX=P/x.y", "P", "P", "P", "\"'P", "it's P", "P"]
    );
}

#[tokio::test]
#[ignore = "needs git"]
async fn missing_shell_is_an_error_that_names_the_shell_key() {
    let yaml = "
        workers: {w: {token_sha256: $TOKEN(w)}}
        templates: {t: {checkout: false, steps: {run: echo ok}}}
        builders: {default: {extends: t}, cmd: {extends: t, shell: cmd}, posix: {extends: t, shell: sh}}";
    let farm = Site::new().serve(yaml).await;
    let bin = tempfile::tempdir().unwrap();
    symlink("/bin/sh", bin.path().join("sh")).unwrap();
    let mut command = farm.worker_command("w", &farm.url);
    command.env("PATH", bin.path());
    let _worker = Program::spawn(command);

    for (builder, expected) in
        [("default", "set the `shell` key"), ("cmd", "`shell: cmd` requires Windows")]
    {
        let build = farm.finished(farm.start(builder).await).await;
        assert_eq!(build["outcome"], "error");
        assert!(text(&build["failures"][0]["message"]).contains(expected), "{build}");
    }
    assert_eq!(farm.finished(farm.start("posix").await).await["outcome"], "passed");
}

#[tokio::test]
#[ignore = "needs git"]
async fn bash_is_found_when_a_step_replaces_path_with_or_without_a_wrapper() {
    let yaml = "
        workers: {plain: {token_sha256: $TOKEN(plain), builders: plain}, wrapped: {token_sha256: $TOKEN(wrapped), builders: wrapped}}
        templates: {t: {checkout: false, env: {PATH: /nonexistent}, steps: {run: '[[ -o pipefail ]] && echo ok'}}}
        builders: {plain: {extends: t}, wrapped: {extends: t}}";
    let farm = Site::new().serve(yaml).await;
    let _workers =
        [farm.start_worker("plain", &[]), farm.start_worker("wrapped", &["--wrapper", "env"])];

    for builder in ["plain", "wrapped"] {
        let build = farm.finished(farm.start(builder).await).await;
        assert_eq!(farm.log_text(&build, "run").await, "ok\n", "{builder}");
    }
}
