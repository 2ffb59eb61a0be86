//! The failures found so far, each once.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::cause::Cause;
use crate::cause_list::{CauseSummary, list_causes, merge_causes, normalize_summaries};
use crate::excerpt::excerpt;
use crate::paths::Paths;
use crate::runners::NestedFailures;
use crate::signature::{signature, steady};
use crate::text::{base_name, counted, shorten};
use crate::{Counts, Coverage, Diagnosis, Failure, Kind, Setting};

pub(crate) const MAX_FAILURES: usize = 1000;
/// Past this many, a failure that is repeated is counted again.
const MAX_REMEMBERED: usize = 500_000;
const MAX_MESSAGE_BYTES: usize = 400;
const MAX_NAME_BYTES: usize = 1000;
const MAX_COMMAND_BYTES: usize = 2000;

/// The test or target that failed.
#[derive(Clone, Debug, Default)]
pub(crate) struct Subject {
    pub name: Option<String>,
    pub is_test: bool,
    pub reproduce: Option<Reproduce>,
    /// Its failure is inferred, or was read from a line that other programs print too. Only a runner's summary confirms it.
    pub is_tentative: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum Reproduce {
    Command(String),
    /// Only the command around the runner knows how to start it; `variables` narrow that to one test.
    Narrowed {
        variables: String,
        default: Option<&'static str>,
    },
}

impl Subject {
    pub fn test(name: &str, reproduce: Option<String>) -> Self {
        Self {
            name: Some(name.to_owned()),
            is_test: true,
            reproduce: reproduce.map(Reproduce::Command),
            is_tentative: false,
        }
    }

    pub fn into_tentative(self) -> Self {
        Self { is_tentative: true, ..self }
    }

    pub fn narrowed(name: &str, variables: String, default: Option<&'static str>) -> Self {
        Self {
            reproduce: Some(Reproduce::Narrowed { variables, default }),
            ..Self::test(name, None)
        }
    }

    pub fn command(&self) -> Option<&str> {
        match &self.reproduce {
            Some(Reproduce::Command(command)) => Some(command),
            _ => None,
        }
    }

    pub fn nameless_test() -> Self {
        Self { is_test: true, ..Self::default() }
    }

    pub fn target(name: &str, reproduce: Option<String>) -> Self {
        Self { is_test: false, ..Self::test(name, reproduce) }
    }
}

struct Enclosed {
    index: usize,
    /// `Findings::reported` before it.
    reported: u64,
    /// What narrows the enclosing command to this failure, with a space after it.
    prefix: String,
}

/// What [`Findings`] tracks for one failure.
struct Record {
    /// Its entry in `Findings::seen`.
    key: u64,
    is_test: bool,
    /// A test runner has reported it as failed.
    is_confirmed: bool,
}

/// The state of [`Findings`] before output that may turn out to belong to a test that passed.
pub(crate) struct Checkpoint {
    failure_count: usize,
    flaky_count: usize,
    reported: u64,
    counts: Option<Counts>,
    run_count: u32,
    abandoned_run_count: u32,
}

#[derive(Default)]
pub(crate) struct Findings {
    paths: Paths,
    failures: Vec<Failure>,
    /// One for each of `failures`.
    records: Vec<Record>,
    /// The failures whose command depends on the one around them.
    enclosed: Vec<Enclosed>,
    seen: HashSet<u64>,
    /// Counts every call of `report`, with repeats and failures past the limit.
    reported: u64,
    left_out: u64,
    /// The failed tests, if these findings are for the output of another runner's test.
    nested_failures: Option<NestedFailures>,
    /// Runs that started and have not reached their summary.
    abandoned_run_count: u32,
    counts: Option<Counts>,
    flaky: Vec<String>,
    flaky_left_out: u64,
    /// Causes of the step's command, whose failure is reported only when the log ends.
    command_causes: Vec<String>,
    coverage: Coverage,
}

impl Findings {
    pub fn new(setting: &Setting) -> Self {
        Self { paths: Paths::new(setting), ..Self::default() }
    }

    pub fn new_nested() -> Self {
        Self { nested_failures: Some(NestedFailures::default()), ..Self::default() }
    }

    pub fn reported(&self) -> u64 {
        self.reported
    }

    pub fn failures(&self) -> &[Failure] {
        &self.failures
    }

    pub fn is_full(&self) -> bool {
        self.failures.len() >= MAX_FAILURES
    }

    pub fn has_test(&self, name: &str) -> bool {
        self.seen.contains(&key(name))
    }

