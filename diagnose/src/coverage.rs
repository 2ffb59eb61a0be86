//! How much of its work a command got through.

use serde::{Deserialize, Serialize};

use crate::line::Line;
use crate::text::pattern;

/// How deep builds inside builds are followed.
const MAX_NESTING: usize = 8;

/// What a log shows to have run. Finding no failure in it means little without this.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Coverage {
    /// Work was left undone, or more failed than a diagnosis keeps.
    pub unfinished: bool,
    /// The top-level test runs that reached their summary, or else the complete result files. A run of no tests counts.
    pub runs: u32,
    /// Those of [`Setting::watched`](crate::Setting::watched) that were named as passed or built.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub passed: Vec<String>,
    /// The watched targets that failed. Several with one cause make only one failure.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unbuilt: Vec<String>,
}

/// Looks for the signs that a build tool or a test runner stopped early.
#[derive(Default)]
pub(crate) struct Stops {
    /// The latest count of each ninja that is running, outermost first.
    ninjas: Vec<Count>,
    follows_count: bool,
    /// The CMake target whose own command failed last under make.
    custom_target: Option<String>,
    make_has_more: bool,
    ctest_has_more: bool,
    cargo_has_more: bool,
    stopped: bool,
    /// Unlike the other signs, this one holds for a command that passed.
    gave_up: bool,
}

#[derive(Clone, Copy)]
struct Count {
    done: u32,
    total: u32,
    /// `done` leaves out the edge that has the console.
    may_lag: bool,
    has_failed: bool,
}

impl Stops {
    /// Wants the lines near words of trouble. One that `is_quoted` in a runner's report may be a test's own output.
    pub fn read(&mut self, line: &Line, is_quoted: bool) {
        let follows_count = std::mem::take(&mut self.follows_count);
        if let Some(count) = Count::read(line).filter(|_| !is_quoted) {
            self.follows_count = true;
            return self.advance(count);
        }
        let text = line.trimmed();
        if text.starts_with(|c: char| c.is_ascii_digit())
            && let Some(found) = pattern!(r"^(\d+)/(\d+) +Test +#\d").captures(text)
        {
            self.ctest_has_more = found[1] != found[2];
        } else if text.starts_with("shard JSON output does not exist")
            || (text.starts_with('!')
                && pattern!(r"^!+ (?:stopping after|Interrupted: )").is_match(text))
        {
            self.stopped = true;
        } else if !is_quoted && text.ends_with(", skipping remaining tests") {
            self.gave_up = true;
        } else if !is_quoted && line.alarming && !line.is_empty_run() {
            self.read_trouble(text, follows_count);
        }
    }

    /// A count that other lines have followed.
    pub fn skip_to(&mut self, progress: &Line) {
        self.read(progress, false);
        self.follows_count = false;
    }

    pub fn left_work(&self, passed: bool) -> bool {
        let has_more = self.make_has_more || self.ctest_has_more || self.cargo_has_more;
        self.gave_up || (!passed && (self.stopped || has_more))
    }

    fn advance(&mut self, mut count: Count) {
        // A total changes as ninja learns more, but only another ninja counts from the start.
        let same = self.ninjas.iter().rposition(|known| known.total == count.total).or_else(|| {
            self.ninjas.pop_if(|last| last.is_complete() && !last.has_failed);
            let last = self.ninjas.last().filter(|last| count.done > last.done.max(1));
            last.map(|_| self.ninjas.len() - 1)
        });
        if let Some(same) = same {
            count.has_failed = self.ninjas[same].has_failed;
            self.ninjas.truncate(same);
        } else if self.ninjas.len() == MAX_NESTING {
            self.ninjas.remove(0);
        }
        self.ninjas.push(count);
    }

    fn fail_edge(&mut self, follows_count: bool) {
        // An edge in the console pool prints its count as it starts, and so is not yet in it.
        let had_console = |count: &Count| count.may_lag && !follows_count;
        self.ninjas.pop_if(|inner| had_console(inner) && inner.is_complete());
        if let Some(count) = self.ninjas.last_mut() {
            count.done = count.done.saturating_add(u32::from(had_console(count)));
            (count.may_lag, count.has_failed) = (false, true);
        }
    }

    fn read_trouble(&mut self, text: &str, follows_count: bool) {
        if text.starts_with("FAILED: ") {
            self.fail_edge(follows_count);
        } else if text.starts_with("ninja: build stopped") {
            self.ninjas.pop_if(|inner| !inner.has_failed && inner.is_complete());
            // It "cannot make progress" even if all that remains is a phony name.
            self.stopped |= !self.ninjas.pop().is_some_and(|count| count.is_complete());
        } else if text.contains("*** [") && !text.ends_with("(ignored)") {
            self.read_make(text);
        } else if text == "Errors while running CTest" {
            self.custom_target = Some("test".to_owned());
        } else if text.contains("% tests passed") {
            self.stopped |= std::mem::take(&mut self.ctest_has_more);
        } else if text.starts_with("error: test failed, to rerun") {
            self.cargo_has_more = true;
        } else if text.starts_with("error: ") && text.ends_with(" failed:") {
            // With `--no-fail-fast`, cargo ends with "error: 2 targets failed:".
            self.cargo_has_more = false;
        } else {
            self.stopped |= pattern!(
                r"^(?:ninja: (?:error|fatal): |panic: |\S*lit(?:\.py)?: .*\bfatal: "
                r"|error: (?:did not discover|filter did not match) any tests)"
            )
            .is_match(text);
        }
    }

    /// make does not say what remains. Nothing does if its goal is the very CMake target that failed.
    fn read_make(&mut self, text: &str) {
        let shape = pattern!(
            r"^\S*make(?:\.exe)?(?<inner>\[\d+\])? ?: \*\*\* \[(?:.+?:\d+: )?(?<target>.+)\] "
        );
        let Some(found) = shape.captures(text) else { return };
        let target = &found["target"];
        self.make_has_more = found.name("inner").is_some();
        if !self.make_has_more {
            self.stopped |= self.custom_target.take().is_none_or(|custom| custom != target);
        } else if let Some((_, name)) = target.rsplit_once("CMakeFiles/")
            && !name.contains('/')
        {
            self.custom_target = Some(name.to_owned());
        }
    }
}

impl Count {
    fn read(line: &Line) -> Option<Self> {
        let (first, second) = line.ninja_progress()?;
        let (counter, _) = line.text.split_once(']')?;
        // Buildbot's `[%u/%r/%f]` has the edges that have not started, that run, and that have ended.
        if counter.matches('/').count() == 2 {
            let done = counter.rsplit('/').next()?.parse::<u32>().ok()?.saturating_add(second);
            let total = done.saturating_add(first);
            return Some(Self { done, total, may_lag: false, has_failed: false });
        }
        Some(Self { done: first, total: second, may_lag: true, has_failed: false })
    }

    fn is_complete(&self) -> bool {
        self.done >= self.total
    }
}
