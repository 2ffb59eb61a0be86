//! What lit shows of one test.

use super::script::{Piece, Script};
use super::{RULE, Status};
use crate::Kind;
use crate::announcement::Announcement;
use crate::cause::Weight;
use crate::context::Context;
use crate::explain::choose;
use crate::findings::Subject;
use crate::line::Line;
use crate::output::Output;
use crate::text::{base_name, escape, pattern, quote};

#[derive(Default)]
pub(crate) struct Block {
    /// None if the log starts within the block.
    status: Option<Status>,
    script: Script,
    /// With bash, all RUN lines share one stdout, which is shown first.
    stdout: Vec<Line>,
    /// Of the last RUN line, or the last GoogleTest case.
    output: Output,
    /// How the test and its last command ended.
    ending: Vec<Line>,
    /// The failed cases of a GoogleTest shard: the command of each, and all but the last one's output.
    cases: Vec<(Line, Vec<Line>)>,
    /// The size of the output in `cases`.
    case_bytes: usize,
    /// Some output of `cases` was dropped.
    is_truncated: bool,
    frame: Frame,
}

/// Where the block ends. A test's own output can hold rules, and even whole runs of lit.
#[derive(Default)]
struct Frame {
    in_section: bool,
    after_dashes: bool,
    after_rule: bool,
    /// A status line of a lit under test was seen, and so many of its blocks are open.
    nested: Option<usize>,
    after_nested_status: bool,
    /// A nested run has as many tests as this one, so their status lines look alike.
    nested_has_same_total: bool,
    /// A nested block is open and has no section yet, so the next rule closes it.
    in_nested_preamble: bool,
    is_closed: bool,
}

const MAX_CASES: usize = 500;
/// The output that is kept of all cases together. Past it each case keeps `MIN_CASE_BYTES`.
const MAX_SHARD_BYTES: usize = 2 << 20;
const MIN_CASE_BYTES: usize = 8192;

/// A line that only lit prints around a test's output.
pub(super) fn is_markup(line: &Line) -> bool {
    let text = line.trimmed();
    let starts = [
        "Script(shard):",
        "Command Output (",
        "# RUN: at line ",
        "RUN: at line ",
        ": 'RUN: at line ",
        "+ : 'RUN: at line ",
        "$ \":\" \"RUN: at line ",
        "# executed command: ",
        "# .---command ",
        "# | ",
        "# command stderr:",
        ".---command ",
        "# error: command failed with",
        "error: command failed with exit status",
    ];
    starts.iter().any(|start| text.starts_with(start))
}

/// The first line of a block, but only after a status line: other programs print the same.
pub(super) fn is_opening(line: &Line) -> bool {
    line.trimmed() == "Script:" || line.trimmed().starts_with("Exit Code: ")
}

fn is_ending(text: &str) -> bool {
    pattern!(
        r"^(?:Exit Code: |Timeout: |(?:# )?error: command (?:failed with exit|reached timeout))"
    )
    .is_match(text)
}

/// What lit prints around the commands of a RUN line.
fn is_decoration(text: &str) -> bool {
    let decoration = pattern!(
        r"^(?:# (?:executed command|command (?:stderr|output))|(?:# )?(?:[.`]---|note: command had no)"
        r#"|\$ "|Script(?:\(shard\))?:$|GTEST_OUTPUT=)"#
    );
    decoration.is_match(text)
}

impl Block {
    pub fn new(status: Option<Status>) -> Self {
        Self { status, ..Self::default() }
    }

    pub fn named(self, status: Status) -> Self {
        Self { status: Some(status), ..self }
    }

    pub fn is_nameless(&self) -> bool {
        self.status.is_none()
    }

    pub fn mentions(&self, test: &str) -> bool {
        let file = base_name(test.rsplit(" :: ").next().unwrap_or(test));
        self.output.latest().chain(self.script.last()).any(|line| line.text.contains(file))
    }

    pub fn is_closed(&self) -> bool {
        self.frame.is_closed
    }

