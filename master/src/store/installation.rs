//! Which installation this database holds, and which coordinator last took it.

use anyhow::Result;

use super::{Db, Tx};
use crate::random;

/// Made at the first start. It stays the same through backups and moves.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InstallationId(pub String);

impl Db {
    pub async fn installation(&mut self) -> Result<Option<InstallationId>> {
        self.optional("SELECT id FROM installation", &[], |row| row.get("id").map(InstallationId))
            .await
    }
}

impl Tx {
    pub async fn create_installation(&mut self) -> Result<InstallationId> {
        let id = random::token::<16>()?;
        self.execute("INSERT INTO installation (id) VALUES ($1)", &[&id]).await?;
        Ok(InstallationId(id))
    }
}
