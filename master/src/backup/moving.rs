//! Moves an installation's database from SQLite to PostgreSQL. Its files stay where they are.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tokio::fs;
use tracing::instrument::WithSubscriber;
use tracing::subscriber::NoSubscriber;

use super::destination::sync;
use crate::blocking;
use crate::folder::Folder;
use crate::store::{Export, Store, plainly};

pub struct Moved {
    pub rows: u64,
    /// Where the SQLite file is now.
    pub set_aside: PathBuf,
}

pub async fn move_to_postgres(data: &Path, url: &str) -> Result<Moved> {
    super::installed(data).await?;
    let folder = data.to_owned();
    let _lock = blocking(move || Folder::take(&folder)).await?;
    let file = Folder::database(data);
    ensure!(
        fs::try_exists(&file).await?,
        "the data folder {} has no SQLite database, so its installation is on PostgreSQL already. To move it to \
         another database, take a backup and move that",
        data.display()
    );

    let sqlite = Export::open(&file).await.map_err(plainly);
    let mut sqlite = sqlite.with_context(|| format!("cannot open {}", file.display()))?;
    let postgres = Store::postgres(url).await?;
    // sqlx would warn of each slow statement.
    let load = sqlite.load_into(&postgres).with_subscriber(NoSubscriber::new());
    let rows = load.await.map_err(plainly).context("cannot move into the database")?;

    let set_aside = file.with_added_extension("moved");
    let put_away = async {
        sqlite.close().await?;
        fs::rename(&file, &set_aside).await?;
        let folder = data.to_owned();
        blocking(move || Ok(sync(&folder)?)).await
    };
    put_away.await.map_err(plainly).with_context(|| {
        format!("all of it is in PostgreSQL, but you must set {} aside yourself", file.display())
    })?;
    Ok(Moved { rows, set_aside })
}
