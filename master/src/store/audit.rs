//! The audit trail. An entry is written in the transaction of what it tells, and never changes.

use anyhow::Result;
use domain::audit::Deed;
use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

use super::{Db, Tx};

#[derive(Debug, Serialize, ToSchema)]
pub struct AuditEntry {
    pub id: i64,
    pub at: Timestamp,
    #[serde(flatten)]
    pub deed: Deed,
}

impl Db {
    /// Newest first.
    pub async fn audit_trail(
        &mut self,
        before: Option<i64>,
        limit: u32,
    ) -> Result<Vec<AuditEntry>> {
        let sql = "SELECT * FROM audit WHERE id < $1 ORDER BY id DESC LIMIT $2";
        self.all(sql, &[&before.unwrap_or(i64::MAX), &limit], |row| {
            let deed = Deed {
                actor: row.get("actor")?,
                via: row.get("via")?,
                action: row.get("action")?,
                target: row.optional("target")?,
                detail: row.optional("detail")?,
                refusal: row.optional("refusal")?,
            };
            Ok(AuditEntry { id: row.get("id")?, at: row.get("done_at")?, deed })
        })
        .await
    }
}

impl Tx {
    pub async fn audit(&mut self, deed: Deed) -> Result<()> {
        let Deed { actor, via, action, target, detail, refusal } = &deed;
        let sql = "INSERT INTO audit (done_at, actor, via, action, target, detail, refusal)
                   VALUES ($1, $2, $3, $4, $5, $6, $7)";
        let now = Timestamp::now();
        self.execute(sql, &[&now, actor, via, action, target, detail, refusal]).await.map(drop)
    }
}
