//! A command's tree is a job object, which no process can leave.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::os::windows::io::OwnedHandle;
use std::os::windows::process::CommandExt;
use std::time::Duration;

use process_wrap::tokio::{ChildWrapper, CommandWrap, CreationFlags, JobObject, KillOnDrop};
use protocol::Ending;
use tempfile::TempPath;
use tokio::time::timeout;

use super::Mark;

/// A process that is stuck in a driver cannot be ended, and must not hang the build.
const GIVE_UP: Duration = Duration::from_secs(8);
/// Gives a command a hidden console of its own, so that the Ctrl-C that drains the worker does not reach it.
const CREATE_NO_WINDOW: u32 = 0x0800_0000;
/// Names the batch file, whose path may hold a `%`.
const SCRIPT: &str = "BUILDWRIGHT_SCRIPT";

pub type Pipe = tokio::fs::File;

pub fn pipe(reader: io::PipeReader) -> io::Result<Pipe> {
    Ok(Pipe::from_std(OwnedHandle::from(reader).into()))
}

pub struct Tree {
    job: Box<dyn ChildWrapper>,
    /// `cmd` reads it as it goes.
    _batch_file: Option<TempPath>,
}

impl Tree {
    pub fn spawn(
        mut command: std::process::Command,
        script: Option<&OsStr>,
        _mark: Mark,
    ) -> io::Result<Self> {
        let batch_file = script.map(write_batch_file).transpose()?;
        if let Some(file) = &batch_file {
            // `cmd /s /c` takes off the outer quotes.
            command.env(SCRIPT, file).raw_arg(format!(r#"""%{SCRIPT}%"""#));
        }
        let mut command = CommandWrap::from(tokio::process::Command::from(command));
        command.wrap(CreationFlags(CREATE_NO_WINDOW)).wrap(KillOnDrop).wrap(JobObject);
        Ok(Self { job: command.spawn()?, _batch_file: batch_file })
    }

    /// Waits for the command itself, not for what it started.
    pub async fn wait(&mut self) -> Ending {
        match self.job.inner_mut().wait().await {
            Ok(status) => Ending::Exited(status.code().unwrap_or(1)),
            Err(error) => Ending::Unable(format!("cannot wait for the command: {error}")),
        }
    }

    pub async fn kill(&mut self) {
        let _ = self.job.start_kill();
        if timeout(GIVE_UP, self.job.wait()).await.is_err() {
            tracing::warn!("some processes of a build could not be killed");
        }
    }
}

fn write_batch_file(script: &OsStr) -> io::Result<TempPath> {
    let mut file = tempfile::Builder::new().prefix("buildwright-").suffix(".cmd").tempfile()?;
    file.write_all(script.as_encoded_bytes())?;
    Ok(file.into_temp_path())
}

/// Windows ends a job when the worker that holds it dies, so a crash leaves nothing to kill.
pub async fn kill_marked(_mark: &Mark) {}