    /// `cause` is not called for a test past the limit. A repeated failure only adds its causes to the first.
    pub fn report(&mut self, subject: Subject, cause: impl FnOnce() -> Cause) {
        self.reported += 1;
        let test = subject.name.as_deref().filter(|_| subject.is_test);
        let is_confirmed = test.is_some() && !subject.is_tentative;
        if let Some(name) = test {
            let known_index = self.has_test(name).then(|| self.find_index(key(name))).flatten();
            if let Some(index) = known_index {
                self.records[index].is_confirmed |= is_confirmed;
                // A closing list names the test again, without its output.
                let cause = cause();
                if !cause.others.is_empty() {
                    let causes = list_causes(&cause, test, true, &self.paths);
                    merge_causes(&mut self.failures[index].causes, causes);
                }
                return;
            }
            if !self.admit(name) {
                return;
            }
        }
        let cause = cause();
        // Signatures are slow to make, so exact repeats and whatever is past the limit get none.
        let target = subject.name.as_ref().filter(|_| cause.weak || cause.kind == Kind::Timeout);
        let words = (&cause.anchor.text, &cause.message, &cause.marks, &cause.code);
        let others: Vec<_> = cause.others.iter().map(|other| &other.identity).collect();
        if test.is_none() && !self.admit((words, &cause.place, target, others)) {
            return;
        }
        let failure = self.failure(&subject, &cause);
        let mut failure_key = test.map(key).unwrap_or_default();
        if test.is_none() {
            let place = (failure.file.as_deref().map(base_name), failure.line);
            let identity = (&failure.signature.key, place, steady(&cause.anchor.text));
            failure_key = key(&identity);
            if !self.admit(&identity) {
                if let Some(index) = self.find_index(failure_key) {
                    merge_causes(&mut self.failures[index].causes, failure.causes);
                }
                return;
            }
        }
        self.records.push(Record { key: failure_key, is_test: subject.is_test, is_confirmed });
        let prefix = match &subject.reproduce {
            Some(Reproduce::Narrowed { variables, .. }) => Some(format!("{variables} ")),
            // The targets of an inner build mean nothing to the outer one.
            Some(Reproduce::Command(_)) if !subject.is_test && cause.reproduce.is_none() => {
                Some(String::new())
            }
            _ => None,
        };
        self.enclosed.extend(prefix.map(|prefix| Enclosed {
            index: self.failures.len(),
            reported: self.reported - 1,
            prefix,
        }));
        self.failures.push(failure);
        if let Some(nested_failures) = self.nested_failures.as_mut().filter(|_| subject.is_test) {
            nested_failures.add_failure(test, cause);
        }
    }

    /// `finish` adds `summaries` to the last failure that is not a test, or else to the last failure.
    pub fn add_command_causes(&mut self, summaries: &[CauseSummary]) {
        let causes = normalize_summaries(summaries.iter(), None, false, &self.paths);
        merge_causes(&mut self.command_causes, causes);
    }

    fn find_index(&self, failure_key: u64) -> Option<usize> {
        self.records.iter().position(|record| record.key == failure_key)
    }

    pub fn into_nested_failures(self) -> NestedFailures {
        self.nested_failures.unwrap_or_default()
    }

    /// Adds a failure that the limit must not keep out.
    pub fn insist(&mut self, subject: &Subject, cause: &Cause) {
        self.failures.push(self.failure(subject, cause));
        self.records.push(Record { key: 0, is_test: subject.is_test, is_confirmed: false });
    }

    pub fn is_new(&mut self, what: impl Hash) -> bool {
        if self.seen.len() < MAX_REMEMBERED {
            self.seen.insert(key(what))
        } else {
            !self.seen.contains(&key(what))
        }
    }

    fn admit(&mut self, what: impl Hash) -> bool {
        if !self.is_new(what) {
            return false;
        }
        self.left_out += u64::from(self.is_full());
        !self.is_full()
    }

    fn failure(&self, subject: &Subject, cause: &Cause) -> Failure {
        let name =
            cause.subject.as_deref().filter(|_| !subject.is_test).or(subject.name.as_deref());
        let mut cause = cause.clone();
        if subject.is_test {
            cause.kind = cause.kind.within_test();
        }
        let (file, in_checkout) =
            cause.place.as_ref().map(|place| self.paths.file(&place.file)).unzip();
        let reproduce = match &subject.reproduce {
            Some(Reproduce::Command(command)) => Some(command.clone()),
            Some(Reproduce::Narrowed { variables, default }) => {
                default.map(|command| format!("{variables} {command}"))
            }
            None => None,
        };
        let own = cause.reproduce.clone();
        let reproduce = if subject.is_test { reproduce.or(own) } else { own.or(reproduce) };
        let message = [cause.message.as_str(), cause.anchor.trimmed()]
            .into_iter()
            .find(|text| !text.is_empty())
            .unwrap_or("failed");
        Failure {
            kind: cause.kind,
            subject: name.map(|name| shorten(name, MAX_NAME_BYTES).into_owned()),
            file,
            line: cause.place.as_ref().and_then(|place| place.line),
            in_checkout: in_checkout.unwrap_or(false),
            message: shorten(&self.paths.shown(message), MAX_MESSAGE_BYTES).into_owned(),
            excerpt: excerpt(&cause, &self.paths),
            signature: signature(&cause, name.filter(|_| subject.is_test), name, &self.paths),
            causes: list_causes(&cause, name, subject.is_test, &self.paths),
            log_line: Some(cause.anchor.log_line).filter(|&number| number > 0),
            reproduce: reproduce
                .map(|command| self.paths.runnable(&command).into_owned())
                .filter(|command| command.len() <= MAX_COMMAND_BYTES),
        }
    }

