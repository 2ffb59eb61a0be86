//! Whether those who are signed in have write access, asked without using up the forge's rate limit.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use crate::forge::Forge;
use crate::rate::{Allowance, Rate};

/// Questions about people who were not writers when we last heard.
const ABOUT_STRANGERS: Rate = Rate { burst: 200, every: Duration::from_secs(3) };
const PATIENCE: Duration = Duration::from_secs(10);
/// How long an answer serves for reading.
const FRESH: Duration = Duration::from_secs(5 * 60);
/// And how long while the forge gives no new one, so that a short outage does not close the dashboard.
const STALE: Duration = Duration::from_secs(60 * 60);
/// After a no, or no answer.
const REST: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Read,
    /// No remembered yes will do.
    Act,
}

#[derive(Default)]
pub struct Writers {
    /// By repository's address and login.
    known: Mutex<HashMap<(String, String), Shared>>,
    strangers: Mutex<Allowance>,
}

/// Locked while we ask, so that requests share a question.
type Shared = Arc<tokio::sync::Mutex<Known>>;

#[derive(Default)]
struct Known {
    asked_at: Option<Instant>,
    /// The last answer, and when its question was asked.
    answer: Option<(bool, Instant)>,
}

impl Writers {
    /// `None` if the forge does not say.
    pub async fn can_write(
        &self,
        forge: Arc<Forge>,
        login: &str,
        purpose: Purpose,
    ) -> Option<bool> {
        let mut known = self.entry(&forge, login).lock_owned().await;
        let now = Instant::now();
        if !known.is_due(purpose, now) {
            return known.can_write(purpose, now);
        }
        known.asked_at = Some(now);
        if !known.was_writer() && !self.strangers.lock().try_spend(ABOUT_STRANGERS, now) {
            return known.can_write(purpose, now);
        }
        // In a task of its own, so that the answer is kept even if the browser has gone.
        let login = login.to_owned();
        let ask = tokio::spawn(async move {
            match timeout(PATIENCE, forge.can_write(&login)).await {
                Ok(Ok(can_write)) => known.answer = Some((can_write, now)),
                Ok(Err(error)) => tracing::warn!("cannot ask whether {login:?} can write: {error}"),
                Err(_) => tracing::warn!("the forge is slow to say whether {login:?} can write"),
            }
            known.can_write(purpose, now)
        });
        ask.await.ok().flatten()
    }

    fn entry(&self, forge: &Forge, login: &str) -> Shared {
        let (key, mut all) = ((forge.address(), login.to_lowercase()), self.known.lock());
        if !all.contains_key(&key) {
            let is_old = |known: &Known| known.asked_at.is_some_and(|at| at.elapsed() > STALE);
            all.retain(|_, known| !known.try_lock().is_ok_and(|known| is_old(&known)));
        }
        all.entry(key).or_default().clone()
    }
}

impl Known {
    fn was_writer(&self) -> bool {
        matches!(self.answer, Some((true, _)))
    }

    /// Whether the last question was answered.
    fn is_current(&self) -> bool {
        self.answer.is_some_and(|(_, at)| Some(at) == self.asked_at)
    }

    fn is_due(&self, purpose: Purpose, now: Instant) -> bool {
        let rest = match purpose {
            Purpose::Act if self.was_writer() => Duration::ZERO,
            Purpose::Read if self.is_current() => FRESH,
            Purpose::Act | Purpose::Read => REST,
        };
        self.asked_at.is_none_or(|at| now - at >= rest)
    }

    fn can_write(&self, purpose: Purpose, now: Instant) -> Option<bool> {
        let (can_write, at) = self.answer?;
        (self.is_current() || (purpose == Purpose::Read && now - at < STALE)).then_some(can_write)
    }
}

#[cfg(test)]
mod tests {
    use super::Purpose::{Act, Read};
    use super::*;

    #[test]
    fn a_remembered_yes_serves_for_reading_and_never_for_an_action() {
        let start = Instant::now();
        let after = |minutes| start + Duration::from_mins(minutes);
        let mut writer = Known { asked_at: Some(start), answer: Some((true, start)) };
        assert!(writer.is_due(Act, start) && !writer.is_due(Read, after(4)));
        assert!(writer.is_due(Read, after(5)));

        // The forge has stopped answering.
        writer.asked_at = Some(after(5));
        assert_eq!(writer.can_write(Act, after(5)), None);
        assert_eq!(writer.can_write(Read, after(59)), Some(true));
        assert_eq!(writer.can_write(Read, after(60)), None);

        let stranger = Known { asked_at: Some(start), answer: Some((false, start)) };
        assert!(!stranger.is_due(Act, start) && stranger.is_due(Act, after(1)));
    }
}
