//! The demo's workers: real processes, which stand in for machines that this one is not.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures_util::future::{join_all, select_all};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use protocol::TokenHash;
use tokio::fs;
use tokio::process::Child;
use tokio::time::timeout;
use url::Url;

use super::tools;

const NAMES: [&str; 2] = ["ppc64le-stand-in", "gpu-stand-in"];
/// A worker gives its steps 10 s to end.
const STOP_WITHIN: Duration = Duration::from_secs(15);
const BETWEEN_SIGNALS: Duration = Duration::from_millis(50);

pub struct Host {
    name: &'static str,
    token: String,
}

pub fn enrol() -> Result<Vec<Host>> {
    NAMES.into_iter().map(|name| Ok(Host { name, token: worker::new_token()? })).collect()
}

pub fn configuration(repository: &Path, hosts: &[Host]) -> Result<String> {
    let mut text = include_str!("builders.yaml").to_owned();
    for Host { name, token } in hosts {
        text = text.replace(&format!("${name}"), &TokenHash::of(token).to_string());
    }
    // A JSON string is a YAML one.
    Ok(text.replace("$REPOSITORY", &serde_json::to_string(repository)?))
}

#[derive(Default)]
pub struct Workers(Vec<Worker>);

struct Worker {
    name: &'static str,
    process: Child,
    log: PathBuf,
}

impl Workers {
    pub async fn start(
        &mut self,
        host: &Host,
        folder: &Path,
        coordinator: &Url,
        compiler: &str,
    ) -> Result<()> {
        let log = folder.join(format!("{}.log", host.name));
        let output = fs::File::create(&log).await?.into_std().await;
        let process = tools::command(std::env::current_exe()?)
            .args([
                "worker",
                "run",
                "--name",
                host.name,
                "--coordinator",
                coordinator.as_str(),
                "--dir",
            ])
            .arg(folder.join(host.name))
            .env("BUILDWRIGHT_WORKER_TOKEN", &host.token)
            .env("CC", compiler)
            .stdout(output.try_clone()?)
            .stderr(output)
            .spawn()
            .context("cannot start a worker")?;
        self.0.push(Worker { name: host.name, process, log });
        Ok(())
    }

    /// Waits for any of them to end, which none does by itself. At least one must have been started.
    pub async fn failure(&mut self) -> anyhow::Error {
        let (_, index, _) =
            select_all(self.0.iter_mut().map(|worker| Box::pin(worker.process.wait()))).await;
        let Worker { name, log, .. } = &self.0[index];
        anyhow!(
            "the worker {name} ended:\n{}",
            fs::read_to_string(log).await.unwrap_or_default().trim()
        )
    }

    /// One that is still there after [`STOP_WITHIN`] is killed as it is dropped.
    pub async fn stop(mut self) {
        let ended = join_all(self.0.iter_mut().map(Worker::stop));
        let _ = timeout(STOP_WITHIN, ended).await;
    }
}

impl Worker {
    /// The first SIGTERM would have it wait for a coordinator that has gone. Only a later one ends its steps.
    async fn stop(&mut self) {
        while let Some(id) = self.process.id() {
            let _ = kill(Pid::from_raw(id.cast_signed()), Signal::SIGTERM);
            if timeout(BETWEEN_SIGNALS, self.process.wait()).await.is_ok() {
                break;
            }
        }
    }
}
