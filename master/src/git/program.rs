//! Runs the `git` program on a mirror.

use std::path::Path;
use std::process::{Output, Stdio};
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow, bail};
use tokio::process::Command;

use super::Remote;
use crate::blocking;

/// The first fetch of a repository of LLVM's size takes a good part of an hour on a slow link.
const LONGEST_RUN: Duration = Duration::from_secs(2 * 60 * 60);
/// Characters of git's complaint that are kept.
const COMPLAINT: usize = 500;

const SETTINGS: &[&str] = &[
    // The user's credential helpers and proxies apply, but hooks are for their own repositories.
    "core.hooksPath=/dev/null",
    "http.lowSpeedLimit=100",
    "http.lowSpeedTime=120",
    // A commit that no ref leads to any more can be built again for this long.
    "core.logAllRefUpdates=always",
    "gc.reflogExpire=90.days",
    "gc.reflogExpireUnreachable=90.days",
    // libgit2 reads a commit graph only as one file, in its first form.
    "commitGraph.generationVersion=1",
    "fetch.writeCommitGraph=false",
    // `Upkeep` starts collections and waits for them. They leave the bulk of history as it lies.
    "maintenance.auto=false",
    "gc.autoDetach=false",
    "gc.packRefs=false",
    "gc.bigPackThreshold=256m",
];

/// Returns what it printed. With a `remote`, it can sign in there.
pub async fn git(mirror: &Path, remote: Option<&Remote>, arguments: &[&str]) -> Result<String> {
    let mut git = create_command(mirror);
    if let Some(remote) = remote {
        remote.sign_in(&mut git);
    }
    git.args(arguments);
    let output = run_command(git).await?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        let said = remote.map_or_else(|| said.to_string(), |remote| remote.explain(&said));
        bail!("git says: {}", complaint(&said));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

pub fn create_command(mirror: &Path) -> Command {
    let mut git = Command::new("git");
    git.arg("--git-dir").arg(mirror).args(SETTINGS.iter().flat_map(|setting| ["-c", setting]));
    git.env("GIT_TERMINAL_PROMPT", "0").stdin(Stdio::null()).kill_on_drop(true);
    git
}

/// A non-zero exit status is not an error here.
pub async fn run_command(mut git: Command) -> Result<Output> {
    let output =
        tokio::time::timeout(LONGEST_RUN, git.output()).await.context("git took over two hours")?;
    output.context("cannot run git")
}

/// The error for a failed command that contacted no remote.
pub fn create_error(output: &Output) -> Error {
    anyhow!(
        "git failed ({}): {}",
        output.status,
        complaint(&String::from_utf8_lossy(&output.stderr))
    )
}

/// Only while no git of ours writes there.
pub async fn remove_locks(mirror: &Path) -> Result<()> {
    let pattern = format!("{}/**/*.lock", glob::Pattern::escape(&mirror.to_string_lossy()));
    let remove = move || Ok(glob::glob(&pattern)?.flatten().try_for_each(std::fs::remove_file)?);
    blocking(remove).await.context("cannot remove a stale lock")
}

/// One line that anybody may read. git leaves out an address's password, but not a token that stands as its user.
fn complaint(stderr: &str) -> String {
    let without_user = |word: &str| match word
        .split_once("://")
        .and_then(|(scheme, rest)| Some((scheme, rest.rsplit_once('@')?.1)))
    {
        Some((scheme, host)) => format!("{scheme}://{host}"),
        None => word.to_owned(),
    };
    stderr
        .split_whitespace()
        .map(without_user)
        .collect::<Vec<_>>()
        .join(" ")
        .chars()
        .take(COMPLAINT)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_complaint_shows_no_token() {
        let said = "fatal: could not read Password for 'https://ghp_secret@example.org':\nterminal prompts disabled\n";
        assert_eq!(
            complaint(said),
            "fatal: could not read Password for 'https://example.org': terminal prompts disabled"
        );
    }
}
