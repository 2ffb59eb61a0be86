//! Runs one command within its limits, and leaves none of its processes behind.

mod capture;
mod invocation;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod platform;
#[cfg(unix)]
#[cfg_attr(target_os = "linux", path = "search_linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "search_other.rs")]
mod search;

use std::time::Duration;

use bytes::{Bytes, BytesMut};
use protocol::Ending;
use tokio::io::AsyncReadExt;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::files::blocking;
pub use capture::{Captured, capture};
pub use invocation::{Invocation, Mark, is_same_variable};
pub use platform::kill_marked;
use platform::{Pipe, Tree};

/// How long a command's leftovers may keep writing after it has exited, as a `tee` in the background does.
const LINGER: Duration = Duration::from_millis(500);
/// Once the tree is dead, the pipe is read for at most this long and this many bytes, in case a holder escaped.
const LAST_READ: (Duration, usize) = (Duration::from_millis(200), 2 << 20);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Deadline {
    at: Instant,
    limit: Duration,
}

impl Deadline {
    /// `None` if that is further off than the clock can count.
    pub fn after(limit: Duration) -> Option<Self> {
        Some(Self { at: Instant::now().checked_add(limit)?, limit })
    }

    pub fn has_passed(&self) -> bool {
        self.at <= Instant::now()
    }
}

/// What may cut a step short.
#[derive(Clone, Debug)]
pub struct Bounds {
    pub deadline: Option<Deadline>,
    pub idle: Duration,
    pub cancel: CancellationToken,
}

impl Bounds {
    pub fn check(&self) -> Result<(), Ending> {
        match self.deadline {
            _ if self.cancel.is_cancelled() => Err(Ending::Cancelled),
            Some(deadline) if deadline.has_passed() => Err(Ending::TimedOut(deadline.limit)),
            _ => Ok(()),
        }
    }

    /// Sleeps, unless the step must end first.
    pub async fn pause(&self, duration: Duration) -> Result<(), Ending> {
        timeout(duration, self.reached()).await.map_or(Ok(()), Err)
    }

    async fn reached(&self) -> Ending {
        let timed_out = async {
            let Some(deadline) = self.deadline else { return std::future::pending().await };
            sleep_until(deadline.at).await;
            Ending::TimedOut(deadline.limit)
        };
        self.cancel.run_until_cancelled(timed_out).await.unwrap_or(Ending::Cancelled)
    }
}

/// A running command. Its limits hold whether or not anybody reads its output, and dropping it kills its group.
pub struct Process {
    output: mpsc::Receiver<Bytes>,
    halt: CancellationToken,
    supervisor: AbortOnDropHandle<Ending>,
}

impl Process {
    pub async fn start(
        invocation: Invocation,
        mark: &Mark,
        bounds: &Bounds,
    ) -> Result<Self, Ending> {
        bounds.check()?;
        let mark = mark.clone();
        let (tree, pipe) =
            blocking(move || invocation.spawn(mark)).await.map_err(Ending::Unable)?;
        let (sender, output) = mpsc::channel(2);
        let halt = CancellationToken::new();
        let supervisor = tokio::spawn(supervise(tree, pipe, sender, bounds.clone(), halt.clone()));
        Ok(Self { output, halt, supervisor: AbortOnDropHandle::new(supervisor) })
    }

    /// The next bytes from stdout and stderr, or `None` once the whole tree is gone.
    pub async fn output(&mut self) -> Option<Bytes> {
        self.output.recv().await
    }

    pub fn halt(&self) {
        self.halt.cancel();
    }

    pub async fn ending(self) -> Ending {
        drop(self.output);
        let lost = |error| Ending::Unable(format!("the worker lost track of the command: {error}"));
        self.supervisor.await.unwrap_or_else(lost)
    }
}

/// What the two halves of [`supervise`] tell each other.
#[derive(Default)]
struct Signs {
    silent: CancellationToken,
    pipe_closed: CancellationToken,
    tree_gone: CancellationToken,
}

async fn supervise(
    mut tree: Tree,
    pipe: Pipe,
    output: mpsc::Sender<Bytes>,
    bounds: Bounds,
    halt: CancellationToken,
) -> Ending {
    let signs = Signs::default();
    let watch = async {
        let ending = tokio::select! {
            biased;
            ending = tree.wait() => ending,
            ending = bounds.reached() => ending,
            () = halt.cancelled() => Ending::Halted,
            () = signs.silent.cancelled() => Ending::Silent(bounds.idle),
        };
        if matches!(ending, Ending::Exited(_)) {
            let _ = timeout(LINGER, signs.pipe_closed.cancelled()).await;
        }
        tree.kill().await;
        signs.tree_gone.cancel();
        ending
    };
    let reader = Reader { pipe, buffer: BytesMut::new() };
    tokio::join!(watch, pump(reader, &output, bounds.idle, &signs)).0
}

async fn pump(mut reader: Reader, output: &mpsc::Sender<Bytes>, idle: Duration, signs: &Signs) {
    loop {
        tokio::select! {
            biased;
            () = signs.tree_gone.cancelled() => break,
            read = reader.read(), if !signs.pipe_closed.is_cancelled() => match read {
                Some(bytes) => drop(output.send(bytes).await),
                None => signs.pipe_closed.cancel(),
            },
            () = sleep(idle), if !signs.silent.is_cancelled() => signs.silent.cancel(),
        }
    }
    let (until, mut allowance) = (Instant::now() + LAST_READ.0, LAST_READ.1);
    while allowance > 0
        && let Ok(Some(bytes)) = timeout_at(until, reader.read()).await
    {
        allowance = allowance.saturating_sub(bytes.len());
        let _ = output.send(bytes).await;
    }
}

struct Reader {
    pipe: Pipe,
    buffer: BytesMut,
}

impl Reader {
    /// What a pipe holds on Linux.
    const ROOM: usize = 64 << 10;

    async fn read(&mut self) -> Option<Bytes> {
        // Short reads share an allocation.
        if self.buffer.capacity() < Self::ROOM / 4 {
            self.buffer.reserve(Self::ROOM);
        }
        let length = self.pipe.read_buf(&mut self.buffer).await.ok()?;
        (length > 0).then(|| self.buffer.split().freeze())
    }
}
