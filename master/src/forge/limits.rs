//! Keeps one credential within its forge's rate limits, whichever loop or repository uses it.

use std::time::Duration;

use domain::config::{Credential, Forge};
use http::Method;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use super::ForgeError::{self, RateLimited};
use super::reply::Reply;

/// GitHub's advice for staying under its secondary rate limits.
const BETWEEN_WRITES: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Limits {
    silence: Mutex<Silence>,
    /// The requests allowed and those remaining, as the forge last said.
    quota: Mutex<(Option<u32>, Option<u32>)>,
    /// When the next write may start. The lock is held during a write, and reads never take it.
    next_write: tokio::sync::Mutex<Option<Instant>>,
}

#[derive(Default)]
struct Silence {
    until: Option<Instant>,
    /// Limits since the last request that showed them to be over.
    in_a_row: u32,
    hit_a_write: bool,
}

/// How a credential stands. Gitea tells of no quota.
pub struct Budget {
    pub allowed: Option<u32>,
    pub remaining: Option<u32>,
    /// Until a limit that was hit ends.
    pub wait: Duration,
}

/// An App has limits of its own for each account that it is installed on.
pub fn are_shared(one: &Forge, other: &Forge) -> bool {
    let owner = |forge: &Forge| forge.repo.split('/').next().map(str::to_lowercase);
    one.api_url == other.api_url
        && one.credential == other.credential
        && (matches!(one.credential, Credential::Token(_)) || owner(one) == owner(other))
}

impl Limits {
    /// Fails while a limit lasts: GitHub may ban a client that presses on.
    pub fn check(&self) -> Result<(), ForgeError> {
        self.wait().map_or(Ok(()), |left| Err(RateLimited(left)))
    }

    fn wait(&self) -> Option<Duration> {
        self.silence.lock().until.and_then(|it| it.checked_duration_since(Instant::now()))
    }

    pub fn budget(&self) -> Budget {
        let (allowed, remaining) = *self.quota.lock();
        Budget { allowed, remaining, wait: self.wait().unwrap_or_default() }
    }

    /// Fails if the reply announces a limit.
    pub fn learn(&self, reply: &Reply) -> Result<(), ForgeError> {
        let number = |header| reply.header(header)?.parse().ok();
        if let Some(remaining) = number("x-ratelimit-remaining") {
            *self.quota.lock() = (number("x-ratelimit-limit"), Some(remaining));
        }
        let (mut silence, is_write) = (self.silence.lock(), reply.method != Method::GET);
        if let Some(wait) = reply.rate_limit(silence.in_a_row, Timestamp::now()) {
            silence.until = silence.until.max(Some(Instant::now() + wait));
            silence.in_a_row = silence.in_a_row.saturating_add(1);
            silence.hit_a_write |= is_write;
            return Err(RateLimited(wait));
        }
        // Reads may work while writes are limited, so they say nothing of whether such a limit is over.
        if is_write || !silence.hit_a_write {
            (silence.in_a_row, silence.hit_a_write) = (0, false);
        }
        Ok(())
    }

    pub async fn ready_to_write(&self) {
        drop(self.turn().await);
    }

    /// Runs one write at a time, each a pause after the last.
    pub async fn paced<T>(&self, write: impl Future<Output = T>) -> T {
        let mut next_write = self.turn().await;
        let written = write.await;
        *next_write = Some(Instant::now() + BETWEEN_WRITES);
        written
    }

    async fn turn(&self) -> tokio::sync::MutexGuard<'_, Option<Instant>> {
        let next_write = self.next_write.lock().await;
        if let Some(time) = *next_write {
            sleep_until(time).await;
        }
        next_write
    }
}
