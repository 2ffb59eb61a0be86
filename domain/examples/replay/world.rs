//! A month of an LLVM-like project. It is drawn before any policy runs, and does not react to one.

use buildwright_domain::probe::Conditions;
use diagnose::Kind;
use fastrand::Rng;

use crate::support::Time;
use crate::support::fault::{Fault, RunContext, Trigger, get_source_file};

const HOUR: Time = 60.0;
pub const MONTH: Time = 30.0 * 24.0 * HOUR;
/// How long each builder's builds take. Each has one worker, and batches.
pub const BUILDERS: [Time; 12] = [20., 20., 30., 30., 45., 60., 60., 90., 120., 180., 240., 240.];
const COMMITS_A_DAY: f64 = 100.0;
/// Of commits, those that break a test. The other faults come in proportion.
const BREAKING: f64 = 0.02;
const MIX: Mix = Mix { breakages: 55.0, flakes: 35.0, machines: 10.0, stale_trees: 10.0 };
/// Of breakages, the share of each kind other than a plain deterministic one.
const SPECIAL_BUG_SHARE: f64 = 0.05;
/// Of commits, those that begin one to three which cannot be tested.
const UNTESTABLE: f64 = 0.01;
/// Of commits, those that change a CMake file, so that the next build starts clean.
const CLEANING: f64 = 0.03;

struct Mix {
    breakages: f64,
    flakes: f64,
    machines: f64,
    stale_trees: f64,
}

pub struct World {
    /// When each commit landed.
    pub commits: Vec<Time>,
    pub untestable: Vec<bool>,
    cleaning: Vec<bool>,
    pub faults: Vec<WorldFault>,
    seed: u64,
}

pub struct WorldFault {
    pub fault: Fault,
    /// The kind of fault, as the results name it.
    pub label: &'static str,
    builders: Vec<usize>,
    /// How often a probe of its test fails where it should pass.
    probe_flake_rate: f64,
    /// For a flake: it strikes the first build that starts after this time.
    strikes_at: Option<Time>,
}

/// A builder's tree and its last build.
#[derive(Clone, Copy, Default)]
pub struct Workspace {
    /// The commit of the last clean build, or `None` if the next build must be clean.
    pub tree_origin: Option<usize>,
    pub last_commit: usize,
    pub last_start: Time,
}

impl World {
    pub fn draw(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let gap = |rng: &mut Rng| -(1.0 - rng.f64()).ln() * 24.0 * HOUR / COMMITS_A_DAY;
        let times = std::iter::successors(Some(0.0), |time| Some(time + gap(rng)));
        let commits = Vec::from_iter(times.take_while(|&time| time < MONTH));

        let mut untestable = vec![false; commits.len()];
        for start in 1..commits.len() {
            if rng.f64() < UNTESTABLE {
                untestable[start..commits.len().min(start + rng.usize(1..=3))].fill(true);
            }
        }
        let cleaning = commits.iter().map(|_| rng.f64() < CLEANING).collect();
        let mut world = Self { commits, untestable, cleaning, faults: Vec::new(), seed };
        for commit in 1..world.commits.len() {
            let time = world.commits[commit];
            if rng.f64() < BREAKING {
                world.add_breakage(rng, commit);
            }
            if rng.f64() < BREAKING * MIX.flakes / MIX.breakages {
                let flake = world.create_fault(rng, "flake", Trigger::Flaky(0.0), commit);
                let probe_flake_rate = draw_pure_flake_rate(rng);
                world.faults.push(WorldFault { probe_flake_rate, strikes_at: Some(time), ..flake });
            }
            if rng.f64() < BREAKING * MIX.machines / MIX.breakages {
                let period = time..time + draw_log_uniform(rng, 10.0, 48.0 * HOUR);
                world.faults.push(world.create_fault(
                    rng,
                    "machine",
                    Trigger::Machine(period),
                    commit,
                ));
            }
            if rng.f64() < BREAKING * MIX.stale_trees / MIX.breakages {
                let mut stale = world.create_fault(rng, "stale tree", Trigger::StaleTree, commit);
                stale.fault.kind = if rng.bool() { Kind::Test } else { Kind::Compile };
                world.faults.push(stale);
            }
        }
        world
    }

    fn add_breakage(&mut self, rng: &mut Rng, commit: usize) {
        let (label, trigger) = match (rng.f64() / SPECIAL_BUG_SHARE) as u32 {
            0 => ("order-dependent", Trigger::OrderDependent),
            1 => ("clean-only", Trigger::CleanOnly),
            2 => ("intermittent", Trigger::Intermittent(0.3 + 0.6 * rng.f64())),
            3 => (
                "hidden by a stale tree",
                Trigger::HiddenByStaleTree { until: commit + rng.usize(1..=20) },
            ),
            4 => ("varying message", Trigger::Always),
            5 => ("relanded", Trigger::Always),
            _ => ("deterministic", Trigger::Always),
        };
        let mut bug = self.create_fault(rng, label, trigger, commit);
        let reach = [1, 1, 3, BUILDERS.len()][rng.usize(..4)];
        bug.builders = rng.choose_multiple(0..BUILDERS.len(), reach);
        bug.probe_flake_rate =
            if rng.f64() < 0.25 { draw_log_uniform(rng, 0.01, 0.3) } else { 0.0 };
        bug.fault.commits.end = self.draw_later_commit(rng, commit);
        bug.fault.has_varying_message = label == "varying message";
        let reland = self.draw_later_commit(rng, bug.fault.commits.end);
        if label == "relanded" && reland < self.commits.len() {
            let fault =
                Fault { commits: reland..self.draw_later_commit(rng, reland), ..bug.fault.clone() };
            self.faults.push(WorldFault { fault, builders: bug.builders.clone(), ..bug });
        }
        self.faults.push(bug);
    }

