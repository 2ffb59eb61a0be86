//! The workspaces that earlier builds left, as their records tell.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use protocol::WorkspacePath;
use serde::{Deserialize, Serialize};

use super::{BUILT, LOCK, TREE};
use crate::files::{self, Lock};
use crate::home::Home;

// More of the files in a workspace's record.
const ABOUT: &str = "about.json";
/// There from an order to clean until the workspace is gone.
const CONDEMNED: &str = "condemned";

#[derive(Serialize, Deserialize)]
pub(super) struct About {
    /// As plans have it.
    pub name: WorkspacePath,
    /// The same, or that of a copy.
    pub dir: WorkspacePath,
    /// The worker made the folder, and did not find it there.
    pub made: bool,
    /// The directory serves one build only.
    #[serde(default)]
    pub disposable: bool,
}

impl About {
    /// Keeps what is already known of a folder that was not made just now.
    pub fn save(&self, record: &Path) -> io::Result<()> {
        if self.made || Self::load(record).is_none() {
            files::remove(&record.join(CONDEMNED))?;
            fs::write(record.join(ABOUT), serde_json::to_vec(self)?)?;
        }
        Ok(())
    }

    fn load(record: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(record.join(ABOUT)).ok()?).ok()
    }
}

pub struct Kept {
    pub name: WorkspacePath,
    pub root: PathBuf,
    pub record: PathBuf,
    /// By the worker, which removes nothing else.
    pub made: bool,
    pub last_used: SystemTime,
    pub condemned: bool,
    /// Never warm, and removed as soon as no build uses it.
    pub disposable: bool,
}

impl Kept {
    /// Busy ones too.
    pub fn list(home: &Home) -> Vec<Self> {
        let records = fs::read_dir(home.records()).into_iter().flatten().flatten();
        records.filter_map(|entry| Self::read(home, entry.path())).collect()
    }

    fn read(home: &Home, record: PathBuf) -> Option<Self> {
        let About { name, dir, made, disposable } =
            About::load(&record).filter(|it| !it.dir.is_root())?;
        let root = dir.under(home.root());
        Some(Self {
            name,
            // A link in its place is the owner's.
            made: root.symlink_metadata().ok()?.is_dir() && made,
            // Every build adds a file to the record as it starts, and removes it as it ends.
            last_used: record.metadata().ok()?.modified().ok()?,
            condemned: disposable || record.join(CONDEMNED).exists(),
            disposable,
            root,
            record,
        })
    }

    pub fn condemn(&mut self) {
        self.condemned = true;
        // Only a busy workspace needs the file, so a full disk does not stop a clean.
        let _ = fs::write(self.record.join(CONDEMNED), "");
    }

    /// `false` if a build is using it, or if it is not the worker's to remove.
    pub fn remove(&self) -> io::Result<bool> {
        if !self.made {
            return Ok(false);
        }
        let Some(_lock) = Lock::try_take(&self.record.join(LOCK))? else { return Ok(false) };
        remove_workspace(&self.root, &self.record)?;
        Ok(true)
    }
}

/// Removes the workspace at `root`. The caller holds the lock in `record`.
pub(super) fn remove_workspace(root: &Path, record: &Path) -> io::Result<()> {
    tracing::info!("removing the workspace {}", root.display());
    // In this order, a workspace that is only half removed is dirty and still the worker's.
    files::remove(&record.join(TREE))?;
    files::remove(&record.join(BUILT))?;
    files::remove(root)?;
    files::remove(&record.join(ABOUT))
}
