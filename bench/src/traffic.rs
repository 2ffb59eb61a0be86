//! The fleet at work: its workers, a queue that never empties, and the check that nothing was lost.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use protocol::BuildId;
use serde_json::json;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::api::Api;
use crate::job::Truth;
use crate::site::{Site, WORKERS, WORKERS_EACH};
use crate::worker::{Ledger, Worker};

/// With all of their workers busy, that many logs stream.
const BUSY_BUILDERS: u64 = 200 / WORKERS_EACH;
/// Builds of each of them, running and queued.
const UNFINISHED: u64 = WORKERS_EACH + 5;
const PATIENCE: Duration = Duration::from_secs(180);

pub struct Fleet {
    api: Api,
    go: watch::Sender<()>,
    ledger: Ledger,
    workers: JoinSet<Result<()>>,
}

impl Fleet {
    pub fn new(site: &Site, api: &Api) -> Self {
        let (go, ledger, mut workers) = (watch::Sender::new(()), Ledger::default(), JoinSet::new());
        for number in 0..WORKERS {
            workers.spawn(Worker::new(number, site.address, ledger.clone()).run(go.subscribe()));
        }
        Self { api: api.clone(), go, ledger, workers }
    }

    /// All at once. Tells how long it took until the last was online.
    pub async fn connect(&mut self) -> Result<Duration> {
        let (api, began) = (self.api.clone(), Instant::now());
        self.go.send_replace(());
        let all_online = async || {
            let list = api.json("api/v1/workers").await?;
            let workers = list["workers"].as_array().context("no workers")?;
            Ok(workers.iter().all(|worker| worker["state"] == "online"))
        };
        self.until("every worker to be online", all_online).await?;
        Ok(began.elapsed())
    }

    /// The builds that have been released, and those that are with their workers.
    pub fn builds(&self) -> (usize, Vec<BuildId>) {
        let ledger = self.ledger.lock();
        let running = Vec::from_iter(ledger.iter().filter(|it| it.1.is_none()).map(|it| *it.0));
        (ledger.len() - running.len(), running)
    }

    /// Waits for their ends, and compares outcomes and logs with what their workers made.
    pub async fn verify(&mut self, builds: &[BuildId]) -> Result<()> {
        let ledger = self.ledger.clone();
        let truth = |id: &BuildId| ledger.lock().get(id).cloned().flatten();
        self.until("builds to end", async || Ok(builds.iter().all(|id| truth(id).is_some())))
            .await?;
        for (id, Truth { outcome, checksums }) in builds.iter().zip(builds.iter().filter_map(truth))
        {
            let build = self.api.json(&format!("api/v1/builds/{id}")).await?;
            let is_whole = outcome.is_some() && build["outcome"] == json!(outcome);
            ensure!(is_whole, "build {id} was lost: {} {}", build["outcome"], build["reason"]);
            for (step, checksum) in (1..).zip(checksums) {
                let log = self.api.get(&format!("api/v1/builds/{id}/steps/{step}/log")).await?;
                ensure!(
                    crc32fast::hash(&log) == checksum.finalize(),
                    "a log of build {id} differs"
                );
            }
        }
        Ok(())
    }

    async fn until(&mut self, what: &str, is_so: impl AsyncFn() -> Result<bool>) -> Result<()> {
        let began = Instant::now();
        while !is_so().await? {
            if let Some(ended) = self.workers.try_join_next() {
                ended??;
            }
            ensure!(began.elapsed() < PATIENCE, "waited too long for {what}");
            sleep(Duration::from_millis(50)).await;
        }
        Ok(())
    }
}

/// Without probes, which their search may cancel at any time.
pub async fn queued(api: &Api) -> Result<Vec<BuildId>> {
    let queue = api.json("api/v1/queue?limit=1000").await?;
    let builds = queue["queued"].as_array().context("no queue")?;
    let builds = builds.iter().filter(|build| build["cause"] != "probe");
    Ok(builds.filter_map(|build| build["id"].as_i64().map(BuildId)).collect())
}

/// Each still waits or runs, or has come to a result.
pub async fn verify_kept(api: &Api, builds: &[BuildId]) -> Result<()> {
    for id in builds {
        let build = api.json(&format!("api/v1/builds/{id}")).await?;
        let is_kept = matches!(build["outcome"].as_str(), None | Some("passed" | "failed"));
        ensure!(is_kept, "build {id} was lost: {} {}", build["outcome"], build["reason"]);
    }
    Ok(())
}

/// Queues builds until each busy builder has its share.
pub async fn top_up(api: &Api) -> Result<()> {
    let queue = api.json("api/v1/queue?limit=1").await?;
    let (backlogs, is_idle) = (queue["builders"].as_array(), queue["running_count"] == 0);
    for builder in (0..BUSY_BUILDERS).map(|number| format!("builder-{number}")) {
        let backlog = backlogs.into_iter().flatten().find(|it| it["name"] == builder);
        let queued = backlog.and_then(|it| it["queued"].as_u64()).unwrap_or(0);
        for _ in queued + if is_idle { 0 } else { WORKERS_EACH }..UNFINISHED {
            api.start(&builder).await?;
        }
    }
    Ok(())
}

pub async fn keep_topped_up(api: Api) -> Result<()> {
    loop {
        sleep(Duration::from_secs(1)).await;
        top_up(&api).await?;
    }
}
