//! How busy the fleet is, and which builds repeat others.

use anyhow::Result;
use domain::build::Build;
use protocol::BuildId;

use super::Db;
use super::builds::build;

impl Db {
    /// How many builds run, and how many wait.
    pub async fn running_and_queued(&mut self) -> Result<(u32, u32)> {
        let sql = "SELECT (SELECT COUNT(*) FROM builds WHERE state = 'running') AS running,
                          (SELECT COUNT(*) FROM builds WHERE state = 'queued') AS queued";
        self.one(sql, &[], |row| Ok((row.get("running")?, row.get("queued")?))).await
    }

    /// Oldest first.
    pub async fn retries_of(&mut self, id: BuildId, limit: u32) -> Result<Vec<Build>> {
        let sql = "SELECT * FROM builds WHERE retry_of = $1 ORDER BY id LIMIT $2";
        self.all(sql, &[&id, &limit], build).await
    }
}
