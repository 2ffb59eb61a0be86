//! `buildwright schema`.

use std::io::{self, Write};
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> anyhow::Result<ExitCode> {
    writeln!(io::stdout(), "{:#}", domain::config::schema())?;
    Ok(ExitCode::SUCCESS)
}
