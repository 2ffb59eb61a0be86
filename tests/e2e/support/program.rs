//! A `buildwright` process that runs beside a test.

use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::watch;
use tokio::time::timeout;

/// Only a test that is failing waits this long.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Dropping it kills it.
pub struct Program {
    child: Child,
    stderr: watch::Receiver<String>,
}

impl Program {
    pub fn command(dir: &Path, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_buildwright"));
        command.args(args).current_dir(dir).env_remove("RUST_LOG");
        command
    }

    pub fn start(dir: &Path, args: &[&str]) -> Self {
        Self::spawn(Self::command(dir, args))
    }

    pub fn spawn(mut command: Command) -> Self {
        let mut child = command
            .kill_on_drop(true)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
        let (said, stderr) = watch::channel(String::new());
        let name = child.id().unwrap();
        tokio::spawn(async move {
            while let Ok(Some(line)) = lines.next_line().await {
                // The test harness shows this if the test fails.
                println!("{name}: {line}");
                said.send_modify(|said| *said += &format!("{line}\n"));
            }
        });
        Self { child, stderr }
    }

    /// Waits for a line of its log that holds `text`, and gives the rest of that line.
    pub async fn says(&self, text: &str) -> String {
        let mut stderr = self.stderr.clone();
        let said = timeout(PATIENCE, stderr.wait_for(|said| said.contains(text))).await;
        let said =
            said.ok().and_then(Result::ok).unwrap_or_else(|| panic!("it never said {text:?}"));
        said.split_once(text).unwrap().1.lines().next().unwrap().to_owned()
    }

    /// Its log so far.
    pub fn said(&self) -> String {
        self.stderr.borrow().clone()
    }

    pub fn id(&self) -> u32 {
        self.child.id().unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id().unwrap().try_into().unwrap()), signal).unwrap();
    }

    pub async fn exit(&mut self) -> ExitStatus {
        timeout(PATIENCE, self.child.wait()).await.expect("it never exited").unwrap()
    }

    pub async fn stop(&mut self, signal: Signal) -> ExitStatus {
        self.signal(signal);
        self.exit().await
    }
}
