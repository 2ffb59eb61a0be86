//! Incidents, and the evidence behind each.

use std::collections::HashSet;

use domain::build::{Build, Commit, State, StepFailure};
use domain::config::Config;
use domain::incident::{Blame, Event, Incident, IncidentId, Symptom};
use domain::name::BuilderName;
use domain::probe::{Showing, Trial};
use protocol::{BuildId, CommitHash};
use serde::{Deserialize, Serialize};
use url::Url;
use utoipa::ToSchema;

use super::builds::commit_url;
use super::{Page, ReportView, check_limit};
use crate::store::{Db, IncidentFilter};
use crate::{Coordinator, Error};

/// Of a longer range, the likeliest and those that were probed are shown.
const SUSPECTS_SHOWN: usize = 100;

#[derive(Debug, Serialize, ToSchema)]
pub struct IncidentView {
    #[serde(flatten)]
    pub incident: Incident,
    /// The one that searches comes first.
    pub builders: Vec<BuilderName>,
    /// The failure that the search follows, in `first_build`.
    pub failure: Option<StepFailure>,
    /// How many different failures it has.
    pub failure_count: u32,
    pub suspect_count: u32,
    pub probe_count: u32,
    pub culprit_commit: Option<CommitView>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct CommitView {
    #[serde(flatten)]
    pub commit: Commit,
    #[schema(value_type = Option<String>)]
    pub url: Option<Url>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct IncidentDetail {
    #[serde(flatten)]
    pub summary: IncidentView,
    /// The commit of `last_pass`.
    pub good_commit: Option<CommitHash>,
    /// Oldest first.
    pub suspects: Vec<SuspectView>,
    /// Oldest first.
    pub probes: Vec<ProbeView>,
    /// One for each builder.
    pub sightings: Vec<SightingView>,
    pub timeline: Vec<Event>,
    pub accusations: Vec<Blame>,
    pub reports: Vec<ReportView>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct SuspectView {
    /// From 1, among all the suspects.
    pub position: usize,
    #[serde(flatten)]
    pub commit: CommitView,
    pub probability: f64,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct ProbeView {
    #[serde(flatten)]
    pub build: Build,
    /// What it showed of the failure, once it has finished.
    pub showing: Option<Showing>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct SightingView {
    pub builder: BuilderName,
    pub last_pass: Option<BuildId>,
    pub first_build: BuildId,
    /// The build that got through again without any of the failures.
    pub cleared_by: Option<BuildId>,
}

#[derive(Debug, Default, Deserialize, utoipa::IntoParams)]
#[serde(default)]
pub struct IncidentQuery {
    /// Only those that are not closed.
    pub open: bool,
    /// Empty filters nothing.
    pub builder: String,
    #[param(minimum = 1, maximum = 1000)]
    pub limit: Option<u32>,
    pub cursor: Option<i64>,
}

impl Coordinator {
    pub async fn incidents(&self, query: IncidentQuery) -> Result<Page<IncidentView>, Error> {
        let IncidentQuery { open, builder, limit, cursor } = query;
        let (config, limit) = (self.config(), check_limit(limit)?);
        let mut db = self.store.read().await?;
        let filter = IncidentFilter {
            unclosed: open,
            builder: self.builder_filter(&mut db, &builder).await?,
            before: cursor.map(IncidentId),
            limit: limit + 1,
        };
        let incidents = db.incidents(&filter).await?;
        let views = summaries(&mut db, &config, incidents).await?;
        Ok(Page::new(views, limit, |view| view.incident.id.0))
    }

    pub async fn incident(&self, id: IncidentId) -> Result<IncidentDetail, Error> {
        let (config, mut db) = (self.config(), self.store.read().await?);
        let found = Vec::from_iter(db.incident(id).await?);
        let summary = summaries(&mut db, &config, found).await?.pop();
        let summary = summary.ok_or_else(|| Error::no_incident(id))?;
        let incident = &summary.incident;
        let probes = probes(&mut db, &summary).await?;
        let accusations = db.blames_by(id).await?;
        let mut reports = Vec::new();
        for blame in &accusations {
            reports.extend(db.reports_on(&incident.repository, &blame.commit).await?);
        }
        let good = match incident.last_pass {
            Some(pass) => db.build(pass).await?,
            None => None,
        };
        Ok(IncidentDetail {
            good_commit: good.and_then(|build| build.commit),
            suspects: suspects(&mut db, &config, incident, &probes).await?,
            sightings: sightings(&db.symptoms(id).await?, &summary.builders),
            timeline: db.timeline(id).await?,
            reports: reports.into_iter().map(|report| self.report_view(&config, report)).collect(),
            probes,
            accusations,
            summary,
        })
    }
}

pub(super) async fn summaries(
    db: &mut Db,
    config: &Config,
    incidents: Vec<Incident>,
) -> anyhow::Result<Vec<IncidentView>> {
    if incidents.is_empty() {
        return Ok(Vec::new());
    }
    let mut tallies = db.tallies(&Vec::from_iter(incidents.iter().map(|it| it.id))).await?;
    let summary = |incident: Incident| {
        let tally = tallies.remove(&incident.id).unwrap_or_default();
        IncidentView {
            builders: tally.builders,
            failure: tally.lead,
            failure_count: tally.failures,
            suspect_count: tally.suspects,
            probe_count: tally.probes,
            culprit_commit: tally.culprit.map(|commit| commit_view(config, &incident, commit)),
            incident,
        }
    };
    Ok(incidents.into_iter().map(summary).collect())
}

fn commit_view(config: &Config, incident: &Incident, commit: Commit) -> CommitView {
    CommitView { url: commit_url(config, Some(&incident.repository), &commit.hash), commit }
}

/// Those of an incident that it was split from are its evidence too, if they asked about its failure.
async fn probes(db: &mut Db, summary: &IncidentView) -> anyhow::Result<Vec<ProbeView>> {
    let (first, mut views) = (db.trial(summary.incident.first_build).await?, Vec::new());
    let Some(lead) = &summary.failure else { return Ok(views) };
    for build in db.probes_of(first.build.id).await? {
        if build.builder != first.build.builder {
            continue;
        }
        let trial: Option<Trial> =
            if build.state == State::Finished { Some(db.trial(build.id).await?) } else { None };
        let showing = trial.map(|trial| trial.shows(lead, &first));
        if build.incident == Some(summary.incident.id)
            || showing.is_some_and(|it| it != Showing::Untested)
        {
            views.push(ProbeView { build, showing });
        }
    }
    Ok(views)
}

async fn suspects(
    db: &mut Db,
    config: &Config,
    incident: &Incident,
    probes: &[ProbeView],
) -> anyhow::Result<Vec<SuspectView>> {
    let probed = HashSet::<_>::from_iter(probes.iter().filter_map(|it| it.build.commit.as_ref()));
    let mut all = Vec::from_iter((1..).zip(db.suspects(incident.id).await?));
    all.sort_by(|(_, a), (_, b)| {
        let by_probe = probed.contains(&b.commit).cmp(&probed.contains(&a.commit));
        by_probe.then(b.probability.total_cmp(&a.probability))
    });
    all.truncate(SUSPECTS_SHOWN);
    all.sort_by_key(|&(position, _)| position);
    let mut views = Vec::new();
    for (position, suspect) in all {
        let commit = db.commit_on_record(&incident.repository, &suspect.commit).await?;
        let commit = commit_view(config, incident, commit);
        views.push(SuspectView { position, commit, probability: suspect.probability });
    }
    Ok(views)
}

fn sightings(symptoms: &[Symptom], builders: &[BuilderName]) -> Vec<SightingView> {
    let sighting = |builder: &BuilderName| {
        let own = Vec::from_iter(symptoms.iter().filter(|symptom| symptom.builder == *builder));
        let cleared: Option<Vec<_>> =
            own.iter().map(|it| Some(it.cleared.as_ref()?.build)).collect();
        Some(SightingView {
            builder: builder.clone(),
            last_pass: own.first()?.last_pass.as_ref().map(|point| point.build),
            first_build: own.first()?.first.build,
            cleared_by: cleared.and_then(|builds| builds.into_iter().max()),
        })
    };
    builders.iter().filter_map(sighting).collect()
}
