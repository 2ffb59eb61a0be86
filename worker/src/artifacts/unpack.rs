//! Unpacks an archive that a stranger may have made. Everything here blocks.
//!
//! Nothing is written through a link, whether the archive or an earlier build made it: each folder on a path is
//! checked to be a real one, and whatever is in a file's place is removed first.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use tar::{Entry, EntryType};

use super::ledger::Entries;
use super::meter::{self, Meter, at};
use super::{links, platform, tree};
use crate::files;
use crate::process::Bounds;

/// Unpacks under `root` up to `largest` decompressed bytes, and tells how many entries there were.
pub fn unpack(
    root: &Path,
    archive: impl Read,
    largest: u64,
    ledger: Entries,
    bounds: &Bounds,
) -> io::Result<u64> {
    let meter = Meter::new(largest, bounds);
    let mut tar = tar::Archive::new(meter.watch(zstd::Decoder::new(archive)?));
    let mut entries = tar.entries()?;
    let mut unpacker =
        Unpacker { root, ledger, now: SystemTime::now(), links: Vec::new(), folders: Vec::new() };
    while let Some(entry) = meter.reading_header(|| entries.next()) {
        let mut entry = entry?;
        let written = entry.path()?.into_owned();
        meter.admit(&written, entry.link_name()?.as_deref(), entry.size())?;
        unpacker.add(&written, &mut entry).map_err(at(&written))?;
    }
    unpacker.finish(bounds)?;
    Ok(meter.entries.get())
}

struct Unpacker<'a> {
    root: &'a Path,
    ledger: Entries,
    /// The time of every file. The archive's own times could be older than what this workspace last built from such
    /// files, which would then not be rebuilt; and with one time for all, none looks out of date beside another.
    now: SystemTime,
    /// These wait, because Windows must know whether a link's target is a folder.
    links: Vec<(PathBuf, PathBuf)>,
    /// Their modes wait, because they may forbid writing.
    folders: Vec<(PathBuf, u32)>,
}

impl Unpacker<'_> {
    fn add(&mut self, written: &Path, entry: &mut Entry<impl Read>) -> io::Result<()> {
        let path = tree::confined(written)
            .ok_or_else(|| refused("it is not a path inside the workspace"))?;
        let (kind, mode) = (entry.header().entry_type(), entry.header().mode()? & 0o777);
        match kind {
            EntryType::Directory if path.as_os_str().is_empty() => {}
            _ if path.as_os_str().is_empty() => return Err(refused("it is the workspace itself")),
            EntryType::Directory => {
                self.make_way(&path)?;
                self.make_folder(&path)?;
                self.folders.push((path, mode));
            }
            EntryType::Regular => self.write_file(&path, mode, entry)?,
            EntryType::Symlink => {
                let target = entry.link_name()?.unwrap_or_default().into_owned();
                if !links::stays_inside(&path, &target) {
                    return Err(refused("it is a link that may lead out of the workspace"));
                }
                self.links.push((path, target));
            }
            EntryType::Link => return Err(refused("it is a hard link")),
            _ => return Err(refused("it is no file, folder or link")),
        }
        Ok(())
    }

    fn write_file(
        &mut self,
        path: &Path,
        mode: u32,
        entry: &mut Entry<impl Read>,
    ) -> io::Result<()> {
        let place = self.clear(path)?;
        let mut file = BufWriter::with_capacity(256 << 10, File::create_new(&place)?);
        if io::copy(entry, &mut file)? < entry.size() {
            return Err(refused("the archive ends inside it"));
        }
        file.into_inner()?.set_modified(self.now)?;
        platform::set_mode(&place, mode)
    }

    fn finish(mut self, bounds: &Bounds) -> io::Result<()> {
        for (path, target) in std::mem::take(&mut self.links) {
            meter::check(bounds)?;
            self.clear(&path)
                .and_then(|place| platform::link(&target, &place))
                .map_err(at(&path))?;
        }
        for (path, mode) in self.folders.iter().rev() {
            // A later entry may have put a link here, or above.
            let place = self.root.join(path);
            if tree::is_direct(self.root, path) && tree::is_folder(&place) {
                platform::set_mode(&place, *mode).map_err(at(path))?;
            }
        }
        self.ledger.close()
    }

    /// Gives the place of `path`, with real folders above it and nothing in it.
    fn clear(&mut self, path: &Path) -> io::Result<PathBuf> {
        self.make_way(path)?;
        self.ledger.add(path)?;
        let place = self.root.join(path);
        files::remove(&place).map(|()| place)
    }

    fn make_way(&mut self, path: &Path) -> io::Result<()> {
        tree::folders_above(path).into_iter().try_for_each(|folder| self.make_folder(folder))
    }

    /// The folders above it are real ones.
    fn make_folder(&mut self, path: &Path) -> io::Result<()> {
        let place = self.root.join(path);
        if !tree::open_up(&place)? {
            self.ledger.add(path)?;
            files::remove(&place)?;
            fs::create_dir(&place)?;
        }
        Ok(())
    }
}

fn refused(why: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, why)
}
