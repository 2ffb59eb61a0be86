//! People's corrections to an incident.

use domain::audit::Action;
use domain::incident::{Ending, Incident, IncidentId, Mark, Proof};
use jiff::Timestamp;
use serde::Deserialize;
use url::Url;
use utoipa::ToSchema;

use super::Operator;
use crate::git::History;
use crate::store::Tx;
use crate::{Coordinator, Error, incidents, queue};

const LONGEST_ADDRESS: usize = 2_000;

/// At least one is given. `culprit` alone implies its outcome.
#[derive(Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Correction {
    pub outcome: Option<Corrected>,
    /// A hash or its start.
    pub culprit: Option<String>,
    /// An address to link. An empty one removes the link.
    pub bug: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, strum::Display, ToSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Corrected {
    Culprit,
    Flaky,
    Machine,
    /// The accused commit is innocent, and nobody knows which is not.
    #[serde(alias = "inconclusive")]
    WrongBlame,
}

impl Correction {
    fn summary(&self) -> String {
        let parts = [
            self.outcome.map(|outcome| format!("outcome: {outcome}")),
            self.culprit.as_ref().map(|culprit| format!("culprit: {culprit}")),
            self.bug
                .as_ref()
                .map(|bug| format!("bug: {}", if bug.is_empty() { "none" } else { bug })),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
}

impl Coordinator {
    /// The search does not go on after a new outcome, and the comment on a commit that it clears is retracted.
    pub async fn correct_incident(
        &self,
        by: &Operator,
        id: IncidentId,
        correction: Correction,
    ) -> Result<(), Error> {
        let known =
            self.store.read().await?.incident(id).await?.ok_or_else(|| Error::no_incident(id))?;
        by.check(Some(&known.repository))?;
        let deed = by.agent.did(Action::Correct).on(format!("incidents/{id}"));
        let deed = deed.with(correction.summary());
        let Correction { outcome, culprit, bug } = correction;
        let invalid = |text: &str| Err(Error::Invalid(text.to_owned()));
        let culprit = match (outcome, culprit) {
            (None | Some(Corrected::Culprit), Some(name)) => Some(self.named(&known, name).await?),
            (Some(Corrected::Culprit), None) => {
                return invalid("Give the culprit's hash as `culprit`.");
            }
            (Some(_), Some(_)) => return invalid("Only the outcome `culprit` takes a commit."),
            (None, None) if bug.is_none() => {
                return invalid("A correction has an `outcome`, a `culprit` or a `bug`.");
            }
            (_, None) => None,
        };
        let bug = bug.map(|address| link(address.trim())).transpose()?;

        let mut tx = self.store.write().await?;
        let mut incident = tx.known_incident(id).await?;
        if let Some(bug) = bug {
            let done = if bug.is_some() { "linked a bug" } else { "removed the link to a bug" };
            tx.add_event(id, &format!("{by} {done}."), None).await?;
            incident.bug = bug;
        }
        if let Some(commit) = &culprit {
            tx.add_commit(&incident.repository, commit).await?;
        }
        if outcome.is_some() || culprit.is_some() {
            overrule(&mut tx, &mut incident, by, outcome, culprit.map(|commit| commit.hash))
                .await?;
        }
        tx.put_incident(&incident).await?;
        tx.touch_incident(id).await?;
        tx.audit(deed).await?;
        tx.commit().await?;
        tracing::info!(incident = id.0, "{by} corrected incident {id}");
        Ok(queue::announce(self).await?)
    }

    /// Only a commit that the failing build had can have caused its failure.
    async fn named(
        &self,
        incident: &Incident,
        name: String,
    ) -> Result<domain::build::Commit, Error> {
        let name = name.trim().to_ascii_lowercase();
        if !(7..=40).contains(&name.len()) || !name.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(Error::Invalid(
                "The culprit is a hash, or at least 7 digits of one.".into(),
            ));
        }
        let first = self.store.read().await?.build(incident.first_build).await?;
        let (bad, wanted) = (first.and_then(|build| build.commit), name.clone());
        let look = move |history: &History| {
            let found = history.resolve(Some(&wanted))?.map(|resolved| resolved.commit);
            Ok(found.filter(|it| bad.is_some_and(|bad| history.contains(&bad, &it.hash))))
        };
        self.mirrors.get(&incident.repository).read(look).await?.ok_or_else(|| {
            Error::Invalid(format!(
                "The build that first failed has no commit {name} in its history."
            ))
        })
    }
}

async fn overrule(
    tx: &mut Tx,
    incident: &mut Incident,
    by: &Operator,
    outcome: Option<Corrected>,
    culprit: Option<protocol::CommitHash>,
) -> Result<(), Error> {
    let (ending, said) = match outcome {
        None | Some(Corrected::Culprit) => (Ending::Culprit, "named another commit"),
        Some(Corrected::Flaky) => (Ending::Flaky, "marked the failure as flaky"),
        Some(Corrected::Machine) => (Ending::Machine, "put the failure down to the machine"),
        Some(Corrected::WrongBlame) if incident.culprit.is_none() => {
            return Err(Error::Conflict(format!("Incident {} blames no commit.", incident.id)));
        }
        Some(Corrected::WrongBlame) => (Ending::Inconclusive, "marked the blame as wrong"),
    };
    (incident.corrected_by, incident.provisional) = (Some(by.to_string()), false);
    if (incident.outcome, &incident.culprit) == (Some(ending), &culprit) {
        return Ok(());
    }
    // A login in the comment could read as a mention, so only the incident's page names the operator.
    incidents::retract(tx, incident, &format!("An operator {said}.")).await?;
    match culprit {
        Some(commit) => {
            incidents::accuse(tx, incident, commit, Proof::Named { by: by.to_string() }, None)
                .await?;
        }
        None => incidents::end(tx, incident, ending, format!("{by} {said}.")).await?,
    }

    let (symptoms, first) =
        (tx.symptoms(incident.id).await?, tx.trial(incident.first_build).await?);
    // Triage puts right what only it can see: a builder that is gone, or history that was rewritten.
    let lingers = symptoms.iter().any(|symptom| symptom.cleared.is_none());
    incident.settle(&symptoms, lingers, false, Timestamp::now());
    let lead = symptoms.iter().find_map(|symptom| Mark::find(&symptom.mark, &first));
    if let Some(lead) = lead {
        incidents::judge(tx, incident, lead.failure.kind, false, true).await?;
    }
    Ok(())
}

fn link(address: &str) -> Result<Option<String>, Error> {
    match Url::parse(address) {
        _ if address.is_empty() => Ok(None),
        Ok(url) if matches!(url.scheme(), "http" | "https") && address.len() <= LONGEST_ADDRESS => {
            Ok(Some(url.into()))
        }
        _ => Err(Error::Invalid(format!(
            "The bug is an http or https address of at most {LONGEST_ADDRESS} bytes."
        ))),
    }
}
