//! The ground truth: what fails, at which commits, and under which conditions.

use std::ops::Range;

use buildwright_domain::probe::Conditions;
use diagnose::{Failure, Kind, Signature};
use fastrand::Rng;

use super::Time;

#[derive(Clone, Debug)]
pub struct Fault {
    /// `Test` or `Compile`.
    pub kind: Kind,
    /// The test or target. Several faults may break one.
    pub subject: usize,
    /// Identifies the error text. A reland has that of the original.
    pub cause: usize,
    pub trigger: Trigger,
    /// From the commit that introduces it up to its revert.
    pub commits: Range<usize>,
    /// Its error text holds a random seed.
    pub has_varying_message: bool,
    /// The test stops at this error, so the errors of faults later in the list are not printed.
    pub hides_later_faults: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Trigger {
    Always,
    /// Only when the whole step runs.
    OrderDependent,
    /// Only from empty build directories.
    CleanOnly,
    /// With this probability in each run.
    Intermittent(f64),
    /// Always, except that a tree from before the bug hides it until this commit rebuilds the dependent file.
    HiddenByStaleTree {
        until: usize,
    },
    /// No bug: a tree that was last cleaned on the other side of `commits.start` fails.
    StaleTree,
    /// No bug: it fails with this probability in each run.
    Flaky(f64),
    /// No bug: every commit fails during this time.
    Machine(Range<Time>),
}

/// Where and how one build or probe runs.
#[derive(Clone, Copy)]
pub struct RunContext<'a> {
    /// For a pull request, its base.
    pub commit: usize,
    /// The commits that are reverted before the build.
    pub reverted: &'a [usize],
    pub conditions: Conditions,
    /// The commit at which the warm tree was last built from clean.
    pub tree_origin: usize,
    pub time: Time,
}

impl Fault {
    pub fn new(kind: Kind, subject: usize, trigger: Trigger, commits: Range<usize>) -> Self {
        Self {
            kind,
            subject,
            cause: subject,
            trigger,
            commits,
            has_varying_message: false,
            hides_later_faults: false,
        }
    }

    /// Returns the commit that is to blame, if any is.
    pub fn get_culprit(&self) -> Option<usize> {
        let is_bug =
            !matches!(self.trigger, Trigger::StaleTree | Trigger::Flaky(_) | Trigger::Machine(_));
        is_bug.then_some(self.commits.start)
    }

    pub fn occurs(&self, context: RunContext<'_>, rng: &mut Rng) -> bool {
        let RunContext { commit, reverted, conditions, tree_origin, time } = context;
        let is_present = self.commits.contains(&commit) && !reverted.contains(&self.commits.start);
        let is_tree_older = !conditions.clean && tree_origin < self.commits.start;
        match &self.trigger {
            Trigger::Always => is_present,
            Trigger::OrderDependent => is_present && conditions.whole_step,
            Trigger::CleanOnly => is_present && conditions.clean,
            Trigger::Intermittent(rate) | Trigger::Flaky(rate) => is_present && rng.f64() < *rate,
            Trigger::HiddenByStaleTree { until } => {
                is_present && (!is_tree_older || commit >= *until)
            }
            Trigger::StaleTree => {
                !conditions.clean && is_tree_older == (commit >= self.commits.start)
            }
            Trigger::Machine(period) => period.contains(&time),
        }
    }

    /// Returns its error text, up to the seed.
    pub fn get_error_prefix(&self) -> String {
        format!("error: check{} failed with seed ", self.cause)
    }

    /// Returns the name of its test or target.
    pub fn get_subject_name(&self) -> String {
        match self.kind {
            Kind::Test => format!("Suite :: t{}.test", self.subject),
            _ => format!("f{}.o", self.subject),
        }
    }
}

/// Returns the source file that a failure of `subject` names.
pub fn get_source_file(subject: usize) -> String {
    format!("lib/f{subject}.cpp")
}

/// Returns what diagnosis would find when `faults` occur: one failure for each test or target, with all its causes.
pub fn create_failures(faults: &[&Fault], rng: &mut Rng) -> Vec<Failure> {
    let mut failures = Vec::new();
    for (index, first) in faults.iter().enumerate() {
        if faults[..index].iter().any(|earlier| earlier.subject == first.subject) {
            continue;
        }
        let mut causes = Vec::new();
        for fault in faults[index..].iter().filter(|fault| fault.subject == first.subject) {
            let seed = if fault.has_varying_message { rng.u32(..) } else { 0 };
            let cause = format!("{}{seed}", fault.get_error_prefix());
            if !causes.contains(&cause) {
                causes.push(cause);
            }
            if fault.hides_later_faults {
                break;
            }
        }
        let name = first.get_subject_name();
        failures.push(Failure {
            kind: first.kind,
            file: Some(get_source_file(first.subject)),
            line: None,
            in_checkout: first.kind == Kind::Compile,
            message: causes[0].clone(),
            excerpt: String::new(),
            signature: Signature { key: format!("{name} {}", causes[0]), weak: false },
            log_line: Some(1),
            reproduce: (first.kind == Kind::Compile).then(|| format!("ninja {name}")),
            subject: Some(name),
            causes,
        });
    }
    failures
}
