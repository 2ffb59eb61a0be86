//! Stores what each person is to hear of an incident, or of a machine's trouble. The outbox says nothing twice.

use anyhow::{Context, Result};
use domain::build::{Build, StepFailure};
use domain::config::{Builder, Config, Notify};
use domain::incident::{Blame, Ending, Incident, Symptom};
use domain::name::BuilderName;
use domain::pull::Trust;
use domain::report::{self, Accusation, Breakage, Fate, Links, Message, ReportState};
use domain::{keep, schedule};
use indexmap::IndexMap;
use jiff::Timestamp;
use protocol::{Action, Artifacts, CommitHash, Plan};

use super::rows;
use super::trials::Trials;
use crate::store::Tx;
use crate::{Coordinator, outgoing};

/// The likeliest suspects that owners are told of, and the least probability that makes one.
const SUSPECTS_TOLD: usize = 20;
const PLAUSIBLE: f64 = 0.001;

pub async fn incident(
    coordinator: &Coordinator,
    tx: &mut Tx,
    trials: &mut Trials,
    incident: &Incident,
    symptoms: &[Symptom],
) -> Result<()> {
    let (config, dashboard) = (&coordinator.config(), &coordinator.url());
    let forge = config.forge_of(&incident.repository);
    let mut teller = Teller { coordinator, config, links: Links { dashboard, forge }, trials };
    for blame in tx.blames_by(incident.id).await? {
        teller.author(tx, incident, &blame.commit).await?;
    }
    if let Some(ending) = incident.outcome {
        teller.owners(tx, incident, ending, symptoms).await?;
    }
    Ok(())
}

/// A pull request could not be tested because of its worker. That is for the worker's owners, and never the author.
pub async fn machine(
    coordinator: &Coordinator,
    tx: &mut Tx,
    build: &Build,
    found: &StepFailure,
) -> Result<()> {
    let config = &coordinator.config();
    let Some((worker, entry)) =
        build.worker.as_ref().and_then(|it| config.workers.get_key_value(it))
    else {
        return Ok(());
    };
    if build.finished_at.is_some_and(|at| !keep::is_news(at, Timestamp::now())) {
        return Ok(());
    }
    let notice = report::trouble_notice(&coordinator.url(), worker, build, &found.failure);
    outgoing::mail(tx, config, Vec::from_iter(report::addresses(&entry.owners)), &notice).await
}

/// Notifies the builder's owners that `found` came from a stale tree on the worker of `build`.
pub async fn report_stale_tree(
    coordinator: &Coordinator,
    tx: &mut Tx,
    builder: &Builder,
    build: &Build,
    found: &StepFailure,
) -> Result<()> {
    let notice =
        report::create_stale_tree_notice(&coordinator.url(), builder, build, &found.failure);
    let owners = report::addresses(&builder.owners).filter(|_| builder.notify != Notify::None);
    outgoing::mail(tx, &coordinator.config(), Vec::from_iter(owners), &notice).await
}

struct Teller<'a> {
    coordinator: &'a Coordinator,
    config: &'a Config,
    links: Links<'a>,
    trials: &'a mut Trials,
}

