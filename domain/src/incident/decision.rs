//! Takes an incident one step further: splits it, asks for a probe, ends its search, or revises its accusation.

use diagnose::Kind;
use protocol::CommitHash;

use super::classifier::Classifier;
use super::halt::Halt;
use super::inquiry::{Inquiry, Next};
use super::{
    Ending, Incident, IncidentEvidence, Mark, Point, Proof, Suspect, Symptom, is_rejected, narrowed,
};
use crate::build::{State, StepFailure};
use crate::config::Builder;
use crate::probe::{Conditions, Focus, ProbeBudget, ProbeRequest, Showing, Trial};

#[derive(Debug, Default)]
#[must_use]
pub struct IncidentDecision {
    /// To be applied in order.
    pub actions: Vec<IncidentAction>,
    /// The next result may excuse the failure, so its verdict stays `pending`.
    pub is_undecided: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum IncidentAction {
    /// Take back the accusation, for this reason.
    Retract(&'static str),
    /// Store the range, with each suspect's current probability.
    RecordRange(Vec<Suspect>),
    /// Move these symptoms into an incident of their own.
    Split(Vec<Symptom>),
    /// Clear the outcome of a search that had ended.
    Resume,
    Probe(ProbeRequest),
    Accuse {
        culprit: CommitHash,
        proof: Proof,
        provisional: bool,
    },
    /// Clean runs have confirmed the provisional accusation.
    Confirm,
    End {
        ending: Ending,
        reason: String,
    },
    /// Run the health check of the first build's worker.
    CheckWorker,
    /// Clean the first build's workspace, and build the newest failing commit again.
    CleanWorkspace,
    RecordRevert(CommitHash),
    /// The failure has outlived the culprit's revert, so it gets a new incident. `passed` is the result at the revert.
    Reopen {
        revert: Point,
        passed: bool,
    },
}

/// `builder` is `None` if the configuration no longer has it for this repository.
pub fn decide_incident(
    incident: &Incident,
    evidence: &IncidentEvidence,
    builder: Option<&Builder>,
) -> IncidentDecision {
    let classifier = Classifier::new(evidence);
    let mut planner = Planner {
        inquiry: create_inquiry(incident, evidence, &classifier, builder),
        symptoms: evidence.symptoms.clone(),
        incident: incident.clone(),
        decision: IncidentDecision::default(),
        evidence,
        classifier,
        builder,
    };
    planner.review_accusation();
    if planner.incident.is_searchable() {
        planner.advance_search();
    }
    planner.follow_revert();
    planner.decision
}

fn create_inquiry(
    incident: &Incident,
    evidence: &IncidentEvidence,
    classifier: &Classifier<'_>,
    builder: Option<&Builder>,
) -> Inquiry {
    let IncidentEvidence { first, lead, suspects, change, .. } = evidence;
    let own_probes = evidence.probes.iter().filter(|probe| probe.builder == first.build.builder);
    let mut budget = ProbeBudget::new(builder.and_then(|builder| builder.probes), own_probes);
    // The time limit was checked when the accusation was made, which reserved its clean runs.
    budget.has_time |= incident.provisional;
    let available_probes = budget.get_available_runs();
    let halt = match builder {
        None => Some(Halt::BuilderRemoved),
        Some(_) if evidence.is_history_rewritten => Some(Halt::HistoryRewritten),
        Some(_) if evidence.last_pass.is_none() => Some(Halt::NoPass),
        Some(_) if evidence.get_worker().is_none() => Some(Halt::Cancelled),
        Some(_) if Focus::on(first, &[lead]).is_none() => Some(Halt::NothingToProbe),
        Some(builder) if builder.probes.is_none() => Some(Halt::ProbesOff),
        Some(_) => (available_probes == 0).then_some(Halt::BudgetSpent),
    };

    let (positions, mark) = (evidence.get_positions(), Mark::of(lead, first));
    let elsewhere =
        evidence.symptoms.iter().filter(|it| it.builder != first.build.builder && it.mark == mark);
    let weights = suspects.iter().map(|suspect| suspect.weight).collect();
    let later_passes = classifier.list_later_results().filter(|&(it, _)| it == Showing::Passed);
    let is_setup_unchanged =
        evidence.setups.as_ref().is_some_and(|(before, after)| after.is_unchanged_since(before));
    Inquiry {
        kind: lead.failure.kind,
        weights: narrowed(weights, elsewhere, |commit| positions.get(commit).copied()),
        runs: classifier.list_runs(),
        later_passes: later_passes.map(|(_, conditions)| conditions).collect(),
        reverted: evidence
            .reverts
            .iter()
            .filter_map(|it| evidence.find_position(&it.suspect))
            .collect(),
        flake_record: evidence.flake_record,
        is_obvious: suspects.len() == 1 && is_setup_unchanged && is_rejected(lead, &change.files),
        is_test_changed: change.touches_test(&lead.failure),
        is_recurring: classifier.is_recurring(),
        available_probes,
        halt,
    }
}

struct Planner<'a> {
    evidence: &'a IncidentEvidence,
    classifier: Classifier<'a>,
    builder: Option<&'a Builder>,
    inquiry: Inquiry,
    /// The incident and its symptoms, as they are after the actions so far.
    incident: Incident,
    symptoms: Vec<Symptom>,
    decision: IncidentDecision,
}

impl Planner<'_> {
    fn push(&mut self, action: IncidentAction) {
        self.decision.actions.push(action);
    }