    /// Says which command ran everything that has failed since `reported` was `since`.
    pub fn ran_by(&mut self, command: &str, since: u64) {
        for Enclosed { index, prefix, .. } in
            self.enclosed.extract_if(.., |failure| failure.reported >= since)
        {
            self.failures[index].reproduce = Some(prefix + &self.paths.runnable(command));
        }
    }

    /// Takes back the failures that turned out to be another's, or none.
    pub fn retract(&mut self, wrong: impl Fn(&Failure) -> bool) {
        self.remove_failures(|_, failure, _| wrong(failure));
    }

    /// Keeps only the tests that a runner has reported as failed.
    pub fn retain_confirmed_tests(&mut self) {
        self.remove_failures(|_, _, record| !record.is_confirmed);
    }

    /// `should_remove` gets each failure with its index and its record.
    fn remove_failures(&mut self, should_remove: impl Fn(usize, &Failure, &Record) -> bool) {
        let entries =
            std::mem::take(&mut self.failures).into_iter().zip(std::mem::take(&mut self.records));
        for (index, (failure, record)) in entries.enumerate() {
            if should_remove(index, &failure, &record) {
                if record.is_test {
                    self.seen.remove(&record.key);
                }
                self.enclosed.clear();
            } else {
                self.failures.push(failure);
                self.records.push(record);
            }
        }
    }

    pub fn create_checkpoint(&self) -> Checkpoint {
        Checkpoint {
            failure_count: self.failures.len(),
            flaky_count: self.flaky.len(),
            reported: self.reported,
            counts: self.counts,
            run_count: self.coverage.runs,
            abandoned_run_count: self.abandoned_run_count,
        }
    }

    /// Discards the failures, totals and runs found since `checkpoint`.
    pub fn roll_back(&mut self, checkpoint: &Checkpoint) {
        if self.failures.len() > checkpoint.failure_count {
            self.remove_failures(|index, _, _| index >= checkpoint.failure_count);
        }
        self.flaky.truncate(checkpoint.flaky_count);
        self.reported = checkpoint.reported;
        self.counts = checkpoint.counts;
        self.coverage.runs = checkpoint.run_count;
        self.abandoned_run_count = checkpoint.abandoned_run_count;
    }

    /// A runner's summary has failed tests, which confirms the tentative ones.
    pub fn confirm_failed_tests(&mut self) {
        self.records.iter_mut().for_each(|record| record.is_confirmed |= record.is_test);
    }

    pub fn count(&mut self, counts: Counts) {
        self.counts = Some(self.counts.unwrap_or_default().plus(counts));
    }

    pub fn get_failed_test_count(&self) -> u64 {
        self.counts.map_or(0, |counts| counts.failed)
    }

    /// A test runner has come to its summary.
    pub fn end_run(&mut self, counts: Counts) {
        self.count(counts);
        if counts.failed > 0 {
            self.confirm_failed_tests();
        }
        self.coverage.runs = self.coverage.runs.saturating_add(1);
    }

    pub fn runs(&self) -> u32 {
        self.coverage.runs
    }

    /// A test runner never came to its summary.
    pub fn abandon_run(&mut self) {
        self.abandoned_run_count = self.abandoned_run_count.saturating_add(1);
    }

    /// Reverts `run_count` calls of `abandon_run`, for runs that reached their summary after all.
    pub fn resume_runs(&mut self, run_count: u32) {
        self.abandoned_run_count = self.abandoned_run_count.saturating_sub(run_count);
    }

    pub fn take_counts(&mut self) -> Option<Counts> {
        self.counts.take()
    }

    pub fn flaky(&mut self, name: &str) {
        if self.flaky.len() >= MAX_FAILURES {
            self.flaky_left_out += 1;
        } else if !self.flaky.iter().any(|known| known == name) {
            self.flaky.push(shorten(name, MAX_NAME_BYTES).into_owned());
        }
    }

    pub fn finish(mut self) -> Diagnosis {
        let command_index = self.records.iter().rposition(|record| !record.is_test);
        if let Some(index) = command_index.or(self.failures.len().checked_sub(1)) {
            merge_causes(
                &mut self.failures[index].causes,
                std::mem::take(&mut self.command_causes),
            );
        }
        // A test that failed its last retry too is no flake.
        self.flaky.retain(|name| !self.seen.contains(&key(name.as_str())));
        self.failures.sort_by_key(|failure| failure.log_line.unwrap_or(u64::MAX));
        let notes = [(self.left_out, "failure"), (self.flaky_left_out, "flaky test")]
            .into_iter()
            .filter(|&(count, _)| count > 0)
            .map(|(count, noun)| {
                format!("Left out {} after the first {MAX_FAILURES}.", counted(count, noun))
            })
            .collect();
        self.coverage.unfinished |= self.left_out > 0 || self.abandoned_run_count > 0;
        let Self { failures, counts, flaky, coverage, .. } = self;
        Diagnosis { failures, counts, flaky, notes, coverage }
    }
}

pub(crate) fn key(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
