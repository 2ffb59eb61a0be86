//! A worker that speaks the real protocol, and runs nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use fastrand::Rng;
use futures_util::{SinkExt, StreamExt};
use parking_lot::Mutex;
use protocol::{BuildId, Capability, Facts, Frame, Hello, Status, ToCoordinator, ToWorker};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::{Interval, MissedTickBehavior, interval};
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::{WebSocketStream, client_async_with_config};

use crate::job::{Job, TICK, Truth};
use crate::site::TOKEN;

/// Each build that a worker was given, and what it came to once the coordinator had released it.
pub type Ledger = Arc<Mutex<BTreeMap<BuildId, Option<Truth>>>>;

pub struct Worker {
    number: u64,
    address: SocketAddr,
    ledger: Ledger,
    job: Option<Job>,
    ticks: Interval,
}

pub fn facts() -> Facts {
    let tools = ["cc", "ccache", "clang", "cmake", "git", "ld", "lld", "ninja", "python"];
    Facts {
        os: "linux".to_owned(),
        os_version: "Debian GNU/Linux 12".to_owned(),
        kernel: "6.1.0".to_owned(),
        arch: "x86_64".to_owned(),
        cpu: "A server processor with 64 cores".to_owned(),
        cpus: 64,
        memory: 256 << 30,
        tools: tools.into_iter().map(|tool| (tool.to_owned(), "19.1.7".to_owned())).collect(),
        ..Facts::default()
    }
}

impl Worker {
    pub fn new(number: u64, address: SocketAddr, ledger: Ledger) -> Self {
        // A real fleet's builds do not print in time.
        let mut ticks = every(TICK);
        ticks.reset_after(TICK.mul_f64(Rng::with_seed(number).f64()));
        Self { number, address, ledger, job: None, ticks }
    }

    /// It dials whenever `go` says so, which lets a whole fleet do it at once.
    pub async fn run(mut self, mut go: watch::Receiver<()>) -> Result<()> {
        loop {
            tokio::select! {
                told = go.changed() => {
                    told?;
                    let socket = self.dial().await.context("a worker cannot connect")?;
                    self.converse(socket).await?;
                    self.job.iter_mut().for_each(|job| job.resume(None));
                }
                _ = self.ticks.tick(), if self.job.is_some() => self.job.iter_mut().try_for_each(Job::tick)?,
            }
        }
    }

    async fn dial(&self) -> Result<WebSocketStream<TcpStream>> {
        let path = protocol::connect_path(&format!("worker-{}", self.number));
        let mut request = format!("ws://{}/{path}", self.address).into_client_request()?;
        request.headers_mut().insert("authorization", format!("Bearer {TOKEN}").parse()?);
        let stream = TcpStream::connect(self.address).await?;
        stream.set_nodelay(true)?;
        let config = WebSocketConfig::default().read_buffer_size(4 << 10);
        Ok(client_async_with_config(request, stream, Some(config)).await?.0)
    }

    /// Until the link is gone.
    async fn converse(&mut self, mut socket: WebSocketStream<TcpStream>) -> Result<()> {
        let (mut outgoing, mut heartbeats) = (vec![self.hello()], every(Duration::from_secs(3)));
        // A real fleet's hearts do not beat in time.
        heartbeats.reset_after(Duration::from_millis(3 * self.number));
        loop {
            outgoing.extend(self.job.iter_mut().flat_map(Job::unsent));
            let frames: Result<Vec<_>, _> = outgoing.drain(..).map(|it| it.encode()).collect();
            let messages = frames?.into_iter().map(|frame| match frame {
                Frame::Text(text) => Ok(Message::text(text)),
                Frame::Binary(bytes) => Ok(Message::Binary(bytes)),
            });
            if socket.send_all(&mut futures_util::stream::iter(messages)).await.is_err() {
                return Ok(());
            }
            tokio::select! {
                message = socket.next() => match message {
                    Some(Ok(Message::Text(text))) => self.obey(ToWorker::decode(Frame::Text(text.to_string()))?)?,
                    _ => return Ok(()),
                },
                _ = self.ticks.tick(), if self.job.is_some() => self.job.iter_mut().try_for_each(Job::tick)?,
                _ = heartbeats.tick() => {
                    outgoing.push(ToCoordinator::Heartbeat { builds: self.builds(), disk: 1 << 40 });
                }
            }
        }
    }

    fn obey(&mut self, message: ToWorker) -> Result<()> {
        match message {
            ToWorker::Start(plan) => {
                self.ledger.lock().insert(plan.build, None);
                self.job = Some(Job::new(plan));
            }
            ToWorker::Resume { held, .. } => {
                self.job.iter_mut().for_each(|job| job.resume(Some(held)));
            }
            ToWorker::Release { build } => {
                if let Some(job) = self.job.take_if(|job| job.id() == build) {
                    self.ledger.lock().insert(build, Some(job.truth));
                }
            }
            ToWorker::Goodbye { reason } => bail!("the coordinator hung up on a worker: {reason}"),
            _ => {}
        }
        Ok(())
    }

    fn hello(&self) -> ToCoordinator {
        ToCoordinator::Hello(Box::new(Hello {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            instance: self.number,
            capabilities: BTreeSet::from([Capability(Capability::SHELL.into())]),
            facts: facts(),
            builds: self.builds(),
            status: Status::default(),
        }))
    }

    fn builds(&self) -> Vec<BuildId> {
        self.job.iter().map(Job::id).collect()
    }
}

fn every(period: Duration) -> Interval {
    let mut ticks = interval(period);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
    ticks
}
