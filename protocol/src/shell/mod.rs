//! The shells that run string commands. The worker and the reproduce commands share these options, so that they agree.

pub mod cmd;

use serde::{Deserialize, Serialize};

/// The interpreter of a [`Command::Shell`](crate::Command::Shell).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Shell {
    /// `Sh`, or `Cmd` on Windows. Health commands use it, as do the plans and recipes that release 0.1.0 stored.
    #[default]
    System,
    /// `Bash`, or `Cmd` on Windows. A step without the `shell` key uses it.
    Auto,
    Bash,
    Sh,
    Cmd,
    Pwsh,
}

/// The script follows these options.
pub const BASH_OPTIONS: [&str; 4] = ["-e", "-o", "pipefail", "-c"];
pub const SH_OPTIONS: [&str; 2] = ["-e", "-c"];
pub const PWSH_OPTIONS: [&str; 3] = ["-NoProfile", "-NonInteractive", "-Command"];

/// Stops a PowerShell script at the first failed cmdlet or program. It has no newline, which preserves line numbers.
pub const PWSH_PROLOGUE: &str =
    "$ErrorActionPreference = 'Stop'; $PSNativeCommandUseErrorActionPreference = $true; ";
/// PowerShell before 7.4 does not stop at a failed program, so this propagates the last program's exit code.
pub const PWSH_EPILOGUE: &str = "\nif (Test-Path variable:LASTEXITCODE) { exit $LASTEXITCODE }";
