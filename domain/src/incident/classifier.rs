//! What each build shows about the failure that a search follows, where an earlier failure of the same test may hide it.

use std::collections::HashSet;

use diagnose::Kind;
use protocol::CommitHash;

use super::filing::has_unstable_causes;
use super::runs::{SearchRun, SearchRuns};
use super::{Incident, IncidentEvidence};
use crate::causes::CausePatterns;
use crate::probe::{Conditions, Showing, Trial, learn_cause_patterns};

pub struct Classifier<'a> {
    evidence: &'a IncidentEvidence,
    patterns: CausePatterns,
    /// Newest first.
    earlier_culprits: Vec<EarlierCulprit<'a>>,
    /// Any failure of the same test or target counts as the one that the search follows.
    accepts_other_causes: bool,
    /// Another incident is still looking for the culprit of a failure that may hide this one.
    pub awaits_related_search: bool,
}

/// A suspect that is known to break the same test in another incident.
struct EarlierCulprit<'a> {
    commit: &'a CommitHash,
    /// The positions of the commits that hold it.
    positions: std::ops::Range<usize>,
}

impl<'a> Classifier<'a> {
    pub fn new(evidence: &'a IncidentEvidence) -> Self {
        let (lead, first) = (&evidence.lead, &*evidence.first);
        let runs = evidence.list_range_trials().map(|run| &**run);
        let patterns = learn_cause_patterns(lead, first, runs.clone());
        let has_unstable_causes = has_unstable_causes(lead, first, &patterns, runs.clone());

        let builds = runs.filter(|run| run.build.probe_of.is_none() && !has_unstable_causes);
        let differing =
            builds.filter(|run| run.compare(lead, first, &patterns) == Showing::Untested);
        let other_failures =
            Vec::from_iter(differing.filter_map(|run| run.counterpart(lead, first)));
        let has_other_causes =
            |incident: &Incident| other_failures.iter().any(|it| it.incident == Some(incident.id));
        let find_earlier_culprit = |incident: &'a Incident| {
            let commit = incident.culprit.as_ref()?;
            let start = evidence.find_position(commit)?;
            let end = evidence.find_revert(commit).and_then(|it| evidence.find_position(&it.by));
            // With the same causes, it is this failure's culprit too, unless the failure has outlived its revert.
            (has_other_causes(incident) || end.is_some())
                .then_some(EarlierCulprit { commit, positions: start..end.unwrap_or(usize::MAX) })
        };
        let related = &evidence.related_incidents;
        let mut earlier_culprits = Vec::from_iter(related.iter().filter_map(find_earlier_culprit));
        earlier_culprits.sort_by_key(|it| std::cmp::Reverse(it.positions.start));
        earlier_culprits.dedup_by_key(|it| it.commit);

