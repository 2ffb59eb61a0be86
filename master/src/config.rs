//! Reads `builders.yaml` from the file system.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use domain::config::Files;
pub use domain::config::{Invalid, Loaded};

/// This blocks, for some milliseconds.
pub fn load(path: &Path) -> Result<Loaded, Invalid> {
    domain::config::load(path, &Disk)
}

struct Disk;

impl Files for Disk {
    fn locate(&self, folder: &Path) -> io::Result<PathBuf> {
        fs::canonicalize(Path::new(".").join(folder))
    }

    fn read(&self, path: &Path, limit: u64) -> io::Result<String> {
        let mut bytes = Vec::new();
        File::open(path)?.take(limit + 1).read_to_end(&mut bytes)?;
        if bytes.len() as u64 > limit {
            return Err(io::Error::other(format!("it is larger than {} MB", limit / 1_000_000)));
        }
        String::from_utf8(bytes).map_err(|error| {
            let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            let line = valid.split(|&byte| byte == b'\n').count();
            io::Error::other(format!("line {line} is not UTF-8; save the file in that encoding"))
        })
    }

    fn glob(&self, folder: &Path, pattern: &str) -> io::Result<Vec<PathBuf>> {
        let pattern = Path::new(&glob::Pattern::escape(&folder.to_string_lossy())).join(pattern);
        // As in a shell, so that an editor's hidden lock file is not included.
        let options =
            glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        let paths =
            glob::glob_with(&pattern.to_string_lossy(), options).map_err(io::Error::other)?;
        let paths = paths.map(|path| path.map_err(io::Error::from));
        paths.filter(|path| !path.as_ref().is_ok_and(|path| path.is_dir())).collect()
    }
}
