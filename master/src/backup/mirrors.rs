//! Copies the mirrors while git works on them. Everything here blocks.
//!
//! They are more than a cache: the heads of pull requests and whatever was force-pushed away are never fetched again,
//! and queued builds, retries and searches need them.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::destination::{copy_file, make_folders};

const TRIES: u32 = 10;
/// All that makes a repository, in the order to copy it.
const PARTS: [&str; 7] = ["config", "HEAD", "refs", "packed-refs", "logs", "shallow", "objects"];

/// Gives their number.
pub fn copy_all(from: &Path, to: &Path) -> Result<usize> {
    let names = entries(from)?.unwrap_or_default();
    for name in &names {
        Mirror { from: from.join(name), to: to.join(name) }.copy()?;
    }
    Ok(names.len())
}

struct Mirror {
    from: PathBuf,
    to: PathBuf,
}

impl Mirror {
    /// A file goes away when git has repacked, and what it held may now be in a folder that we have passed.
    fn copy(&self) -> Result<()> {
        for _ in 0..TRIES {
            if self.try_to_copy()? {
                return Ok(());
            }
            fs::remove_dir_all(&self.to)
                .with_context(|| format!("cannot remove {}", self.to.display()))?;
        }
        bail!("git changed {} during each of {TRIES} tries to copy it", self.from.display())
    }

    /// git writes objects before the refs to them, and packs before it deletes what it packed. We go the other way.
    fn try_to_copy(&self) -> Result<bool> {
        make_folders(&self.to).with_context(|| format!("cannot make {}", self.to.display()))?;
        for part in PARTS.map(Path::new) {
            if self.from.join(part).exists() && !self.copy_tree(part)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// False if any of it went away meanwhile.
    fn copy_tree(&self, path: &Path) -> Result<bool> {
        let (from, to) = (self.from.join(path), self.to.join(path));
        if !from.is_dir() {
            return copy_file(&from, &to);
        }
        make_folders(&to).with_context(|| format!("cannot make {}", to.display()))?;
        let Some(names) = entries(&from)? else { return Ok(false) };
        for name in names.iter().filter(|name| !is_temporary(path, &name.to_string_lossy())) {
            if !self.copy_tree(&path.join(name))? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// Sorted, which puts `pack` after the folders of loose objects. Absent if the folder is.
fn entries(folder: &Path) -> Result<Option<BTreeSet<OsString>>> {
    let names =
        fs::read_dir(folder).and_then(|it| it.map(|entry| Ok(entry?.file_name())).collect());
    match names {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        names => names.map(Some).with_context(|| format!("cannot list {}", folder.display())),
    }
}

/// No ref ends in `.lock`, but one may well start with `tmp_`.
fn is_temporary(folder: &Path, name: &str) -> bool {
    name.ends_with(".lock")
        || (folder.starts_with("objects")
            && (name.starts_with("tmp_") || name.starts_with(".tmp-")))
}
