//! One run of the user's command.

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use anyhow::Context;
use domain::search::Showing;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use protocol::CommitHash;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::git;

/// As for `git bisect run`.
const CANNOT_BE_TESTED: i32 = 125;
/// From SIGTERM to SIGKILL.
const GRACE: Duration = Duration::from_secs(5);

/// Gives nothing if it is interrupted. The command's output goes to stderr, as stdout is for the result.
pub async fn run(
    command: &[OsString],
    dir: &Path,
    commit: &CommitHash,
    interrupt: &CancellationToken,
) -> anyhow::Result<Option<ExitStatus>> {
    let (program, args) = command.split_first().context("there is no command to run")?;
    let mut child = git::unbound(program)
        .args(args)
        .current_dir(dir)
        .env("PWD", dir)
        .env("BUILDWRIGHT_COMMIT", commit.as_str())
        .stdin(Stdio::null())
        .stdout(io::stderr())
        // In our own group, Ctrl-C would reach it first and look like a failure.
        .process_group(0)
        .spawn()
        .with_context(|| cannot_start(Path::new(program), commit))?;
    let group = child.id().map(|id| Pid::from_raw(id.cast_signed()));
    let signal = |signal| group.map(|group| killpg(group, signal));

    let status = interrupt.run_until_cancelled(child.wait()).await;
    if status.is_none() {
        signal(Signal::SIGTERM);
        let _ = timeout(GRACE, child.wait()).await;
    }
    // What one run left behind must not decide the next.
    signal(Signal::SIGKILL);
    status.transpose().context("cannot wait for the command")
}

pub fn showing(status: ExitStatus) -> Showing {
    match status.code() {
        Some(0) => Showing::Passed,
        Some(CANNOT_BE_TESTED) => Showing::Untested,
        _ => Showing::Failed,
    }
}

fn cannot_start(program: &Path, commit: &CommitHash) -> String {
    let name = program.display();
    if program.is_relative() && program.components().count() > 1 {
        let commit = commit.short();
        format!(
            "cannot start {name} in the tree of {commit} (a script outside it needs its full path)"
        )
    } else {
        format!("cannot start {name}")
    }
}
