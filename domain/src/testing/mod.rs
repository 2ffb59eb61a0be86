//! Small values for this crate's tests.

pub mod trials;

use protocol::{BuildId, CommitHash, Outcome};

use crate::build::{Build, BuildNumber, Cause, State};
use crate::config::{self, Builder};

pub fn hash(number: u8) -> CommitHash {
    format!("{number:02x}").repeat(20).parse().unwrap()
}

/// A builder named `b`, from the inside of a YAML flow map.
pub fn builder(keys: &str) -> Builder {
    let text =
        format!("repositories: {{r: {{url: /r}}}}\nbuilders: {{b: {{steps: [build], {keys}}}}}");
    config::from_text(&text).unwrap().builders["b"].clone()
}

/// The first build of `builder`, which is queued if it has no outcome.
pub fn build(builder: &str, outcome: Option<Outcome>) -> Build {
    Build {
        id: BuildId(1),
        builder: builder.parse().unwrap(),
        number: BuildNumber(1),
        repository: "r".parse().ok(),
        branch: Some("main".into()),
        tag: None,
        commit: Some(hash(1)),
        base_commit: None,
        pull_request: None,
        head: None,
        trust: crate::pull::Trust::Landed,
        cause: Cause::Push,
        probe_of: None,
        incident: None,
        state: outcome.map_or(State::Queued, |_| State::Finished),
        outcome,
        reason: None,
        worker: None,
        ran_on: None,
        requested_worker: None,
        clean: false,
        started_clean: false,
        is_lost: false,
        retry_of: None,
        attempt: 1,
        queued_at: jiff::Timestamp::UNIX_EPOCH,
        started_at: None,
        finished_at: None,
    }
}
