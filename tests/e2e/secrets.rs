//! Secrets in builds of branches.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::support::api::text;
use crate::support::farm::Site;
use crate::support::program::Program;

const VALUE: &str = "hunter2-and-more";

/// The files below `dir` that hold the secret as it is.
fn leaks(dir: &Path) -> String {
    let found = Command::new("grep").args(["-rlF", VALUE]).current_dir(dir).output().unwrap();
    String::from_utf8(found.stdout).unwrap()
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_secret_reaches_its_step_and_is_kept_and_shown_nowhere() {
    let site = Site::new();
    let yaml = "
        workers: {w: {token_sha256: $TOKEN(w)}}
        builders:
          b:
            probes: false
            steps:
              - {name: without, run: 'echo ${KEY-unset}'}
              - name: with
                secrets: {KEY: {file: key}}
                run: 'echo ${#KEY}; echo \"a.c:1:1: error: bad key $KEY\"; false'";
    let farm = site.serve(yaml).await;
    farm.coordinator.says("a secret is missing: the file ").await;
    let _worker = farm.worker("w").await;

    let build = farm.finished(farm.start("b").await).await;
    let reason = text(&build["reason"]);
    assert_eq!(build["outcome"], "error");
    assert!(reason.starts_with("It needs the secret KEY, but the file "), "{reason}");

    fs::write(farm.site.dir().join("key"), format!("\u{feff}{VALUE}\r\n")).unwrap();
    let build = farm.finished(farm.start("b").await).await;
    assert_eq!(farm.log_text(&build, "without").await, "unset\n");
    assert_eq!(farm.log_text(&build, "with").await, "16\na.c:1:1: error: bad key ***\n");
    assert_eq!(farm.commits_of("b").await.len(), 2, "an unreadable secret is not retried");
    let page = farm.page(&format!("builds/{}", build["id"])).await.1;
    assert!(page.contains("bad key ***") && !page.contains(VALUE));
    assert!(!build.to_string().contains(VALUE));
    assert_eq!(leaks(farm.site.dir()), "key\n");

    for (args, shown) in [
        (&["plan", "b"][..], "given the secret KEY"),
        (&["run", "b", "--dir", "run", "--source", "workers"], "bad key ***"),
    ] {
        let output = Program::command(farm.site.dir(), args).output().await.unwrap();
        let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(printed.contains(shown) && !printed.contains(VALUE), "{printed}");
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn the_local_workers_steps_inherit_no_variable_that_holds_a_secret() {
    let mut site = Site::new();
    site.env.push(("VAULT", VALUE));
    let nosy = "nosy: {steps: {run: 'echo ${VAULT+set}'}}";
    let farm = site.serve_with_worker(&format!("builders: {{{nosy}}}")).await;
    let log =
        async |builder| farm.log_text(&farm.finished(farm.start(builder).await).await, "run").await;
    assert_eq!(log("nosy").await, "set\n");

    let owner = "owner: {secrets: {KEY: {env: VAULT}}, steps: {run: 'echo $KEY ${VAULT+set}'}}";
    farm.reconfigure(&format!("builders: {{{nosy}, {owner}}}")).await;
    assert_eq!([log("nosy").await, log("owner").await], ["\n", "***\n"]);
}
