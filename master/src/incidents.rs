//! The changes to an incident that triage and an operator's correction share. Each runs in its caller's transaction,
//! and leaves the incident for the caller to store.

use anyhow::Result;
use diagnose::Kind;
use domain::incident::{Ending, Incident, Proof};
use domain::name::BuilderName;
use domain::verdict::Evidence;
use protocol::CommitHash;

use crate::queue;
use crate::store::Tx;

/// Ends the search. Follow the commit with [`queue::announce`].
pub async fn end(
    tx: &mut Tx,
    incident: &mut Incident,
    ending: Ending,
    reason: String,
) -> Result<()> {
    for probe in tx.probes_for(incident.id).await? {
        queue::cancel(tx, &probe, "The search has ended without it.").await?;
    }
    tx.add_event(incident.id, &format!("{} {reason}", ending.headline()), None).await?;
    (incident.outcome, incident.reason) = (Some(ending), Some(reason));
    Ok(())
}

/// `builder` is the one whose search says so.
pub async fn accuse(
    tx: &mut Tx,
    incident: &mut Incident,
    culprit: CommitHash,
    proof: Proof,
    builder: Option<BuilderName>,
) -> Result<()> {
    tx.accuse(incident.id, &culprit, &proof, builder).await?;
    end(tx, incident, Ending::Culprit, proof.sentence(&culprit)).await?;
    (incident.culprit, incident.proof) = (Some(culprit), Some(proof));
    Ok(())
}

/// Takes back its accusation, if it makes one, and leaves it with no ending.
pub async fn retract(tx: &mut Tx, incident: &mut Incident, why: &str) -> Result<()> {
    if let Some(cleared) = incident.culprit.take() {
        tx.retract(incident.id, why).await?;
        tx.add_event(incident.id, &format!("{} is not to blame. {why}", cleared.short()), None)
            .await?;
    }
    (incident.outcome, incident.proof, incident.reason, incident.reverted_by) = Default::default();
    incident.provisional = false;
    Ok(())
}

/// Gives its pending failures their verdicts, or with `revise` all. `kind` is that of the one that the search follows.
pub async fn judge(
    tx: &mut Tx,
    incident: &Incident,
    kind: Kind,
    undecided: bool,
    revise: bool,
) -> Result<()> {
    let (verdict, why) = incident.verdict(kind, undecided);
    let probes = tx.probes_for(incident.id).await?.into_iter().filter(|it| it.started_at.is_some());
    let builds = Vec::from_iter(incident.last_pass.into_iter().chain(probes.map(|probe| probe.id)));
    let repeated =
        Evidence::new("An earlier commit fails in the same way.", &[incident.first_build]);
    tx.judge_incident(incident.id, verdict, (&Evidence::new(why, &builds), &repeated), revise).await
}
