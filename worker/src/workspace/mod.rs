//! A builder's folder on this worker, and the record of what it last built.

mod kept;
mod tree;

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use protocol::{CommitHash, Origin, Plan, WorkspacePath};
use serde::{Deserialize, Serialize};

use crate::files::{self, Lock, blocking};
use crate::home::Home;
use crate::process::{self, Mark};
pub use kept::Kept;
use kept::{About, remove_workspace};
pub use tree::Tree;

// The files in a workspace's record.
const LOCK: &str = "lock";
/// There while a build runs, so one that is found later tells of a crash.
const MARK: &str = "mark";
/// There only between builds, and only if the last one ran its course.
const BUILT: &str = "built.json";
/// Likewise.
const TREE: &str = "tree.json";
const CHANGED_FILES: &str = "changed-files";

/// What a checkout holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Commit(CommitHash),
    Folder(PathBuf),
}

/// What a build folder was last built from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Inputs {
    pub recipe: String,
    pub sources: BTreeMap<WorkspacePath, Source>,
}

/// Kept by folder, because a build that halts or leaves out a stage does not bring that stage's folders up to date.
pub type Built = BTreeMap<WorkspacePath, Inputs>;

/// A workspace that one build has to itself.
pub struct Workspace {
    pub home: Home,
    /// Canonical.
    pub root: PathBuf,
    pub mark: Mark,
    /// Whether an earlier build ran here.
    pub used: bool,
    /// The plan's checkouts.
    pub checkouts: Vec<(WorkspacePath, Origin)>,
    disposable: bool,
    record: PathBuf,
    _lock: Lock,
}

impl Workspace {
    /// Takes the plan's workspace, or its first free copy. It counts as dirty until [`Self::leave`] says otherwise.
    ///
    /// A rerun takes the copy that holds its tree, and only a rerun learns how far that was built. A disposable plan
    /// takes a new directory instead.
    pub async fn claim(dir: &Path, plan: &Plan) -> anyhow::Result<(Self, Built, Tree)> {
        let planned = Tree::planned(plan);
        let disposable = plan.disposable;
        let required_state = (plan.rerun && !disposable).then(|| planned.clone());
        let (dir, name) = (dir.to_owned(), plan.workspace.clone());
        let checkouts =
            planned.checkouts.iter().map(|it| (it.dir.clone(), it.origin.clone())).collect();
        let changed: String = plan.changed_files.iter().flat_map(|path| [path, "\n"]).collect();

        let (workspace, abandoned, held) = blocking(move || {
            let workspace = Self::first_free(
                Home::create(&dir)?,
                &name,
                checkouts,
                required_state.as_ref(),
                disposable,
            )?;
            let required_state = required_state.filter(|_| workspace.used);
            let held = required_state
                .and_then(|required_state| Tree::load_like(&workspace.record, &required_state));
            let abandoned = read_mark(&workspace.record);
            anyhow::Ok((workspace, abandoned, held))
        })
        .await?;
        if let Some(mark) = abandoned {
            process::kill_marked(&mark).await;
        }
        blocking(move || {
            let unwritable = || format!("cannot write to {}", workspace.record.display());
            let built = workspace.begin(&changed).with_context(unwritable)?;
            Ok((workspace, built, held.unwrap_or(planned)))
        })
        .await
    }

    fn first_free(
        home: Home,
        name: &WorkspacePath,
        checkouts: Vec<(WorkspacePath, Origin)>,
        wanted: Option<&Tree>,
        disposable: bool,
    ) -> anyhow::Result<Self> {
        // This rules out the worker's folder itself, and `.buildwright`.
        ensure!(!name.to_string().starts_with('.'), "`{name}` cannot be a workspace's name");
        let base = if disposable { format!("{name}@disposable") } else { name.to_string() };
        let dir_of = |copy: u32| if copy == 1 { base.clone() } else { format!("{base}@{copy}") };
        let record_of = |copy: u32| home.records().join(dir_of(copy).replace('/', "%"));
        let holders = wanted.into_iter().flat_map(|wanted| {
            let known = (1..).take_while(|&copy| record_of(copy).exists());
            known.filter(move |&copy| Tree::load_like(&record_of(copy), wanted).is_some())
        });
        for copy in Vec::from_iter(holders).into_iter().chain(1..u32::MAX) {
            let dir: WorkspacePath = dir_of(copy).parse()?;
            let root = dir.under(home.root());
            let unusable = || format!("cannot use the workspace {}", root.display());
            let record = record_of(copy);
            fs::create_dir_all(&record).with_context(unusable)?;
            if let Some(_lock) = Lock::try_take(&record.join(LOCK)).with_context(unusable)? {
                // An existing directory could not be removed after its build, or is not the worker's.
                if disposable && root.symlink_metadata().is_ok() {
                    continue;
                }
                let used = root.exists();
                About { name: name.clone(), dir, made: !used, disposable }
                    .save(&record)
                    .with_context(unusable)?;
                fs::create_dir_all(&root).with_context(unusable)?;
                let root = dunce::canonicalize(&root).with_context(unusable)?;
                return Ok(Self {
                    home,
                    root,
                    mark: Mark::new(),
                    used,
                    checkouts,
                    disposable,
                    record,
                    _lock,
                });
            }
        }
        bail!("every copy of the workspace {name} is in use")
    }

