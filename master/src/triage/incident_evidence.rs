//! Loads the evidence on an incident from the store and the mirror.

use std::sync::Arc;

use anyhow::{Context, Result};
use domain::build::{Commit, State};
use domain::config::Builder;
use domain::incident::{self, Incident, IncidentEvidence, Symptom};
use domain::probe::Trial;

use super::change::load_change;
use super::range;
use super::since::Since;
use super::trials::Trials;
use crate::git::{Lineage, Mirror};
use crate::store::Db;

pub struct EvidenceLoader<'a> {
    pub db: &'a mut Db,
    pub mirror: &'a Mirror,
    pub trials: &'a mut Trials,
    pub incident: &'a Incident,
    pub builder: Option<&'a Builder>,
}

impl EvidenceLoader<'_> {
    /// Also returns the details of the suspects, if they are not on record yet.
    pub async fn load(&mut self) -> Result<(IncidentEvidence, Vec<Commit>)> {
        let (mut evidence, leading) = self.load_symptoms().await?;
        let last_pass = self.find_last_pass(&mut evidence, &leading).await?;
        let mut new_commits = self.load_range(&mut evidence, last_pass).await?;
        if self.incident.is_searchable()
            && evidence.needs_clean_last_pass()
            && let Some(clean_pass) = self.find_clean_pass(&evidence).await?
        {
            new_commits = self.load_range(&mut evidence, Some(clean_pass)).await?;
        }

        let Since { is_rewritten, reverts } =
            Since::read(self.mirror, self.incident, &evidence).await?;
        (evidence.is_history_rewritten, evidence.reverts) = (is_rewritten, reverts);
        let revert =
            self.incident.culprit.as_ref().and_then(|culprit| evidence.find_revert(culprit));
        let revert_probe = evidence.probes.iter().rfind(|probe| {
            probe.state == State::Finished
                && probe.builder == evidence.first.build.builder
                && revert.is_some_and(|revert| probe.commit.as_ref() == Some(&revert.by))
        });
        if let Some(probe) = revert_probe {
            evidence.revert_probe = Some(self.trials.get(self.db, probe.id).await?);
        }
        for id in evidence.list_related_incidents() {
            evidence.related_incidents.extend(self.db.incident(id).await?);
        }
        let signature = &evidence.lead.failure.signature;
        evidence.flake_record = self.db.flake_record(signature, &evidence.first.build).await?;
        Ok((evidence, new_commits))
    }

    /// Also returns the symptom that the search follows.
    async fn load_symptoms(&mut self) -> Result<(IncidentEvidence, Symptom)> {
        let Self { db, trials, incident, .. } = self;
        let (first, symptoms) =
            (trials.get(db, incident.first_build).await?, db.symptoms(incident.id).await?);
        let mut own =
            Vec::from_iter(symptoms.iter().filter(|it| it.builder == first.build.builder).cloned());
        own.sort_by_key(|symptom| symptom.first.build != incident.first_build);
        let mut own = own.into_iter();
        let leading = own.next().context("the incident has no symptom")?;
        let lead = leading.mark.find(&first).context("its first build lacks its failure")?.clone();
        let newest = db.build(leading.last.build).await?.context("its last build is gone")?;
        let mut evidence =
            IncidentEvidence::new(first, lead, newest, symptoms, db.probes_for(incident.id).await?);
        for symptom in own {
            evidence.followers.push((symptom.mark, trials.get(db, symptom.first.build).await?));
        }
        Ok((evidence, leading))
    }

    /// Until the first probe, a build that ends late may still narrow the range.
    async fn find_last_pass(
        &mut self,
        evidence: &mut IncidentEvidence,
        leading: &Symptom,
    ) -> Result<Option<Arc<Trial>>> {
        let Self { db, mirror, trials, incident, .. } = self;
        let mut id = incident.last_pass;
        if incident.outcome.is_none() && evidence.probes.is_empty() {
            let seen = match &leading.last_pass {
                Some(point) => db.build(point.build).await?,
                None => None,
            };
            if let Some(probe) = seen.filter(|build| build.probe_of.is_some()) {
                // The failure came back after a revert, at which only a probe has passed.
                id = Some(probe.id);
            } else {
                let mut passes = range::last_passes(
                    (db, mirror, trials),
                    &evidence.first,
                    &[&evidence.lead],
                    false,
                )
                .await?;
                id = passes.found.pop().flatten().map(|point| point.build);
                evidence.is_range_being_built = passes.awaited;
            }
        }
        Ok(match id {
            Some(id) => Some(trials.get(db, id).await?),
            None => None,
        })
    }

    async fn find_clean_pass(&mut self, evidence: &IncidentEvidence) -> Result<Option<Arc<Trial>>> {
        let Self { db, mirror, trials, .. } = self;
        let mut passes =
            range::last_passes((db, mirror, trials), &evidence.first, &[&evidence.lead], true)
                .await?;
        let Some(point) = passes.found.pop().flatten() else { return Ok(None) };
        let (before, after) =
            (db.setup(point.build).await?, db.setup(evidence.first.build.id).await?);
        Ok(after.has_work_of(&before).then_some(trials.get(db, point.build).await?))
    }

    /// Loads everything that depends on `last_pass`, and returns the suspects' details if they are not on record.
    async fn load_range(
        &mut self,
        evidence: &mut IncidentEvidence,
        last_pass: Option<Arc<Trial>>,
    ) -> Result<Vec<Commit>> {
        let Some(pass) = last_pass else { return Ok(Vec::new()) };
        let first = evidence.first.clone();
        let ends = pass.build.commit.clone().zip(first.build.commit.clone());
        let (good, bad) = ends.context("a branch's build has no commit")?;
        let mut new_commits = Vec::new();
        if Some(pass.build.id) == self.incident.last_pass {
            evidence.suspects = self.db.suspects(self.incident.id).await?;
        } else {
            let clues = incident::clues(self.builder, &first, &evidence.list_failures());
            let suspects = range::suspects(self.mirror, (good.clone(), bad.clone()), clues).await?;
            (new_commits, evidence.suspects) = suspects.into_iter().unzip();
        }
        evidence.setups =
            Some((self.db.setup(pass.build.id).await?, self.db.setup(first.build.id).await?));
        evidence.last_pass = Some(pass);

        // The probes of an incident that this one was split from count too.
        let mut candidates = self.db.builds_near(&first.build).await?;
        candidates.extend(self.db.probes_of(first.build.id).await?);
        let (in_range, mut later) = incident::select_related_builds(evidence, candidates);
        let (from, to) = (good.clone(), bad.clone());
        let needs_files = self.incident.corrected_by.is_none();
        let read_history = self.mirror.read(move |history| {
            let lineage = Lineage::new(history);
            later.retain(|build| build.commit.as_ref().is_some_and(|it| lineage.contains(it, &to)));
            let is_readable = needs_files && history.has(&from) && history.has(&to);
            Ok((later, is_readable.then(|| history.changed_files(&to, Some(&from))).transpose()?))
        });
        let (later, files) = read_history.await?;
        (evidence.range_runs, evidence.later_runs) = Default::default();
        for (position, build) in in_range {
            evidence.range_runs.push((position, self.trials.get(self.db, build.id).await?));
        }
        for build in later {
            evidence.later_runs.push(self.trials.get(self.db, build.id).await?);
        }
        if let Some(files) = files {
            let failures =
                if self.incident.is_searchable() { evidence.list_failures() } else { Vec::new() };
            evidence.change = load_change(self.mirror, (good, bad), files, &failures).await?;
        }
        Ok(new_commits)
    }
}
