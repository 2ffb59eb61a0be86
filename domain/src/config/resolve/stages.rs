//! Resolves a builder's stages and their steps.

use std::collections::{BTreeMap, HashMap, HashSet};

use protocol::{OnFailure, Shell, WorkspacePath};

use super::scope::{BUILD, INSTALL, Scope, stage_folder};
use crate::config::forms::{Argv, SecretForm, StepForm};
use crate::config::mistake::Mistake;
use crate::config::node::Node;
use crate::config::phrase::Phrase;
use crate::config::read::{At, Map, Reader};
use crate::config::recipe::{
    Argument, Cmake, Command, Compiler, IDLE_TIMEOUT, Recipe, Stage, Step, StepKind,
};
use crate::config::values::Variable;
use crate::config::{Secret, keys, limits};
use crate::name::BuilderName;

const GENERATOR: &str = "Ninja";

type Env = Map<Variable, Phrase>;
type Secrets = Map<Variable, SecretForm>;

/// `recipe` has all but its stages. If the keys are not `whole`, nothing is reported as missing.
pub fn resolve(
    builder: &BuilderName,
    keys: &keys::Builder,
    recipe: &Recipe,
    whole: bool,
    tree: &Node,
    reader: &mut Reader,
) -> Vec<Stage> {
    let source = recipe.checkouts.first().map(|checkout| &checkout.dir);
    let shell = keys.shell.unwrap_or(Shell::Auto);
    let scope =
        Scope { tree, builder, source, vars: &recipe.vars, stages: &[], stage: None, shell };
    match (&keys.steps, &keys.stages) {
        (Some(steps), Some(stages)) => {
            let mistake = Mistake::new(stages.at, "a builder has `steps` or `stages`, not both");
            reader.report(mistake.also(steps.at, "move these into a stage"));
            vec![stage(scope, keys.cmake.as_ref(), &keys.env, &keys.secrets, steps, reader)]
        }
        (Some(steps), None) if !steps.is_empty() => {
            vec![stage(scope, keys.cmake.as_ref(), &keys.env, &keys.secrets, steps, reader)]
        }
        (None, Some(stages)) => named_stages(scope, stages, whole, reader),
        _ => Vec::new(),
    }
}

fn named_stages(
    scope: Scope<'_>,
    all: &[keys::Stage],
    whole: bool,
    reader: &mut Reader,
) -> Vec<Stage> {
    if let Some(excess) = all.get(limits::STAGES) {
        let message = format!("a builder has at most {} stages", limits::STAGES);
        reader.report(Mistake::new(excess.name.at, message));
    }
    let names: Vec<&str> =
        all.iter().take(limits::STAGES).map(|keys| keys.name.0.as_str()).collect();
    let mut stages = Vec::new();
    for (index, (keys, name)) in all.iter().zip(&names).enumerate() {
        // Some file systems would give two spellings one folder.
        if let Some(first) =
            names[..index].iter().position(|other| other.eq_ignore_ascii_case(name))
        {
            reader.report(Mistake::duplicate("stage", name, keys.name.at, all[first].name.at));
        }
        let steps = keys.steps.as_deref().unwrap_or_default();
        if whole && steps.is_empty() {
            let mistake = Mistake::new(keys.name.at, format!("stage `{name}` has no `steps`"));
            let meant = crate::config::nearest(name, names[..index].iter().copied());
            reader.report(match meant {
                Some(meant) => {
                    mistake.help(format!("to change the inherited `{meant}`, use its name"))
                }
                None => mistake,
            });
        }
        let scope = Scope { stages: &names, stage: Some(name), ..scope };
        let mut stage = stage(scope, keys.cmake.as_ref(), &keys.env, &keys.secrets, steps, reader);
        stage.compiler = keys
            .compiler
            .as_ref()
            .and_then(|keys| compiler(&keys.0, scope, &names[..index], whole, reader));
        stages.push(stage);
    }
    stages
}

