//! A command's tree is its process group, and whatever else carries its mark.

use std::ffi::OsStr;
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::{Pid, getpgid, getpgrp};
use protocol::Ending;
use tokio::process::Child;
use tokio::time::{sleep, timeout};

use super::{Mark, search};
use crate::files::blocking;

/// From SIGTERM to SIGKILL.
const GRACE: Duration = Duration::from_secs(5);
/// A process that is stuck in a driver outlives even SIGKILL, and must not hang the build.
const GIVE_UP: Duration = Duration::from_secs(3);

pub type Pipe = tokio::net::unix::pipe::Receiver;

pub fn pipe(reader: io::PipeReader) -> io::Result<Pipe> {
    Pipe::from_owned_fd(reader.into())
}

/// The first process of a tree. Its id is also that of the group.
#[derive(Clone, Copy)]
pub struct Leader {
    pub id: Pid,
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub started: Instant,
}

pub struct Tree {
    child: Child,
    /// `None` once the tree is dead, since the id may then go to another process.
    leader: Option<Leader>,
    mark: Mark,
}

impl Tree {
    pub fn spawn(
        mut command: std::process::Command,
        script: Option<&OsStr>,
        mark: Mark,
    ) -> io::Result<Self> {
        command.args(script).process_group(0);
        let started = Instant::now();
        let child = tokio::process::Command::from(command).spawn()?;
        let leader = child.id().map(|id| Leader { id: Pid::from_raw(id.cast_signed()), started });
        Ok(Self { child, leader, mark })
    }

    /// Waits for the command itself, not for what it started.
    pub async fn wait(&mut self) -> Ending {
        match self.child.wait().await {
            Ok(status) => match status.code() {
                Some(code) => Ending::Exited(code),
                None => Ending::Signalled(status.signal().unwrap_or_default()),
            },
            Err(error) => Ending::Unable(format!("cannot wait for the command: {error}")),
        }
    }

    pub async fn kill(&mut self) {
        let (mark, leader) = (&self.mark, self.leader);
        let ask_politely = async {
            let mut found = survivors(mark, leader).await;
            // A stopped process would not see the request.
            signal(&found, Signal::SIGTERM);
            signal(&found, Signal::SIGCONT);
            let mut pause = Duration::from_millis(1);
            while !found.is_empty() {
                sleep(pause).await;
                pause = (pause * 2).min(Duration::from_millis(100));
                let _ = self.child.try_wait();
                found = survivors(mark, leader).await;
            }
        };
        let obeyed = timeout(GRACE, ask_politely).await.is_ok();
        self.kill_group();
        if !obeyed {
            kill_all(&self.mark, leader).await;
        }
    }

    fn kill_group(&mut self) {
        if let Some(leader) = self.leader.take() {
            let _ = killpg(leader.id, Signal::SIGKILL);
        }
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        self.kill_group();
    }
}

/// Kills what is left of a build whose worker crashed.
pub async fn kill_marked(mark: &Mark) {
    kill_all(mark, None).await;
}

async fn kill_all(mark: &Mark, leader: Option<Leader>) {
    let until_none_is_left = async {
        loop {
            let found = survivors(mark, leader).await;
            if found.is_empty() {
                break;
            }
            signal(&found, Signal::SIGKILL);
            sleep(Duration::from_millis(10)).await;
        }
    };
    if timeout(GIVE_UP, until_none_is_left).await.is_err() {
        tracing::warn!("some processes of a build could not be killed");
    }
}

async fn survivors(mark: &Mark, leader: Option<Leader>) -> Vec<Pid> {
    let mark = mark.clone();
    blocking(move || search::survivors(&mark, leader)).await
}

/// Signals whole groups, once each, which also reaches the members that cleared their environment.
fn signal(processes: &[Pid], signal: Signal) {
    let mut groups = Vec::new();
    for &process in processes {
        match getpgid(Some(process)) {
            Ok(group) if groups.contains(&group) => {}
            Ok(group) if group != getpgrp() && group.as_raw() > 1 => {
                groups.push(group);
                let _ = killpg(group, signal);
            }
            _ => drop(kill(process, signal)),
        }
    }
}
