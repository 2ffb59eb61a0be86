//! Failed assertions, and compilers that die.

use regex::Captures;

use super::Tool;
use crate::Kind;
use crate::cause::Cause;
use crate::cursor::At;
use crate::line::Line;
use crate::text::{pattern, quote};

pub(super) const TOOL: Tool = Tool {
    words: &["ssert", "rror", "RROR", "PLEASE ", "Stack dump", "UNREACHABLE", "kTrace"],
    read,
};

/// How far a crash's dump may follow its reason. Verifiers print whole functions in between.
const REACH: usize = 40;

fn read(at: At) -> Option<Cause> {
    assertion(at).or_else(|| fatal_error(at)).or_else(|| internal_error(at)).or_else(|| banner(at))
}

fn assertion(at: At) -> Option<Cause> {
    let shapes = [
        pattern!(
            r"^(?:(?<program>\S+): )?(?<file>(?:[A-Za-z]:)?[^:]+):(?<line>\d+): .*Assertion [`'‘](?<what>.*)['’] failed"
        ),
        pattern!(
            r"Assertion failed: (?<what>.*?),(?: function .*,)? file (?<file>.+), line (?<line>\d+)"
        ),
        pattern!(r"^Assertion failed: (?<what>.*) \((?<file>[^:]+): .*: (?<line>\d+)\)$"),
    ];
    if !at.text().contains("Assertion ") {
        return None;
    }
    let found = shapes.iter().find_map(|shape| at.captures(shape))?;
    let cause =
        at.cause(Kind::Script, &format!("Assertion `{}' failed", &found["what"])).placed(&found);
    Some(match banner_after(at) {
        Some(banner) => with_dump(cause, banner),
        None if is_in_compiler(&found) => Cause { kind: Kind::Crash, ..cause },
        None => cause,
    })
}

fn is_in_compiler(assertion: &Captures) -> bool {
    let program = pattern!(r"(?:^|/)(?:clang|flang|llc$|opt$|lld|ld\.lld|llvm-|mlir-|cc1)");
    assertion.name("program").is_some_and(|name| program.is_match(name.as_str()))
        || pattern!(r"(?:llvm|clang|mlir|flang)[/\\](?:lib|include)[/\\]")
            .is_match(&assertion["file"])
}

fn fatal_error(at: At) -> Option<Cause> {
    let found = at.captures(pattern!(
        r"(?:LLVM ERROR: |error: error in backend: )(?<what>.*)|^UNREACHABLE executed(?: at (?<file>.+):(?<line>\d+))?!"
    ))?;
    let what = found.name("what").map(|what| what.as_str());
    // These follow the words that say why.
    let is_vague =
        what.is_none_or(|what| pattern!(r"^Broken |^Found \d+ machine code errors").is_match(what));
    let reason = if is_vague { complaint_before(at) } else { &[] };
    let headline =
        reason.iter().find(|line| line.indent() <= at.line().indent()).map(Line::trimmed);
    let cause = at.cause(Kind::Crash, headline.or(what).unwrap_or(at.text())).placed(&found);
    let cause = cause.preceded_by(reason).followed_by(at.details(3));
    // Nodes and values are numbered by chance.
    let essence = Some(
        pattern!(r"\bt\d+\b|%\d+|\b0x[0-9a-f]{6,}").replace_all(&cause.message, "#").into_owned(),
    );
    let cause = Cause { essence, ..cause };
    Some(banner_after(at).into_iter().fold(cause, with_dump))
}

/// What a verifier printed just before it gave up.
fn complaint_before(at: At<'_>) -> &[Line] {
    let machine_code =
        at.behind(REACH).rfind(|line| line.text().starts_with("*** Bad machine code"));
    let is_output = |line: At| {
        !line.line().is_blank() && !line.line().is_routine() && !line.text().contains(" -o ")
    };
    match machine_code {
        Some(first) => {
            let lines = at.run_before(REACH, |line| line.line().number >= first.line().number);
            &lines[..lines.len().min(5)]
        }
        None => at.run_before(6, is_output),
    }
}

