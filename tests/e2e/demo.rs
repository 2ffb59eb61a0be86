//! `buildwright demo`.

use std::collections::BTreeSet;
use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use nix::sys::signal::Signal;

use crate::support::api::{Api, eventually};
use crate::support::call::stderr;
use crate::support::files::write;
use crate::support::program::Program;
use crate::support::repo::Repo;

const ANY_PORT: &str = "127.0.0.1:0";

fn demo(listen: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_buildwright"));
    command.args(["demo", "--exit", "--listen", listen]);
    command
}

/// The processes whose command line names the folder.
fn running_in(folder: &Path) -> Vec<String> {
    let processes = fs::read_dir("/proc").unwrap().flatten();
    let lines =
        processes.filter_map(|process| fs::read_to_string(process.path().join("cmdline")).ok());
    lines.filter(|line| line.contains(folder.to_str().unwrap())).collect()
}

#[test]
#[ignore = "needs git, cc, cmake, ninja and lit"]
fn it_prints_three_comments_whatever_the_users_settings_and_leaves_nothing() {
    let (home, temporary) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let (hook, settings) = (home.path().join("pre-commit"), home.path().join("gitconfig"));
    fs::write(&hook, "#!/bin/sh\nexit 1\n").unwrap();
    fs::set_permissions(&hook, fs::Permissions::from_mode(0o755)).unwrap();
    let hooks = home.path().display();
    let text = format!(
        "[user]\nuseConfigOnly\n[commit]\ngpgSign\n[init]\ndefaultBranch = trunk\n\
         [core]\nautocrlf\nhooksPath = {hooks}\n"
    );
    fs::write(&settings, text).unwrap();

    let mut demo = demo(ANY_PORT);
    demo.env("GIT_CONFIG_GLOBAL", settings).env("CFLAGS", "-w").env("TMPDIR", temporary.path());
    let output = demo.output().unwrap();

    assert!(output.status.success(), "{}", stderr(&output));
    let printed = String::from_utf8(output.stdout).unwrap();
    let comments: Vec<_> = printed.split("<!-- buildwright:").collect();
    let ["", compile, test, premerge] = comments.as_slice() else { panic!("{printed}") };
    for part in ["broke `ppc64le-multistage`", "**Compile error** in stage2", "sign-compare]"] {
        assert!(compile.contains(part), "{compile}");
    }
    for part in ["broke `offload-amdgpu`", "partial-block.test", "sum is 2080", "6 commits"] {
        assert!(test.contains(part), "{test}");
    }
    let (new, excused) = premerge.rsplit_once("<details>").unwrap();
    assert!(new.contains("warning.c") && excused.contains("partial-block.test"), "{premerge}");
    assert_eq!(running_in(temporary.path()), [""; 0]);
    assert_eq!(fs::read_dir(temporary.path()).unwrap().count(), 0);
}

#[tokio::test]
#[ignore = "needs git, cc, cmake, ninja and lit"]
async fn it_builds_the_users_own_push_and_starts_again_beside_the_files_that_it_kept() {
    let dir = tempfile::tempdir().unwrap();
    let data = dir.path().join("my data");
    fs::create_dir(&data).unwrap();
    fs::write(data.join("builders.yaml"), "mine").unwrap();
    let command =
        || Program::command(dir.path(), &["demo", "--listen", ANY_PORT, "--data", "my data"]);

    let mut first = Program::spawn(command());
    let api = Api::new(first.says("The dashboard is at ").await);
    let tree = shlex::split(&first.says("    cd ").await).unwrap().concat().into();
    let clone = Repo { tree, url: "origin".to_owned() };
    let advice = first.says("    git revert --no-edit ").await;
    clone.git(&["revert", "--no-edit", advice.split(' ').next().unwrap()]);
    clone.git(&["push"]);
    let fixed = api.built("offload-amdgpu", &clone.git(&["rev-parse", "HEAD"])).await;
    assert_eq!(fixed["outcome"], "passed");
    assert!(api.page("").await.1.contains("1 builder is broken"));
    // Between fork and exec, a worker's child process has the worker's command line.
    let worker_commands: BTreeSet<_> =
        running_in(&data).into_iter().filter(|line| line.contains("\0worker\0run\0")).collect();
    assert_eq!(worker_commands.len(), 2, "{worker_commands:?}");
    assert!(first.stop(Signal::SIGINT).await.success());

    // This one is stopped in the middle of a step that would never end.
    let cmake = data.join("bin/cmake");
    write(&data, &[("bin/cmake", "#!/bin/sh\n[ \"$1\" = --version ] || exec tail -f \"$0\"\n")]);
    fs::set_permissions(&cmake, fs::Permissions::from_mode(0o755)).unwrap();
    let mut second = command();
    second.env("PATH", format!("{}/bin:{}", data.display(), std::env::var("PATH").unwrap()));
    let mut second = Program::spawn(second);
    let is_held = || running_in(&cmake).iter().any(|line| line.starts_with("tail"));
    eventually("a step", async || is_held().then_some(()).ok_or_else(String::new)).await;
    assert!(second.stop(Signal::SIGTERM).await.success());

    assert_eq!(running_in(&data), [""; 0]);
    assert_eq!(fs::read_to_string(data.join("builders.yaml")).unwrap(), "mine");
    assert!(clone.git(&["log", "-1", "--format=%s"]).starts_with("Revert"));
}

#[test]
fn it_names_every_tool_that_is_missing() {
    let empty = tempfile::tempdir().unwrap();
    let output = demo(ANY_PORT).env("PATH", empty.path()).output().unwrap();

    assert_eq!(output.status.code(), Some(1));
    insta::assert_snapshot!(stderr(&output), @r"
    error: the demo needs these on PATH, and cannot run them: git, a C compiler (cc, gcc or clang), cmake, ninja, lit
    Try: pip install cmake ninja lit
    ");
}

#[test]
#[ignore = "needs git, cc, cmake, ninja and lit"]
fn a_busy_port_is_named_with_a_way_out() {
    let (taken, data) = (TcpListener::bind(ANY_PORT).unwrap(), tempfile::tempdir().unwrap());
    let address = taken.local_addr().unwrap().to_string();
    let output = demo(&address).arg("--data").arg(data.path()).output().unwrap();

    assert_eq!(output.status.code(), Some(1));
    let said = stderr(&output);
    assert!(said.contains(&format!("cannot listen on {address}")), "{said}");
    assert!(said.contains("--listen 127.0.0.1:0"), "{said}");
    assert_eq!(fs::read_dir(data.path()).unwrap().count(), 0);
}
