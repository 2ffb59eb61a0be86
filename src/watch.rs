//! `buildwright watch`, and the following of a build that `build` shares.

use std::collections::BTreeSet;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;
use protocol::StepNumber;
use reqwest::StatusCode;

use crate::client::show::{self, DIM};
use crate::client::{self, Answer, Build, Client, Exit, POLL, Step, Text, Trouble};

/// Most verdicts come at once. One that waits for probes may take hours, and is shown as pending.
const VERDICTS_WITHIN: Duration = Duration::from_secs(10);
/// Bytes at the end of a running step's output, in which to find its last line.
const TAIL: u32 = 1_000;

#[derive(clap::Args)]
pub struct Args {
    /// A build's id, or a builder's name for its newest build
    build: String,
    #[command(flatten)]
    client: client::Options,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let client = Client::new(&args.client)?;
    follow(&client, client.find(&args.build).await?, args.client.json).await
}

/// Shows the build and its automatic retries as they run, and then how the last one ended.
pub async fn follow(client: &Client, mut build: Answer<Build>, json: bool) -> Result<ExitCode> {
    loop {
        let id = build.value.id;
        let ended = async {
            let ended = with_verdicts(client, until_finished(client, build).await?).await?;
            let next = match client.next_attempt(&ended.value).await? {
                Some(next) => Some(client.build(next).await?),
                None => None,
            };
            Ok::<_, Trouble>((ended, next))
        };
        let (ended, next) = tokio::select! {
            // First, so that it listens before anything is shown.
            biased;
            Ok(()) = tokio::signal::ctrl_c() => {
                let advice = format!("Stopped watching. `buildwright cancel {id}` stops the build.");
                client.screen.progress(advice);
                return Ok(Exit::Interrupted.into());
            }
            ended = ended => ended?,
        };
        if let Some(next) = next {
            client.screen.progress(format_args!("{}\n", show::standing(&ended.value)));
            build = next;
            continue;
        }
        if json {
            client.screen.json(&ended.json)?;
        } else {
            client.screen.progress("");
            client.screen.result(show::conclusion(&ended.value, &client.page_of(id)))?;
        }
        return Ok(Exit::of(&ended.value).into());
    }
}

async fn until_finished(
    client: &Client,
    mut build: Answer<Build>,
) -> Result<Answer<Build>, Trouble> {
    client.screen.progress(show::heading(&build.value));
    let mut told = Told::default();
    loop {
        told.news(&build.value, client.screen.is_live)
            .into_iter()
            .for_each(|line| client.screen.progress(line));
        if build.value.outcome.is_some() {
            return Ok(build);
        }
        if client.screen.is_live {
            client.screen.live(present(client, &build.value).await);
        }
        tokio::time::sleep(POLL).await;
        build = client.build(build.value.id).await?;
    }
}

async fn with_verdicts(
    client: &Client,
    mut build: Answer<Build>,
) -> Result<Answer<Build>, Trouble> {
    let is_pending = |build: &Build| {
        matches!(build.standing(), "failed" | "error")
            && build.failures.iter().any(|failure| failure.verdict.as_str() == "pending")
    };
    let finished = Instant::now();
    while is_pending(&build.value) && finished.elapsed() < VERDICTS_WITHIN {
        if client.screen.is_live {
            client.screen.live("  Waiting for the verdict…");
        }
        tokio::time::sleep(POLL).await;
        build = client.build(build.value.id).await?;
    }
    Ok(build)
}

/// What has been said of a build so far.
#[derive(Default)]
struct Told {
    waiting_for: Option<Text>,
    started: BTreeSet<StepNumber>,
    finished: BTreeSet<StepNumber>,
}

impl Told {
    /// The lines that stay. What is still under way is among them only where no live line shows it.
    fn news(&mut self, build: &Build, is_live: bool) -> Vec<String> {
        let mut lines = Vec::new();
        if !is_live && build.waiting_for != self.waiting_for {
            lines.extend(build.waiting_for.as_ref().map(|why| queued(why.as_str())));
            self.waiting_for.clone_from(&build.waiting_for);
        }
        for step in &build.steps {
            let is_news = match step.outcome {
                Some(_) => self.finished.insert(step.number),
                None => !is_live && self.started.insert(step.number),
            };
            lines.extend(is_news.then(|| show::step(step)));
        }
        lines
    }
}

fn queued(why: &str) -> String {
    format!("  {} queued            {why}", show::mark("queued"))
}

/// The running step with its last line of output, or why there is none.
async fn present(client: &Client, build: &Build) -> String {
    if let Some(why) = &build.waiting_for {
        return queued(why.as_str());
    }
    let Some(step) = build.steps.iter().rfind(|step| step.outcome.is_none()) else {
        return format!("  {} running", show::mark("running"));
    };
    let said = last_line(client, build, step).await.map(|line| format!("  {DIM}{line}{DIM:#}"));
    let row = show::step(step);
    format!("{}{}", row.lines().next().unwrap_or_default(), said.unwrap_or_default())
}

async fn last_line(client: &Client, build: &Build, step: &Step) -> Option<Text> {
    let tail = client.log(build.id, step.number, &format!("-{TAIL}")).await.ok()??;
    // A proxy may drop the range, and the whole log could be gigabytes.
    if tail.status() != StatusCode::PARTIAL_CONTENT {
        return None;
    }
    let tail = client.promptly(tail.bytes()).await.ok()?;
    let tail = String::from_utf8_lossy(&tail);
    let mut lines = tail.rsplit(['\n', '\r']).map(|line| Text::from(line.trim().to_owned()));
    lines.find(|line| !line.as_str().is_empty())
}
