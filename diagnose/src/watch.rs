//! Notes which of a few tests and targets are named as passed.
//!
//! This reads every line, apart from the search for failures, so that watching changes no signature.

use std::collections::BTreeSet;

use crate::Coverage;
use crate::line::Line;
use crate::runners::lit::Status;
use crate::text::pattern;

/// No line with a test's result is longer.
const MAX_LINE_BYTES: usize = 4096;

pub(crate) struct Watch {
    watched: BTreeSet<String>,
    passed: BTreeSet<String>,
    unbuilt: BTreeSet<String>,
    /// Under a heading of lit's such as `Passed Tests (3):`.
    in_passes: bool,
    /// The start of the line that has not ended.
    partial: Vec<u8>,
}

impl Watch {
    /// Absent if there is nothing to watch.
    pub fn new(names: &[String]) -> Option<Self> {
        (!names.is_empty()).then(|| Self {
            watched: names.iter().cloned().collect(),
            passed: BTreeSet::new(),
            unbuilt: BTreeSet::new(),
            in_passes: false,
            partial: Vec::new(),
        })
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|byte| matches!(byte, b'\n' | b'\r')) {
            let room = MAX_LINE_BYTES - self.partial.len();
            self.partial.extend_from_slice(&piece[..piece.len().min(room)]);
            if matches!(piece.last(), Some(b'\n' | b'\r')) {
                self.end_line();
            }
        }
    }

    pub fn finish(mut self, coverage: &mut Coverage) {
        self.end_line();
        coverage.passed = self.passed.difference(&self.unbuilt).cloned().collect();
        coverage.unbuilt = self.unbuilt.into_iter().collect();
    }

    fn end_line(&mut self) {
        let line = Line::new(0, &self.partial);
        self.partial.clear();
        if !line.is_blank() {
            self.read(&line);
        }
    }

    fn read(&mut self, line: &Line) {
        let text = line.trimmed();
        if self.in_passes && line.indent() > 0 {
            return self.pass(text);
        }
        self.in_passes =
            pattern!(r"^(?:Passed[A-Za-z ]*|Expectedly Failed) Tests \(\d+\):$").is_match(text);
        if let Some((status, _)) = Status::read(line) {
            if status.passes() {
                self.pass(&status.name);
            }
        } else if let Some(outputs) = text.strip_prefix("FAILED: ") {
            let failed = outputs.split(' ').filter_map(|output| self.watched.get(output));
            self.unbuilt.extend(failed.cloned());
        } else if let Some(name) = built_target(line).or_else(|| passed_test(text)) {
            self.pass(name);
        }
    }

    fn pass(&mut self, name: &str) {
        self.passed.extend(self.watched.get(name).cloned());
    }
}

/// ninja prints CMake's description of an edge when the edge has ended.
fn built_target(line: &Line) -> Option<&str> {
    line.ninja_progress()?;
    let shape = pattern!(r"\] (?:Building \S+ object|Linking \S+ (?:executable|\w+ \w+)) (\S+)$");
    Some(shape.captures(&line.text)?.get(1)?.as_str())
}

fn passed_test(text: &str) -> Option<&str> {
    let shapes = [
        // GoogleTest
        pattern!(r"\[ {7}OK \] (\S+)"),
        // ctest
        pattern!(r"^(?:\d+/\d+ )? *Test +#\d+: (.+?) \.* +Passed +[\d.]+ sec$"),
        // cargo, then unittest
        pattern!(r"^test (.+?)(?: - should panic)? \.\.\. ok$"),
        pattern!(r"^(\w+ \([\w./-]+\)) \.\.\. ok$"),
        // pytest with `-v`, then with `-rp` or several workers
        pattern!(r"^(\S+\.py::.+?)(?: <- \S+)? PASSED(?: +\[[ \d%/]+\])?$"),
        pattern!(r"^(?:\[gw\d+\] (?:\[ *\d+%\] )?)?PASSED (\S+\.py::.+)$"),
        // go
        pattern!(r"^--- PASS: (\S+)"),
        // Automake, TAP and Meson
        pattern!(r"^PASS: ([\w./+-]+)$"),
        pattern!(r"^ok \d+ (?:- )?([^#]+)$"),
        pattern!(r"^\d+/\d+ +(\S.*?) +OK +[\d.]+ ?s"),
    ];
    shapes.iter().find_map(|shape| Some(shape.captures(text)?.get(1)?.as_str()))
}
