//! What a host's owner imposes on every command that the coordinator asks for.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use crate::identity::TOKEN_VARIABLE;
use crate::process::{Invocation, is_same_variable};
use crate::shell::quote;

#[derive(Clone, Debug, Default)]
pub struct Policy {
    /// Variables of the worker's own that commands do not inherit.
    pub withheld: Vec<String>,
    pub wrapper: Option<Wrapper>,
}

impl Policy {
    pub fn withholds(&self, name: &str) -> bool {
        let mut names = self.withheld.iter().map(String::as_str).chain([TOKEN_VARIABLE]);
        names.any(|withheld| is_same_variable(withheld, name))
    }

    /// What to start for `command`. `places` are variables that tell a wrapper what the command must reach.
    pub fn apply(&self, command: Invocation, places: &[(&str, &Path)]) -> Invocation {
        let mut invocation = match &self.wrapper {
            Some(wrapper) => wrapper.wrap(command),
            None => command,
        };
        places.iter().for_each(|(name, path)| invocation.set(name, path));
        self.withheld.iter().for_each(|name| invocation.withhold(name));
        invocation
    }
}

/// A command line that gets another as its further arguments, such as `nice -n 10`.
#[derive(Clone, Debug)]
pub struct Wrapper {
    /// Absolute, so that no step's `PATH` or folder chooses it.
    program: PathBuf,
    args: Vec<String>,
}

impl Wrapper {
    /// Holds the shell code that gives a wrapped command its variables.
    const SETUP: &str = "BUILDWRIGHT_SETUP";

    /// A command line that parses to this wrapper from any folder.
    pub(crate) fn command_line(&self) -> anyhow::Result<String> {
        let program = self.program.to_string_lossy();
        Ok(shlex::try_join([&*program].into_iter().chain(self.args.iter().map(String::as_str)))?)
    }

    fn wrap(&self, command: Invocation) -> Invocation {
        let Invocation { program, args, script, dir, env } = command;
        let mut wrapped = Invocation { script, ..Invocation::new(&self.program, &dir) };
        wrapped.args.extend(self.args.iter().map(OsString::from));
        if cfg!(unix) {
            // The variables take effect only inside, where `LD_PRELOAD` or `PATH` cannot take over the wrapper.
            let mut setup = format!("cd {}\n", quote(&dir.to_string_lossy()));
            for (name, value) in
                env.iter().filter_map(|(name, value)| Some((name, value.as_ref()?)))
            {
                if is_shell_name(name) {
                    setup += &format!("export {name}={}\n", quote(&value.to_string_lossy()));
                }
                if name.starts_with("BUILDWRIGHT_") || name.ends_with("_VISIBLE_DEVICES") {
                    wrapped.set(name, value);
                }
            }
            let name = Self::SETUP;
            wrapped.set(name, setup);
            let enter = format!(
                r#"eval "${{{name}?the wrapper must pass this variable on}}"; unset {name}; exec "$@""#
            );
            wrapped.args.extend(["/bin/sh", "-ec", &enter, "buildwright"].map(OsString::from));
        } else {
            wrapped.env = env;
        }
        wrapped.args.extend([program].into_iter().chain(args));
        wrapped
    }
}

impl FromStr for Wrapper {
    type Err = String;

    fn from_str(line: &str) -> Result<Self, String> {
        let words = shlex::split(line).ok_or("a quote is not closed")?;
        let (name, args) = words.split_first().ok_or("the command is empty")?;
        let found = Invocation::new(name, Path::new(".")).find(name.as_ref());
        let program = found.and_then(|program| std::path::absolute(program).ok());
        let program = program.ok_or_else(|| format!("there is no program `{name}`"))?;
        Ok(Self { program, args: args.to_vec() })
    }
}

fn is_shell_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
}
