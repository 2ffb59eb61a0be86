//! Compares the causes of two failures, ignoring tokens that vary between runs of one commit.

use diagnose::Failure;

/// Cause patterns that were learned from runs of one commit. `None` is a token that varied.
#[derive(Clone, Debug, Default)]
pub struct CausePatterns(Vec<Vec<Option<String>>>);

impl CausePatterns {
    /// Learns from two failures of one test or target in two runs of the same source.
    pub fn learn(&mut self, first: &Failure, second: &Failure) {
        if first.causes.len() != second.causes.len() {
            return;
        }
        // The order of causes may vary too, which says nothing about their tokens.
        let only_in_first = first.causes.iter().filter(|cause| !second.causes.contains(cause));
        let only_in_second = second.causes.iter().filter(|cause| !first.causes.contains(cause));
        for (first, second) in only_in_first.zip(only_in_second) {
            if let Some(pattern) = derive_pattern(first, second)
                && !self.0.contains(&pattern)
            {
                self.0.push(pattern);
            }
        }
    }

    /// Returns whether `container` has every cause of `failure`. If either has no recorded causes, the signatures decide.
    pub fn contains_all(&self, container: &Failure, failure: &Failure) -> bool {
        if container.causes.is_empty() || failure.causes.is_empty() {
            return container.signature.key == failure.signature.key;
        }
        // One pattern can match two causes, so an additional cause is also detected by the count.
        failure.causes.len() <= container.causes.len()
            && failure.causes.iter().all(|cause| self.contains_cause(container, cause))
    }

    /// Returns whether the failures have at least one cause in common.
    pub fn share_cause(&self, first: &Failure, second: &Failure) -> bool {
        first.causes.iter().any(|cause| self.contains_cause(second, cause))
    }

    fn contains_cause(&self, container: &Failure, cause: &str) -> bool {
        if container.causes.iter().any(|other| other == cause) {
            return true;
        }
        let mut patterns = self.0.iter().filter(|pattern| matches_pattern(pattern, cause));
        patterns.any(|pattern| container.causes.iter().any(|other| matches_pattern(pattern, other)))
    }
}

/// Returns whether varying tokens could explain every difference between the failures, so that more runs may match them.
pub fn may_differ_by_varying_tokens(first: &Failure, second: &Failure) -> bool {
    let mut patterns = CausePatterns::default();
    patterns.learn(first, second);
    patterns.contains_all(first, second)
}

/// Returns `None` if the causes are equal, have different token counts, or have no word in common.
fn derive_pattern(first: &str, second: &str) -> Option<Vec<Option<String>>> {
    let (first, second) = (split_tokens(first), split_tokens(second));
    // A digest stands for text or causes past a limit, of which only a part may have varied.
    let has_other_digest =
        first.iter().zip(&second).any(|(a, b)| a != b && a.starts_with("sha256:"));
    if first == second || first.len() != second.len() || has_other_digest {
        return None;
    }
    let pairs = first.into_iter().zip(second);
    let pattern = Vec::from_iter(pairs.map(|(a, b)| (a == b).then(|| a.to_owned())));
    let has_word = pattern.iter().flatten().any(|token| token.contains(char::is_alphabetic));
    has_word.then_some(pattern)
}

fn matches_pattern(pattern: &[Option<String>], cause: &str) -> bool {
    let tokens = split_tokens(cause);
    let matches_token = |(expected, token): (&Option<String>, &str)| {
        expected.as_deref().is_none_or(|expected| expected == token)
    };
    tokens.len() == pattern.len() && pattern.iter().zip(tokens).all(matches_token)
}

/// A token is one punctuation character, or a word with its sign and inner separators, such as `-1.5e-3` or `13:05`.
fn split_tokens(text: &str) -> Vec<&str> {
    let is_word_character = |character: char| character.is_alphanumeric() || character == '_';
    let (mut tokens, mut word_start) = (Vec::new(), None);
    let mut characters = text.char_indices().peekable();
    while let Some((index, character)) = characters.next() {
        let next = characters.peek().map(|&(_, next)| next);
        let is_separator = match word_start {
            Some(_) => ":.-+/".contains(character) && next.is_some_and(is_word_character),
            None => character == '-' && next.is_some_and(|next| next.is_ascii_digit()),
        };
        if is_word_character(character) || is_separator {
            word_start.get_or_insert(index);
            continue;
        }
        tokens.extend(word_start.take().map(|start| &text[start..index]));
        if !character.is_whitespace() {
            tokens.push(&text[index..index + character.len_utf8()]);
        }
    }
    tokens.extend(word_start.map(|start| &text[start..]));
    tokens
}

#[cfg(test)]
mod tests {
    use diagnose::{Diagnoser, Exit};

    use super::*;

    fn create_failure(causes: &[&str]) -> Failure {
        let exit = Exit::Failed("exit code 1".into());
        let failure = Diagnoser::new(Default::default()).finish(exit).failures.remove(0);
        Failure { causes: causes.iter().map(|&cause| cause.to_owned()).collect(), ..failure }
    }

    #[test]
    fn only_tokens_that_varied_on_one_commit_are_ignored() {
        let mut patterns = CausePatterns::default();
        let base = create_failure(&["expected=3,got=4,seed=17 at 13:05", "expected ';'"]);
        let rerun = create_failure(&["expected=3,got=4,seed=-9 at 13:06", "expected ';'"]);
        assert!(!patterns.contains_all(&base, &rerun));
        patterns.learn(&base, &rerun);

        let cases: [(&[&str], bool); 6] = [
            (&["expected=3,got=4,seed=0xbeef at 14:05", "expected ';'"], true),
            (&["expected ';'"], true),
            (&["expected=3,got=5,seed=17 at 13:05", "expected ';'"], false),
            (&["expected=3,got=4,seed=17 at 13:05", "expected ')'"], false),
            (&["expected=3,got=4,seed=17 at 13:05", "expected ';'", "overflow"], false),
            (
                &["expected=3,got=4,seed=1 at 1", "expected=3,got=4,seed=2 at 1", "expected ';'"],
                false,
            ),
        ];
        for (causes, expected) in cases {
            assert_eq!(
                patterns.contains_all(&base, &create_failure(causes)),
                expected,
                "{causes:?}"
            );
        }
    }

    #[test]
    fn reordered_causes_yield_no_pattern() {
        let (base, mut patterns) =
            (create_failure(&["undefined f", "undefined g"]), CausePatterns::default());
        patterns.learn(&base, &create_failure(&["undefined g", "undefined f"]));
        assert!(!patterns.contains_all(&base, &create_failure(&["undefined f", "undefined h"])));
    }

    #[test]
    fn unrelated_causes_yield_no_pattern() {
        let mut patterns = CausePatterns::default();
        patterns.learn(&create_failure(&["bad sum"]), &create_failure(&["null pointer"]));
        assert!(
            !patterns
                .contains_all(&create_failure(&["bad sum"]), &create_failure(&["stack overflow"]))
        );
        assert!(!may_differ_by_varying_tokens(
            &create_failure(&["a b"]),
            &create_failure(&["a b c"])
        ));
        let [first, second] =
            ["2 more causes sha256:ab", "2 more causes sha256:cd"].map(|it| create_failure(&[it]));
        assert!(!may_differ_by_varying_tokens(&first, &second));
        assert!(may_differ_by_varying_tokens(
            &create_failure(&["got 1"]),
            &create_failure(&["got 2"])
        ));
    }
}
