//! A line of a log, as its program wrote it.

use crate::text::{pattern, plain, shorten};

/// No tool's message needs more. Linker commands run to megabytes.
const MAX_BYTES: usize = 4096;
const MAX_PREFIXES: usize = 6;

#[derive(Clone, Debug, Default)]
pub(crate) struct Line {
    /// Its place among the lines, whichever way they end.
    pub number: u64,
    /// From 1, counting line feeds as an editor or `grep -n` does. 0 if it is not from the log.
    pub log_line: u64,
    /// Without colour, trailing space, or what other programs put in front.
    pub text: String,
    /// It holds one of the words with which tools report trouble.
    pub alarming: bool,
    /// The test that printed it, under `ctest -V`.
    pub ctest: Option<u32>,
}

impl Line {
    pub fn new(number: u64, bytes: &[u8]) -> Self {
        let text = String::from_utf8_lossy(bytes);
        let text = plain(&text);
        let (text, ctest) = without_prefixes(&text);
        Self {
            number,
            log_line: 0,
            text: shorten(text.trim_end(), MAX_BYTES).into_owned(),
            alarming: false,
            ctest,
        }
    }

    pub fn trimmed(&self) -> &str {
        // Most lines have no indent, and this check costs less than decoding a character.
        if self.text.as_bytes().first().is_some_and(u8::is_ascii_graphic) {
            &self.text
        } else {
            self.text.trim_start()
        }
    }

    pub fn indent(&self) -> usize {
        self.text.len() - self.trimmed().len()
    }

    pub fn is_blank(&self) -> bool {
        self.text.is_empty()
    }

    /// It is neither blank nor a mere rule.
    pub fn has_words(&self) -> bool {
        self.text.chars().any(char::is_alphanumeric)
    }

    /// The first and second numbers of ninja's `[3/120]`, which `NINJA_STATUS` may dress up.
    pub fn ninja_progress(&self) -> Option<(u32, u32)> {
        let (first, rest) = self.counter()?.split_once('/')?;
        let first = first.rsplit(' ').next()?.parse().ok()?;
        Some((first, rest.split(['/', ' ']).next()?.parse().ok()?))
    }

    /// A build tool's line that says how far it has come.
    fn is_progress(&self) -> bool {
        self.counter()
            .is_some_and(|counter| counter.ends_with('%') || self.ninja_progress().is_some())
    }

    /// Progress, a probe or a pass: the names in these hold any word, and mean nothing by it.
    pub fn is_routine(&self) -> bool {
        let text = self.trimmed();
        ["PASS: ", "XFAIL: ", "UNSUPPORTED: "].iter().any(|status| text.starts_with(status))
            || (text.starts_with("-- ") && !text.starts_with("-- Configuring incomplete"))
            || self.is_progress()
            || self.is_empty_run()
    }

    /// lit's word that it had nothing to run, and was told not to mind.
    pub fn is_empty_run(&self) -> bool {
        self.text.ends_with("because '--allow-empty-runs' was specified.")
    }

    fn counter(&self) -> Option<&str> {
        let text =
            self.text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.' || c == ' ');
        let (counter, _) = text.strip_prefix('[')?.split_once(']')?;
        (counter.len() <= 32 && !counter.contains(':')).then_some(counter)
    }
}

/// Timestamps and the tags of ctest, MSBuild, docker, nix, BitBake, Spack, VS Code and GitHub Actions, which can stack.
fn without_prefixes(mut text: &str) -> (&str, Option<u32>) {
    let prefix = pattern!(
        r"^(?:\[?\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?\]?:?(?: \d\d[OE][ +]| |$)"
        r"| *\[?(?:[A-Z][a-z]{2} [ \d]\d )?\d\d:\d\d:\d\d(?:\.\d+)?\]?(?: |$)"
        r"|(?:\[ *\d+s\]| {0,2}\d+s)(?: |$)|  >> \d+ {2,4}"
        r"|\d{1,6}:(?: |$)"
        r"| *\d{1,4}(?::\d+)?>"
        r"|#\d+ \d+\.\d+(?: |$)"
        r"|[a-z][\w.+-]*>(?: |$)"
        r"| ?\|(?: |$)|\[(?:build|cmake|ctest)\](?: |$)"
        r"|##\[(?:error|warning)\])"
    );
    let mut ctest = None;
    // `gh run view --log` puts the job and the step first.
    if let Some(found) = text
        .contains('\t')
        .then(|| pattern!(r"^[^\t]+\t[^\t]+\t(\d{4}-\d\d-\d\dT.*)").captures(text))
        .flatten()
    {
        text = found.get(1).map_or(text, |rest| rest.as_str());
    }
    for _ in 0..MAX_PREFIXES {
        let Some(found) = prefix.find(text) else { break };
        ctest = ctest.or_else(|| found.as_str().trim_end().strip_suffix(':')?.parse().ok());
        text = &text[found.end()..];
    }
    (text, ctest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stacked_prefixes_go_and_the_indent_stays() {
        let line = Line::new(1, b"2026-01-02T03:04:05.678Z #7 12.3 41:   \x1b[1mtext\x1b[0m ");
        assert_eq!((line.text.as_str(), line.ctest), ("  text", Some(41)));
    }

    #[test]
    fn a_place_is_no_prefix() {
        for text in
            ["12:3: error: x", "#0 0x12 in main", ">>> referenced by a.o", "  3: core::panic"]
        {
            assert_eq!(Line::new(1, text.as_bytes()).text, text);
        }
    }
}
