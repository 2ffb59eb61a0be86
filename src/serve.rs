//! `buildwright serve`: the coordinator behind its HTTP server, and with it a worker if asked.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::serve::ListenerExt;
use domain::name::WorkerName;
use master::actions::Admin;
use master::{Coordinator, Options};
use protocol::TokenHash;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use url::Url;
use worker::cli::{LOG_FORMAT, LogFormat};

use crate::signals::{Signal, Signals};
use crate::{ConfigArg, DEFAULT_DATA, DEFAULT_LISTEN, Usage, places};

/// Where the hard limit is higher, it stands for no limit. A child that closes every descriptor would take minutes.
const MOST_OPEN_FILES: u64 = 1 << 20;
const BACKLOG: i32 = 4096;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    config: ConfigArg,
    /// The folder for logs, mirrors and the SQLite database
    #[arg(long, value_name = "DIR", default_value = DEFAULT_DATA)]
    data: PathBuf,
    /// The address of the dashboard, the API and the workers' connections
    #[arg(long, value_name = "ADDR", default_value = DEFAULT_LISTEN)]
    listen: String,
    /// A postgres:// URL, to use instead of SQLite
    #[arg(long, value_name = "URL", env = "BUILDWRIGHT_DATABASE", hide_env_values = true)]
    database: Option<String>,
    /// Also build on this machine, as the worker `local`
    #[arg(long)]
    with_worker: bool,
    /// How to write the log on stderr
    #[arg(long, value_name = "FORMAT", env = LOG_FORMAT, value_enum, ignore_case = true, default_value_t)]
    pub log_format: LogFormat,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let Args { config, data, listen, database, with_worker, log_format: _ } = args;
    let database = places::database(database)?;
    places::check_folder("--data", &data)?;
    // Each worker takes one, and each running build more. The usual soft limit is 1,024.
    if let Err(error) = rlimit::increase_nofile_limit(MOST_OPEN_FILES) {
        tracing::warn!("cannot raise the limit of open files: {error}");
    }
    let mut signals = Signals::listen()?;
    let ignore_file = (!data.exists()).then(|| data.join(".gitignore"));
    let mut server =
        Server::start(Settings { config_file: config.config, data, listen, database, with_worker })
            .await?;
    if !with_worker {
        warn(&server.warnings);
    }
    if let Some(path) = ignore_file {
        // The folder that we made may well be in a working tree. Serving does not depend on this.
        let _ = tokio::fs::write(path, "*\n").await;
    }
    let coordinator = server.coordinator.clone();
    let result = loop {
        tokio::select! {
            error = server.failure() => break Err(error),
            signal = signals.next() => match signal {
                Signal::Stop => break Ok(ExitCode::SUCCESS),
                Signal::Reload => match coordinator.reload(&Admin::of_the_host()).await {
                    Ok(warnings) => warn(&warnings),
                    Err(error) => tracing::error!("{error}"),
                },
            },
        }
    };
    server.stop().await;
    result
}

pub struct Settings {
    pub config_file: PathBuf,
    pub data: PathBuf,
    pub listen: String,
    pub database: Option<String>,
    pub with_worker: bool,
}

/// A coordinator that is serving.
pub struct Server {
    pub coordinator: Arc<Coordinator>,
    /// Where programs on this machine reach it.
    pub url: Url,
    /// Of its first configuration.
    warnings: Vec<String>,
    /// None of these ends by itself unless it fails.
    tasks: JoinSet<anyhow::Error>,
    worker: JoinSet<Result<()>>,
    stop_worker: CancellationToken,
}

impl Server {
    pub async fn start(settings: Settings) -> Result<Self> {
        let Settings { config_file, data, listen, database, with_worker } = settings;
        let loaded = master::config::load(&config_file)?;
        let listener = listen_on(&listen).await?;
        let url = local_url(listener.local_addr()?)?;
        let token = with_worker.then(worker::new_token).transpose()?;
        let local_worker = token.as_deref().map(TokenHash::of);
        let options =
            Options { config_file, data: data.clone(), database, url: url.clone(), local_worker };
        let withheld = master::secret::variables(&loaded.config).collect();
        let coordinator = Coordinator::open(loaded.config, options).await?;

        let mut tasks = JoinSet::new();
        tasks.spawn(coordinator.clone().run());
        tasks.spawn(serve_http(listener, coordinator.clone()));
        tracing::info!("serving on {url}");

        let (mut worker, stop_worker) = (JoinSet::new(), CancellationToken::new());
        if let Some(token) = token {
            let name = WorkerName::local().to_string();
            let mut daemon = worker::Daemon::new(url.clone(), name, token, data.join("worker"));
            daemon.withheld = withheld;
            worker.spawn(daemon.run(stop_worker.clone()));
        }
        Ok(Self { coordinator, url, warnings: loaded.warnings, tasks, worker, stop_worker })
    }

    /// Waits for any part to die.
    pub async fn failure(&mut self) -> anyhow::Error {
        tokio::select! {
            Some(ended) = self.tasks.join_next() => ended.unwrap_or_else(Into::into),
            Some(Ok(Err(error))) = self.worker.join_next() => error.context("the local worker failed"),
        }
    }

    /// Other workers go on with their builds, and report them to the next coordinator.
    pub async fn stop(mut self) {
        self.tasks.shutdown().await;
        self.stop_worker.cancel();
        self.worker.join_next().await;
        self.coordinator.stop().await;
    }
}

async fn listen_on(address: &str) -> Result<TcpListener> {
    let unreadable = |error| {
        Usage(format!("--listen takes HOST:PORT, such as {DEFAULT_LISTEN}: `{address}`: {error}"))
    };
    let addresses: Vec<_> = tokio::net::lookup_host(address).await.map_err(unreadable)?.collect();
    let listener = TcpListener::bind(addresses.as_slice()).await;
    let listener = listener.with_context(|| format!("cannot listen on {address}"))?;
    // After a restart every worker dials at once, and one that finds the backlog full waits a second or more.
    socket2::SockRef::from(&listener).listen(BACKLOG)?;
    Ok(listener)
}

fn local_url(mut address: SocketAddr) -> Result<Url> {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            Ipv6Addr::LOCALHOST.into()
        });
    }
    Ok(format!("http://{address}/").parse()?)
}

async fn serve_http(listener: TcpListener, coordinator: Arc<Coordinator>) -> anyhow::Error {
    // Without this, small messages to a worker wait 40 ms for one another.
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    let service = web::router(coordinator).into_make_service_with_connect_info::<SocketAddr>();
    let ended = axum::serve(listener, service).await;
    anyhow::anyhow!("the HTTP server ended: {ended:?}")
}

fn warn(warnings: &[String]) {
    warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
}
