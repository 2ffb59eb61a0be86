//! An S3 bucket. Every wait on it has a limit.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use bytes::Bytes;
use domain::config::Storage;
use futures_util::stream::{self, BoxStream, StreamExt, TryStreamExt};
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::path::Path;
use object_store::{
    ClientOptions, GetOptions, GetRange, GetResult, MultipartUpload, ObjectStore, ObjectStoreExt,
    RetryConfig,
};

use crate::secret;

/// The longest silence before an answer, or within one.
pub const ANSWER_TIME: Duration = Duration::from_secs(5);
/// An upload may take this long, plus what its bytes need on the slowest link.
const SEND_TIME: Duration = Duration::from_secs(15);
const SLOWEST_BYTES_PER_SECOND: u64 = 30_000;
/// S3 may take minutes to join an upload's parts.
const JOIN_TIME: Duration = Duration::from_secs(10 * 60);
/// Of the bucket's own words on an error, in bytes.
const LONGEST_REASON: usize = 300;

#[derive(Debug, thiserror::Error)]
pub enum BucketError {
    #[error("the bucket has no such object")]
    Missing,
    /// It does not answer, or refuses.
    #[error("{0}")]
    Failed(String),
}

pub type Pieces = BoxStream<'static, Result<Bytes, BucketError>>;

/// All that a client is made from. It has no `Debug`, which would print the key.
#[derive(Clone, PartialEq)]
pub struct Access {
    settings: Storage,
    access_key: String,
    secret_key: String,
}

pub struct Bucket {
    pub access: Access,
    client: AmazonS3,
}

/// An object, whether or not it exists.
#[derive(Clone)]
pub struct Object {
    bucket: Arc<Bucket>,
    path: Path,
}

/// An upload in parts. The object appears only when it is complete.
pub struct Parts(Box<dyn MultipartUpload>);

impl Access {
    pub async fn read(settings: &Storage) -> Result<Self> {
        let access_key = secret::read(&settings.access_key).await?;
        // It goes into a header, where object_store would panic on anything else.
        ensure!(
            access_key.bytes().all(|byte| byte.is_ascii_graphic()),
            "{} holds more than an access key, which is one word",
            secret::describe(&settings.access_key)
        );
        let secret_key = secret::read(&settings.secret_key).await?;
        Ok(Self { settings: settings.clone(), access_key, secret_key })
    }
}

impl Bucket {
    /// This blocks while it loads the system's certificates.
    pub fn new(access: Access) -> Result<Self> {
        let Storage { bucket, endpoint, region, .. } = &access.settings;
        let is_plain = endpoint.as_ref().is_some_and(|url| url.scheme() == "http");
        let options = ClientOptions::new()
            .with_allow_http(is_plain)
            .with_no_system_certificates(is_plain)
            // It would count the time that a slow reader takes over a download.
            .with_timeout_disabled();
        // Given both keys, object_store looks for no other credentials.
        let mut builder = AmazonS3Builder::new()
            .with_access_key_id(&access.access_key)
            .with_secret_access_key(&access.secret_key)
            .with_bucket_name(bucket)
            .with_region(region)
            .with_client_options(options)
            .with_retry(RetryConfig { max_retries: 2, ..RetryConfig::default() })
            // It would hash each part on the async runtime, and every upload is read back anyway.
            .with_unsigned_payload(true)
            // Not every store has it.
            .with_disable_bulk_delete(true);
        if let Some(endpoint) = endpoint {
            builder = builder.with_endpoint(endpoint.as_str());
        }
        Ok(Self { client: builder.build()?, access })
    }

    /// As `s3://bucket/prefix`.
    pub fn address(&self) -> String {
        self.access.settings.to_string()
    }

    /// `name` is below the prefix.
    pub fn object(self: &Arc<Self>, name: &str) -> Object {
        let path = Path::from(format!("{}/{name}", self.access.settings.prefix));
        Object { bucket: self.clone(), path }
    }

