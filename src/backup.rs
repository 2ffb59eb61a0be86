//! `buildwright backup`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use bytesize::ByteSize;
use master::backup::{self, Backup, Bucketed};

use crate::{DEFAULT_DATA, places};

#[derive(clap::Args)]
pub struct Args {
    /// A new or empty folder. To restore, serve a copy of it with --data
    #[arg(value_name = "DEST")]
    destination: PathBuf,
    /// The installation's data folder
    #[arg(long, value_name = "DIR", default_value = DEFAULT_DATA)]
    data: PathBuf,
    /// Its postgres:// URL, if it is not on SQLite
    #[arg(long, value_name = "URL", env = "BUILDWRIGHT_DATABASE", hide_env_values = true)]
    database: Option<String>,
}

pub async fn run(Args { destination, data, database }: Args) -> Result<ExitCode> {
    let database = places::database(database)?;
    places::check_folder("DEST", &destination)?;
    places::check_folder("--data", &data)?;
    let Backup { bytes, builds, running, files, mirrors, buckets } =
        backup::take(&data, database.as_deref(), &destination).await?;

    let mut report = format!(
        "Backed up {} into {}: {}.\n  builds     {builds} ({running} running)\n  logs       {}\n  \
         artifacts  {}\n  mirrors    {mirrors}\nNot in the backup:\n  the configuration, and its secrets\n",
        data.display(),
        destination.display(),
        ByteSize(bytes),
        files.logs,
        files.archives,
    );
    for Bucketed { address, files, bytes } in buckets {
        report +=
            &format!("  the logs and artifacts in {address}: {files}, of {}\n", ByteSize(bytes));
    }
    report += "To restore it, serve a copy of that folder with --data. Ids and numbers of later builds are then \
               given out again.\n";
    // The backup is whole, whether or not anybody reads this.
    let _ = io::stdout().write_all(report.as_bytes());
    if let Some(build) = files.first_missing {
        eprintln!(
            "warning: {} has lost all or part of some logs or artifacts, so the backup lacks them too: {}, the first of build {build}",
            data.display(),
            files.missing
        );
    }
    Ok(ExitCode::SUCCESS)
}
