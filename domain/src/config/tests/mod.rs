//! What the tests of configurations share.

mod digest;
mod files;
mod inheritance;
mod matrix;
mod mistakes;
mod pipelines;
mod shell;
mod trust;
mod values;

use std::collections::BTreeMap;
use std::io;
use std::path::{Component, Path, PathBuf};

use super::{Config, Files, Globs, Invalid, Loaded, from_text, load};
use crate::plan::tests::lines;

const HASH: &str = "2c26b46b68ffc68ff99b453c1d30413413422d706483bfa0f98a5e886266e7ae";
const REPOSITORY: &str = "repositories: {r: {url: /r}}\n";

/// Files under `/etc`, of which the first is the configuration.
fn load_all(files: &[(&str, &str)]) -> Result<Loaded, Invalid> {
    let folder = files.iter().map(|(name, text)| (absolute(Path::new(name)), text.to_string()));
    load(Path::new(files[0].0), &Folder(folder.collect()))
}

struct Folder(BTreeMap<PathBuf, String>);

fn absolute(path: &Path) -> PathBuf {
    let mut absolute = PathBuf::from("/etc");
    for component in path.components() {
        match component {
            Component::ParentDir => drop(absolute.pop()),
            other => absolute.push(other),
        }
    }
    absolute.components().collect()
}

impl Files for Folder {
    fn locate(&self, folder: &Path) -> io::Result<PathBuf> {
        Ok(absolute(folder))
    }

    fn read(&self, path: &Path, _limit: u64) -> io::Result<String> {
        self.0.get(&absolute(path)).cloned().ok_or(io::ErrorKind::NotFound.into())
    }

    fn glob(&self, folder: &Path, pattern: &str) -> io::Result<Vec<PathBuf>> {
        let glob = Globs::new([absolute(&folder.join(pattern)).display().to_string()]).unwrap();
        let matches = self.0.keys().filter(|path| glob.matches(path.to_str().unwrap()));
        Ok(matches.map(|path| path.strip_prefix("/etc").unwrap().to_owned()).collect())
    }
}

fn valid(yaml: &str) -> Config {
    from_text(&format!("{REPOSITORY}{yaml}")).unwrap_or_else(|report| panic!("{report}"))
}

fn report(yaml: &str) -> String {
    from_text(&format!("{REPOSITORY}{yaml}")).map(drop).expect_err(yaml).to_string()
}

/// The commands of builder `b`.
fn commands(yaml: &str) -> Vec<String> {
    lines(&valid(yaml))
}

#[track_caller]
fn assert_one_mistake(report: &str, expected: &[&str]) {
    assert_eq!(report.lines().filter(|line| line.starts_with("error")).count(), 1, "{report}");
    for text in expected {
        assert!(report.contains(text), "no `{text}` in\n{report}");
    }
}
