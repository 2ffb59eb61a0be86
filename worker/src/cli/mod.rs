//! The commands of `buildwright-worker`.

mod facts;
mod logging;
mod service;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use bytesize::ByteSize;
use clap::CommandFactory;
use clap_complete::Shell;
use protocol::TokenHash;
use tokio_util::sync::CancellationToken;
use url::Url;

use crate::home::Home;
use crate::identity::{self, Identity};
use crate::{Daemon, Wrapper, host, http};
pub use logging::{LOG_FORMAT, LogFormat};

/// Runs Buildwright's builds on this host
#[derive(clap::Parser)]
#[command(name = "buildwright-worker", version)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Make this host's token, and print its entry for builders.yaml
    Init(Init),
    /// Connect to the coordinator and run its builds
    Run(Run),
    /// Print what this host would report about itself
    Facts {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Print a systemd unit that runs the worker
    Service {
        /// The folder that was given to init
        #[arg(long)]
        dir: PathBuf,
        #[command(flatten)]
        options: HostOptions,
    },
    /// Print the script with which a shell completes buildwright-worker's commands
    Completions {
        #[arg(ignore_case = true)]
        shell: Shell,
    },
}

#[derive(Debug, clap::Args)]
pub struct Init {
    /// The dashboard's address
    #[arg(long, value_name = "URL", value_parser = identity::parse_coordinator)]
    coordinator: Url,
    /// This worker's name in builders.yaml
    #[arg(long, value_parser = identity::parse_name)]
    name: String,
    /// The folder for workspaces, mirrors and the token
    #[arg(long)]
    dir: PathBuf,
}

#[derive(Debug, clap::Args)]
pub struct Run {
    /// The folder for workspaces, mirrors and the token
    #[arg(long)]
    dir: PathBuf,
    /// The dashboard's address [default: as given to init]
    #[arg(long, value_name = "URL", env = "BUILDWRIGHT_URL", value_parser = identity::parse_coordinator)]
    coordinator: Option<Url>,
    /// This worker's name in builders.yaml [default: as given to init]
    #[arg(long, env = "BUILDWRIGHT_WORKER", value_parser = identity::parse_name)]
    name: Option<String>,
    /// A file that holds the token [default: $BUILDWRIGHT_WORKER_TOKEN, else the token that init made]
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Run one build, and exit once the coordinator has stored it
    #[arg(long)]
    once: bool,
    #[command(flatten)]
    options: HostOptions,
}

#[derive(Debug, clap::Args)]
pub struct HostOptions {
    /// Run every step's command under this one, such as "nice -n 10"
    #[arg(long, value_name = "COMMAND")]
    wrapper: Option<Wrapper>,
    /// Take no builds with less than this free, such as 20GB [default: 1GB, or 5% of a smaller disk]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    disk_reserve: Option<u64>,
    /// How to write the log on stderr
    #[arg(long, value_name = "FORMAT", env = LOG_FORMAT, value_enum, ignore_case = true, default_value_t)]
    log_format: LogFormat,
}

fn parse_size(text: &str) -> Result<u64, &'static str> {
    text.trim().parse().map(|ByteSize(bytes)| bytes).or(Err("give a size, such as 20GB"))
}

impl HostOptions {
    fn as_args(&self) -> anyhow::Result<Vec<String>> {
        let wrapper = self.wrapper.as_ref().map(Wrapper::command_line).transpose()?;
        let wrapper = wrapper.map(|line| format!("--wrapper={line}"));
        let reserve = self.disk_reserve.map(|bytes| format!("--disk-reserve={bytes}"));
        let log = (self.log_format == LogFormat::Json).then(|| "--log-format=json".to_owned());
        Ok(wrapper.into_iter().chain(reserve).chain(log).collect())
    }
}

const WRONG_CALL: u8 = 2;

/// Installs the TLS provider, and a log in text if none was started. Every `main` calls this.
pub fn start_up() {
    let _ = http::tls_provider().install_default();
    LogFormat::default().start();
}

impl Command {
    pub fn log_format(&self) -> LogFormat {
        if let Self::Run(run) = self { run.options.log_format } else { LogFormat::Text }
    }

