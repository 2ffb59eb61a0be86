//! Artifacts and source, which travel over HTTP beside the WebSocket.
//!
//! Paths are below the coordinator's address, and every request has the worker's token as `Authorization: Bearer`.
//! A refusal is `{"error": "a sentence"}` with a status from 400 to 499. After any other failure, ask again.

use serde::{Deserialize, Serialize};

use crate::BuildId;

/// The most bytes in one request of an upload.
pub const LARGEST_PIECE: usize = 8 << 20;

/// A header of a download: the most bytes that the archive may decompress to.
pub const UNPACKED_LIMIT: &str = "buildwright-unpacked-limit";

/// `POST` takes a [`Piece`] of the archive of one of the worker's running builds, and answers with a [`Receipt`].
/// `GET` serves an archive that such a build is to unpack, and obeys `Range`.
pub fn artifacts_path(worker: &str, build: BuildId) -> String {
    format!("api/v1/workers/{worker}/builds/{build}/artifacts")
}

/// The coordinator's mirror of a repository that one of the worker's running builds checks out, for `git fetch`.
pub fn mirror_path(worker: &str, repository: &str) -> String {
    format!("api/v1/workers/{worker}/repositories/{repository}")
}

/// The query of an upload: the whole archive's size and hash, and where in it the body belongs.
///
/// A body that does not start at the end of what the coordinator holds is ignored, so sending one twice is harmless,
/// and an empty one asks how much is held. If the whole has another hash it is thrown away, and the status is 409.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Piece {
    pub size: u64,
    pub sha256: String,
    pub offset: u64,
}

impl Piece {
    pub fn query(&self) -> String {
        format!("size={}&sha256={}&offset={}", self.size, self.sha256, self.offset)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Receipt {
    /// Bytes that the coordinator has durably. It says the archive's whole size only once it has checked and kept it.
    pub held: u64,
}

/// The size that an archive of `unpacked` bytes can reach if nothing in it compresses.
pub fn largest_archive(unpacked: u64) -> u64 {
    unpacked.saturating_add(unpacked / 128).saturating_add(1 << 10)
}
