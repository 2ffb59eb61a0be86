//! The statuses of a commit on a branch.

use anyhow::Result;
use domain::build::Build;
use domain::name::RepositoryName;
use domain::report::{self, Links, Message};
use domain::status::{StatusInput, decide_status, select_deciding_builds};
use protocol::CommitHash;

use super::rows;
use crate::{Coordinator, outgoing};

pub async fn report(
    coordinator: &Coordinator,
    repository: &RepositoryName,
    commit: &CommitHash,
) -> Result<()> {
    let (config, dashboard) = (coordinator.config(), coordinator.url());
    let mut tx = coordinator.store.write_replayable().await?;
    tx.saw_commit(repository, commit).await?;
    let Some(forge) = config.forge_of(repository) else {
        return tx.commit().await;
    };
    let builds = tx.branch_builds_of(repository, commit).await?;
    let mut builds = select_deciding_builds(&builds);
    builds.retain(|build| rows::tells_authors(&config, &build.builder));
    let known = tx.status_contexts(repository, commit).await?;
    // A batch moves on until it starts, and a status for each commit on its way would only be taken back.
    let is_waiting = |build: &&Build| build.started_at.is_none() && build.retry_of.is_none();
    // A status that no build decides any longer must not stay as it is.
    let has_orphaned_status = builds.is_empty() && !known.is_empty();
    if builds.iter().all(is_waiting) && !has_orphaned_status {
        return tx.commit().await;
    }

    let mut rows = Vec::new();
    for build in builds {
        let result = &rows::trial(&mut tx, build).await?;
        let (plan, last_pass) = rows::load_completion_evidence(&mut tx, result).await?;
        let (plan, last_pass) = (plan.as_ref(), last_pass.as_ref());
        let status = decide_status(StatusInput {
            result,
            plan,
            last_pass,
            base_runs: &[],
            has_dependents: false,
        });
        rows.push(rows::row(&mut tx, result, status).await?);
    }
    let links = Links { dashboard: &dashboard, forge: Some(forge) };
    for status in report::branch_statuses(&links, repository, commit, &rows, &known) {
        let message =
            Message::Status { repository: repository.clone(), commit: commit.clone(), status };
        outgoing::post(&mut tx, &config, &message).await?;
    }
    tx.commit().await
}
