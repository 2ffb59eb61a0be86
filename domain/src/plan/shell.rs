//! Steps as POSIX shell that a person can paste. Every line starts in the workspace, and leaves the shell there.

use std::collections::BTreeSet;

use protocol::{
    Action, Artifacts, BuildId, Checkout, Clean, Command, Merge, Origin, Part, Run, Step,
    Submodules, Text, WorkspacePath,
};
use url::Url;

use super::inspect::{Env, literal, literals};
use super::interpreter::render_interpreter_call;
use super::{DASHBOARD, DEFAULT_BRANCH};

/// Scripts are given more of Buildbot's variables, but none is known to read the others.
const READ_BY_SCRIPTS: [&str; 3] = ["BUILDBOT_BUILDERNAME", "BUILDBOT_REVISION", "BUILDBOT_JOBS"];

/// Git merges only for somebody with a name, which a new container lacks.
const ANYBODY: &str = "-c user.name=ci -c user.email=ci@localhost";

/// A step as one line of POSIX shell that runs from the workspace, with no credentials in it.
///
/// A script of several lines keeps them.
pub fn describe(step: &Step) -> String {
    match &step.action {
        Action::Checkout(checkout) => self::checkout(checkout).join(" && "),
        Action::Clean(clean) => remove(clean),
        Action::Artifacts(artifacts) => self::artifacts(artifacts, &Env::new()),
        Action::Run(run) => line(run, &visible_env(run), false),
    }
}

pub fn visible_env(run: &Run) -> Env {
    let mut env = run.env.clone();
    env.retain(|name, _| {
        !(run.annotated && name.starts_with("BUILDBOT_"))
            || READ_BY_SCRIPTS.contains(&name.as_str())
    });
    env
}

pub fn checkout(checkout: &Checkout) -> Vec<String> {
    let dir = path(&checkout.dir);
    let (url, revision, submodules) = match &checkout.origin {
        Origin::Folder(folder) => {
            return vec![format!("ln -s {} {dir}", quote(&folder.to_string_lossy()))];
        }
        Origin::Git { url, revision, submodules } => (url, revision, submodules),
    };
    let mut commands = vec![format!("git clone {} {dir}", quote(&without_credentials(url)))];
    if let Some(Merge { base, .. }) = &checkout.merge {
        let head = quote(revision);
        commands.push(format!("git -C {dir} fetch origin {head}"));
        commands.push(format!("git -C {dir} checkout {base}"));
        let merge = "-c merge.directoryRenames=false merge --no-ff --no-edit";
        commands.push(format!("git -C {dir} {ANYBODY} {merge} {head}"));
    } else if revision.starts_with("refs/") || revision.starts_with('-') {
        commands.push(format!("git -C {dir} fetch -- origin {}", quote(revision)));
        commands.push(format!("git -C {dir} checkout FETCH_HEAD"));
    } else if revision != DEFAULT_BRANCH {
        commands.push(format!("git -C {dir} checkout {}", quote(revision)));
    }
    if !checkout.revert.is_empty() {
        let commits =
            Vec::from_iter(checkout.revert.iter().map(|commit| commit.as_str())).join(" ");
        commands.push(format!("git -C {dir} revert --no-commit -m 1 -X ours {commits}"));
        commands.push(format!("git -C {dir} {ANYBODY} commit --amend --no-edit --allow-empty"));
    }
    if *submodules == Submodules::Recursive {
        commands.push(format!("git -C {dir} submodule update --init --recursive"));
    }
    commands
}

/// A token may stand where the user's name does, except for ssh, which needs the name.
pub fn without_credentials(address: &str) -> String {
    match Url::parse(address) {
        Ok(mut url) if url.password().is_some() || !url.username().is_empty() => {
            // Neither can fail on an address that has them.
            let _ = url.set_password(None);
            if !url.scheme().contains("ssh") {
                let _ = url.set_username("");
            }
            url.into()
        }
        _ => address.to_owned(),
    }
}

/// `env` is the plan's, which may know where the dashboard is.
pub fn artifacts(artifacts: &Artifacts, env: &Env) -> String {
    match artifacts {
        Artifacts::Keep { globs, .. } => {
            let globs = Vec::from_iter(globs.iter().map(|glob| glob.escape_debug().to_string()));
            format!("# keep {}", globs.join(" "))
        }
        Artifacts::Unpack { build, .. } => unpack(*build, env.get(DASHBOARD).and_then(literal)),
    }
}

fn unpack(build: BuildId, dashboard: Option<&str>) -> String {
    let route = format!("api/v1/builds/{build}/artifacts");
    let url = match dashboard {
        Some(dashboard) => quote(&format!("{dashboard}/{route}")),
        None => format!("\"${{{DASHBOARD}:?}}/{route}\""),
    };
    format!("curl -fsSL {url} | tar --zstd -xf -")
}

