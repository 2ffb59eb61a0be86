//! Runs a `start` or `stop` command so that it, and what it puts in the background, can outlive us.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::process::Stdio;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use domain::config::LocalCommand;
use domain::name::WorkerName;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::process::{Child, Command};
use tokio::time::timeout;
use url::Url;

const BEFORE_SIGKILL: Duration = Duration::from_secs(10);
/// Bytes that are read from the end of the output, and characters of those that are shown.
const READ: u64 = 8 << 10;
const SHOWN: usize = 400;

pub struct Surroundings {
    pub url: Url,
    pub worker: WorkerName,
    /// Our variables that the command does not get.
    pub withheld: BTreeSet<String>,
}

/// Dropping it leaves the command running.
pub struct Running {
    key: &'static str,
    child: Child,
    /// It has no name. With a pipe, a worker in the background would die of printing once we had gone.
    output: File,
    token: Option<String>,
}

impl Running {
    /// `key` is the command's in the configuration. Here and below, an error is a clause.
    pub async fn spawn(
        key: &'static str,
        command: &LocalCommand,
        Surroundings { url, worker, withheld }: &Surroundings,
        token: Option<String>,
    ) -> Result<Self, String> {
        let mut process = Command::new(command.program());
        process.args(&command.args).current_dir(&command.folder).stdin(Stdio::null());
        for name in withheld {
            process.env_remove(name);
        }
        process.env("BUILDWRIGHT_URL", url.as_str().trim_end_matches('/'));
        process.env("BUILDWRIGHT_WORKER", worker.as_str());
        process.envs(token.iter().map(|token| ("BUILDWRIGHT_WORKER_TOKEN", token)));
        // Out of reach of the Ctrl-C that stops us.
        process.process_group(0);
        let spawn = move || {
            let output = tempfile::tempfile()?;
            let child = process.stdout(output.try_clone()?).stderr(output.try_clone()?).spawn()?;
            Ok(Self { key, child, output, token })
        };
        let cannot =
            |error| format!("`{key}` could not run {}: {error}", command.program().display());
        crate::blocking(spawn).await.map_err(cannot)
    }

    /// Waits for the command itself, and not for what it has left in the background.
    pub async fn wait(&mut self) -> Result<(), String> {
        let key = self.key;
        let status =
            self.child.wait().await.map_err(|error| format!("`{key}` was lost: {error}"))?;
        let ending = match status.code() {
            Some(0) => return Ok(()),
            Some(code) => format!("`{key}` exited with status {code}"),
            None => format!("`{key}` was ended by {status}"),
        };
        Err(match self.tail().await {
            Some(tail) => format!("{ending}: {tail}"),
            None => ending,
        })
    }

    /// Ends the command's process group, if the command is still running.
    pub async fn end(&mut self) {
        for signal in [Signal::SIGTERM, Signal::SIGKILL] {
            // There is an id only until it has been waited for, so it is never another process's.
            if let Some(id) = self.child.id().and_then(|id| id.try_into().ok()) {
                let _ = killpg(Pid::from_raw(id), signal);
                let _ = timeout(BEFORE_SIGKILL, self.child.wait()).await;
            }
        }
    }

    /// The end of what it has printed, if anything.
    pub async fn tail(&self) -> Option<String> {
        let output = self.output.try_clone().ok()?;
        let text = crate::blocking(move || Ok(read_end(&output)?)).await.ok()?;
        Some(presentable(&text, self.token.as_deref())).filter(|tail| !tail.is_empty())
    }
}

/// Whole words only, since half a token would not be masked.
fn read_end(file: &File) -> io::Result<String> {
    let size = file.metadata()?.len();
    let mut bytes = vec![0; size.min(READ) as usize];
    file.read_exact_at(&mut bytes, size.saturating_sub(READ))?;
    let cut = bytes.iter().take_while(|byte| size > READ && !byte.is_ascii_whitespace()).count();
    Ok(String::from_utf8_lossy(&bytes[cut..]).into_owned())
}

/// The end of the text on one line, without the token as it is or as a Kubernetes Secret has it.
fn presentable(text: &str, token: Option<&str>) -> String {
    let words = text.split(|it: char| it.is_whitespace() || it.is_control());
    let mut line = Vec::from_iter(words.filter(|word| !word.is_empty())).join(" ");
    if let Some(token) = token {
        // The last characters of an encoding depend on what follows, such as a newline.
        let encoded = BASE64_STANDARD_NO_PAD.encode(&token[..token.len() / 3 * 3]);
        line = line.replace(token, "***").replace(&encoded, "***");
    }
    match line.char_indices().nth_back(SHOWN) {
        Some((at, _)) => format!("…{}", &line[at..]),
        None => line,
    }
}
