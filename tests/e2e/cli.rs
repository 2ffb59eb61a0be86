//! `build`, `watch`, `log`, `cancel`, `status` and `completions`, as people and scripts call them.

use std::process::{Output, Stdio};

use nix::sys::signal::Signal;
use serde_json::Value;
use tokio::io::AsyncReadExt;
use tokio::process::Command;
use tokio::time::timeout;

use crate::support::api::items;
use crate::support::call::{buildwright, stderr, stdout};
use crate::support::farm::{Farm, Site};
use crate::support::program::{PATIENCE, Program};

/// It sets the window's title, clears the screen, and turns the text around.
const HOSTILE: &str = "\x1b]0;owned\x07\x1b[2J\u{9b}2J\u{202e}";

fn client(farm: &Farm, args: &[&str]) -> Command {
    as_client(farm, Program::command(farm.site.dir(), args))
}

fn as_client(farm: &Farm, mut command: Command) -> Command {
    command.env("BUILDWRIGHT_URL", &farm.url).env("BUILDWRIGHT_TOKEN", "operator\r\n");
    command.env("TERM", "xterm").env_remove("CLICOLOR_FORCE");
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    command
}

async fn output(command: &mut Command) -> Output {
    timeout(PATIENCE, command.output()).await.unwrap().unwrap()
}

async fn call(farm: &Farm, args: &[&str]) -> Output {
    output(&mut client(farm, args)).await
}

#[track_caller]
fn json(output: &Output, code: i32) -> Value {
    serde_json::from_str(&stdout(output, code)).unwrap()
}

/// All that a terminal is sent.
async fn in_terminal(farm: &Farm, args: &[&str]) -> String {
    let mut python = Command::new("python3");
    python.args(["-c", "import pty, sys; pty.spawn(sys.argv[1:])"]);
    python.arg(env!("CARGO_BIN_EXE_buildwright")).args(args);
    stdout(&output(&mut as_client(farm, python)).await, 0)
}

