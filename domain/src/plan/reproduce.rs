//! The fewest and shortest commands that show a failure again, for somebody who does not have the machine.

use protocol::{
    Action, Artifacts, Checkout, Command, OnFailure, Part, Plan, Run, Step, StepKind, Text,
};

use super::devices;
use super::inspect::{Env, literal, literals};
use super::narrow::narrowed;
use super::shell::{self, Folders};

/// How to see a failure again: lines of POSIX shell, to be run in order from an empty folder.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reproduction {
    /// Gets the source, at the commits that were built, and the artifacts of the builds before this one.
    pub checkout: Vec<String>,
    /// Builds the earlier stages that the failing one uses.
    pub earlier_stages: Vec<String>,
    /// The failing stage's configure line, whatever else it needs, and the failing command or test.
    pub commands: Vec<String>,
}

/// `narrow` is the failure's own `reproduce`, or better its [`narrowest`](super::narrowest). It
/// replaces the whole of step `planned` where it can.
pub fn reproduce(plan: &Plan, planned: u32, narrow: Option<&str>) -> Reproduction {
    let mut reproduction = Reproduction::default();
    let mut folders = Folders::default();
    let steps = plan.steps.get(..=planned as usize).unwrap_or(&plan.steps);
    for step in steps {
        match &step.action {
            Action::Checkout(checkout) => {
                folders.add(&checkout.dir);
                reproduction.checkout.extend(merge_queue_note(checkout, &plan.env));
                reproduction.checkout.push(shell::checkout(checkout).join(" && "));
            }
            Action::Artifacts(unpack @ Artifacts::Unpack { .. }) => {
                reproduction.checkout.push(shell::artifacts(unpack, &plan.env));
            }
            Action::Artifacts(Artifacts::Keep { .. }) | Action::Clean(_) | Action::Run(_) => {}
        }
    }
    let Some((Step { stage, on_failure, action: Action::Run(failed), .. }, before)) =
        steps.split_last()
    else {
        return reproduction;
    };
    let mut stages = prerequisites(before);
    let mut last =
        stages.pop_if(|(name, _)| *name == stage).map(|(_, runs)| runs).unwrap_or_default();
    let failed = Run { export_env: false, ..shortened(failed) };
    match narrow {
        Some(narrow) => {
            last.extend(narrowed(failed, &plan.env, *on_failure == OnFailure::Continue, narrow))
        }
        None => last.push(failed),
    }
    let earlier = used_by(&last, stages);

    let mut env = plan.env.clone();
    let all = || earlier.iter().chain(&last);
    let is_ours =
        |name: &str| name.starts_with("BUILDWRIGHT_") || devices::VARIABLES.contains(&name);
    env.retain(|name, _| !is_ours(name) || all().any(|run| mentions(run, name)));
    if !earlier.is_empty() {
        reproduction.earlier_stages.extend(shell::export(&std::mem::take(&mut env)));
        reproduction.earlier_stages.extend(lines(&earlier, &mut folders));
    }
    // An exported variable would replace one that is set before it, but not a step's own.
    if !last.iter().any(|run| run.export_env) {
        env.extend(take_common_env(&mut last));
    }
    reproduction.commands.extend(shell::export(&env));
    reproduction.commands.extend(lines(&last, &mut folders));
    reproduction
}

/// Only an entry of the merge queue is merged with no ref that keeps it.
fn merge_queue_note(checkout: &Checkout, env: &Env) -> Option<String> {
    checkout.merge.as_ref().filter(|merge| merge.head_ref.is_none())?;
    let number = literal(env.get("BUILDWRIGHT_PULL_REQUEST")?)?;
    Some(format!(
        "# The merge queue does not keep its commits. If this one is gone, fetch pull/{number}/head and merge FETCH_HEAD.\n\
         # That leaves out the pull requests that were ahead in the queue."
    ))
}

fn lines(runs: &[Run], folders: &mut Folders) -> Vec<String> {
    let line = |run: &Run| {
        let (choice, command) = shell::choose_first(&run.command);
        let line = shell::line(&Run { command, ..run.clone() }, &run.env, folders.is_new(&run.dir));
        choice.into_iter().chain([match run.export_env {
            true => format!("{} && {}", shell::captured(&line), shell::EXPORT_OUTPUT),
            false => line,
        }])
    };
    let definition = runs.iter().any(|run| run.export_env).then(|| shell::EXPORT_ENV.to_owned());
    definition.into_iter().chain(runs.iter().flat_map(line)).collect()
}

