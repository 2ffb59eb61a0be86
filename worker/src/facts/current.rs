//! Keeps the facts true while a daemon runs for months, through upgrades of compilers and drivers.

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::time::Duration;

use protocol::Facts;
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};

/// Probing every tool takes a second or two, so a stream of short builds shares one look.
const SHORTEST_GAP: Duration = Duration::from_secs(30);
const LONGEST_GAP: Duration = Duration::from_secs(600);

pub struct Current {
    dir: PathBuf,
    /// Free disk is left at 0 here. It travels with the heartbeats.
    known: watch::Sender<Facts>,
    doubted: Notify,
}

impl Current {
    pub async fn gather(dir: &Path) -> Self {
        let known = watch::Sender::new(Facts { disk: 0, ..super::gather(dir).await });
        Self { dir: dir.to_owned(), known, doubted: Notify::new() }
    }

    pub async fn now(&self) -> Facts {
        let disk = super::free_disk(&self.dir).await.unwrap_or(0);
        Facts { disk, ..self.known.borrow().clone() }
    }

    pub fn changes(&self) -> watch::Receiver<Facts> {
        self.known.subscribe()
    }

    /// Asks for another look soon, without waiting for it.
    pub fn doubt(&self) {
        self.doubted.notify_one();
    }

    pub async fn keep_up(&self) -> Infallible {
        loop {
            sleep(SHORTEST_GAP).await;
            // With its GPUs unseen the worker gets no build that would prompt a look.
            if self.known.borrow().gpu_problem.is_none() {
                let _ = timeout(LONGEST_GAP, self.doubted.notified()).await;
            }
            let now = Facts { disk: 0, ..super::gather(&self.dir).await };
            self.known.send_if_modified(|known| std::mem::replace(known, now) != *known);
        }
    }
}
