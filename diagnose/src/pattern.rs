//! Built-in regular expressions, with a prefilter that rejects most texts without compiling or running them.

use std::ops::Deref;
use std::sync::OnceLock;

use regex::Regex;
use regex_syntax::hir::{Class, Hir, HirKind};

const TRIGRAM_HASH_BITS: u32 = 10;

/// The bit of each byte in `Fingerprint::bytes`. Letter case is ignored, and bytes without a bit share that of `@`.
static BYTE_MASKS: [u64; 256] = {
    let (mut masks, mut index) = ([0; 256], 0);
    while index < masks.len() {
        let byte = (index as u8).to_ascii_uppercase();
        masks[index] = 1 << (if matches!(byte, b' '..=b'_') { byte } else { b'@' } - b' ');
        index += 1;
    }
    masks
};

/// A regular expression that is compiled on first use. `\w`, `\d` and `\b` are ASCII.
pub(crate) struct Pattern {
    source: &'static str,
    requirement: OnceLock<Requirement>,
    regex: OnceLock<Regex>,
}

impl Pattern {
    pub const fn new(source: &'static str) -> Self {
        Self { source, requirement: OnceLock::new(), regex: OnceLock::new() }
    }

    /// Returns `false` only if no substring of the text with this `fingerprint` matches.
    pub fn may_match(&self, fingerprint: &Fingerprint) -> bool {
        self.requirement.get_or_init(|| Requirement::parse(self.source)).is_met_by(fingerprint)
    }
}

impl Deref for Pattern {
    type Target = Regex;

    fn deref(&self) -> &Regex {
        self.regex.get_or_init(|| compile_regex(self.source))
    }
}

pub(crate) fn compile_regex(source: &str) -> Regex {
    Regex::new(&restrict_to_ascii(source)).expect("built-in patterns are valid")
}

/// Unicode classes take far longer to compile than most logs take to read.
fn restrict_to_ascii(source: &str) -> String {
    source.replace(r"\w", "[0-9A-Za-z_]").replace(r"\d", "[0-9]").replace(r"\b", r"(?-u:\b)")
}

/// Bloom filters of the bytes and trigrams in a text, ignoring ASCII letter case.
pub(crate) struct Fingerprint {
    length: usize,
    bytes: u64,
    trigrams: [bool; 1 << TRIGRAM_HASH_BITS],
}

impl Fingerprint {
    pub fn new(text: &str) -> Self {
        let mut fingerprint =
            Self { length: text.len(), bytes: 0, trigrams: [false; 1 << TRIGRAM_HASH_BITS] };
        let mut window = 0;
        for byte in text.bytes() {
            window = window << 8 | u32::from(byte);
            fingerprint.bytes |= BYTE_MASKS[usize::from(byte)];
            fingerprint.trigrams[usize::from(hash_trigram(window))] = true;
        }
        fingerprint
    }

    /// Returns `false` only if the text does not contain `word`.
    pub fn may_contain(&self, word: &str) -> bool {
        word.as_bytes().array_windows().all(|trigram| self.has_trigram(hash_bytes(trigram)))
    }

    fn has_trigram(&self, hash: u16) -> bool {
        self.trigrams[usize::from(hash) % self.trigrams.len()]
    }
}

/// Hashes the three low bytes of `window`, ignoring ASCII letter case.
fn hash_trigram(window: u32) -> u16 {
    // The multiplier's low byte is zero, which discards the high byte of `window`.
    ((window | 0x20_2020).wrapping_mul(0x9e37_7900) >> (u32::BITS - TRIGRAM_HASH_BITS)) as u16
}

fn hash_bytes(&[first, second, third]: &[u8; 3]) -> u16 {
    hash_trigram(u32::from_be_bytes([0, first, second, third]))
}

/// A condition that the fingerprint of every matching text meets.
#[derive(Default)]
struct Requirement {
    min_length: usize,
    /// The text has all these bytes.
    bytes: u64,
    /// The text has all the trigrams with these hashes.
    trigrams: Vec<u16>,
    /// The text has a byte of each mask.
    classes: Vec<u64>,
    /// The text meets one branch of each alternation.
    alternations: Vec<Vec<Self>>,
}

impl Requirement {
    fn parse(source: &str) -> Self {
        let hir = regex_syntax::parse(&restrict_to_ascii(source));
        Self::from_hir(&hir.expect("built-in patterns are valid"))
    }

    fn from_hir(hir: &Hir) -> Self {
        let min_length = hir.properties().minimum_len().unwrap_or(0);
        let mut requirement = Self { min_length, ..Self::default() };
        requirement.add_expression(hir, &mut Vec::new());
        requirement.classes.retain(|mask| mask & requirement.bytes == 0);
        requirement.classes.sort_unstable_by_key(|mask| (mask.count_ones(), *mask));
        requirement.classes.dedup();
        requirement
    }

