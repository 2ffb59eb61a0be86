//! Runs a worker's `health` command.

use std::path::Path;
use std::time::Duration;

use protocol::{Command, Ending, Shell, limits};
use tokio_util::sync::CancellationToken;

use super::command::Scope;
use super::exports::Exports;
use crate::policy::Policy;
use crate::process::{Captured, capture};

const TIME_LIMIT: Duration = Duration::from_secs(120);

/// What is wrong, as a sentence. `dir` is the worker's folder.
pub async fn check_health(
    command: &Command,
    dir: &Path,
    policy: &Policy,
    cancel: CancellationToken,
) -> Option<String> {
    let scope = Scope { root: dir, policy, exports: &Exports::default(), secrets: Vec::new() };
    let captured = match scope.invocation(command, Shell::System, dir, &[]).await {
        Ok(invocation) => {
            let invocation = policy.apply(invocation, &[("BUILDWRIGHT_WORKSPACE", dir)]);
            capture(invocation, TIME_LIMIT, limits::TEXT, cancel).await
        }
        Err(ending) => Captured { ending, output: String::new() },
    };
    (captured.ending != Ending::Exited(0)).then(|| captured.problem("the health command"))
}
