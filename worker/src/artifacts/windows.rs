//! Modes, links and names in an archive, on Windows.

use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::io;
use std::os::windows::fs::{symlink_dir, symlink_file};
use std::path::{Path, PathBuf};

/// Any file may be a program here.
pub fn mode(metadata: &Metadata) -> u32 {
    if metadata.is_file() && metadata.permissions().readonly() { 0o555 } else { 0o755 }
}

pub fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    let metadata = path.metadata()?;
    let mut permissions = metadata.permissions();
    permissions.set_readonly(metadata.is_file() && mode & 0o200 == 0);
    fs::set_permissions(path, permissions)
}

/// This needs Developer Mode, or the right to create symbolic links.
pub fn link(target: &Path, link: &Path) -> io::Result<()> {
    // A target with forward slashes is stored as it is, and cannot be followed.
    let target: PathBuf = target.components().collect();
    match link.parent().is_some_and(|folder| folder.join(&target).is_dir()) {
        true => symlink_dir(target, link),
        false => symlink_file(target, link),
    }
}

/// Whether this names an entry of a folder, and not a drive, a stream, a device or, as `.. ` does, another entry.
pub fn is_plain_name(name: &OsStr) -> bool {
    let name = name.to_string_lossy().to_ascii_uppercase();
    let stem = name.split('.').next().unwrap_or_default().trim_end();
    let port = stem.strip_prefix("COM").or(stem.strip_prefix("LPT"));
    let is_device = matches!(stem, "AUX" | "CON" | "CONIN$" | "CONOUT$" | "NUL" | "PRN")
        || port.is_some_and(|port| port.parse().is_ok_and(char::is_numeric));
    !is_device && !name.contains([':', '\0']) && !name.ends_with(['.', ' '])
}

/// A link's target as an archive has it.
pub fn with_slashes(target: &Path) -> PathBuf {
    target.to_string_lossy().replace('\\', "/").into()
}

/// The reverse of `as_encoded_bytes`, for the Unicode names that an archive can bring here.
pub fn path_from(bytes: &[u8]) -> PathBuf {
    String::from_utf8_lossy(bytes).into_owned().into()
}
