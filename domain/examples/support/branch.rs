//! One branch's builds and incidents in memory. It loads and stores what the coordinator's triage does.

use std::collections::HashMap;
use std::sync::Arc;

use buildwright_domain::build::{Build, StepFailure};
use buildwright_domain::change::Change;
use buildwright_domain::config::Builder;
use buildwright_domain::incident::{
    self, Ending, FlakeRecord, Incident, IncidentAction, IncidentEvidence, IncidentId, Mark, Point,
    Revert, Sighting, Suspect, Symptom,
};
use buildwright_domain::name::BuilderName;
use buildwright_domain::probe::{ProbeRequest, Showing, Trial};
use buildwright_domain::search::Ranking;
use buildwright_domain::setup::Setup;
use jiff::Timestamp;
use protocol::{BuildId, Outcome};

use super::builds::create_probe;
use super::{to_hash, to_index};

/// As many of a builder's builds as triage reads for a last pass, and for a flake record.
const MAX_BUILDS_READ: usize = 200;

/// What git would answer.
pub trait Repository {
    /// Lists the files that `commit` changes. They may depend on the failure, to model how telling they are.
    fn list_changed_files(&self, commit: usize, failure: &StepFailure) -> Vec<String>;
    /// Returns the commit that has reverted `commit` so far.
    fn find_revert(&self, commit: usize) -> Option<usize>;
}

/// What the coordinator must do for an incident.
pub enum Effect {
    QueueProbe(Box<Build>, ProbeRequest),
    Accuse(usize),
    /// Build this commit again, from clean.
    CleanWorkspace(usize),
}

pub struct IncidentRecord {
    pub incident: Incident,
    pub symptoms: Vec<Symptom>,
    suspects: Vec<Suspect>,
    probes: Vec<BuildId>,
    /// It has a probe that is queued or running.
    pub is_probing: bool,
    pub is_due: bool,
}

#[derive(Default)]
pub struct Branch {
    pub incidents: Vec<IncidentRecord>,
    /// Each builder's finished builds, oldest first and without probes.
    pub builds: HashMap<BuilderName, Vec<Arc<Trial>>>,
    pub probes: HashMap<BuildId, Vec<Arc<Trial>>>,
    results: HashMap<BuildId, Arc<Trial>>,
}

impl Branch {
    /// Returns the failure that the search of the incident at `index` follows.
    pub fn get_lead(&self, index: usize) -> &StepFailure {
        let IncidentRecord { incident, symptoms, .. } = &self.incidents[index];
        let lead = symptoms[0].mark.find(&self.results[&incident.first_build]);
        lead.expect("the first build has the failure")
    }

    /// Stores a finished build, closes the symptoms that it lacks, and files its failures.
    pub fn add_build(&mut self, mut result: Trial) {
        let point = to_point(&result.build);
        let counts = incident::opens_incidents(&result);
        for index in 0..self.incidents.len() {
            let record = &mut self.incidents[index];
            if record.incident.closed_at.is_some() {
                continue;
            }
            for symptom in
                record.symptoms.iter_mut().filter(|it| it.builder == result.build.builder)
            {
                record.is_due = true;
                let first = &self.results[&symptom.first.build];
                let found =
                    symptom.mark.find(first).expect("a symptom's first build has its failure");
                let last_pass = symptom.last_pass.as_ref().map(|it| &self.results[&it.build]);
                let is_gone = result.shows(found, first) == Showing::Passed
                    || last_pass.is_some_and(|it| {
                        incident::is_back_to_earlier_failure(&result, (found, first), it)
                    });
                if counts && is_gone && to_index(&point.commit) >= to_index(&symptom.last.commit) {
                    symptom.cleared.get_or_insert_with(|| point.clone());
                }
            }
        }
        for index in (0..result.failures.len()).filter(|_| counts) {
            result.failures[index].incident =
                Some(self.file_failure(&result, &result.failures[index]));
        }
        let result = Arc::new(result);
        self.results.insert(result.build.id, result.clone());
        self.builds.entry(result.build.builder.clone()).or_default().push(result);
    }

