//! Fetches another build's archive.

use std::io;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::header::RANGE;
use hyper::{Method, StatusCode};
use protocol::transfer::UNPACKED_LIMIT;
use protocol::{BuildId, Ending};
use tokio::fs::File;
use tokio::io::{AsyncSeekExt, AsyncWriteExt};

use super::client::promptly;
use super::{Client, Outage, Setback, within};
use crate::process::Bounds;
use crate::recorder::Recorder;

/// Fills the empty `file` with `size` bytes, which are yet to be checked. Tells what they may decompress to.
pub async fn download(
    client: &Client,
    build: BuildId,
    (file, size): (&mut File, u64),
    log: &mut Recorder,
    bounds: &Bounds,
) -> Result<u64, Ending> {
    let mut fetch = Fetch { client, build, file, size, held: 0, outage: Outage::default() };
    loop {
        let why = match within(bounds, fetch.rest(log)).await? {
            Ok(largest) => return Ok(largest),
            Err(Stop::Link(Setback::Outage(why))) => {
                fetch.outage.wait(&why, log, bounds).await?;
                continue;
            }
            Err(Stop::Link(Setback::Refused(_, why))) => why,
            Err(Stop::Other(error)) => error.to_string(),
        };
        return Err(Ending::Unable(format!("cannot fetch the artifacts of build {build}: {why}")));
    }
}

enum Stop {
    Link(Setback),
    Other(io::Error),
}

impl From<Setback> for Stop {
    fn from(setback: Setback) -> Self {
        Self::Link(setback)
    }
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        Self::Other(error)
    }
}

struct Fetch<'a> {
    client: &'a Client,
    build: BuildId,
    file: &'a mut File,
    size: u64,
    held: u64,
    outage: Outage,
}

impl Fetch<'_> {
    async fn rest(&mut self, log: &mut Recorder) -> Result<u64, Stop> {
        let request = self.client.artifacts(Method::GET, self.build, None);
        let request = request.header(RANGE, format!("bytes={}-", self.held));
        let response = self.client.send(request, Bytes::new()).await?;
        let largest = response.headers().get(UNPACKED_LIMIT);
        let largest = largest.and_then(|value| value.to_str().ok()?.parse().ok());
        let largest =
            largest.ok_or(Setback::Outage("something else answers in its place".into()))?;
        // A proxy may ignore the range.
        if response.status() != StatusCode::PARTIAL_CONTENT {
            self.held = self.file.rewind().await?;
        }

        let mut body = response.into_body();
        while self.held < self.size {
            let Some(frame) = promptly(async { body.frame().await.transpose() }).await? else {
                return Err(Setback::Outage("its answer was cut short".into()).into());
            };
            if self.outage.end() {
                log.output(format!("buildwright: went on from byte {}\n", self.held)).await;
            }
            let bytes = frame.into_data().unwrap_or_default();
            self.held += bytes.len() as u64;
            if self.held > self.size {
                return Err(io::Error::other("the archive is larger than the plan says").into());
            }
            self.file.write_all(&bytes).await?;
        }
        self.file.flush().await?;
        Ok(largest)
    }
}
