//! The part of a page's address after the `?`.

use std::collections::HashMap;
use std::str::FromStr;

use axum::extract::{self, FromRequestParts};
use axum::http::request::Parts;

use super::Problem;

/// Unknown names are ignored, since mail programs and chats add their own to a link.
pub struct Query(HashMap<String, String>);

impl<S: Sync> FromRequestParts<S> for Query {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        Ok(Self(extract::Query::try_from_uri(&parts.uri)?.0))
    }
}

impl Query {
    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// Empty if it is absent.
    pub fn text(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    pub fn number<N: FromStr + PartialOrd + From<u8>>(
        &self,
        name: &str,
    ) -> Result<Option<N>, Problem> {
        let Some(text) = self.0.get(name).filter(|text| !text.is_empty()) else { return Ok(None) };
        match text.trim().parse() {
            Ok(number) if number >= N::from(1) => Ok(Some(number)),
            _ => Err(Problem::bad_query(format!(
                "`{name}` takes a whole number from 1, not `{text}`."
            ))),
        }
    }
}
