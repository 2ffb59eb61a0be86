//! Takes an incident one step further: loads its evidence, asks `domain::incident`, applies the actions, and reports.

use anyhow::{Context, Result};
use domain::build::Commit;
use domain::config::{Builder, Config};
use domain::incident::{
    Ending, Incident, IncidentAction, IncidentEvidence, IncidentId, Symptom, decide_incident,
};
use domain::trigger;
use jiff::Timestamp;

use super::incident_evidence::EvidenceLoader;
use super::trials::Trials;
use super::{probes, regroup, tell};
use crate::store::{NewBuild, Touches, Tx};
use crate::{Coordinator, incidents, queue};

pub async fn advance(coordinator: &Coordinator, id: IncidentId, touches: Touches) -> Result<()> {
    let config = &coordinator.config();
    let (mut db, mut trials) = (coordinator.store.read().await?, Trials::default());
    let before = db.known_incident(id).await?;
    let mirror = coordinator.mirrors.get(&before.repository);
    let first = trials.get(&mut db, before.first_build).await?;
    let builder = config.builders.get(&first.build.builder);
    let builder = builder.filter(|builder| builder.repository == first.build.repository);
    let mut loader = EvidenceLoader {
        db: &mut db,
        mirror: &mirror,
        trials: &mut trials,
        incident: &before,
        builder,
    };
    let (evidence, new_commits) = &loader.load().await?;
    drop(db);
    let decision = decide_incident(&before, evidence, builder);
    let default = mirror.default_branch().await;

    let mut tx = coordinator.store.write_replayable().await?;
    // An operator's correction has come between, and has made it due again.
    if tx.known_incident(id).await? != before {
        return Ok(());
    }
    tx.saw_incident(id, touches).await?;
    let mut update = IncidentUpdate {
        coordinator,
        config,
        builder,
        evidence,
        new_commits,
        incident: before.clone(),
    };
    for action in decision.actions {
        update.apply_action(&mut tx, action).await?;
    }

    let mut incident = update.incident;
    let symptoms = tx.symptoms(id).await?;
    let is_built = |symptom: &Symptom| {
        let builder = config.builders.get(&symptom.builder);
        builder.is_some_and(|builder| {
            trigger::follows_branch(config, builder, &before.branch, default.as_deref())
        }) && (incident.outcome != Some(Ending::Machine)
            || config.workers.contains_key(&symptom.worker))
    };
    let lingers = symptoms.iter().any(|symptom| symptom.cleared.is_none() && is_built(symptom));
    incident.settle(&symptoms, lingers, evidence.is_history_rewritten, Timestamp::now());
    tx.put_incident(&incident).await?;
    let revise = (incident.outcome, incident.last_pass) != (before.outcome, before.last_pass);
    incidents::judge(&mut tx, &incident, evidence.lead.failure.kind, decision.is_undecided, revise)
        .await?;
    tell::incident(coordinator, &mut tx, &mut trials, &incident, &symptoms).await?;
    if (incident.outcome, &incident.culprit) != (before.outcome, &before.culprit) {
        // A provisional accusation asks for its clean runs next, and another search may have waited for this one.
        tx.touch_open_incidents(&incident.repository, &incident.branch).await?;
        tx.touch_incident(id).await?;
    }
    tx.commit().await?;
    if incident.outcome != before.outcome {
        queue::announce(coordinator).await?;
    }
    Ok(())
}

/// The changes to one incident within one transaction. The caller stores `incident`.
struct IncidentUpdate<'a> {
    coordinator: &'a Coordinator,
    config: &'a Config,
    builder: Option<&'a Builder>,
    evidence: &'a IncidentEvidence,
    /// The suspects whose details are not on record yet.
    new_commits: &'a [Commit],
    incident: Incident,
}

impl IncidentUpdate<'_> {
    async fn apply_action(&mut self, tx: &mut Tx, action: IncidentAction) -> Result<()> {
        let (incident, evidence) = (&mut self.incident, self.evidence);
        let first = &evidence.first.build;
        let builder = self.builder.context("its builder is not configured");
        match action {
            IncidentAction::Retract(reason) => incidents::retract(tx, incident, reason).await,
            IncidentAction::RecordRange(suspects) => {
                for commit in self.new_commits {
                    tx.add_suspect(incident, commit).await?;
                }
                tx.cite(first.id, &evidence.list_cited_builds()).await?;
                incident.last_pass = evidence.last_pass.as_ref().map(|pass| pass.build.id);
                tx.put_suspects(incident.id, &suspects).await
            }
            IncidentAction::Split(symptoms) => regroup::split(tx, incident, &symptoms).await,
            IncidentAction::Resume => {
                (incident.outcome, incident.reason) = (None, None);
                tx.add_event(incident.id, "The search goes on.", None).await
            }
            IncidentAction::Probe(request) => {
                let worker = evidence.get_worker();
                probes::queue_probe(
                    tx,
                    self.config,
                    builder?,
                    first,
                    request,
                    worker,
                    Some(incident.id),
                )
                .await
            }
            IncidentAction::Accuse { culprit, proof, provisional } => {
                incidents::accuse(tx, incident, culprit, proof, Some(first.builder.clone()))
                    .await?;
                incident.provisional = provisional;
                Ok(())
            }
            IncidentAction::Confirm => {
                incident.provisional = false;
                tx.add_event(incident.id, "Runs from a clean tree confirm the culprit.", None).await
            }
            IncidentAction::End { ending, reason } => {
                incidents::end(tx, incident, ending, reason).await
            }
            IncidentAction::CheckWorker => {
                first.worker.iter().for_each(|worker| self.coordinator.doubt_worker(worker));
                Ok(())
            }
            IncidentAction::CleanWorkspace => {
                let builder = builder?;
                tx.mark_stale_tree(first.id, builder).await?;
                let rebuild =
                    NewBuild { clean: true, ..queue::again(tx, builder, &evidence.newest).await? };
                queue::request(tx, self.config, builder, &rebuild).await.map(drop)
            }
            IncidentAction::RecordRevert(by) => {
                let text = format!("{} reverted the culprit.", by.short());
                incident.reverted_by = Some(by);
                tx.add_event(incident.id, &text, None).await
            }
            IncidentAction::Reopen { revert, passed } => {
                regroup::reopen_after_revert(tx, incident, &first.builder, revert, passed).await
            }
        }
    }
}
