//! Secrets reach the steps that ask for them, and nothing that the worker tells.

use protocol::{Action, Command, Part, Plan, Run, SecretId, SecretValue, Step, Text};

use crate::support::Host;
use crate::support::plan::*;

const VALUE: &str = "p@ss<word>\nsecond-line";

fn given(variable: &str, run: Run) -> Step {
    step("given", Action::Run(Run { secrets: [(variable.into(), SecretId(0))].into(), ..run }))
}

fn with_value(plan: Plan) -> Plan {
    Plan { secrets: [(SecretId(0), SecretValue(VALUE.into()))].into(), ..plan }
}

#[tokio::test]
async fn a_secret_reaches_only_its_steps_and_shows_in_no_log_result_or_error() {
    let host = Host::new();
    let write =
        r#"printf %s "$KEY" | tee kept; echo; echo 'p@ss&lt;word&gt; p@ss' | tr -d '\n' > r.xml"#;
    let as_program = run(Command::Exec(vec![Text(vec![Part::Env("KEY".into())])]));
    let steps = [
        given("KEY", Run { results: vec!["r.xml".into()], ..shell(write) }),
        sh("echo ${KEY-unset}; sed 's/^/> /' kept; printf ' p@ss'"),
        given("KEY", as_program),
    ];

    let build = host.run(with_value(plan(steps))).await;

    assert_eq!(host.read("kept"), VALUE);
    assert_eq!(build.log(1), "***\n");
    assert_eq!(build.steps[0].files, [b"*** p@ss"]);
    assert_eq!(build.log(2), "unset\n> ***\n> *** p@ss");
    assert_eq!(build.reason(3), "the program `***` is not on the worker's PATH");
}

#[tokio::test]
async fn a_secret_shows_in_no_part_of_a_directive() {
    let script = r#"one=$(echo "$KEY" | head -1)
        echo "@@@BUILD_STEP use $one@@@"
        echo "@@@STEP_TEXT@said $one@@@"
        echo "@@@STEP_LINK@$one@http://localhost/?$one@@@""#;
    let steps = [given("KEY", Run { annotated: true, ..shell(script) })];

    let build = Host::new().run(with_value(plan(steps))).await;

    assert!(build.summary().contains("use *** passed"), "{}", build.summary());
    let end = build.steps[1].end.as_ref().unwrap();
    assert_eq!(end.text, "said ***");
    assert_eq!([&end.links[0].label, &end.links[0].url], ["***", "http://localhost/?***"]);
}

#[tokio::test]
async fn without_its_value_a_secret_is_unset_whatever_the_worker_or_an_export_has() {
    let inherited = "CARGO_MANIFEST_DIR";
    let show = format!("echo ${{{inherited}+set}}");
    let export = Run { export_env: true, ..shell(&format!("echo {inherited}=exported")) };
    let steps = [sh(&show), step("export", Action::Run(export)), given(inherited, shell(&show))];

    let open = Host::new().run(plan(steps.clone())).await;
    let closed = Host::new().run(Plan { withheld: [inherited.into()].into(), ..plan(steps) }).await;

    assert_eq!([open.log(1), open.log(3)], ["set\n", "\n"]);
    assert_eq!([closed.log(1), closed.log(3)], ["\n", "\n"]);
}