/// By stage, the steps that later ones can depend on. One that may fail without halting the build is among them only
/// if it exports variables.
fn prerequisites(steps: &[Step]) -> Vec<(&Option<String>, Vec<Run>)> {
    let stages = steps.chunk_by(|one, next| one.stage == next.stage).map(|steps| {
        let runs = steps.iter().filter_map(|step| match &step.action {
            Action::Run(run) => {
                (step.on_failure == OnFailure::Halt || run.export_env).then(|| shortened(run))
            }
            Action::Checkout(_) | Action::Clean(_) | Action::Artifacts(_) => None,
        });
        (&steps[0].stage, without_implied_builds(runs.collect()))
    });
    stages.collect()
}

/// `install` builds the default targets first.
fn without_implied_builds(mut runs: Vec<Run>) -> Vec<Run> {
    runs.dedup_by(|next, run| {
        let implied = run.kind == StepKind::Build
            && get_build_arguments(run).is_some_and(<[Text]>::is_empty)
            && get_build_arguments(next) == Some(&["--target".into(), "install".into()])
            && (&run.dir, &run.env) == (&next.dir, &next.env);
        if implied {
            std::mem::swap(run, next);
        }
        implied
    });
    runs
}

/// The arguments after `cmake --build DIR`, for a `build`, `install` or `check` step.
fn get_build_arguments(run: &Run) -> Option<&[Text]> {
    match &run.command {
        Command::Exec(words) if run.kind.is_cmake_build() => words.get(3..),
        Command::Exec(_) | Command::Shell(_) | Command::FirstOf { .. } => None,
    }
}

/// The steps of the stages that `last` refers to, directly or not. What a stage without CMake leaves is unknown, so it
/// is always kept.
fn used_by(last: &[Run], stages: Vec<(&Option<String>, Vec<Run>)>) -> Vec<Run> {
    let mut used: Vec<Run> = Vec::new();
    for (name, runs) in stages.into_iter().rev() {
        let only_cmake = runs.iter().all(|run| !run.export_env && run.kind.is_cmake());
        let is_named = |name: &String| last.iter().chain(&used).any(|run| mentions(run, name));
        if !only_cmake || name.as_ref().is_some_and(is_named) {
            used.splice(..0, runs);
        }
    }
    used
}

/// Whether a variable or a stage with this name appears anywhere in a step.
fn mentions(run: &Run, name: &str) -> bool {
    let (first, rest) = match &run.command {
        Command::Shell(script) => (std::slice::from_ref(script), &[][..]),
        Command::Exec(words) => (&words[..], &[][..]),
        Command::FirstOf { programs, args } => (&programs[..], &args[..]),
    };
    let dir = Text::from(run.dir.clone());
    first.iter().chain(rest).chain(run.env.values()).chain([&dir]).any(|text| {
        let in_path = |part: &Part| matches!(part, Part::Path(path) if path.components().any(|it| it == name));
        text.0.iter().any(in_path) || literals(text).any(|literal| literal.contains(name))
    })
}

/// Without what only suits the worker: its number of jobs, and going on past a failure.
fn shortened(run: &Run) -> Run {
    let mut short = Run { env: shell::visible_env(run), ..run.clone() };
    match &mut short.command {
        Command::Exec(words) if run.kind.is_cmake_build() => {
            drop_jobs(words);
            let tail = words.iter().position(|word| literal(word) == Some("--"));
            words.truncate(
                tail.filter(|&at| words.get(at + 1) == Some(&"-k".into())).unwrap_or(words.len()),
            );
        }
        Command::FirstOf { args, .. } => drop_jobs(args),
        Command::Exec(_) | Command::Shell(_) => {}
    }
    if run.annotated {
        short.env.remove("BUILDBOT_JOBS");
        short.env.remove("TERM");
    }
    short
}

fn drop_jobs(words: &mut Vec<Text>) {
    let is_jobs = |pair: &[Text]| {
        literal(&pair[0]) == Some("-j")
            && literal(&pair[1]).is_some_and(|count| count.parse::<u32>().is_ok())
    };
    if let Some(at) = words.windows(2).position(is_jobs) {
        words.drain(at..at + 2);
    }
}

/// Moves out what several steps all have, to be exported once.
fn take_common_env(runs: &mut [Run]) -> Env {
    let [first, others @ ..] = runs else { return Env::new() };
    let is_common = |name: &String, value: &mut Text| {
        !others.is_empty() && others.iter().all(|other| other.env.get(name) == Some(value))
    };
    let common: Env = first.env.extract_if(.., is_common).collect();
    others.iter_mut().for_each(|other| other.env.retain(|name, _| !common.contains_key(name)));
    common
}
