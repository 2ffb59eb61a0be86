//! The stored evidence on an incident.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use protocol::{BuildId, CommitHash};

use super::{Incident, IncidentId, Mark, Suspect, Symptom, searching_worker};
use crate::build::{Build, State, StepFailure};
use crate::change::Change;
use crate::name::WorkerName;
use crate::probe::Trial;
use crate::search::History;
use crate::setup::Setup;

/// Builds of later commits that count as evidence. More would add nothing.
const MAX_LATER_BUILDS: usize = 10;

/// The evidence of the builder that searches.
#[derive(Clone, Debug)]
pub struct IncidentEvidence {
    /// The build that first showed the incident, and its failure that the search follows.
    pub first: Arc<Trial>,
    pub lead: StepFailure,
    /// The last build that showed that failure.
    pub newest: Build,
    /// Of all builders, in the order in which they were seen.
    pub symptoms: Vec<Symptom>,
    /// The searching builder's other symptoms, each with the build that first showed it.
    pub followers: Vec<(Mark, Arc<Trial>)>,
    /// The incident's own, oldest first.
    pub probes: Vec<Build>,
    pub last_pass: Option<Arc<Trial>>,
    /// Oldest first.
    pub suspects: Vec<Suspect>,
    /// A build in the range is running, and will show for free what a probe would.
    pub is_range_being_built: bool,
    /// The finished builds and probes of the range, oldest first, each with its position.
    pub range_runs: Vec<(usize, Arc<Trial>)>,
    /// Finished builds of descendants of the first failure, oldest first.
    pub later_runs: Vec<Arc<Trial>>,
    /// The incidents of [`list_related_incidents`](Self::list_related_incidents).
    pub related_incidents: Vec<Incident>,
    /// Of the last pass, and of the first failure.
    pub setups: Option<(Setup, Setup)>,
    pub flake_record: FlakeRecord,
    /// From the last pass to the first failure.
    pub change: Change,
    pub reverts: Vec<Revert>,
    /// The finished probe of the commit that reverted the culprit.
    pub revert_probe: Option<Arc<Trial>>,
    /// The branch no longer has the culprit or, while there is none, the commit that first failed.
    pub is_history_rewritten: bool,
}

/// How a signature has fared in the builder's builds before the incident.
#[derive(Clone, Copy, Debug, Default)]
pub struct FlakeRecord {
    /// The builds in which a search found it flaky, and those that passed.
    pub history: History,
    /// A build had it, whatever the verdict.
    pub has_failed_before: bool,
}

#[derive(Clone, Debug)]
pub struct Revert {
    pub suspect: CommitHash,
    pub by: CommitHash,
    /// A later commit has failed in the same way.
    pub is_outlived: bool,
}

/// Sorts the builder's `candidates` into those of the range, with their positions, and those that may be later.
pub fn select_related_builds(
    evidence: &IncidentEvidence,
    mut candidates: Vec<Build>,
) -> (Vec<(usize, Build)>, Vec<Build>) {
    let (mut in_range, mut later) = (Vec::new(), Vec::new());
    let Some(last_pass) = &evidence.last_pass else { return (in_range, later) };
    let (first, positions) = (&evidence.first.build, evidence.get_positions());
    candidates.retain(|build| {
        build.state == State::Finished
            && build.builder == first.builder
            && ![first.id, last_pass.build.id].contains(&build.id)
    });
    candidates.sort_by_key(|build| build.id);
    for build in candidates {
        match build.commit.as_ref().and_then(|commit| positions.get(commit)) {
            // The last pass supersedes earlier runs of its commit.
            Some(0) if build.id < last_pass.build.id => {}
            Some(&position) => in_range.push((position, build)),
            None if build.id > first.id && later.len() < MAX_LATER_BUILDS => later.push(build),
            None => {}
        }
    }
    (in_range, later)
}

impl IncidentEvidence {
    /// Returns evidence with no range yet.
    pub fn new(
        first: Arc<Trial>,
        lead: StepFailure,
        newest: Build,
        symptoms: Vec<Symptom>,
        probes: Vec<Build>,
    ) -> Self {
        Self {
            first,
            lead,
            newest,
            symptoms,
            probes,
            followers: Vec::new(),
            last_pass: None,
            suspects: Vec::new(),
            is_range_being_built: false,
            range_runs: Vec::new(),
            later_runs: Vec::new(),
            related_incidents: Vec::new(),
            setups: None,
            flake_record: FlakeRecord::default(),
            change: Change::default(),
            reverts: Vec::new(),
            revert_probe: None,
            is_history_rewritten: false,
        }
    }

    /// Returns the worker that probes go to.
    pub fn get_worker(&self) -> Option<WorkerName> {
        searching_worker(&self.first.build, &self.newest, &self.probes)
    }

    /// Lists the incident's failures of the first build, starting with the one that the search follows.
    pub fn list_failures(&self) -> Vec<&StepFailure> {
        let others = self.followers.iter().filter_map(|(mark, _)| mark.find(&self.first));
        [&self.lead].into_iter().chain(others).collect()
    }

    /// Lists the builds that the search rests on, besides the first failure and the last pass.
    pub fn list_cited_builds(&self) -> Vec<BuildId> {
        self.list_range_trials().chain(&self.later_runs).map(|run| run.build.id).collect()
    }

    /// Lists the other incidents whose builds or probes fail the same test or target in the range.
    pub fn list_related_incidents(&self) -> HashSet<IncidentId> {
        let get_incident = |run: &Arc<Trial>| {
            let found = run.counterpart(&self.lead, &self.first)?;
            run.build.incident.or(found.incident)
        };
        let own_id = self.symptoms.first().map(|symptom| symptom.incident);
        self.list_range_trials().filter_map(get_incident).filter(|&id| Some(id) != own_id).collect()
    }

    pub fn get_commit(&self, position: usize) -> Option<&CommitHash> {
        match position.checked_sub(1) {
            Some(index) => self.suspects.get(index).map(|suspect| &suspect.commit),
            None => self.last_pass.as_ref()?.build.commit.as_ref(),
        }
    }

    pub(super) fn find_position(&self, commit: &CommitHash) -> Option<usize> {
        self.suspects.iter().position(|suspect| suspect.commit == *commit).map(|index| index + 1)
    }

    pub(super) fn get_positions(&self) -> HashMap<&CommitHash, usize> {
        let good = self.last_pass.iter().filter_map(|pass| pass.build.commit.as_ref());
        good.chain(self.suspects.iter().map(|suspect| &suspect.commit)).zip(0..).collect()
    }

    pub fn find_revert(&self, commit: &CommitHash) -> Option<&Revert> {
        self.reverts.iter().find(|revert| revert.suspect == *commit)
    }

    pub(super) fn list_range_trials(&self) -> impl Iterator<Item = &Arc<Trial>> + Clone {
        self.range_runs.iter().map(|(_, run)| run)
    }
}
