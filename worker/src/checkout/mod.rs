//! Brings a folder of the workspace to a commit.
//!
//! A checkout is an ordinary repository that borrows its objects from the worker's mirror of the remote.

mod fallback;
mod folder;
mod git;
mod merge;
mod mirror;
mod plumbing;
mod remote;
mod revert;
mod upkeep;

use std::fs;
use std::io;
use std::path::PathBuf;

use protocol::{Checkout, CommitHash, Ending, Merge, Origin, Submodules, WorkspacePath};

use crate::files::{self, blocking};
use crate::transfer::Client;
use crate::workspace::{Source, ensure_inside};
use fallback::Fallback;
pub use git::Git;
use git::{RETRY_PAUSES, Repository, Trouble, worked};
pub use merge::can_merge;
use mirror::Mirror;
use remote::Remote;
pub use upkeep::{differs, has_untracked, remove_untracked};

pub async fn check_out<'a>(
    mut git: Git<'a>,
    checkout: &Checkout,
    coordinator: Option<&'a Client>,
) -> Result<Source, Ending> {
    let (root, dir) = (git.workspace.root.clone(), git.workspace.path(&checkout.dir));
    match &checkout.origin {
        Origin::Folder(path) => {
            let (what, path) = (format!("use {} as the source", path.display()), path.clone());
            let linked = blocking(move || folder::link(&root, &dir, &path)).await;
            linked.map(Source::Folder).map_err(|error| Trouble::from(error).into_ending(&what))
        }
        Origin::Git { url, revision, submodules } => {
            git.remote = Remote::new(url);
            let mirrored = coordinator.zip(checkout.repository.as_deref());
            git.fallback = mirrored.map(|(client, name)| Fallback::new(client, name));
            let what = format!("check out {revision} of {}", git.remote.url);
            let target =
                Wanted { revision, merge: checkout.merge.as_ref(), revert: &checkout.revert };
            let commit = from_git(&mut git, &checkout.dir, target, *submodules).await;
            commit.map(Source::Commit).map_err(|trouble| trouble.into_ending(&what))
        }
    }
}

async fn from_git(
    git: &mut Git<'_>,
    dir: &WorkspacePath,
    wanted: Wanted<'_>,
    submodules: Submodules,
) -> Result<CommitHash, Trouble> {
    let revision = wanted.revision;
    if revision.is_empty() || revision.starts_with(['-', '^']) || revision.contains([':', '*']) {
        return Err(Trouble::Failed("that is neither a commit nor the name of a ref".into()));
    }
    if git.workspace.is_borrowed(dir) {
        return Err(Trouble::Failed(format!("{dir} lies in your own tree, which is not changed")));
    }
    let repository = Repository::working(git.workspace.path(dir));
    let (root, path) = (git.workspace.root.clone(), repository.dir.clone());
    blocking(move || ensure_inside(&root, &path)).await?;

    let mirror = Mirror::new(git, &repository.dir);
    let commit = wanted.obtain(git, &mirror).await?;
    let nested = git.workspace.checkouts_below(dir).into_iter();
    let nested = nested.map(|dir| git.workspace.path(dir)).collect();
    let tree = Tree { repository, mirror, commit, nested };
    tree.switch_or_heal(git, wanted).await?;
    if submodules == Submodules::Recursive {
        tree.update_submodules_or_heal(git).await?;
    }
    Ok(tree.commit)
}

#[derive(Clone, Copy)]
struct Wanted<'a> {
    revision: &'a str,
    merge: Option<&'a Merge>,
    revert: &'a [CommitHash],
}

impl Wanted<'_> {
    /// Brings the commit to check out into the mirror.
    async fn obtain(self, git: &mut Git<'_>, mirror: &Mirror) -> Result<CommitHash, Trouble> {
        let commit = self.fetch_inputs(git, mirror).await?;
        match self.derive_commit(git, mirror, &commit).await {
            Err(Trouble::Failed(_)) if mirror.repair(git, self.get_base(&commit)).await? => {
                let commit = self.fetch_inputs(git, mirror).await?;
                self.derive_commit(git, mirror, &commit).await
            }
            result => result,
        }
    }

    /// Fetches every commit that the plan names, and returns that of `revision`.
    async fn fetch_inputs(self, git: &mut Git<'_>, mirror: &Mirror) -> Result<CommitHash, Trouble> {
        let commit = match self.merge {
            Some(Merge { base, head_ref }) => {
                mirror.obtain(git, base.as_str()).await?;
                mirror.for_head(head_ref.as_deref()).obtain(git, self.revision).await?
            }
            None => mirror.obtain(git, self.revision).await?,
        };
        for reverted in self.revert {
            mirror.obtain(git, reverted.as_str()).await?;
        }
        Ok(commit)
    }

    /// Applies the merge and the reverts to `commit`.
    async fn derive_commit(
        self,
        git: &mut Git<'_>,
        mirror: &Mirror,
        commit: &CommitHash,
    ) -> Result<CommitHash, Trouble> {
        let merged = match self.merge {
            Some(Merge { base, .. }) => merge::merge(git, &mirror.repository, base, commit).await?,
            None => commit.clone(),
        };
        if self.revert.is_empty() {
            return Ok(merged);
        }
        revert::revert_commits(git, &mirror.repository, &merged, self.revert).await
    }

    /// The base of the merge, or else `commit`.
    fn get_base<'c>(&'c self, commit: &'c CommitHash) -> &'c CommitHash {
        self.merge.map_or(commit, |merge| &merge.base)
    }
}

