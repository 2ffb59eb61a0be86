//! Links somebody's own working tree into a workspace.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use crate::workspace::ensure_inside;
use crate::{files, host};

/// Makes `link` lead to `folder`, whose canonical path is returned.
pub fn link(root: &Path, link: &Path, folder: &Path) -> io::Result<PathBuf> {
    let folder = dunce::canonicalize(folder)?;
    if dunce::canonicalize(link).is_ok_and(|target| target == folder) {
        return Ok(folder);
    }
    if !folder.is_dir() {
        return Err(io::ErrorKind::NotADirectory.into());
    }
    if link == root {
        return Err(io::Error::other("the checkout needs a `dir` below the workspace"));
    }
    if folder.starts_with(link) {
        return Err(io::Error::other("it lies inside the checkout that it would replace"));
    }
    ensure_inside(root, link)?;
    files::remove(link)?;
    fs::create_dir_all(link.parent().unwrap_or(root))?;
    host::link_folder(&folder, link)?;
    Ok(folder)
}
