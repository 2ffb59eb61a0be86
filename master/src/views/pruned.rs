//! What a reader is told of that which `server.keep` has pruned.

use domain::build::BuildNumber;
use domain::name::BuilderName;
use protocol::BuildId;
use serde::Serialize;
use utoipa::ToSchema;

use crate::store::{Db, FileKind, Place, StoredFile};
use crate::{Coordinator, Error};

/// Which of a build's files are no longer kept.
#[derive(Debug, Serialize, ToSchema)]
pub struct Pruned {
    pub log: bool,
    pub artifacts: bool,
}

impl Pruned {
    pub(super) async fn of(db: &mut Db, build: BuildId) -> anyhow::Result<Self> {
        let kinds = db.pruned_files(build).await?;
        let [log, artifacts] = [FileKind::Log, FileKind::Artifacts].map(|it| kinds.contains(&it));
        Ok(Self { log, artifacts })
    }
}

/// Refuses a file that is pruned. Gives its row, if it has one.
pub(super) async fn kept_file(
    db: &mut Db,
    build: BuildId,
    kind: FileKind,
) -> Result<Option<StoredFile>, Error> {
    let file = db.file(build, kind).await?;
    if file.as_ref().is_none_or(|file| file.place != Place::Pruned) {
        return Ok(file);
    }
    let what = match kind {
        FileKind::Log => format!("The log of build {build} has"),
        FileKind::Artifacts => format!("The artifacts of build {build} have"),
    };
    Err(Error::Gone(format!("{what} been pruned. The build's page still has its results.")))
}

impl Coordinator {
    /// Why the builder has no build with this number.
    pub(super) async fn missing_number(
        &self,
        db: &mut Db,
        builder: &BuilderName,
        number: BuildNumber,
    ) -> Error {
        let may_be_pruned = self.config().server.keep.builds.is_some() && number.0 > 0;
        match db.last_number(builder).await {
            Ok(last) if may_be_pruned && Some(number) <= last => {
                Error::Gone(format!("Build {number} of `{builder}` has been pruned."))
            }
            Ok(_) => Error::NotFound(format!("The builder `{builder}` has no build {number}.")),
            Err(error) => error.into(),
        }
    }

    /// Why the store has no such build.
    pub(super) async fn missing_build(&self, db: &mut Db, id: BuildId) -> Error {
        let may_be_pruned = self.config().server.keep.builds.is_some() && id.0 > 0;
        match db.has_build_after(id).await {
            Ok(true) if may_be_pruned => Error::Gone(format!("Build {id} has been pruned.")),
            Ok(_) => Error::no_build(id),
            Err(error) => error.into(),
        }
    }
}
