//! Polls each repository's git server and its forge, each at its own pace, so that a slow one holds up no other.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use domain::config::Config;
use domain::name::RepositoryName;
use domain::trigger;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};

use super::pace::{Backoff, Pace};
use super::pulls::{Memory, Pulls};
use super::refs::Refs;
use super::{listing, merge_queue, moved_bases};
use crate::Coordinator;
use crate::metrics::{Metrics, Polled};
use crate::signal::Signal;

/// How long the first fetch waits for the first list of pull requests.
const FIRST_LIST: Duration = Duration::from_secs(5);

/// Returns only if a repository's task has died.
pub async fn run(coordinator: Arc<Coordinator>) {
    let (mut configs, mut watched, mut tasks) =
        (coordinator.watch_config(), HashSet::new(), JoinSet::new());
    loop {
        for name in configs.borrow_and_update().repositories.keys() {
            if watched.insert(name.clone()) {
                let listed = Arc::new(Signal::default());
                let git = watch_git(coordinator.clone(), name.clone(), listed.clone());
                let forge = watch_forge(coordinator.clone(), name.clone(), listed);
                tasks.spawn(coordinator.tasks.track_future(git));
                tasks.spawn(coordinator.tasks.track_future(forge));
            }
        }
        tokio::select! {
            _ = configs.changed() => {}
            Some(_) = tasks.join_next() => return,
        }
    }
}

async fn watch_git(coordinator: Arc<Coordinator>, name: RepositoryName, listed: Arc<Signal>) {
    // Whoever sees the first build, and then opens a pull request, must not have it taken for backlog.
    let _ = timeout(FIRST_LIST, listed.raised()).await;
    let hints = coordinator.wake.polls.of(&name);
    let mut rounds = Rounds::new(&coordinator, &name, Polled::Git);
    loop {
        rounds.config().await;
        let began = Instant::now();
        rounds.note(poll_git(&coordinator, &name).await);
        tracing::debug!(repository = %name, "polled {name} in {:.0?}", began.elapsed());
        rounds.rest(&hints.git, None).await;
    }
}

async fn poll_git(coordinator: &Coordinator, name: &RepositoryName) -> Result<()> {
    let fetched = coordinator.fetch(name).await;
    // Builds may have waited for this repository's first fetch.
    coordinator.wake.dispatch.raise();
    fetched?;

    // The builders may have changed during a long fetch.
    let (config, mirror) = (&*coordinator.config(), &*coordinator.mirrors.get(name));
    let refs = Refs { coordinator, config, repository: name, mirror };
    refs.take_branches().await?;
    refs.take_tags().await?;
    moved_bases::mark_moved_bases(&refs).await?;
    merge_queue::take(&refs).await
}

async fn watch_forge(coordinator: Arc<Coordinator>, name: RepositoryName, listed: Arc<Signal>) {
    let (coordinator, repository) = (&*coordinator, &name);
    let hints = coordinator.wake.polls.of(repository);
    let mut rounds = Rounds::new(coordinator, repository, Polled::Forge);
    let (mut memory, mut backoff) = (Memory::default(), None);
    loop {
        let config = &*rounds.config().await;
        let forge = coordinator.forges.get(config, repository);
        let Some(forge) = forge.filter(|_| trigger::watches_pull_requests(config, repository))
        else {
            listed.raise();
            rounds.note(listing::forget(coordinator, repository).await);
            rounds.rest(&hints.forge, None).await;
            continue;
        };
        let read = listing::read(coordinator, repository, &forge).await;
        listed.raise();
        // What is on record needs no forge.
        let taken = Pulls::new(coordinator, config, repository, &forge, &mut memory).take().await;
        let is_done = read.is_ok() && matches!(taken, Ok(true));
        backoff = (!is_done).then(|| Backoff::after(backoff, Instant::now()));
        rounds.note(read.and(taken.map(drop)));
        let retries = backoff.map(|backoff| backoff.until).into_iter().chain(memory.next_try());
        rounds.rest(&hints.forge, retries.min()).await;
    }
}

/// What the two loops do between polls.
struct Rounds<'a> {
    repository: &'a RepositoryName,
    what: Polled,
    metrics: &'a Metrics,
    configs: tokio::sync::watch::Receiver<Arc<Config>>,
    interval: Duration,
    pace: Pace,
    problem: Option<String>,
}

impl<'a> Rounds<'a> {
    fn new(coordinator: &'a Coordinator, repository: &'a RepositoryName, what: Polled) -> Self {
        let (configs, pace) = (coordinator.watch_config(), Pace::default());
        let metrics = &coordinator.metrics;
        Self { repository, what, metrics, configs, interval: Duration::ZERO, pace, problem: None }
    }

    /// Waits for as long as the repository is out of the configuration.
    async fn config(&mut self) -> Arc<Config> {
        loop {
            let config = self.configs.borrow_and_update().clone();
            if let Some(repository) = config.repositories.get(self.repository) {
                self.interval = repository.poll;
                return config;
            }
            let _ = self.configs.changed().await;
        }
    }

    /// Logs a problem once, however long it lasts.
    fn note(&mut self, polled: Result<()>) {
        self.metrics.polled(self.repository, self.what, polled.is_ok());
        let (repository, problem) = (self.repository, polled.err().map(|it| format!("{it:#}")));
        let subject = match self.what {
            Polled::Git => "the repository",
            Polled::Forge => "the pull requests of",
        };
        match &problem {
            _ if problem == self.problem => {}
            Some(problem) => {
                tracing::error!(%repository, "cannot poll {subject} {repository}: {problem}")
            }
            None => tracing::info!(%repository, "{subject} {repository} can be polled again"),
        }
        self.problem = problem;
    }

    /// Until the next poll or `retry` is due, a webhook comes, or the configuration is reloaded.
    async fn rest(&mut self, hint: &Signal, retry: Option<Instant>) {
        let until_retry = retry.map_or(Duration::MAX, |at| at.duration_since(Instant::now()));
        tokio::select! {
            () = self.pace.rest(hint, self.interval.min(until_retry)) => {}
            _ = self.configs.changed() => {}
        }
    }
}
