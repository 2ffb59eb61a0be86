//! One worker's connection.
//!
//! On any trouble it hangs up: the worker comes back, is told how much we hold, and sends the rest.

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use domain::config::Config;
use domain::name::WorkerName;
use futures_util::{Sink, SinkExt, Stream, StreamExt};
use protocol::{Facts, Frame, Hello, ToCoordinator, ToWorker, TokenHash, limits};
use tokio::time::{sleep, timeout};

use super::custody::Custody;
use super::health::Checkup;
use super::recording::Record;
use crate::Coordinator;
use crate::launches::Launched;
use crate::roster::{Presence, Seat, Seated};
use crate::store::Term;
use crate::store::{Db, Running};

const HELLO_WITHIN: Duration = Duration::from_secs(30);
const GOODBYE_WITHIN: Duration = Duration::from_secs(1);
/// A worker counts on our answers to its heartbeats to notice a stalled link.
const LONGEST_HEARTBEAT: Duration = Duration::from_secs(3);
/// Bytes in a message that we keep whole, as we do a worker's facts.
const LARGEST_KEPT: usize = 256 << 10;
/// Bytes in a message to a worker that could take so long as to look like a stall.
const LARGE: usize = 16 << 10;
/// Messages that share one trip to the disk and one transaction, if that many have already arrived.
const BATCH: usize = 32;

/// A worker that has proved its token.
pub struct Admitted {
    pub(crate) coordinator: Arc<Coordinator>,
    /// Its entry's.
    pub(crate) name: WorkerName,
    pub(crate) token: TokenHash,
    pub(crate) launched: Option<Arc<Launched>>,
}

struct Session<'a, S> {
    coordinator: &'a Coordinator,
    worker: &'a Admitted,
    seated: &'a Seated,
    sink: &'a mut S,
    term: Term,
    custody: Custody<'a>,
    checkup: Checkup<'a>,
    told_to_clean: bool,
}

impl Admitted {
    pub(super) fn own_name(&self) -> &WorkerName {
        self.launched.as_ref().map_or(&self.name, |launched| &launched.name)
    }

    /// Those that run on it, and not on its entry's other workers.
    pub(crate) async fn builds(&self, db: &mut Db) -> Result<Vec<Running>> {
        let mut builds = db.running_on(&self.name).await?;
        builds.retain(|build| build.launched.as_ref() == self.launched.as_ref().map(|it| &it.name));
        Ok(builds)
    }

    fn seat(&self) -> Arc<Seat> {
        let standing = || self.coordinator.roster.seat(&self.name);
        self.launched.as_ref().map_or_else(standing, |launched| launched.seat.clone())
    }

    async fn dismissed(&self) {
        match &self.launched {
            Some(launched) => launched.dismissed.cancelled().await,
            None => std::future::pending().await,
        }
    }

    /// Serves the worker until either side hangs up.
    pub async fn serve<S>(self, frames: impl Stream<Item = Result<Frame>>, mut sink: S)
    where
        S: Sink<Frame, Error = anyhow::Error> + Unpin,
    {
        let (coordinator, name) = (&*self.coordinator, self.own_name());
        let (_task, frames) = (coordinator.tasks.token(), pin!(frames));
        let hosted = coordinator.stopping.run_until_cancelled(self.host(frames, &mut sink));
        let Some(hosted) = hosted.await else { return };
        let problem = hosted.err().map(|error| format!("{error:#}"));
        self.seat().update(|presence| presence.problem.clone_from(&problem));
        // A retry that waited for this worker may now go back to the one that it avoided.
        coordinator.wake.dispatch.raise();

        match &problem {
            // Every worker keeps dialling, and the outage is in the log already.
            Some(_) if coordinator.check_database().is_err() => {}
            Some(reason) => {
                tracing::warn!(worker = %name, "hanging up on the worker {name}: {reason}")
            }
            None => tracing::info!(worker = %name, "the worker {name} disconnected"),
        }
        let part = async {
            if let Some(reason) = problem {
                sink.send(ToWorker::Goodbye { reason }.encode()?).await?;
            }
            sink.close().await
        };
        let _ = timeout(GOODBYE_WITHIN, part).await;
    }

