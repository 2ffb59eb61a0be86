//! Puts a real coordinator under the load of a large fleet with a long history, and prints what it measures as JSON.
//!
//! `scripts/bench-load` runs it for each engine and size, and makes the table.

mod api;
mod history;
mod job;
mod site;
mod traffic;
mod visits;
mod worker;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::Parser;
use protocol::BuildId;
use serde_json::{Value, json};
use tokio::net::TcpStream;

use api::Api;
use history::Extent;
use site::Site;
use traffic::Fleet;

/// Of each kind.
const STALLED_READERS: usize = 25;

#[derive(Parser)]
struct Args {
    /// The `buildwright` to measure
    program: PathBuf,
    /// For the installation. One that is already there is used again
    dir: PathBuf,
    /// How many are stored before it begins
    #[arg(long, default_value_t = 1_000_000, value_parser = clap::value_parser!(u64).range(1_000..))]
    builds: u64,
    /// The URL of an empty database, to use instead of SQLite
    #[arg(long)]
    postgres: Option<String>,
    /// For each route
    #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u16).range(1..))]
    requests: u16,
    /// Only the routes that hold this text, and no restart
    #[arg(long)]
    only: Option<String>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    #[allow(deprecated, reason = "reqwest wants a provider even for plain HTTP")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let Args { program, dir, builds, postgres, requests, only } = Args::parse();
    let (program, dir) = (std::path::absolute(program)?, std::path::absolute(dir)?);
    let site = Site::new(program, dir, postgres, Extent { builds })?;
    let api = Api::new(site.address)?;
    if !site.data().exists() {
        eprintln!("storing {builds} builds");
        site.migrate(&api).await?;
        history::seed(&site).await?;
    }

    eprintln!("starting the fleet");
    let (coordinator, mut fleet) = (site.serve(&api).await?, Fleet::new(&site, &api));
    fleet.connect().await?;
    let loud = api.start(job::LOUD_BUILDER).await?;
    fleet.verify(&[loud]).await?;
    traffic::top_up(&api).await?;
    let feeder = tokio::spawn(traffic::keep_topped_up(api.clone()));
    let _stalled = stall(&api, loud, &fleet.builds().1).await?;

    eprintln!("timing the routes");
    let (began, loops_before) = (Instant::now(), loop_totals(&api).await?);
    let printed_before = job::PRINTED.load(Relaxed);
    let timings =
        visits::time(&site, &api, loud, requests.into(), only.as_deref().unwrap_or("")).await?;
    let printed = job::PRINTED.load(Relaxed) - printed_before;
    let output = printed as f64 / began.elapsed().as_secs_f64();
    let cpu_before = coordinator.cpu_time()?;
    tokio::time::sleep(QUIET).await;
    let cpu = (coordinator.cpu_time()? - cpu_before).div_duration_f64(QUIET);
    let routes = timings
        .iter()
        .map(|it| (it.route, json!({"p50": ms(it.percentile(50)), "p99": ms(it.percentile(99))})));
    let (finished, running) = fleet.builds();
    let mut figures = json!({
        "routes": BTreeMap::from_iter(routes),
        "loops": mean_passes(&loops_before, &loop_totals(&api).await?),
        "cores": cpu,
        "output": output,
        "streaming": running.len(),
        "builds_a_second": finished as f64 / began.elapsed().as_secs_f64(),
        "memory": coordinator.peak_memory()?,
    });
    if feeder.is_finished() {
        return feeder.await?;
    }
    feeder.abort();

    if only.is_none() {
        let queued = traffic::queued(&api).await?;
        eprintln!("killing the coordinator");
        coordinator.kill().await?;
        let coordinator = site.serve(&api).await?;
        figures["restart"] = ms(coordinator.ready_after);
        figures["reconnection"] = ms(fleet.connect().await?);
        fleet.verify(&running).await?;
        traffic::verify_kept(&api, &queued).await?;
        figures["survivors"] = running.len().into();
        figures["memory_after_restart"] = coordinator.peak_memory()?.into();
    }
    println!("{figures}");
    Ok(())
}

/// How long the fleet's own cost is watched, with nobody asking for pages.
const QUIET: Duration = Duration::from_secs(10);

/// Clients that ask for a large log, a live log and the stream of changes, and read nothing.
async fn stall(api: &Api, loud: BuildId, running: &[BuildId]) -> Result<Vec<TcpStream>> {
    let mut streams = Vec::new();
    for build in running.iter().take(STALLED_READERS) {
        streams.push(api.stall(&format!("api/v1/builds/{loud}/steps/8/log")).await?);
        streams.push(api.stall(&format!("builds/{build}/steps/1/events")).await?);
        streams.push(api.stall("events").await?);
    }
    Ok(streams)
}

/// For each of the coordinator's loops, its seconds and its passes so far.
async fn loop_totals(api: &Api) -> Result<BTreeMap<String, (f64, f64)>> {
    let mut totals = BTreeMap::<_, (f64, f64)>::new();
    for line in std::str::from_utf8(&api.get("metrics").await?)?.lines() {
        let Some(line) = line.strip_prefix("buildwright_loop_") else { continue };
        let [total, name, value] = line.splitn(3, '"').collect::<Vec<_>>()[..] else { continue };
        let (sums, value) = (totals.entry(name.to_owned()).or_default(), value.rsplit(' ').next());
        match total {
            "busy_seconds_total{loop=" => sums.0 = value.unwrap_or_default().parse()?,
            "passes_total{loop=" => sums.1 = value.unwrap_or_default().parse()?,
            _ => {}
        }
    }
    Ok(totals)
}

/// In milliseconds.
fn mean_passes(
    before: &BTreeMap<String, (f64, f64)>,
    after: &BTreeMap<String, (f64, f64)>,
) -> BTreeMap<String, f64> {
    let mean = |(name, &(seconds, passes)): (&String, &(f64, f64))| {
        let (earlier_seconds, earlier_passes) = before.get(name).copied().unwrap_or_default();
        let mean = 1e3 * (seconds - earlier_seconds) / (passes - earlier_passes);
        mean.is_finite().then(|| (name.clone(), mean))
    };
    after.iter().filter_map(mean).collect()
}

fn ms(time: Duration) -> Value {
    (1e3 * time.as_secs_f64()).into()
}
