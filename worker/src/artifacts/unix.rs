//! Modes, links and names in an archive, on Unix.

use std::ffi::OsStr;
use std::fs::{self, Metadata, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// Without the set-user-id, set-group-id and sticky bits.
pub fn mode(metadata: &Metadata) -> u32 {
    metadata.permissions().mode() & 0o777
}

pub fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode))
}

pub fn link(target: &Path, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, link)
}

/// Whether this names an entry of a folder, and nothing else.
pub fn is_plain_name(name: &OsStr) -> bool {
    !name.as_bytes().contains(&0)
}

/// A link's target as an archive has it.
pub fn with_slashes(target: &Path) -> PathBuf {
    target.to_owned()
}

/// The reverse of `as_encoded_bytes`.
pub fn path_from(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}
