//! Hides a build's secrets in a stream that is cut anywhere.

use std::collections::BTreeSet;
use std::ops::Bound;
use std::sync::Arc;

use aho_corasick::{AhoCorasick, BuildError};
use bytes::Bytes;

const STARS: &[u8] = b"***";
/// A shorter line of a secret, such as the `{` of a JSON key, tells nothing and would be hidden all over the log.
const SHORTEST_LINE: usize = 4;

#[derive(Default)]
pub struct Mask {
    /// Absent without secrets.
    forms: Option<Arc<Forms>>,
    /// The end of the stream so far, if it may be the start of a secret. Nothing else is ever held back.
    held: Vec<u8>,
    /// How much of `held` the last stars stand for.
    hidden: usize,
}

/// Every way in which the secrets may be written.
struct Forms {
    sorted: BTreeSet<Vec<u8>>,
    longest: usize,
    finder: AhoCorasick,
}

impl Mask {
    pub fn new<'a>(secrets: impl IntoIterator<Item = &'a str>) -> Result<Self, BuildError> {
        let sorted: BTreeSet<_> = secrets.into_iter().flat_map(forms).collect();
        let Some(longest) = sorted.iter().map(Vec::len).max() else { return Ok(Self::default()) };
        let forms = Forms { finder: AhoCorasick::new(&sorted)?, sorted, longest };
        Ok(Self { forms: Some(forms.into()), ..Self::default() })
    }

    /// The same secrets, for another stream.
    pub fn fresh(&self) -> Self {
        Self { forms: self.forms.clone(), ..Self::default() }
    }

    pub fn text(&self, text: &str) -> String {
        let mut mask = Self { held: text.into(), ..self.fresh() };
        String::from_utf8_lossy(&mask.flush()).into_owned()
    }

    /// What can be shown now that `bytes` have come.
    pub fn feed(&mut self, bytes: Bytes) -> Bytes {
        let Some(forms) = &self.forms else { return bytes };
        self.held.extend_from_slice(&bytes);
        let nearest = self.held.len().saturating_sub(forms.longest);
        let open = (nearest..self.held.len()).find(|&at| forms.may_follow(&self.held[at..]));
        self.release(open.unwrap_or(self.held.len()))
    }

    /// Ends the stream.
    pub fn flush(&mut self) -> Bytes {
        self.release(self.held.len())
    }

    /// Secrets that overlap share their stars, so that none shows in part.
    fn release(&mut self, length: usize) -> Bytes {
        let found = self.forms.iter().flat_map(|it| it.finder.find_overlapping_iter(&self.held));
        let mut spans: Vec<_> = found.map(|it| it.range()).filter(|it| it.start < length).collect();
        spans.sort_by_key(|span| span.start);
        let (mut shown, mut done) = (Vec::with_capacity(length), self.hidden);
        for span in spans {
            if span.start >= done {
                shown.extend_from_slice(&self.held[done..span.start]);
                shown.extend_from_slice(STARS);
            }
            done = done.max(span.end);
        }
        shown.extend_from_slice(&self.held[done.min(length)..length]);
        self.hidden = done.saturating_sub(length);
        self.held.drain(..length);
        shown.into()
    }
}

impl Forms {
    /// Whether a longer form starts with these bytes.
    fn may_follow(&self, start: &[u8]) -> bool {
        let mut later = self.sorted.range::<[u8], _>((Bound::Excluded(start), Bound::Unbounded));
        later.next().is_some_and(|form| form.starts_with(start))
    }
}

/// Each line counts by itself too, since tools indent lines and change their endings. Result files escape them.
fn forms(secret: &str) -> impl Iterator<Item = Vec<u8>> {
    let lines = secret.lines().map(str::trim).filter(|line| line.len() >= SHORTEST_LINE);
    let escaped = |text: &str| {
        let json = serde_json::Value::from(text).to_string();
        let xml = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        [text.to_owned(), json[1..json.len() - 1].to_owned(), xml.replace('"', "&quot;"), xml]
    };
    let texts = lines.chain([secret]).filter(|text| !text.is_empty());
    texts.flat_map(escaped).map(String::into_bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_hidden_wherever_the_stream_is_cut() {
        let key = "{\n  line-one\n  line-two\n}";
        let cases: [(&[&str], _, _); 7] = [
            (&["s3cret"], "a s3cret, s3s3crets3cret s3cre", "a ***, s3****** s3cre"),
            (&["abcd", "cdef"], "abcdef cdef abcde", "*** *** ***e"),
            (&["abc", "abcdef"], "abcdef abcde", "*** ***de"),
            (&["aaa"], "aaaaa aa", "*** aa"),
            (&[key], "{\n  line-one\n  line-two\n} {}", "*** {}"),
            (&[key], "> {\r\n>   line-one\r\n>   line-two\r\n", "> {\r\n>   ***\r\n>   ***\r\n"),
            (&["a<\"b"], r#"a&lt;"b a&lt;&quot;b a<\"b"#, "*** *** ***"),
        ];
        for (secrets, output, expected) in cases {
            let mut mask = Mask::new(secrets.iter().copied()).unwrap();
            assert_eq!(mask.text(output), expected);
            for cut in 1..=output.len() {
                let pieces = output.as_bytes().chunks(cut);
                let mut shown = Vec::from_iter(pieces.flat_map(|it| mask.feed(it.into())));
                shown.extend(mask.flush());
                assert_eq!(String::from_utf8(shown).unwrap(), expected, "in pieces of {cut}");
            }
        }
    }

    #[test]
    fn only_what_may_start_a_secret_is_held_back() {
        let mut mask = Mask::new(["s3cret"]).unwrap();
        assert_eq!(mask.feed("no newline".into()), "no newline");
        assert_eq!(mask.feed(" yet s3".into()), " yet ");
        assert_eq!(mask.feed("x s3cret".into()), "s3x ***");
    }
}
