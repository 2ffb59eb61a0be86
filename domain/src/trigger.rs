//! Which of a branch's new commits a builder wants, and which builders a pull request's head needs.

use std::collections::HashSet;

use protocol::CommitHash;

use crate::build::Commit;
use crate::config::{Builder, Config, Triggers};
use crate::name::{BuilderName, RepositoryName};
use crate::pull::{Head, Trust};
use crate::{pipeline, schedule};

/// A commit that is new on a branch.
#[derive(Clone, Debug)]
pub struct Change {
    pub commit: Commit,
    /// What the branch held before, and the files that differ from it. Absent at the first sight of a branch.
    pub since: Option<(CommitHash, Vec<String>)>,
}

/// A build that a push calls for.
#[derive(Debug, PartialEq, Eq)]
pub struct Wanted<'a> {
    pub commit: &'a Commit,
    /// The build's changed files are counted from here.
    pub changes_since: Option<&'a CommitHash>,
}

/// `changes` are oldest first, and so are the builds.
pub fn wanted<'a>(builder: &Builder, branch: &str, changes: &'a [Change]) -> Vec<Wanted<'a>> {
    // A builder that comes after others takes its commits from them.
    if !builder.triggers.push.matches(branch) || !builder.after.is_empty() {
        return Vec::new();
    }
    let mut eligible =
        changes.iter().filter(|change| is_eligible(&builder.triggers, change)).map(|change| {
            Wanted {
                commit: &change.commit,
                changes_since: change.since.as_ref().map(|(before, _)| before),
            }
        });
    if builder.batch {
        // The files of those in between need not be matched.
        let (first, last) = (eligible.next(), eligible.next_back());
        let batch = |first: Wanted<'a>| Wanted {
            commit: last.map_or(first.commit, |it| it.commit),
            ..first
        };
        Vec::from_iter(first.map(batch))
    } else {
        eligible.collect()
    }
}

fn is_eligible(triggers: &Triggers, change: &Change) -> bool {
    // Whatever the head touched, later failures need a first result to be compared with.
    change.since.as_ref().is_none_or(|(_, files)| wants_files(triggers, files))
}

/// Whether the builder will come back to the branch, as far as its triggers tell. While the repository's `default`
/// branch is unknown, any may be it.
pub fn follows_branch(
    config: &Config,
    builder: &Builder,
    branch: &str,
    default: Option<&str>,
) -> bool {
    let is_default = default.is_none_or(|default| default == branch);
    let (mut open, mut seen) = (vec![builder], HashSet::new());
    while let Some(builder) = open.pop() {
        let Triggers { push, pull_request, cron, .. } = &builder.triggers;
        let mut crons = cron.iter().map(|cron| cron.branch.as_deref());
        if push.matches(branch) || crons.any(|its| its.map_or(is_default, |its| its == branch)) {
            return true;
        }
        if push.is_empty() {
            if is_default || pull_request.matches(branch) {
                return true;
            }
            open.extend(pipeline::upstream(config, builder).filter(|it| seen.insert(&it.name)));
        }
    }
    false
}

/// Whether a change to these files gets past `paths` and `ignore_paths`.
///
/// A path that ends with `/` is a submodule, in which any file may have changed.
pub fn wants_files(triggers: &Triggers, files: &[String]) -> bool {
    let is_ignored = |path: &str| match path.ends_with('/') {
        true => triggers.ignore_paths.matches_all_under(path),
        false => triggers.ignore_paths.matches(path),
    };
    let mut relevant = files.iter().filter(|path| !is_ignored(path));
    match &triggers.paths {
        Some(paths) => relevant.any(|path| match path.ends_with('/') {
            true => paths.matches_any_under(path),
            false => paths.matches(path),
        }),
        None => files.is_empty() || relevant.next().is_some(),
    }
}

pub fn builders_of<'a>(
    config: &'a Config,
    repository: &RepositoryName,
) -> impl Iterator<Item = &'a Builder> {
    config.builders.values().filter(move |builder| builder.repository.as_ref() == Some(repository))
}

