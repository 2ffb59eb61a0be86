//! All about one build.

use domain::build::{Build, BuildNumber, State, Step, StepFailure};
use domain::config::Config;
use domain::facts::{self, FactChange};
use domain::name::WorkerName;
use domain::plan::{self, Reproduction};
use domain::report;
use protocol::{Archive, BuildId, Facts, Plan};
use serde::Serialize;
use url::Url;
use utoipa::ToSchema;

use super::builds::forge;
use super::{BuildView, Pruned, ReportView};
use crate::store::Db;
use crate::{Coordinator, Error};

#[derive(Debug, Serialize, ToSchema)]
pub struct BuildDetail {
    #[serde(flatten)]
    pub summary: BuildView,
    pub steps: Vec<Step>,
    /// Those of its worker while it ran.
    pub facts: Option<Facts>,
    /// How they differ from those of the builder's last pass, if there was one.
    pub since_last_pass: Option<SinceLastPass>,
    pub failures: Vec<FailureView>,
    pub artifacts: Option<Archive>,
    pub pruned: Pruned,
    /// Those that this build is evidence for.
    pub reports: Vec<ReportView>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct SinceLastPass {
    pub build: BuildId,
    pub number: BuildNumber,
    pub worker: Option<WorkerName>,
    pub changes: Vec<FactChange>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct FailureView {
    #[serde(flatten)]
    pub found: StepFailure,
    /// The forge's page for its file and line.
    #[schema(value_type = Option<String>)]
    pub file_url: Option<Url>,
    /// Lines of shell that show it again, from an empty folder.
    pub commands: Vec<String>,
}

impl BuildDetail {
    fn queued(summary: BuildView) -> Self {
        let (steps, facts, since_last_pass, failures, artifacts, reports) = Default::default();
        let pruned = Pruned { log: false, artifacts: false };
        Self { summary, steps, facts, since_last_pass, failures, artifacts, pruned, reports }
    }
}

impl Coordinator {
    pub async fn build(&self, id: BuildId) -> Result<BuildDetail, Error> {
        // The build is read first, so that all of a finished one is there.
        let summary = self.build_summary(id).await?;
        if summary.build.state == State::Queued {
            return Ok(BuildDetail::queued(summary));
        }
        let (build, config) = (&summary.build, self.config());
        let mut db = self.store.read().await?;
        let (failures, steps) = (db.failures(id).await?, db.steps(id).await?);
        let plan = if failures.is_empty() { None } else { db.plan(id).await? };
        let (artifacts, pruned) = (db.archive(id).await?, Pruned::of(&mut db, id).await?);
        let reports = match (&build.repository, &build.commit) {
            (Some(repository), Some(commit)) if !failures.is_empty() => {
                db.reports_on(repository, commit).await?
            }
            _ => Vec::new(),
        };
        let facts = db.facts_of(id).await?;
        let since_last_pass = since_last_pass(&mut db, build, facts.as_ref()).await?;
        drop(db);

        Ok(BuildDetail {
            failures: failures
                .into_iter()
                .map(|found| failure(&config, build, plan.as_ref(), &steps, found))
                .collect(),
            reports: reports.into_iter().map(|report| self.report_view(&config, report)).collect(),
            artifacts,
            pruned,
            steps,
            facts,
            since_last_pass,
            summary,
        })
    }
}

async fn since_last_pass(
    db: &mut Db,
    build: &Build,
    now: Option<&Facts>,
) -> anyhow::Result<Option<SinceLastPass>> {
    let Some(now) = now else { return Ok(None) };
    let Some(Build { id, number, worker, .. }) = db.last_pass(build).await? else {
        return Ok(None);
    };
    let then = db.facts_of(id).await?;
    Ok(then.map(|then| SinceLastPass {
        build: id,
        number,
        worker,
        changes: facts::changes(&then, now),
    }))
}

fn failure(
    config: &Config,
    build: &Build,
    plan: Option<&Plan>,
    steps: &[Step],
    found: StepFailure,
) -> FailureView {
    let failure = &found.failure;
    let file_url = match (forge(config, build.repository.as_ref()), &build.commit, &failure.file) {
        (Some(forge), Some(commit), Some(file)) if failure.in_checkout => {
            Some(report::file_url(forge, commit, file, failure.line))
        }
        _ => None,
    };
    let step = steps.iter().find(|step| step.number == found.step);
    let reproduction = plan.zip(step).map(|(plan, step)| {
        plan::reproduce(plan, step.planned, plan::narrowest(failure).as_deref())
    });
    let Reproduction { checkout, earlier_stages, commands } = reproduction.unwrap_or_default();
    FailureView { found, file_url, commands: [checkout, earlier_stages, commands].concat() }
}
