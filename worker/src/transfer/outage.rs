//! Waits for the coordinator. A step that waits is not idle: only a cancel or a timeout ends it.

use std::time::Duration;

use protocol::Ending;

use crate::process::Bounds;
use crate::recorder::Recorder;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);

/// The tries that failed since the coordinator last answered.
#[derive(Default)]
pub struct Outage {
    tries: u32,
}

impl Outage {
    pub fn tries(&self) -> u32 {
        self.tries
    }

    /// Pauses before the next try. An outage of hours makes one line in the step's log.
    pub async fn wait(
        &mut self,
        why: &str,
        log: &mut Recorder,
        bounds: &Bounds,
    ) -> Result<(), Ending> {
        if self.tries == 0 {
            // The step's log cannot be read until the outage is over.
            tracing::info!("a transfer waits for the coordinator: {why}");
            log.output(format!("buildwright: waiting for the coordinator: {why}\n")).await;
        }
        let pause = FIRST_PAUSE.saturating_mul(2u32.saturating_pow(self.tries));
        self.tries = self.tries.saturating_add(1);
        bounds.pause(pause.min(LONGEST_PAUSE)).await
    }

    /// Tells whether there was one.
    pub fn end(&mut self) -> bool {
        std::mem::take(&mut self.tries) > 0
    }
}

/// Does `work`, unless the step must end first.
pub async fn within<T>(bounds: &Bounds, work: impl Future<Output = T>) -> Result<T, Ending> {
    tokio::select! {
        biased;
        Err(ending) = bounds.pause(Duration::MAX) => Err(ending),
        done = work => Ok(done),
    }
}
