//! Our short cuts through a repository must give what libgit2's long ways give.

use std::collections::BTreeSet;

use git2::{FileMode, Oid, Repository, Signature, Time};
use tempfile::TempDir;

use super::history::hash;
use super::{History, Mirrors};

const FILE: i32 = 0o100644;
const FOLDER: i32 = 0o040000;
/// Files, a program, a link and a submodule.
const MODES: [i32; 5] = [FILE, FILE, 0o100755, 0o120000, 0o160000];
/// Git sorts the folder `a` after the file `a.c`, and the file `a` before it.
const NAMES: [&str; 4] = ["a", "a.c", "b", "c"];

struct Scratch {
    history: History,
    seed: u64,
    _dir: TempDir,
}

impl Scratch {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let repository = Repository::init_bare(&dir).unwrap();
        repository.odb().unwrap().add_new_mempack_backend(1000).unwrap();
        Self { history: History(repository, Default::default()), seed: 1, _dir: dir }
    }

    fn roll(&mut self, sides: usize) -> usize {
        self.seed = self.seed.wrapping_mul(6364136223846793005).wrapping_add(1);
        (self.seed >> 33) as usize % sides
    }

    fn commit(&self, tree: Oid, parents: &[Oid], second: i64) -> Oid {
        let git = &self.history.0;
        let author = Signature::new("Test", "test@example.invalid", &Time::new(second, 0)).unwrap();
        let parents = Vec::from_iter(parents.iter().map(|id| git.find_commit(*id).unwrap()));
        let tree = git.find_tree(tree).unwrap();
        git.commit(None, &author, &author, "", &tree, &Vec::from_iter(&parents)).unwrap()
    }

    /// Adds, changes or removes one entry, up to `depth` folders down.
    fn edit(&mut self, tree: Option<Oid>, depth: usize) -> Oid {
        let name = NAMES[self.roll(NAMES.len())];
        let old = tree.and_then(|tree| {
            let tree = self.history.0.find_tree(tree).unwrap();
            tree.get_name(name).filter(|it| it.filemode() == FOLDER).map(|it| it.id())
        });
        let (mode, text) = (MODES[self.roll(MODES.len())], [b'0' + self.roll(4) as u8]);
        let entry = match self.roll(6) {
            0 => None,
            1..5 if depth > 0 => Some((self.edit(old, depth - 1), FOLDER)),
            _ => Some((self.history.0.blob(&text).unwrap(), mode)),
        };
        let git = &self.history.0;
        let mut builder =
            git.treebuilder(tree.map(|id| git.find_tree(id).unwrap()).as_ref()).unwrap();
        match entry {
            Some((id, mode)) => drop(builder.insert(name, id, mode).unwrap()),
            None => drop(builder.remove(name)),
        }
        builder.write().unwrap()
    }

    fn edits(&mut self, tree: Option<Oid>, count: usize) -> Oid {
        let first = self.edit(tree, 2);
        (1..count).fold(first, |tree, _| self.edit(Some(tree), 2))
    }
}

