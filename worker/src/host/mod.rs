//! Small things that each operating system does its own way.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod platform;

pub use platform::{
    create_private, disk_size, executable, free_disk, last_change, limit_unsent, link_folder,
    make_writable, open_as_is, owner, stop_signal,
};
