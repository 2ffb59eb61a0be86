//! The layout of a worker's folder: workspaces at the top, where people look for them, and all else in `.buildwright`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;

#[derive(Clone, Debug)]
pub struct Home {
    root: PathBuf,
}

impl Home {
    /// A folder that need not exist.
    pub fn at(dir: &Path) -> Self {
        Self { root: dir.to_owned() }
    }

    /// Makes what is missing. The paths of the result are canonical.
    pub fn create(dir: &Path) -> anyhow::Result<Self> {
        let create = || {
            let home = Self::at(dir);
            for folder in [home.journals(), home.mirrors(), home.records()] {
                fs::create_dir_all(folder)?;
            }
            dunce::canonicalize(dir)
        };
        let root = create().with_context(|| format!("cannot use the folder {}", dir.display()))?;
        Ok(Self { root })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn identity(&self) -> PathBuf {
        self.own("worker.json")
    }

    pub fn token(&self) -> PathBuf {
        self.own("token")
    }

    pub fn daemon_lock(&self) -> PathBuf {
        self.own("lock")
    }

    pub fn journals(&self) -> PathBuf {
        self.own("journals")
    }

    pub fn mirrors(&self) -> PathBuf {
        self.own("mirrors")
    }

    /// Holds a folder for each workspace, with what the worker knows of it.
    pub fn records(&self) -> PathBuf {
        self.own("workspaces")
    }

    fn own(&self, name: &str) -> PathBuf {
        self.root.join(".buildwright").join(name)
    }
}
