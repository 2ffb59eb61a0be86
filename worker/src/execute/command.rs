//! Fills in what a plan leaves to the worker: paths, variables and the shell.

use std::ffi::OsString;
use std::path::Path;

use protocol::{Command, Ending, Part, Plan, Run, SecretValue, Shell, Text};

use super::exports::Exports;
use crate::files::blocking;
use crate::policy::Policy;
use crate::process::{Invocation, is_same_variable};
use crate::shell::{self, Piece};
use crate::workspace::Workspace;

const CTEST_OUTPUT: &str = "CTEST_OUTPUT_ON_FAILURE";

/// What the holes in a command are filled from.
pub struct Scope<'a> {
    /// Where paths start.
    pub root: &'a Path,
    pub policy: &'a Policy,
    pub exports: &'a Exports,
    /// The command's, by variable. One without a value is unset.
    pub secrets: Vec<(&'a str, Option<&'a SecretValue>)>,
}

impl Scope<'_> {
    /// Prepares a step's command, and the folder that it runs in. `clobbered` says whether this is a clean build.
    pub async fn step(
        &self,
        plan: &Plan,
        run: &Run,
        workspace: &Workspace,
        clobbered: bool,
    ) -> Result<Invocation, Ending> {
        let mut env = vec![("BUILDWRIGHT_CHANGED_FILES", workspace.changed_files().into())];
        if run.annotated {
            // Scripts take any text for true, even `0` or `False`.
            let flag = |yes: &str| if clobbered { yes.into() } else { OsString::new() };
            env.push(("BUILDBOT_CLOBBER", flag("1")));
            env.push(("BUILDBOT_CLEAN", flag("True")));
            env.push(("BUILDBOT_CLEAN_OBJ", flag("True")));
        }
        if plan.env.contains_key("CUDA_VISIBLE_DEVICES") {
            // Otherwise CUDA counts from the fastest device, and the facts' indices name other ones.
            env.push(("CUDA_DEVICE_ORDER", "PCI_BUS_ID".into()));
        }
        let own = plan.env.iter().chain(&run.env);
        env.extend(own.map(|(name, value)| (name.as_str(), self.fill(&value.0))));

        let (dir, borrowed) = (workspace.path(&run.dir), workspace.is_borrowed(&run.dir));
        let dir = blocking(move || make_dir(&dir, borrowed).map(|()| dir)).await?;
        let mut invocation = self.invocation(&run.command, run.shell, &dir, &env).await?;
        // Otherwise ctest says only "Failed", and one failure of a test looks like any other.
        if invocation.get(CTEST_OUTPUT).is_none() {
            invocation.set(CTEST_OUTPUT, "1");
        }
        Ok(invocation)
    }

    /// `env` goes over the exported variables, and secrets go over both.
    pub async fn invocation(
        &self,
        command: &Command,
        shell: Shell,
        dir: &Path,
        env: &[(&str, OsString)],
    ) -> Result<Invocation, Ending> {
        let (mut invocation, preferred) = self.command(command, shell, dir)?;
        // The shell's own variables hold this command's paths.
        let for_the_shell = std::mem::take(&mut invocation.env);
        self.exports.iter().for_each(|(name, value)| invocation.set(name, value));
        invocation.env.extend(for_the_shell);
        invocation.set("PWD", dir);
        env.iter().for_each(|(name, value)| invocation.set(name, value));
        for &(name, value) in &self.secrets {
            match value {
                Some(SecretValue(value)) => invocation.set(name, value),
                None => invocation.unset(name),
            }
        }
        if matches!(command, Command::Shell(_)) {
            let is_wrapped = self.policy.wrapper.is_some();
            return blocking(move || shell::locate_shell(invocation, is_wrapped)).await;
        }
        if preferred.is_empty() {
            return Ok(invocation);
        }
        blocking(move || {
            if let Some(program) = preferred.into_iter().find(|it| invocation.find(it).is_some()) {
                invocation.program = program;
            }
            Ok(invocation)
        })
        .await
    }

    /// Also returns the programs to run instead, if they exist.
    fn command(
        &self,
        command: &Command,
        shell: Shell,
        dir: &Path,
    ) -> Result<(Invocation, Vec<OsString>), Ending> {
        let (programs, args) = match command {
            Command::Shell(text) => {
                return Ok((
                    shell::create_invocation(shell, &self.pieces(text)?, dir)?,
                    Vec::new(),
                ));
            }
            Command::Exec(words) => words.split_at(words.len().min(1)),
            Command::FirstOf { programs, args } => (&programs[..], &args[..]),
        };
        let fill_all = |texts: &[Text]| texts.iter().map(|text| self.fill(&text.0)).collect();
        let mut programs: Vec<_> = fill_all(programs);
        let last = programs.pop().ok_or(Ending::Unable("the command is empty".into()))?;
        Ok((Invocation { args: fill_all(args), ..Invocation::new(last, dir) }, programs))
    }

    pub fn fill(&self, parts: &[Part]) -> OsString {
        let parts = parts.iter().map(|part| match part {
            Part::Literal(literal) => literal.into(),
            Part::Path(place) => place.under(self.root).into(),
            Part::Env(name) => self.variable(name).unwrap_or_default(),
        });
        parts.collect()
    }

    fn variable(&self, name: &str) -> Option<OsString> {
        let secret = self.secrets.iter().find(|(secret, _)| is_same_variable(secret, name));
        match (secret, self.exports.get(name)) {
            (Some((_, value)), _) => value.map(|value| value.0.as_str().into()),
            (None, Some(exported)) => Some(exported.into()),
            (None, None) if self.policy.withholds(name) => None,
            (None, None) => std::env::var_os(name),
        }
    }

    fn pieces<'a>(&self, text: &'a Text) -> Result<Vec<Piece<'a>>, Ending> {
        let piece = |part: &'a Part| match part {
            Part::Literal(code) => Ok(Piece::Code(code)),
            Part::Path(place) => {
                Ok(Piece::Path(place.under(self.root).to_string_lossy().into_owned()))
            }
            Part::Env(name) => {
                Err(Ending::Unable(format!("a shell string cannot take `env.{name}`")))
            }
        };
        text.0.iter().map(piece).collect()
    }
}

fn make_dir(dir: &Path, borrowed: bool) -> Result<(), Ending> {
    let shown = dir.display();
    match dir.is_dir() {
        true => Ok(()),
        false if borrowed => {
            Err(format!("{shown} does not exist, and your own tree is not changed"))
        }
        false => {
            std::fs::create_dir_all(dir).map_err(|error| format!("cannot make {shown}: {error}"))
        }
    }
    .map_err(Ending::Unable)
}
