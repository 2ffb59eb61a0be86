//! Sends one destination's reports, one at a time, so that they arrive in order.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use domain::config::Config;
use domain::report::{Destination, Message, ReportId};
use jiff::Timestamp;
use tokio::sync::Mutex;

use super::send::{self, Failure};
use super::wait::{after, later, pause, until};
use crate::Coordinator;
use crate::signal::{REPAIR, Signal};
use crate::store::{Delivery, DueReport, Precedence};

pub async fn run(coordinator: Arc<Coordinator>, destination: Destination, signal: Arc<Signal>) {
    let lane = Lane { coordinator: &coordinator, destination, config: None, trouble: None };
    let lane = Mutex::new(lane);
    let pulse = coordinator.metrics.pulse("outbox");
    signal.drive(pulse, || async { lane.lock().await.pass().await }).await;
}

struct Lane<'a> {
    coordinator: &'a Coordinator,
    destination: Destination,
    /// As it was in the last pass.
    config: Option<Arc<Config>>,
    trouble: Option<Trouble>,
}

/// The last try failed.
struct Trouble {
    report: ReportId,
    /// Other reports that failed before it, in a row.
    earlier: u32,
    until: Timestamp,
    precedence: Precedence,
}

impl Lane<'_> {
    async fn pass(&mut self) -> Result<Duration> {
        let coordinator = self.coordinator;
        loop {
            let config = coordinator.config();
            self.start_afresh_if_new(&config).await?;
            if let Some(left) = self.trouble.as_ref().and_then(|trouble| until(trouble.until)) {
                return Ok(left);
            }
            let repository = self.destination.repository();
            if let Some(forge) = repository.and_then(|name| coordinator.forges.get(&config, name)) {
                forge.ready_to_write().await;
            }
            let precedence =
                self.trouble.as_ref().map_or(Precedence::ByRank, |trouble| trouble.precedence);
            let mut db = coordinator.store.read().await?;
            let Some(due) =
                db.next_due_report(&self.destination, precedence, Timestamp::now()).await?
            else {
                let next = db.next_try(&self.destination).await?;
                return Ok(next.map_or(REPAIR, |next| until(next).unwrap_or_default()));
            };
            drop(db);
            let sent = send::send(coordinator, &config, &due).await;
            let delivery = self.learn(&due, sent)?;
            self.record(&due, &delivery).await?;
        }
    }

    /// Whoever restarts the coordinator, or reloads its configuration, has often just mended what held reports up.
    async fn start_afresh_if_new(&mut self, config: &Arc<Config>) -> Result<()> {
        if self.config.as_ref().is_none_or(|known| !Arc::ptr_eq(known, config)) {
            let mut tx = self.coordinator.store.write_replayable().await?;
            tx.hasten_reports(&self.destination, Timestamp::now()).await?;
            tx.commit().await?;
            (self.config, self.trouble) = (Some(config.clone()), None);
        }
        Ok(())
    }

    /// Decides when the report, and the destination, are tried next.
    fn learn(&mut self, due: &DueReport, sent: Result<Delivery, Failure>) -> Result<Delivery> {
        // One report that keeps failing does not show that the destination is down.
        let earlier = self
            .trouble
            .as_ref()
            .map_or(0, |last| last.earlier.saturating_add(u32::from(last.report != due.id)));
        let (delivery, paused) = match sent {
            Ok(delivery) => (delivery, None),
            Err(Failure::Store(error)) => return Err(error),
            Err(Failure::Refused(reason)) => (Delivery::Refused(reason), None),
            Err(Failure::RateLimited(wait)) => {
                let at = after(wait);
                let reason = format!("a rate limit holds until {at:.0}");
                // The pause keeps it back, and it keeps its turn.
                (Delivery::Later { at: Timestamp::now(), reason }, Some((at, Precedence::ByRank)))
            }
            Err(Failure::Unavailable(reason)) => {
                (later(due.attempts, reason), Some((pause(earlier), Precedence::LeastTried)))
            }
        };
        self.trouble = paused.map(|(until, precedence)| Trouble {
            report: due.id,
            earlier,
            until,
            precedence,
        });
        let holdup = match &delivery {
            Delivery::Later { reason, .. } if paused.is_some() => Some(reason.as_str()),
            _ => None,
        };
        self.coordinator.holdups.set(&self.destination, holdup);
        Ok(delivery)
    }

    async fn record(&self, due: &DueReport, delivery: &Delivery) -> Result<()> {
        let what = format!("the {} {} for {}", due.message.kind(), due.id.0, self.destination);
        match delivery {
            Delivery::Sent(_) => tracing::debug!("{what} is sent"),
            Delivery::Local(reason) => tracing::info!("{what} stays local: {reason}"),
            Delivery::Later { reason, .. } if self.trouble.is_none() => {
                tracing::info!("{what} waits: {reason}")
            }
            Delivery::Later { reason, .. } => tracing::warn!("{what} waits: {reason}"),
            Delivery::Refused(reason) => tracing::warn!("{what} is refused: {reason}"),
        }
        let mut tx = self.coordinator.store.write().await?;
        tx.record_delivery(due, delivery).await?;
        // Its author has to hear of it in some other way.
        if let Message::Postmerge { repository, commit, .. } = &due.message
            && matches!(delivery, Delivery::Local(_) | Delivery::Refused(_))
        {
            tx.touch_incidents_of(repository, commit).await?;
            tx.commit().await?;
            self.coordinator.wake.triage.raise();
            return Ok(());
        }
        tx.commit().await
    }
}
