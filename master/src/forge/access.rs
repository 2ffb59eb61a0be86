//! Who may write to the repository.

use domain::config::ForgeKind;
use http::StatusCode;
use serde::Deserialize;
use url::form_urlencoded::byte_serialize;

use super::credential::User;
use super::{Forge, ForgeError};

#[derive(Deserialize)]
struct Access {
    /// Counts teams and the organization, and shows a custom role as the one that it is based on.
    permission: String,
}

impl Forge {
    /// False for an account that does not exist.
    pub async fn can_write(&self, login: &str) -> Result<bool, ForgeError> {
        // Nothing but dots would be a step in the path.
        if login.trim_matches('.').is_empty() {
            return Ok(false);
        }
        let user: String = byte_serialize(login.as_bytes()).collect();
        let path = self.api.repo(&format!("/collaborators/{user}/permission"));
        let reply = self.api.get(&path).await?;
        match (self.api.config.kind, reply.status) {
            (_, StatusCode::NOT_FOUND) => self.repository().await.map(|_| false),
            (ForgeKind::Gitea, StatusCode::FORBIDDEN) => self.writes_on_gitea(login).await,
            _ => Ok(matches!(&*reply.json::<Access>()?.permission, "write" | "admin" | "owner")),
        }
    }

    /// Gitea tells only a repository's admins about other people's rights. But those who can be assigned are the
    /// writers, unless an organization owns it: then they are also the members of teams that can only read.
    async fn writes_on_gitea(&self, login: &str) -> Result<bool, ForgeError> {
        let assignees: Vec<User> = self.api.get(&self.api.repo("/assignees")).await?.json()?;
        if !assignees.iter().any(|user| user.login.eq_ignore_ascii_case(login)) {
            return Ok(false);
        }
        let teams = self.api.get(&self.api.repo("/teams")).await?;
        if teams.status == StatusCode::METHOD_NOT_ALLOWED {
            return Ok(true);
        }
        teams.json::<serde::de::IgnoredAny>()?;
        let repo = &self.api.config.repo;
        tracing::warn!(
            "{login:?} is taken to have no write access to {repo}: Gitea will say only if the token's user is an \
             admin of the repository"
        );
        Ok(false)
    }
}