    /// `literal` holds the bytes that directly precede `hir` in every match, and is updated to those that end it.
    fn add_expression(&mut self, hir: &Hir, literal: &mut Vec<u8>) {
        match hir.kind() {
            HirKind::Empty | HirKind::Look(_) => {}
            HirKind::Literal(bytes) => {
                bytes.0.iter().for_each(|&byte| self.add_byte(byte, literal))
            }
            HirKind::Capture(capture) => self.add_expression(&capture.sub, literal),
            HirKind::Concat(parts) => {
                parts.iter().for_each(|part| self.add_expression(part, literal));
            }
            HirKind::Class(class) => match list_leading_bytes(class).as_slice() {
                &[upper, lower] if upper.eq_ignore_ascii_case(&lower) => {
                    self.add_byte(lower, literal);
                }
                bytes => {
                    let masks = bytes.iter().map(|&byte| BYTE_MASKS[usize::from(byte)]);
                    self.classes.push(masks.fold(0, |union, mask| union | mask));
                    literal.clear();
                }
            },
            HirKind::Repetition(repetition) => {
                if repetition.min > 0 {
                    self.add_expression(&repetition.sub, literal);
                }
                literal.clear();
            }
            HirKind::Alternation(branches) => {
                self.alternations.push(branches.iter().map(Self::from_hir).collect());
                literal.clear();
            }
        }
    }

    fn add_byte(&mut self, byte: u8, literal: &mut Vec<u8>) {
        literal.push(byte);
        self.bytes |= BYTE_MASKS[usize::from(byte)];
        self.trigrams.extend(literal.last_chunk().map(hash_bytes));
    }

    #[inline(always)]
    fn is_met_by(&self, text: &Fingerprint) -> bool {
        self.bytes & !text.bytes == 0
            && self.trigrams.iter().all(|&hash| text.has_trigram(hash))
            && self.is_remainder_met_by(text)
    }

    /// Not inlined, so that the checks which reject most texts need no call.
    #[inline(never)]
    fn is_remainder_met_by(&self, text: &Fingerprint) -> bool {
        let has_match = |branches: &Vec<Self>| branches.iter().any(|branch| branch.is_met_by(text));
        self.min_length <= text.length
            && self.classes.iter().all(|mask| mask & text.bytes != 0)
            && self.alternations.iter().all(has_match)
    }
}

/// Returns the ASCII members of `class`. 0x80 stands for the others.
fn list_leading_bytes(class: &Class) -> Vec<u8> {
    let clamp = |character: char| u32::from(character).min(0x80) as u8;
    match class {
        Class::Unicode(class) => {
            class.iter().flat_map(|range| clamp(range.start())..=clamp(range.end())).collect()
        }
        Class::Bytes(class) => class.iter().flat_map(|range| range.start()..=range.end()).collect(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::strategy::{Strategy, ValueTree};
    use proptest::test_runner::TestRunner;

    use super::*;

    #[test]
    fn the_prefilter_accepts_generated_matches_of_every_built_in_pattern() {
        let mut runner = TestRunner::deterministic();
        let mut match_count = 0;
        for source in crate::text::tests::list_built_in_patterns() {
            // The generator supports no assertions, so it gets the pattern without them.
            let hir = regex_syntax::parse(&restrict_to_ascii(&source)).unwrap();
            let strategy = proptest::string::string_regex_parsed(&remove_assertions(&hir)).unwrap();
            let requirement = Requirement::parse(&source);
            for _ in 0..30 {
                let text = strategy.new_tree(&mut runner).unwrap().current();
                assert!(requirement.is_met_by(&Fingerprint::new(&text)), "{source}: {text:?}");
                match_count += 1;
            }
        }
        assert!(match_count > 1000);
    }

    fn remove_assertions(hir: &Hir) -> Hir {
        match hir.kind() {
            HirKind::Look(_) => Hir::empty(),
            HirKind::Capture(capture) => remove_assertions(&capture.sub),
            HirKind::Repetition(repetition) => {
                Hir::repetition(repetition.with(remove_assertions(&repetition.sub)))
            }
            HirKind::Concat(parts) => Hir::concat(parts.iter().map(remove_assertions).collect()),
            HirKind::Alternation(branches) => {
                Hir::alternation(branches.iter().map(remove_assertions).collect())
            }
            HirKind::Empty | HirKind::Literal(_) | HirKind::Class(_) => hir.clone(),
        }
    }

    #[test]
    fn a_rejected_text_does_not_compile_the_pattern() {
        let pattern = Pattern::new(r"(?i-u)out of (?:memory|disk)|signal \d+");
        for text in ["out of range", "signal handler", "memory"] {
            assert!(!pattern.may_match(&Fingerprint::new(text)), "{text}");
        }
        assert!(pattern.regex.get().is_none());
        assert!(pattern.may_match(&Fingerprint::new("cc: Out Of Memory")));
    }
}
