//! What has happened on the branch since an incident's last pass.

use anyhow::{Context, Result};
use domain::incident::{self, Incident, IncidentEvidence, Revert};
use protocol::CommitHash;

use crate::git::{History, Mirror};

#[derive(Default)]
pub struct Since {
    /// The branch no longer has the culprit or, while there is none, the commit that first failed.
    pub is_rewritten: bool,
    pub reverts: Vec<Revert>,
}

impl Since {
    pub async fn read(
        mirror: &Mirror,
        incident: &Incident,
        evidence: &IncidentEvidence,
    ) -> Result<Self> {
        let bad = evidence.first.build.commit.clone().context("its first build has no commit")?;
        let mut suspects = Vec::from_iter(evidence.suspects.iter().map(|it| it.commit.clone()));
        // An operator may name a commit from before the range.
        if let Some(culprit) = incident.culprit.as_ref().filter(|it| !suspects.contains(it)) {
            suspects.insert(0, culprit.clone());
        }
        let (branch, newest) = (incident.branch.clone(), evidence.newest.commit.clone());
        let must_have = incident.culprit.clone().unwrap_or(bad);
        let look = move |history: &History| {
            let Some(tip) = history.tip(&branch).filter(|tip| history.contains(tip, &must_have))
            else {
                return Ok(Self { is_rewritten: true, ..Self::default() });
            };
            // A force push may have replaced the suspects after the culprit.
            suspects.retain(|suspect| history.has(suspect));
            let Some(oldest) = suspects.first() else { return Ok(Self::default()) };
            let (messages, mut reverts) = (history.reverts(oldest, &tip)?, Vec::new());
            for suspect in suspects.iter().filter(|_| !messages.is_empty()) {
                let commit = history.describe(suspect)?;
                let undoes = |(by, text): &&(CommitHash, String)| {
                    incident::reverts(text, &commit) && history.descends(by, suspect)
                };
                reverts.extend(messages.iter().find(undoes).map(|(by, _)| Revert {
                    suspect: suspect.clone(),
                    by: by.clone(),
                    is_outlived: newest.as_ref().is_some_and(|it| history.descends(it, by)),
                }));
            }
            Ok(Self { is_rewritten: false, reverts })
        };
        mirror.read(look).await
    }
}
