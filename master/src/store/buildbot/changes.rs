//! Every commit that came to a watched branch, and the builds that took it in.

use anyhow::Result;
use domain::buildbot::Message;
use domain::name::RepositoryName;
use domain::trigger::Change;
use jiff::Timestamp;
use protocol::BuildId;

use crate::store::value::{Json, Row};
use crate::store::{Db, Tx};

const MOST_FILES: usize = 1_000;

impl Db {
    /// The ids of the first and the last change on its branch that a push's build took in.
    pub async fn changes_of(&mut self, build: BuildId) -> Result<Option<(i64, i64)>> {
        let id_of = |commit| {
            format!(
                "(SELECT id FROM changes
                  WHERE commit_hash = builds.{commit} AND repository = builds.repository AND branch = builds.branch)"
            )
        };
        let (before, last) = (id_of("changes_since"), id_of("commit_hash"));
        let sql = format!(
            "SELECT {before} AS since, {last} AS last FROM builds WHERE id = $1 AND cause = 'push'"
        );
        let read = |row: &Row| {
            let since: Option<i64> = row.optional("since")?;
            let span = |last: i64| (since.map_or(last, |since| last.min(since + 1)), last);
            Ok(row.optional("last")?.map(span))
        };
        Ok(self.optional(&sql, &[&build], read).await?.flatten())
    }

    /// The pushes' builds of that very commit.
    pub async fn builds_of_change(&mut self, change: i64) -> Result<Vec<i64>> {
        let sql =
            "SELECT builds.id FROM changes JOIN builds USING (commit_hash, repository, branch)
                   WHERE changes.id = $1 AND cause = 'push'";
        self.all(sql, &[&change], |row| row.get("id")).await
    }
}

impl Tx {
    /// Oldest first, each with its message.
    pub async fn add_changes(
        &mut self,
        repository: &RepositoryName,
        branch: &str,
        changes: &[Change],
        messages: &[Message],
    ) -> Result<()> {
        let sql = "INSERT INTO changes (repository, branch, commit_hash, author, committer, message, files,
                                        committed_at, seen_at, parent)
                   VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9,
                           (SELECT id FROM changes WHERE commit_hash = $10 AND repository = $1 AND branch = $2))
                   ON CONFLICT DO NOTHING";
        let now = Timestamp::now();
        for (Change { commit, since }, Message { committer, text }) in changes.iter().zip(messages)
        {
            let parent = since.as_ref().map(|(parent, _)| parent.clone());
            let files = since.as_ref().map_or(&[][..], |(_, files)| files);
            let files = Json(&files[..files.len().min(MOST_FILES)]);
            #[rustfmt::skip]
            self.execute(sql, &[
                repository, &branch, &commit.hash, &commit.author, committer, text, &files,
                &commit.committed_at, &now, &parent,
            ]).await?;
        }
        Ok(())
    }
}