/// Whether every head gets a status, even one that needs no builder.
pub fn tests_pull_requests(config: &Config, repository: &RepositoryName) -> bool {
    builders_of(config, repository).any(|it| !it.triggers.pull_request.is_empty())
}

/// Whether a pull request could lead to a build, if only by `try`.
pub fn watches_pull_requests(config: &Config, repository: &RepositoryName) -> bool {
    tests_pull_requests(config, repository)
        || builders_of(config, repository).any(|builder| has_a_worker(config, builder))
}

/// The builders that a head needs, with all that must pass before them.
#[derive(Debug)]
pub struct ForHead {
    pub now: Vec<BuilderName>,
    /// Until it is no longer a draft.
    pub deferred: Vec<BuilderName>,
}

/// `files` are those of the whole change.
pub fn for_head(config: &Config, head: &Head, files: &[String], is_draft: bool) -> ForHead {
    let (mut wanted, mut held) = (Vec::<&Builder>::new(), Vec::new());
    for builder in pipeline::in_order(config, builders_of(config, &head.repository)) {
        let triggers = &builder.triggers;
        // A builder that never asked for pull requests must not leave them waiting for a worker that refuses them.
        let follows = triggers.is_empty()
            && wanted.iter().any(|upstream| builder.after.contains(&upstream.name))
            && has_a_worker(config, builder);
        if (follows || triggers.pull_request.matches(&head.base_branch))
            && wants_files(triggers, files)
        {
            wanted.push(builder);
            if is_draft && (!triggers.drafts || builder.after.iter().any(|it| held.contains(&it))) {
                held.push(&builder.name);
            }
        }
    }
    let needed = |upstream: &Builder| {
        !upstream.artifacts.is_empty() || !pipeline::ignores(config, upstream, files)
    };
    let ready = wanted.iter().copied().filter(|builder| !held.contains(&&builder.name));
    let now = pipeline::with_upstream(config, ready, needed);
    let mut deferred = pipeline::with_upstream(config, wanted, needed);
    deferred.retain(|name| !now.contains(name));
    ForHead { now, deferred }
}

