//! Result files, which name failed tests more surely than a log does.

mod junit;
mod lit_json;

use std::cell::Cell;
use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read};

use crate::alarm::is_alarming;
use crate::cause_list::merge_causes;
use crate::context::Context;
use crate::findings::MAX_FAILURES;
use crate::line::Line;
use crate::text::{counted, pattern, plain, shorten};
use crate::{Counts, Diagnosis, Failure, Kind, Setting};

/// The most that one test's entry may take. The file itself may be of any size.
const MAX_ENTRY_BYTES: usize = 8 << 20;

/// The error for a file that ends in the middle of its document.
const TRUNCATION_ERROR: &str = "it is cut short";

/// Summed over the files of one format.
#[derive(Default)]
struct Totals {
    counts: Counts,
    complete_file_count: u32,
}

/// Whether a file that starts with these bytes is JUnit XML or lit's JSON, and so no log.
pub fn is_result_file(start: &[u8]) -> bool {
    let start = String::from_utf8_lossy(start);
    pattern!(
        r#"^\u{feff}?\s*(?:<\?xml|<testsuite|<!DOCTYPE testsuite|\{\s*"(?:__version__|elapsed|tests)"\s*:)"#
    ).is_match(&start)
}

impl Diagnosis {
    /// Adds what JUnit XML and lit JSON files say to what the log said, without doubles.
    ///
    /// A file that is cut or malformed gives the tests before the fault, and a note with its name.
    pub fn merge_results<N: AsRef<str>>(
        &mut self,
        setting: &Setting,
        files: impl IntoIterator<Item = (N, impl Read)>,
    ) {
        let mut context = Context::new(setting, setting.rules.as_slice().into());
        // A run may write both formats, so each is summed on its own.
        let mut totals: HashMap<Format, Totals> = HashMap::new();
        let mut passes = Passes::among(&setting.watched);
        for (name, file) in files {
            let room = Cell::new(MAX_ENTRY_BYTES);
            let mut file = BufReader::new(Metered { file, room: &room });
            let read = Format::of(&mut file).and_then(|format| {
                let read =
                    format.read(file, &mut context, &mut passes, || room.set(MAX_ENTRY_BYTES));
                let counts = context.findings.take_counts();
                if read.as_ref().is_err_and(|fault| counts.is_some() || fault == TRUNCATION_ERROR) {
                    context.findings.abandon_run();
                }
                if read.is_ok() || counts.is_some() {
                    let totals = totals.entry(format).or_default();
                    totals.counts = totals.counts.plus(counts.unwrap_or_default());
                    totals.complete_file_count += u32::from(read.is_ok());
                }
                read
            });
            if let Err(fault) | Ok(Some(fault)) = read {
                self.notes.push(one_line(&format!(
                    "Could not read all of {}: {}.",
                    name.as_ref(),
                    shorten(&fault, 200)
                )));
            }
        }
        if self.coverage.runs == 0 {
            let file_counts = totals.values().map(|totals| totals.complete_file_count);
            self.coverage.runs = file_counts.max().unwrap_or(0);
        }
        // A failure in either format counts.
        if let Some(fullest) = totals
            .into_values()
            .map(|totals| totals.counts)
            .max_by_key(|counts| (counts.failed, counts.total(), counts.passed))
        {
            context.findings.count(fullest);
        }
        self.coverage.unfinished |= context.overflows > 0;
        self.merge(context.findings.finish());
        self.coverage.passed.extend(passes.passed);
        self.coverage.passed.sort();
        self.coverage.passed.dedup();
    }

    fn merge(&mut self, files: Self) {
        if !files.failures.is_empty() {
            // Such a failure only stood in for the cause.
            self.failures
                .retain(|failure| !(failure.kind == Kind::Script && failure.signature.weak));
        }
        let mut names: Vec<String> = self.failures.iter().map(loose_subject).collect();
        let (from_log, mut left_out) = (self.failures.len(), 0);
        for failure in files.failures {
            let name = loose_subject(&failure);
            let exact = self.failures.iter().position(|known| known.subject == failure.subject);
            let alike = || names.iter().position(|known| *known == name);
            let renamed = || {
                self.failures[..from_log].iter().position(|known| is_same_check(known, &failure))
            };
            match exact.or_else(alike).or_else(renamed) {
                Some(index) => improve(&mut self.failures[index], failure),
                None if self.failures.len() < MAX_FAILURES => {
                    names.push(name);
                    self.failures.push(failure);
                }
                None => left_out += 1,
            }
        }

        // Both count the same tests, but either may have missed a run. Where they agree on the
        // failures the log knows better, since JUnit takes an expected failure for a pass.
        let is_fuller = |new: &Counts| {
            self.counts.is_none_or(|old| {
                new.failed > old.failed
                    || old.total() == 0
                    || (new.failed == old.failed && new.total() / 2 > old.total())
            })
        };
        self.counts = files.counts.filter(is_fuller).or(self.counts);
        let flaky: Vec<String> =
            files.flaky.into_iter().filter(|name| !self.flaky.contains(name)).collect();
        self.flaky.extend(flaky);
        let notes: Vec<String> =
            files.notes.into_iter().filter(|note| !self.notes.contains(note)).collect();
        self.notes.extend(notes);
        self.coverage.unfinished |= files.coverage.unfinished || left_out > 0;
        if left_out > 0 {
            self.notes
                .push(format!("Left out {} of the result files.", counted(left_out, "failure")));
        }
    }
}

