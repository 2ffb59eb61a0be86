//! Whole databases: from either engine into a SQLite file, and from SQLite into PostgreSQL.

mod load;
mod original;
mod snapshot;
mod tables;

pub use load::Export;
pub use original::Original;
pub use snapshot::Snapshot;
