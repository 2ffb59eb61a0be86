//! Where the log and the artifacts of each finished build are.

use anyhow::Result;
use jiff::Timestamp;
use protocol::BuildId;

use super::value::Row;
use super::{Db, Tx};

const FILES: &str = "SELECT *, kind = 'log' AND EXISTS (
                         SELECT 1 FROM builds WHERE id = build AND outcome IN ('error', 'cancelled')) AS may_have_grown
                     FROM files";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum FileKind {
    Log,
    Artifacts,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Place {
    /// In the data folder.
    Local,
    /// In the bucket.
    Remote,
    Pruned,
}

#[derive(Clone, Debug)]
pub struct StoredFile {
    pub build: BuildId,
    pub kind: FileKind,
    pub place: Place,
    /// The bytes that it took in the data folder when its build ended.
    size: u64,
    /// A build that is taken from its worker ends while output may still be arriving.
    may_have_grown: bool,
    /// Random. It tells this file from another installation's with the same build id.
    pub stamp: i64,
    /// The bucket and prefix that it was uploaded to.
    pub bucket: Option<String>,
    /// Uploads of it that failed while the bucket worked, and when the next is due.
    pub failures: u32,
    pub retry_at: Timestamp,
}

impl StoredFile {
    /// Whether a copy of this many bytes is all of it. A data folder that was failed over from has only the start.
    pub fn is_whole(&self, size: u64) -> bool {
        size == self.size || (self.may_have_grown && size > self.size)
    }

    /// Neither the data folder nor the bucket had it when it was last due.
    pub fn is_lost(&self) -> bool {
        self.failures == 0 && self.retry_at > Timestamp::UNIX_EPOCH
    }
}

impl Db {
    /// Absent until the build has finished, and if it has no such file.
    pub async fn file(&mut self, build: BuildId, kind: FileKind) -> Result<Option<StoredFile>> {
        let sql = format!("{FILES} WHERE build = $1 AND kind = $2");
        self.optional(&sql, &[&build, &kind], file).await
    }

    /// The newest first, and after them those that have failed, as they fall due.
    pub async fn files_to_upload(&mut self, limit: u32) -> Result<Vec<StoredFile>> {
        let sql = format!("{FILES} WHERE place = 'local' ORDER BY retry_at, build DESC LIMIT $1");
        self.all(&sql, &[&limit], file).await
    }

    /// Those that belong in the data folder, of the first `builds` builds after this one that have any.
    pub async fn local_files(&mut self, after: BuildId, builds: u32) -> Result<Vec<StoredFile>> {
        let sql = format!(
            "{FILES} WHERE place = 'local' AND build IN
                 (SELECT build FROM files WHERE place = 'local' AND build > $1 ORDER BY build LIMIT $2)
             ORDER BY build"
        );
        self.all(&sql, &[&after, &builds], file).await
    }

    /// Some of the uploaded files that may still be in the data folder too.
    pub async fn leftovers(&mut self, limit: u32) -> Result<Vec<StoredFile>> {
        self.all(&format!("{FILES} WHERE leftover LIMIT $1"), &[&limit], file).await
    }
}

impl Tx {
    /// Records the log and the archive, whichever it has, of a build that finishes in this transaction.
    pub async fn add_files(&mut self, build: BuildId, log_size: u64, stamp: i64) -> Result<()> {
        let sql = "INSERT INTO files (build, kind, size, stamp)
                   SELECT $1, 'log', $2, $3 WHERE $2 > 0
                   UNION ALL SELECT build, 'artifacts', size, $3 FROM artifacts WHERE build = $1";
        self.execute(sql, &[&build, &log_size, &stamp]).await.map(drop)
    }

    /// Does nothing if it was pruned meanwhile.
    pub async fn mark_uploaded(&mut self, file: &StoredFile, bucket: &str) -> Result<()> {
        let sql = "UPDATE files SET place = 'remote', bucket = $3, leftover = TRUE
                   WHERE build = $1 AND kind = $2 AND place = 'local'";
        self.execute(sql, &[&file.build, &file.kind, &bucket]).await.map(drop)
    }

    /// False if it was pruned meanwhile.
    pub async fn postpone_upload(&mut self, file: &StoredFile, until: Timestamp) -> Result<bool> {
        let sql = "UPDATE files SET failures = failures + 1, retry_at = $3
                   WHERE build = $1 AND kind = $2 AND place = 'local'";
        self.execute(sql, &[&file.build, &file.kind, &until]).await
    }

    /// It waits, but with no failure to its name: the bucket is not to blame. False if it was pruned meanwhile.
    pub async fn mark_lost(&mut self, file: &StoredFile, until: Timestamp) -> Result<bool> {
        let sql = "UPDATE files SET failures = 0, retry_at = $3 WHERE build = $1 AND kind = $2 AND place = 'local'";
        self.execute(sql, &[&file.build, &file.kind, &until]).await
    }

    pub async fn clear_leftover(&mut self, file: &StoredFile) -> Result<()> {
        let sql = "UPDATE files SET leftover = FALSE WHERE build = $1 AND kind = $2";
        self.execute(sql, &[&file.build, &file.kind]).await.map(drop)
    }
}

fn file(row: &Row) -> Result<StoredFile> {
    Ok(StoredFile {
        build: row.get("build")?,
        kind: row.get("kind")?,
        place: row.get("place")?,
        size: row.get("size")?,
        may_have_grown: row.get("may_have_grown")?,
        stamp: row.get("stamp")?,
        bucket: row.optional("bucket")?,
        failures: row.get("failures")?,
        retry_at: row.get("retry_at")?,
    })
}
