//! Takes their builds from workers that are silent past `worker_timeout`.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use domain::name::WorkerName;
use domain::silence::is_outage;
use parking_lot::Mutex;

use super::settle::{End, settle};
use crate::Coordinator;
use crate::roster::Seat;
use crate::store::Running;

/// Past this, and past `worker_timeout`, a fleet that went silent together is gone after all.
pub const LONGEST_OUTAGE: Duration = Duration::from_secs(60 * 60);

struct Clocks {
    /// For each worker, when its silence was last put down to us. Its clock runs from there.
    excused: HashMap<WorkerName, Instant>,
    last_pass: Instant,
}

pub async fn run(coordinator: Arc<Coordinator>) {
    let clocks = Mutex::new(Clocks { excused: HashMap::new(), last_pass: Instant::now() });
    let pass = || pass(&coordinator, &clocks);
    let pulse = coordinator.metrics.pulse("silence");
    coordinator.wake.silence.drive(pulse, pass).await;
}

async fn pass(coordinator: &Coordinator, clocks: &Mutex<Clocks>) -> Result<Duration> {
    let (config, roster) = (coordinator.config(), &coordinator.roster);
    let timeout = config.server.worker_timeout;
    let term = coordinator.store.term();
    let running = coordinator.store.read().await?.running().await?;
    // The clock does not run while we are down, or our database is.
    let silence = |seat: &Seat| {
        let started = roster.started();
        seat.presence().heard.map_or(started, |heard| heard.max(started)).elapsed()
    };
    let is_known = |worker: &&WorkerName| {
        roster.seat(worker).presence().heard.is_some()
            || running.iter().any(|build| own_name(build) == *worker)
    };
    let standing = config.workers.keys().filter(is_known).map(|worker| roster.seat(worker));
    let launched = running.iter().filter(|build| build.launched.is_some());
    let seats = standing.chain(launched.filter_map(|build| seat_of(coordinator, build)));
    let silences: Vec<_> = seats.map(|seat| silence(&seat)).collect();
    let is_busy = |worker: &WorkerName| running.iter().any(|build| own_name(build) == worker);
    clocks.lock().excused.retain(|worker, _| is_busy(worker));

    // Nor while we are frozen, as a machine is that is suspended or moved.
    let overslept =
        std::mem::replace(&mut clocks.lock().last_pass, Instant::now()).elapsed() > timeout * 3 / 4;

    for build in &running {
        let worker = own_name(build);
        let Some(seat) = seat_of(coordinator, build) else {
            let why = format!("The launched worker {worker} was stopped.");
            settle(coordinator, &term, build.id, &End::Lost(why), || ()).await?;
            continue;
        };
        let silent = silence(&seat);
        if overslept || (silent < LONGEST_OUTAGE && is_outage(silent, &silences, timeout / 2)) {
            clocks.lock().excused.insert(worker.clone(), Instant::now());
        }
        let unexcused = clocks
            .lock()
            .excused
            .get(worker)
            .map_or(silent, |excused| excused.elapsed().min(silent));
        if unexcused >= timeout {
            let why = format!(
                "The worker {worker} was silent for {}.",
                humantime::format_duration(timeout)
            );
            settle(coordinator, &term, build.id, &End::Lost(why), || ()).await?;
            seat.wake.raise();
        }
    }
    Ok(timeout / 4)
}

fn own_name(build: &Running) -> &WorkerName {
    build.launched.as_ref().unwrap_or(&build.worker)
}

/// Absent if it is a launched worker's, and that is dismissed.
fn seat_of(coordinator: &Coordinator, build: &Running) -> Option<Arc<Seat>> {
    match &build.launched {
        Some(name) => coordinator.launches.get(name.as_str()).map(|it| it.seat.clone()),
        None => Some(coordinator.roster.seat(&build.worker)),
    }
}
