//! The archives of builds' artifacts. A row exists only once its file is complete, verified and durable.

use anyhow::Result;
use protocol::{Archive, BuildId};

use super::{Db, Tx};

impl Db {
    pub async fn archive(&mut self, build: BuildId) -> Result<Option<Archive>> {
        self.optional("SELECT * FROM artifacts WHERE build = $1", &[&build], |row| {
            Ok(Archive { size: row.get("size")?, sha256: row.get("sha256")? })
        })
        .await
    }
}

impl Tx {
    /// Tells whether it was recorded: a build gets one archive, and only while it runs.
    pub async fn put_archive(&mut self, build: BuildId, archive: &Archive) -> Result<bool> {
        let sql = "INSERT INTO artifacts (build, size, sha256)
                   SELECT id, $2, $3 FROM builds WHERE id = $1 AND state = 'running'
                   ON CONFLICT (build) DO NOTHING";
        self.execute(sql, &[&build, &archive.size, &archive.sha256]).await
    }
}
