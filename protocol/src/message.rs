//! The messages on a worker's WebSocket: JSON in text frames, and output in binary ones.

use std::collections::BTreeSet;
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use serde::{Deserialize, Serialize};

use crate::{BuildId, Capability, Command, Event, Facts, Plan, StepNumber, WorkspacePath};

/// Sizes in bytes that both sides hold to.
pub mod limits {
    /// One message from a worker.
    pub const FROM_WORKER: usize = 2 << 20;
    /// One message to a worker. A plan lists every changed file.
    pub const TO_WORKER: usize = 64 << 20;
    /// The output in one chunk, before compression.
    pub const CHUNK: usize = 1 << 20;
    /// A step's name.
    pub const NAME: usize = 200;
    /// A sentence, a sub-step's text, or either half of a link.
    pub const TEXT: usize = 2_000;
    /// How many links a sub-step may have.
    pub const LINKS: usize = 50;
    /// How many result files a step may have, and their bytes in all.
    pub const RESULT_FILES: usize = 1_000;
    pub const RESULT_BYTES: u64 = 1 << 30;
    /// How many notes a step may have on its result files.
    pub const RESULT_NOTES: usize = 20;
}

/// How long this many bytes may take on the slowest link that we serve.
pub fn slow_transfer(bytes: usize) -> Duration {
    Duration::from_secs(bytes.min(limits::TO_WORKER) as u64 / 4_000)
}

/// Where a worker connects, below the coordinator's address, with its token as `Authorization: Bearer`.
pub fn connect_path(worker: &str) -> String {
    format!("api/v1/workers/{worker}/connect")
}

/// A WebSocket message, whichever library carries it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Frame {
    Text(String),
    Binary(Bytes),
}

#[derive(Debug, thiserror::Error)]
pub enum Malformed {
    #[error("malformed message: {0}")]
    Json(#[from] serde_json::Error),
    #[error("malformed message: not a chunk of output")]
    Binary,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToCoordinator {
    /// The first message on a connection.
    Hello(Box<Hello>),
    /// `builds` are all those with a journal, running or not.
    Heartbeat { builds: Vec<BuildId>, disk: u64 },
    /// Sent whenever it changes, and before the last event of a build that changes it.
    Status(Status),
    /// The host has changed since `Hello`. The builds that run there now are recorded with these.
    Facts(Box<Facts>),
    /// The answer to a `Start` that crossed a `Status` on its way. Nothing ran, and the build is queued as before.
    Declined { build: BuildId },
    /// The answer to `CheckHealth`. `problem` is a sentence, if the command failed.
    Health { problem: Option<String> },
    /// The answer to `Clean`, once the idle workspaces are gone.
    Cleaned,
    /// `index` counts the build's events from 0. Events and chunks are sent in the order in which they happened.
    Event { build: BuildId, index: u64, event: Event },
    /// `index` counts the build's chunks from 0.
    #[serde(skip)]
    Output { build: BuildId, index: u64, chunk: Chunk },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hello {
    /// The worker program's version.
    pub version: String,
    /// Differs for each run of the program, so that a second host with the same name is not taken for a reconnection.
    #[serde(default)]
    pub instance: u64,
    pub capabilities: BTreeSet<Capability>,
    pub facts: Facts,
    /// Every build with a journal. The coordinator answers each with `Resume` or `Release`.
    pub builds: Vec<BuildId>,
    #[serde(default)]
    pub status: Status,
}

/// What a worker knows of its own readiness.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Status {
    pub unavailable: Option<Unavailable>,
    /// The plans' workspaces that it has from earlier builds.
    pub warm: BTreeSet<WorkspacePath>,
}

/// Why a worker takes no new build. Those that it has go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unavailable {
    /// It will exit when its builds are done.
    Draining,
    /// It has fewer bytes free than this, even without its idle workspaces.
    LowDisk { reserve: u64 },
}

/// A piece of one step's output or result files, as one whole zstd frame. It is compressed once, and stored as it arrives.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Chunk {
    /// The step that started last.
    pub step: StepNumber,
    /// 0 for output. From 1, one of the [`Results`](crate::Results) of the step that finishes next. They come in order.
    pub file: u32,
    pub zstd: Bytes,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToWorker {
    /// The answer to `Hello`. Each heartbeat is answered with `Alive`, so that a worker can tell a stalled link.
    Welcome {
        heartbeat: Duration,
    },
    Alive,
    /// The next message has this many bytes. Both sides allow it the time that [`slow_transfer`] gives.
    Coming {
        bytes: usize,
    },
    /// Run this, and stream from the start. For a build that the worker already holds, it changes nothing.
    Start(Box<Plan>),
    /// Stream what comes after `held`.
    Resume {
        build: BuildId,
        held: Held,
    },
    /// Stop the build, and finish it as cancelled. Repeats are harmless.
    Cancel {
        build: BuildId,
    },
    /// The build is stored durably, or is no longer this worker's: kill what still runs, and drop the journal.
    Release {
        build: BuildId,
    },
    /// Run this once, in the worker's folder, and answer with `Health`.
    CheckHealth {
        command: Command,
    },
    /// Remove every workspace: the idle ones now, and the others as their builds end.
    Clean,
    /// The last message before the coordinator hangs up, for the worker's log. The worker connects again later.
    Goodbye {
        reason: String,
    },
}

/// How many of a build's events and chunks the coordinator has. Either may be ahead of the other after a crash.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Held {
    pub events: u64,
    pub chunks: u64,
}

