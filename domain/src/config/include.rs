//! Follows `include`, and joins the files into one tree.

use std::cell::Cell;
use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use super::limits;
use super::mistake::{File, Invalid, Mistake};
use super::node::{Entries, Node, Span, Value};
use super::read::{At, Reader};
use super::yaml;

/// Where a configuration's files are.
pub trait Files {
    /// The absolute path of a folder, the same by whatever way it is reached.
    fn locate(&self, folder: &Path) -> io::Result<PathBuf>;

    /// A file's text. One of more than `limit` bytes is an error.
    fn read(&self, path: &Path, limit: u64) -> io::Result<String>;

    /// The files that match `pattern` from `folder`, in order.
    fn glob(&self, folder: &Path, pattern: &str) -> io::Result<Vec<PathBuf>>;
}

/// The tree is absent if a file could not be read: names would then seem to dangle that do not.
pub fn gather(
    path: &Path,
    files: &dyn Files,
    reader: &mut Reader,
) -> Result<Option<Node>, Invalid> {
    let mut gathering = Gathering {
        files,
        reader,
        sections: Entries::new(),
        open: Vec::new(),
        seen: HashSet::new(),
        bytes: 0,
        budget: Cell::new(limits::VALUES),
        whole: true,
    };
    gathering.add(path, false).map_err(Invalid::plain)?;
    let at = Span { file: 0, start: 0, end: 0 };
    Ok(gathering.whole.then_some(Node { at, value: Value::Map(gathering.sections) }))
}

struct Gathering<'a> {
    files: &'a dyn Files,
    reader: &'a mut Reader,
    sections: Entries,
    /// The files that are being read, outermost first, by absolute path and as they were named.
    open: Vec<(PathBuf, String)>,
    seen: HashSet<PathBuf>,
    bytes: usize,
    budget: Cell<usize>,
    whole: bool,
}

impl Gathering<'_> {
    /// A file that is `matched` by a pattern is left out if it holds that pattern: `*.yaml` means the others.
    fn add(&mut self, path: &Path, matched: bool) -> Result<(), String> {
        let name = path.display().to_string();
        let unreadable = |error: io::Error| format!("cannot read {name}: {error}");
        let parent = path.parent().unwrap_or(path);
        let folder = self.files.locate(parent).map_err(unreadable)?;
        let identity = folder.join(path.file_name().unwrap_or_default());
        if let Some(first) = self.open.iter().position(|(open, _)| *open == identity) {
            if matched && first + 1 == self.open.len() {
                return Ok(());
            }
            let names: Vec<&str> = self.open[first..].iter().map(|(_, name)| &**name).collect();
            return Err(format!("`include` makes a cycle: {} → {}", names.join(" → "), names[0]));
        }
        if !self.seen.insert(identity.clone()) {
            return Ok(());
        }
        self.check_limits()?;
        let text = self.files.read(path, limits::FILE_SIZE).map_err(unreadable)?;
        self.bytes += text.len();
        let Some(mut root) = self.parse(File { name: name.clone(), folder, text }) else {
            self.whole = false;
            return Ok(());
        };
        let include = root.shift_remove("include");
        self.join(root);
        let patterns: Vec<At<String>> =
            include.and_then(|include| self.reader.read(&include.node)).unwrap_or_default();
        self.open.push((identity, name));
        for pattern in patterns {
            if let Err(why) = self.include(path, &pattern.value) {
                self.reader.report(Mistake::new(pattern.at, why));
                self.whole = false;
            }
        }
        self.open.pop();
        Ok(())
    }

    fn check_limits(&self) -> Result<(), String> {
        if self.open.len() > limits::INCLUDE_DEPTH {
            return Err(format!("`include` goes more than {} files deep", limits::INCLUDE_DEPTH));
        }
        if self.seen.len() > limits::FILES || self.bytes > limits::TOTAL_SIZE {
            let (files, megabytes) = (limits::FILES, limits::TOTAL_SIZE / 1_000_000);
            return Err(format!("a configuration has at most {files} files and {megabytes} MB"));
        }
        Ok(())
    }

    fn include(&mut self, from: &Path, pattern: &str) -> Result<(), String> {
        let folder = from.parent().unwrap_or(from);
        if !pattern.contains(['*', '?', '[']) {
            return self.add(&folder.join(pattern), false);
        }
        let matches = self.files.glob(folder, pattern);
        let matches = matches.map_err(|error| format!("cannot look for `{pattern}`: {error}"))?;
        matches.iter().try_for_each(|path| self.add(path, true))
    }

    fn parse(&mut self, mut file: File) -> Option<Entries> {
        file.text =
            file.text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        let mut mistakes = Vec::new();
        let root = yaml::parse(self.reader.files.len(), &file.text, &self.budget, &mut mistakes);
        self.reader.files.push(file);
        mistakes.into_iter().for_each(|mistake| self.reader.report(mistake));
        match root? {
            Node { value: Value::Map(entries), .. } => Some(entries),
            Node { value: Value::Null, .. } => Some(Entries::new()),
            other => self.reader.mismatch(&other, "a map with keys such as `builders`"),
        }
    }

    /// Any file may add to a section, but none may repeat what another says.
    fn join(&mut self, root: Entries) {
        for (name, mut section) in root {
            let Some(earlier) = self.sections.get_mut(&name) else {
                self.sections.insert(name, section);
                continue;
            };
            if name == "rules" {
                let all = [earlier.node.items(), section.node.items()].concat();
                earlier.node.value = Value::List(all);
                continue;
            }
            let Some(new) = section.node.entries_mut() else {
                self.reader.mismatch::<()>(&section.node, "a map");
                continue;
            };
            let Some(all) = earlier.node.entries_mut() else { continue };
            for (key, entry) in new.drain(..) {
                match all.get(&key) {
                    Some(first) => {
                        let mistake = Mistake::duplicate("key", &key, entry.key_at, first.key_at);
                        self.reader.report(mistake);
                    }
                    None => drop(all.insert(key, entry)),
                }
            }
        }
    }
}
