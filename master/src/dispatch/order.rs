//! Gathers, from the store and the mirrors, all that a build's plan is made from.

use anyhow::{Context, Result};
use domain::build::Build;
use domain::config::{Builder, Config};
use domain::plan::{self, ExtraCheckout, Job, PullRequest, Upstream};
use domain::probe::Probe;
use protocol::{BuildId, CommitHash};

use crate::{Coordinator, upstream};

pub struct Order {
    /// For a probe, with the recipe as it was.
    pub builder: Builder,
    pub job: Job,
    pub probe: Option<Probe>,
}

impl Order {
    pub async fn of(coordinator: &Coordinator, config: &Config, build: &Build) -> Result<Self> {
        let builder = config.builders[&build.builder].clone();
        let merge = build.pull_request.zip(build.base_commit.clone());
        let mut job = Job {
            build: build.id,
            number: build.number,
            trust: build.trust,
            pull_request: merge.map(|(number, base)| PullRequest { number, base }),
            branch: build.branch.clone(),
            tag: build.tag.clone(),
            commit: build.commit.clone(),
            clean: build.clean,
            upstream: artifacts(coordinator, config, &builder, build).await?,
            ..Job::new(build.cause)
        };
        if let Some(head) = build.head {
            job.branch = Some(coordinator.store.read().await?.head(head).await?.base_branch);
        }
        let probe = match build.probe_of {
            Some(_) => coordinator.store.read().await?.probe(build.id).await?,
            None => None,
        };

        let probed = probe.as_ref().map(|probe| probe.of);
        let mut order = Self { builder, job, probe };
        match probed {
            Some(probed) if order.take_over(coordinator, probed).await? => {}
            _ => order.read_mirrors(coordinator, build).await?,
        }
        Ok(order)
    }

    /// Makes a probe differ from the failed build in its commit alone. False if that was another builder's.
    async fn take_over(&mut self, coordinator: &Coordinator, failed: BuildId) -> Result<bool> {
        let mut db = coordinator.store.read().await?;
        let kept = db.basis(failed).await?.zip(db.plan(failed).await?);
        let (basis, plan) = kept.with_context(|| format!("build {failed} has left no recipe"))?;
        let job = &mut self.job;
        (job.probed, job.branch, job.tag) = (Some(basis.cause), basis.branch, basis.tag);
        let is_same = db.build(failed).await?.is_some_and(|it| it.builder == self.builder.name);
        if is_same {
            self.builder.recipe = basis.recipe;
            job.pins = basis.pins.into_iter().collect();
            // Scripts choose their suites by these.
            job.changed_files = plan.changed_files;
        }
        Ok(is_same)
    }

    /// The build's changed files, and the commits of its other checkouts.
    async fn read_mirrors(&mut self, coordinator: &Coordinator, build: &Build) -> Result<()> {
        if let (Some(repository), Some(commit)) = (&build.repository, build.commit.clone()) {
            let since = coordinator.store.read().await?.changes_since(build.id).await?;
            let mirror = coordinator.mirrors.get(repository);
            self.job.changed_files =
                mirror.read(move |history| history.changed_files(&commit, since.as_ref())).await?;
        }
        for extra in plan::extra_checkouts(&self.builder) {
            let commit = pin(coordinator, &extra).await?;
            self.job.pins.insert(extra, commit);
        }
        Ok(())
    }
}

/// The artifacts of the builders that it comes after.
async fn artifacts(
    coordinator: &Coordinator,
    config: &Config,
    builder: &Builder,
    build: &Build,
) -> Result<Vec<Upstream>> {
    let mut found = Vec::new();
    if !builder.after.is_empty() {
        let record = upstream::record(coordinator, config, builder, build).await?;
        for theirs in builder.after.iter().filter_map(|name| record.passed(name)) {
            let archive = coordinator.store.read().await?.archive(theirs.id).await?;
            found.extend(archive.map(|archive| Upstream {
                builder: theirs.builder.clone(),
                build: theirs.id,
                archive,
            }));
        }
    }
    Ok(found)
}

/// The commit that the checkout's ref named when its repository was last polled.
async fn pin(coordinator: &Coordinator, extra: &ExtraCheckout) -> Result<CommitHash> {
    let ExtraCheckout { repository, reference } = extra;
    let name = reference.clone();
    let found = coordinator
        .mirrors
        .get(repository)
        .read(move |history| history.resolve(name.as_deref()))
        .await?;
    let missing = || match reference {
        Some(reference) => {
            format!("the repository {repository} has no branch, tag or commit `{reference}`")
        }
        None => format!("the repository {repository} has no branch"),
    };
    Ok(found.with_context(missing)?.commit.hash)
}
