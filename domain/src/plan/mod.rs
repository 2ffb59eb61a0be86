//! Turns a builder's recipe into the plan for one build on one worker.

mod basis;
mod clean;
mod commands;
mod devices;
mod inspect;
mod interpreter;
mod narrow;
mod reproduce;
mod script;
mod shell;
#[cfg(test)]
pub(crate) mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use protocol::{
    Action, Archive, Artifacts, BuildId, Capability, Checkout, CleanWhen, CommitHash, Gpu, Merge,
    OnFailure, Origin, Plan, PlanLimits, Step, Text, WorkspacePath,
};

pub use crate::config::recipe::ExtraCheckout;
pub use basis::Basis;
pub(crate) use commands::keep_going;
pub(crate) use inspect::{Env, literal};
pub use narrow::narrowest;
pub(crate) use narrow::{escape_regex, format_lit_filter_options, gtest_case};
pub use reproduce::{Reproduction, reproduce};
pub use script::script;
pub use shell::{describe, without_credentials};

use crate::build::{BuildNumber, Cause};
use crate::config::recipe::{self, IDLE_TIMEOUT, Stage};
use crate::config::{self, Builder, Config, Secret};
use crate::name::{BuilderName, WorkerName};
use crate::pull::{PullRequestNumber, Trust};
use commands::Values;

/// A change to one of these can leave CMake's cache wrong.
const CMAKE_FILES: [&str; 3] = ["**/CMakeLists.txt", "**/*.cmake", "**/*.cmake.in"];
/// A repository's default branch, as git names it.
const DEFAULT_BRANCH: &str = "HEAD";
/// The variable that holds the dashboard's address, in a plan that unpacks artifacts.
const DASHBOARD: &str = "BUILDWRIGHT_URL";

/// The build to plan.
pub struct Job {
    pub build: BuildId,
    pub number: BuildNumber,
    pub cause: Cause,
    /// For a probe, the cause of the build that it asks about.
    pub probed: Option<Cause>,
    pub trust: Trust,
    /// Present if `commit` is the head of a pull request.
    pub pull_request: Option<PullRequest>,
    /// For a pull request, its base.
    pub branch: Option<String>,
    pub tag: Option<String>,
    pub commit: Option<CommitHash>,
    /// A working tree that stands in for the checkout of the commit under test.
    pub folder: Option<PathBuf>,
    /// Somebody asked for a clean workspace.
    pub clean: bool,
    pub changed_files: Vec<String>,
    /// The commits of the builder's [`extra_checkouts`]. The worker looks up any that is missing.
    pub pins: BTreeMap<ExtraCheckout, CommitHash>,
    /// The devices that are reserved for it.
    pub gpus: Vec<Gpu>,
    /// In the order in which they are unpacked.
    pub upstream: Vec<Upstream>,
}

impl Job {
    /// A build of no commit, which no coordinator knows of.
    pub fn new(cause: Cause) -> Self {
        Self {
            build: BuildId(0),
            number: BuildNumber(0),
            cause,
            probed: None,
            trust: Trust::Landed,
            pull_request: None,
            branch: None,
            tag: None,
            commit: None,
            folder: None,
            clean: false,
            changed_files: Vec::new(),
            pins: BTreeMap::new(),
            gpus: Vec::new(),
            upstream: Vec::new(),
        }
    }

    /// A probe repeats what a pull request was tested with, but never what only a branch does: that may publish.
    fn runs(&self, step: &recipe::Step) -> bool {
        let premerge =
            self.probed.filter(|it| matches!(it, Cause::PullRequest | Cause::MergeQueue));
        let mut causes = [self.cause].into_iter().chain(premerge);
        step.only.as_ref().is_none_or(|only| causes.any(|cause| only.contains(&cause)))
    }
}

pub struct PullRequest {
    pub number: PullRequestNumber,
    /// What its head is merged into.
    pub base: CommitHash,
}

/// The artifacts of a build that this one comes after.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Upstream {
    pub builder: BuilderName,
    pub build: BuildId,
    pub archive: Archive,
}

/// The worker to plan for.
pub struct Host<'a> {
    pub name: &'a WorkerName,
    pub entry: &'a config::Worker,
    /// The whole host's, and not one slot's.
    pub cpus: u32,
}

pub fn extra_checkouts(builder: &Builder) -> Vec<ExtraCheckout> {
    let extras = builder.recipe.checkouts.iter().filter_map(|checkout| checkout.extra.clone());
    BTreeSet::from_iter(extras).into_iter().collect()
}

