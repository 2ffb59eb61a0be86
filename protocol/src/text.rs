//! Commands with holes that only the worker can fill.

use serde::{Deserialize, Serialize};

use crate::WorkspacePath;

/// An argument, a variable's value or a shell string.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Text(pub Vec<Part>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    Literal(String),
    /// Becomes an absolute path, which the worker quotes if it stands in a shell string.
    Path(WorkspacePath),
    /// A variable of the worker's own environment, empty if unset. Never part of a shell string.
    Env(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    /// A script for a [`Shell`](crate::Shell).
    Shell(Text),
    /// A program and its arguments, passed as they are.
    Exec(Vec<Text>),
    /// The first of `programs` that exists, else the last, which is looked up on `PATH` like any bare name.
    FirstOf { programs: Vec<Text>, args: Vec<Text> },
}

impl From<&str> for Text {
    fn from(literal: &str) -> Self {
        literal.to_owned().into()
    }
}

impl From<String> for Text {
    fn from(literal: String) -> Self {
        Self(vec![Part::Literal(literal)])
    }
}

impl From<WorkspacePath> for Text {
    fn from(path: WorkspacePath) -> Self {
        Self(vec![Part::Path(path)])
    }
}
