//! One try at sending a report.

use std::time::Duration;

use domain::config::Config;
use domain::pull::PullRequestNumber;
use domain::report::{self, Message};
use protocol::CommitHash;

use super::wait;
use crate::forge::{CommentId, Forge, ForgeError};
use crate::mail::SendError;
use crate::store::{Delivery, DueReport};
use crate::{Coordinator, chat, mail, outgoing};

/// A forge may not know yet which pull request a commit came from, so it is asked this many more times.
const LOOKUP_RETRIES: u32 = 3;
/// If we are killed while a comment is on its way, it may still appear until GitHub gives up on the request, after
/// 10 s. Only then does a list without it show that it was never posted.
const IN_FLIGHT: Duration = Duration::from_secs(12);

pub enum Failure {
    Unavailable(String),
    RateLimited(Duration),
    Refused(String),
    /// Our own.
    Store(anyhow::Error),
}

pub async fn send(
    coordinator: &Coordinator,
    config: &Config,
    due: &DueReport,
) -> Result<Delivery, Failure> {
    let destination = due.message.destination();
    let forge = destination.repository().and_then(|name| coordinator.forges.get(config, name));
    match (&due.message, forge, &config.server.mail, &config.server.chat) {
        (Message::Premerge { pull_request, body, is_news, .. }, Some(forge), ..) => {
            let comment = Commenting { coordinator, forge: &forge, due };
            return comment.premerge(*pull_request, body, *is_news).await;
        }
        (Message::Postmerge { commit, branch, .. }, Some(forge), ..) => {
            return Commenting { coordinator, forge: &forge, due }.postmerge(commit, branch).await;
        }
        (Message::Status { commit, status, .. }, Some(forge), ..) => {
            forge.put_status(commit, status).await?;
        }
        (Message::Reaction { comment, .. }, Some(forge), ..) => {
            forge.react(CommentId(*comment), due.message.body()).await?;
        }
        (Message::Mail { to, notice }, _, Some(mail), _) => mail::send(mail, to, notice).await?,
        (Message::Chat(notice), _, _, Some(chat)) => chat::send(chat, notice).await?,
        _ => {
            return Ok(Delivery::Local(
                outgoing::missing(config, &destination).unwrap_or_default(),
            ));
        }
    }
    Ok(Delivery::Sent(None))
}

struct Commenting<'a> {
    coordinator: &'a Coordinator,
    forge: &'a Forge,
    due: &'a DueReport,
}

impl Commenting<'_> {
    async fn premerge(
        &self,
        on: PullRequestNumber,
        body: &str,
        is_news: bool,
    ) -> Result<Delivery, Failure> {
        if is_news || self.due.comment.is_some() {
            return self.put(on, body).await;
        }
        // The news was overtaken before we knew it to be posted.
        Ok(match self.forge.update_comment(on, None, body).await? {
            Some(comment) => Delivery::Sent(Some(comment)),
            None => Delivery::Local("there is nothing new to tell".to_owned()),
        })
    }

    async fn postmerge(&self, commit: &CommitHash, branch: &str) -> Result<Delivery, Failure> {
        let store = &self.coordinator.store;
        let mut pull_request = self.due.pull_request;
        if pull_request.is_none() {
            pull_request = self.forge.pull_request_of(commit, branch).await?;
            let mut tx = store.write_replayable().await?;
            tx.record_lookup(self.due.id, pull_request).await?;
            tx.commit().await?;
        }
        let Some(on) = pull_request else { return Ok(missed(self.due.misses)) };
        let destination = self.due.message.destination();
        let bodies = store.read().await?.postmerge_bodies(&destination, on).await?;
        self.put(on, &report::join(&bodies)).await
    }

    async fn put(&self, on: PullRequestNumber, body: &str) -> Result<Delivery, Failure> {
        if let Some(comment) = self.forge.update_comment(on, self.due.comment, body).await? {
            return Ok(Delivery::Sent(Some(comment)));
        }
        self.forge.ready_to_write().await;
        let mut tx = self.coordinator.store.write_replayable().await?;
        tx.hold_report(self.due.id, wait::after(IN_FLIGHT)).await?;
        tx.commit().await?;
        Ok(Delivery::Sent(Some(self.forge.create_comment(on, body).await?)))
    }
}

fn missed(before: u32) -> Delivery {
    if before < LOOKUP_RETRIES {
        wait::later(before, "the forge knows of no pull request for this commit yet".into())
    } else {
        Delivery::Local("no pull request brought this commit in".into())
    }
}

impl From<ForgeError> for Failure {
    fn from(error: ForgeError) -> Self {
        match error {
            ForgeError::Unavailable(reason) => Self::Unavailable(reason),
            ForgeError::RateLimited(wait) => Self::RateLimited(wait),
            ForgeError::Refused(reason) => Self::Refused(reason),
        }
    }
}

impl From<SendError> for Failure {
    fn from(error: SendError) -> Self {
        match error {
            SendError::Unavailable(reason) => Self::Unavailable(reason),
            SendError::RateLimited(wait) => Self::RateLimited(wait),
            SendError::Refused(reason) => Self::Refused(reason),
        }
    }
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Self::Store(error)
    }
}
