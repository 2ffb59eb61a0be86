//! A list as one parameter, so that a statement has the same text, and one plan, however long the list is.

use super::Db;
use super::sql::Connection;

#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "UPPERCASE")]
pub(super) enum Items {
    BigInt,
    Text,
}

impl Db {
    /// Follows a column, and holds if its value is in the JSON array that is the parameter at `place`.
    pub(super) fn among(&self, place: u32, items: Items) -> String {
        match self.0 {
            Connection::Sqlite(_) | Connection::SqliteTx(_) => {
                format!("IN (SELECT value FROM json_each(${place}))")
            }
            Connection::Postgres(..) | Connection::PostgresTx(_) => format!(
                "= ANY(ARRAY(SELECT CAST(value AS {items}) FROM json_array_elements_text(CAST(${place} AS JSON))))"
            ),
        }
    }

    /// The same for texts that no index looks up. PostgreSQL then hashes the list, and does not go along it for each row.
    pub(super) fn sifted_by(&self, place: u32) -> String {
        match self.is_sqlite() {
            true => self.among(place, Items::Text),
            false => {
                format!("IN (SELECT value FROM json_array_elements_text(CAST(${place} AS JSON)))")
            }
        }
    }
}