#[tokio::test]
#[ignore = "needs git and python3"]
async fn a_failed_build_ends_with_its_cause_and_strangers_never_drive_the_terminal() {
    let site = Site::new();
    let log = format!("{HOSTILE}one\r\nsrc/a.c:3:1: error: {HOSTILE}no such thing\n");
    site.repo.land(&format!("Break {HOSTILE}it"), &[("log", &log)]);
    let yaml = r#"builders:
  c++: {steps: [{name: greet, run: echo hello}, {name: compile, run: "cat log; printf '\\377'; exit 1"}]}
  fine: {steps: {run: seq 200000}}"#;
    let farm = site.serve_with_worker(yaml).await;

    let built = call(&farm, &["build", "c++", "--ref", "main"]).await;
    let (result, progress) = (stdout(&built, 1), stderr(&built));
    assert!(result.starts_with("Compile error in compile, at "), "{result}");
    for wanted in ["error: 2Jno such thing", "Verdict: new.", "To reproduce it", "Build 1 failed"] {
        assert!(result.contains(wanted), "{result}");
    }
    assert!(result.ends_with(&format!("{}builds/1\n", farm.url)), "{result}");
    assert!(progress.contains("✓ passed") && progress.contains("✗ failed"), "{progress}");
    assert!(!(result + &progress).contains(['\x1b', '\r']));

    let bytes = [log.as_bytes(), b"\xff"].concat();
    assert_eq!(call(&farm, &["log", "1", "compile"]).await.stdout, bytes);
    assert_eq!(call(&farm, &["log", "c++", "--failed", "--follow"]).await.stdout, bytes);
    assert!(call(&farm, &["log", "1"]).await.stdout.ends_with(&[b"hello\n", &*bytes].concat()));
    let line = json(&call(&farm, &["log", "1", "greet", "--json"]).await, 0);
    assert_eq!((&line["line"], &line["text"]), (&1.into(), &"hello".into()));
    let build = json(&call(&farm, &["watch", "c++", "--json"]).await, 1);
    assert_eq!(build["subject"], farm.build(1).await["subject"]);

    let calls: [&[_]; 5] = [
        &["build", "c++"],
        &["log", "1"],
        &["log", "1", "--json"],
        &["status"],
        &["status", "1", "--json"],
    ];
    for args in calls {
        let sent = in_terminal(&farm, args).await;
        assert!(sent.contains("no such thing"), "{args:?}: {sent}");
        for order in ["\x1b]", "\x1b[2J", "\x07", "\u{9b}", "\u{202e}"] {
            assert!(!sent.contains(order), "{args:?}: {sent:?}");
        }
    }

    // A reader that has gone changes no exit code, and is no error.
    let calls: [(&[_], _); 5] = [
        (&["build", "fine", "--ref", "", "--worker", ""], 0),
        (&["log", "fine"], 0),
        (&["watch", "1"], 1),
        (&["status"], 0),
        (&["completions", "bash"], 0),
    ];
    for (args, code) in calls {
        let mut command = client(&farm, args);
        let child = command.stdout(std::io::pipe().unwrap().1).spawn().unwrap();
        let closed = child.wait_with_output().await.unwrap();
        stdout(&closed, code);
        assert!(!stderr(&closed).contains("error"), "{args:?}: {}", stderr(&closed));
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn watch_and_log_follow_a_build_through_a_restart_and_into_its_retry() {
    let site = Site::new();
    let tried = site.dir().join("tried").display().to_string();
    let yaml = format!(
        "workers: {{w: {{token_sha256: $TOKEN(w)}}}}
builders:
  b:
    steps:
      - name: work
        run: |
          if [ -e {tried} ]; then echo again; exit; fi
          touch {tried}; echo before; $GATE
          echo 'cp: error writing x: No space left on device'; exit 1"
    );
    let mut farm = site.serve(&yaml).await;
    let _worker = farm.worker("w").await;
    assert_eq!(stdout(&call(&farm, &["build", "b", "--no-wait"]).await, 0), "1\n");
    let mut watch = Program::spawn(client(&farm, &["watch", "1"]));
    let mut interrupted = Program::spawn(client(&farm, &["watch", "1"]));
    let mut log = client(&farm, &["log", "1", "work", "--follow"]).spawn().unwrap();
    let mut first = [0; 7];
    timeout(PATIENCE, log.stdout.as_mut().unwrap().read_exact(&mut first)).await.unwrap().unwrap();
    assert_eq!(&first, b"before\n");
    watch.says("running").await;
    interrupted.says("running").await;
    assert_eq!(interrupted.stop(Signal::SIGINT).await.code(), Some(130));

    farm.stop_coordinator(Signal::SIGKILL).await;
    watch.says("Waiting for the coordinator").await;
    assert!(stderr(&call(&farm, &["status"]).await).contains("cannot reach"));
    assert_eq!(stdout(&call(&farm, &["watch", "1"]).await, 4), "");
    farm.site.gate.open(1);
    farm.resume_coordinator().await;

    watch.says("Build 1 ended in an error").await;
    watch.says("Build 2: b #2").await;
    assert_eq!(watch.exit().await.code(), Some(0));
    let rest = timeout(PATIENCE, log.wait_with_output()).await.unwrap().unwrap();
    assert_eq!(stdout(&rest, 0), "cp: error writing x: No space left on device\nagain\n");
    assert!(stdout(&call(&farm, &["status", "1"]).await, 3).contains("Verdict: the machine"));
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_script_can_tell_each_ending_by_its_exit_code_on_a_farm_that_is_closed_to_strangers() {
    let yaml = "server: {read: signed_in}
builders:
  slow: {steps: {run: $GATE}}
  gpu: {needs: {gpus: 64}, steps: {run: exit}}";
    let farm = Site::new().serve_with_worker(yaml).await;
    let slow = Program::spawn(client(&farm, &["build", "slow"]));
    slow.says("running").await;
    assert_eq!(json(&call(&farm, &["build", "gpu", "--no-wait", "--json"]).await, 0)["id"], 2);

    let status = json(&call(&farm, &["status", "--json"]).await, 0);
    assert_eq!([&status["running"][0]["id"], &status["queued"][0]["id"]], [1, 2]);
    assert_eq!(items(&status["builders"]).len(), 2);
    let why = status["queued"][0]["waiting_for"].as_str().unwrap();
    assert!(stdout(&call(&farm, &["status"]).await, 0).contains(&format!("gpu  build 2: {why}")));
    assert!(stdout(&call(&farm, &["status", "gpu"]).await, 5).contains(why));

    assert!(stdout(&call(&farm, &["cancel", "1"]).await, 0).contains("Build 1 was cancelled"));
    assert_eq!({ slow }.exit().await.code(), Some(3));
    let refusals: [(&[_], _, _, _); 9] = [
        (&["cancel", "1"], "operator", 1, "already finished"),
        (&["cancel", "2"], "viewer", 2, "viewer"),
        (&["status"], "", 2, "BUILDWRIGHT_TOKEN"),
        (&["status"], "guess", 2, "unknown"),
        (&["watch", "99"], "viewer", 2, "no build 99"),
        (&["watch", "../x"], "viewer", 2, "no builder's name"),
        (&["log", "1", "nope"], "viewer", 2, "checkout"),
        (&["build", "slow", "--ref", "nope"], "operator", 2, "no branch, tag or commit"),
        (&["status", "--url", "localhost:8010"], "viewer", 2, "http://"),
    ];
    for (args, token, code, cause) in refusals {
        let refused = output(client(&farm, args).env("BUILDWRIGHT_TOKEN", token)).await;
        assert_eq!(stdout(&refused, code), "", "{args:?}");
        assert!(stderr(&refused).contains(cause), "{args:?}: {}", stderr(&refused));
    }
}

#[test]
fn every_usual_shell_completes_commands_and_their_flags() {
    for shell in ["bash", "zsh", "fish", "PowerShell", "elvish"] {
        let script = stdout(&buildwright(".", &["completions", shell]), 0);
        assert!(script.contains("watch") && script.contains("no-wait"), "{shell}");
    }
    assert_eq!(stdout(&buildwright(".", &["completions", "csh"]), 2), "");
}
