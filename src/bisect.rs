//! `buildwright bisect`: the coordinator's search for a culprit, on any repository and command.

mod account;
mod git;
mod probe;

use std::ffi::OsString;
use std::fmt;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, bail};
use domain::search::{self, Clues, History, Move, Nature, Observation, Ranking, Search};
use tokio_util::sync::CancellationToken;

use crate::signals;
use account::{Account, Ending};
use git::{Range, Repository, WorkTree};

#[derive(clap::Args)]
pub struct Args {
    /// A commit at which the command passed
    #[arg(long, value_name = "REV")]
    good: String,
    /// A later commit at which it failed
    #[arg(long, value_name = "REV")]
    bad: String,
    /// A file that the failure mentions; commits that changed it are tried first
    #[arg(long = "hint", value_name = "PATH")]
    hints: Vec<String>,
    /// How often the command is known to fail on healthy commits, such as 3/100
    #[arg(long, value_name = "FAILS/RUNS", value_parser = history)]
    history: Option<History>,
    /// How sure to be before naming a culprit
    #[arg(long, value_name = "T", value_parser = confidence, default_value_t = search::CONFIDENCE)]
    confidence: f64,
    /// Give up after this many runs
    #[arg(long, value_name = "N", default_value_t = search::MAX_RUNS)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=10_000))]
    max_runs: u32,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Runs at the top of a temporary work tree: exit 0 passes, 125 cannot be tested, anything else fails
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

fn history(text: &str) -> Result<History, &'static str> {
    let count = |text: &str| text.trim().parse::<u32>().ok();
    let counts = text.split_once('/').and_then(|(fails, runs)| count(fails).zip(count(runs)));
    let (failures, runs) = counts.ok_or("expected two whole numbers, such as 3/100")?;
    let passes = runs.checked_sub(failures).ok_or("that is more failures than runs")?;
    Ok(History { failures, passes })
}

fn confidence(text: &str) -> Result<f64, &'static str> {
    let confidence = text.parse().ok().filter(|confidence| (0.5..1.0).contains(confidence));
    confidence.ok_or("expected a number that is at least 0.5 and below 1, such as 0.999")
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let repository = Repository::here().await?;
    let range = repository.range(&args.good, &args.bad).await?;
    let mut search = Search {
        history: args.history.unwrap_or_default(),
        confidence: args.confidence,
        ..Search::new(weights(&repository, &range, &args.hints).await?, Nature::Test)
    };

    let interrupt = signals::interruption()?;
    let tree = repository.add_work_tree(range.at(0)).await?;
    let ending = pursue(&mut search, &range, &tree, &args, &interrupt).await;
    if let Err(error) = repository.remove_work_tree(tree).await {
        say(format_args!("warning: {error:#}"));
    }
    // Ctrl-C also ends a running git, whose error is then beside the point.
    let Some(ending) = ending.transpose().filter(|_| !interrupt.is_cancelled()) else {
        bail!("interrupted{}", account::so_far(&range, &search));
    };

    let account = Account { range: &range, search: &search, ending: ending? };
    let result = if args.json {
        say(format_args!("\n{account}"));
        account.to_json().to_string()
    } else {
        say("");
        account.to_string()
    };
    writeln!(io::stdout(), "{result}").context("cannot write the result")?;
    Ok(ExitCode::SUCCESS)
}

async fn weights(
    repository: &Repository,
    range: &Range,
    hints: &[String],
) -> anyhow::Result<Vec<f64>> {
    let ranking = Ranking::new(&Clues { files: hints.to_vec(), ..Clues::default() });
    // Comparing trees is slow, and in a partial clone it fetches them.
    let changes = match hints {
        [] => vec![Vec::new(); range.suspects.len()],
        _ => repository.changed_files(range).await?,
    };
    Ok(changes.iter().map(|files| ranking.weight(files)).collect())
}

/// Makes the runs that the search asks for. Gives nothing if it is interrupted.
async fn pursue(
    search: &mut Search,
    range: &Range,
    tree: &WorkTree,
    args: &Args,
    interrupt: &CancellationToken,
) -> anyhow::Result<Option<Ending>> {
    loop {
        let run = search.observations.len() + 1;
        let position = match search.next() {
            Move::Run(position) if run <= args.max_runs as usize => position,
            Move::Run(_) => return Ok(Some(Ending::OutOfRuns(search.remaining()))),
            Move::Culprit { position, .. } => return Ok(Some(Ending::Culprit(position))),
            Move::Flaky { .. } => return Ok(Some(Ending::Flaky)),
            Move::Machine { .. } => return Ok(Some(Ending::Machine)),
            Move::Inconclusive { suspects } => return Ok(Some(Ending::Hidden(suspects))),
        };
        let commit = range.at(position);
        say(format_args!("Run {run}: {}", account::title(range, position)));
        let Some(checked_out) = interrupt.run_until_cancelled(tree.check_out(commit)).await else {
            return Ok(None);
        };
        checked_out?;
        let Some(status) = probe::run(&args.command, tree.path(), commit, interrupt).await? else {
            return Ok(None);
        };
        let showing = probe::showing(status);
        search.observations.push(Observation { position, showing, fresh: true });
        say(format_args!("  {showing} ({status}); {}", account::standing(search)));
    }
}

/// Unlike `eprintln!` it survives a closed pipe, which would otherwise leave the work tree behind.
fn say(line: impl fmt::Display) {
    let _ = writeln!(io::stderr(), "{line}");
}
