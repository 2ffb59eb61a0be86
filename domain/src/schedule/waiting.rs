//! Puts into words why a build waits.

use std::collections::HashMap;
use std::time::Duration;

use indexmap::IndexSet;
use protocol::{BuildId, Capability};

use super::{Absence, Candidate, Fleet, Obstacle, Request, Suitable, estimate};
use crate::name::{BuilderName, WorkerName};
use crate::plan;
use crate::pull::Trust;

/// Workers named in one sentence; the rest are counted.
const NAMED: usize = 3;

/// What dispatch would do with a queue now, and what it would leave waiting.
pub struct Outlook<'a> {
    fleet: Fleet<'a>,
    suitable: Suitable<'a>,
    starting: HashMap<BuildId, &'a WorkerName>,
    estimates: HashMap<BuildId, Duration>,
}

impl<'a> Outlook<'a> {
    /// `usual` is how long each builder's builds take.
    pub fn new(
        mut fleet: Fleet<'a>,
        queue: &[Request<'a>],
        usual: &HashMap<BuilderName, Duration>,
    ) -> Self {
        let mut suitable = Suitable::default();
        let assignments = fleet.assign_among(&mut suitable, queue);
        let starting: HashMap<_, _> =
            assignments.into_iter().map(|it| (it.build, it.worker)).collect();
        let waiting: Vec<_> = queue
            .iter()
            .filter(|request| !starting.contains_key(&request.build))
            .copied()
            .collect();
        let estimates = estimate::starts(&fleet, &mut suitable, &waiting, usual);
        Self { fleet, suitable, starting, estimates }
    }

    /// How long the build still waits, where that can be told.
    pub fn wait(&self, build: BuildId) -> Option<Duration> {
        let estimate = || self.estimates.get(&build).copied();
        self.is_starting(build).then_some(Duration::ZERO).or_else(estimate)
    }

    pub fn is_starting(&self, build: BuildId) -> bool {
        self.starting.contains_key(&build)
    }

    pub fn waiting_for(&mut self, request: &Request<'a>) -> String {
        if let Some(worker) = self.starting.get(&request.build) {
            return format!("About to start on {worker}.");
        }
        if let Some(repository) = self.fleet.unfetched_for(request.builder) {
            return format!("Waiting for the first fetch of the repository {repository}.");
        }
        let suitable =
            self.suitable.of(&self.fleet, request).iter().map(|&index| &self.fleet.workers[index]);
        let (with_slot, full): (Vec<_>, Vec<_>) =
            suitable.partition(|worker| worker.is_open_to(request));
        let (what, workers) =
            if with_slot.is_empty() { ("slot", full) } else { ("GPU", with_slot) };
        let Some(workers) = any_of(workers.iter().map(|worker| worker.name)) else {
            return self.hindrance(request);
        };
        match self.estimates.get(&request.build) {
            Some(&wait) => format!("Waiting for a free {what} on {workers}, {}.", expected(wait)),
            None => format!("Waiting for a free {what} on {workers}."),
        }
    }

    /// No worker would take it even if idle. Tells of those that come closest.
    fn hindrance(&mut self, request: &Request<'a>) -> String {
        let needed = plan::capabilities(request.builder, request.trust);
        let (mut absent, mut too_old, mut wary) = (Vec::new(), None, Vec::new());
        for place in self.suitable.directory.shortlist(&self.fleet, &request.builder.needs) {
            let worker = &self.fleet.workers[place];
            match worker.obstacle(request, &needed) {
                Some(Obstacle::Absent(absence)) => absent.push((absence, worker.name)),
                Some(Obstacle::TooOld(capability)) => too_old = Some((worker.name, capability)),
                Some(Obstacle::NotAdmitted) => wary.push(worker),
                Some(Obstacle::NotAsked | Obstacle::NotAccepted | Obstacle::Lacks(_)) | None => {}
            }
        }
        let builder = &request.builder.name;
        let if_approved = wary.iter().filter(|it| it.entry.pull_requests.admits(Trust::Approved));
        let approval = any_of(if_approved.map(|worker| worker.name)).zip(request.commit);
        let approval = approval.map(|(workers, commit)| {
            format!("approval to run on {workers}: somebody with write access can comment `/buildwright approve {commit}`")
        });
        if let Some(&(soonest, _)) = absent.iter().min() {
            let workers =
                absent.iter().filter(|&&(absence, _)| absence == soonest).map(|&(_, name)| name);
            let or = approval.map(|approval| format!(", or for {approval}")).unwrap_or_default();
            format!("Waiting for {}, {}{or}.", any_of(workers).unwrap_or_default(), until(soonest))
        } else if let Some(approval) = approval {
            format!("Waiting for {approval}.")
        } else if let Some((worker, capability)) = too_old {
            let needs_git = [Capability::MERGE, Capability::REVERT].contains(&&*capability.0);
            let git = if needs_git { ", which needs git 2.38" } else { "" };
            format!(
                "Waiting for {worker} to be upgraded: it lacks the capability {}{git}.",
                capability.0
            )
        } else if let Some(workers) = any_of(wary.iter().map(|worker| worker.name)) {
            format!(
                "Waiting for a worker that takes {} pull requests: `pull_requests` does not allow it on {workers}.",
                request.trust
            )
        } else if let Some(needs) = self.lacking(request) {
            match request.only_on {
                Some(worker) => format!("Waiting for {worker} to have {needs}."),
                None => format!(
                    "Waiting for a worker with {needs}: none that accepts this builder has that."
                ),
            }
        } else if let Some(worker) = request.only_on {
            format!("Waiting for {worker}, whose entry does not accept the builder {builder}.")
        } else if self.fleet.workers.is_empty() {
            "Waiting for a worker: the configuration has none. Add one, or serve with --with-worker.".to_owned()
        } else {
            format!("Waiting for a worker: no worker's entry accepts the builder {builder}.")
        }
    }

    /// The needs that rule out the workers which accept the builder.
    fn lacking(&self, request: &Request<'_>) -> Option<String> {
        let lack = |worker: &Candidate<'_>| match worker.misfit(request)? {
            Obstacle::Lacks(need) => Some(need.to_string()),
            _ => None,
        };
        let lacking = IndexSet::<_>::from_iter(self.fleet.workers.iter().filter_map(lack));
        (!lacking.is_empty()).then(|| Vec::from_iter(lacking).join(" and "))
    }
}

