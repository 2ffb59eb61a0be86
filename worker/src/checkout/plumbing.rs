//! Creates trees and commits inside the mirror, with hashes that do not depend on the host.

use protocol::{CommitHash, Merge};

use super::git::{Git, Repository, Trouble};

/// Conflicting files that are named; the rest are counted.
const MAX_NAMED_CONFLICTS: usize = 20;

const IDENTITY: [(&str, &str); 4] = [
    ("GIT_AUTHOR_NAME", "Buildwright"),
    ("GIT_AUTHOR_EMAIL", "buildwright@localhost"),
    ("GIT_COMMITTER_NAME", "Buildwright"),
    ("GIT_COMMITTER_EMAIL", "buildwright@localhost"),
];

pub enum MergeResult {
    /// The hash of the merged tree.
    Clean(String),
    /// The conflicting paths, formatted for a message.
    Conflicts(String),
}

pub struct Plumbing<'m, 'a> {
    git: &'m mut Git<'a>,
    mirror: &'m Repository,
    /// Author and committer date of every created commit.
    date: String,
}

impl<'m, 'a> Plumbing<'m, 'a> {
    /// Created commits get the newest committer date of `commits`.
    pub async fn new(
        git: &'m mut Git<'a>,
        mirror: &'m Repository,
        commits: &[&str],
    ) -> Result<Self, Trouble> {
        let mut plumbing = Self { git, mirror, date: String::new() };
        let log = [&["log", "--max-count=1", "--format=@%ct +0000"], commits].concat();
        let (_, output) = plumbing.run_git(&log).await?;
        plumbing.date = output.lines().next_back().unwrap_or_default().to_owned();
        Ok(plumbing)
    }

    pub async fn have_common_ancestor(&mut self, commits: [&str; 2]) -> Result<bool, Trouble> {
        Ok(self.run_git(&["merge-base", commits[0], commits[1]]).await?.0)
    }

    pub async fn list_parents(&mut self, commit: &CommitHash) -> Result<Vec<String>, Trouble> {
        let (_, output) = self.run_git(&["rev-parse", &format!("{commit}^@")]).await?;
        let hashes = output.lines().filter(|line| line.parse::<CommitHash>().is_ok());
        Ok(hashes.map(str::to_owned).collect())
    }

    /// `options` are global git options, such as `-c NAME=VALUE`.
    pub async fn merge_trees(
        &mut self,
        options: &[&str],
        commits: [&str; 2],
    ) -> Result<MergeResult, Trouble> {
        let command = ["merge-tree", "--write-tree", "--name-only", "--no-messages"];
        let (is_clean, output) = self.run_git(&[options, &command, &commits].concat()).await?;
        // Git also exits with 1 for some errors. Only a conflict prints a tree.
        let tree = parse_hash(&output)?.to_string();
        if is_clean {
            return Ok(MergeResult::Clean(tree));
        }
        let lines = output.lines().skip_while(|line| *line != tree).skip(1);
        let mut paths = lines.filter(|line| !line.is_empty());
        let named = Vec::from_iter(paths.by_ref().take(MAX_NAMED_CONFLICTS)).join(", ");
        Ok(MergeResult::Conflicts(match paths.count() {
            0 => named,
            remaining_count => format!("{named} and {remaining_count} more"),
        }))
    }

    pub async fn create_commit(
        &mut self,
        tree: &str,
        parents: &[&str],
        message: &str,
    ) -> Result<CommitHash, Trouble> {
        let mut command = vec!["commit-tree", tree, "-m", message];
        command.extend(parents.iter().flat_map(|parent| ["-p", parent]));
        parse_hash(&self.run_git(&command).await?.1)
    }

    /// Returns false, with the output, if git exits with 1.
    async fn run_git(&mut self, command: &[&str]) -> Result<(bool, String), Trouble> {
        let settings = Merge::GIT_CONFIG.into_iter().flat_map(|setting| ["-c", setting]);
        let args = Vec::from_iter(settings.chain(command.iter().copied()));
        let mut env = [&Merge::GIT_ENV[..], &IDENTITY].concat();
        env.extend([("GIT_AUTHOR_DATE", &*self.date), ("GIT_COMMITTER_DATE", &self.date)]);
        self.git.ask_whether(self.mirror, &args, &env).await
    }
}

fn parse_hash(output: &str) -> Result<CommitHash, Trouble> {
    let hash = output.lines().find_map(|line| line.parse().ok());
    hash.ok_or_else(|| Trouble::Failed(format!("git printed no object hash: {}", output.trim())))
}
