//! The console: the commits of a branch, and the builds that tested them.

use std::collections::{BTreeSet, HashSet};

use domain::build::Commit;
use domain::config::{Builder, Config};
use domain::console::{self, Column, Group, Layout};
use domain::cover::Line;
use domain::name::RepositoryName;
use domain::trigger;
use protocol::CommitHash;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::branch::{self, no_commit};
use crate::git::History;
use crate::store::Db;
use crate::{Coordinator, Error};

const ROWS: u32 = 25;
const MOST_ROWS: u32 = 100;
/// The branches that are offered. Any other can still be named.
const BRANCHES_OFFERED: usize = 50;

/// Whatever is empty filters nothing.
#[derive(Clone, Debug, Default, Deserialize, utoipa::IntoParams)]
#[serde(default)]
pub struct ConsoleQuery {
    /// By default the configuration's first, and its default branch.
    pub repository: String,
    pub branch: String,
    pub tag: String,
    /// Part of a name.
    pub builder: String,
    /// Only the builders that fail on one of the commits shown.
    pub broken: bool,
    /// The newest commit to show.
    pub from: String,
    /// How many commits.
    #[param(minimum = 1, maximum = 100)]
    pub limit: Option<u32>,
    /// How many builders to leave out.
    pub skip: u32,
}

#[derive(Debug, Default, Serialize, ToSchema)]
pub struct ConsoleView {
    /// Absent if the configuration has none.
    pub repository: Option<RepositoryName>,
    /// Absent until the repository has been fetched.
    pub branch: Option<String>,
    /// What there is to choose from.
    pub repositories: Vec<RepositoryName>,
    pub branches: Vec<String>,
    pub tags: BTreeSet<String>,
    /// Newest first.
    pub commits: Vec<Commit>,
    pub groups: Vec<Group>,
    /// How many builders the filters select.
    pub builder_count: usize,
    /// The `from` of older commits, and the `skip` of more builders.
    pub next: Option<CommitHash>,
    pub next_skip: Option<usize>,
}

impl Coordinator {
    pub async fn console(&self, query: &ConsoleQuery) -> Result<ConsoleView, Error> {
        let rows = query.limit.unwrap_or(ROWS);
        if !(1..=MOST_ROWS).contains(&rows) {
            return Err(Error::Invalid(format!("The limit is from 1 to {MOST_ROWS} commits.")));
        }
        let config = self.config();
        let repository = match config.repositories.keys().next() {
            _ if !query.repository.is_empty() => self.repository_named(&query.repository)?,
            Some(first) => first.clone(),
            None => return Ok(ConsoleView::default()),
        };
        let mut db = self.store.read().await?;
        let branches = self.branches_of(&mut db, &repository).await?;
        let tags = trigger::builders_of(&config, &repository).flat_map(console::tags);
        let mut view = ConsoleView {
            tags: tags.map(str::to_owned).collect(),
            repository: Some(repository.clone()),
            repositories: config.repositories.keys().cloned().collect(),
            branches: branches.tips.keys().take(BRANCHES_OFFERED).cloned().collect(),
            ..ConsoleView::default()
        };
        if !query.tag.is_empty() && !view.tags.contains(&query.tag) {
            let tag = &query.tag;
            return Err(Error::NotFound(format!(
                "No builder of `{repository}` has the tag `{tag}`."
            )));
        }
        let Some(default) = &branches.default else { return Ok(view) };
        let branch = if query.branch.is_empty() { default } else { &query.branch };
        let tip = branches.tips.get(branch).ok_or_else(|| {
            Error::NotFound(format!("No builder watches a branch `{branch}` of `{repository}`."))
        })?;

        let (above, mut commits) =
            self.stretch(&mut db, &repository, tip, &query.from, rows).await?;
        view.next = commits.get(rows as usize).map(|commit| commit.hash.clone());
        commits.truncate(rows as usize);
        let builders = selected(&config, &repository, query);
        let columns = columns(&mut db, &repository, &builders, above, &commits).await?;
        let mut shown = Vec::new();
        for (builder, column) in builders.into_iter().zip(columns) {
            let belongs = column.has_builds() || builder.triggers.push.matches(branch);
            if belongs && (!query.broken || column.is_broken()) {
                let tag =
                    console::tags(builder).find(|tag| query.tag.is_empty() || *tag == query.tag);
                shown.push((tag.unwrap_or_default(), column));
            }
        }
        view.builder_count = shown.len();
        let Layout { groups, next_skip } = console::lay_out(shown, query.skip as usize);
        Ok(ConsoleView { branch: Some(branch.clone()), commits, groups, next_skip, ..view })
    }

    /// Some of the commits above a page, whose batches may reach into it; and its own, with one more.
    async fn stretch(
        &self,
        db: &mut Db,
        repository: &RepositoryName,
        tip: &CommitHash,
        from: &str,
        rows: u32,
    ) -> Result<(Vec<CommitHash>, Vec<Commit>), Error> {
        let (tip, mut top) = (tip.clone(), tip.clone());
        if !from.is_empty() {
            let found = self.find_commit(db, repository, from).await?;
            top = found.ok_or_else(|| no_commit(repository, from))?.hash;
        }
        let read = move |history: &History| {
            let Some(mut descent) = history.descent(&tip, &top)? else { return Ok(None) };
            descent.commits.pop();
            Ok(Some((descent.commits, history.ancestry(&top, &HashSet::new(), rows as usize + 1)?)))
        };
        let stretch = self.mirrors.get(repository).read(read).await?;
        stretch
            .ok_or_else(|| Error::NotFound(format!("The commit `{from}` is not on this branch.")))
    }
}

fn selected<'a>(
    config: &'a Config,
    repository: &RepositoryName,
    query: &ConsoleQuery,
) -> Vec<&'a Builder> {
    let part = query.builder.trim().to_lowercase();
    let mut builders = Vec::from_iter(trigger::builders_of(config, repository));
    builders.retain(|builder| {
        builder.name.as_str().to_lowercase().contains(&part)
            && (query.tag.is_empty() || console::tags(builder).any(|tag| tag == query.tag))
    });
    builders
}

/// One for each builder.
async fn columns(
    db: &mut Db,
    repository: &RepositoryName,
    builders: &[&Builder],
    mut hashes: Vec<CommitHash>,
    commits: &[Commit],
) -> anyhow::Result<Vec<Column>> {
    let names = Vec::from_iter(builders.iter().map(|builder| builder.name.clone()));
    let top = hashes.len();
    let mut runs = branch::nearest_runs(db, repository, &hashes, builders).await?;
    hashes.extend(commits.iter().map(|commit| commit.hash.clone()));
    branch::file(&mut runs, db.runs(repository, &hashes[top..], &names).await?);

    let line = Line::new(&hashes);
    let column = |name| {
        let own = runs.remove(&name).unwrap_or_default();
        Column::new(name, &line, &own, top..hashes.len())
    };
    Ok(names.into_iter().map(column).collect())
}
