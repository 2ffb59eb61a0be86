//! Renders a string command as a POSIX command line that starts the step's shell with the worker's options.

use protocol::shell::{BASH_OPTIONS, PWSH_EPILOGUE, PWSH_OPTIONS, PWSH_PROLOGUE, SH_OPTIONS, cmd};
use protocol::{Part, Shell, Text};

use super::inspect::literals;
use super::shell::{has_any, has_paths, inline, quote, word};

/// Builtins and keywords that are missing from some POSIX shells, or behave differently among them.
const SHELL_DEPENDENT_WORDS: [&str; 19] = [
    ".", "builtin", "command", "declare", "eval", "export", "kill", "let", "popd", "pushd", "read",
    "set", "shopt", "source", "test", "time", "type", "typeset", "ulimit",
];

/// `None` if the reader's own shell can run `script`. `root` names the variable that holds the workspace path.
pub fn render_interpreter_call(shell: Shell, script: &Text, root: &str) -> Option<String> {
    match shell {
        Shell::System => None,
        Shell::Auto | Shell::Bash | Shell::Sh if is_portable(script) => None,
        Shell::Auto | Shell::Bash => Some(render_posix_call("bash", &BASH_OPTIONS, script, root)),
        Shell::Sh => Some(render_posix_call("sh", &SH_OPTIONS, script, root)),
        Shell::Pwsh => Some(render_pwsh_call(script, root)),
        Shell::Cmd => Some(render_cmd_call(script, root)),
    }
}

/// Whether `script` is one simple command with the same meaning in every POSIX shell.
fn is_portable(script: &Text) -> bool {
    let code = String::from_iter(literals(script));
    let program = code.split_whitespace().find(|word| !word.contains('='));
    !has_any(script, ";&|\n#$`(){}![<\\")
        && !(has_paths(script) && has_any(script, "'\""))
        && !code.contains("echo -")
        && program.is_none_or(|program| !SHELL_DEPENDENT_WORDS.contains(&program))
}

fn render_posix_call(program: &str, options: &[&str], script: &Text, root: &str) -> String {
    let call = format!("{program} {}", options.join(" "));
    // A path may be inside quotes or a here-document, so the outer shell substitutes it into the text.
    if has_paths(script) && has_any(script, "'\"<") {
        return format!("{call} {}", word(script, root));
    }
    let assignment =
        if has_paths(script) { format!("workspace=\"${root}\" ") } else { String::new() };
    format!("{assignment}{call} {}", quote(&inline(script, "workspace")))
}

fn render_pwsh_call(script: &Text, root: &str) -> String {
    let mut complete = Text::from(PWSH_PROLOGUE);
    complete.0.extend(script.0.iter().cloned().chain([Part::Literal(PWSH_EPILOGUE.to_owned())]));
    format!("pwsh {} {}", PWSH_OPTIONS.join(" "), word(&complete, root))
}

/// For Git Bash, which converts `//d` to `/d`, and POSIX paths in variables to Windows paths.
fn render_cmd_call(script: &Text, root: &str) -> String {
    let (mut code, mut assignments) = (String::new(), String::new());
    for (index, part) in script.0.iter().enumerate() {
        match part {
            Part::Literal(literal) => code.push_str(literal),
            Part::Path(_) | Part::Env(_) => {
                let variable = cmd::append_path_reference(&mut code, index);
                assignments
                    .push_str(&format!("{variable}={} ", word(&Text(vec![part.clone()]), root)));
            }
        }
    }
    let lines = Vec::from_iter(cmd::render_batch_file(&code).lines().map(quote)).join(" ");
    // One simple command, so that the variable assignments before it reach `cmd`.
    let launcher = r#"'printf "%s\r\n" "$@" > buildwright.cmd && cmd //d //c buildwright.cmd' sh"#;
    format!("{assignments}sh -c {launcher} {lines}")
}
