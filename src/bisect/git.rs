//! The user's repository, and a temporary work tree of it. The user's own git does the work, so that partial clones
//! and filters such as LFS behave as they always do.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, bail, ensure};
use protocol::CommitHash;
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use crate::Usage;

const MAX_SUSPECTS: usize = 100_000;
/// git sets these for hooks and aliases. In the temporary tree they would lead back to the user's files and index.
const BINDINGS: [&str; 5] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX"];

pub struct Commit {
    pub hash: CommitHash,
    pub author: String,
    pub subject: String,
    first_parent: Option<CommitHash>,
}

impl Commit {
    const FORMAT: &str = "--format=%H%x00%P%x00%an%x00%s";

    fn parse(line: &str) -> Option<Self> {
        let mut fields = line.split('\0');
        // Strangers wrote these, and they go to a terminal.
        let printable = |text: &str| text.replace(char::is_control, " ");
        Some(Self {
            hash: fields.next()?.parse().ok()?,
            first_parent: fields.next()?.split(' ').next()?.parse().ok(),
            author: printable(fields.next()?),
            subject: printable(fields.next()?),
        })
    }
}

pub struct Range {
    good: CommitHash,
    /// Oldest first. The last is the bad commit.
    pub suspects: Vec<Commit>,
}

impl Range {
    /// Position 0 is the good commit, which is no suspect.
    pub fn suspect(&self, position: usize) -> Option<&Commit> {
        self.suspects.get(position.checked_sub(1)?)
    }

    pub fn at(&self, position: usize) -> &CommitHash {
        self.suspect(position).map_or(&self.good, |commit| &commit.hash)
    }
}

pub struct Repository {
    git_dir: PathBuf,
}

impl Repository {
    pub async fn here() -> anyhow::Result<Self> {
        let mut git = Command::new("git");
        let found = git.args(["rev-parse", "--absolute-git-dir"]).output().await;
        let mut found = found.context("cannot start git")?;
        if !found.status.success() {
            let reason = complaint(&found.stderr);
            bail!(Usage(format!("bisect must run in a git repository: {reason}")));
        }
        found.stdout.pop_if(|byte| *byte == b'\n');
        Ok(Self { git_dir: OsString::from_vec(found.stdout).into() })
    }

    pub async fn range(&self, good: &str, bad: &str) -> anyhow::Result<Range> {
        let (from, to) = (self.resolve("--good", good).await?, self.resolve("--bad", bad).await?);
        let mut git = git(&self.git_dir);
        git.args(["rev-list", "--first-parent", "--encoding=UTF-8", Commit::FORMAT]);
        git.arg(format!("--max-count={}", MAX_SUSPECTS + 1)).arg(format!("{from}..{to}")).arg("--");
        let listed = output(&mut git, "").await.context("cannot list the commits")?;
        let suspects: Vec<Commit> = listed.lines().rev().filter_map(Commit::parse).collect();

        let mistake = match suspects.first().map(|oldest| oldest.first_parent.as_ref()) {
            _ if from == to => format!("--good {good} and --bad {bad} are the same commit"),
            _ if suspects.len() > MAX_SUSPECTS => {
                format!("there are more than {MAX_SUSPECTS} commits from {good} to {bad}")
            }
            Some(Some(parent)) if *parent == from => return Ok(Range { good: from, suspects }),
            Some(Some(fork)) => format!(
                "--good {good} is not a first-parent ancestor of --bad {bad}; if {} passes, where their histories part, give that",
                fork.short()
            ),
            Some(None) => format!(
                "--good {good} is not a first-parent ancestor of --bad {bad}: their histories are unrelated, or the clone is shallow"
            ),
            None => format!("--bad {bad} is an ancestor of --good {good}: are they swapped?"),
        };
        bail!(Usage(mistake))
    }

    async fn resolve(&self, flag: &str, revision: &str) -> anyhow::Result<CommitHash> {
        let verify = async |name: &str| {
            let mut git = git(&self.git_dir);
            git.args(["rev-parse", "--verify", "--quiet", "--end-of-options", name]);
            let unknown =
                || Usage(format!("{flag} {revision:?} names no commit in this repository"));
            output(&mut git, "").await.map_err(|_| unknown())
        };
        // In two steps, since `:/text` would take the suffix for more text.
        let object = verify(revision).await?;
        let commit = verify(&format!("{}^{{commit}}", object.trim())).await?;
        commit.trim().parse().with_context(|| format!("{flag} is {}", commit.trim()))
    }

