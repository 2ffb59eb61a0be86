//! `buildwright status`.

use std::process::ExitCode;

use anyhow::Result;
use serde::Deserialize;
use serde_json::json;

use crate::client::show::{self, BOLD, DIM, mark};
use crate::client::{self, Build, Builder, Client, Exit, Incident, Queue, Worker};

/// Of the running builds, and of the queued ones. `--json` has as many as the API gives at once.
const SHOWN_BUILDS: u32 = 20;
const MOST: u32 = 1_000;

#[derive(clap::Args)]
pub struct Args {
    /// A build's id, or a builder's name for its newest build [default: the whole fleet]
    build: Option<String>,
    #[command(flatten)]
    client: client::Options,
}

#[derive(Deserialize)]
struct Incidents {
    incidents: Vec<Incident>,
}

#[derive(Deserialize)]
struct Builders {
    builders: Vec<Builder>,
}

#[derive(Deserialize)]
struct Workers {
    workers: Vec<Worker>,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let client = Client::new(&args.client)?;
    match &args.build {
        Some(name) => of_build(&client, name, args.client.json).await,
        None => of_fleet(&client, args.client.json).await,
    }
}

async fn of_build(client: &Client, name: &str, json: bool) -> Result<ExitCode> {
    let answer = client.find(name).await?;
    let build = &answer.value;
    if json {
        client.screen.json(&answer.json)?;
    } else {
        let steps = String::from_iter(build.steps.iter().map(|step| show::step(step) + "\n"));
        let conclusion = show::conclusion(build, &client.page_of(build.id));
        client.screen.result(format_args!("{}\n{steps}\n{conclusion}", show::heading(build)))?;
    }
    Ok(Exit::of(build).into())
}

async fn of_fleet(client: &Client, json: bool) -> Result<ExitCode> {
    let open = format!("incidents?open=true&limit={MOST}");
    let waiting = format!("queue?limit={}", if json { MOST } else { SHOWN_BUILDS });
    let (incidents, queue, builders, workers) = tokio::try_join!(
        client.get::<Incidents>(&open),
        client.get::<Queue>(&waiting),
        client.get::<Builders>("builders"),
        client.get::<Workers>("workers"),
    )?;
    if json {
        client.screen.json(&json!({
            "incidents": incidents.json["incidents"],
            "running": queue.json["running"],
            "queued": queue.json["queued"],
            "builders": builders.json["builders"],
            "workers": workers.json["workers"],
        }))?;
        return Ok(ExitCode::SUCCESS);
    }
    let Queue { running, running_count, queued, queued_count } = queue.value;
    // What matters most comes last, where a terminal leaves it in sight.
    let sections = [
        section("Builders", builder_rows(&builders.value.builders)),
        section("Workers", worker_rows(&workers.value.workers)),
        section("Running", build_rows(&running, running_count)),
        section("Queued", build_rows(&queued, queued_count)),
        section("Broken", incidents.value.incidents.iter().map(incident).collect()),
    ];
    client.screen.result(Vec::from_iter(sections.into_iter().flatten()).join("\n\n"))?;
    Ok(ExitCode::SUCCESS)
}

fn section(title: &str, rows: Vec<String>) -> Option<String> {
    let rows = String::from_iter(rows.iter().map(|row| format!("\n  {}", row.trim_end())));
    (!rows.is_empty()).then(|| format!("{BOLD}{title}{BOLD:#}{rows}"))
}

fn widest<'a>(names: impl Iterator<Item = &'a client::Text>) -> usize {
    names.map(|name| name.as_str().len()).max().unwrap_or_default()
}

fn builder_rows(builders: &[Builder]) -> Vec<String> {
    let width = widest(builders.iter().map(|builder| &builder.name));
    let row = |Builder { name, latest }: &Builder| {
        let Some(build) = latest else {
            return format!("{} {name:<width$}  {DIM}no result yet{DIM:#}", mark(""));
        };
        let standing = build.standing();
        let mut row =
            format!("{} {name:<width$}  {standing:<6}  build {}", mark(standing), build.id);
        row.extend(build.commit.as_ref().map(|commit| format!(" at {}", commit.short())));
        let cause = build.first_failure.as_ref().or(build.reason.as_ref());
        row.extend(cause.filter(|_| standing != "passed").map(|cause| format!(": {cause}")));
        row
    };
    builders.iter().map(row).collect()
}

/// Only those in trouble have a row of their own.
fn worker_rows(workers: &[Worker]) -> Vec<String> {
    let is_online = |worker: &&Worker| worker.state.as_str() == "online";
    let online = workers.iter().filter(is_online).count();
    let others = workers.iter().filter(|worker| !is_online(worker));
    let width = widest(others.clone().map(|worker| &worker.name));
    let row = |Worker { name, state, problem }: &Worker| {
        let problem = problem.as_ref().map(|problem| format!(": {problem}")).unwrap_or_default();
        format!("{} {name:<width$}  {state}{problem}", mark(state.as_str()))
    };
    let glyph = mark(if online > 0 { "online" } else { "offline" });
    let count = format!("{glyph} {online} of {} online", workers.len());
    [count].into_iter().chain(others.map(row)).collect()
}

fn build_rows(builds: &[Build], count: usize) -> Vec<String> {
    let width = widest(builds.iter().map(|build| &build.builder));
    let row = |build: &Build| {
        let glyph = mark(build.standing());
        let mut row = format!("{glyph} {:<width$}  build {}", build.builder, build.id);
        row.extend(build.probe_of.map(|origin| format!(", a probe of {origin}")));
        row.extend(build.worker.as_ref().map(|worker| format!(", on {worker}")));
        row.extend(build.started_at.map(|start| format!(" for {}", show::time(start, None))));
        row.extend(build.waiting_for.as_ref().map(|why| format!(": {why}")));
        row
    };
    let more = (count > builds.len()).then(|| format!("… and {} more", count - builds.len()));
    builds.iter().map(row).chain(more).collect()
}

fn incident(incident: &Incident) -> String {
    let Incident { id, branch, builders, suspect_count, .. } = incident;
    let builders = Vec::from_iter(builders.iter().map(|name| name.as_str())).join(", ");
    let outcome = incident.outcome.as_ref().map(|outcome| outcome.as_str());
    let glyph = mark(if outcome == Some("machine") { "error" } else { "failed" });
    let mut text = format!("{glyph} Incident {id} on {branch}: {builders}");
    text.extend(incident.failure.as_ref().map(|failure| format!("\n    {}", failure.message)));
    let search = match (&incident.culprit_commit, outcome) {
        (Some(it), _) => format!("Culprit: {} {} ({})", it.hash.short(), it.subject, it.author),
        (None, Some(outcome)) => format!("No culprit: {outcome}"),
        (None, None) => format!("Searching for the culprit. Suspects: {suspect_count}"),
    };
    format!("{text}\n    {search}")
}
