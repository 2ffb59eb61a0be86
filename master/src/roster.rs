//! Which workers are connected now, and how they are. This alone is not in the database: no connection outlives us.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Instant;

use domain::name::WorkerName;
use domain::schedule::Absence;
use parking_lot::Mutex;
use protocol::{Capability, Facts, Status, Unavailable};
use tokio::sync::OwnedMutexGuard;
use tokio_util::sync::CancellationToken;

use crate::signal::Signal;
use crate::store::{Pause, StoredWorker};

pub struct Roster {
    seats: Mutex<HashMap<WorkerName, Arc<Seat>>>,
    started: Mutex<Instant>,
}

/// A worker's place, which one connection holds at a time.
#[derive(Default)]
pub struct Seat {
    /// What it should be doing has changed.
    pub wake: Signal,
    /// It should run its health check again.
    pub doubted: Signal,
    presence: Mutex<Arc<Presence>>,
    /// Cancelled to make the connection that holds the seat leave.
    holder: Mutex<CancellationToken>,
    turn: Arc<tokio::sync::Mutex<()>>,
}

#[derive(Clone, Debug, Default)]
pub struct Presence {
    pub online: bool,
    /// When it last spoke, if it has since we started.
    pub heard: Option<Instant>,
    /// Which run of the worker's program holds the seat.
    pub instance: u64,
    /// These four are as last reported.
    pub version: Option<String>,
    pub facts: Option<Arc<Facts>>,
    pub capabilities: BTreeSet<Capability>,
    pub status: Status,
    pub health: Health,
    /// These two are copies of what the store holds.
    pub pause: Option<Pause>,
    pub clean_requested: bool,
    /// Since when it has taken no builds. Absent while it does, and if it has not since we started.
    pub absent_since: Option<Instant>,
    /// Why we last hung up on it.
    pub problem: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Health {
    #[default]
    Well,
    /// It takes no build until its check has answered.
    InDoubt,
    /// What its check said.
    Sick(String),
}

/// Holds a seat. Dropping it takes the worker offline.
pub struct Seated {
    pub seat: Arc<Seat>,
    /// Another connection wants the seat.
    pub evicted: CancellationToken,
    _turn: OwnedMutexGuard<()>,
}

impl Roster {
    pub fn new(known: Vec<StoredWorker>) -> Self {
        let seat = |StoredWorker { name, version, facts, pause, clean_requested }| {
            let facts = facts.map(Arc::new);
            let presence =
                Presence { version, facts, pause, clean_requested, ..Presence::default() };
            (name, Arc::new(Seat { presence: Mutex::new(presence.into()), ..Seat::default() }))
        };
        Self {
            seats: Mutex::new(known.into_iter().map(seat).collect()),
            started: Instant::now().into(),
        }
    }

    /// When we started, or got the database back.
    pub fn started(&self) -> Instant {
        *self.started.lock()
    }

    /// No worker could connect while the database was away, so that time counts against none, as if we had been down.
    pub fn restart_clocks(&self) {
        *self.started.lock() = Instant::now();
        self.seats.lock().values().for_each(|seat| seat.restart_clocks());
    }

    pub fn seat(&self, worker: &WorkerName) -> Arc<Seat> {
        self.seats.lock().entry(worker.clone()).or_default().clone()
    }
}

impl Seat {
    pub fn presence(&self) -> Arc<Presence> {
        self.presence.lock().clone()
    }

    pub fn update(&self, change: impl FnOnce(&mut Presence)) {
        let mut shared = self.presence.lock();
        let presence = Arc::make_mut(&mut shared);
        change(presence);
        let since = || presence.absent_since.unwrap_or_else(Instant::now);
        presence.absent_since = presence.absence().map(|_| since());
    }

    pub fn restart_clocks(&self) {
        self.update(|presence| (presence.heard, presence.absent_since) = (None, None));
    }

    /// One that is offline checks its health when it connects anyway.
    pub fn doubt(&self) {
        self.update(|presence| {
            if presence.online {
                if presence.health == Health::Well {
                    presence.health = Health::InDoubt;
                }
                self.doubted.raise();
            }
        });
    }

    /// The newest connection wins, as the older may be a dead link. It waits until that one has stopped writing logs.
    pub async fn take(self: Arc<Self>) -> Seated {
        let evicted = CancellationToken::new();
        std::mem::replace(&mut *self.holder.lock(), evicted.clone()).cancel();
        let turn = self.turn.clone().lock_owned().await;
        Seated { seat: self, evicted, _turn: turn }
    }
}

impl Presence {
    /// Why it takes no build now.
    pub fn absence(&self) -> Option<Absence> {
        match (self.status.unavailable, &self.health) {
            _ if self.pause.is_some() => Some(Absence::Paused),
            _ if !self.online => Some(Absence::Offline),
            (Some(Unavailable::Draining), _) => Some(Absence::Draining),
            (_, Health::Sick(_)) => Some(Absence::Quarantined),
            (Some(Unavailable::LowDisk { .. }), _) => Some(Absence::LowDisk),
            (None, Health::InDoubt) => Some(Absence::Preparing),
            (None, Health::Well) => self.clean_requested.then_some(Absence::Preparing),
        }
    }
}

impl Drop for Seated {
    fn drop(&mut self) {
        self.seat.update(|presence| presence.online = false);
    }
}
