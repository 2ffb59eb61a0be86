//! What a diagnosis says. This is also the output of `buildwright diagnose --json`.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Coverage;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Diagnosis {
    pub failures: Vec<Failure>,
    /// Summed over the test runs that printed a summary.
    pub counts: Option<Counts>,
    /// Tests that failed and then passed on their runner's own retry.
    pub flaky: Vec<String>,
    /// Sentences on what was left out or could not be read.
    pub notes: Vec<String>,
    #[serde(skip)]
    pub coverage: Coverage,
}

impl Diagnosis {
    /// Whether `counts` has more failed tests than `failures` has.
    pub fn has_unlisted_failures(&self) -> bool {
        let is_test = |failure: &&Failure| match failure.kind {
            Kind::Test => true,
            Kind::Timeout | Kind::Infra => failure.subject.is_some(),
            Kind::Crash | Kind::Compile | Kind::Link | Kind::Configure | Kind::Script => false,
        };
        let listed_count = self.failures.iter().filter(is_test).count() as u64;
        self.counts.is_some_and(|counts| counts.failed > listed_count)
    }
}

/// One failed test or command, described by its first cause.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Failure {
    pub kind: Kind,
    /// The test's full name, or else the target that could not be built.
    pub subject: Option<String>,
    /// Where the cause says it is.
    pub file: Option<String>,
    pub line: Option<u32>,
    /// Whether `file` is relative to the checkout, so that a forge can show it.
    pub in_checkout: bool,
    /// The cause in one line.
    pub message: String,
    /// The cause in the log's own words: at most 30 lines and 4,000 bytes.
    pub excerpt: String,
    #[serde(flatten)]
    pub signature: Signature,
    /// The normalized text of each cause in this test's or target's output, the signature's first.
    /// Empty if unknown: version 0.1.0 did not store them.
    #[serde(default)]
    pub causes: Vec<String>,
    /// The line of the log that states the cause, from 1 and counting line feeds.
    pub log_line: Option<u64>,
    /// The shortest shell command that shows it again, to be run in the build folder.
    pub reproduce: Option<String>,
}

/// A failure's kind is the first of these that fits.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
    ToSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    /// A time limit was hit, in a test or not.
    Timeout,
    /// The machine's own trouble: disk, memory, network, no GPU, a missing command.
    Infra,
    /// Whatever else fails under a test runner.
    Test,
    /// A compiler or one of its tools died.
    Crash,
    Compile,
    Link,
    /// A CMake error, an unknown target, or an input with no rule.
    Configure,
    /// Any other failed command.
    Script,
}

impl Kind {
    /// The kind of a failed test whose cause has this kind.
    pub(crate) fn within_test(self) -> Self {
        if matches!(self, Self::Timeout | Self::Infra) { self } else { Self::Test }
    }

    /// For a heading, such as "Compile error".
    pub fn title(self) -> &'static str {
        match self {
            Self::Timeout => "Timeout",
            Self::Infra => "Machine trouble",
            Self::Test => "Test failure",
            Self::Crash => "Compiler crash",
            Self::Compile => "Compile error",
            Self::Link => "Link error",
            Self::Configure => "Configuration error",
            Self::Script => "Command failure",
        }
    }
}

/// The same wherever and whenever one cause strikes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
pub struct Signature {
    /// Opens with the version of the algorithm, so that stored ones can be told apart and recomputed.
    #[serde(rename = "signature")]
    pub key: String,
    /// It says little more than "exit code 1", so unrelated causes may share it.
    #[serde(rename = "weak_signature")]
    pub weak: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Counts {
    pub passed: u64,
    pub failed: u64,
    pub skipped: u64,
}

impl Counts {
    pub(crate) fn total(self) -> u64 {
        self.passed.saturating_add(self.failed).saturating_add(self.skipped)
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            passed: self.passed.saturating_add(other.passed),
            failed: self.failed.saturating_add(other.failed),
            skipped: self.skipped.saturating_add(other.skipped),
        }
    }
}
