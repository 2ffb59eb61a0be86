//! Paths that mean the same on every worker.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A place inside a workspace, with forward slashes. The default is the workspace itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct WorkspacePath(String);

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a relative path inside the workspace")]
pub struct NotInWorkspace(String);

impl WorkspacePath {
    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    pub fn components(&self) -> impl Iterator<Item = &str> {
        self.0.split_terminator('/')
    }

    /// Follows a relative path from here. `..` may climb as far as the workspace.
    pub fn join(&self, relative: &str) -> Result<Self, NotInWorkspace> {
        let outside = || NotInWorkspace(relative.to_owned());
        if relative.starts_with(['/', '\\']) || relative.contains([':', '\0']) {
            return Err(outside());
        }
        let mut components: Vec<&str> = self.components().collect();
        for component in relative.split(['/', '\\']) {
            match component {
                "" | "." => {}
                ".." => drop(components.pop().ok_or_else(outside)?),
                name => components.push(name),
            }
        }
        Ok(Self(components.join("/")))
    }

    /// Whether `other` is this folder or lies below it.
    pub fn contains(&self, other: &Self) -> bool {
        let mut theirs = other.components();
        self.components().all(|ours| theirs.next() == Some(ours))
    }

    /// The same place on a host whose workspace is `root`.
    pub fn under(&self, root: &Path) -> PathBuf {
        let mut path = root.to_owned();
        path.extend(self.components());
        path
    }
}

impl FromStr for WorkspacePath {
    type Err = NotInWorkspace;

    fn from_str(text: &str) -> Result<Self, NotInWorkspace> {
        Self::default().join(text)
    }
}

impl TryFrom<String> for WorkspacePath {
    type Error = NotInWorkspace;

    fn try_from(text: String) -> Result<Self, NotInWorkspace> {
        text.parse()
    }
}

impl fmt::Display for WorkspacePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if self.is_root() { "." } else { &self.0 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn path(text: &str) -> WorkspacePath {
        text.parse().unwrap()
    }

    #[test]
    fn spellings_of_one_place_are_equal() {
        for spelling in ["build/stage1", "./build//stage1/", "build\\stage1", "src/../build/stage1"]
        {
            assert_eq!(path(spelling).to_string(), "build/stage1");
        }
        assert!(path(".").is_root());
    }

    #[test]
    fn no_path_leaves_the_workspace() {
        for outside in ["..", "a/../../b", "/etc", "\\\\host\\share", "C:\\Windows", "C:x"] {
            assert!(outside.parse::<WorkspacePath>().is_err(), "{outside}");
        }
    }

    #[test]
    fn containment_goes_by_whole_names() {
        assert!(path("build").contains(&path("build/stage1")));
        assert!(path(".").contains(&path("src")));
        assert!(!path("build").contains(&path("build2")));
        assert!(!path("build/stage1").contains(&path("build")));
    }
}
