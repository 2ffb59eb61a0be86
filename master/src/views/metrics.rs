//! A scrape by Prometheus. Every label is a name in the configuration or one of a few words, so history adds no series.

use std::fmt::{self, Debug};

use anyhow::Result;
use domain::config::{Config, Worker};
use domain::incident::IncidentState;
use domain::report::Destination;
use prometheus_client::encoding::{EncodeGaugeValue, EncodeMetric, MetricEncoder, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::Registry;
use strum::VariantArray;

use super::WorkerState;
use crate::metrics::{Labels, Polled, age};
use crate::store::{Db, Waiting};
use crate::{Coordinator, Error};

pub const METRICS_TYPE: &str = prometheus_text::CONTENT_TYPE;

impl Coordinator {
    pub async fn metrics(&self) -> Result<String, Error> {
        let (config, registry) = (&*self.config(), Registry::with_prefix("buildwright"));
        let mut scrape = Scrape { coordinator: self, config, registry };
        let version = Info::new([("version", env!("CARGO_PKG_VERSION"))]);
        scrape.registry.register("build", "The coordinator's version", version);
        self.metrics.register(&mut scrape.registry);

        let mut db = self.store.read().await?;
        scrape.queue(&mut db).await?;
        scrape.fleet(&mut db).await?;
        scrape.incidents(&mut db).await?;
        scrape.outbox(&mut db).await?;
        scrape.uploads(&mut db).await?;
        drop(db);
        scrape.launches();
        scrape.polls();
        scrape.forges();

        let mut text = String::new();
        prometheus_text::encode(&mut text, &scrape.registry).map_err(anyhow::Error::from)?;
        Ok(text)
    }
}

struct Scrape<'a> {
    coordinator: &'a Coordinator,
    config: &'a Config,
    registry: Registry,
}

