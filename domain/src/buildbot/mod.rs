//! What Buildbot's users rely on: the routes and queries of its Data API, its ids, and its links.

mod excerpt;
pub mod link;
pub mod query;
pub mod route;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};

use protocol::{StepNumber, StepOutcome};

pub use excerpt::Excerpt;

use crate::build::{BuildNumber, Step};
use crate::config::Config;
use crate::name::BuilderName;

/// Our own builders' ids start here, above any that a Buildbot has handed out.
pub const FIRST_OWN_ID: i64 = 1_000_001;
/// The coordinator, as the one master.
pub const MASTER_ID: i64 = 1;
/// A step's id is its build's times this, plus its number.
const STEP_IDS: i64 = 1_000_000;

/// A builder's place on the Buildbot that it came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Claim {
    pub id: i64,
    /// Numbers up to this one are Buildbot's.
    pub last_build: BuildNumber,
}

/// The claims among those `held` that `config` shows to have been mistakes. Such an id keeps neither builds nor numbers.
///
/// It keeps both in a renaming: its holder has left the configuration, and a builder that held none takes it over.
pub fn mistaken<'a>(
    held: &'a HashMap<BuilderName, Claim>,
    config: &Config,
) -> Vec<(&'a BuilderName, i64)> {
    let takers = config.builders.values().filter_map(|it| Some((it.buildbot?.id, &it.name)));
    let takers = HashMap::<_, _>::from_iter(takers);
    let is_mistaken = |&(name, id): &(&BuilderName, i64)| match (
        config.builders.get(name).map(|holder| holder.buildbot),
        takers.get(&id),
    ) {
        (Some(Some(claim)), _) => claim.id != id,
        (Some(None), taker) => taker.is_some(),
        (None, taker) => taker.is_some_and(|taker| held.contains_key(*taker)),
    };
    held.iter().map(|(name, claim)| (name, claim.id)).filter(is_mistaken).collect()
}

/// An id that a builder has, or had. Each builder has one of our own, and may claim one of Buildbot's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Enrolled {
    pub id: i64,
    pub name: BuilderName,
    /// Present if the id is Buildbot's.
    pub last_build: Option<BuildNumber>,
    /// The builder's next build gets it.
    pub is_current: bool,
}

/// What a change says of a commit, beyond what builds need.
#[derive(Clone, Debug)]
pub struct Message {
    pub committer: String,
    pub text: String,
}

/// How an address names a builder, a worker or a step.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Key {
    Number(i64),
    Name(String),
}

impl Key {
    fn new(text: &str) -> Self {
        text.parse().map_or_else(|_| Self::Name(text.to_owned()), Self::Number)
    }

    pub fn builder<'a>(&self, among: &'a [Enrolled]) -> Option<&'a Enrolled> {
        let is_meant = |builder: &&Enrolled| self.names(builder.id, builder.name.as_str());
        among.iter().filter(is_meant).max_by_key(|builder| builder.is_current)
    }

    pub fn names(&self, number: i64, name: &str) -> bool {
        match self {
            Self::Number(wanted) => *wanted == number,
            Self::Name(wanted) => wanted == name,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::FromRepr)]
#[strum(serialize_all = "lowercase")]
#[repr(i64)]
pub enum Results {
    Success,
    Warnings,
    Failure,
    Skipped,
    Exception,
    Retry,
    Cancelled,
}

impl Results {
    /// Absent while it runs.
    pub fn of(step: &Step) -> Option<Self> {
        Some(match step.outcome? {
            StepOutcome::Passed => Self::Success,
            // With `warnOnFailure` the step fails, and it is the build that has warnings.
            StepOutcome::Warnings if step.exit_code.is_some_and(|code| code != 0) => Self::Failure,
            StepOutcome::Warnings => Self::Warnings,
            StepOutcome::Failed => Self::Failure,
            StepOutcome::Skipped => Self::Skipped,
            StepOutcome::Error => Self::Exception,
            StepOutcome::Cancelled => Self::Cancelled,
        })
    }
}

/// Buildbot counts steps from 0.
pub fn step_number(step: StepNumber) -> i64 {
    i64::from(step.0) - 1
}

/// Also the id of its one log.
pub fn step_id(build: i64, step: StepNumber) -> i64 {
    build * STEP_IDS + step_number(step)
}

/// As in Buildbot, no two steps of a build share a name: a repeated one gets `_1`, `_2` and so on.
pub fn step_names(steps: &[Step]) -> Vec<String> {
    let mut taken = HashSet::new();
    let unique = |Step { stage, name, .. }: &Step| {
        let plain = stage.as_ref().map_or_else(|| name.clone(), |stage| format!("{stage}-{name}"));
        let (mut name, mut repeats) = (plain.clone(), 0);
        while !taken.insert(name.clone()) {
            repeats += 1;
            name = format!("{plain}_{repeats}");
        }
        name
    };
    steps.iter().map(unique).collect()
}

/// The parts of a path, decoded. Slashes at either end make no difference.
fn segments(path: &str) -> Vec<String> {
    let decoded = |part| percent_encoding::percent_decode_str(part).decode_utf8_lossy().into();
    path.trim_matches('/').split('/').map(decoded).collect()
}
