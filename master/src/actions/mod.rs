//! Everything that people and workers can make the coordinator do.

mod access;
mod builds;
mod hooks;
mod incidents;
mod proofs;
mod proposals;
mod sign_in;
mod transfer;
mod workers;

use domain::audit::Action;

pub use access::Credential;
pub use builds::BuildRequest;
pub use hooks::{Hook, LARGEST_HOOK};
pub use incidents::{Corrected, Correction};
pub use proofs::{Admin, Caller, Keeper, Operator};
pub use proposals::Proposal;
pub use transfer::{SourcePermit, UploadPermit};
pub use workers::PauseRequest;

pub use crate::door::{BrowserKey, Purpose};
pub use crate::git::{GitRequest, LARGEST_GIT_REQUEST};
use crate::{Coordinator, Error};

impl Coordinator {
    /// Reads the configuration again, and tells its warnings. If it is invalid the old one stays in force.
    pub async fn reload(&self, by: &Admin) -> Result<Vec<String>, Error> {
        let file = self.options.config_file.clone();
        let loaded = crate::blocking(move || Ok(crate::config::load(&file))).await?;
        self.metrics.reloaded(loaded.is_ok());
        let refusal = loaded.is_err().then_some("the configuration is invalid");
        let mut tx = self.store.write().await?;
        tx.audit(by.agent.did(Action::Reload).refused(refusal)).await?;
        if let Ok(loaded) = &loaded {
            tx.enrol(&loaded.config).await?;
        }
        tx.commit().await?;
        match loaded {
            Ok(loaded) => {
                self.replace_config(loaded.config);
                tracing::info!("{} reloaded the configuration", by.agent.actor);
                Ok(loaded.warnings)
            }
            Err(invalid) => {
                Err(Error::Invalid(format!("The old configuration stays in force.\n{invalid}")))
            }
        }
    }
}
