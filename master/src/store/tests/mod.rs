//! What the store's tests share: both engines, and rows to fill them with.

use diagnose::{Failure, Kind, Signature};
use domain::build::{Build, Cause, Step};
use domain::name::{RepositoryName, WorkerName};
use jiff::Timestamp;
use protocol::{CommitHash, Plan, PlanLimits, StepNumber, StepOutcome};

use super::*;

/// Makes two tests of each function, which is given an empty store.
macro_rules! on_both_engines {
    ($($test:ident),+ $(,)?) => {
        mod sqlite {
            $(#[tokio::test(flavor = "multi_thread")]
            async fn $test() {
                let dir = tempfile::tempdir().unwrap();
                super::$test(super::Store::sqlite(&dir.path().join("db")).await.unwrap()).await;
            })+
        }

        mod postgres {
            $(#[tokio::test(flavor = "multi_thread")]
            #[ignore = "needs PostgreSQL"]
            async fn $test() {
                super::$test(super::new_postgres_store().await).await;
            })+
        }
    };
}

mod builds;
mod intake;
mod pruning;
mod transactions;
mod triage;

async fn new_postgres_store() -> Store {
    let server =
        std::env::var("BUILDWRIGHT_TEST_POSTGRES").expect("scripts/test --all starts PostgreSQL");
    let mut url: url::Url = server.parse().unwrap();
    let name = format!("store_{}_{}", std::process::id(), Timestamp::now().as_nanosecond());
    let create = sqlx::raw_sql(sqlx::AssertSqlSafe(format!("CREATE DATABASE {name}")));
    create.execute(&sqlx::PgPool::connect(&server).await.unwrap()).await.unwrap();
    url.set_path(&name);
    Store::postgres(url.as_str()).await.unwrap()
}

const NOW: Timestamp = Timestamp::constant(1_800_000_000, 5_000_000);

fn hash(number: u8) -> CommitHash {
    format!("{number:02x}").repeat(20).parse().unwrap()
}

fn llvm() -> RepositoryName {
    "llvm".parse().unwrap()
}

fn push(builder: &str, commit: u8) -> NewBuild {
    NewBuild {
        builder: builder.parse().unwrap(),
        repository: Some(llvm()),
        branch: Some("main".into()),
        commit: Some(hash(commit)),
        base_commit: None,
        changes_since: None,
        pull_request: None,
        head: None,
        landed: true,
        cause: Cause::Push,
        probe: None,
        incident: None,
        requested_worker: None,
        clean: false,
        tag: None,
        retry_of: None,
    }
}

async fn queue(tx: &mut Tx, build: &NewBuild) -> Build {
    let id = tx.enqueue(build, NOW).await.unwrap();
    tx.build(id).await.unwrap().unwrap()
}

async fn start(tx: &mut Tx, build: &Build) -> bool {
    let plan = Plan {
        build: build.id,
        workspace: "w".parse().unwrap(),
        recipe: "r".into(),
        capabilities: Default::default(),
        env: Default::default(),
        changed_files: Vec::new(),
        timeout: None,
        limits: PlanLimits { step_log: 1, steps: 1 },
        rerun: false,
        disposable: false,
        steps: Vec::new(),
        withheld: Default::default(),
        secrets: Default::default(),
    };
    tx.start(
        &Start {
            build,
            worker: &WorkerName::local(),
            gpus: &[protocol::Gpu::default()],
            plan: &plan,
            basis: &domain::plan::Basis::new(
                &Default::default(),
                &domain::plan::Job::new(build.cause),
            ),
            extra_commits: &[hash(99)],
        },
        NOW,
    )
    .await
    .unwrap()
}

fn step(name: &str, outcome: Option<StepOutcome>) -> Step {
    Step {
        number: StepNumber(1),
        planned: 0,
        parent: None,
        stage: None,
        name: name.into(),
        command: None,
        outcome,
        exit_code: None,
        role: Default::default(),
        built_in: false,
        counts: None,
        coverage: Default::default(),
        flaky: Vec::new(),
        notes: Vec::new(),
        links: Vec::new(),
        started_at: NOW,
        finished_at: None,
    }
}

fn failure() -> Failure {
    Failure {
        kind: Kind::Test,
        subject: Some("a :: c".into()),
        file: None,
        line: Some(u32::MAX),
        in_checkout: true,
        message: "m".into(),
        excerpt: "nul \0".into(),
        signature: Signature { key: "k".into(), weak: true },
        causes: vec!["m".into(), "a.c | second cause".into()],
        log_line: Some(5_000_000_000),
        reproduce: None,
    }
}
