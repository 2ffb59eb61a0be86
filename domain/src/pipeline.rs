//! Builders that come `after` others.

use std::cmp::Reverse;
use std::collections::HashSet;

use protocol::Outcome;

use crate::build::{Build, Cause, ended};
use crate::config::{Builder, Config};
use crate::name::BuilderName;
use crate::trigger;

/// What has been built of one commit.
pub struct Record {
    /// By any builder, oldest first.
    pub builds: Vec<Build>,
    /// What the commit itself changed.
    pub files: Vec<String>,
    /// For upstream builders that have artifacts and no build here: the newest build of a commit that differs from this
    /// one only in files that the builder [`ignores`].
    pub stand_ins: Vec<Build>,
}

/// Whether a builder may have a commit. Where upstream builders differ, the last of these holds.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gate {
    Open,
    /// Paths left this commit out for an upstream builder, but its artifacts are not at hand.
    Behind(StandIn),
    /// This builder wants the commit and has no build of it: not yet, or its batch has moved on.
    Missing(BuilderName),
    /// This builder's build of the commit is unfinished.
    Waiting(BuilderName),
    /// A sentence on the build that did not pass.
    Closed(String),
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum StandIn {
    Unfinished(BuilderName),
    None(BuilderName),
}

impl Record {
    pub fn gate(&self, config: &Config, builder: &Builder) -> Gate {
        upstream(config, builder)
            .map(|upstream| self.gate_of(config, upstream))
            .max()
            .unwrap_or(Gate::Open)
    }

    /// The gate of a build that [`brings_its_upstream`].
    pub fn own_gate(&self, config: &Config, builder: &Builder, build: &Build) -> Gate {
        let needed = upstream(config, builder).filter(|upstream| self.needs(build, upstream));
        let gate = |upstream: &Builder| {
            self.gate_by_builds(&upstream.name).unwrap_or(Gate::Missing(upstream.name.clone()))
        };
        needed.map(gate).max().unwrap_or(Gate::Open)
    }

    /// Whether a build that was asked for by itself must wait for this builder.
    pub fn needs(&self, build: &Build, upstream: &Builder) -> bool {
        let has_artifacts = !upstream.artifacts.is_empty();
        match (build.cause, build.head) {
            (Cause::Probe, _) => has_artifacts,
            // Its head would have a build of that builder, had paths not left it out.
            (_, Some(_)) => has_artifacts || self.latest(&upstream.name).is_some(),
            (_, None) => true,
        }
    }

    /// The build whose artifacts are this builder's for the commit.
    pub fn passed(&self, builder: &BuilderName) -> Option<&Build> {
        let mut builds = self.stand_ins.iter().chain(&self.builds);
        builds.rfind(|build| build.builder == *builder && build.outcome == Some(Outcome::Passed))
    }

    pub fn latest(&self, builder: &BuilderName) -> Option<&Build> {
        self.builds.iter().rfind(|build| build.builder == *builder)
    }

    /// Whether `builder` already has the build that the end of `upstream` calls for.
    pub fn is_answered(&self, builder: &BuilderName, upstream: &Build, gate: &Gate) -> bool {
        let is_ours = |build: &&Build| {
            (&build.builder, &build.branch, &build.tag)
                == (builder, &upstream.branch, &upstream.tag)
        };
        self.builds.iter().filter(is_ours).any(|build| match build.outcome {
            Some(Outcome::Skipped) => matches!(gate, Gate::Closed(_)),
            Some(_) => build.finished_at >= upstream.finished_at,
            None => true,
        })
    }

    /// Absent if the builder has no build here.
    fn gate_by_builds(&self, name: &BuilderName) -> Option<Gate> {
        if self.passed(name).is_some() {
            return Some(Gate::Open);
        }
        Some(closed(self.latest(name)?).unwrap_or(Gate::Waiting(name.clone())))
    }

    fn gate_of(&self, config: &Config, upstream: &Builder) -> Gate {
        let name = upstream.name.clone();
        if let Some(gate) = self.gate_by_builds(&name) {
            gate
        } else if !is_left_out(config, upstream, &self.files, &self.builds) {
            Gate::Missing(name)
        } else if upstream.artifacts.is_empty() {
            Gate::Open
        } else if let Some(build) = self.stand_ins.iter().find(|build| build.builder == name) {
            closed(build).unwrap_or(Gate::Behind(StandIn::Unfinished(name)))
        } else {
            Gate::Behind(StandIn::None(name))
        }
    }
}

fn closed(build: &Build) -> Option<Gate> {
    let (Build { builder, number, .. }, outcome) = (build, ended(build.outcome?));
    Some(Gate::Closed(format!("It comes after {builder} #{number}, which {outcome}.")))
}

/// A head's builds and probes are queued with all that they come after, and their end queues nothing further.
pub fn brings_its_upstream(build: &Build) -> bool {
    build.head.is_some() || build.cause == Cause::Probe
}

