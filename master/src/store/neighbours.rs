//! Heads that bear on one another: those on one commit, and the entries of one merge queue.

use anyhow::Result;
use domain::pull::{Head, HeadId};
use domain::report::Status;

use super::value::Json;
use super::{Db, Tx};

const IN_ITS_QUEUE: &str =
    "repository = $1 AND base_branch = $2 AND cause = 'merge_queue' AND ended IS NULL";

impl Db {
    pub async fn has_entry_ahead(&mut self, head: &Head) -> Result<bool> {
        let sql = format!(
            "SELECT EXISTS (SELECT 1 FROM heads WHERE {IN_ITS_QUEUE} AND id < $3) AS found"
        );
        self.one(&sql, &[&head.repository, &head.base_branch, &head.id], |row| row.get("found"))
            .await
    }

    /// What the other heads on its commit, that have not ended, last had to say.
    pub async fn statuses_of_others(&mut self, head: &Head) -> Result<Vec<Status>> {
        let sql = "SELECT statuses FROM heads
                   WHERE commit_hash = $2 AND repository = $1 AND id <> $3 AND ended IS NULL ORDER BY id";
        let params: super::sql::Params<'_> = &[&head.repository, &head.commit, &head.id];
        let lists = self.all(sql, params, |row| row.json::<Vec<Status>>("statuses")).await?;
        Ok(lists.into_iter().flatten().flatten().collect())
    }
}

impl Tx {
    /// Gives those that it had before.
    pub async fn swap_statuses(&mut self, head: HeadId, now: &[Status]) -> Result<Vec<Status>> {
        let before = self.statuses_of_head(head).await?;
        self.execute("UPDATE heads SET statuses = $2 WHERE id = $1", &[&head, &Json(now)]).await?;
        Ok(before)
    }

    pub async fn touch_entries_behind(&mut self, head: &Head) -> Result<()> {
        let sql = format!("UPDATE heads SET due = due + 1 WHERE {IN_ITS_QUEUE} AND id > $3");
        self.execute(&sql, &[&head.repository, &head.base_branch, &head.id]).await.map(drop)
    }
}
