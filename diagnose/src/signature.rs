//! What stays the same when one cause strikes twice.

use std::borrow::Cow;

use sha2::{Digest, Sha256};

use crate::cause::Cause;
use crate::cause_list::{CauseIdentity, CauseSummary};
use crate::paths::Paths;
use crate::pattern::{Fingerprint, Pattern};
use crate::text::{base_name, pattern, stem};
use crate::{Kind, Signature};

/// Raise this whenever a cause would get another signature than before.
const VERSION: &str = "v1";

/// `test` is part of the signature. A target is only where nothing else is known, since several
/// may fail for one cause and the first of them is a matter of chance.
pub(crate) fn signature(
    cause: &Cause,
    test: Option<&str>,
    target: Option<&str>,
    paths: &Paths,
) -> Signature {
    let test = test.map(strip_volatile_suffix);
    let linked = target.filter(|_| cause.kind == Kind::Link);
    let is_telling = linked.is_none() && (cause.weak || cause.kind == Kind::Timeout);
    let name = test.as_deref().or(target.filter(|_| is_telling).map(base_name));
    let normalized =
        NormalizedCause::new(&CauseSummary::from(cause).identity, cause.kind, target, paths);

    let mut hash = Sha256::new();
    let kind = cause.kind.to_string();
    let header = [kind.as_str(), name.unwrap_or_default(), &normalized.file_name];
    for part in header.into_iter().chain(normalized.texts.iter().map(String::as_str)) {
        hash.update(part);
        hash.update([0]);
    }
    hash.update(normalized.code.replace(' ', ""));
    Signature {
        key: format!("{VERSION}:{}", hex::encode(&hash.finalize()[..12])),
        weak: cause.weak,
    }
}

/// Removes the numbers that change from the name of a lit shard or a Rust doctest.
pub(crate) fn strip_volatile_suffix(test_name: &str) -> Cow<'_, str> {
    pattern!(r"^(.* :: .*)/\d+/\d+$|^(.*) \(line \d+\)$").replace(test_name, "$1$2")
}

/// The parts of a cause that identify it, with volatile tokens masked. An absent part is empty.
pub(crate) struct NormalizedCause {
    file_name: String,
    /// The message or its essence, then the marks.
    texts: Vec<String>,
    /// The source line, with single spaces between its words.
    code: String,
}

impl NormalizedCause {
    /// `kind` is the kind that the failure reports for `cause`, and `target` is the failure's subject.
    pub fn new(cause: &CauseIdentity, kind: Kind, target: Option<&str>, paths: &Paths) -> Self {
        let normalize_text = |text: &String| {
            let text = steady(&paths.rooted(text));
            match (kind, target) {
                (Kind::Link, Some(output)) => without_output(&text, output),
                // The sizes and limits in these depend on the machine.
                (Kind::Infra | Kind::Timeout, _) => {
                    pattern!(r"\b\d+(?:\.\d+)?").replace_all(&text, "#").into_owned()
                }
                _ => text,
            }
        };
        let normalize_code = |code: &String| {
            let code = paths.rooted(code);
            get_directory_pattern()
                .replace_all(&code, "$1$2")
                .split_whitespace()
                .collect::<Vec<_>>()
                .join(" ")
        };
        let file_name = cause.file.as_deref().map(|file| steady(base_name(file)));
        Self {
            file_name: file_name.unwrap_or_default(),
            texts: cause.texts.iter().map(normalize_text).collect(),
            code: cause.code.as_ref().map(normalize_code).unwrap_or_default(),
        }
    }

    /// Joins the parts that are present with ` | `. The result is never empty.
    pub fn to_text(&self) -> String {
        let parts = [&self.file_name].into_iter().chain(&self.texts).chain([&self.code]);
        let parts: Vec<&str> =
            parts.map(|part| part.trim()).filter(|part| !part.is_empty()).collect();
        if parts.is_empty() { "failed".to_owned() } else { parts.join(" | ") }
    }
}

