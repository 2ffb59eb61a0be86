//! Finds the cause of a failed build in its log.
//!
//! Feed a [`Diagnoser`] the log in pieces of any size, and it ends with a [`Diagnosis`].
//!
//! On the way, `scan` skips to the lines around words of `alarm`. The `runners` (ninja, lit, pytest
//! and so on) divide those among commands and tests, and say which failed. The `tools` (compilers,
//! linkers, sanitizers and so on) read their own reports in each such output, `explain` chooses the
//! one that is the cause, and `findings` keeps it with its excerpt and signature. `cause_list` lists the others.
//! Beside that, `coverage` tells whether work was left undone, and `watch` which tests passed.

mod alarm;
mod announcement;
mod cause;
mod cause_list;
mod context;
mod coverage;
mod cursor;
mod diagnoser;
mod excerpt;
mod explain;
mod failure;
mod findings;
mod line;
pub mod markdown;
mod output;
mod paths;
mod pattern;
mod quotation;
mod render;
mod results;
mod rule;
mod runners;
mod scan;
mod setting;
mod signature;
mod text;
mod tools;
mod watch;

pub use coverage::Coverage;
pub use diagnoser::{Diagnoser, Exit};
pub use failure::{Counts, Diagnosis, Failure, Kind, Signature};
pub use results::is_result_file;
pub use rule::{Rule, RuleError};
pub use setting::Setting;
pub use text::{base_name, counted, plain};
