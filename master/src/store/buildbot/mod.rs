//! History as Buildbot's Data API has it.
//!
//! Each of our builds is a request, in a buildset of its own, from when it is queued. It is a build too once it has
//! started. A probe is none of these, since clients take a builder's newest build for its status.

mod changes;
mod ids;
mod select;
mod tables;

pub use select::Table;
pub use tables::{BUILDS, BUILDSETS, CHANGES, REQUESTS};