    pub fn add_probe(&mut self, index: usize, result: Trial) {
        let (record, result) = (&mut self.incidents[index], Arc::new(result));
        (record.is_probing, record.is_due) = (false, true);
        record.probes.push(result.build.id);
        self.probes.entry(record.incident.first_build).or_default().push(result.clone());
        self.results.insert(result.build.id, result);
    }

    /// Takes the incident at `index` one step further.
    pub fn advance(
        &mut self,
        index: usize,
        builder: &Builder,
        repository: &impl Repository,
    ) -> Vec<Effect> {
        let evidence = self.load_evidence(index, builder, repository);
        let decision =
            incident::decide_incident(&self.incidents[index].incident, &evidence, Some(builder));
        let before = self.incidents[index].incident.clone();
        let apply = |action| self.apply_action(index, action, &evidence);
        let effects = decision.actions.into_iter().filter_map(apply).collect();

        let IncidentRecord { incident, symptoms, is_due, .. } = &mut self.incidents[index];
        let lingers = symptoms.iter().any(|symptom| symptom.cleared.is_none());
        incident.settle(symptoms, lingers, false, Timestamp::UNIX_EPOCH);
        *is_due = (incident.outcome, &incident.culprit) != (before.outcome, &before.culprit);
        if *is_due {
            self.incidents.iter_mut().for_each(|it| it.is_due |= it.incident.closed_at.is_none());
        }
        effects
    }

    fn file_failure(&mut self, result: &Trial, found: &StepFailure) -> IncidentId {
        let (build, mark, point) =
            (&result.build, Mark::of(found, result), to_point(&result.build));
        let worker = build.worker.clone().expect("a finished build has a worker");
        let last_pass = self.find_last_pass(result, found, false).map(|it| to_point(&it.build));
        let related = self.find_continued_symptom(result, found, &mark).or_else(|| {
            let symptoms = self.incidents.iter().rev().flat_map(|it| &it.symptoms);
            let alike = Vec::from_iter(symptoms.filter(|it| it.mark == mark).cloned());
            let get_incident = |it: &Symptom| {
                (it.incident, self.incidents[it.incident.0 as usize].incident.clone())
            };
            let last_pass = last_pass.as_ref().map(|it| &it.commit);
            let seen = Sighting {
                builder: &build.builder,
                worker: &worker,
                commit: &point.commit,
                last_pass,
            };
            let incidents = alike.iter().map(get_incident).collect();
            Symptom::explaining(&alike, &incidents, &seen, |a, b| to_index(a) >= to_index(b))
                .cloned()
        });
        let id = related
            .as_ref()
            .map_or_else(|| self.open_incident(build, Vec::new()), |it| it.incident);
        let record = &mut self.incidents[id.0 as usize];
        record.is_due = true;
        let own = related.filter(|it| it.builder == build.builder);
        match record.symptoms.iter_mut().find(|it| Some(&**it) == own.as_ref()) {
            Some(symptom) => {
                record.incident.overturn_flaky();
                symptom.last = point;
            }
            None => {
                let (builder, first, last) = (build.builder.clone(), point.clone(), point);
                record.symptoms.push(Symptom {
                    incident: id,
                    builder,
                    mark,
                    worker,
                    last_pass,
                    first,
                    last,
                    cleared: None,
                });
            }
        }
        id
    }

    fn find_continued_symptom(
        &self,
        result: &Trial,
        found: &StepFailure,
        mark: &Mark,
    ) -> Option<Symptom> {
        let open = self.incidents.iter().filter(|it| it.incident.closed_at.is_none());
        let mut live = open
            .flat_map(|it| &it.symptoms)
            .filter(|it| it.builder == result.build.builder && it.cleared.is_none());
        let is_continued = |symptom: &&Symptom| {
            let Some(first) = self.results.get(&symptom.first.build) else { return false };
            let probes = self.probes.get(&first.build.id).into_iter().flatten().map(|it| &**it);
            symptom
                .mark
                .find(first)
                .is_some_and(|it| incident::continues_symptom((found, result), (it, first), probes))
        };
        live.clone().find(|it| it.mark == *mark).or_else(|| live.find(is_continued)).cloned()
    }