/// Whether `ours` may wait for `theirs`, a whole build of the same commit, and take its artifacts.
pub fn serves(theirs: &Build, ours: &Build) -> bool {
    let is_for_us = if ours.cause == Cause::Probe {
        // That another's build was no longer wanted tells nothing about ours.
        theirs.outcome != Some(Outcome::Cancelled) || theirs.probe_of == ours.probe_of
    } else {
        theirs.cause != Cause::Probe && theirs.head == ours.head
    };
    // What was built beside strangers' code must not run beside secrets.
    let is_safe = theirs.trust >= ours.trust || !ours.trust.is_trusted();
    is_for_us && is_safe && theirs.base_commit == ours.base_commit
}

/// Whether paths keep a change to these files from this builder, or from all that it comes after.
pub fn ignores(config: &Config, builder: &Builder, files: &[String]) -> bool {
    is_left_out(config, builder, files, &[])
}

/// A builder that has one of `builds` was not left out, whatever its paths say.
fn is_left_out(config: &Config, builder: &Builder, files: &[String], builds: &[Build]) -> bool {
    let (mut open, mut seen) = (vec![builder], HashSet::new());
    while let Some(next) = open.pop() {
        let wants = trigger::wants_files(&next.triggers, files);
        if builds.iter().any(|build| build.builder == next.name) || (wants && next.after.is_empty())
        {
            return false;
        }
        open.extend(upstream(config, next).filter(|earlier| wants && seen.insert(&earlier.name)));
    }
    true
}

pub fn upstream<'a>(config: &'a Config, builder: &'a Builder) -> impl Iterator<Item = &'a Builder> {
    builder.after.iter().filter_map(|name| config.builders.get(name))
}

/// The builders that come right after this one.
pub fn downstream<'a>(
    config: &'a Config,
    name: &'a BuilderName,
) -> impl Iterator<Item = &'a Builder> {
    config.builders.values().filter(move |builder| builder.after.contains(name))
}

/// This builder, and all that come after it at any remove.
pub fn with_downstream<'a>(config: &'a Config, name: &'a BuilderName) -> Vec<&'a BuilderName> {
    let mut found = indexmap::IndexSet::from([name]);
    let mut next = 0;
    while let Some(&name) = found.get_index(next) {
        found.extend(downstream(config, name).map(|builder| &builder.name));
        next += 1;
    }
    found.into_iter().collect()
}

/// These builders, and at any remove those that they come after and that are `needed`.
pub fn with_upstream<'a>(
    config: &'a Config,
    builders: impl IntoIterator<Item = &'a Builder>,
    needed: impl Fn(&Builder) -> bool,
) -> Vec<BuilderName> {
    let (mut open, mut found) = (Vec::from_iter(builders), indexmap::IndexSet::new());
    while let Some(builder) = open.pop() {
        if found.insert(&builder.name) {
            open.extend(upstream(config, builder).filter(|upstream| needed(upstream)));
        }
    }
    found.into_iter().cloned().collect()
}

/// Puts each builder after all that it comes after.
pub fn in_order<'a>(
    config: &'a Config,
    builders: impl IntoIterator<Item = &'a Builder>,
) -> Vec<&'a Builder> {
    let mut builders = Vec::from_iter(builders);
    builders.sort_by_cached_key(|builder| Reverse(with_downstream(config, &builder.name).len()));
    builders
}

