//! Buildwright's scheduler and triage on a simulated clock.

use std::collections::BTreeSet;
use std::time::Duration;

use buildwright_domain::build::{Build, StepFailure};
use buildwright_domain::config::{self, Config};
use buildwright_domain::probe::{Conditions, ProbeRequest, Trial};
use buildwright_domain::schedule::{Candidate, Credit, Fleet, Request, Work};
use diagnose::Kind;
use fastrand::Rng;
use protocol::{BuildId, Outcome, Plan};

use crate::score::Month;
use crate::support::branch::{Branch, Effect, Repository};
use crate::support::builds::{STEPS, create_build, create_plan, record_build};
use crate::support::fault::{Fault, RunContext, Trigger, create_failures};
use crate::support::{Time, to_index};
use crate::world::{BUILDERS, MONTH, Workspace, World, parse_subject};

/// For each build and probe.
const LOSS_PROBABILITY: f64 = 0.005;
const CANCEL_PROBABILITY: f64 = 0.001;

struct Job {
    id: BuildId,
    task: Task,
    queued_at: Time,
}

enum Task {
    /// It takes the branch's head when it starts.
    Batch,
    CleanBuild {
        commit: usize,
    },
    Probe {
        incident: usize,
        build: Box<Build>,
        request: ProbeRequest,
    },
}

#[derive(Default)]
struct Worker {
    queue: Vec<Job>,
    /// With the times of its start and its end.
    running: Option<(Job, Time, Time)>,
    credit: Credit,
    workspace: Workspace,
}

struct Coordinator<'a> {
    world: &'a World,
    config: &'a Config,
    plan: Plan,
    /// One for each builder.
    workers: Vec<Worker>,
    branch: Branch,
    month: Month,
    rng: Rng,
    last_id: i64,
}

/// The branch up to `tip`.
struct Snapshot<'a> {
    world: &'a World,
    tip: usize,
}

pub fn replay(world: &World, seed: u64) -> Month {
    let config = &create_config();
    let mut coordinator = Coordinator {
        plan: create_plan(config, &config.builders[0]),
        workers: BUILDERS.iter().map(|_| Worker::default()).collect(),
        branch: Branch::default(),
        month: Month::default(),
        rng: Rng::with_seed(!seed),
        last_id: 0,
        config,
        world,
    };
    let mut commits = world.commits.iter().copied().peekable();
    loop {
        let workers = coordinator.workers.iter().enumerate();
        let ends = workers.filter_map(|(index, it)| Some((it.running.as_ref()?.2, index)));
        let end = ends.min_by(|a, b| a.0.total_cmp(&b.0));
        let now = if let Some(landed) =
            commits.next_if(|&time| end.is_none_or(|(end, _)| time < end))
        {
            (0..BUILDERS.len()).for_each(|builder| coordinator.queue_batch(builder, landed));
            landed
        } else if let Some((end, builder)) = end {
            coordinator.finish_job(builder);
            coordinator.advance_incidents(end);
            end
        } else {
            let culprits =
                coordinator.branch.incidents.iter().filter_map(|it| it.incident.culprit.as_ref());
            return Month { standing: culprits.map(to_index).collect(), ..coordinator.month };
        };
        (0..BUILDERS.len()).for_each(|builder| coordinator.start_job(builder, now));
    }
}

fn create_config() -> Config {
    let list =
        |entry: &dyn Fn(usize) -> String| Vec::from_iter((0..BUILDERS.len()).map(entry)).join(", ");
    let yaml = format!(
        "repositories: {{project: {{url: /project}}}}\nworkers: {{{}}}\nbuilders: {{{}}}",
        list(&|index| format!("w{index}: {{token_sha256: '{index:064}'}}")),
        list(&|index| format!("b{index}: {{steps: {STEPS}}}")),
    );
    config::from_text(&yaml).expect("the configuration is valid")
}

impl Task {
    fn get_work(&self) -> Work {
        match self {
            Self::Batch | Self::CleanBuild { .. } => Work::Ordinary,
            Self::Probe { request, .. } if request.rerun => Work::Rerun,
            Self::Probe { .. } => Work::Probe,
        }
    }

