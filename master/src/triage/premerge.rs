//! Stores the comment and the statuses of a pull request's head.

use anyhow::Result;
use domain::build::Cause;
use domain::config::Config;
use domain::pipeline;
use domain::pull::Head;
use domain::report::{self, Links, Message, Premerge, Row};
use domain::standing::Standing;

use super::rows;
use crate::store::Tx;
use crate::{Coordinator, outgoing};

/// `rows` has each builder that has a build of the head.
pub async fn report(
    coordinator: &Coordinator,
    tx: &mut Tx,
    head: &Head,
    rows: Vec<Row>,
) -> Result<()> {
    let head = &record_tested_base(tx, head).await?;
    let (config, repository, commit) = (&coordinator.config(), &head.repository, &head.commit);
    let forge = config.forge_of(repository);
    let (links, rows) =
        (&Links { dashboard: &coordinator.url(), forge }, &as_told(config, head, rows));

    // An entry of the merge queue holds the changes of those ahead of it, whose failures are not its author's.
    let is_queued = head.cause == Cause::MergeQueue;
    if !(is_queued && tx.has_entry_ahead(head).await?) {
        let Premerge { body, is_news } = report::premerge(links, head, rows);
        let (repository, commit, pull_request) =
            (repository.clone(), commit.clone(), head.pull_request);
        outgoing::post(
            tx,
            config,
            &Message::Premerge { repository, pull_request, commit, body, is_news },
        )
        .await?;
    }
    if is_queued && head.ended.is_some() {
        tx.touch_entries_behind(head).await?;
    }

    let own = report::head_statuses(links, head, rows);
    let before = tx.swap_statuses(head.id, &own).await?;
    let others = tx.statuses_of_others(head).await?;
    for status in report::on_one_commit(head, own, before, others) {
        let status =
            Message::Status { repository: repository.clone(), commit: commit.clone(), status };
        outgoing::post(tx, config, &status).await?;
    }
    Ok(())
}

/// Stores the base of the head's results, which intake compares with the branch's tip. Returns the updated head.
async fn record_tested_base(tx: &mut Tx, head: &Head) -> Result<Head> {
    let mut head = head.clone();
    if let Some(base) = head.get_tested_base(&tx.builds_of_head(head.id).await?)
        && tx.set_tested_base(head.id, base).await?
    {
        head.outdated_base = None;
    }
    Ok(head)
}

fn as_told(config: &Config, head: &Head, mut rows: Vec<Row>) -> Vec<Row> {
    // A builder that was skipped runs after all if its upstream's failure turns out to be a flake.
    let undecided = rows.iter().filter(|row| row.standing.is_under_way());
    let undecided = Vec::from_iter(undecided.map(|row| row.builder.clone()));
    for row in rows.iter_mut().filter(|row| matches!(row.standing, Standing::NotTested(_))) {
        if undecided
            .iter()
            .any(|upstream| pipeline::with_downstream(config, upstream).contains(&&row.builder))
        {
            row.standing = Standing::Queued;
        }
    }
    for name in &head.deferred {
        if rows.iter().all(|row| row.builder != *name) {
            rows.push(Row::bare(name.clone(), None, Standing::Draft));
        }
    }
    rows.retain(|row| rows::tells_authors(config, &row.builder));
    rows
}
