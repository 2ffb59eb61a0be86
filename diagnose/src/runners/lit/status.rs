//! lit's word on one test.

use crate::Counts;
use crate::line::Line;
use crate::text::pattern;

pub(crate) struct Status {
    pub code: String,
    pub name: String,
    pub line: Line,
}

impl Status {
    /// `FAIL: Suite :: path (3 of 9)`, and the total if it is given.
    pub fn read(line: &Line) -> Option<(Self, Option<u64>)> {
        let mut text = line.trimmed();
        // Older versions print it on the line of their progress bar.
        if let Some(bar) = text.strip_prefix("Testing: ") {
            text = bar.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.' || c == ' ');
        }
        let (code, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_uppercase).count());
        let rest = rest.strip_prefix(": ")?;
        // lldb's tests print look-alikes of their own.
        if code.len() < 4 || !rest.contains(" :: ") || rest.starts_with("LLDB (") {
            return None;
        }
        let counted = rest.strip_suffix(')').and_then(|rest| rest.rsplit_once(" (")).and_then(
            |(name, counter)| {
                let (_, total) = counter.split(',').next()?.split_once(" of ")?;
                Some((name, Some(total.parse().ok()?)))
            },
        );
        let (name, total) = counted.or_else(|| {
            matches!(code, "FAIL" | "TIMEOUT" | "UNRESOLVED" | "XPASS").then_some((rest, None))
        })?;
        Some((Self { code: code.to_owned(), name: name.to_owned(), line: line.clone() }, total))
    }

    /// The banner says FAILED for every failing code.
    pub fn from_banner(line: &Line) -> Option<Self> {
        let text = line.text.trim_end_matches('*').strip_suffix("' FAILED ")?;
        let (_, name) = text.split_once("**** TEST '").filter(|(_, name)| !name.is_empty())?;
        Some(Self { code: "FAIL".to_owned(), name: name.to_owned(), line: line.clone() })
    }

    /// The 3 of `(3 of 9)`.
    pub fn get_index(&self) -> Option<u64> {
        let (_, counter) = self.line.text.rsplit_once(" (")?;
        counter.split_once(" of ")?.0.parse().ok()
    }

    pub fn fails(&self) -> bool {
        self.counts().failed > 0
    }

    /// It ran, and did as expected.
    pub fn passes(&self) -> bool {
        self.counts().passed > 0 || self.code == "XFAIL"
    }

    pub fn counts(&self) -> Counts {
        counts(&self.code, 1)
    }

    /// The program, if this is a shard of a GoogleTest program: `Suite :: dir/Program/3/16`.
    pub fn shard(&self) -> Option<&str> {
        Some(pattern!(r"^(.+)/\d+/\d+$").captures(&self.name)?.get(1)?.as_str())
    }
}

pub(super) fn counts(code: &str, tests: u64) -> Counts {
    let none = Counts::default();
    match code {
        "PASS" | "FLAKYPASS" | "FIXED" => Counts { passed: tests, ..none },
        "FAIL" | "UNRESOLVED" | "TIMEOUT" | "XPASS" | "NOEXE" | "ERROR" => {
            Counts { failed: tests, ..none }
        }
        "UNSUPPORTED" | "SKIPPED" => Counts { skipped: tests, ..none },
        _ => none,
    }
}
