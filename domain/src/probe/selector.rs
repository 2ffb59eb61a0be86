//! What a failure is about, and how its runner is told to run nothing else.

use diagnose::{Failure, Kind};
use serde::{Deserialize, Serialize};

use crate::plan::{escape_regex, gtest_case};

/// How a test is picked out through the environment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Selector {
    /// By its name.
    Lit,
    /// A GoogleTest program under lit, whose filter sees only shards. Without a case, a whole shard failed.
    Shards { program: String, case: Option<String> },
    /// A case of a GoogleTest program that runs on its own.
    GoogleTest,
}

impl Selector {
    /// Absent unless the runner is certain, and takes a filter from its environment.
    pub fn of(failure: &Failure) -> Option<Self> {
        // JUnit mangles names, and diagnosis shortens endless ones.
        let is_exact = |name: &&str| failure.log_line.is_some() && !name.contains(" … ");
        let name = test_name(failure).filter(is_exact)?;
        let command = failure.reproduce.as_deref().unwrap_or_default();
        if command.starts_with("ctest ") {
            return None;
        }
        if !name.contains(" :: ") {
            let is_announced = ["[  FAILED  ] ", "[ RUN      ] "]
                .iter()
                .any(|tag| failure.excerpt.contains(&format!("{tag}{name}")));
            return (is_announced && is_case(name)).then_some(Self::GoogleTest);
        }
        if let Some(program) = shard_of(name) {
            return Some(Self::Shards { program: program.to_owned(), case: None });
        }
        Some(match gtest_case(name, command).filter(|(_, case)| is_case(case)) {
            Some((program, case)) => {
                Self::Shards { program: program.to_owned(), case: Some(case.to_owned()) }
            }
            None => Self::Lit,
        })
    }

    /// The alternatives that lit's filter needs for the test of this name.
    pub fn lit_patterns(&self, name: &str) -> Vec<String> {
        let shards = |program: &str| format!(r"{}/\d+/\d+", escape_regex(program));
        match self {
            Self::GoogleTest => Vec::new(),
            Self::Shards { program, .. } => vec![shards(program)],
            Self::Lit if name.rsplit('/').next().is_some_and(|file| file.contains('.')) => {
                vec![escape_regex(name)]
            }
            // Without `-v`, nothing tells a GoogleTest case, whose own name has two to four parts.
            Self::Lit => {
                let programs = name.rmatch_indices('/').skip(1).take(3);
                let programs = programs.map(|(end, _)| shards(&name[..end]));
                [escape_regex(name)].into_iter().chain(programs).collect()
            }
        }
    }

    /// What `GTEST_FILTER` needs for the test of this name, if it is one GoogleTest case.
    pub fn case<'a>(&'a self, name: &'a str) -> Option<&'a str> {
        match self {
            Self::Lit => None,
            Self::Shards { case, .. } => case.as_deref(),
            Self::GoogleTest => Some(name),
        }
    }
}

/// The test that failed, if the failure names one.
pub fn test_name(failure: &Failure) -> Option<&str> {
    let is_test = match failure.kind {
        Kind::Test => true,
        // These strike tests and targets alike.
        Kind::Timeout | Kind::Infra => !failure
            .reproduce
            .as_deref()
            .is_some_and(|command| command.starts_with("ninja ") || command.starts_with("make ")),
        Kind::Crash | Kind::Compile | Kind::Link | Kind::Configure | Kind::Script => false,
    };
    failure.subject.as_deref().filter(|_| is_test)
}

/// Whether a compiler or a linker failed.
pub fn is_build_error(failure: &Failure) -> bool {
    matches!(failure.kind, Kind::Compile | Kind::Link | Kind::Crash)
}

/// The file that the step's own ninja failed to make. A build inside a build has another command.
pub fn ninja_target(failure: &Failure) -> Option<&str> {
    let target = failure.subject.as_deref().filter(|_| is_build_error(failure))?;
    let command = shlex::split(failure.reproduce.as_deref()?)?;
    (command == ["ninja", target] && !target.starts_with('-')).then_some(target)
}

/// The program, for lit's `Suite :: dir/Program/3/16`.
pub fn shard_of(name: &str) -> Option<&str> {
    let mut parts = name.rsplitn(3, '/');
    let is_numbered = parts.by_ref().take(2).all(|part| part.parse::<u32>().is_ok());
    parts.next().filter(|program| is_numbered && program.contains(" :: "))
}

/// It holds none of the characters that mean something in `GTEST_FILTER`.
fn is_case(name: &str) -> bool {
    name.contains('.') && name.chars().all(|next| next.is_alphanumeric() || "_./".contains(next))
}