impl Teller<'_> {
    /// One comment, from all that accuses the commit or once did.
    async fn author(
        &mut self,
        tx: &mut Tx,
        incident: &Incident,
        commit: &CommitHash,
    ) -> Result<()> {
        let Incident { repository, branch, .. } = incident;
        let mut accusations = Vec::new();
        for blame in tx.blames_on(repository, commit).await? {
            accusations.extend(self.accusation(tx, blame).await?);
        }
        if accusations.is_empty() {
            return Ok(());
        }
        let body = report::postmerge(&self.links, commit, &accusations);
        let (repository, branch, commit) = (repository.clone(), branch.clone(), commit.clone());
        let details = tx.commit_on_record(&repository, &commit).await?;
        let comment = Message::Postmerge { repository, branch, commit, body };
        outgoing::post(tx, self.config, &comment).await?;

        let state = tx.postmerge_state(&incident.repository, &details.hash).await?;
        let has_no_comment = matches!(state, Some(ReportState::Local | ReportState::Refused));
        if let Some(ours) =
            accusations.iter().find(|it| has_no_comment && it.incident == incident.id)
        {
            let notice = report::culprit_notice(&self.links, &details, ours);
            outgoing::mail(tx, self.config, [details.author_email.as_str()], &notice).await?;
        }
        Ok(())
    }

    /// Absent if none of its builders tells authors.
    async fn accusation(&mut self, tx: &mut Tx, blame: Blame) -> Result<Option<Accusation>> {
        let incident = tx.known_incident(blame.incident).await?;
        let mut symptoms = tx.symptoms(incident.id).await?;
        symptoms.retain(|symptom| rows::tells_authors(self.config, &symptom.builder));
        let breakages = self.breakages(tx, &incident, &symptoms, Some(&blame.commit)).await?;
        let is_provisional = incident.provisional && blame.retraction.is_none();
        let fate = match (blame.retraction, incident.reverted_by, incident.fixed_at) {
            (Some(why), ..) => Fate::Retracted { why },
            (None, Some(by), _) => Fate::Reverted { by },
            (None, None, Some(at)) => Fate::Fixed { at },
            (None, None, None) => Fate::Broken,
        };
        let accusation = Accusation {
            incident: incident.id,
            proof: blame.proof,
            is_provisional,
            fate,
            breakages,
        };
        Ok(Some(accusation).filter(|it| !it.breakages.is_empty()))
    }

    async fn owners(
        &mut self,
        tx: &mut Tx,
        incident: &Incident,
        ending: Ending,
        symptoms: &[Symptom],
    ) -> Result<()> {
        let config = self.config;
        let builder = |symptom: &Symptom| config.builders.get(&symptom.builder);
        let heard =
            |symptom: &&Symptom| builder(symptom).is_some_and(|it| it.notify != Notify::None);
        let heard = Vec::from_iter(symptoms.iter().filter(heard).cloned());
        let has_ears = config.server.mail.is_some() || config.server.chat.is_some();
        if heard.is_empty()
            || !has_ears
            || (ending == Ending::Flaky && self.is_old_news(tx, &heard[0]).await?)
        {
            return Ok(());
        }

        let mut suspects = tx.suspects(incident.id).await?;
        suspects.retain(|it| ending == Ending::Inconclusive && it.probability >= PLAUSIBLE);
        suspects.sort_by(|a, b| b.probability.total_cmp(&a.probability));
        let mut commits = Vec::new();
        for commit in
            incident.culprit.iter().chain(suspects.iter().take(SUSPECTS_TOLD).map(|it| &it.commit))
        {
            commits.push(tx.commit_on_record(&incident.repository, commit).await?);
        }
        let (culprit, suspects) = commits.split_at(usize::from(incident.culprit.is_some()));
        let breakages = self.breakages(tx, incident, &heard, incident.culprit.as_ref()).await?;
        let notice =
            report::incident_notice(&self.links, incident, &breakages, suspects, culprit.first());

        // A culprit is its author's business, unless the builder is on trial.
        let builders = heard.iter().filter_map(builder);
        let builders =
            builders.filter(|it| ending != Ending::Culprit || it.notify == Notify::Owners);
        let workers = heard.iter().filter_map(|symptom| config.workers.get(&symptom.worker));
        let workers = workers.filter(|_| ending == Ending::Machine);
        let owners = builders.map(|it| &it.owners).chain(workers.map(|it| &it.owners));
        let owners = owners.flat_map(|owners| report::addresses(owners));
        outgoing::mail(tx, config, Vec::from_iter(owners), &notice).await?;
        outgoing::post(tx, config, &Message::Chat(notice)).await
    }

    /// Whether it has lately been a flake before.
    async fn is_old_news(&mut self, tx: &mut Tx, symptom: &Symptom) -> Result<bool> {
        let first = self.trials.get(tx, symptom.first.build).await?;
        let Some(found) = symptom.mark.find(&first) else { return Ok(false) };
        Ok(tx.flake_record(&found.failure.signature, &first.build).await?.history.failures > 0)
    }

    /// One for each builder, the one that searched first.
    async fn breakages(
        &mut self,
        tx: &mut Tx,
        incident: &Incident,
        symptoms: &[Symptom],
        culprit: Option<&CommitHash>,
    ) -> Result<Vec<Breakage>> {
        let mut by_builder: IndexMap<&BuilderName, Vec<&Symptom>> = IndexMap::new();
        for symptom in symptoms {
            by_builder.entry(&symptom.builder).or_default().push(symptom);
        }
        by_builder
            .sort_by_key(|_, own| own.iter().all(|it| it.first.build != incident.first_build));
        let mut changed_files = Vec::new();
        if let Some(commit) = culprit.cloned() {
            let mirror = self.coordinator.mirrors.get(&incident.repository);
            // The mirror loses a commit some weeks after a force push.
            changed_files =
                mirror.read(move |it| it.changed_files(&commit, None)).await.unwrap_or_default();
        }
        let mut breakages = Vec::new();
        for own in by_builder.values() {
            breakages.push(self.breakage(tx, own, culprit, &changed_files).await?);
        }
        Ok(breakages)
    }

    /// Quotes a probe of the culprit where there is one, so that its lines are the culprit's own.
    async fn breakage(
        &mut self,
        tx: &mut Tx,
        own: &[&Symptom],
        culprit: Option<&CommitHash>,
        changed_files: &[String],
    ) -> Result<Breakage> {
        let leading = own.first().context("a builder has no symptom")?;
        let first = self.trials.get(tx, leading.first.build).await?;
        let failures = Vec::from_iter(own.iter().filter_map(|symptom| symptom.mark.find(&first)));
        let mut quoted = first.clone();
        for probe in tx.probes_of(first.build.id).await? {
            if probe.commit.as_ref() == culprit
                && probe.commit != first.build.commit
                && probe.outcome.is_some()
            {
                let probe = self.trials.get(tx, probe.id).await?;
                if failures.iter().all(|found| probe.counterpart(found, &first).is_some()) {
                    quoted = probe;
                    break;
                }
            }
        }

        let mut plan = tx.plan(first.build.id).await?.context("a failed build has no plan")?;
        if let Some((built, culprit)) = first.build.commit.as_ref().zip(culprit) {
            plan = at_commit(&plan, built, culprit)?;
        }
        if let Some(theirs) = tx.plan(quoted.build.id).await? {
            take_artifacts(&mut plan, theirs);
        }
        let shown = own.iter().filter_map(|symptom| {
            symptom
                .mark
                .find(&quoted)
                .or_else(|| quoted.counterpart(symptom.mark.find(&first)?, &first))
        });
        let takes = |builder, trust| schedule::takes_pull_requests(self.config, builder, trust);
        Ok(Breakage {
            findings: shown
                .filter_map(|it| rows::finding(&quoted, it, &plan, changed_files))
                .collect(),
            builder: leading.builder.clone(),
            build: quoted.build.id,
            worker: quoted.build.worker.clone().context("a failed build has no worker")?,
            tryable: self.links.forge.is_some()
                && self
                    .config
                    .builders
                    .get(&leading.builder)
                    .is_some_and(|it| takes(it, Trust::Trusted)),
        })
    }
}

/// The hash may stand in the checkout, in variables and in any command.
fn at_commit(plan: &Plan, built: &CommitHash, wanted: &CommitHash) -> Result<Plan> {
    let json = serde_json::to_string(plan)?.replace(built.as_str(), wanted.as_str());
    Ok(serde_json::from_str(&json)?)
}

/// The upstream builds of the culprit are not those of its batch.
fn take_artifacts(plan: &mut Plan, probes: Plan) {
    for theirs in probes.steps {
        let unpacks = matches!(theirs.action, Action::Artifacts(Artifacts::Unpack { .. }));
        if let Some(ours) = plan.steps.iter_mut().find(|it| unpacks && it.name == theirs.name) {
            *ours = theirs;
        }
    }
}
