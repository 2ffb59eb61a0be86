//! `buildwright build`.

use std::process::ExitCode;

use serde_json::json;

use crate::client::{self, Client, show};
use crate::watch;

#[derive(clap::Args)]
pub struct Args {
    builder: String,
    /// A branch, a tag or a commit [default: the head of the default branch]
    #[arg(long = "ref", value_name = "REF")]
    reference: Option<String>,
    /// Build on this worker and no other
    #[arg(long, value_name = "NAME")]
    worker: Option<String>,
    /// Start from a clean workspace
    #[arg(long)]
    clean: bool,
    /// Only queue it, and print its id
    #[arg(long)]
    no_wait: bool,
    #[command(flatten)]
    client: client::Options,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let Args { builder, reference, worker, clean, no_wait, client: options } = args;
    let client = Client::new(&options)?;
    let request = json!({ "builder": builder, "ref": reference, "worker": worker, "clean": clean });
    let queued = client.post("builds", &request).await?;
    if !no_wait {
        return watch::follow(&client, queued, options.json).await;
    }
    let id = queued.value.id;
    client.screen.progress(format_args!(
        "{}\n{}",
        show::heading(&queued.value),
        client.page_of(id)
    ));
    if options.json { client.screen.json(&queued.json) } else { client.screen.result(id) }?;
    Ok(ExitCode::SUCCESS)
}
