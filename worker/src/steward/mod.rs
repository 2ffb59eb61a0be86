//! Looks after the host between and beside builds, and knows its [`Status`].

mod room;

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use bytesize::ByteSize;
use protocol::{Command, Status, Unavailable, WorkspacePath};
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use crate::execute::check_health;
use crate::facts::Current;
use crate::files::blocking;
use crate::home::Home;
use crate::host;
use crate::policy::Policy;
use crate::workspace::Kept;

pub struct Steward {
    pub home: Home,
    pub policy: Policy,
    pub facts: Current,
    /// Bytes to keep free.
    reserve: u64,
    status: watch::Sender<Status>,
    /// The workspaces that could not be removed, which only a clean tries again. Held while tidying.
    stuck: Mutex<BTreeSet<PathBuf>>,
    clean_ordered: AtomicBool,
    nudged: Notify,
    checking_health: tokio::sync::Mutex<()>,
}

impl Steward {
    pub async fn new(home: Home, policy: Policy, reserve: Option<u64>) -> Arc<Self> {
        let root = home.root().to_owned();
        let size = blocking(move || host::disk_size(&root)).await;
        Arc::new(Self {
            facts: Current::gather(home.root()).await,
            home,
            policy,
            reserve: reserve.unwrap_or_else(|| room::default_reserve(size)),
            status: watch::Sender::default(),
            stuck: Mutex::default(),
            clean_ordered: AtomicBool::new(false),
            nudged: Notify::new(),
            checking_health: tokio::sync::Mutex::default(),
        })
    }

    pub fn status(&self) -> watch::Receiver<Status> {
        self.status.subscribe()
    }

    pub fn unavailable(&self) -> Option<Unavailable> {
        self.status.borrow().unavailable
    }

    /// There is no way back.
    pub fn drain(&self) {
        let draining = Some(Unavailable::Draining);
        self.status
            .send_if_modified(|it| std::mem::replace(&mut it.unavailable, draining) != draining);
    }

    /// The next [`Self::tidy`] removes every workspace that is idle, and later ones the rest.
    pub fn order_clean(&self) {
        self.clean_ordered.store(true, Ordering::SeqCst);
    }

    /// Asks [`Self::tidy_when_nudged`] for a round, without waiting for it.
    pub fn nudge(&self) {
        self.nudged.notify_one();
    }

    pub async fn tidy_when_nudged(self: &Arc<Self>) -> Infallible {
        loop {
            self.nudged.notified().await;
            self.tidy(None).await;
        }
    }

    /// Removes the workspaces that must go, `wanted` last, and updates the status. Returns whether the reserve is free.
    pub async fn tidy(self: &Arc<Self>, wanted: Option<WorkspacePath>) -> bool {
        let this = self.clone();
        blocking(move || this.tidy_now(wanted.as_ref())).await
    }

    fn tidy_now(&self, wanted: Option<&WorkspacePath>) -> bool {
        let mut stuck = self.stuck.lock().unwrap_or_else(PoisonError::into_inner);
        let mut kept = Kept::list(&self.home);
        if self.clean_ordered.swap(false, Ordering::SeqCst) {
            stuck.clear();
            kept.iter_mut().for_each(Kept::condemn);
        }
        let has_room = || host::free_disk(self.home.root()).is_none_or(|free| free >= self.reserve);
        let remove = |workspace: &Kept| {
            !stuck.contains(&workspace.root)
                && workspace.remove().unwrap_or_else(|error| {
                    warn!("cannot remove the workspace {}: {error}", workspace.root.display());
                    stuck.insert(workspace.root.clone());
                    false
                })
        };
        room::make_room(&mut kept, wanted, has_room, remove);
        let has_room = has_room();
        let reusable = kept.into_iter().filter(|workspace| !workspace.disposable);
        self.publish(has_room, reusable.map(|workspace| workspace.name).collect());
        has_room
    }

    fn publish(&self, has_room: bool, warm: BTreeSet<WorkspacePath>) {
        self.status.send_if_modified(|status| {
            let unavailable = match status.unavailable {
                Some(Unavailable::LowDisk { .. }) if has_room => {
                    info!("the disk has room again");
                    None
                }
                None if !has_room => {
                    warn!("taking no builds until {} are free", ByteSize(self.reserve));
                    Some(Unavailable::LowDisk { reserve: self.reserve })
                }
                unchanged => unchanged,
            };
            let now = Status { unavailable, warm };
            std::mem::replace(status, now) != *status
        });
    }

    /// What is wrong, as a sentence. Checks take turns, since each may need a device to itself.
    pub async fn check_health(
        &self,
        command: &Command,
        cancel: CancellationToken,
    ) -> Option<String> {
        let _turn = self.checking_health.lock().await;
        check_health(command, self.home.root(), &self.policy, cancel).await
    }
}
