//! What runners share: the output that none of them has claimed, and the ways to report a failure.

use std::sync::Arc;

use crate::announcement::{Announcement, with_complaints};
use crate::cause::{Cause, Weight};
use crate::explain::{causes, choose, is_outlived, telling};
use crate::findings::{Findings, Subject};
use crate::line::Line;
use crate::output::Output;
use crate::runners::NestedFailures;
use crate::text::pattern;
use crate::{Kind, Rule, Setting};

pub(crate) struct Context {
    pub findings: Findings,
    /// Output since the last boundary. Some runners name a failure only after it.
    pub loose: Output,
    /// The failed ninja edge whose output is being read.
    pub edge: Option<Subject>,
    /// The best explanation so far, should the log turn out to have failed with no firm cause.
    pub fallback: Option<(Subject, Cause)>,
    /// A line has said that something failed, though not why.
    pub has_echo: bool,
    /// The CI system's own word that the step failed.
    pub stated_ending: Option<String>,
    /// How many commands and tests printed more about their trouble than was kept.
    pub overflows: u64,
    /// `Findings::reported` when the script's current command began.
    command_start: u64,
    /// The line at which the first summary ended since that command began to fail.
    summary: Option<u64>,
    is_inner: bool,
    rules: Arc<[Rule]>,
}

impl Context {
    pub fn new(setting: &Setting, rules: Arc<[Rule]>) -> Self {
        Self {
            findings: Findings::new(setting),
            loose: Output::default(),
            edge: None,
            fallback: None,
            has_echo: false,
            stated_ending: None,
            overflows: 0,
            command_start: 0,
            summary: None,
            is_inner: false,
            rules,
        }
    }

    /// A context for the output of one test. It looks for no further nested runners, which bounds the nesting.
    pub fn new_nested(rules: Arc<[Rule]>) -> Self {
        Self {
            is_inner: true,
            findings: Findings::new_nested(),
            ..Self::new(&Setting::default(), rules)
        }
    }

    pub fn rules(&self) -> Arc<[Rule]> {
        Arc::clone(&self.rules)
    }

    pub fn causes(&self, output: &[Line]) -> Vec<Cause> {
        causes(output, &self.rules)
    }

    /// Empties `output`, and remembers if some of it was lost.
    pub fn drain(&mut self, output: &mut Output) -> Vec<Line> {
        self.overflows += u64::from(output.is_full());
        output.take()
    }

    /// Reports a failed test or command, with the cause that its output gives.
    pub fn fail(&mut self, announcement: &Announcement, output: &[Line]) {
        self.report_failure(announcement, output, false);
    }

    /// As `fail`, for a test that may only wrap another runner, whose first failure is then its cause.
    pub fn fail_wrapper(&mut self, announcement: &Announcement, output: &[Line]) {
        self.report_failure(announcement, output, !announcement.is_timeout());
    }

    fn report_failure(
        &mut self,
        announcement: &Announcement,
        output: &[Line],
        prefers_nested: bool,
    ) {
        let is_test = announcement.subject.is_test;
        self.findings.report(announcement.subject.clone(), || {
            let found = choose(causes(output, &self.rules), is_test);
            let mut nested = if is_test && !self.is_inner && !output.is_empty() {
                NestedFailures::read(output, Self::new_nested(Arc::clone(&self.rules)))
            } else {
                NestedFailures::default()
            };
            if nested.is_empty() {
                return announcement.cause(found, output);
            }
            let direct_causes = found.iter().flat_map(|cause| cause.others.clone()).collect();
            let cause = match nested.first_cause.take().filter(|_| prefers_nested) {
                Some(cause) => cause.preceded_by([&announcement.line]),
                None => announcement.cause(found, output),
            };
            Cause { others: nested.combine_with(direct_causes), ..cause }
        });
    }

    /// Reports a test that started and got no result, if its output shows that it died.
    /// Otherwise the log may simply have been cut.
    pub fn fail_unfinished(&mut self, announcement: &Announcement, output: &[Line]) {
        self.findings.abandon_run();
        let found = choose(self.causes(output), true);
        let died = self.edge.is_some()
            || found
                .as_ref()
                .is_some_and(|cause| cause.weight != Weight::Hint || !is_outlived(cause, output));
        let cause = announcement.cause(found, output);
        if died {
            self.findings.report(announcement.subject.clone().into_tentative(), || cause);
        } else if !self.has_echo {
            self.fallback = Some((announcement.subject.clone(), cause));
        }
    }

    /// Keeps a line that says that something failed, in case nothing says what.
    pub fn echo(&mut self, subject: Subject, cause: Cause) {
        // A firm cause or an earlier echo is nearer to the failure, unless it says nothing.
        let stays = |(_, known): &(Subject, Cause)| {
            (self.has_echo || known.weight == Weight::Firm) && (!known.weak || cause.weak)
        };
        if !self.fallback.as_ref().is_some_and(stays) {
            self.fallback = Some((subject, cause));
        }
        self.has_echo = true;
    }

    /// Keeps the cause in output that seems to have passed, in case the log has no other.
    pub fn keep_fallback(&mut self, output: &[Line]) {
        if let Some(cause) = choose(self.causes(output), false)
            .filter(|cause| cause.weight == Weight::Firm && !self.has_echo)
        {
            self.fallback = Some((Subject::default(), cause));
        }
    }

