//! Brings a mirror up to date.

use std::path::Path;

use anyhow::{Context, Result};
use domain::pull::PullRequestNumber;

use super::program::git;
use super::{History, Remote};
use crate::blocking;

/// Every pull request's head is fetched into this one ref, whose log keeps the earlier ones from being collected.
const PULL_REQUESTS: &str = "refs/buildwright/pull-requests";

pub async fn branches_and_tags(mirror: &Path, remote: &Remote) -> Result<()> {
    // Not `--mirror`: a forge also has a ref for every pull request ever opened.
    fetch(mirror, remote, &["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"]).await?;

    let path = mirror.to_owned();
    if !blocking(move || Ok(History::open(&path)?.has_default_branch())).await? {
        let listing =
            git(mirror, Some(remote), &["ls-remote", "--symref", "--", &remote.url, "HEAD"])
                .await?;
        let theirs = listing
            .lines()
            .find_map(|line| line.strip_prefix("ref: ")?.strip_suffix("\tHEAD"))
            .map(str::to_owned);
        let path = mirror.to_owned();
        blocking(move || History::open(&path)?.choose_default_branch(theirs.as_deref())).await?;
    }
    Ok(())
}

pub async fn pull_request(mirror: &Path, remote: &Remote, number: PullRequestNumber) -> Result<()> {
    fetch(mirror, remote, &[&format!("+refs/pull/{}/head:{PULL_REQUESTS}", number.0)]).await
}

async fn fetch(mirror: &Path, remote: &Remote, refs: &[&str]) -> Result<()> {
    let path = mirror.to_owned();
    blocking(move || History::create(&path)).await.context("cannot create the mirror")?;

    let command = ["fetch", "--quiet", "--prune", "--no-tags", "--", &remote.url];
    git(mirror, Some(remote), &[&command, refs].concat()).await.map(drop)
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;
    use crate::git::SignIn;

    #[tokio::test]
    #[ignore = "needs git"]
    async fn old_heads_of_pull_requests_outlive_a_collection_and_take_one_ref() {
        let dir = tempfile::tempdir().unwrap();
        let run = |line: &str| {
            let mut git = Command::new("git");
            git.args(["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]);
            let output = git.args(line.split(' ')).current_dir(&dir).output().unwrap();
            assert!(output.status.success(), "{output:?}");
            String::from_utf8(output.stdout).unwrap().trim().to_owned()
        };
        run("init --quiet --bare .");
        let (mirror, tree) = (dir.path().join("mirror"), run("mktree"));
        let remote = Remote { url: dir.path().display().to_string(), sign_in: SignIn::UsersOwn };
        let mut heads = Vec::new();
        for (number, subject) in [(1, "first"), (1, "amended"), (2, "other")] {
            let head = run(&format!("commit-tree -m {subject} {tree}"));
            run(&format!("update-ref refs/pull/{number}/head {head}"));
            pull_request(&mirror, &remote, PullRequestNumber(number)).await.unwrap();
            heads.push(head);
        }
        pull_request(&mirror, &remote, PullRequestNumber(3)).await.unwrap_err();
        branches_and_tags(&mirror, &remote).await.unwrap();

        git(&mirror, None, &["gc", "--prune=now"]).await.unwrap();
        for head in heads {
            assert_eq!(run(&format!("-C mirror cat-file -t {head}")), "commit");
        }
        assert_eq!(run("-C mirror for-each-ref --format=%(refname)"), PULL_REQUESTS);
    }
}
