//! The vectorised search for words with which tools report trouble. Nothing else sees most of a log.

use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind, packed};
use memchr::{memchr, memchr3};

use crate::line::Line;
use crate::{Rule, runners, tools};

/// The vectorised search sorts words into eight buckets, and false hits soar when many share one.
/// Several passes over a block in the cache cost far less.
const WORDS_PER_PASS: usize = 16;

/// Bytes searched after a line that is not routine, before the next check for routine lines.
const MIN_WINDOW_BYTES: usize = 128;

static WORDS: LazyLock<Words> = LazyLock::new(Words::new);

struct Words {
    /// None on processors that the vectorised search does not support.
    passes: Option<Vec<packed::Searcher>>,
    /// For such processors, and for single lines.
    all: AhoCorasick,
}

impl Words {
    fn new() -> Self {
        let mut all: Vec<&str> = tools::words().chain(runners::words()).collect();
        all.sort_unstable();
        all.dedup();
        // A word that holds another finds no further line.
        let holds_another =
            |word: &str| all.iter().any(|other| *other != word && word.contains(other));
        let words: Vec<&str> = all.iter().copied().filter(|word| !holds_another(word)).collect();
        let count = words.len().div_ceil(WORDS_PER_PASS);
        Self {
            passes: (0..count)
                .map(|pass| packed::Searcher::new(words.iter().skip(pass).step_by(count)))
                .collect(),
            all: AhoCorasick::builder()
                .kind(Some(AhoCorasickKind::DFA))
                .prefilter(false)
                .build(&words)
                .expect("there are few words"),
        }
    }
}

/// The first hit of `search` at or after `from`. Every compiler command says `-Werror`, which is none.
fn first_hit(
    bytes: &[u8],
    mut from: usize,
    search: impl Fn(&[u8]) -> Option<aho_corasick::Match>,
) -> Option<usize> {
    loop {
        let hit = from + search(&bytes[from..])?.start();
        if !bytes[..hit].ends_with(b"-We") {
            return Some(hit);
        }
        from = hit + 1;
    }
}

enum Finder<'a> {
    Pass(&'static packed::Searcher),
    All,
    Rule(&'a Rule),
}

impl Finder<'_> {
    fn find(&self, bytes: &[u8], from: usize) -> Option<usize> {
        match self {
            Self::Pass(pass) => first_hit(bytes, from, |bytes| pass.find(bytes)),
            Self::All => first_hit(bytes, from, |bytes| WORDS.all.find(bytes)),
            Self::Rule(rule) => rule.may_match(&bytes[from..]).map(|offset| from + offset),
        }
    }
}

