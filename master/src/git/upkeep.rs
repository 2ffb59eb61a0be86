//! Keeps a mirror quick to read, however many years of fetches go into it.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::program::{git, remove_locks};

const INTERVAL: Duration = Duration::from_secs(60 * 60);

/// Whoever holds this has the turn to write to the mirror.
#[derive(Default)]
pub struct Upkeep {
    last: Option<Instant>,
    /// At most one, which dropping this ends.
    collection: JoinSet<()>,
}

impl Upkeep {
    /// A git that was killed leaves locks that fail every later one. But a collection may hold some by right.
    pub async fn remove_stale_locks(&mut self, mirror: &Path) -> Result<()> {
        if self.is_collecting() { Ok(()) } else { remove_locks(mirror).await }
    }

    /// Only when it is due. A mirror works without it, so a failure is only logged.
    pub async fn tidy(&mut self, mirror: &Path) {
        if self.is_collecting() || self.last.is_some_and(|last| last.elapsed() < INTERVAL) {
            return;
        }
        self.last = Some(Instant::now());
        note(mirror, index(mirror).await);
        // This takes minutes on a large repository, so fetches go on meanwhile.
        let mirror = mirror.to_owned();
        self.collection.spawn(async move {
            note(&mirror, git(&mirror, None, &["gc", "--auto", "--quiet"]).await.map(drop));
        });
    }

    fn is_collecting(&mut self) -> bool {
        self.collection.try_join_next();
        !self.collection.is_empty()
    }
}

async fn index(mirror: &Path) -> Result<()> {
    remove_locks(mirror).await?;
    git(mirror, None, &["pack-refs", "--all"]).await?;
    // With it, a walk through history unpacks no commit. Each collection brings it up to date.
    if !tokio::fs::try_exists(mirror.join("objects/info/commit-graph")).await? {
        git(mirror, None, &["commit-graph", "write", "--reachable"]).await?;
    }
    Ok(())
}

fn note(mirror: &Path, tidied: Result<()>) {
    if let Err(error) = tidied {
        tracing::warn!("cannot tidy {}: {error:#}", mirror.display());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::git::{Mirrors, Remote, SignIn};

    #[tokio::test]
    #[ignore = "needs git"]
    async fn packs_do_not_pile_up_and_the_graph_is_one_that_libgit2_reads() {
        let dir = tempfile::tempdir().unwrap();
        let origin = git2::Repository::init_bare(dir.path().join("origin")).unwrap();
        let remote = Remote { url: origin.path().display().to_string(), sign_in: SignIn::UsersOwn };
        let mirror = Mirrors::new(dir.path().into()).get(&"r".parse().unwrap());
        let tree = origin.find_tree(origin.treebuilder(None).unwrap().write().unwrap()).unwrap();
        let author = git2::Signature::now("Test", "test@example.invalid").unwrap();
        let push = async |branch: &str| {
            let name = format!("refs/heads/{branch}");
            origin.commit(Some(&name), &author, &author, branch, &tree, &[]).unwrap();
            mirror.fetch(&remote).await.unwrap();
            while mirror.upkeep.lock().await.collection.join_next().await.is_some() {}
        };
        let graph = || std::fs::read(mirror.path.join("objects/info/commit-graph")).unwrap();
        let packs = || {
            let files = std::fs::read_dir(mirror.path.join("objects/pack")).unwrap().flatten();
            files.filter(|file| file.path().extension().unwrap() == "pack").count()
        };

        push("main").await;
        let first = graph();
        for (key, value) in [("fetch.unpackLimit", "1"), ("gc.autoPackLimit", "2")] {
            git(&mirror.path, None, &["config", key, value]).await.unwrap();
        }
        for branch in ["a", "b", "c"] {
            push(branch).await;
        }
        assert_eq!(packs(), 3);

        mirror.upkeep.lock().await.last = None;
        push("d").await;
        assert_eq!(packs(), 1);
        assert!(graph().len() > first.len());
        // The header counts the chunks. libgit2 passes over a file that has more than the three plain ones.
        assert_eq!([first[6], graph()[6]], [3, 3]);
    }
}
