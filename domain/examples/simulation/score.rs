//! Compares statuses and accusations with the ground truth.

use std::collections::BTreeMap;
use std::fmt;

use buildwright_domain::standing::Standing;

use crate::coordinator::{Coordinator, PullRequestResult};
use crate::history::{History, PullRequest, has_cause};
use crate::support::fault::{Fault, Trigger};
use crate::support::to_index;

#[derive(Clone, Copy, Default)]
pub struct Ratio {
    pub hits: u64,
    pub total: u64,
}

#[derive(Default)]
pub struct Score {
    /// Successes of pull requests with a bug that fails every run under some conditions, by the kind of bug.
    pub pull_request_successes: BTreeMap<&'static str, Ratio>,
    /// Successes of pull requests whose bug prints nothing, because an error of the base stops that test first.
    pub hidden_bug_successes: Ratio,
    /// Successes of the first built commit that holds such a bug.
    pub commit_successes: Ratio,
    /// By failure probability in percent: successes of all pull requests, and of those whose build showed the bug.
    pub intermittent_successes: BTreeMap<u32, [Ratio; 2]>,
    pub innocent_failures: Ratio,
    pub innocent_successes: Ratio,
    /// Of the accusations that stand at the end: those of an innocent commit, and those that a stale tree caused.
    pub false_accusations: Ratio,
    pub stale_tree_accusations: u64,
    /// Innocent pull requests that a stale tree failed on a builder with `probes: false`, which runs nothing to check.
    pub stale_tree_failures_without_probes: u64,
    /// The seeds of the histories that break a guarantee.
    pub violations: Vec<u64>,
}

impl Ratio {
    fn add(&mut self, is_hit: bool) {
        (self.hits, self.total) = (self.hits + u64::from(is_hit), self.total + 1);
    }

    pub fn get_share(self) -> f64 {
        self.hits as f64 / self.total as f64
    }
}

impl fmt::Display for Ratio {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.2}% ({} of {})", 100.0 * self.get_share(), self.hits, self.total)
    }
}

impl Score {
    pub fn add_pull_request(
        &mut self,
        seed: u64,
        (history, pull_request): (&History, &PullRequest),
        result: &PullRequestResult,
    ) {
        let has_succeeded = is_success(&result.status);
        let kind = match pull_request.bug.as_ref().map(|bug| &bug.trigger) {
            None => {
                let is_from_stale_tree = |fault: &Fault| {
                    let is_unchecked =
                        fault.trigger == Trigger::StaleTree || result.has_only_warm_base_runs;
                    involves_stale_tree(fault)
                        && is_unchecked
                        && result.blamed.iter().any(|it| has_cause(it, fault))
                };
                if result.status == Standing::Failed
                    && history.faults.iter().any(is_from_stale_tree)
                {
                    if history.max_probes == 0 {
                        self.stale_tree_failures_without_probes += 1;
                    } else {
                        self.stale_tree_accusations += 1;
                        self.violations.push(seed);
                    }
                }
                self.innocent_failures.add(result.status == Standing::Failed);
                return self.innocent_successes.add(has_succeeded);
            }
            Some(_) if pull_request.is_bug_hidden => {
                return self.hidden_bug_successes.add(has_succeeded);
            }
            Some(Trigger::Intermittent(rate)) => {
                let [all, seen] =
                    self.intermittent_successes.entry((rate * 100.0).round() as u32).or_default();
                all.add(has_succeeded);
                return if result.was_bug_seen {
                    seen.add(has_succeeded)
                };
            }
            Some(Trigger::OrderDependent) => "order-dependent bug",
            Some(Trigger::CleanOnly) if result.was_bug_seen => {
                "clean-only bug that a clean build showed"
            }
            // No policy can see it in a warm tree.
            Some(Trigger::CleanOnly) => return,
            Some(_) => "deterministic bug",
        };
        self.pull_request_successes.entry(kind).or_default().add(has_succeeded);
        self.violations.extend(has_succeeded.then_some(seed));
    }

    pub fn add_branch(&mut self, seed: u64, coordinator: &Coordinator<'_>) {
        let history = coordinator.history;
        // A test that another error already stops cannot show a second bug.
        let is_alone = |bug: &Fault| {
            history.faults.iter().all(|it| it.subject != bug.subject || it.cause == bug.cause)
        };
        let is_certain = |bug: &&Fault| {
            matches!(bug.trigger, Trigger::Always | Trigger::OrderDependent) && is_alone(bug)
        };
        for bug in history.faults.iter().filter(is_certain) {
            let Some(&commit) = history.built_commits.iter().find(|it| bug.commits.contains(it))
            else {
                continue;
            };
            // A reland continues the original failure if no build tested the commits in between.
            let is_broken = |commit| {
                history
                    .faults
                    .iter()
                    .any(|it| it.cause == bug.cause && it.commits.contains(&commit))
            };
            let was_broken = coordinator.find_last_tested_commit(commit).is_some_and(is_broken);
            if let Some(status) = coordinator.get_commit_status(commit).filter(|_| !was_broken) {
                self.commit_successes.add(is_success(&status));
                self.violations.extend(is_success(&status).then_some(seed));
            }
        }

        for record in &coordinator.branch.incidents {
            let Some(accused) = record.incident.culprit.as_ref().map(to_index) else { continue };
            let is_on_subject =
                |fault: &&Fault| record.symptoms[0].mark.0.starts_with(&fault.get_subject_name());
            let mut faults = history.faults.iter().filter(is_on_subject);
            let is_innocent = faults.clone().all(|fault| fault.get_culprit() != Some(accused));
            self.false_accusations.add(is_innocent);
            if is_innocent && faults.any(involves_stale_tree) {
                self.stale_tree_accusations += 1;
                self.violations.push(seed);
            }
        }
    }
}

impl fmt::Display for Score {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "| Measure | Result |\n|---|---|")?;
        for (kind, successes) in &self.pull_request_successes {
            writeln!(f, "| `success` of a pull request: {kind} | {successes} |")?;
        }
        writeln!(
            f,
            "| `success` of a pull request: bug in a test that an error of the base stops first | {} |",
            self.hidden_bug_successes
        )?;
        writeln!(
            f,
            "| `success` of a commit: deterministic or order-dependent bug | {} |",
            self.commit_successes
        )?;
        writeln!(
            f,
            "| Accusations that stand because of a stale tree | {} |",
            self.stale_tree_accusations
        )?;
        writeln!(
            f,
            "| Accusations that stand against an innocent commit, for any reason | {} |",
            self.false_accusations
        )?;
        writeln!(
            f,
            "| Pull requests that a stale tree fails under `probes: false` | {} |",
            self.stale_tree_failures_without_probes
        )?;
        writeln!(f, "| `failure` of an innocent pull request | {} |", self.innocent_failures)?;
        writeln!(f, "| `success` of an innocent pull request | {} |", self.innocent_successes)?;
        writeln!(
            f,
            "\n| An intermittent bug fails | `success` | `success` after a build showed the bug |\n|---|---|---|"
        )?;
        for (percent, [all, seen]) in &self.intermittent_successes {
            writeln!(f, "| {percent}% of runs | {all} | {seen} |")?;
        }
        Ok(())
    }
}

fn is_success(status: &Standing) -> bool {
    matches!(status, Standing::Passed | Standing::Excused)
}

fn involves_stale_tree(fault: &Fault) -> bool {
    matches!(fault.trigger, Trigger::StaleTree | Trigger::HiddenByStaleTree { .. })
}
