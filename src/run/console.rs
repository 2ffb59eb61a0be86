//! Shows a build as it runs, and at its end what failed.
//!
//! The steps' output and the summary go to stdout, and the lines that announce steps to stderr.

use std::collections::BTreeMap;
use std::io::{self, Write};

use diagnose::{Counts, Failure, Setting};
use domain::build::{Step, StepFailure};
use domain::progress::Progress;
use protocol::{BuildEnding, Event, Outcome, Plan, StepEnd, StepNumber, StepOutcome};

/// Failures that are shown for one step. The rest are counted.
const SHOWN_FAILURES: usize = 20;

pub struct Console {
    progress: Progress,
    /// Those of the step that is about to finish, by number.
    result_files: BTreeMap<u32, Vec<u8>>,
    finished: BTreeMap<StepNumber, (Step, Vec<StepFailure>)>,
    /// The output so far does not end with a line feed.
    mid_line: bool,
}

impl Console {
    pub fn new(plan: Plan, setting: Setting) -> Self {
        let (result_files, finished) = Default::default();
        Self { progress: Progress::new(plan, setting), result_files, finished, mid_line: false }
    }

    pub fn show(&mut self, progress: worker::Progress) -> anyhow::Result<()> {
        match progress {
            worker::Progress::Output(number, bytes) => self.output(number, &bytes)?,
            worker::Progress::ResultFile(_, file, bytes) => {
                self.result_files.entry(file).or_default().extend(bytes)
            }
            worker::Progress::Event(event) => {
                if std::mem::take(&mut self.mid_line) {
                    writeln!(io::stdout())?;
                }
                self.event(event)?;
            }
        }
        Ok(())
    }

    /// See [`Progress::resolve_outcome`].
    pub fn resolve_outcome(&self, reported_outcome: Outcome) -> Outcome {
        self.progress.resolve_outcome(reported_outcome)
    }

    fn output(&mut self, number: StepNumber, bytes: &[u8]) -> io::Result<()> {
        self.progress.feed(number, bytes);
        self.mid_line = bytes.last().map_or(self.mid_line, |&last| last != b'\n');
        let mut out = io::stdout().lock();
        out.write_all(bytes).and_then(|()| out.flush())
    }

    fn event(&mut self, event: Event) -> anyhow::Result<()> {
        match event {
            Event::BuildStarted { workspace } => {
                writeln!(io::stderr(), "Building in {}", self.progress.set_workspace(&workspace))?
            }
            Event::StepStarted(start) => {
                writeln!(io::stderr(), "==> {}", title(&self.progress.start(start)?))?
            }
            Event::StepFinished(end) => self.finish(end)?,
            Event::BuildFinished { outcome, ending, .. } => {
                self.summarize(self.resolve_outcome(outcome), &ending)?
            }
        }
        Ok(())
    }

    fn finish(&mut self, end: StepEnd) -> anyhow::Result<()> {
        let mut files = std::mem::take(&mut self.result_files);
        let files = (1..).map(|file| io::Cursor::new(files.remove(&file).unwrap_or_default()));
        let (step, failures) = self.progress.finish(end, files)?;
        let outcome = step.outcome.unwrap_or(StepOutcome::Passed);
        match step.exit_code {
            _ if outcome == StepOutcome::Passed => {}
            None | Some(0) => writeln!(io::stderr(), "    {outcome}")?,
            Some(code) => writeln!(io::stderr(), "    {outcome}: exit code {code}")?,
        }
        for note in &step.notes {
            writeln!(io::stderr(), "    {}", printable(note))?;
        }
        self.finished.insert(step.number, (step, failures));
        Ok(())
    }

    fn summarize(&self, outcome: Outcome, ending: &BuildEnding) -> io::Result<()> {
        let mut out = io::stdout().lock();
        for (step, failures) in self.finished.values() {
            for found in failures.iter().take(SHOWN_FAILURES) {
                writeln!(out, "\n{}", explain(&found.failure, &title(step)))?;
            }
            if let more @ 1.. = failures.len().saturating_sub(SHOWN_FAILURES) {
                writeln!(out, "\n… and {more} more in {}", title(step))?;
            }
        }
        writeln!(out)?;
        for (step, _) in self.finished.values() {
            writeln!(out, "{}", row(step))?;
        }
        let (builder, how) = (&self.progress.plan().workspace, domain::build::ended(outcome));
        match ending {
            BuildEnding::Done => writeln!(out, "\n{builder} {how}"),
            BuildEnding::Interrupted(why) => writeln!(out, "{builder} {how}: {why}"),
        }
    }
}

/// A script's own words may hold a terminal's escapes.
fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

fn title(step: &Step) -> String {
    match &step.stage {
        Some(stage) => format!("{stage}: {}", printable(&step.name)),
        None => printable(&step.name),
    }
}

fn row(step: &Step) -> String {
    let ran = step.finished_at.filter(|_| step.outcome != Some(StepOutcome::Skipped));
    let time = match ran.map(|end| end.duration_since(step.started_at).as_secs_f64()) {
        None => String::new(),
        Some(seconds @ ..120.0) => format!("{seconds:.1}s"),
        Some(seconds) => format!("{:.0}m", seconds / 60.0),
    };
    let indent = if step.parent.is_some() { "  " } else { "" };
    let counts = step.counts.map(|Counts { passed, failed, skipped }| {
        format!(" ({passed} passed, {failed} failed, {skipped} skipped)")
    });
    let outcome = step.outcome.map(|outcome| outcome.to_string()).unwrap_or_default();
    format!("  {outcome:<9} {time:>6}  {indent}{}{}", title(step), counts.unwrap_or_default())
}

fn explain(failure: &Failure, step: &str) -> String {
    let place = failure.place().map(|place| format!(", at {place}")).unwrap_or_default();
    let subject =
        failure.subject.as_ref().map(|subject| format!(": {subject}")).unwrap_or_default();
    let mut lines = vec![format!("{} in {step}{place}{subject}", failure.kind.title())];
    let message = (!failure.excerpt.contains(&failure.message)).then_some(failure.message.as_str());
    lines
        .extend(message.into_iter().chain(failure.excerpt.lines()).map(|line| format!("  {line}")));
    lines.join("\n")
}
