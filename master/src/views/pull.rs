//! Where a pull request stands.

use std::collections::HashMap;

use domain::build::Cause;
use domain::config::Config;
use domain::cover::Gap;
use domain::name::RepositoryName;
use domain::pull::{Head, PullRequest, PullRequestNumber};
use domain::report::{self, OF_HEAD, Status};
use domain::trigger;
use protocol::CommitHash;
use serde::Serialize;
use url::Url;
use utoipa::ToSchema;

use super::builds::forge;
use super::results::last_of_each;
use super::{ReportView, ResultView, StatusView};
use crate::store::Db;
use crate::{Coordinator, Error};

const HEADS_SHOWN: u32 = 10;

#[derive(Debug, Serialize, ToSchema)]
pub struct PullDetail {
    pub repository: RepositoryName,
    pub number: PullRequestNumber,
    #[schema(value_type = Option<String>)]
    pub url: Option<Url>,
    /// Absent if we have only seen it in the merge queue.
    pub pull_request: Option<PullRequest>,
    /// Its latest pushes and entries in the merge queue, newest first.
    pub heads: Vec<HeadView>,
    /// For the first of `heads`, by the builder's name.
    pub results: Vec<ResultView>,
    pub reports: Vec<ReportView>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct HeadView {
    pub commit: CommitHash,
    pub cause: Cause,
    pub base_branch: String,
    pub base_commit: CommitHash,
    /// The base commit of its results, once that is no longer the tip of `base_branch`.
    pub outdated_base: Option<CommitHash>,
    pub conflicts: Vec<String>,
    /// A sentence, once a newer push has taken its place or the pull request is closed.
    pub ended: Option<String>,
    /// The summary that branch protection reads.
    pub status: Option<StatusView>,
}

impl Coordinator {
    pub async fn pull(
        &self,
        repository: &str,
        number: PullRequestNumber,
    ) -> Result<PullDetail, Error> {
        let (config, repository) = (self.config(), self.repository_named(repository)?);
        let mut db = self.store.read().await?;
        let pull_request = db.pull_request(&repository, number).await?;
        let stored = db.heads_of(&repository, number, HEADS_SHOWN).await?;
        if pull_request.is_none() && stored.is_empty() {
            return Err(Error::NotFound(format!(
                "No pull request {} of `{repository}` has been seen. One is here after its next push.",
                number.0
            )));
        }

        let (mut heads, mut results) = (Vec::new(), Vec::new());
        for head in stored {
            let mut statuses = statuses(&mut db, &head).await?;
            if heads.is_empty() {
                results = self.results_of_head(&mut db, &config, &head).await?;
                for result in &mut results {
                    result.status = statuses.remove(&format!("{OF_HEAD}/{}", result.builder));
                }
            }
            let Head {
                commit,
                cause,
                base_branch,
                base_commit,
                outdated_base,
                conflicts,
                ended,
                ..
            } = head;
            let status = statuses.remove(OF_HEAD);
            heads.push(HeadView {
                commit,
                cause,
                base_branch,
                base_commit,
                outdated_base,
                conflicts,
                ended,
                status,
            });
        }
        let reports = db.comments_on(&repository, number).await?;
        Ok(PullDetail {
            url: forge(&config, Some(&repository)).map(|it| report::pull_request_url(it, number)),
            reports: reports.into_iter().map(|report| self.report_view(&config, report)).collect(),
            repository,
            number,
            pull_request,
            heads,
            results,
        })
    }

    async fn results_of_head(
        &self,
        db: &mut Db,
        config: &Config,
        head: &Head,
    ) -> anyhow::Result<Vec<ResultView>> {
        let builds = last_of_each(&db.builds_of_head(head.id).await?);
        let mut results = self.results(db, &builds).await?;
        for builder in trigger::builders_of(config, &head.repository) {
            let is_built = results.iter().any(|result| result.builder == builder.name);
            if let Some(gap) = Gap::of_head(builder, head).filter(|_| !is_built) {
                results.push(ResultView::unbuilt(builder, gap, None));
            }
        }
        results.sort_by(|one, other| one.builder.cmp(&other.builder));
        Ok(results)
    }
}

/// By their contexts.
async fn statuses(db: &mut Db, head: &Head) -> anyhow::Result<HashMap<String, StatusView>> {
    let view =
        |Status { context, state, description, .. }| (context, StatusView { state, description });
    Ok(db.statuses_of_head(head.id).await?.into_iter().map(view).collect())
}
