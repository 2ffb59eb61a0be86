//! The coordinator's side of each worker's connection, and what happens when a worker goes silent.

mod custody;
mod health;
pub mod notices;
mod recording;
mod secrets;
mod session;
mod settle;
mod silence;
mod test_counts;

pub use session::Admitted;
pub use silence::run;
