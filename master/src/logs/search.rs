//! Finds the lines of a log that hold some text.

use std::io;
use std::ops::Range;
use std::sync::LazyLock;
use std::time::Instant;

use memchr::{memchr, memchr_iter, memrchr};
use regex::bytes::{Regex, RegexBuilder};

/// Lines listed. The rest are counted.
const LISTED: usize = 100;
/// Bytes of a line that are shown on either side of its match.
const AROUND: usize = 200;
/// Bytes of one line that are held. A longer one is searched in pieces, which overlap by more than any match.
const PIECE: usize = 1 << 20;
const OVERLAP: usize = 16 << 10;

/// A terminal's colours and cursor movements, which a reader does not see.
static ESCAPES: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\x1b\[[0-?]*[ -/]*[@-~]").expect("the pattern is valid"));

/// Text to look for as it stands, in either case.
#[derive(Clone, Debug)]
pub struct Needle(Regex);

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Matches {
    /// The first of them.
    pub listed: Vec<Match>,
    /// Of all the lines that were searched.
    pub count: u64,
    /// The last line that was searched, if time ran out before the log did.
    pub stopped_after: Option<u64>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Match {
    pub line: u64,
    /// The line, or the part of a long one that matches.
    pub text: String,
}

impl Needle {
    /// In characters.
    pub const LONGEST: usize = 500;

    /// Absent unless `text` is one line, neither empty nor too long.
    pub fn new(text: &str) -> Option<Self> {
        if text.is_empty() || text.contains('\n') || text.chars().count() > Self::LONGEST {
            return None;
        }
        RegexBuilder::new(&regex::escape(text)).case_insensitive(true).build().ok().map(Self)
    }

    pub fn find_in<'a>(&'a self, text: &'a str) -> impl Iterator<Item = Range<usize>> + 'a {
        self.0.find_iter(text.as_bytes()).map(|found| found.range())
    }

    /// Searches the lines after `after`. The first of `chunks` starts in the line `first_line`.
    pub fn search(
        &self,
        chunks: impl Iterator<Item = io::Result<Vec<u8>>>,
        first_line: u64,
        after: u64,
        deadline: Instant,
    ) -> io::Result<Matches> {
        let mut scan = Scan { line: first_line, counted_to: after, found: Matches::default() };
        let (mut chunks, mut held) = (chunks.peekable(), Vec::new());
        while let Some(chunk) = chunks.next().transpose()? {
            let whole = memrchr(b'\n', &chunk).map_or(0, |feed| held.len() + feed + 1);
            held.extend_from_slice(&chunk);
            scan.search(self, &held[..whole]);
            held.drain(..whole);
            if held.len() > PIECE {
                scan.search(self, &held);
                held.drain(..held.len() - OVERLAP);
            }
            if Instant::now() >= deadline && chunks.peek().is_some() {
                let stopped_after = Some((scan.line - 1).max(scan.counted_to));
                return Ok(Matches { stopped_after, ..scan.found });
            }
        }
        scan.search(self, &held);
        Ok(scan.found)
    }
}

struct Scan {
    /// The one in which the next bytes start.
    line: u64,
    /// No line up to this one is counted again.
    counted_to: u64,
    found: Matches,
}

impl Scan {
    fn search(&mut self, needle: &Needle, bytes: &[u8]) {
        let text = ESCAPES.replace_all(bytes, b"".as_slice());
        let feeds = |bytes: &[u8]| memchr_iter(b'\n', bytes).count() as u64;
        let mut rest = &text[..];
        while let Some(found) = needle.0.find(rest) {
            let (before, after) = (&rest[..found.start()], &rest[found.end()..]);
            let end = found.end() + memchr(b'\n', after).unwrap_or(after.len());
            self.line += feeds(before);
            if self.line > self.counted_to {
                (self.counted_to, self.found.count) = (self.line, self.found.count + 1);
                if self.found.listed.len() < LISTED {
                    let start = memrchr(b'\n', before).map_or(0, |feed| feed + 1);
                    let text = excerpt(rest, start..end, found.range());
                    self.found.listed.push(Match { line: self.line, text });
                }
            }
            rest = &rest[end..];
        }
        self.line += feeds(rest);
    }
}

fn excerpt(bytes: &[u8], line: Range<usize>, found: Range<usize>) -> String {
    let start = line.start.max(found.start.saturating_sub(AROUND));
    let end = line.end.min(found.end + AROUND);
    let dots = |is_cut| if is_cut { "…" } else { "" };
    let text = String::from_utf8_lossy(&bytes[start..end]);
    let text = text.replace(|it: char| it.is_control() && it != '\t', "");
    format!("{}{text}{}", dots(start > line.start), dots(end < line.end))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn search(log: &[u8], chunk: usize, text: &str, after: u64, seconds: u64) -> Matches {
        let chunks = log.chunks(chunk).map(|chunk| Ok(chunk.to_vec()));
        let deadline = Instant::now() + Duration::from_secs(seconds);
        Needle::new(text).unwrap().search(chunks, 1, after, deadline).unwrap()
    }

    #[test]
    fn a_line_counts_once_as_it_is_seen_wherever_the_chunks_end() {
        let log = "a.c: \x1b[1;31mError\x1b[m a.c: error\r\nabc: error\n\nÉ a.c: ERROR".as_bytes();
        for chunk in 1..=log.len() {
            let found = search(log, chunk, "a.c: error", 0, 600);
            let lines = Vec::from_iter(found.listed.iter().map(|it| (it.line, it.text.as_str())));
            assert_eq!(lines, [(1, "a.c: Error a.c: error"), (4, "É a.c: ERROR")]);
            assert_eq!(search(log, chunk, "error", 1, 600).count, 2);
            assert_eq!(search(log, chunk, "é", 0, 600).count, 1);
            assert_eq!(search(log, chunk, "31m", 0, 600).count, 0);
        }
    }

    #[test]
    fn more_lines_are_counted_than_listed() {
        let found = search("hit\nmiss\n".repeat(1_922).as_bytes(), 1_000, "hit", 0, 600);
        assert_eq!((found.count, found.listed.len(), found.stopped_after), (1_922, LISTED, None));
    }

    #[test]
    fn a_match_between_the_pieces_of_a_huge_line_is_found_once() {
        let log = format!("{0}needle{0}needle\nneedle", "x".repeat(PIECE + 1));
        let found = search(log.as_bytes(), PIECE + 4, "needle", 0, 600);
        assert_eq!(Vec::from_iter(found.listed.iter().map(|it| it.line)), [1, 2]);
        assert_eq!(found.listed[0].text, format!("…{0}needle{0}…", "x".repeat(AROUND)));
    }

    #[test]
    fn a_search_that_runs_out_of_time_says_how_far_it_came() {
        let found = search(b"hit\nhit\nhit\nhit\n", 10, "hit", 0, 0);
        assert_eq!((found.count, found.stopped_after), (2, Some(2)));
    }
}