/// Defines `export_env`, which prints its argument and exports the assignments in it.
pub const EXPORT_ENV: &str = concat!(
    r#"export_env() { printf '%s\n' "$1"; eval "$(printf '%s\n' "$1" | sed"#,
    // Keeps the assignments, but for those by which later lines find the workspace.
    r#" -e 's/^[[:space:]]*//; s/[[:space:]]*$//; s/^export //; s/^declare -x //'"#,
    r#" -e '/^[A-Za-z_][A-Za-z0-9_]*=/!d; /^PWD=/d; /^OLDPWD=/d'"#,
    // Takes off a value's own quotes, and then quotes it whole, so that none of it runs.
    r#" -e "s/^\([^=]*=\)\([\"']\)\(.*\)\2\$/\1\3/; s/'/'\\\\''/g; s/.*/export '&'/")"; }"#,
);
/// Follows [`captured`].
pub const EXPORT_OUTPUT: &str = r#"export_env "$output""#;

/// The spaces keep a subshell from being read as arithmetic.
pub fn captured(line: &str) -> String {
    format!("output=$( {line} )")
}

pub fn remove(clean: &Clean) -> String {
    // `rm` refuses `.`, and would remove a checkout with its parent directory.
    let holds_checkout = |dir: &WorkspacePath| {
        clean.nested_checkouts.iter().any(|checkout| dir.contains(checkout) && dir != checkout)
    };
    let (mut parents, whole): (Vec<_>, Vec<_>) =
        clean.dirs.iter().cloned().partition(|dir| dir.is_root() || holds_checkout(dir));
    let mut commands = Vec::new();
    if !whole.is_empty() {
        commands.push(format!("rm -rf {}", Vec::from_iter(whole.iter().map(path)).join(" ")));
    }
    while let Some(parent) = parents.pop() {
        let depth = parent.components().count();
        let nested = clean.nested_checkouts.iter().filter(|checkout| parent.contains(checkout));
        let names = BTreeSet::from_iter(nested.filter_map(|dir| dir.components().nth(depth)));
        let children = names.iter().filter_map(|name| parent.join(name).ok());
        parents.extend(children.filter(holds_checkout));
        let exclusions =
            String::from_iter(names.iter().map(|name| format!("! -name {} ", quote(name))));
        commands.push(format!(
            "find {} -mindepth 1 -maxdepth 1 {exclusions}-exec rm -rf {{}} +",
            path(&parent)
        ));
    }
    commands.join(" && ")
}

pub fn export(env: &Env) -> Option<String> {
    (!env.is_empty()).then(|| format!("export {}", assignments(env, "PWD").trim_end()))
}

/// The command of `run` with `env`, in its directory, which it first creates if `make_dir` is set.
pub fn line(run: &Run, env: &Env, make_dir: bool) -> String {
    let Run { command, dir, .. } = run;
    if let Some(words) = from_workspace(run) {
        return assignments(env, "PWD") + &words;
    }
    let mut enter = Vec::new();
    if !dir.is_root() {
        enter.extend(make_dir.then(|| format!("mkdir -p {}", path(dir))));
        enter.push(format!("cd {}", path(dir)));
    }
    let root = if dir.is_root() { "PWD" } else { "OLDPWD" };
    let words =
        |texts: &[Text]| Vec::from_iter(texts.iter().map(|text| word(text, root))).join(" ");
    let call = match command {
        Command::Exec(texts) => words(texts),
        Command::FirstOf { programs, args } => {
            format!("{} {}", first_of(programs, root), words(args))
        }
        Command::Shell(script)
            if let Some(call) = render_interpreter_call(run.shell, script, root) =>
        {
            call
        }
        // Only the shell knows which quotes a path stands in, so let another one read the finished text.
        Command::Shell(script) if has_paths(script) && has_any(script, "'\"<") => {
            format!("sh -ec {}", word(script, root))
        }
        Command::Shell(script) if has_any(script, ";&|\n#$`(){}!") => {
            return compound(script, &enter, env);
        }
        Command::Shell(script) => inline(script, root),
    };
    enter.push(assignments(env, root) + &call);
    match (enter.as_slice(), command) {
        ([only], Command::Exec(_) | Command::FirstOf { .. }) => only.clone(),
        _ => format!("({})", enter.join(" && ")),
    }
}

/// A script that may do anything, in a subshell that stops at its first failure.
fn compound(script: &Text, enter: &[String], env: &Env) -> String {
    let mut commands = vec!["set -e".to_owned()];
    commands.extend(export(env));
    commands.extend(has_paths(script).then(|| "workspace=$PWD".to_owned()));
    commands.extend_from_slice(enter);
    let (opening, script) = (commands.join("; "), inline(script, "workspace"));
    if script.contains(['\n', '#']) || script.ends_with('\\') {
        format!("({opening}\n{script}\n)")
    } else {
        format!("({opening}; {script})")
    }
}

pub fn inline(script: &Text, root: &str) -> String {
    let part = |part: &Part| match part {
        Part::Literal(code) => code.clone(),
        other => word(&Text(vec![other.clone()]), root),
    };
    script.0.iter().map(part).collect::<String>().trim().to_owned()
}

