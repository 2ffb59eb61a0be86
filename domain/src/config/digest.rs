//! Computes the recipe digest from a versioned form of the recipe.
//!
//! Workspaces and builds store the digest, and a workspace with a different one is cleaned. The serialized form below
//! is therefore frozen, including field order. Add a field only with `skip_serializing_if` for its default value. The
//! conversions destructure exhaustively, so that a new recipe field does not compile until it is handled here.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use protocol::{OnFailure, Shell, Submodules, WorkspacePath};
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::recipe::{
    Argument, Checkout, Clean, Cmake, Command, Compiler, ExtraCheckout, Part, Recipe, Stage, Step,
    StepKind,
};
use crate::build::Cause;

const DIGEST_BYTES: usize = 16;

pub fn compute_digest(recipe: &Recipe) -> String {
    let json = serde_json::to_vec(&RecipeV1::from(recipe)).expect("all map keys are strings");
    hex::encode(&Sha256::digest(json)[..DIGEST_BYTES])
}

#[derive(Serialize)]
struct RecipeV1<'a> {
    checkouts: Vec<CheckoutV1<'a>>,
    clean: &'static str,
    shared_env: &'a [String],
    vars: &'a BTreeMap<String, String>,
    /// Always null.
    timeout: (),
    stages: Vec<StageV1<'a>>,
}

#[derive(Serialize)]
struct CheckoutV1<'a> {
    dir: &'a WorkspacePath,
    extra: Option<ExtraCheckoutV1<'a>>,
    submodules: Submodules,
}

#[derive(Serialize)]
struct ExtraCheckoutV1<'a> {
    repository: &'a str,
    reference: Option<&'a str>,
}

#[derive(Serialize)]
struct StageV1<'a> {
    name: Option<&'a str>,
    build: &'a WorkspacePath,
    install: &'a WorkspacePath,
    compiler: Option<CompilerV1<'a>>,
    cmake: CmakeV1<'a>,
    steps: Vec<StepV1<'a>>,
}

#[derive(Serialize)]
struct CompilerV1<'a> {
    c: &'a WorkspacePath,
    cxx: &'a WorkspacePath,
}

#[derive(Serialize)]
struct CmakeV1<'a> {
    source: &'a WorkspacePath,
    caches: &'a [WorkspacePath],
    generator: &'a str,
    defines: IndexMap<&'a str, ArgumentV1<'a>>,
    args: Vec<ArgumentV1<'a>>,
}

#[derive(Serialize)]
struct StepV1<'a> {
    name: &'a str,
    kind: StepKindV1<'a>,
    dir: &'a WorkspacePath,
    env: BTreeMap<&'a str, ArgumentV1<'a>>,
    #[serde(flatten)]
    excluded: ExcludedStepFieldsV1,
    on_failure: OnFailure,
    always: bool,
    only: Option<&'a [Cause]>,
    /// Always empty.
    results: [(); 0],
    export_env: bool,
    /// Only a shell that the configuration names.
    #[serde(skip_serializing_if = "Option::is_none")]
    shell: Option<Shell>,
}

/// Constant placeholders for the step fields that do not affect the digest.
#[derive(Default, Serialize)]
struct ExcludedStepFieldsV1 {
    secrets: BTreeMap<String, ()>,
    timeout: (),
    idle_timeout: std::time::Duration,
}

