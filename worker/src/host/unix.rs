//! Files, disks, sockets and signals on Unix.

use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use nix::fcntl::OFlag;
use tokio::net::TcpStream;
use tokio::signal::unix::{SignalKind, signal};

/// Creates a new file that only its owner can read.
pub fn create_private(path: &Path) -> io::Result<File> {
    File::options().write(true).create_new(true).mode(0o600).open(path)
}

/// Opens for reading, without following a link or waiting for a FIFO's writer.
pub fn open_as_is(path: &Path) -> io::Result<File> {
    File::options()
        .read(true)
        .custom_flags((OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK).bits())
        .open(path)
}

/// When a file was last touched. Unlike its time of modification, no program can set this.
pub fn last_change(metadata: &Metadata) -> Option<SystemTime> {
    let (seconds, nanoseconds) = (metadata.ctime().try_into(), metadata.ctime_nsec().try_into());
    UNIX_EPOCH.checked_add(Duration::new(seconds.ok()?, nanoseconds.ok()?))
}

/// The file that runs when `path` is given as a program.
pub fn executable(path: &Path) -> Option<PathBuf> {
    let metadata = path.metadata().ok()?;
    (metadata.is_file() && metadata.permissions().mode() & 0o111 != 0).then(|| path.to_owned())
}

#[allow(clippy::useless_conversion, reason = "the widths differ between systems")]
pub fn free_disk(dir: &Path) -> Option<u64> {
    let volume = nix::sys::statvfs::statvfs(dir).ok()?;
    Some(u64::from(volume.blocks_available()).saturating_mul(volume.fragment_size().into()))
}

#[allow(clippy::useless_conversion, reason = "the widths differ between systems")]
pub fn disk_size(dir: &Path) -> Option<u64> {
    let volume = nix::sys::statvfs::statvfs(dir).ok()?;
    Some(u64::from(volume.blocks()).saturating_mul(volume.fragment_size().into()))
}

/// The number of the account that a file belongs to.
pub fn owner(metadata: &Metadata) -> Option<u32> {
    Some(metadata.uid())
}

/// Keeps the kernel from queueing much more than `bytes` ahead of the next message, where it can be told to.
#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
pub fn limit_unsent(socket: &TcpStream, bytes: u32) {
    #[cfg(target_os = "linux")]
    let _ = socket2::SockRef::from(socket).set_tcp_notsent_lowat(bytes);
}

pub fn link_folder(target: &Path, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, link)
}

pub fn make_writable(folder: &Path) -> io::Result<()> {
    fs::set_permissions(folder, Permissions::from_mode(0o700))
}

/// Starts listening at once, and completes at the next request to stop.
pub fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