/// gcc, gfortran, rustc and cl.exe.
fn internal_error(at: At) -> Option<Cause> {
    let found = at.captures(pattern!(
        r"^(?:(?<file>.+?)(?::(?<line>\d+)(?::\d+)?|\(\d+(?:,\d+)?\) ?): |\S+: )?"
        r"(?<what>(?:internal compiler error|(?:fatal )?error C1001|fatal internal error"
        r"|the compiler unexpectedly panicked).*)"
    ))?;
    let pass = at
        .run_before(2, |line| line.text().starts_with("during ") || line.text().contains(": In "));
    let is_detail = |next: At| {
        next.is(pattern!(r"^(?:\d* *\||0x[0-9a-f]+ |-->|\(compiler file)"))
            || next.line().indent() > at.line().indent()
    };
    Some(
        at.cause(Kind::Crash, &found["what"])
            .placed(&found)
            .preceded_by(pass)
            .followed_by(at.run_after(6, is_detail)),
    )
}

fn is_banner(at: At) -> bool {
    let text = at.text();
    text.starts_with("PLEASE submit a bug report")
        || text == "Stack dump:"
        || (text.starts_with("#0 ") && text.contains("PrintStackTrace"))
}

fn banner_after(at: At<'_>) -> Option<At<'_>> {
    at.ahead(REACH).find(|&next| is_banner(next))
}

/// A crash that gives no reason, as on a bad pointer.
fn banner(at: At) -> Option<Cause> {
    if at.is(pattern!(
        r"error: (?:clang frontend|flang frontend|.* command) (?:command )?failed due to signal"
        r"|error: unable to execute command: (?:Seg|Abort|Illegal|Bus)|frontend command failed with exit code"
    )) {
        return Some(with_reproducer(at.cause(Kind::Crash, at.text()).weak(), at));
    }
    if !is_banner(at) {
        return None;
    }
    let doing = dump(at)
        .filter_map(|line| line.captures(pattern!(r"^[1-9]\d*\.\s+(?:\S+:\d+:\d+: )?(.*)")))
        .last();
    let function = at.ahead(REACH).find_map(faulty_function);
    let message = match (function, &doing) {
        (Some((_, function)), _) => format!("crash in {function}"),
        (None, Some(doing)) => format!("crash: {}", &doing[1]),
        (None, None) => "crash".to_owned(),
    };
    let cause = at
        .cause(Kind::Crash, &message)
        .preceded_by(complaint_before(at).iter().rev().take(3).rev());
    let cause = with_dump(Cause { weak: function.is_none() && doing.is_none(), ..cause }, at);
    Some(cause.followed_by(function.map(|(line, _)| line)))
}

/// The first named frame below the signal handler.
fn faulty_function(at: At<'_>) -> Option<(&Line, &str)> {
    let frame = pattern!(r"^#?\d+ +(?:\S+ +)?0x[0-9a-f]+ ([A-Za-z_][^(]*?)(?:\(| \(| \+ | /|$)");
    let handler = pattern!(
        r"llvm::sys::|SignalHandler|CrashRecovery|^_*(?:GI_|pthread_kill|restore_rt|sigtramp|libc_|assert"
        r"|gsignal|raise|abort|HandleAbort)"
    );
    let function = at.captures(frame)?.get(1)?.as_str();
    (!handler.is_match(function)).then_some((at.line(), function))
}

/// The numbered lines that say what the compiler was doing.
fn dump(banner: At<'_>) -> impl Iterator<Item = At<'_>> {
    banner
        .ahead(REACH)
        .take_while(|next| !next.text().starts_with('#'))
        .filter(|next| next.is(pattern!(r"^\d+\.\s|^Exception Code|^Stack dump:")))
}

fn with_dump(cause: Cause, banner: At) -> Cause {
    // The arguments are long, so they are shown only where nothing else says what was compiled.
    let has_more = dump(banner).any(|line| line.is(pattern!(r"^[1-9]")));
    let shown = dump(banner)
        .filter(|line| !(has_more && line.text().contains("Program arguments:")))
        .take(10);
    with_reproducer(Cause { kind: Kind::Crash, ..cause }.followed_by(shown.map(At::line)), banner)
}

/// clang leaves the preprocessed source, and a script that compiles it from its own folder.
fn with_reproducer(mut cause: Cause, banner: At) -> Cause {
    let file = pattern!(r"note: diagnostic msg: (?<dir>.+)[/\\](?<name>[^/\\]+\.(?<type>\w+))$");
    for (line, found) in
        banner.ahead(400).filter_map(|next| Some((next.line(), next.captures(file)?))).take(3)
    {
        cause = cause.followed_by([line]);
        if &found["type"] == "sh" {
            cause.reproduce =
                Some(format!("(cd {} && sh {})", quote(&found["dir"]), quote(&found["name"])));
        }
    }
    cause
}
