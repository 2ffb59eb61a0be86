//! What we hold against a commit, and the sentences that its comment and its notices share.

use diagnose::base_name;
use indexmap::IndexSet;
use protocol::{BuildId, CommitHash};

use super::Finding;
use super::cause::{Cause, Sighting};
use super::phrase::{self, Style};
use crate::incident::{IncidentId, Proof};
use crate::name::{BuilderName, WorkerName};

#[derive(Clone, Debug)]
pub struct Accusation {
    pub incident: IncidentId,
    pub proof: Proof,
    /// Runs from a clean tree have yet to confirm it.
    pub is_provisional: bool,
    pub fate: Fate,
    /// One for each builder, the searching one first.
    pub breakages: Vec<Breakage>,
}

/// What has become of an accusation.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Fate {
    Broken,
    Fixed { at: CommitHash },
    Reverted { by: CommitHash },
    Retracted { why: String },
}

/// The build in which one builder first showed an incident's failures.
#[derive(Clone, Debug)]
pub struct Breakage {
    pub builder: BuilderName,
    pub build: BuildId,
    pub worker: WorkerName,
    /// A pull request can ask for this builder with `/buildwright try`.
    pub tryable: bool,
    /// In the order of the log.
    pub findings: Vec<Finding>,
}

impl Breakage {
    pub(super) fn sightings(&self) -> impl Iterator<Item = Sighting<'_>> {
        let (builder, build) = (&self.builder, self.build);
        self.findings.iter().map(move |finding| Sighting { builder, build, finding })
    }
}

impl Accusation {
    /// Why we think it was `commit`. `alone` says that the report shows one builder and one cause.
    pub(super) fn why(&self, commit: &CommitHash, style: Style, alone: bool) -> String {
        let commit = style.name(commit.short());
        let searcher = self.breakages.first().filter(|_| !alone);
        let it = searcher.map_or("it".to_owned(), |first| style.name(first.builder.as_str()));
        let proof = match &self.proof {
            Proof::Probes { suspects, reverted } => {
                let among =
                    (*suspects > 1).then(|| format!("of the {suspects} commits in that build, "));
                let among = among.unwrap_or_default();
                let reverted = Vec::from_iter(reverted.iter().map(|it| style.name(it.short())));
                let condition = match &reverted[..] {
                    [] => String::new(),
                    names => format!(", with {} reverted in both", names.join(" and ")),
                };
                format!("{among}{it} fails at {commit} and passes at its parent{condition}.")
            }
            Proof::OnlySuspect => {
                format!("{commit} is the only commit since {it} last passed, on the same worker.")
            }
            Proof::Named { by } => format!("{} named {commit} as the cause.", style.name(by)),
        };
        let mut findings = self.breakages.iter().flat_map(|breakage| &breakage.findings);
        let changed =
            findings.find(|one| one.file_changed).and_then(|one| one.failure.file.as_ref());
        let evidence = match changed {
            Some(_) if alone => format!("{proof} It changed this file."),
            Some(file) => format!("{proof} It changed {}.", style.name(base_name(file))),
            None => proof,
        };
        if self.is_provisional {
            format!("{evidence} Clean builds have yet to confirm this.")
        } else {
            evidence
        }
    }
}

/// The builders that these tell of, each once.
pub fn broken<'a>(breakages: impl IntoIterator<Item = &'a Breakage>, style: Style) -> String {
    let names: IndexSet<_> = breakages.into_iter().map(|breakage| &breakage.builder).collect();
    phrase::builders(names.into_iter().map(|builder| style.name(builder.as_str())))
}

/// For somebody who lacks the machine. It names a builder that showed `cause`.
pub fn try_hint<'a>(
    cause: &Cause<'_>,
    breakages: impl IntoIterator<Item = &'a Breakage>,
) -> Option<String> {
    let fits = |one: &&Breakage| one.tryable && cause.builders.contains_key(&one.builder);
    let builder = &breakages.into_iter().find(fits)?.builder;
    Some(format!(
        "To test a fix on that machine, comment `/buildwright try {builder}` on its pull request."
    ))
}
