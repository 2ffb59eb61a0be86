//! A branch that is tested as a pull request where there is no forge to open one on, as in the demo.

use domain::build::Cause;
use domain::name::RepositoryName;
use domain::pull::{PullRequest, PullRequestNumber, Trust};
use jiff::Timestamp;

use super::Admin;
use crate::git::History;
use crate::store::NewHead;
use crate::{Coordinator, Error, heads, queue};

pub struct Proposal<'a> {
    pub repository: RepositoryName,
    pub number: PullRequestNumber,
    pub branch: &'a str,
    pub base_branch: &'a str,
}

impl Coordinator {
    /// Tests the branch as it is now, once. Its reports stay local.
    pub async fn propose(&self, by: &Admin, proposal: Proposal<'_>) -> Result<(), Error> {
        let (config, Proposal { repository, number, branch, base_branch }) =
            (self.config(), proposal);
        let repository = &repository;
        if config.repositories.get(repository).is_none_or(|known| known.forge.is_some()) {
            return Err(Error::Invalid(format!(
                "`{repository}` is no repository without a forge."
            )));
        }
        self.fetch(repository).await?;
        let (ours, theirs) = (branch.to_owned(), base_branch.to_owned());
        let read_tips = move |history: &History| Ok(history.tip(&ours).zip(history.tip(&theirs)));
        let missing =
            || Error::NotFound(format!("There is no branch `{branch}`, or no `{base_branch}`."));
        let mirror = self.mirrors.get(repository);
        let (tip, base) = mirror.read(read_tips).await?.ok_or_else(missing)?;
        let comparison = mirror.compare_with_base(&tip, &base).await?;
        let commit = &comparison.commit;

        let pull = PullRequest {
            number,
            title: commit.subject.clone(),
            author: commit.author.clone(),
            open: true,
            draft: false,
            base_branch: base_branch.to_owned(),
            commit: commit.hash.clone(),
            updated_at: Timestamp::now(),
        };
        let mut tx = self.store.write().await?;
        tx.add_commit(repository, commit).await?;
        tx.raise_trust(repository, &commit.hash, Trust::Trusted).await?;
        tx.set_pull_request(repository, &pull, false).await?;
        let new = NewHead {
            repository,
            pull_request: number,
            cause: Cause::PullRequest,
            commit: &commit.hash,
            base_branch,
            base_commit: &comparison.base,
        };
        let mut head = tx.add_head(&new).await?;
        heads::pin(&mut tx, &config, &mut head, &comparison, false).await?;
        tx.commit().await?;
        tracing::info!(%repository, "{} proposed {branch} as {repository}#{}", by.agent.actor, number.0);
        Ok(queue::announce(self).await?)
    }
}
