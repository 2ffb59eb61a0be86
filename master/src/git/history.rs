//! Reads a mirror. History always runs along first parents. Everything here blocks.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::sync::{Arc, Once};

use anyhow::Result;
use domain::build::Commit;
use domain::trigger::Change;
use git2::{BranchType, Oid, Repository, RepositoryInitOptions};
use jiff::Timestamp;
use protocol::CommitHash;

use super::lines::Lines;

/// Where a new mirror's HEAD points until we know better. No branch can have this name.
const NO_DEFAULT: &str = "refs/buildwright/no-default-branch";
/// Characters kept of a commit's subject or author.
const LONGEST_TEXT: usize = 300;

pub struct History(pub(super) Repository, pub(super) Arc<Lines>);

pub struct Resolved {
    pub commit: Commit,
    /// If it was asked for as the head of one.
    pub branch: Option<String>,
}

/// Git checked each object as it came in, and hashing it again is much of the cost of reading it.
#[expect(unsafe_code, reason = "libgit2 has only a process-wide setting")]
fn disable_hash_verification() {
    static ONCE: Once = Once::new();
    // SAFETY: objects are read only through a `History`, and each waits for `ONCE` before it opens its repository.
    ONCE.call_once(|| unsafe { git2::opts::strict_hash_verification(false) });
}

impl History {
    /// Does nothing if the mirror is there.
    pub(super) fn create(path: &Path) -> Result<()> {
        if Self::open(path).is_err() {
            let mut options = RepositoryInitOptions::new();
            Repository::init_opts(
                path,
                options.bare(true).external_template(false).initial_head(NO_DEFAULT)?,
            )?;
        }
        Ok(())
    }

    pub(super) fn open(path: &Path) -> Result<Self> {
        disable_hash_verification();
        Ok(Self(Repository::open_bare(path)?, Arc::default()))
    }

    pub(super) fn has_default_branch(&self) -> bool {
        self.0.head().is_ok()
    }

    /// A bare repository's HEAD often names a branch that nobody ever pushed, so `theirs` may not do.
    pub(super) fn choose_default_branch(&self, theirs: Option<&str>) -> Result<()> {
        let first = self.branches()?.into_keys().next().map(|name| format!("refs/heads/{name}"));
        let mut choices = theirs
            .into_iter()
            .chain(["refs/heads/main", "refs/heads/master"])
            .chain(first.as_deref());
        if let Some(branch) = choices.find(|name| self.0.find_reference(name).is_ok()) {
            self.0.set_head(branch)?;
        }
        Ok(())
    }

    pub fn has(&self, commit: &CommitHash) -> bool {
        self.commit(commit).is_ok()
    }

    pub fn describe(&self, commit: &CommitHash) -> Result<Commit> {
        describe(&self.commit(commit)?)
    }

    pub fn tip(&self, branch: &str) -> Option<CommitHash> {
        hash(self.0.refname_to_id(&format!("refs/heads/{branch}")).ok()?).ok()
    }

    /// Leaves out a branch whose name is not UTF-8, as no configuration can name it.
    pub fn branches(&self) -> Result<BTreeMap<String, CommitHash>> {
        let mut heads = BTreeMap::new();
        for branch in self.0.branches(Some(BranchType::Local))? {
            let reference = branch?.0.into_reference();
            if let (Ok(name), Some(head)) = (reference.shorthand(), reference.target()) {
                heads.insert(name.to_owned(), hash(head)?);
            }
        }
        Ok(heads)
    }

    /// Those that lead to a commit.
    pub fn tags(&self) -> Result<BTreeMap<String, Commit>> {
        let mut tags = BTreeMap::new();
        for reference in self.0.references_glob("refs/tags/*")? {
            let reference = reference?;
            if let (Ok(name), Ok(commit)) = (reference.shorthand(), reference.peel_to_commit()) {
                tags.insert(name.to_owned(), describe(&commit)?);
            }
        }
        Ok(tags)
    }

