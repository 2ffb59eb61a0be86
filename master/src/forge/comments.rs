//! Reads other people's comments, answers them, and keeps one of ours on a pull request. The routes are the same on
//! both forges.

use domain::pull::PullRequestNumber;
use http::{Method, StatusCode};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;

use super::credential::User;
use super::lists::Remembered;
use super::{Forge, ForgeError};

/// Comments that one poll takes in: about a week of LLVM's.
const MOST_RECENT: usize = 10_000;
/// The address of the poll moves on once it lists this many, well before it needs a second page.
const MOST_REREAD: usize = 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CommentId(pub i64);

/// Somebody's comment on a pull request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Comment {
    pub id: i64,
    pub pull_request: PullRequestNumber,
    /// A login. Empty once the account is deleted.
    pub author: String,
    pub body: String,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

/// The repository's latest comments.
#[derive(Default)]
pub struct Recent {
    pages: Remembered<Listed>,
    /// The `since` of the last poll, while that is worth asking for again: only the same address can get a 304.
    since: Mutex<Option<Timestamp>>,
}

#[derive(Clone, Deserialize)]
struct Listed {
    id: i64,
    body: Option<String>,
    user: Option<User>,
    html_url: String,
    created_at: Timestamp,
    updated_at: Timestamp,
}

#[derive(Deserialize)]
struct Posted {
    id: i64,
    body: Option<String>,
    user: Option<User>,
}

#[derive(Deserialize)]
struct Reaction {
    #[serde(rename = "content")]
    _content: String,
}

impl Forge {
    /// Other people's comments on pull requests that were written or edited at `since` or later, oldest first.
    pub async fn comments_since(&self, since: Timestamp) -> Result<Vec<Comment>, ForgeError> {
        let recent = &self.recent_comments;
        let asked = recent.since.lock().filter(|last| *last <= since).unwrap_or(since);
        // A second early, as GitHub does not say whether `since` itself counts.
        let start = Timestamp::from_second((asked.as_second() - 1).max(0)).unwrap_or_default();
        let list = self.api.repo(&format!("/issues/comments?since={start}"));
        let mut listed =
            recent.pages.read(&self.api, &list, |all| all.len() >= MOST_RECENT).await?;
        *recent.since.lock() = (listed.len() < MOST_REREAD || asked == since).then_some(asked);

        listed.retain(|comment| comment.updated_at.as_second() >= since.as_second());
        if !listed.is_empty() {
            let us = self.api.identity().await?;
            listed.retain(|comment| !us.is(comment.user.as_ref()));
        }
        // A page can repeat the end of the one before.
        listed.sort_by_key(|comment| comment.id);
        listed.dedup_by_key(|comment| comment.id);
        Ok(listed.into_iter().filter_map(Listed::on_pull_request).collect())
    }

    /// Reacting twice in the same way leaves one reaction.
    pub async fn react(&self, comment: CommentId, content: &str) -> Result<(), ForgeError> {
        let path = self.api.repo(&format!("/issues/comments/{}/reactions", comment.0));
        let reply = self.api.write(Method::POST, &path, &json!({"content": content})).await?;
        if reply.status == StatusCode::NOT_FOUND {
            self.repository().await?;
            return Err(ForgeError::Refused("the comment has been deleted".to_owned()));
        }
        reply.json::<Reaction>().map(drop)
    }

    /// A call that failed may still have posted, so [`update_comment`](Self::update_comment) always comes first.
    pub async fn create_comment(
        &self,
        pull_request: PullRequestNumber,
        body: &str,
    ) -> Result<CommentId, ForgeError> {
        let list = self.comments_on(pull_request);
        let created = self.api.write(Method::POST, &list, &json!({"body": body})).await?;
        Ok(CommentId(created.json::<Posted>()?.id))
    }

    /// Makes our comment whose first line is that of `body` read `body`. Absent if the pull request has none.
    pub async fn update_comment(
        &self,
        pull_request: PullRequestNumber,
        known: Option<CommentId>,
        body: &str,
    ) -> Result<Option<CommentId>, ForgeError> {
        if let Some(id) = known
            && self.edit(id, body).await?
        {
            return Ok(known);
        }
        let Some(ours) = self.find(pull_request, marker(body)).await? else { return Ok(None) };
        let id = CommentId(ours.id);
        let is_current = ours.body.is_some_and(|posted| posted.trim() == body.trim());
        Ok((is_current || self.edit(id, body).await?).then_some(id))
    }

    /// False if the comment is gone, or we may no longer see it.
    async fn edit(&self, id: CommentId, body: &str) -> Result<bool, ForgeError> {
        let path = self.api.repo(&format!("/issues/comments/{}", id.0));
        let reply = self.api.write(Method::PATCH, &path, &json!({"body": body})).await?;
        if reply.status == StatusCode::NOT_FOUND {
            return Ok(false);
        }
        reply.json::<Posted>().map(|_| true)
    }

    /// Anyone can paste the marker, so the author has to be us too.
    async fn find(
        &self,
        on: PullRequestNumber,
        wanted: &str,
    ) -> Result<Option<Posted>, ForgeError> {
        let list = self.comments_on(on);
        let first = self.api.first_page(&list).await?;
        // Gitea answers 500 for one that does not exist.
        if matches!(first.status, StatusCode::NOT_FOUND | StatusCode::INTERNAL_SERVER_ERROR)
            && self.pull_request(on).await?.is_none()
        {
            return Err(ForgeError::Refused("the pull request has been deleted".to_owned()));
        }
        let is_marked = |comment: &Posted| comment.body.as_deref().map(marker) == Some(wanted);
        let marked = self.api.read_list(&list, first, is_marked).await?;
        if marked.is_empty() {
            return Ok(None);
        }
        let us = self.api.identity().await?;
        Ok(marked.into_iter().find(|comment| us.is(comment.user.as_ref())))
    }

    fn comments_on(&self, pull_request: PullRequestNumber) -> String {
        self.api.repo(&format!("/issues/{}/comments", pull_request.0))
    }
}

impl Listed {
    /// On GitHub only its page's address tells a pull request's comment from an issue's.
    fn on_pull_request(self) -> Option<Comment> {
        let mut path = self.html_url.split('#').next()?.rsplit('/');
        let number = path.next()?.parse().ok()?;
        matches!(path.next()?, "pull" | "pulls").then(|| Comment {
            id: self.id,
            pull_request: PullRequestNumber(number),
            author: self.user.map(|user| user.login).unwrap_or_default(),
            body: self.body.unwrap_or_default(),
            created_at: self.created_at,
            updated_at: self.updated_at,
        })
    }
}

fn marker(body: &str) -> &str {
    body.lines().next().unwrap_or_default()
}