/// Whether a builder takes up what its upstream built. With no trigger of its own it takes everything.
pub fn follows(builder: &Builder, upstream: &Build, files: Option<&[String]>) -> bool {
    let triggers = &builder.triggers;
    let on_branch = upstream.branch.as_ref().is_some_and(|branch| triggers.push.matches(branch));
    (on_branch || triggers.is_empty())
        && files.is_none_or(|files| trigger::wants_files(triggers, files))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::from_text;
    use crate::pull::{HeadId, Trust};
    use crate::testing::{build, hash};

    const CONFIG: &str = "
        repositories: {r: {url: /r}}
        builders:
          runtime: {triggers: {push: main, paths: runtime/**}, steps: [build], artifacts: install}
          compiler: {triggers: {push: main, paths: compiler/**}, steps: [build]}
          package: {after: compiler, steps: [build]}
          test: {after: [runtime, package], steps: [build]}";

    type Builds<'a> = &'a [(&'a str, Option<Outcome>)];

    fn gate(files: &[&str], builds: Builds<'_>, stand_ins: Builds<'_>) -> Gate {
        let config = from_text(CONFIG).unwrap();
        let [builds, stand_ins] = [builds, stand_ins]
            .map(|list| list.iter().map(|&(name, outcome)| build(name, outcome)).collect());
        let files = files.iter().map(|&file| file.to_owned()).collect();
        Record { builds, files, stand_ins }.gate(&config, &config.builders["test"])
    }

    const PASSED: Option<Outcome> = Some(Outcome::Passed);
    const FAILED: Option<Outcome> = Some(Outcome::Failed);

    #[test]
    fn every_upstream_must_pass_unless_paths_left_it_out() {
        let (both, name) = (["runtime/a", "compiler/a"], |name: &str| name.parse().unwrap());

        assert_eq!(gate(&["runtime/a"], &[("runtime", PASSED)], &[]), Gate::Open);
        assert_eq!(
            gate(&["runtime/a"], &[("runtime", PASSED), ("compiler", None)], &[]),
            Gate::Missing(name("package"))
        );
        assert_eq!(gate(&both, &[("runtime", PASSED), ("package", PASSED)], &[]), Gate::Open);
        assert_eq!(
            gate(&both, &[("runtime", FAILED), ("runtime", None)], &[]),
            Gate::Waiting(name("runtime"))
        );
        let closed = Gate::Closed("It comes after package #1, which failed.".into());
        assert_eq!(gate(&both, &[("runtime", None), ("package", FAILED)], &[]), closed);
    }

    #[test]
    fn an_upstream_that_was_left_out_still_owes_artifacts_of_the_same_source() {
        let gate = |stand_ins| gate(&["compiler/a"], &[("package", PASSED)], stand_ins);
        let runtime = || "runtime".parse().unwrap();

        assert_eq!(gate(&[("runtime", PASSED)]), Gate::Open);
        assert_eq!(gate(&[("runtime", None)]), Gate::Behind(StandIn::Unfinished(runtime())));
        assert_eq!(gate(&[]), Gate::Behind(StandIn::None(runtime())));
        assert_eq!(
            gate(&[("runtime", FAILED)]),
            Gate::Closed("It comes after runtime #1, which failed.".into())
        );
    }

    #[test]
    fn a_build_counts_only_on_builds_of_its_own_source_and_trust() {
        let landed = build("runtime", PASSED);
        let manual = Build { trust: Trust::Untrusted, ..landed.clone() };
        let of_head = |head, base| Build {
            head: Some(HeadId(head)),
            base_commit: Some(hash(base)),
            cause: Cause::PullRequest,
            ..manual.clone()
        };
        let probe = |build: &Build| Build {
            cause: Cause::Probe,
            probe_of: Some(build.id),
            ..build.clone()
        };
        let cancelled = build("runtime", Some(Outcome::Cancelled));
        let with = |trust| Build { trust, ..of_head(1, 7) };
        let cases = [
            (&landed, &manual, true),
            (&manual, &landed, false),
            (&probe(&landed), &landed, false),
            (&landed, &probe(&landed), true),
            (&probe(&landed), &probe(&landed), true),
            (&cancelled, &probe(&landed), false),
            (&landed, &of_head(1, 7), false),
            (&of_head(1, 7), &manual, false),
            (&of_head(1, 7), &of_head(2, 7), false),
            (&of_head(1, 7), &of_head(1, 8), false),
            (&of_head(1, 7), &probe(&of_head(1, 7)), true),
            (&of_head(1, 7), &with(Trust::Approved), true),
            (&of_head(1, 7), &with(Trust::Trusted), false),
        ];
        for (case, (theirs, ours, expected)) in cases.into_iter().enumerate() {
            assert_eq!(serves(theirs, ours), expected, "case {case}");
        }
    }

    #[test]
    fn a_probe_waits_only_for_artifacts_and_a_head_for_what_it_queued() {
        let config = from_text(CONFIG).unwrap();
        let probe = Build { cause: Cause::Probe, ..build("test", None) };
        let of_head = Build { head: Some(HeadId(1)), ..build("test", None) };
        let gate = |ours: &Build, builds: Builds<'_>| {
            let builds = builds.iter().map(|&(name, outcome)| build(name, outcome)).collect();
            let record = Record { builds, files: Vec::new(), stand_ins: Vec::new() };
            record.own_gate(&config, &config.builders["test"], ours)
        };
        let both = [("runtime", PASSED), ("package", None)];

        assert_eq!(gate(&probe, &both), Gate::Open);
        assert_eq!(gate(&of_head, &both), Gate::Waiting("package".parse().unwrap()));
        assert_eq!(gate(&of_head, &both[..1]), Gate::Open);
        assert_eq!(gate(&probe, &[]), Gate::Missing("runtime".parse().unwrap()));
    }

    #[test]
    fn a_pipeline_is_all_that_comes_after_at_any_remove() {
        let (config, compiler) = (from_text(CONFIG).unwrap(), "compiler".parse().unwrap());
        assert_eq!(
            Vec::from_iter(
                with_downstream(&config, &compiler).into_iter().map(BuilderName::as_str)
            ),
            ["compiler", "package", "test"]
        );
    }
}