/// A working tree, and the commit that it is to hold.
struct Tree {
    repository: Repository,
    mirror: Mirror,
    commit: CommitHash,
    /// Other checkouts inside this one.
    nested: Vec<PathBuf>,
}

impl Tree {
    async fn switch_or_heal(&self, git: &mut Git<'_>, wanted: Wanted<'_>) -> Result<(), Trouble> {
        if worked(self.switch(git).await)? {
            return Ok(());
        }
        self.repository.remove_stale_locks().await;
        if worked(self.switch(git).await)? {
            return Ok(());
        }
        // No server has a merge or a revert that the worker created, so those are created again.
        let fetched = wanted.revert.first().unwrap_or(&self.commit);
        match self.start_over(git).await {
            Err(Trouble::Failed(_))
                if self.mirror.repair(git, wanted.get_base(fetched)).await? =>
            {
                if wanted.merge.is_some() || !wanted.revert.is_empty() {
                    wanted.obtain(git, &self.mirror).await?;
                }
                self.start_over(git).await
            }
            result => result,
        }
    }

    /// Git rewrites only the files that differ, so the others keep their times.
    async fn switch(&self, git: &mut Git<'_>) -> Result<(), Trouble> {
        self.attach_to_mirror(git).await?;
        let args = ["checkout", "--force", "--no-recurse-submodules", "--detach"];
        git.show(&self.repository, &[&args[..], &[self.commit.as_str(), "--"]].concat()).await
    }

    async fn start_over(&self, git: &mut Git<'_>) -> Result<(), Trouble> {
        git.note("the checkout cannot be updated; making it anew").await;
        self.empty().await?;
        self.switch(git).await
    }

    async fn empty(&self) -> io::Result<()> {
        let (dir, nested) = (self.repository.dir.clone(), self.nested.clone());
        blocking(move || {
            files::all_but(&dir, &nested)?.iter().try_for_each(|path| files::remove(path))?;
            fs::create_dir_all(dir)
        })
        .await
    }

    async fn attach_to_mirror(&self, git: &mut Git<'_>) -> Result<(), Trouble> {
        let (ours, mirror) = (self.repository.clone(), self.mirror.repository.clone());
        let alternates = ours.file("objects/info/alternates");
        let line = format!("{}\n", mirror.dir.join("objects").display());

        let (dir, file, wanted) = (ours.dir.clone(), alternates.clone(), line.clone());
        // Through a link we would be writing to somebody's own tree.
        let is_attached = move || {
            !dir.is_symlink() && fs::read_to_string(file).is_ok_and(|found| found == wanted)
        };
        if !blocking(is_attached).await {
            self.empty().await?;
            let url = git.remote.url.clone();
            git.ask(&ours, &["--work-tree=.", "init", "--quiet", "--template="]).await?;
            git.ask(&ours, &["config", "--", "remote.origin.url", &url]).await?;
            blocking(move || fs::write(alternates, line)).await?;
        }
        // If the remote's history is cut off, the checkout has to know where.
        blocking(move || match fs::read(mirror.file("shallow")) {
            Ok(roots) => fs::write(ours.file("shallow"), roots),
            Err(_) => files::remove(&ours.file("shallow")),
        })
        .await?;
        Ok(())
    }

    async fn update_submodules_or_heal(&self, git: &mut Git<'_>) -> Result<(), Trouble> {
        for pause in RETRY_PAUSES {
            if worked(self.update_submodules(git).await)? {
                return Ok(());
            }
            self.repository.remove_stale_locks().await;
            git.bounds.pause(pause).await?;
        }
        // If they all open, the trouble is at the other end, and the tree is worth keeping.
        let check = ["submodule", "foreach", "--recursive", "git status --short"];
        if !worked(git.ask(&self.repository, &check).await)? {
            self.start_over(git).await?;
        }
        self.update_submodules(git).await
    }

    async fn update_submodules(&self, git: &mut Git<'_>) -> Result<(), Trouble> {
        git.show(&self.repository, &["submodule", "--quiet", "sync", "--recursive"]).await?;
        let update = ["submodule", "update", "--init", "--recursive", "--force", "--progress"];
        git.show(&self.repository, &update).await
    }
}