    async fn host<S>(
        &self,
        mut frames: impl Stream<Item = Result<Frame>> + Unpin,
        sink: &mut S,
    ) -> Result<()>
    where
        S: Sink<Frame, Error = anyhow::Error> + Unpin,
    {
        let (coordinator, name, config) =
            (&*self.coordinator, self.own_name(), self.coordinator.config());
        let first = timeout(HELLO_WITHIN, frames.next()).await.context("it did not say hello")?;
        let Some(first) = first else { return Ok(()) };
        let ToCoordinator::Hello(hello) = decode(first?)? else {
            bail!("its first message was not a hello")
        };

        let term = coordinator.store.term();
        term.check()?;
        let seat = self.seat();
        let holder = seat.presence();
        let holder_lives = holder.online
            && holder.heard.is_some_and(|heard| heard.elapsed() < 2 * heartbeat(&config));
        ensure!(
            !holder_lives || holder.instance == hello.instance,
            "another program is already connected as {name}"
        );

        let seated = &seat.take().await;
        let health = config.workers.get(&self.name).and_then(|entry| entry.health.clone());
        let (custody, checkup) =
            (Custody::new(self, term.clone()), Checkup::new(&seated.seat, health));
        let mut session = Session {
            coordinator,
            worker: self,
            seated,
            sink,
            term,
            custody,
            checkup,
            told_to_clean: false,
        };
        session.greet(*hello).await?;
        session.converse(frames).await
    }
}

