//! Pausing, resuming and cleaning workers.

use domain::audit::{Action, Deed};
use domain::name::WorkerName;
use serde::Deserialize;
use utoipa::ToSchema;

use super::Keeper;
use crate::store::{Pause, Tx};
use crate::{Coordinator, Error};

#[derive(Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PauseRequest {
    /// Shown to every reader, on one line.
    #[schema(max_length = 200)]
    pub reason: Option<String>,
}

impl PauseRequest {
    /// In characters.
    pub const LONGEST_REASON: usize = 200;

    fn checked_reason(self) -> Result<Option<String>, Error> {
        let (text, longest) = (self.reason.unwrap_or_default(), Self::LONGEST_REASON);
        if text.chars().count() > longest {
            return Err(Error::Invalid(format!("The reason is over {longest} characters.")));
        }
        let line = Vec::from_iter(text.split_whitespace()).join(" ");
        if line.contains(char::is_control) {
            return Err(Error::Invalid("The reason has a control character.".to_owned()));
        }
        Ok(Some(line).filter(|line| !line.is_empty()))
    }
}

impl Coordinator {
    /// Its running builds go on, and it gets no more until it is resumed.
    pub async fn pause_worker(&self, by: &Keeper, request: PauseRequest) -> Result<(), Error> {
        let pause = Pause { by: by.agent.actor.label(), reason: request.checked_reason()? };
        let deed = Deed { detail: pause.reason.clone(), ..by.agent.did(Action::Pause) };
        self.set_pause(by, Some(pause), deed).await
    }

    pub async fn resume_worker(&self, by: &Keeper) -> Result<(), Error> {
        self.set_pause(by, None, by.agent.did(Action::Resume)).await
    }

    /// Has it remove its workspaces before its next build, whenever it is next connected.
    pub async fn clean_worker(&self, by: &Keeper) -> Result<(), Error> {
        let name = self.worker_name(&by.worker)?;
        let mut tx = self.store.write().await?;
        // A pool's workspaces are its commands' business. All that we keep is what its last launches showed.
        let stands = self.config().workers.get(&name).is_some_and(|it| it.launch.is_none());
        tx.request_clean(&name, stands).await?;
        commit(tx, by, by.agent.did(Action::Clean)).await?;
        self.launches.start_afresh(|entry| *entry == name);
        self.wake.dispatch.raise();
        let seat = self.roster.seat(&name);
        seat.update(|presence| presence.clean_requested = stands);
        seat.wake.raise();
        Ok(())
    }

    async fn set_pause(&self, by: &Keeper, pause: Option<Pause>, deed: Deed) -> Result<(), Error> {
        let name = self.worker_name(&by.worker)?;
        let mut tx = self.store.write().await?;
        tx.pause(&name, pause.as_ref()).await?;
        commit(tx, by, deed).await?;
        self.roster.seat(&name).update(|presence| presence.pause = pause);
        self.launches.start_afresh(|entry| *entry == name);
        self.wake.dispatch.raise();
        Ok(())
    }

    fn worker_name(&self, name: &str) -> Result<WorkerName, Error> {
        self.config()
            .workers
            .get_key_value(name)
            .map(|(name, _)| name.clone())
            .ok_or_else(|| Error::no_worker(name))
    }
}

async fn commit(mut tx: Tx, by: &Keeper, deed: Deed) -> Result<(), Error> {
    let action = deed.action;
    tx.audit(deed.on(format!("workers/{}", by.worker))).await?;
    tx.commit().await?;
    tracing::info!(worker = %by.worker, "{} asked the worker {} to {action}", by.agent.actor, by.worker);
    Ok(())
}
