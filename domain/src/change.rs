//! Whether a change adds or edits a failed test. Such a failure is never excused as flaky.

use std::collections::{HashMap, HashSet};

use diagnose::{Failure, base_name};

use crate::probe::test_name;

/// File and module names that many unrelated tests share.
const GENERIC_STEMS: [&str; 5] = ["test", "tests", "mod", "lib", "main"];

/// The difference between a pull request and its base, or between the ends of an incident's range.
#[derive(Clone, Debug, Default)]
pub struct Change {
    /// Paths relative to the repository.
    pub files: Vec<String>,
    /// The names of the failed tests that an added line defines, by [`TestDefinitions`].
    pub added_tests: HashSet<String>,
}

impl Change {
    /// Returns whether the change touches the file of the failed test or of its assertion, or adds a line that names it.
    pub fn touches_test(&self, failure: &Failure) -> bool {
        let Some(name) = test_name(failure) else { return false };
        let is_named_after_test = |file: &str| {
            let stem = get_stem(file);
            !GENERIC_STEMS.contains(&stem) && name.split([':', '.', '/']).any(|part| part == stem)
        };
        let is_test_file = |file: &String| {
            (failure.in_checkout && failure.file.as_ref() == Some(file))
                || get_test_path(name)
                    .map_or_else(|| is_named_after_test(file), |path| has_path_suffix(file, path))
        };
        self.files.iter().any(is_test_file) || self.added_tests.contains(name)
    }
}

/// Recognizes the source lines that define failed tests whose names hold no path.
#[derive(Clone, Debug, Default)]
pub struct TestDefinitions {
    /// By its last identifier: each test's name, and all identifiers that its definition has on one line.
    by_identifier: HashMap<String, Vec<(String, Vec<String>)>>,
}

impl TestDefinitions {
    pub fn new<'a>(failures: impl Iterator<Item = &'a Failure>) -> Self {
        let mut definitions = Self::default();
        for name in failures.filter_map(test_name).filter(|name| get_test_path(name).is_none()) {
            let identifiers = Vec::from_iter(list_identifiers(name).into_iter().map(str::to_owned));
            if let Some(last) = identifiers.last().cloned() {
                definitions
                    .by_identifier
                    .entry(last)
                    .or_default()
                    .push((name.to_owned(), identifiers));
            }
        }
        definitions
    }

    pub fn list_names(&self) -> impl Iterator<Item = &str> {
        self.by_identifier.values().flatten().map(|(name, _)| name.as_str())
    }

    /// Returns whether `text` may hold a definition, so that its lines are worth a look.
    pub fn may_occur_in(&self, text: &str) -> bool {
        split_words(text).any(|word| self.by_identifier.contains_key(word))
    }

    /// Lists the names of the tests that `line` defines.
    pub fn find_in_line(&self, line: &str) -> Vec<&str> {
        let words: HashSet<&str> = split_words(line).collect();
        let candidates = words.iter().filter_map(|word| self.by_identifier.get(*word)).flatten();
        let defined = candidates
            .filter(|(_, identifiers)| identifiers.iter().all(|it| words.contains(it.as_str())));
        defined.map(|(name, _)| name.as_str()).collect()
    }
}

/// Returns the function of a Rust test, the suite and case of a GoogleTest one, and every word of any other name.
fn list_identifiers(name: &str) -> Vec<&str> {
    let name = name.split(['[', '(', '<']).next().unwrap_or(name);
    let name = name.rsplit("::").next().unwrap_or(name);
    let parts = name.rsplit(['.', '/']).filter(|part| !part.starts_with(char::is_numeric));
    let mut identifiers = Vec::from_iter(parts.take(2).flat_map(|part| split_words(part).rev()));
    identifiers.reverse();
    identifiers
}

fn split_words(text: &str) -> impl DoubleEndedIterator<Item = &str> {
    let words = text.split(|character: char| !character.is_alphanumeric() && character != '_');
    words.filter(|word| !word.is_empty())
}

/// Returns the path in a name such as lit's `Suite :: dir/a.ll` or pytest's `dir/test_a.py::test_b`.
fn get_test_path(name: &str) -> Option<&str> {
    if let Some((_, path)) = name.split_once(" :: ") {
        // GoogleTest cases under lit end in `Program/Suite/Case`, which is not a file.
        return Some(path).filter(|path| base_name(path).contains('.'));
    }
    name.split_once("::").map(|(path, _)| path).filter(|path| base_name(path).contains('.'))
}

fn has_path_suffix(file: &str, suffix: &str) -> bool {
    let suffix = suffix.replace('\\', "/");
    let prefix = file.strip_suffix(suffix.trim_start_matches("../"));
    prefix.is_some_and(|prefix| prefix.is_empty() || prefix.ends_with('/'))
}

fn get_stem(file: &str) -> &str {
    let name = base_name(file);
    name.rsplit_once('.').filter(|(stem, _)| !stem.is_empty()).map_or(name, |(stem, _)| stem)
}

#[cfg(test)]
mod tests {
    use diagnose::{Diagnoser, Exit, Kind};

    use super::*;

    #[test]
    fn a_test_is_matched_by_its_path_its_assertion_or_its_definition() {
        // The test's name, the file of its assertion, the changed file, an added line, and the expected result.
        let cases = [
            ("LLVM :: X86/a.ll", None, "llvm/test/X86/a.ll", "", true),
            ("LLVM :: X86/a.ll", None, "llvm/test/ARM/a.ll", "a ll", false),
            ("LLVM :: a.ll", None, "test/data.ll", "", false),
            ("tests/test_io.py::test_read[a.b]", None, "python/tests/test_io.py", "", true),
            ("Queue.Pops", Some("unit/containers.cc"), "unit/containers.cc", "", true),
            ("Sizes/Queue.Pops/3", None, "unit/containers.cc", "TEST_P(Queue, Pops) {", true),
            ("Unit :: ADT/./ADTTests/Queue/Pops", None, "a.cc", "TEST(Queue, Pops) {", true),
            ("Queue.Pops", None, "lib/list.cc", "int PopsAll();", false),
            ("smoke", None, "CMakeLists.txt", "add_test(NAME smoke COMMAND a)", true),
            ("smoke", None, "tests/smoke.sh", "exit 1", true),
            ("queue::tests::pops", None, "src/queue.rs", "", true),
            ("queue::tests::pops", None, "src/list/tests.rs", "", false),
            ("queue::tests::pops", None, "src/all.rs", "    fn pops() {", true),
            ("Queue.Basic", None, "a.cc", "TEST(List, Basic) {", false),
            ("net-io-test", None, "a.cc", "// a test", false),
            ("net-io-test", None, "CMakeLists.txt", "add_test(net-io-test a)", true),
            ("smoke", None, "README.md", "Fix a typo", false),
        ];
        let exit = Exit::Failed("exit code 1".into());
        let template = Diagnoser::new(Default::default()).finish(exit).failures.remove(0);
        for (name, assertion_file, changed_file, added_line, expected) in cases {
            let failure = Failure {
                kind: Kind::Test,
                subject: Some(name.to_owned()),
                file: assertion_file.map(str::to_owned),
                in_checkout: true,
                ..template.clone()
            };
            let definitions = TestDefinitions::new([&failure].into_iter());
            let added_tests =
                definitions.find_in_line(added_line).into_iter().map(str::to_owned).collect();
            let change = Change { files: vec![changed_file.to_owned()], added_tests };
            assert_eq!(change.touches_test(&failure), expected, "{name} in {changed_file}");
        }
    }
}
