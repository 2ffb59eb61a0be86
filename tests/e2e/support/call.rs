//! A short call of `buildwright`, and what it printed.

use std::path::Path;
use std::process::{Command, Output};

pub fn buildwright(dir: impl AsRef<Path>, args: &[&str]) -> Output {
    Command::new(env!("CARGO_BIN_EXE_buildwright")).args(args).current_dir(dir).output().unwrap()
}

#[track_caller]
pub fn stdout(output: &Output, code: i32) -> String {
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    assert_eq!(output.status.code(), Some(code), "{stdout}{}", stderr(output));
    stdout
}

pub fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}
