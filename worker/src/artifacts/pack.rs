//! Writes the archive. No link is ever followed. Everything here blocks.

use std::fs::{self, File, Metadata};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use tar::{Builder, EntryType, Header};

use super::meter::{self, Meter, at};
use super::select::Selection;
use super::{links, platform};
use crate::process::Bounds;

/// Those about single paths. The rest are counted.
const MOST_WARNINGS: usize = 100;

#[derive(Debug)]
pub struct Packed {
    pub entries: u64,
    /// Before compression.
    pub bytes: u64,
    pub warnings: Vec<String>,
}

/// Packs what `globs` match under the canonical `root`, up to `largest` bytes before compression.
pub fn pack(
    root: &Path,
    globs: &[String],
    largest: u64,
    into: impl Write,
    bounds: &Bounds,
) -> io::Result<Packed> {
    let meter = Meter::new(largest, bounds);
    let encoder = zstd::Encoder::new(into, zstd::DEFAULT_COMPRESSION_LEVEL)?;
    let mut packer = Packer {
        root,
        selection: Selection::new(globs)?,
        tar: Builder::new(meter.watch(encoder)),
        meter: &meter,
        warnings: Vec::new(),
        untold: 0,
    };
    // Each path, and whether a folder above it was taken.
    let mut pending = children(root, Path::new(""), false)?;
    while let Some((path, taken)) = pending.pop() {
        meter::check(bounds)?;
        pending.extend(packer.visit(&path, taken).map_err(at(&path))?);
    }

    let Packer { selection, tar, mut warnings, untold, .. } = packer;
    tar.into_inner()?.stream.finish()?;
    warnings.extend((untold > 0).then(|| format!("and {untold} more like these")));
    warnings.extend(selection.unmatched().map(|glob| format!("`{glob}` matches nothing")));
    Ok(Packed { entries: meter.entries.get(), bytes: meter.bytes.get(), warnings })
}

/// The last in the alphabet comes first, since they go on a stack.
fn children(root: &Path, folder: &Path, taken: bool) -> io::Result<Vec<(PathBuf, bool)>> {
    let entries = fs::read_dir(root.join(folder))?;
    let children = entries.map(|entry| Ok((folder.join(entry?.file_name()), taken)));
    let mut children = children.collect::<io::Result<Vec<_>>>()?;
    children.sort_unstable_by(|one, other| other.cmp(one));
    Ok(children)
}

struct Packer<'a, W: Write> {
    root: &'a Path,
    selection: Selection,
    tar: Builder<W>,
    meter: &'a Meter<'a>,
    warnings: Vec<String>,
    untold: u64,
}

impl<W: Write> Packer<'_, W> {
    /// Packs `path` if it is wanted, and gives what to look at below it.
    fn visit(&mut self, path: &Path, taken: bool) -> io::Result<Vec<(PathBuf, bool)>> {
        let taken = self.selection.takes(path) || taken;
        if !taken && !self.selection.may_lie_below(path) {
            return Ok(Vec::new());
        }
        let metadata = self.root.join(path).symlink_metadata()?;
        if taken {
            self.add(path, &metadata)?;
        } else if metadata.is_symlink() && self.selection.leads_through(path) {
            self.warn(format!("`{}` is a link, and nothing is taken through one", path.display()));
        }
        if metadata.is_dir() { children(self.root, path, taken) } else { Ok(Vec::new()) }
    }

    fn add(&mut self, path: &Path, metadata: &Metadata) -> io::Result<()> {
        if metadata.is_symlink() {
            self.add_link(path, metadata)
        } else if metadata.is_dir() {
            self.meter.admit(path, None, 0)?;
            self.tar.append_data(&mut header(EntryType::Directory, metadata)?, path, io::empty())
        } else if metadata.is_file() {
            self.meter.admit(path, None, metadata.len())?;
            let mut contents = File::open(self.root.join(path))?.take(metadata.len());
            self.tar.append_data(
                &mut header(EntryType::Regular, metadata)?,
                path,
                &mut contents,
            )?;
            match contents.limit() {
                0 => Ok(()),
                _ => Err(io::Error::other("it shrank while it was read")),
            }
        } else {
            self.warn(format!("dropped `{}`, which is no file, folder or link", path.display()));
            Ok(())
        }
    }

    fn add_link(&mut self, path: &Path, metadata: &Metadata) -> io::Result<()> {
        let target = fs::read_link(self.root.join(path))?;
        let Some(target) = links::portable(self.root, path, &target) else {
            let (path, target) = (path.display(), target.display());
            self.warn(format!("dropped the link `{path}`: `{target}` is outside the workspace"));
            return Ok(());
        };
        self.meter.admit(path, Some(&target), 0)?;
        self.tar.append_link(
            &mut header(EntryType::Symlink, metadata)?,
            path,
            platform::with_slashes(&target),
        )
    }

    fn warn(&mut self, warning: String) {
        match self.warnings.len() {
            ..MOST_WARNINGS => self.warnings.push(warning),
            _ => self.untold += 1,
        }
    }
}

/// It tells nothing of the host's users.
fn header(kind: EntryType, metadata: &Metadata) -> io::Result<Header> {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_size(if kind.is_file() { metadata.len() } else { 0 });
    header.set_mode(platform::mode(metadata));
    header.set_mtime(metadata.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs());
    header.set_uid(0);
    header.set_gid(0);
    Ok(header)
}
