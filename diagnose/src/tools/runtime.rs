//! Programs that die while they run: signals, uncaught exceptions, and the runtimes' last words.

use super::Tool;
use crate::Kind;
use crate::cause::Cause;
use crate::cursor::At;
use crate::text::pattern;

pub(super) const TOOL: Tool = Tool {
    words: &[
        "rror",
        "RROR",
        "ailed",
        "fault",
        "ignal",
        "Abort",
        "Illegal",
        "xception",
        "terminat",
        "core dumped",
        "panic: ",
        "*** ",
    ],
    read,
};

fn read(at: At) -> Option<Cause> {
    exception(at)
        .or_else(|| fortran(at))
        .or_else(|| go(at))
        .or_else(|| last_words(at))
        .or_else(|| signal(at))
}

fn exception(at: At) -> Option<Cause> {
    let found = at.captures(pattern!(
        r"terminate called .*|terminating (?:due to|with) uncaught exception.*"
    ))?;
    let what = at.run_after(1, |next| next.text().starts_with("what():"));
    let message = what.iter().fold(found[0].to_owned(), |message, line| {
        format!("{message}: {}", line.trimmed()["what():".len()..].trim())
    });
    Some(at.cause(Kind::Script, &message).followed_by(what))
}

fn fortran(at: At) -> Option<Cause> {
    let message = at.text().strip_prefix("Fortran runtime error: ")?;
    let place = pattern!(r"^At line (?<line>\d+) of file (?<file>\S+)");
    let cause =
        at.cause(Kind::Script, message).preceded_by(at.run_before(1, |line| line.is(place)));
    Some(
        at.behind(1)
            .filter_map(|line| line.captures(place))
            .fold(cause, |cause, found| cause.placed(&found)),
    )
}

fn go(at: At) -> Option<Cause> {
    let message = at.text().strip_prefix("panic: ")?;
    let cause = at.cause(Kind::Script, message.trim_end_matches(" [recovered]"));
    let own = |next: &At| !next.is(pattern!(r"/src/(?:runtime|testing)/"));
    let frame = pattern!(r"^(?<file>\S+\.go):(?<line>\d+)");
    Some(
        match at.ahead(30).filter(own).find_map(|next| Some((next.line(), next.captures(frame)?))) {
            Some((line, found)) => cause.placed(&found).followed_by([line]),
            None => cause,
        },
    )
}

/// The loader, the allocator, and checks in the style of glog.
fn last_words(at: At) -> Option<Cause> {
    let found = at.captures(pattern!(
        r"error while loading shared libraries: .*|symbol lookup error: .*|\*\*\* (?:stack smashing"
        r"|buffer overflow) detected.*"
        r"|(?<file>[^\s\]]+):(?<line>\d+)\] Check failed: .*"
    ))?;
    Some(at.cause(Kind::Script, &found[0]).placed(&found))
}

fn signal(at: At) -> Option<Cause> {
    let found = at.captures(pattern!(
        r"(?:^|\d+ |: |\] |signal \d+ \(|signal: \d+, |signal )"
        r"(?<name>Segmentation fault|Aborted|Abort trap|Illegal instruction|Bus error"
        r"|Floating[ -]point exception|Trace/breakpoint trap"
        r"|SIG(?:SEGV|ABRT|ILL|BUS|FPE))(?:$|[:)]| +\(core dumped\)|  +\S| - )"
    ))?;
    let said = at.run_before(4, |line| !line.line().is_blank() && !line.line().is_routine());
    let cause = at.cause(Kind::Script, &found["name"]).preceded_by(said);
    // glibc says why it aborts.
    let heap = pattern!(r"^(?:(?:free|malloc|realloc|munmap_chunk)\(\): |double free|corrupted )");
    Some(match said.last().filter(|line| heap.is_match(line.trimmed())) {
        Some(reason) => Cause { message: reason.trimmed().to_owned(), ..cause },
        None => cause.weak(),
    })
}
