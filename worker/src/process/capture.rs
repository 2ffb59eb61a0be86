//! Runs a short command for its answer.

use std::time::Duration;

use protocol::Ending;
use tokio_util::sync::CancellationToken;

use super::{Bounds, Deadline, Invocation, Mark, Process};

/// Bytes of output that a sentence quotes.
const QUOTED: usize = 500;

pub struct Captured {
    pub ending: Ending,
    pub output: String,
}

/// Keeps the last `kept` bytes of output. The command's whole tree is gone when this returns.
pub async fn capture(
    invocation: Invocation,
    limit: Duration,
    kept: usize,
    cancel: CancellationToken,
) -> Captured {
    let bounds = Bounds { deadline: Deadline::after(limit), idle: limit, cancel };
    let mut output = Vec::new();
    let ending = match Process::start(invocation, &Mark::new(), &bounds).await {
        Ok(mut process) => {
            while let Some(bytes) = process.output().await {
                output.extend_from_slice(&bytes);
                output.drain(..output.len().saturating_sub(kept));
            }
            process.ending().await
        }
        Err(ending) => ending,
    };
    Captured { ending, output: String::from_utf8_lossy(&output).into_owned() }
}

impl Captured {
    /// One line on how `subject` failed, with the end of its output.
    pub fn problem(&self, subject: &str) -> String {
        let how = match &self.ending {
            Ending::Exited(status) => format!("exited with status {status}"),
            Ending::Signalled(signal) => format!("was killed by signal {signal}"),
            Ending::TimedOut(limit) | Ending::Silent(limit) => {
                format!("did not finish within {} s", limit.as_secs())
            }
            Ending::Unable(reason) => format!("did not start: {}", last_words(reason)),
            Ending::Done | Ending::Halted | Ending::Flooded | Ending::Cancelled => {
                "was stopped".to_owned()
            }
        };
        match last_words(&self.output).as_str() {
            "" => format!("{subject} {how}"),
            said => format!("{subject} {how}: {said}"),
        }
    }
}

fn last_words(text: &str) -> String {
    let words = text.split(|letter: char| letter.is_whitespace() || letter.is_control());
    let line = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    match line.floor_char_boundary(line.len().saturating_sub(QUOTED)) {
        0 => line,
        cut => format!("…{}", &line[cut..]),
    }
}
