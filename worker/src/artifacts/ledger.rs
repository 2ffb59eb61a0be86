//! Remembers what was unpacked in a workspace, so that a file that its builder no longer makes does not go on being
//! tested. Everything here blocks.
//!
//! The file has the mark of the build that wrote it and then the paths, each followed by a zero byte.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::meter::at;
use super::{platform, tree};
use crate::files;
use crate::workspace::Workspace;

pub struct Ledger {
    pub file: PathBuf,
    /// Of the running build.
    pub mark: String,
    pub checkouts: Vec<PathBuf>,
}

/// A ledger that is being written.
pub struct Entries(File);

impl Ledger {
    pub fn of(workspace: &Workspace) -> Self {
        Self {
            file: workspace.changed_files().with_file_name("unpacked"),
            mark: workspace.mark.as_str().to_owned(),
            checkouts: workspace.checkouts.iter().map(|(dir, _)| workspace.path(dir)).collect(),
        }
    }

    /// Removes what earlier builds unpacked. What this one has unpacked from other archives stays.
    pub fn begin(&self, root: &Path) -> io::Result<Entries> {
        let old = match fs::read(&self.file) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            old => old?,
        };
        let mut records = old.split(|&byte| byte == 0);
        if records.next() != Some(self.mark.as_bytes()) {
            // After the last zero byte comes nothing, or a path that a crash tore.
            records.next_back();
            let written = self.file.metadata().and_then(|metadata| metadata.modified()).ok();
            for path in records.rev().filter_map(|path| tree::confined(&platform::path_from(path)))
            {
                self.remove(root, &path, written).map_err(at(&path))?;
            }
            fs::write(&self.file, format!("{}\0", self.mark))?;
        }
        File::options().append(true).open(&self.file).map(Entries)
    }

    fn remove(&self, root: &Path, path: &Path, written: Option<SystemTime>) -> io::Result<()> {
        let place = root.join(path);
        let Ok(metadata) = place.symlink_metadata() else { return Ok(()) };
        // Git has put its own file here since.
        let checked_out = self.checkouts.iter().any(|checkout| place.starts_with(checkout))
            && metadata.modified().ok() > written;
        if path.as_os_str().is_empty() || !tree::is_direct(root, path) {
            return Ok(());
        }
        place.parent().map(tree::open_up).transpose()?;
        if metadata.is_dir() {
            // It stays if a build has put something there.
            let _ = fs::remove_dir(&place);
        } else if !checked_out {
            files::remove(&place)?;
        }
        Ok(())
    }
}

impl Entries {
    /// Comes before the path is made, so that a crash leaves nothing unknown.
    pub fn add(&mut self, path: &Path) -> io::Result<()> {
        self.0.write_all(&[path.as_os_str().as_encoded_bytes(), b"\0"].concat())
    }

    /// Whatever is newer than the ledger was not unpacked.
    pub fn close(self) -> io::Result<()> {
        self.0.set_modified(SystemTime::now())
    }
}