impl Scrape<'_> {
    async fn queue(&mut self, db: &mut Db) -> Result<()> {
        let queued = db.waiting_builds().await?;
        let queues = self.config.builders.keys().map(|builder| {
            (label("builder", builder), queued.get(builder).copied().unwrap_or_default())
        });
        self.gauge("queued_builds", "Builds that wait", queues.clone().map(count));
        self.gauge("queue_age_seconds", "How long the oldest has waited", queues.map(oldest));
        Ok(())
    }

    async fn fleet(&mut self, db: &mut Db) -> Result<()> {
        let (workers, busy) = (&self.config.workers, db.busy_slots().await?);
        let state = |(name, entry)| self.coordinator.worker_state(name, entry);
        let states = Vec::from_iter(workers.iter().map(state));
        let labels = workers.keys().map(|worker| label("worker", worker));
        self.gauge(
            "workers",
            "Workers of the configuration",
            WorkerState::VARIANTS.iter().map(|state| {
                (label("state", state), states.iter().filter(|&it| it == state).count())
            }),
        );
        self.gauge(
            "worker_online",
            "1 unless it is offline, paused or quarantined",
            labels.clone().zip(states.iter().map(|&it| u32::from(it == WorkerState::Online))),
        );
        self.gauge(
            "worker_slots",
            "Builds that it can run at once",
            labels.clone().zip(workers.values().map(Worker::capacity)),
        );
        self.gauge(
            "worker_busy_slots",
            "Builds that it runs",
            labels.zip(workers.keys().map(|worker| busy.get(worker).copied().unwrap_or(0))),
        );
        Ok(())
    }

    async fn incidents(&mut self, db: &mut Db) -> Result<()> {
        let (counts, mut series) = (db.unclosed_counts().await?, Vec::new());
        for repository in self.config.repositories.keys() {
            for state in [IncidentState::Searching, IncidentState::Open] {
                let found = counts.iter().find(|it| (&it.0, it.1) == (repository, state));
                let labels = [("repository", repository.to_string()), ("state", state.to_string())];
                series.push((labels, found.map_or(0, |it| it.2)));
            }
        }
        self.gauge("incidents", "Incidents that are not closed", series);
        Ok(())
    }

    async fn outbox(&mut self, db: &mut Db) -> Result<()> {
        let due = db.waiting_reports().await?;
        let forges = self.config.repositories.keys().cloned().map(Destination::Forge);
        let lanes = forges.chain([Destination::Mail, Destination::Chat]).map(|destination| {
            let (name, repository) = match &destination {
                Destination::Forge(repository) => ("forge", repository.as_str()),
                Destination::Mail => ("mail", ""),
                Destination::Chat => ("chat", ""),
            };
            let labels = [("destination", name.to_owned()), ("repository", repository.to_owned())];
            (labels, due.get(&destination).copied().unwrap_or_default())
        });
        self.gauge("outbox_reports", "Reports that wait to be sent", lanes.clone().map(count));
        self.gauge("outbox_lag_seconds", "How long the oldest has waited", lanes.map(oldest));
        Ok(())
    }

    async fn uploads(&mut self, db: &mut Db) -> Result<()> {
        let waiting =
            if self.config.server.storage.is_some() { db.pending_uploads().await? } else { 0 };
        let help = "Logs and artifacts that wait for the bucket";
        self.registry.register("pending_uploads", help, ConstGauge::new(waiting));
        Ok(())
    }

    fn launches(&mut self) {
        let launches = &self.coordinator.launches;
        let launched = launches.all();
        let pools = self.config.workers.iter().filter(|(_, entry)| entry.launch.is_some());
        self.gauge(
            "launched_workers",
            "One-build workers, from their start to their stop",
            pools.clone().map(|(name, _)| {
                (label("worker", name), launched.iter().filter(|it| it.entry == *name).count())
            }),
        );
        self.gauge(
            "launch_consecutive_failures",
            "Tries in a row that brought no worker",
            pools.map(|(name, _)| {
                (label("worker", name), launches.fortune(name).failures.map_or(0, |it| it.count))
            }),
        );
    }

    fn polls(&mut self) {
        let mut polls = Vec::new();
        for repository in self.config.repositories.keys() {
            for &what in Polled::VARIANTS {
                let labels = [("repository", repository.to_string()), ("source", what.to_string())];
                let poll = self.coordinator.metrics.last_poll(repository, what);
                polls.extend(poll.map(|poll| (labels, poll)));
            }
        }
        self.gauge(
            "last_poll_successful",
            "0 if the last poll failed",
            polls.iter().map(|(labels, poll)| (labels.clone(), u32::from(poll.worked))),
        );
        self.gauge(
            "last_poll_timestamp_seconds",
            "When the last poll ended",
            polls.into_iter().map(|(labels, poll)| (labels, poll.ended.as_second())),
        );
    }

    fn forges(&mut self) {
        let budgets = Vec::from_iter(self.config.repositories.keys().filter_map(|repository| {
            let forge = self.coordinator.forges.get(self.config, repository)?;
            Some((label("repository", repository), forge.budget()))
        }));
        self.gauge(
            "forge_rate_limit_requests",
            "Requests that the forge allows in each period",
            budgets.iter().filter_map(|(labels, it)| Some((labels.clone(), it.allowed?))),
        );
        self.gauge(
            "forge_rate_limit_remaining_requests",
            "Those that were left at its last answer",
            budgets.iter().filter_map(|(labels, it)| Some((labels.clone(), it.remaining?))),
        );
        self.gauge(
            "forge_rate_limit_wait_seconds",
            "How much longer a rate limit holds every request back",
            budgets.into_iter().map(|(labels, it)| (labels, it.wait.as_secs_f64())),
        );
    }

    fn gauge<const N: usize, V>(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (Labels<N>, V)>,
    ) where
        V: EncodeGaugeValue + Debug + Send + Sync + 'static,
    {
        self.registry.register(name, help, Readings(Vec::from_iter(series)));
    }
}

fn label(name: &'static str, value: &impl ToString) -> Labels<1> {
    [(name, value.to_string())]
}

fn count<L>((labels, waiting): (L, Waiting)) -> (L, u32) {
    (labels, waiting.count)
}

fn oldest<L>((labels, waiting): (L, Waiting)) -> (L, f64) {
    (labels, waiting.oldest.map(age).unwrap_or_default().as_secs_f64())
}

/// A gauge's series, in order. The library's `Family` is for those that change in place.
#[derive(Debug)]
struct Readings<const N: usize, V>(Vec<(Labels<N>, V)>);

impl<const N: usize, V: EncodeGaugeValue> EncodeMetric for Readings<N, V> {
    fn encode(&self, mut encoder: MetricEncoder<'_>) -> fmt::Result {
        let mut series = self.0.iter();
        series.try_for_each(|(labels, value)| encoder.encode_family(labels)?.encode_gauge(value))
    }

    fn metric_type(&self) -> MetricType {
        MetricType::Gauge
    }
}
