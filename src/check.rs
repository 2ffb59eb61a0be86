//! `buildwright check`.

use std::io::{self, Write};
use std::process::ExitCode;

use diagnose::counted;
use serde_json::json;

use crate::ConfigArg;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    config: ConfigArg,
    /// Print {"builders": [names]}
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let config = args.config.load()?;
    if config.workers.is_empty() && !config.builders.is_empty() {
        eprintln!(
            "note: there are no `workers`, so only `serve --with-worker` and `run` will build"
        );
    }
    let result = if args.json {
        json!({"builders": Vec::from_iter(config.builders.keys())}).to_string()
    } else {
        let builders = counted(config.builders.len(), "builder");
        let workers = counted(config.workers.len(), "worker");
        let repositories = counted(config.repositories.len(), "repository");
        format!("The configuration is valid: {builders}, {workers}, {repositories}.")
    };
    writeln!(io::stdout(), "{result}")?;
    Ok(ExitCode::SUCCESS)
}
