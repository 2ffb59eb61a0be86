//! What a builder does, with every default and folder filled in. Only what depends on the build or the worker is open.
//!
//! A failed build keeps its recipe for its probes, so a new field needs a default.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use indexmap::IndexMap;
use protocol::{OnFailure, SecretId, Shell, Submodules, WorkspacePath};
use serde::{Deserialize, Serialize};

use super::Secret;
use crate::build::Cause;
use crate::name::RepositoryName;

pub const IDLE_TIMEOUT: Duration = Duration::from_secs(20 * 60);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Recipe {
    /// The checkout of the commit under test comes first.
    pub checkouts: Vec<Checkout>,
    pub clean: Clean,
    /// The names in the builder's own `env`. Each step has the values.
    pub shared_env: Vec<String>,
    pub vars: BTreeMap<String, String>,
    pub timeout: Option<Duration>,
    pub stages: Vec<Stage>,
}

impl Recipe {
    /// Changes with every field except the timeouts, `results` and `secrets`, which do not require a clean build.
    pub fn digest(&self) -> String {
        super::digest::compute_digest(self)
    }

    /// Whether it checks out the commit under test.
    pub fn has_source(&self) -> bool {
        self.checkouts.first().is_some_and(|checkout| checkout.extra.is_none())
    }

    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.stages.iter().flat_map(|stage| &stage.steps)
    }

    /// Each with the id that it has in this recipe's plans.
    pub fn secrets(&self) -> BTreeMap<&Secret, SecretId> {
        let all = BTreeSet::from_iter(self.steps().flat_map(|step| step.secrets.values()));
        all.into_iter().zip((0..).map(SecretId)).collect()
    }

    /// The source folder of the first stage that configures, relative to the checkout, if it lies below it.
    pub fn cmake_source(&self) -> Option<String> {
        let configures = |stage: &&Stage| {
            stage.steps.iter().any(|step| matches!(step.kind, StepKind::Configure))
        };
        let source = &self.stages.iter().find(configures).or(self.stages.first())?.cmake.source;
        let checkout = format!("{}/", self.checkouts.first()?.dir);
        source.to_string().strip_prefix(&checkout).map(str::to_owned)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Checkout {
    pub dir: WorkspacePath,
    /// Absent for the commit under test.
    pub extra: Option<ExtraCheckout>,
    pub submodules: Submodules,
}

/// A checkout of something other than the commit under test.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ExtraCheckout {
    pub repository: RepositoryName,
    /// A branch, a tag or a hash. Absent means the default branch.
    pub reference: Option<String>,
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::EnumString,
    strum::VariantNames,
)]
#[strum(serialize_all = "snake_case")]
pub enum Clean {
    #[default]
    Auto,
    Always,
    Never,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stage {
    pub name: Option<String>,
    pub build: WorkspacePath,
    pub install: WorkspacePath,
    pub compiler: Option<Compiler>,
    pub cmake: Cmake,
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Compiler {
    pub c: WorkspacePath,
    pub cxx: WorkspacePath,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cmake {
    pub source: WorkspacePath,
    pub caches: Vec<WorkspacePath>,
    pub generator: String,
    pub defines: IndexMap<String, Argument>,
    pub args: Vec<Argument>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    /// No other step of its stage has it.
    pub name: String,
    pub kind: StepKind,
    /// [`Shell::Auto`] unless the command is a string and a `shell` key applies to it.
    #[serde(default)]
    pub shell: Shell,
    pub dir: WorkspacePath,
    /// The builder's and the stage's included.
    pub env: BTreeMap<String, Argument>,
    /// Likewise. Each takes the place of any variable of its name.
    pub secrets: BTreeMap<String, Secret>,
    pub timeout: Option<Duration>,
    pub idle_timeout: Duration,
    pub on_failure: OnFailure,
    pub always: bool,
    /// Absent means every cause.
    pub only: Option<Vec<Cause>>,
    pub results: Vec<Argument>,
    pub export_env: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum StepKind {
    Configure,
    Build(Vec<Argument>),
    Install(Vec<Argument>),
    Check(Vec<Argument>),
    Lit(Vec<Argument>),
    Run(Command),
    Annotated(Command),
}

impl StepKind {
    pub fn is_shell_string(&self) -> bool {
        matches!(self, Self::Run(Command::Shell(_)) | Self::Annotated(Command::Shell(_)))
    }
}

impl From<&StepKind> for protocol::StepKind {
    fn from(kind: &StepKind) -> Self {
        match kind {
            StepKind::Configure => Self::Configure,
            StepKind::Build(_) => Self::Build,
            StepKind::Install(_) => Self::Install,
            StepKind::Check(_) => Self::Check,
            StepKind::Lit(_) => Self::Lit,
            StepKind::Run(_) => Self::Run,
            StepKind::Annotated(_) => Self::Annotated,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Command {
    Shell(Argument),
    Exec(Vec<Argument>),
}

/// Becomes a [`protocol::Text`] once the build and the worker are known.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Argument(pub Vec<Part>);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Part {
    Known(protocol::Part),
    Var(String),
    Jobs,
    Commit,
}
