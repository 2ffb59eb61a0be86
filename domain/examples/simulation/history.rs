//! Draws one random history: a short branch with planted faults, and pull requests on it.

use diagnose::{Failure, Kind};
use fastrand::Rng;

use crate::support::branch::Repository;
use crate::support::fault::{Fault, Trigger, get_source_file};
use buildwright_domain::build::StepFailure;

/// The failure probabilities of intermittent bugs.
pub const FAILURE_RATES: [f64; 6] = [0.05, 0.1, 0.3, 0.5, 0.75, 0.9];
const BATCH_COUNT: usize = 6;
const PULL_REQUEST_COUNT: usize = 3;

pub struct History {
    /// The commits that the branch's builder builds, in order. The first is commit 0.
    pub built_commits: Vec<usize>,
    /// In the order in which their errors are printed.
    pub faults: Vec<Fault>,
    pub pull_requests: Vec<PullRequest>,
    /// The builder builds pushes too. Otherwise only probes build the base.
    pub builds_branch: bool,
    /// `probes.max_runs`, or 0 for `probes: false`.
    pub max_probes: usize,
    /// For each build and probe.
    pub loss_probability: f64,
    pub cancel_probability: f64,
    pub clean_probability: f64,
}

pub struct PullRequest {
    pub base: usize,
    pub bug: Option<Fault>,
    /// An error of the base stops the test before `bug` can show.
    pub is_bug_hidden: bool,
    pub changed_files: Vec<String>,
}

impl History {
    pub fn draw(rng: &mut Rng) -> Self {
        let mut built_commits = vec![0];
        for _ in 0..BATCH_COUNT {
            built_commits.push(built_commits[built_commits.len() - 1] + rng.usize(1..=4));
        }
        let mut history = Self {
            built_commits,
            faults: Vec::new(),
            pull_requests: Vec::new(),
            builds_branch: rng.f64() < 0.8,
            max_probes: if rng.f64() < 0.1 { rng.usize(0..=6) } else { 30 },
            loss_probability: if rng.f64() < 0.1 { 0.3 } else { 0.0 },
            cancel_probability: if rng.f64() < 0.1 { 0.1 } else { 0.0 },
            clean_probability: [0.0, 0.1, 0.3, 1.0][rng.usize(..4)],
        };
        history.add_branch_faults(rng);
        for _ in 0..PULL_REQUEST_COUNT {
            let pull_request = history.draw_pull_request(rng);
            history.pull_requests.push(pull_request);
        }
        history.pull_requests.sort_by_key(|pull_request| pull_request.base);
        history
    }

    pub fn get_tip(&self) -> usize {
        self.built_commits[BATCH_COUNT]
    }

    fn add_branch_faults(&mut self, rng: &mut Rng) {
        let (tip, all_commits) = (self.get_tip(), 0..usize::MAX);
        if rng.f64() < 0.5 {
            let start = rng.usize(1..tip);
            let commits = start..start + rng.usize(1..=tip);
            let trigger = match rng.f64() {
                roll if roll < 0.15 => {
                    Trigger::HiddenByStaleTree { until: start + rng.usize(1..=4) }
                }
                _ => draw_trigger(rng),
            };
            let first = draw_bug(rng, 0, trigger, commits);
            self.faults.push(first.clone());
            let later_start = first.commits.end + rng.usize(1..=3);
            match rng.f64() {
                // A reland.
                roll if roll < 0.15 => {
                    self.faults.push(Fault { commits: later_start..usize::MAX, ..first })
                }
                // A second break of the same test, whose error comes before or after the first's.
                roll if roll < 0.3 && first.commits.len() > 1 => {
                    let commits = rng.usize(start + 1..first.commits.end)..usize::MAX;
                    let second = Fault { cause: 10, trigger: Trigger::Always, commits, ..first };
                    self.faults.insert(rng.usize(0..=1), second);
                }
                _ => {}
            }
        }
        if rng.f64() < 0.25 {
            let kind = if rng.bool() { Kind::Test } else { Kind::Compile };
            self.faults.push(Fault::new(
                kind,
                1,
                Trigger::StaleTree,
                rng.usize(1..=tip)..usize::MAX,
            ));
        }
        if rng.f64() < 0.25 {
            let rate = 0.01 * 30_f64.powf(rng.f64());
            self.faults.push(Fault::new(Kind::Test, 2, Trigger::Flaky(rate), all_commits.clone()));
        }
        if rng.f64() < 0.02 {
            // Each build or probe takes one minute.
            let start = f64::from(rng.u8(1..20));
            let period = start..start + f64::from(rng.u8(1..40));
            self.faults.push(Fault::new(Kind::Test, 4, Trigger::Machine(period), all_commits));
        }
    }

