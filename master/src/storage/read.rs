//! Opens a log or an archive wherever it is.
//!
//! The data folder is tried first. A file leaves it only once it is in the bucket, so a move hides it from nobody.
//! Its size must be the one on record, since a folder that was failed over from keeps the start of what was under way.

use std::io::{self, ErrorKind, SeekFrom};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use bytes::Bytes;
use futures_util::stream::{BoxStream, StreamExt, TryStreamExt};
use parking_lot::Mutex;
use protocol::BuildId;
use tokio::io::{AsyncReadExt, AsyncSeekExt};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_util::io::ReaderStream;

use super::bucket::{ANSWER_TIME, BucketError, Object};
use super::cursor::Cursor;
use super::{describe, object_name};
use crate::logs::{Part, StepLog};
use crate::store::{FileKind, Place, StoredFile};
use crate::{Coordinator, Error, blocking, folder};

/// Threads that may wait for the bucket at once. None waits for a reader.
const THREADS: usize = 64;
/// Bytes of an archive that are read in one trip to the disk.
const READ: usize = 256 << 10;
const BETWEEN_WARNINGS: Duration = Duration::from_secs(60);

/// What all who read from the bucket share.
pub struct Readers {
    threads: Arc<Semaphore>,
    warned: Mutex<Option<Instant>>,
}

/// Runs the work on one log away from the async runtime.
#[derive(Clone)]
pub struct LogAccess(Option<Arc<Remote>>);

pub enum ArchiveFile {
    Local(tokio::fs::File),
    Remote(Box<Remote>),
}

/// A file that is to be found in the bucket.
pub struct Remote {
    file: StoredFile,
    /// The data folder has some of it.
    has_stump: bool,
    object: Object,
    /// The bucket that is configured now.
    address: String,
    readers: Arc<Readers>,
}

/// What the data folder has of a file.
enum Local<T> {
    Whole(T),
    Stump,
    Nothing,
}

/// `known` is the log's row, as the caller has just read it.
pub async fn open_log(
    coordinator: &Coordinator,
    build: BuildId,
    part: Part,
    known: Option<StoredFile>,
) -> Result<(StepLog, LogAccess), Error> {
    if let Local::Whole(log) = local_log(coordinator, build, part, known).await? {
        return Ok((log, LogAccess(None)));
    }
    let Some(file) = coordinator.store.read().await?.file(build, FileKind::Log).await? else {
        return Ok((StepLog::empty(), LogAccess(None)));
    };
    let has_stump = match file.place {
        // It may have printed its first line and finished since the first look.
        Place::Local => match local_log(coordinator, build, part, Some(file.clone())).await? {
            Local::Whole(log) => return Ok((log, LogAccess(None))),
            local => matches!(local, Local::Stump),
        },
        Place::Remote | Place::Pruned => false,
    };
    let remote = Remote::find(coordinator, file, has_stump).await?;
    let cursor = Cursor::open(remote.object.clone()).await.map_err(|it| remote.explain(&it))?;
    let access = LogAccess(Some(Arc::new(remote)));
    Ok((access.run(move || StepLog::packed(cursor, part)).await?, access))
}

/// With no `file`, whatever is there is all that there is so far.
async fn local_log(
    coordinator: &Coordinator,
    build: BuildId,
    part: Part,
    file: Option<StoredFile>,
) -> anyhow::Result<Local<StepLog>> {
    let logs = coordinator.logs.clone();
    let open = move || {
        if let Some(file) = file {
            let size = folder::size(&logs.files(build))?;
            if size > 0 && !file.is_whole(size) {
                return Ok(Local::Stump);
            }
        }
        io::Result::Ok(logs.stored_part(build, part)?.map_or(Local::Nothing, Local::Whole))
    };
    blocking(move || open().context("cannot open a log")).await
}

/// For a build that has an archive of this size on record.
pub async fn open_archive(
    coordinator: &Coordinator,
    build: BuildId,
    size: u64,
) -> Result<ArchiveFile, Error> {
    let archives = coordinator.archives.clone();
    let open = move || match archives.open(build) {
        Ok(file) if file.metadata()?.len() == size => Ok(Local::Whole(file)),
        Ok(_) => Ok(Local::Stump),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Local::Nothing),
        Err(error) => Err(error),
    };
    let has_stump = match blocking(move || open().context("cannot open an archive")).await? {
        Local::Whole(file) => return Ok(ArchiveFile::Local(file.into())),
        local => matches!(local, Local::Stump),
    };
    let file = coordinator.store.read().await?.file(build, FileKind::Artifacts).await?;
    let file = file.ok_or_else(|| never_uploaded(build, FileKind::Artifacts, has_stump))?;
    Ok(ArchiveFile::Remote(Remote::find(coordinator, file, has_stump).await?.into()))
}

