//! The `buildwright` program.

mod backup;
mod bisect;
mod build;
mod cancel;
mod check;
mod client;
mod completions;
mod demo;
mod diagnose;
mod init;
mod log;
#[cfg(test)]
mod manual;
mod moving;
mod places;
mod plan;
mod run;
mod schema;
mod serve;
mod signals;
mod status;
mod token;
mod watch;

use std::fmt;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use domain::config::{Config, Invalid};
use worker::cli::LogFormat;

const DEFAULT_DATA: &str = "./buildwright-data";
const DEFAULT_LISTEN: &str = "127.0.0.1:8010";

#[derive(Parser)]
#[command(version, about)]
enum Cli {
    /// Watch it catch two bad commits in an example project, and browse the result
    Demo(demo::Args),
    /// Write a starter builders.yaml for the repository that you are in
    Init(init::Args),
    /// Run the coordinator; SIGHUP reloads its configuration
    Serve(serve::Args),
    /// Copy an installation, even while it runs
    Backup(backup::Args),
    /// Move a stopped installation from SQLite to PostgreSQL
    Move(moving::Args),
    /// Validate the configuration
    Check(check::Args),
    /// Print the commands that a builder would run
    Plan(plan::Args),
    /// Run a builder here and now, with no server
    Run(run::Args),
    /// Find the causes in any log or result file
    Diagnose(diagnose::Args),
    /// Find the commit that broke a command, even a flaky one
    Bisect(bisect::Args),
    /// Start a build on a coordinator, and watch it
    #[command(after_help = client::EXIT_CODES)]
    Build(build::Args),
    /// Follow a build to its end, and show what failed
    #[command(after_help = client::EXIT_CODES)]
    Watch(watch::Args),
    /// Print a build's output
    Log(log::Args),
    /// Cancel a build
    Cancel(cancel::Args),
    /// Show what is broken, what runs and what waits; or one build
    Status(status::Args),
    /// Print the configuration's JSON Schema, for editors
    Schema(schema::Args),
    /// Make a token, and print it with its hash
    Token(token::Args),
    /// Print the script with which a shell completes these commands
    Completions(completions::Args),
    /// Set up or run a worker, as buildwright-worker does
    #[command(subcommand)]
    Worker(worker::cli::Command),
}

#[derive(clap::Args)]
pub struct ConfigArg {
    /// The configuration
    #[arg(long, value_name = "FILE", default_value = "builders.yaml")]
    config: PathBuf,
}

impl ConfigArg {
    /// Prints the configuration's warnings.
    pub fn load(&self) -> anyhow::Result<Config> {
        let loaded = master::config::load(&self.config)?;
        loaded.warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
        Ok(loaded.config)
    }
}

/// A wrong call.
#[derive(Debug)]
pub struct Usage(pub String);

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Usage {}

#[tokio::main]
async fn main() -> ExitCode {
    let cli = Cli::parse();
    if let Cli::Demo(_) = cli {
        demo::log_only_trouble();
    }
    let log = match &cli {
        Cli::Serve(args) => args.log_format,
        Cli::Worker(command) => command.log_format(),
        _ => LogFormat::Text,
    };
    log.start();
    worker::cli::start_up();
    let result = match cli {
        Cli::Demo(args) => demo::run(args).await,
        Cli::Init(args) => init::run(args).await,
        Cli::Serve(args) => serve::run(args).await,
        Cli::Backup(args) => backup::run(args).await,
        Cli::Move(args) => moving::run(args).await,
        Cli::Check(args) => check::run(args),
        Cli::Plan(args) => plan::run(args),
        Cli::Run(args) => run::run(args).await,
        Cli::Diagnose(args) => diagnose::run(args),
        Cli::Bisect(args) => bisect::run(args).await,
        Cli::Build(args) => build::run(args).await,
        Cli::Watch(args) => watch::run(args).await,
        Cli::Log(args) => log::run(args).await,
        Cli::Cancel(args) => cancel::run(args).await,
        Cli::Status(args) => status::run(args).await,
        Cli::Schema(args) => schema::run(args),
        Cli::Token(args) => token::run(args),
        Cli::Completions(args) => completions::run(args),
        Cli::Worker(command) => Ok(command.run().await),
    };
    result.unwrap_or_else(|error| {
        match error.downcast_ref::<Invalid>() {
            Some(report) if log == LogFormat::Text => drop(writeln!(io::stderr(), "{report}")),
            _ => log.last_word(&error),
        }
        if let Some(trouble) = error.downcast_ref::<client::Trouble>() {
            trouble.exit().into()
        } else if error.is::<Invalid>() || error.is::<Usage>() {
            client::Exit::WrongCall.into()
        } else {
            ExitCode::FAILURE
        }
    })
}
