//! The first look at a build that has ended: marks all that it is evidence for.

use anyhow::Result;
use domain::build::{Build, Verdict};
use domain::incident::{Mark, opens_incidents};
use domain::probe::Trial;
use domain::pull::Trust;
use domain::review::review_build;
use domain::verdict::{Evidence, at_first_sight};
use domain::{retry, trigger};

use super::head_evidence::{load_evidence, store_verdicts};
use super::symptoms;
use crate::Coordinator;
use crate::store::Tx;

pub async fn build(coordinator: &Coordinator, build: &Build) -> Result<()> {
    let mut db = coordinator.store.read().await?;
    if build.commit.is_none() && db.failures(build.id).await?.is_empty() {
        return Ok(());
    }
    let trial = db.trial(build.id).await?;
    drop(db);
    let is_retried = retry::is_retried(build, &trial.failures);
    let config = coordinator.config();
    // No later build of a side branch that somebody tried by hand would ever close an incident.
    let is_followed = match (config.builders.get(&build.builder), &build.repository, &build.branch)
    {
        (Some(builder), Some(repository), Some(branch)) => {
            let default = coordinator.mirrors.get(repository).default_branch().await;
            trigger::follows_branch(&config, builder, branch, default.as_deref())
        }
        _ => false,
    };
    let counts = is_followed && opens_incidents(&trial);
    if build.branch.is_some() {
        symptoms::take(coordinator, &trial, counts).await?;
    }

    let final_verdicts = review_for_ended_head(coordinator, &trial).await?;

    let mut tx = coordinator.store.write_replayable().await?;
    if build.trust == Trust::Landed {
        tx.touch_heads_on(build).await?;
    }
    if let Some(incident) = build.incident {
        tx.touch_incident(incident).await?;
    }
    tx.touch_commit_of(build.id).await?;
    if let Some(head) = build.head {
        tx.touch_head(head).await?;
    }

    if let Some(origin) = build.probe_of {
        let origin = tx.trial(origin).await?;
        follow_origin(&mut tx, &trial, &origin).await?;
    } else if is_retried || build.is_lost {
        let why = if is_retried {
            "The machine was in trouble, so the build was tried again."
        } else {
            "The build was lost, so it is no evidence about the commit."
        };
        for found in &trial.failures {
            tx.set_verdict(build.id, found, Verdict::Machine, Some(&Evidence::new(why, &[])))
                .await?;
        }
    } else if let Some(reviewed) = final_verdicts {
        store_verdicts(&mut tx, &trial.failures, &reviewed).await?;
    } else if !counts && build.head.is_none() {
        for found in &trial.failures {
            tx.set_verdict(build.id, found, at_first_sight(found.failure.kind), None).await?;
        }
    }
    tx.commit().await
}

/// A head that has ended is not reviewed again, so its late build gets its verdicts here.
async fn review_for_ended_head(coordinator: &Coordinator, result: &Trial) -> Result<Option<Trial>> {
    let build = &result.build;
    let Some(id) = build.head.filter(|_| build.probe_of.is_none() && !result.failures.is_empty())
    else {
        return Ok(None);
    };
    let mut db = coordinator.store.read().await?;
    let head = db.head(id).await?;
    if head.ended.is_none() {
        return Ok(None);
    }
    let evidence =
        load_evidence(&mut db, &coordinator.mirrors.get(&head.repository), build).await?;
    Ok(Some(review_build(&evidence, None, false).result))
}

/// A probe's failure is its origin's over again, and shares its verdict. Any other is nobody's concern.
async fn follow_origin(tx: &mut Tx, probe: &Trial, origin: &Trial) -> Result<()> {
    for found in &probe.failures {
        let mark = Mark::of(found, probe);
        match mark.find(origin) {
            Some(theirs) => match theirs.incident {
                Some(incident) => {
                    tx.attach((probe.build.id, found), incident, &mark).await?;
                    tx.touch_incident(incident).await?;
                }
                None => {
                    tx.set_verdict(probe.build.id, found, theirs.verdict, theirs.evidence.as_ref())
                        .await?;
                }
            },
            None => {
                let verdict = at_first_sight(found.failure.kind);
                tx.set_verdict(probe.build.id, found, verdict, None).await?;
            }
        }
    }
    Ok(())
}