/// The offsets in some bytes at which a line may be alarming, in order.
pub(crate) struct Search<'a> {
    bytes: &'a [u8],
    /// Each with its next hit before `window_end`, so that it searches no byte twice.
    word_finders: Vec<(Finder<'a>, Option<usize>)>,
    /// Each with its next hit in `bytes`. A rule also applies to routine lines.
    rule_finders: Vec<(Finder<'a>, Option<usize>)>,
    /// The next hit of any of `word_finders`, or the length of `bytes`.
    next_word: Option<usize>,
    /// The end of the lines that `word_finders` are searching.
    window_end: usize,
    /// Doubles while no routine line is found, so that other logs are searched in few windows.
    window_bytes: usize,
}

impl<'a> Search<'a> {
    pub fn new(bytes: &'a [u8], rules: &'a [Rule]) -> Self {
        let words = WORDS
            .passes
            .as_ref()
            .map_or_else(|| vec![Finder::All], |passes| passes.iter().map(Finder::Pass).collect());
        Self {
            bytes,
            word_finders: words.into_iter().map(|finder| (finder, None)).collect(),
            rule_finders: rules.iter().map(|rule| (Finder::Rule(rule), None)).collect(),
            next_word: None,
            window_end: 0,
            window_bytes: MIN_WINDOW_BYTES,
        }
    }

    /// `from` is the start of a line, and never decreases between calls.
    pub fn first_from(&mut self, from: usize) -> Option<usize> {
        let word =
            self.next_word.filter(|&hit| hit >= from).unwrap_or_else(|| self.find_word(from));
        self.next_word = Some(word);
        let hit = word.min(find_next_hit(&mut self.rule_finders, self.bytes, from));
        (hit < self.bytes.len()).then_some(hit)
    }

    /// Returns the offset of the next keyword, or the length of `bytes`. It may skip those in routine lines.
    fn find_word(&mut self, mut from: usize) -> usize {
        let length = self.bytes.len();
        while from < length {
            if from >= self.window_end {
                self.window_bytes = self.window_bytes.saturating_mul(2).min(length);
                while let Some(line_length) = measure_routine_line(&self.bytes[from..]) {
                    from += line_length;
                    self.window_bytes = MIN_WINDOW_BYTES;
                }
                let min_end = length.min(from + self.window_bytes);
                self.window_end =
                    memchr(b'\n', &self.bytes[min_end..]).map_or(length, |end| min_end + end + 1);
                self.word_finders.iter_mut().for_each(|(_, next)| *next = None);
            }
            from = find_next_hit(&mut self.word_finders, &self.bytes[..self.window_end], from);
            if from < self.window_end {
                return from;
            }
        }
        length
    }
}

/// Returns the first hit of `finders` at or after `from`, or the length of `bytes`.
fn find_next_hit(finders: &mut [(Finder, Option<usize>)], bytes: &[u8], from: usize) -> usize {
    let hits = finders.iter_mut().map(|(finder, next)| {
        let known_hit = next.filter(|&hit| hit >= from);
        *next.insert(known_hit.or_else(|| finder.find(bytes, from)).unwrap_or(bytes.len()))
    });
    hits.min().unwrap_or(bytes.len())
}

/// Returns the length of the first line of `bytes`, with its line feed, if it is certain that no keyword makes it
/// alarming. Such results of lit and progress lines of ninja are most of a large log.
fn measure_routine_line(bytes: &[u8]) -> Option<usize> {
    fn strip_number(bytes: &[u8], terminator: u8) -> Option<&[u8]> {
        let digit_count = bytes.iter().take(9).take_while(|byte| byte.is_ascii_digit()).count();
        bytes[digit_count..].strip_prefix(&[terminator]).filter(|_| digit_count > 0)
    }
    let rest = match bytes.strip_prefix(b"[") {
        Some(counter) => strip_number(strip_number(counter, b'/')?, b']')?,
        None => bytes.strip_prefix(b"PASS: ").or_else(|| bytes.strip_prefix(b"UNSUPPORTED: "))?,
    };
    // A tab may end a CI system's prefix, and a final period may end lit's message about an empty run.
    let end = memchr3(b'\n', b'\r', b'\t', rest)?;
    let terminator_length = match rest[end..] {
        [b'\n', ..] => 1,
        [b'\r', b'\n', ..] => 2,
        _ => return None,
    };
    let is_routine =
        rest[..end].last().is_some_and(|&last| last.is_ascii_graphic() && last != b'.');
    is_routine.then_some(bytes.len() - rest.len() + end + terminator_length)
}

pub(crate) fn is_alarming(line: &Line, rules: &[Rule]) -> bool {
    let has_word = !line.is_routine() && Finder::All.find(line.text.as_bytes(), 0).is_some();
    has_word || line.is_empty_run() || rules.iter().any(|rule| rule.matches(line))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_search_finds_every_alarming_line_among_routine_lines() {
        let lines = [
            "PASS: S :: error.c (1 of 2)\n",
            "[1/2] Building error.o\r\n",
            "[1/2] Building a.o\ra.c:1:1: error: no\n",
            "[1/2] job\tstep\t2026-01-02T03:04:05Z error: no\n",
            "[1/x] error: no\n",
            "[1/2] error: none, because '--allow-empty-runs' was specified.\n",
            &"copying a file\n".repeat(40),
        ];
        let log = String::from_iter(lines.iter().flat_map(|first| {
            lines
                .iter()
                .flat_map(|second| [&lines[0].repeat(20), *first, *second].map(str::to_owned))
        }));
        let (mut search, mut start, mut alarming_count) = (Search::new(log.as_bytes(), &[]), 0, 0);
        for text in log.split_inclusive(['\n', '\r']) {
            let hit = search.first_from(start);
            start += text.len();
            if is_alarming(&Line::new(0, text.trim_end().as_bytes()), &[]) {
                assert!(hit.is_some_and(|hit| hit < start), "{text}");
                alarming_count += 1;
            }
        }
        assert_eq!(alarming_count, 4 * 2 * lines.len());
    }

    /// The vectorised search compares four bytes at once, or as many as its shortest word has.
    #[test]
    fn no_word_is_short_enough_to_slow_the_search() {
        let short: Vec<_> =
            tools::words().chain(runners::words()).filter(|word| word.len() < 4).collect();
        assert_eq!(short, [""; 0]);
    }
}
