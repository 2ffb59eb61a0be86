//! Which worker takes which build, and why a build still waits.

mod devices;
mod directory;
mod estimate;
mod needs;
mod pools;
mod probes;
mod trust;
mod waiting;

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use protocol::{BuildId, Capability, CommitHash, Facts, Gpu, WorkspacePath};

pub use devices::is_same_device;
use directory::Directory;
pub use pools::{Coming, Move, Pool, Round, Setback};
pub use probes::{Credit, Work};
pub use trust::{awaits_approval, is_shut_out, takes_pull_requests};
pub use waiting::{Outlook, roughly};

use crate::config::{self, Builder};
use crate::name::{BuilderName, RepositoryName, WorkerName};
use crate::plan;
use crate::pull::Trust;

/// Waiting this long is worth one point of `priority`, so every build comes first in the end.
const AGEING: Duration = Duration::from_secs(600);

/// Everything that decides whether a build can start.
#[derive(Clone, Debug)]
pub struct Fleet<'a> {
    pub workers: Vec<Candidate<'a>>,
    /// Repositories of which we have no copy yet, so that no commit of theirs can be pinned.
    pub unfetched: BTreeSet<&'a RepositoryName>,
}

#[derive(Clone, Debug)]
pub struct Candidate<'a> {
    pub name: &'a WorkerName,
    pub entry: &'a config::Worker,
    /// As last reported. Absent if it has never connected.
    pub facts: Option<&'a Facts>,
    /// Why it takes no build at all for now.
    pub absence: Option<Absence>,
    pub capabilities: &'a BTreeSet<Capability>,
    pub warm: &'a BTreeSet<WorkspacePath>,
    pub occupants: Vec<Occupant>,
    pub credit: Credit,
}

/// Ordered by how soon each tends to end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Absence {
    /// It is a pool, which launches a worker for each build.
    OnDemand,
    /// Its health check has not answered yet, or it is removing its workspaces.
    Preparing,
    Draining,
    LowDisk,
    Quarantined,
    /// It is a pool whose last launch failed.
    NotLaunching,
    Paused,
    Offline,
}

/// A build that holds a slot.
#[derive(Clone, Debug)]
pub struct Occupant {
    pub builder: BuilderName,
    pub trust: Trust,
    pub work: Work,
    pub gpus: Vec<Gpu>,
    pub running_for: Duration,
    /// It has ended, but keeps its slot and its workspace until triage has asked for a rerun or not.
    pub finished: bool,
}

impl Occupant {
    fn has_workspace_of(&self, request: &Request<'_>) -> bool {
        self.builder == request.builder.name
            && plan::workspace(&self.builder, self.trust) == request.workspace()
    }
}

/// A queued build.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    pub build: BuildId,
    pub builder: &'a Builder,
    pub commit: Option<&'a CommitHash>,
    pub trust: Trust,
    pub work: Work,
    pub waited: Duration,
    pub only_on: Option<&'a WorkerName>,
    /// Where earlier tries were lost. It goes back there only if no other worker could take it.
    pub avoid: &'a [WorkerName],
}

impl<'a> Request<'a> {
    /// An ordinary build of a branch, for any worker, that has only just been queued.
    pub fn new(build: BuildId, builder: &'a Builder) -> Self {
        let (trust, work, waited) = (Trust::Landed, Work::Ordinary, Duration::ZERO);
        Self { build, builder, commit: None, trust, work, waited, only_on: None, avoid: &[] }
    }

    fn likeness(&self) -> Likeness<'a> {
        (&self.builder.name, self.trust, self.only_on, self.avoid)
    }

    fn workspace(&self) -> WorkspacePath {
        plan::workspace(&self.builder.name, self.trust)
    }
}

#[derive(Clone, Debug)]
pub struct Assignment<'a> {
    pub build: BuildId,
    pub worker: &'a WorkerName,
    pub cpus: u32,
    pub gpus: Vec<Gpu>,
}

/// Why a worker would not take a build even if it were idle.
#[derive(Debug)]
enum Obstacle<'a> {
    NotAsked,
    NotAccepted,
    /// Its `pull_requests` asks for more trust.
    NotAdmitted,
    Lacks(needs::Lack<'a>),
    Absent(Absence),
    TooOld(Capability),
}

impl Candidate<'_> {
    fn has_free_slot(&self) -> bool {
        self.absence.is_none() && self.occupants.len() < self.entry.slots as usize
    }

    fn obstacle<'r>(
        &self,
        request: &Request<'r>,
        needed: &BTreeSet<Capability>,
    ) -> Option<Obstacle<'r>> {
        let too_old = || needed.difference(self.capabilities).next().cloned().map(Obstacle::TooOld);
        self.misfit(request).or(self.absence.map(Obstacle::Absent)).or_else(too_old)
    }

    /// The obstacles that its entry and its facts show, whether it is here or not.
    fn misfit<'r>(&self, request: &Request<'r>) -> Option<Obstacle<'r>> {
        if request.only_on.is_some_and(|name| name != self.name) {
            Some(Obstacle::NotAsked)
        } else if !self.entry.accepts(&request.builder.name) {
            Some(Obstacle::NotAccepted)
        } else if let Some(need) = self.unmet(request) {
            Some(Obstacle::Lacks(need))
        } else if !self.entry.pull_requests.admits(request.trust) {
            Some(Obstacle::NotAdmitted)
        } else {
            None
        }
    }

    /// A workspace that is in use does not count: a second build gets one of its own.
    fn is_warm(&self, request: &Request<'_>) -> bool {
        self.warm.contains(&request.workspace())
            && !self.occupants.iter().any(|occupant| occupant.has_workspace_of(request))
    }

    /// The worker would build over a held tree, since to it that workspace is free.
    fn is_open_to(&self, request: &Request<'_>) -> bool {
        self.has_free_slot()
            && !self.occupants.iter().any(|it| it.finished && it.has_workspace_of(request))
    }
}

