//! Moves symptoms that have turned out to have another cause into an incident of their own.

use anyhow::Result;
use domain::incident::{Incident, Point, Symptom};
use domain::name::BuilderName;
use jiff::Timestamp;

use crate::store::Tx;

/// The first of `symptoms` leads the new incident.
pub async fn split(tx: &mut Tx, incident: &Incident, symptoms: &[Symptom]) -> Result<()> {
    let Some(first) = symptoms.first().map(|symptom| symptom.first.build) else { return Ok(()) };
    let (from, to) = (incident.id, tx.open_incident(first, incident.opened_at).await?);
    for symptom in symptoms {
        tx.move_symptom(symptom, to).await?;
    }
    let moved = format!("Some failures may have another cause, and went to incident {to}.");
    tx.add_event(from, &moved, None).await?;
    tx.add_event(to, &format!("Split from incident {from}."), Some(first)).await
}

/// Gives what `builder` has shown since the culprit's `revert` a new incident. `passed` is its result there.
pub async fn reopen_after_revert(
    tx: &mut Tx,
    incident: &Incident,
    builder: &BuilderName,
    revert: Point,
    passed: bool,
) -> Result<()> {
    let mut opened = None;
    for symptom in tx.symptoms(incident.id).await? {
        if symptom.builder != *builder || symptom.cleared.is_some() {
            continue;
        }
        let last = tx.trial(symptom.last.build).await?;
        if let Some(found) = symptom.mark.find(&last) {
            let again = match opened {
                Some(again) => again,
                None => *opened.insert(tx.open_incident(last.build.id, Timestamp::now()).await?),
            };
            tx.put_symptom(&Symptom {
                incident: again,
                ..symptom.reopen_after_revert(&revert, passed)
            })
            .await?;
            tx.attach((last.build.id, found), again, &symptom.mark).await?;
        }
        tx.put_symptom(&Symptom { cleared: Some(revert.clone()), ..symptom }).await?;
    }
    if let Some(again) = opened {
        let result = if passed {
            "passes at the revert, and came back later"
        } else {
            "still fails at the revert, and goes on"
        };
        tx.add_event(incident.id, &format!("It {result} as incident {again}."), Some(revert.build))
            .await?;
        let text =
            format!("It fails although the culprit of incident {} was reverted.", incident.id);
        tx.add_event(again, &text, Some(revert.build)).await?;
    }
    Ok(())
}
