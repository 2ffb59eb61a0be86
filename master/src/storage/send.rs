//! Uploads one file, and reads it back.

use std::io::{self, ErrorKind, Read};

use anyhow::{Context, Result, bail};
use futures_util::TryStreamExt;
use ring::digest::{self, SHA256};

use super::bucket::{BucketError, Object};
use super::local_paths;
use crate::store::{FileKind, StoredFile};
use crate::{Coordinator, blocking, folder};

/// Bytes in one request. S3 wants at least 5 MiB in a part, and at most 10,000 parts.
const PART: u64 = 8 << 20;
const MOST_PARTS: u64 = 10_000;

/// What is yet to be sent, and the hash of what has been.
struct Content {
    reader: Box<dyn Read + Send>,
    left: u64,
    hash: digest::Context,
}

/// Neither the data folder nor the bucket has the file.
#[derive(Debug, thiserror::Error)]
pub enum Lost {
    #[error("it is missing from the data folder")]
    Missing,
    #[error("it is incomplete in the data folder")]
    Incomplete,
}

/// If it succeeds, the bucket has the file.
pub async fn send(coordinator: &Coordinator, file: &StoredFile, object: &Object) -> Result<()> {
    let content = match Content::open(coordinator, file).await? {
        Ok(content) => content,
        // The database may be from a backup that was taken just before the upload.
        Err(lost) => {
            return match object.tail(1).await {
                Err(BucketError::Missing) => Err(lost.into()),
                found => Ok(found.map(drop)?),
            };
        }
    };
    let size = content.left;
    let sent = put(object, content).await?.hash.finish();

    let (mut stored, mut hash) = (object.read(0..size).await?, digest::Context::new(&SHA256));
    while let Some(piece) = stored.try_next().await? {
        hash.update(&piece);
    }
    if hash.finish().as_ref() != sent.as_ref() {
        object.delete().await?;
        bail!("the bucket gives back other bytes than it was sent");
    }
    Ok(())
}

async fn put(object: &Object, mut content: Content) -> Result<Content> {
    let part_size = PART.max(content.left.div_ceil(MOST_PARTS));
    if content.left <= part_size {
        let (bytes, content) = content.take(part_size).await?;
        object.put(bytes).await?;
        return Ok(content);
    }
    let mut parts = object.put_in_parts().await?;
    let sent = async {
        while content.left > 0 {
            let bytes;
            (bytes, content) = content.take(part_size).await?;
            parts.add(bytes).await?;
        }
        parts.complete().await?;
        anyhow::Ok(content)
    };
    let sent = sent.await;
    if sent.is_err() {
        parts.abandon().await;
    }
    sent
}

impl Content {
    async fn open(coordinator: &Coordinator, file: &StoredFile) -> Result<Result<Self, Lost>> {
        let (logs, archives) = (coordinator.logs.clone(), coordinator.archives.clone());
        let (paths, file) = (local_paths(coordinator, file.build, file.kind), file.clone());
        let open = move || {
            let size = folder::size(&paths)?;
            if size > 0 && !file.is_whole(size) {
                return Ok(Err(Lost::Incomplete));
            }
            let content = match file.kind {
                _ if size == 0 => None,
                FileKind::Log => logs.pack(file.build)?.map(|(size, log)| Self::new(log, size)),
                FileKind::Artifacts => match archives.open(file.build) {
                    Err(error) if error.kind() == ErrorKind::NotFound => None,
                    archive => Some(Self::new(archive?, size)),
                },
            };
            io::Result::Ok(content.ok_or(Lost::Missing))
        };
        blocking(move || open().context("cannot open it")).await
    }

    fn new(reader: impl Read + Send + 'static, size: u64) -> Self {
        Self { reader: Box::new(reader), left: size, hash: digest::Context::new(&SHA256) }
    }

    async fn take(mut self, most: u64) -> Result<(Vec<u8>, Self)> {
        blocking(move || {
            let mut bytes = vec![0; self.left.min(most) as usize];
            self.reader.read_exact(&mut bytes).context("cannot read it")?;
            self.left -= bytes.len() as u64;
            self.hash.update(&bytes);
            Ok((bytes, self))
        })
        .await
    }
}
