//! Files, disks, sockets and signals on Windows.

use std::fs::{self, File, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use tokio::net::TcpStream;
use tokio::signal::windows::{ctrl_break, ctrl_c};

/// Creates a new file. Who can read it follows from its folder.
pub fn create_private(path: &Path) -> io::Result<File> {
    File::create_new(path)
}

/// Opens for reading. No file in a folder makes that wait.
pub fn open_as_is(path: &Path) -> io::Result<File> {
    File::open(path)
}

pub fn last_change(metadata: &Metadata) -> Option<SystemTime> {
    metadata.modified().ok()
}

/// The file that runs when `path` is given as a program.
pub fn executable(path: &Path) -> Option<PathBuf> {
    let extended = ["exe", "com", "bat", "cmd"].map(|ending| path.with_added_extension(ending));
    let as_given = path.extension().map(|_| path.to_owned());
    extended.into_iter().chain(as_given).find(|candidate| candidate.is_file())
}

pub fn free_disk(dir: &Path) -> Option<u64> {
    fs4::available_space(dir).ok()
}

pub fn disk_size(dir: &Path) -> Option<u64> {
    fs4::total_space(dir).ok()
}

/// Accounts have no numbers here.
pub fn owner(_metadata: &Metadata) -> Option<u32> {
    None
}

/// Windows sizes its queue to the link by itself.
pub fn limit_unsent(_socket: &TcpStream, _bytes: u32) {}

pub fn link_folder(target: &Path, link: &Path) -> io::Result<()> {
    std::os::windows::fs::symlink_dir(target, link)
}

#[allow(clippy::permissions_set_readonly_false, reason = "on Windows this grants nobody access")]
pub fn make_writable(folder: &Path) -> io::Result<()> {
    let mut permissions = folder.metadata()?.permissions();
    permissions.set_readonly(false);
    fs::set_permissions(folder, permissions)
}

/// Starts listening at once, and completes at the next request to stop.
pub fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let (mut interrupt, mut terminate) = (ctrl_c()?, ctrl_break()?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
