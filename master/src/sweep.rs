//! Removes the archives of artifacts that workers began to send, and never finished.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use domain::build::State;

use crate::signal::{REPAIR, Signal};
use crate::{Coordinator, blocking};

pub async fn run(coordinator: Arc<Coordinator>) {
    let pulse = coordinator.metrics.pulse("sweep");
    Signal::default().drive(pulse, || pass(&coordinator)).await;
}

async fn pass(coordinator: &Coordinator) -> Result<Duration> {
    let archives = coordinator.archives.clone();
    for id in blocking(move || archives.unfinished().context("cannot list them")).await? {
        let build = coordinator.store.read().await?.build(id).await?;
        if build.is_some_and(|build| build.state == State::Running) {
            continue;
        }
        let upload = coordinator.archives.upload(id).await;
        let kept = coordinator.store.read().await?.archive(id).await?.is_some();
        blocking(move || Ok(if kept { upload.finish() } else { upload.discard() }?)).await?;
    }
    Ok(REPAIR)
}
