//! Opens the database that goes with a data folder.
//!
//! Logs and artifacts are filed by their build's id. With another installation's database, or an empty one, new builds
//! would meet old files. So a folder notes whose it is. One with no history yet goes with any database.

use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result, bail};
use tokio::fs;

use crate::folder::Folder;
use crate::owner::Owner;
use crate::rewind;
use crate::store::{InstallationId, Store};

pub const NOTE: &str = "installation";

/// The caller holds the folder's lock. `postgres` is a URL.
pub async fn open(data: &Path, postgres: Option<&str>, owner: &Owner) -> Result<Store> {
    let (note, sqlite, folder) = (data.join(NOTE), Folder::database(data), data.display());
    let noted = read(&note).await.with_context(|| format!("cannot read {}", note.display()))?;
    let has_sqlite = fs::try_exists(&sqlite).await?;
    let store = match postgres {
        Some(url) => Store::postgres(url).await?,
        None if noted.is_some() && !has_sqlite => bail!(
            "the data folder {folder} has been used, but has no SQLite database. If its database is on PostgreSQL, \
             name that with --database. To start afresh, use an empty folder"
        ),
        None => Store::sqlite(&sqlite).await?,
    };

    let mut tx = store.write().await?;
    let id = match tx.installation().await? {
        None if postgres.is_some() && has_sqlite => bail!(
            "the data folder {folder} keeps its history in SQLite, and the PostgreSQL database is empty. Move the \
             installation there with `buildwright move`, or leave --database out, or use an empty folder"
        ),
        found if noted.is_some() && found != noted => bail!(
            "the data folder {folder} has the logs of another database than this one. Use the database that it was \
             last used with, or an empty folder"
        ),
        Some(_) if postgres.is_some() && has_sqlite => bail!(
            "the data folder {folder} has a SQLite database of its own, as a backup does. To go on from that, leave \
             --database out or move it into an empty database. To go on from PostgreSQL's, delete {}",
            sqlite.display()
        ),
        Some(id) => id,
        None => tx.create_installation().await?,
    };
    tx.commit().await?;

    if noted.is_none() {
        let written = fs::write(&note, format!("{}\n", id.0)).await;
        written.with_context(|| format!("cannot write {}", note.display()))?;
    }
    if let Some(server) = store.server() {
        server.claim(owner).await?;
    }
    rewind::mend(&store, data).await?;
    Ok(store)
}

/// A power cut may have left it empty.
pub async fn read(note: &Path) -> std::io::Result<Option<InstallationId>> {
    match fs::read_to_string(note).await {
        Ok(text) => Ok(text.split_whitespace().next().map(|id| InstallationId(id.to_owned()))),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}
