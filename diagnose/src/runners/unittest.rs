//! Python's unittest, which reports each failure under a heading once all tests have run.

use super::{Entry, Hold, Runner, entry};
use crate::Counts;
use crate::announcement::Announcement;
use crate::context::Context;
use crate::findings::Subject;
use crate::line::Line;
use crate::output::Output;
use crate::text::pattern;

pub(super) const ENTRY: Entry = entry::<Unittest>(&["FAIL", "RROR", "Ran "]);

#[derive(Default)]
struct Unittest {
    failed: Option<Announcement>,
    output: Output,
    follows_rule: bool,
    /// Headings that repeat the test before them, as subtests do. unittest counts each as a failure.
    repeated_heading_count: u64,
    /// From `Ran 3 tests`, until the result that follows it.
    test_count: Option<u64>,
}

impl Runner for Unittest {
    fn read(&mut self, line: Line, context: &mut Context) -> Option<Line> {
        let text = line.trimmed();
        let follows_rule =
            std::mem::replace(&mut self.follows_rule, text.starts_with("=========="));
        if let Some(test_count) = self.test_count.take_if(|_| !line.is_blank()) {
            let repeated_heading_count = std::mem::take(&mut self.repeated_heading_count);
            if let Some(counts) = parse_result(text, test_count, repeated_heading_count) {
                context.findings.end_run(counts);
                return Some(line);
            }
        }
        let heading = || {
            pattern!(
                r"^(?:FAIL|ERROR|UNEXPECTED SUCCESS): (?<name>(?<method>\w+) \((?<path>[\w./-]+)\))"
            )
            .captures(text)
            // Other programs print `ERROR: download (timeout)`.
            .filter(|found| {
                follows_rule
                    || pattern!(r"^(?:test|setUp|tearDown|runTest)").is_match(&found["method"])
            })
        };
        if let Some(found) = line.alarming.then(heading).flatten() {
            let previous_name =
                self.failed.as_ref().and_then(|failed| failed.subject.name.as_deref());
            self.repeated_heading_count += u64::from(previous_name == Some(&found["name"]));
            self.end_report(context);
            // Whatever the tests printed as they ran.
            context.loose.take();
            // Since Python 3.11, the path ends with the method.
            let class = found["path"]
                .strip_suffix(&found["method"])
                .map_or(&found["path"], |path| path.trim_end_matches('.'));
            let command = format!("python3 -m unittest {class}.{}", &found["method"]);
            self.failed = Some(Announcement::new(
                Subject::test(&found["name"], (!class.contains('/')).then_some(command))
                    .into_tentative(),
                line.clone(),
            ));
        } else if text.starts_with("Ran ") && pattern!(r"^Ran \d+ tests? in ").is_match(text) {
            self.end_report(context);
            self.test_count = text.split(' ').nth(1).and_then(|count| count.parse().ok());
            context.loose.take();
            context.end_summary(line.number);
        } else if self.failed.is_none() {
            return Some(line);
        } else if !text.starts_with("==========") && !text.starts_with("----------") {
            self.output.push(line);
        }
        None
    }

    fn holds(&self) -> Hold {
        if self.failed.is_some() { Hold::Live } else { Hold::Nothing }
    }

    fn close(&mut self, context: &mut Context) {
        if self.failed.is_some() {
            context.findings.abandon_run();
        }
        self.end_report(context);
    }
}

/// Reads a result such as `FAILED (failures=1, skipped=2)` for a run of `test_count` tests.
fn parse_result(text: &str, test_count: u64, repeated_heading_count: u64) -> Option<Counts> {
    let found = pattern!(r"^(?:OK|FAILED|NO TESTS RAN)(?: \((?<fields>.*)\))?$").captures(text)?;
    let fields = found.name("fields").map_or("", |fields| fields.as_str());
    let sum_fields = |names: &[&str]| {
        let pairs = fields.split(", ").filter_map(|field| field.split_once('='));
        let values = pairs
            .filter(|(name, _)| names.contains(name))
            .filter_map(|(_, value)| value.parse().ok());
        values.fold(0, u64::saturating_add)
    };
    let failed = sum_fields(&["failures", "errors", "unexpected successes"])
        .saturating_sub(repeated_heading_count);
    let skipped = sum_fields(&["skipped"]);
    Some(Counts {
        passed: test_count.saturating_sub(failed).saturating_sub(skipped),
        failed,
        skipped,
    })
}

impl Unittest {
    fn end_report(&mut self, context: &mut Context) {
        if let Some(announcement) = self.failed.take() {
            let output = context.drain(&mut self.output);
            context.fail(&announcement, &output);
        }
    }
}
