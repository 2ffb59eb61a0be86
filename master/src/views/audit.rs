//! The audit trail.

use serde::Deserialize;

use super::{AuditEntry, Page, check_limit};
use crate::actions::Operator;
use crate::{Coordinator, Error};

#[derive(Debug, Default, Deserialize, utoipa::IntoParams)]
pub struct AuditQuery {
    #[param(minimum = 1, maximum = 1000)]
    pub limit: Option<u32>,
    pub cursor: Option<i64>,
}

impl Coordinator {
    /// It tells who signs in and names tokens, so it is not for every reader.
    pub async fn audit_trail(
        &self,
        _: &Operator,
        query: AuditQuery,
    ) -> Result<Page<AuditEntry>, Error> {
        let limit = check_limit(query.limit)?;
        let entries = self.store.read().await?.audit_trail(query.cursor, limit + 1).await?;
        Ok(Page::new(entries, limit, |entry| entry.id))
    }
}
