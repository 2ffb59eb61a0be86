//! Short ways to write a plan.

use protocol::{
    Action, BuildId, Checkout, Clean, CleanWhen, Command, OnFailure, Origin, Plan, PlanLimits, Run,
    Step, Submodules, Text, WorkspacePath,
};

use super::PATIENCE;

pub const WORKSPACE: &str = "builder";
pub const UNTIL_GO: &str = "until [ -e go ]; do sleep 0.01; done";

pub fn place(path: &str) -> WorkspacePath {
    path.parse().unwrap()
}

pub fn plan(steps: impl IntoIterator<Item = Step>) -> Plan {
    Plan {
        build: BuildId(1),
        workspace: place(WORKSPACE),
        recipe: "first".into(),
        capabilities: Default::default(),
        env: Default::default(),
        changed_files: Vec::new(),
        timeout: None,
        limits: PlanLimits { step_log: 1 << 30, steps: 100 },
        rerun: false,
        disposable: false,
        steps: steps.into_iter().collect(),
        withheld: Default::default(),
        secrets: Default::default(),
    }
}

pub fn step(name: &str, action: Action) -> Step {
    Step {
        stage: None,
        name: name.into(),
        action,
        on_failure: OnFailure::Halt,
        always: false,
        timeout: None,
        idle_timeout: PATIENCE * 2,
    }
}

pub fn run(command: Command) -> Run {
    Run {
        kind: Default::default(),
        command,
        shell: Default::default(),
        dir: place("."),
        env: Default::default(),
        annotated: false,
        results: Vec::new(),
        lit_results: false,
        export_env: false,
        secrets: Default::default(),
        shortcut: None,
        watched: Vec::new(),
    }
}

pub fn shell(script: &str) -> Run {
    run(Command::Shell(script.into()))
}

pub fn sh(script: &str) -> Step {
    step("run", Action::Run(shell(script)))
}

pub fn exec(words: &[&str]) -> Run {
    run(Command::Exec(words.iter().copied().map(Text::from).collect()))
}

pub fn annotated(script: &str) -> Step {
    step("script", Action::Run(Run { annotated: true, ..shell(script) }))
}

pub fn checkout_into(dir: &str, origin: Origin) -> Step {
    step(
        "checkout",
        Action::Checkout(Checkout {
            dir: place(dir),
            origin,
            repository: None,
            merge: None,
            revert: Vec::new(),
        }),
    )
}

pub fn git(url: &str, revision: &str) -> Origin {
    Origin::Git { url: url.into(), revision: revision.into(), submodules: Submodules::None }
}

pub fn checkout(url: &str, revision: &str) -> Step {
    checkout_into("src", git(url, revision))
}

pub fn with_submodules(url: &str, revision: &str) -> Step {
    let (url, revision) = (url.into(), revision.into());
    checkout_into("src", Origin::Git { url, revision, submodules: Submodules::Recursive })
}

pub fn clean(when: CleanWhen, dir: &str) -> Step {
    step(
        "clean",
        Action::Clean(Clean {
            when,
            dirs: vec![place(dir)],
            checkouts: true,
            nested_checkouts: Vec::new(),
        }),
    )
}

pub fn stale() -> CleanWhen {
    CleanWhen::Stale { globs: vec!["**/CMakeLists.txt".into(), "**/*.cmake".into()] }
}
