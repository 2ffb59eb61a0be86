//! Merges a pull request's head into its base, inside the mirror. No working tree is touched.

use protocol::{CommitHash, Ending};

use super::git::{Git, Repository, Trouble};
use super::plumbing::{MergeResult, Plumbing};

/// The first with `merge-tree --write-tree`.
const OLDEST_GIT: [u32; 2] = [2, 38];

pub fn can_merge(git_version: &str) -> bool {
    git_version.split('.').map_while(|number| number.parse::<u32>().ok()).ge(OLDEST_GIT)
}

/// Never fast-forwards, so that `git diff HEAD~1` is the whole pull request.
///
/// A conflict ends the step as a failure, since it is the author's to resolve.
pub async fn merge(
    git: &mut Git<'_>,
    mirror: &Repository,
    base: &CommitHash,
    head: &CommitHash,
) -> Result<CommitHash, Trouble> {
    let commits = [base.as_str(), head.as_str()];
    let mut plumbing = Plumbing::new(git, mirror, &commits).await?;
    if !plumbing.have_common_ancestor(commits).await? {
        return fail_step(git, "shares no history with its base").await;
    }
    match plumbing.merge_trees(&[], commits).await? {
        MergeResult::Clean(tree) => {
            let parents = if base == head { &commits[..1] } else { &commits };
            plumbing.create_commit(&tree, parents, &format!("Merge {head} into {base}")).await
        }
        MergeResult::Conflicts(paths) => {
            fail_step(git, &format!("conflicts with its base in {paths}")).await
        }
    }
}

async fn fail_step(git: &mut Git<'_>, reason: &str) -> Result<CommitHash, Trouble> {
    git.recorder.output(format!("error: the pull request {reason}\n")).await;
    Err(Ending::Exited(1).into())
}

#[cfg(test)]
mod tests {
    #[test]
    fn versions_of_git_are_compared_by_number() {
        let able = ["2.9.5", "2.37.7", "2.38", "2.38.0", "2.100.1", "3.0"].map(super::can_merge);
        assert_eq!(able, [false, false, true, true, true, true]);
    }
}
