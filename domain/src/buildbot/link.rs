//! Links to Buildbot's pages, and which server has the build that one means.

use super::{Enrolled, Key, segments};
use crate::build::BuildNumber;

/// `builders/KEY`, which `/builds/NUMBER` and then `/steps/KEY` may follow.
#[derive(Debug, PartialEq, Eq)]
pub struct Link {
    pub builder: Key,
    pub build: Option<BuildNumber>,
    pub step: Option<Key>,
}

impl Link {
    /// Reads what follows the `#`.
    pub fn parse(fragment: &str) -> Option<Self> {
        let parts = segments(fragment.split('?').next()?);
        let (builder, build, step) = match Vec::from_iter(parts.iter().map(String::as_str))[..] {
            ["builders", builder, "builds", build, "steps", step, ..] => {
                (builder, Some(build), Some(Key::new(step)))
            }
            ["builders", builder, "builds", build, ..] => (builder, Some(build), None),
            ["builders", builder, ..] => (builder, None, None),
            _ => return None,
        };
        let build = build.map(str::parse).transpose().ok()?.map(BuildNumber);
        Some(Self { builder: Key::new(builder), build, step })
    }

    /// The builder, if the link cannot mean anything of Buildbot's.
    pub fn ours<'a>(&self, among: &'a [Enrolled], has_old_server: bool) -> Option<&'a Enrolled> {
        let builder = self.builder.builder(among)?;
        let is_ours = match (builder.last_build, &self.builder) {
            (Some(last), _) => builder.is_current && self.build.is_none_or(|build| build > last),
            (None, Key::Number(_)) => true,
            // On trial it shares its name with a builder that Buildbot still numbers.
            (None, Key::Name(_)) => !has_old_server,
        };
        is_ours.then_some(builder)
    }
}
