//! Who has write access, and how much of the forge's rate limit each person's comments may use.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use tokio::time::Instant;

use crate::forge::{Forge, ForgeError};
use crate::rate::{Allowance, Rate};

// Comments that we answer, each with a reaction and perhaps a question about its author.
const FROM_A_WRITER: Rate = Rate { burst: 60, every: Duration::from_secs(60) };
const FROM_A_STRANGER: Rate = Rate { burst: 20, every: Duration::from_secs(60) };
const FROM_ALL_STRANGERS: Rate = Rate { burst: 60, every: Duration::from_secs(30) };

#[derive(Default)]
pub struct Rights {
    /// Only for one pass, since access is given and taken at any time. `None` where the forge could not say.
    answers: HashMap<String, Option<bool>>,
    /// Who had write access when we last asked. This only chooses their rate.
    writers: HashSet<String>,
    by_login: HashMap<String, Allowance>,
    strangers: Allowance,
}

impl Rights {
    pub fn begin_pass(&mut self) {
        let now = Instant::now();
        self.answers.clear();
        self.by_login.retain(|_, allowance| !allowance.is_full(now));
    }

    /// `None` if it is worth asking again later.
    pub async fn can_write(&mut self, forge: &Forge, login: &str) -> Option<bool> {
        if let Some(&answer) = self.answers.get(login) {
            return answer;
        }
        let answer = match forge.can_write(login).await {
            Ok(can_write) => Some(can_write),
            Err(ForgeError::Refused(why)) => {
                tracing::warn!("{login:?} is taken to have no write access: {why}");
                Some(false)
            }
            Err(ForgeError::Unavailable(_) | ForgeError::RateLimited(_)) => None,
        };
        match answer {
            Some(true) => self.writers.insert(login.to_owned()),
            Some(false) => self.writers.remove(login),
            None => false,
        };
        self.answers.insert(login.to_owned(), answer);
        answer
    }

    /// Whether a comment of theirs is worth [`can_write`](Self::can_write) now.
    pub fn may_ask_about(&self, login: &str) -> bool {
        self.answers.contains_key(login)
            || self.writers.contains(login)
            || (!self.is_flooding(login) && self.strangers_have_room())
    }

    /// Whether they have had their own share.
    pub fn is_flooding(&self, login: &str) -> bool {
        let own = self.by_login.get(login);
        own.is_some_and(|own| !own.wait(self.rate(login), Instant::now()).is_zero())
    }

    /// Counts a comment of theirs, and tells whether it may have a reaction.
    pub fn spend(&mut self, login: &str) -> bool {
        if self.is_flooding(login) {
            return false;
        }
        let (now, rate) = (Instant::now(), self.rate(login));
        self.by_login.entry(login.to_owned()).or_default().spend(rate, now);
        self.writers.contains(login) || self.strangers.try_spend(FROM_ALL_STRANGERS, now)
    }

    fn rate(&self, login: &str) -> Rate {
        if self.writers.contains(login) { FROM_A_WRITER } else { FROM_A_STRANGER }
    }

    fn strangers_have_room(&self) -> bool {
        self.strangers.wait(FROM_ALL_STRANGERS, Instant::now()).is_zero()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strangers_share_a_bound_that_leaves_writers_theirs() {
        let mut rights = Rights { writers: ["maintainer".to_owned()].into(), ..Rights::default() };
        let mut answered =
            |logins: Vec<String>| logins.iter().filter(|it| rights.spend(it)).count();

        assert_eq!(answered(vec!["troll".to_owned(); 100]), 20);
        assert_eq!(answered((0..100).map(|number| format!("puppet-{number}")).collect()), 40);
        assert_eq!(answered(vec!["maintainer".to_owned(); 100]), 60);
        assert!(rights.may_ask_about("maintainer") && !rights.may_ask_about("newcomer"));
    }
}