    /// Whether uploads can work at all.
    pub async fn check(self: &Arc<Self>) -> Result<(), BucketError> {
        let object = self.object("check");
        match within(ANSWER_TIME, self.client.put(&object.path, "check".into())).await {
            Err(BucketError::Missing) => Err(BucketError::Failed("there is no such bucket".into())),
            put => put,
        }?;
        // Another installation may be checking too, and have deleted it.
        if let Err(error @ BucketError::Failed(_)) = object.tail(1).await {
            return Err(error);
        }
        // A key that may not delete can still upload.
        let _ = object.delete().await;
        Ok(())
    }
}

impl Object {
    pub async fn put(&self, bytes: Vec<u8>) -> Result<(), BucketError> {
        within(send_time(&bytes), self.bucket.client.put(&self.path, bytes.into())).await.map(drop)
    }

    pub async fn put_in_parts(&self) -> Result<Parts, BucketError> {
        within(ANSWER_TIME, self.bucket.client.put_multipart(&self.path)).await.map(Parts)
    }

    pub async fn delete(&self) -> Result<(), BucketError> {
        match within(ANSWER_TIME, self.bucket.client.delete(&self.path)).await {
            Err(BucketError::Missing) => Ok(()),
            deleted => deleted,
        }
    }

    /// Its size, and up to `length` bytes of its end.
    pub async fn tail(&self, length: u64) -> Result<(u64, Bytes), BucketError> {
        let answer = self.get(GetRange::Suffix(length)).await?;
        Ok((answer.meta.size, within(ANSWER_TIME, answer.bytes()).await?))
    }

    /// Returns once the bucket has answered. The bytes then come as fast as they are taken.
    pub async fn read(&self, range: Range<u64>) -> Result<Pieces, BucketError> {
        let body = self.get(range.clone().into()).await?.into_stream();
        let start = (self.clone(), body, range);
        let pieces = stream::try_unfold(start, |(object, mut body, rest)| async move {
            if rest.is_empty() {
                return Ok(None);
            }
            let piece = match next(&mut body).await {
                Ok(piece) => piece,
                // A store hangs up on a reader that pauses for long.
                Err(_) => {
                    body = object.get(rest.clone().into()).await?.into_stream();
                    next(&mut body).await?
                }
            };
            let rest = rest.start + piece.len() as u64..rest.end;
            Ok(Some((piece, (object, body, rest))))
        });
        Ok(pieces.boxed())
    }

    async fn get(&self, range: GetRange) -> Result<GetResult, BucketError> {
        let options = GetOptions::new().with_range(Some(range));
        within(ANSWER_TIME, self.bucket.client.get_opts(&self.path, options)).await
    }
}

impl Parts {
    pub async fn add(&mut self, bytes: Vec<u8>) -> Result<(), BucketError> {
        within(send_time(&bytes), self.0.put_part(bytes.into())).await
    }

    pub async fn complete(&mut self) -> Result<(), BucketError> {
        within(JOIN_TIME, self.0.complete()).await.map(drop)
    }

    /// If this fails too, the parts stay until the store expires them.
    pub async fn abandon(mut self) {
        let _ = within(ANSWER_TIME, self.0.abort()).await;
    }
}

fn send_time(bytes: &[u8]) -> Duration {
    SEND_TIME + Duration::from_secs(bytes.len() as u64 / SLOWEST_BYTES_PER_SECOND)
}

async fn next(
    body: &mut BoxStream<'static, object_store::Result<Bytes>>,
) -> Result<Bytes, BucketError> {
    let piece = within(ANSWER_TIME, body.try_next()).await?;
    piece.ok_or_else(|| BucketError::Failed("the object is shorter than it should be".to_owned()))
}

async fn within<T>(
    limit: Duration,
    request: impl Future<Output = object_store::Result<T>>,
) -> Result<T, BucketError> {
    let reason = match tokio::time::timeout(limit, request).await {
        Ok(Ok(answer)) => return Ok(answer),
        Ok(Err(object_store::Error::NotFound { .. })) => return Err(BucketError::Missing),
        Ok(Err(error)) => anyhow::Error::from(error).root_cause().to_string(),
        Err(_) => format!("no answer within {}", humantime::format_duration(limit)),
    };
    let reason = &reason[..reason.floor_char_boundary(LONGEST_REASON)];
    Err(BucketError::Failed(reason.replace(char::is_control, " ")))
}
