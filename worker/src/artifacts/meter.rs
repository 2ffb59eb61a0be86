//! The limits on an archive, which hold alike for packing and unpacking.

use std::cell::Cell;
use std::io::{self, Read, Write};
use std::path::Path;

use crate::process::Bounds;

/// Files, folders and links.
const MOST_ENTRIES: u64 = 1_000_000;
/// Bytes in all their paths and targets. Unpacking holds those of folders and links in memory.
const MOST_NAMES: u64 = 250_000_000;
/// Bytes before an entry's contents, which the `tar` crate reads into memory whatever size they claim.
const LARGEST_HEADER: u64 = 64_000;

#[derive(Debug, thiserror::Error)]
#[error("the artifacts {0}")]
struct Excess(String);

pub fn is_excess(error: &io::Error) -> bool {
    error.get_ref().is_some_and(|inner| inner.is::<Excess>())
}

/// In the units of the configuration and the pages.
pub fn amount(bytes: u64) -> String {
    bytesize::ByteSize(bytes).display().si().to_string()
}

/// Stops blocking work once the step is over. The caller then asks `bounds` why.
pub fn check(bounds: &Bounds) -> io::Result<()> {
    bounds.check().map_err(|_| io::Error::other("the step is over"))
}

/// Adds to an error the path that it is about.
pub fn at(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| match is_excess(&error) {
        true => error,
        false => io::Error::new(error.kind(), format!("`{}`: {error}", path.display())),
    }
}

pub struct Meter<'a> {
    bounds: &'a Bounds,
    largest: u64,
    /// Of the tar file, before compression.
    pub bytes: Cell<u64>,
    pub entries: Cell<u64>,
    names: Cell<u64>,
    /// Where the header that is being read began.
    header: Cell<Option<u64>>,
}

impl<'a> Meter<'a> {
    pub fn new(largest: u64, bounds: &'a Bounds) -> Self {
        let (bytes, entries, names, header) = Default::default();
        Self { bounds, largest, bytes, entries, names, header }
    }

    /// Counts an entry. One that is too large is refused before any of its contents move.
    pub fn admit(&self, path: &Path, target: Option<&Path>, size: u64) -> io::Result<()> {
        let names = path.as_os_str().len() + target.map_or(0, |target| target.as_os_str().len());
        self.entries.update(|entries| entries + 1);
        self.names.update(|so_far| so_far + names as u64);
        let excess = if self.entries.get() > MOST_ENTRIES {
            format!("have over {MOST_ENTRIES} files, folders and links")
        } else if self.names.get() > MOST_NAMES {
            format!("have over {} of names", amount(MOST_NAMES))
        } else if self.bytes.get().saturating_add(size) > self.largest {
            format!("{}, once `{}` is added", self.too_large(), path.display())
        } else {
            return Ok(());
        };
        Err(io::Error::other(Excess(excess)))
    }

    pub fn reading_header<T>(&self, read: impl FnOnce() -> T) -> T {
        self.header.set(Some(self.bytes.get()));
        let header = read();
        self.header.set(None);
        header
    }

    /// Counts all that passes through `stream`.
    pub fn watch<S>(&'a self, stream: S) -> Metered<'a, S> {
        Metered { stream, meter: self }
    }

    fn passed(&self, length: usize) -> io::Result<usize> {
        check(self.bounds)?;
        self.bytes.update(|bytes| bytes + length as u64);
        if self.bytes.get() > self.largest {
            return Err(io::Error::other(Excess(self.too_large())));
        }
        if self.header.get().is_some_and(|start| self.bytes.get() - start > LARGEST_HEADER) {
            return Err(io::Error::other(format!("a header is over {}", amount(LARGEST_HEADER))));
        }
        Ok(length)
    }

    fn too_large(&self) -> String {
        format!("are over {}, all that server.limits.artifacts allows", amount(self.largest))
    }
}

pub struct Metered<'a, S> {
    pub stream: S,
    meter: &'a Meter<'a>,
}

impl<S: Read> Read for Metered<'_, S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.meter.passed(self.stream.read(buffer)?)
    }
}

impl<S: Write> Write for Metered<'_, S> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.meter.passed(self.stream.write(bytes)?)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stream.flush()
    }
}
