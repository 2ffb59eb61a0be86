//! What cleaning needs to know of a checkout, and to do in it.

use protocol::{CommitHash, Ending, Origin, Submodules, WorkspacePath};

use super::git::{Git, Repository, Trouble, worked};

/// Whether the checkout's commit differs from `old` in a file that matches `globs`. If git cannot tell, it does.
pub async fn differs(
    git: &mut Git<'_>,
    dir: &WorkspacePath,
    old: &CommitHash,
    globs: &[String],
) -> Result<bool, Ending> {
    if globs.is_empty() {
        return Ok(false);
    }
    let pathspecs: Vec<_> = globs.iter().map(|glob| format!(":(glob){glob}")).collect();
    let same = worked(ensure_same(git, dir, old, &pathspecs).await);
    same.map(|same| !same).map_err(|trouble| trouble.into_ending(&format!("compare {dir}")))
}

/// Fails at the first difference, in the checkout or in one of its submodules.
async fn ensure_same(
    git: &mut Git<'_>,
    dir: &WorkspacePath,
    old: &CommitHash,
    pathspecs: &[String],
) -> Result<(), Trouble> {
    let recursive = has_submodules(git, dir);
    let mut pending = vec![(Repository::working(git.workspace.path(dir)), old.to_string())];
    while let Some((repository, old)) = pending.pop() {
        let mut compare = vec!["diff-tree", "-r", "--quiet", &old, "HEAD", "--"];
        compare.extend(pathspecs.iter().map(String::as_str));
        git.ask(&repository, &compare).await?;
        if !recursive {
            break;
        }
        let list = ["submodule", "--quiet", "foreach", "echo \"$sm_path\""];
        for path in git.ask(&repository, &list).await?.lines() {
            let was = git.ask(&repository, &["rev-parse", &format!("{old}:{path}")]).await?;
            pending.push((Repository::working(repository.dir.join(path)), was.trim().to_owned()));
        }
    }
    Ok(())
}

pub async fn has_untracked(git: &mut Git<'_>, dir: &WorkspacePath) -> Result<bool, Ending> {
    let repository = Repository::working(git.workspace.path(dir));
    for args in clean_commands(git, dir, "-ffdxn") {
        let args: Vec<_> = args.iter().map(String::as_str).collect();
        if !git.ask(&repository, &args).await.map_err(cannot_clean(dir))?.is_empty() {
            return Ok(true);
        }
    }
    Ok(false)
}

pub async fn remove_untracked(git: &mut Git<'_>, dir: &WorkspacePath) -> Result<(), Ending> {
    let repository = Repository::working(git.workspace.path(dir));
    for args in clean_commands(git, dir, "-ffdx") {
        let args: Vec<_> = args.iter().map(String::as_str).collect();
        git.show(&repository, &args).await.map_err(cannot_clean(dir))?;
    }
    Ok(())
}

fn cannot_clean(dir: &WorkspacePath) -> impl FnOnce(Trouble) -> Ending {
    move |trouble| trouble.into_ending(&format!("clean {dir}"))
}

/// One for the checkout, sparing the other checkouts inside it, and one for its submodules.
fn clean_commands(git: &Git, dir: &WorkspacePath, flags: &str) -> Vec<Vec<String>> {
    let mut own = vec!["clean".to_owned(), flags.to_owned()];
    for nested in git.workspace.checkouts_below(dir) {
        let below: Vec<_> = nested.components().skip(dir.components().count()).collect();
        own.push(format!("--exclude=/{}", below.join("/")));
    }
    let in_submodules = ["submodule", "--quiet", "foreach", "--recursive", "git", "clean", flags];
    let in_submodules = has_submodules(git, dir).then(|| in_submodules.map(str::to_owned).into());
    [own].into_iter().chain(in_submodules).collect()
}

fn has_submodules(git: &Git, dir: &WorkspacePath) -> bool {
    git.workspace.checkouts.iter().any(|(other, origin)| {
        other == dir && matches!(origin, Origin::Git { submodules: Submodules::Recursive, .. })
    })
}
