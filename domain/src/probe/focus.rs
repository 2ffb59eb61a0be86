//! Chooses what a probe runs.

use diagnose::Failure;
use protocol::CommitHash;
use serde::{Deserialize, Serialize};

use super::Trial;
use super::selector::{Selector, is_build_error, ninja_target, test_name};
use crate::build::{Step, StepFailure};

/// The most tests and targets that a probe takes of one step.
const SAMPLE: usize = 50;
/// The most bytes that their names and patterns may take. `cmd` ignores a variable of more than 8,191 characters.
const SAMPLE_BYTES: usize = 6000;

/// What a probe runs: the steps that failed, each narrowed to its failed tests or targets.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Focus {
    pub(super) steps: Vec<Focused>,
    /// No step is narrowed, and the test steps before them run too, as in the failed build.
    #[serde(default)]
    pub(super) is_whole: bool,
    /// Culprits of an earlier failure that would hide this one, newest first. The worker reverts them before it builds.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reverted: Vec<CommitHash>,
}

/// One planned step.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Focused {
    pub stage: Option<String>,
    pub name: String,
    pub narrowing: Narrowing,
    pub sample: Vec<Subject>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Narrowing {
    /// The step runs in full.
    None,
    /// It builds as usual, and runs only the sample's tests.
    Tests,
    /// It builds only the sample's targets, where it can.
    Targets,
}

/// A test or a target.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Subject {
    pub name: String,
    pub selector: Option<Selector>,
}

impl Focus {
    /// Absent if none of these failures of `origin` is in a step that a probe may run.
    ///
    /// Where a step has too many, the earlier of `failures` are taken.
    pub fn on(origin: &Trial, failures: &[&StepFailure]) -> Option<Self> {
        let mut failed: Vec<(&Step, Vec<&Failure>)> = Vec::new();
        for found in failures {
            let Some(step) = origin.step(found.step).map(|step| origin.planned(step)) else {
                continue;
            };
            match failed.iter_mut().find(|(known, _)| known.number == step.number) {
                Some((_, failures)) => failures.push(&found.failure),
                None if step.built_in => {}
                None => failed.push((step, vec![&found.failure])),
            }
        }
        failed.sort_by_key(|(step, _)| step.number);
        let last = failed.last()?.0.number;
        let focused = |(step, failures): (&Step, Vec<&Failure>)| {
            // A later step may need all that this one builds.
            let narrowing = match narrowing(&failures, origin.build.trust.is_trusted()) {
                Narrowing::Targets if step.number != last => Narrowing::None,
                narrowing => narrowing,
            };
            let (stage, name) = (step.stage.clone(), step.name.clone());
            Focused { stage, name, narrowing, sample: sample(&failures) }
        };
        let steps = failed.into_iter().map(focused).collect();
        Some(Self { steps, is_whole: false, reverted: Vec::new() })
    }

    /// The same steps, each in full.
    #[must_use]
    pub fn into_whole(mut self) -> Self {
        self.steps.iter_mut().for_each(|step| step.narrowing = Narrowing::None);
        Self { is_whole: true, ..self }
    }

    pub(super) fn of_step(&self, stage: Option<&str>, name: &str) -> Option<&Focused> {
        self.steps.iter().find(|step| step.name == name && step.stage.as_deref() == stage)
    }
}

impl Trial {
    /// Returns whether the planned `step` ran without a filter on its tests or targets.
    pub(crate) fn ran_unfiltered(&self, step: &Step) -> bool {
        let focus = self.focus.as_ref();
        let focused = focus.and_then(|focus| focus.of_step(step.stage.as_deref(), &step.name));
        focused.is_none_or(|focused| focused.narrowing == Narrowing::None)
    }

    /// Whether this probe did all that a probe can to test `failure` of `origin`. One outside its sample is still open.
    pub fn asked_about(&self, failure: &StepFailure, origin: &Self) -> bool {
        let Some(focus) = &self.focus else { return true };
        let step = origin.step(failure.step).map(|step| origin.planned(step));
        let focused = step.and_then(|step| focus.of_step(step.stage.as_deref(), &step.name));
        focused.is_some_and(|focused| match subject(&failure.failure) {
            Some(name) => focused.has(name),
            None => focused.covers(&failure.failure),
        })
    }
}

impl Focused {
    fn has(&self, name: &str) -> bool {
        self.sample.iter().any(|subject| subject.name == name)
    }

    /// Whether the step, narrowed like this, still does what failed.
    pub fn covers(&self, failure: &Failure) -> bool {
        let is_sampled = || subject(failure).is_some_and(|name| self.has(name));
        match self.narrowing {
            Narrowing::None => true,
            Narrowing::Tests => is_build_error(failure) || is_sampled(),
            Narrowing::Targets => is_sampled(),
        }
    }
}

fn narrowing(failures: &[&Failure], is_trusted: bool) -> Narrowing {
    // A stranger's log must not make a probe of the base, which has secrets, build `deploy`.
    let is_harmless =
        |target: &str| is_trusted || target.ends_with(".o") || target.ends_with(".obj");
    if failures.iter().all(|failure| ninja_target(failure).is_some_and(is_harmless)) {
        return Narrowing::Targets;
    }
    // A test of any other runner may wrap lit or GoogleTest, and a filter would let it pass untried.
    let mut tests = failures.iter().filter(|failure| !is_build_error(failure)).peekable();
    if tests.peek().is_some() && tests.all(|failure| Selector::of(failure).is_some()) {
        Narrowing::Tests
    } else {
        Narrowing::None
    }
}

/// The test or target whose pass a log can name.
fn subject(failure: &Failure) -> Option<&str> {
    test_name(failure).or(failure.subject.as_deref().filter(|_| is_build_error(failure)))
}

fn sample(failures: &[&Failure]) -> Vec<Subject> {
    let (mut sample, mut bytes) = (Vec::<Subject>::new(), 0);
    for failure in failures {
        let Some(name) = subject(failure) else { continue };
        if sample.iter().any(|known| known.name == name) {
            continue;
        }
        let selector = Selector::of(failure);
        let patterns = selector.iter().flat_map(|selector| selector.lit_patterns(name));
        // With room for a separator, and for the quoting of each quote.
        let size = |text: &str| text.len() + 1 + 4 * text.matches('\'').count();
        bytes += patterns.map(|pattern| size(&pattern)).sum::<usize>().max(size(name));
        if sample.len() == SAMPLE || (bytes > SAMPLE_BYTES && !sample.is_empty()) {
            break;
        }
        sample.push(Subject { name: name.to_owned(), selector });
    }
    sample
}
