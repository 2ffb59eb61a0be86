//! `buildwright init`: a starter builders.yaml for the repository that you are in.

mod cmake;
mod project;
mod starter;

use std::env;
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};

use self::project::Project;
use self::starter::Setting;
use crate::client::Screen;
use crate::run::git;
use crate::{DEFAULT_LISTEN, Usage};

const FILE: &str = "builders.yaml";

#[derive(clap::Args)]
pub struct Args {
    /// Print it, and write no file
    #[arg(long)]
    print: bool,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let here = env::current_dir().context("cannot tell which folder this is")?;
    let top = git(&here, &["rev-parse", "--show-toplevel"]).await.map(PathBuf::from);
    let root = top.clone().unwrap_or_else(|| here.clone());
    let path = root.join(FILE);
    if !args.print && fs::symlink_metadata(&path).is_ok() {
        return Err(exists(&path).into());
    }
    let project = Project::find(&root, &here)?;
    let setting = Setting {
        name: root.file_name().unwrap_or_default().to_string_lossy().into_owned(),
        branch: git(&root, &["branch", "--show-current"]).await.filter(|name| !name.is_empty()),
        has_submodules: root.join(".gitmodules").is_file(),
        has_ninja: is_installed("ninja"),
    };
    let (yaml, screen) = (starter::yaml(&project, &setting), Screen::new());
    if args.print {
        screen.result(yaml.trim_end())?;
        return Ok(ExitCode::SUCCESS);
    }
    match File::create_new(&path).and_then(|mut file| file.write_all(yaml.as_bytes())) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => return Err(exists(&path).into()),
        written => written.with_context(|| format!("cannot write {}", path.display()))?,
    }

    let missing = project.tools(setting.has_ninja).into_iter().filter(|tool| !is_installed(tool));
    missing.for_each(|tool| {
        screen.progress(format_args!("note: it needs `{tool}`, which is not on PATH"))
    });
    let committed = format!("HEAD:{}", project.main_file());
    if top.is_none() {
        screen.progress("note: `serve` builds commits, so first make this a git repository");
    } else if git(&root, &["cat-file", "-e", &committed]).await.is_none() {
        screen.progress(format_args!(
            "note: `serve` builds commits, so first commit {}",
            project.main_file()
        ));
    }
    screen.result(next_steps(&project, &root, root == here))?;
    Ok(ExitCode::SUCCESS)
}

fn exists(path: &Path) -> Usage {
    let path = path.display();
    Usage(format!(
        "{path} exists, and is left as it is. `buildwright init --print` shows a fresh one"
    ))
}

fn is_installed(program: &str) -> bool {
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path).any(|folder| folder.join(program).is_file())
}

fn next_steps(project: &Project, root: &Path, is_here: bool) -> String {
    let root = root.to_string_lossy();
    let change_folder = match shlex::try_quote(&root) {
        Ok(root) if !is_here => format!("  cd {root}\n"),
        _ => String::new(),
    };
    let builder = project.first_builder();
    format!(
        "Wrote {FILE} for {project}. Next:

{change_folder}  buildwright plan {builder:<16}# the commands that it would run
  buildwright run {builder:<17}# build your working tree now
  buildwright serve --with-worker  # build every commit, and show it at http://{DEFAULT_LISTEN}"
    )
}
