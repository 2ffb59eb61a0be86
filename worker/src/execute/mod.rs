//! Runs a plan's steps in order.

mod clean;
mod command;
mod exports;
mod health;
mod results;
mod run;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{bail, ensure};
use protocol::{
    Action, BuildEnding, Capability, Checkout, Clean, Ending, Event, OnFailure, Outcome, Plan, Run,
    Shortcut, Step, StepOutcome, limits,
};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::artifacts::Courier;
use crate::checkout::{self, Git};
use crate::policy::Policy;
use crate::process::{Bounds, Deadline, Process};
use crate::recorder::{Finish, Mask, Progress, Recorder, clip};
use crate::transfer::Client;
use crate::workspace::{Inputs, Workspace};
use clean::Cleaner;
use command::Scope;
use exports::{ExportReader, Exports};
pub use health::check_health;
use results::Collector;

/// What this worker can do beyond the first release's plans.
pub fn capabilities() -> BTreeSet<Capability> {
    let names = [
        Capability::ARTIFACTS,
        Capability::EXPORT_ENV,
        Capability::MERGE,
        Capability::RESULTS,
        Capability::REVERT,
        Capability::SECRETS,
        Capability::SHELL,
    ];
    names.map(|name| Capability(name.into())).into()
}

/// Runs `plan` in a workspace under `dir`, which is a worker's folder.
///
/// `progress` gets every event from `BuildStarted` to `BuildFinished`. Dropping its receiver cancels the build.
pub async fn execute(
    plan: Plan,
    dir: &Path,
    progress: mpsc::Sender<Progress>,
    cancel: CancellationToken,
) -> Outcome {
    execute_for(None, &Policy::default(), plan, dir, progress, cancel).await
}

/// [`execute()`], with a coordinator that keeps artifacts and whose mirrors stand in for repositories.
pub async fn execute_for(
    coordinator: Option<&Client>,
    policy: &Policy,
    plan: Plan,
    dir: &Path,
    progress: mpsc::Sender<Progress>,
    cancel: CancellationToken,
) -> Outcome {
    let cancel = cancel.child_token();
    let mut recorder =
        Recorder::new(progress, cancel.clone(), plan.limits, plan.steps.len() as u32);
    let mut policy = policy.clone();
    policy.withheld.extend(plan.withheld.iter().cloned());
    let claim = async {
        check(&plan)?;
        recorder.set_mask(Mask::new(plan.secrets.values().map(|value| value.0.as_str()))?);
        Workspace::claim(dir, &plan).await
    };
    let claimed = claim.await;
    let root = claimed.as_ref().map_or(dir, |(workspace, ..)| &workspace.root);
    let workspace = clip(&root.to_string_lossy(), limits::TEXT);
    recorder.event(Event::BuildStarted { workspace }).await;

    let (outcome, ending, started_clean) = match claimed {
        Ok((workspace, built, tree)) => {
            let mut build = Build {
                plan: &plan,
                policy: &policy,
                coordinator,
                workspace: &workspace,
                recorder: &mut recorder,
                cancel,
                deadline: plan.timeout.and_then(Deadline::after),
                inputs: Inputs { recipe: plan.recipe.clone(), sources: BTreeMap::new() },
                cleaner: Cleaner::new(built, tree, &plan.recipe),
                exports: Exports::default(),
                course: Course::Going,
                worst: StepOutcome::Passed,
                dirty: false,
            };
            let outcome = build.run().await;
            let started_clean = !workspace.used || build.cleaner.has_cleaned_workspace();
            let (built, tree) = build.cleaner.finish(&build.inputs);
            let built = (!build.dirty).then_some(built);
            // Before the last event, so that the next build finds this workspace free.
            workspace.leave(built, tree).await;
            (outcome, BuildEnding::Done, Some(started_clean))
        }
        Err(error) => (
            Outcome::Error,
            BuildEnding::Interrupted(clip(&format!("{error:#}"), limits::TEXT)),
            None,
        ),
    };
    recorder.event(Event::BuildFinished { outcome, ending, started_clean }).await;
    outcome
}