    fn review_accusation(&mut self) {
        let accused = self.incident.culprit.as_ref().and_then(|it| self.evidence.find_position(it));
        let (Some(position), None) = (accused, &self.incident.corrected_by) else { return };
        if self.inquiry.contradicts_culprit(position) {
            return self
                .retract("A later run showed that the failure does not follow this commit.");
        }
        if !self.incident.provisional || self.is_probing() {
            return;
        }
        match self.inquiry.select_confirmation(position) {
            Next::Probe(position, conditions) => self.probe_at(position, conditions),
            Next::Culprit { .. } => self.push(IncidentAction::Confirm),
            _ => self.retract("No run from a clean tree could confirm it."),
        }
    }

    fn retract(&mut self, reason: &'static str) {
        (self.incident.outcome, self.incident.culprit, self.incident.reverted_by) =
            Default::default();
        self.push(IncidentAction::Retract(reason));
    }

    fn advance_search(&mut self) {
        let evidence = self.evidence;
        let mut suspects = evidence.suspects.clone();
        if !suspects.is_empty() {
            let probabilities = self.inquiry.get_odds().suspects;
            suspects.iter_mut().zip(probabilities).for_each(|(it, odds)| it.probability = odds);
        }
        self.push(IncidentAction::RecordRange(suspects));
        self.split_marks(self.find_diverging_followers());
        // A builder that takes a search over may not have every failure that the first one had.
        let lead_mark = Mark::of(&evidence.lead, &evidence.first);
        self.split(|it| {
            it.mark != lead_mark && evidence.followers.iter().all(|(mark, _)| *mark != it.mark)
        });

        let next = match self.inquiry.halt {
            Some(halt @ Halt::HistoryRewritten) => Next::Inconclusive(halt),
            Some(Halt::BuilderRemoved) => self.inquiry.select_next(),
            _ if evidence.is_range_being_built || self.classifier.awaits_related_search => {
                self.decision.is_undecided = evidence.is_range_being_built;
                return;
            }
            Some(halt @ Halt::NoPass) => Next::Inconclusive(halt),
            _ => self.inquiry.select_next(),
        };
        let bad = evidence.suspects.len();
        let is_masked = !self.classifier.list_commits_to_revert(bad).is_empty();
        match next {
            Next::Probe(position, conditions) => {
                let has_recurred = self.inquiry.runs.others.iter().any(|run| run.has_failed());
                self.decision.is_undecided = position == bad && !has_recurred;
                self.probe_at(position, conditions);
            }
            Next::Culprit { position, is_confirmed } => self.accuse(position, is_confirmed),
            Next::Flaky | Next::StaleTree if is_masked => self.give_up(Halt::NeedsEarlierCulprit),
            Next::Flaky => self.end_flaky(),
            Next::StaleTree => self.end_stale_tree(),
            Next::Machine => self.end_changed_machine(),
            Next::Inconclusive(_) if evidence.lead.failure.kind == Kind::Infra => {
                self.end_machine("The machine was in trouble on every try.".to_owned());
            }
            Next::Inconclusive(halt) => self.give_up(halt),
        }
    }

