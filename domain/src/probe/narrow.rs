//! Turns the full plan of a probe into the focused one.

use std::collections::{BTreeMap, BTreeSet};

use diagnose::Diagnosis;
use protocol::{
    Action, Capability, Command, OnFailure, Part, Plan, Run, Shortcut, Step, StepKind, Text,
    WorkspacePath,
};

use super::focus::{Focus, Focused, Narrowing, Subject};
use super::selector::is_build_error;
use crate::plan::{Env, format_lit_filter_options, keep_going, literal};

/// They come after the command line's options, and so win.
const LIT_OPTIONS: [&str; 5] = [
    // Only a name shows a pass: an unsupported test exits 0 too.
    "--show-pass",
    "--show-xfail",
    // lit deals tests to shards after it has filtered them.
    "--num-shards=1",
    "--run-shard=1",
    "--max-failures=1000000",
];

/// With `rerun`, the probe has the source of the build that failed, whose tree is not cleaned if it is still there.
pub fn narrow(plan: &mut Plan, focus: &Focus, rerun: bool) {
    let focused = |step: &Step| match step.action {
        Action::Run(_) => focus.of_step(step.stage.as_deref(), &step.name),
        Action::Checkout(_) | Action::Clean(_) | Action::Artifacts(_) => None,
    };
    plan.rerun = rerun;
    // The recipe may have lost the steps since.
    let is_checkout = |step: &Step| matches!(step.action, Action::Checkout(_));
    let last = plan.steps.iter().rposition(|step| focused(step).is_some() || is_checkout(step));
    plan.steps.truncate(last.map_or(0, |last| last + 1));
    plan.steps.retain(|step| focus.is_whole || focused(step).is_some() || !is_only_a_test(step));
    // The checkout of the commit under test comes first.
    if let Some(Step { action: Action::Checkout(checkout), .. }) = plan.steps.first_mut()
        && !focus.reverted.is_empty()
    {
        checkout.revert.clone_from(&focus.reverted);
        plan.capabilities.insert(Capability(Capability::REVERT.to_owned()));
    }

    let generators = generators(&plan.steps);
    let mut is_awaited = false;
    for step in plan.steps.iter_mut().rev() {
        let (Some(focused), Action::Run(run)) = (focused(step), &mut step.action) else { continue };
        narrow_run(run, focused, &plan.env, generators.get(&run.dir).map(String::as_str));
        if is_awaited && step.on_failure == OnFailure::Halt {
            step.on_failure = OnFailure::Continue;
        }
        is_awaited |= !step.always;
    }
}

fn is_only_a_test(step: &Step) -> bool {
    step.on_failure == OnFailure::Continue
        && matches!(&step.action, Action::Run(run) if !run.export_env)
}

/// CMake's generator, for each folder that one of the steps configures.
fn generators(steps: &[Step]) -> BTreeMap<WorkspacePath, String> {
    let generator = |step: &Step| {
        let Action::Run(run) = &step.action else { return None };
        let (StepKind::Configure, Command::Exec(words)) = (run.kind, &run.command) else {
            return None;
        };
        let pair = words.windows(2).rfind(|pair| literal(&pair[0]) == Some("-G"))?;
        Some((run.dir.clone(), literal(&pair[1])?.to_owned()))
    };
    steps.iter().filter_map(generator).collect()
}

fn narrow_run(run: &mut Run, focused: &Focused, shared: &Env, generator: Option<&str>) {
    run.watched = focused.sample.iter().map(|subject| subject.name.clone()).collect();
    if let Some(generator) = generator {
        narrow_build(run, focused, generator);
    }
    if focused.narrowing == Narrowing::Tests {
        filter_tests(&mut run.env, shared, &focused.sample);
    } else if run.watched.iter().any(|name| name.contains(".py::")) {
        // So that pytest names its passes.
        append(&mut run.env, shared, "PYTEST_ADDOPTS", "-rfEp");
    }
}

/// Changes only a `cmake --build`: a script alone knows where and how it builds.
fn narrow_build(run: &mut Run, focused: &Focused, generator: &str) {
    let (true, Command::Exec(words)) = (run.kind.is_cmake_build(), &run.command) else { return };
    let position = |wanted: &[&str]| {
        words.iter().position(|word| literal(word).is_some_and(|word| wanted.contains(&word)))
    };
    let texts = |words: &[&str]| words.iter().copied().map(Text::from).collect::<Vec<_>>();
    // Another error must not hide the one that is asked about.
    let go_on = texts(keep_going(generator));
    if focused.narrowing == Narrowing::Targets && generator.starts_with("Ninja") {
        let build = &words[..position(&["--target", "--"]).unwrap_or(words.len())];
        let targets: Vec<_> = run.watched.iter().cloned().map(Text::from).collect();
        // ninja builds nothing if it does not know one of them, as at a commit before that file was added.
        run.shortcut = Some(Shortcut {
            check: Command::Exec([build, &texts(&["--", "-t", "query"]), &targets].concat()),
            command: Command::Exec([build, &texts(&["--target"]), &targets, &go_on].concat()),
        });
    }
    if position(&["--"]).is_none() {
        run.command = Command::Exec([words.as_slice(), &go_on].concat());
    }
}

/// ninja says nothing of a target that is up to date. But if it was asked for one, left no edge undone and did not
/// name it as failed, that target stands.
pub fn credit_targets(run: &Run, found: &mut Diagnosis) {
    let Diagnosis { failures, coverage, .. } = found;
    let has_built = !failures.is_empty() && failures.iter().all(is_build_error);
    if run.shortcut.is_some() && has_built && !coverage.unfinished {
        let built = run.watched.iter().filter(|target| !coverage.unbuilt.contains(target));
        coverage.passed = built.cloned().collect();
    }
}

/// lit's filter is passed only in `LIT_OPTS`: see [`format_lit_filter_options`].
fn filter_tests(env: &mut Env, shared: &Env, sample: &[Subject]) {
    let tests = || sample.iter().filter_map(|test| Some((test.selector.as_ref()?, &test.name)));
    let patterns: BTreeSet<_> =
        tests().flat_map(|(selector, name)| selector.lit_patterns(name)).collect();
    // lit's own search ignores letter case, and is not anchored.
    let filter = format!("^(?-i:{})$", Vec::from_iter(patterns).join("|"));
    let options = format!("{} {}", LIT_OPTIONS.join(" "), format_lit_filter_options(&filter));
    append(env, shared, "LIT_OPTS", &options);

    // It reaches every GoogleTest program, also one that another test of the sample runs whole.
    let cases: Option<Vec<_>> = tests().map(|(selector, name)| selector.case(name)).collect();
    if let Some(cases) = cases.filter(|cases| !cases.is_empty()) {
        env.insert("GTEST_FILTER".to_owned(), cases.join(":").into());
    }
}

/// Adds to the value that the step would have had, which may be the worker's own.
fn append(env: &mut Env, shared: &Env, name: &str, options: &str) {
    let inherited = shared.get(name).cloned().unwrap_or(Text(vec![Part::Env(name.to_owned())]));
    let value = env.entry(name.to_owned()).or_insert(inherited);
    value.0.push(Part::Literal(format!(" {options}")));
}
