//! A repository's branches and commits, and the builds along them.

use std::collections::HashMap;

use domain::build::Commit;
use domain::config::{Builder, Triggers};
use domain::cover::Run;
use domain::name::{BuilderName, RepositoryName};
use indexmap::IndexMap;
use protocol::CommitHash;

use crate::store::Db;
use crate::{Coordinator, Error};

/// Most builders have a build within a few commits, so the first look is short and the later ones grow to this.
const LONGEST_LOOK: usize = 128;

pub(super) type Runs = HashMap<BuilderName, Vec<Run>>;

/// The default branch, and then those that builders watch.
#[derive(Default)]
pub(super) struct Branches {
    pub default: Option<String>,
    /// As far as builds have been queued for them.
    pub tips: IndexMap<String, CommitHash>,
}

impl Coordinator {
    pub(super) fn repository_named(&self, name: &str) -> Result<RepositoryName, Error> {
        let config = self.config();
        let found = config.repositories.get_key_value(name).map(|(name, _)| name.clone());
        found.ok_or_else(|| Error::no_repository(name))
    }

    pub(super) async fn branches_of(
        &self,
        db: &mut Db,
        repository: &RepositoryName,
    ) -> anyhow::Result<Branches> {
        let mut branches = Branches::default();
        // There is no mirror before the first fetch.
        let head = self.mirrors.get(repository).read(|history| history.resolve(None)).await;
        if let Some(head) = head.ok().flatten()
            && let Some(name) = head.branch
        {
            branches.tips.insert(name.clone(), head.commit.hash);
            branches.default = Some(name);
        }
        branches.tips.extend(db.branches(repository).await?);
        Ok(branches)
    }

    /// `start` is a hash or its start. The mirror has the commits that no build ended at, and the database those that a
    /// force push left behind.
    pub(super) async fn find_commit(
        &self,
        db: &mut Db,
        repository: &RepositoryName,
        start: &str,
    ) -> anyhow::Result<Option<Commit>> {
        if !(4..=40).contains(&start.len()) || !start.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Ok(None);
        }
        let (start, mirror) = (start.to_ascii_lowercase(), self.mirrors.get(repository));
        let name = start.clone();
        match mirror.read(move |history| history.resolve(Some(&name))).await {
            Ok(Some(found)) => Ok(Some(found.commit)),
            Ok(None) | Err(_) => db.commit_starting(repository, &start).await,
        }
    }
}

pub(super) fn no_commit(repository: &RepositoryName, start: &str) -> Error {
    Error::NotFound(format!(
        "The repository `{repository}` has no commit `{start}`. Give its hash, or enough of the start of it. \
         One that was just pushed is here after the next poll."
    ))
}

pub(super) fn file(runs: &mut Runs, found: Vec<Run>) {
    for run in found {
        runs.entry(run.builder.clone()).or_default().push(run);
    }
}

/// Goes up from the last of `commits`, until each builder has a run that tells something.
pub(super) async fn nearest_runs(
    db: &mut Db,
    repository: &RepositoryName,
    mut commits: &[CommitHash],
    builders: &[&Builder],
) -> anyhow::Result<Runs> {
    let (mut runs, mut look, mut builders) = (Runs::new(), 2, builders.to_vec());
    while !commits.is_empty() && !builders.is_empty() {
        let (later, next) = commits.split_at(commits.len().saturating_sub(look));
        let names = Vec::from_iter(builders.iter().map(|builder| builder.name.clone()));
        file(&mut runs, db.runs(repository, next, &names).await?);
        (commits, look) = (later, LONGEST_LOOK.min(look * 4));
        builders.retain(|builder| {
            let tells = runs.get(&builder.name).into_iter().flatten().any(|run| run.light.tells());
            !tells && (look < LONGEST_LOOK || builds_branches_unasked(builder))
        });
    }
    Ok(runs)
}

/// Any other builder seldom has a run at all, and is not worth the long looks.
fn builds_branches_unasked(builder: &Builder) -> bool {
    let Triggers { push, git_tags, cron, .. } = &builder.triggers;
    !(push.is_empty() && git_tags.is_empty() && cron.is_empty() && builder.after.is_empty())
}