        let is_named_test = lead.failure.kind == Kind::Test && lead.failure.subject.is_some();
        Self {
            accepts_other_causes: has_unstable_causes
                || (is_named_test && other_failures.is_empty()),
            awaits_related_search: related
                .iter()
                .any(|it| it.outcome.is_none() && has_other_causes(it)),
            evidence,
            patterns,
            earlier_culprits,
        }
    }

    /// Lists the commits that a probe at `position` must revert, newest first.
    pub fn list_commits_to_revert(&self, position: usize) -> Vec<CommitHash> {
        let held = self.earlier_culprits.iter().filter(|it| it.positions.contains(&position));
        held.map(|it| it.commit.clone()).collect()
    }

    pub fn classify(&self, run: &Trial) -> Showing {
        let (lead, first) = (&self.evidence.lead, &*self.evidence.first);
        let showing = run.compare(lead, first, &self.patterns);
        let (Showing::Untested, Some(found)) = (showing, run.counterpart(lead, first)) else {
            return showing;
        };
        let at_last_pass =
            self.evidence.last_pass.as_ref().and_then(|it| it.counterpart(lead, first));
        if at_last_pass.is_some_and(|it| self.patterns.contains_all(&it.failure, &found.failure)) {
            Showing::Passed
        } else if self.accepts_other_causes
            || self.patterns.share_cause(&lead.failure, &found.failure)
        {
            Showing::Failed
        } else {
            Showing::Untested
        }
    }

    /// Returns `None` if an earlier culprit may have decided the result of `run`, which has `position`.
    pub fn classify_in_range(&self, position: usize, run: &Trial) -> Option<Showing> {
        let showing = self.classify(run);
        let is_valid = run.get_reverted_commits() == self.list_commits_to_revert(position)
            || (run.get_reverted_commits().is_empty() && showing == Showing::Passed);
        is_valid.then_some(showing)
    }

    pub fn list_runs(&self) -> SearchRuns {
        let IncidentEvidence { first, lead, probes, .. } = self.evidence;
        let requested_worker = || probes.iter().rev().find_map(|it| it.requested_worker.clone());
        let worker = self.evidence.get_worker().or_else(requested_worker);
        let (bad, mut others, mut lost_at) =
            (self.evidence.suspects.len(), Vec::new(), HashSet::new());
        for &(position, ref run) in &self.evidence.range_runs {
            let Some(showing) = self.classify_in_range(position, run) else { continue };
            let (build, is_on_worker) = (&run.build, run.build.worker == worker);
            // One lost probe says nothing about its commit. After a second, no other is tried.
            let is_untestable = build.probe_of.is_some()
                && !build.was_called_off()
                && run.asked_about(lead, first)
                && !(run.was_lost() && lost_at.insert(position));
            if showing != Showing::Untested || is_untestable {
                others.push(SearchRun {
                    position,
                    showing,
                    conditions: run.get_conditions(),
                    is_fresh: is_on_worker && build.started_at > first.build.started_at,
                    is_probe: is_on_worker && build.probe_of.is_some(),
                });
            }
        }
        let later_failures = self.list_later_results().filter(|&(it, _)| it == Showing::Failed);
        others.extend(later_failures.map(|(showing, conditions)| SearchRun {
            position: bad,
            showing,
            conditions,
            is_fresh: false,
            is_probe: false,
        }));
        let last_pass = self.evidence.last_pass.as_ref();
        SearchRuns {
            bad,
            last_pass_conditions: last_pass.map(|it| it.get_conditions()).unwrap_or_default(),
            first_failure_conditions: first.get_conditions(),
            others,
        }
    }

    /// Lists the later builds that tested the failure, oldest first.
    pub fn list_later_results(&self) -> impl Iterator<Item = (Showing, Conditions)> {
        let results =
            self.evidence.later_runs.iter().map(|run| (self.classify(run), run.get_conditions()));
        results.filter(|&(showing, _)| showing != Showing::Untested)
    }

    /// Returns whether the builder's two newest builds that tested the failure both have it.
    pub fn is_recurring(&self) -> bool {
        let IncidentEvidence { first, later_runs, .. } = self.evidence;
        let runs = self.evidence.list_range_trials().chain([first]).chain(later_runs);
        let mut builds = Vec::from_iter(runs.filter(|run| run.build.probe_of.is_none()));
        builds.sort_by_key(|run| run.build.id);
        let showings = builds.iter().map(|run| self.classify(run));
        let showings = Vec::from_iter(showings.filter(|&it| it != Showing::Untested));
        showings.ends_with(&[Showing::Failed; 2])
    }
}

impl IncidentEvidence {
    /// Returns whether the last pass was warm and its commit fails from clean. Its tree may have hidden an older
    /// culprit, so the range should start at the last pass from clean, if there is one.
    pub fn needs_clean_last_pass(&self) -> bool {
        let is_unchanged = self.setups.as_ref().is_some_and(|(before, after)| {
            after.has_work_of(before) && after.changes_since(before).is_empty()
        });
        let runs = Classifier::new(self).list_runs();
        is_unchanged
            && self.lead.failure.kind != Kind::Infra
            && runs.count_clean(0, Showing::Failed) > 0
            && runs.count_clean(0, Showing::Passed) == 0
            && !runs.is_intermittent_in_warm_trees()
    }
}