impl LogAccess {
    pub fn run<T, W>(&self, work: W) -> impl Future<Output = Result<T, Error>> + use<T, W>
    where
        T: Send + 'static,
        W: FnOnce() -> io::Result<T> + Send + 'static,
    {
        self.clone().wait_for(work)
    }

    async fn wait_for<T: Send + 'static>(
        self,
        work: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        let thread = match &self.0 {
            Some(remote) => {
                let turn = timeout(ANSWER_TIME, remote.readers.threads.clone().acquire_owned());
                let busy =
                    || remote.readers.unavailable(&remote.file, "too many reads wait for it");
                Some(turn.await.ok().and_then(Result::ok).ok_or_else(busy)?)
            }
            None => None,
        };
        let done = blocking(move || {
            let _thread = thread;
            Ok(work())
        });
        done.await?.map_err(|error| {
            match (&self.0, error.get_ref().and_then(|cause| cause.downcast_ref())) {
                (Some(remote), Some(cause)) => remote.explain(cause),
                _ => anyhow::anyhow!(error).context("cannot read a log").into(),
            }
        })
    }
}

impl ArchiveFile {
    pub async fn bytes(
        self,
        range: Range<u64>,
    ) -> Result<BoxStream<'static, io::Result<Bytes>>, Error> {
        match self {
            Self::Local(mut file) => {
                file.seek(SeekFrom::Start(range.start)).await.map_err(anyhow::Error::from)?;
                Ok(ReaderStream::with_capacity(file.take(range.end - range.start), READ).boxed())
            }
            Self::Remote(remote) => {
                let pieces = remote.object.read(range).await.map_err(|it| remote.explain(&it))?;
                Ok(pieces.map_err(io::Error::other).boxed())
            }
        }
    }
}

impl Remote {
    /// Even a row that says `local` may be from a backup that was taken just before the upload.
    async fn find(
        coordinator: &Coordinator,
        file: StoredFile,
        has_stump: bool,
    ) -> Result<Self, Error> {
        if file.place == Place::Pruned {
            let name = describe(file.build, file.kind);
            return Err(Error::Gone(format!("The {name} has been pruned.")));
        }
        let readers = coordinator.storage.readers.clone();
        match super::bucket(coordinator).await {
            Ok(Some(bucket)) => {
                let (object, address) = (bucket.object(&object_name(&file)), bucket.address());
                Ok(Self { file, has_stump, object, address, readers })
            }
            Ok(None) => Err(missing(&file, has_stump, None)),
            Err(error) => Err(readers.unavailable(&file, &format!("{error:#}"))),
        }
    }

    fn explain(&self, error: &BucketError) -> Error {
        match error {
            BucketError::Missing => missing(&self.file, self.has_stump, Some(&self.address)),
            BucketError::Failed(reason) => self.readers.unavailable(&self.file, reason),
        }
    }
}

impl Default for Readers {
    fn default() -> Self {
        Self { threads: Arc::new(Semaphore::new(THREADS)), warned: Mutex::default() }
    }
}

impl Readers {
    /// The reason goes to the coordinator's log, since it may hold addresses.
    fn unavailable(&self, file: &StoredFile, reason: &str) -> Error {
        let mut warned = self.warned.lock();
        if warned.is_none_or(|at| at.elapsed() >= BETWEEN_WARNINGS) {
            *warned = Some(Instant::now());
            tracing::warn!(build = file.build.0, "cannot read from the bucket: {reason}");
        }
        let name = describe(file.build, file.kind);
        Error::Unavailable(format!(
            "The {name} cannot be read from the bucket now. Try again later."
        ))
    }
}

/// `configured` is the bucket that was looked in, if there is one.
fn missing(file: &StoredFile, has_stump: bool, configured: Option<&str>) -> Error {
    let name = describe(file.build, file.kind);
    Error::NotFound(match (&file.bucket, configured) {
        (None, _) => return never_uploaded(file.build, file.kind, has_stump),
        (Some(then), None) => {
            format!("The {name} was moved to {then}, and `server.storage` is no longer set.")
        }
        (Some(then), Some(now)) if then != now => {
            format!(
                "The {name} was moved to {then}. `server.storage` now names {now}, which lacks it."
            )
        }
        (Some(then), Some(_)) => format!("The {name} was moved to {then}, and is no longer there."),
    })
}

fn never_uploaded(build: BuildId, kind: FileKind, has_stump: bool) -> Error {
    let name = describe(build, kind);
    let state = if has_stump { "incomplete in" } else { "missing from" };
    Error::NotFound(format!(
        "The {name} is {state} the data folder, and was never uploaded to a bucket. After a failover, look in the \
         folder that was in use when the build ended."
    ))
}
