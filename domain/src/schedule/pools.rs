//! Workers on demand: for which builds to launch one, and what becomes of each until it has its build.
//!
//! A pool is an entry with `launch`. It stands in the fleet as an absent worker, so it is never assigned a build.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use humantime::format_duration;
use protocol::BuildId;

use super::{Absence, Assignment, Candidate, Fleet, Obstacle, Request, Suitable};
use crate::config::Launch;
use crate::name::WorkerName;
use crate::plan;

pub struct Pool<'a> {
    /// With the facts of its last worker, if those are recent.
    pub entry: Candidate<'a>,
    pub launch: &'a Launch,
    /// The workers that count towards `max`: those that are coming, building or being stopped.
    pub in_use: u32,
    pub coming: Vec<Coming<'a>>,
    /// Present from a launch that fails until one succeeds.
    pub setback: Option<Setback<'a>>,
}

/// A launched worker that has no build yet.
pub struct Coming<'a> {
    pub name: &'a WorkerName,
    /// Under its entry's name, which is the one that builds ask for.
    pub worker: Candidate<'a>,
    /// The build that it is meant for.
    pub build: BuildId,
    pub age: Duration,
    /// How its `start` or its health check failed, as a clause.
    pub failure: Option<String>,
}

#[derive(Clone, Copy)]
pub struct Setback<'a> {
    /// How the last launch failed, as a clause.
    pub what: &'a str,
    pub next_try: Duration,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Move<'a> {
    Launch {
        entry: &'a WorkerName,
        build: BuildId,
    },
    /// It keeps its place in the cluster's queue, for another build than the one that it was started for.
    PassOn {
        worker: &'a WorkerName,
        build: BuildId,
    },
    /// It is not needed any more.
    Stop {
        worker: &'a WorkerName,
    },
    /// It is of no use, as this clause says, and its pool backs off.
    GiveUp {
        worker: &'a WorkerName,
        why: String,
    },
}

/// All that dispatch does in one pass.
#[derive(Default)]
pub struct Round<'a> {
    /// Each with the worker's own name, if it is a launched one.
    pub assignments: Vec<(Assignment<'a>, Option<&'a WorkerName>)>,
    pub moves: Vec<Move<'a>>,
}

impl<'a> Fleet<'a> {
    /// Launched workers take the builds that they came for, standing workers take what they can, and the rest launch.
    pub fn deal(&mut self, pools: &[Pool<'a>], queue: &[Request<'_>]) -> Round<'a> {
        let mut round = Round::default();
        if pools.is_empty() {
            round.assignments.extend(self.assign(queue).into_iter().map(|it| (it, None)));
            return round;
        }
        let queued: HashMap<_, _> = queue.iter().map(|request| (request.build, request)).collect();
        let mut waiting = Vec::new();
        for (index, pool) in pools.iter().enumerate() {
            for coming in &pool.coming {
                let request = queued.get(&coming.build).filter(|_| !pool.is_paused());
                match (request, request.and_then(|request| coming.take(request))) {
                    (_, Some(assignment)) => {
                        round.assignments.push((assignment, Some(coming.name)))
                    }
                    (Some(&request), None) => waiting.push((index, coming, request)),
                    (None, None) => round.moves.push(Move::Stop { worker: coming.name }),
                }
            }
        }
        let standing = self.assign(&round.leaves(queue));
        round.assignments.extend(standing.into_iter().map(|it| (it, None)));

        let taken = round.taken();
        let awaited = HashSet::<_>::from_iter(waiting.iter().map(|(.., request)| request.build));
        let mut unserved = self.ranked(queue);
        unserved.retain(|it| !taken.contains(&it.build) && !awaited.contains(&it.build));
        for (index, coming, request) in waiting {
            let is_needed = !taken.contains(&request.build);
            round.moves.extend(coming.review(&pools[index], request, is_needed, &mut unserved));
        }
        round.moves.extend(self.launches(pools, &unserved));
        round
    }

    fn launches(&self, pools: &[Pool<'a>], unserved: &[&Request<'_>]) -> Vec<Move<'a>> {
        let mut room = Vec::from_iter(pools.iter().map(Pool::room));
        let (mut moves, mut able) = (Vec::new(), Suitable::default());
        for request in unserved {
            if room.iter().all(|&room| room == 0) {
                break;
            }
            let able = able.remember(request, || self.able_pools(pools, request));
            if let Some(&index) = able.iter().find(|&&index| room[index] > 0) {
                room[index] -= 1;
                moves.push(Move::Launch { entry: pools[index].entry.name, build: request.build });
            }
        }
        moves
    }

    /// By their places in `pools`. Those that are failing, or that lost an earlier try, come last.
    pub(super) fn able_pools(&self, pools: &[Pool<'_>], request: &Request<'_>) -> Vec<usize> {
        if self.unfetched_for(request.builder).is_some() {
            return Vec::new();
        }
        let mut able = Vec::from_iter((0..pools.len()).filter(|&at| pools[at].could_take(request)));
        able.sort_by_key(|&at| {
            (pools[at].setback.is_some(), request.avoid.contains(pools[at].entry.name))
        });
        able
    }
}

