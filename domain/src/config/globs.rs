//! Patterns for paths, branches and builders.

use globset::{Glob, GlobBuilder, GlobSet};
use regex_automata::Anchored;
use regex_automata::hybrid::dfa::DFA;
use regex_automata::nfa::thompson;
use regex_automata::util::{start, syntax};

/// Any of several patterns, in which `*` stays within one folder and `**` does not. The default matches nothing.
#[derive(Clone, Debug, Default)]
pub struct Globs {
    patterns: Vec<String>,
    set: GlobSet,
}

impl Globs {
    pub fn new(
        patterns: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<Self, globset::Error> {
        let patterns: Vec<String> = patterns.into_iter().map(Into::into).collect();
        let set = GlobSet::new(parse_globs(&patterns)?)?;
        Ok(Self { patterns, set })
    }

    pub fn matches(&self, text: &str) -> bool {
        self.set.is_match(text)
    }

    /// Whether a pattern matches `directory`, which ends with `/`, or some path under it. True if that is undecidable.
    pub fn matches_any_under(&self, directory: &str) -> bool {
        self.matches(directory.trim_end_matches('/'))
            || self.accepts_prefix(directory).unwrap_or(true)
    }

    /// Whether a pattern is the literal name of `directory`, which ends with `/`, or matches every path under it.
    pub fn matches_all_under(&self, directory: &str) -> bool {
        let is_recursive = |pattern: &str| {
            let pattern = pattern.strip_suffix("/*").unwrap_or(pattern);
            pattern == "**" || pattern.ends_with("/**")
        };
        self.patterns.iter().any(|pattern| pattern == directory.trim_end_matches('/'))
            || self.set.matches(directory).into_iter().any(|it| is_recursive(&self.patterns[it]))
    }

    /// Whether a matching text starts with `prefix`. `None` if the automaton exceeds its size limit.
    fn accepts_prefix(&self, prefix: &str) -> Option<bool> {
        let globs = parse_globs(&self.patterns).ok()?;
        let dfa = DFA::builder()
            .syntax(syntax::Config::new().utf8(false).dot_matches_new_line(true))
            .thompson(thompson::Config::new().utf8(false))
            .build_many(&Vec::from_iter(globs.iter().map(Glob::regex)))
            .ok()?;
        let mut cache = dfa.create_cache();
        let anchored = start::Config::new().anchored(Anchored::Yes);
        let mut state = dfa.start_state(&mut cache, &anchored).ok()?;
        for byte in prefix.bytes() {
            state = dfa.next_state(&mut cache, state, byte).ok()?;
        }
        Some(!state.is_dead())
    }

    pub fn is_empty(&self) -> bool {
        self.patterns.is_empty()
    }

    pub fn patterns(&self) -> &[String] {
        &self.patterns
    }
}

fn parse_globs(patterns: &[String]) -> Result<Vec<Glob>, globset::Error> {
    let parse = |pattern: &String| GlobBuilder::new(pattern).literal_separator(true).build();
    patterns.iter().map(parse).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_none_some_or_all_of_a_directory() {
        for (pattern, expected_any, expected_all) in [
            ("deps/three.js", true, true),
            ("deps/three.js/**", true, true),
            ("deps/**", true, true),
            ("deps/**/*", true, true),
            ("**", true, true),
            ("**/three.js/**", true, true),
            ("deps/*", true, false),
            ("**/*.js", true, false),
            ("deps/three.js/*", true, false),
            ("deps/three.js/*/**", true, false),
            ("deps/*/lib/*.c", true, false),
            ("{src/a,deps/three.js/b}/*.c", true, false),
            ("**/docs/**", true, false),
            ("deps", false, false),
            ("*.js", false, false),
            ("deps/*.c", false, false),
            ("deps/three.js2/**", false, false),
            ("{src,deps/other}/**", false, false),
        ] {
            let (globs, directory) = (Globs::new([pattern]).unwrap(), "deps/three.js/");
            let actual = (globs.matches_any_under(directory), globs.matches_all_under(directory));
            assert_eq!(actual, (expected_any, expected_all), "{pattern}");
        }
    }
}