fn compiler(
    keys: &At<keys::Compiler>,
    scope: Scope<'_>,
    earlier: &[&str],
    whole: bool,
    reader: &mut Reader,
) -> Option<Compiler> {
    let Some(stage) = &keys.stage else {
        return whole.then(|| reader.refuse(Mistake::new(keys.at, "`compiler` needs `stage`")))?;
    };
    if !scope.stages.contains(&stage.as_str()) {
        return reader.unknown(stage.at, "stage", stage, earlier.iter().copied());
    }
    if !earlier.contains(&stage.as_str()) {
        let mistake = Mistake::new(stage.at, format!("`{}` is not an earlier stage", stage.value));
        return reader
            .refuse(mistake.help("a compiler must be built and installed before it is used"));
    }
    let install = stage_folder(INSTALL, Some(stage));
    let mut program = |given: &Option<Phrase>, default| match given {
        Some(path) => Some(scope.path(path, &install, reader)),
        None => install.join(default).ok(),
    };
    Some(Compiler { c: program(&keys.c, "bin/clang")?, cxx: program(&keys.cxx, "bin/clang++")? })
}

fn stage(
    scope: Scope<'_>,
    cmake_keys: Option<&keys::Cmake>,
    env: &Env,
    secrets: &Secrets,
    forms: &[StepForm],
    reader: &mut Reader,
) -> Stage {
    let env = variables(env, scope, reader);
    let mut steps: Vec<Step> =
        forms.iter().filter_map(|form| step(form, &env, secrets, scope, reader)).collect();
    number_repeats(&mut steps);
    Stage {
        name: scope.stage.map(str::to_owned),
        build: stage_folder(BUILD, scope.stage),
        install: stage_folder(INSTALL, scope.stage),
        compiler: None,
        cmake: cmake(cmake_keys, scope, reader),
        steps,
    }
}

fn cmake(keys: Option<&keys::Cmake>, scope: Scope<'_>, reader: &mut Reader) -> Cmake {
    let checkout = scope.source.cloned().unwrap_or_default();
    let mut cmake = Cmake {
        source: checkout.clone(),
        caches: Vec::new(),
        generator: GENERATOR.to_owned(),
        defines: Default::default(),
        args: Vec::new(),
    };
    let Some(keys) = keys else { return cmake };
    if let Some(source) = &keys.source {
        cmake.source = scope.path(source, &checkout, reader);
    }
    if let Some(generator) =
        keys.generator.as_ref().filter(|name| !name.eq_ignore_ascii_case(GENERATOR))
    {
        cmake.generator.clone_from(generator);
    }
    cmake.caches = keys.cache.iter().map(|cache| scope.path(cache, &checkout, reader)).collect();
    cmake.args = scope.arguments(&keys.args, reader);
    for (name, value) in &keys.defines.0 {
        if name.is_empty() || name.starts_with('-') || name.contains('=') {
            let mistake = Mistake::new(name.at, format!("`{}` is not a define's name", name.value));
            reader.report(mistake.help("write `NAME: value`, without `-D` or `=`"));
        }
        cmake.defines.insert(name.value.clone(), scope.argument(value, reader));
    }
    cmake
}

fn variables(env: &Env, scope: Scope<'_>, reader: &mut Reader) -> BTreeMap<String, Argument> {
    env.0.iter().map(|(name, value)| (name.0.clone(), scope.argument(value, reader))).collect()
}

fn sources(secrets: &Secrets) -> BTreeMap<String, Secret> {
    secrets.0.iter().map(|(name, secret)| (name.0.clone(), secret.0.clone())).collect()
}

fn step(
    form: &StepForm,
    env: &BTreeMap<String, Argument>,
    secrets: &Secrets,
    scope: Scope<'_>,
    reader: &mut Reader,
) -> Option<Step> {
    let keys = &form.keys;
    let kind = kind(form, scope, reader)?;
    let (build, checkout) =
        (stage_folder(BUILD, scope.stage), scope.source.cloned().unwrap_or_default());
    let (dir, on_failure) = match kind {
        StepKind::Configure
        | StepKind::Build(_)
        | StepKind::Install(_)
        | StepKind::Annotated(_) => (build, OnFailure::Halt),
        StepKind::Check(_) => (build, OnFailure::Continue),
        StepKind::Lit(_) => (checkout, OnFailure::Continue),
        StepKind::Run(_) => (checkout, OnFailure::Halt),
    };
    Some(Step {
        name: keys.name.as_ref().map_or(<&str>::from(&kind), |name| &name.0).to_owned(),
        shell: resolve_shell(keys, &kind, scope, reader),
        kind,
        dir: keys
            .dir
            .as_ref()
            .map_or(dir, |dir| scope.path(dir, &WorkspacePath::default(), reader)),
        env: keys.env.as_ref().map_or_else(|| env.clone(), |own| variables(own, scope, reader)),
        secrets: sources(keys.secrets.as_ref().unwrap_or(secrets)),
        timeout: keys.timeout,
        idle_timeout: keys.idle_timeout.unwrap_or(IDLE_TIMEOUT),
        on_failure: keys.on_failure.unwrap_or(on_failure),
        always: keys.always.unwrap_or_default(),
        only: keys.only.clone(),
        results: keys.results.iter().map(|glob| scope.argument(&glob.0, reader)).collect(),
        export_env: keys.export_env.unwrap_or_default(),
    })
}