    /// The commit answers only for the failures that were seen to come with it.
    fn accuse(&mut self, position: usize, is_confirmed: bool) {
        let Some(culprit) = self.evidence.get_commit(position).cloned() else { return };
        let whole = Conditions { whole_step: true, ..self.inquiry.runs.get_required_conditions() };
        let (proof, unproven) = if self.inquiry.is_proven_without_search() {
            // Only a compiler's word is taken without a search.
            (
                Proof::OnlySuspect,
                self.find_followers(|found, _| found.failure.kind != Kind::Compile),
            )
        } else {
            let mut unproven = Vec::new();
            for (at, expected) in [(position - 1, Showing::Passed), (position, Showing::Failed)] {
                let missing = self.find_followers_not_seen(at, expected, Conditions::NARROWED);
                let has_run_whole = |run: &&(usize, std::sync::Arc<Trial>)| {
                    run.0 == at
                        && run.1.build.probe_of.is_some()
                        && run.1.get_conditions().satisfy(whole)
                };
                // Probes run a sample of the failures, so the rest takes one run of the whole step.
                let can_probe = self.inquiry.halt.is_none()
                    && !self.evidence.range_runs.iter().any(|run| has_run_whole(&run));
                if !missing.is_empty() && can_probe {
                    return self.probe_at(at, whole);
                }
                unproven.extend(missing);
            }
            let (suspects, reverted) = (
                self.evidence.suspects.len() as u32,
                self.classifier.list_commits_to_revert(position),
            );
            (Proof::Probes { suspects, reverted }, unproven)
        };
        self.split_marks(unproven);
        (self.incident.culprit, self.incident.provisional) = (Some(culprit.clone()), !is_confirmed);
        self.push(IncidentAction::Accuse { culprit, proof, provisional: !is_confirmed });
    }

    /// An excuse holds only for what was seen to pass, on this builder.
    fn end_flaky(&mut self) {
        let IncidentEvidence { first, suspects, change, .. } = self.evidence;
        self.split_marks(self.find_followers_not_seen(
            suspects.len(),
            Showing::Passed,
            first.get_conditions(),
        ));
        self.split_marks(self.find_followers(|found, _| change.touches_test(&found.failure)));
        self.split(|symptom| symptom.builder != first.build.builder);
        self.end(Ending::Flaky, "It passed on another run of the same code.".to_owned());
    }

    fn end_stale_tree(&mut self) {
        let IncidentEvidence { first, suspects, .. } = self.evidence;
        let clean = Conditions { clean: true, whole_step: false };
        self.split_marks(self.find_followers_not_seen(suspects.len(), Showing::Passed, clean));
        self.split(|symptom| symptom.builder != first.build.builder);
        let remedy = if self.builder.is_some_and(Builder::may_be_cleaned) {
            self.push(IncidentAction::CleanWorkspace);
            "The workspace is cleaned for the next build."
        } else {
            "It is not cleaned until somebody asks for a clean build."
        };
        let reason = format!(
            "The same commit passes from a clean tree, so the worker's tree was stale. The build may lack a dependency. {remedy}"
        );
        self.end(Ending::Machine, reason);
    }

    fn end_changed_machine(&mut self) {
        let (before, after) = self.evidence.setups.clone().unwrap_or_default();
        if !after.has_work_of(&before) {
            return self.give_up(Halt::WorkChanged);
        }
        self.push(IncidentAction::CheckWorker);
        let changes = after.explain_changes_since(&before);
        self.end_machine(format!("A commit that passed before now fails too. {changes}"));
    }

    /// This ending says nothing about another worker's failure.
    fn end_machine(&mut self, reason: String) {
        let first = &self.evidence.first.build;
        self.split(|it| it.builder != first.builder && Some(&it.worker) != first.worker.as_ref());
        self.end(Ending::Machine, reason);
    }

    fn give_up(&mut self, halt: Halt) {
        self.end(Ending::Inconclusive, halt.get_reason().to_owned());
    }

    fn end(&mut self, ending: Ending, reason: String) {
        if (self.incident.outcome, self.incident.reason.as_ref()) != (Some(ending), Some(&reason)) {
            self.push(IncidentAction::End { ending, reason });
        }
    }

    /// A failure that outlives its culprit's revert was brought back, or has a second culprit.
    fn follow_revert(&mut self) {
        let evidence = self.evidence;
        let Some(revert) = self.incident.culprit.as_ref().and_then(|it| evidence.find_revert(it))
        else {
            return;
        };
        if self.incident.reverted_by.as_ref() != Some(&revert.by) {
            self.push(IncidentAction::RecordRevert(revert.by.clone()));
        }
        // A new accusation is stored first.
        let is_new =
            self.decision.actions.iter().any(|it| matches!(it, IncidentAction::Accuse { .. }));
        if is_new
            || !revert.is_outlived
            || self.incident.closed_at.is_some()
            || self.incident.provisional
        {
            return;
        }
        // An incident that this one was reopened from has the same culprit, and reopening again would never end.
        if evidence.related_incidents.iter().any(|other| other.culprit == self.incident.culprit) {
            return;
        }
        let was_probed = evidence.probes.iter().any(|it| it.commit.as_ref() == Some(&revert.by));
        match evidence.revert_probe.as_ref().map(|probe| (probe, self.classifier.classify(probe))) {
            None if !was_probed && self.inquiry.halt.is_none() => {
                self.probe(
                    Some(revert.by.clone()),
                    Vec::new(),
                    self.inquiry.runs.get_required_conditions(),
                );
            }
            Some((probe, showing @ (Showing::Passed | Showing::Failed))) => {
                let revert = Point { build: probe.build.id, commit: revert.by.clone() };
                self.push(IncidentAction::Reopen { revert, passed: showing == Showing::Passed });
            }
            None | Some((_, Showing::Untested)) => {}
        }
    }

