//! How long history is kept, and what is spared whatever its age.

use std::time::Duration;

use jiff::Timestamp;
use protocol::{BuildId, Outcome};

use crate::build::Build;
use crate::config::Config;
use crate::name::BuilderName;
use crate::pipeline;

const DAY: Duration = Duration::from_hours(24);
/// Trouble on a worker is told only while it is this recent.
const NEWS: Duration = DAY;
const SHORTEST_REST: Duration = Duration::from_millis(100);

/// `server.keep`. What has no limit stays for ever.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Keep {
    pub logs: Limit,
    pub artifacts: Limit,
    pub builds: Option<Duration>,
    pub audit: Option<Duration>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Limit {
    pub age: Option<Duration>,
    /// In bytes, of all files of the kind.
    pub size: Option<u64>,
}

impl Keep {
    /// How long pruning may rest, if any age is set. Nothing outstays its age by more than a tenth.
    pub fn rest(&self) -> Option<Duration> {
        let ages = [self.logs.age, self.artifacts.age, self.builds, self.audit];
        ages.into_iter().flatten().min().map(|age| (age / 10).max(SHORTEST_REST))
    }
}

impl Limit {
    /// No file outlasts its build.
    pub fn within(self, builds: Option<Duration>) -> Self {
        Self { age: self.age.into_iter().chain(builds).min(), ..self }
    }

    /// Files from before this time go, while `stored` bytes of them are kept.
    pub fn horizon(&self, stored: u64, now: Timestamp) -> Option<Timestamp> {
        match self.size {
            Some(size) if stored > size => Some(now),
            _ => horizon(self.age, now),
        }
    }
}

/// What is from before this time has outlived `age`.
pub fn horizon(age: Option<Duration>, now: Timestamp) -> Option<Timestamp> {
    now.checked_sub(age?).ok()
}

/// How long to wait before going over the old rows that were spared once more. The more there are, the more seldom, so
/// that they cost about the same however many they are.
pub fn second_look(spared: u32) -> Duration {
    (Duration::from_mins(1) * (spared / 100)).min(DAY)
}

/// What may still need a finished build.
#[derive(Clone, Copy, Debug, Default)]
pub struct Ties {
    /// Triage or the pipeline has yet to see it, or a probe or a retry of it.
    pub is_unseen: bool,
    /// An incident that is not closed rests on it.
    pub in_incident: bool,
    /// A pull request's current head rests on it.
    pub in_head: bool,
    /// It is its builder's latest result or last pass, at all or on a branch that is watched.
    pub is_landmark: bool,
}

impl Ties {
    /// Whether the build must stay, whatever its age.
    pub fn spare(self) -> bool {
        self.is_unseen || self.in_incident || self.in_head || self.is_landmark
    }
}

/// Whether a build of `other` that is under way may yet need `upstream`'s build of the same commit: it comes after
/// it, or the two have a builder after them that waits for both.
pub fn awaits(config: &Config, other: &BuilderName, upstream: &BuilderName) -> bool {
    let theirs = pipeline::with_downstream(config, other);
    other != upstream
        && pipeline::downstream(config, upstream).any(|next| theirs.contains(&&next.name))
}

/// A pass whose artifacts are pruned is of no use to a builder after it, which has the commit built afresh. The results
/// that it superseded do not come back in its place.
pub fn forget_pruned_passes(builds: &mut Vec<Build>, pruned: &[BuildId]) {
    let passes =
        builds.iter().filter(|it| it.outcome == Some(Outcome::Passed) && pruned.contains(&it.id));
    let passes = Vec::from_iter(passes.map(|pass| (pass.builder.clone(), pass.id)));
    builds.retain(|it| {
        it.outcome.is_none()
            || !passes.iter().any(|(builder, id)| it.builder == *builder && it.id <= *id)
    });
}

/// Whether a worker's trouble at that time is still worth a notice.
pub fn is_news(happened: Timestamp, now: Timestamp) -> bool {
    horizon(Some(NEWS), now).is_none_or(|horizon| happened >= horizon)
}

/// Whether the record of a notice must stay. It is all that keeps it from being sent again. One covers a whole day's trouble.
pub fn may_be_told_again(sent: Timestamp, now: Timestamp) -> bool {
    horizon(Some(NEWS + DAY), now).is_none_or(|horizon| sent >= horizon)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::from_text;

    fn keep(yaml: &str) -> Result<Keep, String> {
        let config = from_text(&format!("server: {{keep: {yaml}}}\nbuilders: {{}}"));
        config.map(|config| config.server.keep).map_err(|invalid| invalid.to_string())
    }

    #[test]
    fn an_age_stands_alone_or_beside_a_size_and_no_file_outlasts_its_build() {
        let keep = keep("{logs: {age: 90d, size: 1 kB}, artifacts: 3Y, builds: {age: 400d}}");
        let Keep { logs, artifacts, builds, audit } = keep.unwrap();
        assert_eq!(logs.within(builds), Limit { age: Some(DAY * 90), size: Some(1000) });
        assert_eq!(artifacts.within(builds), Limit { age: Some(DAY * 400), size: None });
        assert_eq!(audit, None);

        let now = Timestamp::constant(1_800_000_000, 0);
        assert_eq!(logs.horizon(1000, now), Some(now - DAY * 90));
        assert_eq!(logs.horizon(1001, now), Some(now));
        assert_eq!(Limit::default().horizon(u64::MAX, now), None);
    }

    #[test]
    fn a_limit_that_could_delete_more_than_was_meant_is_refused() {
        for (yaml, wanted) in [
            ("{logs: 6M}", "`min` or `months`"),
            ("{builds: 1y 6m}", "`min` or `months`"),
            ("{logs: 90}", "like `90d`"),
            ("{logs: 0d}", "more than zero"),
            ("{logs: 500GB}", "{size: 500GB}"),
            ("{logs: {size: 500}}", "has a unit"),
            ("{logs: {size: 0GB}}", "more than zero"),
            ("{builds: {size: 5GB}}", "size"),
        ] {
            let mistake = keep(yaml).unwrap_err();
            assert!(mistake.contains(wanted), "{yaml}: {mistake}");
        }
    }

    #[test]
    fn a_build_is_awaited_by_those_after_it_and_by_those_that_they_wait_for() {
        let config = from_text(
            "repositories: {r: {url: /r}}
builders:
  a: {steps: [{run: x}]}
  b: {steps: [{run: x}]}
  apart: {steps: [{run: x}]}
  both: {after: [a, b], steps: [{run: x}]}",
        )
        .unwrap();
        let awaits_a = |name: &str| awaits(&config, &name.parse().unwrap(), &"a".parse().unwrap());
        assert_eq!(["both", "b", "a", "apart"].map(awaits_a), [true, true, false, false]);
    }
}
