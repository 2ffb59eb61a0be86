//! The sequence that gives builds their ids. Each engine keeps it in its own way.

use anyhow::Result;
use protocol::BuildId;

use super::{Db, Tx};

impl Db {
    /// No build will get this id or a lower one. It may be that of a build since pruned, or of none.
    pub async fn last_build_id(&mut self) -> Result<BuildId> {
        let sql = if self.is_sqlite() {
            "SELECT COALESCE(MAX(seq), 0) AS last FROM sqlite_sequence WHERE name = 'builds'"
        } else {
            "SELECT last_value - CASE WHEN is_called THEN 0 ELSE 1 END AS last FROM builds_id_seq"
        };
        self.one(sql, &[], |row| row.get("last")).await
    }

    /// The ids that were given out and have yet to be used for a file.
    pub async fn queued_ids(&mut self) -> Result<Vec<BuildId>> {
        self.all("SELECT id FROM builds WHERE state = 'queued'", &[], |row| row.get("id")).await
    }
}

impl Tx {
    /// `last` is above [`last_build_id`](Db::last_build_id).
    pub async fn skip_build_ids(&mut self, last: BuildId) -> Result<()> {
        let sql = if self.is_sqlite() {
            self.execute("DELETE FROM sqlite_sequence WHERE name = 'builds'", &[]).await?;
            "INSERT INTO sqlite_sequence (name, seq) VALUES ('builds', $1)"
        } else {
            "SELECT setval('builds_id_seq', $1)"
        };
        self.execute(sql, &[&last]).await.map(drop)
    }
}
