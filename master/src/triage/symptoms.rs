//! Sorts the failures of a branch's build into incidents, and notes the ones that it no longer has.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result};
use diagnose::Kind;
use domain::build::StepFailure;
use domain::incident::{
    Ending, Incident, IncidentId, IncidentState, Mark, Point, Sighting, Symptom, continues_symptom,
    is_back_to_earlier_failure,
};
use domain::name::WorkerName;
use domain::probe::{Showing, Trial};
use jiff::Timestamp;
use protocol::{BuildId, CommitHash, Outcome};

use super::range;
use super::trials::Trials;
use crate::git::{History, Lineage, Mirror};
use crate::store::{Db, Tx};
use crate::{Coordinator, incidents};

/// A failure that no incident has yet.
struct Fresh<'a> {
    found: &'a StepFailure,
    mark: Mark,
    last_pass: Option<Point>,
    /// The symptom, of any builder, whose incident it belongs to.
    like: Option<Symptom>,
}

/// Unless it `counts`, the build only wakes the incidents that may have waited for it.
pub async fn take(coordinator: &Coordinator, trial: &Trial, counts: bool) -> Result<()> {
    let build = &trial.build;
    let (Some(repository), Some(commit)) = (&build.repository, &build.commit) else {
        return Ok(());
    };
    let mirror = coordinator.mirrors.get(repository);
    let here = Point { build: build.id, commit: commit.clone() };
    let (mut db, mut trials) = (coordinator.store.read().await?, Trials::default());

    let live = db.live_symptoms(build).await?;
    let (mut cleared, mut fresh) = (Vec::new(), Vec::new());
    if counts {
        cleared = self::cleared((&mut db, &mirror, &mut trials), trial, &here, &live).await?;
        fresh = self::fresh((&mut db, &mirror, &mut trials), trial, &here, &live).await?;
    }
    drop(db);

    let mut tx = coordinator.store.write_replayable().await?;
    // A retry of a culprit may acquit it, even after its incident has closed.
    tx.touch_incidents_of(repository, commit).await?;
    for incident in HashSet::<_>::from_iter(live.iter().map(|symptom| symptom.incident)) {
        tx.touch_incident(incident).await?;
    }
    let mut told = HashSet::new();
    for symptom in cleared {
        if told.insert(symptom.incident) {
            let text = format!("`{}` got through again at {}.", build.builder, commit.short());
            tx.add_event(symptom.incident, &text, Some(build.id)).await?;
        }
        tx.put_symptom(&Symptom { cleared: Some(here.clone()), ..symptom }).await?;
    }
    if let Some(worker) = &build.worker {
        let may_search =
            coordinator.config().builders.get(&build.builder).is_some_and(|it| it.probes.is_some());
        let mut filing = Filing {
            trial,
            here,
            worker,
            mirror: &mirror,
            may_search,
            opened: HashMap::new(),
            joined: HashSet::new(),
        };
        for failure in fresh {
            filing.file(&mut tx, failure).await?;
        }
    }
    tx.commit().await
}

/// Only a descendant that got through the step ends a symptom.
async fn cleared(
    (db, mirror, trials): (&mut Db, &Mirror, &mut Trials),
    trial: &Trial,
    here: &Point,
    live: &[Symptom],
) -> Result<Vec<Symptom>> {
    let (mut gone, mut incidents) = (Vec::new(), HashMap::new());
    let recipe = db.setup(trial.build.id).await?.recipe;
    for symptom in live.iter().filter(|symptom| symptom.cleared.is_none()) {
        let first = trials.get(db, symptom.first.build).await?;
        let found = symptom.mark.find(&first);
        let mut passes = found.is_some_and(|it| trial.shows(it, &first) == Showing::Passed);
        if let Some((found, pass)) = found.zip(symptom.last_pass.as_ref()).filter(|_| !passes) {
            let last_pass = trials.get(db, pass.build).await?;
            passes = is_back_to_earlier_failure(trial, (found, &first), &last_pass);
        }
        // A new recipe may no longer have the step.
        let is_green = trial.build.outcome == Some(Outcome::Passed);
        if !(passes || (is_green && db.setup(first.build.id).await?.recipe != recipe)) {
            continue;
        }
        let incident = known(db, &mut incidents, symptom.incident).await?;
        if incident.outcome != Some(Ending::Machine)
            || trial.build.worker.as_ref() == Some(&symptom.worker)
        {
            gone.push((symptom.clone(), incident.culprit.clone()));
        }
    }
    if gone.is_empty() {
        return Ok(Vec::new());
    }
    let commit = here.commit.clone();
    let descendants = move |history: &History| {
        let lineage = Lineage::new(history);
        // A force push may have replaced the commits that failed, and kept their culprit.
        let follows = |(symptom, culprit): &(Symptom, Option<CommitHash>)| {
            let has_culprit = culprit.as_ref().is_some_and(|it| lineage.contains(&commit, it));
            lineage.contains(&commit, &symptom.last.commit)
                || (has_culprit && !lineage.contains(&symptom.last.commit, &commit))
        };
        Ok(gone.into_iter().filter(follows).map(|(symptom, _)| symptom).collect())
    };
    mirror.read(descendants).await
}

