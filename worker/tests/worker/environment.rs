//! What a step's command is given, and what it runs under.

use buildwright_worker::Daemon;
use protocol::{Action, Command, OnFailure, Part, Run, Step, Text, ToWorker};
use tokio_util::sync::CancellationToken;

use crate::support::coordinator::{Coordinator, Store, TOKEN};
use crate::support::plan::*;
use crate::support::{Host, write_script};

fn exporting(script: &str) -> Step {
    step("export", Action::Run(Run { export_env: true, ..shell(script) }))
}

fn variable(name: &str) -> Text {
    Text(vec![Part::Env(name.into())])
}

#[tokio::test]
async fn exports_reach_later_commands_but_yield_to_the_recipe() {
    let host = Host::new();
    write_script(&host.path("bin/tool"), "echo \"$1 $A $B $C [$FAILED]\"");
    let export = r#"echo "PATH=$PWD/bin:$PATH"; printf "export TARGETS='a b'\r\nA=1\nB=1\nC=1""#;
    let failing = Step { on_failure: OnFailure::Continue, ..exporting("echo FAILED=1; false") };
    let mut tool = run(Command::Exec(vec!["tool".into(), variable("TARGETS")]));
    tool.env.insert("C".into(), "step".into());
    let mut plan = plan([exporting(export), failing, step("tool", Action::Run(tool))]);
    plan.env.insert("B".into(), "plan".into());

    assert_eq!(host.run(plan).await.log(3), "a b 1 plan step []\n");
}

#[tokio::test]
async fn a_withheld_variable_reaches_only_a_step_that_is_given_it() {
    let (host, coordinator, mut store) = (Host::new(), Coordinator::new().await, Store::default());
    let name = "CARGO_MANIFEST_DIR";
    assert!(std::env::var_os(name).is_some());
    let mut daemon =
        Daemon::new(coordinator.url.parse().unwrap(), "w1".into(), TOKEN.into(), host.dir.clone());
    daemon.withheld = vec![name.into()];
    tokio::spawn(daemon.run(CancellationToken::new()));
    let mut link = coordinator.accept().await;
    let echo = |given: &str, value: Text| {
        let env = [(given.into(), value)].into();
        step("echo", Action::Run(Run { env, ..shell(&format!("echo [${name}] [$COPY]")) }))
    };

    link.start(1, plan([echo("COPY", variable(name)), echo(name, "given".into())])).await;
    link.serve_until(&mut store, |store| store.has_finished(1)).await;

    assert_eq!([store.record(1).log(1), store.record(1).log(2)], ["[] []\n", "[given] []\n"]);
}

#[tokio::test]
async fn a_wrapper_gets_every_command_and_no_step_s_variables_steer_it() {
    let (host, coordinator, mut store) = (Host::new(), Coordinator::new().await, Store::default());
    // Like a container, it passes on one variable and starts elsewhere.
    let wrapper = r#"echo "$1 [$COLOUR] $CUDA_VISIBLE_DEVICES $BUILDWRIGHT_WORKSPACE"; shift; cd /
        exec /usr/bin/env -i BUILDWRIGHT_SETUP="$BUILDWRIGHT_SETUP" "$@""#;
    write_script(&host.dir.join("bin/jail"), wrapper);
    let mut worker = coordinator.worker(&host);
    let _worker = worker
        .args(["--wrapper", "jail 'in jail'"])
        .env("PATH", host.dir.join("bin"))
        .spawn()
        .unwrap();
    let mut link = coordinator.accept().await;
    let script = r#"echo "$COLOUR $CUDA_VISIBLE_DEVICES $CUDA_DEVICE_ORDER"; exit 3"#;
    let steps =
        [step("pwd", Action::Run(Run { dir: place("build"), ..exec(&["pwd"]) })), sh(script)];
    let mut plan = plan(steps);
    let env =
        [("COLOUR", "it's $red"), ("CUDA_VISIBLE_DEVICES", "1"), ("BUILDWRIGHT_WORKSPACE", "/")];
    plan.env.extend(env.map(|(name, value)| (name.into(), value.into())));

    link.start(1, plan).await;
    link.send(ToWorker::CheckHealth { command: Command::Shell("exit 1".into()) }).await;
    link.serve_until(&mut store, |store| store.has_finished(1) && !store.health.is_empty()).await;

    let (record, workspace) = (store.record(1), host.dir.join(WORKSPACE));
    let workspace = workspace.display();
    assert_eq!(record.log(1), format!("in jail [] 1 {workspace}\n{workspace}/build\n"));
    assert_eq!(record.log(2), format!("in jail [] 1 {workspace}\nit's $red 1 PCI_BUS_ID\n"));
    assert_eq!(record.ending(2).exit_code(), Some(3));
    assert!(store.health[0].as_ref().unwrap().contains("in jail"));
}
