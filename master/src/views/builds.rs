//! Lists of builds.

use domain::build::{Build, State};
use domain::config::Config;
use domain::name::{BuilderName, RepositoryName};
use domain::report;
use protocol::{BuildId, CommitHash};
use serde::{Deserialize, Serialize};
use url::Url;
use utoipa::ToSchema;

use super::prospects::Prospects;
use super::{Page, check_limit};
use crate::census::Census;
use crate::store::{BuildFilter, Db, Listed};
use crate::{Coordinator, Error};

#[derive(Debug, Serialize, ToSchema)]
pub struct BuildView {
    #[serde(flatten)]
    pub build: Build,
    /// A sentence, while it is queued.
    pub waiting_for: Option<String>,
    /// Of its commit.
    pub subject: Option<String>,
    pub author: Option<String>,
    #[schema(value_type = Option<String>)]
    pub commit_url: Option<Url>,
    /// The message of its first failure.
    pub first_failure: Option<String>,
}

/// An empty `builder` or `commit` filters nothing.
#[derive(Debug, Default, Deserialize, utoipa::IntoParams)]
#[serde(default)]
pub struct BuildQuery {
    pub builder: String,
    /// A hash, or its start.
    pub commit: String,
    #[param(minimum = 1, maximum = 1000)]
    pub limit: Option<u32>,
    /// The `next` of the part before.
    pub cursor: Option<i64>,
}

impl Coordinator {
    pub async fn builds(&self, query: BuildQuery) -> Result<Page<BuildView>, Error> {
        let BuildQuery { builder, commit, limit, cursor } = query;
        let limit = check_limit(limit)?;
        if commit.len() > 40 || !commit.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(Error::Invalid("The commit is a hash, or the start of one.".to_owned()));
        }
        let mut db = self.store.read().await?;
        let filter = BuildFilter {
            builder: self.builder_filter(&mut db, &builder).await?,
            commit: (!commit.is_empty()).then(|| commit.to_ascii_lowercase()),
            before: cursor.map(BuildId),
            limit: limit + 1,
        };
        let listed = db.builds(&filter).await?;
        Ok(Page::new(self.view_builds(&mut db, listed).await?, limit, |view| view.build.id.0))
    }

    /// An empty name filters nothing. A builder that has left the configuration keeps its history.
    pub(super) async fn builder_filter(
        &self,
        db: &mut Db,
        name: &str,
    ) -> Result<Option<BuilderName>, Error> {
        if name.is_empty() {
            return Ok(None);
        }
        let builder: BuilderName = name.parse().map_err(|_| Error::no_builder(name))?;
        if !self.config().builders.contains_key(name) && !db.has_built(&builder).await? {
            return Err(Error::no_builder(name));
        }
        Ok(Some(builder))
    }

    pub async fn build_summary(&self, id: BuildId) -> Result<BuildView, Error> {
        let mut db = self.store.read().await?;
        let listed = Vec::from_iter(db.listed_build(id).await?);
        match self.view_builds(&mut db, listed).await?.pop() {
            Some(view) => Ok(view),
            None => Err(self.missing_build(&mut db, id).await),
        }
    }

    pub(super) async fn view_builds(
        &self,
        db: &mut Db,
        listed: Vec<Listed>,
    ) -> anyhow::Result<Vec<BuildView>> {
        if listed.iter().all(|it| it.build.state != State::Queued) {
            let config = self.config();
            return Ok(listed.into_iter().map(|it| BuildView::new(&config, it)).collect());
        }
        let census = Census::take(self, db).await?;
        let mut prospects = Prospects::new(db, &census).await?;
        Ok(listed.into_iter().map(|it| prospects.view(it)).collect())
    }

    /// In the order of `builds`.
    pub(super) async fn views_of(
        &self,
        db: &mut Db,
        builds: &[BuildId],
    ) -> anyhow::Result<Vec<BuildView>> {
        let listed = db.listed_builds(builds).await?;
        self.view_builds(db, listed).await
    }
}

impl BuildView {
    /// Without what it waits for.
    pub(super) fn new(config: &Config, listed: Listed) -> Self {
        let Listed { build, subject, author, first_failure } = listed;
        let url = |commit| commit_url(config, build.repository.as_ref(), commit);
        let commit_url = build.commit.as_ref().and_then(url);
        Self { build, waiting_for: None, subject, author, commit_url, first_failure }
    }
}

pub(super) fn forge<'a>(
    config: &'a Config,
    repository: Option<&RepositoryName>,
) -> Option<&'a domain::config::Forge> {
    config.forge_of(repository?)
}

pub(super) fn commit_url(
    config: &Config,
    repository: Option<&RepositoryName>,
    commit: &CommitHash,
) -> Option<Url> {
    Some(report::commit_url(forge(config, repository)?, commit))
}
