//! Keeps new builds from meeting old files, when the database has gone back in time and the data folder has not.
//!
//! A restored dump or a replica that lagged does that. So may a power cut, on a disk that does not honour a sync.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use protocol::BuildId;

use crate::blocking;
use crate::folder::{Folder, shard};
use crate::store::Store;

/// The files in the data folder that builds would meet.
#[derive(Default)]
struct Clashes {
    /// The highest id that has one and is yet to be given out.
    highest: Option<BuildId>,
    /// Those of builds that the database takes to be waiting.
    of_queued: Vec<PathBuf>,
}

/// Deletes nothing. It lists only the folders of the newest and of the queued builds.
pub async fn mend(store: &Store, data: &Path) -> Result<()> {
    // No build is queued or started meanwhile.
    let mut tx = store.write().await?;
    let (last, queued) = (tx.last_build_id().await?, BTreeSet::from_iter(tx.queued_ids().await?));
    let (folder, aside) = (data.to_owned(), Folder::set_aside(data));
    let clashes = blocking(move || {
        let mut clashes = Clashes::default();
        for dir in [Folder::logs(&folder), Folder::artifacts(&folder)] {
            let found = clashes.find(&dir, last, &queued);
            found.with_context(|| format!("cannot list {}", dir.display()))?;
        }
        for file in &clashes.of_queued {
            let moved = move_into(&Folder::set_aside(&folder), file);
            moved.with_context(|| format!("cannot set {} aside", file.display()))?;
        }
        Ok(clashes)
    });
    let Clashes { highest, of_queued } = clashes.await?;

    const CAUSE: &str = "the database is older than the data folder, as after a restore";
    if !of_queued.is_empty() {
        let (count, aside) = (of_queued.len(), aside.display());
        tracing::warn!("{CAUSE}: builds that it has as queued left {count} files, now in {aside}");
    }
    if let Some(highest) = highest {
        tx.skip_build_ids(highest).await?;
        tracing::warn!(
            "{CAUSE}: it knows of no build after {last}, and there are files up to build {highest}. They stay, and new \
             builds get higher ids"
        );
    }
    tx.commit().await
}

impl Clashes {
    fn find(&mut self, dir: &Path, last: BuildId, queued: &BTreeSet<BuildId>) -> io::Result<()> {
        let with_queued = BTreeSet::from_iter(queued.iter().copied().map(shard));
        let mut shards = numbered(dir)?;
        shards.sort();
        for (number, folder) in shards.into_iter().rev() {
            let may_be_highest = number >= shard(self.highest.unwrap_or(last));
            if !may_be_highest && !with_queued.contains(&number) {
                continue;
            }
            let files = numbered(&folder)?.into_iter().map(|(id, file)| (BuildId(id), file));
            for (build, file) in files.filter(|(build, _)| shard(*build) == number) {
                if build > last {
                    self.highest = self.highest.max(Some(build));
                } else if queued.contains(&build) {
                    self.of_queued.push(file);
                }
            }
        }
        Ok(())
    }
}

/// The entries whose names are a number up to the first dot.
fn numbered(dir: &Path) -> io::Result<Vec<(i64, PathBuf)>> {
    let entries = match fs::read_dir(dir) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Ok(Vec::new());
        }
        entries => entries?.collect::<io::Result<Vec<_>>>()?,
    };
    let number = |entry: &fs::DirEntry| entry.file_name().to_str()?.split('.').next()?.parse().ok();
    Ok(entries.iter().filter_map(|entry| Some((number(entry)?, entry.path()))).collect())
}

fn move_into(folder: &Path, file: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let new = folder.join(file.file_name().unwrap_or_default());
    match fs::rename(file, &new) {
        // Logs and artifacts may each have a file system of their own.
        Err(error) if error.kind() == ErrorKind::CrossesDevices => {
            fs::copy(file, new).and_then(|_| fs::remove_file(file))
        }
        moved => moved,
    }
}
