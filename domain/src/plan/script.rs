//! A whole plan as a shell script, which is what `buildwright plan` prints.

use humantime::format_duration;
use protocol::{Action, CleanWhen, OnFailure, Plan, Step};

use super::shell::{self, Folders};
use crate::config::recipe::IDLE_TIMEOUT;

/// It runs in an empty folder, and exits 1 if the build would fail. It keeps no time limits.
pub fn script(plan: &Plan) -> String {
    let mut lines = vec!["set -e".to_owned()];
    let mut env = plan.env.clone();
    env.insert("BUILDWRIGHT_CHANGED_FILES".to_owned(), "/dev/null".into());
    let own = env.extract_if(.., |name, _| name.starts_with("BUILDWRIGHT_")).collect();
    lines.extend(shell::export(&own));
    lines.extend(shell::export(&env));
    lines.extend(plan.steps.iter().any(exports).then(|| shell::EXPORT_ENV.to_owned()));
    let mut folders = Folders::default();
    for step in &plan.steps {
        lines.push(format!("\n# {}", heading(step)));
        lines.push(command(plan, step, &mut folders));
    }
    if plan.steps.iter().any(|step| step.on_failure == OnFailure::Continue) {
        lines.push("\nexit \"${failed:-0}\"".to_owned());
    }
    lines.join("\n") + "\n"
}

fn exports(step: &Step) -> bool {
    matches!(&step.action, Action::Run(run) if run.export_env)
}

fn command(plan: &Plan, step: &Step, folders: &mut Folders) -> String {
    let line = match &step.action {
        Action::Checkout(checkout) => {
            folders.add(&checkout.dir);
            shell::checkout(checkout).join("\n")
        }
        Action::Clean(clean) if clean.when == CleanWhen::Always => {
            folders.remove(clean);
            shell::remove(clean)
        }
        Action::Artifacts(artifacts) => return shell::artifacts(artifacts, &plan.env),
        Action::Clean(clean) => return format!("# {}", shell::remove(clean)),
        Action::Run(run) => shell::line(run, &shell::visible_env(run), folders.is_new(&run.dir)),
    };
    if exports(step) {
        return exporting(&line, step.on_failure);
    }
    // Before `||`, the shell would ignore a subshell's own `set -e`.
    let has_own_set = line.starts_with("(set -e");
    match step.on_failure {
        OnFailure::Halt => line,
        OnFailure::Continue if has_own_set => {
            format!("set +e; {line}; [ $? = 0 ] || failed=1; set -e")
        }
        OnFailure::Continue => format!("{line} || failed=1"),
        OnFailure::Warn if has_own_set => format!("set +e; {line}; set -e"),
        OnFailure::Warn => format!("{line} || true"),
    }
}

fn exporting(line: &str, on_failure: OnFailure) -> String {
    let (line, export) = (shell::captured(line), shell::EXPORT_OUTPUT);
    let otherwise = match on_failure {
        OnFailure::Halt => "; exit 1",
        OnFailure::Continue => "; failed=1",
        OnFailure::Warn => "",
    };
    format!(
        "set +e; {line}\nif [ $? = 0 ]; then {export}; else printf '%s\\n' \"$output\"{otherwise}; fi; set -e"
    )
}

fn heading(step: &Step) -> String {
    let mut notes = Vec::new();
    match &step.action {
        Action::Clean(clean) if clean.when != CleanWhen::Always => {
            notes.push("only when a CMake file or the recipe changed".to_owned());
        }
        Action::Run(run) if run.annotated => {
            notes.push("its @@@ directives make sub-steps".to_owned())
        }
        Action::Checkout(_) | Action::Clean(_) | Action::Run(_) | Action::Artifacts(_) => {}
    }
    if let Action::Run(run) = &step.action {
        notes.extend(run.secrets.keys().map(|name| format!("given the secret {name}")));
    }
    notes.extend(step.always.then(|| "a worker runs it even after a failure".to_owned()));
    notes.extend(step.timeout.map(|limit| format!("at most {}", format_duration(limit))));
    if step.idle_timeout != IDLE_TIMEOUT {
        notes.push(format!("at most {} without output", format_duration(step.idle_timeout)));
    }
    let stage = step.stage.as_ref().map(|stage| format!("{stage}: ")).unwrap_or_default();
    let notes = if notes.is_empty() { String::new() } else { format!(" ({})", notes.join("; ")) };
    format!("{stage}{}{notes}", step.name)
}
