//! Where each builder stands on one commit or one push of a pull request.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use domain::build::{Build, Verdict};
use domain::config::Builder;
use domain::cover::{Gap, Light};
use domain::incident::{Ending, Incident, IncidentId};
use domain::name::BuilderName;
use domain::report::StatusState;
use indexmap::IndexMap;
use jiff::Timestamp;
use protocol::{BuildId, CommitHash};
use serde::Serialize;
use utoipa::ToSchema;

use super::BuildView;
use super::queue::Forecast;
use crate::Coordinator;
use crate::store::{Db, Judged};

/// For one result.
const INCIDENTS_SHOWN: usize = 10;

#[derive(Debug, Serialize, ToSchema)]
pub struct ResultView {
    pub builder: BuilderName,
    /// The build that covers the commit, which may be of a later one. It is never a probe.
    pub build: Option<BuildView>,
    /// The build's failures by verdict, the new ones first.
    pub failures: Vec<JudgedView>,
    /// For a commit, the first incidents of those failures.
    pub incidents: Vec<FindingView>,
    /// Without a build, why there is none, as a word and as a sentence.
    pub gap: Option<Gap>,
    pub why: Option<String>,
    #[serde(flatten)]
    pub forecast: Forecast,
    /// What a pull request's status says of this builder.
    pub status: Option<StatusView>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct JudgedView {
    pub verdict: Verdict,
    pub count: u32,
    /// Both are of the first of them.
    pub message: String,
    pub test: Option<String>,
}

/// What an incident's search says of one commit.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct FindingView {
    pub id: IncidentId,
    /// How many of the build's failures belong to it.
    pub failure_count: u32,
    /// Absent while it searches.
    pub outcome: Option<Ending>,
    pub culprit: Option<CommitHash>,
    pub suspect_count: usize,
    /// The commit is the culprit or, if there is none, among the suspects.
    pub implicated: bool,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct StatusView {
    pub state: StatusState,
    pub description: String,
}

impl ResultView {
    pub(super) fn unbuilt(builder: &Builder, gap: Gap, expected_start: Option<Timestamp>) -> Self {
        Self {
            builder: builder.name.clone(),
            build: None,
            failures: Vec::new(),
            incidents: Vec::new(),
            gap: Some(gap),
            why: Some(gap.explain(builder)),
            forecast: Forecast { expected_start, expected_finish: None },
            status: None,
        }
    }

    /// Whether every failure has a culprit, and none of those is this commit.
    pub fn is_anothers_fault(&self) -> bool {
        let others = self.incidents.iter().filter(|it| it.culprit.is_some() && !it.implicated);
        let explained: u32 = others.map(|it| it.failure_count).sum();
        explained > 0 && explained == self.failures.iter().map(|it| it.count).sum::<u32>()
    }

    pub fn light(&self) -> Option<Light> {
        self.build.as_ref().map(|view| Light::new(view.build.state, view.build.outcome))
    }
}

impl Coordinator {
    pub(super) async fn results(
        &self,
        db: &mut Db,
        builds: &[BuildId],
    ) -> anyhow::Result<Vec<ResultView>> {
        // The builds first, so that one which fails meanwhile is never shown without its failures.
        let timed_builds = self.timed_builds(db, builds).await?;
        let (mut results, mut failures) = (Vec::new(), db.judged(builds).await?);
        for timed in timed_builds {
            let view = timed.view;
            let mut judged = failures.remove(&view.build.id).unwrap_or_default();
            judged.sort_by_key(|it| (it.verdict != Verdict::New, it.verdict != Verdict::Pending));
            let show = |Judged { verdict, count, message, test }| JudgedView {
                verdict,
                count,
                message,
                test,
            };
            results.push(ResultView {
                builder: view.build.builder.clone(),
                build: Some(view),
                failures: judged.into_iter().map(show).collect(),
                incidents: Vec::new(),
                gap: None,
                why: None,
                forecast: timed.forecast,
                status: None,
            });
        }
        Ok(results)
    }
}

/// Gives each result the incidents of its failures, as they bear on this commit.
pub(super) async fn add_findings(
    db: &mut Db,
    results: &mut [ResultView],
    commit: &CommitHash,
) -> anyhow::Result<()> {
    let failed = results.iter().filter(|result| !result.failures.is_empty());
    let failed = Vec::from_iter(failed.filter_map(|result| Some(result.build.as_ref()?.build.id)));
    let (incidents, mut known) = (db.incidents_in(&failed).await?, HashMap::new());
    for result in results {
        let own = result.build.as_ref().and_then(|view| incidents.get(&view.build.id));
        for &(id, failure_count) in own.map_or(&[][..], Vec::as_slice).iter().take(INCIDENTS_SHOWN)
        {
            let found = match known.entry(id) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => entry.insert(finding(db, id, commit).await?),
            };
            result.incidents.push(FindingView { failure_count, ..found.clone() });
        }
    }
    Ok(())
}

async fn finding(db: &mut Db, id: IncidentId, commit: &CommitHash) -> anyhow::Result<FindingView> {
    let (Incident { outcome, culprit, .. }, suspects) =
        (db.known_incident(id).await?, db.suspects(id).await?);
    let implicated = match &culprit {
        Some(culprit) => culprit == commit,
        None => suspects.iter().any(|suspect| suspect.commit == *commit),
    };
    Ok(FindingView {
        id,
        failure_count: 0,
        outcome,
        culprit,
        suspect_count: suspects.len(),
        implicated,
    })
}

/// Each builder's last that is no probe, of builds that are oldest first.
pub(super) fn last_of_each(builds: &[Build]) -> Vec<BuildId> {
    let whole = builds.iter().filter(|build| build.probe_of.is_none());
    IndexMap::<_, _>::from_iter(whole.map(|build| (&build.builder, build.id)))
        .into_values()
        .collect()
}
