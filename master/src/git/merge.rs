//! Compares a pull request's head with its base.
//!
//! The `git` program finds the merge base and the conflicts, with the worker's settings. libgit2 disagrees with it on
//! some merges, in both directions.

use anyhow::{Context, Result, ensure};
use domain::build::Commit;
use protocol::{CommitHash, Merge};

use super::{History, Mirror, program};

/// Maximum number of conflicting paths that are stored.
const MAX_CONFLICTS: usize = 100;

pub struct Comparison {
    pub commit: Commit,
    pub base: CommitHash,
    /// `None` if the two share no history, and then every difference is a conflict.
    pub merge_base: Option<CommitHash>,
    /// The whole change, from the merge base to the head, in the format of [`History::list_changed_paths`].
    pub files: Vec<String>,
    pub conflicts: Vec<String>,
}

impl Mirror {
    pub async fn compare_with_base(
        &self,
        commit: &CommitHash,
        base: &CommitHash,
    ) -> Result<Comparison> {
        let merge_base = self.find_merge_base(commit, base).await?;
        let (head, since) = (commit.clone(), merge_base.as_ref().unwrap_or(base).clone());
        let read_change = move |history: &History| {
            let files =
                history.differences(Some(&history.commit(&since)?), &history.commit(&head)?)?;
            Ok((history.describe(&head)?, files))
        };
        let (description, files) = self.read(read_change).await?;
        let conflicts = match &merge_base {
            None => Vec::from_iter(files.iter().take(MAX_CONFLICTS).cloned()),
            Some(common) if common == base || common == commit => Vec::new(),
            Some(_) => self.list_conflicts(commit, base).await?,
        };
        Ok(Comparison { commit: description, base: base.clone(), merge_base, files, conflicts })
    }

    pub async fn find_merge_base(
        &self,
        one: &CommitHash,
        other: &CommitHash,
    ) -> Result<Option<CommitHash>> {
        let output = self.run_merge_command(&["merge-base", one.as_str(), other.as_str()]).await?;
        // Git also exits with 1 if it cannot read a commit, and then prints an error.
        if output.status.code() == Some(1) && output.stderr.is_empty() {
            return Ok(None);
        }
        ensure!(output.status.success(), program::create_error(&output));
        Ok(Some(String::from_utf8_lossy(&output.stdout).trim().parse()?))
    }

    async fn list_conflicts(&self, commit: &CommitHash, base: &CommitHash) -> Result<Vec<String>> {
        let options = ["merge-tree", "--write-tree", "--name-only", "--no-messages", "-z"];
        let arguments = [&options[..], &[base.as_str(), commit.as_str()]].concat();
        let output = self.run_merge_command(&arguments).await?;
        if output.status.success() {
            return Ok(Vec::new());
        }
        // A conflict prints the merged tree and then the paths. An error can exit with 1 too.
        let stdout = String::from_utf8_lossy(&output.stdout);
        let paths = stdout.split_terminator('\0').skip(1).take(MAX_CONFLICTS);
        let paths = Vec::from_iter(paths.map(str::to_owned));
        let has_error = String::from_utf8_lossy(&output.stderr).contains("error: ");
        if output.status.code() == Some(1) && !paths.is_empty() && !has_error {
            return Ok(paths);
        }
        Err(program::create_error(&output)).with_context(|| {
            format!("cannot merge {commit} into {base} with merge-tree (git 2.38 or later)")
        })
    }

    async fn run_merge_command(&self, arguments: &[&str]) -> Result<std::process::Output> {
        let mut command = program::create_command(&self.path);
        command.args(Merge::GIT_CONFIG.iter().flat_map(|setting| ["-c", setting]));
        command.envs(Merge::GIT_ENV).env("LC_ALL", "C").args(arguments);
        program::run_command(command).await
    }
}