impl<S: Sink<Frame, Error = anyhow::Error> + Unpin> Session<'_, S> {
    async fn converse(mut self, frames: impl Stream<Item = Result<Frame>>) -> Result<()> {
        let worker = self.worker;
        let Seated { seat, evicted, .. } = self.seated;
        let mut batches = pin!(frames.ready_chunks(BATCH));
        let mut configs = self.coordinator.watch_config();
        loop {
            let config = configs.borrow_and_update().clone();
            let entry = config.workers.get(&worker.name);
            let entry =
                entry.filter(|it| it.token == Some(worker.token) || worker.launched.is_some());
            let entry = entry.context("its token is no longer in the configuration")?;
            self.checkup.set_command(entry.health.as_ref());
            let silent = seat.presence().heard.map_or(Duration::ZERO, |heard| heard.elapsed());
            tokio::select! {
                biased;
                () = evicted.cancelled() => bail!("another connection took its name"),
                away = self.term.ended() => return Err(away.into()),
                () = worker.dismissed() => return Ok(()),
                _ = configs.changed() => self.welcome().await?,
                () = seat.doubted.raised() => self.checkup.doubt(),
                () = seat.wake.raised() => self.reconcile(&[]).await?,
                check = self.checkup.next() => self.send([check]).await?,
                batch = batches.next() => match batch {
                    Some(batch) => self.receive(batch).await?,
                    None => return Ok(()),
                },
                () = sleep(config.server.worker_timeout.saturating_sub(silent)) => bail!("it went silent"),
            }
        }
    }

    async fn greet(&mut self, hello: Hello) -> Result<()> {
        let Hello { version, instance, capabilities, facts, builds, status } = hello;
        self.seated.seat.update(|presence| {
            (presence.heard, presence.version) = (Some(Instant::now()), Some(version))
        });
        tracing::info!(
            worker = %self.worker.own_name(),
            "the worker {} is online: {:?}, {:?}, {} CPUs",
            self.worker.own_name(),
            facts.os,
            facts.arch,
            facts.cpus
        );
        self.take_facts(facts).await?;
        self.welcome().await?;
        self.reconcile(&builds).await?;
        self.update(|presence| {
            (presence.capabilities, presence.status) = (capabilities, status);
            (presence.online, presence.instance, presence.problem) = (true, instance, None);
        });
        Ok(())
    }

    async fn welcome(&mut self) -> Result<()> {
        let heartbeat = heartbeat(&self.coordinator.config());
        self.send([ToWorker::Welcome { heartbeat }]).await
    }

    async fn reconcile(&mut self, journals: &[protocol::BuildId]) -> Result<()> {
        let mut messages = self.custody.reconcile(journals).await?;
        if self.seated.seat.presence().clean_requested
            && !std::mem::replace(&mut self.told_to_clean, true)
        {
            messages.push(ToWorker::Clean);
        }
        self.send(messages).await
    }

    async fn receive(&mut self, batch: Vec<Result<Frame>>) -> Result<()> {
        self.seated.seat.update(|presence| presence.heard = Some(Instant::now()));
        let mut records = Vec::new();
        // What came before a bad message still counts: it may be the end of a build, just ahead of a reset.
        let mut result = Ok(());
        for frame in batch {
            result = async { self.take(decode(frame?)?, &mut records).await }.await;
            if result.is_err() {
                break;
            }
        }
        if !records.is_empty() {
            let releases = self.custody.record(records, &mut self.checkup).await?;
            result = result.and(self.send(releases).await);
        }
        result
    }

    /// Sets events and output aside, to be written together, and answers all else.
    async fn take(
        &mut self,
        message: ToCoordinator,
        records: &mut Vec<(protocol::BuildId, Record)>,
    ) -> Result<()> {
        match message {
            ToCoordinator::Event { build, index, event } => {
                records.push((build, Record::Event(index, event)))
            }
            ToCoordinator::Output { build, index, chunk } => {
                records.push((build, Record::Chunk(index, chunk)))
            }
            ToCoordinator::Hello(_) => bail!("it said hello twice"),
            ToCoordinator::Heartbeat { builds, disk } => {
                self.seated.seat.update(|presence| {
                    presence.facts.iter_mut().for_each(|facts| Arc::make_mut(facts).disk = disk)
                });
                let releases = self.custody.compare(&builds).await?;
                self.send([ToWorker::Alive].into_iter().chain(releases)).await?;
            }
            ToCoordinator::Facts(facts) => self.take_facts(*facts).await?,
            ToCoordinator::Status(status) => self.update(|presence| presence.status = status),
            ToCoordinator::Declined { build } => self.custody.take_back(build).await?,
            ToCoordinator::Health { mut problem } => {
                problem.iter_mut().for_each(|it| it.truncate(it.floor_char_boundary(limits::TEXT)));
                self.checkup.answered(problem);
                self.coordinator.wake.dispatch.raise();
            }
            ToCoordinator::Cleaned => {
                let mut tx = self.coordinator.store.write_replayable().await?;
                tx.request_clean(&self.worker.name, false).await?;
                tx.commit().await?;
                self.told_to_clean = false;
                self.update(|presence| presence.clean_requested = false);
            }
        }
        Ok(())
    }

    async fn take_facts(&mut self, facts: Facts) -> Result<()> {
        let version = self.seated.seat.presence().version.clone().unwrap_or_default();
        let mut tx = self.coordinator.store.write_replayable().await?;
        let Admitted { name, launched, .. } = self.worker;
        match launched {
            Some(launched) => tx.put_launched_facts(name, &launched.name, &version, &facts).await?,
            None => tx.put_worker(name, &version, &facts).await?,
        }
        tx.commit().await?;
        let facts = Arc::new(facts);
        if launched.is_some() {
            self.coordinator.roster.seat(name).update(|entry| {
                (entry.version, entry.facts) = (Some(version), Some(facts.clone()));
            });
            self.coordinator.launches.facts_reported(name);
        }
        self.update(|presence| presence.facts = Some(facts));
        Ok(())
    }

    /// For a change that may let a build start.
    fn update(&self, change: impl FnOnce(&mut Presence)) {
        self.seated.seat.update(change);
        self.coordinator.wake.dispatch.raise();
    }

    async fn send(&mut self, messages: impl IntoIterator<Item = ToWorker>) -> Result<()> {
        let (mut frames, mut patience) =
            (Vec::new(), self.coordinator.config().server.worker_timeout);
        for message in messages {
            let frame = message.encode()?;
            if let Frame::Text(text) = &frame
                && text.len() > LARGE
            {
                frames.push(ToWorker::Coming { bytes: text.len() }.encode()?);
                patience += protocol::slow_transfer(text.len());
            }
            frames.push(frame);
        }
        let send = async {
            for frame in frames {
                self.sink.feed(frame).await?;
            }
            self.sink.flush().await
        };
        let sent = self.seated.evicted.run_until_cancelled(timeout(patience, send)).await;
        sent.context("another connection took its name")?.context("it stopped reading")?
    }
}

fn heartbeat(config: &Config) -> Duration {
    (config.server.worker_timeout / 5).min(LONGEST_HEARTBEAT)
}

fn decode(frame: Frame) -> Result<ToCoordinator> {
    let is_large = matches!(&frame, Frame::Text(text) if text.len() > LARGEST_KEPT);
    match ToCoordinator::decode(frame)? {
        ToCoordinator::Hello(_) | ToCoordinator::Facts(_) | ToCoordinator::Status(_)
            if is_large =>
        {
            bail!("what it says of itself is over {LARGEST_KEPT} bytes")
        }
        message => Ok(message),
    }
}
