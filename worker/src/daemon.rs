//! Keeps a worker connected for as long as it runs.

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use protocol::{BuildId, Capability, Facts, Hello, ONE_TIME_TOKEN, Unavailable};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};
use url::Url;

use crate::builds::Builds;
use crate::files::{Lock, blocking};
use crate::home::Home;
use crate::link::{self, Backoff, Dialer, Refusal};
use crate::policy::{Policy, Wrapper};
use crate::steward::Steward;
use crate::transfer::Client;
use crate::{checkout, execute};

/// A pool of one may give each of its workers the same folder, and launches the next as soon as a build has ended.
const FOR_THE_LAST_TO_EXIT: Duration = Duration::from_secs(15);

static INSTANCE: LazyLock<u64> = LazyLock::new(|| getrandom::u64().unwrap_or_default());

/// A worker. It has no `Debug`, which would print the token.
pub struct Daemon {
    /// The dashboard's address.
    pub coordinator: Url,
    pub name: String,
    pub token: String,
    pub dir: PathBuf,
    /// Variables of this process that commands never see, as they never see the token's.
    pub withheld: Vec<String>,
    /// What every step's command and the health command run under.
    pub wrapper: Option<Wrapper>,
    /// Bytes to keep free. By default 1 GB, or 5% of a smaller disk.
    pub disk_reserve: Option<u64>,
    /// Drain as soon as one build has come.
    pub once: bool,
    /// After this the worker takes no more builds, and stops once the coordinator has released those that it holds.
    pub drain: CancellationToken,
}

impl Daemon {
    pub fn new(coordinator: Url, name: String, token: String, dir: PathBuf) -> Self {
        let (withheld, wrapper, disk_reserve, once, drain) = Default::default();
        Self { coordinator, name, token, dir, withheld, wrapper, disk_reserve, once, drain }
    }

    /// Runs builds until it has drained, or until `stop`, which kills those that are running as interrupted.
    ///
    /// Fails if the folder is unusable or has a daemon already, or if the token is refused before it has ever worked.
    pub async fn run(self, stop: CancellationToken) -> anyhow::Result<()> {
        let dialer = Dialer::new(&self.coordinator, &self.name, &self.token)?;
        let dir = self.dir.clone();
        let patience = if self.is_launched() { FOR_THE_LAST_TO_EXIT } else { Duration::ZERO };
        let (home, _lock) = blocking(move || {
            let home = Home::create(&dir)?;
            let lock = take_lock(&home, patience)
                .with_context(|| format!("cannot lock {}", dir.display()))?
                .with_context(|| format!("another worker is running in {}", dir.display()))?;
            anyhow::Ok((home, lock))
        })
        .await?;

        let client = Client::new(&self.coordinator, &self.name, &self.token);
        let policy = Policy { withheld: self.withheld.clone(), wrapper: self.wrapper.clone() };
        let steward = Steward::new(home, policy, self.disk_reserve).await;
        let once = self.once || self.is_launched();
        let mut builds = Builds::recover(steward.clone(), client, once).await?;
        steward.tidy(None).await;

        let (stop, held) = (stop.child_token(), builds.ids());
        let result = tokio::select! {
            result = self.stay_connected(&dialer, &mut builds, &stop) => result,
            never = self.stop_when_drained(&steward, held, &stop) => match never {},
            never = steward.facts.keep_up() => match never {},
            never = steward.tidy_when_nudged() => match never {},
        };
        builds.interrupt_all();
        builds.stopped().await;
        result
    }

    fn is_launched(&self) -> bool {
        self.token.starts_with(ONE_TIME_TOKEN)
    }

    async fn stop_when_drained(
        &self,
        steward: &Steward,
        mut held: watch::Receiver<Vec<BuildId>>,
        stop: &CancellationToken,
    ) -> Infallible {
        let mut status = steward.status();
        let draining = async {
            drop(status.wait_for(|it| it.unavailable == Some(Unavailable::Draining)).await)
        };
        self.drain.run_until_cancelled(draining).await;
        steward.drain();
        let _ = held.wait_for(Vec::is_empty).await;
        stop.cancel();
        std::future::pending().await
    }

    async fn stay_connected(
        &self,
        dialer: &Dialer,
        builds: &mut Builds,
        stop: &CancellationToken,
    ) -> anyhow::Result<()> {
        let (name, address) = (&self.name, dialer.address());
        let mut backoff = Backoff::default();
        let mut has_connected = false;
        let mut last_complaint = String::new();
        loop {
            let Some(dialled) = stop.run_until_cancelled(dialer.dial()).await else {
                return Ok(());
            };
            let complaint = match dialled {
                Ok(mut socket) => {
                    has_connected = true;
                    let hello = hello(builds.steward().facts.now().await, builds);
                    let told = hello.status.clone();
                    let parting = match link::greet(&mut socket, hello, stop).await {
                        Ok(heartbeat) => {
                            info!("connected to {address} as {name}");
                            last_complaint.clear();
                            let parting = link::serve(socket, heartbeat, told, builds, stop).await;
                            backoff.after_session(&parting);
                            parting
                        }
                        Err(parting) => parting,
                    };
                    format!("lost the link to {address}: {parting}")
                }
                Err(Refusal::Token(reason)) if !has_connected => {
                    bail!("{address} refused the token of the worker `{name}`: {reason}")
                }
                Err(Refusal::Token(_)) if self.is_launched() => {
                    info!("{address} has no more use for this launched worker");
                    return Ok(());
                }
                Err(refusal) => format!("cannot connect to {address}: {refusal}"),
            };
            // An outage of hours makes one line, not thousands.
            if complaint != last_complaint && !stop.is_cancelled() {
                warn!("{complaint}; will keep trying");
                last_complaint = complaint;
            }
            stop.run_until_cancelled(tokio::time::sleep(backoff.next_pause())).await;
        }
    }
}

/// This blocks.
fn take_lock(home: &Home, patience: Duration) -> std::io::Result<Option<Lock>> {
    let began = Instant::now();
    loop {
        match Lock::try_take(&home.daemon_lock())? {
            None if began.elapsed() < patience => std::thread::sleep(Duration::from_millis(50)),
            taken => return Ok(taken),
        }
    }
}

fn hello(facts: Facts, builds: &Builds) -> Hello {
    let mut capabilities = execute::capabilities();
    if facts.tools.get("git").is_some_and(|version| !checkout::can_merge(version)) {
        capabilities.remove(&Capability(Capability::MERGE.into()));
        capabilities.remove(&Capability(Capability::REVERT.into()));
    }
    Hello {
        version: env!("CARGO_PKG_VERSION").to_owned(),
        instance: *INSTANCE,
        capabilities,
        facts,
        builds: builds.ids().borrow().clone(),
        status: builds.steward().status().borrow().clone(),
    }
}
