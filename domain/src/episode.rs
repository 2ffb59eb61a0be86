//! When a worker's owners hear of its trouble. An episode lasts from the first notice until it is well again.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Episode {
    pub since: Timestamp,
    pub first: Trouble,
    /// Owners have heard of both kinds of trouble in this episode.
    pub both: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Trouble {
    Offline,
    Quarantined,
}

/// How a worker is now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Condition {
    /// It is paused, has never connected, awaits its health check, or may be cut off by our own outage.
    Unsure,
    /// For this long, not counting the time in which we could not have heard it.
    Silent(Duration),
    /// What its health check said.
    Sick(String),
    /// It is a pool, and this is how the last of several launches in a row failed.
    NotLaunching(String),
    /// For this long without a break.
    Well(Duration),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum News {
    Offline,
    Quarantined(String),
    NotLaunching(String),
    /// This ends the episode.
    Back,
}

/// What to tell now, and in which episode.
///
/// A worker is back only once it has stayed well for `timeout`, so one that flaps remains in one episode.
pub fn news(
    episode: Option<Episode>,
    condition: Condition,
    timeout: Duration,
    now: Timestamp,
) -> Option<(Episode, News)> {
    let (trouble, news) = match condition {
        Condition::Silent(long) if long >= timeout => (Trouble::Offline, News::Offline),
        Condition::Sick(output) => (Trouble::Quarantined, News::Quarantined(output)),
        Condition::NotLaunching(what) => (Trouble::Quarantined, News::NotLaunching(what)),
        Condition::Well(long) if long >= timeout => return Some((episode?, News::Back)),
        Condition::Silent(_) | Condition::Well(_) | Condition::Unsure => return None,
    };
    match episode {
        None => Some((Episode { since: now, first: trouble, both: false }, news)),
        Some(episode) if episode.both || episode.first == trouble => None,
        Some(episode) => Some((Episode { both: true, ..episode }, news)),
    }
}

#[cfg(test)]
mod tests {
    use super::Condition::{Sick, Silent, Unsure, Well};
    use super::*;

    const SHORT: Duration = Duration::from_secs(299);
    const LONG: Duration = Duration::from_secs(300);

    fn told(conditions: impl IntoIterator<Item = Condition>) -> Vec<News> {
        let mut episode = None;
        let next = |condition| {
            let (current, news) = news(episode, condition, LONG, Timestamp::UNIX_EPOCH)?;
            episode = (news != News::Back).then_some(current);
            Some(news)
        };
        conditions.into_iter().filter_map(next).collect()
    }

    #[test]
    fn a_worker_that_is_never_gone_for_long_is_no_news() {
        assert_eq!(told([Well(LONG), Silent(SHORT), Well(SHORT), Silent(SHORT), Unsure]), []);
    }

    #[test]
    fn each_trouble_is_told_once_until_the_worker_has_stayed_well() {
        let sick = || Sick("no GPU".to_owned());
        let flapping = [Silent(LONG), Well(SHORT), Silent(LONG), sick(), Well(SHORT), sick()];
        let then = [Silent(LONG), Well(LONG), Well(LONG), Silent(LONG)];
        let expected =
            [News::Offline, News::Quarantined("no GPU".to_owned()), News::Back, News::Offline];
        assert_eq!(told(flapping.into_iter().chain(then)), expected);
    }
}
