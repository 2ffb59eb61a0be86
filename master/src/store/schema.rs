//! Refuses a database whose schema this program does not know.

use anyhow::{Result, bail, ensure};
use sqlx::migrate::{Migrate, Migrator};

/// It only reads. A database without a readable record of migrations passes, and is for the migrator to judge.
pub async fn check(connection: &mut (dyn Migrate + Send), ours: &Migrator) -> Result<()> {
    let applied = connection.list_applied_migrations(&ours.table_name).await.unwrap_or_default();
    let known = ours.iter().map(|migration| migration.version).max().unwrap_or_default();
    if let Some(newest) = applied.last().filter(|newest| newest.version > known) {
        bail!(
            "it is from a newer version of Buildwright: its schema is number {}, and this program knows up to {known}. \
             Nothing was changed. Run the newer version, or restore a backup from before the upgrade",
            newest.version
        );
    }
    for theirs in &applied {
        ensure!(
            ours.iter().any(|it| it.version == theirs.version && it.checksum == theirs.checksum),
            "its migration {} differs from this program's, so a modified or unreleased build made it, or another \
             program did. Nothing was changed",
            theirs.version
        );
    }
    Ok(())
}
