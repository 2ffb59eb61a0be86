//! HTTP's range requests, for artifacts and logs.

use std::ops::Range;

use axum::http::header::{ACCEPT_RANGES, CONTENT_LENGTH, CONTENT_RANGE, ETAG, IF_RANGE, RANGE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};

use super::Refusal;

/// What a request asks for of a file.
pub struct Portion {
    size: u64,
    tag: String,
    /// Absent for all of it.
    part: Option<Range<u64>>,
}

impl Portion {
    /// `version` differs whenever the file does.
    pub fn asked(request: &HeaderMap, size: u64, version: impl std::fmt::Display) -> Self {
        let tag = format!("\"{version}\"");
        let same_file = request.get(IF_RANGE).is_none_or(|theirs| *theirs == tag);
        let asked = request.get(RANGE).filter(|_| same_file).and_then(|value| value.to_str().ok());
        Self { part: asked.and_then(|asked| byte_range(asked, size)), size, tag }
    }

    /// The answer to a range that lies outside the file.
    pub fn refusal(&self, file: &str) -> Option<Response> {
        self.part.as_ref().filter(|part| part.is_empty())?;
        let sentence = format!("The {file} has {} bytes.", self.size);
        let refusal = Refusal::new(StatusCode::RANGE_NOT_SATISFIABLE, sentence);
        Some(([(CONTENT_RANGE, format!("bytes */{}", self.size))], refusal).into_response())
    }

    pub fn range(&self) -> Range<u64> {
        self.part.clone().unwrap_or(0..self.size)
    }

    /// `content` holds the bytes of [`range`](Self::range).
    pub fn answer(self, content: impl IntoResponse) -> Response {
        let Range { start, end } = self.range();
        let status = if self.part.is_some() { StatusCode::PARTIAL_CONTENT } else { StatusCode::OK };
        let place = |_| [(CONTENT_RANGE, format!("bytes {start}-{}/{}", end - 1, self.size))];
        let headers = [
            (CONTENT_LENGTH, (end - start).to_string()),
            (ACCEPT_RANGES, "bytes".to_owned()),
            (ETAG, self.tag),
        ];
        (status, self.part.map(place), headers, content).into_response()
    }
}

/// The part of `size` bytes that a `Range` header asks for. HTTP lets us ignore one that is not a single range.
fn byte_range(header: &str, size: u64) -> Option<Range<u64>> {
    match header.strip_prefix("bytes=")?.split_once('-')? {
        ("", length) => Some(size.saturating_sub(length.parse().ok()?)..size),
        (first, "") => Some(first.parse().ok()?..size),
        (first, last) => {
            let (first, last): (u64, u64) = (first.parse().ok()?, last.parse().ok()?);
            (first <= last).then(|| first..last.saturating_add(1).min(size))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_is_cut_to_the_file_and_any_other_form_is_ignored() {
        let range = |header| byte_range(header, 10);
        assert_eq!(range("bytes=2-4"), Some(2..5));
        assert_eq!(range("bytes=2-"), Some(2..10));
        assert_eq!(range("bytes=-3"), Some(7..10));
        assert_eq!(range("bytes=-30"), Some(0..10));
        assert_eq!(range("bytes=2-18446744073709551615"), Some(2..10));
        for outside in ["bytes=10-", "bytes=12-14", "bytes=-0"] {
            assert!(range(outside).unwrap().is_empty(), "{outside}");
        }
        for ignored in ["bytes=4-2", "bytes=0-1,3-4", "bytes=-", "lines=1-2", "bytes=a-b", ""] {
            assert_eq!(range(ignored), None, "{ignored}");
        }
    }
}
