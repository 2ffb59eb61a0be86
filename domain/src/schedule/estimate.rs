//! When each queued build should start, if builds take as long as they usually do and no others arrive.

use std::collections::HashMap;
use std::time::Duration;

use protocol::{BuildId, Gpu};

use super::devices::is_same_device;
use super::{Candidate, Fleet, Occupant, Request, Suitable};
use crate::config::Needs;
use crate::name::BuilderName;

/// Stands for a time that cannot be told. Whatever waits for it cannot be told either.
const UNKNOWN: Duration = Duration::MAX;
/// Builds further back in the queue get no estimate.
const HORIZON: usize = 500;

/// When a worker's slots and devices come free, counted from now.
struct Timetable {
    slots: Vec<Duration>,
    devices: Vec<(Gpu, Duration)>,
}

pub(super) fn starts<'r>(
    fleet: &Fleet<'_>,
    suitable: &mut Suitable<'r>,
    queue: &[Request<'r>],
    usual: &HashMap<BuilderName, Duration>,
) -> HashMap<BuildId, Duration> {
    let mut timetables: Vec<_> =
        fleet.workers.iter().map(|worker| Timetable::new(worker, usual)).collect();
    let mut starts = HashMap::new();
    for request in fleet.ranked(queue).into_iter().take(HORIZON) {
        let offer = |&index: &usize| {
            let (start, gpus) =
                timetables[index].earliest(&fleet.workers[index], &request.builder.needs);
            (start, gpus, index)
        };
        let offers = suitable.of(fleet, request).iter().map(offer);
        let Some((start, gpus, index)) = offers.min_by_key(|&(start, ..)| start) else { continue };
        let takes = usual.get(&request.builder.name);
        let end = takes.map_or(UNKNOWN, |&takes| start.saturating_add(takes));
        timetables[index].book(gpus, end);
        if start != UNKNOWN {
            starts.insert(request.build, start);
        }
    }
    starts
}

impl Timetable {
    fn new(worker: &Candidate<'_>, usual: &HashMap<BuilderName, Duration>) -> Self {
        // `slots` has no upper limit, and no more than these are ever booked.
        let slots = (worker.entry.slots as usize).min(worker.occupants.len() + HORIZON);
        let mut timetable = Self { slots: vec![Duration::ZERO; slots], devices: Vec::new() };
        for occupant in &worker.occupants {
            timetable.book(occupant.gpus.clone(), remaining(occupant, usual));
        }
        timetable
    }

    fn earliest(&self, worker: &Candidate<'_>, needs: &Needs) -> (Duration, Vec<Gpu>) {
        let mut gpus = if needs.gpus == 0 { Vec::new() } else { worker.devices_for(needs) };
        gpus.sort_by_key(|gpu| self.free_at(gpu));
        gpus.truncate(needs.gpus as usize);
        let slot = self.slots.iter().min().copied().unwrap_or(UNKNOWN);
        (gpus.iter().map(|gpu| self.free_at(gpu)).fold(slot, Duration::max), gpus)
    }

    fn free_at(&self, gpu: &Gpu) -> Duration {
        self.devices
            .iter()
            .rfind(|(booked, _)| is_same_device(booked, gpu))
            .map_or(Duration::ZERO, |&(_, end)| end)
    }

    fn book(&mut self, gpus: Vec<Gpu>, until: Duration) {
        if let Some(slot) = self.slots.iter_mut().min() {
            *slot = until;
        }
        self.devices.extend(gpus.into_iter().map(|gpu| (gpu, until)));
    }
}

/// A build that has taken twice its usual time, and a minute more, is no longer like the others.
fn remaining(occupant: &Occupant, usual: &HashMap<BuilderName, Duration>) -> Duration {
    match usual.get(&occupant.builder) {
        _ if occupant.finished => Duration::ZERO,
        Some(&usual) if occupant.running_for < usual * 2 + Duration::from_secs(60) => {
            usual.saturating_sub(occupant.running_for)
        }
        _ => UNKNOWN,
    }
}
