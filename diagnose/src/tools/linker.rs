//! Linkers: bfd, gold, lld, mold, link.exe, ld64, AIX's ld and nvlink.

use super::{MAX_REPORT_LINES, Tool};
use crate::Kind;
use crate::cause::Cause;
use crate::cause_list::CauseSummary;
use crate::cursor::At;
use crate::text::pattern;

pub(super) const TOOL: Tool = Tool {
    words: &[
        "rror",
        "RROR",
        "atal",
        "ndefined ",
        "ld: ",
        "/ld:",
        "ld.bfd: ",
        "ld.exe: ",
        "multiple def",
        "duplicate sym",
        "relocation ",
    ],
    read,
};

fn read(at: At) -> Option<Cause> {
    let message = message(at)?;
    let is_context = |line: At| line.is(pattern!(r"[Ii]n function [`'‘].*:$"));
    let is_detail = |next: At| {
        next.is(pattern!(
            r"^>>> |previous definition here|first defined here|error adding symbols|^ld: 0711-"
        )) || (next.line().indent() > at.line().indent() && self::message(next).is_none())
    };
    let details = at.run_after(4, is_detail);
    // ld64 names the symbol on its second line.
    let symbol =
        details.first().filter(|_| message.ends_with(':')).map_or("", |line| line.trimmed());
    let cause = at
        .cause(Kind::Link, &format!("{message} {}", symbol.trim_end_matches(", referenced from:")));
    let symbol_list = if message.ends_with(':') { at.details(MAX_REPORT_LINES) } else { &[] };
    let cause = cause.with_other_causes(symbol_list.iter().filter_map(|line| {
        let symbol = line.trimmed().strip_suffix(", referenced from:")?;
        Some(CauseSummary::new(Kind::Link, &format!("{message} {symbol}"), line))
    }));
    // A few more symbols help to see which library is missing.
    let others = at
        .ahead(16)
        .skip(details.len())
        .filter(|&next| self::message(next).is_some_and(|other| other != message));
    Some(
        cause
            .preceded_by(at.run_before(1, is_context))
            .followed_by(details)
            .followed_by(others.take(4).map(At::line)),
    )
}

fn message(at: At<'_>) -> Option<&str> {
    if at.is(pattern!(
        r"\b[Ww]arning ?:|[Ii]n function [`'].*:$|skipping incompatible|: NOTE: |DWARF error|ld returned \d"
        r"|: \d+:\d+: note:"
    )) {
        return None;
    }
    let shapes = [
        pattern!(
            r"((?:undefined reference to|multiple definition of) (?:symbol )?[`'‘][^;]*|relocation truncated to fit.*)"
        ),
        pattern!(r"\berror (LNK\d+: .*?)(?: referenced in function .*| \[.*proj\])?$"),
        pattern!(
            r"^(?:error: )?(Undefined symbols?(?: for architecture \w+)?:|duplicate symbol .*)$"
        ),
        pattern!(
            r"(?:^|[\s/\\-])(?:ld(?:64)?(?:\.\w+)?|lld(?:-link)?(?:-\d+)?|wasm-ld|mold|nvlink|collect2)"
            r"(?:\.exe)?(?: *:)? (?:fatal error|error|fatal|\d{4}-\d{3} (?:SEVERE )?ERROR) *: (.*)"
        ),
        pattern!(r"(?:^|[\s/\\-])ld(?:\.bfd|\.exe)?: ?([^0 ].*)"),
        pattern!(r"^(rtld: 0712-\d+ .*)"),
    ];
    shapes.iter().find_map(|shape| Some(at.captures(shape)?.get(1)?.as_str()))
}
