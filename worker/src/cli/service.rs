//! Writes the systemd unit that runs a worker.

use std::path::Path;

use anyhow::{Context, ensure};

use crate::home::Home;
use crate::host;

/// A service starts with a bare environment. With these it finds what `facts` found.
const CARRIED: [&str; 4] =
    ["PATH", "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "SSL_CERT_FILE"];

/// `options` are for `run`.
pub fn unit(dir: &Path, options: Vec<String>) -> anyhow::Result<String> {
    let home = Home::at(dir);
    ensure!(
        home.identity().exists() && home.token().exists(),
        "{} has no worker: run `buildwright-worker init` first",
        dir.display()
    );
    let user = host::owner(&home.token().metadata()?).context("systemd runs only on Linux")?;
    if user == 0 {
        eprintln!("warning: builds will run as root; run `init` in an account of the worker's own");
    }
    let dir = text(&dunce::canonicalize(dir)?)?;

    let mut args = Vec::new();
    // Called as `buildwright worker`.
    args.extend(
        std::env::args_os().nth(1).filter(|word| word == "worker").map(|_| "worker".into()),
    );
    args.extend(["run".into(), "--dir".into(), dir.clone()].into_iter().chain(options));
    let args: Vec<_> = args.iter().map(|word| quote(&word.replace('$', "$$"))).collect();
    let (program, args) = (quote(&text(&std::env::current_exe()?)?), args.join(" "));

    let assignment = |name| Some(quote(&format!("{name}={}", std::env::var(name).ok()?)));
    let assignments = CARRIED.into_iter().filter_map(assignment);
    let environment: String = assignments.map(|it| format!("Environment={it}\n")).collect();
    Ok(format!(
        "\
[Unit]
Description=Buildwright worker
Wants=network-online.target
After=network-online.target remote-fs.target

[Service]
User={user}
{environment}ExecStart={program} {args}
Restart=always
RestartSec=10
RestartPreventExitStatus=2
# Only the worker is told to stop, and it lets its builds finish.
KillMode=mixed
TimeoutStopSec=12h
# A linker that runs out of memory fails its build, not the worker.
OOMPolicy=continue
TasksMax=infinity

[Install]
WantedBy=multi-user.target
"
    ))
}

fn text(path: &Path) -> anyhow::Result<String> {
    let text = path.to_str().with_context(|| format!("{} is not UTF-8", path.display()))?;
    Ok(text.to_owned())
}

/// One word, as systemd.syntax(7) reads it, without specifiers.
fn quote(word: &str) -> String {
    let escape = |letter: char| match letter {
        '%' => "%%".to_owned(),
        '"' | '\\' => format!("\\{letter}"),
        _ if letter.is_ascii_control() => format!("\\x{:02x}", letter as u8),
        _ => letter.to_string(),
    };
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "/._-=:,".contains(letter);
    if word.chars().all(is_plain) {
        return word.to_owned();
    }
    format!("\"{}\"", word.chars().map(escape).collect::<String>())
}
