//! Copies a whole installation: into a backup while it runs, or to PostgreSQL while it is stopped.
//!
//! A backup takes the rows first, as of one moment, and then the files that they name. Files only grow or go away,
//! and the coordinator records where one went before it deletes it. So each is either copied whole, or followed.

mod destination;
mod files;
mod mirrors;
mod moving;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use tokio::fs;

pub use files::Tally;
pub use moving::{Moved, move_to_postgres};

use crate::folder::Folder;
use crate::store::{InstallationId, Original, Snapshot, plainly};
use crate::{blocking, pairing};
use destination::{Destination, copy_file};
use files::Files;

/// What a backup holds.
pub struct Backup {
    pub bytes: u64,
    pub builds: u64,
    pub running: usize,
    pub files: Tally,
    pub mirrors: usize,
    /// What it only points to.
    pub buckets: Vec<Bucketed>,
}

pub struct Bucketed {
    pub address: String,
    pub files: u64,
    pub bytes: u64,
}

/// `postgres` is a URL. Absent means SQLite in the data folder.
pub async fn take(data: &Path, postgres: Option<&str>, to: &Path) -> Result<Backup> {
    let original = open(data, postgres).await.map_err(plainly)?;
    let paths = (to.to_owned(), data.to_owned());
    let destination = blocking(move || Destination::begin(&paths.0, &paths.1)).await?;
    let taken = fill(&destination, &original, data).await;
    if taken.is_err() {
        tokio::task::spawn_blocking(move || destination.abandon()).await?;
    }
    taken.map_err(plainly).with_context(|| format!("cannot back up into {}", to.display()))
}

async fn open(data: &Path, postgres: Option<&str>) -> Result<Original> {
    let (folder, sqlite) = (data.display(), Folder::database(data));
    let noted = installed(data).await?;
    let Some(url) = postgres else {
        ensure!(
            fs::try_exists(&sqlite).await?,
            "the data folder {folder} has no SQLite database. If its database is on PostgreSQL, name that with \
             --database"
        );
        return Original::sqlite(&sqlite).await;
    };
    let original = Original::postgres(url).await?;
    let found = original.read().await?.installation().await?;
    ensure!(
        found.is_some() && found == noted,
        "the data folder {folder} does not belong to this database. Give --data and --database as `serve` has them"
    );
    Ok(original)
}

/// Refuses a folder that no coordinator has used.
async fn installed(data: &Path) -> Result<Option<InstallationId>> {
    let folder = data.to_owned();
    blocking(move || Folder::refuse_unfinished(&folder)).await?;
    let cannot = || format!("cannot read the data folder {}", data.display());
    let noted = pairing::read(&data.join(pairing::NOTE)).await.with_context(cannot)?;
    ensure!(
        noted.is_some() || fs::try_exists(Folder::database(data)).await.with_context(cannot)?,
        "there is no installation in {}; name its data folder with --data",
        data.display()
    );
    Ok(noted)
}

async fn fill(destination: &Destination, original: &Original, data: &Path) -> Result<Backup> {
    let snapshot = Snapshot::take(original, &destination.database()).await;
    let snapshot = snapshot.context("cannot copy the database")?;
    let files = Files { original, snapshot: &snapshot, from: data, to: &destination.path };
    let (running, files) = (files.copy_running().await?, files.copy_finished().await?);
    let (builds, buckets) = (snapshot.builds().await?, snapshot.buckets().await?);
    snapshot.close().await;

    let bucketed = |(address, files, bytes)| Bucketed { address, files, bytes };
    let buckets = buckets.into_iter().map(bucketed).collect();
    let (destination, from) = (destination.clone(), data.to_owned());
    blocking(move || {
        let to = &destination.path;
        // After the rows, so that they have every commit that a row names.
        let mirrors = mirrors::copy_all(&Folder::mirrors(&from), &Folder::mirrors(to))?;
        copy_file(&from.join(pairing::NOTE), &to.join(pairing::NOTE))?;
        let bytes = destination.finish().context("cannot sync it")?;
        Ok(Backup { bytes, builds, running, files, mirrors, buckets })
    })
    .await
}
