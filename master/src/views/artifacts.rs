//! The archive of a build's artifacts.

use std::io;
use std::ops::Range;

use bytes::Bytes;
use futures_util::stream::BoxStream;
use protocol::{Archive, BuildId};

use crate::storage::{self, ArchiveFile};
use crate::{Coordinator, Error};

pub struct Download {
    /// What to call the file.
    pub name: String,
    pub archive: Archive,
    file: ArchiveFile,
}

impl Download {
    pub async fn bytes(
        self,
        range: Range<u64>,
    ) -> Result<BoxStream<'static, io::Result<Bytes>>, Error> {
        self.file.bytes(range).await
    }
}

impl Coordinator {
    pub async fn artifacts(&self, id: BuildId) -> Result<Download, Error> {
        let mut db = self.store.read().await?;
        let Some(build) = db.build(id).await? else {
            return Err(self.missing_build(&mut db, id).await);
        };
        super::pruned::kept_file(&mut db, id, crate::store::FileKind::Artifacts).await?;
        let none = || Error::NotFound(format!("Build {id} has no artifacts."));
        let archive = db.archive(id).await?.ok_or_else(none)?;
        drop(db);

        let name = format!("{}-{}.tar.zst", build.builder, build.number);
        let file = storage::open_archive(self, id, archive.size).await?;
        Ok(Download { name, archive, file })
    }
}