async fn known<'a>(
    db: &mut Db,
    incidents: &'a mut HashMap<IncidentId, Incident>,
    id: IncidentId,
) -> Result<&'a Incident> {
    Ok(match incidents.entry(id) {
        Entry::Occupied(read) => read.into_mut(),
        Entry::Vacant(unread) => unread.insert(db.known_incident(id).await?),
    })
}

/// The builder's own symptom that a failure goes on with. A builder that stays red has only those.
async fn continued(
    (db, trials, incidents): (&mut Db, &mut Trials, &mut HashMap<IncidentId, Incident>),
    (trial, found, mark): (&Trial, &StepFailure, &Mark),
    live: &[Symptom],
) -> Result<Option<Symptom>> {
    let mut own = Vec::from_iter(live.iter().filter(|it| it.cleared.is_none() && it.mark == *mark));
    if own.is_empty() {
        for symptom in live.iter().filter(|symptom| symptom.cleared.is_none()) {
            if is_continuation((db, trials), symptom, trial, found).await? {
                own.push(symptom);
            }
        }
    }
    for symptom in own {
        let is_machines =
            known(db, incidents, symptom.incident).await?.outcome == Some(Ending::Machine);
        if !is_machines || trial.build.worker.as_ref() == Some(&symptom.worker) {
            return Ok(Some(symptom.clone()));
        }
    }
    Ok(None)
}

/// Returns whether `found` has no cause beyond those of `symptom`, apart from tokens that vary between runs.
async fn is_continuation(
    (db, trials): (&mut Db, &mut Trials),
    symptom: &Symptom,
    trial: &Trial,
    found: &StepFailure,
) -> Result<bool> {
    let first = trials.get(db, symptom.first.build).await?;
    let earlier =
        symptom.mark.find(&first).filter(|it| it.failure.subject == found.failure.subject);
    let Some(earlier) = earlier else { return Ok(false) };
    let mut probes = Vec::new();
    for probe in db.probes_of(first.build.id).await?.iter().filter(|it| it.outcome.is_some()) {
        probes.push(trials.get(db, probe.id).await?);
    }
    Ok(continues_symptom((found, trial), (earlier, &first), probes.iter().map(|probe| &**probe)))
}

async fn fresh<'a>(
    (db, mirror, trials): (&mut Db, &Mirror, &mut Trials),
    trial: &'a Trial,
    here: &Point,
    live: &[Symptom],
) -> Result<Vec<Fresh<'a>>> {
    let (mut fresh, mut incidents) = (Vec::new(), HashMap::new());
    for found in trial.failures.iter().filter(|found| found.incident.is_none()) {
        let mark = Mark::of(found, trial);
        let like = continued((db, trials, &mut incidents), (trial, found, &mark), live).await?;
        fresh.push(Fresh { found, mark, last_pass: None, like });
    }
    let mut strangers = Vec::from_iter(fresh.iter_mut().filter(|it| it.like.is_none()));
    if strangers.is_empty() {
        return Ok(fresh);
    }
    let failures = Vec::from_iter(strangers.iter().map(|it| it.found));
    let passes = range::last_passes((db, mirror, trials), trial, &failures, false).await?.found;

    let mut asked = Vec::new();
    for (stranger, last_pass) in strangers.iter_mut().zip(passes) {
        let alike = db.symptoms_marked(&stranger.mark, &trial.build).await?;
        for symptom in &alike {
            known(db, &mut incidents, symptom.incident).await?;
        }
        asked.push((last_pass.clone(), alike));
        stranger.last_pass = last_pass;
    }
    let (builder, commit) = (trial.build.builder.clone(), here.commit.clone());
    let worker = trial.build.worker.clone().context("a failed build has no worker")?;
    let explained = mirror.read(move |history| {
        let lineage = Lineage::new(history);
        let explain = |(last_pass, alike): (Option<Point>, Vec<Symptom>)| {
            let last_pass = last_pass.as_ref().map(|point| &point.commit);
            let seen = Sighting { builder: &builder, worker: &worker, commit: &commit, last_pass };
            Symptom::explaining(&alike, &incidents, &seen, |a, b| lineage.contains(a, b)).cloned()
        };
        Ok(Vec::from_iter(asked.into_iter().map(explain)))
    });
    for (stranger, like) in strangers.into_iter().zip(explained.await?) {
        stranger.like = like;
    }
    Ok(fresh)
}

