//! Small operations on strangers' text.

use std::borrow::Cow;

/// A static [`Pattern`](crate::pattern::Pattern) from raw string literals.
macro_rules! pattern {
    ($($part:literal)+) => {{
        static PATTERN: $crate::pattern::Pattern = $crate::pattern::Pattern::new(concat!($($part),+));
        &PATTERN
    }};
}
pub(crate) use pattern;

/// Without terminal escapes, and without control characters other than tab and line feed.
pub fn plain(text: &str) -> Cow<'_, str> {
    if text.bytes().fold(true, |all, byte| all & matches!(byte, b' '..=b'~' | b'\t')) {
        return Cow::Borrowed(text);
    }
    pattern!(
        r"\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]_P^][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])"
        r"|[\x00-\x08\x0b-\x1f\x7f-\x9f\u{2028}-\u{202e}\u{2066}-\u{2069}\u{feff}]"
    )
    .replace_all(text, "")
}

/// At most `limit` bytes. The middle goes, because a long message often ends with its point.
pub(crate) fn shorten(text: &str, limit: usize) -> Cow<'_, str> {
    const GAP: &str = " … ";
    if text.len() <= limit {
        return Cow::Borrowed(text);
    }
    let room = limit.saturating_sub(GAP.len());
    let head = &text[..text.floor_char_boundary(room - room / 3)];
    let tail = &text[text.ceil_char_boundary(text.len() - room / 3)..];
    Cow::Owned([head, GAP, tail].concat())
}

/// A path's last part, with either kind of slash.
pub fn base_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

/// `Parser` for both `lib/Parser.cpp` and `obj/Parser.cpp.o`.
pub(crate) fn stem(path: &str) -> &str {
    base_name(path).split('.').next().unwrap_or_default()
}

/// One word of a POSIX shell command.
pub(crate) fn quote(word: &str) -> Cow<'_, str> {
    shlex::try_quote(word).unwrap_or_default()
}

/// For the regular expressions of Python, CMake and Go, in the form that needs the least quoting.
pub(crate) fn escape(name: &str) -> String {
    let name = pattern!(r"[\\\[\]^]").replace_all(name, r"\$0");
    pattern!(r"[.+*?()|{}$]").replace_all(&name, "[$0]").into_owned()
}

/// "1 line", "2 lines", "3 repositories".
pub fn counted(count: impl ToString, noun: &str) -> String {
    let count = count.to_string();
    match noun.strip_suffix('y').filter(|stem| !stem.ends_with(['a', 'e', 'o', 'u'])) {
        _ if count == "1" => format!("1 {noun}"),
        Some(stem) => format!("{count} {stem}ies"),
        None => format!("{count} {noun}s"),
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use std::fs;
    use std::path::Path;

    use regex::Regex;

    use super::*;

    fn sources(dir: &Path) -> String {
        let read = |path: &Path| {
            if path.is_dir() { sources(path) } else { fs::read_to_string(path).unwrap() }
        };
        fs::read_dir(dir).unwrap().map(|entry| read(&entry.unwrap().path())).collect()
    }

    #[test]
    fn a_noun_agrees_with_its_count() {
        let phrases = [(1, "try"), (2, "try"), (0, "day"), (11, "line")];
        let phrases = phrases.map(|(count, noun)| counted(count, noun));
        assert_eq!(phrases, ["1 try", "2 tries", "0 days", "11 lines"]);
    }

    /// Patterns are compiled on first use, which for a rare one could be in production.
    #[test]
    fn every_built_in_pattern_compiles() {
        for source in list_built_in_patterns() {
            crate::pattern::compile_regex(&source);
        }
    }

    pub(crate) fn list_built_in_patterns() -> Vec<String> {
        let mut patterns = Vec::new();
        let sources = sources(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"));
        let literal = Regex::new(r###"\A\s*(?:r##"(.*?)"##|r#"(.*?)"#|r"(.*?)")"###).unwrap();
        for mut call in sources.split(concat!("pattern", "!(")).skip(1) {
            let mut pattern = String::new();
            while let Some(found) = literal.captures(call) {
                let (whole, [part]) = found.extract();
                pattern.push_str(part);
                call = &call[whole.len()..];
            }
            assert!(call.trim_start().starts_with(')'), "not raw strings: {call:.80}");
            patterns.push(pattern);
        }
        patterns
    }

    #[test]
    fn shortening_keeps_both_ends_and_whole_characters() {
        assert_eq!(shorten("ééééééééééé-end", 17), "éééé … -end");
    }
}
