//! Puts a finishing build's files on record.

use anyhow::Result;
use protocol::BuildId;

use crate::store::Tx;
use crate::{Coordinator, blocking, folder, random};

/// What a build that is about to finish has in the data folder.
pub struct Holdings {
    build: BuildId,
    log_size: u64,
    may_have_archive: bool,
}

impl Holdings {
    pub async fn measure(coordinator: &Coordinator, build: BuildId) -> Result<Self> {
        let (log, archive) = (coordinator.logs.files(build), coordinator.archives.file(build));
        blocking(move || {
            let log_size = folder::size(&log).unwrap_or(0);
            Ok(Self { build, log_size, may_have_archive: archive.exists() })
        })
        .await
    }

    pub async fn record(self, tx: &mut Tx) -> Result<()> {
        if self.log_size == 0 && !self.may_have_archive {
            return Ok(());
        }
        tx.add_files(self.build, self.log_size, i64::from_be_bytes(random::bytes()?)).await
    }
}