/// Gives the choice among a command's programs a line of its own, which leaves the command easy to read and to edit.
pub fn choose_first(command: &Command) -> (Option<String>, Command) {
    // Only a `lit` step has a choice.
    const CHOSEN: &str = "lit";
    let Command::FirstOf { programs, args } = command else { return (None, command.clone()) };
    let choices = programs.iter().map(|program| format!("{CHOSEN}={}", word(program, "PWD")));
    let choice = Vec::from_iter(choices).join(&format!("; [ -x \"${CHOSEN}\" ] || "));
    let program = Text(vec![Part::Env(CHOSEN.to_owned())]);
    (Some(choice), Command::Exec([program].into_iter().chain(args.clone()).collect()))
}

fn first_of(programs: &[Text], root: &str) -> String {
    let Some((last, preferred)) = programs.split_last() else { return String::new() };
    let tries: String =
        preferred.iter().map(|program| format!("command -v {} || ", word(program, root))).collect();
    format!("\"$({tries}echo {})\"", word(last, root))
}

/// A call of CMake that is told its build folder needs no `cd`, and takes its folders as relative paths.
fn from_workspace(run: &Run) -> Option<String> {
    let (true, Command::Exec(words)) = (run.kind.is_cmake(), &run.command) else { return None };
    // These would be resolved against the current folder.
    if words.iter().flat_map(literals).any(|text| text.contains("./") || text.ends_with("..")) {
        return None;
    }
    let mut before = None;
    let shown = words.iter().map(|text| {
        match (std::mem::replace(&mut before, literal(text)), text.0.as_slice()) {
            (Some("-S" | "-B" | "-C" | "--build"), [Part::Path(place)]) => path(place),
            _ => word(text, "PWD"),
        }
    });
    Some(Vec::from_iter(shown).join(" "))
}

pub fn has_paths(text: &Text) -> bool {
    text.0.iter().any(|part| matches!(part, Part::Path(_)))
}

pub fn has_any(text: &Text, characters: &str) -> bool {
    literals(text).any(|literal| literal.contains(|next| characters.contains(next)))
}

/// Each is followed by a space.
fn assignments(env: &Env, root: &str) -> String {
    env.iter().map(|(name, value)| format!("{name}={} ", word(value, root))).collect()
}

/// One argument. It is quoted whole, so that `-DNAME=value` can be searched for. `root` names the variable that holds
/// the workspace.
pub fn word(text: &Text, root: &str) -> String {
    if text.0.iter().all(|part| matches!(part, Part::Literal(_))) {
        return quote(&literals(text).collect::<String>());
    }
    // From the end, because what follows a variable decides whether it needs braces.
    let mut word = String::new();
    for part in text.0.iter().rev() {
        let variable = |name: &str| match word
            .starts_with(|next: char| next.is_ascii_alphanumeric() || "_[:".contains(next))
        {
            true => format!("${{{name}}}"),
            false => format!("${name}"),
        };
        let before = match part {
            Part::Literal(literal) => escape(literal),
            Part::Path(place) if place.is_root() => variable(root),
            Part::Path(place) => format!("${root}/{}", escape(&place.to_string())),
            Part::Env(name) => variable(name),
        };
        word.insert_str(0, &before);
    }
    format!("\"{word}\"")
}

/// For double quotes, in which an interactive shell would still take `!` for its history.
fn escape(text: &str) -> String {
    let escaped = |next: char| match next {
        '$' | '`' | '"' | '\\' => format!("\\{next}"),
        '!' => "\"'!'\"".to_owned(),
        _ => next.to_string(),
    };
    text.chars().map(escaped).collect()
}

pub fn path(place: &WorkspacePath) -> String {
    let path = place.to_string();
    quote(&if path.starts_with('-') { format!("./{path}") } else { path })
}

/// Unlike shlex's, this leaves `-DNAME=value` bare.
pub fn quote(text: &str) -> String {
    let is_plain = |next: char| next.is_ascii_alphanumeric() || "%+,-./:=@_".contains(next);
    if !text.is_empty() && !text.starts_with('=') && text.chars().all(is_plain) {
        return text.to_owned();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// The folders that earlier lines have made.
#[derive(Default)]
pub struct Folders(Vec<WorkspacePath>);

impl Folders {
    pub fn add(&mut self, dir: &WorkspacePath) {
        self.0.push(dir.clone());
    }

    pub fn remove(&mut self, clean: &Clean) {
        let is_removed = |made: &WorkspacePath| clean.dirs.iter().any(|dir| dir.contains(made));
        self.0.retain(|made| clean.nested_checkouts.contains(made) || !is_removed(made));
    }

    /// Whether `dir` has yet to be made. From now on it counts as made.
    pub fn is_new(&mut self, dir: &WorkspacePath) -> bool {
        let new = !self.0.contains(dir);
        self.0.extend(new.then(|| dir.clone()));
        new
    }
}
