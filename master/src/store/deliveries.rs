//! The outbox's side of the reports: which is due next, and what came of each try.

use anyhow::Result;
use domain::pull::PullRequestNumber;
use domain::report::{Destination, Message, ReportId, ReportState};
use jiff::Timestamp;

use super::reports::message;
use super::{Db, Tx};
use crate::forge::CommentId;

pub struct DueReport {
    pub id: ReportId,
    pub message: Message,
    pub revision: u32,
    /// Tries that did not settle it.
    pub attempts: u32,
    /// Of those, the ones in which the forge knew of no pull request.
    pub misses: u32,
    pub pull_request: Option<PullRequestNumber>,
    /// As which an earlier revision was sent.
    pub comment: Option<CommentId>,
}

/// Which of a destination's due reports goes next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precedence {
    ByRank,
    /// After a failure, which may be one report's own: that one must not keep the rest waiting.
    LeastTried,
}

/// What came of a try.
#[derive(Debug)]
pub enum Delivery {
    Sent(Option<CommentId>),
    Later { at: Timestamp, reason: String },
    Refused(String),
    Local(String),
}

impl Db {
    pub async fn due_destinations(&mut self) -> Result<Vec<Destination>> {
        let sql = "SELECT DISTINCT destination FROM reports WHERE state = 'due'";
        self.all(sql, &[], |row| row.get("destination")).await
    }

    pub async fn next_due_report(
        &mut self,
        destination: &Destination,
        precedence: Precedence,
        now: Timestamp,
    ) -> Result<Option<DueReport>> {
        let order = match precedence {
            Precedence::ByRank => "rank, due_at, id",
            Precedence::LeastTried => "attempts, rank, due_at, id",
        };
        let sql = format!(
            "SELECT * FROM reports WHERE state = 'due' AND destination = $1 AND due_at <= $2 AND held_until <= $2
             ORDER BY {order} LIMIT 1"
        );
        self.optional(&sql, &[destination, &now], |row| {
            Ok(DueReport {
                id: row.get("id")?,
                message: message(row)?,
                revision: row.get("revision")?,
                attempts: row.get("attempts")?,
                misses: row.get("misses")?,
                pull_request: row.optional("pull_request")?,
                comment: row.optional("comment")?,
            })
        })
        .await
    }

    /// When the first of the destination's due reports may be tried.
    pub async fn next_try(&mut self, destination: &Destination) -> Result<Option<Timestamp>> {
        let sql =
            "SELECT MIN(CASE WHEN held_until > due_at THEN held_until ELSE due_at END) AS next_try
                   FROM reports WHERE state = 'due' AND destination = $1";
        self.one(sql, &[destination], |row| row.optional("next_try")).await
    }

    /// The bodies of the reports that share the comment on a merged pull request.
    pub async fn postmerge_bodies(
        &mut self,
        destination: &Destination,
        number: PullRequestNumber,
    ) -> Result<Vec<String>> {
        let sql =
            "SELECT message FROM reports WHERE destination = $1 AND pull_request = $2 ORDER BY id";
        let messages = self.all(sql, &[destination, &number], message).await?;
        let postmerge = messages.iter().filter(|it| matches!(it, Message::Postmerge { .. }));
        Ok(postmerge.map(|it| it.body().to_owned()).collect())
    }
}

impl Tx {
    /// Notes what the forge said of the report's commit.
    pub async fn record_lookup(
        &mut self,
        report: ReportId,
        found: Option<PullRequestNumber>,
    ) -> Result<()> {
        let sql = "UPDATE reports SET pull_request = $2, misses = misses + $3 WHERE id = $1";
        self.execute(sql, &[&report, &found, &u32::from(found.is_none())]).await.map(drop)
    }

    /// Unless the try that starts now is recorded, there is no other before `until`, even after a restart.
    pub async fn hold_report(&mut self, report: ReportId, until: Timestamp) -> Result<()> {
        let sql = "UPDATE reports SET held_until = $2 WHERE id = $1";
        self.execute(sql, &[&report, &until]).await.map(drop)
    }

    /// A report that was replaced during the try stays due.
    pub async fn record_delivery(&mut self, due: &DueReport, delivery: &Delivery) -> Result<()> {
        let (state, reason, due_at, comment) = match delivery {
            Delivery::Sent(comment) => (ReportState::Sent, None, None, *comment),
            Delivery::Later { at, reason } => (ReportState::Due, Some(&**reason), Some(*at), None),
            Delivery::Refused(reason) => (ReportState::Refused, Some(&**reason), None, None),
            Delivery::Local(reason) => (ReportState::Local, Some(&**reason), None, None),
        };
        let sql =
            "UPDATE reports SET comment = COALESCE($2, comment), held_until = 0 WHERE id = $1";
        self.execute(sql, &[&due.id, &comment]).await?;
        let sql = "UPDATE reports SET state = $3, reason = $4, due_at = COALESCE($5, due_at), attempts = attempts + 1
                   WHERE id = $1 AND revision = $2";
        self.execute(sql, &[&due.id, &due.revision, &state, &reason, &due_at]).await.map(drop)
    }

    /// Ends the wait of the destination's reports that are due later.
    pub async fn hasten_reports(
        &mut self,
        destination: &Destination,
        now: Timestamp,
    ) -> Result<()> {
        let sql = "UPDATE reports SET due_at = $2 WHERE state = 'due' AND destination = $1 AND due_at > $2";
        self.execute(sql, &[destination, &now]).await.map(drop)
    }
}
