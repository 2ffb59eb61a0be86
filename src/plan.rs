//! `buildwright plan`.

use std::io::{self, Write};
use std::process::ExitCode;
use std::thread::available_parallelism;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use domain::build::Cause;
use domain::config::{self, Builder, Config, Worker};
use domain::name::WorkerName;
use domain::plan::{Host, Job};
use protocol::{Plan, TokenHash};
use strum::VariantNames;

use crate::{ConfigArg, Usage};

#[derive(clap::Args)]
pub struct Args {
    builder: String,
    #[command(flatten)]
    config: ConfigArg,
    /// Use this worker's `vars` [default: the only worker that accepts the builder, if there is one]
    #[arg(long, value_name = "NAME")]
    worker: Option<String>,
    /// Leave out the steps whose `only` does not name this
    #[arg(long, default_value = "push")]
    #[arg(value_parser = PossibleValuesParser::new(Cause::VARIANTS).try_map(|name| name.parse::<Cause>()))]
    cause: Cause,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let config = args.config.load()?;
    let builder = find_builder(&config, &args.builder)?;
    let worker = match &args.worker {
        Some(name) => {
            let names = config.workers.keys().map(WorkerName::as_str);
            Some(
                config
                    .workers
                    .get_key_value(name.as_str())
                    .ok_or_else(|| unknown("worker", name, names))?,
            )
        }
        None => only_worker(&config, builder),
    };
    let plan = plan(&config, builder, worker, Job::new(args.cause));
    let place = worker.map_or("this machine".to_owned(), |(name, _)| format!("worker {name}"));
    let mut out = io::stdout().lock();
    writeln!(out, "#!/bin/sh")?;
    writeln!(
        out,
        "# {}: a {} build on {place}. Run it in an empty folder.",
        builder.name, args.cause
    )?;
    if !builder.after.is_empty() {
        writeln!(
            out,
            "# Before its steps a worker unpacks the artifacts of {}, as this does:",
            upstream(builder)
        )?;
        writeln!(out, "#   curl -fsSL DASHBOARD/api/v1/builds/ID/artifacts | tar --zstd -xf -")?;
    }
    write!(out, "{}", domain::plan::script(&plan))?;
    Ok(ExitCode::SUCCESS)
}

fn upstream(builder: &Builder) -> String {
    Vec::from_iter(builder.after.iter().map(|name| name.as_str())).join(", ")
}

pub fn find_builder<'a>(config: &'a Config, name: &str) -> Result<&'a Builder, Usage> {
    let names = config.builders.keys().map(|name| name.as_str());
    config.builders.get(name).ok_or_else(|| unknown("builder", name, names))
}

fn unknown<'a>(what: &str, name: &str, valid: impl Iterator<Item = &'a str>) -> Usage {
    Usage(format!("unknown {what} `{name}`: {}", config::suggest(name, &Vec::from_iter(valid))))
}

fn only_worker<'a>(config: &'a Config, builder: &Builder) -> Option<(&'a WorkerName, &'a Worker)> {
    let mut accepting = config.workers.iter().filter(|(_, worker)| worker.accepts(&builder.name));
    accepting.next().filter(|_| accepting.next().is_none())
}

/// Plans for this machine's CPUs, with a worker's entry or without.
pub fn plan(
    config: &Config,
    builder: &Builder,
    worker: Option<(&WorkerName, &Worker)>,
    job: Job,
) -> Plan {
    if job.folder.is_some() && !builder.after.is_empty() {
        eprintln!("note: without a coordinator it gets no artifacts from {}", upstream(builder));
    }
    let local = (WorkerName::local(), Worker::with_token(TokenHash::of("")));
    let (name, entry) = worker.unwrap_or((&local.0, &local.1));
    let cpus = available_parallelism().map_or(1, |cpus| cpus.get() as u32);
    domain::plan::plan(config, builder, job, &Host { name, entry, cpus })
}
