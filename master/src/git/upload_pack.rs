//! Serves a mirror to `git fetch`, as gitprotocol-http(5) describes. Nothing here can change one.

use std::collections::HashMap;
use std::io::Read;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use domain::name::WorkerName;
use flate2::read::GzDecoder;
use futures_util::stream::{self, BoxStream, StreamExt};
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::time::timeout;
use tokio_util::io::ReaderStream;

use super::Mirror;

/// In bytes, compressed or not. `git http-backend` has the same limit.
pub const LARGEST_GIT_REQUEST: usize = 10 << 20;
/// Packing a large repository takes a core and a gigabyte, so further requests wait.
const AT_ONCE: usize = 16;
const AT_ONCE_FOR_A_WORKER: usize = 4;
/// A client that reads nothing for this long loses its place.
const STALL: Duration = Duration::from_secs(120);
/// Bytes of git's complaint that are kept.
const COMPLAINT: u64 = 500;

pub type GitAnswer = BoxStream<'static, Result<Bytes>>;

/// One exchange of a fetch.
pub struct GitRequest {
    /// The client asked for version 2 of the protocol.
    pub version_2: bool,
    /// Absent in the first exchange, which asks what the server offers.
    pub body: Option<Bytes>,
    pub gzipped: bool,
}

impl GitRequest {
    /// This blocks. The error is a sentence for the client.
    pub(crate) fn inflated(mut self) -> Result<Self, String> {
        if let Some(body) = self.body.as_mut().filter(|_| self.gzipped) {
            let mut plain = Vec::new();
            let mut reader = GzDecoder::new(&body[..]).take(LARGEST_GIT_REQUEST as u64 + 1);
            reader
                .read_to_end(&mut plain)
                .map_err(|error| format!("The body is not gzip: {error}."))?;
            if plain.len() > LARGEST_GIT_REQUEST {
                return Err(format!("The body inflates to over {LARGEST_GIT_REQUEST} bytes."));
            }
            *body = plain.into();
        }
        Ok(Self { gzipped: false, ..self })
    }
}

/// Limits how many `git upload-pack` run.
pub struct PackTurns {
    all: Arc<Semaphore>,
    by_worker: Mutex<HashMap<WorkerName, Arc<Semaphore>>>,
}

pub struct PackTurn {
    _permits: [OwnedSemaphorePermit; 2],
}

impl Default for PackTurns {
    fn default() -> Self {
        Self { all: Semaphore::new(AT_ONCE).into(), by_worker: Mutex::default() }
    }
}

impl PackTurns {
    pub async fn wait(&self, worker: &WorkerName) -> Result<PackTurn> {
        let new = || Semaphore::new(AT_ONCE_FOR_A_WORKER).into();
        let own = self.by_worker.lock().entry(worker.clone()).or_insert_with(new).clone();
        let own = own.acquire_owned().await?;
        Ok(PackTurn { _permits: [own, self.all.clone().acquire_owned().await?] })
    }
}

impl Mirror {
    /// Git is killed when the answer is dropped.
    pub fn upload_pack(&self, request: GitRequest, turn: PackTurn) -> Result<GitAnswer> {
        let mut git = Command::new("git");
        // A build may need a commit that a force push has left without a ref.
        git.args(["-c", "uploadpack.allowAnySHA1InWant=true", "upload-pack", "--strict"]);
        git.arg("--stateless-rpc").args(request.body.is_none().then_some("--advertise-refs"));
        git.arg(&self.path).env("GIT_PROTOCOL", if request.version_2 { "version=2" } else { "" });
        git.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let git = git.kill_on_drop(true).spawn().context("cannot run git")?;

        let heading = (request.body.is_none() && !request.version_2)
            .then(|| Ok(Bytes::from_static(b"001e# service=git-upload-pack\n0000")));
        let (sender, mut answer) = mpsc::channel(2);
        let mirror = self.path.clone();
        tokio::spawn(async move {
            let _turn = turn;
            let served = tokio::select! {
                () = sender.closed() => Ok(()),
                served = converse(git, request.body.unwrap_or_default(), &sender) => served,
            };
            if let Err(error) = served {
                tracing::warn!("cannot serve {}: {error:#}", mirror.display());
            }
        });
        Ok(stream::iter(heading)
            .chain(stream::poll_fn(move |context| answer.poll_recv(context)))
            .boxed())
    }
}

/// Git's protocol shows the client where an answer is cut short, and often why.
async fn converse(
    mut git: Child,
    request: Bytes,
    answer: &mpsc::Sender<Result<Bytes>>,
) -> Result<()> {
    let pipes = git.stdin.take().zip(git.stdout.take()).zip(git.stderr.take());
    let ((mut stdin, stdout), mut stderr) = pipes.context("git has no pipes")?;
    let ask = async move {
        // If git stops reading, its status says why.
        let _ = stdin.write_all(&request).await;
        Ok(())
    };
    let relay = async {
        let mut output = ReaderStream::with_capacity(stdout, 64 << 10);
        while let Some(bytes) = output.next().await {
            let sent = timeout(STALL, answer.send(Ok(bytes?))).await;
            let _ = sent.context("the worker stopped reading")?;
        }
        anyhow::Ok(())
    };
    let listen = async {
        let mut complaint = Vec::new();
        (&mut stderr).take(COMPLAINT).read_to_end(&mut complaint).await?;
        tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await?;
        Ok(complaint)
    };
    let ((), (), complaint) = tokio::try_join!(ask, relay, listen)?;
    let status = git.wait().await?;
    ensure!(status.success(), "git ended with {status}: {:?}", String::from_utf8_lossy(&complaint));
    Ok(())
}
