//! What an incident's state and its failures' verdicts follow from.

use diagnose::Kind;
use jiff::Timestamp;
use protocol::{BuildId, CommitHash};

use super::{Ending, Incident, IncidentId, IncidentState, Proof, Symptom};
use crate::build::{Build, Verdict};
use crate::name::{RepositoryName, WorkerName};

impl Incident {
    /// Returns a new incident, whose search has not started.
    pub fn new(
        id: IncidentId,
        repository: RepositoryName,
        branch: String,
        first_build: BuildId,
        opened_at: Timestamp,
    ) -> Self {
        Self {
            id,
            repository,
            branch,
            state: IncidentState::Searching,
            outcome: None,
            culprit: None,
            proof: None,
            provisional: false,
            reason: None,
            first_build,
            last_pass: None,
            fixed_at: None,
            reverted_by: None,
            bug: None,
            corrected_by: None,
            opened_at,
            closed_at: None,
        }
    }

    /// Restarts the search if it ended `flaky`, even by an operator's word, and returns whether it did. Call this when
    /// the failure recurs in the builder's next build.
    pub fn overturn_flaky(&mut self) -> bool {
        let was_flaky = self.outcome == Some(Ending::Flaky);
        if was_flaky {
            (self.outcome, self.reason, self.corrected_by, self.closed_at) = Default::default();
            self.state = IncidentState::Searching;
        }
        was_flaky
    }

    /// An inconclusive search may go on when more is known, for as long as a builder still fails.
    pub fn is_searchable(&self) -> bool {
        self.corrected_by.is_none()
            && match self.outcome {
                None => true,
                Some(Ending::Inconclusive) => self.closed_at.is_none(),
                Some(Ending::Culprit | Ending::Flaky | Ending::Machine) => false,
            }
    }

    /// Sets its state. It `lingers` while a builder that could still get through has not.
    pub fn settle(
        &mut self,
        symptoms: &[Symptom],
        lingers: bool,
        is_rewritten: bool,
        now: Timestamp,
    ) {
        let cleared = symptoms.iter().filter_map(|symptom| symptom.cleared.as_ref());
        let last = cleared.max_by_key(|point| point.build).filter(|_| !lingers);
        self.fixed_at = last.map(|point| point.commit.clone());
        self.state = match self.outcome {
            None => IncidentState::Searching,
            Some(Ending::Flaky) => IncidentState::Closed,
            Some(_) if lingers && !is_rewritten => IncidentState::Open,
            Some(_) => IncidentState::Closed,
        };
        self.closed_at =
            (self.state == IncidentState::Closed).then(|| self.closed_at.unwrap_or(now));
    }

    /// The verdict on its failures where they first appeared, and a sentence on why.
    pub fn verdict(&self, kind: Kind, undecided: bool) -> (Verdict, &'static str) {
        let is_corrected = self.corrected_by.is_some();
        match self.outcome {
            Some(Ending::Flaky) if is_corrected => {
                (Verdict::Flaky, "An operator marked it as flaky.")
            }
            Some(Ending::Machine) if is_corrected => {
                (Verdict::Machine, "An operator put it down to the machine.")
            }
            Some(Ending::Flaky) => (Verdict::Flaky, "It passed on a rerun."),
            Some(Ending::Culprit) => (Verdict::New, "It was traced to one commit."),
            _ if kind == Kind::Infra => (Verdict::Machine, "The machine was in trouble."),
            Some(Ending::Machine) => (
                Verdict::Machine,
                "It comes from the worker or its build tree, and not from a commit.",
            ),
            None if undecided => (Verdict::Pending, "A rerun will tell whether it is a flake."),
            Some(Ending::Inconclusive) | None if self.last_pass.is_none() => {
                (Verdict::New, "The builder has no earlier pass to compare it with.")
            }
            Some(Ending::Inconclusive) | None => (Verdict::New, "An earlier build passed."),
        }
    }
}

/// The worker that probes go to: that of the first failure, or, once that has left, the one that next shows it.
///
/// Absent while there is none, or once somebody has cancelled a probe.
pub fn searching_worker(first: &Build, newest: &Build, probes: &[Build]) -> Option<WorkerName> {
    match probes.iter().rfind(|probe| probe.builder == first.builder) {
        None => first.worker.clone(),
        Some(last) if last.was_stranded() => {
            newest.worker.clone().filter(|_| newest.started_at > last.finished_at)
        }
        Some(last) => last.requested_worker.clone().filter(|_| !last.was_called_off()),
    }
}

impl Ending {
    pub fn headline(self) -> &'static str {
        match self {
            Self::Culprit => "The culprit is found.",
            Self::Flaky => "It is a flake.",
            Self::Machine => "The machine is at fault.",
            Self::Inconclusive => "No culprit can be named.",
        }
    }
}

impl Proof {
    pub fn sentence(&self, culprit: &CommitHash) -> String {
        let culprit = culprit.short();
        match self {
            Self::Probes { reverted, .. } if !reverted.is_empty() => {
                let reverted = Vec::from_iter(reverted.iter().map(CommitHash::short)).join(" and ");
                format!("With {reverted} reverted, it fails at {culprit} and passes at its parent.")
            }
            Self::Probes { .. } => {
                format!("It fails at {culprit} and passes at its parent, on one worker.")
            }
            Self::OnlySuspect => {
                format!(
                    "{culprit} is the only suspect, and it changed the file that the compiler rejects."
                )
            }
            Self::Named { by } => format!("{by} named {culprit}."),
        }
    }
}
