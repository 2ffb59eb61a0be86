//! The files that differ between two commits. This blocks.
//!
//! libgit2's own diff opens every folder of both, so each commit would cost as much as the repository has files.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result};
use git2::{Commit, ObjectType, Oid, Tree, TreeEntry};

use super::History;

/// A few objects can spell out billions of paths, so there is room for a million of the usual length.
const ROOM: usize = 1_000_000 * USUAL_PATH;
/// In bytes. A shorter path counts as this long.
const USUAL_PATH: usize = 128;

/// A folder's tree before and after, where it had one.
type Sides = [Option<Oid>; 2];

impl History {
    /// Sorted. A renamed file counts under both its names. A submodule's path ends with `/`.
    pub(super) fn differences(
        &self,
        before: Option<&Commit<'_>>,
        after: &Commit<'_>,
    ) -> Result<Vec<String>> {
        let root = [before.map(Commit::tree_id), Some(after.tree_id())];
        let (mut open, mut files, mut room) = (vec![(String::new(), root)], Vec::new(), ROOM);
        while let Some((folder, sides)) = open.pop() {
            let [old, new] = sides.map(|id| id.map(|id| self.0.find_tree(id)).transpose());
            let trees = [old?, new?];
            let mut folders = HashMap::<Vec<u8>, Sides>::new();
            let path = |name: &[u8]| format!("{folder}{}", String::from_utf8_lossy(name));
            for (side, entry) in unshared(&trees) {
                let name = entry.name_bytes();
                room = room
                    .checked_sub(USUAL_PATH.max(folder.len() + name.len()))
                    .with_context(|| format!("{} changes over a million paths", after.id()))?;
                if entry.kind() == Some(ObjectType::Tree) {
                    folders.entry(name.to_owned()).or_default()[side] = Some(entry.id());
                } else if entry.kind() == Some(ObjectType::Commit) {
                    files.push(path(name) + "/");
                } else {
                    files.push(path(name));
                }
            }
            open.extend(folders.into_iter().map(|(name, sides)| (path(&name) + "/", sides)));
        }
        files.sort_unstable();
        files.dedup();
        Ok(files)
    }
}

/// The entries that only one of the trees has just so, each with the index of that tree.
fn unshared(trees: &[Option<Tree<'_>>; 2]) -> Vec<(usize, TreeEntry<'static>)> {
    fn key<'a>(entry: &'a TreeEntry<'_>) -> (&'a [u8], i32, Oid) {
        (entry.name_bytes(), entry.filemode(), entry.id())
    }
    let [old, new] = trees.each_ref().map(|tree| Vec::from_iter(tree.iter().flatten()));
    // In a folder of thousands, most entries stand before the first change or after the last.
    let same = |(old, new): &(&TreeEntry<'_>, &TreeEntry<'_>)| key(old) == key(new);
    let start = old.iter().zip(&new).take_while(same).count();
    let (old, new) = (&old[start..], &new[start..]);
    let end = old.iter().rev().zip(new.iter().rev()).take_while(same).count();
    let sides = [&old[..old.len() - end], &new[..new.len() - end]];

    let mut found = Vec::new();
    for (side, entries) in sides.iter().enumerate() {
        let others: HashSet<_> = sides[1 - side].iter().map(key).collect();
        let own = entries.iter().filter(|entry| !others.contains(&key(entry)));
        found.extend(own.map(|entry| (side, entry.to_owned())));
    }
    found
}
