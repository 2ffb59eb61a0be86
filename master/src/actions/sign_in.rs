//! Signing in, through a forge or with a token, and signing out.
//!
//! A sign-in that is under way takes no memory of ours. Its `state` holds its time and where it leads, sealed with the
//! key in that browser's cookie, and the same key gives the PKCE verifier. So no flood can crowd out a real one.

use std::net::IpAddr;
use std::sync::Arc;

use anyhow::Context;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use domain::audit::{Action, Agent, Via};
use domain::config::Config;
use jiff::{SignedDuration, Timestamp};
use protocol::TokenHash;
use tokio::time::Instant;
use url::Url;

use super::Caller;
use crate::door::{BrowserKey, Purpose};
use crate::forge::{Forge, ForgeError, Handshake};
use crate::store::Holder;
use crate::{Coordinator, Error};

/// Below the dashboard's address. The forge sends the browser back to it.
const CALLBACK: &str = "sign-in/callback";
/// To find a password and a second factor.
const TIME_AT_THE_FORGE: SignedDuration = SignedDuration::from_mins(30);

impl Coordinator {
    /// Gives the key of a new session.
    pub async fn sign_in_with_token(&self, from: IpAddr, token: &str) -> Result<BrowserKey, Error> {
        self.count_attempt(from)?;
        self.open_session(Holder::Token(TokenHash::of(token.trim()))).await
    }

    /// The forge's page to send the browser to. `next` comes back from [`finish_sign_in`](Self::finish_sign_in).
    pub fn begin_sign_in(&self, browser: &BrowserKey, next: &str) -> Result<Url, Error> {
        let (config, state) = (self.config(), seal(browser, next, Timestamp::now()));
        let (forge, handshake) = self.handshake(&config, browser, &state)?;
        Ok(forge.consent_page(&handshake, &state))
    }

    /// Gives the key of a new session, and where the sign-in was to lead.
    pub async fn finish_sign_in(
        &self,
        from: IpAddr,
        browser: &BrowserKey,
        state: &str,
        code: &str,
    ) -> Result<(BrowserKey, String), Error> {
        let next = unseal(browser, state, Timestamp::now()).ok_or_else(|| {
            Error::Forbidden("This sign-in took too long, or began in another browser.".into())
        })?;
        self.count_attempt(from)?;
        let config = self.config();
        let (forge, handshake) = self.handshake(&config, browser, state)?;
        let user = forge.redeem(&handshake, code).await.map_err(|error| {
            tracing::warn!("a sign-in failed: {error}");
            match error {
                ForgeError::Refused(why) => {
                    Error::Unauthorized(format!("The forge refused the sign-in: {why}"))
                }
                ForgeError::Unavailable(_) | ForgeError::RateLimited(_) => Error::Unreachable(
                    "The forge could not be asked. The coordinator's log has the cause.".into(),
                ),
            }
        })?;
        let holder = Holder::Account { site: forge.site().into(), id: user.id, login: user.login };
        Ok((self.open_session(holder).await?, next))
    }

    pub async fn sign_out(&self, caller: &Caller, session: &BrowserKey) -> Result<(), Error> {
        let mut tx = self.store.write().await?;
        if let (true, Some(actor)) = (tx.end_session(session.hash()).await?, caller.actor()) {
            tx.audit(Agent { actor: actor.clone(), via: Via::Page }.did(Action::SignOut)).await?;
        }
        tx.commit().await?;
        self.door.sign_outs.send_replace(());
        Ok(())
    }

    async fn open_session(&self, holder: Holder) -> Result<BrowserKey, Error> {
        let config = self.config();
        let caller = self.caller_for(&config, &holder, Purpose::Act).await.unwrap_or_default();
        let Some(actor) = caller.actor().cloned() else {
            return Err(Error::Unauthorized("The token is unknown.".into()));
        };
        caller.check_reading(config.server.read)?;

        let key = BrowserKey::random()?;
        let end = Timestamp::now().checked_add(config.server.session_lifetime);
        let mut tx = self.store.write().await?;
        tx.add_session(key.hash(), &holder, end.unwrap_or(Timestamp::MAX)).await?;
        tx.audit(Agent { actor, via: Via::Page }.did(Action::SignIn)).await?;
        tx.commit().await?;
        Ok(key)
    }

    fn count_attempt(&self, from: IpAddr) -> Result<(), Error> {
        self.door.attempts.spend(from, Instant::now()).map_err(|wait| {
            let seconds = wait.as_secs() + 1;
            Error::TooOften(format!("There were too many sign-ins. Try again in {seconds} s."))
        })
    }

    fn handshake<'a>(
        &self,
        config: &'a Config,
        browser: &BrowserKey,
        state: &str,
    ) -> Result<(Arc<Forge>, Handshake<'a>), Error> {
        let client = config.server.sign_in.as_ref().ok_or_else(|| {
            Error::NotFound("The configuration has no `server.sign_in`. Use a token.".into())
        })?;
        let forge = self.forges.get(config, &client.repository).context("sign_in has no forge")?;
        let callback = self.url().join(CALLBACK).context("the dashboard has no address")?;
        let verifier = browser.derive(&format!("verifier {state}"));
        Ok((forge, Handshake { client, callback, verifier }))
    }
}

fn seal(browser: &BrowserKey, next: &str, now: Timestamp) -> String {
    let contents = format!("{}.{}", now.as_millisecond(), BASE64_URL_SAFE_NO_PAD.encode(next));
    format!("{contents}.{}", browser.derive(&format!("state {contents}")))
}

fn unseal(browser: &BrowserKey, state: &str, now: Timestamp) -> Option<String> {
    let (contents, seal) = state.rsplit_once('.')?;
    let (began, next) = contents.split_once('.')?;
    let age = now.duration_since(Timestamp::from_millisecond(began.parse().ok()?).ok()?);
    let next = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(next).ok()?).ok()?;
    (browser.derives(&format!("state {contents}"), seal) && age < TIME_AT_THE_FORGE).then_some(next)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_state_opens_only_unchanged_in_time_and_in_its_own_browser() {
        let [ours, theirs] = [(); 2].map(|()| BrowserKey::random().unwrap());
        let minute = |count: i64| Timestamp::from_second(count * 60).unwrap();
        let state = seal(&ours, "builds/7?a=b.c", minute(1));

        assert_eq!(unseal(&ours, &state, minute(30)).unwrap(), "builds/7?a=b.c");
        assert_eq!(unseal(&ours, &state, minute(31)), None);
        assert_eq!(unseal(&theirs, &state, minute(2)), None);
        assert_eq!(unseal(&ours, &state.replacen("60000", "90000", 1), minute(2)), None);
    }
}
