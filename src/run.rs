//! `buildwright run`: the planner, the worker's executor and the diagnoser in one process.

mod console;

use std::collections::BTreeMap;
use std::env;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};
use std::process::{ExitCode, Stdio};

use domain::build::Cause;
use domain::config::Recipe;
use domain::plan::Job;
use protocol::{Outcome, Plan, SecretId, SecretValue};
use tokio::process::Command;
use tokio::sync::mpsc;

use crate::{ConfigArg, Usage, plan, signals};
use console::Console;

/// Pieces of output on their way to the terminal.
const BACKLOG: usize = 64;

#[derive(clap::Args)]
pub struct Args {
    builder: String,
    #[command(flatten)]
    config: ConfigArg,
    /// The working tree to build as it is, uncommitted changes included
    #[arg(long, value_name = "DIR", default_value = ".")]
    source: PathBuf,
    /// Where to keep the workspace [default: a folder for this source under ~/.cache/buildwright]
    #[arg(long, value_name = "DIR")]
    dir: Option<PathBuf>,
    /// First remove what earlier runs built
    #[arg(long)]
    clean: bool,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let config = args.config.load()?;
    let builder = plan::find_builder(&config, &args.builder)?;
    let source = args.source.canonicalize().ok().filter(|source| source.is_dir());
    let source = source
        .ok_or_else(|| Usage(format!("--source {} is not a folder", args.source.display())))?;
    let dir = args.dir.map_or_else(|| default_dir(&source), Ok)?;
    let job = Job {
        commit: git(&source, &["rev-parse", "HEAD"]).await.and_then(|hash| hash.parse().ok()),
        branch: git(&source, &["symbolic-ref", "--short", "HEAD"]).await,
        folder: Some(source),
        clean: args.clean,
        ..Job::new(Cause::Manual)
    };
    let mut plan = plan::plan(&config, builder, None, job);
    plan.secrets = secrets(&builder.recipe, &plan).await;

    // Steps have process groups of their own, so they would outlive us if a signal simply ended us.
    let cancel = signals::interruption()?;
    let (sender, mut receiver) = mpsc::channel(BACKLOG);
    let mut console = Console::new(plan.clone(), builder.diagnosis());
    let shown = tokio::task::spawn_blocking(move || {
        std::iter::from_fn(|| receiver.blocking_recv())
            .try_for_each(|progress| console.show(progress))
            .map(|()| console)
    });
    let outcome = worker::execute(plan, &dir, sender, cancel).await;
    let outcome = shown.await??.resolve_outcome(outcome);
    Ok(if outcome == Outcome::Passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Each is what the coordinator would read, or else your own variable of its name. Few people have either.
async fn secrets(recipe: &Recipe, plan: &Plan) -> BTreeMap<SecretId, SecretValue> {
    let (wanted, mut values) = (plan.wanted_secrets(), BTreeMap::new());
    for (secret, id) in recipe.secrets() {
        let Some(name) = wanted.get(&id) else { continue };
        match master::secret::read(secret).await.ok().or_else(|| env::var(name).ok()) {
            Some(value) => drop(values.insert(id, SecretValue(value))),
            None => {
                eprintln!("note: the secret {name} is unset here; export it to give it a value")
            }
        }
    }
    values
}

/// Outside the source, which a tool that walks it would otherwise enter again through the workspace's link.
fn default_dir(source: &Path) -> Result<PathBuf, Usage> {
    let cache =
        env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|cache| cache.is_absolute());
    let cache = cache.or_else(|| Some(env::home_dir()?.join(".cache")));
    let cache =
        cache.ok_or_else(|| Usage("there is no home folder to build in: give --dir".to_owned()))?;
    let name = source.file_name().unwrap_or_default().to_string_lossy();
    let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(source) as u32;
    Ok(cache.join("buildwright").join(format!("{name}-{hash:08x}")))
}

/// The source need not be a repository, and git need not be installed.
pub async fn git(source: &Path, args: &[&str]) -> Option<String> {
    let output = Command::new("git")
        .args(args)
        .current_dir(source)
        .stdin(Stdio::null())
        .output()
        .await
        .ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