impl Round<'_> {
    fn taken(&self) -> HashSet<BuildId> {
        self.assignments.iter().map(|(assignment, _)| assignment.build).collect()
    }

    fn leaves<'r>(&self, queue: &[Request<'r>]) -> Vec<Request<'r>> {
        let taken = self.taken();
        queue.iter().filter(|request| !taken.contains(&request.build)).copied().collect()
    }
}

impl Pool<'_> {
    fn is_paused(&self) -> bool {
        self.entry.absence == Some(Absence::Paused)
    }

    fn could_take(&self, request: &Request<'_>) -> bool {
        !self.is_paused() && self.entry.misfit(request).is_none()
    }

    /// How many more it may launch now. After a failure it tries one at a time.
    pub(super) fn room(&self) -> u32 {
        let free = self.launch.max.saturating_sub(self.in_use);
        match self.setback {
            None => free,
            Some(it) => free.min((it.next_try.is_zero() && self.coming.is_empty()).into()),
        }
    }
}

impl<'a> Coming<'a> {
    fn take(&self, request: &Request<'_>) -> Option<Assignment<'a>> {
        let is_fit = self.worker.absence.is_none() && self.unfitness(request).is_none();
        (is_fit && self.failure.is_none()).then(|| Assignment {
            build: request.build,
            worker: self.worker.name,
            cpus: self.worker.cpus().unwrap_or(1),
            gpus: self.worker.free_devices(&request.builder.needs, &[]),
        })
    }

    /// A clause on why waiting will not make it take this build.
    fn unfitness(&self, request: &Request<'_>) -> Option<String> {
        let needed = plan::capabilities(request.builder, request.trust);
        Some(match self.worker.obstacle(request, &needed)? {
            Obstacle::Absent(Absence::Offline | Absence::Preparing) => return None,
            Obstacle::Absent(Absence::LowDisk) => "its worker was below its disk reserve".into(),
            Obstacle::Absent(_) => "its worker took no builds".into(),
            Obstacle::Lacks(need) => format!("its worker did not have {need}"),
            Obstacle::TooOld(capability) => {
                format!("its worker lacked the capability {}", capability.0)
            }
            Obstacle::NotAsked | Obstacle::NotAccepted | Obstacle::NotAdmitted => {
                "the entry no longer took its build".into()
            }
        })
    }

    /// What to do about it, now that it has not taken its build. It may take one from `unserved` for its own.
    fn review(
        &self,
        pool: &Pool<'_>,
        request: &Request<'_>,
        is_needed: bool,
        unserved: &mut Vec<&Request<'_>>,
    ) -> Option<Move<'a>> {
        let (worker, timeout) = (self.name, pool.launch.timeout);
        let late = || format!("its worker did not connect within {}", format_duration(timeout));
        let unfit = self.unfitness(request);
        if let Some(why) = self.failure.clone().or_else(|| (self.age >= timeout).then(late)) {
            return Some(Move::GiveUp { worker, why });
        } else if is_needed && unfit.is_none() {
            return None;
        }
        let is_known = self.worker.facts.is_some();
        let suits = |other: &&Request<'_>| {
            self.unfitness(other).is_none() && (is_known || pool.could_take(other))
        };
        Some(match (unserved.iter().position(suits), unfit) {
            (Some(index), _) => Move::PassOn { worker, build: unserved.remove(index).build },
            (None, Some(why)) => Move::GiveUp { worker, why },
            (None, None) => Move::Stop { worker },
        })
    }
}

impl Fleet<'_> {
    /// A sentence for each of the queued builds that a pool is to take, sooner or later.
    pub fn waiting_for_pools(
        &self,
        pools: &[Pool<'_>],
        queue: &[Request<'_>],
    ) -> HashMap<BuildId, String> {
        let mut sentences = HashMap::new();
        let mut able = Suitable::default();
        for request in queue {
            let able = able.remember(request, || self.able_pools(pools, request));
            let hopeful = able.iter().map(|&index| &pools[index]).min_by_key(|it| it.room() == 0);
            sentences.extend(hopeful.map(|pool| (request.build, pool.outlook())));
        }
        for pool in pools {
            for Coming { name, build, .. } in &pool.coming {
                let entry = pool.entry.name;
                let start = format!("Waiting for {entry}, which is starting a worker, {name}.");
                sentences.insert(*build, start + &pool.last_failure());
            }
        }
        sentences
    }
}

impl Pool<'_> {
    /// For a build that has no worker coming.
    fn outlook(&self) -> String {
        let (entry, max) = (self.entry.name, self.launch.max);
        let start = match self.setback.map(|it| it.next_try.as_millis().div_ceil(1_000)) {
            _ if self.in_use >= max => {
                format!("Waiting for {entry}: all of its workers are in use (`max` is {max}).")
            }
            Some(seconds @ 1..) => {
                format!("Waiting for {entry} to try to launch a worker again, in {seconds} s.")
            }
            _ => format!("Waiting for {entry} to launch a worker."),
        };
        start + &self.last_failure()
    }

    fn last_failure(&self) -> String {
        let sentence = |it: Setback<'_>| {
            format!(" The last launch failed: {}.", it.what.trim_end_matches('.'))
        };
        self.setback.map(sentence).unwrap_or_default()
    }
}