    /// Looks up a branch, a tag, a full ref or the start of a hash; with no name, the default branch.
    pub fn resolve(&self, name: Option<&str>) -> Result<Option<Resolved>> {
        let name = name.unwrap_or("HEAD");
        let candidates =
            [format!("refs/heads/{name}"), format!("refs/tags/{name}"), name.to_owned()];
        let reference = candidates
            .iter()
            .find_map(|name| self.0.find_reference(name).and_then(|it| it.resolve()).ok());
        let (commit, branch) = match reference {
            Some(reference) => {
                let branch =
                    reference.shorthand().ok().filter(|_| reference.is_branch()).map(str::to_owned);
                (reference.peel_to_commit(), branch)
            }
            None => (self.0.find_commit_by_prefix(name), None),
        };
        commit.ok().map(|commit| Ok(Resolved { commit: describe(&commit)?, branch })).transpose()
    }

    /// What is new on a branch that moved from `old` to `new`: at most `limit` commits, oldest first, and always the head.
    ///
    /// The oldest is compared with `old` and not with its parent, so that no file's change is missed after a force push
    /// or past the limit.
    pub fn changes(
        &self,
        old: Option<&CommitHash>,
        new: &CommitHash,
        limit: usize,
    ) -> Result<Vec<Change>> {
        let head = self.commit(new)?;
        let Some(mut before) = old.and_then(|old| self.commit(old).ok()) else {
            return Ok(vec![Change { commit: describe(&head)?, since: None }]);
        };
        let mut walk = self.0.revwalk()?;
        walk.simplify_first_parent()?;
        walk.push(head.id())?;
        walk.hide(before.id())?;
        let mut fresh =
            walk.take(limit).map(|id| self.0.find_commit(id?)).collect::<Result<Vec<_>, _>>()?;
        if fresh.is_empty() {
            fresh.push(head);
        }

        let mut changes = Vec::new();
        for commit in fresh.into_iter().rev() {
            let since = (hash(before.id())?, self.differences(Some(&before), &commit)?);
            changes.push(Change { commit: describe(&commit)?, since: Some(since) });
            before = commit;
        }
        Ok(changes)
    }

    /// The files that differ from `since`, or else from the commit's parent.
    pub fn changed_files(
        &self,
        commit: &CommitHash,
        since: Option<&CommitHash>,
    ) -> Result<Vec<String>> {
        let mut paths = self.list_changed_paths(commit, since)?;
        paths.iter_mut().for_each(|path| path.truncate(path.trim_end_matches('/').len()));
        paths.sort_unstable();
        paths.dedup();
        Ok(paths)
    }

    /// [`Self::changed_files`] for path filters: a submodule's path ends with `/`.
    pub fn list_changed_paths(
        &self,
        commit: &CommitHash,
        since: Option<&CommitHash>,
    ) -> Result<Vec<String>> {
        let commit = self.commit(commit)?;
        let before =
            since.and_then(|since| self.commit(since).ok()).or_else(|| commit.parents().next());
        self.differences(before.as_ref(), &commit)
    }

    /// `commit` and its ancestors, up to and with the first that is in `stop`, and at most `limit`.
    pub fn ancestry(
        &self,
        commit: &CommitHash,
        stop: &HashSet<CommitHash>,
        limit: usize,
    ) -> Result<Vec<Commit>> {
        let mut ancestry = Vec::new();
        for ancestor in
            std::iter::successors(Some(self.commit(commit)?), |it| it.parents().next()).take(limit)
        {
            let ancestor = describe(&ancestor)?;
            let reached = stop.contains(&ancestor.hash);
            ancestry.push(ancestor);
            if reached {
                break;
            }
        }
        Ok(ancestry)
    }

    pub(super) fn commit(&self, hash: &CommitHash) -> Result<git2::Commit<'_>> {
        Ok(self.0.find_commit(hash.as_str().parse()?)?)
    }
}

pub(super) fn hash(id: Oid) -> Result<CommitHash> {
    Ok(id.to_string().parse()?)
}

fn describe(commit: &git2::Commit<'_>) -> Result<Commit> {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).chars().take(LONGEST_TEXT).collect();
    Ok(Commit {
        hash: hash(commit.id())?,
        author: text(commit.author().name_bytes()),
        author_email: text(commit.author().email_bytes()),
        subject: text(commit.summary_bytes().unwrap_or_default()),
        committed_at: Timestamp::from_second(commit.time().seconds()).unwrap_or_default(),
    })
}
