//! Marks the heads whose base branch has moved since they were tested, each once.

use anyhow::Result;

use super::refs::Refs;
use crate::git::History;

pub async fn mark_moved_bases(refs: &Refs<'_>) -> Result<()> {
    let Refs { coordinator, repository, mirror, .. } = *refs;
    // Heads are read before the tips, so that no tip is older than the base that a head has pinned.
    let mut heads = coordinator.store.read().await?.list_heads_on_current_base(repository).await?;
    if heads.is_empty() {
        return Ok(());
    }
    let retain_moved = move |history: &History| {
        heads.retain(|head| history.tip(&head.base_branch).is_some_and(|tip| tip != head.commit));
        Ok(heads)
    };
    let moved = mirror.read(retain_moved).await?;
    if moved.is_empty() {
        return Ok(());
    }
    let mut tx = coordinator.store.write_replayable().await?;
    for tested_base in &moved {
        tx.mark_base_moved(tested_base).await?;
    }
    tx.commit().await?;
    coordinator.wake.triage.raise();
    Ok(())
}