    /// A script starts its next command.
    pub fn next_command(&mut self) {
        (self.command_start, self.summary) = (self.findings.reported(), None);
    }

    /// A test runner's summary has ended at this line.
    pub fn end_summary(&mut self, line: u64) {
        if self.findings.reported() > self.command_start {
            self.summary.get_or_insert(line);
        }
    }

    /// The cause of another command's failure, in what follows a failed test runner.
    fn after_summary(&self, mut found: Vec<Cause>) -> Option<Cause> {
        let summary = self.summary?;
        // Scripts print the logs of failed tests once more.
        let is_repeated = |cause: &Cause| {
            let mut known = self.findings.failures().iter();
            known.any(|it| {
                it.message == cause.message || it.excerpt.contains(cause.anchor.trimmed())
            })
        };
        found.retain(|cause| {
            cause.anchor.number >= summary
                && cause.weight == Weight::Firm
                && !cause.weak
                && !passes_on(cause)
                && !is_repeated(cause)
        });
        choose(found, false)
    }

    /// Judges the loose output on its own, since no runner will name a failure for it.
    pub fn settle(&mut self) {
        let output = self.loose.take();
        self.settle_output(&output, false);
    }

    /// As `settle`. Output that ends the log has not been outlived by anything else.
    pub fn settle_output(&mut self, output: &[Line], ends_log: bool) {
        let found = self.causes(output);
        let echo = found.iter().find(|cause| cause.weight == Weight::Echo).cloned();
        let late = self.summary.and_then(|_| self.after_summary(found.clone()));
        let Some(cause) = choose(found, false) else { return };
        let subject = match self.edge.clone() {
            Some(edge) => edge,
            None if is_in_test(&cause, output) => Subject::nameless_test(),
            None => Subject::default(),
        };
        // A script that sees its command fail says so in a thousand ways.
        let may_wrap = matches!(cause.kind, Kind::Script | Kind::Configure) && !cause.by_rule;
        if may_wrap && self.findings.reported() > self.command_start && self.edge.is_none() {
            if let Some(cause) = late {
                self.findings.report(Subject::default(), || cause);
            }
            return;
        }
        if cause.weight == Weight::Firm {
            return self.findings.report(subject, || cause);
        }
        match echo {
            Some(echo)
                if cause.weight > Weight::Echo && cause.span().end() + 20 >= echo.anchor.number =>
            {
                self.echo(subject, with_complaints(cause, output));
            }
            Some(echo) => self.echo(subject, behind_echo(echo, output)),
            None if ends_log && !is_outlived(&cause, output) => {
                self.echo(subject, with_complaints(cause, output))
            }
            None if !self.has_echo => self.fallback = Some((subject, cause)),
            None => {}
        }
    }
}

/// Whether it says only that a command or some tests failed, as the script around them would.
fn passes_on(cause: &Cause) -> bool {
    let status = pattern!(
        r"(?i-u)\b(?:exit(?:ed|ing)?|exit_?(?:code|status)|return_?code|retcode|rc|ret|non-?zero|SystemExit)\b"
        r"|\b(?:returned|status|code)[ =:(]{1,4}-?\d|CalledProcess|(?:Command|Process|Build|Test)\w*(?:Error|Fail|Exception)"
        r"|\b(?:subprocess\.(?:call|run)|os\.system)\b|^[\w.]+: -?\d+$"
    );
    let failed = pattern!(
        r"(?i-u)fail|unsuccessful|did not (?:pass|succeed)|\berrors? (?:while )?(?:running|executing)"
    );
    let what = pattern!(
        r"(?i-u)\b(?:tests?|testing|suites?|checks?|command|process|step|stage|build|job|run|running|execute"
        r"|lit|ctest|pytest|ninja|make|cmake|cargo)\b|^(?:[\w.]+: )?\w*fail\w*[.!]*$"
    );
    let message = &cause.message;
    status.is_match(message)
        || (failed.is_match(message) && what.is_match(message))
        || (message.starts_with("AssertionError")
            && cause.code.as_ref().is_some_and(|it| status.is_match(it)))
}

/// Whether a runner has left a trace around the cause, in a log that has lost its result.
fn is_in_test(cause: &Cause, output: &[Line]) -> bool {
    let trace =
        pattern!(r"^#\d+ .*\btesting::(?:Test|UnitTest)::Run|^thread '\w+::.* panicked at ");
    let is_near = |line: &&Line| line.number.abs_diff(cause.anchor.number) <= 60;
    cause.kind == Kind::Script
        && cause.weight == Weight::Firm
        && (cause.anchor.ctest.is_some()
            || output.iter().filter(is_near).any(|line| trace.is_match(line.trimmed())))
}

/// What an echo passes on, as far as the lines before it tell.
fn behind_echo(echo: Cause, output: &[Line]) -> Cause {
    let before = &output[..output.partition_point(|line| line.number < echo.anchor.number)];
    let Some(cause) = telling(before) else { return echo };
    let message = if cause.weak { echo.message } else { cause.message.clone() };
    Cause { kind: echo.kind, message, ..cause }.followed_by([&echo.anchor])
}
