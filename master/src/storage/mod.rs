//! The files of finished builds, in the data folder or in the bucket of `server.storage`.

mod bucket;
mod cursor;
mod finish;
mod read;
mod send;
pub mod upload;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use protocol::BuildId;
use tokio::sync::Mutex;
use tokio::time::timeout;

pub use finish::Holdings;
pub use read::{ArchiveFile, LogAccess, open_archive, open_log};

use crate::store::{FileKind, StoredFile};
use crate::turns::Turns;
use crate::{Coordinator, blocking, folder};
use bucket::{ANSWER_TIME, Access, Bucket};

#[derive(Default)]
pub struct Storage {
    client: Mutex<Option<Arc<Bucket>>>,
    readers: Arc<read::Readers>,
    /// Keeps an upload from putting back what was just removed.
    turns: Turns<(BuildId, FileKind)>,
}

/// Deletes a file wherever it is, and is harmless to repeat. It changes no row.
///
/// The file's row must outlast this call, whatever its `place`, since it names the object. Hold no transaction or
/// connection meanwhile. An error means that the bucket may still have it: the local copy goes first.
pub async fn remove(coordinator: &Coordinator, build: BuildId, kind: FileKind) -> Result<()> {
    delete_local(coordinator, build, kind).await?;
    if let Some(shard) = local_paths(coordinator, build, kind)[0].parent() {
        // It fails, as it should, until the folder's last file has gone.
        let _ = tokio::fs::remove_dir(shard).await;
    }
    let turn = coordinator.storage.turns.take((build, kind));
    let _turn = timeout(ANSWER_TIME, turn).await.ok().context("it is being uploaded")?;
    let Some(file) = coordinator.store.read().await?.file(build, kind).await? else {
        return Ok(());
    };
    match (bucket(coordinator).await?, &file.bucket) {
        // Even if the row knows of no upload: a crash may have come between the two.
        (Some(bucket), _) => {
            let deleted = bucket.object(&object_name(&file)).delete().await;
            deleted.with_context(|| format!("cannot delete it from {}", bucket.address()))
        }
        (None, Some(address)) => bail!("it is in {address}, and `server.storage` is not set"),
        (None, None) => Ok(()),
    }
}

/// The configured one, with its keys as they are now.
async fn bucket(coordinator: &Coordinator) -> Result<Option<Arc<Bucket>>> {
    let config = coordinator.config();
    let Some(settings) = &config.server.storage else { return Ok(None) };
    let access = Access::read(settings).await?;
    let mut client = coordinator.storage.client.lock().await;
    if client.as_ref().is_none_or(|client| client.access != access) {
        *client = Some(Arc::new(blocking(|| Bucket::new(access)).await?));
    }
    Ok(client.clone())
}

fn object_name(file: &StoredFile) -> String {
    let StoredFile { build, stamp, .. } = file;
    let (folder, ending) = match file.kind {
        FileKind::Log => ("logs", "zst"),
        FileKind::Artifacts => ("artifacts", "tar.zst"),
    };
    format!("{folder}/{}/{build}-{stamp:016x}.{ending}", folder::shard(*build))
}

/// To follow "the".
fn describe(build: BuildId, kind: FileKind) -> String {
    match kind {
        FileKind::Log => format!("log of build {build}"),
        FileKind::Artifacts => format!("archive of build {build}'s artifacts"),
    }
}

/// They are all in one folder.
fn local_paths(coordinator: &Coordinator, build: BuildId, kind: FileKind) -> Vec<PathBuf> {
    match kind {
        FileKind::Log => coordinator.logs.files(build).into(),
        FileKind::Artifacts => vec![coordinator.archives.file(build)],
    }
}

async fn delete_local(coordinator: &Coordinator, build: BuildId, kind: FileKind) -> Result<()> {
    let paths = local_paths(coordinator, build, kind);
    let delete = |path: &PathBuf| {
        folder::remove_file(path).with_context(|| format!("cannot delete {}", path.display()))
    };
    blocking(move || paths.iter().try_for_each(delete)).await
}