    fn is_probing(&self) -> bool {
        self.evidence.probes.iter().any(|probe| probe.state != State::Finished)
    }

    fn probe_at(&mut self, position: usize, conditions: Conditions) {
        let commit =
            self.evidence.get_commit(position).filter(|_| position < self.evidence.suspects.len());
        self.probe(commit.cloned(), self.classifier.list_commits_to_revert(position), conditions);
    }

    /// Probes run one at a time, since each result decides the next.
    fn probe(
        &mut self,
        commit: Option<CommitHash>,
        reverted: Vec<CommitHash>,
        conditions: Conditions,
    ) {
        let IncidentEvidence { first, probes, .. } = self.evidence;
        let mut failures = self.evidence.list_failures();
        failures.retain(|found| self.has_mark(&Mark::of(found, first)));
        let Some(mut focus) = Focus::on(first, &failures).filter(|_| !self.is_probing()) else {
            return;
        };
        focus.reverted = reverted;
        let mut request = ProbeRequest::new(commit, focus, conditions);
        // A warm probe of another commit has replaced the failed build's tree.
        request.rerun &=
            probes.iter().all(|probe| probe.clean || probe.commit == first.build.commit);
        if self.incident.outcome == Some(Ending::Inconclusive) && self.incident.is_searchable() {
            self.push(IncidentAction::Resume);
        }
        self.push(IncidentAction::Probe(request));
    }

    fn has_mark(&self, mark: &Mark) -> bool {
        self.symptoms
            .iter()
            .any(|it| it.mark == *mark && it.builder == self.evidence.first.build.builder)
    }

    fn split(&mut self, is_selected: impl Fn(&Symptom) -> bool) {
        let selected = Vec::from_iter(self.symptoms.extract_if(.., |symptom| is_selected(symptom)));
        if !selected.is_empty() {
            self.push(IncidentAction::Split(selected));
        }
    }

    /// Splits these marks off on every builder.
    fn split_marks(&mut self, marks: Vec<Mark>) {
        let marks = std::collections::HashSet::<Mark>::from_iter(marks);
        self.split(|symptom| marks.contains(&symptom.mark));
    }

    /// `is_selected` gets each follower's failure, and the build that first showed it.
    fn find_followers(&self, is_selected: impl Fn(&StepFailure, &Trial) -> bool) -> Vec<Mark> {
        let followers = self.evidence.followers.iter().filter(|(mark, origin)| {
            mark.find(origin).is_some_and(|found| is_selected(found, origin)) && self.has_mark(mark)
        });
        followers.map(|(mark, _)| mark.clone()).collect()
    }

    /// Finds the followers that some build has without the lead, or lacks while it has the lead.
    fn find_diverging_followers(&self) -> Vec<Mark> {
        let evidence = self.evidence;
        let runs = evidence.list_range_trials().chain(&evidence.last_pass).chain([&evidence.first]);
        let results = Vec::from_iter(runs.map(|run| (run, self.classifier.classify(run))));
        self.find_followers(|found, origin| {
            results.iter().any(|(run, lead_showing)| {
                matches!(
                    (lead_showing, run.shows(found, origin)),
                    (Showing::Failed, Showing::Passed) | (Showing::Passed, Showing::Failed)
                )
            })
        })
    }

    /// Finds the followers for which no run at `position`, under `conditions`, had the `expected` result.
    fn find_followers_not_seen(
        &self,
        position: usize,
        expected: Showing,
        conditions: Conditions,
    ) -> Vec<Mark> {
        let evidence = self.evidence;
        let runs = evidence.range_runs.iter().filter(|(at, _)| *at == position).map(|(_, run)| run);
        let runs = runs.chain((position == evidence.suspects.len()).then_some(&evidence.first));
        let runs = runs.filter(|run| run.get_conditions().satisfy(conditions));
        self.find_followers(|found, origin| {
            !runs.clone().any(|run| match run.shows(found, origin) {
                Showing::Untested => {
                    expected == Showing::Failed && run.counterpart(found, origin).is_some()
                }
                showing => showing == expected,
            })
        })
    }
}
