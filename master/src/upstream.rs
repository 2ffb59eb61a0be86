//! Gathers what `domain::pipeline` needs to know about a build's source. Intake asks it whether a build may run, and
//! dispatch whose artifacts that build gets, so the two agree.

use anyhow::Result;
use domain::build::Build;
use domain::config::{Builder, Config};
use domain::keep;
use domain::pipeline::{self, Record};
use protocol::CommitHash;

use crate::Coordinator;
use crate::store::{Db, FileKind};

/// How many of an upstream builder's latest builds may stand in for one that paths left out.
pub const STAND_INS: u32 = 10;

/// What `builder` can count on, for the source of `build`.
pub async fn record(
    coordinator: &Coordinator,
    config: &Config,
    builder: &Builder,
    build: &Build,
) -> Result<Record> {
    let mut record = builds_for(&mut coordinator.store.read().await?, build).await?;
    let (Some(repository), Some(commit), false) =
        (&build.repository, &build.commit, pipeline::brings_its_upstream(build))
    else {
        return Ok(record);
    };
    let mirror = coordinator.mirrors.get(repository);
    let changed_since = async |since: Option<CommitHash>| {
        let commit = commit.clone();
        mirror.read(move |history| history.list_changed_paths(&commit, since.as_ref())).await
    };
    record.files = changed_since(None).await?;

    for upstream in pipeline::upstream(config, builder) {
        if upstream.artifacts.is_empty() || record.latest(&upstream.name).is_some() {
            continue;
        }
        let recent = coordinator
            .store
            .read()
            .await?
            .recent_builds(&upstream.name, repository, build.branch.as_deref(), STAND_INS)
            .await?;
        for candidate in recent {
            if pipeline::ignores(config, upstream, &changed_since(candidate.commit.clone()).await?)
            {
                let pruned = coordinator.store.read().await?.pruned_files(candidate.id).await?;
                record
                    .stand_ins
                    .extend((!pruned.contains(&FileKind::Artifacts)).then_some(candidate));
                break;
            }
        }
    }
    Ok(record)
}

/// The part of the record that needs no mirror.
pub async fn builds_for(db: &mut Db, build: &Build) -> Result<Record> {
    let (mut builds, pruned) = match (&build.repository, &build.commit) {
        (Some(repository), Some(commit)) => (
            db.builds_of(repository, commit).await?,
            db.builds_with_pruned_artifacts(repository, commit).await?,
        ),
        _ => Default::default(),
    };
    builds.retain(|theirs| pipeline::serves(theirs, build));
    keep::forget_pruned_passes(&mut builds, &pruned);
    Ok(Record { builds, files: Vec::new(), stand_ins: Vec::new() })
}
