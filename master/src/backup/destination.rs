//! The folder that a backup is written to. Everything here blocks.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::folder::{Folder, UNFINISHED};

#[derive(Clone)]
pub struct Destination {
    pub path: PathBuf,
    existed: bool,
}

impl Destination {
    /// Makes the folder, or takes an empty one, for a backup of the folder `data`.
    pub fn begin(path: &Path, data: &Path) -> Result<Self> {
        let cannot = || format!("cannot back up into {}", path.display());
        ensure!(
            !is_inside(path, data).with_context(cannot)?,
            "{} is inside the data folder {}; choose a place outside it",
            path.display(),
            data.display()
        );
        Folder::refuse_unfinished(path)?;
        let existed = match fs::read_dir(path).map(|mut entries| entries.next()) {
            Ok(None) => true,
            Ok(Some(_)) => bail!("{} is not empty; a backup replaces nothing", path.display()),
            Err(error) if error.kind() == ErrorKind::NotFound => false,
            Err(error) => return Err(error).with_context(cannot),
        };
        make_folders(path).with_context(cannot)?;
        // Of two backups that begin at once, one fails here, and has nothing to clear away.
        let marker = create(&path.join(UNFINISHED)).with_context(cannot)?;
        let destination = Self { path: path.to_owned(), existed };
        destination.prepare(marker).inspect_err(|_| destination.abandon()).with_context(cannot)?;
        Ok(destination)
    }

    fn prepare(&self, mut marker: File) -> io::Result<()> {
        fs::set_permissions(&self.path, Permissions::from_mode(0o700))?;
        marker.write_all(b"This backup is being taken, or was interrupted.\n")?;
        sync(&self.path)?;
        create(&self.database()).map(drop)
    }

    /// The database, until the backup is finished.
    pub fn database(&self) -> PathBuf {
        Folder::database(&self.path).with_extension("partial")
    }

    /// Makes all of it durable, and only then a data folder. Gives the bytes that it takes.
    pub fn finish(&self) -> io::Result<u64> {
        sync(&self.database())?;
        fs::rename(self.database(), Folder::database(&self.path))?;
        let marker = self.path.join(UNFINISHED);
        let size = sync_folders(&self.path)? - fs::metadata(&marker)?.len();
        fs::remove_file(marker)?;
        sync(&self.path)?;
        sync(&self.path.join("..")).map(|()| size)
    }

    /// Gives the space back. If that fails too, the marker stays.
    pub fn abandon(&self) {
        let clear = || {
            for entry in fs::read_dir(&self.path)? {
                match entry? {
                    entry if entry.file_name() == UNFINISHED => {}
                    entry if entry.file_type()?.is_dir() => fs::remove_dir_all(entry.path())?,
                    entry => fs::remove_file(entry.path())?,
                }
            }
            fs::remove_file(self.path.join(UNFINISHED))?;
            if self.existed { Ok(()) } else { fs::remove_dir(&self.path) }
        };
        if let Err(error) = clear() {
            tracing::warn!("cannot remove the unfinished backup {}: {error}", self.path.display());
        }
    }
}

/// Copies as much as the file has now, durably. False if there is no such file.
pub fn copy_file(from: &Path, to: &Path) -> Result<bool> {
    let copy = || {
        let mut original = match File::open(from) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
            original => original?,
        };
        to.parent().map_or(Ok(()), make_folders)?;
        let mut copy = create(to)?;
        io::copy(&mut original, &mut copy)?;
        copy.sync_all().map(|()| true)
    };
    copy().with_context(|| format!("cannot copy {} to {}", from.display(), to.display()))
}

pub fn make_folders(path: &Path) -> io::Result<()> {
    DirBuilder::new().mode(0o700).recursive(true).create(path)
}

pub fn sync(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

fn create(path: &Path) -> io::Result<File> {
    File::options().mode(0o600).write(true).create_new(true).open(path)
}

/// Gives the size of the files in them, each of which was synced as it was written.
fn sync_folders(folder: &Path) -> io::Result<u64> {
    let mut size = 0;
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let metadata = entry.metadata()?;
        size += if metadata.is_dir() { sync_folders(&entry.path())? } else { metadata.len() };
    }
    sync(folder).map(|()| size)
}

/// Follows links, as far as `path` exists.
fn is_inside(path: &Path, folder: &Path) -> io::Result<bool> {
    let (path, folder) = (std::path::absolute(path)?, folder.canonicalize()?);
    let existing = path.ancestors().find_map(|ancestor| ancestor.canonicalize().ok());
    Ok(existing.is_some_and(|existing| existing.starts_with(folder)))
}
