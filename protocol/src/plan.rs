//! A recipe resolved for one build and one worker: all that a worker ever sees.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{BuildId, Command, CommitHash, Shell, Text, WorkspacePath};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Plan {
    pub build: BuildId,
    /// The name of the folder to build in. A worker that runs two such builds at once gives the second its own copy.
    pub workspace: WorkspacePath,
    /// A digest of the recipe. When it differs from what the workspace last built, the recipe has changed.
    pub recipe: String,
    pub capabilities: BTreeSet<Capability>,
    /// For every command, under the command's own.
    pub env: BTreeMap<String, Text>,
    /// The worker writes these to the file that it names in `BUILDWRIGHT_CHANGED_FILES`, one to a line.
    pub changed_files: Vec<String>,
    /// For the whole build.
    pub timeout: Option<Duration>,
    pub limits: PlanLimits,
    /// It repeats part of a build. A workspace that still holds that build's tree is preferred, and is not cleaned.
    #[serde(default)]
    pub rerun: bool,
    /// Build in a new, empty directory that is removed afterwards, instead of [`Self::workspace`]. Overrides `rerun`.
    /// A worker that ignores this cleans its ordinary workspace instead, as the plan's first clean always applies.
    #[serde(default)]
    pub disposable: bool,
    pub steps: Vec<Step>,
    /// Variables of the worker's own that no command inherits.
    #[serde(default)]
    pub withheld: BTreeSet<String>,
    /// Filled in only on its way to the worker, and only for a trusted commit. The worker masks them all.
    #[serde(default)]
    pub secrets: BTreeMap<SecretId, SecretValue>,
}

impl Plan {
    /// The secrets that its commands ask for, each with a variable that is to hold it.
    pub fn wanted_secrets(&self) -> BTreeMap<SecretId, &str> {
        let runs = self.steps.iter().filter_map(|step| match &step.action {
            Action::Run(run) => Some(&run.secrets),
            Action::Checkout(_) | Action::Clean(_) | Action::Artifacts(_) => None,
        });
        runs.flatten().map(|(name, &id)| (id, name.as_str())).collect()
    }
}

/// Tells the secrets of one plan apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SecretId(pub usize);

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SecretValue(pub String);

impl fmt::Debug for SecretValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SecretValue(..)")
    }
}

/// Something that a plan needs and that older workers lack. A worker never gets a plan that it would misread.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Capability(pub String);

impl Capability {
    /// [`Action::Artifacts`].
    pub const ARTIFACTS: &str = "artifacts";
    /// [`Run::export_env`].
    pub const EXPORT_ENV: &str = "export_env";
    /// [`Checkout::merge`], never as a fast-forward. Workers that announce only `merge` fast-forward.
    pub const MERGE: &str = "merge_commit";
    /// [`Checkout::revert`].
    pub const REVERT: &str = "revert";
    /// [`Plan::secrets`], [`Plan::withheld`] and [`Run::secrets`].
    pub const SECRETS: &str = "secrets";
    /// [`Run::shell`].
    pub const SHELL: &str = "shell";
    /// [`Run::results`].
    pub const RESULTS: &str = "results";
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PlanLimits {
    /// Bytes of output kept for one step. Past it the head and the tail stay, and a line between says what is missing.
    pub step_log: u64,
    /// Steps in the build, sub-steps included. Past it a script's further output stays in its last sub-step.
    pub steps: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    pub stage: Option<String>,
    pub name: String,
    pub action: Action,
    pub on_failure: OnFailure,
    /// Runs even after an earlier step halted the build, but not after a cancel or the build's own timeout.
    pub always: bool,
    pub timeout: Option<Duration>,
    /// The longest silence allowed.
    pub idle_timeout: Duration,
}

impl Step {
    /// Whether this is a `lit` or `check` step, or any command with `on_failure: continue`.
    pub fn is_test_step(&self) -> bool {
        let Action::Run(run) = &self.action else { return false };
        matches!(run.kind, StepKind::Lit | StepKind::Check)
            || self.on_failure == OnFailure::Continue
    }
}

/// The configuration key that defined a [`Run`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepKind {
    Configure,
    Build,
    Install,
    Check,
    Lit,
    #[default]
    Run,
    Annotated,
}

impl StepKind {
    /// Whether the command is a generated `cmake --build` call for [`Run::dir`].
    pub fn is_cmake_build(self) -> bool {
        matches!(self, Self::Build | Self::Install | Self::Check)
    }

