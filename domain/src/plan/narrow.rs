//! Narrows a failed step to one failure, as far as that still works on a tree that has only been configured.

use diagnose::Failure;
use protocol::{Command, Run, Shell, StepKind};

use super::inspect::{Env, literals};
use super::shell::quote;

/// Without it, a suite with no matching test fails, and stops the build before the suite that has one.
const ALLOW_EMPTY_RUNS: &str = "--allow-empty-runs";

/// The best `narrow` to give [`reproduce`](super::reproduce()) for a failure.
///
/// A lit test's own command needs lit's environment and scratch folders, so in a new tree its name serves better.
pub fn narrowest(failure: &Failure) -> Option<String> {
    let own = failure.reproduce.as_deref().unwrap_or_default();
    let is_filtered = Call::parse(own).is_some_and(|call| call.variable("LIT_FILTER").is_some());
    let lit_test = failure.subject.as_deref().filter(|name| name.contains(" :: ") && !is_filtered);
    let Some(name) = lit_test else { return failure.reproduce.clone() };
    // lit names a GoogleTest case after its program, but its filter sees only the program's shards.
    if let Some((program, case)) = gtest_case(name, own) {
        let filter = quote(&format!("^{}/", escape_regex(program)));
        return Some(format!("LIT_FILTER={filter} GTEST_FILTER={} lit", quote(case)));
    }
    Some(format!("LIT_FILTER={} lit", quote(&format!("^{}$", escape_regex(name)))))
}

/// For lit's test `name`, the GoogleTest program and the case, if `command` runs one case of such a program.
pub fn gtest_case<'a>(name: &'a str, command: &'a str) -> Option<(&'a str, &'a str)> {
    let case = command.rsplit_once(" --gtest_filter=")?.1.trim_matches('"');
    Some((name.strip_suffix(&case.replacen('.', "/", 1))?.strip_suffix('/')?, case))
}

/// For Python's regular expressions.
pub fn escape_regex(name: &str) -> String {
    let escaped = |next: char| {
        if r"\.^$*+?()[]{}|".contains(next) { format!("\\{next}") } else { next.into() }
    };
    name.chars().map(escaped).collect()
}

/// What to run in place of `step`. `narrow` is a command for the step's folder, which assumes that the step has run.
/// `shared` is the plan's environment.
pub fn narrowed(mut step: Run, shared: &Env, is_test: bool, narrow: &str) -> Vec<Run> {
    let Some(call) = Call::parse(narrow) else { return vec![step] };
    // lit builds nothing, and what its tests need is known only to the step. So the step runs, with a filter.
    if let Some(filter) = call.variable("LIT_FILTER") {
        match &mut step.command {
            Command::FirstOf { args, .. } => args.extend(["--filter".into(), filter.into()]),
            _ if step.kind.is_cmake_build() => filter_lit(&mut step.env, shared, filter),
            Command::Exec(_) | Command::Shell(_) => {
                append_lit_options(&mut step.env, shared, &format_lit_filter_options(filter));
            }
        }
        step.env.extend(
            call.variable("GTEST_FILTER").map(|case| ("GTEST_FILTER".to_owned(), case.into())),
        );
        return vec![step];
    }
    if call.program == "ctest" && is_plain_ctest(&step.command) {
        return vec![replace_command(step, narrow)];
    }
    // Only a script knows where and how it builds.
    if !step.kind.is_cmake_build() {
        return vec![step];
    }
    let alone = replace_command(step.clone(), narrow);
    if matches!(call.program.as_str(), "ninja" | "make" | "cmake") {
        return vec![alone];
    }
    if !is_test {
        return vec![step];
    }
    // A GoogleTest program needs only to be built.
    if narrow.contains("--gtest_filter") {
        filter_lit(&mut step.env, shared, "^$");
    }
    vec![step, alone]
}

/// `step` with its directory and environment, running the POSIX shell command `script`.
fn replace_command(step: Run, script: &str) -> Run {
    Run {
        kind: StepKind::Run,
        command: Command::Shell(script.into()),
        shell: Shell::System,
        ..step
    }
}

/// Whether it is one call of ctest, with no option that decides where or how a test runs.
fn is_plain_ctest(command: &Command) -> bool {
    let line = match command {
        Command::Shell(script) => String::from_iter(literals(script)),
        Command::Exec(words) => Vec::from_iter(words.iter().flat_map(literals)).join(" "),
        Command::FirstOf { .. } => return false,
    };
    let is_harmless = |word: &str| {
        matches!(word, "--output-on-failure" | "--no-tests=error" | "--parallel")
            || word.trim_start_matches("-j").bytes().all(|byte| byte.is_ascii_digit())
    };
    let mut words = line.split_whitespace();
    words.next() == Some("ctest") && words.all(is_harmless)
}

/// Returns the `LIT_OPTS` that select the tests matching `filter`.
///
/// A script that replaces `LIT_OPTS` loses both options and runs its suites in full. `LIT_FILTER` would survive without
/// `--allow-empty-runs`, and fail every suite that has no matching test.
pub fn format_lit_filter_options(filter: &str) -> String {
    // lit splits its options as Python's `shlex` does, which runs nothing.
    let quoted = filter.replace('\'', r#"'"'"'"#);
    format!("{ALLOW_EMPTY_RUNS} '--filter={quoted}'")
}

/// Filters a `cmake --build` step, where no script can replace `LIT_OPTS`. `LIT_FILTER` needs less quoting.
fn filter_lit(env: &mut Env, shared: &Env, filter: &str) {
    env.insert("LIT_FILTER".to_owned(), filter.into());
    append_lit_options(env, shared, ALLOW_EMPTY_RUNS);
}

fn append_lit_options(env: &mut Env, shared: &Env, additions: &str) {
    let inherited = shared.get("LIT_OPTS").cloned().unwrap_or_default();
    let options = env.entry("LIT_OPTS".to_owned()).or_insert(inherited);
    let separator = if options.0.is_empty() { "" } else { " " };
    options.0.push(protocol::Part::Literal(format!("{separator}{additions}")));
}

/// How a command starts.
struct Call {
    variables: Vec<(String, String)>,
    program: String,
}

impl Call {
    fn parse(line: &str) -> Option<Self> {
        let mut words = shlex::split(line)?.into_iter();
        let mut variables = Vec::new();
        loop {
            let word = words.next()?;
            let is_name =
                |name: &str| name.chars().all(|next| next.is_ascii_uppercase() || next == '_');
            match word.split_once('=').filter(|(name, _)| !name.is_empty() && is_name(name)) {
                Some((name, value)) => variables.push((name.to_owned(), value.to_owned())),
                None => return Some(Self { variables, program: word }),
            }
        }
    }

    fn variable(&self, name: &str) -> Option<&str> {
        self.variables.iter().find(|(it, _)| it == name).map(|(_, value)| value.as_str())
    }
}
