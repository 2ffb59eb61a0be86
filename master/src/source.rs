//! Brings a repository's commits into its mirror, signed in to its forge where git asks for that.

use anyhow::{Context, Result};
use domain::name::RepositoryName;
use domain::pull::PullRequestNumber;
use url::Url;

use crate::Coordinator;
use crate::git::{Remote, SignIn};

impl Coordinator {
    /// Brings branches and tags up to date.
    pub(crate) async fn fetch(&self, repository: &RepositoryName) -> Result<()> {
        self.mirrors.get(repository).fetch(&self.remote(repository).await?).await
    }

    /// Brings in the pull request's head as the forge's git server has it now, which may lag behind its API.
    pub(crate) async fn fetch_pull_request(
        &self,
        repository: &RepositoryName,
        number: PullRequestNumber,
    ) -> Result<()> {
        let remote = self.remote(repository).await?;
        self.mirrors.get(repository).fetch_pull_request(&remote, number).await
    }

    async fn remote(&self, name: &RepositoryName) -> Result<Remote> {
        let config = self.config();
        let repository = config.repositories.get(name);
        let url = &repository.with_context(|| format!("there is no repository {name}"))?.url;
        let sign_in = match self.forges.get(&config, name).zip(Url::parse(url).ok()) {
            None => SignIn::UsersOwn,
            Some((forge, url)) => match forge.git_token(&url).await {
                Ok(None) => SignIn::UsersOwn,
                Ok(Some(token)) => SignIn::Token { origin: url.origin(), token },
                Err(error) => SignIn::Failed(error.to_string()),
            },
        };
        Ok(Remote { url: url.clone(), sign_in })
    }
}