#[test]
fn changed_paths_are_those_of_a_whole_diff_with_a_slash_after_each_submodule() {
    let mut scratch = Scratch::new();
    for _ in 0..300 {
        let old_tree = scratch.edits(None, 12);
        let new_tree = scratch.edits(Some(old_tree), 2);
        let root = scratch.commit(old_tree, &[], 1);
        let head = hash(scratch.commit(new_tree, &[root], 2)).unwrap();

        let git = &scratch.history.0;
        let [old, new] = [old_tree, new_tree].map(|id| git.find_tree(id).unwrap());
        let diff = git.diff_tree_to_tree(Some(&old), Some(&new), None).unwrap();
        let (mut files, mut paths) = (BTreeSet::new(), BTreeSet::new());
        for file in diff.deltas().flat_map(|delta| [delta.old_file(), delta.new_file()]) {
            if !file.id().is_zero() {
                let path = file.path().unwrap().display().to_string();
                let suffix = if file.mode() == FileMode::Commit { "/" } else { "" };
                paths.insert(format!("{path}{suffix}"));
                files.insert(path);
            }
        }
        assert_eq!(scratch.history.changed_files(&head, None).unwrap(), Vec::from_iter(files));
        assert_eq!(scratch.history.list_changed_paths(&head, None).unwrap(), Vec::from_iter(paths));
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_missing_object_is_an_error_and_never_a_conflict() {
    for missing_index in 0..2 {
        let directory = tempfile::tempdir().unwrap();
        let mirror = Mirrors::new(directory.path().to_owned()).get(&"r".parse().unwrap());
        let git = Repository::init_bare(&mirror.path).unwrap();
        let author = Signature::now("Test", "test@example.invalid").unwrap();
        let create_commit = |text: &str, parent: Option<Oid>| {
            let mut builder = git.treebuilder(None).unwrap();
            builder.insert("a", git.blob(text.as_bytes()).unwrap(), FILE).unwrap();
            let tree = git.find_tree(builder.write().unwrap()).unwrap();
            let parent = parent.map(|id| git.find_commit(id).unwrap());
            git.commit(None, &author, &author, "", &tree, &Vec::from_iter(&parent)).unwrap()
        };
        let root = create_commit("root", None);
        let [head, base] = ["head", "base"].map(|it| hash(create_commit(it, Some(root))).unwrap());
        assert_eq!(mirror.compare_with_base(&head, &base).await.unwrap().conflicts, ["a"]);

        let missing = [root, git.blob(b"root").unwrap()][missing_index].to_string();
        let (prefix, name) = missing.split_at(2);
        std::fs::remove_file(mirror.path.join("objects").join(prefix).join(name)).unwrap();

        let error = mirror.compare_with_base(&head, &base).await.err().unwrap();
        assert!(format!("{error:#}").contains(&missing), "{error:#}");
    }
}

#[test]
fn a_commit_that_spells_out_billions_of_paths_is_refused() {
    let scratch = Scratch::new();
    let git = &scratch.history.0;
    let mut entry = (git.blob(b"").unwrap(), FILE);
    for _ in 0..40 {
        let mut builder = git.treebuilder(None).unwrap();
        for name in ["a", "b"] {
            builder.insert(name.repeat(250), entry.0, entry.1).unwrap();
        }
        entry = (builder.write().unwrap(), FOLDER);
    }
    let commit = hash(scratch.commit(entry.0, &[], 1)).unwrap();
    let error = scratch.history.changed_files(&commit, None).unwrap_err();
    assert!(error.to_string().ends_with("changes over a million paths"), "{error}");
}

#[test]
fn a_commit_is_placed_however_it_came_in_and_sought_only_so_far_back() {
    let mut scratch = Scratch::new();
    let tree = scratch.edits(None, 1);
    let mut line = vec![scratch.commit(tree, &[], 0)];
    let [merged, tagged, queued, loose] =
        [1, 2, 3, 4].map(|second| scratch.commit(tree, &line, second));
    for number in 1..700 {
        let mut parents = vec![line[number - 1]];
        parents.extend((number == 100).then_some(merged));
        line.push(scratch.commit(tree, &parents, 10 * number as i64));
    }
    let queue = format!("refs/heads/gh-readonly-queue/main/pr-1-{}", line[0]);
    let release = scratch.commit(tree, &[tagged], 5);
    let history = &scratch.history;
    for (name, id) in [("refs/heads/main", line[699]), ("refs/tags/1", release), (&queue, queued)] {
        history.0.reference(name, id, false, "").unwrap();
    }

    let landed = [line[699], line[5], merged, tagged, queued, loose]
        .map(|id| history.has_landed(&hash(id).unwrap()).unwrap());
    assert_eq!(landed, [true, true, true, true, false, false]);

    let descent = |id| {
        let descent = history.descent(&hash(line[699]).unwrap(), &hash(id).unwrap()).unwrap()?;
        Some((descent.commits, descent.is_whole))
    };
    let newest_first = |later: &[Oid], id| {
        Vec::from_iter(later.iter().rev().chain([&id]).map(|id| hash(*id).unwrap()))
    };
    assert_eq!(descent(line[690]), Some((newest_first(&line[691..], line[690]), true)));
    assert_eq!(descent(line[5]), Some((newest_first(&line[6..506], line[5]), false)));
    assert_eq!(descent(merged), Some((newest_first(&line[100..600], merged), false)));
    assert_eq!(descent(tagged), None);
    // After a force push the remembered line is no longer the branch's.
    let rewound = hash(line[600]).unwrap();
    assert!(history.descent(&rewound, &hash(line[690]).unwrap()).unwrap().is_none());

    let tip =
        (700..20_100).fold(line[699], |tip, number| scratch.commit(tree, &[tip], 10 * number));
    let is_out_of_sight = |id| {
        let descent = history.descent(&hash(tip).unwrap(), &hash(id).unwrap()).unwrap();
        descent.unwrap().is_out_of_sight
    };
    assert_eq!([line[100], line[99]].map(is_out_of_sight), [false, true]);
}
