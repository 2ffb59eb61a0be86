//! `buildwright move`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use master::backup::{Moved, move_to_postgres};

use crate::{DEFAULT_DATA, Usage, places};

#[derive(clap::Args)]
pub struct Args {
    /// The data folder, or a copy of a backup. Its logs, artifacts and mirrors stay there
    #[arg(long, value_name = "DIR", default_value = DEFAULT_DATA)]
    data: PathBuf,
    /// The postgres:// URL of an empty database
    #[arg(long, value_name = "URL", env = "BUILDWRIGHT_DATABASE", hide_env_values = true)]
    database: String,
}

pub async fn run(Args { data, database }: Args) -> Result<ExitCode> {
    let unnamed = || Usage("name the database with --database or BUILDWRIGHT_DATABASE".into());
    let database = places::database(Some(database))?.ok_or_else(unnamed)?;
    places::check_folder("--data", &data)?;
    let Moved { rows, set_aside } = move_to_postgres(&data, &database).await?;
    // It has moved, whether or not anybody reads this.
    let _ = writeln!(
        io::stdout(),
        "Moved {rows} rows to PostgreSQL. From now on give `serve` both this --data and this --database.\n\
         Nothing uses {} any more, and you can delete it.",
        set_aside.display()
    );
    Ok(ExitCode::SUCCESS)
}