impl<'a> Fleet<'a> {
    /// Hands out the free slots and devices, and counts them as taken.
    ///
    /// Reruns choose first, and other probes before or after ordinary builds as their worker's [`Credit`] has it. Within
    /// each kind, priority and age give the order. Each takes a warm workspace if it can, and otherwise the least busy
    /// worker.
    pub fn assign(&mut self, queue: &[Request<'_>]) -> Vec<Assignment<'a>> {
        self.assign_among(&mut Suitable::default(), queue)
    }

    fn assign_among<'r>(
        &mut self,
        suitable: &mut Suitable<'r>,
        queue: &[Request<'r>],
    ) -> Vec<Assignment<'a>> {
        let mut assigned = Vec::new();
        // On each worker, the devices that an earlier build is gathering. Smaller builds would starve it.
        let mut promised = vec![Vec::new(); self.workers.len()];
        for request in self.ranked(queue) {
            if !self.workers.iter().any(Candidate::has_free_slot) {
                break;
            }
            let Builder { name, needs, .. } = request.builder;
            let open = suitable
                .of(self, request)
                .iter()
                .copied()
                .filter(|&index| self.workers[index].is_open_to(request));
            let offers = open
                .map(|index| (index, self.workers[index].free_devices(needs, &promised[index])));
            let (enough, short): (Vec<_>, Vec<_>) =
                offers.partition(|(_, gpus)| gpus.len() == needs.gpus as usize);
            let preference = |&(index, _): &(usize, _)| {
                let worker = &self.workers[index];
                (!worker.is_warm(request), worker.occupants.len())
            };
            if let Some((index, gpus)) = enough.into_iter().min_by_key(preference) {
                let worker = &mut self.workers[index];
                worker.occupants.push(Occupant {
                    builder: name.clone(),
                    trust: request.trust,
                    work: request.work,
                    gpus: gpus.clone(),
                    running_for: Duration::ZERO,
                    finished: false,
                });
                let cpus = worker.cpus().unwrap_or(1);
                assigned.push(Assignment { build: request.build, worker: worker.name, cpus, gpus });
            } else if let Some((index, gpus)) =
                short.into_iter().min_by_key(|(_, gpus)| Reverse(gpus.len()))
            {
                promised[index].extend(gpus);
            }
        }
        assigned
    }

    fn ranked<'q, 'r>(&self, queue: &'q [Request<'r>]) -> Vec<&'q Request<'r>> {
        let mut ranked = Vec::from_iter(queue);
        ranked.sort_by_cached_key(|request| {
            let head_start = i128::from(request.builder.priority) * AGEING.as_millis() as i128;
            let urgency = head_start + request.waited.as_millis() as i128;
            (self.tier(request), Reverse(urgency), request.build)
        });
        ranked
    }

    fn unfetched_for(&self, builder: &Builder) -> Option<RepositoryName> {
        let mut repositories =
            plan::extra_checkouts(builder).into_iter().map(|extra| extra.repository);
        repositories.find(|repository| self.unfetched.contains(repository))
    }

    /// The workers that would take the build if they were idle, by their places in `workers`.
    fn suitable<'r>(&self, directory: &mut Directory<'r>, request: &Request<'r>) -> Vec<usize> {
        if self.unfetched_for(request.builder).is_some() {
            return Vec::new();
        }
        let needed = plan::capabilities(request.builder, request.trust);
        let able = directory
            .shortlist(self, &request.builder.needs)
            .into_iter()
            .filter(|&index| self.workers[index].obstacle(request, &needed).is_none());
        let (tried, others): (Vec<_>, Vec<_>) =
            able.partition(|&index| request.avoid.contains(self.workers[index].name));
        let would_launch = |it: &Candidate<'_>| {
            it.absence == Some(Absence::OnDemand) && it.misfit(request).is_none()
        };
        let goes_back = others.is_empty() && !tried.is_empty();
        if goes_back && !self.workers.iter().any(would_launch) { tried } else { others }
    }
}

/// Remembers [`Fleet::suitable`], since a long queue is mostly builds that are alike.
#[derive(Default)]
struct Suitable<'a> {
    known: HashMap<Likeness<'a>, Vec<usize>>,
    directory: Directory<'a>,
}

type Likeness<'a> = (&'a BuilderName, Trust, Option<&'a WorkerName>, &'a [WorkerName]);

impl<'a> Suitable<'a> {
    fn of(&mut self, fleet: &Fleet<'_>, request: &Request<'a>) -> &[usize] {
        let find = || fleet.suitable(&mut self.directory, request);
        self.known.entry(request.likeness()).or_insert_with(find)
    }

    fn remember(&mut self, request: &Request<'a>, find: impl FnOnce() -> Vec<usize>) -> &[usize] {
        self.known.entry(request.likeness()).or_insert_with(find)
    }
}

#[cfg(test)]
mod tests;
