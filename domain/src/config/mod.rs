//! Reads and checks `builders.yaml`.
//!
//! Text becomes a tree that keeps every value's text and place (`yaml`, `include`), each `combination` of a `matrix` is
//! filled in and templates are merged in that tree (`inherit`), the tree is read into the declared `keys`, and `resolve`
//! makes the model of them.
//!
//! To add a key, declare it in `keys`, carry it into the model in `resolve`, and describe it in
//! `docs/configuration.md`.

mod combination;
mod cron;
mod digest;
mod forms;
mod globs;
mod hint;
mod include;
mod inherit;
mod keep;
mod keys;
mod launch;
mod limits;
mod matrix;
mod mistake;
mod model;
mod nesting;
mod node;
mod patterns;
mod phrase;
mod read;
pub mod recipe;
mod resolve;
mod schema;
mod sign_in;
mod storage;
#[cfg(test)]
mod tests;
mod traps;
mod values;
mod yaml;

use std::io;
use std::path::{Path, PathBuf};

pub use cron::Cron;
pub use globs::Globs;
pub use hint::{nearest, suggest};
pub use include::Files;
pub use launch::{Launch, LocalCommand};
pub use mistake::Invalid;
pub use model::*;
pub use recipe::Recipe;
pub use schema::schema;
pub use sign_in::{Readers, SignIn};
pub use storage::Storage;

#[derive(Debug)]
pub struct Loaded {
    pub config: Config,
    /// Each is one line that opens with its place.
    pub warnings: Vec<String>,
}

pub fn load(path: &Path, files: &impl Files) -> Result<Loaded, Invalid> {
    let mut reader = read::Reader::default();
    let tree = include::gather(path, files, &mut reader)?;
    // An editor or a deployment that is halfway through writing must not make a reload drop every builder.
    if tree.as_ref().is_some_and(|tree| tree.entries().next().is_none()) && reader.reported() == 0 {
        return Err(Invalid::plain(format!("{} is empty: it needs `builders`", path.display())));
    }
    let config = tree.and_then(|tree| resolve::config(&tree, &mut reader));
    let (config, warnings) = reader.finish(config)?;
    Ok(Loaded { config, warnings })
}

/// Reads a configuration of one file, as if it were `/builders.yaml`.
pub fn from_text(yaml: &str) -> Result<Config, Invalid> {
    load(Path::new(OneFile::NAME), &OneFile(yaml)).map(|loaded| loaded.config)
}

struct OneFile<'a>(&'a str);

impl OneFile<'_> {
    const NAME: &'static str = "builders.yaml";
}

impl Files for OneFile<'_> {
    fn locate(&self, folder: &Path) -> io::Result<PathBuf> {
        Ok(Path::new("/").join(folder))
    }

    fn read(&self, path: &Path, _limit: u64) -> io::Result<String> {
        if path == Path::new(Self::NAME) {
            Ok(self.0.to_owned())
        } else {
            Err(io::ErrorKind::NotFound.into())
        }
    }

    fn glob(&self, _folder: &Path, _pattern: &str) -> io::Result<Vec<PathBuf>> {
        Ok(Vec::new())
    }
}
