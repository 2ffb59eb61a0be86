//! Commands, their logs, and what follows from their outcomes.

use std::os::unix::fs::PermissionsExt;

use protocol::{Action, Capability, Command, Ending, OnFailure, Part, Plan, Run, Step, Text};

use crate::support::Host;
use crate::support::plan::*;

fn install(host: &Host, relative: &str, script: &str) {
    host.write(relative, script);
    std::fs::set_permissions(host.path(relative), PermissionsExt::from_mode(0o755)).unwrap();
}

#[tokio::test]
async fn a_log_is_both_streams_in_order_and_byte_for_byte() {
    let script = r"printf 'a\r\n'; printf '\377\000' >&2; cat; printf c";
    let build = Host::new().run(plan([sh(script)])).await;

    assert_eq!(build.steps[0].log, b"a\r\n\xff\0c");
    assert_eq!(build.ending(1), Ending::Exited(0));
}

#[tokio::test]
async fn a_halt_skips_all_but_the_steps_marked_always() {
    let build = Host::new()
        .run(plan([
            Step { on_failure: OnFailure::Continue, ..sh("kill -9 $$") },
            sh("(exit 3); echo unreached"),
            sh("echo unreached"),
            Step { always: true, ..sh("true") },
            sh("echo unreached"),
        ]))
        .await;

    assert_eq!(
        build.summary(),
        "run failed, run failed, run skipped, run passed, run skipped => failed"
    );
    assert_eq!([build.ending(1), build.ending(2)], [Ending::Signalled(9), Ending::Exited(3)]);
    assert!(!build.has_printed("unreached"));
}

#[tokio::test]
async fn warn_forgives_failures_errors_and_sub_steps() {
    let steps = [
        sh("false"),
        step("run", Action::Run(exec(&["no-such-tool"]))),
        annotated("echo '@@@BUILD_STEP a@@@'; echo @@@STEP_FAILURE@@@"),
    ];
    let steps = steps.map(|step| Step { on_failure: OnFailure::Warn, ..step });

    assert_eq!(
        Host::new().run(plan(steps)).await.summary(),
        "run warnings, run warnings, script warnings, a warnings => passed"
    );
}

#[tokio::test]
async fn a_program_that_cannot_run_is_an_error_that_says_why() {
    let host = Host::new();
    host.write("plain", "");
    install(&host, "orphan", "#!/no/such/shell\n");
    for (program, reason) in [
        ("no-such-tool", "the program `no-such-tool` is not on the worker's PATH"),
        ("/no/such/tool", "the program `/no/such/tool` does not exist"),
        ("./plain", "`./plain` is not an executable file"),
        ("./orphan", "cannot run `./orphan`: the interpreter that it names is missing"),
    ] {
        let build = host.run(plan([step("run", Action::Run(exec(&[program])))])).await;

        assert_eq!(build.summary(), "run error => error");
        assert_eq!((build.reason(1), build.log(1)), (reason.into(), String::new()));
    }
}

#[tokio::test]
async fn programs_are_found_from_the_steps_own_folder_and_path() {
    let host = Host::new();
    install(&host, "tools/bin/hello", "#!/bin/sh\necho \"hello $1\"\n");
    let first_of = |programs: [Text; 2]| {
        run(Command::FirstOf { programs: programs.into(), args: vec!["first".into()] })
    };
    let runs = [
        Run { dir: place("tools"), ..exec(&["bin/hello", "a  $b"]) },
        Run {
            env: [("PATH".into(), place("tools/bin").into())].into(),
            ..exec(&["hello", "path"])
        },
        first_of([place("tools/bin/hello").into(), "echo".into()]),
        first_of([place("tools/bin/missing").into(), "echo".into()]),
    ];

    let build = host.run(plan(runs.map(|run| step("run", Action::Run(run))))).await;

    let logs = [1, 2, 3, 4].map(|number| build.log(number));
    assert_eq!(logs, ["hello a  $b\n", "hello path\n", "hello first\n", "first\n"]);
}

