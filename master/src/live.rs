//! Wakes those who watch a page. A signal carries nothing and queues nothing, so a slow reader costs the writer nothing.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use protocol::BuildId;
use tokio::sync::{Semaphore, watch};

/// Event streams that may be open at once.
pub const STREAMS: usize = 500;
/// Logs that may be searched at once.
const SEARCHES: usize = 2;

pub struct Live {
    anything: watch::Sender<()>,
    builds: Mutex<HashMap<BuildId, watch::Sender<()>>>,
    pub streams: Arc<Semaphore>,
    pub searches: Arc<Semaphore>,
}

impl Live {
    /// `commits` is the store's, since a transaction may change any page.
    pub fn new(commits: watch::Sender<()>) -> Self {
        Self {
            anything: commits,
            builds: Mutex::default(),
            streams: Arc::new(Semaphore::new(STREAMS)),
            searches: Arc::new(Semaphore::new(SEARCHES)),
        }
    }

    /// For what changes outside the store, such as a worker's presence.
    pub fn changed(&self) {
        self.anything.send_replace(());
    }

    pub fn watch(&self) -> watch::Receiver<()> {
        self.anything.subscribe()
    }

    /// It has printed something, or one of its steps has ended.
    pub fn build_moved(&self, id: BuildId) {
        if let Some(watchers) = self.builds.lock().get(&id) {
            watchers.send_replace(());
        }
    }

    pub fn watch_build(&self, id: BuildId) -> watch::Receiver<()> {
        let mut builds = self.builds.lock();
        builds.retain(|_, watchers| !watchers.is_closed());
        builds.entry(id).or_insert_with(|| watch::Sender::new(())).subscribe()
    }
}