    /// Whether the command is a generated `cmake` call whose build directory is [`Run::dir`].
    pub fn is_cmake(self) -> bool {
        self == Self::Configure || self.is_cmake_build()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnFailure {
    /// The build fails, and later steps are skipped.
    Halt,
    /// The build fails, and later steps run. This marks a test step.
    Continue,
    /// The step has `warnings`, and the build may still pass.
    Warn,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Checkout(Checkout),
    Clean(Clean),
    Run(Run),
    Artifacts(Artifacts),
}

/// A build's artifacts travel as one archive, over HTTP, to and from the coordinator.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Artifacts {
    /// Pack and send what matches these globs under the workspace, up to `largest` bytes before compression. A folder
    /// that matches is taken whole.
    Keep { globs: Vec<String>, largest: u64 },
    /// Fetch another build's, and unpack them at the same paths.
    Unpack { build: BuildId, archive: Archive },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct Archive {
    /// In bytes.
    pub size: u64,
    /// In hexadecimal.
    pub sha256: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkout {
    pub dir: WorkspacePath,
    pub origin: Origin,
    /// The repository's name at the coordinator, whose mirror serves it when `origin` cannot.
    #[serde(default)]
    pub repository: Option<String>,
    /// Check out not the origin's commit, but its merge into another.
    #[serde(default)]
    pub merge: Option<Merge>,
    /// Commits to revert after the merge, in order, each against its first parent. A conflicting hunk keeps the
    /// checked-out text. The result amends the checked-out commit, and has the same hash on every worker.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub revert: Vec<CommitHash>,
}

/// A new commit whose parents are `base` and the origin's commit, even if one contains the other. If they are equal,
/// it has that one parent. The same two commits always give the same hash.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Merge {
    pub base: CommitHash,
    /// A ref that leads to the origin's commit, for a server that hands out none by its hash.
    pub head_ref: Option<String>,
}

impl Merge {
    /// Git configuration with which the coordinator and the workers merge, so that they find the same conflicts.
    /// Forges do not detect directory renames either.
    pub const GIT_CONFIG: [&str; 3] =
        ["core.attributesFile=/dev/null", "core.quotePath=false", "merge.directoryRenames=false"];
    /// Environment variables that make git ignore the host's and the user's configuration.
    pub const GIT_ENV: [(&str, &str); 3] = [
        ("GIT_CONFIG_GLOBAL", "/dev/null"),
        ("GIT_CONFIG_NOSYSTEM", "1"),
        ("GIT_ATTR_NOSYSTEM", "1"),
    ];
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// Fetched through the worker's mirror of `url`. `revision` is a full hash, or else a ref to look up afresh.
    Git { url: String, revision: String, submodules: Submodules },
    /// Somebody's working tree on this host, for `buildwright run`. It is linked, and never changed or cleaned.
    Folder(PathBuf),
}

impl Checkout {
    /// The commit, if the plan pins one.
    pub fn commit(&self) -> Option<CommitHash> {
        match &self.origin {
            Origin::Git { revision, .. } => revision.parse().ok(),
            Origin::Folder(_) => None,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Submodules {
    #[default]
    None,
    Recursive,
}

/// Removes what earlier builds left. It shows as a step only when there is something to remove.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Clean {
    pub when: CleanWhen,
    pub dirs: Vec<WorkspacePath>,
    /// Also remove untracked files from the plan's checkouts.
    pub checkouts: bool,
    /// The checkouts inside `dirs`, for rendering this step as a shell command. A worker never removes a checkout.
    #[serde(default)]
    pub nested_checkouts: Vec<WorkspacePath>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CleanWhen {
    Always,
    /// If the workspace's last build was interrupted or had another recipe, or a checkout now differs from that
    /// build's in a file that matches one of these git pathspec globs.
    Stale {
        globs: Vec<String>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Run {
    /// Only the coordinator reads it. It is absent in plans stored by release 0.1.0, and restored from their recipe.
    #[serde(default)]
    pub kind: StepKind,
    pub command: Command,
    /// Used if `command` is a string.
    #[serde(default)]
    pub shell: Shell,
    /// Created if it is missing.
    pub dir: WorkspacePath,
    pub env: BTreeMap<String, Text>,
    /// Obey Buildbot's `@@@` directives. The worker then also sets the `BUILDBOT_*` variables that say whether the
    /// workspace was cleaned; the plan has the others.
    pub annotated: bool,
    /// Globs of the JUnit XML or lit JSON that the command writes: absolute, or relative to `dir` or the workspace.
    #[serde(default)]
    pub results: Vec<Text>,
    /// The command runs lit. Ask it for JSON through `LIT_OPTS`, and collect that. A worker may ignore this.
    #[serde(default)]
    pub lit_results: bool,
    /// If the command passes, the `NAME=value` lines of its output join the environment of later commands.
    #[serde(default)]
    pub export_env: bool,
    /// Variables that hold one of [`Plan::secrets`]. One whose value is not there is unset.
    #[serde(default)]
    pub secrets: BTreeMap<String, SecretId>,
    /// A worker may ignore this.
    #[serde(default)]
    pub shortcut: Option<Shortcut>,
    /// The tests and targets that a probe asks about. Only diagnosis reads them.
    #[serde(default)]
    pub watched: Vec<String>,
}

/// Does as much of a step's command as a probe needs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shortcut {
    /// Passes if the shortcut can be taken. Its output is dropped.
    pub check: Command,
    pub command: Command,
}
