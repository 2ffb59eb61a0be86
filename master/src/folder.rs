//! The data folder: what lies where in it, and the lock that admits one process.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use protocol::BuildId;

use crate::owner::Owner;

/// A backup has this file from its first write to its last.
pub const UNFINISHED: &str = "UNFINISHED";
/// Builds in one folder of logs or of artifacts.
const SHARD: i64 = 1_000;

/// The system frees the lock when this is dropped or the process dies.
pub struct Folder {
    _lock: File,
}

impl Folder {
    /// Makes the folder if need be, and locks it. This blocks.
    pub fn take(path: &Path) -> Result<Self> {
        Self::take_as(path, &Owner::this_process(None))
    }

    pub fn take_as(path: &Path, owner: &Owner) -> Result<Self> {
        let cannot = || format!("cannot use the data folder {}", path.display());
        Self::refuse_unfinished(path)?;
        fs::create_dir_all(path).with_context(cannot)?;
        let file = path.join("lock");
        let mut lock =
            File::options().create(true).append(true).open(&file).with_context(cannot)?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => bail!(
                "another coordinator is using the data folder {}: {}",
                path.display(),
                fs::read_to_string(&file).unwrap_or_default().trim()
            ),
            Err(TryLockError::Error(error)) => return Err(error).with_context(cannot),
        }
        lock.set_len(0).with_context(cannot)?;
        // A full disk must not keep us from starting, and so from pruning.
        let _ = lock.write_all(format!("{owner}\n").as_bytes());
        Ok(Self { _lock: lock })
    }

    pub fn refuse_unfinished(path: &Path) -> Result<()> {
        if path.join(UNFINISHED).exists() {
            bail!(
                "{} holds an unfinished backup; unless it is still being taken, delete it",
                path.display()
            );
        }
        Ok(())
    }

    /// The SQLite database of the data folder at `path`.
    pub fn database(path: &Path) -> PathBuf {
        path.join("buildwright.sqlite")
    }

    pub fn logs(path: &Path) -> PathBuf {
        path.join("logs")
    }

    pub fn artifacts(path: &Path) -> PathBuf {
        path.join("artifacts")
    }

    pub fn mirrors(path: &Path) -> PathBuf {
        path.join("mirrors")
    }

    /// For files that would pass for those of a build that has yet to run.
    pub fn set_aside(path: &Path) -> PathBuf {
        path.join("set-aside")
    }
}

/// The name of the folder that has the build's files, among logs, among artifacts and in a bucket.
pub fn shard(build: BuildId) -> i64 {
    build.0 / SHARD
}

/// Of all of them. A file that is not there takes none. This blocks.
pub fn size(files: &[PathBuf]) -> io::Result<u64> {
    let size = |file| match fs::metadata(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(0),
        metadata => Ok(metadata?.len()),
    };
    files.iter().map(size).sum()
}

/// A file that is already gone is no error. This blocks.
pub fn remove_file(file: &Path) -> io::Result<()> {
    match fs::remove_file(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}