    /// What each suspect changed against its first parent.
    pub async fn changed_files(&self, range: &Range) -> anyhow::Result<Vec<Vec<String>>> {
        let pairs = (1..=range.suspects.len())
            .map(|position| format!("{} {}\n", range.at(position), range.at(position - 1)));
        let mut git = git(&self.git_dir);
        git.args(["diff-tree", "--stdin", "--always", "-r", "-z", "--name-only", "--no-renames"]);
        let listed = output(&mut git, &pairs.collect::<String>()).await;
        let listed = listed.context("cannot list the changed files")?;

        // Each commit's hash comes before its files.
        let mut changes: Vec<Vec<String>> = Vec::new();
        for name in listed.split_terminator('\0') {
            if range.suspects.get(changes.len()).is_some_and(|next| next.hash.as_str() == name) {
                changes.push(Vec::new());
            } else if let Some(files) = changes.last_mut() {
                files.push(name.to_owned());
            }
        }
        ensure!(changes.len() == range.suspects.len(), "git did not compare every commit");
        Ok(changes)
    }

    /// It has no files until a commit is checked out.
    pub async fn add_work_tree(&self, commit: &CommitHash) -> anyhow::Result<WorkTree> {
        let dir = TempDir::with_prefix("buildwright-bisect-");
        let dir = dir.context("cannot make a temporary folder")?;
        let mut git = self.worktree(&["add", "--quiet", "--detach", "--no-checkout"], dir.path());
        output(git.arg(commit.as_str()), "").await.context("cannot add a work tree")?;
        Ok(WorkTree { dir })
    }

    pub async fn remove_work_tree(&self, tree: WorkTree) -> anyhow::Result<()> {
        // The files go first: git refuses to remove a tree that the command has damaged, but forgets a missing one.
        let path = tree.path().to_owned();
        let deleted = tokio::task::spawn_blocking(|| tree.dir.close()).await?;
        let forgotten = output(&mut self.worktree(&["remove", "--force"], &path), "").await;
        let removed = forgotten.and_then(|_| Ok(deleted?));
        removed.with_context(|| format!("cannot remove the work tree {}", path.display()))
    }

    /// Out of Ctrl-C's reach, so that it never leaves half a work tree.
    fn worktree(&self, args: &[&str], path: &Path) -> Command {
        let mut git = git(&self.git_dir);
        git.arg("worktree").args(args).arg(path).process_group(0);
        git
    }
}

pub struct WorkTree {
    dir: TempDir,
}

impl WorkTree {
    pub fn path(&self) -> &Path {
        self.dir.path()
    }

    /// Of what earlier runs made, only ignored files stay, so that builds are incremental.
    pub async fn check_out(&self, commit: &CommitHash) -> anyhow::Result<()> {
        let check_out = ["checkout", "-qf", "--detach", "--no-recurse-submodules", commit.as_str()];
        for args in [&check_out[..], &["clean", "-qffd"]] {
            // Both paths are spelt out: a search for them could end in the user's own tree.
            let mut git = git(&self.path().join(".git"));
            git.arg("--work-tree").arg(self.path()).args(args).current_dir(self.path());
            let done = output(&mut git, "").await;
            done.with_context(|| format!("cannot check out {}", commit.short()))?;
        }
        Ok(())
    }
}

/// A command that the environment does not tie to the user's work tree.
pub fn unbound(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    for name in BINDINGS {
        command.env_remove(name);
    }
    command
}

fn git(git_dir: &Path) -> Command {
    let mut git = unbound("git");
    git.args(["-c", "core.hooksPath=/dev/null", "--git-dir"]).arg(git_dir).kill_on_drop(true);
    git
}

async fn output(git: &mut Command, input: &str) -> anyhow::Result<String> {
    git.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = git.spawn().context("cannot start git")?;
    let mut stdin = child.stdin.take().context("git has no input")?;
    // If git stops reading, its own complaint says why.
    let feed = async move { stdin.write_all(input.as_bytes()).await };
    let output = tokio::join!(feed, child.wait_with_output()).1?;
    ensure!(output.status.success(), complaint(&output.stderr));
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

fn complaint(stderr: &[u8]) -> String {
    String::from_utf8_lossy(stderr).trim().trim_start_matches("fatal: ").to_owned()
}
