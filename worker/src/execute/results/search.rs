//! Finds what a glob matches, without ever looking outside the workspace.

use std::collections::BTreeSet;
use std::fs::{self, DirEntry};
use std::path::{Component, Path, PathBuf};

use globset::GlobBuilder;

const WILDCARDS: [char; 4] = ['*', '?', '[', '{'];

/// The places that count as inside, as canonical paths with their names: the workspace, and then its linked trees.
pub struct Grounds(pub Vec<(PathBuf, PathBuf)>);

impl Grounds {
    /// What users call a canonical path, if it is inside.
    pub fn name(&self, path: &Path) -> Option<String> {
        let below = |(root, name): &(PathBuf, PathBuf)| {
            Some(name.join(path.strip_prefix(root).ok()?).to_string_lossy().into_owned())
        };
        let name = self.0.iter().find_map(below)?;
        Some(name.replace(std::path::MAIN_SEPARATOR, "/"))
    }

    fn contains(&self, path: &Path) -> bool {
        self.0.iter().any(|(root, _)| path.starts_with(root))
    }
}

pub struct Glob {
    /// Where a relative pattern starts.
    pub bases: Vec<PathBuf>,
    pub pattern: PathBuf,
}

/// Canonical paths. Sets keep the work linear, however many ways lead to a folder.
type Places = BTreeSet<PathBuf>;

#[derive(Default)]
pub struct Matches {
    /// Anything but folders.
    pub files: Places,
    /// The glob also led out of the workspace, and was not followed there.
    pub strayed: bool,
}

impl Glob {
    pub fn search(&self, grounds: &Grounds) -> Result<Matches, globset::Error> {
        let mut places: Places = self.bases.iter().filter_map(|base| resolve(base)).collect();
        let mut strayed = false;
        let mut keep_inside = |places: &mut Places| {
            let before = places.len();
            places.retain(|place| grounds.contains(place));
            strayed |= places.len() < before;
        };
        for component in self.pattern.components() {
            let text = component.as_os_str().to_string_lossy();
            if text == "**" {
                keep_inside(&mut places);
                places = folders_below(places, grounds);
            } else if matches!(component, Component::Normal(_)) && text.contains(WILDCARDS) {
                keep_inside(&mut places);
                places = matching(&places, &text)?;
            } else {
                places = places.iter().filter_map(|it| resolve(&it.join(component))).collect();
            }
        }
        if self.pattern.ends_with("**") {
            places = matching(&places, "*")?;
        }
        keep_inside(&mut places);
        places.retain(|place| !place.is_dir());
        Ok(Matches { files: places, strayed })
    }
}

fn resolve(path: &Path) -> Option<PathBuf> {
    dunce::canonicalize(path).ok()
}

fn entries(folder: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

fn matching(folders: &Places, pattern: &str) -> Result<Places, globset::Error> {
    let glob = GlobBuilder::new(pattern).case_insensitive(cfg!(windows)).build()?.compile_matcher();
    let all = folders.iter().flat_map(|folder| entries(folder));
    Ok(all
        .filter(|it| glob.is_match(it.file_name()))
        .filter_map(|it| resolve(&it.path()))
        .collect())
}

/// The folders themselves too. The only links that are followed are those to a working tree.
fn folders_below(mut found: Places, grounds: &Grounds) -> Places {
    let mut unread: Vec<_> = found.iter().cloned().collect();
    while let Some(folder) = unread.pop() {
        for entry in entries(&folder).filter(|entry| entry.file_name() != ".git") {
            let inner = match entry.file_type() {
                Ok(kind) if kind.is_dir() => Some(entry.path()),
                Ok(kind) if kind.is_symlink() => resolve(&entry.path())
                    .filter(|target| grounds.0.iter().skip(1).any(|(tree, _)| tree == target)),
                _ => None,
            };
            unread.extend(inner.filter(|inner| found.insert(inner.clone())));
        }
    }
    found
}