    pub async fn run(self) -> ExitCode {
        let log = self.log_format();
        let fail = |error: &anyhow::Error, code: ExitCode| {
            log.last_word(error);
            code
        };
        let result = match self {
            Self::Init(init) => init.run(),
            Self::Run(run) => match run.daemon() {
                Ok(daemon) => run_until_signalled(daemon).await,
                Err(error) => return fail(&error, WRONG_CALL.into()),
            },
            Self::Completions { shell } => print_completions(shell),
            Self::Facts { json } => facts::print(json).await,
            Self::Service { dir, options } => {
                match options.as_args().and_then(|args| service::unit(&dir, args)) {
                    Ok(unit) => write!(std::io::stdout(), "{unit}").map_err(Into::into),
                    Err(error) => return fail(&error, WRONG_CALL.into()),
                }
            }
        };
        result.map_or_else(|error| fail(&error, ExitCode::FAILURE), |()| ExitCode::SUCCESS)
    }
}

impl Init {
    fn run(self) -> anyhow::Result<()> {
        let home = Home::create(&self.dir)?;
        let token = identity::read_or_make_token(&home.token())?;
        Identity { coordinator: self.coordinator, name: self.name.clone() }.save(&home)?;

        eprintln!("The token is in {}, and stays on this host.", home.token().display());
        eprintln!("Add this to the coordinator's builders.yaml:\n");
        let hash = TokenHash::of(&token);
        write!(std::io::stdout(), "workers:\n  {}:\n    token_sha256: {hash}\n", self.name)?;
        let dir = self.dir.to_string_lossy();
        let dir = shlex::try_quote(&dir).ok().filter(|_| cfg!(unix)).unwrap_or(dir.clone());
        eprintln!("\nThen start the worker: buildwright-worker run --dir {dir}");
        eprintln!("Or print a systemd unit: buildwright-worker service --dir {dir}");
        Ok(())
    }
}

impl Run {
    /// Flags come first, then the environment, then what `init` remembered.
    fn daemon(self) -> anyhow::Result<Daemon> {
        let home = Home::at(&self.dir);
        let missing = |what: &str, flag: &str| {
            let dir = self.dir.display();
            format!("{dir} has no {what}: run `buildwright-worker init` first, or give {flag}")
        };
        let (coordinator, name) = match (self.coordinator, self.name) {
            (Some(coordinator), Some(name)) => (coordinator, name),
            (coordinator, name) => {
                let saved = Identity::load(&home)?.map(|saved| (saved.coordinator, saved.name));
                let (saved_coordinator, saved_name) = saved.unzip();
                let coordinator = coordinator.or(saved_coordinator);
                (
                    coordinator.with_context(|| missing("coordinator", "--coordinator"))?,
                    name.or(saved_name).with_context(|| missing("worker name", "--name"))?,
                )
            }
        };
        let token = match (self.token_file, std::env::var(identity::TOKEN_VARIABLE)) {
            (Some(file), _) => identity::read_token(&file)?,
            (None, Ok(token)) if !token.is_empty() => {
                identity::parse_token(&token).context(identity::TOKEN_VARIABLE)?
            }
            (None, _) if home.token().exists() => identity::read_token(&home.token())?,
            (None, _) => anyhow::bail!(missing("token", "--token-file")),
        };
        let (once, HostOptions { wrapper, disk_reserve, .. }) = (self.once, self.options);
        Ok(Daemon {
            once,
            wrapper,
            disk_reserve,
            ..Daemon::new(coordinator, name, token, self.dir)
        })
    }
}

fn print_completions(shell: Shell) -> anyhow::Result<()> {
    // It would panic at a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "buildwright-worker", &mut script);
    Ok(std::io::stdout().write_all(&script)?)
}

async fn run_until_signalled(daemon: Daemon) -> anyhow::Result<()> {
    let stop = CancellationToken::new();
    let signalled = host::stop_signal().context("cannot listen for signals")?;
    let (drain, stopper) = (daemon.drain.clone(), stop.clone());
    tokio::spawn(async move {
        signalled.await;
        if let Ok(signalled_again) = host::stop_signal() {
            tracing::info!(
                "stopping once every build is done and delivered; signal again to stop at once"
            );
            drain.cancel();
            signalled_again.await;
        }
        stopper.cancel();
    });
    daemon.run(stop).await
}