fn resolve_shell(
    keys: &keys::Step,
    kind: &StepKind,
    scope: Scope<'_>,
    reader: &mut Reader,
) -> Shell {
    if kind.is_shell_string() {
        return keys.shell.as_ref().map_or(scope.shell, |shell| shell.value);
    }
    if let Some(shell) = &keys.shell {
        let error = Mistake::new(shell.at, "`shell` has no effect on this step");
        reader.report(error.help("it applies only to a string in `run` or `annotated`"));
    }
    Shell::Auto
}

fn kind(form: &StepForm, scope: Scope<'_>, reader: &mut Reader) -> Option<StepKind> {
    let keys = &form.keys;
    if let Some(value) = keys.configure.as_ref().and_then(|values| values.0.first()) {
        let mistake = Mistake::new(value.at, "`configure` takes no value");
        reader.report(mistake.help("its settings are under `cmake`"));
    }
    let kinds = [
        keys.configure.as_ref().map(|_| StepKind::Configure),
        keys.build.as_ref().map(|targets| StepKind::Build(scope.arguments(&targets.0, reader))),
        keys.install.as_ref().map(|targets| StepKind::Install(scope.arguments(&targets.0, reader))),
        keys.check.as_ref().map(|targets| StepKind::Check(scope.arguments(targets, reader))),
        keys.lit.as_ref().map(|paths| StepKind::Lit(scope.arguments(paths, reader))),
        keys.run.as_ref().map(|argv| StepKind::Run(command(argv, scope, reader))),
        keys.annotated.as_ref().map(|argv| StepKind::Annotated(command(argv, scope, reader))),
    ];
    let mut kinds = kinds.into_iter().flatten();
    let mistake = match (kinds.next(), kinds.next()) {
        (Some(first), Some(second)) => {
            let (first, second): (&str, &str) = (first.into(), second.into());
            Mistake::new(keys.at, format!("this step is both `{first}` and `{second}`"))
                .help("start each step with its own `- `")
        }
        (Some(StepKind::Check(list) | StepKind::Lit(list)), None)
            if list.is_empty() && form.whole =>
        {
            Mistake::new(keys.at, "this step names nothing to test")
        }
        (Some(kind), None) => return Some(kind),
        (None, _) if !form.whole => return None,
        (None, _) => Mistake::new(keys.at, "this step does not say what to run")
            .help(format!("give it one of `{}`", Vec::from_iter(StepForm::kinds()).join("`, `"))),
    };
    reader.refuse(mistake)
}

fn command(argv: &Argv, scope: Scope<'_>, reader: &mut Reader) -> Command {
    match argv {
        Argv::Shell(script) => Command::Shell(scope.shell_string(script, reader)),
        Argv::List(words) => Command::Exec(scope.arguments(words, reader)),
    }
}

/// Builds are compared step by step, by name. So a second `run` becomes `run 2`.
fn number_repeats(steps: &mut [Step]) {
    let written: HashSet<String> = steps.iter().map(|step| step.name.clone()).collect();
    let mut counts: HashMap<String, usize> = HashMap::new();
    for step in steps {
        let count = counts.entry(step.name.clone()).or_default();
        *count += 1;
        while *count > 1 {
            let numbered = format!("{} {count}", step.name);
            if !written.contains(&numbered) {
                step.name = numbered;
                break;
            }
            *count += 1;
        }
    }
}
