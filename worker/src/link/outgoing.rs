//! The sending half of a connection. Heartbeats, the status and answers go ahead of whatever the builds have queued.

use std::convert::Infallible;
use std::time::Duration;

use bytes::Bytes;
use futures_util::SinkExt;
use futures_util::stream::SplitSink;
use protocol::{BuildId, Frame, Status, ToCoordinator};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until};
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::frame::Frame as Fragment;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{Data, OpCode};

use super::{Parting, Socket};
use crate::facts;
use crate::steward::Steward;

/// A ping follows every so many bytes of output. On a slow link, where the answer to a heartbeat is late, the pongs
/// show that the link still moves.
const BYTES_PER_PING: usize = 128 << 10;

pub struct Outgoing {
    sink: SplitSink<Socket, Message>,
    since_ping: usize,
    /// What the coordinator last heard.
    told: Status,
}

/// What there is to send, besides the status.
pub struct Sources {
    pub answers: mpsc::Receiver<ToCoordinator>,
    pub queue: mpsc::Receiver<Vec<ToCoordinator>>,
    /// The time between heartbeats.
    pub heartbeat: watch::Receiver<Duration>,
    pub held: watch::Receiver<Vec<BuildId>>,
}

impl Outgoing {
    pub fn new(sink: SplitSink<Socket, Message>, told: Status) -> Self {
        Self { sink, since_ping: 0, told }
    }

    /// Sends until the link fails. When `queue` closes it says goodbye, and leaves the rest to the receiving half.
    pub async fn run(mut self, sources: Sources, steward: &Steward) -> Result<Infallible, Parting> {
        let Sources { mut answers, mut queue, mut heartbeat, held } = sources;
        let mut status = steward.status();
        status.mark_changed();
        let mut changed_facts = steward.facts.changes();
        let mut last_beat = Instant::now();
        let mut disk = 0;
        loop {
            let next_beat = last_beat + *heartbeat.borrow_and_update();
            let messages = tokio::select! {
                biased;
                Ok(()) = heartbeat.changed() => continue,
                Ok(()) = status.changed() => Vec::new(),
                Ok(()) = changed_facts.changed() => vec![ToCoordinator::Facts(steward.facts.now().await.into())],
                Some(answer) = answers.recv() => vec![answer],
                () = sleep_until(next_beat) => {
                    steward.nudge();
                    disk = facts::free_disk(steward.home.root()).await.unwrap_or(disk);
                    last_beat = Instant::now();
                    vec![ToCoordinator::Heartbeat { builds: held.borrow().clone(), disk }]
                }
                messages = queue.recv() => match messages {
                    Some(messages) => messages,
                    None => break,
                },
            };
            // Looked at after the messages were taken, so that it is never older than they are.
            let now = status.borrow_and_update().clone();
            if now != self.told {
                self.told = now.clone();
                self.feed(ToCoordinator::Status(now).encode()?).await?;
            }
            for message in messages {
                self.feed(message.encode()?).await?;
            }
            self.sink.flush().await?;
        }
        self.sink.close().await?;
        std::future::pending().await
    }

    async fn feed(&mut self, frame: Frame) -> Result<(), Parting> {
        let Frame::Binary(mut rest) = frame else {
            return Ok(self.sink.feed(message(frame)).await?);
        };
        let mut kind = Data::Binary;
        while !rest.is_empty() {
            let piece = rest.split_to(rest.len().min(BYTES_PER_PING));
            self.since_ping += piece.len();
            let fragment = Fragment::message(piece, OpCode::Data(kind), rest.is_empty());
            self.sink.feed(Message::Frame(fragment)).await?;
            kind = Data::Continue;
            if self.since_ping >= BYTES_PER_PING {
                self.since_ping = 0;
                self.sink.feed(Message::Ping(Bytes::new())).await?;
            }
        }
        Ok(())
    }
}

pub fn message(frame: Frame) -> Message {
    match frame {
        Frame::Text(text) => Message::text(text),
        Frame::Binary(bytes) => Message::Binary(bytes),
    }
}
