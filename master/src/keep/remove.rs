//! Removes the files that the store has marked as pruned.

use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::stream::{self, StreamExt};
use protocol::BuildId;
use tokio::time::{Instant, timeout_at};

use super::BATCH;
use crate::store::FileKind;
use crate::{Coordinator, storage};

const AT_ONCE: usize = 16;
/// For one batch. A bucket that does not answer must not keep the data folder from being pruned.
const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Default)]
pub struct Remover {
    /// How far the leftovers have been tried again.
    after: Option<BuildId>,
    /// Until none is left, so that an outage of days makes two lines in the log.
    has_warned: bool,
}

impl Remover {
    /// Tries the next of those that a crash or an outage left, and tells whether to go on at once.
    pub async fn leftovers(&mut self, coordinator: &Coordinator) -> Result<bool> {
        let after = self.after.unwrap_or(BuildId(0));
        let doomed = coordinator.store.read().await?.doomed(after, BATCH).await?;
        if doomed.is_empty() && self.after.is_none() && std::mem::take(&mut self.has_warned) {
            tracing::info!("every pruned file is removed now");
        }
        self.after = doomed.last().filter(|_| doomed.len() == BATCH as usize).map(|it| it.0);
        Ok(self.files(coordinator, &doomed).await? && self.after.is_some())
    }

    /// Tells whether all are gone. The others stay marked.
    pub async fn files(
        &mut self,
        coordinator: &Coordinator,
        doomed: &[(BuildId, FileKind)],
    ) -> Result<bool> {
        let deadline = Instant::now() + PATIENCE;
        let remove = |(build, kind)| async move {
            let removal = timeout_at(deadline, storage::remove(coordinator, build, kind)).await;
            let removed = removal.context("it took too long").flatten();
            removed.map(|()| (build, kind)).with_context(|| format!("the {kind} of build {build}"))
        };
        let results: Vec<_> =
            stream::iter(doomed.to_vec()).map(remove).buffer_unordered(AT_ONCE).collect().await;

        if results.iter().any(Result::is_ok) {
            let mut tx = coordinator.store.write_replayable().await?;
            for &(build, kind) in results.iter().flatten() {
                tx.mark_removed(build, kind).await?;
            }
            tx.commit().await?;
        }
        let error = results.into_iter().find_map(Result::err);
        if let Some(error) = &error
            && !std::mem::replace(&mut self.has_warned, true)
        {
            tracing::warn!("a pruned file is still stored, and will be tried again: {error:#}");
        }
        Ok(error.is_none())
    }
}
