//! Turns a shell string with workspace paths in it into an invocation of its shell.

mod posix;
mod pwsh;

use std::ffi::OsString;
use std::path::Path;

use protocol::shell::{BASH_OPTIONS, PWSH_OPTIONS, SH_OPTIONS, cmd};
use protocol::{Ending, Shell};

use crate::process::Invocation;

/// Holds a POSIX script on Windows, where a command line does not preserve its quotes and backslashes.
const SCRIPT_VARIABLE: &str = "BUILDWRIGHT_SCRIPT";

#[derive(Debug)]
pub enum Piece<'a> {
    /// The user's own shell code.
    Code(&'a str),
    /// Must reach the command unchanged, whatever quotes the code has put around it.
    Path(String),
}

/// The program of the result is a bare name if the shell must be found on `PATH`: see [`locate_shell`].
pub fn create_invocation(shell: Shell, pieces: &[Piece], dir: &Path) -> Result<Invocation, Ending> {
    Ok(match shell {
        Shell::System | Shell::Auto | Shell::Cmd if cfg!(windows) => {
            create_cmd_invocation(pieces, dir)
        }
        Shell::Cmd => {
            return Err(Ending::Unable(
                "`shell: cmd` requires Windows: add `needs: {os: windows}` to the builder, or change `shell`".into(),
            ));
        }
        Shell::System | Shell::Sh => {
            let program = if cfg!(windows) { "sh" } else { "/bin/sh" };
            create_posix_invocation(program, &SH_OPTIONS, pieces, dir)
        }
        Shell::Auto | Shell::Bash => {
            let mut invocation = create_posix_invocation("bash", &BASH_OPTIONS, pieces, dir);
            // Without it, bash reads `~/.bashrc` if the worker was started over SSH.
            invocation.args.insert(0, "--norc".into());
            invocation
        }
        Shell::Pwsh => {
            let mut invocation = Invocation::new("pwsh", dir);
            let script = pwsh::render_script(pieces, &mut invocation);
            invocation.args = PWSH_OPTIONS.map(OsString::from).into();
            invocation.args.push(script.into());
            invocation
        }
    })
}

fn create_posix_invocation(
    program: &str,
    options: &[&str],
    pieces: &[Piece],
    dir: &Path,
) -> Invocation {
    let mut invocation = Invocation::new(program, dir);
    let mut script = posix::script(pieces);
    if cfg!(windows) {
        invocation.set(SCRIPT_VARIABLE, script);
        script = format!(r#"eval "${SCRIPT_VARIABLE}""#);
    }
    invocation.args = options.iter().chain(&["--", &script]).map(OsString::from).collect();
    invocation
}

fn create_cmd_invocation(pieces: &[Piece], dir: &Path) -> Invocation {
    let mut invocation = Invocation::new(std::env::var_os("ComSpec").unwrap_or("cmd".into()), dir);
    let mut script = String::new();
    for (index, piece) in pieces.iter().enumerate() {
        match piece {
            Piece::Code(code) => script.push_str(code),
            Piece::Path(path) => {
                invocation.set(&cmd::append_path_reference(&mut script, index), path)
            }
        }
    }
    invocation.args = ["/d", "/s", "/c"].map(Into::into).into();
    invocation.script = Some(cmd::render_batch_file(&script).into());
    invocation
}

/// Finds the shell of `invocation` on the step's `PATH`, or else on the worker's, since a step may replace `PATH`.
///
/// Under a wrapper the command may run in another file system, so the lookup is deferred to run inside the wrapper.
/// This function blocks.
pub fn locate_shell(mut invocation: Invocation, is_wrapped: bool) -> Result<Invocation, Ending> {
    let program = invocation.program.clone();
    if Path::new(&program).is_absolute() {
        return Ok(invocation);
    }
    let message = format!(
        "{}: command not found. Install it on the worker, or set the `shell` key of the builder or step to another shell",
        program.display()
    );
    if !is_wrapped {
        let on_worker_path = || Invocation::new(&program, &invocation.dir).find(&program);
        let path = invocation.find(&program).or_else(on_worker_path);
        invocation.program = path.ok_or(Ending::Unable(message))?.into();
    } else if cfg!(unix) {
        let lookup = format!(
            r#"path=$(command -v "$0" || command -pv "$0") || {{ echo {} >&2; exit 127; }}; exec "$path" "$@""#,
            quote(&message)
        );
        invocation.args.splice(..0, ["-c".into(), lookup.into(), program]);
        invocation.program = "/bin/sh".into();
    }
    Ok(invocation)
}

/// One word for a POSIX shell, in the only form that Python's `shlex` reads the same way.
pub fn quote(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}