/// Stores one build's fresh failures.
struct Filing<'a> {
    trial: &'a Trial,
    here: Point,
    worker: &'a WorkerName,
    mirror: &'a Mirror,
    may_search: bool,
    /// Failures that first appear together share an incident, if they have the same suspects. The flag is for the
    /// machine's own trouble.
    opened: HashMap<(Option<BuildId>, bool), IncidentId>,
    joined: HashSet<IncidentId>,
}

impl Filing<'_> {
    async fn file(&mut self, tx: &mut Tx, fresh: Fresh<'_>) -> Result<()> {
        let Fresh { found, mark, last_pass, like } = fresh;
        let build = &self.trial.build;
        let symptom = match like {
            Some(own) if own.builder == build.builder => {
                self.overturn_flaky(tx, own.incident, found).await?;
                self.stretch(tx, own).await?
            }
            like => Symptom {
                incident: match like {
                    Some(theirs) => self.join(tx, theirs.incident, last_pass.is_some()).await?,
                    None => self.open(tx, found, last_pass.as_ref()).await?,
                },
                builder: build.builder.clone(),
                mark,
                worker: self.worker.clone(),
                last_pass,
                first: self.here.clone(),
                last: self.here.clone(),
                cleared: None,
            },
        };
        tx.put_symptom(&symptom).await?;
        tx.attach((build.id, found), symptom.incident, &symptom.mark).await?;
        tx.touch_incident(symptom.incident).await
    }

    async fn open(
        &mut self,
        tx: &mut Tx,
        found: &StepFailure,
        last_pass: Option<&Point>,
    ) -> Result<IncidentId> {
        let kin = (last_pass.map(|point| point.build), found.failure.kind == Kind::Infra);
        if let Some(&id) = self.opened.get(&kin) {
            return Ok(id);
        }
        let id = tx.open_incident(self.here.build, Timestamp::now()).await?;
        let text =
            format!("`{}` failed at {}.", self.trial.build.builder, self.here.commit.short());
        tx.add_event(id, &text, Some(self.here.build)).await?;
        self.opened.insert(kin, id);
        Ok(id)
    }

    /// A builder that joins starts no search of its own, but it takes over one that could never begin.
    async fn join(&mut self, tx: &mut Tx, id: IncidentId, has_passed: bool) -> Result<IncidentId> {
        if !self.joined.insert(id) {
            return Ok(id);
        }
        let text = format!("`{}` fails in the same way.", self.trial.build.builder);
        tx.add_event(id, &text, Some(self.here.build)).await?;
        let incident = tx.known_incident(id).await?;
        let never_began = incident.outcome == Some(Ending::Inconclusive)
            && incident.corrected_by.is_none()
            && tx.probes_for(id).await?.is_empty();
        if never_began && has_passed && self.may_search {
            self.start_over(tx, incident).await?;
        }
        Ok(id)
    }

    async fn overturn_flaky(&self, tx: &mut Tx, id: IncidentId, found: &StepFailure) -> Result<()> {
        let mut incident = tx.known_incident(id).await?;
        if incident.overturn_flaky() {
            let text = "It failed in consecutive builds, so it is not flaky. The search goes on.";
            tx.add_event(id, text, Some(self.here.build)).await?;
            tx.put_incident(&incident).await?;
            incidents::judge(tx, &incident, found.failure.kind, true, true).await?;
        }
        Ok(())
    }

    /// Widens a symptom to this build, which may be of an older commit than the first that showed it.
    async fn stretch(&self, tx: &mut Tx, mut symptom: Symptom) -> Result<Symptom> {
        let (commit, first, last) =
            (self.here.commit.clone(), symptom.first.commit.clone(), symptom.last.commit.clone());
        let place = move |history: &History| {
            let is_last = !history.descends(&last, &commit);
            Ok((!is_last && history.descends(&first, &commit), is_last))
        };
        let (is_first, is_last) = self.mirror.read(place).await?;
        if is_last {
            symptom.last = self.here.clone();
        }
        if is_first {
            let incident = tx.known_incident(symptom.incident).await?;
            let leads = incident.first_build == symptom.first.build;
            // Probes are evidence about the build that they were made for.
            let is_fixed =
                incident.outcome.is_some() || !tx.probes_for(incident.id).await?.is_empty();
            if !(leads && is_fixed) {
                symptom.first = self.here.clone();
            }
            if leads && !is_fixed {
                self.start_over(tx, incident).await?;
            }
        }
        Ok(symptom)
    }

    async fn start_over(&self, tx: &mut Tx, incident: Incident) -> Result<()> {
        tx.put_incident(&Incident {
            first_build: self.here.build,
            last_pass: None,
            state: IncidentState::Searching,
            outcome: None,
            reason: None,
            ..incident
        })
        .await
    }
}
