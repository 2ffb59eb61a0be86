//! Reports as they are rendered and shown. Sending them is in `deliveries`.

use anyhow::{Context, Result};
use domain::name::RepositoryName;
use domain::pull::PullRequestNumber;
use domain::report::{Destination, Message, Report, ReportId, ReportKind, ReportState};
use jiff::Timestamp;
use protocol::CommitHash;

use super::value::{Json, Param, Row};
use super::{Db, Tx};

#[derive(Clone, Copy, Debug, Default)]
pub struct ReportFilter {
    pub kind: Option<ReportKind>,
    pub state: Option<ReportState>,
}

impl ReportFilter {
    pub const COMMENTS: Self = Self { kind: Some(ReportKind::Comment), state: None };
}

impl Db {
    /// Newest first.
    pub async fn reports(
        &mut self,
        filter: ReportFilter,
        before: Option<ReportId>,
        limit: u32,
    ) -> Result<Vec<Report>> {
        let before = before.unwrap_or(ReportId(i64::MAX));
        let mut sql = "SELECT * FROM reports WHERE id < $1".to_owned();
        let mut params: Vec<&dyn Param> = vec![&before, &limit];
        if let Some(kind) = &filter.kind {
            params.push(kind);
            sql += &format!(" AND kind = ${}", params.len());
        }
        if let Some(state) = &filter.state {
            params.push(state);
            sql += &format!(" AND state = ${}", params.len());
        }
        self.all(&format!("{sql} ORDER BY id DESC LIMIT $2"), &params, report).await
    }

    /// The comments that tell of a commit.
    pub async fn reports_on(
        &mut self,
        repository: &RepositoryName,
        commit: &CommitHash,
    ) -> Result<Vec<Report>> {
        let reports = self.all_reports_on(repository, commit).await?;
        Ok(reports.into_iter().filter(|it| it.kind == ReportKind::Comment).collect())
    }

    /// The one from before it was merged, and the first of those from after.
    pub async fn comments_on(
        &mut self,
        repository: &RepositoryName,
        number: PullRequestNumber,
    ) -> Result<Vec<Report>> {
        let sql = "SELECT * FROM reports WHERE destination = $1 AND pull_request = $2 AND kind || '' = 'comment'
                   ORDER BY id + 0 LIMIT 10";
        self.all(sql, &[&Destination::Forge(repository.clone()), &number], report).await
    }

    /// Of the statuses that the commit has, or is about to have.
    pub async fn status_contexts(
        &mut self,
        repository: &RepositoryName,
        commit: &CommitHash,
    ) -> Result<Vec<String>> {
        let reports = self.all_reports_on(repository, commit).await?;
        Ok(reports.into_iter().filter_map(|report| report.context).collect())
    }

    pub async fn postmerge_state(
        &mut self,
        repository: &RepositoryName,
        commit: &CommitHash,
    ) -> Result<Option<ReportState>> {
        let destination = Destination::Forge(repository.clone());
        self.state_at(&destination, &Message::postmerge_address(commit)).await
    }

    /// Whether there is a report that `message` would replace.
    pub async fn has_report(&mut self, message: &Message) -> Result<bool> {
        Ok(self.state_at(&message.destination(), &message.address()).await?.is_some())
    }

    /// Its comments and its statuses.
    pub async fn all_reports_on(
        &mut self,
        repository: &RepositoryName,
        commit: &CommitHash,
    ) -> Result<Vec<Report>> {
        let sql = "SELECT * FROM reports WHERE destination = $1 AND commit_hash = $2 ORDER BY id";
        self.all(sql, &[&Destination::Forge(repository.clone()), commit], report).await
    }

    async fn state_at(&mut self, to: &Destination, address: &str) -> Result<Option<ReportState>> {
        let sql = "SELECT state FROM reports WHERE destination = $1 AND address = $2";
        self.optional(sql, &[to, &address], |row| row.get("state")).await
    }
}

impl Tx {
    /// Stores the message as `due`, or as `local` for the reason given, unless its report already reads so. It keeps
    /// the place in the queue of one that it replaces, so a report that changes often is still sent.
    pub async fn put_report(
        &mut self,
        message: &Message,
        local: Option<&str>,
        now: Timestamp,
    ) -> Result<()> {
        let state = if local.is_some() { ReportState::Local } else { ReportState::Due };
        let conflict = match message.notice() {
            Some(_) => "NOTHING",
            None => {
                "UPDATE SET commit_hash = $5, message = $7, revision = reports.revision + 1, updated_at = $8,
                     state = $9, reason = $10, attempts = 0,
                     due_at = CASE WHEN reports.state = 'due' AND reports.due_at < $8 THEN reports.due_at ELSE $8 END
                 WHERE reports.message <> $7"
            }
        };
        let sql = format!(
            "INSERT INTO reports (destination, address, kind, rank, commit_hash, pull_request, message, updated_at,
                                  state, reason, due_at)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $8)
             ON CONFLICT (destination, address) DO {conflict}"
        );
        let params: [&dyn Param; _] = [
            &message.destination(),
            &message.address(),
            &message.kind(),
            &message.rank(),
            &message.commit().cloned(),
            &message.pull_request(),
            &Json(message),
            &now,
            &state,
            &local,
        ];
        self.execute(&sql, &params).await.map(drop)
    }
}

pub(super) fn message(row: &Row) -> Result<Message> {
    row.json("message")?.context("a report has no message")
}

fn report(row: &Row) -> Result<Report> {
    let message = message(row)?;
    let (status, to) = match &message {
        Message::Status { status, .. } => (Some(status), None),
        Message::Mail { to, .. } => (None, Some(to.clone())),
        _ => (None, None),
    };
    Ok(Report {
        id: row.get("id")?,
        kind: message.kind(),
        destination: message.destination(),
        repository: message.destination().repository().cloned(),
        commit: message.commit().cloned(),
        pull_request: row.optional("pull_request")?,
        context: status.map(|status| status.context.clone()),
        status: status.map(|status| status.state),
        to,
        subject: message.notice().map(|notice| notice.subject.clone()),
        body: message.body().to_owned(),
        state: row.get("state")?,
        reason: row.optional("reason")?,
        updated_at: row.get("updated_at")?,
    })
}
