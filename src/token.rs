//! `buildwright token`.

use std::io::{self, Write};
use std::process::ExitCode;

use protocol::TokenHash;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> anyhow::Result<ExitCode> {
    let token = worker::new_token()?;
    writeln!(io::stdout(), "token: {token}\ntoken_sha256: {}", TokenHash::of(&token))?;
    eprintln!(
        "Keep the token secret: it is stored nowhere. Put the `token_sha256` line in builders.yaml, \
         in an entry of `tokens` or `workers`."
    );
    Ok(ExitCode::SUCCESS)
}
