//! Pull requests and their comments as a forge last showed them, and how far each of its lists has been read.

use anyhow::Result;
use domain::name::RepositoryName;
use domain::pull::{PullRequest, PullRequestNumber};
use jiff::Timestamp;

use super::sql::Params;
use super::value::{Json, Row};
use super::{Db, Tx};

/// A cursor is absent until its list has been read once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Watch {
    pub began_at: Timestamp,
    pub pulls_from: Option<Timestamp>,
    pub comments_from: Option<Timestamp>,
}

/// Somebody's comment, reduced to the lines that hold commands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredComment {
    pub id: i64,
    pub pull_request: PullRequestNumber,
    pub author: String,
    pub lines: Vec<String>,
    pub created_at: Timestamp,
    pub seen_at: Timestamp,
}

impl Db {
    pub async fn watch(&mut self, repository: &RepositoryName) -> Result<Option<Watch>> {
        self.optional("SELECT * FROM watches WHERE repository = $1", &[repository], |row| {
            Ok(Watch {
                began_at: row.get("began_at")?,
                pulls_from: row.optional("pulls_from")?,
                comments_from: row.optional("comments_from")?,
            })
        })
        .await
    }

    pub async fn pull_request(
        &mut self,
        repository: &RepositoryName,
        number: PullRequestNumber,
    ) -> Result<Option<PullRequest>> {
        let sql = "SELECT * FROM pull_requests WHERE repository = $1 AND number = $2";
        self.optional(sql, &[repository, &number], pull_request).await
    }

    /// Those whose heads may not match them, in the order in which they changed.
    pub async fn due_pull_requests(
        &mut self,
        repository: &RepositoryName,
    ) -> Result<Vec<PullRequest>> {
        let sql =
            "SELECT * FROM pull_requests WHERE due AND repository = $1 ORDER BY updated_at, number";
        self.all(sql, &[repository], pull_request).await
    }

    pub async fn has_seen_comment(&mut self, repository: &RepositoryName, id: i64) -> Result<bool> {
        let sql = "SELECT id FROM comments WHERE repository = $1 AND id = $2";
        Ok(self.optional(sql, &[repository, &id], |_| Ok(())).await?.is_some())
    }

    /// Oldest first.
    pub async fn due_comments(
        &mut self,
        repository: &RepositoryName,
    ) -> Result<Vec<StoredComment>> {
        let sql = "SELECT * FROM comments WHERE due AND repository = $1 ORDER BY id";
        self.all(sql, &[repository], |row| {
            Ok(StoredComment {
                id: row.get("id")?,
                pull_request: row.get("pull_request")?,
                author: row.get("author")?,
                lines: row.json("lines")?.unwrap_or_default(),
                created_at: row.get("created_at")?,
                seen_at: row.get("seen_at")?,
            })
        })
        .await
    }
}

impl Tx {
    /// Also forgets the comments that its cursor has passed, which can come again only as edited ones.
    pub async fn set_watch(&mut self, repository: &RepositoryName, watch: &Watch) -> Result<()> {
        let Watch { began_at, pulls_from, comments_from } = watch;
        let sql = "INSERT INTO watches (repository, began_at, pulls_from, comments_from) VALUES ($1, $2, $3, $4)
                   ON CONFLICT (repository) DO UPDATE SET pulls_from = $3, comments_from = $4";
        self.execute(sql, &[repository, began_at, pulls_from, comments_from]).await?;
        let sql = "DELETE FROM comments WHERE repository = $1 AND NOT due AND created_at < $2";
        self.execute(sql, &[repository, comments_from]).await.map(drop)
    }

    pub async fn forget_watch(&mut self, repository: &RepositoryName) -> Result<()> {
        self.execute("DELETE FROM watches WHERE repository = $1", &[repository]).await?;
        self.execute("DELETE FROM comments WHERE repository = $1", &[repository]).await.map(drop)
    }

    /// One that is already due stays so.
    pub async fn set_pull_request(
        &mut self,
        repository: &RepositoryName,
        pull: &PullRequest,
        due: bool,
    ) -> Result<()> {
        let PullRequest { number, title, author, open, draft, base_branch, commit, updated_at } =
            pull;
        let sql = "INSERT INTO pull_requests (repository, number, title, author, is_open, is_draft, base_branch,
                                              commit_hash, updated_at, due)
                   VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)
                   ON CONFLICT (repository, number) DO UPDATE
                   SET title = $3, author = $4, is_open = $5, is_draft = $6, base_branch = $7, commit_hash = $8,
                       updated_at = $9, due = pull_requests.due OR $10";
        let params: Params<'_> = &[
            repository,
            number,
            title,
            author,
            open,
            draft,
            base_branch,
            commit,
            updated_at,
            &due,
        ];
        self.execute(sql, params).await.map(drop)
    }

    pub async fn set_pull_request_due(
        &mut self,
        repository: &RepositoryName,
        number: PullRequestNumber,
        due: bool,
    ) -> Result<()> {
        let sql = "UPDATE pull_requests SET due = $3 WHERE repository = $1 AND number = $2";
        self.execute(sql, &[repository, &number, &due]).await.map(drop)
    }

    /// It is due if it has any lines.
    pub async fn add_comment(
        &mut self,
        repository: &RepositoryName,
        comment: &StoredComment,
    ) -> Result<()> {
        let StoredComment { id, pull_request, author, lines, created_at, seen_at } = comment;
        let sql = "INSERT INTO comments (repository, id, pull_request, author, lines, created_at, seen_at, due)
                   VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT DO NOTHING";
        let (due, lines) = (!lines.is_empty(), Json(lines));
        let params: Params<'_> =
            &[repository, id, pull_request, author, &lines, created_at, seen_at, &due];
        self.execute(sql, params).await.map(drop)
    }

    pub async fn close_comment(&mut self, repository: &RepositoryName, comment: i64) -> Result<()> {
        let sql = "UPDATE comments SET due = FALSE WHERE repository = $1 AND id = $2";
        self.execute(sql, &[repository, &comment]).await.map(drop)
    }
}

fn pull_request(row: &Row) -> Result<PullRequest> {
    Ok(PullRequest {
        number: row.get("number")?,
        title: row.get("title")?,
        author: row.get("author")?,
        open: row.get("is_open")?,
        draft: row.get("is_draft")?,
        base_branch: row.get("base_branch")?,
        commit: row.get("commit_hash")?,
        updated_at: row.get("updated_at")?,
    })
}