/// The watched tests that the files name as passed.
struct Passes {
    /// By their loose names.
    awaited: HashMap<String, String>,
    passed: Vec<String>,
}

impl Passes {
    fn among(watched: &[String]) -> Self {
        let awaited = watched.iter().map(|name| (loose_name(name), name.clone())).collect();
        Self { awaited, passed: Vec::new() }
    }

    fn note(&mut self, name: &str) {
        if !self.awaited.is_empty() {
            self.passed.extend(self.awaited.remove(&loose_name(name)));
        }
    }
}

fn loose_subject(failure: &Failure) -> String {
    loose_name(failure.subject.as_deref().unwrap_or_default())
}

/// A test's name without what JUnit loses of it: lit turns dots in a suite to `-`, and in a folder to `_`.
fn loose_name(name: &str) -> String {
    match name.split_once(" :: ") {
        Some((suite, path)) => {
            let (folder, file) = path.rsplit_once('/').unwrap_or(("", path));
            format!("{} :: {}/{file}", suite.replace('.', "-"), folder.replace('.', "_"))
        }
        // pytest's `dir/module.py::Class::test` is `dir.module.Class.test`.
        None => name.replace(".py::", ".").replace("::", ".").replace('/', "."),
    }
}

/// An outer runner such as ctest has another name for the test.
fn is_same_check(known: &Failure, other: &Failure) -> bool {
    known.line.is_some()
        && (&known.file, known.line, &known.message) == (&other.file, other.line, &other.message)
}

fn improve(known: &mut Failure, other: Failure) {
    if known.subject.is_none() {
        known.subject.clone_from(&other.subject);
    }
    // JUnit does not tell a timeout from any other failure.
    if known.kind == Kind::Test && known.signature.weak && !other.signature.weak {
        let reproduce = other.reproduce.or(known.reproduce.take());
        *known =
            Failure { subject: known.subject.take(), log_line: known.log_line, reproduce, ..other };
    } else if !other.signature.weak {
        merge_causes(&mut known.causes, other.causes);
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Format {
    Junit,
    LitJson,
}

impl Format {
    fn of(file: &mut impl BufRead) -> Result<Self, String> {
        loop {
            match file.fill_buf().map_err(|error| error.to_string())?.first() {
                Some(b'<') => return Ok(Self::Junit),
                Some(b'{') => return Ok(Self::LitJson),
                // White space, and a byte order mark.
                Some(b' ' | b'\t' | b'\r' | b'\n' | 0xef | 0xbb | 0xbf) => file.consume(1),
                Some(_) => return Err("it is neither JUnit XML nor lit's JSON".to_owned()),
                None => return Err("it is empty".to_owned()),
            }
        }
    }

    /// Calls `next_entry` between tests. For a complete file, returns what was not understood in it, if anything.
    fn read(
        self,
        file: impl BufRead,
        context: &mut Context,
        passes: &mut Passes,
        next_entry: impl Fn(),
    ) -> Result<Option<String>, String> {
        match self {
            Self::Junit => junit::read(file, context, passes, next_entry).map(|()| None),
            Self::LitJson => lit_json::read(file, context, passes, next_entry),
        }
    }
}

/// Keeps a parser from gathering one endless string.
struct Metered<'a, R> {
    file: R,
    room: &'a Cell<usize>,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        let too_large =
            || io::Error::other(format!("one test takes more than {} MiB", MAX_ENTRY_BYTES >> 20));
        self.room.set(self.room.get().checked_sub(count).ok_or_else(too_large)?);
        Ok(count)
    }
}

/// A test's output as lines, numbered from 2 to follow its heading.
fn lines<'a>(text: &'a str, context: &Context) -> impl Iterator<Item = Line> + use<'a> {
    let rules = context.rules();
    text.lines().flat_map(|line| line.split('\r')).zip(2..).map(move |(text, number)| {
        let line = Line::new(number, text.as_bytes());
        Line { alarming: is_alarming(&line, &rules), ..line }
    })
}

/// The status line that a log would have shown.
fn heading(code: &str, name: &str) -> Line {
    Line { number: 1, text: one_line(&format!("{code}: {name}")), ..Line::default() }
}

fn one_line(name: &str) -> String {
    shorten(&plain(name).replace('\n', " "), 1000).into_owned()
}
