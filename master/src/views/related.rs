//! The builds, incidents and statuses that a build's page leads to.

use std::collections::{BTreeMap, BTreeSet};

use domain::build::Build;
use domain::incident::IncidentId;
use domain::probe::Showing;
use domain::report::ReportKind;
use protocol::BuildId;

use super::incidents::summaries;
use super::{FailureView, IncidentView, ReportView};
use crate::store::Db;
use crate::{Coordinator, Error};

/// Attempts shown on either side of a build.
const ATTEMPTS: u32 = 10;
/// Builds shown for one verdict.
const WITNESSES: usize = 12;

#[derive(Debug)]
pub struct Related {
    /// The build itself, those that it retries and those that retry it, oldest first.
    pub attempts: Vec<Build>,
    /// The first of the builds that each verdict rests on, and for a probe the build that it asks about.
    pub witnesses: BTreeMap<BuildId, Build>,
    /// What a finished witness of the same builder showed of a failure, by that one's index among those asked about.
    pub showings: BTreeMap<(BuildId, usize), Showing>,
    pub incidents: BTreeMap<IncidentId, IncidentView>,
    /// Its commit's summary, and its builder's own.
    pub statuses: Vec<ReportView>,
}

impl Coordinator {
    pub async fn related(&self, build: &Build, failures: &[FailureView]) -> Result<Related, Error> {
        let (config, mut db) = (self.config(), self.store.read().await?);
        let evidence = failures.iter().filter_map(|view| view.found.evidence.as_ref());
        let cited = evidence.flat_map(|evidence| evidence.builds.iter().take(WITNESSES).copied());
        let cited = BTreeSet::from_iter(cited.chain(build.probe_of));
        let mut witnesses = BTreeMap::new();
        for id in cited {
            witnesses.extend(db.build(id).await?.map(|witness| (id, witness)));
        }

        let ids = BTreeSet::from_iter(failures.iter().filter_map(|view| view.found.incident));
        let mut incidents = Vec::new();
        for id in ids {
            incidents.extend(db.incident(id).await?);
        }
        let incidents = summaries(&mut db, &config, incidents).await?;
        let incidents = incidents.into_iter().map(|view| (view.incident.id, view)).collect();

        let mut reports = match (&build.repository, &build.commit, build.probe_of) {
            (Some(repository), Some(commit), None) => db.all_reports_on(repository, commit).await?,
            _ => Vec::new(),
        };
        reports.retain(|report| {
            let builder = report.context.as_ref().and_then(|context| context.splitn(3, '/').nth(2));
            report.kind == ReportKind::Status
                && builder.is_none_or(|it| it == build.builder.as_str())
        });
        Ok(Related {
            attempts: attempts(&mut db, build).await?,
            statuses: reports.into_iter().map(|report| self.report_view(&config, report)).collect(),
            showings: showings(&mut db, build, failures, &witnesses).await?,
            witnesses,
            incidents,
        })
    }
}

async fn showings(
    db: &mut Db,
    build: &Build,
    failures: &[FailureView],
    witnesses: &BTreeMap<BuildId, Build>,
) -> anyhow::Result<BTreeMap<(BuildId, usize), Showing>> {
    let mut showings = BTreeMap::new();
    if witnesses.is_empty() {
        return Ok(showings);
    }
    let origin = db.trial(build.id).await?;
    for witness in
        witnesses.values().filter(|it| it.builder == build.builder && it.outcome.is_some())
    {
        let trial = db.trial(witness.id).await?;
        for (index, view) in failures.iter().enumerate() {
            showings.insert((witness.id, index), trial.shows(&view.found, &origin));
        }
    }
    Ok(showings)
}

async fn attempts(db: &mut Db, build: &Build) -> anyhow::Result<Vec<Build>> {
    let (mut attempts, mut earlier) = (vec![build.clone()], build.retry_of);
    for _ in 0..ATTEMPTS {
        let Some(id) = earlier else { break };
        let attempt = db.build(id).await?;
        earlier = attempt.as_ref().and_then(|attempt| attempt.retry_of);
        attempts.extend(attempt);
    }
    let (mut unasked, mut room) = (vec![build.id], ATTEMPTS);
    while let Some(id) = unasked.pop() {
        let retries = db.retries_of(id, room).await?;
        room -= retries.len() as u32;
        unasked.extend(retries.iter().map(|retry| retry.id));
        attempts.extend(retries);
    }
    attempts.sort_by_key(|attempt| attempt.id);
    Ok(attempts)
}
