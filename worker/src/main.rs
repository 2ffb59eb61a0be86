//! The small program for build hosts. `buildwright worker` is the same.

use std::process::ExitCode;

use buildwright_worker::cli::{self, Arguments};
use clap::Parser;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let Arguments { command } = Arguments::parse();
    command.log_format().start();
    cli::start_up();
    command.run().await
}
