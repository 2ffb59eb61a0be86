//! Looks for a later base on which a pull request can be tested, after its own base was found broken.

use anyhow::Result;
use domain::build::State;
use domain::probe::{Conditions, Focus, ProbeRequest, Showing, Trial};
use domain::pull::Head;
use domain::review::{ReviewScope, find_cancel_reason, is_probe_slot_free};
use protocol::CommitHash;

use crate::git::{History, Mirror};
use crate::store::Db;

/// The builder's newest builds of landed commits in which a fix is looked for.
const MAX_CANDIDATE_BUILDS: u32 = 20;

pub enum BaseFix {
    FixedAt(CommitHash),
    NeedsProbe(ProbeRequest),
    Unknown,
}

/// `failure_indexes` name the failures of `result` that the base has too, and that kept the head from being tested.
pub async fn find_base_fix(
    db: &mut Db,
    mirror: &Mirror,
    head: &Head,
    scope: ReviewScope<'_>,
    result: &Trial,
    failure_indexes: &[usize],
) -> Result<BaseFix> {
    let Some(base) = result.build.base_commit.clone() else { return Ok(BaseFix::Unknown) };
    let mut later = db.newest_landed(&result.build, MAX_CANDIDATE_BUILDS).await?;
    let branch = head.base_branch.clone();
    let select_descendants = move |history: &History| {
        let tip = history.tip(&branch).filter(|tip| *tip != base);
        let is_between = |(commit, tip): (&CommitHash, &CommitHash)| {
            history.descends(commit, &base) && history.contains(tip, commit)
        };
        later.retain(|build| build.commit.as_ref().zip(tip.as_ref()).is_some_and(is_between));
        Ok((tip, later))
    };
    let (tip, later) = mirror.read(select_descendants).await?;

    let failures = Vec::from_iter(failure_indexes.iter().map(|&index| &result.failures[index]));
    for build in later.iter().filter(|build| build.state == State::Finished) {
        let run = db.trial(build.id).await?;
        if let Some(commit) = &build.commit
            && failures.iter().all(|found| run.shows(found, result) == Showing::Passed)
        {
            return Ok(BaseFix::FixedAt(commit.clone()));
        }
    }
    // A builder that only tests pull requests would never see the fix by itself.
    let needs_probe = tip.is_some()
        && !scope.builder.triggers.push.matches(&head.base_branch)
        && later.iter().all(|build| build.state == State::Finished && build.commit != tip)
        && scope.builder.probes.is_some()
        && find_cancel_reason(scope, &result.build).is_none()
        && is_probe_slot_free(scope);
    let focus = Focus::on(result, &failures).filter(|_| needs_probe);
    let request = focus.map(|focus| ProbeRequest::new(tip, focus, Conditions::NARROWED));
    Ok(request.map_or(BaseFix::Unknown, BaseFix::NeedsProbe))
}