/// The first byte of a binary frame. The build, the index, the step and the file follow, big-endian, and then the zstd frame.
const OUTPUT: u8 = 1;

impl ToCoordinator {
    pub fn encode(&self) -> Result<Frame, serde_json::Error> {
        let Self::Output { build, index, chunk } = self else {
            return serde_json::to_string(self).map(Frame::Text);
        };
        let mut bytes = BytesMut::with_capacity(chunk.zstd.len() + 32);
        bytes.put_u8(OUTPUT);
        bytes.put_i64(build.0);
        bytes.put_u64(*index);
        bytes.put_u32(chunk.step.0);
        bytes.put_u32(chunk.file);
        bytes.put_slice(&chunk.zstd);
        Ok(Frame::Binary(bytes.freeze()))
    }

    pub fn decode(frame: Frame) -> Result<Self, Malformed> {
        match frame {
            Frame::Text(text) => Ok(serde_json::from_str(&text)?),
            Frame::Binary(bytes) => Self::decode_output(bytes).ok_or(Malformed::Binary),
        }
    }

    fn decode_output(mut bytes: Bytes) -> Option<Self> {
        bytes.try_get_u8().ok().filter(|&tag| tag == OUTPUT)?;
        let build = BuildId(bytes.try_get_i64().ok()?);
        let index = bytes.try_get_u64().ok()?;
        let step = StepNumber(bytes.try_get_u32().ok()?);
        let file = bytes.try_get_u32().ok()?;
        Some(Self::Output { build, index, chunk: Chunk { step, file, zstd: bytes } })
    }
}

impl ToWorker {
    pub fn encode(&self) -> Result<Frame, serde_json::Error> {
        serde_json::to_string(self).map(Frame::Text)
    }

    pub fn decode(frame: Frame) -> Result<Self, Malformed> {
        match frame {
            Frame::Text(text) => Ok(serde_json::from_str(&text)?),
            Frame::Binary(_) => Err(Malformed::Binary),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_survives_the_wire_and_a_cut_header_is_refused() {
        let chunk = Chunk { step: StepNumber(3), file: 1, zstd: Bytes::from_static(b"frame") };
        let message = ToCoordinator::Output { build: BuildId(7), index: 2, chunk };
        let Frame::Binary(bytes) = message.encode().unwrap() else {
            panic!("output travels as binary")
        };

        assert_eq!(ToCoordinator::decode(Frame::Binary(bytes.clone())).unwrap(), message);
        for length in 0..bytes.len() - b"frame".len() {
            assert!(ToCoordinator::decode(Frame::Binary(bytes.slice(..length))).is_err());
        }
    }

    #[test]
    fn fields_from_a_later_release_are_ignored() {
        let text = r#"{"heartbeat": {"builds": [1], "disk": 5, "temperature": 70}}"#;
        let message = ToCoordinator::decode(Frame::Text(text.into())).unwrap();
        assert_eq!(message, ToCoordinator::Heartbeat { builds: vec![BuildId(1)], disk: 5 });
    }
}
