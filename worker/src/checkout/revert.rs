//! Reverts commits inside the mirror. No working tree is touched, so a failure leaves no git state.

use protocol::{CommitHash, Ending};

use super::git::{Git, Repository, Trouble};
use super::plumbing::{MergeResult, Plumbing};

/// `-X ours` as a merge driver, because `merge-tree` accepts `-X` only from git 2.43.
const PREFER_CURRENT_HUNKS: [&str; 4] = [
    "-c",
    "merge.default=prefer-current",
    "-c",
    "merge.prefer-current.driver=git merge-file --ours %A %O %B",
];

/// Returns `commit` amended with the reverts of `reverted_commits`, applied in order.
///
/// The result has the parents of `commit`, so `git diff HEAD~1` still includes the change under test.
pub async fn revert_commits(
    git: &mut Git<'_>,
    mirror: &Repository,
    commit: &CommitHash,
    reverted_commits: &[CommitHash],
) -> Result<CommitHash, Trouble> {
    let mut plumbing = Plumbing::new(git, mirror, &[commit.as_str()]).await?;
    let mut tree = format!("{commit}^{{tree}}");
    let mut message = format!("Amend {commit}\n");
    for reverted in reverted_commits {
        tree = revert_in_tree(&mut plumbing, &tree, reverted).await?;
        message.push_str(&format!("\nThis reverts commit {reverted}."));
    }
    let parents = plumbing.list_parents(commit).await?;
    plumbing
        .create_commit(&tree, &Vec::from_iter(parents.iter().map(String::as_str)), &message)
        .await
}

/// Merges `tree` with the first parent of `reverted`, using `reverted` as the merge base.
async fn revert_in_tree(
    plumbing: &mut Plumbing<'_, '_>,
    tree: &str,
    reverted: &CommitHash,
) -> Result<String, Trouble> {
    let create_error =
        |reason: &str| Trouble::from(Ending::Unable(format!("cannot revert {reverted}: {reason}")));
    let parents = plumbing.list_parents(reverted).await?;
    let parent = parents.first().ok_or_else(|| create_error("it has no parent commit"))?;
    // Two children of `reverted` select the merge base; `--merge-base` needs git 2.40.
    let merge_base = [reverted.as_str()];
    let current = plumbing.create_commit(tree, &merge_base, "Current").await?;
    let inverse =
        plumbing.create_commit(&format!("{parent}^{{tree}}"), &merge_base, "Inverse").await?;
    let commits = [current.as_str(), inverse.as_str()];
    let result = match plumbing.merge_trees(&[], commits).await? {
        MergeResult::Conflicts(paths) => {
            match plumbing.merge_trees(&PREFER_CURRENT_HUNKS, commits).await {
                // The driver rejects binary files, which newer versions of git report as an error.
                Err(Trouble::Failed(_)) => MergeResult::Conflicts(paths),
                result => result?,
            }
        }
        clean @ MergeResult::Clean(_) => clean,
    };
    match result {
        MergeResult::Clean(tree) => Ok(tree),
        MergeResult::Conflicts(paths) => Err(create_error(&format!("conflicts in {paths}"))),
    }
}
