//! What sign-in keeps in memory. Losing it costs only some questions to the forge.

mod attempts;
mod key;
mod writers;

use tokio::sync::watch;

pub use key::BrowserKey;
pub use writers::Purpose;

#[derive(Default)]
pub struct Door {
    pub attempts: attempts::Attempts,
    pub writers: writers::Writers,
    pub sign_outs: watch::Sender<()>,
}