/// A linker's message without the file that it was writing. A symbol may have the same name.
fn without_output(message: &str, output: &str) -> String {
    if pattern!(r"symbol|reference to|definition of").is_match(message) {
        return message.to_owned();
    }
    let is_output = |word: &str| {
        let path = word.trim_matches(['\'', '"', ':', ',', ';']);
        stem(path) == stem(output) && !pattern!(r"\.o(?:bj)?\b").is_match(path)
    };
    let words = message.split(' ').map(|word| if is_output(word) { "#" } else { word });
    words.collect::<Vec<_>>().join(" ")
}

/// The folders of a path that starts at the root, at home or with a dot, between what is around them.
fn get_directory_pattern() -> &'static Pattern {
    pattern!(
        r#"(^|[\s'"`‘(\[<>=,;]|\s-[A-Za-z])(?:[A-Za-z]:|\.\.?|~)?(?:[/\\]+[^\s/\\'"`:()]+)*[/\\]+([^\s/\\])"#
    )
}

/// Without what changes from run to run. Other numbers stay: they tell one wrong result from another.
pub(crate) fn steady(text: &str) -> String {
    let masks = [
        // Hosts
        (pattern!(r"://[^/\s']+|\b\d{1,3}(?:\.\d{1,3}){3}(?::\d+)?|\[[\w.-]+:\d+\]"), "#"),
        (pattern!(r"\b(on host|on node|hostname|host:|host=) ?[\w.-]+"), "$1"),
        (pattern!(r"\blocalhost:\d+"), "#"),
        // What `mkstemp` makes, while its folder still shows it
        (pattern!(r#"(/tmp/[\w-]+)\.[0-9A-Za-z]{6}($|[\s'":,)])"#), "$1$2"),
        (get_directory_pattern(), "$1$2"),
        (pattern!(r#"(?:[\w.+-]+[/\\]+)+([\w.+-]+\.[A-Za-z])"#), "$1"),
        // Temporary names
        (
            pattern!(
                r"\btmpxft_[0-9a-f_]+-\d+|\b-[0-9a-f]{6}\b|"
                r"-[0-9a-f]{6}\.|\bcc[0-9A-Za-z]{6}\.|\btmp[._-]?\w{6,}|\blit-tmp-\w+|\bcmTC_\w+|\bpytest-\d+"
            ),
            "#",
        ),
        // Lines and columns
        (pattern!(r"(\.[A-Za-z]\w*)(?:(?::\d+)+|\(\d+(?:,\d+)*\))|\b([Ll]ine) #?\d+"), "$1$2"),
        // Addresses, offsets, hashes and ids
        (
            pattern!(
                r"(?i-u)\b(address:?|addr|pc|bp|sp|agent|at|handle:?) (?:0x[0-9a-f]+|\(nil\))"
            ),
            "$1",
        ),
        (
            pattern!(
                r"\+0x[0-9a-fA-F]+|\b(?:0x(?:0*|ffff)[0-9a-fA-F]{9,12}|0000[0-9A-F]{12})\b|"
                r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|\b[0-9a-f]{16,}\b"
            ),
            "#",
        ),
        // Processes, threads, ports and devices
        (
            pattern!(
                r"==\d+==|(?i-u:\b(pid|tid|process|thread|port|gpu|device|node)(?:[ =:#-]+|[ ]T)\d+)"
            ),
            "$1",
        ),
        // Times
        (
            pattern!(
                r"\d{4}-\d\d-\d\d[T ]?|\b\d\d:\d\d:\d\d(?:[.,]\d+)?|\b(?:\d+[hm])*\d+(?:\.\d+)? ?(?:[mnuµ]?s|secs?"
                r"|seconds?|minutes?)\b"
            ),
            "#",
        ),
        // Quotes, which follow the locale
        (pattern!(r"[‘’`]"), "'"),
        (pattern!(r"\s{2,}|[^\S ]"), " "),
    ];
    let mut text = text.trim().to_owned();
    let mut fingerprint = Fingerprint::new(&text);
    for (mask, replacement) in masks {
        if mask.may_match(&fingerprint) && mask.is_match(&text) {
            text = mask.replace_all(&text, replacement).into_owned();
            fingerprint = Fingerprint::new(&text);
        }
    }
    text
}