    /// Returns a fault of a test of its own, on one builder.
    fn create_fault(
        &self,
        rng: &mut Rng,
        label: &'static str,
        trigger: Trigger,
        commit: usize,
    ) -> WorldFault {
        WorldFault {
            fault: Fault::new(Kind::Test, self.faults.len() + 1, trigger, commit..usize::MAX),
            builders: vec![rng.usize(..BUILDERS.len())],
            probe_flake_rate: 0.0,
            strikes_at: None,
            label,
        }
    }

    /// Returns the first commit that lands 1 to 24 hours after `commit`.
    fn draw_later_commit(&self, rng: &mut Rng, commit: usize) -> usize {
        let time =
            self.commits.get(commit).unwrap_or(&MONTH) + draw_log_uniform(rng, HOUR, 24.0 * HOUR);
        self.commits.partition_point(|&landed| landed < time)
    }

    pub fn get_head(&self, time: Time) -> usize {
        self.commits.partition_point(|&landed| landed <= time) - 1
    }

    /// Starts a build of `commit` in `workspace`. Returns whether it is clean, and the indexes of the faults that occur.
    pub fn run_build(
        &self,
        (builder, workspace): (usize, &mut Workspace),
        (commit, time): (usize, Time),
        rng: &mut Rng,
    ) -> (bool, Vec<usize>) {
        let between = commit.min(workspace.last_commit) + 1..=commit.max(workspace.last_commit);
        let clean =
            workspace.tree_origin.is_none() || between.into_iter().any(|it| self.cleaning[it]);
        let tree_origin = workspace.tree_origin.filter(|_| !clean).unwrap_or(commit);
        let conditions = Conditions { clean, whole_step: true };
        let context = RunContext { commit, reverted: &[], conditions, tree_origin, time };
        let is_flake_due = |it: &WorldFault, _: &mut Rng| {
            it.strikes_at.is_some_and(|at| workspace.last_start < at && at <= time)
        };
        let faults = self.list_occurring(builder, context, rng, is_flake_due);
        *workspace =
            Workspace { tree_origin: Some(tree_origin), last_commit: commit, last_start: time };
        (clean, faults)
    }

    /// Returns the indexes of the faults that occur in a probe of the test or target `subject`.
    pub fn run_probe(
        &self,
        builder: usize,
        subject: usize,
        context: RunContext<'_>,
        rng: &mut Rng,
    ) -> Vec<usize> {
        let flakes = |it: &WorldFault, rng: &mut Rng| {
            it.fault.subject == subject && rng.f64() < it.probe_flake_rate
        };
        self.list_occurring(builder, context, rng, flakes)
    }

    fn list_occurring(
        &self,
        builder: usize,
        context: RunContext<'_>,
        rng: &mut Rng,
        flakes: impl Fn(&WorldFault, &mut Rng) -> bool,
    ) -> Vec<usize> {
        let occurs = |&index: &usize| {
            let it = &self.faults[index];
            it.builders.contains(&builder) && (it.fault.occurs(context, rng) || flakes(it, rng))
        };
        (0..self.faults.len()).filter(occurs).collect()
    }

    /// Returns what `commit` changed, relative to the source file of `subject`.
    pub fn get_changed_file(&self, subject: usize, commit: usize) -> String {
        let is_culprit = self.faults.iter().any(|it| {
            it.fault.subject == subject
                && it.fault.commits.start == commit
                && it.fault.get_culprit().is_some()
        });
        let (named, related) = if is_culprit { (0.4, 0.1) } else { (0.03, 0.03) };
        match Rng::with_seed(self.seed << 40 | (subject as u64) << 20 | commit as u64).f64() {
            roll if roll < named => get_source_file(subject),
            roll if roll < named + related => format!("include/f{subject}.h"),
            _ => "tools/other.cpp".to_owned(),
        }
    }
}

/// Returns the subject whose test or target has `name`.
pub fn parse_subject(name: Option<&str>) -> usize {
    let digits =
        name.unwrap_or_default().trim_matches(|character: char| !character.is_ascii_digit());
    digits.parse().expect("a subject's name holds its number")
}

fn draw_log_uniform(rng: &mut Rng, low: f64, high: f64) -> f64 {
    low * (high / low).powf(rng.f64())
}

/// A test is seen to pass and then fail in proportion to f(1 - f).
fn draw_pure_flake_rate(rng: &mut Rng) -> f64 {
    loop {
        let rate = draw_log_uniform(rng, 0.01, 0.3);
        if rng.f64() * 0.21 < rate * (1.0 - rate) {
            return rate;
        }
    }
}
