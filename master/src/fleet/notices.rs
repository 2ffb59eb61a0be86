//! Tells a worker's owners and the chat when it is offline or quarantined, and when it is back.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use domain::config::{Config, Worker};
use domain::episode::{self, Condition, Episode, News};
use domain::name::WorkerName;
use domain::report::{self, Links, Message};
use domain::silence::is_outage;
use jiff::Timestamp;
use tokio::sync::Mutex;

use super::silence::LONGEST_OUTAGE;
use crate::launches::Fortune;
use crate::roster::{Health, Presence};
use crate::signal::Signal;
use crate::{Coordinator, outgoing};

/// A look touches the store only when there is news.
const BETWEEN_LOOKS: Duration = Duration::from_secs(1);

struct Watch {
    /// A copy of what the store holds, once it is read.
    episodes: Option<HashMap<WorkerName, Episode>>,
    clocks: HashMap<WorkerName, Clocks>,
    last_look: Instant,
}

/// Both start when we do, so the time in which we were down counts for nothing.
struct Clocks {
    /// When its silence was last nobody's business, or our own fault.
    excused: Instant,
    unwell: Instant,
}

pub async fn run(coordinator: Arc<Coordinator>) {
    let watch = Watch { episodes: None, clocks: HashMap::new(), last_look: Instant::now() };
    let watch = Mutex::new(watch);
    let look = || async {
        let mut watch = watch.lock().await;
        // A commit that seemed to fail may have gone through.
        watch.look(&coordinator).await.inspect_err(|_| watch.episodes = None)
    };
    let pulse = coordinator.metrics.pulse("notices");
    Signal::default().drive(pulse, look).await;
}

impl Watch {
    async fn look(&mut self, coordinator: &Coordinator) -> Result<Duration> {
        let (config, roster) = (coordinator.config(), &coordinator.roster);
        let timeout = config.server.worker_timeout;
        let episodes = match &mut self.episodes {
            Some(episodes) => episodes,
            unread => unread.insert(coordinator.store.read().await?.episodes().await?),
        };
        let silence = |presence: &Presence| presence.heard.unwrap_or(roster.started()).elapsed();
        let seen: Vec<_> = (config.workers.iter())
            .map(|(name, entry)| (name, entry, roster.seat(name).presence()))
            .filter(|(_, entry, presence)| entry.launch.is_some() || presence.version.is_some())
            .collect();
        // Those that were away before we started are no sign of an outage now.
        let expected = seen.iter().filter(|(_, entry, _)| entry.launch.is_none());
        let expected = expected.filter(|(name, _, presence)| {
            presence.heard.is_some() || (presence.pause.is_none() && !episodes.contains_key(*name))
        });
        let silences: Vec<_> = expected.map(|(.., presence)| silence(presence)).collect();
        let overslept =
            std::mem::replace(&mut self.last_look, Instant::now()).elapsed() > timeout * 3 / 4;

        for (name, entry, presence) in seen {
            let (silent, now) = (silence(&presence), Instant::now());
            let is_away = !presence.online || silent > timeout / 2;
            let is_ours = overslept
                || (is_away
                    && silent < LONGEST_OUTAGE
                    && is_outage(silent, &silences, timeout / 2));
            let clocks =
                self.clocks.entry(name.clone()).or_insert(Clocks { excused: now, unwell: now });
            let condition = match entry.launch {
                Some(_) => clocks.read_pool(coordinator.launches.fortune(name)),
                None => clocks.read(&presence, is_away.then_some(silent), is_ours),
            };
            let known = episodes.get(name).copied();
            if let Some((episode, news)) =
                episode::news(known, condition, timeout, Timestamp::now())
            {
                match tell(coordinator, &config, (name, entry), episode, &news).await? {
                    Some(episode) => episodes.insert(name.clone(), episode),
                    None => episodes.remove(name),
                };
            }
        }
        Ok(BETWEEN_LOOKS.min(timeout / 4))
    }
}

impl Clocks {
    /// A pool that has no worker is not away.
    fn read_pool(&mut self, fortune: Fortune) -> Condition {
        let condition = match fortune.failures {
            None if fortune.has_recent_facts() => return Condition::Well(self.unwell.elapsed()),
            Some(failures) if failures.persist() => Condition::NotLaunching(failures.what),
            None | Some(_) => Condition::Unsure,
        };
        self.unwell = Instant::now();
        condition
    }

    /// `away` is how long it has been silent, if it is not here now.
    fn read(&mut self, presence: &Presence, away: Option<Duration>, is_ours: bool) -> Condition {
        let condition = match (away, &presence.health) {
            _ if is_ours || presence.pause.is_some() => {
                self.excused = Instant::now();
                Condition::Unsure
            }
            (Some(silent), _) => Condition::Silent(silent.min(self.excused.elapsed())),
            (None, Health::Sick(output)) => Condition::Sick(output.clone()),
            (None, Health::InDoubt) => Condition::Unsure,
            (None, Health::Well) => return Condition::Well(self.unwell.elapsed()),
        };
        self.unwell = Instant::now();
        condition
    }
}

/// Stores the notices with the episode, so a restart neither loses nor repeats one. Gives the episode if it goes on.
async fn tell(
    coordinator: &Coordinator,
    config: &Config,
    (name, entry): (&WorkerName, &Worker),
    episode: Episode,
    news: &News,
) -> Result<Option<Episode>> {
    let links = Links { dashboard: &coordinator.url(), forge: None };
    let notice = report::worker_notice(&links, name, &episode, news, config.server.worker_timeout);
    let open = (*news != News::Back).then_some(episode);

    let mut tx = coordinator.store.write().await?;
    outgoing::mail(&mut tx, config, Vec::from_iter(report::addresses(&entry.owners)), &notice)
        .await?;
    outgoing::post(&mut tx, config, &Message::Chat(notice)).await?;
    tx.set_episode(name, open).await?;
    tx.commit().await?;
    coordinator.wake.outbox.raise();
    Ok(open)
}
