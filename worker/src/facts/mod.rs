//! Finds out what this host is and has.

mod current;
mod gpu;

use std::path::Path;
use std::time::Duration;

use futures_util::future::join_all;
use protocol::{Ending, Facts, limits};
use sysinfo::{CpuRefreshKind, MemoryRefreshKind, RefreshKind, System};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

pub(crate) use current::Current;

use crate::files::blocking;
use crate::host;
use crate::process::{Invocation, capture};

const TOOLS: [&str; 14] = [
    "cc", "ccache", "clang", "cmake", "gcc", "git", "hipcc", "ld.lld", "lit", "make", "ninja",
    "nvcc", "python3", "sccache",
];
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
/// The most of a probe's output that is searched for a version, in bytes.
const PROBE_OUTPUT: usize = 64 << 10;

/// The facts of a worker whose folder is `dir`. A tool that fails is left out.
pub async fn gather(dir: &Path) -> Facts {
    let probes = TOOLS.map(|tool| async move { Some((tool.to_owned(), probe(tool).await?)) });
    let (system, disk, tools, (gpus, gpu_problem)) =
        tokio::join!(blocking(system), free_disk(dir), join_all(probes), gpu::detect());
    let tools = tools.into_iter().flatten().collect();
    let granted_gpus = gpu::granted();
    Facts { disk: disk.unwrap_or(0), tools, gpus, granted_gpus, gpu_problem, ..system }
}

/// Free bytes where `dir` is, or would be. `None` if the file system does not answer.
pub(crate) async fn free_disk(dir: &Path) -> Option<u64> {
    let dir = std::path::absolute(dir).ok()?;
    let ask = blocking(move || dir.ancestors().find_map(host::free_disk));
    timeout(Duration::from_secs(1), ask).await.ok()?
}

fn system() -> Facts {
    let wanted = RefreshKind::nothing()
        .with_cpu(CpuRefreshKind::nothing())
        .with_memory(MemoryRefreshKind::nothing().with_ram());
    let system = System::new_with_specifics(wanted);
    let release = [System::name(), System::os_version()];
    let allowed = system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory);
    Facts {
        os: std::env::consts::OS.to_owned(),
        os_version: release.into_iter().flatten().collect::<Vec<_>>().join(" "),
        kernel: System::kernel_version().unwrap_or_default(),
        arch: arch(std::env::consts::ARCH, cfg!(target_endian = "little")).to_owned(),
        cpu: system.cpus().first().map(|cpu| cpu.brand().trim().to_owned()).unwrap_or_default(),
        cpus: std::thread::available_parallelism().map_or(1, |cpus| cpus.get() as u32),
        memory: system.total_memory().min(allowed),
        ..Facts::default()
    }
}

/// Rust's name for the architecture, as Linux spells it.
fn arch(rust_name: &str, little_endian: bool) -> &str {
    match (rust_name, little_endian) {
        ("powerpc64", true) => "ppc64le",
        ("powerpc64", false) => "ppc64",
        ("powerpc", _) => "ppc",
        _ => rust_name,
    }
}

async fn probe(tool: &str) -> Option<String> {
    let mut invocation = Invocation::new(tool, Path::new("."));
    invocation.args.push("--version".into());
    let run = capture(invocation, PROBE_TIMEOUT, PROBE_OUTPUT, CancellationToken::new());
    // A probe that is slow to die does so in the background.
    let version = match timeout(PROBE_TIMEOUT, run).await.map(|it| (it.ending, it.output)) {
        Ok((Ending::Exited(0), output)) => version_in(&output)?.to_owned(),
        Ok((Ending::TimedOut(_), _)) | Err(_) => Facts::UNKNOWN_VERSION.to_owned(),
        Ok(_) => return None,
    };
    Some(version)
}

/// The first number with a dot in it.
fn version_in(text: &str) -> Option<&str> {
    text.split(|letter: char| !letter.is_ascii_digit() && letter != '.')
        .map(|number| number.trim_matches('.'))
        .find(|number| number.contains('.') && number.len() <= limits::NAME)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_is_found_however_the_tool_words_it() {
        for (printed, version) in [
            ("git version 2.47.3\n", Some("2.47.3")),
            ("1.11.1.git.kitware.jobserver-1\n", Some("1.11.1")),
            ("x86_64-linux-gnu-gcc-12 (Debian 12.2.0-14) 12.2.0", Some("12.2.0")),
            ("Copyright 2005-2024. Built in 2024.\nrelease 12.4, V12.4.131", Some("12.4")),
            ("no version here.", None),
        ] {
            assert_eq!(version_in(printed), version);
        }
    }

    #[test]
    fn little_endian_power_is_ppc64le() {
        assert_eq!(arch("powerpc64", true), "ppc64le");
        assert_eq!(arch("powerpc64", false), "ppc64");
        assert_eq!(arch("aarch64", true), "aarch64");
    }
}
