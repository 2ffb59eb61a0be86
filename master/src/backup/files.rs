//! Copies the logs and artifacts that a snapshot names, while the coordinator appends to, uploads and prunes them.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use protocol::{Archive, BuildId};

use super::destination::copy_file;
use crate::artifacts::Archives;
use crate::blocking;
use crate::folder::{self, Folder};
use crate::logs::Logs;
use crate::store::{FileKind, Original, Place, Snapshot, StoredFile};

/// Builds whose rows are in memory at once.
const PAGE: u32 = 1_000;
/// Most files are small, and waiting for the disk takes longer than copying them.
const AT_ONCE: usize = 8;

type Key = (BuildId, FileKind);

pub struct Files<'a> {
    pub original: &'a Original,
    pub snapshot: &'a Snapshot,
    pub from: &'a Path,
    pub to: &'a Path,
}

#[derive(Default)]
pub struct Tally {
    pub logs: u64,
    pub archives: u64,
    /// Those that the installation has lost: it takes them to be in its data folder, and they are not, or not whole.
    pub missing: u64,
    pub first_missing: Option<BuildId>,
}

impl Files<'_> {
    /// Gives their number. A worker that still has such a build sends again whatever the copy lacks.
    pub async fn copy_running(&self) -> Result<usize> {
        let running = self.snapshot.read().await?.running().await?;
        for build in &running {
            self.copy((build.id, FileKind::Log), |_| true).await?;
            let archive = self.snapshot.read().await?.archive(build.id).await?;
            if let Some(Archive { size, .. }) = archive
                && !self.copy((build.id, FileKind::Artifacts), move |copied| copied == size).await?
            {
                self.snapshot.forget_archive(build.id).await?;
            }
        }
        Ok(running.len())
    }

    /// The oldest go first, as they are the next to be uploaded or pruned.
    pub async fn copy_finished(&self) -> Result<Tally> {
        let (mut tally, mut after) = (Tally::default(), BuildId(0));
        loop {
            let page = self.snapshot.read().await?.local_files(after, PAGE).await?;
            let Some(last) = page.last() else { return Ok(tally) };
            after = last.build;
            let copies = page.into_iter().map(async |file: StoredFile| {
                let key = (file.build, file.kind);
                anyhow::Ok((key, self.copy(key, move |size| file.is_whole(size)).await?))
            });
            let copied: Vec<_> = stream::iter(copies).buffered(AT_ONCE).try_collect().await?;
            for (key, was_there) in copied {
                match key {
                    (_, FileKind::Log) if was_there => tally.logs += 1,
                    (_, FileKind::Artifacts) if was_there => tally.archives += 1,
                    _ if self.follow(key).await? => {}
                    (build, _) => {
                        tally.missing += 1;
                        tally.first_missing.get_or_insert(build);
                    }
                }
            }
        }
    }

    /// Tells the snapshot where a file went. The coordinator records that before it deletes one, so if it has no such
    /// record the file is lost, and this is false.
    async fn follow(&self, (build, kind): Key) -> Result<bool> {
        let now = self.original.read().await?.file(build, kind).await?;
        if now.as_ref().is_some_and(|file| file.place == Place::Local) {
            return Ok(false);
        }
        self.snapshot.relocate((build, kind), now.as_ref()).await.map(|()| true)
    }

    /// All of it or nothing. False if it is not there, or `is_whole` refuses its size.
    async fn copy(
        &self,
        key: Key,
        is_whole: impl FnOnce(u64) -> bool + Send + 'static,
    ) -> Result<bool> {
        let (originals, copies) = (parts(self.from, key), parts(self.to, key));
        blocking(move || {
            let mut has_all = true;
            for (from, to) in originals.iter().zip(&copies) {
                has_all = has_all && copy_file(from, to)?;
            }
            if has_all && is_whole(folder::size(&copies)?) {
                return Ok(true);
            }
            let removed = copies.iter().try_for_each(|copy| folder::remove_file(copy));
            removed.map(|()| false).context("cannot remove the copy of an incomplete file")
        })
        .await
    }
}

/// A log's index goes first: it is written last, so each entry in the copy then has its frame.
fn parts(folder: &Path, (build, kind): Key) -> Vec<PathBuf> {
    match kind {
        FileKind::Log => {
            let [frames, index] = Logs::new(Folder::logs(folder)).files(build);
            vec![index, frames]
        }
        FileKind::Artifacts => vec![Archives::new(Folder::artifacts(folder)).file(build)],
    }
}
