//! What Buildwright's coordinator and workers exchange.
//!
//! A worker dials out, says [`Hello`] with its [`Facts`], and is given whole [`Plan`]s. It answers with two numbered
//! streams for each build: [`Event`]s and [`Chunk`]s of output. The coordinator says how much of each it [`Held`]s, so
//! either side can restart without losing or repeating anything.
//!
//! Workers are upgraded late. New fields need a default, and new behaviour needs a [`Capability`].

mod event;
mod facts;
mod id;
mod message;
mod path;
mod plan;
pub mod shell;
mod text;
mod token;
pub mod transfer;

pub use event::{
    BuildEnding, Ending, Event, Link, Outcome, Results, StepEnd, StepOutcome, StepStart,
};
pub use facts::{Facts, Gpu};
pub use id::{BuildId, CommitHash, NotACommitHash, StepNumber};
pub use message::{
    Chunk, Frame, Held, Hello, Malformed, Status, ToCoordinator, ToWorker, Unavailable,
    connect_path, limits, slow_transfer,
};
pub use path::{NotInWorkspace, WorkspacePath};
pub use plan::{
    Action, Archive, Artifacts, Capability, Checkout, Clean, CleanWhen, Merge, OnFailure, Origin,
    Plan, PlanLimits, Run, SecretId, SecretValue, Shortcut, Step, StepKind, Submodules,
};
pub use shell::Shell;
pub use text::{Command, Part, Text};
pub use token::{NotATokenHash, ONE_TIME_TOKEN, TokenHash};