    fn find_last_pass(
        &self,
        result: &Trial,
        found: &StepFailure,
        only_clean: bool,
    ) -> Option<&Arc<Trial>> {
        let get_commit = |it: &Trial| it.build.commit.as_ref().map(to_index);
        let builds = self.builds.get(&result.build.builder)?.iter().rev();
        let earlier = builds
            .filter(|it| it.build.id < result.build.id && get_commit(it) <= get_commit(result));
        let mut candidates =
            earlier.filter(|it| it.build.started_clean || !only_clean).take(MAX_BUILDS_READ);
        candidates.find(|it| incident::is_last_pass(it, found, result))
    }

    fn open_incident(&mut self, first: &Build, mut symptoms: Vec<Symptom>) -> IncidentId {
        let id = IncidentId(self.incidents.len() as i64);
        let repository = first.repository.clone().expect("a branch's build has a repository");
        symptoms.iter_mut().for_each(|symptom| symptom.incident = id);
        self.incidents.push(IncidentRecord {
            incident: Incident::new(
                id,
                repository,
                "main".to_owned(),
                first.id,
                Timestamp::UNIX_EPOCH,
            ),
            symptoms,
            suspects: Vec::new(),
            probes: Vec::new(),
            is_probing: false,
            is_due: true,
        });
        id
    }

    fn load_evidence(
        &self,
        index: usize,
        builder: &Builder,
        repository: &impl Repository,
    ) -> IncidentEvidence {
        let (record, lead) = (&self.incidents[index], self.get_lead(index).clone());
        let (first, leading) = (&self.results[&record.incident.first_build], &record.symptoms[0]);
        let probes = record.probes.iter().map(|id| self.results[id].build.clone()).collect();
        let newest = self.results[&leading.last.build].build.clone();
        let mut evidence =
            IncidentEvidence::new(first.clone(), lead, newest, record.symptoms.clone(), probes);
        if let Some(id) =
            record.incident.last_pass.or(leading.last_pass.as_ref().map(|it| it.build))
        {
            self.load_range(&mut evidence, &self.results[&id], record, builder, repository);
        }
        if record.incident.is_searchable()
            && evidence.needs_clean_last_pass()
            && let Some(pass) = self.find_last_pass(first, &evidence.lead, true)
        {
            self.load_range(&mut evidence, pass, record, builder, repository);
        }

        let newest_commit = to_index(&leading.last.commit);
        let find_revert = |suspect: &Suspect| {
            let by = repository.find_revert(to_index(&suspect.commit))?;
            Some(Revert {
                suspect: suspect.commit.clone(),
                by: to_hash(by),
                is_outlived: newest_commit > by,
            })
        };
        evidence.reverts = evidence.suspects.iter().filter_map(find_revert).collect();
        let revert = record.incident.culprit.as_ref().and_then(|it| evidence.find_revert(it));
        let mut probes = record.probes.iter().map(|id| &self.results[id]);
        evidence.revert_probe = probes
            .rfind(|it| revert.is_some_and(|revert| it.build.commit.as_ref() == Some(&revert.by)))
            .cloned();
        let related = evidence.list_related_incidents().into_iter();
        evidence.related_incidents =
            related.map(|id| self.incidents[id.0 as usize].incident.clone()).collect();
        evidence.flake_record = self.get_flake_record(first, &evidence.lead);
        evidence
    }

    fn load_range(
        &self,
        evidence: &mut IncidentEvidence,
        pass: &Arc<Trial>,
        record: &IncidentRecord,
        builder: &Builder,
        repository: &impl Repository,
    ) {
        let first = evidence.first.clone();
        let [good, bad] = [pass, &first].map(|it| to_index(&to_point(&it.build).commit));
        let list_files = |commit| repository.list_changed_files(commit, &evidence.lead);
        evidence.change =
            Change { files: (good + 1..=bad).flat_map(list_files).collect(), ..Change::default() };
        evidence.suspects = if record.incident.last_pass == Some(pass.build.id) {
            record.suspects.clone()
        } else {
            let ranking = Ranking::new(&incident::clues(Some(builder), &first, &[&evidence.lead]));
            let create = |commit| Suspect {
                commit: to_hash(commit),
                weight: ranking.weight(&list_files(commit)),
                probability: 0.0,
            };
            (good + 1..=bad).map(create).collect()
        };
        (evidence.last_pass, evidence.setups) =
            (Some(pass.clone()), Some((Setup::default(), Setup::default())));

        let builds = &self.builds[&first.build.builder];
        let since_pass = &builds[builds.partition_point(|it| it.build.id < pass.build.id)..];
        let probes = self.probes.get(&first.build.id).into_iter().flatten();
        let candidates =
            since_pass.iter().take(MAX_BUILDS_READ).chain(probes).map(|it| it.build.clone());
        let (in_range, later) = incident::select_related_builds(evidence, candidates.collect());
        evidence.range_runs =
            in_range.into_iter().map(|(at, it)| (at, self.results[&it.id].clone())).collect();
        let descendants = later.iter().filter(|it| to_index(&to_point(it).commit) > bad);
        evidence.later_runs = descendants.map(|it| self.results[&it.id].clone()).collect();
    }