#[derive(Serialize)]
enum StepKindV1<'a> {
    Configure,
    Build(Vec<ArgumentV1<'a>>),
    Install(Vec<ArgumentV1<'a>>),
    Check(Vec<ArgumentV1<'a>>),
    Lit(Vec<ArgumentV1<'a>>),
    Run(CommandV1<'a>),
    Annotated(CommandV1<'a>),
}

#[derive(Serialize)]
enum CommandV1<'a> {
    Shell(ArgumentV1<'a>),
    Exec(Vec<ArgumentV1<'a>>),
}

#[derive(Serialize)]
struct ArgumentV1<'a>(Vec<PartV1<'a>>);

#[derive(Serialize)]
enum PartV1<'a> {
    Known(&'a protocol::Part),
    Var(&'a str),
    Jobs,
    Commit,
}

fn convert_all<'a, T, V: From<&'a T>>(items: &'a [T]) -> Vec<V> {
    items.iter().map(V::from).collect()
}

impl<'a> From<&'a Recipe> for RecipeV1<'a> {
    fn from(recipe: &'a Recipe) -> Self {
        let Recipe { checkouts, clean, shared_env, vars, timeout: _, stages } = recipe;
        let clean = match clean {
            Clean::Auto => "Auto",
            Clean::Always => "Always",
            Clean::Never => "Never",
        };
        let (checkouts, stages) = (convert_all(checkouts), convert_all(stages));
        Self { checkouts, clean, shared_env, vars, timeout: (), stages }
    }
}

impl<'a> From<&'a Checkout> for CheckoutV1<'a> {
    fn from(Checkout { dir, extra, submodules }: &'a Checkout) -> Self {
        let extra = extra.as_ref().map(|ExtraCheckout { repository, reference }| ExtraCheckoutV1 {
            repository: repository.as_str(),
            reference: reference.as_deref(),
        });
        Self { dir, extra, submodules: *submodules }
    }
}

impl<'a> From<&'a Stage> for StageV1<'a> {
    fn from(Stage { name, build, install, compiler, cmake, steps }: &'a Stage) -> Self {
        Self {
            name: name.as_deref(),
            build,
            install,
            compiler: compiler.as_ref().map(|Compiler { c, cxx }| CompilerV1 { c, cxx }),
            cmake: cmake.into(),
            steps: convert_all(steps),
        }
    }
}

impl<'a> From<&'a Cmake> for CmakeV1<'a> {
    fn from(Cmake { source, caches, generator, defines, args }: &'a Cmake) -> Self {
        let defines = defines.iter().map(|(name, value)| (name.as_str(), value.into())).collect();
        Self { source, caches, generator, defines, args: convert_all(args) }
    }
}

impl<'a> From<&'a Step> for StepV1<'a> {
    fn from(step: &'a Step) -> Self {
        let Step {
            name,
            kind,
            shell,
            dir,
            env,
            secrets: _,
            timeout: _,
            idle_timeout: _,
            on_failure,
            always,
            only,
            results: _,
            export_env,
        } = step;
        Self {
            name,
            kind: kind.into(),
            dir,
            env: env.iter().map(|(name, value)| (name.as_str(), value.into())).collect(),
            excluded: ExcludedStepFieldsV1::default(),
            on_failure: *on_failure,
            always: *always,
            only: only.as_deref(),
            results: [],
            export_env: *export_env,
            shell: (!matches!(shell, Shell::System | Shell::Auto)).then_some(*shell),
        }
    }
}

impl<'a> From<&'a StepKind> for StepKindV1<'a> {
    fn from(kind: &'a StepKind) -> Self {
        match kind {
            StepKind::Configure => Self::Configure,
            StepKind::Build(targets) => Self::Build(convert_all(targets)),
            StepKind::Install(targets) => Self::Install(convert_all(targets)),
            StepKind::Check(targets) => Self::Check(convert_all(targets)),
            StepKind::Lit(paths) => Self::Lit(convert_all(paths)),
            StepKind::Run(command) => Self::Run(command.into()),
            StepKind::Annotated(command) => Self::Annotated(command.into()),
        }
    }
}

impl<'a> From<&'a Command> for CommandV1<'a> {
    fn from(command: &'a Command) -> Self {
        match command {
            Command::Shell(script) => Self::Shell(script.into()),
            Command::Exec(words) => Self::Exec(convert_all(words)),
        }
    }
}

impl<'a> From<&'a Argument> for ArgumentV1<'a> {
    fn from(Argument(parts): &'a Argument) -> Self {
        let convert_part = |part: &'a Part| match part {
            Part::Known(part) => PartV1::Known(part),
            Part::Var(name) => PartV1::Var(name),
            Part::Jobs => PartV1::Jobs,
            Part::Commit => PartV1::Commit,
        };
        Self(parts.iter().map(convert_part).collect())
    }
}
