//! Finished builds, each read once however often one piece of triage asks for it.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use domain::probe::Trial;
use protocol::BuildId;

use crate::store::Db;

#[derive(Default)]
pub struct Trials(HashMap<BuildId, Arc<Trial>>);

impl Trials {
    pub async fn get(&mut self, db: &mut Db, id: BuildId) -> Result<Arc<Trial>> {
        if let Some(known) = self.0.get(&id) {
            return Ok(known.clone());
        }
        let trial = Arc::new(db.trial(id).await?);
        self.0.insert(id, trial.clone());
        Ok(trial)
    }
}
