//! Which paths a builder's `artifacts` name.

use std::io;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};

pub struct Selection(Vec<Glob>);

struct Glob {
    written: String,
    matcher: GlobMatcher,
    /// Its names up to the first with a wildcard.
    stem: PathBuf,
    /// The most names that a match can have.
    depth: usize,
    matched: bool,
}

impl Selection {
    pub fn new(globs: &[String]) -> io::Result<Self> {
        globs.iter().map(|written| Glob::new(written)).collect::<Result<_, _>>().map(Self)
    }

    /// Whether any glob matches `path`. Each that does remembers it.
    pub fn takes(&mut self, path: &Path) -> bool {
        let mut taken = false;
        for glob in self.0.iter_mut().filter(|glob| glob.matcher.is_match(path)) {
            (glob.matched, taken) = (true, true);
        }
        taken
    }

    /// Whether a match may lie below `folder`. A build tree is too large to walk in vain.
    pub fn may_lie_below(&self, folder: &Path) -> bool {
        let depth = folder.components().count();
        let on_its_way =
            |glob: &Glob| glob.stem.starts_with(folder) || folder.starts_with(&glob.stem);
        self.0.iter().any(|glob| depth < glob.depth && on_its_way(glob))
    }

    /// Whether a glob spells `path` out as a folder on the way to its matches.
    pub fn leads_through(&self, path: &Path) -> bool {
        let depth = path.components().count();
        self.0.iter().any(|glob| depth < glob.depth && glob.stem.starts_with(path))
    }

    pub fn unmatched(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter(|glob| !glob.matched).map(|glob| glob.written.as_str())
    }
}

impl Glob {
    fn new(written: &str) -> io::Result<Self> {
        let mut names: Vec<_> =
            written.split('/').filter(|name| !matches!(*name, "" | ".")).collect();
        if written.starts_with('/') || names.contains(&"..") {
            return Err(io::Error::other(format!("`{written}` is not inside the workspace")));
        }
        if names.is_empty() {
            names.push("*");
        }
        let glob = GlobBuilder::new(&names.join("/")).literal_separator(true).build();
        let is_literal = |name: &&&str| !name.contains(['*', '?', '[', '{', '\\']);
        Ok(Self {
            written: written.to_owned(),
            matcher: glob.map_err(io::Error::other)?.compile_matcher(),
            stem: names.iter().take_while(is_literal).collect(),
            depth: if written.contains("**") { usize::MAX } else { names.len() },
            matched: false,
        })
    }
}
