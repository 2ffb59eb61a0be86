//! Sends an archive, piece by piece.

use std::io::{self, SeekFrom};
use std::time::{Duration, Instant};

use bytes::Bytes;
use hyper::{Method, StatusCode};
use protocol::transfer::{LARGEST_PIECE, Piece, Receipt};
use protocol::{Archive, BuildId, Ending};
use tokio::fs::File;
use tokio::io::{AsyncReadExt, AsyncSeekExt};

use super::client::json;
use super::{Client, Outage, Setback, within};
use crate::process::Bounds;
use crate::recorder::Recorder;

/// Returns once the coordinator has checked the archive in `file`, and has it durably.
pub async fn upload(
    client: &Client,
    build: BuildId,
    (file, archive): (&mut File, &Archive),
    log: &mut Recorder,
    bounds: &Bounds,
) -> Result<(), Ending> {
    let unable = |why: String| Ending::Unable(format!("cannot send the artifacts: {why}"));
    let (mut outage, mut pace, mut started_over) = (Outage::default(), Pace::default(), false);
    // Unknown at first and after a failure, when an empty piece asks for it.
    let mut held = None;
    loop {
        let (offset, length) = held.map_or((0, 0), |held| (held, pace.piece));
        let bytes = read(file, offset, length).await.map_err(|error| unable(error.to_string()))?;
        let piece = Piece { size: archive.size, sha256: archive.sha256.clone(), offset };
        let began = Instant::now();
        held = match within(bounds, send(client, build, &piece, bytes)).await? {
            Ok(receipt) if receipt.held >= archive.size => return Ok(()),
            Ok(Receipt { held }) if length == 0 => Some(held),
            Ok(Receipt { held }) => {
                if outage.end() {
                    log.output(format!("buildwright: went on from byte {offset}\n")).await;
                }
                pace.took(began.elapsed());
                Some(held)
            }
            Err(Setback::Outage(why)) => {
                pace.halve();
                outage.wait(&why, log, bounds).await?;
                None
            }
            Err(Setback::Refused(StatusCode::PAYLOAD_TOO_LARGE, _)) if length > Pace::SMALLEST => {
                // A proxy has a limit of its own.
                pace.halve();
                pace.ceiling = pace.piece;
                None
            }
            Err(Setback::Refused(StatusCode::CONFLICT, why)) if !started_over => {
                log.output(format!("buildwright: sending all of it again: {why}\n")).await;
                started_over = true;
                None
            }
            Err(Setback::Refused(_, why)) => return Err(unable(why)),
        };
    }
}

async fn read(file: &mut File, offset: u64, length: usize) -> io::Result<Bytes> {
    let mut bytes = Vec::with_capacity(length);
    file.seek(SeekFrom::Start(offset)).await?;
    file.take(length as u64).read_to_end(&mut bytes).await?;
    Ok(bytes.into())
}

async fn send(
    client: &Client,
    build: BuildId,
    piece: &Piece,
    bytes: Bytes,
) -> Result<Receipt, Setback> {
    json(client.send(client.artifacts(Method::POST, build, Some(piece.query())), bytes).await?)
        .await
}

/// Fits pieces to the link: large ones spare round trips, and small ones get through a link that is slow or drops.
struct Pace {
    piece: usize,
    ceiling: usize,
}

impl Default for Pace {
    fn default() -> Self {
        Self { piece: 256 << 10, ceiling: LARGEST_PIECE }
    }
}

impl Pace {
    const SMALLEST: usize = 16 << 10;

    fn took(&mut self, time: Duration) {
        match time.as_secs() {
            ..3 => self.piece = (self.piece * 2).min(self.ceiling),
            3..10 => {}
            10.. => self.halve(),
        }
    }

    fn halve(&mut self) {
        self.piece = (self.piece / 2).max(Self::SMALLEST);
    }
}
