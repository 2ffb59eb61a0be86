//! `buildwright log`.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::process::ExitCode;

use anyhow::Result;
use protocol::{BuildId, StepNumber};
use reqwest::StatusCode;
use serde_json::json;

use crate::Usage;
use crate::client::show::BOLD;
use crate::client::{self, Build, Client, POLL, Step, Trouble};

/// In bytes. Where we work by lines, a longer one comes in parts.
const LONGEST_LINE: usize = 1 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// A build's id, or a builder's name for its newest build
    build: String,
    /// A step's number, its name, or STAGE/NAME [default: every step]
    step: Option<String>,
    /// Only the steps that failed
    #[arg(long, conflicts_with = "step")]
    failed: bool,
    /// Go on printing until the step or the build ends
    #[arg(long, short)]
    follow: bool,
    #[command(flatten)]
    client: client::Options,
}

impl Args {
    fn wants(&self, step: &Step) -> bool {
        match &self.step {
            Some(name) => match name.parse() {
                Ok(number) => step.number == StepNumber(number),
                Err(_) => step.name.as_str() == name || step.title() == *name,
            },
            None => !self.failed || matches!(step.standing(), "failed" | "error"),
        }
    }
}

#[derive(Clone, Copy)]
enum Form {
    Bytes,
    /// Without what a terminal would obey.
    Plain,
    Json,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let client = Client::new(&args.client)?;
    let is_closed = |error: &anyhow::Error| {
        error.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == ErrorKind::BrokenPipe)
    };
    match print(&client, &args).await {
        Err(error) if !is_closed(&error) => Err(error),
        _ => Ok(ExitCode::SUCCESS),
    }
}

async fn print(client: &Client, args: &Args) -> Result<()> {
    let mut build = client.find(&args.build).await?.value;
    loop {
        build = print_attempt(client, args, build).await?;
        let has_ended = args.follow && build.outcome.is_some();
        let Some(next) = (if has_ended { client.next_attempt(&build).await? } else { None }) else {
            break;
        };
        client.screen.progress(format_args!("Build {} is tried again as build {next}.", build.id));
        build = client.build(next).await?.value;
    }
    if build.steps.iter().any(|step| args.wants(step)) {
        return Ok(());
    }
    let (id, yet) = (build.id, if build.outcome.is_none() { " yet" } else { "" });
    let Some(name) = &args.step else {
        let kind = if args.failed { "failed " } else { "" };
        client.screen.progress(format_args!("Build {id} has no {kind}step{yet}."));
        return Ok(());
    };
    let steps =
        build.steps.iter().map(|step| format!("\n  {:>3}  {}", step.number.0, step.title()));
    let (name, steps) = (name.escape_debug(), String::from_iter(steps));
    Err(Usage(format!("build {id} has no step `{name}`{yet}{steps}")).into())
}

/// Gives the build as it was last seen.
async fn print_attempt(client: &Client, args: &Args, mut build: Build) -> Result<Build> {
    let form = match (args.client.json, io::stdout().is_terminal()) {
        (true, _) => Form::Json,
        (false, true) => Form::Plain,
        (false, false) => Form::Bytes,
    };
    let mut transcripts = BTreeMap::new();
    loop {
        let is_last_look = !args.follow || build.outcome.is_some();
        for step in build.steps.iter().filter(|step| args.wants(step)) {
            let transcript = transcripts.entry(step.number).or_insert_with(|| {
                if step.standing() != "skipped" && !args.client.json {
                    client.screen.progress(format_args!("{BOLD}==> {}{BOLD:#}", step.title()));
                }
                Transcript::new(build.id, step.number, form)
            });
            if transcript.is_whole {
                continue;
            }
            client.persist(async || transcript.catch_up(client).await).await??;
            // The step was seen to be over before its output was asked for, so none is missing.
            if step.outcome.is_some() || is_last_look {
                transcript.finish()?;
            }
        }
        // A name may come again in a later stage, and a step that went wrong may be tried again.
        let has_passed = |step: &Step| args.wants(step) && step.standing() == "passed";
        let is_only_one =
            |step: &Step| step.stage.is_none() || args.step.as_deref() != Some(step.name.as_str());
        let is_done = args.step.is_some()
            && build.steps.iter().any(|step| has_passed(step) && is_only_one(step));
        if is_last_look || is_done {
            return Ok(build);
        }
        tokio::time::sleep(POLL).await;
        build = client.build(build.id).await?.value;
    }
}

/// One step's output on its way to stdout.
struct Transcript {
    build: BuildId,
    step: StepNumber,
    form: Form,
    /// Bytes so far.
    received: u64,
    /// The line that has not ended yet, and its number.
    rest: Vec<u8>,
    line: u64,
    is_whole: bool,
}

impl Transcript {
    fn new(build: BuildId, step: StepNumber, form: Form) -> Self {
        Self { build, step, form, received: 0, rest: Vec::new(), line: 1, is_whole: false }
    }

    /// Prints what has come since the last call, even if that one was cut short.
    async fn catch_up(&mut self, client: &Client) -> Result<io::Result<()>, Trouble> {
        let range = format!("{}-", self.received);
        let Some(mut response) = client.log(self.build, self.step, &range).await? else {
            return Ok(Ok(()));
        };
        // HTTP lets a proxy ignore the range.
        let is_part = response.status() == StatusCode::PARTIAL_CONTENT;
        let mut known = if is_part { 0 } else { self.received };
        while let Some(bytes) = client.promptly(response.chunk()).await? {
            let skipped = known.min(bytes.len() as u64);
            known -= skipped;
            self.received += bytes.len() as u64 - skipped;
            if let Err(error) = self.write(&bytes[skipped as usize..]) {
                return Ok(Err(error));
            }
        }
        Ok(Ok(()))
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        let mut out = io::BufWriter::new(io::stdout().lock());
        if let Form::Bytes = self.form {
            return out.write_all(bytes).and_then(|()| out.flush());
        }
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.rest.extend_from_slice(piece);
            if piece.ends_with(b"\n") || self.rest.len() > LONGEST_LINE {
                self.write_line(&mut out)?;
            }
        }
        out.flush()
    }

    fn finish(&mut self) -> io::Result<()> {
        self.is_whole = true;
        if self.rest.is_empty() { Ok(()) } else { self.write_line(&mut io::stdout()) }
    }

    fn write_line(&mut self, out: &mut impl Write) -> io::Result<()> {
        let (bytes, line) = (std::mem::take(&mut self.rest), self.line);
        self.line += u64::from(bytes.ends_with(b"\n"));
        let text = String::from_utf8_lossy(&bytes);
        let text = text.trim_end_matches(['\n', '\r']);
        if let Form::Json = self.form {
            let json =
                json!({ "build": self.build, "step": self.step, "line": line, "text": text });
            return writeln!(out, "{}", client::escaped(&json.to_string()));
        }
        writeln!(out, "{}", diagnose::plain(&text.replace('\r', "\n")))
    }
}