    fn get_flake_record(&self, first: &Trial, lead: &StepFailure) -> FlakeRecord {
        let builds = self.builds[&first.build.builder].iter().rev();
        let mut record = FlakeRecord::default();
        for earlier in builds.filter(|it| it.build.id < first.build.id).take(MAX_BUILDS_READ) {
            let found =
                earlier.failures.iter().find(|it| it.failure.signature == lead.failure.signature);
            let outcome =
                found.and_then(|it| self.incidents[it.incident?.0 as usize].incident.outcome);
            record.has_failed_before |= found.is_some();
            record.history.failures += u32::from(outcome == Some(Ending::Flaky));
            record.history.passes += u32::from(earlier.build.outcome == Some(Outcome::Passed));
        }
        record
    }

    fn apply_action(
        &mut self,
        index: usize,
        action: IncidentAction,
        evidence: &IncidentEvidence,
    ) -> Option<Effect> {
        let IncidentRecord { incident, symptoms, suspects, is_probing, .. } =
            &mut self.incidents[index];
        match action {
            IncidentAction::Retract(_) => {
                (incident.outcome, incident.culprit, incident.reason, incident.provisional) =
                    Default::default();
            }
            IncidentAction::RecordRange(range) => {
                (incident.last_pass, *suspects) =
                    (evidence.last_pass.as_ref().map(|it| it.build.id), range);
            }
            IncidentAction::Split(moved) => {
                symptoms.retain(|symptom| !moved.contains(symptom));
                let first = self.results[&moved[0].first.build].clone();
                self.open_incident(&first.build, moved);
            }
            IncidentAction::Resume => (incident.outcome, incident.reason) = (None, None),
            IncidentAction::Probe(request) => {
                *is_probing = true;
                let probe = Build {
                    incident: Some(incident.id),
                    ..create_probe(&evidence.first.build, &request)
                };
                return Some(Effect::QueueProbe(probe.into(), request));
            }
            IncidentAction::Accuse { culprit, provisional, .. } => {
                let commit = to_index(&culprit);
                (incident.outcome, incident.culprit, incident.provisional) =
                    (Some(Ending::Culprit), Some(culprit), provisional);
                return Some(Effect::Accuse(commit));
            }
            IncidentAction::Confirm => incident.provisional = false,
            IncidentAction::End { ending, reason } => {
                (incident.outcome, incident.reason) = (Some(ending), Some(reason))
            }
            IncidentAction::CheckWorker => {}
            IncidentAction::CleanWorkspace => {
                return Some(Effect::CleanWorkspace(to_index(&to_point(&evidence.newest).commit)));
            }
            IncidentAction::RecordRevert(by) => incident.reverted_by = Some(by),
            IncidentAction::Reopen { revert, passed } => {
                let symptom = symptoms.first_mut().filter(|it| it.cleared.is_none())?;
                let reopened = symptom.reopen_after_revert(&revert, passed);
                symptom.cleared = Some(revert);
                let first = self.results[&reopened.first.build].clone();
                reopened.mark.find(&first)?;
                self.open_incident(&first.build, vec![reopened]);
            }
        }
        None
    }
}

fn to_point(build: &Build) -> Point {
    Point { build: build.id, commit: build.commit.clone().expect("a branch's build has a commit") }
}
