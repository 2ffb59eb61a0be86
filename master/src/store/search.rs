//! Looks for text in the latest failures.

use anyhow::Result;
use domain::name::BuilderName;
use jiff::Timestamp;
use protocol::{BuildId, StepNumber};
use serde::Serialize;
use utoipa::ToSchema;

use super::Db;

/// How many of the latest failures, and of the latest flaky passes, are searched.
const SEARCHED: u32 = 5_000;
/// An excerpt is many times as long as a message, and whoever pastes a line of one has a recent log.
const EXCERPTS_SEARCHED: u32 = 2_000;
const MATCHES: &str = r"LIKE LOWER($1) ESCAPE '\'";

/// The newest of the failures that share a signature.
#[derive(Debug, Serialize, ToSchema)]
pub struct FailureHit {
    pub message: String,
    pub subject: Option<String>,
    pub builder: BuilderName,
    pub build: BuildId,
    pub step: StepNumber,
    pub log_line: Option<u64>,
    /// Its place among the build's failures, from 1.
    pub position: u32,
    /// In how many builds it was found.
    pub builds: u32,
    pub seen_at: Timestamp,
}

#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum FailureText {
    Message,
    Excerpt,
}

impl Db {
    /// Newest first, and without probes.
    pub async fn failures_with(
        &mut self,
        column: FailureText,
        text: &str,
        limit: u32,
    ) -> Result<Vec<FailureHit>> {
        let sql = format!(
            "SELECT message, subject, builder, build, step, log_line, total,
                    COALESCE(finished_at, queued_at) AS seen_at,
                    (SELECT COUNT(*) FROM failures AS other WHERE other.build = failures.build
                       AND (other.step, other.id) <= (failures.step, failures.id)) AS place
             FROM (SELECT MAX(id) AS newest, COUNT(DISTINCT build) AS total
                   FROM (SELECT id, build, signature, {column} FROM failures ORDER BY id DESC LIMIT $2) AS latest
                   WHERE LOWER({column}) {MATCHES} AND (SELECT cause FROM builds WHERE builds.id = build) <> 'probe'
                   GROUP BY signature ORDER BY newest DESC LIMIT $3) AS hits
             CROSS JOIN failures CROSS JOIN builds WHERE failures.id = newest AND builds.id = build
             ORDER BY newest DESC"
        );
        let searched = match column {
            FailureText::Message => SEARCHED,
            FailureText::Excerpt => EXCERPTS_SEARCHED,
        };
        self.all(&sql, &[&anywhere(text), &searched, &limit], |row| {
            Ok(FailureHit {
                message: row.get("message")?,
                subject: row.optional("subject")?,
                builder: row.get("builder")?,
                build: row.get("build")?,
                step: row.get("step")?,
                log_line: row.optional("log_line")?,
                position: row.get("place")?,
                builds: row.get("total")?,
                seen_at: row.get("seen_at")?,
            })
        })
        .await
    }

    /// The tests with this in their names that have a history, the last seen first.
    pub async fn tests_with(&mut self, text: &str, limit: u32) -> Result<Vec<String>> {
        let sql = format!(
            "SELECT test FROM (
                 SELECT subject AS test, build
                 FROM (SELECT subject, build, is_test FROM failures ORDER BY id DESC LIMIT $2) AS failed WHERE is_test
                 UNION ALL
                 SELECT test, build FROM (SELECT * FROM flaky_passes ORDER BY build DESC LIMIT $2) AS passed) AS seen
             WHERE LOWER(test) {MATCHES} AND (SELECT cause FROM builds WHERE builds.id = build) <> 'probe'
             GROUP BY test ORDER BY MAX(build) DESC, test LIMIT $3"
        );
        self.all(&sql, &[&anywhere(text), &SEARCHED, &limit], |row| row.get("test")).await
    }
}

/// A pattern for LIKE in which no character of the text is special.
fn anywhere(text: &str) -> String {
    format!("%{}%", text.replace('\\', r"\\").replace('%', r"\%").replace('_', r"\_"))
}