    /// Whether the line shows that the block's own end is missing. `total` is that of the run.
    pub fn is_ended_by(&mut self, line: &Line, total: Option<u64>) -> bool {
        // A test that passed may have run lit on as many tests as this run has, or on tests that fail.
        let passed_status = self.status.as_ref().filter(|status| !status.fails());
        let is_in_passed_output = passed_status.is_some() && self.frame.in_section;
        let frame = &mut self.frame;
        let text = line.trimmed();
        // lit's internal shell quotes a command's output.
        if text.starts_with("# |") {
            return false;
        }
        if let Some((status, its_total)) = Status::read(line) {
            let is_nested = is_in_passed_output
                && (frame.nested_has_same_total
                    || status.get_index() <= passed_status.and_then(Status::get_index));
            if !is_nested
                && (its_total == total
                    || (total.is_none() && (frame.after_rule || !frame.in_section)))
            {
                return true;
            }
            frame.nested.get_or_insert(0);
            frame.nested_has_same_total |= its_total == total;
            frame.after_nested_status = true;
            return false;
        }
        // Under `-a`, the block of a nested test that passed has no banner.
        let opens_passed_block = std::mem::take(&mut frame.after_nested_status) && is_opening(line);
        if opens_passed_block || Status::from_banner(line).is_some() {
            if frame.nested.is_none() && !is_in_passed_output {
                return true;
            }
            *frame.nested.get_or_insert(0) += 1;
            frame.in_nested_preamble = true;
        } else if frame.nested.is_none() && !is_in_passed_output {
            return (frame.after_rule && text.contains(" Tests ("))
                || text.starts_with("Failed Tests (")
                || text.starts_with("Testing Time: ");
        }
        false
    }

    pub fn push(&mut self, mut line: Line) {
        if self.read_frame(&line) || self.read_case(&line) {
            return;
        }
        if let Some(piece) = self.script.read(&line) {
            if piece == Piece::Next {
                self.output.take();
                self.ending.retain(|line| !line.text.contains("error: "));
            }
            return;
        }
        let text = line.trimmed();
        if let Some(output) = text.strip_prefix("# |") {
            line.text = output.strip_prefix(' ').unwrap_or(output).to_owned();
        } else if is_ending(text) {
            // Older versions list the script first.
            if !self.frame.in_section && self.cases.is_empty() && text.starts_with("Exit Code") {
                self.output.take();
            }
            if self.ending.len() < 4 {
                self.ending.push(line);
            }
            return;
        } else if is_decoration(text)
            || (self.script.last().is_some() && pattern!(r"^\++ [\w/.]").is_match(text))
        {
            return;
        }
        // From GoogleTest's own report, which leaves out the word.
        if !self.cases.is_empty() && self.output.latest().next().is_none() {
            line = crate::tools::as_gtest_failure(line);
        }
        self.output.push(line);
    }

    fn read_frame(&mut self, line: &Line) -> bool {
        let (text, frame) = (line.trimmed(), &mut self.frame);
        if text.is_empty() {
            return false;
        }
        let is_rule = text == RULE;
        if is_rule && (frame.after_dashes || !frame.in_section || frame.in_nested_preamble) {
            frame.in_nested_preamble = false;
            match &mut frame.nested {
                Some(open) if *open > 0 => *open -= 1,
                _ => frame.is_closed = true,
            }
        }
        (frame.after_dashes, frame.after_rule) = (text == "--", is_rule);
        if text.starts_with("Command Output (") {
            (frame.in_section, frame.in_nested_preamble) = (true, false);
            self.is_truncated |= self.output.is_full();
            self.stdout = self.output.take();
            return true;
        }
        is_rule || text == "--"
    }

    fn read_case(&mut self, line: &Line) -> bool {
        let is_case = line.text.contains(" --gtest_filter=")
            && self.script.last().is_none()
            && !self.frame.in_section;
        if is_case && self.cases.len() < MAX_CASES {
            self.is_truncated |= self.output.is_full();
            let mut output = self.output.take();
            let limit = MAX_SHARD_BYTES.saturating_sub(self.case_bytes).max(MIN_CASE_BYTES);
            let mut bytes = 0;
            output.retain(|line| {
                bytes += line.text.len() + 1;
                bytes < limit
            });
            self.is_truncated |= bytes >= limit;
            self.case_bytes += bytes.min(limit);
            if let Some((_, previous)) = self.cases.last_mut() {
                *previous = output;
            }
            self.cases.push((line.clone(), Vec::new()));
        }
        is_case
    }

