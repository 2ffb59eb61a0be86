//! Starting, retrying and cancelling builds.

use domain::audit::Action;
use domain::build::{Cause, State};
use domain::config::{Builder, Config};
use domain::name::{BuilderName, RepositoryName, WorkerName};
use protocol::BuildId;
use serde::Deserialize;
use utoipa::ToSchema;

use super::Operator;
use crate::git::Resolved;
use crate::store::{Db, NewBuild};
use crate::{Coordinator, Error, heads, queue};

#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct BuildRequest {
    pub builder: String,
    /// A branch, a tag or a commit, looked up afresh. Absent or blank means the default branch's head as last polled.
    #[serde(rename = "ref")]
    pub reference: Option<String>,
    #[serde(default)]
    pub clean: bool,
    pub worker: Option<String>,
}

impl Coordinator {
    /// Queues a build, which is never batched with another.
    pub async fn start_build(
        &self,
        by: &Operator,
        request: BuildRequest,
    ) -> Result<BuildId, Error> {
        let config = self.config();
        let builder = config
            .builders
            .get(request.builder.as_str())
            .ok_or_else(|| Error::no_builder(&request.builder))?;
        by.check(builder.repository.as_ref())?;
        let requested_worker =
            given(request.worker).map(|name| worker_for(&config, builder, &name)).transpose()?;
        let resolved = match (&builder.repository, given(request.reference)) {
            (Some(repository), reference) => {
                Some((repository, self.resolve(repository, reference).await?))
            }
            (None, None) => None,
            (None, Some(_)) => {
                return Err(Error::Invalid(format!(
                    "The builder `{}` has no repository, so it takes no ref.",
                    builder.name
                )));
            }
        };
        let mut landed = true;
        if let Some((repository, resolved)) = &resolved {
            let (mirror, commit) = (self.mirrors.get(repository), resolved.commit.hash.clone());
            landed = mirror.read(move |history| history.has_landed(&commit)).await?;
        }
        let commit = resolved.as_ref().map(|(_, resolved)| &resolved.commit.hash);
        let branch = resolved.as_ref().and_then(|(_, resolved)| resolved.branch.clone());
        let build = NewBuild {
            branch: branch.filter(|_| landed),
            landed,
            requested_worker,
            clean: request.clean,
            ..NewBuild::new(builder, commit, Cause::Manual)
        };

        let mut tx = self.store.write().await?;
        check_room(&mut tx, &config, &builder.name).await?;
        if let Some((repository, resolved)) = &resolved {
            tx.add_commit(repository, &resolved.commit).await?;
        }
        let id = queue::request(&mut tx, &config, builder, &build).await?;
        tx.audit(by.agent.did(Action::Start).on(format!("builds/{id}")).with(&builder.name))
            .await?;
        tx.commit().await?;
        self.wake.dispatch.raise();
        tracing::info!(build = id.0, builder = %builder.name, "{by} queued {}", builder.name);
        Ok(id)
    }

    /// Queues a finished build's source again, as a new build.
    pub async fn retry_build(&self, by: &Operator, id: BuildId) -> Result<BuildId, Error> {
        let config = self.config();
        let mut tx = self.store.write().await?;
        let build = tx.build(id).await?.ok_or_else(|| Error::no_build(id))?;
        by.check(build.repository.as_ref())?;
        if let Some(origin) = build.probe_of {
            return Err(Error::Conflict(format!("Build {id} is a probe. Retry build {origin}.")));
        }
        if build.state != State::Finished {
            return Err(Error::Conflict(format!("Build {id} is still {}.", build.state)));
        }
        let builder = config
            .builders
            .get(&build.builder)
            .filter(|builder| builder.repository == build.repository);
        let gone = || {
            Error::Conflict(format!(
                "The builder `{}` was removed, or tests another repository.",
                build.builder
            ))
        };
        let builder = builder.ok_or_else(gone)?;
        check_room(&mut tx, &config, &builder.name).await?;
        let retry = match build.head {
            Some(head) => {
                let head = tx.head(head).await?;
                if !head.conflicts.is_empty() {
                    return Err(Error::Conflict(format!(
                        "Build {id} conflicts with its base. Comment `/buildwright retry` to try a later one."
                    )));
                }
                heads::requeue_as(&mut tx, &config, &head, builder, &build, None).await?
            }
            None => {
                let again = queue::again(&mut tx, builder, &build).await?;
                queue::request(&mut tx, &config, builder, &again).await?
            }
        };
        let deed = by.agent.did(Action::Retry).on(format!("builds/{id}"));
        tx.audit(deed.with(format!("{}, as build {retry}", builder.name))).await?;
        tx.commit().await?;
        self.wake.dispatch.raise();
        self.wake.triage.raise();
        tracing::info!(build = retry.0, builder = %builder.name, "{by} retried build {id}");
        Ok(retry)
    }

    /// A queued build ends at once, and a running one when its worker has stopped it.
    pub async fn cancel_build(&self, by: &Operator, id: BuildId) -> Result<(), Error> {
        let reason = format!("Cancelled by {by}.");
        let mut tx = self.store.write().await?;
        let build = tx.build(id).await?.ok_or_else(|| Error::no_build(id))?;
        by.check(build.repository.as_ref())?;
        if build.state == State::Finished {
            return Err(Error::Conflict(format!("Build {id} has already finished.")));
        }
        queue::cancel(&mut tx, &build, &reason).await?;
        let deed = by.agent.did(Action::Cancel).on(format!("builds/{id}"));
        tx.audit(deed.with(&build.builder)).await?;
        tx.commit().await?;
        queue::announce(self).await?;
        tracing::info!(build = id.0, builder = %build.builder, "{by} cancelled it");
        Ok(())
    }

    async fn resolve(
        &self,
        repository: &RepositoryName,
        name: Option<String>,
    ) -> Result<Resolved, Error> {
        let mirror = self.mirrors.get(repository);
        if name.is_some() || !mirror.condition().fetched {
            let fetched = self.fetch(repository).await;
            fetched.map_err(|error| {
                Error::Unreachable(format!("Cannot fetch the repository `{repository}`: {error:#}"))
            })?;
        }
        let missing = Error::NotFound(match &name {
            Some(name) => {
                format!("The repository `{repository}` has no branch, tag or commit `{name}`.")
            }
            None => format!("The repository `{repository}` has no branch yet."),
        });
        mirror.read(move |history| history.resolve(name.as_deref())).await?.ok_or(missing)
    }
}

/// An empty field of a form, or an unset variable in a script, counts as left out.
fn given(text: Option<String>) -> Option<String> {
    text.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
}

fn worker_for(config: &Config, builder: &Builder, name: &str) -> Result<WorkerName, Error> {
    match config.entry_of(name) {
        None => Err(Error::no_worker(name)),
        Some((name, entry)) if entry.accepts(&builder.name) => Ok(name.clone()),
        Some(_) => Err(Error::Invalid(format!(
            "The worker `{name}` does not accept the builder `{}`.",
            builder.name
        ))),
    }
}

async fn check_room(db: &mut Db, config: &Config, builder: &BuilderName) -> Result<(), Error> {
    queue::is_full(db, config, builder).await?.map_or(Ok(()), |full| Err(Error::QueueFull(full)))
}
