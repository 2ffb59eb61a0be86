//! Work on the file system that several parts share.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use crate::host;

/// Runs `work` off the async threads.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop the caller too.
        Err(Err(_)) => std::future::pending().await,
    }
}

/// Excludes other holders in this process and in others, and ends with the process.
#[derive(Debug)]
pub struct Lock(File);

impl Lock {
    /// `None` if somebody holds it.
    pub fn try_take(path: &Path) -> io::Result<Option<Self>> {
        let file = File::options().create(true).write(true).truncate(false).open(path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough: a child between fork and exec shares the descriptor.
        let _ = self.0.unlock();
    }
}

/// Removes a file, a link or a whole folder, if it is there. Links are not followed.
pub fn remove(path: &Path) -> io::Result<()> {
    let Ok(metadata) = path.symlink_metadata() else { return Ok(()) };
    if !metadata.is_dir() {
        // On Windows a link to a folder counts as a folder.
        return fs::remove_file(path).or_else(|error| fs::remove_dir(path).map_err(|_| error));
    }
    fs::remove_dir_all(path).or_else(|_| {
        unprotect(path)?;
        fs::remove_dir_all(path)
    })
}

/// Tests leave read-only folders behind.
fn unprotect(root: &Path) -> io::Result<()> {
    let mut folders = vec![root.to_owned()];
    while let Some(folder) = folders.pop() {
        host::make_writable(&folder)?;
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            if entry.file_type()?.is_dir() {
                folders.push(entry.path());
            }
        }
    }
    Ok(())
}

/// What to remove so that nothing is left of `path` but the places in `keep`.
pub fn all_but(path: &Path, keep: &[PathBuf]) -> io::Result<Vec<PathBuf>> {
    let Ok(metadata) = path.symlink_metadata() else { return Ok(Vec::new()) };
    if keep.iter().any(|kept| kept == path) {
        return Ok(Vec::new());
    }
    if !metadata.is_dir() || !keep.iter().any(|kept| kept.starts_with(path)) {
        return Ok(vec![path.to_owned()]);
    }
    let mut doomed = Vec::new();
    for entry in fs::read_dir(path)? {
        doomed.extend(all_but(&entry?.path(), keep)?);
    }
    Ok(doomed)
}
