//! How the loops hand reports to the outbox.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use domain::config::Config;
use domain::report::{Destination, Message, Notice};
use jiff::Timestamp;
use parking_lot::Mutex;

use crate::store::Tx;

/// Stores a report, in the place of any earlier one with its address. Raise `wake.outbox` after the commit.
pub async fn post(tx: &mut Tx, config: &Config, message: &Message) -> Result<()> {
    let destination = message.destination();
    let nowhere = missing(config, &destination);
    let is_wanted = match message {
        Message::Mail { .. } | Message::Chat(_) => nowhere.is_none(),
        Message::Premerge { is_news: false, .. } => tx.has_report(message).await?,
        Message::Premerge { .. }
        | Message::Postmerge { .. }
        | Message::Status { .. }
        | Message::Reaction { .. } => true,
    };
    if is_wanted {
        tx.put_report(message, nowhere.as_deref(), Timestamp::now()).await?;
    }
    Ok(())
}

/// Stores one mail for each address.
pub async fn mail<'a>(
    tx: &mut Tx,
    config: &Config,
    addresses: impl IntoIterator<Item = &'a str>,
    notice: &Notice,
) -> Result<()> {
    for to in BTreeSet::from_iter(addresses) {
        post(tx, config, &Message::Mail { to: to.to_owned(), notice: notice.clone() }).await?;
    }
    Ok(())
}

/// Why nothing can be sent there, if that is so.
pub fn missing(config: &Config, destination: &Destination) -> Option<String> {
    match destination {
        Destination::Forge(name) => {
            config.forge_of(name).is_none().then(|| format!("the repository {name} has no forge"))
        }
        Destination::Mail => {
            config.server.mail.is_none().then(|| "`server.mail` is not set".into())
        }
        Destination::Chat => {
            config.server.chat.is_none().then(|| "`server.chat` is not set".into())
        }
    }
}

/// What last went wrong at each destination that has not worked since. It is why its untried reports wait.
#[derive(Default)]
pub struct Holdups(Mutex<HashMap<Destination, String>>);

impl Holdups {
    pub fn get(&self, destination: &Destination) -> Option<String> {
        self.0.lock().get(destination).cloned()
    }

    pub fn set(&self, destination: &Destination, reason: Option<&str>) {
        match reason {
            Some(reason) => self.0.lock().insert(destination.clone(), reason.to_owned()),
            None => self.0.lock().remove(destination),
        };
    }
}
