//! `buildwright cancel`.

use std::process::ExitCode;

use serde_json::Value;

use crate::client::{self, Client, POLL, show};

#[derive(clap::Args)]
pub struct Args {
    /// The build's id
    #[arg(value_name = "ID")]
    id: u64,
    /// Do not wait until its worker has stopped it
    #[arg(long)]
    no_wait: bool,
    #[command(flatten)]
    client: client::Options,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let client = Client::new(&args.client)?;
    let mut build = client.post(&format!("builds/{}/cancel", args.id), &Value::Null).await?;
    if let (Some(worker), None) = (&build.value.worker, &build.value.outcome) {
        client.screen.progress(format_args!("Asked {worker} to stop build {}.", args.id));
    }
    while build.value.outcome.is_none() && !args.no_wait {
        tokio::time::sleep(POLL).await;
        build = client.build(build.value.id).await?;
    }
    if args.client.json {
        client.screen.json(&build.json)?;
    } else {
        client.screen.result(show::standing(&build.value))?;
    }
    // It may have finished by itself before the request reached its worker.
    let is_too_late = build.value.outcome.is_some() && build.value.standing() != "cancelled";
    Ok(if is_too_late { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
