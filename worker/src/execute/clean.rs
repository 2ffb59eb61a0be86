//! Decides whether build folders are stale, and empties them.

use std::io;
use std::path::{Path, PathBuf};

use protocol::{Clean, CleanWhen, Ending, WorkspacePath};

use crate::checkout::{self, Git};
use crate::files::{self, blocking};
use crate::workspace::{Built, Inputs, Source, Tree, ensure_inside};

pub struct Cleaner {
    /// As the build found it. Every decision is made against this.
    before: Built,
    after: Built,
    tree: Tree,
    /// The folders of the cleans that this build has come to.
    reached: Vec<Vec<WorkspacePath>>,
    /// The comparisons made so far: earlier inputs, globs, and whether they differ from this build's.
    compared: Vec<(Inputs, Vec<String>, bool)>,
    clobbered: Option<bool>,
    has_cleaned_workspace: bool,
}

impl Cleaner {
    pub fn new(mut before: Built, tree: Tree, recipe: &str) -> Self {
        before.retain(|_, inputs| inputs.recipe == recipe);
        Self {
            after: before.clone(),
            before,
            tree,
            reached: Vec::new(),
            compared: Vec::new(),
            clobbered: None,
            has_cleaned_workspace: false,
        }
    }

    /// Whether the plan's first clean made this a clean build.
    pub fn clobbered(&self) -> bool {
        self.clobbered == Some(true)
    }

    /// Whether the plan's first clean covered the whole workspace, applied and succeeded. With `clean: never` the
    /// first clean can be that of a later stage, which leaves the earlier stages' directories in place.
    pub fn has_cleaned_workspace(&self) -> bool {
        self.has_cleaned_workspace
    }

    /// What the workspace holds now.
    pub fn finish(self, inputs: &Inputs) -> (Built, Option<Tree>) {
        (self.after, self.tree.after(self.reached, inputs))
    }

    /// What `clean` has to remove, if anything. From now on its folders count as built from `inputs`.
    pub async fn survey(
        &mut self,
        git: &mut Git<'_>,
        clean: &Clean,
        inputs: &Inputs,
    ) -> Result<Option<Chores>, Ending> {
        let is_held = self.tree.has_reached(clean);
        let applies = match &clean.when {
            _ if is_held => false,
            CleanWhen::Always => true,
            CleanWhen::Stale { .. } if !git.workspace.used => false,
            CleanWhen::Stale { globs } => self.is_stale(git, clean, globs, inputs).await?,
        };
        self.reached.push(clean.dirs.clone());
        self.has_cleaned_workspace |= applies && clean.checkouts && self.clobbered.is_none();
        self.clobbered.get_or_insert(applies);
        self.after.extend(subjects(clean).into_iter().map(|dir| (dir, inputs.clone())));
        if applies { Chores::find(git, clean, inputs).await } else { Ok(None) }
    }

    /// For a clean that failed, so that the next build tries again.
    pub fn forget(&mut self, clean: &Clean) {
        self.has_cleaned_workspace &= !clean.checkouts;
        self.reached.retain(|dirs| *dirs != clean.dirs);
        for dir in subjects(clean) {
            self.after.remove(&dir);
        }
    }

    async fn is_stale(
        &mut self,
        git: &mut Git<'_>,
        clean: &Clean,
        globs: &[String],
        now: &Inputs,
    ) -> Result<bool, Ending> {
        for dir in subjects(clean) {
            let Some(then) = self.before.get(&dir) else { return Ok(true) };
            let known = self.compared.iter().find(|known| known.0 == *then && known.1 == globs);
            let differs = match known {
                Some(&(.., differs)) => differs,
                None => {
                    let differs = differ(git, then, now, globs).await?;
                    self.compared.push((then.clone(), globs.to_vec(), differs));
                    differs
                }
            };
            if differs {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// The names under which a clean is recorded.
fn subjects(clean: &Clean) -> Vec<WorkspacePath> {
    if clean.dirs.is_empty() { vec![WorkspacePath::default()] } else { clean.dirs.clone() }
}

async fn differ(
    git: &mut Git<'_>,
    then: &Inputs,
    now: &Inputs,
    globs: &[String],
) -> Result<bool, Ending> {
    for (dir, source) in &now.sources {
        let differs = match (then.sources.get(dir), source) {
            (Some(old), new) if old == new => false,
            (Some(Source::Commit(old)), Source::Commit(_)) => {
                checkout::differs(git, dir, old, globs).await?
            }
            _ => true,
        };
        if differs {
            return Ok(true);
        }
    }
    Ok(false)
}

pub struct Chores {
    paths: Vec<PathBuf>,
    checkouts: Vec<WorkspacePath>,
}

impl Chores {
    async fn find(
        git: &mut Git<'_>,
        clean: &Clean,
        inputs: &Inputs,
    ) -> Result<Option<Self>, Ending> {
        let workspace = git.workspace;
        let mut keep = Vec::new();
        let mut checkouts = Vec::new();
        for (dir, source) in &inputs.sources {
            keep.push(workspace.path(dir));
            match source {
                Source::Folder(folder) => keep.push(folder.clone()),
                Source::Commit(_) if clean.checkouts => checkouts.push(dir.clone()),
                Source::Commit(_) => {}
            }
        }

        let mut paths = Vec::new();
        for dir in clean.dirs.iter().filter(|dir| !workspace.is_borrowed(dir)) {
            let (root, path, keep) = (workspace.root.clone(), workspace.path(dir), keep.clone());
            let found = blocking(move || {
                let found = ensure_inside(&root, &path).and_then(|()| files::all_but(&path, &keep));
                found.map_err(|error| cannot_remove(&path, &error))
            });
            paths.extend(found.await?);
        }

        let mut needed = !paths.is_empty();
        for dir in checkouts.iter().filter(|_| workspace.used) {
            needed = needed || checkout::has_untracked(git, dir).await?;
        }
        Ok(needed.then_some(Self { paths, checkouts }))
    }

    pub async fn carry_out(self, git: &mut Git<'_>) -> Result<(), Ending> {
        for path in self.paths {
            git.bounds.check()?;
            let shown = path.strip_prefix(&git.workspace.root).unwrap_or(&path).display();
            git.recorder.output(format!("Removing {shown}\n")).await;
            blocking(move || files::remove(&path).map_err(|error| cannot_remove(&path, &error)))
                .await?;
        }
        for dir in &self.checkouts {
            checkout::remove_untracked(git, dir).await?;
        }
        Ok(())
    }
}

fn cannot_remove(path: &Path, error: &io::Error) -> Ending {
    Ending::Unable(format!("cannot remove {}: {error}", path.display()))
}
