//! The flakiest tests, and the history of each.

use domain::build::{Build, State, StepFailure, Verdict};
use domain::flakiness::Flakiness;
use domain::incident::IncidentId;
use domain::name::BuilderName;
use domain::probe::{Showing, test_name};
use domain::verdict::Evidence;
use indexmap::IndexMap;
use protocol::{BuildId, StepNumber};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{BuildView, Page, check_limit};
use crate::store::{Db, Flakes};
use crate::{Coordinator, Error};

/// Flake rates are taken over this many of the latest builds, of all builders together.
pub const RATED_BUILDS: u32 = 50_000;
/// Builds on a page of a history. Each is compared with its reruns, which is why they are few.
const HISTORY: u32 = 25;
const RERUNS: usize = 10;

#[derive(Debug, Serialize, ToSchema)]
pub struct TestView {
    pub name: String,
    /// Over `builders` together.
    #[serde(flatten)]
    pub flakiness: Flakiness,
    /// Those on which it has flaked, the one with the most flakes first.
    pub builders: Vec<BuilderFlakes>,
    pub last_flake: Option<BuildId>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct BuilderFlakes {
    pub name: BuilderName,
    #[serde(flatten)]
    pub flakiness: Flakiness,
}

#[derive(Debug, Default, Deserialize, utoipa::IntoParams)]
#[serde(default)]
pub struct TestQuery {
    #[param(required = true, min_length = 1)]
    pub name: String,
    pub cursor: Option<i64>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct TestHistory {
    #[serde(flatten)]
    pub summary: TestView,
    /// The builds in which it failed or took several tries, newest first. None is a probe.
    pub history: Vec<TestRun>,
    pub next: Option<i64>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct TestRun {
    pub build: BuildView,
    pub step: StepNumber,
    /// Absent if it passed on its runner's own retry.
    pub failure: Option<TestFailure>,
    /// The later builds of the same source that ran it, oldest first.
    pub reruns: Vec<Rerun>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct TestFailure {
    pub message: String,
    pub log_line: Option<u64>,
    pub verdict: Verdict,
    pub evidence: Option<Evidence>,
    pub incident: Option<IncidentId>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Rerun {
    pub build: BuildId,
    pub passed: bool,
}

impl Coordinator {
    /// The one most surely flaky comes first.
    pub async fn flakiest_tests(&self, limit: Option<u32>) -> Result<Vec<TestView>, Error> {
        let limit = check_limit(limit)? as usize;
        let mut tests = rated(&mut self.store.read().await?, None).await?;
        tests.sort_by(|a, b| b.flakiness.at_least().total_cmp(&a.flakiness.at_least()));
        tests.truncate(limit);
        Ok(tests)
    }

    pub async fn test_history(&self, query: &TestQuery) -> Result<TestHistory, Error> {
        let name = &query.name;
        if name.is_empty() {
            return Err(Error::Invalid("Give the test's full name as `name`.".to_owned()));
        }
        let mut db = self.store.read().await?;
        let before = BuildId(query.cursor.unwrap_or(i64::MAX));
        let builds = db.builds_with_test(name, before, HISTORY + 1).await?;
        if builds.is_empty() && db.builds_with_test(name, BuildId(i64::MAX), 1).await?.is_empty() {
            return Err(Error::NotFound(format!(
                "No test `{name}` has failed or flaked, and passes are not kept. A search finds it by a part of its name."
            )));
        }
        let Page { items, next } = Page::new(builds, HISTORY, |build| build.0);
        let mut history = Vec::new();
        for build in self.views_of(&mut db, &items).await? {
            history.extend(test_run(&mut db, name, build).await?);
        }
        let summary = rated(&mut db, Some(name)).await?.pop();
        Ok(TestHistory { summary: summary.unwrap_or_else(|| TestView::new(name)), history, next })
    }
}

impl TestView {
    fn new(name: &str) -> Self {
        let flakiness = Flakiness::default();
        Self { name: name.to_owned(), flakiness, builders: Vec::new(), last_flake: None }
    }
}

async fn rated(db: &mut Db, only: Option<&str>) -> anyhow::Result<Vec<TestView>> {
    let after = db.before_last_builds(RATED_BUILDS).await?;
    let flakes = db.flakes(after, only).await?;
    let counts = db.build_counts(&flakes.iter().map(|it| &it.builder).collect(), after).await?;
    let mut tests = IndexMap::new();
    for Flakes { test, builder, builds, last } in flakes {
        let flakiness = Flakiness::new(builds, counts.get(&builder).copied().unwrap_or_default());
        let view = tests.entry(test).or_insert_with_key(|name: &String| TestView::new(name));
        view.flakiness = view.flakiness.plus(flakiness);
        view.last_flake = view.last_flake.max(Some(last));
        view.builders.push(BuilderFlakes { name: builder, flakiness });
    }
    Ok(tests.into_values().collect())
}

async fn test_run(db: &mut Db, name: &str, build: BuildView) -> anyhow::Result<Option<TestRun>> {
    let failures = db.failures(build.build.id).await?;
    let Some(found) = failures.iter().find(|it| test_name(&it.failure) == Some(name)) else {
        let steps = db.steps(build.build.id).await?;
        let step = steps.iter().find(|step| step.flaky.iter().any(|test| test == name));
        return Ok(step.map(|step| TestRun {
            build,
            step: step.number,
            failure: None,
            reruns: Vec::new(),
        }));
    };
    let failure = TestFailure {
        message: found.failure.message.clone(),
        log_line: found.failure.log_line,
        verdict: found.verdict,
        evidence: found.evidence.clone(),
        incident: found.incident,
    };
    let reruns = reruns(db, &build.build, found).await?;
    Ok(Some(TestRun { build, step: found.step, failure: Some(failure), reruns }))
}

async fn reruns(db: &mut Db, first: &Build, found: &StepFailure) -> anyhow::Result<Vec<Rerun>> {
    let mut reruns = Vec::new();
    let Some(commit) = &first.commit else { return Ok(reruns) };
    let mut later = db.builds_of_source(first, commit, first.base_commit.as_ref()).await?;
    later.retain(|build| build.id > first.id && build.state == State::Finished);
    later.truncate(RERUNS);
    if later.is_empty() {
        return Ok(reruns);
    }
    let origin = &db.trial(first.id).await?;
    for build in later {
        let showing = db.trial(build.id).await?.shows(found, origin);
        if showing != Showing::Untested {
            reruns.push(Rerun { build: build.id, passed: showing == Showing::Passed });
        }
    }
    Ok(reruns)
}
