//! What a worker sends and fetches over HTTP. The plans of its running builds say what it may.

use anyhow::Context;
use bytes::Bytes;
use domain::name::RepositoryName;
use protocol::transfer::{Piece, Receipt, largest_archive};
use protocol::{Action, Archive, Artifacts, BuildId};

use crate::artifacts::{Flaw, Upload};
use crate::git::{GitAnswer, GitRequest};
use crate::views::Download;
use crate::{Admitted, Error, blocking};

/// Proof that a worker may send this piece, which is asked for before the piece is read.
pub struct UploadPermit {
    worker: Admitted,
    build: BuildId,
    archive: Archive,
    offset: u64,
    /// What the archive may decompress to.
    largest: u64,
}

/// Proof that a worker may fetch a repository.
pub struct SourcePermit {
    worker: Admitted,
    repository: RepositoryName,
}

impl Admitted {
    pub async fn may_upload(self, build: BuildId, piece: Piece) -> Result<UploadPermit, Error> {
        let keeps = |owner, action: &Action| match action {
            Action::Artifacts(Artifacts::Keep { largest, .. }) if owner == build => Some(*largest),
            _ => None,
        };
        let largest = self.find_planned(keeps).await?.ok_or_else(|| {
            Error::Forbidden(format!(
                "Build {build} is not running on the worker `{}`, or keeps no artifacts.",
                self.name
            ))
        })?;
        let Piece { size, sha256, offset } = piece;
        if size > largest_archive(largest) {
            return Err(too_large(largest));
        }
        if size == 0 || sha256.len() != 64 || !sha256.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            let rule = "An archive has a size above 0, and a SHA-256 of 64 hexadecimal digits.";
            return Err(Error::Invalid(rule.into()));
        }
        let archive = Archive { size, sha256: sha256.to_ascii_lowercase() };
        Ok(UploadPermit { worker: self, build, archive, offset, largest })
    }

    /// Also tells what the archive may decompress to.
    pub async fn download(&self, source: BuildId) -> Result<(Download, u64), Error> {
        let unpacks = |_, action: &Action| match action {
            Action::Artifacts(Artifacts::Unpack { build, .. }) if *build == source => Some(()),
            _ => None,
        };
        self.find_planned(unpacks).await?.ok_or_else(|| {
            Error::Forbidden(format!(
                "No build that runs on the worker `{}` takes the artifacts of build {source}.",
                self.name
            ))
        })?;
        let largest = self.coordinator.config().server.limits.artifacts;
        Ok((self.coordinator.artifacts(source).await?, largest))
    }

    pub async fn may_fetch(self, name: &str) -> Result<SourcePermit, Error> {
        let checks_out = |_, action: &Action| match action {
            Action::Checkout(checkout) if checkout.repository.as_deref() == Some(name) => {
                name.parse().ok()
            }
            _ => None,
        };
        let repository = self.find_planned(checks_out).await?.ok_or_else(|| {
            Error::Forbidden(format!(
                "No build that runs on the worker `{}` checks out the repository `{name}`.",
                self.name
            ))
        })?;
        Ok(SourcePermit { worker: self, repository })
    }

    /// Looks through the plans of this worker's running builds.
    async fn find_planned<T>(
        &self,
        look: impl Fn(BuildId, &Action) -> Option<T>,
    ) -> Result<Option<T>, Error> {
        let mut db = self.coordinator.store.read().await?;
        for build in self.builds(&mut db).await? {
            let steps = db.plan(build.id).await?.map(|plan| plan.steps).unwrap_or_default();
            if let Some(found) = steps.iter().find_map(|step| look(build.id, &step.action)) {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }
}

impl UploadPermit {
    pub async fn receive(self, bytes: Bytes) -> Result<Receipt, Error> {
        if self.offset.saturating_add(bytes.len() as u64) > self.archive.size {
            return Err(Error::Invalid("The piece goes past the end of the archive.".into()));
        }
        let upload = self.worker.coordinator.archives.upload(self.build).await;
        // Checking a large archive outlasts a worker's patience, and must not start over when it asks again.
        let task = tokio::spawn(async move { self.append(upload, bytes).await });
        Ok(Receipt { held: task.await.map_err(anyhow::Error::from)?? })
    }

    async fn append(&self, upload: Upload, bytes: Bytes) -> Result<u64, Error> {
        let (build, offset, size) = (self.build, self.offset, self.archive.size);
        let kept = self.worker.coordinator.store.read().await?.archive(build).await?;
        match kept {
            Some(kept) if kept == self.archive => return Ok(size),
            Some(_) => {
                return Err(Error::Conflict(format!("Build {build} already has other artifacts.")));
            }
            None => {}
        }
        let append =
            move || Ok((upload.append(offset, &bytes).context("cannot write an archive")?, upload));
        match blocking(append).await? {
            (held, _) if held < size => Ok(held),
            (_, upload) => self.keep(upload).await.map(|()| size),
        }
    }

    async fn keep(&self, upload: Upload) -> Result<(), Error> {
        let (archive, largest) = (self.archive.clone(), self.largest);
        let inspect = move || {
            Ok((upload.inspect(&archive, largest).context("cannot read an archive")?, upload))
        };
        let (flaw, upload) = blocking(inspect).await?;
        let refusal = match flaw {
            Some(Flaw::WrongHash) => {
                Error::Conflict("What arrived does not have the archive's SHA-256.".into())
            }
            Some(Flaw::NotZstd) => Error::Invalid("The archive is not in zstd's format.".into()),
            Some(Flaw::TooLarge) => too_large(largest),
            None if self.record().await? => return Ok(blocking(|| Ok(upload.finish()?)).await?),
            None => Error::Forbidden(format!("Build {} is no longer running.", self.build)),
        };
        blocking(|| Ok(upload.discard()?)).await?;
        Err(refusal)
    }

    async fn record(&self) -> anyhow::Result<bool> {
        let mut tx = self.worker.coordinator.store.write().await?;
        let recorded = tx.put_archive(self.build, &self.archive).await?;
        tx.commit().await.map(|()| recorded)
    }
}

fn too_large(largest: u64) -> Error {
    Error::Invalid(format!(
        "The artifacts are over {largest} bytes, all that server.limits.artifacts allows."
    ))
}

impl SourcePermit {
    pub async fn upload_pack(self, request: GitRequest) -> Result<GitAnswer, Error> {
        let coordinator = &self.worker.coordinator;
        let turn = coordinator.pack_turns.wait(&self.worker.name).await?;
        let request = blocking(|| Ok(request.inflated())).await?.map_err(Error::Invalid)?;
        let mirror = coordinator.mirrors.get(&self.repository);
        mirror.read(|_| Ok(())).await.map_err(|_| {
            Error::NotFound(format!(
                "There is no mirror of the repository `{}` yet.",
                self.repository
            ))
        })?;
        Ok(mirror.upload_pack(request, turn)?)
    }
}
