//! How much the files take in all, and which of them are pruned.

use std::collections::HashMap;

use anyhow::Result;
use domain::name::RepositoryName;
use protocol::{BuildId, CommitHash};

use crate::store::value::Row;
use crate::store::{Db, FileKind, Tx};

impl Db {
    /// In bytes, of those that are tallied and not pruned.
    pub async fn stored_size(&mut self, kind: FileKind) -> Result<u64> {
        let sql = "SELECT size FROM file_totals WHERE kind = $1";
        Ok(self.optional(sql, &[&kind], |row| row.get("size")).await?.unwrap_or(0))
    }

    /// The builds of the next files that the totals lack, in order.
    pub async fn untallied(&mut self, limit: u32) -> Result<Vec<BuildId>> {
        let sql = "SELECT build FROM files WHERE tallied IS NULL ORDER BY build LIMIT $1";
        self.all(sql, &[&limit], |row| row.get("build")).await
    }

    /// Those that are pruned and may not be removed yet, in order.
    pub async fn doomed(&mut self, after: BuildId, limit: u32) -> Result<Vec<(BuildId, FileKind)>> {
        let sql =
            "SELECT build, kind FROM files WHERE doomed AND build > $1 ORDER BY build LIMIT $2";
        self.all(sql, &[&after, &limit], |row| Ok((row.get("build")?, row.get("kind")?))).await
    }

    pub async fn pruned_files(&mut self, build: BuildId) -> Result<Vec<FileKind>> {
        let sql = "SELECT kind FROM files WHERE build = $1 AND place = 'pruned' ORDER BY kind DESC";
        self.all(sql, &[&build], |row| row.get("kind")).await
    }

    /// The commit's builds whose artifacts are pruned.
    pub async fn builds_with_pruned_artifacts(
        &mut self,
        repository: &RepositoryName,
        commit: &CommitHash,
    ) -> Result<Vec<BuildId>> {
        let sql = "SELECT id FROM builds WHERE commit_hash = $2 AND repository = $1
                   AND (SELECT place FROM files WHERE build = builds.id AND kind = 'artifacts') = 'pruned'";
        self.all(sql, &[repository, commit], |row| row.get("id")).await
    }
}

impl Tx {
    /// Adds the files of these builds, and of those between, to the totals.
    pub async fn tally_files(&mut self, first: BuildId, last: BuildId) -> Result<()> {
        let sql = "UPDATE files SET tallied = size, finished_at = (SELECT finished_at FROM builds WHERE id = build)
                   WHERE tallied IS NULL AND build BETWEEN $1 AND $2 RETURNING kind, size";
        let mut sums: HashMap<FileKind, i64> = HashMap::new();
        let file = |row: &Row| Ok((row.get("kind")?, row.get::<i64>("size")?));
        for (kind, size) in self.all(sql, &[&first, &last], file).await? {
            *sums.entry(kind).or_default() += size;
        }
        for (kind, size) in sums {
            let sql = "INSERT INTO file_totals (kind, size) VALUES ($1, $2)
                       ON CONFLICT (kind) DO UPDATE SET size = file_totals.size + $2";
            self.execute(sql, &[&kind, &size]).await?;
        }
        Ok(())
    }

    /// From now on readers are told that it is gone. The mark outlasts a crash, so the file is not left behind.
    pub(super) async fn doom(&mut self, build: BuildId, kind: FileKind) -> Result<()> {
        let sql = "UPDATE file_totals SET size = size - (SELECT tallied FROM files WHERE build = $1 AND kind = $2)
                   WHERE kind = $2";
        self.execute(sql, &[&build, &kind]).await?;
        let sql = "UPDATE files SET place = 'pruned', doomed = TRUE WHERE build = $1 AND kind = $2";
        self.execute(sql, &[&build, &kind]).await.map(drop)
    }

    pub async fn mark_removed(&mut self, build: BuildId, kind: FileKind) -> Result<()> {
        let sql = "UPDATE files SET doomed = FALSE WHERE build = $1 AND kind = $2";
        self.execute(sql, &[&build, &kind]).await.map(drop)
    }
}
