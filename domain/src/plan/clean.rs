//! Selects the directories that a clean step removes.

use protocol::{Clean, CleanWhen, StepKind, WorkspacePath};

use crate::config::recipe::{Recipe, Stage};

/// The clean that precedes the first stage. It covers the outputs of all stages.
pub fn plan_workspace_clean(recipe: &Recipe, when: CleanWhen) -> Clean {
    let default_dirs = recipe.stages.iter().flat_map(list_default_dirs);
    let cmake_dirs = recipe.stages.iter().flat_map(list_cmake_dirs);
    let dirs = merge_dirs(recipe, default_dirs, cmake_dirs);
    Clean { when, nested_checkouts: list_nested_checkouts(recipe, &dirs), dirs, checkouts: true }
}

/// The clean that precedes `stage`. It preserves the outputs of `earlier_stages`, which this build has just produced.
pub fn plan_stage_clean(recipe: &Recipe, stage: &Stage, earlier_stages: &[Stage]) -> Clean {
    let overlaps_earlier_stage = |dir: &WorkspacePath| {
        let mut earlier_dirs = earlier_stages
            .iter()
            .flat_map(|earlier| list_default_dirs(earlier).chain(list_cmake_dirs(earlier)));
        earlier_dirs.any(|earlier| dir.contains(earlier))
    };
    let cmake_dirs = list_cmake_dirs(stage).filter(|dir| !overlaps_earlier_stage(dir));
    let dirs = merge_dirs(recipe, list_default_dirs(stage), cmake_dirs);
    let nested_checkouts = list_nested_checkouts(recipe, &dirs);
    Clean { when: CleanWhen::Always, dirs, checkouts: false, nested_checkouts }
}

fn list_default_dirs(stage: &Stage) -> impl Iterator<Item = &WorkspacePath> {
    [&stage.build, &stage.install].into_iter()
}

fn list_cmake_dirs(stage: &Stage) -> impl Iterator<Item = &WorkspacePath> {
    stage.steps.iter().filter(|step| StepKind::from(&step.kind).is_cmake()).map(|step| &step.dir)
}

/// `default_dirs`, and those of `cmake_dirs` that they do not cover. A directory inside a checkout is omitted because
/// it may hold tracked files; [`Clean::checkouts`] removes its untracked ones.
fn merge_dirs<'a>(
    recipe: &Recipe,
    default_dirs: impl Iterator<Item = &'a WorkspacePath>,
    cmake_dirs: impl Iterator<Item = &'a WorkspacePath>,
) -> Vec<WorkspacePath> {
    let mut dirs = Vec::from_iter(default_dirs.cloned());
    for dir in cmake_dirs {
        let checkout_dirs = recipe.checkouts.iter().map(|checkout| &checkout.dir);
        if !checkout_dirs.chain(&dirs).any(|other| other.contains(dir)) {
            dirs.retain(|other| !dir.contains(other));
            dirs.push(dir.clone());
        }
    }
    dirs
}

fn list_nested_checkouts(recipe: &Recipe, dirs: &[WorkspacePath]) -> Vec<WorkspacePath> {
    let checkout_dirs = recipe.checkouts.iter().map(|checkout| checkout.dir.clone());
    checkout_dirs.filter(|checkout| dirs.iter().any(|dir| dir.contains(checkout))).collect()
}