    pub fn report(mut self, context: &mut Context) {
        if self.status.as_ref().is_some_and(|status| !status.fails()) {
            return;
        }
        context.overflows += u64::from(self.is_truncated);
        let mut output = context.drain(&mut self.output);
        if let Some((_, last)) = self.cases.last_mut() {
            *last = std::mem::take(&mut output);
        }
        output.splice(..0, std::mem::take(&mut self.stdout));
        let Some(status) = &self.status else { return self.report_nameless(output, context) };

        for (command, output) in &self.cases {
            let case =
                command.text.rsplit("--gtest_filter=").next().unwrap_or_default().trim_matches('"');
            let name = status.shard().map_or(status.name.clone(), |program| {
                format!("{program}/{}", case.replacen('.', "/", 1))
            });
            let subject = Subject::test(&name, Some(command.trimmed().to_owned()));
            context.fail(&Announcement::new(subject, status.line.clone()), output);
        }
        if !self.cases.is_empty() {
            return;
        }
        if status.shard().is_some() {
            // The shard died in the case that started last.
            output.drain(
                ..output.iter().rposition(|line| line.text.contains("[ RUN      ]")).unwrap_or(0),
            );
        } else if status.code == "XPASS" {
            output.clear();
        }
        context.fail(
            &self.announcement(self.subject(status), status.line.clone(), &status.code),
            &output,
        );
    }

    fn report_nameless(self, mut output: Vec<Line>, context: &mut Context) {
        output.extend(self.cases.iter().flat_map(|(_, lines)| lines.iter().cloned()));
        let is_firm = || {
            choose(context.causes(&output), true).is_some_and(|cause| cause.weight == Weight::Firm)
        };
        let failed =
            self.ending.first().map_or_else(is_firm, |line| !line.text.ends_with("Exit Code: 0"));
        if let Some(line) = self.ending.first().or(output.first()).filter(|_| failed) {
            let subject = Subject {
                reproduce: self.script.command().map(crate::findings::Reproduce::Command),
                ..Subject::nameless_test()
            };
            context.fail(&self.announcement(subject, line.clone(), "FAIL"), &output);
        }
    }

    fn subject(&self, status: &Status) -> Subject {
        if let Some(command) = self.script.command().filter(|_| status.code == "FAIL") {
            return Subject::test(&status.name, Some(command));
        }
        // How many shards there are depends on the machine.
        let filter = match status.shard() {
            Some(program) => format!("^{}/", escape(program)),
            None => format!("^{}$", escape(&status.name)),
        };
        Subject::narrowed(
            &status.name,
            format!("LIT_FILTER={}", quote(&filter)),
            Some("lit -v test"),
        )
    }

    fn announcement(&self, subject: Subject, line: Line, code: &str) -> Announcement {
        let field =
            |name: &str| self.ending.iter().find_map(|line| Some(line.text.split_once(name)?.1));
        let announcement = match (code, field("Timeout: ")) {
            (_, Some(how)) => Announcement::new(subject, line).ended(Kind::Timeout, how),
            ("TIMEOUT", None) => Announcement::new(subject, line).ended(Kind::Timeout, "timed out"),
            ("XPASS", None) => Announcement::new(subject, line)
                .ended(Kind::Test, "passed, though it is expected to fail"),
            _ => Announcement::new(subject, line)
                .exited(field("Exit Code: ").or_else(|| field("exit status: "))),
        };
        let mut status: Vec<Line> = self.ending.iter().chain(self.script.last()).cloned().collect();
        status.sort_by_key(|line| line.number);
        Announcement { status, names_command: self.script.last().is_some(), ..announcement }
    }
}
