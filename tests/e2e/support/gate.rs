//! Holds a step at a known point until the test lets it go on.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use nix::sys::stat::Mode;

/// A named pipe. Dropping it lets every step through, so that none outlives its test.
pub struct Gate {
    path: PathBuf,
    pipe: File,
}

impl Gate {
    pub fn new(dir: &Path) -> Self {
        let path = dir.join("gate");
        nix::unistd::mkfifo(&path, Mode::S_IRWXU).unwrap();
        Self { pipe: File::options().read(true).write(true).open(&path).unwrap(), path }
    }

    /// A shell command that waits here.
    pub fn wait(&self) -> String {
        format!("read -r _ < {}", self.path.display())
    }

    /// Lets this many waits through, now or when they come.
    pub fn open(&self, times: usize) {
        (&self.pipe).write_all("\n".repeat(times).as_bytes()).unwrap();
    }
}