    fn draw_pull_request(&self, rng: &mut Rng) -> PullRequest {
        let base = self.built_commits[rng.usize(..=BATCH_COUNT)];
        let branch_bug = self.faults.iter().find(|fault| fault.subject == 0 && fault.cause == 0);
        let is_on_base = |bug: &Fault| {
            self.faults.iter().any(|it| it.cause == bug.cause && it.commits.contains(&base))
        };
        let all_commits = 0..usize::MAX;
        let bug = match (rng.f64(), branch_bug) {
            (roll, _) if roll < 0.5 => None,
            // It relands a reverted culprit.
            (roll, Some(bug)) if roll < 0.7 && bug.commits.end <= base && !is_on_base(bug) => {
                Some(Fault {
                    commits: all_commits,
                    trigger: draw_trigger_like(&bug.trigger),
                    ..bug.clone()
                })
            }
            // It adds an error to a test that the base may fail too.
            (roll, Some(bug)) if roll < 0.6 => Some(Fault {
                cause: 20,
                commits: all_commits,
                trigger: Trigger::Always,
                ..bug.clone()
            }),
            _ => {
                let trigger = draw_trigger(rng);
                Some(draw_bug(rng, 3, trigger, all_commits))
            }
        };
        let mut changed_files = vec!["README.md".to_owned()];
        if let Some(bug) = &bug {
            changed_files.push(get_source_file(bug.subject));
            changed_files.extend((rng.f64() < 0.3).then(|| format!("test/t{}.test", bug.subject)));
        }
        let stops_test = |it: &Fault| it.hides_later_faults && it.commits.contains(&base);
        let is_bug_hidden = bug.as_ref().is_some_and(|bug| {
            self.faults.iter().any(|it| it.subject == bug.subject && stops_test(it))
        });
        PullRequest { base, bug, is_bug_hidden, changed_files }
    }

    /// Lists the files that `commit` changes. A culprit and its revert change the source file of its failure.
    pub fn list_files(&self, commit: usize) -> Vec<String> {
        let is_touched = |fault: &&Fault| match fault.trigger {
            Trigger::HiddenByStaleTree { until } if until == commit => true,
            Trigger::Flaky(_) | Trigger::Machine(_) => false,
            _ => [fault.commits.start, fault.commits.end].contains(&commit),
        };
        self.faults.iter().filter(is_touched).map(|fault| get_source_file(fault.subject)).collect()
    }
}

/// The history up to `tip`.
pub struct Snapshot<'a> {
    pub history: &'a History,
    pub tip: usize,
}

impl Repository for Snapshot<'_> {
    fn list_changed_files(&self, commit: usize, _: &StepFailure) -> Vec<String> {
        self.history.list_files(commit)
    }

    fn find_revert(&self, commit: usize) -> Option<usize> {
        let fault = self.history.faults.iter().find(|fault| fault.get_culprit() == Some(commit))?;
        Some(fault.commits.end).filter(|&revert| revert <= self.tip)
    }
}

pub fn has_cause(failure: &Failure, fault: &Fault) -> bool {
    failure.causes.iter().any(|cause| cause.starts_with(&fault.get_error_prefix()))
}

fn draw_trigger(rng: &mut Rng) -> Trigger {
    match rng.f64() {
        roll if roll < 0.4 => Trigger::Always,
        roll if roll < 0.55 => Trigger::OrderDependent,
        roll if roll < 0.7 => Trigger::CleanOnly,
        _ => Trigger::Intermittent(FAILURE_RATES[rng.usize(..FAILURE_RATES.len())]),
    }
}

/// A pull request rebuilds the files that it changes, so no stale tree hides its bug.
fn draw_trigger_like(trigger: &Trigger) -> Trigger {
    match trigger {
        Trigger::HiddenByStaleTree { .. } => Trigger::Always,
        other => other.clone(),
    }
}

fn draw_bug(
    rng: &mut Rng,
    subject: usize,
    trigger: Trigger,
    commits: std::ops::Range<usize>,
) -> Fault {
    let is_test_only = matches!(trigger, Trigger::OrderDependent | Trigger::Intermittent(_));
    let kind = if is_test_only || rng.f64() < 0.7 { Kind::Test } else { Kind::Compile };
    Fault {
        has_varying_message: kind == Kind::Test && rng.f64() < 0.15,
        hides_later_faults: subject == 0 && rng.bool(),
        ..Fault::new(kind, subject, trigger, commits)
    }
}
