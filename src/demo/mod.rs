//! `buildwright demo`: the real coordinator and real workers, on an example project that is part of the program.

mod hosts;
mod project;
mod story;
mod tools;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use tempfile::TempDir;

use self::hosts::Workers;
use self::project::Project;
use crate::DEFAULT_LISTEN;
use crate::serve::{Server, Settings};
use crate::signals::Signals;

#[derive(clap::Args)]
pub struct Args {
    /// The dashboard's address
    #[arg(long, value_name = "ADDR", default_value = DEFAULT_LISTEN)]
    listen: String,
    /// Keep this run's files, in a new folder under DIR [default: a temporary folder]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Exit once the comments are printed, instead of serving the dashboard
    #[arg(long)]
    exit: bool,
}

/// The demo tells its own progress, which the coordinator's would repeat. `RUST_LOG` brings that back.
pub fn log_only_trouble() {
    if std::env::var_os("RUST_LOG").is_none() {
        let log = tracing_subscriber::fmt().with_max_level(tracing::Level::WARN);
        log.with_writer(std::io::stderr).with_ansi(false).with_target(false).init();
    }
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let compiler = tools::check().await?;
    let mut signals = Signals::listen()?;
    let mut folder = new_folder(args.data.as_deref())?;
    let project = Project::create(folder.path()).await?;
    let hosts = hosts::enrol()?;
    let (config_file, data) =
        (folder.path().join("builders.yaml"), folder.path().join("coordinator"));
    tokio::fs::write(&config_file, hosts::configuration(&project.repository, &hosts)?).await?;

    let settings =
        Settings { config_file, data, listen: args.listen, database: None, with_worker: false };
    let mut server = Server::start(settings).await.map_err(suggest_another_port)?;
    folder.disable_cleanup(args.data.is_some());
    let (coordinator, url) = (server.coordinator.clone(), server.url.clone());

    let mut workers = Workers::default();
    let result = async {
        for host in &hosts {
            workers.start(host, folder.path(), &url, compiler).await?;
        }
        eprintln!("The coordinator is at {url} and its files are in {}", folder.path().display());
        eprintln!("Both workers run on this machine, labelled as stand-ins for a ppc64le host and a GPU host.");
        let show = async {
            let culprit = story::tell(&project, &coordinator).await?;
            if !args.exit {
                invite(&project, culprit.short(), url.as_str(), args.data.is_some());
                std::future::pending::<()>().await;
            }
            Ok(ExitCode::SUCCESS)
        };
        tokio::select! {
            // Ctrl-C reaches the workers too, and their end is then no failure.
            biased;
            _ = signals.next() => Ok(ExitCode::SUCCESS),
            error = server.failure() => Err(error),
            error = workers.failure() => Err(error),
            result = show => result,
        }
    }
    .await;
    // The coordinator goes first, so that it does not take the workers' leaving for trouble.
    server.stop().await;
    workers.stop().await;
    result
}

/// Each run has a folder of its own, so nothing that was there before is ever touched.
fn new_folder(data: Option<&Path>) -> Result<TempDir> {
    let parent = data.map_or_else(std::env::temp_dir, Path::to_owned);
    let create = || {
        std::fs::create_dir_all(&parent)?;
        tempfile::Builder::new().prefix("buildwright-demo-").tempdir_in(parent.canonicalize()?)
    };
    create().with_context(|| format!("cannot make a folder in {}", parent.display()))
}

fn suggest_another_port(error: anyhow::Error) -> anyhow::Error {
    match error.downcast_ref::<std::io::Error>() {
        Some(cause) if cause.kind() == std::io::ErrorKind::AddrInUse => {
            anyhow::anyhow!("{error:#}\nTry another port, or any free one: --listen 127.0.0.1:0")
        }
        _ => error,
    }
}

fn invite(project: &Project, culprit: &str, url: &str, files_are_kept: bool) {
    let clone = project.clone.to_string_lossy();
    eprintln!("Both builders are still broken. Push a fix, or a breakage of your own:\n");
    eprintln!("    cd {}", shlex::try_quote(&clone).as_deref().unwrap_or(&clone));
    eprintln!("    git revert --no-edit {culprit} && git push\n");
    eprintln!("The dashboard is at {url}");
    eprintln!(
        "Ctrl-C ends the demo{}.",
        if files_are_kept { "" } else { " and removes its files" }
    );
}