    fn begin(&self, changed_files: &str) -> io::Result<Built> {
        let built = fs::read(self.record.join(BUILT)).unwrap_or_default();
        // Removed and not overwritten, since ext4 answers an overwrite by flushing.
        for name in [TREE, BUILT, MARK, CHANGED_FILES] {
            files::remove(&self.record.join(name))?;
        }
        fs::write(self.record.join(MARK), self.mark.as_str())?;
        fs::write(self.changed_files(), changed_files)?;
        Ok(serde_json::from_slice(&built).unwrap_or_default())
    }

    /// Frees the workspace. Without `built` it stays dirty. A disposable workspace is removed.
    pub async fn leave(self, built: Option<Built>, tree: Option<Tree>) {
        let built = built.filter(|_| !self.disposable);
        blocking(move || {
            if self.disposable
                && let Err(error) = remove_workspace(&self.root, &self.record)
            {
                tracing::warn!("cannot remove the workspace {}: {error}", self.root.display());
            }
            let save = |built| {
                fs::write(self.record.join(BUILT), serde_json::to_vec(&built)?)?;
                let save = |tree| fs::write(self.record.join(TREE), serde_json::to_vec(&tree)?);
                tree.map_or(Ok(()), save)
            };
            if let Err(error) =
                files::remove(&self.record.join(MARK)).and(built.map_or(Ok(()), save))
            {
                tracing::warn!("cannot write to {}: {error}", self.record.display());
            }
        })
        .await;
    }

    pub fn changed_files(&self) -> PathBuf {
        self.record.join(CHANGED_FILES)
    }

    pub fn path(&self, place: &WorkspacePath) -> PathBuf {
        place.under(&self.root)
    }

    /// Whether `place` lies in somebody's own working tree, which is never changed.
    pub fn is_borrowed(&self, place: &WorkspacePath) -> bool {
        let mut checkouts = self.checkouts.iter();
        checkouts.any(|(dir, origin)| matches!(origin, Origin::Folder(_)) && dir.contains(place))
    }

    /// The plan's checkouts that lie below `place`.
    pub fn checkouts_below(&self, place: &WorkspacePath) -> Vec<&WorkspacePath> {
        let dirs = self.checkouts.iter().map(|(dir, _)| dir);
        dirs.filter(|&dir| dir != place && place.contains(dir)).collect()
    }
}

/// Refuses a path that leaves `root` through a link on the way, before anything there is removed or overwritten.
pub fn ensure_inside(root: &Path, path: &Path) -> io::Result<()> {
    let parent = path.ancestors().skip(1).find_map(|folder| dunce::canonicalize(folder).ok());
    if path == root || parent.is_some_and(|parent| parent.starts_with(root)) {
        return Ok(());
    }
    Err(io::Error::other("a link on the way leads out of the workspace"))
}

/// Kills the processes of the builds that were running when a worker in this folder crashed.
pub async fn kill_abandoned(home: &Home) {
    let records = home.records();
    let abandoned: Vec<_> = blocking(move || {
        let entries = fs::read_dir(records).into_iter().flatten().flatten();
        let crashed = entries.map(|entry| entry.path()).filter(|record| record.join(MARK).exists());
        let locked = |record: PathBuf| {
            let lock = Lock::try_take(&record.join(LOCK)).ok()??;
            Some((read_mark(&record)?, lock))
        };
        crashed.filter_map(locked).collect()
    })
    .await;
    for (mark, _lock) in abandoned {
        process::kill_marked(&mark).await;
    }
}

fn read_mark(record: &Path) -> Option<Mark> {
    Mark::parse(&fs::read_to_string(record.join(MARK)).ok()?)
}