/// Pull requests never share a workspace with branches, nor trusted commits with others. No builder has `@` in its name.
pub fn workspace(builder: &BuilderName, trust: Trust) -> WorkspacePath {
    let suffix = match trust {
        Trust::Landed => "",
        Trust::Trusted => "@pr",
        Trust::Approved | Trust::Untrusted => "@untrusted",
    };
    format!("{builder}{suffix}").parse().unwrap_or_default()
}

/// What a worker must understand to be given any plan of this builder for such a commit.
pub fn capabilities(builder: &Builder, trust: Trust) -> BTreeSet<Capability> {
    let steps = || builder.recipe.steps();
    let needs = [
        (Capability::ARTIFACTS, !builder.artifacts.is_empty() || !builder.after.is_empty()),
        (Capability::EXPORT_ENV, steps().any(|step| step.export_env)),
        (Capability::MERGE, trust != Trust::Landed && builder.recipe.has_source()),
        (Capability::SECRETS, steps().any(|step| !step.secrets.is_empty())),
        (Capability::SHELL, steps().any(|step| step.kind.is_shell_string())),
        (Capability::RESULTS, steps().any(|step| !step.results.is_empty())),
    ];
    let needed = needs.into_iter().filter(|&(_, is_needed)| is_needed);
    needed.map(|(name, _)| Capability(name.to_owned())).collect()
}

/// The checkout of the commit under test, if there is one, is the plan's first step.
pub fn plan(config: &Config, builder: &Builder, job: Job, host: &Host<'_>) -> Plan {
    let recipe = &builder.recipe;
    let values = Values::new(config, builder, &job, host);
    let mut steps = checkouts(config, builder, &job);
    steps.extend(clean_workspace(builder, &job));
    // Artifacts travel through a coordinator, and a working tree is built without one.
    let has_coordinator = job.folder.is_none();
    if has_coordinator {
        steps.extend(job.upstream.iter().map(|upstream| unpack(builder, upstream)));
    }
    for (index, stage) in recipe.stages.iter().enumerate() {
        steps.extend(clean_stage(recipe, index));
        let wanted = stage.steps.iter().filter(|step| job.runs(step));
        steps.extend(wanted.map(|step| values.step(stage, step)));
    }
    let limits = config.server.limits;
    if has_coordinator {
        steps.extend(keep(builder, limits.artifacts));
    }
    let mut env = values.own_variables();
    // `env` wins over what a step exports, which a shell script can only say beside each command.
    if !recipe.steps().any(|step| step.export_env) {
        env.extend(take_shared(&recipe.shared_env, &mut steps));
    }
    Plan {
        build: job.build,
        workspace: workspace(&builder.name, job.trust),
        recipe: recipe.digest(),
        capabilities: capabilities(builder, job.trust),
        env,
        changed_files: job.changed_files,
        timeout: recipe.timeout,
        limits: PlanLimits { step_log: limits.step_log, steps: limits.steps },
        rerun: false,
        disposable: false,
        steps,
        withheld: withheld(config, builder, host),
        secrets: BTreeMap::new(),
    }
}

/// The variables that hold the builder's secrets and, on the worker that has the coordinator's environment, anybody's.
fn withheld(config: &Config, builder: &Builder, host: &Host<'_>) -> BTreeSet<String> {
    let mut names = BTreeSet::from_iter(builder.recipe.steps().flat_map(|it| it.secrets.keys()));
    if *host.name == WorkerName::local() {
        names.extend(config.secrets().filter_map(Secret::variable));
    }
    names.into_iter().cloned().collect()
}

fn checkouts(config: &Config, builder: &Builder, job: &Job) -> Vec<Step> {
    let step = |(index, checkout): (usize, &recipe::Checkout)| {
        let planned = self::checkout(config, builder, checkout, job)?;
        let is_source = index == 0 && checkout.extra.is_none();
        let name =
            if is_source { "checkout".to_owned() } else { format!("checkout {}", planned.dir) };
        Some(own_step(unnamed_stage(builder), name, Action::Checkout(planned)))
    };
    builder.recipe.checkouts.iter().enumerate().filter_map(step).collect()
}

