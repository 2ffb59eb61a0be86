//! What every builder made of one commit, or when it will.

use domain::config::Config;
use domain::cover::{Gap, Line, Situation};
use domain::incident::Blame;
use domain::name::RepositoryName;
use domain::pull::PullRequestNumber;
use domain::{pipeline, trigger};
use jiff::Timestamp;
use protocol::CommitHash;
use serde::Serialize;
use utoipa::ToSchema;

use super::branch::{nearest_runs, no_commit};
use super::builds::commit_url;
use super::results::{add_findings, last_of_each};
use super::{CommitView, ReportView, ResultView};
use crate::git::{Descent, History};
use crate::store::Db;
use crate::{Coordinator, Error};

/// The branches on which a commit is looked for. A pattern may match thousands.
const BRANCHES_TRIED: usize = 20;

#[derive(Debug, Serialize, ToSchema)]
pub struct CommitDetail {
    pub repository: RepositoryName,
    #[serde(flatten)]
    pub summary: CommitView,
    /// The first branch that has it. Without one, `results` has only the builds of this very commit.
    pub branch: Option<String>,
    /// The one that it was built for, or that brought it in, if we know.
    pub pull_request: Option<PullRequestNumber>,
    /// By the builder's name.
    pub results: Vec<ResultView>,
    pub accusations: Vec<Blame>,
    pub reports: Vec<ReportView>,
}

/// Where a commit is on a branch.
struct Landing {
    branch: String,
    is_default: bool,
    descent: Descent,
    files: Vec<String>,
}

impl Coordinator {
    /// `start` is a hash, or its start.
    pub async fn commit(&self, repository: &str, start: &str) -> Result<CommitDetail, Error> {
        let (config, repository) = (self.config(), self.repository_named(repository)?);
        let mut db = self.store.read().await?;
        let commit = self.find_commit(&mut db, &repository, start).await?;
        let commit = commit.ok_or_else(|| no_commit(&repository, start))?;
        let hash = &commit.hash;

        let landing = self.landing(&mut db, &repository, hash).await?;
        let (mut results, built_for) = match &landing {
            Some(landing) => (self.covered(&mut db, &config, &repository, landing).await?, None),
            None => {
                let builds = db.builds_of(&repository, hash).await?;
                let number = builds.iter().rev().find_map(|build| build.pull_request);
                (self.results(&mut db, &last_of_each(&builds)).await?, number)
            }
        };
        add_findings(&mut db, &mut results, hash).await?;
        results.sort_by(|one, other| one.builder.cmp(&other.builder));
        let reports = db.reports_on(&repository, hash).await?;
        let accusations = db.blames_on(&repository, hash).await?;
        let url = commit_url(&config, Some(&repository), hash);
        Ok(CommitDetail {
            branch: landing.map(|landing| landing.branch),
            pull_request: built_for.or(reports.iter().find_map(|report| report.pull_request)),
            reports: reports.into_iter().map(|report| self.report_view(&config, report)).collect(),
            summary: CommitView { commit, url },
            repository,
            results,
            accusations,
        })
    }

    async fn landing(
        &self,
        db: &mut Db,
        repository: &RepositoryName,
        commit: &CommitHash,
    ) -> anyhow::Result<Option<Landing>> {
        let (branches, commit) = (self.branches_of(db, repository).await?, commit.clone());
        if branches.default.is_none() {
            return Ok(None);
        }
        let mut tips = Vec::from_iter(branches.tips);
        // However many branches there are, one that it was built for is tried, right after the default.
        let built = db.branch_builds_of(repository, &commit).await?;
        tips[1..].sort_by_key(|(name, _)| built.iter().all(|it| it.branch.as_ref() != Some(name)));
        let find = move |history: &History| {
            for (index, (branch, tip)) in tips.into_iter().take(BRANCHES_TRIED).enumerate() {
                let descent = history.descent(&tip, &commit)?;
                if let Some(descent) = descent.filter(|it| !it.is_out_of_sight) {
                    let files = history.list_changed_paths(&commit, None)?;
                    return Ok(Some(Landing { branch, is_default: index == 0, descent, files }));
                }
            }
            Ok(None)
        };
        self.mirrors.get(repository).read(find).await
    }

    async fn covered(
        &self,
        db: &mut Db,
        config: &Config,
        repository: &RepositoryName,
        landing: &Landing,
    ) -> anyhow::Result<Vec<ResultView>> {
        let builders = Vec::from_iter(trigger::builders_of(config, repository));
        let commits = &landing.descent.commits;
        let runs = nearest_runs(db, repository, commits, &builders).await?;

        let (line, now) = (Line::new(commits), Timestamp::now());
        let (mut builds, mut results) = (Vec::new(), Vec::new());
        for builder in builders {
            let at = Situation {
                branch: &landing.branch,
                is_default_branch: landing.is_default,
                left_out: pipeline::ignores(config, builder, &landing.files),
                is_recent: landing.descent.is_whole,
            };
            let own = runs.get(&builder.name).map_or(&[][..], Vec::as_slice);
            if let Some(run) = line.covering(own, commits.len() - 1, at.left_out) {
                builds.push(run.id);
            } else {
                let (gap, next) = Gap::of(builder, &at, now);
                results.push(ResultView::unbuilt(builder, gap, next));
            }
        }
        results.extend(self.results(db, &builds).await?);
        Ok(results)
    }
}
