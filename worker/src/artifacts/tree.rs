//! Paths below a workspace that no link lies on the way to. Everything here blocks.

use std::io;
use std::path::{Component, Path, PathBuf};

use super::platform;

/// `path` as plain names, unless it could mean a place outside the folder that it is joined to.
pub fn confined(path: &Path) -> Option<PathBuf> {
    let parts = path.components().filter(|part| *part != Component::CurDir);
    let name = |part| match part {
        Component::Normal(name) if platform::is_plain_name(name) => Some(name),
        _ => None,
    };
    parts.map(name).collect()
}

/// The folders above the relative `path`, from the top.
pub fn folders_above(path: &Path) -> Vec<&Path> {
    let above = path.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty());
    let mut above: Vec<_> = above.collect();
    above.reverse();
    above
}

/// Whether this is a folder, and not a link to one.
pub fn is_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir())
}

/// Whether only folders lie between `root` and the confined `path`.
pub fn is_direct(root: &Path, path: &Path) -> bool {
    folders_above(path).into_iter().all(|folder| is_folder(&root.join(folder)))
}

/// Lets us change what is in `folder`, if it is one. Tells whether it is.
pub fn open_up(folder: &Path) -> io::Result<bool> {
    let Ok(metadata) = folder.symlink_metadata() else { return Ok(false) };
    let mode = platform::mode(&metadata);
    if metadata.is_dir() && mode & 0o700 != 0o700 {
        platform::set_mode(folder, mode | 0o700)?;
    }
    Ok(metadata.is_dir())
}
