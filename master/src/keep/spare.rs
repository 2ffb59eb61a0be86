//! Asks whether an old row may go.

use anyhow::Result;
use domain::build::Build;
use domain::incident::IncidentId;
use domain::{keep, pipeline};
use protocol::BuildId;

use super::Round;
use crate::store::{Aged, Db, Subject};
use crate::upstream::STAND_INS;

impl Round<'_> {
    pub(super) async fn may_go(self, db: &mut Db, subject: Subject, row: &Aged) -> Result<bool> {
        if !db.is_loose(subject, row).await? {
            return Ok(false);
        }
        Ok(!match subject {
            Subject::Files(_) => self.is_in_use(db, BuildId(row.id())).await?,
            Subject::Builds => self.stays(db, BuildId(row.id())).await?,
            Subject::Incidents => self.is_still_shown(db, IncidentId(row.id())).await?,
            Subject::Reports => self.may_be_sent_again(db, row).await?,
            Subject::Heads
            | Subject::PullRequests
            | Subject::Commits
            | Subject::Changes
            | Subject::Facts
            | Subject::Audit => false,
        })
    }

    async fn stays(self, db: &mut Db, id: BuildId) -> Result<bool> {
        let horizon = keep::horizon(self.config.server.keep.builds, self.now);
        let is_old = db.aged_build(id).await?.is_some_and(|build| Some(build.at) < horizon);
        Ok(!is_old || self.is_in_use(db, id).await?)
    }

    async fn is_in_use(self, db: &mut Db, id: BuildId) -> Result<bool> {
        let Some((ties, build)) = db.ties(id).await?.zip(db.build(id).await?) else {
            return Ok(false);
        };
        Ok(ties.spare() || self.is_awaited(db, &build).await?)
    }

    /// Whether a builder after its own may yet ask for its result or its artifacts.
    async fn is_awaited(self, db: &mut Db, build: &Build) -> Result<bool> {
        let Build { id, builder, branch, .. } = build;
        let after = Vec::from_iter(pipeline::downstream(self.config, builder));
        let (Some(repository), Some(commit), false) =
            (&build.repository, &build.commit, after.is_empty())
        else {
            return Ok(false);
        };
        let busy = db.builders_busy_with(commit).await?;
        if busy.iter().any(|other| keep::awaits(self.config, other, builder)) {
            return Ok(true);
        }
        let recent = db.recent_builds(builder, repository, branch.as_deref(), STAND_INS).await?;
        if recent.iter().any(|stand_in| stand_in.id == *id) {
            for next in after {
                if db.is_busy(&next.name).await? {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// While a build that has its failure stays, a retry of that must find the incident, or it would accuse again.
    async fn is_still_shown(self, db: &mut Db, id: IncidentId) -> Result<bool> {
        for build in db.builds_in(id).await? {
            if self.stays(db, build).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn may_be_sent_again(self, db: &mut Db, report: &Aged) -> Result<bool> {
        let message = db.message_of(report).await?;
        let Some(notice) = message.as_ref().and_then(|it| it.notice()) else { return Ok(false) };
        Ok(match notice.incident() {
            Some(id) => db.incident(id).await?.is_some(),
            None => keep::may_be_told_again(report.at, self.now),
        })
    }
}
