//! When a connected worker runs its `health` command: at first, after trouble, and again for as long as it fails.

use std::time::Duration;

use protocol::{Command, ToWorker};
use tokio::time::Instant;

use crate::roster::{Health, Seat};

const WHILE_SICK: Duration = Duration::from_secs(10);

pub struct Checkup<'a> {
    seat: &'a Seat,
    command: Option<Command>,
    due: Option<Instant>,
    /// A check is running on the worker.
    awaited: bool,
}

impl<'a> Checkup<'a> {
    pub fn new(seat: &'a Seat, command: Option<Command>) -> Self {
        let mut checkup = Self { seat, command, due: None, awaited: false };
        checkup.doubt();
        checkup
    }

    /// Follows the configuration.
    pub fn set_command(&mut self, command: Option<&Command>) {
        if self.command.as_ref() != command {
            self.command = command.cloned();
            self.doubt();
        }
    }

    /// Keeps builds off the worker until a check that starts after now has passed.
    pub fn doubt(&mut self) {
        self.due = self.command.as_ref().map(|_| Instant::now());
        self.seat.update(|presence| match presence.health {
            _ if self.command.is_none() => presence.health = Health::Well,
            Health::Well => presence.health = Health::InDoubt,
            Health::InDoubt | Health::Sick(_) => {}
        });
    }

    /// Waits until a check should start, and gives the message that starts it.
    pub async fn next(&mut self) -> ToWorker {
        let (Some(due), Some(command), false) = (self.due, self.command.clone(), self.awaited)
        else {
            return std::future::pending().await;
        };
        tokio::time::sleep_until(due).await;
        (self.due, self.awaited) = (None, true);
        ToWorker::CheckHealth { command }
    }

    pub fn answered(&mut self, problem: Option<String>) {
        let is_current =
            std::mem::take(&mut self.awaited) && self.due.is_none() && self.command.is_some();
        if is_current {
            self.due = problem.as_ref().map(|_| Instant::now() + WHILE_SICK);
            self.seat
                .update(|presence| presence.health = problem.map_or(Health::Well, Health::Sick));
        }
    }
}
