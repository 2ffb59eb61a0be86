//! The exit codes. Scripts depend on these numbers.

use std::fmt;
use std::process::ExitCode;

use reqwest::StatusCode;

use super::Build;

pub const EXIT_CODES: &str = "Exit codes: 0 passed, 1 failed, 2 a wrong call, 3 not tested (an error, \
cancelled or skipped), 4 the coordinator is unavailable.";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Success = 0,
    /// The build failed, or the action came too late.
    Failed = 1,
    WrongCall = 2,
    /// The build ended in an error, or was cancelled or skipped.
    NotTested = 3,
    /// The same call may work later.
    Unavailable = 4,
    Unfinished = 5,
    Interrupted = 130,
}

impl Exit {
    pub fn of(build: &Build) -> Self {
        match build.standing() {
            "passed" => Self::Success,
            "failed" => Self::Failed,
            _ if build.outcome.is_some() => Self::NotTested,
            _ => Self::Unfinished,
        }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

/// Why a request came to nothing. Its text is safe for a terminal.
#[derive(Debug)]
pub enum Trouble {
    /// The coordinator did not get to answer.
    Away(String),
    Refused(StatusCode, String),
}

impl Trouble {
    pub fn exit(&self) -> Exit {
        match self {
            Self::Refused(StatusCode::CONFLICT, _) => Exit::Failed,
            Self::Away(_) => Exit::Unavailable,
            Self::Refused(status, _) => match status.as_u16() {
                408 | 429 | 500.. => Exit::Unavailable,
                _ => Exit::WrongCall,
            },
        }
    }
}

impl fmt::Display for Trouble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Away(sentence) | Self::Refused(_, sentence)) = self;
        f.write_str(sentence)
    }
}

impl std::error::Error for Trouble {}
