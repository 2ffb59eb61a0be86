//! Reads from the mirror what a change does to the tests that failed.

use anyhow::Result;
use domain::build::StepFailure;
use domain::change::{Change, TestDefinitions};
use protocol::CommitHash;

use crate::git::Mirror;

/// `files` are those that differ between `before` and `after`. Added lines are searched for the tests of `failures`.
pub async fn load_change(
    mirror: &Mirror,
    (before, after): (CommitHash, CommitHash),
    files: Vec<String>,
    failures: &[&StepFailure],
) -> Result<Change> {
    let definitions = TestDefinitions::new(failures.iter().map(|found| &found.failure));
    if definitions.list_names().next().is_none() {
        return Ok(Change { files, ..Change::default() });
    }
    mirror
        .read(move |history| {
            let added_tests = history.find_added_tests((&before, &after), &files, &definitions)?;
            Ok(Change { files, added_tests })
        })
        .await
}
