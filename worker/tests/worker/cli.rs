//! The commands, as a host's owner uses them.

use std::os::unix::fs::PermissionsExt;
use std::process::Output;

use protocol::{Facts, TokenHash};

use crate::support::coordinator::{Coordinator, Link, TOKEN, program};
use crate::support::{Host, patiently, write, write_script};

async fn call(host: &Host, args: &[&str]) -> Output {
    patiently(program().args(args).arg("--dir").arg(&host.dir).output()).await.unwrap()
}

#[track_caller]
fn assert_refused(output: &Output, code: i32, reason: &str) {
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(code) && said.contains(reason), "{output:?}");
}

#[tokio::test]
async fn init_makes_one_private_token_and_then_run_needs_only_the_folder() {
    let (host, coordinator) = (Host::new(), Coordinator::new().await);
    let first = call(&host, &["init", "--coordinator", "http://127.0.0.1:1", "--name", "w1"]).await;
    let url = format!("{}/", coordinator.url);
    let again = call(&host, &["init", "--coordinator", &url, "--name", "w1"]).await;

    let file = host.dir.join(".buildwright/token");
    let token = std::fs::read_to_string(&file).unwrap();
    let entry = format!("workers:\n  w1:\n    token_sha256: {}\n", TokenHash::of(token.trim()));
    assert_eq!([first.stdout, again.stdout], [entry.as_bytes(); 2]);
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    let _worker = program().args(["run", "--dir"]).arg(&host.dir).spawn().unwrap();
    let _link = Link::open(coordinator.stream().await, token.trim()).await;
    assert_refused(&call(&host, &["run"]).await, 1, "another worker is running in");
}

#[tokio::test]
async fn a_token_file_is_trimmed_and_wins_over_the_environment() {
    let (host, coordinator) = (Host::new(), Coordinator::new().await);
    let file = host.dir.join("secret.txt");
    write(&file, &format!("\u{feff}{TOKEN} 2\r\n\r\n"));

    let _worker = coordinator.worker(&host).arg("--token-file").arg(&file).spawn().unwrap();

    let link = Link::open(coordinator.stream().await, &format!("{TOKEN} 2")).await;
    assert_eq!(link.hello.facts.os, "linux");
}

#[tokio::test]
async fn a_wrong_token_ends_a_new_worker_but_other_refusals_do_not() {
    let (host, coordinator) = (Host::new(), Coordinator::new().await);
    let worker = coordinator.worker(&host).spawn().unwrap();

    coordinator.refuse(503, "still starting").await;
    coordinator.refuse(401, "no worker has this token").await;

    let output = patiently(worker.wait_with_output()).await.unwrap();
    assert_refused(&output, 1, "still starting (503 Service Unavailable); will keep trying");
    assert_refused(&output, 1, "refused the token of the worker `w1`: no worker has this token");
}

#[tokio::test]
async fn a_wrong_call_exits_2_and_names_the_cause() {
    let host = Host::new();
    let named = ["run", "--coordinator", "http://127.0.0.1:1", "--name", "w1"];
    for (args, reason) in [
        (&["run"][..], "has no coordinator: run `buildwright-worker init` first"),
        (&named, "has no token"),
        (&["run", "--wrapper", "jail --now"], "there is no program `jail`"),
        (&["run", "--wrapper", "/bin/sh 'a"], "a quote is not closed"),
        (&["run", "--disk-reserve", "lots"], "give a size, such as 20GB"),
        (&["service"], "has no worker: run `buildwright-worker init` first"),
        (&[&named[..], &["--token-file", "/dev/null"]].concat(), "the token is empty"),
        (&[&named[..], &["--token-file", "/dev/zero"]].concat(), "longer than 4096 bytes"),
        (&["init", "--coordinator", "localhost:8010", "--name", "w1"], "starting with http://"),
        (&["init", "--coordinator", "http://127.0.0.1:1", "--name", "a/b"], "a name starts with"),
    ] {
        assert_refused(&call(&host, args).await, 2, reason);
    }
    assert!(!host.dir.exists());
}

#[tokio::test]
async fn facts_name_the_tools_that_work() {
    let tools = tempfile::tempdir().unwrap();
    for (name, script) in [("cmake", "echo cmake version 3.31.6"), ("ninja", "echo 1.2; exit 1")] {
        write_script(&tools.path().join(name), script);
    }

    let output = program().args(["facts", "--json"]).env("PATH", tools.path()).output().await;

    let facts: Facts = serde_json::from_slice(&output.unwrap().stdout).unwrap();
    assert_eq!(facts.tools, [("cmake".into(), "3.31.6".into())].into());
    assert!(facts.memory > 0 && facts.disk > 0 && !facts.kernel.is_empty(), "{facts:?}");
}

#[tokio::test]
async fn a_service_has_absolute_paths_that_systemd_takes_as_they_are() {
    let host = Host::new();
    std::fs::create_dir_all(&host.dir).unwrap();
    let call = async |args: &[&str]| {
        let mut command = program();
        command.args(args).args(["--dir", "100%"]).env("PATH", "/my tools:/bin");
        String::from_utf8(command.current_dir(&host.dir).output().await.unwrap().stdout).unwrap()
    };
    call(&["init", "--coordinator", "http://127.0.0.1:1", "--name", "w1"]).await;

    let unit = call(&["service", "--disk-reserve", "2GB", "--wrapper", "env 'A=b c'"]).await;

    let scratch = host.dir.parent().unwrap().display();
    let dir = format!(r#""{scratch}/it's a \"$$worker\"/100%%""#);
    let run = format!(r#" run --dir {dir} "--wrapper=/bin/env 'A=b c'" --disk-reserve=2000000000"#);
    assert!(
        unit.lines().any(|line| line.starts_with("ExecStart=") && line.ends_with(&run)),
        "{unit}"
    );
    assert!(unit.contains("\nEnvironment=\"PATH=/my tools:/bin\"\n"), "{unit}");
}

#[tokio::test]
async fn a_shell_completes_its_commands_and_their_flags() {
    let output = patiently(program().args(["completions", "Bash"]).output()).await.unwrap();
    let script = String::from_utf8(output.stdout).unwrap();
    assert!(script.contains("buildwright-worker") && script.contains("--token-file"), "{script}");
}
