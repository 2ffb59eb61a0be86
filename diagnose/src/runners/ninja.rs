//! ninja, which names a failed edge before its output.

use super::{Entry, Runner, entry};
use crate::Kind;
use crate::announcement::Announcement;
use crate::cause::Weight;
use crate::context::Context;
use crate::explain::choose;
use crate::findings::Subject;
use crate::line::Line;
use crate::text::{pattern, quote};

pub(super) const ENTRY: Entry = entry::<Ninja>(&["FAIL", "ninja: "]);

#[derive(Default)]
struct Ninja {
    edge: Option<Edge>,
    /// The last progress line's numbers, and `Findings::reported` at that time.
    progress: Option<(u32, u32)>,
    reported: u64,
    /// From `-C`.
    dir: Option<String>,
    /// The command for the edge that runs the ninja whose output is being read.
    outer: Option<String>,
}

/// Its output is `Context::loose`, where the runners that it starts can claim theirs.
struct Edge {
    announcement: Announcement,
    /// An edge in the console pool prints before it is named.
    earlier: Vec<Line>,
    awaits_command: bool,
}

impl Runner for Ninja {
    fn read(&mut self, line: Line, context: &mut Context) -> Option<Line> {
        let text = line.trimmed();
        if let Some(progress) = line.ninja_progress() {
            self.advance(progress, context);
            return None;
        }
        if text.starts_with("FAILED: ") && !text.starts_with("FAILED: Build did NOT")
            || text.starts_with("ninja: job failed")
        {
            self.open(line, context);
            return None;
        }
        if let Some(dir) = text.strip_prefix("ninja: Entering directory `") {
            self.dir = Some(dir.trim_end_matches('\'').to_owned());
        } else if text.starts_with("ninja: build stopped")
            || text.starts_with("ninja: error: rebuilding")
        {
            self.close(context);
            (self.progress, self.outer) = (None, None);
        } else if let Some(edge) = &mut self.edge
            && std::mem::take(&mut edge.awaits_command)
            && is_command(&line)
        {
            edge.announcement.status.push(line);
            return None;
        }
        Some(line)
    }

    fn close(&mut self, context: &mut Context) {
        self.end_edge(false, context);
    }
}

impl Ninja {
    fn advance(&mut self, progress: (u32, u32), context: &mut Context) {
        if self.edge.is_some() {
            let restarts = progress.0 <= 1
                && self
                    .progress
                    .is_some_and(|last| last.1 != progress.1 && last.0 > 0 && progress.1 > 1);
            self.end_edge(restarts, context);
        } else if self.progress.is_some_and(|(done, all)| done < all && all == progress.1) {
            // ninja went on, so whatever printed this has passed.
            let passed = context.loose.take();
            context.keep_fallback(&passed);
        } else {
            context.settle();
        }
        self.progress = Some(progress);
        self.reported = context.findings.reported();
    }

    fn open(&mut self, line: Line, context: &mut Context) {
        if self.edge.is_some() {
            self.close(context);
            self.reported = context.findings.reported();
        }
        let found = pattern!(r"^FAILED: (?:\[code=(?<code>-?\d+)\] *)?(?<output>\S+)?")
            .captures(line.trimmed());
        let field = |name| Some(found.as_ref()?.name(name)?.as_str().to_owned());
        let (code, output) = (field("code"), field("output"));
        let subject = output.map_or_else(Subject::default, |output| {
            Subject::target(&output, Some(self.command(&output)))
        });
        context.edge = Some(subject.clone());
        let awaits_command = found.is_some();
        let announcement = Announcement::new(subject, line).exited(code.as_deref());
        self.edge = Some(Edge { announcement, earlier: context.loose.take(), awaits_command });
    }

    fn command(&self, output: &str) -> String {
        // CMake's custom targets have a phony name without this folder.
        let custom = pattern!(r"(?:^|/)CMakeFiles/([^/.]+)(?:\.util)?$").captures(output);
        let target = quote(custom.as_ref().map_or(output, |found| &found[1]));
        let dashes = if target.starts_with('-') { "-- " } else { "" };
        let dir = self.dir.as_ref().map_or(String::new(), |dir| format!("-C {} ", quote(dir)));
        self.outer.clone().unwrap_or_else(|| format!("ninja {dir}{dashes}{target}"))
    }

    /// `is_outer`: the lines that follow are those of a ninja that this edge started.
    fn end_edge(&mut self, is_outer: bool, context: &mut Context) {
        let Some(Edge { mut announcement, mut earlier, .. }) = self.edge.take() else { return };
        context.edge = None;
        let mut output = context.loose.take();
        if output.iter().all(|line| line.is_blank()) {
            output = std::mem::take(&mut earlier);
        }
        context.settle_output(&earlier, false);

        let command = announcement.status.first().map_or("", |line| line.trimmed());
        if command.contains("timeout ") && announcement.line.text.contains("[code=124]") {
            announcement.ending = Some((Kind::Timeout, "timed out".to_owned()));
        }
        let builds = announcement.status.iter().any(|line| {
            pattern!(r" --build |(?:^|[ /])(?:ninja|g?make)(?: |$)").is_match(&line.text)
        });
        let passes_on = context.findings.reported() > self.reported;
        let found = choose(context.causes(&output), false);
        let is_own = found.as_ref().is_some_and(|cause| {
            cause.weight == Weight::Firm
                && !(passes_on && matches!(cause.kind, Kind::Script | Kind::Configure))
        });
        let cause = announcement.cause(found, &output);
        if is_own || !(passes_on || is_outer || builds) {
            return context.findings.report(announcement.subject, || cause);
        }
        let command = announcement.subject.command().map(str::to_owned);
        match command {
            Some(command) if passes_on => context.findings.ran_by(&command, self.reported),
            command => self.outer = command,
        }
        context.echo(announcement.subject, cause);
    }
}

/// People who paste a log often leave the command out.
fn is_command(line: &Line) -> bool {
    let is_output = pattern!(
        r"^\S+(?:\(\S+\))? ?: |^In file included|^Traceback|^CMake |^error|^LLVM ERROR|^PLEASE "
    );
    !line.is_blank() && !is_output.is_match(line.trimmed())
}