#[tokio::test]
async fn a_step_is_given_its_folder_its_variables_and_the_changed_files() {
    let host = Host::new();
    let script = Text(vec![
        Part::Literal(
            r#"echo "$A $B"; cat "$BUILDWRIGHT_CHANGED_FILES"; echo "$PWD"; ls -d "#.into(),
        ),
        Part::Path(place("new/dir")),
    ]);
    let value = Text(vec![Part::Literal("step:".into()), Part::Env("CARGO_PKG_NAME".into())]);
    let env = [("B".into(), value)].into();
    let run = Run { dir: place("new/dir"), env, ..run(Command::Shell(script)) };
    let plan = Plan {
        env: [("A".into(), "plan".into()), ("B".into(), "plan".into())].into(),
        changed_files: vec!["a.c".into(), "b c.h".into()],
        ..plan([step("run", Action::Run(run))])
    };

    let build = host.run(plan).await;

    let dir = host.path("new/dir").display().to_string();
    assert_eq!(build.log(1), format!("plan step:buildwright-worker\na.c\nb c.h\n{dir}\n{dir}\n"));
    assert_eq!(build.workspace.as_deref(), dir.strip_suffix("/new/dir"));
}

#[tokio::test]
async fn a_second_build_of_a_busy_workspace_gets_its_own_copy() {
    let host = Host::new();
    let meet = "touch ../met.$$; until [ $(ls ../met.* | wc -l) = 2 ]; do sleep 0.01; done";

    let (one, other) = tokio::join!(host.run(plan([sh(meet)])), host.run(plan([sh(meet)])));
    let later = host.run(plan([])).await;

    let mut workspaces = [one, other].map(|build| build.workspace.unwrap());
    workspaces.sort();
    assert_eq!(workspaces[1], format!("{}@2", workspaces[0]));
    assert_eq!(later.workspace.unwrap(), workspaces[0]);
}

#[tokio::test]
async fn a_script_becomes_sub_steps_and_its_own_halt_stops_it() {
    let script = "echo preamble; echo '@@@BUILD_STEP a@@@' >&2; echo one; echo '@@@BUILD_STEP b@@@'
                  echo @@@HALT_ON_FAILURE@@@; echo @@@STEP_FAILURE@@@; sleep 100";

    let build = Host::new().run(plan([annotated(script), sh("true")])).await;

    assert_eq!(build.summary(), "script failed, a passed, b failed, run skipped => failed");
    assert_eq!([build.log(1), build.log(2)], ["preamble\n", "@@@BUILD_STEP a@@@\none\n"]);
    assert_eq!([build.ending(1), build.ending(3)], [Ending::Halted, Ending::Halted]);
    let planned: Vec<_> = build.steps.iter().map(|step| step.start.planned).collect();
    assert_eq!(planned, [0, 0, 0, 1]);
}

#[tokio::test]
async fn a_script_cannot_break_the_limits_of_the_plan_or_the_protocol() {
    let script = r#"long=$(printf 'é%.0s' $(seq 900))
        for step in $(seq 9); do echo "@@@BUILD_STEP $long@@@"; done
        for link in $(seq 99); do echo "@@@STEP_LINK@$link@http://x@@@"; echo "@@@STEP_TEXT@$long@@@"; done
        echo the end"#;
    let mut plan = plan([annotated(script), sh("echo last")]);
    (plan.limits.steps, plan.limits.step_log) = (5, 4000);

    let build = Host::new().run(plan).await;

    assert_eq!((build.steps.len(), build.last_log().as_str()), (5, "last\n"));
    assert!(build.steps[3].log.len() <= 4000);
    let log = build.log(4);
    assert!(
        log.starts_with("@@@BUILD_STEP") && log.contains("omitted") && log.ends_with("the end\n")
    );
}

#[tokio::test]
async fn a_plan_that_the_worker_would_misread_runs_nothing() {
    let host = Host::new();
    let too_new = Plan { capabilities: [Capability("warp".into())].into(), ..plan([sh("true")]) };
    let at_the_root = Plan { workspace: place("."), ..plan([sh("true")]) };

    for (plan, reason) in [(too_new, "needs `warp`"), (at_the_root, "cannot be a workspace")] {
        let build = host.run(plan).await;
        assert!(build.steps.is_empty() && build.interruption().contains(reason), "{build:?}");
    }
}
