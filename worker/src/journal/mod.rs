//! A build's events and compressed output on the worker's disk, from which they stream to the coordinator.
//!
//! The file is only appended to, and never synced or repaired. A journal may stop short of `BuildFinished`, after a
//! crash or on a full disk. Its [`Cursor`] then supplies the missing ending, which needs no room on the disk.

mod cursor;
mod format;
#[cfg(test)]
mod tests;
mod writer;

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use protocol::BuildId;
use tokio::sync::watch;

pub use cursor::Cursor;
pub use writer::Writer;

/// How far a journal has got.
#[derive(Clone, Debug, Default)]
struct Extent {
    /// The bytes that may be read.
    length: u64,
    /// Set once no more will come.
    end: Option<End>,
}

/// When and why the build stopped, in case the journal does not say.
#[derive(Clone, Debug)]
struct End {
    reason: String,
    at: Timestamp,
}

#[derive(Clone)]
pub struct Journal {
    build: BuildId,
    path: PathBuf,
    extent: watch::Receiver<Extent>,
}

impl Journal {
    /// The file is made by the first write, so this cannot fail.
    pub fn create(folder: &Path, build: BuildId) -> (Self, Writer) {
        // With the time in the name, a build that is released and started again never meets its old file.
        let path = folder.join(format!("{build}.{}", Timestamp::now().as_microsecond()));
        let (sender, extent) = watch::channel(Extent::default());
        (Self { build, path: path.clone(), extent }, Writer::new(path, sender))
    }

    /// The journals that an earlier run left, oldest first.
    pub fn recover(folder: &Path) -> io::Result<Vec<Self>> {
        let mut found = Vec::new();
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let Some((build, created)) = entry.file_name().to_str().and_then(parse_name) else {
                continue;
            };
            let metadata = entry.metadata()?;
            let at = Timestamp::try_from(metadata.modified()?).unwrap_or_else(|_| Timestamp::now());
            let end =
                End { reason: "the worker crashed or was killed during the build".into(), at };
            let (_, extent) = watch::channel(Extent { length: metadata.len(), end: Some(end) });
            found.push((created, Self { build, path: entry.path(), extent }));
        }
        found.sort_by_key(|(created, _)| *created);
        Ok(found.into_iter().map(|(_, journal)| journal).collect())
    }

    pub fn build(&self) -> BuildId {
        self.build
    }

    /// Deletes the file, once its writer is done.
    pub async fn remove(mut self) {
        while self.extent.changed().await.is_ok() {}
        match tokio::fs::remove_file(&self.path).await {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                tracing::warn!("cannot remove {}: {error}", self.path.display());
            }
            _ => {}
        }
    }
}

fn parse_name(name: &str) -> Option<(BuildId, i64)> {
    let (build, created) = name.split_once('.')?;
    Some((BuildId(build.parse().ok()?), created.parse().ok()?))
}
