//! Builds' artifacts, on disk.
//!
//! An archive grows in its final place, and counts only once the store has its row. Until then an empty file in
//! `unfinished` names it, so that what a lost build leaves is found without a look at the whole history.
//!
//! Everything here blocks, except the wait for a turn.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use protocol::{Archive, BuildId};
use sha2::{Digest, Sha256};

use crate::folder::{remove_file, shard};
use crate::turns::{Turn, Turns};

#[derive(Clone)]
pub struct Archives {
    dir: PathBuf,
    turns: Arc<Turns<BuildId>>,
}

/// The sole right to change one build's archive.
pub struct Upload {
    file: PathBuf,
    marker: PathBuf,
    _turn: Turn,
}

/// Why a complete upload is not kept.
#[derive(Debug, PartialEq, Eq)]
pub enum Flaw {
    WrongHash,
    NotZstd,
    TooLarge,
}

impl Archives {
    pub fn new(dir: PathBuf) -> Self {
        Self { dir, turns: Arc::default() }
    }

    pub fn open(&self, build: BuildId) -> io::Result<File> {
        File::open(self.file(build))
    }

    pub async fn upload(&self, build: BuildId) -> Upload {
        let marker = self.markers().join(build.to_string());
        Upload { file: self.file(build), marker, _turn: self.turns.take(build).await }
    }

    /// The builds whose upload began, and was neither finished nor discarded.
    pub fn unfinished(&self) -> io::Result<Vec<BuildId>> {
        let entries = match fs::read_dir(self.markers()) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?.collect::<io::Result<Vec<_>>>()?,
        };
        let build = |entry: &fs::DirEntry| entry.file_name().to_str()?.parse().ok().map(BuildId);
        Ok(entries.iter().filter_map(build).collect())
    }

    fn markers(&self) -> PathBuf {
        self.dir.join("unfinished")
    }

    pub fn file(&self, build: BuildId) -> PathBuf {
        self.dir.join(shard(build).to_string()).join(format!("{build}.tar.zst"))
    }
}

impl Upload {
    /// Adds `bytes` if the file ends at `offset`, and tells its length, all of which is durable.
    pub fn append(&self, offset: u64, bytes: &[u8]) -> io::Result<u64> {
        if !self.marker.exists() || !self.file.exists() {
            create_durably(&self.marker)?;
            create_durably(&self.file)?;
        }
        let mut file = File::options().append(true).open(&self.file)?;
        if file.metadata()?.len() == offset {
            file.write_all(bytes)?;
        }
        file.sync_data()?;
        Ok(file.metadata()?.len())
    }

    /// `largest` limits what it decompresses to.
    pub fn inspect(&self, expected: &Archive, largest: u64) -> io::Result<Option<Flaw>> {
        if !sha256(&self.file)?.eq_ignore_ascii_case(&expected.sha256) {
            return Ok(Some(Flaw::WrongHash));
        }
        let decoder = zstd::Decoder::new(File::open(&self.file)?)?;
        match io::copy(&mut decoder.take(largest.saturating_add(1)), &mut io::sink()) {
            Ok(unpacked) => Ok((unpacked > largest).then_some(Flaw::TooLarge)),
            Err(error) if error.raw_os_error().is_some() => Err(error),
            Err(_) => Ok(Some(Flaw::NotZstd)),
        }
    }

    /// For when the store has the archive's row.
    pub fn finish(self) -> io::Result<()> {
        remove_file(&self.marker)
    }

    pub fn discard(self) -> io::Result<()> {
        remove_file(&self.file)?;
        remove_file(&self.marker)
    }
}

/// Makes an empty file whose name survives a power cut.
fn create_durably(file: &Path) -> io::Result<()> {
    file.parent().map_or(Ok(()), fs::create_dir_all)?;
    File::create(file)?;
    // Its own folder, `artifacts` and the data folder.
    file.ancestors().skip(1).take(3).try_for_each(|folder| File::open(folder)?.sync_all())
}

fn sha256(file: &Path) -> io::Result<String> {
    let (mut reader, mut hash) =
        (BufReader::with_capacity(1 << 20, File::open(file)?), Sha256::new());
    while let bytes @ [_, ..] = reader.fill_buf()? {
        hash.update(bytes);
        let length = bytes.len();
        reader.consume(length);
    }
    Ok(hex::encode(hash.finalize()))
}