fn until(absence: Absence) -> &'static str {
    match absence {
        Absence::OnDemand | Absence::NotLaunching => "on demand, to launch a worker",
        Absence::Preparing => "now checking its health or cleaning, to be ready",
        Absence::Draining => "now shutting down, to come back",
        Absence::LowDisk => "now below its disk reserve, to have room",
        Absence::Quarantined => "now quarantined, to pass its health check",
        Absence::Paused => "now paused, to be resumed",
        Absence::Offline => "now offline, to connect",
    }
}

fn expected(wait: Duration) -> String {
    match wait.as_secs() {
        ..60 => "expected within a minute".to_owned(),
        _ => format!("expected in about {}", roughly(wait)),
    }
}

/// For an estimate.
pub fn roughly(time: Duration) -> String {
    match (time.as_secs().max(1), (time.as_secs() + 30) / 60) {
        (seconds @ ..60, _) => format!("{seconds} s"),
        (_, minutes @ ..100) => format!("{minutes} min"),
        (_, minutes) => format!("{} h", (minutes + 30) / 60),
    }
}

fn any_of<'a>(workers: impl Iterator<Item = &'a WorkerName>) -> Option<String> {
    let names: Vec<_> = workers.map(WorkerName::as_str).collect();
    Some(match names.as_slice() {
        [] => return None,
        [only] => (*only).to_owned(),
        [others @ .., last] if names.len() <= NAMED + 1 => {
            format!("{} or {last}", others.join(", "))
        }
        _ => format!("{} or one of {} more", names[..NAMED].join(", "), names.len() - NAMED),
    })
}
