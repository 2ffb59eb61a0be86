//! The commits that the demo lands. It only pushes them and watches: the coordinator does the rest.

use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use domain::build::{Cause, Verdict};
use domain::pull::PullRequestNumber;
use master::Coordinator;
use master::actions::{Admin, Proposal};
use master::views::{BuildQuery, BuildView, ReportFilter};
use protocol::{BuildId, CommitHash, Outcome};

use super::project::{Change, Project};

const MULTISTAGE: &str = "ppc64le-multistage";
const OFFLOAD: &str = "offload-amdgpu";

/// Far more than a scene takes, even on a busy machine.
const PATIENCE: Duration = Duration::from_secs(180);
const GLANCE: Duration = Duration::from_millis(50);

struct Scene {
    caption: &'static str,
    /// They are pushed together. The one with a patch is the one that gets a comment.
    commits: &'static [(&'static str, Change)],
    is_pull_request: bool,
    /// The builders whose triggers want the last commit, and how each ends.
    expected: &'static [(&'static str, Outcome)],
}

const SCENES: [Scene; 4] = [
    Scene {
        caption: "A good commit.",
        commits: &[("Add the driver and the offload runtime", Change::Note)],
        is_pull_request: false,
        expected: &[(OFFLOAD, Outcome::Passed), (MULTISTAGE, Outcome::Passed)],
    },
    Scene {
        caption: "A warning that only stage 2 sees, where it is an error.",
        commits: &[(
            "[driver] Print the command if MINICC_VERBOSE is set",
            Change::Patch(include_str!("commits/verbose.patch")),
        )],
        is_pull_request: false,
        expected: &[(OFFLOAD, Outcome::Passed), (MULTISTAGE, Outcome::Failed)],
    },
    Scene {
        caption: "A batch of six commits. One breaks a lit test which only the GPU builder runs.",
        commits: &[
            ("[offload] Say what a lane is", Change::Note),
            ("[offload] Say what a block is", Change::Note),
            ("[offload] Say how a kernel is launched", Change::Note),
            (
                "[offload] Simplify the count of blocks",
                Change::Patch(include_str!("commits/blocks.patch")),
            ),
            ("[offload] Say how the sum is checked", Change::Note),
            ("[offload] Say how to run the tests", Change::Note),
        ],
        is_pull_request: false,
        expected: &[(OFFLOAD, Outcome::Failed)],
    },
    Scene {
        caption: "A pull request that breaks one test, while main still fails another.",
        commits: &[(
            "[driver] Drop -Wextra",
            Change::Patch(include_str!("commits/warnings.patch")),
        )],
        is_pull_request: true,
        expected: &[(OFFLOAD, Outcome::Failed)],
    },
];

/// Gives the last commit that broke `main`.
pub async fn tell(project: &Project, coordinator: &Coordinator) -> Result<CommitHash> {
    let mut last_culprit = None;
    for (number, scene) in (1..).zip(&SCENES) {
        eprintln!("\n[{number}/{}] {}", SCENES.len(), scene.caption);
        let played = tokio::time::timeout(PATIENCE, scene.play(project, coordinator)).await;
        let culprit =
            played.with_context(|| format!("scene {number} got no result in {PATIENCE:?}"))??;
        last_culprit = culprit.filter(|_| !scene.is_pull_request).or(last_culprit);
    }
    last_culprit.context("nothing broke")
}

impl Scene {
    async fn play(
        &self,
        project: &Project,
        coordinator: &Coordinator,
    ) -> Result<Option<CommitHash>> {
        let (head, culprit) = self.push(project, coordinator).await?;
        for &(builder, expected) in self.expected {
            let (outcome, BuildView { build, first_failure, .. }) =
                until(async || finished(coordinator, builder, &head).await).await?;
            eprintln!("      {outcome} {builder}: {}builds/{}", coordinator.url(), build.id);
            let cause = first_failure
                .or(build.reason)
                .map(|cause| format!(": {cause}"))
                .unwrap_or_default();
            ensure!(
                outcome == expected,
                "{builder} should have {expected}, but its outcome is `{outcome}`{cause}"
            );
            until(async || judged(coordinator, build.id).await).await?;
        }
        if let Some(culprit) = &culprit {
            let comment = until(async || comment(coordinator, culprit).await).await?;
            if self.commits.len() > 1 {
                eprintln!(
                    "      Probes of that one test have found the culprit, {}.",
                    culprit.short()
                );
            }
            eprintln!("      With a forge, its pull request would get this comment:\n");
            writeln!(std::io::stdout(), "{comment}").context("cannot print the comment")?;
        }
        Ok(culprit)
    }

    /// Gives the last commit, and the one with a patch.
    async fn push(
        &self,
        project: &Project,
        coordinator: &Coordinator,
    ) -> Result<(CommitHash, Option<CommitHash>)> {
        let (mut last, mut culprit) = (None, None);
        for &(subject, change) in self.commits {
            let commit = project.commit(subject, change).await?;
            eprintln!("      {} {subject}", commit.short());
            if matches!(change, Change::Patch(_)) {
                culprit = Some(commit.clone());
            }
            last = Some(commit);
        }
        if self.is_pull_request {
            let (repository, branch, base_branch) = ("mini".parse()?, "drop-wextra", "main");
            project.push_aside(branch).await?;
            let proposal =
                Proposal { repository, number: PullRequestNumber(1), branch, base_branch };
            coordinator.propose(&Admin::of_the_host(), proposal).await?;
        } else {
            project.push().await?;
        }
        Ok((last.context("a scene has no commit")?, culprit))
    }
}

async fn until<T>(look: impl AsyncFn() -> Result<Option<T>>) -> Result<T> {
    loop {
        if let Some(found) = look().await? {
            return Ok(found);
        }
        tokio::time::sleep(GLANCE).await;
    }
}

async fn finished(
    coordinator: &Coordinator,
    builder: &str,
    commit: &CommitHash,
) -> Result<Option<(Outcome, BuildView)>> {
    let query = BuildQuery {
        builder: builder.to_owned(),
        commit: commit.to_string(),
        ..BuildQuery::default()
    };
    let mut builds = coordinator.builds(query).await?.items.into_iter();
    Ok(builds
        .find(|view| view.build.cause != Cause::Probe)
        .and_then(|view| Some((view.build.outcome?, view))))
}

async fn judged(coordinator: &Coordinator, build: BuildId) -> Result<Option<()>> {
    let failures = coordinator.build(build).await?.failures;
    Ok(failures.iter().all(|view| view.found.verdict != Verdict::Pending).then_some(()))
}

async fn comment(coordinator: &Coordinator, commit: &CommitHash) -> Result<Option<String>> {
    let mut reports =
        coordinator.reports(ReportFilter::COMMENTS, None, None).await?.items.into_iter();
    Ok(reports
        .find(|view| view.report.commit.as_ref() == Some(commit))
        .map(|view| view.report.body))
}