fn check(plan: &Plan) -> anyhow::Result<()> {
    if let Some(Capability(name)) = plan.capabilities.difference(&capabilities()).next() {
        bail!("this worker is too old for the plan, which needs `{name}`");
    }
    let (steps, limit) = (plan.steps.len(), plan.limits.steps);
    ensure!(steps <= limit as usize, "the plan has {steps} steps, and the limit is {limit}");
    Ok(())
}

/// Which of the remaining steps run.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Course {
    Going,
    /// Only those marked `always`.
    Halted,
    /// None: the build was cancelled, or ran out of time.
    Over,
}

struct Build<'a> {
    plan: &'a Plan,
    policy: &'a Policy,
    coordinator: Option<&'a Client>,
    workspace: &'a Workspace,
    recorder: &'a mut Recorder,
    cancel: CancellationToken,
    deadline: Option<Deadline>,
    /// Grows with each checkout.
    inputs: Inputs,
    cleaner: Cleaner,
    exports: Exports,
    course: Course,
    worst: StepOutcome,
    /// A step was killed, and may have left half a file.
    dirty: bool,
}

impl Build<'_> {
    async fn run(&mut self) -> Outcome {
        for (planned, step) in (0..).zip(&self.plan.steps) {
            if self.is_due(step) {
                // Boxed, because a debug build copies this large future into the frame of every caller.
                Box::pin(self.run_step(planned, step)).await;
            } else if !matches!(step.action, Action::Clean(_)) {
                self.recorder.start_step(planned, &step.name).await;
                self.recorder.finish(Finish::new(StepOutcome::Skipped, Ending::Done)).await;
            }
        }
        match self.worst {
            StepOutcome::Skipped | StepOutcome::Passed | StepOutcome::Warnings => Outcome::Passed,
            StepOutcome::Failed => Outcome::Failed,
            StepOutcome::Error => Outcome::Error,
            StepOutcome::Cancelled => Outcome::Cancelled,
        }
    }

    fn is_due(&mut self, step: &Step) -> bool {
        let due = self.course == Course::Going || (self.course == Course::Halted && step.always);
        if due && self.cancel.is_cancelled() {
            (self.course, self.worst, self.dirty) = (Course::Over, StepOutcome::Cancelled, true);
            return false;
        }
        due
    }

    async fn run_step(&mut self, planned: u32, step: &Step) {
        let deadline =
            step.timeout.and_then(Deadline::after).into_iter().chain(self.deadline).min();
        let bounds = Bounds { deadline, idle: step.idle_timeout, cancel: self.cancel.clone() };
        let finish = match &step.action {
            Action::Checkout(checkout) => {
                self.recorder.start_step(planned, &step.name).await;
                self.check_out(checkout, &bounds).await.into()
            }
            Action::Clean(clean) => match self.clean(planned, step, clean, &bounds).await {
                Some(ending) => ending.into(),
                None => return,
            },
            Action::Artifacts(artifacts) => {
                self.recorder.start_step(planned, &step.name).await;
                let Self { plan, coordinator, workspace, .. } = *self;
                let (build, recorder, bounds) = (plan.build, &mut *self.recorder, &bounds);
                Courier { build, coordinator, workspace, recorder, bounds }.run(artifacts).await
            }
            Action::Run(run) => {
                self.recorder.start_step(planned, &step.name).await;
                let shortcut = self.shortcut(run, &bounds).await;
                let run = shortcut.as_ref().unwrap_or(run);
                self.run_command(step, run, &bounds).await.unwrap_or_else(Finish::from)
            }
        };
        self.conclude(step, finish).await;
    }

    /// What to run in place of `run`, if it has a shortcut whose check passes.
    async fn shortcut(&self, run: &Run, bounds: &Bounds) -> Option<Run> {
        let Shortcut { check, command } = run.shortcut.clone()?;
        let (workspace, policy) = (self.workspace, self.policy);
        let scope = self.scope(run);
        let check = Run { command: check, ..run.clone() };
        let invocation = scope.step(self.plan, &check, workspace, false).await.ok()?;
        let invocation = policy.apply(invocation, &[("BUILDWRIGHT_WORKSPACE", &workspace.root)]);
        let mut process = Process::start(invocation, &workspace.mark, bounds).await.ok()?;
        while process.output().await.is_some() {}
        (process.ending().await == Ending::Exited(0)).then_some(Run { command, ..check })
    }

    fn scope<'s>(&'s self, run: &'s Run) -> Scope<'s> {
        let secrets = run.secrets.iter().map(|(name, id)| (&**name, self.plan.secrets.get(id)));
        let (root, secrets) = (&self.workspace.root, secrets.collect());
        Scope { root, policy: self.policy, exports: &self.exports, secrets }
    }

    async fn run_command(
        &mut self,
        step: &Step,
        run: &Run,
        bounds: &Bounds,
    ) -> Result<Finish, Ending> {
        let (workspace, policy) = (self.workspace, self.policy);
        let scope = self.scope(run);
        let mut invocation =
            scope.step(self.plan, run, workspace, self.cleaner.clobbered()).await?;
        let fill = |parts: &[_]| scope.fill(parts).into();
        let collector = Collector::prepare(run, workspace, &mut invocation, fill).await;
        let changed_files = workspace.changed_files();
        let places = [
            ("BUILDWRIGHT_WORKSPACE", &*workspace.root),
            ("BUILDWRIGHT_CHANGED_FILES", &changed_files),
        ];
        let process =
            Process::start(policy.apply(invocation, &places), &workspace.mark, bounds).await?;

        let mut exported = run.export_env.then(|| ExportReader::new(self.exports.clone()));
        let runner = run::Runner {
            recorder: self.recorder,
            on_failure: step.on_failure,
            exported: exported.as_mut(),
        };
        let finish = runner.run(process, run.annotated).await;
        if let Some(collector) = collector {
            collector.collect(self.recorder, &self.cancel).await;
        }
        if let Some(exported) = exported.filter(|_| finish.outcome < StepOutcome::Failed) {
            self.exports = exported.finish()?;
        }
        Ok(finish)
    }

    async fn check_out(&mut self, checkout: &Checkout, bounds: &Bounds) -> Ending {
        let git = Git::new(self.recorder, self.workspace, bounds);
        match checkout::check_out(git, checkout, self.coordinator).await {
            Ok(source) => {
                self.inputs.sources.insert(checkout.dir.clone(), source);
                Ending::Done
            }
            Err(ending) => ending,
        }
    }

    /// `None` if there was nothing to remove, and so no step to show.
    async fn clean(
        &mut self,
        planned: u32,
        step: &Step,
        clean: &Clean,
        bounds: &Bounds,
    ) -> Option<Ending> {
        let mut git = Git::new(self.recorder, self.workspace, bounds);
        let chores = self.cleaner.survey(&mut git, clean, &self.inputs).await.transpose()?;
        git.recorder.start_step(planned, &step.name).await;
        let done = async { chores?.carry_out(&mut git).await }.await;
        if done.is_err() {
            self.cleaner.forget(clean);
        }
        Some(done.err().unwrap_or(Ending::Done))
    }

    async fn conclude(&mut self, step: &Step, mut finish: Finish) {
        let out_of_time = matches!(finish.ending, Ending::TimedOut(_))
            && self.deadline.is_some_and(|deadline| deadline.has_passed());
        if out_of_time || finish.outcome == StepOutcome::Cancelled {
            self.course = Course::Over;
        } else if finish.outcome >= StepOutcome::Failed {
            match step.on_failure {
                OnFailure::Halt => self.course = Course::Halted,
                OnFailure::Continue => {}
                OnFailure::Warn => finish.soften(),
            }
        }
        self.dirty |= matches!(
            finish.ending,
            Ending::TimedOut(_) | Ending::Silent(_) | Ending::Flooded | Ending::Cancelled
        );
        self.worst = self.worst.max(finish.outcome);
        self.recorder.finish(finish).await;
    }
}
