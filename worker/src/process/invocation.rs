//! What to run, and how it is found and started.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::platform::{self, Pipe, Tree};
use crate::host;
use crate::identity::TOKEN_VARIABLE;

/// A random word in the environment of a build's processes, which finds those that left their process group.
#[derive(Clone, Debug)]
pub struct Mark(String);

impl Mark {
    /// It holds a list, so that a worker that runs inside a build hides nothing from the outer one.
    pub const VARIABLE: &str = "BUILDWRIGHT_PROCESS_MARKS";
    const DIGITS: usize = 32;

    pub fn new() -> Self {
        let random = RandomState::new();
        Self(format!("{:016x}{:016x}", random.hash_one(0), random.hash_one(1)))
    }

    /// Refuses a damaged mark, which might match anybody's process.
    pub fn parse(text: &str) -> Option<Self> {
        let whole = text.len() == Self::DIGITS && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        whole.then(|| Self(text.to_owned()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    fn with_inherited(&self) -> String {
        match std::env::var(Self::VARIABLE) {
            Ok(outer) => format!("{outer},{}", self.0),
            Err(_) => self.0.clone(),
        }
    }
}

#[derive(Debug)]
pub struct Invocation {
    /// A bare name is looked up on the invocation's own `PATH`, and a relative path starts at `dir`.
    pub program: OsString,
    pub args: Vec<OsString>,
    /// Code for the program, a shell: its last argument, or on Windows a batch file that is named there.
    pub script: Option<OsString>,
    pub dir: PathBuf,
    /// Changes to the worker's own environment. `None` removes a variable.
    pub env: BTreeMap<String, Option<OsString>>,
}

impl Invocation {
    pub fn new(program: impl Into<OsString>, dir: &Path) -> Self {
        let (program, dir) = (program.into(), dir.to_owned());
        Self { program, args: Vec::new(), script: None, dir, env: BTreeMap::new() }
    }

    pub fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.env.retain(|changed, _| !is_same_variable(changed, name));
        self.env.insert(name.to_owned(), Some(value.into()));
    }

    pub fn unset(&mut self, name: &str) {
        self.env.retain(|changed, _| !is_same_variable(changed, name));
        self.env.insert(name.to_owned(), None);
    }

    /// Keeps one of the worker's own variables from the program. A value that was set stays.
    pub fn withhold(&mut self, name: &str) {
        if !self.env.keys().any(|changed| is_same_variable(changed, name)) {
            self.env.insert(name.to_owned(), None);
        }
    }

    /// The value that the program would see.
    pub fn get(&self, name: &str) -> Option<OsString> {
        match self.env.iter().find(|(changed, _)| is_same_variable(changed, name)) {
            Some((_, value)) => value.clone(),
            None => std::env::var_os(name),
        }
    }

    /// The file that would run for `program`.
    pub fn find(&self, program: &OsStr) -> Option<PathBuf> {
        if is_path(program) {
            return host::executable(&self.dir.join(program));
        }
        std::env::split_paths(&self.get("PATH")?)
            .find_map(|folder| host::executable(&self.dir.join(folder).join(program)))
    }

    /// The error is a sentence for the user.
    pub(super) fn spawn(self, mark: Mark) -> Result<(Tree, Pipe), String> {
        let file = self.find(&self.program).ok_or_else(|| self.why_not_found())?;
        self.spawn_file(&file, mark).map_err(|error| {
            let program = self.program.display();
            match error.kind() {
                io::ErrorKind::NotFound if self.dir.is_dir() => {
                    format!("cannot run `{program}`: the interpreter that it names is missing")
                }
                _ => format!("cannot run `{program}`: {error}"),
            }
        })
    }

    fn why_not_found(&self) -> String {
        let program = self.program.display();
        let file = self.dir.join(&self.program);
        match (is_path(&self.program), file.exists()) {
            (false, _) => format!("the program `{program}` is not on the worker's PATH"),
            (true, true) => format!("`{program}` is not an executable file"),
            (true, false) if file == self.program => {
                format!("the program `{program}` does not exist")
            }
            (true, false) => {
                format!("the program `{program}` does not exist in {}", self.dir.display())
            }
        }
    }

    fn spawn_file(&self, file: &Path, mark: Mark) -> io::Result<(Tree, Pipe)> {
        let (reader, writer) = io::pipe()?;
        let mut command = Command::new(file);
        command.args(&self.args).current_dir(&self.dir);
        command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
        for (name, value) in &self.env {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command.env_remove(TOKEN_VARIABLE).env(Mark::VARIABLE, mark.with_inherited());
        let pipe = platform::pipe(reader)?;
        Ok((Tree::spawn(command, self.script.as_deref(), mark)?, pipe))
    }
}

pub fn is_same_variable(one: &str, other: &str) -> bool {
    one == other || (cfg!(windows) && one.eq_ignore_ascii_case(other))
}

fn is_path(program: &OsStr) -> bool {
    program.to_string_lossy().contains(std::path::is_separator)
}