fn has_a_worker(config: &Config, builder: &Builder) -> bool {
    schedule::takes_pull_requests(config, builder, Trust::Trusted)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{builder, hash};

    fn change(number: u8, files: Option<&[&str]>) -> Change {
        let commit = Commit {
            hash: hash(number),
            author: String::new(),
            author_email: String::new(),
            subject: String::new(),
            committed_at: jiff::Timestamp::UNIX_EPOCH,
        };
        let since = files
            .map(|files| (hash(number - 1), files.iter().map(|&file| file.to_owned()).collect()));
        Change { commit, since }
    }

    #[test]
    fn a_commit_is_built_if_a_file_is_wanted_and_not_ignored() {
        let filtered = "paths: [llvm/**], ignore_paths: ['**/*.md']";
        let ignoring = "ignore_paths: ['**/*.md']";
        let cases: [(&str, Option<&[&str]>, bool); 9] = [
            (filtered, Some(&["llvm/lib/a.cpp"]), true),
            (filtered, Some(&["clang/a.cpp"]), false),
            (filtered, Some(&["llvm/docs/a.md"]), false),
            (filtered, Some(&["llvm/docs/a.md", "clang/a.cpp"]), false),
            (filtered, Some(&[]), false),
            (filtered, None, true),
            (ignoring, Some(&["README.md"]), false),
            (ignoring, Some(&["README.md", "a.c"]), true),
            (ignoring, Some(&[]), true),
        ];
        for (filter, files, expected) in cases {
            let builder = builder(&format!("triggers: {{push: main, {filter}}}"));
            assert_eq!(
                wanted(&builder, "main", &[change(1, files)]).len(),
                usize::from(expected),
                "{filter} {files:?}"
            );
        }
    }

    #[test]
    fn a_head_gets_the_builders_that_want_it_with_what_they_come_after() {
        let config = crate::config::from_text(&format!(
            "
            repositories: {{r: {{url: /r, forge: {{kind: github, repo: a/r, token: {{env: T}}}}}}}}
            workers: {{w: {{token_sha256: {}, pull_requests: all, builders: [follower]}}}}
            builders:
              follower: {{after: slow, steps: [build]}}
              refused: {{after: slow, steps: [build]}}
              publish: {{after: slow, triggers: {{push: main}}, steps: [build]}}
              slow: {{after: [tools, lint], triggers: {{pull_request: main, drafts: false}}, steps: [build]}}
              tools: {{triggers: {{push: main, paths: tools/**}}, artifacts: install, steps: [build]}}
              lint: {{triggers: {{pull_request: '*', paths: '*.py'}}, steps: [build]}}",
            "a".repeat(64)
        ))
        .unwrap();
        let needs = |base: &str, file: &str, is_draft| {
            let head = Head {
                id: crate::pull::HeadId(1),
                repository: "r".parse().unwrap(),
                pull_request: crate::pull::PullRequestNumber(1),
                cause: crate::build::Cause::PullRequest,
                commit: hash(2),
                base_branch: base.to_owned(),
                base_commit: hash(1),
                conflicts: Vec::new(),
                deferred: Vec::new(),
                ended: None,
                outdated_base: None,
            };
            let ForHead { now, deferred } = for_head(&config, &head, &[file.to_owned()], is_draft);
            [now, deferred].map(|mut names| {
                names.sort();
                Vec::from_iter(names.iter().map(BuilderName::as_str)).join(" ")
            })
        };

        assert_eq!(needs("main", "a.py", false), ["follower lint slow tools", ""]);
        assert_eq!(needs("main", "a.c", false), ["follower slow tools", ""]);
        assert_eq!(needs("main", "a.py", true), ["lint", "follower slow tools"]);
        assert_eq!(needs("stable", "a.py", false), ["lint", ""]);
        assert_eq!(needs("stable", "a.c", false), ["", ""]);
    }

    #[test]
    fn a_builder_follows_only_the_branches_that_it_will_come_back_to() {
        let config = crate::config::from_text(
            &"
            repositories: {r: {url: /r, forge: {kind: github, repo: a/r, token: {env: T}}}}
            workers: {w: {token_sha256: HASH, pull_requests: all}}
            builders:
              manual: {steps: [build]}
              pushed: {triggers: {push: stable}, steps: [build]}
              both: {triggers: {push: stable, cron: {at: '0 0 * * *'}}, steps: [build]}
              nightly: {triggers: {cron: {at: '0 0 * * *', branch: stable}}, steps: [build]}
              premerge: {triggers: {pull_request: stable}, steps: [build]}
              second: {after: pushed, steps: [build]}
              third: {after: second, steps: [build]}"
                .replace("HASH", &"a".repeat(64)),
        )
        .unwrap();
        for builder in config.builders.values() {
            let name = builder.name.as_str();
            assert_eq!(
                ["main", "stable", "topic"].map(|it| follows_branch(
                    &config,
                    builder,
                    it,
                    Some("main")
                )),
                [name != "pushed", name != "manual", false],
                "{name}"
            );
        }
    }

    #[test]
    fn a_batch_ends_at_the_newest_eligible_commit() {
        let changes =
            [change(1, Some(&["a.c"])), change(2, Some(&["b.c"])), change(3, Some(&["c.md"]))];
        let triggers = "triggers: {push: 'release/*', paths: '*.c'}";

        let batch = wanted(&builder(triggers), "release/20", &changes);
        assert_eq!(batch, [Wanted { commit: &changes[1].commit, changes_since: Some(&hash(0)) }]);

        let each = wanted(&builder(&format!("{triggers}, batch: false")), "release/20", &changes);
        assert_eq!(
            each.iter().map(|build| &build.commit.hash).collect::<Vec<_>>(),
            [&hash(1), &hash(2)]
        );

        assert_eq!(wanted(&builder(triggers), "main", &changes), []);
    }
}
