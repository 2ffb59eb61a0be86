//! GNU make, which names a failed target after its output, and then again at every outer level.

use super::{Entry, Runner, entry};
use crate::Kind;
use crate::announcement::Announcement;
use crate::cause::{Cause, Weight};
use crate::context::Context;
use crate::explain::choose;
use crate::findings::Subject;
use crate::line::Line;
use crate::text::{pattern, quote, stem};

pub(super) const ENTRY: Entry =
    entry::<Make>(&["*** ", "rror", "ailed", "e: Entering", "e: Leaving"]);

const MAX_WAITING: usize = 100;

#[derive(Default)]
struct Make {
    /// The deepest level that has failed in this run.
    deepest: Option<u32>,
    /// The level that failed last.
    last: Option<u32>,
    /// Before version 4.3, make names a failed target twice, and a log may end after the first time.
    early: Option<Announcement>,
    /// `Findings::reported` at the last failed target.
    reported: u64,
    /// Errors of parallel jobs whose targets have not been named yet.
    waiting: Vec<Cause>,
    /// From `-C`.
    dir: Option<String>,
}

fn own_words(line: &Line) -> Option<regex::Captures<'_>> {
    line.text.contains("make").then(|| {
        pattern!(r"^\S*make(?:\.exe)?(?:\[(?<level>\d+)\])? ?: (?<rest>.*)")
            .captures(line.trimmed())
    })?
}

pub(super) fn is_failure(line: &Line) -> bool {
    line.alarming && own_words(line).is_some_and(|found| names_target(&found["rest"]))
}

/// Markdown can put a backslash among the stars.
fn names_target(words: &str) -> bool {
    words.starts_with("*** [") || words.starts_with(r"**\* [")
}

impl Runner for Make {
    fn read(&mut self, line: Line, context: &mut Context) -> Option<Line> {
        let early = || pattern!(r": recipe for target [`'‘](.+)['’] failed$").captures(&line.text);
        if let Some(found) = line.alarming.then(early).flatten() {
            self.early = self
                .deepest
                .is_none()
                .then(|| Announcement::new(Subject::target(&found[1], None), line.clone()));
            return None;
        }
        let Some(found) = own_words(&line) else { return Some(line) };
        let level = found.name("level").and_then(|level| level.as_str().parse().ok()).unwrap_or(0);
        let rest = &found["rest"];
        self.early = None;
        if level == 0 && rest.contains("ing directory ") {
            let dir = pattern!(r"^Entering directory [`'‘](.+)['’]$").captures(rest);
            self.dir = dir.map(|found| found[1].to_owned());
        }
        if rest.ends_with("(ignored)") {
            let output = context.loose.take();
            self.wait(
                context.causes(&output).into_iter().filter(|cause| !cause.sources.is_empty()),
            );
            self.waiting
                .retain(|cause| !target(rest).is_some_and(|(_, name, _)| is_for(cause, name)));
        } else if rest.starts_with("*** No ") {
            context.loose.push(line);
            context.settle();
            self.failed_at(level, context);
        } else if rest.contains("Deleting ")
            || rest.contains("Waiting for")
            || rest.contains("ing directory ")
        {
            // These say nothing, and would crowd the excerpt.
        } else if let Some((makefile, name, how)) = target(rest).filter(|_| names_target(rest)) {
            let subject = Subject::target(name, self.command(level, makefile, name));
            let announcement = ended(Announcement::new(subject, line.clone()), how);
            self.fail(announcement, level, how == "Error 2", context);
            self.failed_at(level, context);
        } else {
            return Some(line);
        }
        None
    }

    fn close(&mut self, context: &mut Context) {
        if let Some(announcement) = self.early.take() {
            self.fail(announcement, 0, false, context);
        }
    }
}

