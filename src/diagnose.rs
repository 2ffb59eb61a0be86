//! `buildwright diagnose`: the causes in any log or result file.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use diagnose::{Diagnoser, Diagnosis, Exit, Setting, is_result_file};

const BUFFER_BYTES: usize = 64 * 1024;

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long, conflicts_with = "markdown")]
    json: bool,
    /// Print Markdown, for a job summary or a comment
    #[arg(long)]
    markdown: bool,
    /// A log, a JUnit XML file or lit's JSON; `-` reads standard input
    file: PathBuf,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let name = args.file.to_string_lossy();
    let diagnosis = match &*name {
        "-" => read("standard input", io::stdin().lock()),
        _ => File::open(&args.file).and_then(|file| read(&name, file)),
    };
    let diagnosis = diagnosis.with_context(|| format!("cannot read {name}"))?;
    let text = if args.json {
        serde_json::to_string_pretty(&diagnosis)? + "\n"
    } else if args.markdown {
        diagnosis.to_markdown()
    } else {
        diagnosis.to_string()
    };
    match io::stdout().lock().write_all(text.as_bytes()) {
        // A reader such as `head` has seen enough.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(error).context("cannot write the diagnosis")
        }
        _ => Ok(ExitCode::SUCCESS),
    }
}

fn read(name: &str, mut input: impl Read) -> io::Result<Diagnosis> {
    let mut start = Vec::new();
    input.by_ref().take(1024).read_to_end(&mut start)?;
    let mut input = io::BufReader::with_capacity(BUFFER_BYTES, start.as_slice().chain(input));
    if is_result_file(&start) {
        let mut diagnosis = Diagnosis::default();
        diagnosis.merge_results(&Setting::default(), [(name, input)]);
        return Ok(diagnosis);
    }
    let mut diagnoser = Diagnoser::new(Setting::default());
    io::copy(&mut input, &mut diagnoser)?;
    Ok(diagnoser.finish(Exit::Unknown))
}