    /// Returns its duration as a multiple of the builder's average build.
    fn get_relative_duration(&self) -> f64 {
        match self {
            Self::Batch => 1.0,
            Self::CleanBuild { .. } => 2.0,
            Self::Probe { request, .. } => match request.get_conditions() {
                Conditions { clean: true, whole_step: true } => 2.0,
                Conditions { clean: false, whole_step: true } => 0.5,
                Conditions { whole_step: false, .. } => 0.2,
            },
        }
    }
}

impl Coordinator<'_> {
    fn queue_job(&mut self, builder: usize, task: Task, queued_at: Time) {
        self.last_id += 1;
        self.workers[builder].queue.push(Job { id: BuildId(self.last_id), task, queued_at });
    }

    fn queue_batch(&mut self, builder: usize, now: Time) {
        if self.workers[builder].queue.iter().all(|job| !matches!(job.task, Task::Batch)) {
            self.queue_job(builder, Task::Batch, now);
        }
    }

    fn start_job(&mut self, builder: usize, now: Time) {
        let worker = &mut self.workers[builder];
        if worker.running.is_some() || worker.queue.is_empty() {
            return;
        }
        let (name, entry) =
            self.config.workers.get_index(builder).expect("each builder has a worker");
        let (capabilities, warm) = (BTreeSet::new(), BTreeSet::new());
        let candidate = Candidate {
            name,
            entry,
            facts: None,
            absence: None,
            capabilities: &capabilities,
            warm: &warm,
            occupants: Vec::new(),
            credit: worker.credit,
        };
        let create_request = |job: &Job| Request {
            work: job.task.get_work(),
            waited: to_duration(now - job.queued_at),
            ..Request::new(job.id, &self.config.builders[builder])
        };
        let requests = Vec::from_iter(worker.queue.iter().map(create_request));
        let assigned =
            Fleet { workers: vec![candidate], unfetched: BTreeSet::new() }.assign(&requests);
        let index =
            worker.queue.iter().position(|job| assigned.iter().any(|it| it.build == job.id));
        let job = worker.queue.remove(index.expect("an idle worker gets a build"));
        let duration = BUILDERS[builder] * job.task.get_relative_duration();
        worker.running = Some((job, now, now + duration));
    }

    fn finish_job(&mut self, builder: usize) {
        let worker = &mut self.workers[builder];
        let Some((job, start, end)) = worker.running.take() else { return };
        worker.credit = worker.credit.after(job.task.get_work(), to_duration(end - start));
        // Builds get their ids in the order in which they run, as they do on one worker with no backlog.
        self.last_id += 1;
        let id = BuildId(self.last_id);
        match job.task {
            Task::Batch => {
                self.month.building += end.min(MONTH) - start.min(MONTH);
                self.finish_build(builder, id, self.world.get_head(start), (start, end));
            }
            Task::CleanBuild { commit } => {
                worker.workspace.tree_origin = None;
                self.month.probing += end - start;
                self.finish_build(builder, id, commit, (start, end));
            }
            Task::Probe { incident, build, request } => {
                self.month.probing += end - start;
                self.month.clean_probing += if request.clean { end - start } else { 0.0 };
                let result = self.run_probe(
                    builder,
                    incident,
                    Build { id, ..*build },
                    request,
                    (start, end),
                );
                self.branch.add_probe(incident, result);
            }
        }
    }

    fn finish_build(&mut self, builder: usize, id: BuildId, commit: usize, period: (Time, Time)) {
        let workspace = &mut self.workers[builder].workspace;
        let (started_clean, faults) =
            self.world.run_build((builder, workspace), (commit, period.0), &mut self.rng);
        // A commit that cannot be tested counts neither as a culprit nor as a red build.
        if self.world.untestable[commit] {
            return;
        }
        let (worker, _) =
            self.config.workers.get_index(builder).expect("each builder has a worker");
        let build = Build {
            id,
            started_clean,
            ..create_build(&self.config.builders[builder], worker, commit)
        };
        let occurring = Vec::from_iter(faults.iter().map(|&index| &self.world.faults[index].fault));
        let failures = create_failures(&occurring, &mut self.rng);
        let mut result = record_build(build, (&self.plan, None), &failures, period);
        if self.interrupt_at_random(&mut result) {
            self.workers[builder].workspace.tree_origin = None;
            if result.build.is_lost {
                self.queue_batch(builder, period.1);
            }
        } else {
            let is_shown = |&index: &usize| {
                let name = self.world.faults[index].fault.get_subject_name();
                result.failures.iter().any(|found| found.failure.subject.as_ref() == Some(&name))
            };
            self.month.seen.extend(faults.into_iter().filter(is_shown));
        }
        self.branch.add_build(result);
    }

    fn run_probe(
        &mut self,
        builder: usize,
        incident: usize,
        build: Build,
        request: ProbeRequest,
        period: (Time, Time),
    ) -> Trial {
        let commit = build.commit.as_ref().map_or(0, to_index);
        let context = RunContext {
            commit,
            reverted: &Vec::from_iter(request.focus.reverted.iter().map(to_index)),
            conditions: request.get_conditions(),
            tree_origin: self.workers[builder].workspace.tree_origin.unwrap_or(commit),
            time: period.0,
        };
        let subject = self.branch.get_lead(incident).failure.subject.as_deref();
        let faults = self.world.run_probe(builder, parse_subject(subject), context, &mut self.rng);
        let build_error = Fault::new(Kind::Compile, 0, Trigger::Always, commit..commit + 1);
        let occurring = faults.iter().map(|&index| &self.world.faults[index].fault);
        let occurring =
            Vec::from_iter(occurring.chain(self.world.untestable[commit].then_some(&build_error)));
        let failures = create_failures(&occurring, &mut self.rng);
        let mut result = record_build(build, (&self.plan, Some(request.focus)), &failures, period);
        self.interrupt_at_random(&mut result);
        result
    }

    /// Loses or cancels a few builds, and returns whether it did.
    fn interrupt_at_random(&mut self, result: &mut Trial) -> bool {
        let roll = self.rng.f64();
        let is_interrupted = roll < LOSS_PROBABILITY + CANCEL_PROBABILITY;
        if is_interrupted {
            result.build.is_lost = roll < LOSS_PROBABILITY;
            result.build.outcome =
                Some(if result.build.is_lost { Outcome::Error } else { Outcome::Cancelled });
        }
        is_interrupted
    }

    fn advance_incidents(&mut self, now: Time) {
        let snapshot = Snapshot { world: self.world, tip: self.world.get_head(now) };
        while let Some(incident) =
            self.branch.incidents.iter().position(|it| it.is_due && !it.is_probing)
        {
            let name = &self.branch.incidents[incident].symptoms[0].builder;
            let (builder, _, settings) =
                self.config.builders.get_full(name).expect("it is configured");
            for effect in self.branch.advance(incident, settings, &snapshot) {
                match effect {
                    Effect::Accuse(commit) => _ = self.month.accused.entry(commit).or_insert(now),
                    Effect::QueueProbe(build, request) => {
                        self.queue_job(builder, Task::Probe { incident, build, request }, now)
                    }
                    Effect::CleanWorkspace(commit) => {
                        self.queue_job(builder, Task::CleanBuild { commit }, now)
                    }
                }
            }
        }
    }
}

impl Repository for Snapshot<'_> {
    fn list_changed_files(&self, commit: usize, found: &StepFailure) -> Vec<String> {
        vec![self.world.get_changed_file(parse_subject(found.failure.subject.as_deref()), commit)]
    }

    fn find_revert(&self, commit: usize) -> Option<usize> {
        let bug = self.world.faults.iter().find(|it| it.fault.get_culprit() == Some(commit))?;
        Some(bug.fault.commits.end).filter(|&revert| revert <= self.tip)
    }
}

fn to_duration(minutes: Time) -> Duration {
    Duration::from_secs_f64(minutes * 60.0)
}