/// The makefile, the target and how it ended, from `*** [Makefile:7: emit.o] Error 1`.
fn target(words: &str) -> Option<(Option<&str>, &str, &str)> {
    let found = pattern!(r"\[(?:(?<makefile>.+?):\d+: |<builtin>: )?(?<target>.+)\] (?<how>.+)")
        .captures(words)?;
    let field = |name| found.name(name).map(|field| field.as_str());
    Some((field("makefile"), field("target")?, field("how")?))
}

fn ended(announcement: Announcement, how: &str) -> Announcement {
    // "Error" is translated, and its number is not.
    match how.rsplit(' ').next().filter(|code| code.parse::<i64>().is_ok() && !how.contains(':')) {
        Some("124") => announcement.ended(Kind::Timeout, "timed out"),
        Some(code) => announcement.exited(Some(code)),
        None if how.starts_with("Killed") => announcement.ended(Kind::Infra, how),
        None => announcement.ended(Kind::Script, how),
    }
}

fn is_for(cause: &Cause, target: &str) -> bool {
    cause.sources.iter().any(|source| stem(source) == stem(target))
}

impl Make {
    /// A sub-make's target means nothing outside its folder, except in CMake's makefiles.
    fn command(&self, level: u32, makefile: Option<&str>, target: &str) -> Option<String> {
        let option = |name: &str, value: Option<&str>| {
            value.map_or(String::new(), |value| format!("{name} {} ", quote(value)))
        };
        let makefile = makefile.filter(|makefile| makefile.ends_with("build.make"));
        let options = option("-C", self.dir.as_deref()) + &option("-f", makefile);
        ((level == 0 || makefile.is_some()) && !target.starts_with('-'))
            .then(|| format!("make {options}{}", quote(target)))
    }

    /// `as_make_does`: the command ended with make's own exit code for errors.
    fn fail(
        &mut self,
        announcement: Announcement,
        level: u32,
        as_make_does: bool,
        context: &mut Context,
    ) {
        let target = announcement.subject.name.as_deref().unwrap_or_default();
        let output = context.loose.take();
        let mut causes = context.causes(&output);
        let is_outer = self.deepest.is_some_and(|deepest| deepest > level);

        let named: Vec<Cause> =
            self.waiting.extract_if(.., |cause| is_for(cause, target)).collect();
        let is_named = !named.is_empty() || causes.iter().any(|cause| is_for(cause, target));
        if is_named || (is_outer && as_make_does) {
            self.wait(
                causes.extract_if(.., |cause| !cause.sources.is_empty() && !is_for(cause, target)),
            );
        }
        // A loop over folders passes a failure on with any code, and perhaps a word of its own.
        let follows = self.last.is_some_and(|last| last > level)
            && causes.iter().all(|cause| cause.weight < Weight::Firm);
        if !is_named && is_outer && (as_make_does || follows) {
            return self.wait(causes);
        }
        causes.splice(..0, named);
        if !causes.iter().any(|cause| cause.weight == Weight::Firm) {
            causes.splice(..0, self.waiting.extract_if(.., |cause| cause.sources.is_empty()));
        }
        let found = choose(causes.clone(), false);
        if !is_named {
            self.wait(causes.into_iter().filter(|cause| !cause.sources.is_empty()));
        }

        let passes_on = context.findings.reported() > self.reported;
        let is_own = found
            .as_ref()
            .is_some_and(|cause| cause.weight == Weight::Firm && cause.kind != Kind::Script);
        if passes_on && !is_own {
            announcement
                .subject
                .command()
                .inspect(|command| context.findings.ran_by(command, self.reported));
        } else {
            context
                .findings
                .report(announcement.subject.clone(), || announcement.cause(found, &output));
        }
    }

    fn wait(&mut self, causes: impl IntoIterator<Item = Cause>) {
        self.waiting.extend(causes.into_iter().filter(|cause| cause.weight == Weight::Firm));
        self.waiting.drain(..self.waiting.len().saturating_sub(MAX_WAITING));
    }

    fn failed_at(&mut self, level: u32, context: &Context) {
        (self.deepest, self.last) = (self.deepest.max(Some(level)), Some(level));
        self.reported = context.findings.reported();
    }
}
