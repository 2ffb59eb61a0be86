//! The programs that the demo needs, and how it runs them apart from the user's own settings.

use std::ffi::OsStr;
use std::process::Stdio;

use anyhow::{Result, bail};
use tokio::process::Command;

const COMPILERS: [&str; 3] = ["cc", "gcc", "clang"];

/// Variables that start like this would change the commits, the builds or the tests.
const SETTINGS: [&str; 7] = ["GIT_", "CFLAGS", "CPPFLAGS", "LDFLAGS", "CMAKE_", "LIT_", "DESTDIR"];

/// Returns the C compiler, or names all that is missing.
pub async fn check() -> Result<&'static str> {
    let (git, compiler, cmake, ninja, lit) =
        tokio::join!(works("git"), compiler(), works("cmake"), works("ninja"), works("lit"));
    let needs = [
        ("git", git),
        ("a C compiler (cc, gcc or clang)", compiler.is_some()),
        ("cmake", cmake),
        ("ninja", ninja),
        ("lit", lit),
    ];
    let missing: Vec<_> = needs.iter().filter(|(_, found)| !found).map(|&(name, _)| name).collect();
    if let Some(compiler) = compiler.filter(|_| missing.is_empty()) {
        return Ok(compiler);
    }
    let from_pip: Vec<_> =
        missing.iter().copied().filter(|name| ["cmake", "ninja", "lit"].contains(name)).collect();
    let advice = match from_pip.as_slice() {
        [] => String::new(),
        names => format!("\nTry: pip install {}", names.join(" ")),
    };
    bail!("the demo needs these on PATH, and cannot run them: {}{advice}", missing.join(", "))
}

async fn compiler() -> Option<&'static str> {
    for name in COMPILERS {
        if works(name).await {
            return Some(name);
        }
    }
    None
}

async fn works(program: &str) -> bool {
    command(program).arg("--version").output().await.is_ok_and(|output| output.status.success())
}

pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        // A git that was moved finds its own parts through GIT_EXEC_PATH.
        if name != "GIT_EXEC_PATH"
            && SETTINGS.iter().any(|start| name.to_string_lossy().starts_with(start))
        {
            command.env_remove(name);
        }
    }
    command.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
    // Git reads a file of attributes and one of ignored names from there, with no configuration to name them.
    command.env("XDG_CONFIG_HOME", "/dev/null");
    command.stdin(Stdio::null()).kill_on_drop(true);
    command
}
