//! Finds out who sent a request, and what they may do now.

use std::sync::Arc;
use std::time::Duration;

use domain::access::{self, Actor, Rights};
use domain::audit::Via;
use domain::config::{Config, Readers};
use futures_util::future::join_all;
use jiff::Timestamp;
use protocol::TokenHash;

use super::proofs::{Caller, Identity};
use crate::door::{BrowserKey, Purpose};
use crate::fleet::Admitted;
use crate::store::Holder;
use crate::{Coordinator, Error};

/// How often a reader whose answer never ends is checked again.
const RECHECK: Duration = Duration::from_secs(60);

/// What a request shows to prove who sent it.
#[derive(Clone)]
pub enum Credential {
    None,
    Token(String),
    Session(BrowserKey),
}

impl Coordinator {
    pub async fn identify(
        &self,
        credential: &Credential,
        via: Via,
        purpose: Purpose,
    ) -> Result<Caller, Error> {
        let config = self.config();
        let nobody = |identity| Caller { identity, ..Caller::default() };
        let caller = match credential {
            Credential::None => nobody(Identity::Missing),
            Credential::Token(token) => {
                of_token(&config, TokenHash::of(token)).unwrap_or(nobody(Identity::UnknownToken))
            }
            Credential::Session(key) => {
                let holder = self.store.read().await?.session(key.hash(), Timestamp::now()).await?;
                let caller = match holder {
                    Some(holder) => self.caller_for(&config, &holder, purpose).await,
                    None => None,
                };
                caller.unwrap_or(nobody(Identity::EndedSession))
            }
        };
        Ok(Caller { via, ..caller })
    }

    /// Ends when the credential no longer lets anybody read, and so must a stream that was opened with it.
    pub async fn until_shut_out(self: Arc<Self>, credential: Credential) {
        let (mut config, mut sign_outs) = (self.watch_config(), self.door.sign_outs.subscribe());
        loop {
            let readers = self.config().server.read;
            if readers != Readers::Public {
                let caller = self.identify(&credential, Via::Page, Purpose::Read).await;
                if caller.and_then(|caller| caller.check_reading(readers)).is_err() {
                    return;
                }
            }
            tokio::select! {
                _ = config.changed() => {}
                _ = sign_outs.changed() => {}
                () = tokio::time::sleep(RECHECK) => {}
            }
        }
    }

    pub fn admit_worker(
        self: &Arc<Self>,
        name: &str,
        token: Option<&str>,
    ) -> Result<Admitted, Error> {
        let missing =
            || Error::Unauthorized("This needs the header `Authorization: Bearer TOKEN`.".into());
        let (config, token) = (self.config(), token.map(TokenHash::of).ok_or_else(missing)?);
        let Some((name, entry)) = config.workers.get_key_value(name) else {
            if let Some(launched) = self.launches.get(name).filter(|it| it.token == token) {
                let (coordinator, name) = (self.clone(), launched.entry.clone());
                return Ok(Admitted { coordinator, name, token, launched: Some(launched) });
            } else if config.entry_of(name).is_some() {
                return Err(Error::Unauthorized(format!(
                    "The launch of `{name}` is over, or this is not its one-time token."
                )));
            }
            return Err(Error::Unauthorized(format!(
                "The configuration has no entry for the worker `{name}`."
            )));
        };
        if entry.token != Some(token) {
            let refusal = format!(
                "The token is not the one in the configuration's entry for the worker `{name}`."
            );
            tracing::warn!("{refusal}");
            return Err(Error::Unauthorized(refusal));
        }
        Ok(Admitted { coordinator: self.clone(), name: name.clone(), token, launched: None })
    }

    /// Absent if the configuration does not have their token, or has people sign in elsewhere.
    pub(super) async fn caller_for(
        &self,
        config: &Config,
        holder: &Holder,
        purpose: Purpose,
    ) -> Option<Caller> {
        match holder {
            Holder::Token(hash) => of_token(config, *hash),
            Holder::Account { site, login, .. } => {
                let forge = self.forges.get(config, &config.server.sign_in.as_ref()?.repository)?;
                if forge.site().as_str() != site {
                    return None;
                }
                Some(self.of_login(config, login, purpose).await)
            }
        }
    }

    async fn of_login(&self, config: &Config, login: &str, purpose: Purpose) -> Caller {
        // An admin needs no answer from the forge, and so can work while it is down.
        let is_admin = Rights::of_login(config, login, Vec::new()).is_admin();
        let names = if is_admin { Vec::new() } else { access::on_sign_in_forge(config) };
        let (mut asked, mut questions) = (Vec::new(), Vec::new());
        for name in names {
            let Some(forge) = self.forges.get(config, name) else { continue };
            asked.push(name.clone());
            questions.push(self.door.writers.can_write(forge, login, purpose));
        }
        let answers = join_all(questions).await;
        let writes = asked.into_iter().zip(&answers).filter(|(_, answer)| **answer == Some(true));
        Caller {
            identity: Identity::Known(Actor::Login(login.to_owned())),
            rights: Rights::of_login(config, login, writes.map(|(name, _)| name).collect()),
            is_in_doubt: answers.contains(&None),
            ..Caller::default()
        }
    }
}

fn of_token(config: &Config, hash: TokenHash) -> Option<Caller> {
    let (name, token) = config.tokens.iter().find(|(_, token)| token.hash == hash)?;
    Some(Caller {
        identity: Identity::Known(Actor::Token(name.clone())),
        rights: Rights::of_role(token.role),
        ..Caller::default()
    })
}
