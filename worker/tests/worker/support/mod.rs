//! A host to run plans on, and the other helpers of these tests.

pub mod coordinator;
pub mod plan;
mod record;
mod repository;

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use protocol::Plan;
use tempfile::TempDir;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

pub use record::Record;
pub use repository::Repository;

/// Far longer than anything should take, so that a hang fails instead.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// A worker's folder, with a name that needs every kind of quoting.
pub struct Host {
    _scratch: TempDir,
    pub dir: PathBuf,
}

impl Host {
    pub fn new() -> Self {
        Self::under(&std::env::temp_dir())
    }

    pub fn under(folder: &Path) -> Self {
        let scratch = tempfile::tempdir_in(folder).unwrap();
        let dir = scratch.path().canonicalize().unwrap().join("it's a \"$worker\"");
        Self { _scratch: scratch, dir }
    }

    /// A path in the workspace that the tests' plans use.
    pub fn path(&self, relative: &str) -> PathBuf {
        self.dir.join(plan::WORKSPACE).join(relative)
    }

    pub fn read(&self, relative: &str) -> String {
        std::fs::read_to_string(self.path(relative)).unwrap()
    }

    pub fn write(&self, relative: &str, text: &str) {
        write(&self.path(relative), text);
    }

    pub async fn run(&self, plan: Plan) -> Record {
        self.run_and_cancel(plan, None).await
    }

    /// Cancels the build once a step has printed `cue`.
    pub async fn run_and_cancel(&self, plan: Plan, cue: Option<&str>) -> Record {
        let (sender, mut progress) = mpsc::channel(4);
        let cancel = CancellationToken::new();
        let mut record = Record::default();
        let listen = async {
            while let Some(next) = progress.recv().await {
                record.add(next);
                if cue.is_some_and(|cue| record.has_printed(cue)) {
                    cancel.cancel();
                }
            }
        };
        let execute = buildwright_worker::execute(plan, &self.dir, sender, cancel.clone());
        let (outcome, ()) = patiently(async { tokio::join!(execute, listen) }).await;
        assert_eq!(record.outcome(), outcome);
        record
    }
}

pub async fn patiently<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, work).await.expect("it hangs")
}

pub fn write(path: &Path, text: &str) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, text).unwrap();
}

pub fn write_script(path: &Path, script: &str) {
    write(path, &format!("#!/bin/sh\n{script}\n"));
    std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
}

/// Those of the processes whose ids stand in `text` that still run.
pub fn alive(text: &str) -> Vec<u32> {
    let ids: Vec<u32> = text.split_whitespace().filter_map(|word| word.parse().ok()).collect();
    assert!(!ids.is_empty(), "no process id in {text:?}");
    let status = |id| std::fs::read_to_string(format!("/proc/{id}/stat"));
    ids.into_iter().filter(|&id| status(id).is_ok_and(|line| !line.contains(") Z "))).collect()
}
