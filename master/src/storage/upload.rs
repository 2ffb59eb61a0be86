//! Moves the files of finished builds to the bucket.
//!
//! A file is uploaded and verified, then its row is marked, and then the local copy is deleted. Each step can be done
//! again, and the row says which is next.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::stream::{self, StreamExt};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::timeout;

use super::bucket::{Bucket, BucketError};
use super::send::{Lost, send};
use super::{bucket, delete_local, describe, object_name};
use crate::Coordinator;
use crate::signal::REPAIR;
use crate::store::StoredFile;

const BATCH: u32 = 64;
const AT_ONCE: usize = 4;
/// Between tries of a bucket that does not work. It doubles up to [`REPAIR`].
const FIRST_PAUSE: Duration = Duration::from_millis(250);
/// Between tries of a file that a working bucket does not get. It grows fourfold.
const FIRST_DELAY: Duration = Duration::from_secs(2);
const LONGEST_DELAY: Duration = Duration::from_secs(24 * 60 * 60);

struct Uploader {
    coordinator: Arc<Coordinator>,
    /// The client that last passed its check, until an upload casts doubt on it.
    checked: Mutex<Option<Arc<Bucket>>>,
    started: Instant,
}

pub async fn run(coordinator: Arc<Coordinator>) {
    let uploader = Uploader {
        coordinator: coordinator.clone(),
        checked: Mutex::default(),
        started: Instant::now(),
    };
    let pulse = coordinator.metrics.pulse("upload");
    coordinator.wake.upload.drive(pulse, || uploader.pass()).await;
}

impl Uploader {
    async fn pass(&self) -> Result<Duration> {
        while self.delete_leftovers().await? {}
        let Some(bucket) = self.wait_for_bucket().await else { return Ok(REPAIR) };
        let (now, files) = (Timestamp::now(), self.next_files().await?);
        let (due, later): (Vec<_>, Vec<_>) = files.into_iter().partition(|it| it.retry_at <= now);
        if due.is_empty() {
            let wait = |file: &StoredFile| file.retry_at.duration_since(now).unsigned_abs();
            return Ok(later.first().map_or(REPAIR, wait));
        }
        let uploads = stream::iter(due).map(|file| self.upload(file, &bucket));
        let uploads: Vec<_> = uploads.buffer_unordered(AT_ONCE).collect().await;
        uploads.into_iter().collect::<Result<()>>().map(|()| Duration::ZERO)
    }

    async fn next_files(&self) -> Result<Vec<StoredFile>> {
        self.coordinator.store.read().await?.files_to_upload(BATCH).await
    }

    /// Tells whether there may be more.
    async fn delete_leftovers(&self) -> Result<bool> {
        let files = self.coordinator.store.read().await?.leftovers(BATCH).await?;
        if files.is_empty() {
            return Ok(false);
        }
        for &StoredFile { build, kind, .. } in &files {
            if let Err(error) = delete_local(&self.coordinator, build, kind).await {
                let name = describe(build, kind);
                tracing::warn!(build = build.0, "the {name} is uploaded, but we {error:#}");
            }
        }
        let mut tx = self.coordinator.store.write_replayable().await?;
        for file in &files {
            tx.clear_leftover(file).await?;
        }
        tx.commit().await.map(|()| true)
    }

    /// Returns once the bucket works, or none is configured. An outage of days makes two lines in the log.
    async fn wait_for_bucket(&self) -> Option<Arc<Bucket>> {
        let (mut configs, mut pause) = (self.coordinator.watch_config(), FIRST_PAUSE);
        loop {
            let address = self.coordinator.config().server.storage.as_ref()?.to_string();
            match self.working_bucket().await {
                Ok(bucket) => return bucket,
                Err(error) if pause == FIRST_PAUSE => tracing::error!(
                    "cannot upload to {address}, so files stay in the data folder until we can: {error:#}"
                ),
                Err(_) => {}
            }
            let reloaded = timeout(pause, configs.changed()).await.is_ok();
            pause = if reloaded { FIRST_PAUSE } else { (pause * 2).min(REPAIR) };
        }
    }

    async fn working_bucket(&self) -> Result<Option<Arc<Bucket>>> {
        let checked = self.checked.lock().take();
        let Some(bucket) = bucket(&self.coordinator).await? else { return Ok(None) };
        if !checked.is_some_and(|checked| Arc::ptr_eq(&checked, &bucket)) {
            bucket.check().await?;
            tracing::info!("uploading logs and artifacts to {}", bucket.address());
        }
        *self.checked.lock() = Some(bucket.clone());
        Ok(Some(bucket))
    }

    /// An error is the database's.
    async fn upload(&self, file: StoredFile, bucket: &Arc<Bucket>) -> Result<()> {
        if self.checked.lock().is_none() {
            return Ok(());
        }
        let coordinator = &*self.coordinator;
        let _turn = coordinator.storage.turns.take((file.build, file.kind)).await;
        match send(coordinator, &file, &bucket.object(&object_name(&file))).await {
            Ok(()) => {
                let mut tx = coordinator.store.write().await?;
                tx.mark_uploaded(&file, &bucket.address()).await?;
                tx.commit().await
            }
            Err(error) if error.is::<BucketError>() && bucket.check().await.is_err() => {
                *self.checked.lock() = None;
                Ok(())
            }
            Err(error) if error.is::<Lost>() => self.look_again_later(&file, &error).await,
            Err(error) => self.postpone(&file, &error).await,
        }
    }

    /// Somebody may copy it over, most likely soon after the failover that started us.
    async fn look_again_later(&self, file: &StoredFile, lost: &anyhow::Error) -> Result<()> {
        let delay = self.started.elapsed().clamp(FIRST_DELAY, LONGEST_DELAY);
        let mut tx = self.coordinator.store.write_replayable().await?;
        let waits = tx.mark_lost(file, Timestamp::now() + delay).await?;
        tx.commit().await?;
        if waits && !file.is_lost() {
            let (build, name) = (file.build.0, describe(file.build, file.kind));
            tracing::warn!(build, "cannot upload the {name} until it is copied here: {lost}");
        }
        Ok(())
    }

    async fn postpone(&self, file: &StoredFile, error: &anyhow::Error) -> Result<()> {
        let delay = FIRST_DELAY.saturating_mul(4u32.saturating_pow(file.failures));
        let mut tx = self.coordinator.store.write_replayable().await?;
        let waits = tx.postpone_upload(file, Timestamp::now() + delay.min(LONGEST_DELAY)).await?;
        tx.commit().await?;
        if waits && file.failures == 0 {
            let (build, name) = (file.build.0, describe(file.build, file.kind));
            tracing::warn!(build, "cannot upload the {name}, and will try again: {error:#}");
        }
        Ok(())
    }
}