fn checkout(
    config: &Config,
    builder: &Builder,
    checkout: &recipe::Checkout,
    job: &Job,
) -> Option<Checkout> {
    let dir = checkout.dir.clone();
    let (repository, commit, reference) = match (&checkout.extra, &job.folder) {
        (Some(extra), _) => (&extra.repository, job.pins.get(extra), &extra.reference),
        (None, Some(folder)) => {
            return Some(Checkout {
                dir,
                origin: Origin::Folder(folder.clone()),
                repository: None,
                merge: None,
                revert: Vec::new(),
            });
        }
        (None, None) => (builder.repository.as_ref()?, job.commit.as_ref(), &job.branch),
    };
    let revision =
        commit.map(CommitHash::as_str).or(reference.as_deref()).unwrap_or(DEFAULT_BRANCH);
    let url = &config.repositories.get(repository)?.url;
    let origin = Origin::Git {
        // A worker gets private source from the coordinator's mirror. Only a working tree is built without one.
        url: if job.folder.is_some() { url.clone() } else { shell::without_credentials(url) },
        revision: revision.to_owned(),
        submodules: checkout.submodules,
    };
    let merge = job.pull_request.as_ref().filter(|_| checkout.extra.is_none()).map(|pull| {
        // An entry of the merge queue is on a branch.
        let is_queued = job.probed.unwrap_or(job.cause) == Cause::MergeQueue;
        let head_ref = (!is_queued).then(|| format!("refs/pull/{}/head", pull.number.0));
        Merge { base: pull.base.clone(), head_ref }
    });
    Some(Checkout {
        dir,
        origin,
        repository: Some(repository.to_string()),
        merge,
        revert: Vec::new(),
    })
}

fn unpack(builder: &Builder, upstream: &Upstream) -> Step {
    let unpack = Artifacts::Unpack { build: upstream.build, archive: upstream.archive.clone() };
    let name = format!("unpack {}", upstream.builder);
    own_step(unnamed_stage(builder), name, Action::Artifacts(unpack))
}

/// It runs after a failure too, when what is left helps most.
fn keep(builder: &Builder, largest: u64) -> Option<Step> {
    let keep = Action::Artifacts(Artifacts::Keep { globs: builder.artifacts.clone(), largest });
    let step = own_step(unnamed_stage(builder), "artifacts".to_owned(), keep);
    (!builder.artifacts.is_empty()).then_some(Step { always: true, ..step })
}

fn clean_workspace(builder: &Builder, job: &Job) -> Option<Step> {
    let when = match (builder.recipe.clean, job.clean) {
        (recipe::Clean::Always, _) | (_, true) => CleanWhen::Always,
        (recipe::Clean::Auto, false) => {
            CleanWhen::Stale { globs: CMAKE_FILES.map(str::to_owned).into() }
        }
        (recipe::Clean::Never, false) => return None,
    };
    let clean = Action::Clean(clean::plan_workspace_clean(&builder.recipe, when));
    Some(own_step(unnamed_stage(builder), "clean".to_owned(), clean))
}

/// Ninja cannot tell that the compiler has changed, so a stage that uses a new one is never incremental.
fn clean_stage(recipe: &recipe::Recipe, index: usize) -> Option<Step> {
    let stage = recipe.stages.get(index).filter(|stage| stage.compiler.is_some())?;
    let clean = clean::plan_stage_clean(recipe, stage, &recipe.stages[..index]);
    Some(own_step(Some(stage), "clean".to_owned(), Action::Clean(clean)))
}

fn unnamed_stage(builder: &Builder) -> Option<&Stage> {
    builder.recipe.stages.first().filter(|stage| stage.name.is_none())
}

/// A step that the recipe only implies. It gives way to one of the `stage`'s own that has its name.
fn own_step(stage: Option<&Stage>, mut name: String, action: Action) -> Step {
    while stage.is_some_and(|stage| stage.steps.iter().any(|step| step.name == name)) {
        name.push_str(" (built in)");
    }
    Step {
        stage: stage.and_then(|stage| stage.name.clone()),
        name,
        action,
        on_failure: OnFailure::Halt,
        always: false,
        timeout: None,
        idle_timeout: IDLE_TIMEOUT,
    }
}

/// Moves out of the steps those of the builder's variables that they all agree on.
fn take_shared(names: &[String], steps: &mut [Step]) -> BTreeMap<String, Text> {
    let runs = steps.iter_mut().filter_map(|step| match &mut step.action {
        Action::Run(run) => Some(&mut run.env),
        Action::Checkout(_) | Action::Clean(_) | Action::Artifacts(_) => None,
    });
    let mut envs: Vec<_> = runs.collect();
    let mut shared = BTreeMap::new();
    for name in names {
        if envs.windows(2).all(|pair| pair[0].get(name) == pair[1].get(name)) {
            shared.extend(envs.iter_mut().filter_map(|env| env.remove_entry(name)));
        }
    }
    shared
}
